"""The example servers and the recording proxy, tested with third-party clients."""

import json
import re
import subprocess
import sys

import pytest

import mcp_kit as kit
from mcp_kit.host_config.generation import generate_config
from mcp_kit.servers import calculator, notes
from tests.support.system import ROOT

# The tools-call scenarios are omitted: they require specific tools, and pass on any other server.
CONFORMANCE_SCENARIOS = {
    "2025-11-25": ["server-initialize", "ping", "tools-list", "resources-list", "prompts-list", "server-sse-multiple-streams", "dns-rebinding-protection", "server-session-lifecycle"],
    "2026-07-28": ["tools-list", "caching", "http-header-validation", "sep-2164-resource-not-found"],
}  # fmt: skip
# For each server: the Inspector's arguments, and a substring of the expected result.
INSPECTOR_CALLS = {
    "calculator": (["--tool-name", "add", "--tool-arg", "a=2", "b=3"], "5.0"),
    "notes": (["--tool-name", "add_note", "--tool-arg", "title=Milk", "body=Buy"], "notes://Milk"),
}


@pytest.mark.parametrize(
    ("era", "expected_first_method"), [("legacy", "initialize"), ("auto", "server/discover")]
)
@pytest.mark.parametrize("name", INSPECTOR_CALLS)
def test_inspector_through_recording_proxy_returns_result_and_valid_trace(
    name, era, expected_first_method, node_command, node_env, tmp_path
):
    server_path = ROOT / "mcp_kit" / "servers" / f"{name}.py"
    recording_path = tmp_path / "trace.jsonl"
    config = generate_config(
        server_path, env={"MCP_NOTES_DIR": str(tmp_path / "notes")}, recording_path=recording_path
    )
    config["mcpServers"][name]["protocolEra"] = era
    (tmp_path / "config.json").write_text(json.dumps(config))
    arguments, expected_text = INSPECTOR_CALLS[name]
    command = [*node_command("mcp-inspector"), "--cli", "--config", "config.json", "--server", name]
    command += ["--protocol-era", era, "--method", "tools/call", *arguments]
    process = subprocess.run(
        command, env=node_env, cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert expected_text in process.stdout, process.stderr
    traces = [kit.Trace.load(path) for path in sorted(tmp_path.glob("trace*.jsonl"))]
    assert expected_first_method in [trace.messages[0].method for trace in traces]
    messages = []
    for trace in traces:
        messages += trace.messages
        assert trace.lint().errors == []
    assert any(expected_text in message.text for message in messages)


@pytest.mark.parametrize(
    "server", [calculator.server, notes.server], ids=lambda server: server.name
)
def test_example_server_in_official_conformance_scenarios_passes(
    server, node_command, node_env, tmp_path, monkeypatch
):
    monkeypatch.setenv("MCP_NOTES_DIR", str(tmp_path / "notes"))
    with kit.serve(server) as served:
        for version, scenarios in CONFORMANCE_SCENARIOS.items():
            for scenario in scenarios:
                command = [*node_command("conformance"), "server", "--url", served.url]
                command += ["--scenario", scenario, "--spec-version", version]
                process = subprocess.run(
                    command, env=node_env, cwd=tmp_path, capture_output=True, text=True, timeout=120
                )
                details = (scenario, process.stdout[-2000:], process.stderr[-500:])
                assert process.returncode == 0, details
                assert re.search(r"Passed: [1-9]\d*/\d+, 0 failed", process.stdout), details


def test_calculator_with_sdk1_client_returns_structured_result(peers_directory):
    client_source = (
        "import asyncio, sys; from mcp import ClientSession, StdioServerParameters, stdio_client\n"
        "async def main():\n"
        "    async with stdio_client(StdioServerParameters(command=sys.argv[1], args=sys.argv[2:])) as streams, ClientSession(*streams) as session:\n"
        "        await session.initialize()\n"
        "        print((await session.call_tool('add', {'a': 2, 'b': 3})).structuredContent)\n"
        "asyncio.run(main())"
    )
    command = [
        peers_directory / "legacy" / "bin" / "python",
        "-c",
        client_source,
        sys.executable,
        calculator.__file__,
    ]
    assert subprocess.check_output(command, text=True, timeout=120) == "{'result': 5.0}\n"
