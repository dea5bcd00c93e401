"""Tests that run on Windows. On Linux, `scripts/test_wine.py` runs them under Wine.

They use only what a learner installs, and none of the fixtures of `tests/conftest.py`.
"""

import os
import sys
from pathlib import Path

import pytest

from tests.support.workspaces import create_workspace

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """A new workspace in a path with a space and accents, which is also the working directory."""
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    workspace = create_workspace(tmp_path / "Ángela's course")
    monkeypatch.chdir(workspace.root)
    return workspace
