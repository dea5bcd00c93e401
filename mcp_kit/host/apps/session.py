"""The lifecycle of an App's page: loading, the handshake, notifications, limits and teardown."""

import asyncio
import contextvars
import json
from collections.abc import Callable
from concurrent.futures import Future
from enum import StrEnum
from functools import partial

from mcp import MCPError
from mcp_types import INTERNAL_ERROR, INVALID_REQUEST

from mcp_kit import limits
from mcp_kit.client.apps import App, load_app
from mcp_kit.errors import InvalidStateError, KitError
from mcp_kit.host.apps import host_context
from mcp_kit.host.apps.page_requests import DENIED_ERROR_CODE, PageRequestHandler
from mcp_kit.host.futures import await_future
from mcp_kit.protocol.apps import APPS_VERSION
from mcp_kit.protocol.events import Event, JsonObject, Message, parse_event
from mcp_kit.text import abbreviate_prose
from mcp_kit.wire.event_loop import EventLoopThread, wait_for_future

INITIALIZE_TIMEOUT_SECONDS = 15
HEARTBEAT_TIMEOUT_SECONDS = 10
MAX_MESSAGE_CHARACTERS = limits.MEGABYTE
RATE_WINDOW_SECONDS = 5
MAX_MESSAGES_PER_WINDOW = 500
MAX_TOTAL_MESSAGES = 5_000
MAX_TOTAL_CHARACTERS = 16 * limits.MEGABYTE
MAX_PENDING_REQUESTS = 16
# The violations that only the browser can detect, by the name in the relay's "fault" event.
FAULT_DESCRIPTIONS = {
    "flood": (
        f"it sent more than {MAX_MESSAGES_PER_WINDOW} messages in {RATE_WINDOW_SECONDS} seconds"
    ),
    "oversized": f"it sent a message of more than {MAX_MESSAGE_CHARACTERS:,} characters",
    "unresponsive": "it stopped responding. A script in this App or another may be in a busy loop",
    "navigation": "it tried to navigate its frame to another document. Use ui/open-link for a link",
    "bypass": "it posted a message to the notebook's window. Post to window.parent instead",
}


class PageState(StrEnum):
    """The lifecycle states of a page."""

    LOADING = "loading"
    AWAITING_INITIALIZE = "ui/initialize"
    AWAITING_INITIALIZED = "ui/notifications/initialized"
    RUNNING = "running"
    FAILED = "failed"
    CLOSED = "closed"


