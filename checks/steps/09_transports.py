"""Step checks for lesson 09: stdio framing, HTTP headers, allowlists and cancellation."""

import asyncio
import inspect
import json
from collections.abc import Callable
from typing import Any

import httpx2
from mcp import Client
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY, CallToolResult

from mcp_kit import serve
from mcp_kit.grading import MODERN_VERSION, CheckFailedError, assert_equal, format_value, step_check

SLOW_TOOL_SECONDS = 3.0
SHORT_TIMEOUT_SECONDS = 0.2
LONG_TIMEOUT_SECONDS = 10.0


@step_check("09-encode-message")
def check_message_is_one_json_line(encode_message: Callable[..., Any]) -> None:
    for message in (
        {"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        {"jsonrpc": "2.0", "id": 2, "result": {"text": "café\nmenu", "isError": False}},
    ):
        call_description = f"encode_message({message})"
        encoded = encode_message(message)
        actual = repr(encoded)
        if not isinstance(encoded, bytes):
            cause = 'Keep the last line, `return line.encode("utf-8")`.'
            raise CheckFailedError(call_description, "bytes", actual, cause)
        if not encoded.endswith(b"\n"):
            cause = 'Add "\\n" after the JSON. The reader waits until it receives that character.'
            raise CheckFailedError(call_description, "a newline at the end", actual, cause)
        if encoded.count(b"\n") != 1:
            cause = "A newline ends the message. Add only one, and do not pass `indent`."
            raise CheckFailedError(call_description, "exactly one line", actual, cause)
        cause = "Convert `message` with `json.dumps`. The text from `str` is not JSON."
        try:
            decoded = json.loads(encoded)
        except ValueError:
            raise CheckFailedError(call_description, "valid JSON", actual, cause) from None
        cause = "Pass the parameter `message` to `json.dumps` once, without changing it."
        assert_equal(f"json.loads({call_description})", decoded, message, cause)


@step_check("09-gateway-rule")
def check_only_one_tool_is_blocked(is_blocked: Callable[..., Any]) -> None:
    name_cause = "Block a call only if its `Mcp-Name` is exactly `cancel_order`."
    for method, name, expected, cause in [
        ("tools/call", "cancel_order", True, "Return `True` when the method and the name match."),
        ("tools/call", "get_price", False, name_cause),
        ("tools/call", "cancel_order_status", False, name_cause),
        ("prompts/get", "cancel_order", False, "Also test that `Mcp-Method` is `tools/call`."),
        ("tools/list", None, False, "Return `False` for a request that has no `Mcp-Name`."),
    ]:
        headers = {"MCP-Protocol-Version": MODERN_VERSION, "Mcp-Method": method}
        if name:
            headers["Mcp-Name"] = name
        call_description = f"is_blocked({headers})"
        try:
            actual = is_blocked(headers)
        except KeyError as error:
            cause = f"This request has no header {error}. Check the spelling, or use `headers.get`."
            raise CheckFailedError(call_description, str(expected), "KeyError", cause) from None
        assert_equal(call_description, actual, expected, cause)


@step_check("09-allow-hosts")
def check_only_listed_hosts_and_origins_are_accepted(settings: object) -> None:
    if not isinstance(settings, TransportSecuritySettings):
        raise CheckFailedError(
            expected="a TransportSecuritySettings object",
            actual=format_value(settings),
            cause="Call `TransportSecuritySettings` with `allowed_hosts` and `allowed_origins`.",
        )
    meta = {PROTOCOL_VERSION_META_KEY: MODERN_VERSION, CLIENT_CAPABILITIES_META_KEY: {}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}}
    default_headers = {
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MODERN_VERSION,
        "Mcp-Method": "tools/list",
        "Host": "mcp.shop.example",
    }
    host_cause = "List exactly the two host names in `allowed_hosts`, without `https://`."
    origin_cause = "List exactly one origin in `allowed_origins`, with `https://` and no path."
    with (
        serve(MCPServer("shop"), transport_security=settings) as http_server,
        httpx2.Client(trust_env=False) as http_client,
    ):
        for name, value, expected_status, cause in [
            ("Host", "mcp.shop.example", 200, host_cause),
            ("Host", "api.shop.example", 200, host_cause),
            ("Origin", "https://shop.example", 200, origin_cause),
            ("Host", "bakery.example", 421, f"Keep the checks enabled. {host_cause}"),
            ("Host", "shop.example", 421, host_cause),
            ("Origin", "https://other.example", 403, origin_cause),
            ("Origin", "https://mcp.shop.example", 403, origin_cause),
        ]:
            headers = {**default_headers, name: value}
            response = http_client.post(http_server.url, json=request, headers=headers)
            call_description = f"the status of a POST with {name}: {value}"
            assert_equal(call_description, response.status_code, expected_status, cause)


@step_check("09-call-with-timeout")
async def check_slow_call_is_cancelled(call_with_timeout: Callable[..., Any]) -> None:
    if not inspect.iscoroutinefunction(call_with_timeout):
        raise CheckFailedError(cause="Define `call_with_timeout` with `async def`.")
    server: MCPServer[Any] = MCPServer("reports")
    is_running = False

    @server.tool()
    async def get_summary() -> str:
        await asyncio.sleep(2 * SHORT_TIMEOUT_SECONDS)
        return "summary"

    @server.tool()
    async def export_report() -> str:
        nonlocal is_running
        is_running = True
        try:
            await asyncio.sleep(SLOW_TOOL_SECONDS)
        finally:
            is_running = False
        return "report"

    async with Client(server) as client:
        call_description = f'call_with_timeout(client, "get_summary", {LONG_TIMEOUT_SECONDS})'
        expected = "the whole result of the call"
        try:
            result = await call_with_timeout(client, "get_summary", LONG_TIMEOUT_SECONDS)
        except TypeError as error:
            cause = (
                "Define all three parameters. Pass `client.call_tool(tool_name)` to "
                "`asyncio.wait_for` without an `await` of its own."
            )
            actual = f"TypeError: {error}"
            raise CheckFailedError(call_description, expected, actual, cause) from None
        if not isinstance(result, CallToolResult) or result.is_error:
            if inspect.iscoroutine(result):
                result.close()  # Prevent the "never awaited" warning.
            raise CheckFailedError(
                call_description,
                expected,
                type(result).__name__,
                "Await `client.call_tool(tool_name)` for `timeout_seconds`, and return its result.",
            )
        call_description = f'call_with_timeout(client, "export_report", {SHORT_TIMEOUT_SECONDS})'
        try:
            result = await call_with_timeout(client, "export_report", SHORT_TIMEOUT_SECONDS)
        except TimeoutError:
            cause = "Catch `TimeoutError`, and return `None`."
            raise CheckFailedError(call_description, "None", "TimeoutError", cause) from None
        if result is not None:
            cause = f"This tool takes {SLOW_TOOL_SECONDS:g} seconds. Return `None` at the timeout."
            raise CheckFailedError(call_description, "None", type(result).__name__, cause)
        if is_running:
            await asyncio.sleep(SLOW_TOOL_SECONDS / 3)  # Cancellation is asynchronous.
        if is_running:
            cause = "Cancel the call at the timeout. `asyncio.wait_for` does this for you."
            raise CheckFailedError(call_description, "the tool to stop", "it still runs", cause)
