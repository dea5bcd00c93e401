"""The kit's concurrency model: coroutines on an event loop that has its own thread.

Such a loop keeps running between notebook cells, and while a cell blocks the kernel's loop.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from mcp_kit.errors import close_on_error

ResultT = TypeVar("ResultT")

INTERRUPT_CHECK_SECONDS = 0.2
"""On Windows, KeyboardInterrupt is delivered only after a blocking wait returns."""


class EventLoopThread:
    """An event loop on a daemon thread.

    No method waits without a timeout, so a tool that blocks the loop cannot block the caller.

    Args:
        name: The suffix of the thread's name.
    """

    def __init__(self, name: str) -> None:
        self._loop = asyncio.new_event_loop()
        self._stop_event = asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name=f"mcp-kit {name}", daemon=True)
        # `start` waits for the thread, which may already be running at an interrupt.
        with close_on_error(self.stop_loop):
            self._thread.start()

    def submit_coroutine(self, coroutine: Coroutine[Any, Any, ResultT]) -> Future[ResultT]:
        """Run a coroutine on the loop.

        Args:
            coroutine: The coroutine object.

        Returns:
            The future of its result. Cancelling the future cancels the coroutine.

        Raises:
            RuntimeError: The loop has closed.
        """
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        """Schedule a call on the loop's thread, unless the loop has closed.

        Args:
            function: The function to call.
            *arguments: Its positional arguments.
        """
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function, *arguments)

    def stop_loop(self) -> None:
        """Request that the loop cancel its tasks and close. This does not block."""
        self.call_soon(self._stop_event.set)

    def join_thread(self, timeout_seconds: float) -> None:
        """Wait for the thread to exit. A call from that thread returns immediately.

        Args:
            timeout_seconds: The maximum wait.
        """
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout_seconds)

    def _run_loop(self) -> None:
        # A tool that calls sys.exit() stops its server, as it would in a subprocess.
        with (
            contextlib.suppress(SystemExit),
            asyncio.Runner(loop_factory=lambda: self._loop) as runner,
        ):
            runner.run(self._stop_event.wait())


def schedule_call(delay_seconds: float, function: Callable[[], None]) -> None:
    """Call a function later, on a temporary loop that is independent of the caller's.

    Args:
        delay_seconds: The time to wait before the call.
        function: The function to call. It may block.
    """
    loop_thread = EventLoopThread("scheduled call")

    def call_and_stop() -> None:
        try:
            function()
        finally:
            loop_thread.stop_loop()

    def start_timer() -> None:
        asyncio.get_running_loop().call_later(delay_seconds, call_and_stop)

    loop_thread.call_soon(start_timer)


def wait_for_future(future: Future[ResultT]) -> ResultT:
    """Block until a future is done, and cancel it if the wait is interrupted.

    Args:
        future: The future to wait for.

    Returns:
        Its result.

    Raises:
        BaseException: The future's exception, or the interrupt.
    """
    with close_on_error(future.cancel):
        while not future.done():
            wait([future], timeout=INTERRUPT_CHECK_SECONDS)
    return future.result()
