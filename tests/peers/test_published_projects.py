"""Real projects as targets: three published servers, and the capstone from notebook to wheel."""

import json
import os
import re

import pytest

import mcp_kit as kit
from tests.support.cli import KIT_COMMAND, run_cli
from tests.support.kernel import Kernel
from tests.support.mock_endpoint import create_completion, create_tool_call, serve_endpoint
from tests.support.notebooks import read_cells
from tests.support.projects import run_checked, validate_registry_entry
from tests.support.system import ROOT

# For each server: its peer environment, its target, a tool, its arguments and part of its result.
# The targets are a module, a file in a package, and a package that has only a console script.
PUBLISHED_SERVERS = {
    "time": ("modern", "mcp_server_time", "get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
    "git": ("git", "{site_packages}/mcp_server_git/server.py", "git_status", {"repo_path": "."}, "No commits yet"),
    "sqlite on SDK 1": ("sqlite", "{site_packages}/mcp_server_sqlite", "read_query", {"query": "SELECT 6 * 7 AS n"}, "42"),
}  # fmt: skip


@pytest.mark.parametrize("name", PUBLISHED_SERVERS)
def test_each_command_with_published_server_uses_its_environment(
    name, peers_directory, tmp_path, monkeypatch, capsys
):
    environment_name, target, tool_name, arguments, expected_text = PUBLISHED_SERVERS[name]
    [site_packages] = (peers_directory / environment_name).glob("lib/python*/site-packages")
    if target.startswith("{"):
        target = target.format(site_packages=site_packages)
        expected_note = f"Using {peers_directory / environment_name}/bin/python"
    else:
        (tmp_path / ".venv").symlink_to(peers_directory / environment_name)
        expected_note = f"Using {tmp_path.resolve()}/.venv/bin/python"
    monkeypatch.chdir(tmp_path)
    run_checked("git", "init")
    call_text = f"{tool_name} {json.dumps(arguments)}"

    with kit.connect(target) as connection:
        assert expected_text in connection.call_tool(tool_name, arguments).content[0].text
    explorer = kit.explore(target)
    try:
        explorer.call_tool(tool_name, arguments)
        assert expected_text in explorer.trace.messages[-1].text
    finally:
        explorer.close()
    debugger = kit.debug(target)
    try:
        debugger.run()
        debugger.call_tool(tool_name, arguments)
        debugger.run()
        assert expected_text in debugger.result.content[0].text
    finally:
        debugger.close()
    assert capsys.readouterr().err.count(expected_note) == 3

    lint_result = run_cli("lint", target, "--json", "--call", call_text.replace(" ", "=", 1), "--save", "lint.jsonl")  # fmt: skip
    assert json.loads(lint_result.stdout)["problems"] == []
    assert expected_text in (tmp_path / "lint.jsonl").read_text("utf-8")

    chat_result = run_cli("chat", target, "--allow", "*/*", input=f"call {call_text}\nquit\n")
    assert expected_text in chat_result.stdout

    config_result = run_cli("config", target)
    (tmp_path / "config.json").write_text(config_result.stdout)
    assert run_cli("config", "--check", "config.json", "--yes").exit_code == lint_result.exit_code

    with kit.connect([*KIT_COMMAND, "record", "--out", "record.jsonl", target]) as connection:
        connection.call_tool(tool_name, arguments)
    recording = kit.Trace.load("record.jsonl")
    assert any(expected_text in message.text for message in recording.messages)

    (tmp_path / "cases.toml").write_text(
        f'format_version = 1\n[[case]]\nquestion = "Do it."\ntool = "{tool_name}"\n'
    )
    monkeypatch.setenv("OPENAI_API_KEY", "mock-key")
    with serve_endpoint() as endpoint:
        tool_call = create_tool_call(tool_name, json.dumps(arguments))
        endpoint.responses = [create_completion(tool_calls=[tool_call])]
        options = ["--model", "mock", "--base-url", endpoint.url, "--repeats", "1", "--threshold", "1"]  # fmt: skip
        evaluation = run_cli("eval", "cases.toml", target, *options)
    assert evaluation.exit_code == 0, evaluation.output

    for result in (lint_result, chat_result, config_result, evaluation):
        assert expected_note in result.stderr


def test_capstone_as_project_with_dependency_and_wheel_is_launched_by_inspector(
    peers_directory, builtin_workspace, node_command, node_env, tmp_path, monkeypatch
):
    """uv installs from the package index, as it does for a learner."""
    uv = peers_directory / "modern" / "bin" / "uv"
    for name in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)
    solution = (ROOT / "solutions" / "16_capstone" / "help_desk.py").read_text("utf-8")
    (builtin_workspace.root / "exercises" / "16_capstone" / "help_desk.py").write_text(
        solution, "utf-8"
    )
    data_option = f"HELP_DESK_DIR={tmp_path / 'data'}"

    def call_through_inspector(target):
        config = json.loads(
            run_cli("config", target, "--name", "desk", "--env", data_option).stdout
        )
        (tmp_path / "config.json").write_text(json.dumps(config))
        command = [*node_command("mcp-inspector"), "--cli", "--config", tmp_path / "config.json"]
        command += ["--server", "desk", "--method", "tools/call", "--tool-name", "format_position"]
        return run_checked(*command, "--tool-arg", "position=22", env=node_env, cwd=os.sep)

    assert run_cli("new", "help-desk", "--from", "help_desk").exit_code == 0
    project = builtin_workspace.root / "help-desk"
    monkeypatch.chdir(project)
    run_checked(uv, "sync")

    new_tool = '''import humanize


@server.tool()
def format_position(position: Annotated[int, Field(description="A position in the queue")]) -> str:
    """Format a position as an ordinal."""
    return humanize.ordinal(position)


if __name__'''
    server_path = project / "src" / "help_desk" / "server.py"
    server_path.write_text(solution.replace("if __name__", new_tool), "utf-8")
    output = run_cli("lint", ".", "--env", data_option).output
    assert f"The environment {project.resolve() / '.venv'} has no module humanize" in output

    run_checked(uv, "add", "humanize")
    assert re.search(r"\b7 passed in", run_checked(uv, "run", "pytest", "-q"))
    assert run_cli("lint", ".", "--env", data_option).stdout.startswith("0 errors, 0 warnings")
    assert "22nd" in call_through_inspector(".")

    run_checked(uv, "build")
    clean_directory = tmp_path / "clean"
    run_checked(uv, "venv", clean_directory / ".venv")
    monkeypatch.chdir(clean_directory)
    run_checked(uv, "pip", "install", *project.glob("dist/*.whl"))
    server_path.unlink()  # Only the installed copy remains.
    assert "teaching-kit" not in run_checked(uv, "pip", "list")
    assert "22nd" in call_through_inspector("help_desk")


