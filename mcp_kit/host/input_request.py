"""A server's elicitation request to the host's user, and its prompts in a terminal."""

import json
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from mcp_types import ElicitRequestParams, ElicitResult

from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list, parse_json
from mcp_kit.protocol.schemas import find_constraint_violation, normalize_schema
from mcp_kit.text import escape_control_characters, escape_surrogates

_BOOLEANS_BY_TEXT = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_PYTHON_TYPES = {"integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,)}
_FORMAT_HINTS = {"boolean": "y or n", "array": 'a JSON list, such as ["a"]'}


@dataclass(frozen=True, eq=False)
class InputRequest:
    """An elicitation request that awaits the user's response.

    Attributes:
        server: The host's name for the server that sent it.
        params: The request. The server wrote it, so it is untrusted.
        response: The future of the response.
    """

    server: str
    params: ElicitRequestParams
    response: Future[ElicitResult] = field(default_factory=Future)

    @property
    def requester(self) -> str:
        """The subject of the prompt. The specification requires it to identify the server."""
        return f"The server {self.server}"


def describe_elicitation(requester: str, message: str, url: str = "") -> str:
    """Format an elicitation request for the user.

    Args:
        requester: The subject of the sentence, such as "The server".
        message: The server's message.
        url: The URL of a request in URL mode.

    Returns:
        The text of the prompt.
    """
    text = f"{requester} asks: {message}"
    if url:
        text += f"\nIt asks you to open this URL. Do so only if you trust it:\n{url}"
    return text


def prompt_for_input(request: InputRequest) -> JsonObject:
    """Prompt the user in a terminal to respond to a request, one field at a time.

    Args:
        request: The request.

    Returns:
        The fields of an `ElicitResult`. The action is "cancel" at the end of stdin.
    """
    url = getattr(request.params, "url", "")
    print(_escape_text(describe_elicitation(request.requester, request.params.message, url)))
    try:
        if not _prompt_for_confirmation("Accept?" if url else "Fill in its form?"):
            return {"action": "decline"}
        if url:
            return {"action": "accept"}
        schema = getattr(request.params, "requested_schema", {})
        while True:
            names = coerce_to_dict(schema.get("properties"))
            values = {name: _prompt_for_field(name, schema) for name in names}
            content = {name: value for name, value in values.items() if value is not None}
            if _prompt_for_confirmation(f"Send {json.dumps(content, ensure_ascii=False)}?"):
                return {"action": "accept", "content": content}
            if not _prompt_for_confirmation("Fill in the form again?"):
                return {"action": "decline"}
    except EOFError:
        return {"action": "cancel"}


def _prompt_for_confirmation(question: str) -> bool:
    return input(_escape_text(f"{question} [y/N] ")).strip().lower() in ("y", "yes")


def _prompt_for_field(name: str, form_schema: JsonObject) -> Any:
    """Repeat a field's prompt until its value is valid. Return None for an omitted field."""
    schema, _ = normalize_schema(form_schema["properties"][name], form_schema)
    type_name = str(schema.get("type") or "string")
    choices = _list_choices(coerce_to_dict(schema.get("items")) or schema)
    required_names = form_schema.get("required")
    is_required = isinstance(required_names, list) and name in required_names
    default = schema.get("default")
    hints = [schema.get("description"), _FORMAT_HINTS.get(type_name, type_name)]
    if choices:
        hints.append(f"options: {', '.join(map(str, choices))}")
    if default is not None:
        hints.append(f"default: {default}")
    elif not is_required:
        hints.append("optional")
    prompt = _escape_text(f"  {name} ({'; '.join(str(hint) for hint in hints if hint)}): ")
    while True:
        text = input(prompt).strip()
        if not text and (default is not None or not is_required):
            return default
        value = _parse_value(text, type_name)
        items = value if isinstance(value, list) else [value]
        if value is None:
            error_message = f"{name} needs a value of type {type_name}."
        elif choices and any(item not in choices for item in items):
            error_message = f"{name} accepts only the listed options."
        else:
            error_message = find_constraint_violation({name: value}, form_schema)
        if not error_message:
            return value
        print(_escape_text(f"  {error_message}"))


def _list_choices(schema: JsonObject) -> list[Any]:
    if isinstance(schema.get("enum"), list):
        return list(schema["enum"])
    branches = coerce_to_dict_list(schema.get("oneOf") or schema.get("anyOf"))
    return [branch["const"] for branch in branches if "const" in branch]


def _parse_value(text: str, type_name: str) -> Any:
    """Return the value of `text`, or None if it does not have the type `type_name`."""
    if type_name not in _PYTHON_TYPES:
        return text or None
    if type_name == "boolean":
        return _BOOLEANS_BY_TEXT.get(text.lower())
    try:
        value = parse_json(text)
    except ValueError:
        return None
    if isinstance(value, list) and not all(isinstance(item, str) for item in value):
        return None
    return value if type(value) in _PYTHON_TYPES[type_name] else None


def _escape_text(text: str) -> str:
    return escape_control_characters(escape_surrogates(text))
