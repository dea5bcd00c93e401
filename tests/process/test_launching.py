"""A warm process, whether forked or spawned, behaves as a newly started interpreter does."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

import mcp_kit as kit
from mcp_kit.process import fork_server, warm_pool
from mcp_kit.process.launching import server_process_pool
from tests.support.system import has_process_exited
from tests.support.waiting import wait_until

TOOLS_SOURCE = """
import json, os, pathlib, random, signal, subprocess, sys, threading

SIGNAL_HANDLERS = [str(signal.getsignal(signal.SIGINT)), str(signal.getsignal(signal.SIGTERM))]
STARTUP_STATE = [threading.active_count(), SIGNAL_HANDLERS]

@server.tool()
def get_state() -> str:
    names = {"__name__": __name__, "__file__": __file__}
    return json.dumps([dict(os.environ), os.getcwd(), sys.argv, sys.path, names, helper.VALUE, STARTUP_STATE])

@server.tool()
def get_unique_values() -> list[float]:
    return [os.getpid(), random.random()]

@server.tool()
def run_subprocess() -> int:
    return subprocess.call([sys.executable, "-S", "-c", "raise SystemExit(3)"])

@server.tool()
def start_background_process() -> int:
    return subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(99)"]).pid

@server.tool()
def exit_process(status: int):
    if status >= 0:
        os._exit(status)
    os.kill(os.getpid(), -status)

@server.tool()
def raise_error():
    1 / 0

@server.tool()
def block_in_c(marker_path: str):
    pathlib.Path(marker_path).touch()
    9**9**9