def test_bundle_and_server_json_of_lesson_20_pass_official_validators(
    peers_directory, builtin_workspace, node_command, node_env, tmp_path
):
    sources = [cell.source for cell in read_cells(ROOT / "notebooks/20_publishing.ipynb", "code")]
    markers = ("%load_ext", "%%writefile", "def run_module", '"new"', "tomllib.loads", '"hatchling"', "manifest = ", "bundle_path = ")  # fmt: skip
    kernel = Kernel(builtin_workspace.root)
    try:
        for source in sources:
            if any(marker in source for marker in markers):
                kernel.run_successfully(source)
        kernel.run_successfully(builtin_workspace.course.get_step("20-describe-bundle").solution)
        kernel.run_successfully(
            "entry = json.loads((project_directory / 'server.json').read_bytes())\n"
            "entry['packages'].append(describe_bundle('https://github.com/a/b/c.mcpb', bundle_path.read_bytes()))\n"
            "Path('server.json').write_text(json.dumps(entry))\n"
            "Path('postage.mcpb').write_bytes(bundle_path.read_bytes())"
        )
    finally:
        kernel.close()
    entry = json.loads((builtin_workspace.root / "server.json").read_bytes())

    directory = tmp_path / "unpacked"
    mcpb = node_command("mcpb")
    run_checked(*mcpb, "unpack", builtin_workspace.root / "postage.mcpb", directory, env=node_env)
    assert "passes" in run_checked(*mcpb, "validate", directory / "manifest.json", env=node_env)

    settings = json.loads((directory / "manifest.json").read_bytes())["server"]
    assert (directory / settings["entry_point"]).is_file()
    command = [peers_directory / "modern" / "bin" / settings["mcp_config"]["command"]]
    command += [
        text.replace("${__dirname}", str(directory)) for text in settings["mcp_config"]["args"]
    ]
    with kit.connect(command, env=os.environ, timeout=300) as connection:
        result = connection.call_tool("get_postage", {"weight_grams": 2000})
    assert result.structured_content == {"result": 500}
    validate_registry_entry(entry)
