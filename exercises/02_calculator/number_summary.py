"""Make `summarize` return structured content that a program can use, instead of a sentence.

- The structured content must have exactly three fields. `count` is the length of the list, `mean`
  is the average of the numbers, and `largest` is their maximum. The numbers can be negative.
- Do not round the values.
- The tool's output schema must declare exactly these three fields, each with a numeric type.
- An empty list has no summary. For an empty list, report a tool error with a message.

You can assume the following:

- The list has at most 2,000 numbers.
- Each number is 0, or has an absolute value from 1e-150 to 1e150.
- The checks accept ordinary floating-point error in the result.

The checks cannot grade the wording of the error message. They detect only a few generic messages,
such as "Invalid input". A good message gives the real reason, because a model reads the message.

To check your answer, run its notebook cell, or call kit.check("number_summary").
"""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("statistics")


@server.tool()
def summarize(numbers: list[float]) -> str:
    """Summarize a list of numbers."""
    return f"{len(numbers)} numbers, with a mean of {sum(numbers) / len(numbers)}"


if __name__ == "__main__":
    server.run()
