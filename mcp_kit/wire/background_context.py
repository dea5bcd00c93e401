"""Keeps an asynchronous context manager, such as a `Client`, open between notebook cells."""

import asyncio
import atexit
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

import anyio

from mcp_kit.errors import InvalidStateError, close_on_error
from mcp_kit.wire.event_loop import EventLoopThread

ValueT = TypeVar("ValueT")
ResultT = TypeVar("ResultT")

SHUTDOWN_TIMEOUT_SECONDS = 3
JOIN_TIMEOUT_SECONDS = 10


class BackgroundContext(Generic[ValueT]):
    """Runs an `async with` block in one task on a new `EventLoopThread`.

    anyio requires that the task that enters a context manager also exits it.

    Args:
        name: The server's name, for the thread and for error messages.
        create_context: Returns the context manager. It is called on the loop.

    Attributes:
        ready: The future of the value that entering the context manager returns.
        is_closed: Whether `close` was called or the block has exited.
        loop: The loop that runs the block.
    """

    def __init__(
        self, name: str, create_context: Callable[[], AbstractAsyncContextManager[ValueT]]
    ) -> None:
        self.ready: Future[ValueT] = Future()
        self.is_closed = False
        self._name = name
        self._close_event = asyncio.Event()
        self._cancel_scope: anyio.CancelScope | None = None
        self.loop = EventLoopThread(name)
        with close_on_error(self.loop.stop_loop):
            self.loop.submit_coroutine(self._run_context(create_context))
            atexit.register(self.close)

    def submit_operation(
        self, operation: Callable[[ValueT], Awaitable[ResultT]]
    ) -> Future[ResultT]:
        """Run an operation on the loop, after the context manager has been entered.

        Args:
            operation: An asynchronous function of the context manager's value.

        Returns:
            The future of the operation's result.

        Raises:
            InvalidStateError: The context is closed.
        """

        async def run_operation() -> ResultT:
            if not self.ready.done():
                # The shield prevents a cancelled operation from cancelling the connection attempt.
                await asyncio.shield(asyncio.wrap_future(self.ready))
            return await operation(self.ready.result())

        if self.is_closed:
            raise InvalidStateError(f"The connection to {self._name} is closed. Connect again.")
        return self.loop.submit_coroutine(run_operation())

    def close(self, wait: bool = True) -> None:
        """Exit the context manager and stop the loop.

        Args:
            wait: Whether to block until the thread exits, for at most `JOIN_TIMEOUT_SECONDS`.
        """
        self.is_closed = True
        self.loop.call_soon(self._request_exit)
        if wait:
            self.loop.join_thread(JOIN_TIMEOUT_SECONDS)

    def _request_exit(self) -> None:
        self._close_event.set()
        if self._cancel_scope:
            # Delay cancellation so that the HTTP transport can send its session DELETE request.
            delay_seconds = SHUTDOWN_TIMEOUT_SECONDS if self.ready.done() else 0
            self._cancel_scope.deadline = asyncio.get_running_loop().time() + delay_seconds

    async def _run_context(
        self, create_context: Callable[[], AbstractAsyncContextManager[ValueT]]
    ) -> None:
        try:
            with anyio.CancelScope() as self._cancel_scope:
                async with create_context() as value:
                    if self.ready.set_running_or_notify_cancel():
                        self.ready.set_result(value)
                        await self._close_event.wait()
        except Exception as error:
            if not self.ready.done():
                self.ready.set_exception(error)
        finally:
            self.ready.cancel()
            self.is_closed = True
            atexit.unregister(self.close)
            self.loop.stop_loop()
