"""Converts MCP tools to Chat Completions functions, whose names and schemas are more restricted."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mcp_types import Tool

from mcp_kit.protocol.apps import is_tool_visible
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list, parse_json
from mcp_kit.protocol.schemas import normalize_schema
from mcp_kit.text import truncate_text

MAX_ARGUMENTS_EXCERPT_LENGTH = 200
MAX_FUNCTION_COUNT = 128
MAX_FUNCTION_NAME_LENGTH = 64
FUNCTION_NAME_PATTERN = re.compile(rf"[A-Za-z0-9_-]{{1,{MAX_FUNCTION_NAME_LENGTH}}}")
COMPOSITION_KEYWORDS = ("oneOf", "anyOf", "allOf")
FORBIDDEN_TOP_LEVEL_KEYWORDS = (*COMPOSITION_KEYWORDS, "enum", "not")
OVERFLOW_FUNCTION_NAME = "more_tools"
_HASH_LENGTH = 8
# The JSON Schema keywords whose values map names to schemas, and those whose values are data.
_SCHEMA_MAP_KEYWORDS = (
    "properties",
    "patternProperties",
    "$defs",
    "definitions",
    "dependentSchemas",
)
_DATA_KEYWORDS = ("default", "const", "enum", "examples")


@dataclass(frozen=True)
class RegisteredTool:
    """A tool that the model may call.

    Attributes:
        server: The host's name for the tool's server.
        tool: The tool's entry in `tools/list`.
    """

    server: str
    tool: Tool


def is_visible_to_model(tool: Tool) -> bool:
    """Apply the visibility rule of the MCP Apps extension.

    Args:
        tool: A tool from `tools/list`.

    Returns:
        Whether `_meta.ui.visibility` is omitted, or is a list that contains "model".
    """
    return is_tool_visible(tool.meta, "model")


class ToolRegistry:
    """The tools of several servers, each under a valid and unique function name.

    App-only tools are excluded, so the model neither receives nor can call them.

    Args:
        tools_by_server: The result of each server's `tools/list`.
    """

    def __init__(self, tools_by_server: Mapping[str, Sequence[Tool]]) -> None:
        entries = []
        for server_name, tools in tools_by_server.items():
            # A call contains only a name, so a second definition must not expose an app-only tool.
            app_only_names = {tool.name for tool in tools if not is_visible_to_model(tool)}
            for tool in tools:
                if tool.name not in app_only_names:
                    entries.append(RegisteredTool(server_name, tool))

        name_counts = Counter(entry.tool.name for entry in entries)
        name_counts[OVERFLOW_FUNCTION_NAME] += 1
        self._unqualified_names = {
            name
            for name, tool_count in name_counts.items()
            if tool_count == 1 and FUNCTION_NAME_PATTERN.fullmatch(name)
        }
        self._entries: dict[str, RegisteredTool] = {}
        for index, entry in enumerate(entries):
            self._entries[self._choose_function_name(entry, index)] = entry

    def create_functions(self) -> list[JsonObject]:
        """Convert the tools for a model request.

        Returns:
            The request's `tools`. If there are more than `MAX_FUNCTION_COUNT`, the last function
            dispatches to the remaining tools by name.
        """
        functions = [_convert_tool(entry.tool, name) for name, entry in self._entries.items()]
        if len(functions) > MAX_FUNCTION_COUNT:
            overflow_index = MAX_FUNCTION_COUNT - 1
            functions[overflow_index:] = [_create_overflow_function(functions[overflow_index:])]
        return [{"type": "function", "function": function} for function in functions]

    def resolve_call(
        self, name: str, arguments_json: str | None
    ) -> tuple[RegisteredTool, JsonObject]:
        """Map a model's function call to a tool.

        Args:
            name: The function's name.
            arguments_json: The call's arguments, as JSON text.

        Returns:
            The tool and the parsed arguments.

        Raises:
            ValueError: `name` is unknown, or `arguments_json` is not a JSON object. The message
                is written for the model.
        """
        try:
            arguments = parse_json((arguments_json or "").strip() or "{}")
        except ValueError as error:
            # Later requests replace malformed arguments with {}, so only this message shows them.
            excerpt = truncate_text(arguments_json or "", MAX_ARGUMENTS_EXCERPT_LENGTH)
            raise ValueError(
                f"the arguments are not valid JSON: {error}. They were: {excerpt}"
            ) from None
        if name == OVERFLOW_FUNCTION_NAME and isinstance(arguments, dict):
            name = str(arguments.get("name"))
            arguments = arguments.get("arguments", {})
        if name not in self._entries:
            raise ValueError(f"there is no tool called {name!r}")
        if not isinstance(arguments, dict):
            raise ValueError("the arguments must be a JSON object")
        return self._entries[name], arguments

    def _choose_function_name(self, entry: RegisteredTool, index: int) -> str:
        """Return the tool's name if it is usable, or else `server__tool`, hashed if necessary."""
        if entry.tool.name in self._unqualified_names:
            return entry.tool.name
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{entry.server}__{entry.tool.name}")
        while (
            len(name) > MAX_FUNCTION_NAME_LENGTH
            or name in self._unqualified_names
            or name in self._entries
        ):
            digest = hashlib.sha256(f"{index}{name}".encode()).hexdigest()
            suffix = f"_{digest[:_HASH_LENGTH]}"
            name = name[: MAX_FUNCTION_NAME_LENGTH - len(suffix)] + suffix
        return name


def _create_overflow_function(functions: list[JsonObject]) -> JsonObject:
    properties = {"name": {"type": "string"}, "arguments": {"type": "object", "properties": {}}}
    return {
        "name": OVERFLOW_FUNCTION_NAME,
        "description": f"Call one of these further tools by name: {json.dumps(functions)}",
        "parameters": {"type": "object", "properties": properties, "required": ["name"]},
    }


def _convert_tool(tool: Tool, function_name: str) -> JsonObject:
    schema = _add_array_items(normalize_schema(tool.input_schema, tool.input_schema)[0])
    description = tool.description or tool.title or ""
    constraints = {key: schema.pop(key) for key in FORBIDDEN_TOP_LEVEL_KEYWORDS if key in schema}
    if constraints:
        # The server still enforces these, so the description states them.
        description += (
            f"\nThe arguments must also satisfy this JSON Schema: {json.dumps(constraints)}"
        )
    properties: JsonObject = {}
    for keyword in COMPOSITION_KEYWORDS:
        for subschema in coerce_to_dict_list(constraints.get(keyword)):
            properties |= coerce_to_dict(normalize_schema(subschema, schema)[0].get("properties"))
    properties |= coerce_to_dict(schema.get("properties"))
    parameters = schema | {"type": "object", "properties": properties}
    return {"name": function_name, "description": description.strip(), "parameters": parameters}


def _add_array_items(schema: Any) -> Any:
    """Return a copy in which every array schema has `items`, which the API requires."""
    if isinstance(schema, list):
        return [_add_array_items(subschema) for subschema in schema]
    if not isinstance(schema, dict):
        return schema
    result: JsonObject = {}
    for keyword, value in schema.items():
        if keyword in _SCHEMA_MAP_KEYWORDS:
            subschemas = coerce_to_dict(value)
            result[keyword] = {name: _add_array_items(subschemas[name]) for name in subschemas}
        elif keyword in _DATA_KEYWORDS:
            result[keyword] = value
        else:
            result[keyword] = _add_array_items(value)
    declared_type = result.get("type")
    types = declared_type if isinstance(declared_type, list) else [declared_type]
    if "array" in types:
        return {"items": {}} | result
    return result
