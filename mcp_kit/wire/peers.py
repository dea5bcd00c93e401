"""The server side of a stdio channel: a subprocess, or a server object in this process.

Both read and write lines of bytes, so a server object is recorded exactly as a subprocess is.
"""

import asyncio
import contextlib
import queue
import subprocess
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import wait
from dataclasses import dataclass, field
from typing import Any, Protocol

import anyio
from mcp.server.stdio import stdio_server

from mcp_kit import limits, sdk_internals
from mcp_kit.diagnostics.tracebacks import format_user_traceback
from mcp_kit.process.launching import launch_process
from mcp_kit.process.pipe_threads import start_pipe_thread
from mcp_kit.wire.endpoints import ServerObject, SubprocessEndpoint
from mcp_kit.wire.event_loop import EventLoopThread, schedule_call
from mcp_kit.wire.sdk_logging import LogDestination, current_peer

END_OF_STREAM = b""
JOIN_TIMEOUT_SECONDS = 1
MIN_IN_PROCESS_GRACE_PERIOD_SECONDS = 0.2

LineCallback = Callable[[bytes], None]
"""Receives each line of stdout and then `END_OF_STREAM`, on one of the peer's threads."""


class Peer(Protocol):
    """A running stdio server. The two implementations inherit these docstrings."""

    def write_line(self, line: bytes) -> None:
        """Queue a line for the server's stdin, without blocking.

        Args:
            line: The line, including its newline.
        """

    def read_log(self) -> bytes:
        """Return what the server has written to stderr since the previous call."""

    def get_exit_status(self) -> int | None:
        """Return the exit status, or None if the server is running."""

    async def wait_for_exit(self, timeout_seconds: float) -> None:
        """Wait for the exit status to become available, after stdout has closed.

        Args:
            timeout_seconds: The maximum wait.
        """

    def stop_server(self, grace_period_seconds: float) -> None:
        """Close stdin, and block until the server has stopped.

        Args:
            grace_period_seconds: The time to wait before the exit is forced.
        """

    def close_logs(self) -> None:
        """Release the files or buffers that store the server's logs."""


class SubprocessPeer(Peer):
    """A `Peer` that launches a process, with one pipe thread each for its stdin and stdout.

    Args:
        endpoint: The command to launch.
        on_line: Receives the process's stdout. It may block to apply backpressure.

    Raises:
        ServerError: The process cannot be started.
    """

    def __init__(self, endpoint: SubprocessEndpoint, on_line: LineCallback) -> None:
        self._on_line = on_line
        self._child = launch_process(endpoint, schedule_call)
        self._stdin_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._pipe_threads = [
            start_pipe_thread("stdout", self._read_stdout),
            start_pipe_thread("stdin", self._write_stdin),
        ]

    def write_line(self, line: bytes) -> None:
        self._stdin_queue.put(line)

    def read_log(self) -> bytes:
        return self._child.read_log()

    def get_exit_status(self) -> int | None:
        exit_status = self._child.process.poll()
        if exit_status is not None:
            self._child.process.kill()  # A descendant process may be keeping stdout open.
        return exit_status

    async def wait_for_exit(self, timeout_seconds: float) -> None:
        if self.get_exit_status() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                await anyio.to_thread.run_sync(
                    self._child.process.wait, timeout_seconds, abandon_on_cancel=True
                )

    def stop_server(self, grace_period_seconds: float) -> None:
        self._stdin_queue.put(END_OF_STREAM)
        self._child.stop_process(grace_period_seconds)
        for thread in self._pipe_threads:
            thread.join(JOIN_TIMEOUT_SECONDS)

    def close_logs(self) -> None:
        self._child.close_logs()

    def _read_stdout(self) -> None:
        assert self._child.process.stdout
        with self._child.process.stdout as stdout:
            for line in iter(lambda: stdout.readline(limits.MAX_MESSAGE_BYTES + 1), END_OF_STREAM):
                self._on_line(line)
        self._on_line(END_OF_STREAM)

    def _write_stdin(self) -> None:
        assert self._child.process.stdin
        with contextlib.suppress(OSError), self._child.process.stdin as stdin:
            for line in iter(self._stdin_queue.get, END_OF_STREAM):
                stdin.write(line)
                stdin.flush()


