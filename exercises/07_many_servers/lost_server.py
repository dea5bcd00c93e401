"""Repair `gather_tools`, so that one failed server does not affect the others.

The parameter `clients` maps each server's name to a connected `Client`. Call `list_tools` on each
client, and return two values:

1. A dictionary that maps the name of each working server to its list of `Tool` objects (`.tools`).
   A server that has no tools is still a working server.
2. A list of the names of the failed servers, in any order.

A server has failed if `list_tools` raises `MCPError`, or if the call takes longer than `seconds`.
This timeout applies to each server separately.
`await asyncio.wait_for(client.list_tools(), seconds)` raises `TimeoutError` when the timeout
expires.

Do not retry a request. Do not change the dictionary `clients`.

You can assume the following:

- Each server lists all its tools in one response.
- `MCPError` is the only exception that `list_tools` itself raises.

Check it with kit.check("lost_server").
"""

import asyncio

from mcp import Client, MCPError


async def gather_tools(clients: dict[str, Client], seconds: float) -> tuple[dict, list[str]]:
    tools, failed = {}, []
    try:
        for name, client in clients.items():
            tools[name] = (await client.list_tools()).tools
    except MCPError:
        return {}, list(clients)
    return tools, failed
