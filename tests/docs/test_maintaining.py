"""The documented commands for maintainers."""

import os
import re
import shutil
import subprocess

import pytest

from benchmarks import GROUPS
from tests.support.docs import SLOW_TESTS_ENABLED, copy_repository, read_code_blocks, slow
from tests.support.system import ROOT, require_dependency

pytestmark = slow


def test_contributing_commands_rebuild_identical_notebook_and_save_screenshots(tmp_path):
    require_dependency(shutil.which("chromium"), "Chromium is not installed")
    clone_directory = copy_repository(tmp_path / "clone")
    notebook_name = "notebooks/02_calculator.ipynb"
    [script] = read_code_blocks("CONTRIBUTING.md", "sh")
    subprocess.run(
        ["bash", "-ec", script],
        cwd=clone_directory,
        env=os.environ | {"PYTHONPATH": str(clone_directory)},
        check=True,
    )
    assert (clone_directory / notebook_name).read_bytes() == (ROOT / notebook_name).read_bytes()
    assert len(list((clone_directory / "shots").glob("*.png"))) > 1


@pytest.mark.parametrize("group", GROUPS)
def test_speed_page_contains_every_benchmark_row(group, monkeypatch):
    if group == "browser":
        require_dependency(shutil.which("chromium"), "Chromium is not installed")
    elif not SLOW_TESTS_ENABLED:
        pytest.skip("takes too long for CI: set MCP_KIT_TEST_SLOW=1")
    # With this variable set, ipykernel's stderr has no file descriptor, which the SDK needs.
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    [command] = read_code_blocks("docs/speed.md", "console")
    assert f"[{group}]" in command
    table = subprocess.check_output(
        [*command.partition("[")[0].split(), group], cwd=ROOT, text=True
    )
    print(table)
    page = (ROOT / "docs" / "speed.md").read_text("utf-8")
    rows = re.findall(r"^\| [^|(]+", table, re.MULTILINE)
    assert len(rows) > 2
    assert [row for row in rows if row not in page] == []
