"""The forms in which a message can quote a text without losing any of it."""

import json


def list_escaped_forms(text: str) -> list[str]:
    """List `text` itself, and its forms inside a JSON string and inside a Python literal."""
    literals = [json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)]
    return [text, *(literal[1:-1] for literal in literals)]


def contains_text(message: str, text: str) -> bool:
    """Return whether `message` contains the whole `text`, which may be escaped."""
    return any(form in message for form in list_escaped_forms(text))
