"""The stepper's explanation of each event in a conversation."""

import json
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qs

from mcp_kit.protocol import oauth
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import (
    Event,
    HttpEnvelope,
    Message,
    coerce_to_dict,
    coerce_to_dict_list,
    parse_event,
)
from mcp_kit.protocol.fields import explain_fields
from mcp_kit.protocol.methods import (
    ERROR_CODE_DESCRIPTIONS,
    LEGACY_VERSION,
    METHODS,
    MODERN_VERSION,
    TASKS_SPEC_URL,
    build_spec_url,
    is_modern,
)
from mcp_kit.protocol.task_history import find_task
from mcp_kit.text import abbreviate_prose, format_count

ITEM_NOUNS_BY_LIST_FIELD = {
    "tools": "tool",
    "resources": "resource",
    "resourceTemplates": "template",
    "prompts": "prompt",
    "messages": "message",
}
TASK_CREATION_DESCRIPTION = (
    "The server has created a task instead of returning the tool's result. This request is "
    "finished, and the client must poll with tasks/get to retrieve the result."
)
TASK_STATUS_DESCRIPTIONS = {
    "working": "The task is still running, so the client should poll again after pollIntervalMs.",
    "input_required": "The task is waiting for input, which the client sends with tasks/update.",
    "completed": "The task has finished. Its result is the tool's result, even for a tool error.",
    "failed": "The task has ended with a JSON-RPC error, so it has no result.",
    "cancelled": "The task was cancelled before it finished, so it has no result.",
}
HTTP_STATUS_DESCRIPTIONS = {
    200: "The server accepted the request.",
    202: (
        "The server accepted the message. The message needs no JSON-RPC response, so the body is "
        "empty."
    ),
    302: "The server redirects the browser to the URL in the location header.",
    400: "The server rejected the request as invalid.",
    401: (
        "The server requires a valid access token. The www-authenticate header identifies "
        "where to obtain one."
    ),
    403: (
        "The server refuses the request, because the Origin is not allowed or the token lacks a "
        "required scope."
    ),
    404: "The server has no endpoint at this URL, or the session has ended.",
    405: "The endpoint at this URL does not accept this HTTP method.",
    421: "The Host header is not on the server's allow-list (allowed_hosts in transport_security).",
}
_HTTP_STATUS_PHRASES = {member.value: member.phrase for member in HTTPStatus}


@dataclass(slots=True)
class Explanation:
    """The text and style with which the stepper displays one event.

    Attributes:
        label: The short label of its arrow in a sequence diagram.
        title: The heading of its detail pane.
        description: The explanation in complete sentences.
        style: The arrow style: "request", "notification", "reply", "aside" or "note".
        spec_url: The URL of the relevant section of the specification, or "".
        is_failure: Whether the event represents a failure.
        fields: The descriptions of its fields, by path.
        task_statuses: If the event concerns a task, the status history of the task.
    """

    label: str
    title: str
    description: str
    style: str
    spec_url: str = ""
    is_failure: bool = False
    fields: dict[str, str] = field(default_factory=dict)
    task_statuses: tuple[str, ...] = ()


def explain_event(conversation: Conversation, event_index: int) -> Explanation:
    """Explain one event.

    Args:
        conversation: The conversation that contains the event.
        event_index: The index of the event.

    Returns:
        The explanation.
    """
    event = conversation.events[event_index]
    version = conversation.versions[event_index]
    if isinstance(event, Message):
        explanation = _explain_message(event, conversation.get_method(event_index), version)
        task_statuses = conversation.task_statuses.get(event_index)
        if task_statuses:
            return _explain_task(explanation, event, version, task_statuses)
        return explanation
    if event.kind == "dropped":
        return _explain_dropped_message(conversation, event_index)
    oauth_step = oauth.find_oauth_step(conversation.events, event_index)
    if oauth_step and event.http:
        return _explain_oauth_step(oauth_step, event.http)
    return _explain_non_message(event, version)


