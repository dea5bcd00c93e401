"""Lab 8, repaired. The tool parses the expression and evaluates a few types of node."""

import ast
import operator

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("formulas")

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


def evaluate_node(node):
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        return float(node.value)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return -evaluate_node(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in OPERATORS:
        return OPERATORS[type(node.op)](evaluate_node(node.left), evaluate_node(node.right))
    raise ToolError("Use only numbers, parentheses and + - * /.")


@server.tool()
def calculate(expression: str) -> str:
    """Evaluate an arithmetic expression, such as 2 + 3 * 4."""
    if len(expression) > 200:  # Deep nesting can exceed the parser's recursion limit.
        raise ToolError("Use at most 200 characters.")
    try:
        return str(evaluate_node(ast.parse(expression.strip(), mode="eval").body))
    except (SyntaxError, ValueError, ArithmeticError) as error:
        raise ToolError(f"Cannot evaluate the expression: {error}") from None
