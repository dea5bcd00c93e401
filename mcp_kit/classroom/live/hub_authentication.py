"""Authentication by JupyterHub, for a class server that runs as one of its services."""

import json
import os
import re
import secrets
import time
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

import httpx2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from mcp_kit.classroom.live.authentication import is_same_secret
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.learner.live_class.messages import JoinRequest

INSTRUCTOR_SCOPE = "custom:mcp-class:teach"
TOKEN_COOKIE_NAME = "mcp-kit-class-login"
STATE_COOKIE_NAME = "mcp-kit-class-state"
LOGIN_CACHE_TTL_SECONDS = 60
HUB_TIMEOUT_SECONDS = 8


class HubAuthenticator:
    """Authenticates learners by their server's API token, and instructors by the hub's OAuth.

    The settings are the environment variables that JupyterHub passes to a managed service.

    Attributes:
        service_url: The URL on which the hub expects the service to listen.

    Raises:
        InvalidArgumentError: If one of those variables is missing.
    """

    def __init__(self) -> None:
        try:
            self.service_url = os.environ["JUPYTERHUB_SERVICE_URL"]
            self.path_prefix = os.environ["JUPYTERHUB_SERVICE_PREFIX"].rstrip("/")
            self._api_url = os.environ["JUPYTERHUB_API_URL"].rstrip("/")
            self._base_url = os.environ["JUPYTERHUB_BASE_URL"].rstrip("/")
            self._client_id = os.environ["JUPYTERHUB_CLIENT_ID"]
            self._client_secret = os.environ["JUPYTERHUB_API_TOKEN"]
            self._access_scopes = set(json.loads(os.environ["JUPYTERHUB_OAUTH_ACCESS_SCOPES"]))
        except KeyError as error:
            raise InvalidArgumentError(
                f"--jupyterhub needs the variable {error.args[0]}, which JupyterHub sets when it "
                "starts a service."
            ) from None
        self.routes: Sequence[Route] = [Route("/oauth_callback", self._finish_login)]
        self._redirect_uri = f"{self.path_prefix}/oauth_callback"
        self._client = httpx2.AsyncClient(timeout=HUB_TIMEOUT_SECONDS, trust_env=False)
        self._expiry_times_by_token: dict[str, float] = {}

    def format_join_call(self) -> str:
        return "kit.join_class()"

    async def identify_learner(
        self, request: Request, join_request: JoinRequest
    ) -> tuple[str, str | None]:
        user = await self._fetch_user(join_request.credential)
        if user is None:
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                "This class uses JupyterHub's login. On the hub, run `kit.join_class()` or "
                "`mcp-kit class join` with no arguments.",
            )
        return user["name"], user["name"]

    async def is_instructor(self, request: Request) -> bool:
        token = request.cookies.get(TOKEN_COOKIE_NAME, "")
        if self._expiry_times_by_token.get(token, 0) > time.monotonic():
            return True
        self._expiry_times_by_token.pop(token, None)
        user = await self._fetch_user(token)
        if user is None or INSTRUCTOR_SCOPE not in user["scopes"]:
            return False
        self._expiry_times_by_token[token] = time.monotonic() + LOGIN_CACHE_TTL_SECONDS
        return True

    def start_login(self, request: Request) -> Response:
        page_name = "projector" if request.url.path.endswith("/projector") else "dashboard"
        state = f"{page_name}.{secrets.token_urlsafe(16)}"
        parameters = {
            "client_id": self._client_id,
            "redirect_uri": self._redirect_uri,
            "response_type": "code",
            "state": state,
        }
        url = f"{self._base_url}/hub/api/oauth2/authorize?{urlencode(parameters)}"
        response = RedirectResponse(url, HTTPStatus.SEE_OTHER)
        self._set_cookie(request, response, STATE_COOKIE_NAME, state)
        return response

    async def _finish_login(self, request: Request) -> Response:
        state = request.query_params.get("state", "")
        if not is_same_secret(state, request.cookies.get(STATE_COOKIE_NAME, "")):
            raise HTTPException(HTTPStatus.FORBIDDEN, "The login has expired. Open the page again.")
        form = {
            "client_id": self._client_id,
            "client_secret": self._client_secret,
            "grant_type": "authorization_code",
            "code": request.query_params.get("code", ""),
            "redirect_uri": self._redirect_uri,
        }
        grant = await self._call_hub("POST", "oauth2/token", self._client_secret, form)
        user = await self._fetch_user(grant["access_token"]) if grant else None
        if user is None or INSTRUCTOR_SCOPE not in user["scopes"]:
            raise HTTPException(
                HTTPStatus.FORBIDDEN,
                "Only an instructor can open this page. To join the class, run "
                "`kit.join_class()` in a notebook.",
            )
        page_name = "projector" if state.startswith("projector.") else "dashboard"
        response = RedirectResponse(page_name, HTTPStatus.SEE_OTHER)
        response.delete_cookie(STATE_COOKIE_NAME, f"{self.path_prefix}/")
        self._set_cookie(request, response, TOKEN_COOKIE_NAME, grant["access_token"])
        return response

    def _set_cookie(self, request: Request, response: Response, name: str, value: str) -> None:
        # Each proxy appends its own scheme, so the first is the browser's.
        scheme = request.headers.get("X-Forwarded-Proto", request.url.scheme)
        response.set_cookie(
            name,
            value,
            path=f"{self.path_prefix}/",
            httponly=True,
            secure=scheme.startswith("https"),
        )

    async def _fetch_user(self, token: str) -> Any:
        """Return the hub's model of the owner of `token`, or None if they lack access."""
        if not re.fullmatch(r"[!-~]+", token):
            return None
        user = await self._call_hub("GET", "user", token)
        has_access = user and self._access_scopes.intersection(user["scopes"])
        return user if has_access and user["kind"] == "user" else None

    async def _call_hub(
        self, method: str, path: str, token: str, form: dict[str, str] | None = None
    ) -> Any:
        """Return the JSON of the hub's response, or None if the hub rejects the request."""
        try:
            response = await self._client.request(
                method,
                f"{self._api_url}/{path}",
                headers={"Authorization": f"Bearer {token}"},
                data=form,
            )
            return None if response.is_client_error else response.raise_for_status().json()
        except httpx2.HTTPError:
            raise HTTPException(
                HTTPStatus.SERVICE_UNAVAILABLE, "JupyterHub did not respond. Try again."
            ) from None
