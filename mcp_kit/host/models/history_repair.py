"""Replaces the malformed arguments and rejected images that would fail every later request."""

from collections.abc import Collection
from typing import Any

from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list, parse_json

OMITTED_IMAGE_TEXT = "[An image was omitted here, because the endpoint rejected it.]"


def find_image_urls(messages: list[JsonObject]) -> set[str]:
    """Find the images in a conversation.

    Args:
        messages: The conversation, in the Chat Completions format.

    Returns:
        The URL of each image part.
    """
    parts = [part for message in messages for part in coerce_to_dict_list(message.get("content"))]
    return {_get_image_url(part) for part in parts} - {""}


def repair_messages(
    messages: list[JsonObject], rejected_image_urls: Collection[str]
) -> list[JsonObject]:
    """Replace malformed arguments with `{}`, and rejected images with a line of text.

    Ollama, llama.cpp and vLLM parse the arguments of earlier calls to render their chat template.

    Args:
        messages: The conversation, which is not modified.
        rejected_image_urls: The images to replace.

    Returns:
        The messages to send.
    """
    repaired_messages = []
    for original_message in messages:
        message = dict(original_message)
        if message.get("tool_calls"):
            message["tool_calls"] = [_repair_call(call) for call in message["tool_calls"]]
        parts = coerce_to_dict_list(message.get("content"))
        if any(_get_image_url(part) in rejected_image_urls for part in parts):
            message["content"] = _omit_images(parts)
        repaired_messages.append(message)
    return repaired_messages


def _get_image_url(part: JsonObject) -> str:
    return str(coerce_to_dict(part.get("image_url")).get("url", ""))


def _omit_images(parts: list[JsonObject]) -> str:
    """Return a string, because a text-only endpoint may also reject a list of text parts."""
    return "\n".join(part.get("text", OMITTED_IMAGE_TEXT) for part in parts)


def _repair_call(call: JsonObject) -> JsonObject:
    if _is_json_object(call["function"].get("arguments")):
        return call
    return call | {"function": call["function"] | {"arguments": "{}"}}


def _is_json_object(text: Any) -> bool:
    try:
        return isinstance(text, str) and isinstance(parse_json(text), dict)
    except ValueError:
        return False
