"""mcp-kit lint against live servers: probes, and mistakes in a server's source files."""

import json
import os
import runpy
import sys
from pathlib import Path

import pytest
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route, Router

import mcp_kit as kit
from mcp_kit.client.server_probing import probe_server
from mcp_kit.lint.probes import FOREIGN_ORIGIN, PROBE_HEADER, find_probe_indexes
from mcp_kit.protocol.methods import META_PREFIX
from mcp_kit.servers import calculator
from mcp_kit.wire.serving import Served
from tests.support.cli import run_cli, run_cli_subprocess

MODES = ["auto", "legacy"]
# A stdio server that validates nothing. UNKNOWN_METHOD_ACTION is replaced by a statement.
PERMISSIVE_SERVER = """
import json, sys
def build_result(request):
    result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "public"}
    if request["method"] == "server/discover":
        return result | {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
    if request["method"] == "initialize":
        version, info = request["params"]["protocolVersion"], {"name": "a", "version": "1"}
        return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    tool = {"name": "a", "description": "A.", "inputSchema": {"type": "object"}}
    return result | {"tools": [tool]}
if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if request["method"].startswith("mcp-kit/"):
            UNKNOWN_METHOD_ACTION
        if "id" in request:
            response = {"jsonrpc": "2.0", "id": request["id"], "result": build_result(request)}
            print(json.dumps(response), flush=True)
"""
MAIN_SCRIPT = """from mcp.server import MCPServer
server = MCPServer("demo")
{definitions}
import {module}
if __name__ == "__main__":
    server.run()
"""
TOOL_MODULE = """import os
from {module} import server
@server.tool()
def get_version() -> int:
    "Return the version."
    return 1
"""


def run_lint(*arguments):
    return json.loads(run_cli("lint", "--json", *arguments).output)


def get_rules(report):
    return [finding["rule"] for finding in report["findings"]]


def write_permissive_server(directory, action="pass"):
    path = directory / "server.py"
    path.write_text(PERMISSIVE_SERVER.replace("UNKNOWN_METHOD_ACTION", action), "utf-8")
    return path


def serve_permissive_server(directory, intercept=lambda request: None):
    build_result = runpy.run_path(str(write_permissive_server(directory)))["build_result"]

    async def handle_request(request):
        message = await request.json()
        response = intercept(request)
        if response or "id" not in message:
            return response or Response(status_code=202)
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": build_result(message)}
        return JSONResponse(reply)

    served = Served()
    return served.start(Router([Route(served.path, handle_request, methods=["POST"])]))


@pytest.mark.parametrize("mode", [*MODES, "2026-07-28"])
@pytest.mark.parametrize(
    "options", [{}, {"json_response": True}, {"stateless_http": True}, None], ids=str
)
def test_lint_correct_server_has_no_findings_live_or_saved(mode, options, tmp_path):
    path = tmp_path / "trace.jsonl"
    with kit.serve(calculator.server, **(options or {})) as served:
        target = calculator.__file__ if options is None else served.url
        report = run_lint("--mode", mode, "--save", path, target)
    assert report == run_lint(path) == {"version": 1, "findings": [], "problems": []}
    trace = kit.Trace.load(path)
    assert len(find_probe_indexes(trace.events)) >= 4
    assert not {"tools/call", "resources/read"} & {message.method for message in trace.messages}
    assert "mcp-kit/no-such-method" in trace.show().html


