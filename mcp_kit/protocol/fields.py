"""The stepper's descriptions of message fields."""

from functools import cache
from itertools import islice
from typing import Any

from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    LOG_LEVEL_META_KEY,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
)

from mcp_kit.protocol.meta import SUBSCRIPTION_ID_META_KEY

MAX_WILDCARD_KEY_COUNT = 3
TASK_TTL_DESCRIPTION = "The server may delete the task this many milliseconds after createdAt."

# A key is a path, in which `[]` matches any list item and `*` matches any key. A key that starts
# with a method and a space applies only to that method and its response.
FIELD_DESCRIPTIONS: dict[str, str] = {
    "jsonrpc": "The JSON-RPC version is always 2.0.",
    "id": "The id matches a response to its request.",
    "method": "The method names the operation or the event.",
    "params": "These are the method's parameters.",
    "params._meta": "This is metadata about the request.",
    f"params._meta.{PROTOCOL_VERSION_META_KEY}": "Every request states the protocol version.",
    f"params._meta.{CLIENT_INFO_META_KEY}": "The client identifies itself. This is not verified.",
    f"params._meta.{CLIENT_CAPABILITIES_META_KEY}": (
        "These are the client features that the server may use."
    ),
    f"params._meta.{LOG_LEVEL_META_KEY}": "The client requests logs at this level and above.",
    f"params._meta.{SUBSCRIPTION_ID_META_KEY}": (
        "This is the id of the subscriptions/listen request."
    ),
    "params._meta.progressToken": "The sender requests progress notifications with this token.",
    "params.protocolVersion": "The client proposes this protocol version.",
    "params.capabilities": "These are the client features that the server may use.",
    "params.clientInfo": "The client identifies itself. This is not verified.",
    "tools/call params.name": "This is the name of the tool to run.",
    "tools/call params.arguments": "The arguments should match the tool's inputSchema.",
    "prompts/get params.name": "The user selected this prompt.",
    "prompts/get params.arguments": "The user entered these values. Each is a string.",
    "params.uri": "This URI identifies the resource.",
    "params.cursor": "This is the previous page's nextCursor, unchanged.",
    "params.inputResponses": "These are the responses to the server's input requests.",
    "params.requestState": "The client returns the server's state unchanged.",
    "params.requestId": "This is the id of the request to cancel.",
    "params.reason": "The receiver can log this reason.",
    "params.progressToken": "This token identifies the request in progress.",
    "params.progress": "This is the work done so far. It must increase each time.",
    "params.total": "This is the total amount of work, if it is known.",
    "params.message": "This text is for the user to read.",
    "params.mode": "The mode selects a form or a web page.",
    "params.requestedSchema": "This schema defines the form's fields.",
    "params.notifications": "These are the subscription's notification types.",
    "params.ref": "This identifies the prompt or resource template.",
    "params.argument": "This contains the argument's name and the text typed so far.",
    "params.level": "This is the severity level of a log message.",
    "params.messages": "The model continues this conversation.",
    "result": "The receiver processed the request.",
    "result.resultType": "This indicates whether the result is final.",
    "result._meta": "This is metadata about the response.",
    f"result._meta.{SERVER_INFO_META_KEY}": "The server identifies itself. This is not verified.",
    "result.ttlMs": (
        "This is the cache lifetime in milliseconds. With 0, the result is not reused."
    ),
    "result.cacheScope": "This indicates whether a cache may share the result between users.",
    "result.supportedVersions": "The client may choose any of these versions.",
    "result.protocolVersion": "The rest of the session uses this version.",
    "result.serverInfo": "The server identifies itself. This is not verified.",
    "result.instructions": "The host can pass these usage instructions to its model.",
    "result.capabilities": "The client may use only the features listed here.",
    "result.capabilities.tools": "The server supports tools/list and tools/call.",
    "result.capabilities.resources": "The server supports resources/list and resources/read.",
    "result.capabilities.prompts": "The server supports prompts/list and prompts/get.",
    "result.capabilities.completions": "The server can suggest values for arguments.",
    "result.capabilities.logging": "The server can send log messages.",
    "result.capabilities.extensions": "These are optional additions to the core protocol.",
    "result.capabilities.experimental": "These features are not standardized.",
    "result.nextCursor": "The client sends this cursor to request the next page.",
    "result.tools": "Each item defines one tool.",
    "result.tools[].name": "The client uses this name in tools/call.",
    "result.tools[].title": "The host shows this title to the user.",
    "result.tools[].description": "A model reads this to select a tool.",
    "result.tools[].inputSchema": "This JSON Schema describes the arguments.",
    "result.tools[].inputSchema.properties": "This lists each argument and its type.",
    "result.tools[].inputSchema.required": "Every call must include these arguments.",
    "result.tools[].outputSchema": "This JSON Schema describes structuredContent.",
    "result.tools[].annotations": (
        "The server provides these hints about the tool. They are not verified."
    ),
    "tools/call result.content": "These content blocks are for a model or a user to read.",
    "result.content[].type": "A block is text, an image, audio or a resource.",
    "result.structuredContent": "This is the result as JSON data, for a program to use.",
    "result.isError": "This is true if the tool failed.",
    "result.resources": "Each item describes one resource.",
    "result.resources[].uri": "The client uses this URI in resources/read.",
    "result.resourceTemplates": "Each item describes one resource template.",
    "result.resourceTemplates[].uriTemplate": (
        "The client replaces the variables in braces to make a URI."
    ),
    "result.contents": "These are the contents. One URI may return several items.",
    "result.contents[].uri": "This URI identifies the item.",
    "result.contents[].mimeType": "The MIME type identifies the data's format.",
    "result.contents[].text": "This is the data as text.",
    "result.contents[].blob": "This is binary data, encoded as Base64.",
    "result.prompts": "Each item describes one prompt.",
    "result.prompts[].name": "The client uses this name in prompts/get.",
    "result.prompts[].arguments": "The user provides values for these arguments.",
    "result.description": "This describes the prompt's purpose.",
    "result.messages": "These messages start a conversation with the model.",
    "result.messages[].role": "The message is attributed to the user or the assistant.",
    "result.messages[].content": (
        "This is one block, such as text, an image or an embedded resource."
    ),
    "result.completion": "These are the suggested values.",
    "result.inputRequests": "The server needs this input before it can finish.",
    "result.inputRequests.*": "This is one input request. Its response must use this key.",
    "result.inputRequests.*.method": (
        "This is the input request's method. It has no id of its own."
    ),
    "result.inputRequests.*.params": "These are the input request's parameters.",
    "result.inputRequests.*.params.message": "This text is for the user to read.",
    "result.inputRequests.*.params.mode": "The mode selects a form or a web page.",
    "result.inputRequests.*.params.requestedSchema": "This schema defines the form's fields.",
    "params.inputResponses.*": "This is the response to the input request with the same key.",
    "params.inputResponses.*.action": "The user's action is accept, decline or cancel.",
    "params.inputResponses.*.content": "The user entered these values.",
    "result.requestState": "The client must return this state unchanged in its retry.",
    "result.action": "The user's action is accept, decline or cancel.",
    "elicitation/create result.content": "The user entered these values.",
    "params.taskId": "This is the id that the task's creator returned.",
    "result.taskId": "Later requests use this id to refer to the task.",
    "result.status": "This is the task's status.",
    "result.statusMessage": "This text describes the status for a user or a model.",
    "result.createdAt": "The task was created at this time.",
    "result.lastUpdatedAt": "The task last changed at this time.",
    "result.pollIntervalMs": "The client should wait this many milliseconds between polls.",
    "result.result": "This is the result that the tool call would have returned.",
    "result.error": "This is the JSON-RPC error that the tool call would have returned.",
    "tools/call result.ttlMs": TASK_TTL_DESCRIPTION,
    "tasks/get result.ttlMs": TASK_TTL_DESCRIPTION,
    "tasks/get result.resultType": "This describes the poll. The task may still be unfinished.",
    "tasks/get result.inputRequests.*": "Its response in tasks/update must use the same key.",
    "error": "The receiver could not process the request.",
    "error.code": "A program uses this code to identify the error.",
    "error.message": "This text describes the error for a person.",
    "error.data": "These details may help the sender to retry.",
}

