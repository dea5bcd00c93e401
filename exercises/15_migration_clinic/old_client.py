"""This client code was written for version 1 of the SDK. Port it to version 2, and fix its bugs.

`connect`
- It must use protocol version 2026-07-28 with a server that supports that version. It must still
  work with an older server.
- It must launch the server with the Python interpreter that is running now, and not with an
  interpreter from `PATH`. It must still accept a relative path to the server.
- It must yield a `Client` or a `ClientSession`, and close the connection when the `async with`
  block ends.
- An exception that the caller raises inside that block must still propagate to the caller.

`tool_definitions` and `run_call`
- Both functions must accept the object that `connect` yields, and also the SDK's `Client`.
- `tool_definitions` must return each tool's name, description and complete input schema, in the
  same format and order as now. If a tool has no description, use `None` or `""`, or omit the key.
- The parameter `arguments` of `run_call` is text that a model wrote, so never run it as code. If
  the text is a valid JSON object, call the tool once with that object. Otherwise, do not call the
  tool, and return text that starts with `"Error: "`.
- `run_call` must return the text of every text block in the result, joined with newlines. It must
  skip other blocks, so a result with no text block gives an empty string.
- After a tool error, `run_call` must return `"Error: "` followed by that joined text. After a
  protocol error, it must return `"Error: "` followed by the error's message.

You can assume the following:

- The server is a `.py` file, and its path does not start with `-`.
- The server responds within a second, and lists all its tools on one page.
- `arguments` does not contain `NaN`, `Infinity`, huge numbers, very deep nesting, a byte order mark
  (U+FEFF) or invalid Unicode text.

Check your answer with kit.check("old_client").
"""

from contextlib import asynccontextmanager

from mcp import ClientSession, McpError, StdioServerParameters
from mcp.client.stdio import stdio_client


@asynccontextmanager
async def connect(path: str):
    """Launch a server file, and yield the `client` that the functions below take."""
    launch = StdioServerParameters(command="python", args=[path])
    async with stdio_client(launch) as (read, write), ClientSession(read, write) as client:
        await client.initialize()
        yield client


async def tool_definitions(client) -> list[dict]:
    """Return the server's tools in the Chat Completions format."""
    tools = [tool.model_dump() for tool in (await client.list_tools()).tools]
    return [
        {
            "type": "function",
            "function": {
                "name": tool["name"],
                "description": tool["description"],
                "parameters": tool.get("inputSchema", {}),
            },
        }
        for tool in tools
    ]


async def run_call(client, name: str, arguments: str) -> str:
    """Call the tool that a model requested, and return the text for the model."""
    try:
        result = await client.call_tool(name, eval(arguments))
    except McpError as error:
        return f"Error: {error}"
    text = result.content[0].text
    return f"Error: {text}" if getattr(result, "isError", False) else text
