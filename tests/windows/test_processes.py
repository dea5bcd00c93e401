"""Server processes on Windows: their lifetime, interrupts, warm restarts and encodings."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mcp_kit as kit
from tests.support.cli import KIT_COMMAND
from tests.support.kernel import Kernel
from tests.support.waiting import wait_until

NON_ASCII_TEXT = "Ángela 数 ✓"
SERVER_SOURCE = f"""
import os, subprocess, sys, time
from pathlib import Path
WAS_WARM = "--warm" in sys.orig_argv
from mcp.server import MCPServer
server = MCPServer("test")
print("started", file=sys.stderr, flush=True)

@server.tool()
def start_orphan() -> list[int]:
    # The intermediate process exits, so the server is not an ancestor of the orphan.
    code = (
        "import subprocess as s, sys; command = [sys._base_executable, '-c', 'import time; time.sleep(600)'];"
        "print(s.Popen(command, stdin=s.DEVNULL, stdout=s.DEVNULL, stderr=s.DEVNULL).pid)"
    )
    output = subprocess.check_output([sys._base_executable, "-c", code], stdin=subprocess.DEVNULL)
    return [os.getpid(), int(output)]

@server.tool()
def block_thread() -> None:
    Path("blocked.txt").touch()
    time.sleep(600)

@server.tool()
def describe_process() -> str:
    print("{NON_ASCII_TEXT}", file=sys.stderr, flush=True)
    return f"version 1, warm: {{WAS_WARM}}"

server.run()
"""
START_ORPHAN_CELL = "print(connection.call_tool('start_orphan').structured_content['result'])"


@pytest.fixture
def server_path(workspace):
    path = workspace.root / "server.py"
    path.write_text(SERVER_SOURCE, "utf-8")
    return path


@pytest.fixture
def kernel(server_path):
    kernel = Kernel(server_path.parent)
    try:
        kernel.run_successfully("%load_ext mcp_kit\nimport mcp_kit as kit")
        kernel.run_successfully("connection = kit.connect('server.py')")
        yield kernel
    finally:
        kernel.close()


def list_running_pids(pids):
    return sorted(set(pids).intersection(psutil.pids()))


def test_close_with_orphaned_descendant_leaves_no_process(server_path):
    with kit.connect(server_path) as connection:
        pids = connection.call_tool("start_orphan").structured_content["result"]
        assert list_running_pids(pids) == sorted(pids)
    wait_until(lambda: not list_running_pids(pids))


def test_kernel_when_killed_leaves_no_process(kernel):
    pids = json.loads(kernel.run_successfully(START_ORPHAN_CELL))
    kernel_process = psutil.Process(int(kernel.run_successfully("import os; os.getpid()")))
    pids += [child.pid for child in kernel_process.children(recursive=True)]
    kernel_process.kill()
    wait_until(lambda: not list_running_pids(pids))


def test_kernel_after_interrupt_and_edit_restarts_server_in_warm_process(kernel, server_path):
    request_id = kernel.start_cell("connection.call_tool('block_thread')")
    wait_until(Path("blocked.txt").exists)
    kernel.manager.interrupt_kernel()
    assert "KeyboardInterrupt" in kernel.finish_cell(request_id).error
    cell = "print(connection.call_tool('describe_process').content[0].text)"
    assert "version 1" in kernel.run_successfully(cell)
    server_path.write_text(SERVER_SOURCE.replace("version 1", "version 2"), "utf-8")
    assert "version 2, warm: True" in kernel.run_successfully(cell)


@pytest.mark.parametrize("arguments", [["server.py"], ["-m", "server"]], ids=["file", "module"])
def test_trace_with_non_ascii_stderr_has_exact_text_and_lf(arguments, server_path):
    with kit.connect([sys.executable, *arguments]) as connection:
        connection.call_tool("describe_process")
    stderr = "".join(event.text for event in connection.trace.events if event.kind == "stderr")
    assert f"{NON_ASCII_TEXT}\n" in stderr


def test_record_when_host_closes_stdout_records_replies_and_leaves_no_process(server_path):
    command = [*KIT_COMMAND, "record", "--out", "trace.jsonl", "--", "server.py"]
    parameters = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    messages = [
        {"id": 1, "method": "initialize", "params": parameters},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "start_orphan"}},
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        proxy.stdout.close()
        for message in messages:
            proxy.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            proxy.stdin.flush()
        trace_path = Path("trace.jsonl")
        wait_until(lambda: trace_path.exists() and b"structured" in trace_path.read_bytes(), 90)
    assert proxy.returncode == 0
    events = [json.loads(line) for line in trace_path.read_bytes().splitlines()[1:]]
    assert "started\n" in [event["text"] for event in events]
    [reply] = [json.loads(event["text"]) for event in events if "structured" in event["text"]]
    wait_until(lambda: not list_running_pids(reply["result"]["structuredContent"]["result"]))
