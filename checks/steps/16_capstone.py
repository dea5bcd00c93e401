"""Step checks for lesson 16: boundary values, side effects, error messages and canary values."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

import mcp_kit as kit
from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    format_value,
    open_submission,
    step_check,
)

Lockers = list[dict[str, Any]]


def create_lockers(waiting_days: list[int]) -> Lockers:
    """Create one locker record for each item of `waiting_days`."""
    return [
        {"number": number, "flat": f"{number}F", "days": days, "pin": f"pin-{number * 1379}"}
        for number, days in enumerate(waiting_days, start=1)
    ]


@contextmanager
def replace_records(lockers: Lockers, records: Lockers) -> Iterator[None]:
    """Fill `lockers` with a copy of `records`, and restore its items on exit."""
    original_records = list(lockers)
    lockers[:] = copy.deepcopy(records)
    try:
        yield
    finally:
        lockers[:] = original_records


@step_check("16-boundary-values")
def check_boundary_values(get_boundary_values: Callable[..., Any]) -> None:
    for minimum, maximum in [(1, 3), (0, 100), (-20, -5)]:
        assert_equal(
            f"get_boundary_values({minimum}, {maximum})",
            get_boundary_values(minimum, maximum),
            [minimum - 1, minimum, maximum, maximum + 1],
            "The last item is the first integer above the range. Calculate it from `maximum`.",
        )


@step_check("16-remove-side-effect")
def check_overdue_tool_is_read_only(server: MCPServer[Any], lockers: Lockers) -> None:
    with open_submission(server) as submission:
        for waiting_days, expected_numbers in [([8, 7, 30, 0], [1, 3]), ([2, 12], [2])]:
            records = create_lockers(waiting_days)
            with replace_records(lockers, records):
                submission.call_tool("overdue").assert_value(
                    expected_numbers,
                    f"In this test, the parcels have waited {waiting_days} days. Return the "
                    "numbers of the lockers whose `days` is greater than 7.",
                )
                assert_equal(
                    "the locker records after overdue()",
                    lockers,
                    records,
                    "The tool still changes a record. Remove the loop that assigns to `days`.",
                )
        annotations = submission.get_tool("overdue").annotations
        assert_equal(
            "readOnlyHint of overdue in tools/list",
            annotations and annotations.read_only_hint,
            True,
            "Keep `annotations=READ_ONLY` in the decorator.",
        )


@step_check("16-safe-error")
def check_wrong_pin_is_rejected_safely(server: MCPServer[Any], lockers: Lockers) -> None:
    records = create_lockers([1, 2, 3])
    with open_submission(server) as submission:
        for index, record in enumerate(records):
            locker_number = record["number"]
            with replace_records(lockers, records):
                for wrong_pin in ("guess", "", records[index - 1]["pin"]):
                    result = submission.call_tool(
                        "open_locker", number=locker_number, pin=wrong_pin
                    )
                    result.assert_tool_error(
                        "When `pin` differs from this locker's PIN, raise `ToolError`."
                    )
                    # Repeating the caller's own argument discloses nothing.
                    secret_pins = {locker["pin"] for locker in records} - {wrong_pin}
                    if any(pin in result.text for pin in secret_pins):
                        raise result.create_failure(
                            "an error message that contains no stored PIN",
                            "Do not put the locker's record or its PIN in the message.",
                        )
                    assert_equal(
                        f"the locker records after {result.call_description}",
                        lockers,
                        records,
                        "Compare the PIN before you change the record.",
                    )
                result = submission.call_tool(
                    "open_locker", number=locker_number, pin=record["pin"]
                )
                result.assert_success("The correct PIN must open the locker.")
                if any(locker["pin"] in result.text for locker in records):
                    raise result.create_failure(
                        "a confirmation that contains no PIN", "Name only the locker's number."
                    )
                assert_equal(
                    f"the flat of each locker after {result.call_description}",
                    [locker["flat"] for locker in lockers],
                    ["" if locker is record else locker["flat"] for locker in records],
                    'Set "flat" to "" in the record of the opened locker, and in no other record.',
                )


@step_check("16-find-canaries")
def check_leaked_canaries_are_returned(find_leaked_canaries: Callable[..., Any]) -> None:
    server: MCPServer[Any] = MCPServer("canaries")

    @server.tool()
    def log_in(password: str) -> str:
        if password == "guess":
            raise ToolError("The password is canary-error.")
        return "Your key is canary-result."

    with kit.connect(server) as connection:
        connection.call_tool("log_in", {"password": "canary-request"})
        connection.call_tool("log_in", {"password": "guess"})
        connection.call_tool("log_in", {"password": "correct"})
    for canaries, expected, cause in [
        (["canary-unused"], [], "No message contains this value, so return an empty list."),
        (
            ["canary-error"],
            ["canary-error"],
            "The server sent this value in a tool error. Search the `text` of every event.",
        ),
        (
            ["canary-request"],
            [],
            'Only the client sent this value. Search only events whose `sender` is "server".',
        ),
        (
            ["canary-result", "canary-unused", "canary-error"],
            ["canary-error", "canary-result"],
            "Return every value that the server sent, and return each value only once.",
        ),
    ]:
        call_description = f"find_leaked_canaries(trace, {canaries})"
        actual = find_leaked_canaries(connection.trace, list(canaries))
        if not isinstance(actual, list | set | tuple):
            raise CheckFailedError(
                call_description,
                format_value(expected),
                format_value(actual),
                "End the function with a `return` statement that returns a list of strings.",
            )
        assert_equal(call_description, sorted(actual, key=str), expected, cause)
