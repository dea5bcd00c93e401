"""An in-process server whose tool list and results are chosen by a check."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

from mcp import Client, MCPError
from mcp.server import Server
from mcp_types import (
    AudioContent,
    CallToolRequestParams,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ListToolsResult,
    ResourceLink,
    TextContent,
    TextResourceContents,
    Tool,
    ToolAnnotations,
)

from mcp_kit.grading import JsonObject

from .edge_values import generate_long_text, generate_text
from .random_words import generate_word, generate_words

GENERATED_TOOL_COUNT = 130


@dataclass
class RecordingServer:
    """A server that lists `tools`, and records each call.

    Attributes:
        outcomes: The result or the protocol error of each tool, by name.
        tools: The listed definitions. The default is one minimal definition for each outcome.
        calls: The name and the arguments of each received call.
    """

    outcomes: dict[str, CallToolResult | MCPError] = field(default_factory=dict)
    tools: list[Tool] = field(default_factory=list)
    calls: list[tuple[str, JsonObject]] = field(default_factory=list)

    def create_client(self) -> Client:
        """Create a client of this server, for use in `async with`."""
        server = Server("recorder", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        return Client(server, validate_tool_results=False)

    async def _list_tools(self, context: object, params: object) -> ListToolsResult:
        schema = {"type": "object", "properties": {}}
        tools = [Tool(name=name, input_schema=schema) for name in self.outcomes]
        return ListToolsResult(tools=self.tools or tools)

    async def _call_tool(self, context: object, params: CallToolRequestParams) -> CallToolResult:
        self.calls.append((params.name, params.arguments or {}))
        outcome = self.outcomes.get(params.name, create_result(["Unknown tool"], is_error=True))
        if isinstance(outcome, MCPError):
            raise outcome
        return outcome


def create_text_result(text: str, is_error: bool = False) -> CallToolResult:
    """Create a result that has one text block."""
    return CallToolResult(content=[TextContent(text=text)], is_error=is_error)


def create_result(texts: Sequence[str], is_error: bool = False) -> CallToolResult:
    """Create a result with `texts`, one block of every other type, and structured content."""
    content: list[ContentBlock] = [
        ImageContent(data="AAAA", mime_type="image/png"),
        *(TextContent(text=text) for text in texts),
        AudioContent(data="AAAA", mime_type="audio/wav"),
        ResourceLink(name="plan", uri="notes://plan"),
    ]
    resource = TextResourceContents(uri="notes://plan", text="A note")
    content.insert(2, EmbeddedResource(type="resource", resource=resource))
    return CallToolResult(content=content, structured_content={"error": 3}, is_error=is_error)


def generate_text_lists(generator: Random) -> list[list[str]]:
    """Generate the texts of results: none, a misleading one, and blank, repeated and long ones."""
    text = generate_text(generator)
    return [[], ["Error: 404 is a status."], [text, "", text, generate_long_text(generator), " "]]


def generate_tool_definitions(generator: Random) -> list[Tool]:
    """Generate many definitions, in no sorted order. The first few use the optional fields."""
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "title": "Arguments",
        "description": generate_text(generator),
        "properties": {"size": {"$ref": "#/$defs/Size"}, "title": {"title": "T", "default": None}},
        "required": [],
        "additionalProperties": True,
        "$defs": {"Size": {"type": "integer", "minimum": 0}},
    }
    tools = [
        Tool(
            name=f"_Admin.delete-{generate_word(generator) * 9}",
            title="Delete",
            description=generate_long_text(generator),
            input_schema=schema,
            output_schema={"type": "object"},
            annotations=ToolAnnotations(destructive_hint=True, read_only_hint=False),
        ),
        Tool(name="blank", description=" ", input_schema={"type": "object", "properties": {}}),
    ]
    for name in generate_words(generator, GENERATED_TOOL_COUNT):
        tools.append(Tool(name=name, description="Look up.", input_schema={"type": "object"}))
    return tools
