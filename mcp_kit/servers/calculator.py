"""The complete calculator server of lesson 02. Each arithmetic error is a tool error."""

import math
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

server: MCPServer[None] = MCPServer("calculator", version="1.0.0", log_level="WARNING")
register_tool = server.tool(annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))

OVERFLOW_MESSAGE = "The result is too large: numbers here go up to about 1.8e308."


def _create_number_field(description: str) -> object:
    return Field(description=description, allow_inf_nan=False)


def _require_finite(result: float) -> float:
    """Raise `ToolError` on overflow, because JSON cannot represent infinity."""
    if not math.isfinite(result):
        raise ToolError(OVERFLOW_MESSAGE)
    return result


@register_tool
def add(
    a: Annotated[float, _create_number_field("The first number")],
    b: Annotated[float, _create_number_field("The number to add to it")],
) -> float:
    """Add two numbers."""
    return _require_finite(a + b)


@register_tool
def subtract(
    a: Annotated[float, _create_number_field("The number to start from")],
    b: Annotated[float, _create_number_field("The number to take away")],
) -> float:
    """Subtract b from a."""
    return _require_finite(a - b)


@register_tool
def multiply(
    a: Annotated[float, _create_number_field("The first number")],
    b: Annotated[float, _create_number_field("The number to multiply it by")],
) -> float:
    """Multiply two numbers."""
    return _require_finite(a * b)


@register_tool
def divide(
    a: Annotated[float, _create_number_field("The number to divide")],
    b: Annotated[float, _create_number_field("The number to divide by; not zero")],
) -> float:
    """Divide a by b."""
    if b == 0:
        raise ToolError("Cannot divide by zero. Use a value of b that is not 0.")
    return _require_finite(a / b)


@register_tool
def power(
    base: Annotated[float, _create_number_field("The number to raise")],
    exponent: Annotated[float, _create_number_field("The power to raise it to")],
) -> float:
    """Raise base to the power of exponent."""
    if base == 0 and exponent < 0:
        raise ToolError("Zero to a negative power would divide by zero.")
    if base < 0 and not exponent.is_integer():
        raise ToolError(
            "A negative base to a fractional power is a complex number, not a real one."
        )
    try:
        return math.pow(base, exponent)
    except OverflowError:
        raise ToolError(OVERFLOW_MESSAGE) from None


@register_tool
def square_root(
    number: Annotated[float, _create_number_field("Zero or a positive number")],
) -> float:
    """Find the square root of a number."""
    if number < 0:
        raise ToolError("A negative number has no real square root.")
    return math.sqrt(number)


if __name__ == "__main__":
    from mcp_kit.servers.command_line import run_command_line

    run_command_line(server)
