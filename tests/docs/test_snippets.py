"""Runs the code blocks of the user docs, and verifies their links and tables.

`console` blocks and the JupyterHub page install software or take minutes, so the other modules in
this directory run them.
"""

import json
import re
import shlex
import subprocess
import sys

import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.lint import RULES
from tests.support.docs import PAGE_PATHS, read_code_blocks
from tests.support.kernel import Kernel
from tests.support.local_model import require_local_model
from tests.support.system import ROOT


def parametrize_pages(language):
    """Parametrize a test with each page that has a code block in `language`."""
    paths = [path for path in PAGE_PATHS if path.stem != "jupyterhub"]
    paths = [path for path in paths if read_code_blocks(path, language)]
    return pytest.mark.parametrize("page", paths, ids=lambda path: path.stem)


@parametrize_pages("python")
def test_python_blocks_run_without_error(page, builtin_workspace, monkeypatch):
    if page.stem == "local-model":
        require_local_model()
        monkeypatch.setenv("MCP_KIT_MODEL_THREADS", "1")
    kernel = Kernel(builtin_workspace.root)
    try:
        for block in read_code_blocks(page, "python"):
            kernel.run_successfully(block)
    finally:
        kernel.close()


@parametrize_pages("sh")
def test_shell_commands_exit_with_zero(page, builtin_workspace, server_file):
    server_path = server_file(name=builtin_workspace.root / "server.py")
    entry = {"command": sys.executable, "args": [str(server_path)]}
    (builtin_workspace.root / "config.json").write_text(
        json.dumps({"mcpServers": {"server": entry}})
    )
    kit.export(to=builtin_workspace.root / "handed-in" / "a.zip")
    for line in "".join(read_code_blocks(page, "sh")).splitlines():
        process = subprocess.run(
            shlex.split(line, comments=True), input=b"", capture_output=True, timeout=120
        )
        assert process.returncode == 0, (line, process.stdout, process.stderr)


def test_blocks_in_other_languages_match_tested_counts():
    """After adding such a block, add a test that runs it, and then update these counts."""
    block_counts = {}
    for page in PAGE_PATHS:
        for language in ("console", "yaml", "json", "toml", "bash"):
            blocks = read_code_blocks(page, language)
            if blocks:
                block_counts[page.name, language] = len(blocks)
    assert block_counts == {
        ("README.md", "console"): 1,
        ("authoring.md", "console"): 6,
        ("authoring.md", "toml"): 3,
        ("evaluations.md", "console"): 1,
        ("evaluations.md", "toml"): 1,
        ("jupyterhub.md", "yaml"): 1,
        ("live-class.md", "console"): 2,
        ("speed.md", "console"): 1,
        ("teaching.md", "console"): 2,
    }


@pytest.mark.parametrize(
    "page", [*PAGE_PATHS, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.stem
)
def test_relative_links_resolve_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_rule_table_lists_every_lint_rule_under_its_severity():
    page = (ROOT / "docs" / "inspecting.md").read_text("utf-8")
    [table] = re.findall(r"^\| Subject \| Errors \| Warnings \|\n((?:\|.*\n)+)", page, re.MULTILINE)
    documented_rules = set()
    for row in table.splitlines()[1:]:  # The first row is the header's separator.
        _, error_cell, warning_cell = row.removeprefix("|").removesuffix("|").split("|")
        for severity, cell in [("error", error_cell), ("warning", warning_cell)]:
            documented_rules.update((name, severity) for name in re.findall("`(.+?)`", cell))
    assert documented_rules == {(rule.name, rule.severity) for rule in RULES}


def test_readme_counts_and_teaching_guide_slugs_match_course():
    course = load_builtin_course()
    readme = (ROOT / "README.md").read_text("utf-8")
    assert f"{len(course.lessons)} lessons, {len(course.exercises)} graded" in readme

    guide = (ROOT / "docs" / "teaching.md").read_text("utf-8")
    schedule_rows = re.findall(r"^\| \d+ \|.*", guide, re.MULTILINE)
    documented_slugs = set(re.findall(r"`(\w+)`", "".join(schedule_rows)))
    assert documented_slugs <= {exercise.slug for exercise in course.exercises}
