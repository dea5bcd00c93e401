"""The explorer's state: a server's catalog, the request history, progress and elicitations."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.server import MCPServer
from mcp_types import ElicitRequestParams, ElicitResult

from mcp_kit import limits
from mcp_kit.client.apps import create_apps_extension
from mcp_kit.client.catalog import Catalog, read_catalog
from mcp_kit.client.connection import Connection
from mcp_kit.debugging.condition import StateCondition
from mcp_kit.debugging.snippets import format_request_as_python
from mcp_kit.errors import InvalidStateError, KitError, close_on_error, print_warning
from mcp_kit.protocol.methods import is_modern
from mcp_kit.text import abbreviate_prose
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import Endpoint, InProcessEndpoint
from mcp_kit.wire.event_loop import EventLoopThread
from mcp_kit.wire.tap import Tap

MAX_ERROR_CHARACTERS = 2_000
MAX_PREVIOUS_WARNING_COUNT = 2
SUBSCRIPTION_TIMEOUT_SECONDS = 2
WATCH_INTERVAL_SECONDS = 1.0


@dataclass
class ExplorerRequest:
    """One request in the explorer's history.

    Attributes:
        method: The `Client` method: "call_tool", "read_resource" or "get_prompt".
        name: The name of the tool or prompt, or the URI of the resource.
        arguments: The arguments, or None for a resource.
        progress: The progress, total and message of the latest progress notification.
        result: The result, if the request succeeded.
        error_message: The unmasked reason, if the request failed or was cancelled.
        is_done: Whether the request has succeeded, failed or been cancelled.
        future: The future of the coroutine that sends the request.
    """

    method: str
    name: str
    arguments: dict[str, Any] | None = None
    progress: tuple[float, float | None, str | None] | None = None
    result: Any = None
    error_message: str = ""
    is_done: bool = False
    future: Future[Any] = field(default_factory=Future, repr=False)


@dataclass
class PendingElicitation:
    """An elicitation request that is waiting for the user.

    Attributes:
        params: The request's parameters.
        response: Resolves to the user's response.
    """

    params: ElicitRequestParams
    response: Future[ElicitResult] = field(default_factory=Future)


class Explorer:
    """Sends requests to a server and keeps their history.

    Requests have no timeout, because the user can cancel them.

    Args:
        endpoint: The server.
        mode: "auto", "legacy" or "2026-07-28".

    Attributes:
        on_change: Called after each state change, on any thread.
        catalog: The latest lists of the server.
        history: The requests, oldest first.
        pending_elicitations: The elicitations that have no response, oldest first.
        warnings: The most recent warnings and change notifications.
        connection: The connection to the server.

    Raises:
        ServerError: The server could not be started or contacted.
    """

    def __init__(self, endpoint: Endpoint, mode: str = "auto") -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.catalog = Catalog()
        self.history: list[ExplorerRequest] = []
        self.pending_elicitations: list[PendingElicitation] = []
        self.warnings: list[str] = []
        self._mode = mode
        self._condition = StateCondition()
        # A restart creates a new trace, so the trace identifies the connection that subscribed.
        self._subscribed_trace: Trace | None = None
        self._is_refreshing = False
        self._is_catalog_stale = False
        self._client: Client | None = None
        self._restart_lock = threading.RLock()
        self._has_restart_failed = False
        self._is_closed = False
        self._definitions: list[object] = []
        self._watch_thread: EventLoopThread | None = None
        transport = Tap(endpoint)
        transport.on_event = self._notify_change
        self.connection = Connection(
            transport,
            on_warning=self._add_warning,
            mode=mode,
            read_timeout_seconds=None,
            extensions=[create_apps_extension()],
            elicitation_callback=self._handle_elicitation,
            message_handler=self._handle_notification,
        )
        with close_on_error(self.connection.close):
            self.refresh_catalog()

    @property
    def trace(self) -> Trace:
        """The trace of the server's current code. After an edit, the server is restarted first.

        Raises:
            ServerError: The edited server does not start, so there is nothing to lint or save.
        """
        warning = self._restart_if_edited()
        if not warning:
            warning = self.connection.transport.source_watcher.get_warning()
        if warning:
            print_warning(warning)
        return self.connection.trace

    def refresh_catalog(self) -> None:
        """Request every list again, and subscribe to list changes if the connection is new."""
        with self._restart_lock:
            if self._restart_if_edited():  # A restart has refreshed the catalog.
                return
            self.connection.run(self._load_catalog)
            if self._subscribed_trace is not self.connection.trace:
                self._subscribed_trace = self.connection.trace
                self.connection.submit_operation(self._subscribe_to_changes)
                self.connection.run(self._wait_for_subscription)

    def watch_server(self) -> None:
        """Refresh the catalog after each edit to the server's file or object, until `close`."""
        if not self._watch_thread and not self._is_closed:
            self._watch_thread = EventLoopThread("explorer")
            self._watch_thread.submit_coroutine(self._poll_server_definition())

    def start_request(
        self, method: str, name: str, arguments: dict[str, Any] | None = None
    ) -> ExplorerRequest:
        """Send a request without waiting for its response.

        Args:
            method: The `Client` method: "call_tool", "read_resource" or "get_prompt".
            name: The name of the tool or prompt, or the URI of the resource.
            arguments: The arguments, or None for a resource.

        Returns:
            The new entry of `history`.

        Raises:
            KitError: The connection is closed, or the edited server does not start.
        """
        request = ExplorerRequest(method, name, arguments)
        with self._restart_lock:
            self._restart_if_edited()
            request.future = self.connection.submit_operation(partial(self._send_request, request))
            request.future.add_done_callback(lambda future: self._condition.notify_waiters())
            self.history.append(request)
        if self._subscribed_trace is not self.connection.trace:  # A concurrent edit restarted it.
            self.refresh_catalog()
        self._notify_change()
        return request

    def call_tool(self, name: str, arguments: dict[str, Any] | None = None) -> ExplorerRequest:
        """Call a tool, and block until the call finishes or an elicitation is pending.

        Args:
            name: The tool's name.
            arguments: The tool's arguments.

        Returns:
            The new entry of `history`.

        Raises:
            KitError: The connection is closed, or the edited server does not start.
        """
        return self.wait_until_idle(self.start_request("call_tool", name, arguments or {}))

    def wait_until_idle(self, request: ExplorerRequest) -> ExplorerRequest:
        """Block until a request finishes or an elicitation is pending.

        Args:
            request: An entry of `history`. A keyboard interrupt does not cancel it.

        Returns:
            `request`.

        Raises:
            concurrent.futures.CancelledError: The event loop stopped during the request.
        """
        self._condition.block_until(
            lambda: request.is_done or request.future.done() or self.pending_elicitations
        )
        if request.future.done() and not request.is_done:
            request.future.result()
        return request

    def replay_request(self, index: int = -1) -> ExplorerRequest:
        """Send an earlier request again, without waiting for its response.

        Args:
            index: The request's index in `history`.

        Returns:
            The new entry of `history`.
        """
        request = self.history[index]
        return self.start_request(request.method, request.name, request.arguments)

    def cancel_requests(self) -> None:
        """Cancel every pending request."""
        for request in self.history:
            if not request.is_done:
                request.error_message = "You cancelled this request."
                request.is_done = True
                request.future.cancel()
        self._notify_change()

    def respond_to_elicitation(self, action: str, content: dict[str, Any] | None = None) -> None:
        """Respond to the oldest pending elicitation.

        Args:
            action: "accept", "decline" or "cancel".
            content: The form's values, for "accept".

        Raises:
            InvalidStateError: No elicitation is pending.
        """
        if not self.pending_elicitations:
            raise InvalidStateError("No elicitation request is pending.")
        result = ElicitResult.model_validate({"action": action, "content": content})
        self.pending_elicitations.pop(0).response.set_result(result)
        self._notify_change()

    def as_python(self, index: int = -1) -> str:
        """Format a request as Python code that uses only the SDK.

        Args:
            index: The request's index in `history`.

        Returns:
            The code, with secrets masked.
        """
        request = self.history[index]
        endpoint = self.connection.transport.endpoint
        code = format_request_as_python(
            endpoint, self._mode, request.method, request.name, request.arguments
        )
        return self.connection.trace.create_masker().mask_text(code)

    def close(self) -> None:
        """Cancel every pending request and close the connection."""
        self._is_closed = True
        if self._watch_thread:
            self._watch_thread.stop_loop()
        self.cancel_requests()
        with self._restart_lock:
            self.connection.close()
        self._notify_change()

    async def _poll_server_definition(self) -> None:
        """Poll locally, because a server sends no notification when its own code is edited."""
        endpoint = self.connection.transport.endpoint
        while not self._is_closed:
            await asyncio.sleep(WATCH_INTERVAL_SECONDS)
            # A restart would abort a pending request, and a failed one would repeat on each poll.
            with self._restart_lock:
                if self._has_restart_failed or not all(request.is_done for request in self.history):
                    continue
                with contextlib.suppress(KitError):  # `_restart_if_edited` has added a warning.
                    self._restart_if_edited()
            # The kernel's thread may be registering a tool, which interrupts the iteration.
            with contextlib.suppress(KitError, RuntimeError):
                current_definitions = await _list_definitions(endpoint)
                if current_definitions != self._definitions:
                    self.refresh_catalog()

    def _restart_if_edited(self) -> str:
        """Return the restart warning, or "". A restart discards the old process's warnings."""
        with self._restart_lock:
            try:
                restart_warning = self.connection.restart_if_edited()
            except KitError:
                self._has_restart_failed = True
                self.warnings = [
                    "The server's code has changed, and the new version does not start."
                ]
                self._notify_change()
                raise
            self._has_restart_failed = False
            if restart_warning:
                self.warnings = [restart_warning]
                self.refresh_catalog()
            return restart_warning

    def _notify_change(self) -> None:
        self._condition.notify_waiters()
        self.on_change()

    def _add_warning(self, warning: str) -> None:
        recent_warnings = self.warnings[-MAX_PREVIOUS_WARNING_COUNT:]
        other_warnings = [text for text in recent_warnings if text != warning]
        self.warnings = [*other_warnings, warning]
        self._notify_change()

    async def _send_request(self, request: ExplorerRequest, client: Client) -> None:
        async def store_progress(progress: float, total: float | None, message: str | None) -> None:
            request.progress = (progress, total, message)
            self._notify_change()

        client_method = partial(getattr(client, request.method), request.name)
        if request.arguments is not None:
            client_method = partial(client_method, request.arguments)
        if request.method == "call_tool":
            client_method = partial(client_method, progress_callback=store_progress)
        try:
            request.result = await client_method()
        except Exception as error:
            request.error_message = _describe_error(self.connection.translate_error(error))
        request.is_done = True
        self.connection.flush_warnings()
        self._notify_change()

    async def _load_catalog(self, client: Client) -> None:
        self._definitions = await _list_definitions(self.connection.transport.endpoint)
        timeout_seconds = limits.REQUEST_TIMEOUT_SECONDS
        with anyio.move_on_after(timeout_seconds) as timeout_scope:
            self.catalog = await read_catalog(client)
        if timeout_scope.cancelled_caught:
            error_message = f"The list requests timed out after {timeout_seconds:g} seconds."
            self.catalog = Catalog(error_messages=[error_message])
        self._client = client
        self._notify_change()

    async def _subscribe_to_changes(self, client: Client) -> None:
        """Subscribe on a modern connection. A legacy server notifies without a subscription."""
        filters: dict[str, Any] = {}
        for kind in ("tools", "prompts", "resources"):
            capability = getattr(client.server_capabilities, kind)
            if capability and capability.list_changed:
                filters[f"{kind}_list_changed"] = True
        self._subscription_ready = anyio.Event()
        try:
            if filters and is_modern(client.protocol_version):
                async with client.listen(**filters) as notifications:
                    self._subscription_ready.set()
                    async for _ in notifications:  # `_handle_notification` also receives each one.
                        pass
        finally:
            self._subscription_ready.set()

    async def _wait_for_subscription(self, client: Client) -> None:
        with anyio.move_on_after(SUBSCRIPTION_TIMEOUT_SECONDS):
            await self._subscription_ready.wait()

    async def _handle_notification(self, message: object) -> None:
        method = getattr(message, "method", "")
        if method.endswith(("list_changed", "resources/updated")):
            self._add_warning(f"The server sent {abbreviate_prose(method)}.")
        if not method.endswith("list_changed") or not self._client:
            return
        # Notifications that arrive during a refresh are coalesced into one more refresh.
        self._is_catalog_stale = True
        if self._is_refreshing:
            return
        self._is_refreshing = True
        try:
            while self._is_catalog_stale:
                self._is_catalog_stale = False
                await self._load_catalog(self._client)
        finally:
            self._is_refreshing = False

    async def _handle_elicitation(
        self, context: object, params: ElicitRequestParams
    ) -> ElicitResult:
        elicitation = PendingElicitation(params)
        self.pending_elicitations.append(elicitation)
        self._notify_change()
        try:
            return await asyncio.wrap_future(elicitation.response)
        finally:
            with contextlib.suppress(ValueError):  # A response has already removed it.
                self.pending_elicitations.remove(elicitation)
            self._notify_change()


async def _list_definitions(endpoint: Endpoint) -> list[object]:
    """Return an in-process server's definitions without a request, or [] for other servers."""
    # A subclass may override these methods with code that needs a request.
    if not isinstance(endpoint, InProcessEndpoint) or type(endpoint.server) is not MCPServer:
        return []
    server = endpoint.server
    return [
        await server.list_tools(),
        await server.list_resources(),
        await server.list_resource_templates(),
        await server.list_prompts(),
    ]


def _describe_error(error: BaseException) -> str:
    message = str(error)[:MAX_ERROR_CHARACTERS]
    if isinstance(error, MCPError):
        return f"Protocol error {error.code}: {message}"
    return message
