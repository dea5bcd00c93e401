"""Add a tool, `percent_change`, that returns the change from `old` to `new` as a percentage.

- Declare exactly two parameters, `old` and `new`, both as required numbers. Each number can be
  negative or fractional.
- Return the percentage as a number, relative to `old` and without rounding. The change from 80 to
  100 is 25.0, and the change from 100 to 80 is -20.0.
- An increase is always positive, and a decrease is always negative. The change from -50 to -25 is
  50.0, and the change from -50 to -75 is -50.0.
- If `old` is 0, no percentage exists for any value of `new`. In that case, report a tool error with
  a message.

You can assume the following:

- Each number is 0, or has an absolute value from 1e-150 to 1e150.
- The checks accept ordinary floating-point error in the result.

The checks cannot grade the wording of the error message. They detect only a few generic messages,
such as "Invalid input". A good message gives the real reason, because a model reads the message.

To check your answer, run its notebook cell, or call kit.check("percent_change").
"""

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("percentages")

# Write the tool here.


if __name__ == "__main__":
    server.run()
