"""The request rules of the Chat Completions API, which the scripted model also enforces."""

from collections.abc import Iterator
from typing import Any

from mcp_kit.host.tool_registry import (
    FORBIDDEN_TOP_LEVEL_KEYWORDS,
    FUNCTION_NAME_PATTERN,
    MAX_FUNCTION_COUNT,
)
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

ROLES = ("system", "developer", "user", "assistant", "tool")
USER_PART_TYPES = ("text", "image_url", "input_audio", "file")


def validate_chat_request(request: JsonObject) -> Iterator[str]:
    """Find the errors for which the API would reject a request.

    Args:
        request: The body of a Chat Completions request.

    Yields:
        One message for each error.
    """
    if not request.get("model"):
        yield "The request names no model."
    if request.get("tools") == []:
        yield "tools is an empty list. Omit the field instead."
    tools = request.get("tools") or []
    if len(tools) > MAX_FUNCTION_COUNT:
        yield f"There are {len(tools)} tools, and the limit is {MAX_FUNCTION_COUNT}."
    for index, tool in enumerate(tools):
        for error_message in _validate_tool(coerce_to_dict(tool)):
            yield f"tools[{index}]: {error_message}"
    messages = request.get("messages")
    if not messages or coerce_to_dict_list(messages) != messages:
        yield "messages must be a list of one or more objects."
    yield from _validate_messages(coerce_to_dict_list(messages))


def _validate_tool(tool: JsonObject) -> Iterator[str]:
    function = coerce_to_dict(tool.get("function"))
    if tool.get("type") != "function" or not function:
        yield 'a tool must be {"type": "function", "function": {...}}.'
    name = function.get("name")
    if not isinstance(name, str) or not FUNCTION_NAME_PATTERN.fullmatch(name):
        yield f"the name {name!r} must be 1 to 64 letters, digits, underscores or hyphens."
    schema = coerce_to_dict(function.get("parameters"))
    if not schema:
        return
    has_forbidden_keyword = any(keyword in schema for keyword in FORBIDDEN_TOP_LEVEL_KEYWORDS)
    if schema.get("type") != "object" or has_forbidden_keyword:
        keywords = "/".join(FORBIDDEN_TOP_LEVEL_KEYWORDS)
        yield f"parameters must be an object, with no top-level {keywords}."
    if "properties" not in schema:
        yield "parameters must have properties, even if they are empty."
    for property_name, subschema in coerce_to_dict(schema.get("properties")).items():
        if coerce_to_dict(subschema).get("type") == "array" and "items" not in subschema:
            yield f"the array {property_name} must have items."


def _validate_messages(messages: list[JsonObject]) -> Iterator[str]:
    pending_call_ids: list[Any] = []
    # The sentinel makes the loop report the calls that are still pending after the last message.
    sentinel = {"role": "user", "content": ""}
    for index, message in enumerate([*messages, sentinel]):
        location = f"messages[{index}]"
        role = message.get("role")
        if role not in ROLES:
            yield f"{location}: the role must be one of {', '.join(ROLES)}."
        if role == "tool":
            result_id = message.get("tool_call_id")
            if result_id not in pending_call_ids:
                yield f"{location}: tool_call_id matches no unanswered call in an earlier reply."
            pending_call_ids = [call_id for call_id in pending_call_ids if call_id != result_id]
        else:
            if pending_call_ids:
                yield (
                    f"The tool call {pending_call_ids[0]} has no result. "
                    "A tool message must follow each call."
                )
            calls = coerce_to_dict_list(message.get("tool_calls"))
            pending_call_ids = [call.get("id") for call in calls]
        for error_message in _validate_message_fields(message):
            yield f"{location}: {error_message}"


def _validate_message_fields(message: JsonObject) -> Iterator[str]:
    if message.get("tool_calls") == []:
        yield "tool_calls is an empty list. Omit the field instead."
    calls = coerce_to_dict_list(message.get("tool_calls"))
    for call in calls:
        function = coerce_to_dict(call.get("function"))
        has_valid_name = FUNCTION_NAME_PATTERN.fullmatch(str(function.get("name")))
        if not has_valid_name or not isinstance(function.get("arguments"), str):
            yield "a tool call needs a valid name, and arguments as a string of JSON."
    role = message.get("role")
    content = message.get("content")
    if isinstance(content, list):
        allowed_types = USER_PART_TYPES if role == "user" else ("text",)
        if any(coerce_to_dict(part).get("type") not in allowed_types for part in content):
            yield f"the parts of a {role} message can only be {', '.join(allowed_types)}."
    elif not isinstance(content, str) and not (content is None and calls):
        yield "content must be a string, or a list of parts."