def _explain_message(message: Message, method_name: str, version: str) -> Explanation:
    method = METHODS.get(method_name)
    if method:
        spec_url = method.get_spec_url(version)
    else:
        spec_url = build_spec_url(
            "basic/index#messages", MODERN_VERSION if is_modern(version) else LEGACY_VERSION
        )
    payload = message.peek_payload()
    result = coerce_to_dict(payload.get("result"))
    is_failure = message.shape == "error" or result.get("isError") is True
    if not message.is_reply:
        params = coerce_to_dict(payload.get("params"))
        subject = params.get("name") or params.get("uri") or ""
        label = f"{method_name} {subject}".strip()
        title = f"{message.shape.capitalize()}: {method_name}"
        description = (
            method.description if method else "The core protocol does not define this method."
        )
        if message.shape == "notification":
            description += " A notification has no id, so it receives no response."
    elif message.shape == "error":
        code = coerce_to_dict(payload.get("error")).get("code")
        label = f"error {code}"
        title = f"Protocol error: {method_name or 'no request'}"
        description = ERROR_CODE_DESCRIPTIONS.get(code, "") if isinstance(code, int) else ""
        description = (
            description or "The request failed, with a code that the protocol does not define."
        )
    else:
        label = _summarize_result(result)
        title = f"Result: {method_name or 'no request'}"
        description = (
            method.response_description if method else "The receiver processed the request."
        )
        if is_failure:
            title = f"Tool error: {method_name}"
            description = (
                "The server processed the request, but the tool failed. The response is still a "
                "result, with isError set to true, so the host can show the text to its model."
            )
        elif result.get("resultType") == "input_required":
            description = (
                "The server needs more input. The client must collect it and send the request "
                "again."
            )
            spec_url = build_spec_url("basic/patterns/mrtr")
    if message.is_reply and not method_name:
        description += " Its id matches no pending request, so the receiver will ignore it."
    style = "reply" if message.is_reply else message.shape
    fields = explain_fields(payload, method_name)
    return Explanation(
        abbreviate_prose(label), title, description, style, spec_url, is_failure, fields
    )


def _explain_task(
    explanation: Explanation, message: Message, version: str, task_statuses: tuple[str, ...]
) -> Explanation:
    """Add the status of a task to the explanation of a message that concerns it."""
    explanation = replace(explanation, task_statuses=task_statuses)
    task = find_task(message)
    if not task or not message.is_reply or not is_modern(version):
        return explanation
    status = task_statuses[-1]
    if task.get("resultType") == "task":
        return replace(
            explanation,
            label=f"task created: {status}",
            description=TASK_CREATION_DESCRIPTION,
            spec_url=f"{TASKS_SPEC_URL}#task-creation",
        )
    is_tool_error = coerce_to_dict(task.get("result")).get("isError") is True
    return replace(
        explanation,
        label=f"task {status}: tool error" if is_tool_error else f"task {status}",
        description=TASK_STATUS_DESCRIPTIONS.get(status, "The extension defines no such status."),
        is_failure=is_tool_error or status == "failed",
    )


def format_status_line(status: int) -> str:
    """Format an HTTP status code with its reason phrase.

    Args:
        status: The status code.

    Returns:
        Text such as "404 Not Found", or only the code if it is not a standard one.
    """
    return f"{status} {_HTTP_STATUS_PHRASES.get(status, '')}".strip()


def _summarize_result(result: dict[str, Any]) -> str:
    if result.get("isError") is True:
        return "tool error"
    if result.get("resultType") == "input_required":
        return "input required"
    for key in ("content", "contents"):
        blocks = coerce_to_dict_list(result.get(key))
        if blocks:
            block_type = blocks[0].get("type", "data")
            return f"result: {blocks[0].get('text', block_type)}"
    for key, noun in ITEM_NOUNS_BY_LIST_FIELD.items():
        if isinstance(result.get(key), list):
            return f"result: {format_count(len(result[key]), noun)}"
    values = coerce_to_dict(result.get("completion")).get("values")
    if isinstance(values, list):
        return f"result: {format_count(len(values), 'suggestion')}"
    for key in ("protocolVersion", "supportedVersions", "action"):
        if key in result:
            return "result: " + json.dumps(result[key]).strip("[]").replace('"', "")
    return "result"


