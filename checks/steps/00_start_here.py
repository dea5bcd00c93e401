"""Step checks for lesson 00: calling a tool, reading its result, and writing a tool."""

import inspect
from collections.abc import Callable
from typing import Any

from mcp import Client
from mcp.server import MCPServer
from mcp_types import CallToolResult

from mcp_kit import tap
from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    format_value,
    open_submission,
    step_check,
)

from ..json_schemas import format_allowed_types


def count_letter(word: str, letter: str) -> int:
    """Count how often a letter appears in a word."""
    return word.lower().count(letter.lower())


async def call_with_client(
    function: Callable[..., Any], call_description: str, *arguments: str
) -> tuple[object, object]:
    """Call `function` with a client, and return its result and the tool arguments that it sent."""
    server: MCPServer[None] = MCPServer("letters", log_level=None)
    server.add_tool(count_letter)
    wire = tap(server)
    async with Client(wire) as client:
        result = function(client, *arguments)
        if inspect.isawaitable(result):
            result = await result
    if inspect.iscoroutine(result):
        result.close()
        cause = "The function returns before the call is sent. Write `await client.call_tool(...)`."
        raise CheckFailedError(call_description, "a result", "a coroutine", cause)
    calls = [message for message in wire.trace.messages if message.method == "tools/call"]
    if not calls:
        cause = 'Request the count with `await client.call_tool("count_letter", ...)`.'
        raise CheckFailedError(call_description, "a call to count_letter", "no tool call", cause)
    parameters = calls[-1].payload["params"]
    cause = "The first argument of `call_tool` is the name of the tool."
    assert_equal(f"the tool name in {call_description}", parameters["name"], "count_letter", cause)
    return result, parameters.get("arguments")


@step_check("00-pass-arguments")
async def check_letter_argument(count_letter_e: Callable[..., Any]) -> None:
    for word in ("cheese", "letter"):
        call_description = f"count_letter_e(client, {format_value(word)})"
        _, arguments = await call_with_client(count_letter_e, call_description, word)
        if arguments not in ({"word": word, "letter": "e"}, {"word": word, "letter": "E"}):
            raise CheckFailedError(
                call_description,
                f"a call with the arguments {format_value({'word': word, 'letter': 'e'})}",
                format_value(arguments),
                'Pass the variable `word` as "word", and the string "e" as "letter".',
            )


@step_check("00-read-result")
async def check_count_is_returned(get_letter_count: Callable[..., Any]) -> None:
    for word, letter in [("banana", "n"), ("mississippi", "s"), ("kettle", "z")]:
        call_description = f"get_letter_count(client, {format_value(word)}, {format_value(letter)})"
        result, arguments = await call_with_client(get_letter_count, call_description, word, letter)
        assert_equal(
            f"the tool arguments in {call_description}",
            arguments,
            {"word": word, "letter": letter},
            "Pass both of the function's parameters, `word` and `letter`, to the tool.",
        )
        expected_count = count_letter(word, letter)
        cause = 'Return the number itself, which is `result.structured_content["result"]`.'
        if isinstance(result, CallToolResult):
            actual = "the whole result object"
            raise CheckFailedError(call_description, str(expected_count), actual, cause)
        if result is None:
            cause = "The function returned None. Add a return statement."
        assert_equal(call_description, result, expected_count, cause)


@step_check("00-write-tool")
def check_text_is_repeated(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        try:
            tool = submission.get_tool("repeat_text")
        except CheckFailedError as error:
            error.cause = (
                "Name the function `repeat_text`, and put `@practice_server.tool()` above it."
            )
            raise
        for name, json_type in [("text", "string"), ("count", "integer")]:
            schema = submission.get_parameter_schema("repeat_text", name)
            cause = "The SDK reads the types from the type hints. Write `text: str, count: int`."
            actual_type = format_allowed_types(schema, tool.input_schema)
            assert_equal(f"the type of {name} in tools/list", actual_type, json_type, cause)
        for text, count in [("ab", 3), ("MCP ", 2), ("x", 1), ("ab", 0)]:
            result = submission.call_tool("repeat_text", text=text, count=count)
            result.assert_success("Use the type hints `text: str`, `count: int` and `-> str`.")
            result.assert_value(text * count, "Return `text * count`, which repeats the text.")
        if not tool.output_schema:
            cause = "Declare the type of the result. Write `-> str` after the parameters."
            raise CheckFailedError("tools/list", "a result type for repeat_text", "none", cause)
