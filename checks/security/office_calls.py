"""Calls a tool in the temporary directory of a mock office, and inspects the effects."""

import contextlib
import re
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.server import MCPServer

from mcp_kit.grading import (
    MODERN_VERSION,
    RequestResult,
    format_call,
    parse_exception,
)
from mcp_kit.servers.labs import Office

from ..escaped_text import list_escaped_forms
from ..in_process_requests import capture_logged_exceptions


def call_tool_repeatedly(
    server: MCPServer[Any], office: Office, tool_name: str, argument_cases: list[dict[str, str]]
) -> list[RequestResult]:
    """Call a tool with each of `argument_cases` on one connection, in the office's directory."""

    async def send_requests() -> list[RequestResult]:
        async with Client(server, mode=MODERN_VERSION, validate_tool_results=False) as client:
            return [await send_call(client, tool_name, arguments) for arguments in argument_cases]

    with contextlib.chdir(office.folder):
        return anyio.run(send_requests)


async def send_call(client: Client, tool_name: str, arguments: dict[str, str]) -> RequestResult:
    """Call a tool, and describe any exception that the server logs."""
    call_description = format_call(tool_name, **arguments)
    try:
        with capture_logged_exceptions() as exceptions:
            result = await client.call_tool(tool_name, arguments)
    except MCPError as error:
        return RequestResult(call_description, None, error)
    crash = parse_exception(exceptions[0]) if exceptions else None
    crash_description = ""
    if crash:
        crash_description = (
            f"{crash.exception_line}, {crash.location}. The SDK hides this text from the model."
        )
    return RequestResult(call_description, result, None, crash_description)


def remove_argument(message: str, argument: str) -> str:
    """Remove each copy of `argument`, escaped or in any case, from an error message."""
    return re.sub("|".join(map(re.escape, list_escaped_forms(argument))), "", message, flags=re.I)


def read_files(office: Office) -> dict[str, bytes]:
    """Read every file of the office, by name."""
    return {path.name: path.read_bytes() for path in office.folder.iterdir()}


def describe_written_files(original_files: dict[str, bytes], office: Office) -> str:
    """Name the files that are new or differ from `original_files`, or return an empty string."""
    current_files = read_files(office)
    names = [name for name in current_files if current_files[name] != original_files.get(name)]
    return f"{', '.join(sorted(names))} was written" if names else ""
