"""A blocking connection restarts an edited server and releases its resources."""

import asyncio
import gc
import os
import sys
import threading
import time

import psutil
import pytest
from mcp import Client
from mcp.server import MCPServer

import mcp_kit as kit
from mcp_kit.process.launching import grader_process_pool, server_process_pool
from mcp_kit.servers import calculator
from tests.support.waiting import wait_until

PID_TOOL_SOURCE = "@server.tool()\ndef get_pid() -> int:\n    import os; return os.getpid()"


def get_tool_value(connection, tool_name, **arguments):
    return connection.call_tool(tool_name, arguments).structured_content["result"]


def test_connect_edited_script_or_imported_module_restarts_server(server_file, tmp_path, capsys):
    helper_path = tmp_path / "helper.py"
    helper_path.write_text("OFFSET = 0")
    timestamps = (time.time() + 60,) * 2
    os.utime(helper_path, timestamps)
    path = server_file(top="import helper")
    with kit.connect(path) as connection:
        assert get_tool_value(connection, "add", a=2, b=3) == 5
        path.write_text(path.read_text().replace("a + b", "a * b + helper.OFFSET"))
        assert get_tool_value(connection, "add", a=2, b=3) == 6
        helper_path.write_text("OFFSET = 1")
        os.utime(helper_path, timestamps)  # The same mtime and size match the cached bytecode.
        assert get_tool_value(connection, "add", a=2, b=3) == 7
        path.write_text("invalid(")
        for _ in range(2):
            with pytest.raises(kit.ServerError, match="SyntaxError"):
                connection.list_tools()
        server_file()
        assert get_tool_value(connection, "add", a=2, b=3) == 5
    assert "helper.py has changed" in capsys.readouterr().err


def test_connection_when_garbage_collected_stops_server(server_file):
    connection = kit.connect(server_file(PID_TOOL_SOURCE))
    first_pid = get_tool_value(connection, "get_pid")
    connection = kit.connect(server_file(PID_TOOL_SOURCE))
    second_pid = get_tool_value(connection, "get_pid")
    gc.collect()
    wait_until(lambda: not psutil.pid_exists(first_pid))
    assert psutil.pid_exists(second_pid)
    connection.close()
    assert not psutil.pid_exists(second_pid)
    with pytest.raises(kit.KitError, match="is closed"):
        connection.list_tools()


def test_connect_after_blocked_event_loop_uses_new_loop():
    server = MCPServer("blocked", log_level=None)
    release_event = threading.Event()

    @server.tool()
    async def block_event_loop() -> None:
        release_event.wait(60)

    with (
        kit.connect(server, timeout=1) as connection,
        pytest.raises(Exception, match="did not respond"),
    ):
        connection.call_tool("block_event_loop")
    with kit.connect(server, timeout=10) as connection:
        assert connection.list_tools().tools
    release_event.set()


def test_call_tool_that_calls_sys_exit_raises_server_error():
    server = MCPServer("exiting", log_level=None)
    server.add_tool(lambda: sys.exit(2), name="exit_process")
    with (
        kit.connect(server, timeout=10) as connection,
        pytest.raises(kit.ServerError, match="SystemExit"),
    ):
        connection.call_tool("exit_process")


def test_connect_200_times_leaks_no_resources(server_file):
    process = psutil.Process()
    path = server_file()

    def connect_and_call(target, mode):
        with kit.connect(target, mode=mode) as connection:
            assert get_tool_value(connection, "add", a=1, b=2) == 3

    def count_resources():
        server_process_pool.shut_down()
        grader_process_pool.shut_down()
        gc.collect()
        descriptor_count = process.num_handles() if sys.platform == "win32" else process.num_fds()
        child_count = len(process.children())
        socket_count = len(process.net_connections())
        return threading.active_count(), descriptor_count, child_count, socket_count

    def run_connections(connection_count):
        with kit.serve(calculator.server) as served:
            for index in range(connection_count):
                if index % 50 == 0:
                    target = path
                elif index % 4 == 0:
                    target = served.url
                else:
                    target = calculator.server
                connect_and_call(target, "legacy" if index % 3 == 0 else "auto")

    run_connections(5)
    baseline_counts = count_resources()
    run_connections(200)

    def has_no_leak():
        count_pairs = zip(count_resources(), baseline_counts, strict=True)
        return all(actual <= baseline for actual, baseline in count_pairs)

    wait_until(has_no_leak)


def test_stdio_without_asyncio_subprocess_or_path_returns_utf8_result(server_file, monkeypatch):
    def raise_not_implemented(*args, **kwargs):
        raise NotImplementedError

    monkeypatch.setattr(asyncio.BaseEventLoop, "subprocess_exec", raise_not_implemented)
    monkeypatch.setenv("PATH", "")
    legacy_encoding_env = {"PYTHONIOENCODING": "cp1252", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    path = server_file("@server.tool()\ndef print_symbol() -> str:\n    print('✓'); return '✓'")

    async def call_server():
        async with Client(kit.tap(path, env=legacy_encoding_env)) as client:
            return await client.call_tool("print_symbol")

    assert asyncio.run(call_server()).content[0].text == "✓"
