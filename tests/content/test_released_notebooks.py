"""Learners keep their notebooks across updates, so released notebooks must run on this library."""

import shutil
import subprocess

import pytest

from mcp_kit.authoring.notebook_runs import run_nbval
from tests.support.docs import SLOW_TESTS_ENABLED
from tests.support.system import ROOT

RELEASE_COMMIT = "047c68d"
RELEASED_NOTEBOOK_NAMES = [
    "00_start_here",
    "01_why_mcp",
    "02_calculator",
    "03_message_flow",
    "04_handshakes",
    "05_notes",
    "06_tool_loop",
    "07_many_servers",
    "08_mcp_rest_and_function_calling",
    "09_transports",
    "10_asking_the_user",
    "11_state_and_change",
    "12_security",
    "13_authorization",
    "14_real_hosts",
    "15_migration_clinic",
    "16_capstone",
    "appendix_asyncio",
    "playground",
]

pytestmark = pytest.mark.skipif(
    not SLOW_TESTS_ENABLED, reason="runs every released notebook: set MCP_KIT_TEST_SLOW=1"
)


def read_released_file(relative_path):
    """Return a file's content at RELEASE_COMMIT. Skip the test if that commit is unavailable."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    command = ["git", "cat-file", "-e", f"{RELEASE_COMMIT}^{{commit}}"]
    if subprocess.run(command, cwd=ROOT, capture_output=True).returncode != 0:
        pytest.skip(f"commit {RELEASE_COMMIT} is not in this clone")
    return subprocess.check_output(["git", "show", f"{RELEASE_COMMIT}:{relative_path}"], cwd=ROOT)


@pytest.mark.parametrize("name", RELEASED_NOTEBOOK_NAMES)
def test_released_notebook_on_current_library_raises_no_unexpected_error(name, builtin_workspace):
    relative_path = f"notebooks/{name}.ipynb"
    notebook_path = builtin_workspace.root / relative_path
    notebook_path.write_bytes(read_released_file(relative_path))
    # nbval accepts an exception only in a cell that is tagged raises-exception.
    assert run_nbval(notebook_path, compare_outputs=False) == []