class AppSession:
    """The host of one page. Its state changes only on its own event loop.

    It exchanges relay events with a frame in the browser. Each is a dictionary with a `type` and a
    `frameId`. The frame sends "ready", "message", "environment", "timer", "report" and "fault", and
    it receives "load", "message" and "timer".

    Args:
        handler: Processes the page's requests, and owns the connection.
        tool_name: The tool that opens the page.
        arguments: The arguments of its call.
        result: The result of its call, as JSON.
        app: The tool's App, or None to load it in the background.

    Attributes:
        state: The page's lifecycle state.
        failure: The error message, if `state` is `FAILED`.
        height_pixels: The height that the frame should have.
        on_change: Called after each state change, on the session's thread.
        send_relay_event: Sends a relay event to the browser.
    """

    def __init__(
        self,
        handler: PageRequestHandler,
        tool_name: str,
        arguments: JsonObject,
        result: JsonObject,
        app: App | None = None,
    ) -> None:
        self.handler = handler
        self.tool_name = tool_name
        self.arguments = arguments
        self.result = result
        self.app = app
        self.state = PageState.AWAITING_INITIALIZE if app else PageState.LOADING
        self.failure = ""
        self.height_pixels = host_context.DEFAULT_FRAME_HEIGHT_PIXELS
        self.on_change: Callable[[], None] = lambda: None
        self.send_relay_event: Callable[[JsonObject], None] = lambda event: None
        self._frame_id = ""
        self._host_context = host_context.build_host_context({})
        self._announced_context = self._host_context
        self._message_count = 0
        self._character_count = 0
        self._simulated_request_count = 0
        self._tasks_by_id: dict[object, asyncio.Task[JsonObject]] = {}
        self._loop_thread = EventLoopThread("app")
        handler.on_change = lambda: self.on_change()
        if app is None:
            self._loop_thread.submit_coroutine(self._load_app())

    @property
    def is_active(self) -> bool:
        """Whether the page should be displayed."""
        return self.state not in (PageState.LOADING, PageState.FAILED, PageState.CLOSED)

    def receive_relay_events(self, events: list[JsonObject]) -> None:
        """Queue events from the browser. Any thread may call this.

        Args:
            events: The relay events, oldest first.
        """
        # A page outlives its cell, so it must not inherit the cell's context variables.
        context = contextvars.Context()
        for event in events:
            context.run(self._loop_thread.call_soon, self._handle_relay_event, event)

    def simulate_request(self, method: str, params: JsonObject) -> Future[JsonObject]:
        """Send a request on behalf of the page. If the page is not initialized, initialize it.

        Args:
            method: The request's method.
            params: The request's parameters.

        Returns:
            The future of the JSON-RPC response.

        Raises:
            InvalidStateError: The page is not loaded, has failed or is closed.
        """
        if not self.is_active:
            raise InvalidStateError(f"The App's state is '{self.state}'. {self.failure}".strip())
        return self._loop_thread.submit_coroutine(self._simulate_request(method, params))

    def restart_page(self) -> None:
        """Display a page again after it has failed."""
        self._loop_thread.call_soon(self._clear_failure)

    def close(self) -> None:
        """Notify the page, cancel its requests, and stop the session's event loop."""
        if self.state is not PageState.CLOSED:
            wait_for_future(self._loop_thread.submit_coroutine(self._tear_down_page()))
            self._loop_thread.stop_loop()

    async def _load_app(self) -> None:
        connection = self.handler.connection
        try:
            future = connection.submit_operation(partial(load_app, tool_name=self.tool_name))
            async with asyncio.timeout(limits.REQUEST_TIMEOUT_SECONDS):
                self.app = await await_future(future)
        except TimeoutError:
            future.cancel()
            self.failure = f"The server sent no page in {limits.REQUEST_TIMEOUT_SECONDS:g} seconds."
        except Exception as error:
            self.failure = str(connection.translate_error(error))
        if self.state is PageState.LOADING:
            self._set_state(PageState.AWAITING_INITIALIZE if self.app else PageState.FAILED)

    async def _tear_down_page(self) -> None:
        if self.state is PageState.RUNNING:
            params = {"reason": "The App was closed."}
            self._send_message(
                {"id": "teardown", "method": "ui/resource-teardown", "params": params}
            )
        self._cancel_requests()
        self._set_state(PageState.CLOSED)

    async def _simulate_request(self, method: str, params: JsonObject) -> JsonObject:
        if self.state is not PageState.RUNNING:
            self._reset_page(frame_id="")
            app_info = {"name": "a page simulated in Python", "version": "1"}
            handshake = {
                "protocolVersion": APPS_VERSION,
                "appInfo": app_info,
                "appCapabilities": {},
            }
            await self._post_simulated_request("ui/initialize", handshake)
            self._handle_message('{"jsonrpc": "2.0", "method": "ui/notifications/initialized"}')
            self._finish_handshake()
        return await self._post_simulated_request(method, params)

    async def _post_simulated_request(self, method: str, params: JsonObject) -> JsonObject:
        self._simulated_request_count += 1
        request_id = f"python-{self._simulated_request_count}"
        request = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
        task = self._handle_message(json.dumps(request))
        if task is None:
            raise InvalidStateError(self.failure or "The host rejected the request as invalid.")
        return await task

    def _handle_relay_event(self, event: JsonObject) -> None:
        if not self.is_active:
            return
        if event["type"] == "ready":
            self._start_page(event["frameId"], event["environment"])
        if event["frameId"] != self._frame_id:
            return
        match event["type"]:
            case "message":
                self._handle_message(event["text"])
            case "environment":
                self._host_context = host_context.build_host_context(event["environment"])
                self._announce_context_changes()
            case "report":
                self.handler.add_notice("warning", event["text"])
            case "fault":
                self._stop_page(FAULT_DESCRIPTIONS[event["name"]])
            case "timer":
                # The tasks of messages that were queued before this event must run first.
                asyncio.get_running_loop().call_soon(self._check_handshake, event["state"])

    def _check_handshake(self, timed_state: str) -> None:
        if self.state == timed_state:
            self._stop_page(
                f"it did not send {self.state} within {INITIALIZE_TIMEOUT_SECONDS:g} seconds"
            )

    def _start_page(self, frame_id: str, environment: JsonObject) -> None:
        assert self.app
        self._reset_page(frame_id)
        self._host_context = host_context.build_host_context(environment)
        page = self.app.page
        domain = page.find_domain_matching(environment["origin"])
        if domain:
            self._stop_page(f"it declares the domain {domain}, which matches the Jupyter server")
            return
        self._send_to_frame("load", html=page.html, policy=page.build_security_policy())
        self._start_handshake_timer()

    def _reset_page(self, frame_id: str) -> None:
        self._cancel_requests()
        self._frame_id = frame_id
        self._message_count = 0
        self._character_count = 0
        self.handler.notices.clear()
        self._set_state(PageState.AWAITING_INITIALIZE)

    def _start_handshake_timer(self) -> None:
        # The browser runs the timer. Its event is then queued behind the page's own messages, so
        # a busy kernel cannot cause a timeout.
        self._send_to_frame("timer", state=str(self.state), seconds=INITIALIZE_TIMEOUT_SECONDS)

    def _handle_message(self, text: str) -> asyncio.Task[JsonObject] | None:
        """Process one message of the page. For a request, return the task that responds to it."""
        self._message_count += 1
        self._character_count += len(text)
        if self._message_count > MAX_TOTAL_MESSAGES or self._character_count > MAX_TOTAL_CHARACTERS:
            self._stop_page(
                f"it sent more than {MAX_TOTAL_MESSAGES:,} messages or "
                f"{MAX_TOTAL_CHARACTERS // limits.MEGABYTE} MB in total"
            )
            return None
        self._record_message("app", "client", text)
        message = parse_event("app", text)
        if not isinstance(message, Message) or not _is_valid_message(message):
            excerpt = abbreviate_prose(text)
            self.handler.add_notice("warning", f"The page sent invalid JSON-RPC: {excerpt}")
        elif message.shape == "notification":
            self._handle_notification(message)
        elif message.shape == "request":
            return self._start_request(message)
        return None

    def _start_request(self, request: Message) -> asyncio.Task[JsonObject] | None:
        if request.id in self._tasks_by_id:
            self._stop_page(
                f"it reused the id {abbreviate_prose(repr(request.id))} of a pending request"
            )
            return None
        task = asyncio.create_task(self._respond_to_request(request))
        self._tasks_by_id[request.id] = task
        return task

    async def _respond_to_request(self, request: Message) -> JsonObject:
        response: JsonObject = {"id": request.id}
        try:
            response["result"] = await self._compute_result(request)
        except MCPError as error:
            response["error"] = {"code": error.code, "message": error.message}
        except KitError as error:
            self.handler.add_notice("warning", str(error))
            response["error"] = {"code": INTERNAL_ERROR, "message": "The host failed."}
        self._tasks_by_id.pop(request.id, None)
        return self._send_message(response)

    async def _compute_result(self, request: Message) -> JsonObject:
        assert self.app
        if request.method == "ping":
            return {}
        if request.method == "ui/initialize":
            self._announced_context = self._host_context
            if self.state is not PageState.AWAITING_INITIALIZED:
                self._set_state(PageState.AWAITING_INITIALIZED)
                self._start_handshake_timer()
            return host_context.build_initialize_result(self.app, self._host_context)
        if self.state is PageState.AWAITING_INITIALIZE:
            raise MCPError(INVALID_REQUEST, "The page must send ui/initialize first.")
        if list(self._tasks_by_id).index(request.id) >= MAX_PENDING_REQUESTS:
            message = f"A page may have at most {MAX_PENDING_REQUESTS} pending requests."
            raise MCPError(DENIED_ERROR_CODE, message)
        return await self.handler.handle_request(self.app, request.method, request.params)

    def _handle_notification(self, notification: Message) -> None:
        params = notification.params
        match notification.method, params:
            case "ui/notifications/initialized", _:
                # A page may send this without waiting, so let its ui/initialize task run first.
                asyncio.get_running_loop().call_soon(self._finish_handshake)
            case "ui/notifications/size-changed", {"height": int() | float() as height}:
                height = min(height, host_context.MAX_FRAME_HEIGHT_PIXELS)
                self.height_pixels = round(max(height, host_context.MIN_FRAME_HEIGHT_PIXELS))
                self.on_change()
            case "notifications/message", {"data": log_data}:
                is_text = isinstance(log_data, str)
                self.handler.add_notice("log", log_data if is_text else json.dumps(log_data))
            case "notifications/cancelled", {"requestId": int() | str() as request_id}:
                if request_id in self._tasks_by_id:
                    self._tasks_by_id.pop(request_id).cancel()

    def _finish_handshake(self) -> None:
        if self.state is not PageState.AWAITING_INITIALIZED:
            return
        self._set_state(PageState.RUNNING)
        self._announce_context_changes()
        self._send_notification("tool-input", {"arguments": self.arguments})
        self._send_notification("tool-result", self.result)

    def _announce_context_changes(self) -> None:
        changes = {
            name: value
            for name, value in self._host_context.items()
            if value != self._announced_context.get(name)
        }
        if changes and self.state is PageState.RUNNING:
            self._announced_context = self._host_context
            self._send_notification("host-context-changed", changes)

    def _stop_page(self, reason: str) -> None:
        self._cancel_requests()
        self.failure = f"The page was stopped, because {reason}."
        self._set_state(PageState.FAILED)

    def _clear_failure(self) -> None:
        if self.state is PageState.FAILED and self.app:
            self.failure = ""
            self._reset_page(frame_id="")

    def _cancel_requests(self) -> None:
        while self._tasks_by_id:
            self._tasks_by_id.popitem()[1].cancel()

    def _set_state(self, state: PageState) -> None:
        self.state = state
        self.on_change()

    def _send_notification(self, name: str, params: JsonObject) -> None:
        self._send_message({"method": f"ui/notifications/{name}", "params": params})

    def _send_message(self, fields: JsonObject) -> JsonObject:
        message = {"jsonrpc": "2.0", **fields}
        text = json.dumps(message)
        self._record_message("client", "app", text)
        self._send_to_frame("message", text=text)
        return message

    def _send_to_frame(self, event_type: str, **fields: object) -> None:
        if self._frame_id:
            self.send_relay_event({"type": event_type, "frameId": self._frame_id, **fields})

    def _record_message(self, sender: str, receiver: str, text: str) -> None:
        event = Event("app", sender, text, receiver=receiver)
        self.handler.connection.transport.recorder.record_host_event(event)
        self.on_change()


def _is_valid_message(message: Message) -> bool:
    payload = message.payload
    has_valid_id = "id" not in payload or type(payload["id"]) in (int, str)
    if payload.get("jsonrpc") != "2.0" or not has_valid_id:
        return False
    if message.is_reply:
        return "id" in payload and ("result" in payload or "error" in payload)
    return isinstance(payload["method"], str) and isinstance(payload.get("params"), dict | None)
