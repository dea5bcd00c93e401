"""Settings that are safe both on a laptop and on a hosting platform."""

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
    if not env.get("MCP_TOKEN"):
        raise ValueError("Set MCP_TOKEN to a long random secret.")
    options: dict[str, Any] = {"host": "127.0.0.1", "port": int(env.get("PORT", "8000"))}
    names = env.get("PUBLIC_NAMES", "").replace(",", " ").split()
    if names:
        security = TransportSecuritySettings(
            allowed_hosts=names, allowed_origins=[f"https://{name}" for name in names]
        )
        options |= {"host": "0.0.0.0", "transport_security": security, "stateless_http": True}
    return protected_server(env["MCP_TOKEN"]), options
