"""The server of `catch_the_bugs`, and the bugs that the learner's tests must detect.

A bug changes only the responses that its description names. A test therefore cannot detect it
through an unrelated difference, such as the wording of another error.
"""

import copy
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, NamedTuple

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.tools import Tool
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    CallToolResult,
    InputRequiredResult,
    TextContent,
)
from mcp_types import Tool as ToolDefinition
from pydantic import Field, TypeAdapter, ValidationError

SEAT_CAPACITY = 12
ERROR_PREFIX = "Error executing tool book"
INTEGER_ADAPTER = TypeAdapter(int)


class ToolCall(NamedTuple):
    """A call's `seats`, which is None for `seats_left`, and the number of free seats before it."""

    seats: int | None
    free_count: int


class Response(Enum):
    """How a bug changes the response to a call."""

    UNCHANGED = auto()
    SUCCESS = auto()
    ERROR_TEXT_AS_SUCCESS = auto()
    PROTOCOL_ERROR = auto()


@dataclass(frozen=True)
class Bug:
    """A defect in the server.

    Attributes:
        description: Completes the phrase "a server that".
        cause: The hint for a test suite that does not detect the bug.
        is_affected: Whether the bug affects a call.
        response: The change to the response, or a function that returns the text of a tool error.
        compute_free_count: Returns the number of free seats after the call, if that is incorrect.
        compute_result: Returns the number in the call's result, if that is incorrect.
        modify_schema: Modifies the input schema of `book` in `tools/list`.
    """

    description: str
    cause: str
    is_affected: Callable[[ToolCall], bool] = lambda call: False
    response: Response | Callable[[ToolCall], str] = Response.UNCHANGED
    compute_free_count: Callable[[ToolCall], int] | None = None
    compute_result: Callable[[ToolCall], int] | None = None
    modify_schema: Callable[[dict[str, Any]], object] | None = None


def is_valid_booking(call: ToolCall) -> bool:
    """Return whether the correct server books the seats of `call`."""
    return call.seats is not None and 0 < call.seats <= call.free_count


def is_overbooking(call: ToolCall) -> bool:
    """Return whether `call` requests more seats than are left."""
    return call.seats is not None and call.seats > max(call.free_count, 0)


def is_negative_booking(call: ToolCall) -> bool:
    """Return whether `call` requests a negative number of seats."""
    return call.seats is not None and call.seats < 0


def subtract_seats(call: ToolCall) -> int:
    """Return the number of free seats after the booking, even if it is invalid."""
    return call.free_count - (call.seats or 0)


def format_seats_error(seat_count: int | None) -> str:
    """Format the correct server's error for `seat_count` free seats."""
    return f"{ERROR_PREFIX}: Only {seat_count} seats are left."


def remove_description(schema: dict[str, Any]) -> Any:
    """Remove the description of `seats` from `schema`, and return it."""
    return schema["properties"]["seats"].pop("description")


