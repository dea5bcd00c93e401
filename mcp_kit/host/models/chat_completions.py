"""Creates Chat Completions requests, and assembles their streamed responses."""

from collections.abc import Callable, Iterable
from typing import Any

from mcp_kit.host.models.replies import (
    INTERRUPTED_FINISH_REASON,
    PROVIDER_FIELDS,
    RESPONSE_ITEMS_FIELD,
)
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

# The field of each type of OpenRouter's `reasoning_details` that arrives in fragments.
_REASONING_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}


def create_request(
    messages: list[JsonObject], tools: list[JsonObject], is_streamed: bool
) -> JsonObject:
    """Create a request body, without its `model`.

    Args:
        messages: The conversation.
        tools: The functions that the model may call.
        is_streamed: Whether to request server-sent events.

    Returns:
        The body.
    """
    request: JsonObject = {
        "messages": [
            {name: value for name, value in message.items() if name != RESPONSE_ITEMS_FIELD}
            for message in messages
        ]
    }
    if tools:
        request["tools"] = tools
    if is_streamed:
        request |= {"stream": True, "stream_options": {"include_usage": True}}
    return request


def assemble_stream(chunks: Iterable[JsonObject], on_text: Callable[[str], None]) -> JsonObject:
    """Merge streamed chunks into the body that a request without `stream` would return.

    The `openai` package's accumulator requires an `index` on each tool call, which Gemini omits.

    Args:
        chunks: The data of each event.
        on_text: Called with the text of each chunk.

    Returns:
        The body of a chat completion.
    """
    message: JsonObject = {}
    calls: list[JsonObject] = []
    finish_reason = None
    usage = None
    for chunk in chunks:
        usage = chunk.get("usage") or usage
        # Azure's first chunk and the usage chunk have no choices.
        for choice in coerce_to_dict_list(chunk.get("choices"))[:1]:
            finish_reason = choice.get("finish_reason") or finish_reason
            delta = coerce_to_dict(choice.get("delta"))
            text = _get_delta_text(delta.get("content"))
            on_text(text)
            _merge_field(message, "content", text)
            for name in ("refusal", *PROVIDER_FIELDS):
                _merge_field(message, name, delta.get(name))
            for call_delta in coerce_to_dict_list(delta.get("tool_calls")):
                _merge_call(calls, call_delta)
    if not finish_reason and not usage:
        finish_reason = INTERRUPTED_FINISH_REASON
    choice = {"finish_reason": finish_reason, "message": message | {"tool_calls": calls}}
    return {"choices": [choice], "usage": usage}


def _get_delta_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    parts = coerce_to_dict_list(content)
    return "".join(str(part.get("text") or "") for part in parts if part.get("type") == "text")


def _merge_field(target: JsonObject, name: str, value: Any) -> None:
    """Append a fragment of text or of `reasoning_details`, or else replace the value."""
    if isinstance(value, str) and isinstance(target.get(name), str):
        target[name] += value
    elif name == "reasoning_details":
        for detail in coerce_to_dict_list(value):
            _merge_reasoning_detail(target.setdefault(name, []), detail)
    elif value is not None:
        target[name] = value


def _merge_reasoning_detail(details: list[JsonObject], detail: JsonObject) -> None:
    """Join the fragments of one block, because its signature covers the whole text."""
    text_field = _REASONING_TEXT_FIELDS.get(str(detail.get("type")))
    previous = details[-1] if details else {}
    if text_field and all(previous.get(key) == detail.get(key) for key in ("type", "index")):
        _merge_field(previous, text_field, detail.get(text_field))
        previous |= {key: value for key, value in detail.items() if value and key != text_field}
    else:
        details.append(dict(detail))


def _merge_call(calls: list[JsonObject], delta: JsonObject) -> None:
    function_delta = coerce_to_dict(delta.get("function"))
    call = _find_call(calls, delta, function_delta.get("name"))
    if call is None:
        call = {"index": delta.get("index"), "function": {}}
        calls.append(call)
    call |= {name: delta[name] for name in ("id", "extra_content") if delta.get(name)}
    if function_delta.get("name"):
        call["function"]["name"] = function_delta["name"]
    _merge_field(call["function"], "arguments", function_delta.get("arguments"))


def _find_call(calls: list[JsonObject], delta: JsonObject, name: Any) -> JsonObject | None:
    """Return the call that `delta` continues. Some endpoints omit `index`, or always send 0."""
    index = delta.get("index")
    candidates = [call for call in calls if index in (None, call["index"])]
    if not candidates:
        return None
    call = candidates[-1]
    if delta.get("id") and call.get("id"):
        is_new_call = bool(name) and delta["id"] != call["id"]
    else:
        is_new_call = bool(name) and index is None and "name" in call["function"]
    return None if is_new_call else call
