"""Step checks for lesson 02: tool results, parameter descriptions and tool errors."""

import math
from collections.abc import Callable
from typing import Any

from mcp.server import MCPServer
from mcp_types import CallToolResult, TextContent

from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    format_value,
    open_submission,
    step_check,
)

from ..json_schemas import format_allowed_types


@step_check("02-detect-error")
def check_tool_error_is_detected(get_number: Callable[..., Any]) -> None:
    cause = "The condition must be true exactly when `result.is_error` is true."
    for number in (5.0, 0.0):
        result = CallToolResult(
            content=[TextContent(text=str(number))], structured_content={"result": number}
        )
        call_description = f"get_number(a successful result of {number})"
        assert_equal(call_description, get_number(result), number, cause)
    # A tool error may have structured content, and its text need not contain the word "Error".
    for structured_content in ({"result": -1.0}, None):
        result = CallToolResult(
            content=[TextContent(text="The number is too large.")],
            structured_content=structured_content,
            is_error=True,
        )
        call_description = f"get_number(a tool error with structured_content={structured_content})"
        assert_equal(call_description, get_number(result), None, cause)


@step_check("02-describe-parameters")
def check_parameters_are_described(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        descriptions = set()
        for name, json_type, type_hint in [
            ("number", "number", "float"),
            ("digits", "integer", "int"),
        ]:
            schema = submission.get_parameter_schema("round_number", name)
            description = schema.get("description", "").strip(". ")
            if not description:
                cause = (
                    f'Write `{name}: Annotated[{type_hint}, Field(description="...")]`, with your '
                    "own text. A comment or a docstring does not change the parameter's schema."
                )
                raise CheckFailedError(
                    "tools/list", f"a description of {name}", format_value(schema), cause
                )
            cause = f"Keep `{type_hint}` as the first item inside `Annotated[...]`."
            input_schema = submission.get_tool("round_number").input_schema
            actual_type = format_allowed_types(schema, input_schema)
            assert_equal(f"the type of {name} in tools/list", actual_type, json_type, cause)
            descriptions.add(description)
        if len(descriptions) == 1:
            raise CheckFailedError(
                "tools/list",
                "a different description for each parameter",
                f"{format_value(descriptions.pop())} for both",
                "A model uses the descriptions to distinguish the parameters.",
            )
        for number, digits in [(3.14159, 2), (-27.68, 1)]:
            result = submission.call_tool("round_number", number=number, digits=digits)
            result.assert_value(round(number, digits), "Do not change the function's body.")


@step_check("02-raise-tool-error")
def check_invalid_number_returns_tool_error(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        for number in (1000, 2, 0.01):
            result = submission.call_tool("calculate_logarithm", number=number)
            result.assert_success("Every number that is greater than 0 has a logarithm.")
            result.assert_value(math.log10(number), "Return `math.log10(number)`.")
        for number in (-5, 0):
            result = submission.call_tool("calculate_logarithm", number=number)
            cause = "When `number <= 0`, raise `ToolError` with an explanation."
            try:
                result.assert_tool_error(cause)
            except CheckFailedError as error:
                if result.crash_description:  # It replaces `cause`, and does not name `ToolError`.
                    error.cause = f"{error.cause} {cause}"
                raise


@step_check("02-structured-result")
def check_duration_is_split(server: MCPServer[Any]) -> None:
    with open_submission(server) as submission:
        try:
            tool = submission.get_tool("split_duration")
        except CheckFailedError as error:
            error.cause = (
                "Name the function `split_duration`, and put `@duration_server.tool()` above it."
            )
            raise
        schema = submission.get_parameter_schema("split_duration", "total_seconds")
        cause = "`total_seconds` is an integer, so its type is `int`."
        actual_type = format_allowed_types(schema, tool.input_schema)
        assert_equal("the type of total_seconds in tools/list", actual_type, "integer", cause)
        output_schema = tool.output_schema or {}
        fields = output_schema.get("properties", {})
        assert_equal(
            "the fields of the output schema in tools/list",
            {name: format_allowed_types(field, output_schema) for name, field in fields.items()},
            {"minutes": "integer", "seconds": "integer"},
            "Define a `BaseModel` class with two `int` fields, and use it as the return type hint.",
        )
        for total_seconds in (135, 59, 3725, 0):
            result = submission.call_tool("split_duration", total_seconds=total_seconds)
            result.assert_success("Every duration of 0 seconds or more is valid.")
            result.assert_value(
                {"minutes": total_seconds // 60, "seconds": total_seconds % 60},
                "The minutes are `total_seconds // 60`, and the seconds are `total_seconds % 60`.",
            )
        if schema.get("minimum") != 0 and schema.get("exclusiveMinimum") != -1:
            raise CheckFailedError(
                "tools/list",
                "a minimum of 0 in the schema of total_seconds",
                format_value(schema),
                "Declare the constraint in the type hint: `Annotated[int, Field(ge=0)]`.",
            )
