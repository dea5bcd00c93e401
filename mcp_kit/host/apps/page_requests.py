"""The host's response to each request that an initialized page may send."""

import copy
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from mcp import Client, MCPError
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

from mcp_kit.client.apps import App
from mcp_kit.client.connection import Connection
from mcp_kit.errors import KitError
from mcp_kit.host.audit import AuditLog
from mcp_kit.host.futures import await_future, run_in_daemon_thread
from mcp_kit.host.turn import ToolCall
from mcp_kit.protocol.apps import is_tool_visible
from mcp_kit.protocol.events import Event, JsonObject, coerce_to_dict_list
from mcp_kit.text import abbreviate_prose, truncate_text

DENIED_ERROR_CODE = -32000
MAX_NOTICE_COUNT = 5
MAX_NOTICE_CHARACTERS = 2_000
_LINK_PATTERN = re.compile(rf"https?://[!-~]{{1,{MAX_NOTICE_CHARACTERS}}}")


class Notice(NamedTuple):
    """A message about a page that the host displays to the user.

    Attributes:
        category: "warning", "link", "message", "context" or "log".
        text: The unmasked text. For a link, it is an HTTP or HTTPS URL.
    """

    category: str
    text: str


@dataclass(eq=False)
class PendingApproval:
    """A page's tool call that waits for the user.

    Attributes:
        call: The call.
        decision: Resolves to whether the call is approved.
    """

    call: ToolCall
    decision: Future[bool] = field(default_factory=Future)


