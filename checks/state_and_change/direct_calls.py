"""Calls a learner's server object directly, which is fast enough for long generated sequences."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from types import ModuleType
from typing import Any
from unittest import mock

from mcp import Client, MCPError
from mcp.server import MCPServer
from mcp.shared.dispatcher import ProgressFnT

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    format_call,
    format_value,
    get_lowlevel_server,
)


def get_server(submission_module: ModuleType) -> MCPServer[Any]:
    """Get the variable `server` of the learner's module."""
    server = getattr(submission_module, "server", None)
    if not isinstance(server, MCPServer):
        cause = "Keep the variable name `server`."
        raise CheckFailedError("loading the file", "an MCPServer", format_value(server), cause)
    return server


def create_client(server: MCPServer[Any]) -> Client:
    """Create an in-memory client that neither caches nor validates results."""
    return Client(server, validate_tool_results=False, cache=None)


@asynccontextmanager
async def connect_two_clients(server: MCPServer[Any]) -> AsyncIterator[tuple[Client, Client]]:
    """Connect two clients that share one lifespan state, as the clients of an HTTP server do."""
    lowlevel_server = get_lowlevel_server(server)
    async with lowlevel_server.lifespan(lowlevel_server) as state:
        # Each in-memory client would otherwise enter the lifespan again.
        with mock.patch.object(lowlevel_server, "lifespan", lambda _: nullcontext(state)):
            async with create_client(server) as client, create_client(server) as other_client:
                yield client, other_client


async def call_tool(
    client: Client,
    tool_name: str,
    progress_callback: ProgressFnT | None = None,
    /,
    **arguments: object,
) -> RequestResult:
    """Call a tool, and return its result or its protocol error."""
    description = format_call(tool_name, **arguments)
    try:
        result = await client.call_tool(tool_name, arguments, progress_callback=progress_callback)
        return RequestResult(description, result, None)
    except MCPError as error:
        return RequestResult(description, None, error)
