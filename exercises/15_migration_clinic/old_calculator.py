"""This calculator was written for version 1 of the SDK. Port it to version 2.

The server must keep this behavior over stdio:

- It sends clients the same instructions text as before.
- `divide`, `square_root` and `total` return the same numbers as before, without rounding.
- For a zero divisor or the square root of a negative number, the result is a tool error. The two
  errors have different messages.
- The only argument of `total` is `numbers`. After it adds each number, the tool reports progress.
  The progress value is the count of numbers added so far, and the progress total is the length of
  the list.
- The server has the resources `constants://pi` and `constants://e`.

Also fix two bugs that the old server had:

- Reading any other constant must fail with the protocol error -32602. Lesson 05 shows the exception
  that a resource raises for this purpose.
- The server must write only protocol messages to stdout.

You may calculate a square root with `** 0.5`, although the last digit can then differ.

You can assume the following:

- A list has at most 100 numbers.
- Every number and every result is 0, or has an absolute value between `1e-305` and `1e305`.

The checks cannot grade the wording of the error messages. They detect only a few generic messages,
such as "Invalid input". A model reads each message, so a good message gives the real reason, as the
original messages do.

Check your answer with kit.check("old_calculator").
"""

import math

from mcp import McpError
from mcp.server.fastmcp import FastMCP
from mcp.types import INVALID_PARAMS, ErrorData

CONSTANTS = {"pi": math.pi, "e": math.e}

mcp = FastMCP("calculator", "Use these tools for any sum that must be exact.", port=8050)


@mcp.tool()
def divide(a: float, b: float) -> float:
    """Divide a by b."""
    if b == 0:
        raise ValueError("Cannot divide by zero.")
    return a / b


@mcp.tool()
def square_root(number: float) -> float:
    """Find the square root of a number."""
    if number < 0:
        raise McpError(ErrorData(code=INVALID_PARAMS, message="Give a number that is 0 or more."))
    return math.sqrt(number)


@mcp.tool()
async def total(numbers: list[float]) -> float:
    """Add up a list of numbers."""
    ctx = mcp.get_context()
    result = 0.0
    for done, number in enumerate(numbers, 1):
        result += number
        await ctx.report_progress(done, len(numbers))
    return result


@mcp.resource("constants://{name}")
def constant(name: str) -> str:
    """The value of a mathematical constant."""
    if name not in CONSTANTS:
        raise ValueError(f"There is no constant called {name}.")
    return str(CONSTANTS[name])


if __name__ == "__main__":
    print("Calculator server is running", flush=True)
    mcp.run(transport="stdio")
