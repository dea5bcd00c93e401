"""This server's settings are unsafe. Repair `configure` for both a laptop and a hosting platform.

The server will be started as shown here. This file and its checks do not listen on any port.

    server, options = configure(os.environ)
    server.run("streamable-http", **options)

`configure` must read three variables from its parameter `env`:

- `PORT` is the port to listen on. If it is missing, the port is 8000.
- `MCP_TOKEN` is the token that every MCP request must have. If it is missing or empty, raise a
  `ValueError` whose message contains "MCP_TOKEN". Otherwise, pass the token to `protected_server`.
  Do not reject a token only because it is short. Return the server that `protected_server` creates.
- `PUBLIC_NAMES` is set only on the platform. It is a comma-separated list of host names, as in
  `"shop.example, www.shop.example"`. A name can have spaces around it.

If `PUBLIC_NAMES` is missing or empty, listen on `127.0.0.1`, and keep the SDK's default validation
of the `Host` and `Origin` headers. Otherwise, these rules apply:

- Listen on `0.0.0.0`, and accept only the public names in the `Host` header.
- If a request has an `Origin` header, accept only `https://` followed by one of the public names.
- The platform runs two instances of the server, and sends each request to either instance. Both
  instances must be able to serve the same client, even if that client uses protocol version
  2025-11-25.

You may do the following:

- Reject a token that resembles a placeholder, such as `"changeme"` or `"secret"`.
- Accept a `Host` header in which a port follows a public name.

You can assume the following:

- If `PORT` is set, it is a number from 1 to 65535.
- A token has only visible ASCII characters.
- Each host name is lowercase, is not blank and has no port.

Check your answer with kit.check("go_live").
"""

import secrets
from collections.abc import Mapping
from typing import Any

from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.transport_security import TransportSecuritySettings


class SharedToken:
    def __init__(self, secret: str) -> None:
        self.secret = secret

    async def verify_token(self, token: str) -> AccessToken | None:
        if secrets.compare_digest(token.encode(), self.secret.encode()):
            return AccessToken(token=token, client_id="shared", scopes=[])
        return None


def protected_server(secret: str) -> MCPServer:
    auth = AuthSettings(issuer_url="https://unused.invalid", resource_server_url=None)
    server = MCPServer("shop", auth=auth, token_verifier=SharedToken(secret))

    @server.tool()
    def opening_hours() -> str:
        """Return the shop's opening hours."""
        return "9 to 5, Monday to Friday"

    return server


def configure(env: Mapping[str, str]) -> tuple[MCPServer, dict[str, Any]]:
    """Return the server and the keyword arguments for its `run` method."""
    server = protected_server(env.get("MCP_TOKEN", "changeme"))
    no_validation = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    return server, {"host": "0.0.0.0", "port": 8000, "transport_security": no_validation}
