"""A file in a package, a module and a project directory are targets."""

import json
import os
import sys

import pytest

import mcp_kit as kit
from mcp_kit.errors import FileFormatError, InvalidArgumentError, NotFoundError, ServerError
from mcp_kit.process.python_targets import resolve_command_target, resolve_python_target
from mcp_kit.servers import calculator
from mcp_kit.wire.endpoints import resolve_endpoint
from tests.support.cli import run_cli
from tests.support.projects import (
    PYPROJECT,
    SERVER_SOURCE,
    SHOP_FILES,
    create_environment,
    create_stub_environment,
    write_files,
)

MAIN_BLOCK = '\nif __name__ == "__main__":\n    server.run()\n'
STANDALONE_SOURCE = (
    "from mcp.server import MCPServer\nserver = MCPServer('standalone')\n" + MAIN_BLOCK
)
CALL_MAIN = ("-P", "-c", "import sys; from shop.cli import main; sys.exit(main())")


@pytest.fixture(autouse=True)
def deactivated_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project with a src/ layout and no environment, which is also the working directory."""
    directory = write_files(tmp_path.resolve() / "my shop é", SHOP_FILES)
    monkeypatch.chdir(directory)
    return directory


def get_runtime_state(connection):
    return connection.call_tool("get_facts", {}).structured_content["result"]


def test_connect_with_project_uses_its_environment_and_restarts_after_edit(project, capsys):
    create_environment(project / ".venv")
    with kit.connect([project, "--flag"], cwd=project.parent) as connection:
        assert get_runtime_state(connection) == ["7", str(project / ".venv"), "--flag"]
        (project / "src/shop/pricing.py").write_text("RATE = 8\n")
        assert get_runtime_state(connection)[0] == "8"
    assert capsys.readouterr().err.count(f"Using {project / '.venv'}") == 1


def test_config_with_file_in_package_launches_from_directory_with_shadowing_file(project, tmp_path):
    create_environment(project / ".venv")
    write_files(project, {"src/shop/server.py": SERVER_SOURCE + MAIN_BLOCK})
    result = run_cli("config", "src/shop/server.py", "--", "--flag")
    entry = json.loads(result.stdout)["mcpServers"]["shop"]
    write_files(tmp_path / "other", {"shop.py": "raise SystemExit(3)"})
    command = [entry["command"], *entry["args"]]
    with kit.connect(command, env=entry["env"], cwd=tmp_path / "other") as connection:
        assert get_runtime_state(connection) == ["7", str(project / ".venv"), "--flag"]


def test_connect_with_missing_dependency_names_environment(project):
    create_environment(project / ".venv", has_sdk=False)
    with pytest.raises(ServerError) as error:
        kit.connect(project)
    assert f"The environment {project / '.venv'} has no module mcp." in str(error.value)
    assert "server.py line 3" in str(error.value)
    assert "sys.executable" not in str(error.value)


def test_config_check_with_missing_dependency_names_environment(project):
    create_environment(project / ".venv", has_sdk=False)
    (project / "config.json").write_text(run_cli("config", ".").stdout)
    result = run_cli("config", "--check", "config.json", "--yes")
    assert result.exit_code == 1
    assert f"The environment {project / '.venv'} has no module mcp." in result.output


def test_lint_with_module_that_its_package_imports_again_reports_double_import(project):
    tools_source = (
        "from .server import server\n@server.tool()\ndef get_price() -> int:\n    return 1\n"
    )
    server_source = SERVER_SOURCE + "from . import tools\n" + MAIN_BLOCK
    write_files(project, {"src/shop/tools.py": tools_source, "src/shop/server.py": server_source})
    assert (
        "tools.py line 1 imports server.py a second time" in run_cli("lint", "shop.server").output
    )


@pytest.mark.parametrize(
    "target",
    [".", "src/shop", "src/shop/__init__.py", "src/shop/cli.py", "src/shop/server.py", "shop", "shop.server", "shop.cli:main"],
)  # fmt: skip
def test_resolve_with_each_form_of_target_calls_entry_point(project, target):
    interpreter = create_stub_environment(project / ".venv")
    python_target = resolve_python_target(target)
    assert python_target.argv == (interpreter, *CALL_MAIN)
    assert python_target.extend_variables({"PYTHONPATH": "other"}) == {
        "PYTHONPATH": f"{project / 'src'}{os.pathsep}other"
    }


@pytest.mark.parametrize(
    ("directory_name", "interpreter_path", "script_path"),
    [
        (".venv", "bin/python", "bin/shop-mcp"),
        ("venv", "Scripts/python.exe", "Scripts/shop-mcp.exe"),
        ("custom", "python.exe", "Scripts/shop-mcp.exe"),
    ],
)
def test_resolve_with_each_layout_uses_console_script_only_if_current(
    project, directory_name, interpreter_path, script_path
):
    directory = project / directory_name
    interpreter = create_stub_environment(directory, interpreter_path)
    for script_text, expected_argv in [
        (f"#!{interpreter}\nfrom shop.cli import main", (str(directory / script_path),)),
        (f"#!{interpreter}\nfrom shop.old import main", (interpreter, *CALL_MAIN)),
        ("#!/moved/bin/python\nfrom shop.cli import main", (interpreter, *CALL_MAIN)),
    ]:
        write_files(directory, {script_path: script_text})
        assert resolve_python_target(project).argv == expected_argv


def test_resolve_with_named_conda_environment_of_python_3_10_omits_safe_path_option(
    project, tmp_path, monkeypatch
):
    directory = tmp_path / "envs" / "shop-env"
    interpreter = create_stub_environment(directory)
    (directory / "pyvenv.cfg").unlink()
    write_files(directory, {"conda-meta/python-3.10.4-h1.json": "", "conda-meta/python-dotenv-1.0.json": ""})  # fmt: skip
    (project / "environment.yml").write_bytes(b'\xef\xbb\xbfname: "shop-env"\r\n')
    monkeypatch.setenv("CONDA_ENVS_PATH", str(directory.parent))
    python_target = resolve_python_target(project)
    assert python_target.argv == (interpreter, *CALL_MAIN[1:])
    assert python_target.environment.describe_versions() == "conda, Python 3.10"


def test_resolve_with_several_environments_follows_documented_order(project, tmp_path, monkeypatch):
    def get_interpreter():
        return resolve_python_target(project).argv[0]

    assert get_interpreter() == sys.executable
    activated_interpreter = create_stub_environment(tmp_path / "activated")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "activated"))
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "base")
    assert get_interpreter() == sys.executable
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "activated"))
    assert get_interpreter() == activated_interpreter
    first_interpreter = create_stub_environment(project / "first")
    assert get_interpreter() == first_interpreter
    create_stub_environment(project / "second")
    with pytest.raises(InvalidArgumentError, match="several environments: first, second"):
        get_interpreter()
    write_files(project.parent, {"pyproject.toml": "[tool.uv.workspace]"})
    assert create_stub_environment(project.parent / ".venv") == get_interpreter()
    assert create_stub_environment(project / ".venv") == get_interpreter()
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "first")
    assert get_interpreter() == first_interpreter


def test_resolve_with_environment_without_interpreter_names_it(project):
    write_files(project, {".venv/pyvenv.cfg": ""})
    with pytest.raises(NotFoundError, match=r"\.venv has no executable interpreter"):
        resolve_python_target(project)


@pytest.mark.parametrize(
    "files",
    [
        {"exercises/02/server.py": STANDALONE_SOURCE, "notebooks/a.ipynb": ""},
        {"my-course/exercises/02/server.py": STANDALONE_SOURCE, "my-course/notebooks/a.ipynb": ""},
        {"tools/server.py": STANDALONE_SOURCE, "pyproject.toml": '[project]\nname = "unrelated"'},
    ],
    ids=["clone", "workspace in clone", "project without SDK"],
)
def test_resolve_with_standalone_script_in_other_project_uses_warm_launcher(project, files, capsys):
    create_stub_environment(project / ".venv")
    path = write_files(project, files) / next(iter(files))
    endpoint = resolve_endpoint(path)
    assert (endpoint.script, endpoint.env, capsys.readouterr().err) == (path, {}, "")


def test_resolve_with_example_server_uses_warm_launcher():
    assert str(resolve_endpoint(calculator.__file__).script) == calculator.__file__


def test_resolve_with_package_file_that_imports_sibling_by_top_level_name_runs_script(project):
    write_files(project, {"src/shop/app.py": "import pricing\n" + STANDALONE_SOURCE})
    assert resolve_endpoint("src/shop/app.py").script == project / "src/shop/app.py"


def test_resolve_with_standalone_script_in_sdk_project_uses_its_environment(project):
    interpreter = create_stub_environment(project / ".venv")
    write_files(project, {"weather.py": STANDALONE_SOURCE})
    assert resolve_python_target("weather.py").argv == (interpreter, str(project / "weather.py"))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no sticky bit")
def test_resolve_with_environment_in_shared_directory_ignores_it(project):
    create_stub_environment(project / ".venv")
    write_files(project, {"user/server.py": STANDALONE_SOURCE})
    project.chmod(0o1777)
    assert resolve_python_target("user/server.py").argv[0] == sys.executable


@pytest.mark.parametrize(
    ("files", "expected_arguments"),
    [
        ({"app/__init__.py": "", "app/__main__.py": ""}, ("-P", "-m", "app")),
        ({"src/app/server.py": SERVER_SOURCE + MAIN_BLOCK}, ("-P", "-m", "app.server")),
        ({"server.py": STANDALONE_SOURCE, "main.py": ""}, ("{directory}/server.py",)),
        ({"pyproject.toml": '[tool.poetry.scripts]\nshop = "shop.cli:main"'}, CALL_MAIN),
        ({"pyproject.toml": PYPROJECT + 'shop-admin = "shop.admin:main"'}, CALL_MAIN),
        ({"pyproject.toml": "\ufeff" + PYPROJECT.replace("\n", "\r\n")}, CALL_MAIN),
    ],
    ids=["flat", "namespace package", "script", "Poetry", "two scripts", "BOM and CRLF"],
)
def test_resolve_with_project_directory_selects_server(tmp_path, files, expected_arguments):
    directory = write_files(tmp_path.resolve(), files)
    interpreter = create_stub_environment(directory / ".venv")
    expected_arguments = [argument.replace("{directory}/", f"{directory}{os.sep}") for argument in expected_arguments]  # fmt: skip
    assert resolve_python_target(directory).argv == (interpreter, *expected_arguments)


@pytest.mark.parametrize(
    ("files", "error_type", "expected_message"),
    [
        ({"package.json": "{}"}, InvalidArgumentError, "has no Python server"),
        ({"pyproject.toml": "[project"}, FileFormatError, "is not valid TOML"),
        ({"pyproject.toml": '[project.scripts]\na = "a; b"'}, FileFormatError, "the script 'a'"),
        ({"pyproject.toml": '[project.scripts]\na = "p:a"\nb = "p:b"'}, InvalidArgumentError, r"p:a \(a\), p:b \(b\)"),
        ({"src/a/__main__.py": "", "src/b/__main__.py": ""}, InvalidArgumentError, "several servers"),
    ],
)  # fmt: skip
def test_resolve_with_invalid_project_names_cause(tmp_path, files, error_type, expected_message):
    with pytest.raises(error_type, match=expected_message):
        resolve_python_target(write_files(tmp_path, files))


def test_resolve_with_unknown_module_names_environment(project):
    create_environment(project / ".venv", has_sdk=False)
    with pytest.raises(InvalidArgumentError, match=r"a module in the environment .*\.venv"):
        resolve_python_target("shop.missing")


def test_resolve_command_with_program_returns_none(project):
    write_files(project, {"node/__init__.py": "", "run.py": "#!/usr/bin/env python3\n"})
    (project / "run.py").chmod(0o755)
    for argv in ([sys.executable, "-m", "shop"], ["missing-program"], ["code"]):
        assert resolve_command_target(argv, project) is None
    if sys.platform != "win32":
        assert resolve_command_target(["./run.py"], project) is None


def test_lint_with_missing_trace_file_reports_file_and_not_module(project):
    result = run_cli("lint", "shop.jsonl")
    assert result.exit_code == 1
    assert "shop.jsonl" in result.output and "module" not in result.output.replace(str(project), "")