_PATH_PATTERNS = {key.rpartition(" ")[2] for key in FIELD_DESCRIPTIONS}
_DESCRIBED_METHODS = {key.rpartition(" ")[0] for key in FIELD_DESCRIPTIONS}
# The pattern, the description, and whether a known field is below it.
_KnownField = tuple[str, str | None, bool]


def explain_fields(payload: dict[str, Any], method: str) -> dict[str, str]:
    """Describe the known fields of a message.

    Args:
        payload: The parsed message.
        method: The method of the message or, for a response, of its request.

    Returns:
        The descriptions by field path, such as `result.tools[].name`.
    """
    descriptions: dict[str, str] = {}
    _add_descriptions(descriptions, payload, method if method in _DESCRIBED_METHODS else "", "", "")
    return descriptions


def _add_descriptions(
    descriptions: dict[str, str], value: Any, method: str, path: str, pattern: str
) -> None:
    """Describe the known fields below `path`. Only a list's first item is read, for speed."""
    if isinstance(value, dict):
        known_fields = _index_known_fields(method, pattern)
        wildcard_field = known_fields.get("*")
        for key in islice(value, MAX_WILDCARD_KEY_COUNT) if wildcard_field else value:
            known_field = wildcard_field or known_fields.get(key)
            if not known_field:
                continue
            child_pattern, description, has_known_children = known_field
            child_path = f"{path}.{key}" if wildcard_field or path != pattern else child_pattern
            if description:
                descriptions[child_path] = description
            if has_known_children:
                _add_descriptions(descriptions, value[key], method, child_path, child_pattern)
    elif isinstance(value, list) and value:
        _add_descriptions(descriptions, value[0], method, f"{path}[]", f"{pattern}[]")


@cache
def _index_known_fields(method: str, parent_pattern: str) -> dict[str, _KnownField]:
    """Return the known fields of an object, by key. A key may contain dots."""
    prefix = f"{parent_pattern}." if parent_pattern else ""
    known_fields = {}
    for pattern in _PATH_PATTERNS:
        if pattern.startswith(prefix):
            child_prefixes = (f"{pattern}.", f"{pattern}[]")
            known_fields[pattern.removeprefix(prefix)] = (
                pattern,
                FIELD_DESCRIPTIONS.get(f"{method} {pattern}") or FIELD_DESCRIPTIONS.get(pattern),
                any(other.startswith(child_prefixes) for other in _PATH_PATTERNS),
            )
    return known_fields
