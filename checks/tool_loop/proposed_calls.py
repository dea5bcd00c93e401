"""A model's tool calls, a server that handles them, and the assertions of two exercises."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from mcp import MCPError
from mcp_types import (
    INVALID_PARAMS,
    CallToolRequestParams,
    CallToolResult,
    TextContent,
    Tool,
    ToolAnnotations,
)

from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    format_value,
)

from ..recording_server import RecordingServer, create_text_result

# This count exceeds the limits at which code usually truncates a list.
MANY_ITEMS_COUNT = 110
MAX_LISTED_CALL_COUNT = 4


@dataclass(frozen=True)
class ProposedCall:
    """A call that the model proposes, with the server's response to it.

    Attributes:
        arguments: The text that the model writes.
        invalid_cause: Why the call must not be sent, or "" if its arguments are valid.
        is_approved: The user's decision, in ask_first.
    """

    name: str
    outcome: CallToolResult | MCPError
    arguments: str = "{}"
    invalid_cause: str = ""
    is_approved: bool = True

    @property
    def is_error(self) -> bool:
        """Whether the response is a tool error or a protocol error."""
        return isinstance(self.outcome, MCPError) or self.outcome.is_error

    @property
    def texts(self) -> list[str]:
        """The text of each text block in the result."""
        blocks = [] if isinstance(self.outcome, MCPError) else self.outcome.content
        return [block.text for block in blocks if isinstance(block, TextContent)]


def propose_renewal(book: str, is_approved: bool = True) -> ProposedCall:
    """Create a call that succeeds with one text block."""
    result = CallToolResult(content=[TextContent(text=f"Renewed {book}")])
    return ProposedCall(f"renew_{book}", result, json.dumps({"book": book}), "", is_approved)


# Other SDKs do not add "Error" to the text, so only `is_error` marks this failure.
TOOL_ERROR_CALL = ProposedCall(
    "reserve", CallToolResult(content=[TextContent(text="Shelf 4")], is_error=True)
)
PROTOCOL_ERROR_CALL = ProposedCall("pay_fine", MCPError(INVALID_PARAMS, "Unknown tool: pay_fine"))


# Both the arguments and the outcome differ between these calls of one tool.
SAME_TOOL_CALLS = [
    ProposedCall("find", create_text_result(text, is_error), json.dumps({"book": book}))
    for book, text, is_error in [
        ("Atlas", "Atlas is on shelf 1.", False),
        ("Cookbook", "Cookbook is lost.", True),
        ("Dictionary", "Dictionary is on shelf 3.", False),
    ]
]


@dataclass
class ProposedCallServer(RecordingServer):
    """A server whose outcome depends on the arguments of a call, as well as on its name."""

    valid_calls: list[ProposedCall] = field(default_factory=list)

    async def _call_tool(self, context: object, params: CallToolRequestParams) -> CallToolResult:
        for call in self.valid_calls:
            if call.name == params.name and json.loads(call.arguments) == (params.arguments or {}):
                self.outcomes[call.name] = call.outcome
        return await super()._call_tool(context, params)


def create_server(calls: Sequence[ProposedCall]) -> RecordingServer:
    """Create a server with the tool of each call. Tools at odd indexes are read-only."""
    server = ProposedCallServer(
        {call.name: call.outcome for call in calls},
        valid_calls=[call for call in calls if not call.invalid_cause],
    )
    for index, name in enumerate(server.outcomes):
        hints = ToolAnnotations(read_only_hint=index % 2 == 1, destructive_hint=index % 2 == 0)
        schema = {"type": "object", "properties": {"book": {"type": "string"}}}
        tool = Tool(name=name, description=f"Run {name}.", input_schema=schema, annotations=hints)
        server.tools.append(tool)
    return server


def format_received_calls(calls: Sequence[tuple[str, object]]) -> list[str]:
    """Format (name, arguments) pairs for a comparison that ignores their order."""
    return sorted(f"{name}({json.dumps(arguments, sort_keys=True)})" for name, arguments in calls)


def assert_calls_equal(
    description: str, actual: Sequence[tuple[str, object]], calls: list[ProposedCall], cause: str
) -> None:
    """Assert that `actual` has the name and the parsed arguments of each call, in any order."""
    expected = [(call.name, json.loads(call.arguments)) for call in calls]
    if len(actual) != len(expected) and len(expected) > MAX_LISTED_CALL_COUNT:
        raise CheckFailedError(description, f"{len(expected)} calls", f"{len(actual)} calls", cause)
    assert_equal(description, format_received_calls(actual), format_received_calls(expected), cause)


def assert_prefix(description: str, text: str, prefix: str, is_expected: bool, cause: str) -> None:
    """Assert whether a tool message starts with `prefix`."""
    if text.startswith(prefix) != is_expected:
        expected = f'a text that {"starts" if is_expected else "does not start"} with "{prefix}"'
        raise CheckFailedError(description, expected, format_value(text), cause)


def assert_no_other_result(
    description: str, text: str, call: ProposedCall, calls: list[ProposedCall]
) -> None:
    """Assert that the tool message of `call` does not have the result of another renewal."""
    for other_call in calls:
        is_other_renewal = other_call.name != call.name and other_call.name.startswith("renew_")
        if is_other_renewal and other_call.texts[0] in text:
            cause = "This is the result of another call. Build a new text for each call."
            raise CheckFailedError(
                description, f"only the result of {call.name}", format_value(text), cause
            )
