"""Messages that state why a request to an HTTP endpoint received no MCP response."""

import re
import socket
import ssl
from collections.abc import Mapping

import httpx2

from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.protocol.descriptions import HTTP_STATUS_DESCRIPTIONS, format_status_line
from mcp_kit.protocol.events import Event, HttpEnvelope
from mcp_kit.tracing.trace import Trace

MAX_CAUSE_DEPTH = 10
MAX_PORT = 65535

_HINTS_BY_STATUS = {
    400: "The server rejected the request without an MCP error. Its log has the reason.",
    403: HTTP_STATUS_DESCRIPTIONS[403],
    404: "Check the path: it often ends in /mcp, and in /mcp/mcp for an app mounted at /mcp.",
    405: "This URL does not accept POST, so it is not a Streamable HTTP endpoint. It may be a web "
    "page, or the stream of the deprecated HTTP+SSE transport.",
    406: "The Accept header must list both application/json and text/event-stream.",
    407: "A proxy requires credentials. Check the HTTPS_PROXY and NO_PROXY variables.",
    413: "The request body exceeds the server's limit (max_request_body_size in the Python SDK).",
    415: "The Content-Type header must be application/json.",
    421: HTTP_STATUS_DESCRIPTIONS[421],
    429: "The server is limiting the request rate. Wait, and then try again.",
    500: "The server raised an exception, and its log has the traceback. If the MCP app is mounted "
    "in another app, that app needs `lifespan=lambda app: server.session_manager.run()`.",
    502: "A proxy could not connect to its upstream server. Check that the server is running.",
    503: "The server is starting, stopping or overloaded. Try again, and read its log.",
    504: "A proxy timed out while it waited for the server. Increase the proxy's read timeout.",
}
_HEADER_SYNTAX_BY_CONTEXT = {
    HintContext.CONFIG_FILE: 'the "headers" object of the entry',
    HintContext.COMMAND_LINE: "the --header option",
}


def validate_http_endpoint(server_name: str, url: str, headers: Mapping[str, str]) -> None:
    """Check that a request can be built from a URL and headers.

    Args:
        server_name: The masked URL, for the error message.
        url: The URL.
        headers: The request headers.

    Raises:
        InvalidArgumentError: The URL has no host or an invalid port, or a header is invalid.
    """
    try:
        parsed_url = httpx2.URL(url)
        is_valid = bool(parsed_url.host) and 0 <= (parsed_url.port or 0) <= MAX_PORT
    except httpx2.InvalidURL:
        is_valid = False
    if not is_valid:
        raise InvalidArgumentError(
            f"{server_name} is not a valid URL. It needs a host, and any port must be a number up "
            f"to {MAX_PORT}: http://127.0.0.1:8000/mcp."
        )
    for name, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value) or value != value.strip():
            raise InvalidArgumentError(
                f"The value of the header {name!r} must be printable ASCII, with no newline and no "
                "space at either end. A token that was read from a file often ends in a newline."
            )


def get_last_post_response(trace: Trace) -> Event | None:
    """Find the most recent response to a POST.

    Args:
        trace: The exchanges so far.

    Returns:
        The response's last event, or None if no POST has a response.
    """
    for event in reversed(trace.events):
        if event.http and event.http.status and event.http.verb == "POST":
            return event
    return None


def explain_sse_server(url: str, context: HintContext | None = None) -> str:
    """Explain that a server uses the deprecated HTTP+SSE transport.

    Args:
        url: The URL of the server's event stream.
        context: Where the URL was written, or None if that is unknown.

    Returns:
        The cause, the fix for the server and, in Python, the fix for the client.
    """
    explanation = (
        f"{url} uses the deprecated HTTP+SSE transport, and this client uses Streamable HTTP. "
        'Start the server with `server.run("streamable-http")` and connect to its /mcp path.'
    )
    if context in (HintContext.NOTEBOOK, HintContext.SCRIPT):
        explanation += (
            ' If you cannot change the server, use `Client(sse_client(url), mode="legacy")`, with '
            "`from mcp.client.sse import sse_client`."
        )
    return explanation


def explain_http_failure(
    server_name: str, trace: Trace, error: BaseException, context: HintContext
) -> str:
    """Determine the cause of the SDK's generic transport error.

    Args:
        server_name: The masked URL.
        trace: The exchanges so far.
        error: The error that the SDK raised.
        context: Where the URL and the headers were written.

    Returns:
        The cause and the fix, unmasked, or "" when the server sent an MCP error of its own.
    """
    cause = error.__cause__ or error
    if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
        return f"Cannot connect to {server_name}. {_get_connect_error_hint(cause)}"
    event = get_last_post_response(trace)
    response = event.http if event and event.kind == "http" else None
    status = response.status if response and response.status else 0
    # A server closes the connection after an unhandled exception, so the next request fails.
    if isinstance(cause, httpx2.HTTPError) and status < 500:
        reason = str(cause) or f"the server closed it without a response ({type(cause).__name__})"
        return f"The connection to {server_name} was interrupted: {reason}"
    if response is None or status == 202:
        return ""
    explanation = _explain_response(response, status, trace, context)
    return f"{server_name} returned {format_status_line(status)}{explanation}"


def _explain_response(
    response: HttpEnvelope, status: int, trace: Trace, context: HintContext
) -> str:
    if status < 300:
        media_type = response.headers.get("content-type", "no content type").partition(";")[0]
        return f" ({media_type}), which is not MCP. Check the path: it often ends in /mcp."
    if status < 400:
        location = response.headers.get("location", "no location")
        return (
            f", a redirect to {location} that the client did not follow. If that is the MCP "
            "endpoint, and you trust it, connect to it directly."
        )
    if status == 401:
        syntax = _HEADER_SYNTAX_BY_CONTEXT.get(context, "the headers argument")
        return f". It requires a valid token in an Authorization header. Set it with {syntax}."
    if status in (404, 500) and any(message.sender == "server" for message in trace.messages):
        if status == 404:
            return ". It responded earlier, so it has restarted or ended the session. Reconnect."
        return ". The server raised an exception, and its log has the traceback."
    return ". " + _HINTS_BY_STATUS.get(status, "The server's log has the reason.")


def _get_connect_error_hint(error: BaseException) -> str:
    reason = str(error) or type(error).__name__
    cause: BaseException | None = error
    for _ in range(MAX_CAUSE_DEPTH):
        if cause is None:
            break
        if isinstance(cause, ssl.SSLCertVerificationError):
            return (
                "Its certificate is not trusted. For a private certificate authority, set the "
                f"SSL_CERT_FILE variable before Python starts. ({reason})"
            )
        if isinstance(cause, ssl.SSLError):
            return f"The TLS handshake failed. A local server usually needs http://. ({reason})"
        if isinstance(cause, socket.gaierror):
            return f"Its host name does not resolve. Check the spelling. ({reason})"
        cause = cause.__cause__ or cause.__context__
    return f"Is the server running there? ({reason})"
