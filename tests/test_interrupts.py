"""A KeyboardInterrupt in a constructor must not leak a thread, a process or a port."""

import pkgutil
import sys
import threading
from unittest.mock import Mock

import psutil
import pytest

import mcp_kit as kit
from mcp_kit.host.models.local import server as model_server
from mcp_kit.servers import calculator, stock
from mcp_kit.widgets import panel_registry, render_debouncer
from tests.support.waiting import wait_until

SILENT_COMMAND = [sys.executable, "-c", "import sys; sys.stdin.read()"]
CASES = [{"question": "2 + 3", "tool": "add"}]
CONSTRUCTORS = {
    "connect": lambda: kit.connect(calculator.server),
    "connect_subprocess": lambda: kit.connect(SILENT_COMMAND),
    "raw": lambda: kit.raw(calculator.server),
    "raw_subprocess": lambda: kit.raw(SILENT_COMMAND),
    "explore": lambda: kit.explore(calculator.server),
    "debug": lambda: kit.debug(calculator.server),
    "capability_matrix": lambda: kit.capability_matrix(),
    "Host": lambda: kit.Host({"first": calculator.server, "second": calculator.server}),
    "evaluate_tools": lambda: kit.evaluate_tools(calculator.server, CASES, kit.ScriptedModel()),
    "render_app": lambda: kit.render_app(stock.create_server(), "show_stock", {"item": "pencils"}),
    "serve": lambda: kit.serve(calculator.server),
}


def list_resources():
    process = psutil.Process()
    sockets = [entry for entry in process.net_connections() if entry.status == psutil.CONN_LISTEN]
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("mcp-kit")]
    return {*threads, *process.children(), *(entry.laddr for entry in sockets)}


@pytest.fixture
def assert_no_leak(monkeypatch):
    """Return a function that interrupts `construct` when a call of `function_path` returns."""
    # The render thread and the reaper are shared, and run until this process exits.
    render_debouncer.RenderDebouncer(lambda: None)
    kit.raw(SILENT_COMMAND).close()
    monkeypatch.setattr(panel_registry, "_registrations", [])

    def interrupt_and_assert(construct, function_path, call_number=1):
        function = pkgutil.resolve_name(function_path)
        call_count = 0

        def call_and_interrupt(*arguments, **options):
            nonlocal call_count
            result = function(*arguments, **options)
            if threading.current_thread() is threading.main_thread():
                call_count += 1
                if call_count == call_number:
                    raise KeyboardInterrupt
            return result

        earlier_resources = list_resources()
        monkeypatch.setattr(function_path, call_and_interrupt)
        # `exception_info` retains the traceback as a kernel does, so no finalizer runs.
        with pytest.raises(KeyboardInterrupt) as exception_info:
            construct()
        wait_until(lambda: list_resources() <= earlier_resources)
        del exception_info

    return interrupt_and_assert


@pytest.mark.parametrize(
    ("constructor_name", "function_path", "call_number"),
    [
        ("connect", "wire.event_loop.EventLoopThread.submit_coroutine", 1),
        ("connect", "client.connection.wait_for_future", 1),
        ("connect_subprocess", "wire.event_loop.EventLoopThread.submit_coroutine", 1),
        ("raw", "client.raw.wait_for_future", 1),
        ("raw_subprocess", "client.raw.wait_for_future", 1),
        ("explore", "debugging.explorer.Explorer.refresh_catalog", 1),
        ("explore", "widgets.panel.Panel.build_widget", 1),
        ("explore", "widgets.panel_registry.get_ipython", 1),
        ("debug", "debugging.intercepting_transport.InterceptingTransport.wait_until_idle", 1),
        ("debug", "widgets.panel.Panel.build_widget", 1),
        ("debug", "widgets.panel_registry.get_ipython", 1),
        ("capability_matrix", "client.connection.wait_for_future", 2),
        ("Host", "client.connection.wait_for_future", 2),
        ("evaluate_tools", "client.connection.wait_for_future", 2),
        ("evaluate_tools", "host.host.wait_for_future", 1),
        ("render_app", "widgets.panel.Panel.build_widget", 1),
        ("render_app", "widgets.panel_registry.get_ipython", 1),
        ("serve", "wire.serving.MCPServer.streamable_http_app", 1),
        ("serve", "wire.serving.uvicorn.Config", 1),
    ],
)
def test_constructor_when_interrupted_releases_resources(
    constructor_name, function_path, call_number, assert_no_leak
):
    assert_no_leak(CONSTRUCTORS[constructor_name], f"mcp_kit.{function_path}", call_number)


def test_connect_when_interrupted_after_launch_stops_process(assert_no_leak, monkeypatch):
    earlier_children = set(psutil.Process().children())

    def wait_for_launch(close):
        wait_until(lambda: set(psutil.Process().children()) - earlier_children)

    atexit_mock = Mock(register=wait_for_launch)
    monkeypatch.setattr("mcp_kit.wire.background_context.atexit", atexit_mock)
    assert_no_leak(
        CONSTRUCTORS["connect_subprocess"], "mcp_kit.wire.background_context.atexit.register"
    )


def test_chat_when_interrupted_leaks_nothing_and_keeps_host_open(assert_no_leak):
    with kit.Host({"calculator": calculator.server}) as host:
        assert_no_leak(lambda: kit.chat(host), "mcp_kit.widgets.panel_registry.get_ipython")
        assert host.connections["calculator"].list_tools().tools


@pytest.mark.parametrize(
    "function_path",
    [
        "mcp_kit.host.models.local.server.ModelServer._load_model",
        pytest.param(
            "mcp_kit.process.processes.register_process",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows has no reaper"),
        ),
    ],
)
def test_model_server_when_interrupted_stops_process(
    function_path, assert_no_leak, monkeypatch, tmp_path
):
    source = "import sys; print('http://127.0.0.1:0', flush=True); sys.stdin.read()"
    monkeypatch.setattr(model_server, "SERVER_COMMAND", (sys.executable, "-c", source))
    monkeypatch.setattr(model_server, "verify_model_file", lambda path: None)
    monkeypatch.setattr(model_server, "_require_memory", lambda settings: None)
    settings = model_server.ServerSettings(tmp_path / "model.gguf", 512, 1)
    assert_no_leak(lambda: model_server.acquire_server(settings), function_path)


def test_register_cell_panel_after_interrupted_close_closes_superseded_panel(monkeypatch):
    oldest_panel = Mock(**{"close.side_effect": [KeyboardInterrupt, None]})
    monkeypatch.setattr(panel_registry, "_registrations", [])
    panel_registry.register_cell_panel(oldest_panel)
    for _ in range(panel_registry.MAX_OPEN_SERVER_PANELS - 1):
        panel_registry.register_cell_panel(Mock())
    with pytest.raises(KeyboardInterrupt):
        panel_registry.register_cell_panel(Mock())
    panel_registry.register_cell_panel(Mock())
    assert oldest_panel.close.call_count == 2
