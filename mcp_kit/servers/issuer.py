"""A mock OAuth 2.1 authorization server for lesson 13. Never deploy it.

It has no authentication: any caller that has its URL is treated as its only user, who grants the
scopes in `consents_to`. The SDK's handlers validate redirect URIs and PKCE. This module stores the
authorization codes and tokens.
"""

import secrets
import time
from collections.abc import Callable, Iterable
from urllib.parse import urlsplit

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

CLIENT_ID = "notebook"
# Nothing listens at this URI. The client reads the redirect's Location header without following it.
REDIRECT_URI = "http://127.0.0.1/callback"
SUBJECT = "learner"
CODE_LIFETIME_SECONDS = 600
ACCESS_TOKEN_LIFETIME_SECONDS = 3600


class Issuer(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    """Issues tokens to one pre-registered client. An MCP server can use it as `token_verifier`.

    Args:
        url: The issuer identifier, which is also the base URL of the endpoints.
        scopes: The scopes that the client may request.
        clock: A function that returns the current Unix time, for expiry.

    Attributes:
        consents_to: The scopes that the user grants. Initially, all of `scopes`.
    """

    def __init__(
        self, url: str, scopes: Iterable[str], clock: Callable[[], float] = time.time
    ) -> None:
        self.url = url
        self.scopes = sorted(scopes)
        self.clock = clock
        self.consents_to = set(self.scopes)
        self._authorization_codes: dict[str, AuthorizationCode] = {}
        self._access_tokens: dict[str, AccessToken] = {}
        self._refresh_tokens: dict[str, RefreshToken] = {}

    def app(self) -> Starlette:
        """Create the ASGI application.

        Returns:
            An application with the metadata, authorization and token endpoints. Each route
            contains the path of `url`, so a secret path protects all three.
        """
        path = urlsplit(self.url).path
        metadata = JSONResponse(
            {
                "issuer": self.url,
                "authorization_endpoint": f"{self.url}/authorize",
                "token_endpoint": f"{self.url}/token",
                "response_types_supported": ["code"],
                "grant_types_supported": ["authorization_code", "refresh_token"],
                "token_endpoint_auth_methods_supported": ["none"],
                "code_challenge_methods_supported": ["S256"],
                "authorization_response_iss_parameter_supported": True,
            }
        )
        token_handler = TokenHandler(self, ClientAuthenticator(self))
        return Starlette(
            routes=[
                Route(f"/.well-known/oauth-authorization-server{path}", metadata, methods=["GET"]),
                Route(f"{path}/authorize", AuthorizationHandler(self).handle),
                Route(f"{path}/token", token_handler.handle, methods=["POST"]),
            ]
        )

    def mint(self, resource: str | None, scopes: Iterable[str]) -> str:
        """Issue an access token that expires after `ACCESS_TOKEN_LIFETIME_SECONDS`.

        Args:
            resource: The token's audience, which is the URL of one MCP server.
            scopes: The scopes to grant.

        Returns:
            The opaque token.
        """
        token = secrets.token_urlsafe(32)
        self._access_tokens[token] = AccessToken(
            token=token,
            client_id=CLIENT_ID,
            subject=SUBJECT,
            resource=resource,
            scopes=list(scopes),
            expires_at=int(self.clock()) + ACCESS_TOKEN_LIFETIME_SECONDS,
        )
        return token

    async def verify_token(self, token: str) -> AccessToken | None:
        """Look up an access token. The MCP server must validate its audience and scopes.

        Args:
            token: The bearer token of a request.

        Returns:
            The token's claims, or None if it is unknown or has expired.
        """
        access_token = self._access_tokens.get(token)
        if access_token is None or self._is_expired(access_token.expires_at):
            return None
        return access_token

    # The SDK's handlers call the following methods, in approximately this order.

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        """Look up a client.

        Args:
            client_id: The `client_id` of a request.

        Returns:
            The client's registration, or None unless `client_id` is `CLIENT_ID`.
        """
        if client_id != CLIENT_ID:
            return None
        return OAuthClientInformationFull(
            client_id=CLIENT_ID,
            redirect_uris=[AnyUrl(REDIRECT_URI)],
            scope=" ".join(self.scopes),
            # An application on the user's machine is a public client: it has no client secret.
            token_endpoint_auth_method="none",
        )

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        """Grant or deny a request. A real issuer first shows sign-in and consent pages.

        Args:
            client: The requesting client.
            params: The request's parameters, which the SDK has validated.

        Returns:
            The redirect URI, with either `code` or `error` in its query string.
        """
        if not params.resource:
            response_params = {"error": "invalid_target"}
        elif not self.consents_to.issuperset(params.scopes or ()):
            response_params = {"error": "access_denied"}
        else:
            response_params = {"code": self._issue_authorization_code(params)}
        return construct_redirect_uri(
            str(params.redirect_uri), **response_params, state=params.state, iss=self.url
        )

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        """Look up an authorization code.

        Args:
            client: The requesting client.
            authorization_code: The `code` of a token request.

        Returns:
            The stored code, or None if it is unknown, has been used or has expired.
        """
        stored_code = self._authorization_codes.get(authorization_code)
        if stored_code is None or self._is_expired(stored_code.expires_at):
            return None
        return stored_code

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        """Exchange a code for tokens and invalidate it, because a code is single-use.

        Args:
            client: The requesting client.
            authorization_code: A result of `load_authorization_code`.

        Returns:
            A new access token and refresh token.
        """
        del self._authorization_codes[authorization_code.code]
        return self._issue_tokens(authorization_code.resource, authorization_code.scopes)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        """Look up a refresh token.

        Args:
            client: The requesting client.
            refresh_token: The `refresh_token` of a token request.

        Returns:
            The stored token, or None if it is unknown or has been used.
        """
        return self._refresh_tokens.get(refresh_token)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        """Rotate a refresh token, because a public client's refresh token is single-use.

        Args:
            client: The requesting client.
            refresh_token: A result of `load_refresh_token`.
            scopes: The scopes of the new tokens.

        Returns:
            A new access token and refresh token.
        """
        del self._refresh_tokens[refresh_token.token]
        return self._issue_tokens(refresh_token.resource, scopes)

    async def load_access_token(self, token: str) -> AccessToken | None:
        """Look up an access token.

        Args:
            token: The bearer token of a request.

        Returns:
            The result of `verify_token`.
        """
        return await self.verify_token(token)

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        """Reject dynamic client registration.

        Args:
            client_info: Unused.

        Raises:
            NotImplementedError: Always.
        """
        raise NotImplementedError(
            f"Issuer does not support client registration. Use client_id={CLIENT_ID!r}."
        )

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        """Reject token revocation.

        Args:
            token: Unused.

        Raises:
            NotImplementedError: Always.
        """
        raise NotImplementedError("Issuer does not support token revocation.")

    def _is_expired(self, expires_at: float | None) -> bool:
        return expires_at is None or self.clock() >= expires_at

    def _issue_authorization_code(self, params: AuthorizationParams) -> str:
        code = secrets.token_urlsafe(32)
        self._authorization_codes[code] = AuthorizationCode(
            code=code,
            client_id=CLIENT_ID,
            scopes=params.scopes or [],
            expires_at=self.clock() + CODE_LIFETIME_SECONDS,
            **params.model_dump(exclude={"state", "scopes"}),
        )
        return code

    def _issue_tokens(self, resource: str | None, scopes: list[str]) -> OAuthToken:
        refresh_token = secrets.token_urlsafe(32)
        self._refresh_tokens[refresh_token] = RefreshToken(
            token=refresh_token, client_id=CLIENT_ID, resource=resource, scopes=scopes
        )
        return OAuthToken(
            access_token=self.mint(resource, scopes),
            expires_in=ACCESS_TOKEN_LIFETIME_SECONDS,
            scope=" ".join(scopes),
            refresh_token=refresh_token,
        )
