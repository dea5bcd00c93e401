"""`start.py` and the `mcp-kit` commands on Windows, each in its own process."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from mcp_kit.process.processes import SpawnedProcess
from mcp_kit.servers import calculator
from tests.support.cli import KIT_COMMAND
from tests.support.docs import SLOW_TESTS_ENABLED
from tests.support.system import ROOT, find_free_port
from tests.support.waiting import wait_until
from tests.support.workspaces import EXERCISE, SOLUTION

COMMAND_TIMEOUT_SECONDS = 600
EVALUATION_CASES_TOML = """format_version = 1
[[case]]
question = "What is 2 + 3?"
tool = "add"
"""

slow_test = pytest.mark.skipif(not SLOW_TESTS_ENABLED, reason="set MCP_KIT_TEST_SLOW=1")
pytestmark = pytest.mark.usefixtures("workspace")


def run_command(*arguments, input="", expected_exit_code=0):
    process = subprocess.run(
        [*KIT_COMMAND, *arguments],
        input=input,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    assert process.returncode == expected_exit_code, process.stdout
    assert "Traceback" not in process.stdout
    return process.stdout


def fetch_page(url):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    try:
        with opener.open(url, timeout=30) as response:
            return response.read().decode()
    except OSError:
        return ""


@contextlib.contextmanager
def start_command(*arguments):
    with Path("server.log").open("wb") as log:
        process = SpawnedProcess([*KIT_COMMAND, *arguments], os.environ, Path.cwd(), log)
    with process:
        try:
            yield process
        finally:
            process.kill()


def test_doctor_grades_an_exercise():
    assert "ok   Grading" in run_command("doctor")


def test_redirected_output_with_character_outside_code_page_is_utf8():
    assert "数 é" in run_command("init", "数 é")


def test_start_with_long_path_exits_before_installing(tmp_path):
    directory = tmp_path / ("d" * 90)
    directory.mkdir()
    for name in ("start.py", "pyproject.toml"):
        shutil.copy(ROOT / name, directory)
    code = "import start, winreg; winreg.QueryValueEx = lambda key, name: (0, 4); start.main([])"
    process = subprocess.run([sys.executable, "-c", code], cwd=directory, capture_output=True)
    assert b"Move this directory to a shorter path" in process.stderr
    assert not (directory / ".venv").exists()


@slow_test
def test_learner_commands_record_and_transfer_progress(workspace, monkeypatch):
    run_command("check", EXERCISE.slug, expected_exit_code=1)
    assert "Hint 1" in run_command("hint", EXERCISE.slug)
    workspace.get_exercise_path(EXERCISE).write_bytes(SOLUTION)
    run_command("check", EXERCISE.slug)
    assert "@server.tool" in run_command("solution", EXERCISE.slug)
    run_command("quiz", "00", input="a\n" * 20)
    progress = run_command("progress")
    run_command("export", "class/work.zip", "--name", "Ángela 数")
    run_command("reset", EXERCISE.slug)
    run_command("update")
    run_command("report", "class")
    assert "Ángela 数" in next(Path("class-report").glob("*.html")).read_text("utf-8")
    run_command("init", "../other")
    monkeypatch.chdir("../other")
    run_command("import", workspace.root / "class" / "work.zip")
    assert run_command("progress") == progress


@slow_test
def test_inspection_commands_with_server_file_succeed():
    server_path = shutil.copy(calculator.__file__, Path("calculatór.py").absolute())
    run_command("lint", server_path, "--save", "trace.json")
    run_command("view", "trace.json", "--out", "trace.html")
    assert "tools/list" in Path("trace.html").read_text("utf-8")
    # The pattern also matches files, which must not replace it.
    output = run_command("chat", server_path, "--allow", "*/*", input="What is 2 + 3?\nquit\n")
    assert "5" in output
    Path("cases.toml").write_text(EVALUATION_CASES_TOML)
    run_command("eval", "cases.toml", server_path, "--scripted", "--threshold", "100%")
    config = subprocess.check_output([*KIT_COMMAND, "config", server_path])
    [entry] = json.loads(config)["mcpServers"].values()
    assert str(server_path) in entry["args"]
    Path("config.json").write_bytes(config)
    run_command("config", "config.json", "--check", "--yes")


@slow_test
def test_new_writes_project_that_passes_lint_and_its_tests():
    run_command("new", "my project")
    run_command("lint", "my project")
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd="my project", check=True)


@slow_test
def test_course_commands_build_verify_and_package_new_course():
    run_command("course", "new", "../acmé", "--lessons", "00")
    run_command("course", "build", "../acmé")
    run_command("course", "verify", "../acmé")
    run_command("course", "package", "../acmé", "../learners")
    run_command("init", "../student", "--course", "../learners")
    assert Path("../student/notebooks/00_start_here.ipynb").is_file()


@slow_test
def test_handout_and_links_write_every_lesson():
    run_command("handout", "site")
    assert len(list(Path("site").rglob("[0-9][0-9]_*.html"))) >= 21
    assert "02_calculator" in run_command("links", "https://github.com/example/course")


@slow_test
def test_lab_serves_first_lesson():
    port = find_free_port()
    arguments = ["lab", "--no-browser", f"--port={port}", "--IdentityProvider.token=test"]
    url = f"http://127.0.0.1:{port}/api/contents/notebooks/00_start_here.ipynb?token=test"
    with start_command(*arguments):
        page = wait_until(lambda: fetch_page(url), COMMAND_TIMEOUT_SECONDS)
    assert json.loads(page)["type"] == "notebook"


@slow_test
def test_class_serve_registers_learner_and_serves_dashboard():
    with start_command("class", "serve", "--port=0") as server:
        instructions = b"".join(server.stdout.readline() for _ in range(3)).decode()
        dashboard_url = re.search(r"http://\S+/dashboard\S+", instructions)[0]
        code = re.search(r'code="(.+?)"', instructions)[1]
        run_command("class", "join", dashboard_url.split("/dashboard")[0], "Ángela", "--code", code)
        assert "Ángela" in run_command("class", "status")
        assert "<html" in fetch_page(dashboard_url)
        run_command("class", "leave")
