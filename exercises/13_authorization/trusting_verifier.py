"""This payroll server accepts every token that its authorization server has signed. Repair it.

`read_claims(token)` verifies only the token's signature. It returns `None` for a forged token,
which is a token that the authorization server did not sign. For any other token, it returns the
claims, which are the fields of the token:

    {"sub": "user-7", "client_id": "editor", "aud": "https://payroll.example/mcp",
     "scope": "profile payroll:read", "exp": 1800000000}

`sub` is the user. `aud` identifies the server that the token is for, usually by its URL. `exp` is
the expiry time, in seconds since 1970. `scope` is one string with spaces between the scopes, but
`AccessToken` takes a list.

The server must meet these requirements:

- It responds with status 401 if the token is forged or has expired, even by a few seconds.
- It also responds with 401 if the token's `aud` is not the `url` that `build` receives.
- It responds with 403 if the token is valid but does not have the scope `payroll:read`.
- For every other token, `my_payslip` succeeds, and the result's text contains the value of the
  token's `sub` claim.
- The server still publishes `issuer_url` and `resource_server_url`, so keep both in `AuthSettings`.

You may accept an `aud` that is another spelling of `url`, such as one with a trailing slash.

You can assume the following:

- Every signed token has exactly these five claims.
- `exp` is a positive integer, and the expiry time is before the year 2400.
- The other four claims are strings. `aud` does not contain `#`, and the only whitespace character
  in `scope` is the space.
- `sub` and `client_id` are not empty.

Check your answer with kit.check("trusting_verifier").
"""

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
            scopes=["payroll:read"],
        )


def build(url: str, issuer_url: str, read_claims: Callable[[str], dict | None]) -> MCPServer:
    """Create the server that clients reach at `url`."""
    auth = AuthSettings(
        issuer_url=issuer_url,
        resource_server_url=url,
        validate_token_resource=False,
    )
    server = MCPServer("payroll", token_verifier=Verifier(read_claims), auth=auth)

    @server.tool()
    def my_payslip() -> str:
        """Get the signed-in user's latest payslip."""
        return f"Payslip of {get_access_token().subject}"

    return server
