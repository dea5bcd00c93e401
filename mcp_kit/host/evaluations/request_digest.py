"""Computes the key of a recorded reply: a request digest that excludes library-generated text."""

import hashlib
import json
import re
from typing import Any

from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.schemas import normalize_schema

DIGEST_LENGTH = 32
MAX_INLINED_SCHEMA_COUNT = 200
"""References can form a cycle, so only this many subschemas of one tool are canonicalized."""

_SUBSCHEMA_KEYWORDS = ("items", "additionalProperties")
_SUBSCHEMA_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
# One of pydantic's own errors. The text of value_error and assertion_error is the author's.
_VALIDATION_ERROR = re.compile(
    r"^  [^\n]*? \[type=(?!value_error|assertion_error)(\w+)[,\]][^\n]*\n"
    r" +[^\n]*?https://errors\.pydantic\.dev/\S+",
    re.MULTILINE,
)
_DOCUMENTATION_LINE = re.compile(r"\n +For further information visit https://errors\.pydantic\S+")


def compute_request_digest(messages: list[JsonObject], tools: list[JsonObject]) -> str:
    """Hash the parts of a request that the user, the model and the server's author wrote.

    The digest omits the ids of calls, which an endpoint generates at random. It also omits what
    depends on pydantic's version: the form of a schema, and the text of a validation error.

    Args:
        messages: The conversation, in the Chat Completions format.
        tools: The functions that the model may call.

    Returns:
        `DIGEST_LENGTH` hexadecimal digits.
    """
    conversation = [_canonicalize_message(message) for message in messages]
    functions = []
    for tool in tools:
        function = tool["function"]
        parameters = _SchemaCanonicalizer(function.get("parameters", {})).convert_root()
        functions.append(function | {"parameters": parameters})
    text = json.dumps([conversation, functions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _canonicalize_message(message: JsonObject) -> list[Any]:
    content = message.get("content") or ""
    if message["role"] == "tool" and isinstance(content, str) and content.startswith("Error"):
        content = _DOCUMENTATION_LINE.sub("", _VALIDATION_ERROR.sub(r"  \1", content))
    calls = [
        [call["function"]["name"], call["function"]["arguments"]]
        for call in message.get("tool_calls") or []
    ]
    return [message["role"], content, calls]


class _SchemaCanonicalizer:
    """Converts equivalent forms of a tool's JSON Schema to one value."""

    def __init__(self, root_schema: JsonObject) -> None:
        self._root_schema = root_schema
        self._schema_count = 0

    def convert_root(self) -> Any:
        schema = self._convert_schema(self._root_schema, name="")
        schema.pop("$schema", None)
        # The SDK derives this title from the Python function's name.
        if str(schema.get("title")).endswith("Arguments"):
            del schema["title"]
        definitions = schema.pop("$defs", None)
        if '"$ref"' in json.dumps(schema):
            schema["$defs"] = definitions
        return schema

    def _convert_schema(self, raw_schema: Any, name: str) -> Any:
        self._schema_count += 1
        if not isinstance(raw_schema, dict) or self._schema_count > MAX_INLINED_SCHEMA_COUNT:
            return raw_schema
        schema, is_nullable = normalize_schema(raw_schema, self._root_schema)
        if is_nullable:
            schema["nullable"] = True
        if _normalize_name(str(schema.get("title"))) == _normalize_name(
            name
        ):  # pydantic generated it.
            schema.pop("title", None)
        if "const" in schema and schema.get("enum", [schema["const"]]) == [schema["const"]]:
            schema["enum"] = [schema.pop("const")]
        if schema.get("additionalProperties") in (True, {}):
            del schema["additionalProperties"]
        if isinstance(schema.get("required"), list):
            schema["required"] = sorted(schema["required"], key=str)
            if not schema["required"]:
                del schema["required"]
        if isinstance(schema.get("properties"), dict):
            # The author chose the order of the parameters, so it stays in the digest.
            schema["properties"] = [
                [key, self._convert_schema(value, key)]
                for key, value in schema["properties"].items()
            ]
        for keyword in _SUBSCHEMA_KEYWORDS:
            if keyword in schema:
                schema[keyword] = self._convert_schema(schema[keyword], name)
        for keyword in _SUBSCHEMA_LIST_KEYWORDS:
            if isinstance(schema.get(keyword), list):
                schema[keyword] = [self._convert_schema(branch, name) for branch in schema[keyword]]
        return schema


def _normalize_name(name: str) -> str:
    return re.sub(r"[\s_]", "", name).casefold()
