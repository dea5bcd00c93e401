"""A trace contains exactly the transmitted text, for each kind of target and each client mode."""

import contextlib
import json
import socket
import sys
import threading
from urllib.parse import urlsplit

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

import mcp_kit as kit
from mcp_kit.servers import calculator

pytestmark = pytest.mark.anyio
parametrize_mode = pytest.mark.parametrize("mode", ["auto", "legacy"])
HANDSHAKE_METHODS = {
    "auto": ["server/discover"],
    "legacy": ["initialize", "notifications/initialized"],
}

# A stdio proxy that copies the bytes of each direction to a file.
TEE_SOURCE = """
import subprocess, sys, threading
server = subprocess.Popen(sys.argv[3:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
def copy_stream(source, destination, path):
    with open(path, "wb") as capture_file:
        for data in iter(source.read1, b""):
            for stream in (capture_file, destination):
                stream.write(data)
                stream.flush()
    destination.close()
stdin_arguments = (sys.stdin.buffer, server.stdin, sys.argv[1])
threading.Thread(target=copy_stream, args=stdin_arguments, daemon=True).start()
copy_stream(server.stdout, sys.stdout.buffer, sys.argv[2])
"""


async def record_tool_call(transport, mode):
    async with Client(transport, mode=mode) as client:
        result = await client.call_tool("add", {"a": 2, "b": 3, "note": "é ✓ \u2028"})
    assert result.structured_content == {"result": 5}
    return transport.trace


@pytest.fixture(scope="module")
def url():
    with kit.serve(calculator.server) as served:
        yield served.url


@parametrize_mode
@pytest.mark.parametrize("target_type", ["object", "file", "command", "parameters", "url"])
async def test_tap_with_each_target_type_records_json_rpc(target_type, mode, url):
    arguments = ["-m", "mcp_kit.servers.calculator"]
    targets = {
        "object": calculator.server,
        "file": calculator.__file__,
        "command": [sys.executable, *arguments],
        "parameters": StdioServerParameters(command=sys.executable, args=arguments),
        "url": url,
    }
    trace = await record_tool_call(kit.tap(targets[target_type]), mode)
    client_methods = [message.method for message in trace.messages if message.sender == "client"]
    assert client_methods == [*HANDSHAKE_METHODS[mode], "tools/call", "tools/list"]
    assert trace.reply("tools/call").payload["result"]["structuredContent"] == {"result": 5}
    assert all(json.loads(message.text) == message.payload for message in trace.messages)


@parametrize_mode
async def test_tap_over_stdio_matches_independent_capture(mode, server_file, tmp_path):
    script = server_file(top="print('Starting', flush=True)")
    capture_paths = {"client": tmp_path / "stdin", "server": tmp_path / "stdout"}
    command = [sys.executable, "-c", TEE_SOURCE, *capture_paths.values(), sys.executable, script]
    trace = await record_tool_call(kit.tap(command), mode)
    events = [event for event in trace.events if event.kind != "stderr"]
    for sender, capture_path in capture_paths.items():
        text = "".join(f"{event.text}\n" for event in events if event.sender == sender)
        assert text.encode() == capture_path.read_bytes()
    assert [event.text.strip() for event in events if event.kind == "stray"] == ["Starting"]