@dataclass
class _SharedLoop:
    """All connections to a server object share a loop, as its locks and subscriptions require."""

    loop_thread: EventLoopThread
    peers: set["InProcessPeer"] = field(default_factory=set)


_shared_loops_by_server_id: dict[int, _SharedLoop] = {}
_shared_loops_lock = threading.RLock()


class InProcessPeer(Peer, LogDestination):
    """A `Peer` that runs a server object on its own loop, so a blocked tool cannot block a cell.

    Args:
        server: The server object.
        on_line: Receives the server's stdout. It must not block.
    """

    def __init__(self, server: ServerObject, on_line: LineCallback) -> None:
        self._server = server
        self._on_line = on_line
        self._stdin_queue: asyncio.Queue[bytes] = asyncio.Queue()
        self._log_lines: deque[bytes] = deque()
        self._exit_status: int | None = None
        with _shared_loops_lock:
            if id(server) not in _shared_loops_by_server_id:
                loop_thread = EventLoopThread(f"server {server.name}")
                _shared_loops_by_server_id[id(server)] = _SharedLoop(loop_thread)
            self._shared_loop = _shared_loops_by_server_id[id(server)]
            self._shared_loop.peers.add(self)
        self._loop_thread = self._shared_loop.loop_thread
        self._server_future = self._loop_thread.submit_coroutine(self._run_server())

    def write_line(self, line: bytes) -> None:
        self._loop_thread.call_soon(self._stdin_queue.put_nowait, line)

    def append_log(self, text: str) -> None:
        self._log_lines.append(f"{text}\n".encode(errors="backslashreplace"))

    def read_log(self) -> bytes:
        return b"".join(self._log_lines.popleft() for _ in range(len(self._log_lines)))

    def get_exit_status(self) -> int | None:
        return self._exit_status

    async def wait_for_exit(self, timeout_seconds: float) -> None:
        """Return immediately, because the exit status is set before stdout closes."""

    def stop_server(self, grace_period_seconds: float) -> None:
        self.write_line(END_OF_STREAM)
        timeout_seconds = max(grace_period_seconds, MIN_IN_PROCESS_GRACE_PERIOD_SECONDS)
        is_blocked = bool(wait([self._server_future], timeout_seconds).not_done)
        self._server_future.cancel()
        with _shared_loops_lock:
            self._shared_loop.peers.discard(self)
            if is_blocked or not self._shared_loop.peers:
                self._unregister_loop()
            if self._shared_loop.peers:
                return
        self._loop_thread.stop_loop()
        self._loop_thread.join_thread(0 if is_blocked else JOIN_TIMEOUT_SECONDS)

    def close_logs(self) -> None:
        self._log_lines.clear()

    def _unregister_loop(self) -> None:
        """Make later connections to this server object use a new loop."""
        with _shared_loops_lock:
            if _shared_loops_by_server_id.get(id(self._server)) is self._shared_loop:
                del _shared_loops_by_server_id[id(self._server)]

    async def _run_server(self) -> None:
        current_peer.set(self)
        server = sdk_internals.get_lowlevel_server(self._server)
        stdin: Any = self._iterate_stdin_lines()
        stdout: Any = _CallbackWriter(self._on_line)
        try:
            async with stdio_server(stdin, stdout) as (read_stream, write_stream):
                await server.run(read_stream, write_stream, server.create_initialization_options())
            self._exit_status = 0
        except BaseException as error:
            self._exit_status = 1
            self._unregister_loop()
            if not isinstance(error, asyncio.CancelledError):
                self.append_log(format_user_traceback(error))
        finally:
            self._on_line(END_OF_STREAM)

    async def _iterate_stdin_lines(self) -> AsyncIterator[str]:
        while True:
            chunk = await self._stdin_queue.get()
            if chunk == END_OF_STREAM:
                return
            for line in chunk.removesuffix(b"\n").split(b"\n"):
                yield line.decode(errors="replace")


class _CallbackWriter:
    """The asynchronous text file that `stdio_server` uses as stdout."""

    def __init__(self, on_line: LineCallback) -> None:
        self._on_line = on_line

    async def write(self, line: str) -> None:
        self._on_line(line.encode())

    async def flush(self) -> None:
        """Do nothing, because `write` does not buffer."""
