"""Parsing, syntax diagnostics and example values for JSON that a user enters."""

import json
import unicodedata
from typing import Any

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.protocol.events import coerce_to_dict, parse_json

DEFAULT_VALUES_BY_TYPE = {
    "string": "",
    "number": 1,
    "integer": 1,
    "boolean": False,
    "array": [],
    "null": None,
}
SYNTAX_HINTS_BY_PREFIX = {
    "'": "JSON allows double quotes only.",
    "“": "JSON allows straight double quotes only.",
    "```": "Delete the ``` lines of the Markdown code fence.",
    "True": "The JSON literal is true.",
    "False": "The JSON literal is false.",
    "None": "The JSON literal is null.",
    "}": "Check for a trailing comma or a missing value.",
    "]": "Check for a trailing comma or a missing value.",
    "\\": r"A backslash starts an escape. Write \\ or / in paths.",
    "//": "JSON has no comments.",
    "/*": "JSON has no comments.",
    "#": "JSON has no comments.",
}


def describe_json_error(text: str) -> str:
    """Describe the first syntax error in JSON text.

    Args:
        text: The text to validate.

    Returns:
        A message with the location and a hint where possible, or "" if `text` is valid.
    """
    if not text.strip():
        return "This is empty, which is not valid JSON."
    try:
        parse_json(text)
    except ValueError as strict_error:
        # The standard library's parser is more lenient, but it reports the offset of an error.
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            reason = error.msg.removesuffix(" at")
            location = f"line {error.lineno}, column {error.colno}"
            hint = _suggest_fix(text, error.pos)
            return f"This is not valid JSON. {reason} at {location}. {hint}".strip()
        except (ValueError, RecursionError):
            pass
        return f"This is not valid JSON: {strict_error}."
    return ""


def _suggest_fix(text: str, offset: int) -> str:
    """Return a hint for the syntax error at `offset` in `text`, or "" if there is none."""
    character = text[offset : offset + 1]
    if character and not character.isascii() and not character.isprintable():
        name = unicodedata.name(character, "a control character")
        return f"Delete the invisible character U+{ord(character):04X} ({name}) wherever it occurs."
    if character in (":", ",", "{", "}", "]") and _is_complete_value(text[:offset]):
        if character == ":":
            return "Enclose the whole text in { and }."
        return "The top-level value ends before this point. Check that the braces match."
    for prefix, hint in SYNTAX_HINTS_BY_PREFIX.items():
        if text.startswith(prefix, offset):
            return hint
    return ""


def _is_complete_value(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def parse_json_object(text: str, input_name: str) -> dict[str, Any]:
    """Parse a JSON object from user input.

    Args:
        text: The input. Blank input is an empty object.
        input_name: The name of the input in error messages, such as "arguments".

    Returns:
        The parsed object.

    Raises:
        InvalidArgumentError: If `text` is not valid JSON, or is not an object.
    """
    source = text.strip() or "{}"
    error_message = describe_json_error(source)
    if error_message:
        raise InvalidArgumentError(f"Check the {input_name}. {error_message}")
    value = parse_json(source)
    if not isinstance(value, dict):
        raise InvalidArgumentError(f'The {input_name} must be a JSON object, such as {{"a": 1}}.')
    return value


def build_example_value(schema: Any, max_depth: int = 3) -> Any:
    """Build a placeholder value for a JSON Schema, for a user to edit.

    Args:
        schema: The schema.
        max_depth: The number of nested object levels to populate.

    Returns:
        A value of the schema's type. It may violate other constraints.
    """
    schema = coerce_to_dict(schema)
    if "default" in schema:
        return schema["default"]
    enum_values = schema.get("enum")
    if isinstance(enum_values, list) and enum_values:
        return enum_values[0]
    properties = coerce_to_dict(schema.get("properties"))
    if max_depth and properties:
        return {
            name: build_example_value(subschema, max_depth - 1)
            for name, subschema in properties.items()
        }
    return DEFAULT_VALUES_BY_TYPE.get(str(schema.get("type")), {})