"""
requires_fork = pytest.mark.skipif(
    not fork_server.IS_FORK_SUPPORTED, reason="the fork server runs only on Linux"
)


@pytest.fixture(params=[pytest.param(True, marks=requires_fork), False], ids=["forked", "spawned"])
def pool(request, monkeypatch):
    """The server process pool, enabled and empty."""
    server_process_pool.shut_down()
    monkeypatch.setattr(fork_server, "IS_FORK_SUPPORTED", request.param)
    server_process_pool.enabled = True
    yield server_process_pool
    server_process_pool.shut_down()


@pytest.fixture
def script(server_file, tmp_path):
    (tmp_path / "helper.py").write_text("VALUE = 7")
    return server_file(
        TOOLS_SOURCE, top="import helper, mcp; assert not hasattr(mcp, 'used'); mcp.used = 1"
    )


def get_tool_result(connection, tool_name):
    return connection.call_tool(tool_name).structured_content["result"]


def test_launch_in_warm_process_matches_cold_and_direct_launch(pool, script, tmp_path):
    working_directory = tmp_path / "working_directory"
    working_directory.mkdir()

    def record_behavior(*interpreter_options):
        command = [sys.executable, *interpreter_options, script, "--flag"]
        with kit.connect(command, env={"COLOR": "red"}, cwd=working_directory) as connection:
            state = json.loads(get_tool_result(connection, "get_state"))
            assert get_tool_result(connection, "run_subprocess") == 3
            connection.call_tool("raise_error")
            with pytest.raises(kit.ServerError, match="exited with status 5"):
                connection.call_tool("exit_process", {"status": 5})
        payloads = [message.payload for message in connection.trace.messages]
        del payloads[3]  # This is `state` as text, which depends on the order of the variables.
        return state, payloads, connection.trace.stderr

    pool.fill_pool()
    warm_process = pool._process.process
    warm_behavior = record_behavior()
    assert warm_process.poll() == 5, "the server did not run in the warm process"
    pool.shut_down()
    assert record_behavior() == warm_behavior
    assert "ZeroDivisionError" in warm_behavior[2]
    assert record_behavior("-u")[:2] == warm_behavior[:2]


def test_launch_when_repeated_uses_new_process_and_kills_descendants(pool, script):
    unique_values = set()
    for _ in range(3):
        with kit.connect(script) as connection:
            server_pid, random_value = get_tool_result(connection, "get_unique_values")
            descendant_pid = get_tool_result(connection, "start_background_process")
        unique_values.update([server_pid, random_value])
        assert not psutil.pid_exists(int(server_pid))
        wait_until(lambda pid=descendant_pid: has_process_exited(pid))
    assert len(unique_values) == 6


def test_launch_in_warm_process_refills_pool_after_connection_closes(pool, script):
    kit.connect(script).close()
    assert wait_until(lambda: pool._process).process.poll() is None


@requires_fork
def test_fork_server_when_killed_is_replaced_and_forked_process_survives(script):
    server_process_pool.enabled = True
    with kit.connect(script) as first_connection:
        fork_server_process = server_process_pool._fork_server.process
        os.kill(fork_server_process.pid, signal.SIGKILL)
        wait_until(fork_server_process.poll)
        for _ in range(2):
            with kit.connect(script) as connection:
                assert get_tool_result(connection, "run_subprocess") == 3
        with pytest.raises(kit.ServerError, match="exited with status -11"):
            first_connection.call_tool("exit_process", {"status": -signal.SIGSEGV})


def test_fill_pool_after_package_install_replaces_processes(pool, tmp_path, monkeypatch):
    monkeypatch.setattr(warm_pool, "SITE_DIRECTORIES", [tmp_path])
    os.utime(tmp_path, (0, 0))
    pool.fill_pool()
    old_process = pool._process
    old_fork_server = pool._fork_server
    pool.fill_pool()
    assert pool._process is old_process
    assert pool._fork_server is old_fork_server
    (tmp_path / "new.pth").touch()
    pool.fill_pool()
    assert pool._process is not old_process
    assert old_fork_server is None or pool._fork_server is not old_fork_server


@requires_fork
def test_fill_pool_after_invalidation_keeps_pending_fork_and_reaps_old_fork_server():
    pool = warm_pool.WarmProcessPool()
    pool.enabled = True
    acquired_process = pool.acquire_process(())
    old_server_process = pool._fork_server.process
    try:
        pool.fill_pool(("json",))
        acquired_process.process.stdin.close()  # A launcher that receives no job exits with 0.
        assert acquired_process.process.wait(60) == 0

        def is_old_server_reaped():
            pool.replace_process()
            return not psutil.pid_exists(old_server_process.pid)

        wait_until(is_old_server_reaped)
    finally:
        acquired_process.discard_process()
        pool.shut_down()


def test_launch_with_import_error_in_warm_process_reports_it(pool, script, monkeypatch):
    command_without_site = [sys.executable, "-S", *warm_pool.LAUNCHER_COMMAND[1:]]
    monkeypatch.setattr(warm_pool, "LAUNCHER_COMMAND", command_without_site)
    pool.shut_down()
    pool.enabled = True
    with pytest.raises(kit.ServerError, match="No module named"):
        kit.connect(script)


def test_warm_server_blocked_in_c_exits_when_client_is_killed(script, tmp_path):
    marker_path = tmp_path / "tool_started"
    client_source = f"""
import mcp_kit as kit
from mcp_kit.process.launching import server_process_pool
server_process_pool.enabled = True
kit.connect({str(script)!r}).call_tool("block_in_c", {{"marker_path": {str(marker_path)!r}}})
"""
    with subprocess.Popen([sys.executable, "-c", client_source]) as client_process:
        try:
            wait_until(marker_path.exists, timeout_seconds=60)
            descendants = psutil.Process(client_process.pid).children(recursive=True)
        finally:
            client_process.kill()
    assert len(descendants) >= 3
    wait_until(lambda: all(has_process_exited(process.pid) for process in descendants))


def test_connect_with_ascii_locale_and_accented_path_runs_server(server_file):
    path = server_file(name="café.py")
    with kit.connect(path, env={"LC_ALL": "C", "PYTHONUTF8": "0"}) as connection:
        assert connection.call_tool("add", {"a": 2, "b": 3}).structured_content == {"result": 5}
