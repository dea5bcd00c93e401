"""Fixtures and settings that all tests share."""

import os
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings

from mcp_kit.learner import workspace_sync
from mcp_kit.learner.workspace import Workspace
from scripts.install_peers import PEERS_DIRECTORY
from tests.support.system import ROOT, require_dependency

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Kernels are started as `python`, which must be this interpreter.
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def reference_directory():
    """The directory of reference files beside the repository."""
    directory = ROOT.parent / "shared"
    require_dependency(
        directory.is_dir(), "the ../shared directory of reference files does not exist", "shared"
    )
    return directory


@pytest.fixture(scope="session")
def peers_directory():
    """The directory in which the third-party servers and tools are installed."""
    require_dependency(
        (PEERS_DIRECTORY / "installed.txt").exists(),
        "the third-party peers are not installed: run scripts/install_peers.py",
        "peers",
    )
    return PEERS_DIRECTORY


@pytest.fixture
def builtin_workspace(tmp_path, monkeypatch):
    """A new workspace for the built-in course, which is also the working directory."""
    workspace = Workspace(tmp_path / "my course é")
    workspace_sync.sync_workspace(workspace, update=False)
    monkeypatch.chdir(workspace.root)
    return workspace


@pytest.fixture
def server_file(tmp_path):
    """A function that writes a server with an `add` tool and returns the file's path.

    The file contains `top`, the server and its tool, `body` and `run`, in that order.
    """

    def write_server_file(body="", top="", run="server.run()", name="my server.py"):
        path = tmp_path / name
        parts = [
            top,
            "from mcp.server import MCPServer\nserver = MCPServer('test')",
            "@server.tool()\ndef add(a: float, b: float) -> float:\n    return a + b",
            body,
            run,
        ]
        path.write_text("\n".join(textwrap.dedent(part) for part in parts if part), "utf-8")
        return path

    return write_server_file
