"""The stdio transport. It records each line before anything parses it."""

import asyncio
import codecs
import contextlib
import os
import re
import threading
from collections.abc import AsyncIterator
from typing import Self

import anyio
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from mcp_kit import limits
from mcp_kit.diagnostics import stdio_failures
from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.process.launching import find_shadowing_modules
from mcp_kit.protocol.events import Event, Message
from mcp_kit.protocol.masking import Masker
from mcp_kit.protocol.pairing import RequestTracker
from mcp_kit.tracing.recorder import Recorder
from mcp_kit.wire.endpoints import InProcessEndpoint, SubprocessEndpoint
from mcp_kit.wire.peers import END_OF_STREAM, InProcessPeer, Peer, SubprocessPeer
from mcp_kit.wire.streams import ReadStream, TransportStreams, WriteStream

POLL_INTERVAL_SECONDS = 0.1
"""Stderr is a regular file, for which an event loop receives no readiness notification."""
MAX_HTTP_ONLY_POLL_COUNT = 30
"""A server that serves both HTTP and stdio must respond on stdio within this many polls."""
MAX_QUEUED_LINE_COUNT = 64
"""When this many lines are unread, the kit stops reading stdout and the process blocks."""
MAX_SEARCHED_CHARACTERS = 9_999
EXIT_STATUS_TIMEOUT_SECONDS = 1
IDLE_GRACE_PERIOD_SECONDS = 2
BUSY_GRACE_PERIOD_SECONDS = 0.1

_MESSAGE_FRAGMENT_PATTERN = re.compile(
    r'"jsonrpc"|\'jsonrpc\'|^\s*\{\s*$|^\{.*"(result|error)"\s*:'
)


