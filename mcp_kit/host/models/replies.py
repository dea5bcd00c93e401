"""Parses a Chat Completions response body into a message and a status."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

# Compatible endpoints omit `finish_reason` or use their own names for a normal end.
COMPLETE_FINISH_REASONS = frozenset(
    {"", "stop", "tool_calls", "function_call", "eos", "eos_token", "stop_sequence", "end_turn"}
)
INTERRUPTED_FINISH_REASON = "interrupted"
"""The kit's own `finish_reason`, for a stream that ended before its last event."""
PROVIDER_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
"""The fields of an assistant message that its provider expects in later requests."""
RESPONSE_ITEMS_FIELD = "response_items"
"""The kit's own field of an assistant message, for the `output` of the Responses API."""


class TurnStatus(StrEnum):
    """How a turn ended. Only `COMPLETED` means that its answer is the model's whole answer."""

    RUNNING = "running"
    COMPLETED = "completed"
    TRUNCATED = "truncated"
    FILTERED = "filtered"
    REFUSED = "refused"
    MAX_TURNS = "max_turns"
    CANCELLED = "cancelled"
    FAILED = "failed"


@dataclass(frozen=True)
class TokenUsage:
    """The token counts that an endpoint reports.

    Attributes:
        input_tokens: The tokens of the prompt, including cached ones.
        output_tokens: The generated tokens.
    """

    input_tokens: int
    output_tokens: int

    def __add__(self, other: "TokenUsage") -> "TokenUsage":
        return TokenUsage(
            self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens
        )


@dataclass(frozen=True)
class ModelReply:
    """A model's reply to one request.

    Attributes:
        message: The assistant message. Unless `status` is `COMPLETED`, it has no tool calls.
        status: Whether the message is complete.
        explanation: Why `status` is not `COMPLETED`, for the user.
        usage: The token counts, or None if the endpoint reported none.
        duration_seconds: The time from the request to the end of the reply.
        warning: A description of the content that was omitted from the request, for the user.
    """

    message: JsonObject
    status: TurnStatus = TurnStatus.COMPLETED
    explanation: str = ""
    usage: TokenUsage | None = None
    duration_seconds: float = 0.0
    warning: str = ""


class _Function(BaseModel):
    name: str | None = None
    arguments: Any = None


class _ToolCall(BaseModel):
    id: str | int | None = None
    function: _Function
    extra_content: Any = None  # Gemini's thought signature.


class _Message(BaseModel):
    model_config = ConfigDict(extra="allow")

    content: str | list[JsonObject] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(BaseModel):
    finish_reason: str | None = None
    message: _Message = _Message()


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def parse_completion(body: Any) -> ModelReply:
    """Parse the first choice of a completion.

    Args:
        body: The decoded JSON of the response.

    Returns:
        The reply. Tool calls in an incomplete reply are discarded, because truncated arguments
        can still be valid JSON.

    Raises:
        ValueError: `body` is not a chat completion.
    """
    choice = _Completion.model_validate(body).choices[0]
    usage = _parse_usage(coerce_to_dict(body.get("usage")))
    message = choice.message
    text = message.content if isinstance(message.content, str) else ""
    refusal = message.refusal or ""
    for part in coerce_to_dict_list(message.content):
        if part.get("type") == "text":
            text += str(part.get("text") or "")
        elif part.get("type") == "refusal":
            refusal += str(part.get("refusal") or "")

    finish_reason = (choice.finish_reason or "").lower()
    if finish_reason == "content_filter":
        status = TurnStatus.FILTERED
        explanation = "The endpoint's content filter withheld all or part of the model's reply."
    elif refusal:
        status = TurnStatus.REFUSED
        explanation = "The model refused the request."
    elif finish_reason == "length":
        status = TurnStatus.TRUNCATED
        explanation = "The model's reply was truncated at its token limit, so it is incomplete."
    elif finish_reason == INTERRUPTED_FINISH_REASON:
        status = TurnStatus.TRUNCATED
        explanation = "The endpoint closed the stream before the model's reply was complete."
    elif finish_reason not in COMPLETE_FINISH_REASONS:
        status = TurnStatus.TRUNCATED
        explanation = f"The model's reply ended early (finish_reason {finish_reason!r})."
    elif "message" not in choice.model_fields_set:
        raise ValueError("choices[0] has no message")
    else:
        fields = _get_fields(message, (*PROVIDER_FIELDS, RESPONSE_ITEMS_FIELD))
        return ModelReply(_create_message(text, message.tool_calls or []) | fields, usage=usage)
    if message.tool_calls:
        explanation += " No tool call in that reply was run."
    fields = _get_fields(message, ("reasoning_content",))
    return ModelReply(_create_message(refusal or text, []) | fields, status, explanation, usage)


def get_error_detail(body: Any) -> str:
    """Extract the reason from an error body.

    Args:
        body: Decoded JSON or plain text.

    Returns:
        The text under `error`, `message` or `detail`, or else all of `body`, on one line.
    """
    if isinstance(body, list) and len(body) == 1:  # Gemini wraps its error in a list.
        return get_error_detail(body[0])
    for key in ("error", "message", "detail"):
        if coerce_to_dict(body).get(key):
            return get_error_detail(body[key])
    return " ".join(str(body or "").split())


def _parse_usage(usage: JsonObject) -> TokenUsage | None:
    input_tokens = usage.get("prompt_tokens")
    output_tokens = usage.get("completion_tokens")
    if isinstance(input_tokens, int) and isinstance(output_tokens, int):
        return TokenUsage(input_tokens, output_tokens)
    return None


def _get_fields(model: BaseModel, names: tuple[str, ...]) -> JsonObject:
    """Return those of the named fields that are present and not null."""
    return {name: value for name, value in model if name in names and value is not None}


def _create_message(text: str, calls: list[_ToolCall]) -> JsonObject:
    if not calls:
        return {"role": "assistant", "content": text}
    tool_calls = [
        {"id": str(call.id or ""), "type": "function", "function": call.function.model_dump()}
        | _get_fields(call, ("extra_content",))
        for call in calls
    ]
    return {"role": "assistant", "content": text or None, "tool_calls": tool_calls}
