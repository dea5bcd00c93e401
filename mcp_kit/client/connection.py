"""`kit.connect`: a blocking wrapper of the SDK's client that stays connected between cells."""

import contextlib
import functools
import math
import weakref
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import CancelledError, Future
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import anyio
import httpx2
from mcp import Client, RequestTimeoutError
from mcp_types import Implementation, ServerCapabilities

from mcp_kit import limits, sdk_internals, tasks
from mcp_kit.diagnostics import stdio_failures
from mcp_kit.errors import ServerError, close_on_error, print_warning
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.background_context import BackgroundContext
from mcp_kit.wire.endpoints import InProcessEndpoint, StrPath, SubprocessEndpoint, Target
from mcp_kit.wire.event_loop import wait_for_future
from mcp_kit.wire.tap import Tap, tap

MAX_PENDING_WARNING_COUNT = 20

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _create_blocking_method(
    method: Callable[Concatenate[Client, Parameters], Coroutine[Any, Any, Result]],
) -> "Callable[Concatenate[Connection, Parameters], Result]":
    """Wrap an async function of a `Client` as a blocking method of `Connection`."""

    @functools.wraps(method)
    def call_method(
        self: "Connection", /, *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> Result:
        return self.run(lambda client: method(client, *args, **kwargs))

    return call_method


class Connection:
    """An SDK `Client` that runs on an event loop thread and has blocking methods.

    The connection closes on `close`, at the end of a `with` block, or on garbage collection.

    Args:
        transport: The recording transport to the server.
        timeout: Seconds to wait for startup and for each response, or None for no timeout.
        on_warning: Receives each warning, on the thread that made the request.
        restart_on_edit: Whether to restart a launched server after its source files change.
        use_tasks: Whether to declare the Tasks extension to a server that advertises it.
        **client_options: Keyword arguments for `Client`.

    Raises:
        ServerError: The server did not start, or did not respond within `timeout`.
    """

    list_tools = _create_blocking_method(Client.list_tools)
    call_tool = _create_blocking_method(Client.call_tool)
    list_resources = _create_blocking_method(Client.list_resources)
    list_resource_templates = _create_blocking_method(Client.list_resource_templates)
    read_resource = _create_blocking_method(Client.read_resource)
    list_prompts = _create_blocking_method(Client.list_prompts)
    get_prompt = _create_blocking_method(Client.get_prompt)
    complete = _create_blocking_method(Client.complete)
    start_tool_call = _create_blocking_method(tasks.start_tool_call)
    get_task = _create_blocking_method(tasks.get_task)
    update_task = _create_blocking_method(tasks.update_task)
    cancel_task = _create_blocking_method(tasks.cancel_task)
    wait_for_task = _create_blocking_method(tasks.wait_for_task)

    def __init__(
        self,
        transport: Tap,
        timeout: float | None = limits.REQUEST_TIMEOUT_SECONDS,
        on_warning: Callable[[str], None] = print_warning,
        restart_on_edit: bool = True,
        use_tasks: bool = True,
        **client_options: Any,
    ) -> None:
        self.transport = transport
        self._timeout_seconds = timeout
        self._on_warning = on_warning
        self._restart_on_edit = restart_on_edit
        self._use_tasks = use_tasks
        self._edited_path: Path | None = None
        self._client_options = {"read_timeout_seconds": timeout, **client_options}
        # Warnings are queued for the calling thread, because the current cell displays its output.
        self._pending_warnings: deque[str] = deque(maxlen=MAX_PENDING_WARNING_COUNT)
        transport.on_warning = self._pending_warnings.append
        self._start_client()

    @property
    def trace(self) -> Trace:
        """The events recorded since the server last started."""
        return self.transport.trace

    @property
    def protocol_version(self) -> str:
        """The negotiated protocol version."""
        return self._protocol_version

    @property
    def server_info(self) -> Implementation | None:
        """The server's name and version, if it sent them."""
        return self._server_info

    @property
    def server_capabilities(self) -> ServerCapabilities:
        """The capabilities that the server declared."""
        return self._server_capabilities

    @property
    def instructions(self) -> str | None:
        """The server's instructions for a model, if it sent any."""
        return self._instructions

    def run(self, operation: Callable[[Client], Awaitable[Result]]) -> Result:
        """Call `operation` with the underlying `Client` and wait for the result.

        Args:
            operation: An async function. A keyboard interrupt cancels it.

        Returns:
            The return value of `operation`.

        Raises:
            KitError: The connection is closed or has failed.
            MCPError: The server returned an error response, or the request timed out.
        """
        return self._wait_for_result(self.submit_operation(operation))

    def submit_operation(self, operation: Callable[[Client], Awaitable[Result]]) -> Future[Result]:
        """Schedule `operation` on the event loop thread without waiting for it.

        Args:
            operation: An async function that takes the underlying `Client`.

        Returns:
            The future of the result. Cancelling it cancels the request.

        Raises:
            KitError: The connection is closed, or the edited server did not restart.
        """
        self._handle_server_edits()
        return self._background_context.submit_operation(operation)

    def translate_error(self, error: BaseException) -> BaseException:
        """Add the cause of a failure to an exception, if the trace shows it.

        Args:
            error: The exception that an operation raised.

        Returns:
            The exception to report, which may be `error` itself.
        """
        if isinstance(error, RequestTimeoutError):
            error.error.message = stdio_failures.describe_timeout(
                self.transport.endpoint, self.trace
            )
        if isinstance(error, CancelledError):  # The connection closed during the request.
            return self.transport.recorder.create_error()
        return self.transport.translate_error(error)

    def restart_if_edited(self) -> str:
        """Restart a launched server if a file that it loaded has changed, or if a restart failed.

        Returns:
            The warning that reports the restart, or "" if there was no restart.

        Raises:
            ServerError: The edited server does not start. The next call retries.
        """
        if not self._restart_on_edit:
            return ""
        self._edited_path = self._edited_path or self.transport.source_watcher.find_edited_path()
        if not self._edited_path:
            return ""
        self._finalizer.detach()  # It references the old context, and therefore the old trace.
        self._background_context.close(wait=False)
        self.transport = self.transport.clone_transport()
        self._start_client()
        file_name = self._edited_path.name
        self._edited_path = None
        warning = f"{file_name} has changed, so the server was restarted with a new trace."
        self._on_warning(warning)
        return warning

    def flush_warnings(self) -> None:
        """Pass each pending warning to `on_warning`."""
        for warning in self.take_warnings():
            self._on_warning(warning)

    def take_warnings(self) -> list[str]:
        """Empty the queue of pending warnings.

        Returns:
            The warnings, oldest first.
        """
        warning_count = len(self._pending_warnings)
        return [self._pending_warnings.popleft() for _ in range(warning_count)]

    def close(self, wait: bool = True) -> None:
        """Close the connection, and stop the server if this connection launched it.

        Args:
            wait: Whether to block until shutdown is complete.
        """
        self._restart_on_edit = False
        self._background_context.close(wait)
        self.flush_warnings()

    def kill(self) -> None:
        """Close the connection with no grace period for the server."""
        self.transport.recorder.record_failure(
            f"The connection to {self.transport.endpoint.name} is closed."
        )
        self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self._background_context.is_closed else self.protocol_version
        return f"<connection to {self.transport.endpoint.name}, {state}>"

    def _start_client(self) -> None:
        endpoint = self.transport.endpoint
        self._registered_tools = {}
        if isinstance(endpoint, InProcessEndpoint):
            self._registered_tools = sdk_internals.get_registered_tools(endpoint.server)
        context_factory = functools.partial(
            _open_client,
            self.transport,
            self._timeout_seconds,
            self._use_tasks,
            self._client_options,
        )
        self._background_context = BackgroundContext(endpoint.name, context_factory)
        with close_on_error(self._background_context.close):
            client = self._wait_for_result(self._background_context.ready)
        self._finalizer = weakref.finalize(self, self._background_context.close, False)
        self._protocol_version = client.protocol_version
        self._server_info = client.server_info
        self._server_capabilities = client.server_capabilities
        self._instructions = client.instructions

    def _handle_server_edits(self) -> None:
        """Restart an edited subprocess, warn about stale code, and relist redefined tools."""
        self.restart_if_edited()
        endpoint = self.transport.endpoint
        if not isinstance(endpoint, SubprocessEndpoint):
            warning = self.transport.source_watcher.get_warning()
            if warning and warning not in self._pending_warnings:
                self._pending_warnings.append(warning)
        if isinstance(endpoint, InProcessEndpoint):
            previous_tools = self._registered_tools
            current_tools = sdk_internals.get_registered_tools(endpoint.server)
            self._registered_tools = current_tools
            common_names = previous_tools.keys() & current_tools.keys()
            if any(current_tools[name] is not previous_tools[name] for name in common_names):
                # The client validates results against the output schemas that it last listed.
                self.list_tools(cache_mode="refresh")

    def _wait_for_result(self, future: Future[Result]) -> Result:
        try:
            return wait_for_future(future)
        except Exception as error:
            translated_error = self.translate_error(error)
            if translated_error is error:
                raise
            raise translated_error from None
        finally:
            self.flush_warnings()


@contextlib.asynccontextmanager
async def _open_client(
    transport: Tap,
    timeout_seconds: float | None,
    use_tasks: bool,
    client_options: Mapping[str, Any],
) -> AsyncIterator[Client]:
    """Open a client with one timeout for all of startup, including the legacy fallback."""
    with anyio.move_on_after(timeout_seconds) as startup_scope:
        async with Client(transport, **client_options) as client:
            startup_scope.deadline = math.inf
            if use_tasks:
                _declare_tasks_extension(client)
            yield client
    if startup_scope.cancelled_caught and timeout_seconds:
        raise ServerError(
            stdio_failures.describe_timeout(transport.endpoint, transport.trace, timeout_seconds)
        )


def _declare_tasks_extension(client: Client) -> None:
    """Add the Tasks extension if the server advertises it, so other servers' traffic omits it."""
    is_advertised = tasks.EXTENSION_ID in (client.server_capabilities.extensions or {})
    declared_ids = [extension.identifier for extension in client.extensions or ()]
    if is_advertised and client.session.discover_result and tasks.EXTENSION_ID not in declared_ids:
        sdk_internals.add_client_extension(client, tasks.TasksClientExtension())


def connect(
    target: Target,
    *,
    mode: str = "auto",
    timeout: float | None = limits.REQUEST_TIMEOUT_SECONDS,
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
    auth: httpx2.Auth | None = None,
    use_tasks: bool = True,
    **client_options: Any,
) -> Connection:
    """Open a blocking connection to a server.

    Args:
        target: A server object, a .py file, a module, a project directory, a command as a list,
            or a URL.
        mode: "auto", "legacy" or "2026-07-28".
        timeout: Seconds to wait for startup and for each response, or None for no timeout.
        env: Environment variables for a launched server.
        cwd: The working directory of a launched server.
        headers: HTTP headers to send to a URL.
        auth: The authentication for a URL.
        use_tasks: Whether to declare the Tasks extension to a server that advertises it.
            `call_tool` then follows a task to its result, and `timeout` applies to each poll.
        **client_options: Keyword arguments for the SDK's `Client`.

    Returns:
        The open connection.

    Raises:
        ServerError: The server did not start, or did not respond within `timeout`.
        KitError: `target` is invalid, or an option does not apply to it.
    """
    transport = tap(target, env=env, cwd=cwd, headers=headers, auth=auth)
    return Connection(transport, timeout, use_tasks=use_tasks, mode=mode, **client_options)
