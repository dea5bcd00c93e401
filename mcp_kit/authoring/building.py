"""Runs a notebook and saves its outputs, in a form that is identical on every run."""

import json
import re
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from mcp_kit.authoring.notebook_runs import (
    CELL_TIMEOUT_SECONDS,
    create_kernel_environment,
    open_temporary_workspace,
)
from mcp_kit.course.model import Course
from mcp_kit.errors import CourseError
from mcp_kit.files import write_file_atomically
from mcp_kit.jupyter import strip_widget_views
from mcp_kit.learner.exercise_cells import fill_exercise_cells

NOTEBOOK_METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
EDITOR_METADATA_KEYS = {"collapsed", "execution", "scrolled", "trusted"}
# Constants that replace the values which differ on every run. nbval.cfg masks the same values.
REPLACEMENTS_BY_PATTERN = {
    r"(?<=127\.0\.0\.1:)[3-6]\d{4}\b": "54321",
    r"(?<=date: )\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT": "Tue, 28 Jul 2026 12:00:00 GMT",
}


def build_notebook(course: Course, path: Path) -> None:
    """Fill a notebook's exercise cells with their starters, run it, and save it.

    Args:
        course: The course. The notebook runs in a new workspace of it.
        path: One of the course's own notebooks.

    Raises:
        CourseError: If a cell raises an exception or times out. The file is then unchanged.
    """
    with open_temporary_workspace(course) as workspace:
        notebook = nbformat.reads(path.read_text("utf-8-sig"), as_version=4)
        notebook.metadata = nbformat.from_dict(NOTEBOOK_METADATA)
        notebook.nbformat_minor = 5
        starters = {exercise.slug: exercise.starter for exercise in course.exercises}
        fill_exercise_cells(notebook, starters)
        _execute_notebook(notebook, workspace.root / "notebooks" / path.name)
    notebook.metadata = nbformat.from_dict(NOTEBOOK_METADATA)
    strip_widget_views(notebook)
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        for key in EDITOR_METADATA_KEYS:
            cell.metadata.pop(key, None)
        if cell.get("outputs"):
            cell.outputs = [_replace_nondeterministic_values(output) for output in cell.outputs]
    write_file_atomically(path, nbformat.writes(notebook) + "\n")


def _execute_notebook(notebook: nbformat.NotebookNode, path: Path) -> None:
    # With no kernel directories, "python3" is this interpreter, whatever the user has registered.
    kernel_manager = AsyncKernelManager(
        kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[])
    )
    client = NotebookClient(
        notebook,
        kernel_manager,
        timeout=CELL_TIMEOUT_SECONDS,
        extra_arguments=["--log-level=ERROR"],
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(path.parent)}},
    )
    try:
        client.execute(cleanup_kc=True, env=create_kernel_environment())
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        message = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
        raise CourseError(f"{path.name} was not built. {message}") from None


def _replace_nondeterministic_values(output: nbformat.NotebookNode) -> nbformat.NotebookNode:
    text = json.dumps(output)
    for pattern, replacement in REPLACEMENTS_BY_PATTERN.items():
        text = re.sub(pattern, replacement, text)
    replaced_output: nbformat.NotebookNode = nbformat.from_dict(json.loads(text))
    return replaced_output
