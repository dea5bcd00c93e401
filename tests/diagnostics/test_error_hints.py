"""Each common mistake is reported with its line and a working fix, in a cell and in a file."""

import socket
import sys
import textwrap

import pytest
from mcp import MCPError

import mcp_kit as kit
from mcp_kit.client.server_probing import probe_server
from mcp_kit.diagnostics.error_hints import get_error_hint
from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.diagnostics.tracebacks import parse_traceback
from tests.support import hint_cases
from tests.support.kernel import Kernel

SECRET = "correct-horse-battery-staple-42"


def parametrize_mistakes(mistakes):
    return pytest.mark.parametrize("mistake", mistakes.values(), ids=mistakes)


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.run_successfully("%load_ext mcp_kit")
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.run_successfully("%reset -f")
    shared_kernel.run_successfully(hint_cases.PRELUDE)
    return shared_kernel


def get_connect_error(target, **options):
    with pytest.raises(kit.ServerError) as error_info:
        kit.connect(target, **options)
    return str(error_info.value)


def assert_script_hint_and_fix(directory, mistake, build_ending):
    script = directory / "server.py"
    script.write_text(hint_cases.PRELUDE + build_ending(mistake.invalid_code), "utf-8")
    report = get_connect_error(script, cwd=directory)
    assert mistake.expected_hint in report
    assert mistake.expected_line in report
    assert "server.py" in report.partition("\n")[2]
    assert "A notebook" not in report
    assert "In a notebook" not in report
    assert " cell" not in report
    script.write_text(hint_cases.PRELUDE + build_ending(mistake.fixed_code), "utf-8")
    with kit.connect(script, cwd=directory) as connection:
        assert connection.server_capabilities.tools


@parametrize_mistakes(
    hint_cases.CLIENT_MISTAKES | hint_cases.SERVER_MISTAKES | hint_cases.CELL_ONLY_MISTAKES
)
def test_cell_with_mistake_shows_line_and_working_fix(kernel, mistake):
    report = kernel.run_cell(mistake.invalid_code).error
    assert mistake.expected_hint in report.rpartition("\n\n")[2], report
    assert f"\n    {mistake.expected_line}\n" in report, report
    kernel.run_successfully(hint_cases.PRELUDE)
    kernel.run_successfully(mistake.fixed_code)


@parametrize_mistakes(hint_cases.SERVER_MISTAKES)
def test_script_with_server_mistake_reports_line_and_working_fix(tmp_path, mistake):
    assert_script_hint_and_fix(tmp_path, mistake, lambda code: f"{code}\nserver.run()")


@parametrize_mistakes(hint_cases.CLIENT_MISTAKES)
def test_script_with_client_mistake_reports_line_and_working_fix(tmp_path, mistake):
    def build_ending(code):
        body = textwrap.indent(code, "    ")
        return f"async def main():\n{body}\nasyncio.run(main())\nserver.run()"

    assert_script_hint_and_fix(tmp_path, mistake, build_ending)


@parametrize_mistakes(hint_cases.SCRIPT_ENDING_MISTAKES)
def test_script_with_invalid_ending_reports_line_and_working_fix(tmp_path, mistake):
    assert_script_hint_and_fix(tmp_path, mistake, str)


@pytest.mark.parametrize("code", hint_cases.UNRELATED_ERRORS)
def test_cell_with_unrelated_error_ends_without_hint(kernel, code):
    kernel.run_successfully(
        f"try:\n    {code}\nexcept Exception as caught_error:\n    error = caught_error"
    )
    message = kernel.run_successfully("print(error, end='')")
    assert kernel.run_cell(code).error.endswith(message)


def test_cell_closing_client_of_earlier_cell_suggests_connect(kernel):
    kernel.run_successfully("client = await Client(kit.tap(server)).__aenter__()")
    assert (
        "use `kit.connect(...)`"
        in kernel.run_cell("await client.__aexit__(None, None, None)").error
    )


def test_cell_with_refused_connection_shows_line_and_cause(kernel):
    with socket.socket() as bound_socket:  # Bound but not listening, so connections are refused.
        bound_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}/mcp"
        for code in (f"async with Client({url!r}): pass", f"kit.connect({url!r})"):
            report = kernel.run_cell(code).error
            assert f"line 1\n    {code}" in report
            assert "Start the server first" in report or "Is the server running" in report


def test_script_with_key_error_from_dict_omits_variable_hint(server_file):
    assert "inherits" not in get_connect_error(server_file(top="{}['PATH']"))


def test_cell_importing_unguarded_server_file_suggests_main_guard(kernel, server_file):
    script = server_file(name="unguarded.py")
    report = kernel.run_cell(f"sys.path.append({str(script.parent)!r}); import unguarded").error
    assert 'if __name__ == "__main__":' in report
    server_file(name="unguarded.py", run='if __name__ == "__main__":\n    server.run()')
    kernel.run_successfully("import unguarded")


