"""mcp-kit chat and config."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from mcp_kit.host_config.hosts import HOSTS
from mcp_kit.servers import calculator
from tests.support.cli import KIT_COMMAND, run_cli
from tests.support.system import has_process_exited
from tests.support.waiting import wait_until

PING_REQUEST = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture
def config_checker(tmp_path):
    def check_config(text, *options, name="config.json", encoding="utf-8", input=""):
        (tmp_path / name).write_text(text, encoding)
        return run_cli("config", "--check", tmp_path / name, *options, input=input)

    return check_config


def format_config(**entry):
    return json.dumps({"mcpServers": {"demo": entry}}, indent=1)


@pytest.mark.parametrize("final_input", ["quit\n", ""])
def test_chat_without_policy_prompts_before_each_call_and_exits_with_zero(final_input):
    result = run_cli(
        "chat",
        calculator.__file__,
        input=f"Multiply 7 by 8, then add 15\ny\ny\n2 + 2\nn\n{final_input}",
    )
    assert (result.exit_code, result.output.count("Allow calculator:")) == (0, 3)
    assert "not a language model] The result is 71." in result.output
    assert "Refused calculator: add" in result.output


def test_chat_with_config_and_policy_prompts_only_for_other_tools(tmp_path):
    (tmp_path / "c.json").write_text(
        format_config(command=sys.executable, args=[calculator.__file__])
    )
    result = run_cli("chat", tmp_path / "c.json", "--allow", "demo/add", input="2 + 2\n3 times 3\n")
    assert ("The result is 4." in result.output, result.output.count("Allow")) == (True, 1)


@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C cannot be sent to one process on Windows")
def test_chat_interrupted_at_approval_exits_with_zero_and_stops_servers():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    signal_options = {
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.default_int_handler)
    }
    with subprocess.Popen(
        [*KIT_COMMAND, "chat", calculator.__file__], bufsize=0, **pipes, **signal_options
    ) as process:
        process.stdin.write(b"2 + 2\n")
        output = b""
        while b"[y/N]" not in output:
            chunk = process.stdout.read(1000)
            assert chunk
            output += chunk
        child_processes = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, b"")
    wait_until(lambda: all(has_process_exited(child.pid) for child in child_processes))


@pytest.mark.parametrize("host", HOSTS)
def test_config_with_empty_path_and_other_directory_starts_server(host, server_file, monkeypatch):
    path = server_file()
    monkeypatch.chdir(path.parent)
    document = json.loads(run_cli("config", path.name, "--host", host).stdout)
    entry = document["servers" if host == "vscode" else "mcpServers"]["my server"]
    assert entry.get("type") == (None if host in ("claude-desktop", "cursor") else "stdio")
    env = {"PATH": "", "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    with subprocess.Popen(
        [entry["command"], *entry["args"]],
        cwd=path.anchor,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as server:
        server.stdin.write(json.dumps(PING_REQUEST).encode() + b"\n")
        assert json.loads(server.stdout.readline())["id"] == 1


def test_config_check_without_confirmation_starts_no_server(config_checker, server_file, tmp_path):
    path = server_file(top=f"open({str(tmp_path / 'ran')!r}, 'w')")
    text = format_config(
        command=sys.executable, args=[str(path)], env={"API_KEY": "fake-key-12345"}
    )
    for user_input in ("n\n", ""):
        output = config_checker(text, input=user_input).output
        assert path.name in output and "fake-key" not in output
        assert not (tmp_path / "ran").exists()
    assert "starts, and offers 1 tool" in config_checker(text, input="y\n").output


def test_config_check_with_failing_server_reports_error(config_checker, server_file):
    result = config_checker(
        format_config(command=sys.executable, args=[str(server_file(top="import reqests"))]),
        "--yes",
    )
    assert (result.exit_code, "line 3: error: my server.py stopped" in result.output) == (1, True)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (
            format_config(command="python", args=["server.py"]),
            "line 6: error: server.py is relative",
        ),
        (
            format_config(command="python"),
            "line 4: warning: The host may resolve python to another interpreter",
        ),
        (format_config(command="no-such-uv"), "line 4: error: There is no no-such-uv on the PATH"),
        (format_config(command="python server.py"), 'line 4: error: "command" is only the program'),
        (
            format_config(command="C:\\py\\python.exe", args=["/home/me/s.py"]),
            "line 6: error: /home/me/s.py is not a Windows path",
        ),
        (
            format_config(command="npx", args=["-y", "@a/server"]),
            "line 7: warning: @a/server has no version",
        ),
        (
            format_config(command="python", args=["~/s.py"]),
            "line 6: error: The host does not support ~",
        ),
        (format_config(command="python", args="s.py"), 'line 5: error: "args" must be a list'),
        (
            format_config(command="python").replace('"python"', '"python",'),
            "line 4: error: The host does not support trailing commas",
        ),
        (
            format_config(command="C:\\Users\\py.exe").replace("\\\\", "\\"),
            "line 4: error: In JSON a backslash",
        ),
        (
            format_config(command="C:\\temp\\new.exe").replace("\\\\", "\\"),
            "line 4: error: In JSON a backslash",
        ),
        (
            '{\n"mcpServers": {"a": {"url": "x"}},\n"mcpServers": {"b": {"url": "x"}}}',
            'line 3: error: "mcpServers" appears twice',
        ),
        (
            "// comment\n" + format_config(command="python"),
            "line 1: error: The host does not support comments",
        ),
        (
            format_config(command="python").replace('"python"', "“python”"),
            "line 4, column 15. JSON allows straight double quotes",
        ),
        ("{}", "lists no servers"),
    ],
    ids=lambda value: value if "{" not in value else "",
)
def test_config_check_with_invalid_config_names_line_and_fix(
    config_checker, text, expected_message
):
    assert expected_message in config_checker(text).output
