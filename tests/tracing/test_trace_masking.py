"""A masked trace has the same lint findings as its original. Errors and logs are masked too."""

import json
import random
import sys

import pytest
from mcp.server import MCPServer
from mcp.shared.inbound import encode_header_value

import mcp_kit as kit
from mcp_kit.protocol.events import Event
from mcp_kit.tracing.recorder import Recorder
from tests.support.traces import make_event, make_request, make_result, make_trace, wrap_in_http

SECRET = "Zq7Lm2" + "Zr9Tb4Kx"
PROTOCOL_WORDS = ["complete", "description", "tools/call", "2026-07-28", "resultType", "echo_data"]


def list_findings(trace):
    return [(finding.rule, finding.step) for finding in trace.lint()]


def save_and_load(trace, directory):
    trace.save(directory / "trace.jsonl")
    return kit.Trace.load(directory / "trace.jsonl")


def create_echo_server():
    server = MCPServer("echo", log_level="WARNING")

    @server.tool()
    def echo_data(data: dict) -> dict[str, object]:
        """Return data."""
        return data

    return server


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("transport", ["memory", "http"])
def test_lint_masked_trace_matches_original(mode, transport, tmp_path):
    random_generator = random.Random(mode + transport)
    values = [*PROTOCOL_WORDS, "application/json", "properties", "12345678", SECRET, 'a"b\\c é 123']
    server = create_echo_server()
    with (
        kit.serve(server) as served,
        kit.connect(served.url if transport == "http" else server, mode=mode) as connection,
    ):
        connection.list_tools()
        for value in random_generator.sample(values, len(values)):
            name = random_generator.choice(["token", "password", "github_token"])
            connection.call_tool("echo_data", {"data": {name: value, "count": 12345678}})
    connection.trace.secrets += values
    loaded_trace = save_and_load(connection.trace, tmp_path)
    assert list_findings(loaded_trace) == list_findings(connection.trace)
    assert [message.method for message in loaded_trace.messages] == [
        message.method for message in connection.trace.messages
    ]
    assert loaded_trace.reply("tools/list").text == connection.trace.reply("tools/list").text
    assert loaded_trace.reply("tools/call").result["structuredContent"]["count"] == 12345678
    assert SECRET not in (tmp_path / "trace.jsonl").read_text()


@pytest.mark.parametrize("name", ["password", "region"])
@pytest.mark.parametrize("value", ["abc", SECRET, "pässword 12345"])
def test_lint_mirrored_header_still_matches_masked_body(name, value, tmp_path):
    schema = {"type": "object", "properties": {name: {"type": "string", "x-mcp-header": "Token"}}}
    tool_call = wrap_in_http(
        make_request(2, "tools/call", name="login", arguments={name: value}),
        mcp_protocol_version="2026-07-28",
        mcp_method="tools/call",
        mcp_name="login",
        mcp_param_token=encode_header_value(value),
    )
    list_response = make_result(1, tools=[{"name": "login", "inputSchema": schema}])
    trace = make_trace(make_request(1, "tools/list"), list_response, tool_call)
    loaded_trace = save_and_load(trace, tmp_path)
    assert list_findings(loaded_trace) == list_findings(trace)
    assert ("http-headers", 3) not in list_findings(loaded_trace)
    if name == "password":
        assert loaded_trace.events[2].http.headers["mcp-param-token"] == "[masked-1]"


def test_lint_invalid_session_id_is_reported_after_masking(tmp_path):
    initialize_request = make_event("client", {"id": 1, "method": "initialize", "params": {}})
    response = make_event("server", {"id": 1, "result": {"protocolVersion": "2025-11-25"}})
    trace = make_trace(
        wrap_in_http(initialize_request),
        wrap_in_http(response, status=200, mcp_session_id=f"a {SECRET}"),
    )
    loaded_trace = save_and_load(trace, tmp_path)
    assert ("http-session", 2) in list_findings(loaded_trace)
    assert SECRET not in loaded_trace.events[1].http.headers["mcp-session-id"]


def test_lint_truncated_quotation_contains_no_part_of_secret():
    lines = [make_event("server", "x" * length + " " + SECRET) for length in range(0, 200, 5)]
    findings = make_trace(*lines, secrets=[SECRET]).lint()
    assert len(findings) == len(lines)
    assert not any(SECRET[:4] in finding.what for finding in findings)


def test_recorder_error_and_warning_mask_secret_from_earlier_event():
    warnings = []
    trace = make_trace(wrap_in_http(make_request(1, "ping"), authorization=f"Bearer {SECRET}"))
    recorder = Recorder("server", trace, on_warning=warnings.append)
    recorder.emit_warning(f"rejected {SECRET}")
    recorder.record_failure(f"crashed on {SECRET}")
    assert (warnings, str(recorder.create_error())) == (
        ["rejected [masked-1]"],
        "crashed on [masked-1]",
    )


def test_audit_prefixed_field_is_masked_and_stays_json(tmp_path):
    data = {"github_token": 'a"b' + SECRET, "name": "ada", "count": 3}
    path = tmp_path / "audit.jsonl"
    with kit.Host(
        {"s": create_echo_server()}, approve=lambda tool_call: True, audit_file=path
    ) as host:
        host.ask("call echo_data " + json.dumps({"data": data}))
    assert SECRET not in path.read_text()
    for entry in host.audit:
        assert json.loads(entry["arguments"]) == {"data": data | {"github_token": "[masked-1]"}}


def test_save_command_line_secret_is_masked_in_stderr(tmp_path):
    script = "import sys; input(); sys.exit('rejected ' + sys.argv[2])"
    with pytest.raises(kit.ServerError, match=r"rejected \[masked-1\]"):
        kit.connect([sys.executable, "-S", "-c", script, "--db-password", "hunter2"])
    trace = make_trace(Event("stderr", "server", "rejected hunter2"), secrets=["hunter2"])
    assert save_and_load(trace, tmp_path).stderr == "rejected [masked-1]"


@pytest.mark.parametrize(("schema_type", "is_reported"), [("string", False), ("integer", True)])
def test_lint_masked_output_ignores_only_content_constraints(schema_type, is_reported, tmp_path):
    token = {"anyOf": [{"type": schema_type, "pattern": "^Zq", "minLength": 14}, {"type": "null"}]}
    schema = {"type": "object", "properties": {"token": token}}
    trace = make_trace(
        make_request(1, "tools/list"),
        make_result(1, tools=[{"name": "login", "inputSchema": {}, "outputSchema": schema}]),
        make_request(2, "tools/call", name="login"),
        make_result(2, content=[], structuredContent={"token": SECRET}),
    )
    findings = list_findings(save_and_load(trace, tmp_path))
    assert findings == list_findings(trace)
    assert (("structured-output", 4) in findings) == is_reported
