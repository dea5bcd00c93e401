"""A payroll server that validates each token's audience, expiry time and scopes."""

from collections.abc import Callable

from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings


class Verifier:
    def __init__(self, read_claims: Callable[[str], dict | None]) -> None:
        self.read_claims = read_claims

    async def verify_token(self, token: str) -> AccessToken | None:
        claims = self.read_claims(token)
        if claims is None:
            return None
        return AccessToken(
            token=token,
            client_id=claims["client_id"],
            subject=claims["sub"],
            scopes=claims.get("scope", "").split(),
            resource=claims["aud"],
            expires_at=claims["exp"],
        )


def build(url: str, issuer_url: str, read_claims: Callable[[str], dict | None]) -> MCPServer:
    """Create the server that clients reach at `url`."""
    auth = AuthSettings(
        issuer_url=issuer_url,
        resource_server_url=url,
        validate_token_resource=True,
        required_scopes=["payroll:read"],
    )
    server = MCPServer("payroll", token_verifier=Verifier(read_claims), auth=auth)

    @server.tool()
    def my_payslip() -> str:
        """Get the signed-in user's latest payslip."""
        return f"Payslip of {get_access_token().subject}"

    return server
