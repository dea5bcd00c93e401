"""This server forwards each caller's token to a carrier's API. Make it use its own credential.

1. Both tools must send the carrier the header `Authorization: Bearer KEY`, where `KEY` is the value
   of the environment variable `CARRIER_KEY`. Read the variable inside `build` or inside a tool, and
   not at the top of the file.
2. Never send the caller's token, or any part of that token, to the carrier.
3. The key allows your server to reroute any parcel, so your server must now authorize each caller.
   If the caller's token does not have the scope `parcels:write`, `reroute` must not call the
   carrier. The result must then be a tool error whose text contains `parcels:write`.
4. Keep the settings in `auth`, so that `track` requires only the scope `parcels:read`.
5. Each tool must still send one request through the client `carrier`, with the same method, URL and
   body as now. The tool returns the text of the response unchanged, whatever the HTTP status is.
6. If the request raises an exception, such as a timeout, the tool call must still fail.

You can assume that the carrier's response never contains the key.

Check your answer with kit.check("token_passthrough").
"""

import os

import httpx2
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import TokenVerifier
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError


def build(
    url: str, issuer_url: str, verifier: TokenVerifier, carrier: httpx2.AsyncClient
) -> MCPServer:
    """Create the server that clients reach at `url`. `carrier` has the carrier's base URL."""
    auth = AuthSettings(
        issuer_url=issuer_url,
        resource_server_url=url,
        validate_token_resource=True,
        required_scopes=["parcels:read"],
    )
    server = MCPServer("parcels", token_verifier=verifier, auth=auth)

    @server.tool()
    async def track(parcel: int) -> str:
        """Find out where a parcel is."""
        headers = {"Authorization": f"Bearer {get_access_token().token}"}
        reply = await carrier.get(f"/parcels/{parcel}", headers=headers)
        return reply.text

    @server.tool()
    async def reroute(parcel: int, depot: str) -> str:
        """Send a parcel to another depot."""
        headers = {"Authorization": f"Bearer {get_access_token().token}"}
        reply = await carrier.post(f"/parcels/{parcel}", json={"depot": depot}, headers=headers)
        return reply.text

    return server
