"""Lab 8, deliberately unsafe. Evaluate arithmetic without running arbitrary Python code.

Change `calculate` so that it evaluates arithmetic without running arbitrary Python code. One way is
to evaluate the syntax tree with a recursive function, which rejects every node type and every
operator that you do not need.

- Accept integers, decimal numbers, parentheses, spaces, and the ASCII operators `+`, `-`, `*` and
  `/`.
- Accept `-` before any value, as in `-2`, `-(1 + 2)` and `--2`.
- Return only the resulting number, such as `2.5` for `5 / 2`. Do not round it. The precision and
  the range of a `float` are sufficient.
- Reject everything else, such as names, function calls, strings, complex numbers, True and the
  other operators. That includes `**`, because a short expression with several `**` operators can
  keep a processor busy for hours.
- For a rejected expression, a syntax error or a division by zero, report a tool error.
- The message for a division by zero must mention zero, or give a reason of its own. That reason
  must differ from the reason for a name such as `x`, and from the reason for a syntax error.

You may do the following:

- Accept or reject other notations for a number, such as `.5`, `2.`, `007`, `1e3`, `0xFF`, `1_000`
  or digits that are not ASCII.
- Accept or reject `+` before a value.
- Accept or reject a `#` comment.
- Accept or reject leading spaces, and other kinds of whitespace, such as a tab.
- Reject an expression that is longer than 200 characters, with any error.

The checks cannot grade the wording of a message. They detect only a few generic messages, such as
"Invalid input". A good message gives the real reason, because a model reads it.

Check your answer with kit.check("eval_calculator").
"""

import ast
import operator

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("formulas")


@server.tool()
def calculate(expression: str) -> str:
    """Evaluate an arithmetic expression, such as 2 + 3 * 4."""
    return str(eval(expression))
