"""mcp-kit new."""

import json
import os
import secrets
import subprocess
import sys
import tomllib

import httpx2
import pytest

from tests.support.cli import run_cli
from tests.support.projects import run_checked, validate_registry_entry, write_files
from tests.support.system import ROOT, find_free_port
from tests.support.waiting import wait_until

CAPSTONE_PATH = ROOT / "solutions" / "16_capstone" / "help_desk.py"
SERVER_SOURCE = "from mcp.server import MCPServer\napp = MCPServer('test')\n"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_new_without_source_passes_its_tests_and_both_linters(tmp_path):
    directory = tmp_path / "My Server"
    assert run_cli("new", directory).exit_code == 0
    assert "9 passed" in run_checked(sys.executable, "-m", "pytest", "-q", cwd=directory)
    run_checked(sys.executable, "-m", "ruff", "check", cwd=directory)
    run_checked(sys.executable, "-m", "ruff", "format", "--check", "src", "tests", cwd=directory)
    assert run_cli("lint", directory).stdout.startswith("0 errors, 0 warnings")


def test_new_with_http_option_requires_token_and_passes_lint(tmp_path):
    run_cli("new", tmp_path / "shop")
    port = find_free_port()
    command = [sys.executable, "-m", "shop", "--http", "--port", str(port)]
    options = {"cwd": tmp_path / "shop" / "src", "stdout": subprocess.DEVNULL}
    process = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=120, **options)
    assert (process.returncode, "set SHOP_HTTP_TOKEN" in process.stderr) == (2, True)

    token = secrets.token_urlsafe()
    url = f"http://127.0.0.1:{port}/mcp"

    def get_status():
        try:
            return httpx2.post(url, trust_env=False).status_code
        except httpx2.ConnectError:
            return None

    with subprocess.Popen(
        command, env=os.environ | {"SHOP_HTTP_TOKEN": token}, **options
    ) as server:
        try:
            assert wait_until(get_status, timeout_seconds=60) == 401
            result = run_cli("lint", url, "--header", f"Authorization: Bearer {token}")
            assert result.stdout.startswith("0 errors, 0 warnings")
        finally:
            server.kill()


def test_new_from_exercise_copies_answer_of_learner(builtin_workspace):
    answer = CAPSTONE_PATH.read_bytes() + b"# My own answer.\n"
    (builtin_workspace.root / "exercises" / "16_capstone" / "help_desk.py").write_bytes(answer)
    result = run_cli("new", "desk", "--from", "help_desk")
    assert "mcp-kit lint . --env HELP_DESK_DIR=..." in result.stdout
    assert (builtin_workspace.root / "desk/src/desk/server.py").read_bytes() == answer
    project = tomllib.loads((builtin_workspace.root / "desk/pyproject.toml").read_text("utf-8"))[
        "project"
    ]
    assert [name.partition(">")[0] for name in project["dependencies"]] == ["mcp", "pydantic"]
    assert not any(
        b"mcp_kit" in content for content in read_files(builtin_workspace.root / "desk").values()
    )


@pytest.mark.parametrize(
    "summary", ['Quotes " and \\ and {{ name }} and é 😀.', "x" * 101, "a\x07b"]
)
def test_new_with_unusual_docstring_writes_files_valid_under_registry_schema(tmp_path, summary):  # fmt: skip
    source = (
        f"{summary!r}\nimport os\n{SERVER_SOURCE}os.environ['SHOP_API_KEY'], os.getenv('REGION')\n"
    )
    write_files(tmp_path, {"answer.py": source})
    run_cli(
        "new", tmp_path / "shop", "--from", tmp_path / "answer.py", "--namespace", "com.example"
    )
    entry = json.loads((tmp_path / "shop/server.json").read_text("utf-8"))
    assert entry["name"] == "com.example/shop"
    assert entry["packages"][0]["environmentVariables"] == [
        {"name": "REGION", "isRequired": False, "isSecret": False},
        {"name": "SHOP_API_KEY", "isRequired": True, "isSecret": True},
    ]
    pyproject = tomllib.loads((tmp_path / "shop/pyproject.toml").read_text("utf-8"))
    expected_description = summary if summary.startswith("Quotes") else "The shop MCP server."
    assert pyproject["project"]["description"] == entry["description"] == expected_description
    validate_registry_entry(entry)


@pytest.mark.parametrize("existing_path", ["README.md", "src/shop/server.py", "tests"])
def test_new_with_conflicting_file_changes_no_file(tmp_path, existing_path):
    directory = write_files(tmp_path / "shop", {existing_path: "mine"})
    result = run_cli("new", directory)
    assert result.exit_code == 1 and existing_path in result.output.replace("\\", "/")
    assert read_files(directory) == {directory / existing_path: b"mine"}


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        (SERVER_SOURCE + "import mcp_kit\n", [], "line 3 imports mcp_kit"),
        (SERVER_SOURCE + "import sibling\n", [], "line 3 imports another local file"),
        (SERVER_SOURCE + "app.run()\n", [], "line 3 starts the server"),
        ("def add(a, b): ...\n", [], "must define one server"),
        ("def (", [], "is not valid Python"),
        (SERVER_SOURCE, ["--name", "2fast"], "cannot be a project's name"),
        (SERVER_SOURCE, ["--name", "json"], "--name json-server"),
        (SERVER_SOURCE, ["--name", "mcp"], "--name mcp-server"),
        (SERVER_SOURCE, ["--namespace", 'a"/b'], "is not a reversed domain name"),
    ],
)
def test_new_with_invalid_input_names_cause_and_writes_nothing(tmp_path, source, options, expected_message):  # fmt: skip
    write_files(tmp_path, {"answer.py": source, "sibling.py": ""})
    result = run_cli("new", tmp_path / "shop", "--from", tmp_path / "answer.py", *options)
    assert result.exit_code == 1 and expected_message in result.output
    assert not (tmp_path / "shop").exists()


def test_new_with_run_call_in_docstring_creates_project(tmp_path):
    write_files(tmp_path, {"answer.py": f'"""Start it with app.run()."""\n{SERVER_SOURCE}'})
    assert run_cli("new", tmp_path / "shop", "--from", tmp_path / "answer.py").exit_code == 0


def test_new_with_unknown_import_and_setup_code_warns_of_both(tmp_path):
    source = f"import unknown_module\n{SERVER_SOURCE}if __name__ == '__main__':\n    print()\n    app.run()\n"
    write_files(tmp_path, {"answer.py": source})
    result = run_cli("new", tmp_path / "shop", "--from", tmp_path / "answer.py")
    assert "provides the module unknown_module" in result.stderr
    assert "the block at line 4" in result.stderr
    assert "import app as server" in (tmp_path / "shop/src/shop/__main__.py").read_text("utf-8")