class StdioChannel:
    """An asynchronous context manager that runs a server and exchanges lines of text with it.

    Args:
        endpoint: The server object or the command.
        recorder: Receives each line, the server's stderr, and any warning or failure.
        hint_context: Selects the syntax that hints use.
    """

    def __init__(
        self,
        endpoint: InProcessEndpoint | SubprocessEndpoint,
        recorder: Recorder,
        hint_context: HintContext = HintContext.NOTEBOOK,
    ) -> None:
        self._endpoint = endpoint
        self._recorder = recorder
        self._hint_context = hint_context
        self._masker = Masker(recorder.trace.secrets)
        self._loop = asyncio.get_running_loop()
        self._stdout_queue: asyncio.Queue[bytes] = asyncio.Queue()
        self._queue_capacity = threading.Semaphore(MAX_QUEUED_LINE_COUNT)
        self._stderr_decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
        self._stderr_since_last_line = ""
        self._requests = RequestTracker(compare_ids_as_text=True)
        self._stray_line_count = 0
        self._http_only_poll_count = 0
        self._is_closing = False

    async def __aenter__(self) -> Self:
        self._peer = self._start_peer()
        self._poll_timer = self._loop.call_later(POLL_INTERVAL_SECONDS, self._poll_peer)
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        self._poll_timer.cancel()
        self._is_closing = True
        self._queue_capacity.release()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._peer.stop_server, self._get_grace_period_seconds())
        self._recorder.interceptor = None
        while not self._stdout_queue.empty() and not self._recorder.failure:
            line = self._stdout_queue.get_nowait()
            if line != END_OF_STREAM:
                await self._record_line(line)
        self._record_stderr()
        self._peer.close_logs()

    async def send_line(self, text: str) -> Event | None:
        """Record one line, and write it to the server's stdin.

        Args:
            text: The line, without its newline.

        Returns:
            The recorded event, or None if the interceptor dropped the message.

        Raises:
            anyio.BrokenResourceError: The connection has failed.
        """
        if self._recorder.failure:
            raise anyio.BrokenResourceError
        event = await self._recorder.record_message("client", text)
        if event:
            if isinstance(event, Message):
                self._requests.track_message(event)
            self._peer.write_line(event.text.encode(errors="surrogateescape") + b"\n")
        return event

    async def receive_event(self) -> Event | None:
        """Wait for the next line of the server's stdout, and record it.

        Returns:
            The recorded event, or None if the server has exited or the connection has failed.
        """
        while not self._recorder.failure:
            line = await self._stdout_queue.get()
            self._queue_capacity.release()
            if line == END_OF_STREAM:
                await self._record_exit()
                continue
            event = await self._record_line(line)
            if event:
                return event
        return None

    async def receive_message(self) -> SessionMessage | None:
        """Wait for the next line that the SDK can parse, and skip other output.

        A malformed message fails the connection, because its request would otherwise time out.

        Returns:
            The message, or None if the server has exited or the connection has failed.
        """
        while True:
            event = await self.receive_event()
            if event is None:
                return None
            try:
                line = event.text.encode(errors="surrogateescape")
                return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
            except ValueError:
                is_malformed = isinstance(event, Message) or _is_message_fragment(event.text)
                if is_malformed and event.original is None:
                    reason = stdio_failures.describe_parse_error(
                        self._endpoint.name, event.text, self._masker
                    )
                    self._recorder.record_failure(reason)

    def _start_peer(self) -> Peer:
        endpoint = self._endpoint
        if isinstance(endpoint, InProcessEndpoint):
            return InProcessPeer(endpoint.server, self._enqueue_line)
        for hint in stdio_failures.iterate_missing_variable_hints(
            endpoint.script, endpoint.env, self._hint_context
        ):
            self._recorder.emit_warning(hint)
        return SubprocessPeer(endpoint, self._enqueue_line)

    def _get_grace_period_seconds(self) -> float:
        if self._recorder.failure:
            return 0
        if self._requests.pending_count:
            return BUSY_GRACE_PERIOD_SECONDS
        return IDLE_GRACE_PERIOD_SECONDS

    def _enqueue_line(self, line: bytes) -> None:
        """Pass a line from the peer's thread to this channel's loop."""
        # A server object shares its thread with other connections, so only a subprocess blocks.
        if self._endpoint.is_subprocess and not self._is_closing:
            self._queue_capacity.acquire()
        if not self._is_closing or self._stdout_queue.qsize() < MAX_QUEUED_LINE_COUNT:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._stdout_queue.put_nowait, line)

    async def _record_line(self, line: bytes) -> Event | None:
        self._record_stderr()
        if len(line) > limits.MAX_MESSAGE_BYTES:
            max_megabytes = limits.MAX_MESSAGE_BYTES // limits.MEGABYTE
            self._recorder.record_failure(
                f"{self._endpoint.name} sent a line of more than {max_megabytes} MB, which is the "
                "size limit for a message."
            )
            return None
        if self._stderr_since_last_line:
            self._report_handler_crash()
        line = line.removesuffix(os.linesep.encode()).removesuffix(b"\n")
        text = line.decode(errors="surrogateescape")
        event = await self._recorder.record_message("server", text)
        if isinstance(event, Message) and event.is_reply:
            self._track_response(event)
        elif event and event.kind == "stray" and event.original is None:
            warning = ""
            if not _is_message_fragment(text):  # `receive_message` reports a malformed message.
                name = self._endpoint.name
                warning = stdio_failures.describe_stray_output(name, text, self._masker)
            self._count_stray_line(warning)
        return event

    def _report_handler_crash(self) -> None:
        crash_report = stdio_failures.describe_handler_crash(
            self._stderr_since_last_line, self._masker, self._hint_context
        )
        if crash_report:
            self._recorder.emit_warning(crash_report)
        self._stderr_since_last_line = ""

    def _track_response(self, response: Message) -> None:
        if self._requests.track_message(response) or response.id is None:
            return
        if not self._requests.has_request_id(response):
            self._count_stray_line(
                f"{self._endpoint.name} sent a response with the id {response.id!r}, which "
                "matches no request."
            )

    def _count_stray_line(self, warning: str) -> None:
        """Show the warning for the first stray line only, and fail at `MAX_STRAY_LINES`."""
        self._stray_line_count += 1
        if self._stray_line_count == 1 and warning:
            self._recorder.emit_warning(warning)
        elif self._stray_line_count > limits.MAX_STRAY_LINES:
            self._recorder.record_failure(
                f"{self._endpoint.name} wrote more than {limits.MAX_STRAY_LINES:,} lines that "
                f"match no request, so it was stopped. {stdio_failures.USE_STDERR_HINT}"
            )

    async def _record_exit(self) -> None:
        await self._peer.wait_for_exit(EXIT_STATUS_TIMEOUT_SECONDS)
        exit_status = self._peer.get_exit_status()
        self._record_stderr()
        endpoint = self._endpoint
        command = endpoint if isinstance(endpoint, SubprocessEndpoint) else None
        script = command.script if command else None
        reason = stdio_failures.describe_exit(
            endpoint.name,
            self._recorder.trace,
            exit_status,
            self._hint_context,
            is_script=script is not None,
            shadowing_modules=find_shadowing_modules(script.parent) if script else (),
            environment_directory=command.environment_directory if command else None,
            is_project=bool(command and command.is_project),
        )
        self._recorder.record_failure(reason)
        summary = "closed stdout" if exit_status is None else f"exit status {exit_status}"
        self._recorder.record_event("exit", "server", summary)

    def _record_stderr(self) -> None:
        text = self._stderr_decoder.decode(self._peer.read_log())
        text = text.replace(os.linesep, "\n")
        if not text:
            return
        recent_text = self._stderr_since_last_line + text
        self._stderr_since_last_line = recent_text[-stdio_failures.MAX_LOG_CHARACTERS :]
        events = self._recorder.trace.events
        # Merge consecutive reads into one event, so that the trace does not depend on timing.
        if events and events[-1].kind == "stderr":
            text = events.pop().text + text
        self._recorder.record_event("stderr", "server", text)

    def _poll_peer(self) -> None:
        self._record_stderr()
        self._peer.get_exit_status()  # After an exit, this kills descendants that keep stdout open.
        self._detect_http_only_server()
        self._poll_timer = self._loop.call_later(POLL_INTERVAL_SECONDS, self._poll_peer)

    def _detect_http_only_server(self) -> None:
        is_awaiting_first_response = (
            self._requests.pending_count and not self._requests.completed_count
        )
        if is_awaiting_first_response and "Uvicorn running on" in self._stderr_since_last_line:
            self._http_only_poll_count += 1
            if self._http_only_poll_count == MAX_HTTP_ONLY_POLL_COUNT + 1:
                self._recorder.record_failure(
                    f"{self._endpoint.name} serves HTTP, but was launched as a stdio server. Call "
                    "`server.run()` with no arguments, or start the server separately and "
                    "connect to its URL."
                )
                self._stdout_queue.put_nowait(END_OF_STREAM)


def _is_message_fragment(text: str) -> bool:
    """Return whether an unparsable line appears to be all or part of a JSON-RPC message."""
    return bool(_MESSAGE_FRAGMENT_PATTERN.search(text[:MAX_SEARCHED_CHARACTERS]))


@contextlib.asynccontextmanager
async def open_stdio_transport(
    endpoint: InProcessEndpoint | SubprocessEndpoint, recorder: Recorder, hint_context: HintContext
) -> AsyncIterator[TransportStreams]:
    """Run a stdio server for the duration of an `async with` block.

    Args:
        endpoint: The server object or the command.
        recorder: Receives each line, the server's stderr, and any warning or failure.
        hint_context: Selects the syntax that hints use.

    Yields:
        The read stream and the write stream for the SDK's client.

    Raises:
        ServerError: The process cannot be started.
    """
    async with StdioChannel(endpoint, recorder, hint_context) as channel:

        async def send_message(message: SessionMessage) -> None:
            text = message.message.model_dump_json(by_alias=True, exclude_unset=True)
            await channel.send_line(text)

        yield ReadStream(channel.receive_message), WriteStream(send_message)
