"""`kit.raw`: a stdio connection that sends each message unmodified and unvalidated."""

import asyncio
import contextlib
import functools
import json
import weakref
from collections.abc import AsyncIterator, Mapping
from typing import Any, Self

import anyio

from mcp_kit import limits
from mcp_kit.diagnostics import stdio_failures
from mcp_kit.errors import InvalidArgumentError, ServerError, close_on_error, print_warning
from mcp_kit.protocol.events import Message
from mcp_kit.tracing.recorder import Recorder
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.background_context import BackgroundContext
from mcp_kit.wire.endpoints import (
    HttpEndpoint,
    InProcessEndpoint,
    StrPath,
    SubprocessEndpoint,
    Target,
    get_endpoint_secrets,
    resolve_endpoint,
)
from mcp_kit.wire.event_loop import wait_for_future
from mcp_kit.wire.source_watcher import SourceWatcher
from mcp_kit.wire.stdio_transport import StdioChannel

# Text that is not a request requires no response, but a server may still send an error.
NON_REQUEST_TIMEOUT_SECONDS = 0.5

ResponseQueue = asyncio.Queue[Message | None]
"""The server's responses, followed by None when its output ends."""


class RawConnection:
    """A stdio connection with no MCP client. Each `send` writes one line.

    Args:
        endpoint: The server object or command.
        timeout: Seconds to wait for the response to a request.

    Attributes:
        trace: The recorded events.

    Raises:
        ServerError: The server could not be launched.
    """

    def __init__(self, endpoint: InProcessEndpoint | SubprocessEndpoint, timeout: float) -> None:
        self.trace = Trace(secrets=get_endpoint_secrets(endpoint))
        self._endpoint = endpoint
        self._timeout_seconds = timeout
        self._pending_warnings: list[str] = []
        self._source_watcher = SourceWatcher(endpoint)
        self._recorder = Recorder(
            endpoint.name, self.trace, on_warning=self._pending_warnings.append
        )
        context_factory = functools.partial(_open_channel, endpoint, self._recorder)
        self._background_context = BackgroundContext(endpoint.name, context_factory)
        with close_on_error(self._background_context.close):
            weakref.finalize(self, self._background_context.close, False)
            wait_for_future(self._background_context.ready)

    def send(self, message: dict[str, Any] | str) -> dict[str, Any] | None:
        """Write one line to the server and wait for its response.

        Args:
            message: A dict to serialize as JSON, or a string to send unmodified.

        Returns:
            The response, or None if `message` is not a request and no response arrived.

        Raises:
            ServerError: The server exited, or did not respond to a request within the timeout.
            KitError: The connection is closed.
        """
        text = message if isinstance(message, str) else json.dumps(message, ensure_ascii=False)
        warning = self._source_watcher.get_warning()
        if warning:
            print_warning(warning)
        try:
            future = self._background_context.submit_operation(
                lambda channel_and_queue: self._send_and_receive(*channel_and_queue, text)
            )
            return wait_for_future(future)
        finally:
            while self._pending_warnings:
                print_warning(self._pending_warnings.pop(0))

    def close(self) -> None:
        """Close the connection and stop the server."""
        self._background_context.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<raw connection to {self._endpoint.name}>"

    async def _send_and_receive(
        self, channel: StdioChannel, responses: ResponseQueue, text: str
    ) -> dict[str, Any] | None:
        if self._recorder.failure:
            raise self._recorder.create_error()
        sent_event = await channel.send_line(text)
        is_request = isinstance(sent_event, Message) and sent_event.shape == "request"
        timeout_seconds = self._timeout_seconds if is_request else NON_REQUEST_TIMEOUT_SECONDS
        with anyio.move_on_after(timeout_seconds):
            while True:
                response = await responses.get()
                if response is None:
                    raise self._recorder.create_error()
                if not isinstance(sent_event, Message) or response.id in (sent_event.id, None):
                    return response.payload
        if is_request:
            raise ServerError(
                stdio_failures.describe_timeout(self._endpoint, self.trace, timeout_seconds)
            )
        return None


@contextlib.asynccontextmanager
async def _open_channel(
    endpoint: InProcessEndpoint | SubprocessEndpoint, recorder: Recorder
) -> AsyncIterator[tuple[StdioChannel, ResponseQueue]]:
    """Start the server, and a task that queues its responses."""
    responses: ResponseQueue = asyncio.Queue()
    async with StdioChannel(endpoint, recorder) as channel, anyio.create_task_group() as task_group:
        task_group.start_soon(_enqueue_responses, channel, responses)
        yield channel, responses
        task_group.cancel_scope.cancel()


async def _enqueue_responses(channel: StdioChannel, responses: ResponseQueue) -> None:
    while True:
        event = await channel.receive_event()
        if event is None:
            responses.put_nowait(None)
            return
        if isinstance(event, Message) and event.is_reply:
            responses.put_nowait(event)


def raw(
    target: Target,
    *,
    timeout: float = limits.REQUEST_TIMEOUT_SECONDS,
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
) -> RawConnection:
    """Start a stdio server without sending it any message.

    Args:
        target: A server object, a .py file, or a command as a list.
        timeout: Seconds to wait for the response to each request.
        env: Environment variables for a launched server.
        cwd: The working directory of a launched server.

    Returns:
        The open connection.

    Raises:
        InvalidArgumentError: `target` is a URL.
        ServerError: The server could not be launched.
    """
    endpoint = resolve_endpoint(target, env, cwd)
    if isinstance(endpoint, HttpEndpoint):
        raise InvalidArgumentError(
            "target is a URL, but kit.raw supports only stdio. "
            "Use kit.http() to send raw HTTP requests."
        )
    return RawConnection(endpoint, timeout)
