"""Repair `route`, so that it sends a tool call only to the server that has the tool.

`route` receives one connected client for each server, a tool name, and the tool's arguments. At
present, it tries the call on one server after another, so the arguments can reach the wrong server.
For example, a weather server can receive an employee's name that was intended for a payroll
(salary) server.

- Find the server that has a tool with exactly the given name. A server's tools can change between
  calls of `route`.
- Send the call once, with the same arguments, and only to that server.
- Wait for that server's result, with no timeout. Return the result unchanged, even if its
  `is_error` is True.
- If the tool call raises an exception, let that exception propagate to the caller of `route`.
- If no server has the tool, raise `LookupError` without calling any tool.
- Do not change the list `clients`.
- `route` must also work if a second call of `route` starts before the first call returns.

You can assume the following:

- Each tool's name is unique across all the servers.
- One call of `list_tools()` succeeds immediately and returns all of a server's current tools.

To check your answer, run its notebook cell, or call kit.check("chatty_host").
"""

from mcp import Client
from mcp.types import CallToolResult


async def route(clients: list[Client], name: str, arguments: dict) -> CallToolResult:
    for client in clients:
        result = await client.call_tool(name, arguments)
        if not result.is_error:
            return result
    raise LookupError(f"No server has a tool called {name}.")
