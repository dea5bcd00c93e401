"""Each connection failure is detected promptly, and reported with its cause in a short message."""

import socket
import sys

import anyio
import pytest
from mcp import Client, MCPError
from mcp.server import MCPServer
from starlette.responses import Response

import mcp_kit as kit
from mcp_kit import limits
from mcp_kit.diagnostics.error_hints import get_error_hint

parametrize_mode = pytest.mark.parametrize("mode", ["auto", "legacy"])


def get_error_message(target, **options):
    with pytest.raises(kit.KitError) as error_info:
        kit.connect(target, **options).list_tools()
    assert len(str(error_info.value).splitlines()) <= 8
    return str(error_info.value)


def build_command(source):
    return [
        sys.executable,
        "-c",
        f"import sys, time\nstdout = sys.stdout.buffer\ninput()\n{source}",
    ]


@pytest.mark.parametrize(
    ("source_parts", "expected"),
    [
        ({"top": "import reqests"}, ["No module named 'reqests'", "my server.py line 1"]),
        ({"top": "x = 1\ndef invalid(:"}, ["SyntaxError", "my server.py line 2: def invalid(:"]),
        ({"run": ""}, ["without serving", "server.run()"]),
        ({"top": "from mcp.server.fastmcp import FastMCP"}, ["import MCPServer", "line 1"]),
        ({"top": "from mcp import McpError"}, ["MCPError", "line 1"]),
        ({"top": "import sys; sys.exit('no key')"}, ["status 1", "no key"]),
        ({"body": "@server.tool\ndef get_value(): ..."}, ["Use @tool()", "line 6"]),
        ({"top": "print('Starting', end='')"}, ['printed "Starting" with no newline']),
        ({"run": "server.run('streamable-http', port=0)"}, ["serves HTTP"]),
    ],
)
def test_connect_with_startup_failure_reports_cause(server_file, source_parts, expected):
    message = get_error_message(server_file(**source_parts))
    assert all(part in message for part in expected), message


@pytest.mark.anyio
@parametrize_mode
async def test_tap_with_unterminated_output_reports_missing_newline(server_file, mode):
    with pytest.raises(kit.ServerError, match="no newline"):
        async with Client(kit.tap(server_file(top="print('Hi', end='')")), mode=mode):
            pass


def test_connect_with_banner_on_stdout_warns_and_succeeds(server_file, capsys):
    with kit.connect(server_file(top="print('Starting')")) as server:
        assert 'printed "Starting" on stdout' in capsys.readouterr().err
        assert server.call_tool("add", {"a": 1, "b": 1}).content[0].text == "2.0"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print({'jsonrpc': '2.0', 'id': 1, 'result': {}})", "not valid JSON"),
        ("""print('{\\n "jsonrpc": "2.0"}')""", "on one line"),
        ("""print('{"jsonrpc": "2.0", "id": 1, "result": 7}')""", "not a valid JSON-RPC"),
        (
            """stdout.write(b'{"jsonrpc":"2.0","id":1,"result":{"a":"\\xff"}}\\n')""",
            "not valid UTF-8",
        ),
        (
            """print('{"jsonrpc":"2.0","id":1,"result":' + '[' * 10**5 + ']' * 10**5 + '}')""",
            "nested",
        ),
        ("""stdout.write(b'{"jsonrpc":"2.0","id":1,"res'); sys.exit()""", "is truncated"),
        ("while True: print('output')", "more than 1,000 lines"),
        ("""while True: print('{"jsonrpc":"2.0","id":99,"result":{}}')""", "match no request"),
        ("while True: stdout.write(b'x' * 2**20)", "more than 64 MB"),
        ("import os; os.close(1)", "closed its stdout"),
    ],
)
def test_connect_with_invalid_stdout_and_no_timeout_reports_cause(source, expected):
    assert expected in get_error_message(
        build_command(f"{source}\nsys.stdout.flush(); time.sleep(600)"), timeout=None
    )


def test_connect_with_unbounded_notifications_stops_at_event_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_TRACE_EVENTS", 500)
    source = """while True: print('{"jsonrpc":"2.0","method":"notifications/x"}')"""
    assert "is full" in get_error_message(build_command(source), timeout=None)


def test_connect_with_oversized_stderr_truncates_log(server_file):
    with kit.connect(server_file(top="import sys; sys.stderr.write('x' * 30_000_000)")) as server:
        assert server.list_tools().tools
    assert len(server.trace.stderr) < limits.MAX_STDERR_BYTES + 100
    assert "too long" in server.trace.stderr[-100:]


def test_connect_with_unresponsive_server_times_out():
    assert "did not respond to server/discover within 1 s" in get_error_message(
        build_command("time.sleep(600)"), timeout=1
    )


