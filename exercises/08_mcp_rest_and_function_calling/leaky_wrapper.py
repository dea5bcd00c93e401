"""Repair `track`, which passes every response of a REST API to the model unchanged.

Each call of `track` must send the GET request exactly once. Do not change the URL, the query or the
API key. The API validates `parcel_id`, so send the request even if the ID is empty or contains
spaces.

Handle each of the following outcomes. To report a tool error, you can raise `ToolError`. The body
of an error response is not always JSON.

- The status code is 200. Return a dictionary with only the `"status"` and `"due"` fields of the
  JSON body.
- The status code is 404. Report a tool error whose message contains the value of `parcel_id`. A
  retry cannot help, so the message must not contain the word "later".
- The status code is any other code from 300 to 599. Report a tool error whose message contains the
  word "later", as in "Try again later." Do not include the response body, which can contain
  internal details.
- There is no response, so `http.get` raises `httpx2.TransportError` or a subclass of it. Report a
  tool error whose message contains the word "later".

You can assume the following:

- With status code 200, the JSON body always has the string fields `"status"` (the state of the
  parcel) and `"due"`.
- 200 is the only status code below 300 that occurs.
- No parcel ID contains the word "later".

You may do the following:

- Escape `parcel_id` in the message with `repr` or `json.dumps`.
- Write "later" in any letter case. The checks ignore case when they search for that word.

Check it with kit.check("leaky_wrapper").
"""

from typing import Any

import httpx2
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def build(http: httpx2.AsyncClient) -> MCPServer:
    """Build the server. `http` is already configured with the API's base URL and key."""
    server = MCPServer("parcels")

    @server.tool()
    async def track(parcel_id: str) -> dict[str, Any]:
        """Say where a parcel is, and when it is due."""
        response = await http.get("/parcels", params={"id": parcel_id})
        return response.json()

    return server