@pytest.mark.parametrize("name", ["DEMO_REGION", "DEMO_API_KEY"])
@pytest.mark.parametrize("is_set", [True, False])
@pytest.mark.parametrize(
    ("context", "expected"),
    [
        (HintContext.NOTEBOOK, 'env={"NAME": '),
        (HintContext.SCRIPT, 'env={"NAME": '),
        (HintContext.CONFIG_FILE, '"env": {"NAME": "..."}'),
        (HintContext.COMMAND_LINE, "--env NAME=..."),
    ],
)
def test_missing_variable_in_each_context_uses_its_syntax(
    server_file, monkeypatch, context, expected, is_set, name
):
    if is_set:
        monkeypatch.setenv(name, "north")
    transport = kit.tap(server_file(top=f"import os; os.environ[{name!r}]"), hint_context=context)
    with pytest.raises(kit.ServerError) as error_info:
        probe_server(transport.clone_transport(), "auto", 60)
    assert expected.replace("NAME", name) in str(error_info.value)
    assert "masked" not in str(error_info.value)


def test_interpreter_without_sdk_in_config_file_names_command_field():
    hint = get_error_hint("ModuleNotFoundError: No module named 'mcp'", HintContext.CONFIG_FILE)
    assert '"command"' in hint
    assert "sys.executable" not in hint


def test_interpreter_with_sdk_1_reports_version():
    error = "ImportError: cannot import name 'MCPServer' from 'mcp.server' (/v/site-packages/mcp)"
    assert "has version 1 of the SDK" in get_error_hint(error)


def test_installed_package_with_sdk_1_code_suggests_version_pin(tmp_path):
    module = tmp_path / "site-packages" / "old_server.py"
    module.parent.mkdir()
    module.write_text("from mcp.server.fastmcp import FastMCP")
    transport = kit.tap(
        [sys.executable, "-m", "old_server"],
        cwd=module.parent,
        hint_context=HintContext.CONFIG_FILE,
    )
    with pytest.raises(kit.ServerError, match=r'package old_server .*"--with", "mcp<2"'):
        probe_server(transport, "auto", 60)


def test_parse_traceback_with_windows_paths_matches_frame_rules():
    log = (
        'Traceback (most recent call last):\n  File "C:\\work\\server.py", line 9, in <module>\n'
        '    server.run("http")\n'
        '  File "C:\\v\\Lib\\site-packages\\mcp\\server\\mcpserver\\server.py", line 1, in run\n'
        "ValueError: Unknown transport: http\n"
    )
    assert "streamable-http" in parse_traceback(log).get_hint()


def test_template_value_with_slash_in_file_reports_two_working_fixes(server_file):
    body = "@server.resource('files://{path}')\ndef read_path(path: str): return path"
    with kit.connect(server_file(body)) as connection:
        with pytest.raises(MCPError) as error_info:
            connection.read_resource("files://docs/a.txt")
        assert connection.read_resource("files://docs%2Fa.txt").contents[0].text == "docs/a.txt"
        for uri in ("other://docs/a.txt", "files://../a.txt"):
            with pytest.raises(MCPError) as other_error_info:
                connection.read_resource(uri)
            assert not hasattr(other_error_info.value, "__notes__")
    (hint,) = error_info.value.__notes__
    assert "Read files://docs%2Fa.txt, or declare the template as files://{+path}." in hint
    with kit.connect(server_file(body.replace("{path}", "{+path}"))) as connection:
        assert connection.read_resource("files://docs/a.txt").contents[0].text == "docs/a.txt"


@pytest.mark.parametrize(
    "code",
    [
        f"raise ValueError('rejected {SECRET}')",
        f"value = '{SECRET}'; 1 / 0",
        f"value = '{SECRET}' +",
        f"raise ExceptionGroup('both', [ValueError('{SECRET}'), KeyError()])",
        f"async with Client(server): raise ValueError('{SECRET}')",
        f"raise MCPError(1, 'rejected {SECRET}')",
    ],
)
def test_cell_traceback_with_secret_is_masked_in_every_field(kernel, code):
    kernel.run_successfully(
        f"transport = kit.tap([sys.executable], env={{'SERVICE_TOKEN': '{SECRET}'}})"
    )
    messages = []
    kernel.client.execute_interactive(code, output_hook=messages.append, stop_on_error=False)
    outputs = []
    for message in messages:
        if message["msg_type"] in ("error", "stream"):
            outputs.append(message["content"])
    assert "masked" in str(outputs)
    assert SECRET not in str(outputs)


@pytest.mark.parametrize(
    "startup_code",
    [
        "import os; raise ValueError('x' * 485 + ' ' + os.environ['SERVICE_TOKEN'])",
        "import os, sys; sys.exit('x' * 185 + ' ' + os.environ['SERVICE_TOKEN'])",
        "import os; print('x' * 65, os.environ['SERVICE_TOKEN'], end='')",
    ],
)
def test_report_truncated_inside_secret_omits_its_prefix(server_file, startup_code):
    report = get_connect_error(server_file(top=startup_code), env={"SERVICE_TOKEN": SECRET})
    assert "xxx" in report
    assert SECRET[:8] not in report


def test_server_with_http_and_stdio_stays_connected(server_file):
    startup_code = (
        "import sys, time; print('Uvicorn running on x', file=sys.stderr); time.sleep(0.3)"
    )
    with kit.connect(server_file(top=startup_code)) as connection:
        assert connection.list_tools().tools
