"""The debugger holds, edits and drops the messages of a real connection."""

import asyncio
import re

import mcp.client.session
import pytest
from mcp_types import PROTOCOL_VERSION_META_KEY
from starlette.responses import PlainTextResponse

import mcp_kit as kit
from mcp_kit.debugging.debugger import Debugger
from mcp_kit.errors import InvalidStateError
from mcp_kit.servers import calculator
from mcp_kit.wire.endpoints import resolve_endpoint
from tests.support.waiting import wait_until


@pytest.fixture(params=["object", "file", "url"])
def debugger_per_transport(request):
    with kit.serve(calculator.server) as served:
        targets = {"object": calculator.server, "file": calculator.__file__, "url": served.url}
        debugger = Debugger(resolve_endpoint(targets[request.param]))
        yield debugger
        debugger.close()


@pytest.fixture
def debugger():
    debugger = Debugger(resolve_endpoint(calculator.server))
    yield debugger
    debugger.close()


def advance_client_clock(debugger, offset_seconds):
    """Move the clock of the client's event loop forward, and run the timers that expire."""

    async def advance_clock():
        loop = asyncio.get_running_loop()
        get_time = loop.time
        loop.time = lambda: get_time() + offset_seconds
        await asyncio.sleep(0.001)  # This timer fires after every expired one.

    debugger._transport.background_context.loop.submit_coroutine(advance_clock()).result(20)


def test_send_edited_request_delivers_edit_to_server(debugger_per_transport):
    debugger = debugger_per_transport
    debugger.run()
    debugger.call_tool("add", {"a": 1, "b": 2})
    debugger.held.payload["params"]["arguments"]["a"] = 40
    debugger.send()
    assert debugger.held.result["structuredContent"] == {"result": 42}
    debugger.run()
    assert debugger.result.structured_content == {"result": 42}
    assert '"a":1' in debugger.trace.request("tools/call").original


def test_discovery_held_longer_than_its_timeout_succeeds(debugger_per_transport):
    debugger = debugger_per_transport
    for _ in ("request", "response"):
        wait_until(lambda: debugger.held)
        advance_client_clock(debugger, 4 * mcp.client.session.DISCOVER_TIMEOUT_SECONDS)
        debugger.send()
    assert debugger.status == "Connected with protocol version 2026-07-28."
    assert len(debugger.trace.messages) == 2
    assert not any(message.original for message in debugger.trace.messages)


def test_run_http_error_status_reports_server_error():
    with kit.serve(PlainTextResponse("Unavailable", status_code=503)) as served:
        debugger = Debugger(resolve_endpoint(served.url))
        debugger.run()
        assert "The client raised ServerError" in debugger.status
        debugger.close()


def test_run_after_http_server_stops_reports_server_error():
    with kit.serve(calculator.server) as served:
        debugger = Debugger(resolve_endpoint(served.url))
        debugger.run()
    debugger.list_tools()
    debugger.run()
    assert "The client raised ServerError" in debugger.status
    debugger.close()


def test_drop_discovery_request_falls_back_to_initialize(debugger, monkeypatch):
    monkeypatch.setattr(mcp.client.session, "DISCOVER_TIMEOUT_SECONDS", 0.05)
    debugger.restart()
    debugger.drop()
    assert wait_until(lambda: debugger.held).method == "initialize"
    assert debugger.trace.events[0].kind == "dropped"


def test_send_unsupported_version_fails_differently_in_each_era(debugger):
    debugger.held.payload["params"]["_meta"][PROTOCOL_VERSION_META_KEY] = "2099-01-01"
    debugger.send()
    assert debugger.held.error["code"] == -32022
    debugger.restart("legacy")
    debugger.send(debugger.held.text.replace("2025-11-25", "1999-01-01"))
    assert debugger.held.result["protocolVersion"] == "2025-11-25"
    debugger.send(debugger.held.text.replace("2025-11-25", "1999-01-01"))
    assert "Unsupported protocol version from the server" in debugger.status


def test_send_invalid_json_delivers_it_as_one_line(debugger_per_transport):
    debugger = debugger_per_transport
    debugger.run()
    debugger.list_tools()
    debugger.send('{"jsonrpc": \n oops')
    assert any(event.text == '{"jsonrpc":oops' for event in debugger.trace.events)
    if debugger.trace.events[0].http:
        assert wait_until(lambda: debugger.held).error["code"] == -32700
    else:
        assert "waiting for a reply" in debugger.status


def test_run_with_breakpoint_holds_matching_message(debugger):
    debugger.run()
    debugger.call_tool("add", {"a": 1, "b": 2})
    debugger.run("tools/list")
    assert debugger.held.method == "tools/list"
    debugger.run()
    assert debugger.held is None
    assert len(debugger.tools) == 6


def test_run_after_edits_delivers_payload_and_reports_modified_source(server_file):
    path = server_file()
    debugger = Debugger(resolve_endpoint(path))
    debugger.run()
    debugger.call_tool("add", {"a": 1, "b": 2})
    debugger.held.payload["params"]["arguments"]["a"] = 40
    debugger.run()
    assert debugger.result.structured_content == {"result": 42}
    path.write_text(path.read_text() + " ")
    assert "runs the old version" in debugger.status
    debugger.restart()
    assert "old version" not in debugger.status
    debugger.close()


def test_operation_in_invalid_state_raises_invalid_state_error(debugger):
    with pytest.raises(InvalidStateError, match="not connected yet"):
        debugger.call_tool("add")
    debugger.run()
    with pytest.raises(InvalidStateError, match="No message is being held"):
        debugger.send()


def test_status_after_startup_failure_contains_cause(server_file):
    debugger = Debugger(resolve_endpoint(server_file(top="import reqests")))
    debugger.send()
    assert "No module named 'reqests'" in debugger.status


# A server that has received the probe rejects `initialize`, so the client connects as a modern one.
@pytest.mark.parametrize(("delivered_count", "version"), [(0, "2025-11-25"), (1, "2026-07-28")])
def test_status_after_dropped_probe_shows_time_until_fallback(debugger, delivered_count, version):
    for _ in range(delivered_count):
        debugger.send()
    statuses = []
    debugger.on_change = lambda: statuses.append(debugger.status)
    debugger.drop()
    wait_until(lambda: any(re.search(r"initialize in \d seconds", text) for text in statuses))
    advance_client_clock(debugger, mcp.client.session.DISCOVER_TIMEOUT_SECONDS)
    assert wait_until(lambda: debugger.held).method == "initialize"
    debugger.run()
    assert debugger.status == f"Connected with protocol version {version}."
    assert not any("Restart" in text for text in statuses)


def test_status_after_structured_content_edit_shows_edited_value(debugger):
    debugger.run()
    debugger.call_tool("add", {"a": 1, "b": 2})
    debugger.send()
    debugger.held.payload["result"]["structuredContent"]["result"] = 99
    debugger.run()
    assert debugger.status.endswith('3.0. Its `structuredContent` is {"result": 99}.')
    debugger.call_tool("add", {"a": 1, "b": 2})
    debugger.run()
    assert debugger.status == "The client returned a result: 3.0."


def test_status_after_request_id_edit_names_method_of_response(debugger):
    debugger.run()
    debugger.list_tools()
    debugger.held.payload["id"] = 99
    debugger.send()
    wait_until(lambda: debugger.held)
    assert debugger.status == "Holding the server's reply to tools/list."
