"""The ASGI application of a live class."""

import base64
import hashlib
import logging
import sqlite3
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount
from starlette.types import ASGIApp

from mcp_kit.classroom.live.authentication import Authenticator
from mcp_kit.classroom.live.dashboard import Dashboard
from mcp_kit.classroom.live.learner_api import LearnerApi
from mcp_kit.classroom.live.state import LiveClass
from mcp_kit.errors import LimitExceededError
from mcp_kit.learner.live_class.messages import MAX_BODY_BYTES, PROTOCOL_HEADER
from mcp_kit.views.html import load_asset, render_template

logger = logging.getLogger(__name__)


def create_app(live_class: LiveClass, authenticator: Authenticator) -> ASGIApp:
    """Create the application.

    Args:
        live_class: The class.
        authenticator: Authenticates learners and instructors.

    Returns:
        The application. Its server must add `list_response_headers` to each response.
    """
    routes = [
        *LearnerApi(live_class, authenticator).routes,
        *Dashboard(live_class, authenticator).routes,
        *authenticator.routes,
    ]
    handled_types = (HTTPException, LimitExceededError, ClientDisconnect, sqlite3.Error)
    return Starlette(
        routes=[Mount(authenticator.path_prefix, routes=routes)],
        exception_handlers=dict.fromkeys(handled_types, _handle_error),
        max_body_size=MAX_BODY_BYTES,
    )


def list_response_headers() -> list[tuple[str, str]]:
    """List the headers of every response.

    Returns:
        Each header's name and value. The security policy allows only the dashboard's script.
    """
    script_digest = hashlib.sha256(load_asset("class_live.js").encode()).digest()
    policy = (
        f"default-src 'none'; script-src 'sha256-{base64.b64encode(script_digest).decode()}'; "
        "style-src 'unsafe-inline'; img-src data:; connect-src 'self'; frame-ancestors 'none'"
    )
    return [
        (PROTOCOL_HEADER, "1"),
        ("Content-Security-Policy", policy),
        ("Cache-Control", "no-store"),
        ("Referrer-Policy", "no-referrer"),
        ("X-Content-Type-Options", "nosniff"),
    ]


async def _handle_error(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, sqlite3.Error):
        logger.error("The class file cannot be used: %s", error)
        status = HTTPStatus.SERVICE_UNAVAILABLE
        message = f"The class server cannot store data: {error}."
    else:
        status, message = HTTPStatus.BAD_REQUEST, str(error)
    if "text/html" in request.headers.get("Accept", ""):
        return HTMLResponse(render_template("class_error.html", message=message), status, headers)
    return JSONResponse({"error": message}, status, headers)