@parametrize_mode
async def test_tap_over_http_matches_independent_capture(mode, url):
    server_port = urlsplit(url).port
    captured_buffers = {"client": [], "server": []}

    def forward_bytes(source, destination, sender):
        buffer = bytearray()
        captured_buffers[sender].append(buffer)
        with source, contextlib.suppress(ConnectionError):
            for chunk in iter(lambda: source.recv(65536), b""):
                buffer += chunk
                destination.sendall(chunk)

    def run_proxy(listener):
        while True:
            try:
                client_socket, _ = listener.accept()
            except OSError:
                return
            server_socket = socket.create_connection(("127.0.0.1", server_port))
            for arguments in [
                (client_socket, server_socket, "client"),
                (server_socket.dup(), client_socket.dup(), "server"),
            ]:
                threading.Thread(target=forward_bytes, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=run_proxy, args=[listener], daemon=True).start()
        proxy_url = url.replace(f":{server_port}/", f":{listener.getsockname()[1]}/")
        trace = await record_tool_call(kit.tap(proxy_url), mode)
    captured_text = {
        sender: b"".join(buffers).decode() for sender, buffers in captured_buffers.items()
    }
    statuses_by_exchange = {}
    for event in trace.events:
        assert event.text in captured_text[event.sender]
        for name, value in event.http.headers.items():
            assert f"{name}: {value}".lower() in captured_text[event.sender].lower()
        if event.http.status:
            statuses_by_exchange[event.http.exchange] = event.http.status
    assert sum(text.count('"jsonrpc"') for text in captured_text.values()) == len(trace.messages)
    captured_responses = captured_text["server"].split("HTTP/1.1 ")[1:]
    captured_statuses = [int(response[:3]) for response in captured_responses]
    assert sorted(statuses_by_exchange.values()) == sorted(captured_statuses)
    assert (trace.reply("tools/call").http.sse == {"event": "message"}) == (mode == "legacy")


async def test_trace_with_noncanonical_json_keeps_original_text():
    response = '{"result": {"tools": [], "x": 1.50},  "id": 1, "jsonrpc": "2.0", "extra": 1e2}'
    with kit.raw([sys.executable, "-c", f"input(); print({response!r})"]) as connection:
        connection.send({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    assert connection.trace.messages[1].text == response


async def test_tap_when_reused_starts_new_trace():
    transport = kit.tap(calculator.server)
    first_trace = await record_tool_call(transport, "auto")
    second_trace = await record_tool_call(transport, "legacy")
    assert len(first_trace.messages) == 6
    assert len(second_trace.messages) == 7


async def test_tap_with_stderr_output_records_it_before_response(server_file):
    tool = "@server.tool()\ndef print_status() -> int:\n    print('working é')\n    return 1"
    transport = kit.tap(server_file(tool))
    async with Client(transport, validate_tool_results=False) as client:
        await client.call_tool("print_status")
    assert [event.kind for event in transport.trace.events][2:] == ["message", "stderr", "message"]
    assert transport.trace.stderr.strip() == "working é"


async def test_tap_with_error_in_block_raises_it_without_exception_group():
    with pytest.raises(NameError, match="clinet"):
        async with Client(kit.tap(calculator.server)):
            raise NameError("clinet")


@parametrize_mode
async def test_tap_over_http_delivers_progress_before_result(mode):
    server = MCPServer("slow", log_level=None)
    progress_event = threading.Event()

    @server.tool()
    async def report_progress(context: Context) -> bool:
        await context.report_progress(1, 2)
        return await anyio.to_thread.run_sync(progress_event.wait, 10)

    async def handle_progress(*arguments):
        progress_event.set()

    with kit.serve(server) as served:
        async with Client(kit.tap(served.url), mode=mode) as client:
            result = await client.call_tool("report_progress", progress_callback=handle_progress)
    assert result.structured_content == {"result": True}


async def test_tap_with_result_above_sdk_sse_limit_receives_it():
    server = MCPServer("large", log_level=None)
    server.add_tool(lambda: "x" * 3_000_000, name="get_large_text")
    with kit.serve(server) as served:
        async with Client(kit.tap(served.url), mode="legacy") as client:
            result = await client.call_tool("get_large_text")
    assert len(result.content[0].text) == 3_000_000


async def test_serve_without_secret_path_or_with_foreign_origin_rejects_request():
    with kit.serve(calculator.server) as served:
        async with kit.http() as client:
            assert (await client.post(f"{served.origin}/mcp", json={})).status_code == 404
            response = await client.post(
                served.url, json={}, headers={"Origin": "http://evil.example"}
            )
        assert response.status_code == 403
        assert served.origin.startswith("http://127.0.0.1:")
        assert served.path not in repr(served) + client.trace._repr_html_()