BOOKING_BUGS = [
    Bug(
        "returns the correct number from a booking, but does not store it",
        "After a booking, call `seats_left` and assert that the number has changed.",
        is_valid_booking,
        compute_free_count=lambda call: call.free_count,
    ),
    Bug(
        "rejects a booking for the last seat",
        "Test the limit: book exactly as many seats as are left.",
        lambda call: is_valid_booking(call) and call.seats == call.free_count,
        lambda call: format_seats_error(call.free_count),
        lambda call: call.free_count,
    ),
    Bug(
        "stores each booking, but always returns 12 from `seats_left`",
        "Assert the number that `seats_left` returns after a successful booking.",
        lambda call: call.seats is None and call.free_count != SEAT_CAPACITY,
        compute_result=lambda call: SEAT_CAPACITY,
    ),
    Bug(
        "adds the booked seats to the number that `seats_left` returns",
        "A different number is not enough. Assert the exact number after a booking.",
        lambda call: call.seats is None and call.free_count != SEAT_CAPACITY,
        compute_result=lambda call: 2 * SEAT_CAPACITY - call.free_count,
    ),
]
VALIDATION_BUGS = [
    Bug(
        "returns its error message as a successful result",
        "The text is correct, but the result is not an error. Assert that `is_error` is true.",
        is_overbooking,
        Response.ERROR_TEXT_AS_SUCCESS,
    ),
    Bug(
        "raises ValueError for too many seats",
        "That is also a tool error, but it has no reason. Assert that the text has the number.",
        is_overbooking,
        lambda call: ERROR_PREFIX,
    ),
    Bug(
        "rejects a booking for too many seats, but books one seat",
        "After a rejected booking, call `seats_left` and assert that the number is unchanged.",
        is_overbooking,
        compute_free_count=lambda call: call.free_count - 1,
    ),
    Bug(
        "rejects a booking for too many seats, but adds one free seat",
        "After a rejected booking, assert that `seats_left` returns exactly the same number.",
        is_overbooking,
        compute_free_count=lambda call: call.free_count + 1,
    ),
    Bug(
        "accepts a booking for 0 seats",
        "Test the limit: assert that booking 0 seats fails.",
        lambda call: call.seats == 0,
        Response.SUCCESS,
    ),
    Bug(
        "accepts a booking for a negative number of seats",
        "Assert that booking a negative number of seats fails.",
        is_negative_booking,
        Response.SUCCESS,
        subtract_seats,
    ),
    Bug(
        "returns the error message for a negative number of seats as a successful result",
        "The number of free seats is unchanged, so assert that `is_error` is true.",
        is_negative_booking,
        Response.ERROR_TEXT_AS_SUCCESS,
    ),
    Bug(
        "returns the error message for 0 seats as a successful result",
        "The text is correct, so assert that `is_error` is true for 0 seats too.",
        lambda call: call.seats == 0,
        Response.ERROR_TEXT_AS_SUCCESS,
    ),
    Bug(
        "accepts a booking for one seat more than are left",
        "Test the limit: assert that booking exactly one seat too many fails.",
        lambda call: call.seats == call.free_count + 1,
        Response.SUCCESS,
        subtract_seats,
    ),
    Bug(
        "always reports in its error that 12 seats are left",
        "Book some seats, then book too many, and assert that the error has the new number. "
        'Note that "12" contains "1" and "2".',
        lambda call: is_overbooking(call) and call.free_count != SEAT_CAPACITY,
        lambda call: format_seats_error(SEAT_CAPACITY),
    ),
    Bug(
        'returns only "Not enough seats are left." as its error',
        "Assert that the error's text contains the exact number of seats that are left.",
        is_overbooking,
        lambda call: f"{ERROR_PREFIX}: Not enough seats are left.",
    ),
    Bug(
        "puts the requested number of seats in its error, instead of the number that is left",
        "Any number is not enough. Assert that the text has the number of seats that are left.",
        is_overbooking,
        lambda call: format_seats_error(call.seats),
    ),
    Bug(
        "accepts any booking for at most 12 seats, however many are left",
        "Book some seats, and then book more than are left but no more than 12.",
        lambda call: is_overbooking(call) and (call.seats or 0) <= SEAT_CAPACITY,
        Response.SUCCESS,
        subtract_seats,
    ),
    Bug(
        "responds to a booking for too many seats with a protocol error",
        "The task requires a tool error. Do not catch MCPError in a test.",
        is_overbooking,
        Response.PROTOCOL_ERROR,
    ),
    Bug(
        "responds to a booking for 0 seats with a protocol error",
        "The task requires a tool error. Do not catch MCPError in a test.",
        lambda call: call.seats == 0,
        Response.PROTOCOL_ERROR,
    ),
    Bug(
        "responds to a booking for a negative number of seats with a protocol error",
        "The task requires a tool error. Do not catch MCPError in a test.",
        is_negative_booking,
        Response.PROTOCOL_ERROR,
    ),
    Bug(
        "rejects a booking for too many seats, but resets the number of free seats to 12",
        "Book some seats, then book too many, and assert that `seats_left` is unchanged.",
        lambda call: is_overbooking(call) and call.free_count != SEAT_CAPACITY,
        compute_free_count=lambda call: SEAT_CAPACITY,
    ),
]
SCHEMA_BUGS = [
    Bug(
        "has no description for the parameter `seats`",
        "No tool call shows this bug. Read the tool's `input_schema` from `list_tools`.",
        modify_schema=remove_description,
    ),
    Bug(
        "has the description at the top level of the schema, instead of in `seats`",
        'Read the description from `input_schema["properties"]["seats"]`.',
        modify_schema=lambda schema: schema.update(description=remove_description(schema)),
    ),
]
NO_BUG = Bug("is correct", "")

