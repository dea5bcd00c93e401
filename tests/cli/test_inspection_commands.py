"""mcp-kit lint, record and view."""

import json
import os
import random
import re
import subprocess
import sys

import psutil
import pytest

import mcp_kit as kit
from mcp_kit.servers import calculator
from tests.support.cli import KIT_COMMAND, run_cli, run_cli_subprocess
from tests.support.system import has_process_exited
from tests.support.traces import make_request, make_result, make_trace
from tests.support.waiting import wait_until

INVALID_SERVER_SOURCE = """
import json, sys
for line in sys.stdin:
    response = {"jsonrpc": "2.0", "id": json.loads(line).get("id"), "result": {"capabilities": 7}}
    print(json.dumps(response), flush=True)
"""
PING_REQUEST = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("target_kind", ["file", "command", "url"])
def test_lint_of_calculator_through_each_target_kind_has_no_findings(target_kind, mode):
    with kit.serve(calculator.server) as served:
        target = {
            "file": [calculator.__file__],
            "command": ["--", sys.executable, "-m", calculator.__name__],
            "url": [served.url],
        }
        result = run_cli(
            "lint", "--mode", mode, "--call", 'add={"a": 1, "b": 2}', *target[target_kind]
        )
    assert (result.exit_code, result.output[:23]) == (0, "0 errors, 0 warnings in")


def test_lint_without_call_option_calls_no_tool(server_file, tmp_path):
    path = server_file(f"@server.tool()\ndef touch():\n    open({str(tmp_path / 'ran')!r}, 'w')")
    result = run_cli("lint", path)
    assert "has no description" in result.output
    assert (result.exit_code, (tmp_path / "ran").exists()) == (0, False)
    run_cli("lint", path, "--call", "touch={}")
    assert (tmp_path / "ran").exists()


def test_lint_of_server_that_sdk_rejects_reports_findings(tmp_path):
    result = run_cli(
        "lint",
        "--json",
        "--save",
        tmp_path / "t.jsonl",
        "--",
        sys.executable,
        "-c",
        INVALID_SERVER_SOURCE,
    )
    report = json.loads(result.output)
    assert (result.exit_code, "could not connect" in report["problems"][0]) == (1, True)
    assert {"shape"} == {finding["rule"] for finding in report["findings"]}
    assert "error: shape" in run_cli("lint", tmp_path / "t.jsonl").output


def test_lint_of_stdout_banner_reports_error_and_escapes_control_characters(server_file):
    result = run_cli("lint", server_file(top=r"print('\x1b[2JHi', end='')"))
    assert (result.exit_code, "only-messages" in result.output, "\x1b" in result.output) == (
        1,
        True,
        False,
    )


@pytest.mark.parametrize(
    "arguments",
    [["lint", "--", "no-such-program"], ["lint", "absent.jsonl"], ["view", "absent.jsonl"]],
)
def test_command_with_missing_target_prints_one_line(arguments):
    result = run_cli(*arguments)
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)


def test_trace_load_of_inspector_export_has_every_message_and_no_errors(reference_directory):
    path = reference_directory / "samples" / "inspector-2.19-export.json"
    entries = json.loads(path.read_bytes())
    trace = kit.Trace.load(path)
    exported_messages = [
        entry[key] for entry in entries for key in ("message", "response") if key in entry
    ]
    assert sorted(map(json.dumps, exported_messages)) == sorted(
        json.dumps(message.payload) for message in trace.messages
    )
    assert trace.reply("tools/list").sender == "server"
    assert trace.lint().errors == []


def test_view_of_trace_writes_self_contained_page(tmp_path):
    make_trace(make_request(1, "tools/list"), make_result(1, tools=7)).save(tmp_path / "t.jsonl")
    assert run_cli("view", tmp_path / "t.jsonl").exit_code == 0
    page = (tmp_path / "t.jsonl.html").read_text("utf-8")
    assert "Error, shape" in page
    assert not re.search(r"\bsrc=|<link|@import", page)


def test_record_of_binary_data_forwards_every_byte_and_exit_status(tmp_path):
    input_bytes = PING_REQUEST + b"\xff\r\n\n" + random.Random(1).randbytes(300_000) + b"no newline"
    echo_source = (
        "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); "
        "sys.stderr.write('bye'); sys.exit(7)"
    )
    process = run_cli_subprocess(
        "record",
        "--out",
        tmp_path / "t.jsonl",
        "--",
        sys.executable,
        "-c",
        echo_source,
        input=input_bytes,
    )
    assert (process.stdout, process.stderr, process.returncode) == (input_bytes, b"bye", 7)
    trace = kit.Trace.load(tmp_path / "t.jsonl")
    for sender in ("client", "server"):
        lines = [
            event.text
            for event in trace.events
            if event.sender == sender and event.kind in ("message", "stray")
        ]
        assert "\n".join(lines).encode(errors="surrogateescape") == input_bytes
    assert (trace.stderr, trace.events[-1].text) == ("bye", "exit status 7")


def test_record_with_existing_trace_keeps_it_and_masks_credentials(tmp_path):
    server_source = "import os; print(os.environ['API_TOKEN'])"
    for _ in range(2):
        process = run_cli_subprocess(
            "record",
            "--out",
            tmp_path / "t.jsonl",
            "--",
            sys.executable,
            "-c",
            server_source,
            input=b"",
            env={**os.environ, "API_TOKEN": "fake-token-12345"},
        )
        assert b"fake-token-12345" in process.stdout
    assert [kit.Trace.load(path).events[0].text.strip() for path in tmp_path.glob("t*.jsonl")] == [
        "[masked-1]"
    ] * 2


def test_record_when_killed_saves_trace_and_stops_server(tmp_path):
    server_source = "import time; print(input(), flush=True); time.sleep(600)"
    command = [
        *KIT_COMMAND,
        "record",
        "--out",
        tmp_path / "t.jsonl",
        "--",
        sys.executable,
        "-c",
        server_source,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as recorder:
        recorder.stdin.write(PING_REQUEST)
        recorder.stdout.readline()
        child_processes = psutil.Process(recorder.pid).children()
        recorder.kill()
    assert len(kit.Trace.load(tmp_path / "t.jsonl").messages) == 2
    wait_until(lambda: all(has_process_exited(child.pid) for child in child_processes))


def test_record_with_missing_command_prints_one_line(tmp_path):
    result = run_cli_subprocess("record", "--out", tmp_path / "t.jsonl", "--", "no-such-program")
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, b"", 1)
