"""Repair `tool_names`, so that it returns the names of all of a server's tools, in order.

- The list ends only at a page whose `next_cursor` is `None`. A page can be empty.
- Any string can be a cursor, even an empty string.
- A repeated cursor does not end the list. If a server stores the index of the next page on its own
  side, it can return the same cursor for several pages.
- The server rejects an expired cursor with an `MCPError` whose code is -32602 (`INVALID_PARAMS`).
  In that case, discard the names that you have collected, and start again from the first page.
- Start again only once. If the server returns -32602 a second time, let that `MCPError` propagate
  to the caller.
- Let an `MCPError` with any other code propagate to the caller too.
- Do not add a timeout, because the server can be slow.

You can assume the following:

- The list has at most 2,000 tools and at most 10,000 pages.
- Each name appears only once in the list.
- The server never returns -32602 for your first request.

Check it with kit.check("every_page").
"""

from mcp import MCPError
from mcp.types import INVALID_PARAMS


async def tool_names(client):
    """List the names of all the tools that a connected client's server has."""
    page = await client.list_tools()
    names = [tool.name for tool in page.tools]
    while page.tools and page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        names += [tool.name for tool in page.tools]
    return names
