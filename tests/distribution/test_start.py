"""Tests of start.py, with stubs in place of venv, pip and uv."""

from types import SimpleNamespace

import pytest

import start


@pytest.fixture
def installers(tmp_path, monkeypatch):
    """Records each installation of the project, and makes the programs in `failing_programs` fail."""
    (tmp_path / "pyproject.toml").write_text("original")
    monkeypatch.setattr(start, "ROOT", tmp_path)
    monkeypatch.setattr(start, "VENV", tmp_path / "venv")
    monkeypatch.setattr(start, "PYTHON", tmp_path / "venv" / "python")
    monkeypatch.delenv("UV_DEFAULT_INDEX", raising=False)
    state = SimpleNamespace(calls=[], failing_programs=set(), pip_config="", index_url=None)

    def create_venv(directory, **options):
        directory.mkdir(exist_ok=True)
        start.PYTHON.touch()

    def record_command(command, env=None, **options):
        program = command[2]
        if "--editable" in command:
            state.calls.append((program, command[command.index("--editable") + 1]))
            state.index_url = (env or {}).get("UV_DEFAULT_INDEX")
        return int(program in state.failing_programs)

    monkeypatch.setattr(start.venv, "create", create_venv)
    monkeypatch.setattr(start.subprocess, "call", record_command)
    monkeypatch.setattr(
        start.subprocess, "run", lambda command, **options: SimpleNamespace(stdout=state.pip_config)
    )
    return state


def test_install_project_installs_only_for_new_extras_or_pyproject(installers):
    for extras in ("", "", "[dev]", "", "[dev]"):
        start.install_project(extras)
    (start.ROOT / "pyproject.toml").write_text("modified")
    start.install_project("")
    assert installers.calls == [("uv", "."), ("uv", ".[dev]"), ("uv", ".")]


def test_install_project_when_uv_fails_uses_pip(installers):
    installers.failing_programs = {"uv"}
    start.install_project("")
    start.install_project("")
    assert installers.calls == [("uv", "."), ("pip", ".")]


def test_install_project_after_failure_installs_again(installers):
    installers.failing_programs = {"uv", "pip"}
    with pytest.raises(SystemExit, match="Run this again"):
        start.install_project("")
    installers.failing_programs = set()
    start.install_project("")
    assert installers.calls == [("pip", "."), ("uv", ".")]


def test_install_project_with_pip_index_passes_it_to_uv(installers):
    installers.pip_config = (
        ":env:.index-url='https://variable.example/simple'\n"
        "download.index-url='https://download.example/simple'\n"
        "global.index-url='https://file.example/simple'\n"
    )
    start.install_project("")
    assert installers.index_url == "https://variable.example/simple"


def test_install_project_with_pip_no_index_uses_pip(installers):
    installers.pip_config = "install.no-index='true'\n"
    start.install_project("")
    assert installers.calls == [("pip", ".")]