@pytest.mark.parametrize("name", ["invoices", "notes", "orders", "weather"])
@pytest.mark.parametrize("mode", MODES)
def test_lint_example_server_has_no_false_findings(name, mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = run_lint("--mode", mode, "--", sys.executable, "-m", f"mcp_kit.servers.{name}")
    # The forecast tool's parameter `day` has no description.
    expected = ["parameter-description"] if name == "weather" else []
    assert (get_rules(report), report["problems"]) == (expected, [])


@pytest.mark.parametrize("mode", MODES)
def test_lint_deployable_server_receives_credentials_and_has_no_findings(mode, tmp_path):
    module = runpy.run_path(str(Path(__file__).parents[2] / "deploy" / "server" / "server.py"))
    token = "test-token-" + "0123456789" * 3
    path = tmp_path / "trace.jsonl"
    app = module["build_app"](module["read_settings"]({"MCP_TOKEN": token}))
    with Served().start(app) as served:
        header = f"Authorization: Bearer {token}"
        report = run_lint(
            "--mode", mode, "--header", header, "--save", path, f"{served.origin}/mcp"
        )
    assert (report["findings"], report["problems"]) == ([], [])
    statuses = {event.http.status for event in kit.Trace.load(path).events}
    assert 403 in statuses
    assert 401 not in statuses
    assert token not in path.read_text("utf-8")


@pytest.mark.parametrize("mode", MODES)
def test_lint_origin_validation_disabled_is_one_error(mode):
    settings = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    with kit.serve(calculator.server, transport_security=settings) as served:
        result = run_cli("lint", "--mode", mode, served.url)
    assert result.exit_code == 1
    assert "error: origin-validation" in result.output
    assert f"{FOREIGN_ORIGIN} received HTTP 200 and a result. Expected HTTP 403." in result.output
    assert "1 error, 0 warnings" in result.output


@pytest.mark.parametrize(
    ("transport", "mode", "expected"),
    [
        ("stdio", "auto", "method version meta"),
        ("stdio", "legacy", "method version"),
        ("http", "auto", "method version meta origin header header header"),
        ("http", "legacy", "method origin version version"),
    ],
)
def test_lint_permissive_server_reports_each_probe_live_and_saved(
    transport, mode, expected, tmp_path
):
    path = tmp_path / "trace.jsonl"
    with serve_permissive_server(tmp_path) as served:
        target = served.url if transport == "http" else tmp_path / "server.py"
        report = run_lint("--mode", mode, "--save", path, target)
    assert get_rules(report) == [f"{name}-validation" for name in expected.split()]
    assert run_lint(path) == report


def test_lint_legacy_session_of_handshake_probe_is_deleted(tmp_path):
    with kit.serve(calculator.server) as served:
        run_lint("--mode", "legacy", "--save", tmp_path / "trace.jsonl", served.url)
    http_details = [event.http for event in kit.Trace.load(tmp_path / "trace.jsonl").events]
    assert [http.status for http in http_details if http.verb == "DELETE" and http.status] == [
        200
    ] * 2


def test_lint_redirected_probe_is_not_followed_or_reported(tmp_path):
    def redirect_probe(request):
        return RedirectResponse("/elsewhere") if PROBE_HEADER in request.headers else None

    with serve_permissive_server(tmp_path, redirect_probe) as served:
        report = run_lint("--save", tmp_path / "trace.jsonl", served.url)
    assert (report["findings"], report["problems"]) == ([], [])
    assert len({event.http.url for event in kit.Trace.load(tmp_path / "trace.jsonl").events}) == 1


def test_lint_ignored_probe_is_one_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_kit.client.probe_transport.MAX_PROBE_SECONDS", 0.1)
    report = run_lint(write_permissive_server(tmp_path, "continue"))
    assert (get_rules(report), report["problems"]) == (["probe-unanswered"], [])


def test_lint_server_crash_on_probe_names_the_exception(tmp_path):
    report = run_lint(write_permissive_server(tmp_path, "raise KeyError('no handler')"))
    [error_message] = report["problems"]
    assert error_message.startswith("The server failed on an invalid request from lint.")
    assert "KeyError" in error_message


def test_probe_server_with_non_probing_tap_sends_no_probes():
    trace = probe_server(kit.tap(calculator.server), "auto", 30).trace
    assert not find_probe_indexes(trace.events)
    assert all(
        f"{META_PREFIX}clientCapabilities" in message.meta
        for message in trace.messages
        if not message.is_reply
    )


@pytest.mark.parametrize("module", ["tools", "package.tools"])
@pytest.mark.parametrize(
    "definitions", ["", "@server.resource('a://b')\ndef read() -> str:\n    return ''"]
)
def test_lint_double_import_names_the_line_and_the_tool(module, definitions, tmp_path):
    script = tmp_path / "main.py"
    script.write_text(MAIN_SCRIPT.format(definitions=definitions, module=module), "utf-8")
    tool_path = tmp_path / f"{module.replace('.', '/')}.py"
    tool_path.parent.mkdir(exist_ok=True)
    tool_path.write_text(TOOL_MODULE.format(module="main"), "utf-8")
    [finding] = run_lint(script)["findings"]
    assert finding["rule"] == "double-import"
    assert finding["what"].endswith(
        "tools.py line 2 imports main.py a second time, so the server does not list get_version."
    )


def test_lint_double_import_with_every_tool_listed_has_no_findings(tmp_path):
    source = MAIN_SCRIPT.format(definitions="", module="tools")
    source = source.replace("server.run()", "tools.server.run()")
    (tmp_path / "main.py").write_text(source, "utf-8")
    (tmp_path / "tools.py").write_text(TOOL_MODULE.format(module="main"), "utf-8")
    assert run_lint(tmp_path / "main.py")["findings"] == []


@pytest.mark.parametrize(
    ("decorator", "expected"), [("", ["wrapper-signature"]), ("@functools.wraps(function)", [])]
)
def test_lint_decorator_is_reported_only_without_wraps(decorator, expected, tmp_path):
    definitions = f"""
def log_calls(function):
    {decorator}
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper
@server.tool()
@log_calls
def get_version() -> int:
    "Return the version."
    return 1
"""
    script = tmp_path / "main.py"
    source = MAIN_SCRIPT.format(definitions=f"import functools{definitions}", module="os")
    script.write_text(source, "utf-8")
    assert get_rules(run_lint(script)) == expected


def test_lint_without_docstrings_returns_the_same_report(tmp_path):
    path = write_permissive_server(tmp_path)
    environment = os.environ | {"PYTHONOPTIMIZE": "2", "PYTHONDONTWRITEBYTECODE": "1"}
    report = json.loads(run_cli_subprocess("lint", "--json", path, env=environment).stdout)
    assert report["findings"]
    assert report == run_lint(path)
