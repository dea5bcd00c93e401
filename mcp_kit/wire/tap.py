"""`kit.tap`: a transport for the SDK's `Client` that records every message."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Mapping
from types import TracebackType

import httpx2
from mcp import ConnectionClosedError, MCPError

from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.diagnostics.http_failures import explain_http_failure, explain_sse_server
from mcp_kit.diagnostics.tracebacks import unwrap_exception_group
from mcp_kit.errors import InvalidStateError, ServerError, print_warning
from mcp_kit.protocol.masking import Masker
from mcp_kit.tracing.recorder import MessageInterceptor, Recorder
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import (
    Endpoint,
    HttpEndpoint,
    StrPath,
    Target,
    get_endpoint_secrets,
    resolve_endpoint,
)
from mcp_kit.wire.http_transport import open_http_transport
from mcp_kit.wire.source_watcher import SourceWatcher
from mcp_kit.wire.sse_detection import find_sse_endpoint
from mcp_kit.wire.stdio_transport import open_stdio_transport
from mcp_kit.wire.streams import TransportStreams
from mcp_kit.wire.template_hints import get_resource_uri_hint, iterate_uri_templates

_tap_instances: "weakref.WeakSet[Tap]" = weakref.WeakSet()
_tap_instances_lock = threading.Lock()


def get_tap_secrets() -> list[str]:
    """Return the secrets in the endpoint of every tap that has not been garbage-collected."""
    with _tap_instances_lock:
        transports = list(_tap_instances)
    secrets = []
    for transport in transports:
        secrets += get_endpoint_secrets(transport.endpoint)
    return secrets


class Tap:
    """A recording transport for `Client`. Each use opens a new connection and a new trace.

    Args:
        endpoint: The server.
        interceptor: Can delay, edit or drop each message before it is recorded.

    Attributes:
        hint_context: Selects the syntax that hints use.
        on_warning: Receives each warning about the server.
        on_event: Is called after each event is recorded.
        recorder: The recorder of the current or most recent connection.
        source_watcher: Detects edits to the source files of that connection's server.
    """

    def __init__(self, endpoint: Endpoint, interceptor: MessageInterceptor | None = None) -> None:
        self.endpoint = endpoint
        self.interceptor = interceptor
        self.hint_context = HintContext.NOTEBOOK
        self.on_warning: Callable[[str], None] = print_warning
        self.on_event: Callable[[], None] = lambda: None
        self.recorder = Recorder(endpoint.name, Trace())
        self.source_watcher = SourceWatcher(endpoint)
        self._active_transport: contextlib.AbstractAsyncContextManager[TransportStreams] | None
        self._active_transport = None
        self._sse_url = ""
        with _tap_instances_lock:
            _tap_instances.add(self)

    @property
    def trace(self) -> Trace:
        """The trace of the current or most recent connection."""
        return self.recorder.trace

    async def __aenter__(self) -> TransportStreams:
        if self._active_transport:
            raise InvalidStateError(
                f"The tap on {self.endpoint.name} is in use. Create one tap for each concurrent "
                "client."
            )
        self.source_watcher = SourceWatcher(self.endpoint)
        warning = self.source_watcher.get_warning()
        if warning:
            self.on_warning(warning)
        self.recorder = Recorder(
            self.endpoint.name,
            Trace(secrets=get_endpoint_secrets(self.endpoint)),
            self.interceptor,
            self.on_warning,
        )
        self.recorder.on_event = self.on_event
        self._sse_url = ""
        transport = self.open_transport()
        streams = await transport.__aenter__()
        self._active_transport = transport
        return streams

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        transport = self._active_transport
        assert transport
        self._active_transport = None
        try:
            await transport.__aexit__(error_type, error, traceback)
        except BaseExceptionGroup as error_group:
            error = error_group
        if not error:
            return
        is_mcp_error = isinstance(unwrap_exception_group(error), MCPError)
        if is_mcp_error and isinstance(self.endpoint, HttpEndpoint):
            self._sse_url = await find_sse_endpoint(self.endpoint, self.trace)
        translated_error = self.translate_error(error)
        if translated_error is not error:
            try:
                raise translated_error
            finally:  # `raise` has set `__context__` to the enclosing exception group.
                translated_error.__context__ = None
        if not error_type:
            raise error

    def clone_transport(self) -> "Tap":
        """Return a tap with the same settings, which is usable while this one is closing."""
        clone = Tap(self.endpoint, self.interceptor)
        clone.on_warning = self.on_warning
        clone.on_event = self.on_event
        clone.hint_context = self.hint_context
        return clone

    def open_transport(self) -> contextlib.AbstractAsyncContextManager[TransportStreams]:
        """Create the underlying transport. A subclass can override this to wrap its streams.

        Returns:
            A context manager for the HTTP transport or the stdio transport.
        """
        if isinstance(self.endpoint, HttpEndpoint):
            return open_http_transport(self.endpoint, self.recorder)
        return open_stdio_transport(self.endpoint, self.recorder, self.hint_context)

    def translate_error(self, error: BaseException) -> BaseException:
        """Convert an error of the SDK to the error to show to the user.

        Args:
            error: The exception or exception group that the client raised.

        Returns:
            A `ServerError` that states the cause, if the cause is known. Otherwise `error`,
            unwrapped from its group, with a note if a hint applies.
        """
        error = unwrap_exception_group(error)
        if isinstance(error, ConnectionClosedError) and self.recorder.failure:
            return self.recorder.create_error()
        if not isinstance(error, MCPError):
            return error
        if isinstance(self.endpoint, HttpEndpoint):
            reason = self._explain_http_error(error)
            if reason:
                return ServerError(Masker(self.trace.secrets).mask_text(reason))
        hint = get_resource_uri_hint(error, iterate_uri_templates(self.endpoint, self.trace))
        if hint and hint not in getattr(error, "__notes__", ()):
            error.add_note(hint)
        return error

    def _explain_http_error(self, error: MCPError) -> str:
        if self._sse_url:
            return explain_sse_server(self._sse_url, self.hint_context)
        return explain_http_failure(self.endpoint.name, self.trace, error, self.hint_context)

    def __repr__(self) -> str:
        return f"<tap on {self.endpoint.name}>"


def tap(
    target: Target,
    *,
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
    auth: httpx2.Auth | None = None,
    hint_context: HintContext = HintContext.NOTEBOOK,
) -> Tap:
    """Create a recording transport to pass to `Client`.

    Args:
        target: A server object, a .py file, a module, a project directory, a command as a list,
            `StdioServerParameters` or a URL.
        env: Additional environment variables, for a file or a command.
        cwd: The working directory, for a file or a command.
        headers: Additional request headers, for a URL.
        auth: The authentication handler, for a URL.
        hint_context: Where these settings were written, so that hints use the same syntax.

    Returns:
        The transport. Its `trace` contains the recorded messages.

    Raises:
        InvalidArgumentError: `target` is invalid, or an option does not apply to it.
        NotFoundError: `target` is the path of a .py file that does not exist.
    """
    transport = Tap(resolve_endpoint(target, env, cwd, headers, auth))
    transport.hint_context = hint_context
    return transport
