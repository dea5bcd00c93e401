"""The stepper's explanation of the messages between an App's page and its host."""

from collections.abc import Sequence
from dataclasses import replace

from mcp_kit.protocol.apps import APPS_SPEC_URL
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.descriptions import Explanation, explain_event
from mcp_kit.protocol.events import Event, Message, parse_event

# For each method: its description, that of its result, and its section of the specification.
_DESCRIPTIONS_BY_METHOD = {
    "ui/initialize": (
        "The page has loaded, and starts its handshake with the host. The message is sent with "
        "postMessage inside the browser, so the server never receives it.",
        "The host states what the page may request, and how the page is displayed.",
        "lifecycle",
    ),
    "ui/notifications/initialized": (
        "The page is ready. The host sends no notification before this one arrives.",
        "",
        "lifecycle",
    ),
    "ui/notifications/tool-input": (
        "The host sends the page the arguments of the tool call that opened it.",
        "",
        "data-passing",
    ),
    "ui/notifications/tool-result": (
        "The host sends the page the result of the tool call that opened it.",
        "",
        "data-passing",
    ),
    "ui/notifications/size-changed": (
        "The page reports the size of its content, so that the host can resize the frame.",
        "",
        "container-dimensions",
    ),
    "ui/notifications/host-context-changed": (
        "The host reports a change to its theme or to the frame's width.",
        "",
        "theming",
    ),
    "tools/call": (
        "The page requests a tool call from the host, because it has no connection to the server. "
        "The host checks the tool's visibility, and then requests approval.",
        "The host passes the server's result to the page. No model is involved in this call.",
        "visibility",
    ),
    "resources/read": (
        "The page requests a resource of the same server from the host.",
        "The host passes the server's result to the page.",
        "standard-mcp-messages",
    ),
    "resources/list": (
        "The page requests the same server's resource list from the host.",
        "The host passes the server's result to the page.",
        "standard-mcp-messages",
    ),
    "ui/open-link": (
        "The sandbox prevents the page from opening a window, so it sends the URL to the host.",
        "The host has displayed the link. It opens only if the user clicks it.",
        "mcp-apps-specific-messages",
    ),
    "ui/message": (
        "The page proposes a message for the host's conversation.",
        "The host has displayed the message. No model receives it unless the user sends it.",
        "mcp-apps-specific-messages",
    ),
    "ui/update-model-context": (
        "The page describes its state for the model. Each update replaces the previous one.",
        "This host displays the context, and does not send it to a model.",
        "mcp-apps-specific-messages",
    ),
    "ui/request-display-mode": (
        "The page requests a display mode: inline, full screen or a floating window.",
        "The host responds with the mode that is in effect, which may differ from the request.",
        "display-modes",
    ),
    "ui/resource-teardown": (
        "The host is about to remove the page.",
        "The page is ready to be removed.",
        "mcp-apps-specific-messages",
    ),
    "notifications/message": ("The page writes to the host's log.", "", "standard-mcp-messages"),
    "notifications/cancelled": (
        "The page cancels one of its requests.",
        "",
        "standard-mcp-messages",
    ),
    "ping": ("The page tests whether the host responds.", "The host responds.", "lifecycle"),
}
_UNKNOWN_METHOD = ("This host does not implement this method.", "", "communication-protocol")
_ERROR_DESCRIPTION = "The request was refused or has failed. The error's message states the cause."
_INVALID_DESCRIPTION = "The page posted this value, which is not a JSON-RPC message."
_FIELD_DESCRIPTIONS = {
    "params.appInfo": "The page identifies itself. This is not verified.",
    "params.appCapabilities": "These are the page's optional features.",
    "params.protocolVersion": "This is a version of the Apps extension, and not of MCP.",
    "params.arguments": "These are the arguments of the tool call.",
    "params.content": "These content blocks are for a model or a user to read.",
    "params.structuredContent": "This is JSON data, for a program to use.",
    "params.height": "This is the height of the page's content, in pixels.",
    "params.url": "The page chose this URL, so it is untrusted.",
    "result.protocolVersion": "This is a version of the Apps extension, and not of MCP.",
    "result.hostInfo": "The host identifies itself.",
    "result.hostCapabilities": "The page may use only the features listed here.",
    "result.hostContext": "This describes how the page is displayed.",
    "result.hostContext.theme": "The theme is light or dark.",
    "result.hostContext.styles": "The page can use these CSS variables to match the host.",
    "result.hostContext.containerDimensions": "The host fixes the width, and limits the height.",
}


def build_app_conversation(events: Sequence[Event]) -> Conversation:
    """Pair the requests and responses between a page and its host.

    Args:
        events: The events of a trace.

    Returns:
        A conversation with the same indexes, in which the page is the client and the host is the
        server. Only the events of the kind "app" are messages in it.
    """
    placeholder = Event("step", "client", "")
    app_events = []
    for event in events:
        sender = "client" if event.sender == "app" else "server"
        is_app_event = event.kind == "app"
        app_events.append(parse_event(sender, event.text) if is_app_event else placeholder)
    return Conversation(app_events)


def explain_app_event(app_conversation: Conversation, event_index: int) -> Explanation:
    """Explain one message between a page and its host.

    Args:
        app_conversation: The result of `build_app_conversation`.
        event_index: The index of an event of the kind "app".

    Returns:
        The explanation.
    """
    message = app_conversation.events[event_index]
    if not isinstance(message, Message):
        title = "Invalid message"
        return Explanation(title.lower(), title, _INVALID_DESCRIPTION, "aside", is_failure=True)
    method = app_conversation.get_method(event_index)
    description, result_description, section = _DESCRIPTIONS_BY_METHOD.get(method, _UNKNOWN_METHOD)
    if message.is_reply:
        description = _ERROR_DESCRIPTION if message.shape == "error" else result_description
    core_explanation = explain_event(app_conversation, event_index)
    return replace(
        core_explanation,
        label=core_explanation.label.removeprefix("ui/notifications/"),
        description=description,
        spec_url=f"{APPS_SPEC_URL}#{section}",
        fields=core_explanation.fields | _describe_fields(message),
    )


def _describe_fields(message: Message) -> dict[str, str]:
    descriptions = {}
    for path, description in _FIELD_DESCRIPTIONS.items():
        value: object = message.payload
        for key in path.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            descriptions[path] = description
    return descriptions
