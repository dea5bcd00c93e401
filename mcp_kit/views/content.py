"""Rendering of the content blocks in a result: text, images, audio and resource links."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list, parse_json
from mcp_kit.views.highlighting import highlight_json
from mcp_kit.views.html import View, render_template

MAX_BLOCK_CHARACTERS = 20_000
_MEDIA_TYPE_PATTERN = re.compile(r"(image|audio)/[\w.+-]+")
_BASE64_PATTERN = re.compile(r"[A-Za-z0-9+/=\s]*")


@dataclass(frozen=True)
class _Section:
    """One content block. `body` is text if `kind` is "text", and otherwise a data URL."""

    label: str
    kind: str
    body: str


def render_result(result: JsonObject, mask_text: Callable[[str], str], subject: str = "") -> View:
    """Render a result of `tools/call`, `resources/read` or `prompts/get`.

    Args:
        result: The `result` member of the response.
        mask_text: Returns its argument with secrets masked.
        subject: The tool, resource or prompt to name in the heading.

    Returns:
        A card with one section for each content block. JSON is indented and highlighted.
    """
    sections = []
    text_lines = []
    displayed_json_texts = set()
    for section in _iter_sections(result):
        label = mask_text(section.label)
        body = section.body
        if section.kind == "text":
            masked_text = mask_text(body)
            body = _truncate_body(masked_text)
            text_lines.append(body)
            json_text = _indent_json(masked_text)
            if label == "structuredContent" and json_text in displayed_json_texts:
                label, body = "structuredContent has the same value.", ""
            elif json_text:
                displayed_json_texts.add(json_text)
                body = highlight_json(_truncate_body(json_text))
        else:
            text_lines.append(label)
        sections.append(_Section(label, section.kind, body))
    is_error = result.get("isError") is True
    html = render_template(
        "content.html", sections=sections, is_error=is_error, subject=mask_text(subject)
    )
    return View(html, "\n".join(text_lines))


def _indent_json(text: str) -> str:
    """Return the indented form of a JSON object or array, or "" for any other text."""
    if not text.lstrip().startswith(("{", "[")):
        return ""
    try:
        return json.dumps(parse_json(text), indent=2, ensure_ascii=False, allow_nan=False)
    except ValueError:
        return ""


def _iter_sections(result: JsonObject) -> Iterator[_Section]:
    for key in ("content", "contents"):
        for block in coerce_to_dict_list(result.get(key)):
            yield _parse_block(block)
    for message in coerce_to_dict_list(result.get("messages")):
        section = _parse_block(coerce_to_dict(message.get("content")))
        yield replace(section, label=f"{message.get('role')}: {section.label}")
    if result.get("structuredContent") is not None:
        json_text = json.dumps(result["structuredContent"], indent=2, ensure_ascii=False)
        yield _Section("structuredContent", "text", json_text)


def _parse_block(block: JsonObject) -> _Section:
    content = coerce_to_dict(block.get("resource")) or block
    mime_type = str(content.get("mimeType") or "")
    label_parts = [block.get("type"), content.get("uri"), mime_type]
    label = " ".join(str(part) for part in label_parts if part)
    base64_data = str(content.get("data") or content.get("blob") or "")
    if not base64_data:
        fallback_text = content.get("description") or content.get("name", "")
        return _Section(label, "text", str(content.get("text", fallback_text)))
    media_match = _MEDIA_TYPE_PATTERN.fullmatch(mime_type)
    if media_match and _BASE64_PATTERN.fullmatch(base64_data):
        return _Section(label, media_match[1], f"data:{mime_type};base64,{base64_data}")
    byte_count = len(base64_data) * 3 // 4
    return _Section(label, "text", f"({byte_count:,} bytes of binary data)")


def _truncate_body(text: str) -> str:
    omitted_count = len(text) - MAX_BLOCK_CHARACTERS
    if omitted_count <= 0:
        return text
    return f"{text[:MAX_BLOCK_CHARACTERS]}… ({omitted_count:,} more characters)"
