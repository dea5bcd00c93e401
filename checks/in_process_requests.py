"""Sends requests to a learner's server object in memory. No socket is opened."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import httpx2
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY
from starlette.types import ASGIApp

from mcp_kit.grading import MODERN_VERSION

MAX_LOG_RECORD_COUNT = 1000
INITIALIZE_REQUEST = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "check", "version": "1"},
    },
}


async def post_tool_call(
    app: ASGIApp,
    url: str,
    tool_name: str,
    arguments: Mapping[str, object],
    extra_headers: Mapping[str, str],
) -> httpx2.Response:
    """Pass one `tools/call` request to an ASGI app whose lifespan has started."""
    meta = {PROTOCOL_VERSION_META_KEY: MODERN_VERSION, CLIENT_CAPABILITIES_META_KEY: {}}
    params = {"name": tool_name, "arguments": arguments, "_meta": meta}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {
        MCP_PROTOCOL_VERSION_HEADER: MODERN_VERSION,
        MCP_METHOD_HEADER: "tools/call",
        MCP_NAME_HEADER: tool_name,
        **extra_headers,
    }
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http_client:
        return await http_client.post(url, json=body, headers=headers)


@contextmanager
def capture_logged_exceptions() -> Iterator[list[BaseException]]:
    """Yield a list that, after the block, contains the exceptions that the SDK logged in it."""
    exceptions: list[BaseException] = []
    handler = BufferingHandler(MAX_LOG_RECORD_COUNT)
    logger = logging.getLogger("mcp")
    logger.addHandler(handler)
    try:
        yield exceptions
    finally:
        logger.removeHandler(handler)
    for record in handler.buffer:
        if record.exc_info and record.exc_info[1]:
            exceptions.append(record.exc_info[1])