_current_server: ContextVar["BoxOfficeServer"] = ContextVar("current_server")


async def get_free_count() -> int:
    """Count the free seats."""
    return _current_server.get().free_count


async def book(seats: Annotated[int, Field(gt=0, description="How many seats to book")]) -> int:
    """Book some seats, and return the number left."""
    server = _current_server.get()
    if seats > server.free_count:
        raise ToolError(f"Only {server.free_count} seats are left.")
    server.free_count -= seats
    return server.free_count


# Building a tool's schemas takes longer than most tests, so all servers share these objects.
TOOLS = [Tool.from_function(get_free_count, name="seats_left"), Tool.from_function(book)]


def create_count_result(seat_count: int, text: str | None = None) -> CallToolResult:
    """Create a successful result, as the SDK does for a tool that returns `seat_count`."""
    content = TextContent(text=text or str(seat_count))
    return CallToolResult(content=[content], structured_content={"result": seat_count})


def parse_seats(arguments: dict[str, Any]) -> int | None:
    """Convert `seats` as the SDK does, which also accepts 2.0 and "2". Return None if invalid."""
    try:
        return INTEGER_ADAPTER.validate_python(arguments.get("seats"))
    except ValidationError:
        return None


class BoxOfficeServer(MCPServer[None]):
    """The exercise's server, with one bug or with `NO_BUG`.

    Args:
        bug: The defect.
        received_calls: A list to which the server appends each call.
        max_call_count: The number of calls after which each call fails, or None for no limit.
    """

    def __init__(
        self, bug: Bug, received_calls: list[ToolCall], max_call_count: int | None = None
    ) -> None:
        super().__init__("box office", tools=TOOLS, log_level="ERROR")
        self.free_count = SEAT_CAPACITY
        self._bug = bug
        self._received_calls = received_calls
        self._max_call_count = max_call_count

    async def list_tools(self) -> list[ToolDefinition]:
        """List the tools, with the bug's change to the schema of `book`."""
        tools = await super().list_tools()
        if self._bug.modify_schema:
            tools = copy.deepcopy(tools)
            self._bug.modify_schema(tools[1].input_schema)
        return tools

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Any = None
    ) -> CallToolResult | InputRequiredResult:
        """Call a tool, and then apply the bug to the state and to the response."""
        _current_server.set(self)
        seats = parse_seats(arguments) if name == "book" else None
        if name != "seats_left" and seats is None:
            return await super().call_tool(name, arguments, context)
        if len(self._received_calls) == self._max_call_count:
            raise MCPError(INTERNAL_ERROR, f"The test exceeded {self._max_call_count} calls.")
        call = ToolCall(seats, self.free_count)
        self._received_calls.append(call)
        bug = self._bug
        if not bug.is_affected(call):
            return await super().call_tool(name, arguments, context)
        error = None
        try:
            await super().call_tool(name, arguments, context)
        except ToolError as tool_error:
            error = tool_error
        seat_count = self.free_count
        if bug.compute_free_count:
            self.free_count = bug.compute_free_count(call)
        if not isinstance(bug.response, Response):
            raise ToolError(bug.response(call))
        if bug.response is Response.PROTOCOL_ERROR:
            raise MCPError(INVALID_PARAMS, str(error))
        if bug.response is Response.ERROR_TEXT_AS_SUCCESS:
            return create_count_result(seat_count, str(error))
        if bug.response is Response.SUCCESS:
            return create_count_result(self.free_count)
        if error:
            raise error
        return create_count_result(bug.compute_result(call) if bug.compute_result else seat_count)