@dataclass
class PageRequestHandler:
    """Validates a page's requests, obtains approval, and forwards them to the page's own server.

    Attributes:
        connection: The connection to the server that provided the page.
        server_name: The host's name for that server.
        approve: The approval policy, or None to prompt the user.
        audit_log: The log that receives the page's tool calls, if the host has one.
        pending_approvals: The calls that wait for the user, oldest first.
        notices: The most recent notices, oldest first.
        on_change: Called after either list changes.
        on_message: Receives the text of each `ui/message`.
    """

    connection: Connection
    server_name: str
    approve: Callable[[ToolCall], bool] | None = None
    audit_log: AuditLog | None = None
    pending_approvals: list[PendingApproval] = field(default_factory=list)
    notices: deque[Notice] = field(default_factory=lambda: deque(maxlen=MAX_NOTICE_COUNT))
    on_change: Callable[[], None] = field(default_factory=lambda: lambda: None)
    on_message: Callable[[str], None] = field(default_factory=lambda: lambda text: None)

    async def handle_request(self, app: App, method: str, params: JsonObject) -> JsonObject:
        """Process one request.

        Args:
            app: The App whose page sent the request.
            method: The request's method.
            params: The request's parameters, which are untrusted.

        Returns:
            The result.

        Raises:
            MCPError: The request is unknown, invalid or refused, or it failed.
        """
        match method:
            case "tools/call":
                return await self._call_tool(app, params)
            case "resources/read":
                uri = _get_string(params, "uri")
                return await self.run_on_server(lambda client: client.read_resource(uri))
            case "resources/list":
                cursor = _get_string(params, "cursor") if params.get("cursor") else None
                return await self.run_on_server(lambda client: client.list_resources(cursor=cursor))
            case "ui/request-display-mode":
                return {"mode": "inline"}
            case "ui/open-link":
                url = _get_string(params, "url")
                if not _LINK_PATTERN.fullmatch(url):
                    raise MCPError(DENIED_ERROR_CODE, "params.url must be an HTTP or HTTPS URL.")
                self.add_notice("link", url)
            case "ui/message":
                text = _join_text_blocks(params)
                if not text:
                    raise MCPError(INVALID_PARAMS, "params.content must contain a text block.")
                self.add_notice("message", text)
                self.on_message(text)
            case "ui/update-model-context":
                structured_text = json.dumps(params.get("structuredContent"), ensure_ascii=False)
                self.add_notice("context", _join_text_blocks(params) or structured_text)
            case _:
                message = f"This host does not implement {abbreviate_prose(method)}."
                raise MCPError(METHOD_NOT_FOUND, message)
        return {}

    def add_notice(self, category: str, text: str) -> None:
        """Append a notice, and remove an earlier one with the same text.

        Args:
            category: The notice's category.
            text: The notice's text. Unless it is a link, it may be truncated.
        """
        notice = Notice(
            category, text if category == "link" else truncate_text(text, MAX_NOTICE_CHARACTERS)
        )
        if notice in self.notices:
            self.notices.remove(notice)
        self.notices.append(notice)
        self.on_change()

    async def run_on_server(self, operation: Callable[[Client], Awaitable[Any]]) -> JsonObject:
        """Send a request to the server.

        Args:
            operation: Sends the request with the connection's client.

        Returns:
            The result as JSON.

        Raises:
            MCPError: The request failed. The message never includes the server's log.
        """
        future: Future[Any] = Future()
        try:
            future = self.connection.submit_operation(operation)
            return dump_result(await await_future(future))
        except (KitError, MCPError, CancelledError, RuntimeError, ValueError) as error:
            cause = self.connection.translate_error(error)
            self.add_notice("warning", f"A request of the page failed: {cause}")
            code = cause.code if isinstance(cause, MCPError) else INTERNAL_ERROR
            raise MCPError(code, str(cause).partition("\n")[0]) from None
        finally:
            future.cancel()

    async def _call_tool(self, app: App, params: JsonObject) -> JsonObject:
        name = _get_string(params, "name")
        arguments = params.get("arguments")
        if not isinstance(arguments, dict | None):
            raise MCPError(INVALID_PARAMS, "params.arguments must be an object.")
        # A call contains only a name, so every definition with that name must allow it.
        tools = [tool for tool in app.server_tools if tool.name == name]
        if not tools or not all(is_tool_visible(tool.meta, "app") for tool in tools):
            reason = "its visibility excludes pages" if tools else "the server does not list it"
            message = f"The page may not call {abbreviate_prose(name)!r}: {reason}."
            self.add_notice("warning", message)
            raise MCPError(INVALID_PARAMS, message)
        call = ToolCall(self.server_name, name, arguments or {}, tools[0])
        if not await self._request_approval(call):
            raise MCPError(DENIED_ERROR_CODE, f"The call of {name} was not approved.")
        try:
            result = await self.run_on_server(lambda client: client.call_tool(name, call.arguments))
        except MCPError as error:
            self._append_audit_entry(call, "failed", error.message)
            raise
        event = "failed" if result.get("isError") else "finished"
        self._append_audit_entry(call, event, _join_text_blocks(result))
        return result

    async def _request_approval(self, call: ToolCall) -> bool:
        approver = "your policy" if self.approve else "a person"
        lane = "client" if self.approve else "user"
        request_text = json.dumps({"tool": call.name, "arguments": call.arguments})
        description = (
            f"A script can send a call without any click, so the host waits until {approver} "
            "approves it."
        )
        self._record_step("client", lane, f"allow {call.name}?\n{description}", request_text)
        if self.approve:
            is_approved = await self._apply_policy(self.approve, call)
        else:
            is_approved = await self._wait_for_user(call)
        if is_approved:
            self._record_step(lane, "client", "approved\nThe host sends the call to the server.")
        else:
            self._record_step(lane, "client", "refused\nThe server never receives the call.")
        event = "approved" if is_approved else "refused"
        self._append_audit_entry(call, event, f"by {approver}, for an App's page")
        return is_approved

    async def _apply_policy(self, policy: Callable[[ToolCall], bool], call: ToolCall) -> bool:
        # The policy receives a copy, so that it cannot modify the call that runs.
        future = run_in_daemon_thread(partial(policy, copy.deepcopy(call)), "policy")
        try:
            decision = await await_future(future)
        except Exception as error:
            self.add_notice("warning", f"The approval policy failed: {error!r}")
            return False
        if not isinstance(decision, bool):
            type_name = type(decision).__name__
            self.add_notice("warning", f"approve must return True or False, not {type_name}.")
        return decision is True

    async def _wait_for_user(self, call: ToolCall) -> bool:
        approval = PendingApproval(call)
        self.pending_approvals.append(approval)
        self.on_change()
        try:
            return await await_future(approval.decision)
        finally:
            self.pending_approvals.remove(approval)
            self.on_change()

    def _record_step(self, sender: str, receiver: str, title: str, text: str = "") -> None:
        event = Event("step", sender, text, receiver=receiver, title=title)
        self.connection.transport.recorder.record_host_event(event)

    def _append_audit_entry(self, call: ToolCall, event: str, detail: str) -> None:
        if self.audit_log is not None:
            mask_text = self.connection.trace.create_masker().mask_text
            self.audit_log.append_entry(call, event, detail, mask_text)


def dump_result(result: Any) -> JsonObject:
    """Convert a result of the SDK's client to the JSON that a page receives.

    Args:
        result: The result object.

    Returns:
        Its fields, without `resultType`, which the Apps extension does not define.
    """
    fields: JsonObject = result.model_dump(mode="json", by_alias=True, exclude_none=True)
    fields.pop("resultType", None)
    return fields


def _get_string(params: JsonObject, name: str) -> str:
    value = params.get(name)
    if not isinstance(value, str):
        raise MCPError(INVALID_PARAMS, f"params.{name} must be a string.")
    return value


def _join_text_blocks(params: JsonObject) -> str:
    """Read `content`, which is one block in the specification and a list in the official SDK."""
    content = params.get("content")
    blocks = coerce_to_dict_list(content if isinstance(content, list) else [content])
    return "\n".join(block["text"] for block in blocks if isinstance(block.get("text"), str))
