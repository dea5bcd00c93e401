"""Sends a Chat Completions conversation through the Responses API.

`responses_api` converts in the opposite direction, for the scripted model.
"""

from collections.abc import Callable, Iterable
from typing import Any

from mcp_kit.host.models.replies import INTERRUPTED_FINISH_REASON, RESPONSE_ITEMS_FIELD
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

_FINAL_EVENT_TYPES = ("response.completed", "response.incomplete", "response.failed")
_TEXT_EVENT_TYPES = ("response.output_text.delta", "response.refusal.delta")


def create_request(
    messages: list[JsonObject], tools: list[JsonObject], is_streamed: bool
) -> JsonObject:
    """Create a request body, without its `model`.

    Args:
        messages: The conversation, in the Chat Completions format.
        tools: The functions that the model may call, in the same format.
        is_streamed: Whether to request server-sent events.

    Returns:
        The body. It sets `store` to false, so that the provider does not retain the response.
    """
    items = [item for message in messages for item in _convert_message(message)]
    request: JsonObject = {"input": items, "store": False}
    if tools:
        # Strict mode would make every optional parameter of an MCP tool required.
        request["tools"] = [
            {"type": "function", **tool["function"], "strict": False} for tool in tools
        ]
    if is_streamed:
        request["stream"] = True
    return request


def assemble_stream(events: Iterable[JsonObject], on_text: Callable[[str], None]) -> JsonObject:
    """Reduce streamed events to the body that a request without `stream` would return.

    Args:
        events: The data of each event.
        on_text: Called with the text of each event.

    Returns:
        The body of a response, or of an error.
    """
    items = []
    fragments = []
    response: JsonObject | None = None
    for event in events:
        event_type = event.get("type")
        if event_type in _TEXT_EVENT_TYPES:
            fragments.append(str(event.get("delta") or ""))
            on_text(fragments[-1])
        elif event_type == "response.output_item.done":
            items.append(event.get("item"))
        elif event_type == "error":
            return {"error": event}
        elif event_type in _FINAL_EVENT_TYPES:
            response = coerce_to_dict(event.get("response"))
    if response is None:
        text_part = {"type": "output_text", "text": "".join(fragments)}
        message = {"type": "message", "content": [text_part]}
        return {"status": INTERRUPTED_FINISH_REASON, "output": [message]}
    return response | {"output": items or response.get("output") or []}


def convert_to_completion(body: Any) -> JsonObject:
    """Convert a response, so that one parser serves both APIs.

    Args:
        body: The decoded JSON of the response.

    Returns:
        The body of the equivalent chat completion.

    Raises:
        ValueError: `body` has no `output` list.
    """
    if not isinstance(coerce_to_dict(body).get("output"), list):
        raise ValueError("the response has no output")
    items = coerce_to_dict_list(body["output"])
    parts = []
    calls = []
    for item in items:
        if item.get("type") == "function_call":
            calls.append({"id": item.get("call_id"), "function": item})
        elif item.get("type") == "message":
            for part in coerce_to_dict_list(item.get("content")):
                parts.append(part | {"type": "text"} if part.get("type") == "output_text" else part)
    message: JsonObject = {"content": parts, "tool_calls": calls}
    # Nothing is stored, so the API would reject a reasoning item that is only an id.
    if all(_is_self_contained(item) for item in items):
        message[RESPONSE_ITEMS_FIELD] = items
    reason = coerce_to_dict(body.get("incomplete_details")).get("reason") or body.get("status")
    finish_reason = {"completed": "stop", "max_output_tokens": "length"}.get(str(reason), reason)
    usage = coerce_to_dict(body.get("usage"))
    return {
        "choices": [{"finish_reason": finish_reason, "message": message}],
        "usage": {
            "prompt_tokens": usage.get("input_tokens"),
            "completion_tokens": usage.get("output_tokens"),
        },
    }


def _is_self_contained(item: JsonObject) -> bool:
    has_content = bool(item.get("encrypted_content") or item.get("content"))
    return item.get("type") != "reasoning" or has_content


def _convert_message(message: JsonObject) -> list[JsonObject]:
    content = message.get("content")
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    if RESPONSE_ITEMS_FIELD in message:
        # The host may have corrected a call's id, name or arguments.
        return [
            item | calls.pop(0) if item.get("type") == "function_call" else item
            for item in message[RESPONSE_ITEMS_FIELD]
        ]
    if isinstance(content, list):
        content = [_convert_part(part) for part in content]
    return [{"role": message["role"], "content": content}, *calls] if content else calls


def _convert_part(part: JsonObject) -> JsonObject:
    if part["type"] == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {"type": "input_text", "text": part["text"]}
