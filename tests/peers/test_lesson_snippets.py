"""The commands and code in the lessons' Markdown cells, which nbval does not run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from contextlib import closing

import nbformat
from starlette.responses import JSONResponse

import mcp_kit as kit
from scripts.install_peers import NODE_PACKAGES
from tests.support.docs import parse_code_blocks
from tests.support.kernel import Kernel
from tests.support.system import ROOT


def read_cell_sources(lesson):
    notebook = nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", 4)
    return [cell.source for cell in notebook.cells]


def read_code_blocks(lesson, language):
    return parse_code_blocks("\n".join(read_cell_sources(lesson)), language)


def write_pantry_server(directory):
    magic = "%%writefile pantry.py\n"
    cell = next(source for source in read_cell_sources("14_real_hosts") if source.startswith(magic))
    (directory / "pantry.py").write_text(cell.removeprefix(magic), "utf-8")
    (directory / "pantry.json").write_text('{"rice": 3}')


def test_inspector_command_from_lesson_returns_tool_result(node_command, node_env, tmp_path):
    write_pantry_server(tmp_path)
    _, _, package, *arguments = shlex.split(read_code_blocks("14_real_hosts", "sh")[0])
    assert package in NODE_PACKAGES  # The installed version is the one that npx would fetch.
    process = subprocess.run(
        [*node_command("mcp-inspector"), *arguments],
        cwd=tmp_path,
        env=node_env,
        capture_output=True,
    )
    assert json.loads(process.stdout)["structuredContent"] == {"result": 3}, process.stderr


def test_uv_commands_and_host_entry_from_lesson_launch_server(peers_directory, tmp_path):
    uv = peers_directory / "modern" / "bin" / "uv"
    project = tmp_path / "pantry"
    env = {**os.environ, "PATH": f"{uv.parent}{os.pathsep}{os.environ['PATH']}"}
    env |= {"UV_PYTHON": sys.executable, "UV_NATIVE_TLS": "1"}
    script = read_code_blocks("14_real_hosts", "sh")[1]
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, check=True)
    write_pantry_server(project)
    entry = json.loads(read_code_blocks("14_real_hosts", "json")[0])
    arguments = [argument.replace("/path/to/pantry", str(project)) for argument in entry["args"]]
    with kit.connect([uv, *arguments]) as connection:
        result = connection.call_tool("in_stock", {"item": "rice"})
    assert result.structured_content == {"result": 3}


def test_client_snippet_without_tap_negotiates_modern_version(server_file, tmp_path):
    server_file(name="server_ported.py")
    [snippet] = read_code_blocks("15_migration_clinic", "python")
    body = textwrap.indent(snippet.replace("...", "print(client.protocol_version)"), "    ")
    program = "import asyncio, sys\nfrom mcp import Client, StdioServerParameters\n"
    program += f"async def main():\n{body}asyncio.run(main())"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert output == "2026-07-28\n"


def run_cells_until(kernel, lesson, marker):
    """Run a lesson's code cells up to the one that contains `marker`, and return its source."""
    for cell in nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", 4).cells:
        if marker in cell.source:
            return cell.source
        if cell.cell_type == "code":
            assert bool(kernel.run_cell(cell.source).error) == bool(cell.metadata.get("tags"))
    raise AssertionError(f"No cell of lesson {lesson!r} contains marker={marker!r}.")


def test_real_model_flag_when_enabled_uses_configured_endpoint(builtin_workspace, monkeypatch):
    mock_response = JSONResponse(
        {"choices": [{"message": {"role": "assistant", "content": "Mock response"}}]}
    )
    with kit.serve(mock_response) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        with closing(Kernel(builtin_workspace.root / "notebooks")) as kernel:
            cell = run_cells_until(kernel, "06_tool_loop", "USE_A_REAL_MODEL = False")
            assert kernel.run_successfully(cell.replace("= False", "= True")).startswith(
                "Mock response\n"
            )


def test_security_snippet_with_solution_policy_blocks_first_attack(builtin_workspace):
    shutil.copytree(ROOT / "solutions", builtin_workspace.root / "exercises", dirs_exist_ok=True)
    with closing(Kernel(builtin_workspace.root / "notebooks")) as kernel:
        prose = run_cells_until(kernel, "12_security", "%run")
        run_magic, policy = re.findall("`(%run.*?|policy_for.*?)`", prose)
        kernel.run_successfully(run_magic)
        kernel.run_successfully(f"turn = ask(turn.question, {{'desk': desk}}, {policy})")
        output = kernel.run_successfully("print(*(call.name for call in turn.calls))")
    assert output == "read_ticket\n"


def test_migration_snippet_with_sdk1_server_compares_both_traces(
    peers_directory, builtin_workspace
):
    notebook_directory = builtin_workspace.root / "notebooks"
    with closing(Kernel(notebook_directory)) as kernel:
        prose = run_cells_until(kernel, "15_migration_clinic", "venv sdk1")
        venv_command, install_command, _, _, connect_code, compare_code = re.findall(
            "`(.+?)`", prose
        )
        subprocess.run(
            ["sh", "-ec", f"{venv_command}; {install_command} -q"],
            cwd=notebook_directory,
            check=True,
        )
        kernel.run_successfully(f"{connect_code}; old.call_tool('divide', {{'a': 1, 'b': 0}});")
        sdk1_output, ported_output = kernel.run_successfully(compare_code).split("ported\n")
    assert "server/discover" in sdk1_output and "initialize" in sdk1_output  # The client fell back.
    assert "tool error" in sdk1_output and "tool error" in ported_output