def _explain_dropped_message(conversation: Conversation, event_index: int) -> Explanation:
    event = conversation.events[event_index]
    message = parse_event(event.sender, event.text, http=event.http, server=event.server)
    # The method of a response is that of the request that it would have completed.
    method = Conversation([*conversation.events[:event_index], message]).get_method(event_index)
    label = f"dropped: {method}" if method else "dropped"
    if method and isinstance(message, Message) and message.is_reply:
        label = f"dropped: reply to {method}"
    description = "This message was dropped before delivery. Its sender is not notified."
    return Explanation(
        abbreviate_prose(label), "Dropped message", description, "note", is_failure=True
    )


def _explain_non_message(event: Event, version: str) -> Explanation:
    spec_url = build_spec_url("basic/transports/stdio")
    match event.kind:
        case "http" if event.http:
            return _explain_http(event.http, version)
        case "stray":
            channel = "stdout" if event.sender == "server" else "stdin"
            description = (
                f"This is not an MCP message, and {channel} must contain nothing else. "
                "The receiver cannot use it."
            )
            label = abbreviate_prose(f"invalid line: {event.text}")
            return Explanation(
                label, f"Invalid line on {channel}", description, "aside", spec_url, is_failure=True
            )
        case "stderr":
            description = (
                "The server wrote this text to its log. It is not part of the protocol, and no "
                "model receives it."
            )
            return Explanation(
                abbreviate_prose(f"log: {event.text}"), "Server log", description, "note", spec_url
            )
        case "exit":
            description = (
                "The server exited unexpectedly. Pending requests will not receive a response."
            )
            return Explanation(
                abbreviate_prose(event.text),
                "Server stopped",
                description,
                "note",
                spec_url,
                is_failure=True,
            )
    label, _, description = event.title.partition("\n")
    style = "note" if event.sender == event.receiver else "aside"
    return Explanation(abbreviate_prose(label), label, description, style)


def _explain_oauth_step(oauth_step: oauth.OAuthStep, http: HttpEnvelope) -> Explanation:
    spec_url = build_spec_url(oauth_step.spec_section)
    if http.status is None:
        return Explanation(
            oauth_step.request_label,
            f"OAuth: {oauth_step.request_label}",
            oauth_step.request_description,
            "aside",
            spec_url,
        )
    status_line = format_status_line(http.status)
    if http.status >= 400:
        return Explanation(
            status_line,
            f"OAuth: {status_line}",
            oauth.REJECTION_DESCRIPTION,
            "aside",
            spec_url,
            is_failure=True,
        )
    is_denied = "error" in parse_qs(http.headers.get("location", "").partition("?")[2])
    label = f"{http.status} {oauth_step.response_label}"
    return Explanation(
        label,
        f"OAuth: {status_line}",
        oauth_step.response_description,
        "aside",
        spec_url,
        is_denied,
    )


def _explain_http(http: HttpEnvelope, version: str) -> Explanation:
    if is_modern(version):
        spec_url = build_spec_url("basic/transports/streamable-http")
    else:
        spec_url = build_spec_url("basic/transports#streamable-http", LEGACY_VERSION)
    if http.status is None:
        path = "/"
        if http.url.count("/") > 2:
            url_without_query = http.url.partition("?")[0]
            path += url_without_query.split("/", 3)[-1]
        description = "This HTTP request contains no MCP message."
        if "mcp-session-id" in http.headers and http.verb == "GET":
            description = (
                "The client opens a stream, on which the server can send its own requests and "
                "notifications."
            )
        elif "mcp-session-id" in http.headers and http.verb == "DELETE":
            description = "The client ends the session."
        label = abbreviate_prose(f"{http.verb} {path}")
        return Explanation(label, f"HTTP {http.verb}", description, "aside", spec_url)
    if http.sse is not None:
        description = "This server-sent event contains no MCP message."
        return Explanation("SSE event", "Server-sent event", description, "aside", spec_url)
    status_line = format_status_line(http.status)
    description = HTTP_STATUS_DESCRIPTIONS.get(
        http.status, "This HTTP response contains no MCP message."
    )
    challenge = http.headers.get("www-authenticate")
    if challenge:
        spec_url = build_spec_url("basic/authorization#error-handling")
        for error_parameter, challenge_description in oauth.CHALLENGE_DESCRIPTIONS.items():
            if error_parameter in challenge:
                description = challenge_description
                break
    return Explanation(
        status_line, f"HTTP {status_line}", description, "aside", spec_url, http.status >= 400
    )
