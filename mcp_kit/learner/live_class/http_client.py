"""Requests from a learner's kit to a class server."""

from http import HTTPStatus
from typing import Any

import httpx2
from pydantic import BaseModel

from mcp_kit.errors import KitError, ServerError
from mcp_kit.learner.live_class.messages import API_PATH, MAX_TEXT_CHARACTERS, PROTOCOL_HEADER
from mcp_kit.text import escape_control_characters, truncate_text

TIMEOUT_SECONDS = 10


class RequestRejectedError(KitError):
    """The class server refused a request, and would refuse it again."""


def send_request(url: str, route: str, body: BaseModel, token: str = "") -> Any:
    """POST to a class server. A redirect is not followed, so `token` is sent only to `url`.

    Args:
        url: The server's base URL, with no trailing slash.
        route: The last segment of the path, such as "events".
        body: The request's content.
        token: The learner's token, or "" to join.

    Returns:
        The parsed JSON of the response.

    Raises:
        ServerError: If the server is unreachable or overloaded, or is not a class server.
        RequestRejectedError: If the server refuses the request.
    """
    headers = {"Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        response = httpx2.post(
            f"{url}/{API_PATH}/{route}",
            content=body.model_dump_json(),
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            # A class without TLS is on the local network, which a proxy cannot access.
            trust_env=url.startswith("https:"),
        )
        # A proxy or a Wi-Fi login page can respond with any status, including 200.
        if PROTOCOL_HEADER not in response.headers:
            raise ServerError(
                f"{url} responded with HTTP {response.status_code}, but not as a class server. "
                "Check the URL, and that the server is running."
            )
        fields = response.json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise ServerError(
            f"Cannot connect to the class server at {url}: {str(error) or type(error).__name__}"
        ) from None
    if response.is_success:
        return fields
    reason = escape_control_characters(truncate_text(str(fields["error"]), MAX_TEXT_CHARACTERS))
    if response.is_server_error or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        raise ServerError(reason)
    raise RequestRejectedError(reason)
