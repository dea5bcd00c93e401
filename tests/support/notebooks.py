"""Reading the course's notebooks, and verifying them with `mcp-kit course verify`."""

import subprocess

import nbformat

from tests.support.cli import KIT_COMMAND
from tests.support.system import ROOT


def read_cells(notebook_path, cell_type=None):
    """Read a notebook's cells.

    Args:
        notebook_path: The notebook file.
        cell_type: "code" or "markdown", or None for every cell.

    Returns:
        The cells in order, as nbformat nodes.
    """
    notebook = nbformat.read(notebook_path, as_version=4)
    return [cell for cell in notebook.cells if cell_type in (None, cell.cell_type)]


def assert_course_verifies(*options):
    """Assert that `mcp-kit course verify` passes for the built-in course.

    Args:
        *options: The command's options, which select the stage and the notebooks.
    """
    command = [*KIT_COMMAND, "course", "verify", ROOT, *options]
    process = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert process.returncode == 0, process.stdout + process.stderr