def test_call_tool_after_timeout_keeps_connection_usable():
    server = MCPServer("slow", log_level=None)

    @server.tool()
    async def sleep_forever() -> None:
        await anyio.sleep_forever()

    with kit.connect(server, timeout=2) as connection:
        with pytest.raises(MCPError, match="did not respond to tools/call in time"):
            connection.call_tool("sleep_forever")
        assert connection.list_tools().tools


def test_call_tool_with_process_exit_reports_status_on_each_call(server_file):
    server = kit.connect(
        server_file("@server.tool()\ndef exit_process():\n    import os; os._exit(3)")
    )
    for _ in range(2):
        with pytest.raises(
            kit.ServerError, match=r"while it was connected.\s+It exited with status 3"
        ):
            server.call_tool("exit_process")


def test_call_tool_with_unexpected_exception_warns_with_line(server_file, capsys):
    with kit.connect(
        server_file("@server.tool()\ndef raise_error():\n    return {}['key']")
    ) as server:
        assert server.call_tool("raise_error").is_error
    assert "KeyError: 'key'\n  my server.py line 8" in capsys.readouterr().err


def test_connect_with_validation_error_reports_field(server_file):
    source = "from pydantic import BaseModel\nclass Box(BaseModel):\n    width: int\nBox(width='x')"
    with pytest.raises(kit.ServerError, match="for Box: width: Input should be a valid integer"):
        kit.connect(server_file(top=source))


def test_connect_with_uninherited_variable_suggests_env(server_file, monkeypatch, capsys):
    monkeypatch.setenv("NOTES_HOME", "/somewhere")
    script = server_file(top="import os; os.environ['NOTES_HOME']")
    assert 'env={"NOTES_HOME": os.environ["NOTES_HOME"]}' in get_error_message(script)
    capsys.readouterr()
    kit.connect(script, env={"NOTES_HOME": "x"}).close()
    assert not capsys.readouterr().err
    kit.connect(server_file(top="import os; os.getenv('NOTES_HOME')")).close()
    assert "NOTES_HOME is set here" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mcp.py", "json.py"])
def test_connect_with_shadowing_module_reports_file(server_file, tmp_path, name):
    (tmp_path / name).write_text("")
    assert f"{name} in its directory shadows the module" in get_error_message(server_file())


def test_connect_with_interpreter_without_sdk_reports_cause(server_file):
    assert "lacks the SDK" in get_error_message([sys.executable, "-S", "-I", server_file()])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_connect_with_non_utf8_source_reports_encoding(server_file, encoding):
    path = server_file(top="NAME = 'café'")
    path.write_text(path.read_text("utf-8"), encoding)
    assert "Save it again with the encoding UTF-8" in get_error_message(path)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (["no-such-program-here"], "no program 'no-such-program-here'"),
        ("missing.py", "no file missing.py"),
        ("python server.py", "as a list"),
        ([], "an empty list"),
        (7, "target must be"),
    ],
)
def test_connect_with_invalid_target_reports_one_line(target, expected):
    message = get_error_message(target)
    assert expected in message
    assert "\n" not in message


@parametrize_mode
def test_connect_with_refused_connection_reports_masked_url(mode):
    with socket.socket() as bound_socket:  # The port is reserved, but nothing listens on it.
        bound_socket.bind(("127.0.0.1", 0))
        message = get_error_message(
            f"http://127.0.0.1:{bound_socket.getsockname()[1]}/mcp?token=hunter2", mode=mode
        )
    assert message.startswith("Cannot connect")
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("status", "media_type", "expected"),
    [
        (401, "application/json", "requires a valid token"),
        (200, "text/html", "(text/html), which is not MCP"),
        (200, "application/json", "which is not MCP"),
        (404, "text/plain", "often ends in /mcp"),
        (421, "text/plain", "allow-list"),
    ],
)
def test_connect_with_non_mcp_response_reports_one_line(status, media_type, expected):
    with kit.serve(Response("{}", status, media_type=media_type)) as served:
        message = get_error_message(f"{served.url}/")
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("AttributeError: 'Tool' object has no attribute 'inputSchema'", "`input_schema`"),
        ("AttributeError: 'CallToolResult' object has no attribute 'isError'", "`is_error`"),
        ("AttributeError: 'coroutine' object has no attribute 'tools'", "`await`"),
        ("ModuleNotFoundError: No module named 'fastmcp'", "separate project"),
    ],
)
def test_get_error_hint_with_outdated_api_suggests_replacement(error, expected):
    assert expected in get_error_hint(error)


def test_get_error_hint_with_unrelated_error_returns_empty_string():
    assert get_error_hint("AttributeError: 'list' object has no attribute 'push'") == ""
