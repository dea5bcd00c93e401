"""Rules for the bodies, the headers and the status codes of Streamable HTTP."""

from collections.abc import Iterator, Mapping
from http import HTTPStatus
from typing import Any

from mcp.server.streamable_http import CONTENT_TYPE_JSON, CONTENT_TYPE_SSE
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PROTOCOL_VERSION_HEADER,
    NAME_BEARING_METHODS,
    X_MCP_HEADER_KEY,
    decode_header_value,
    validate_mcp_param_headers,
)
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
)

from mcp_kit.lint.context import Exchange, LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.queries.http_exchanges import ResponseEvent, get_http_exchanges
from mcp_kit.lint.queries.tools import get_tool_calls
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import Message, coerce_to_dict
from mcp_kit.protocol.methods import TASK_REQUEST_METHODS

MEDIA_TYPES = (CONTENT_TYPE_JSON, CONTENT_TYPE_SSE)
# A handler can also return these codes, with HTTP 200, so the code does not determine the status.
HANDLER_ERROR_CODES = (PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS)


@register_rule(
    "http-post",
    modern_section="basic/transports/streamable-http#sending-messages",
    legacy_section="basic/transports#sending-messages-to-the-server",
    why=(
        "A POST contains one message. The response to a request is JSON or an SSE stream, and the "
        "response to any other message is an empty 202."
    ),
    fix="As a client, accept both media types. As a server, send one of those responses.",
)
def check_post_format(context: LintContext) -> Iterator[Violation]:
    """A POST and its response must have the required body, media types and status."""
    for http_exchange in get_http_exchanges(context):
        message = http_exchange.request_event
        if http_exchange.request_envelope.verb != "POST" or context.is_allowed_batch(message):
            continue
        if not isinstance(message, Message):
            yield http_exchange.request_index, "The body of the POST is not one message."
            continue
        accept_header = http_exchange.request_envelope.headers.get("accept", "")
        if not all(media_type in accept_header for media_type in MEDIA_TYPES):
            yield (
                http_exchange.request_index,
                f"The Accept header does not list both {' and '.join(MEDIA_TYPES)}.",
            )
        if http_exchange.is_successful:
            yield from _check_post_response(message, http_exchange.response_events[0])


def _check_post_response(message: Message, response: ResponseEvent) -> Iterator[Violation]:
    if message.shape == "request":
        content_type = response.envelope.headers.get("content-type", "")
        media_type = content_type.partition(";")[0].strip().lower()
        if media_type not in MEDIA_TYPES:
            actual = format_truncated_repr(media_type)
            yield response.event_index, f"The response has the content type {actual}."
    elif response.envelope.status != HTTPStatus.ACCEPTED or response.event.text:
        yield (
            response.event_index,
            f"A {message.shape} was accepted with {response.envelope.status}, not an empty 202.",
        )


def _find_header_errors(
    request: Message, headers: Mapping[str, str], input_schema: Any
) -> list[str]:
    """Return a description of each header that does not match the body of `request`."""
    name_key = NAME_BEARING_METHODS.get(request.method, "")
    if request.method in TASK_REQUEST_METHODS:
        name_key = "taskId"
    expected_headers = {
        MCP_PROTOCOL_VERSION_HEADER: request.meta.get(PROTOCOL_VERSION_META_KEY),
        MCP_METHOD_HEADER: request.method,
        MCP_NAME_HEADER: request.params.get(name_key),
    }
    descriptions = []
    for name, expected in expected_headers.items():
        if expected is not None and decode_header_value(headers.get(name)) != expected:
            descriptions.append(f"The {name} header is missing, or differs from the body.")
    if input_schema is not None:
        arguments = coerce_to_dict(request.params.get("arguments"))
        rejection = validate_mcp_param_headers(input_schema, arguments, headers)
        if rejection:
            descriptions.append(f"{rejection.message}.")
    return descriptions


@register_rule(
    "http-headers",
    modern_section="basic/transports/streamable-http#server-validation",
    why="Gateways route by the headers and servers execute the body, so the two must match.",
    fix=(
        "As a client, copy the values from the body. As a server, reject a mismatch with HTTP 400 "
        f"and error {HEADER_MISMATCH}."
    ),
)
def check_headers_match_body(context: LintContext) -> Iterator[Violation]:
    """The routing headers must match the body, and a server must reject a mismatch."""
    input_schemas = {}
    for call, tool in get_tool_calls(context):
        if call.request.http and X_MCP_HEADER_KEY in str(tool):
            input_schemas[call.request_index] = tool.get("inputSchema")
    for http_exchange in get_http_exchanges(context):
        request = http_exchange.request_event
        if not isinstance(request, Message) or request.shape != "request":
            continue
        headers = http_exchange.request_envelope.headers
        input_schema = input_schemas.get(http_exchange.request_index)
        descriptions = _find_header_errors(request, headers, input_schema)
        for description in descriptions:
            yield http_exchange.request_index, description
        if descriptions and http_exchange.is_successful:
            yield (
                http_exchange.response_events[0].event_index,
                "The server accepted a request whose headers do not match its body.",
            )


def _get_expected_status(exchange: Exchange) -> int | None:
    """Return the HTTP status that the error code of `exchange` requires, or None."""
    code = exchange.error_code
    if code == INVALID_PARAMS and CLIENT_CAPABILITIES_META_KEY not in exchange.request.meta:
        return ERROR_CODE_HTTP_STATUS[INVALID_PARAMS]
    if not isinstance(code, int) or code in HANDLER_ERROR_CODES:
        return None
    return ERROR_CODE_HTTP_STATUS.get(code)


@register_rule(
    "http-status",
    modern_section="basic/transports/streamable-http#protocol-version-header",
    why="Clients distinguish a modern server from a legacy one by the HTTP status of an error.",
    fix="Send 404 with -32601, and 400 with -32020, -32021, -32022 or missing _meta.",
)
def check_status_matches_error_code(context: LintContext) -> Iterator[Violation]:
    """An error response must have the HTTP status that its code requires."""
    for exchange in context.exchanges:
        envelope = exchange.response.http if exchange.response else None
        # The status of an SSE stream is sent before the error is known.
        if not envelope or envelope.sse is not None:
            continue
        expected_status = _get_expected_status(exchange)
        if expected_status and envelope.status != expected_status:
            yield (
                exchange.response_index,
                f"The error {exchange.error_code} has the HTTP status {envelope.status}, not "
                f"{expected_status}.",
            )
