"""Converts an MCP tool result to the content of Chat Completions messages."""

import json
from typing import Any

from mcp_types import CallToolResult

from mcp_kit.protocol.events import JsonObject

IMAGE_MIME_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_RESULT_CHARACTERS = 100_000


def convert_tool_result(result: CallToolResult) -> tuple[str, list[JsonObject]]:
    """Split a result into text and images.

    Args:
        result: The result of `tools/call`.

    Returns:
        The text of the `tool` message, truncated at `MAX_RESULT_CHARACTERS`, and the image
        parts, which the API accepts only in a `user` message.
    """
    lines = []
    images = []
    for block in result.model_dump(mode="json", by_alias=True, exclude_none=True)["content"]:
        content = block.get("resource", block)
        mime_type = content.get("mimeType", "unknown type")
        base64_data = content.get("data") or content.get("blob")
        uri_suffix = f" {content['uri']}" if "uri" in content else ""
        if "text" in content:
            heading = f"[Resource{uri_suffix}]\n" if uri_suffix else ""
            lines.append(heading + content["text"])
        elif base64_data and mime_type in IMAGE_MIME_TYPES:
            lines.append(f"[Image{uri_suffix}: it follows in the next message]")
            data_url = f"data:{mime_type};base64,{base64_data}"
            images.append({"type": "image_url", "image_url": {"url": data_url}})
        elif block["type"] == "resource_link":
            description = content.get("description") or content["name"]
            lines.append(f"[Link to the resource{uri_suffix}: {description}]")
        else:
            lines.append(f"[Binary data{uri_suffix} ({mime_type}), which cannot be passed on]")

    structured_content = result.structured_content
    if structured_content is not None and not _is_duplicate(structured_content, lines):
        lines.append(json.dumps(structured_content, ensure_ascii=False))
    text = "\n".join(lines) or "(The tool returned nothing.)"
    excess_count = len(text) - MAX_RESULT_CHARACTERS
    if excess_count > 0:
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[Truncated: {excess_count:,} more characters]"
    if result.is_error:
        text = f"Error: {text}"
    return text, images


def _is_duplicate(structured_content: Any, lines: list[str]) -> bool:
    """Return whether `lines`, as text or as JSON, have the same value as `structured_content`."""
    if not lines:
        return False
    parsed_lines = [_parse_json_or_text(line) for line in lines]
    candidates: list[Any] = [lines, parsed_lines]
    if len(lines) == 1:
        candidates += [lines[0], parsed_lines[0]]
    return any(structured_content in (value, {"result": value}) for value in candidates)


def _parse_json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
