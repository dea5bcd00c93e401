"""Make `responses_tools` describe the tools of any MCP server, instead of one fixed tool.

The function receives a connected client. The code below shows the tool format that OpenAI's
Responses API uses.

- Return a list with one dictionary in that format for each tool of the server that `client` is
  connected to. The server's tools can change between calls of `responses_tools`.
- Copy each tool's name, description and input schema without changing them.
- Keep "type" set to "function", and "strict" set to False. Add no other keys.
- MCP allows a tool to have no description. If the description is None or an empty string, omit the
  "description" key.
- Do not call any of the tools.

You can assume that one call of `list_tools()` succeeds immediately and returns all of the server's
current tools.

To check your answer, run its notebook cell, or call kit.check("third_format").
"""

from mcp import Client


async def responses_tools(client: Client) -> list[dict]:
    return [
        {
            "type": "function",
            "name": "get_stock_level",
            "description": "Say how many of an item are in stock.",
            "parameters": {
                "type": "object",
                "properties": {"item": {"type": "string"}},
                "required": ["item"],
            },
            "strict": False,
        }
    ]
