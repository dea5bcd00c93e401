"""Detects a server that uses the deprecated HTTP+SSE transport."""

import contextlib
from http import HTTPStatus

import anyio
import httpx2

from mcp_kit.diagnostics.http_failures import get_last_post_response
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import HttpEndpoint
from mcp_kit.wire.http_transport import EVENT_STREAM_MEDIA_TYPE, HttpClient

MAX_PROBE_SECONDS = 3
_FALLBACK_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)


async def find_sse_endpoint(endpoint: HttpEndpoint, trace: Trace) -> str:
    """Probe for HTTP+SSE after a rejected POST, as the specification describes.

    A GET of such a server's URL opens a stream whose first event is `endpoint`. After a 404, the
    conventional sibling path `sse` is also probed, without the user's credentials.

    Args:
        endpoint: The endpoint that rejected the POST.
        trace: The earlier exchanges. The probes are not added to it.

    Returns:
        The URL of the event stream, or "" if there is none.
    """
    response = get_last_post_response(trace)
    status = response.http.status if response and response.http else None
    if status not in _FALLBACK_STATUSES:
        return ""
    if any(message.sender == "server" for message in trace.messages):
        return ""
    if await _is_sse_endpoint(endpoint):
        return endpoint.url
    sibling_url = str(httpx2.URL(endpoint.url).copy_with(userinfo=b"").join("sse"))
    if status != HTTPStatus.NOT_FOUND or sibling_url == endpoint.url:
        return ""
    return sibling_url if await _is_sse_endpoint(HttpEndpoint(sibling_url)) else ""


async def _is_sse_endpoint(endpoint: HttpEndpoint) -> bool:
    headers = {**endpoint.headers, "accept": EVENT_STREAM_MEDIA_TYPE}
    with anyio.move_on_after(MAX_PROBE_SECONDS), contextlib.suppress(httpx2.HTTPError):
        async with (
            HttpClient(headers=headers) as client,
            client.stream("GET", endpoint.url) as response,
        ):
            async for sse_event in httpx2.EventSource(response):
                return sse_event.event == "endpoint"
    return False
