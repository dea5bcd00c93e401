"""Helpers for tests that move files and progress between workspaces."""

import contextlib
import json
import shutil

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import progress_store, workspace_sync
from mcp_kit.learner.workspace import Workspace
from tests.support.system import ROOT

EXERCISE = load_builtin_course().get_exercise("first_tool")
EXERCISE_FILE_NAME = EXERCISE.workspace_name
NOTEBOOK_NAME = "notebooks/00_start_here.ipynb"
SOLUTION = (ROOT / "solutions" / EXERCISE.relative_path).read_bytes()


def create_workspace(directory):
    workspace_sync.sync_workspace(Workspace(directory), update=False)
    return Workspace(directory)


def restore_saved_outputs(workspace):
    """Replace a workspace's notebooks with the course's copies, which have saved outputs."""
    for path in workspace.course.notebook_paths:
        shutil.copyfile(path, workspace.root / "notebooks" / path.name)


def create_checkout(directory):
    """Copy the parts of this checkout that the kit needs to run."""
    for name in ("mcp_kit", "checks", "lessons", "notebooks", "exercises", "solutions"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("course.toml", "start.py"):
        shutil.copy(ROOT / name, directory)
    return Workspace(directory)


def write_file(workspace, name, content):
    path = workspace.root / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def read_files(workspace):
    paths = [path for path in workspace.root.rglob("*") if path.is_file()]
    return {path.relative_to(workspace.root).as_posix(): path.read_bytes() for path in paths}


def save_submission(workspace, source, passed, exercise=EXERCISE):
    """Write an exercise file and record its verdict, without starting the grader."""
    workspace.get_exercise_path(exercise).write_bytes(source)
    with progress_store.update_progress(workspace) as progress:
        exercise_progress = progress.get_exercise_progress(exercise)
        exercise_progress.checks += 1
        exercise_progress.passed = passed
        exercise_progress.digest = progress_store.compute_source_digest(source)


def get_state(workspace, exercise=EXERCISE):
    return progress_store.read_progress(workspace).get_exercise_state(
        exercise, workspace.get_exercise_path(exercise).read_bytes()
    )


def append_cell(workspace, source, name=NOTEBOOK_NAME):
    notebook = json.loads((workspace.root / name).read_bytes())
    cell = {"cell_type": "markdown", "metadata": {}, "source": source.splitlines(keepends=True)}
    notebook["cells"].append(cell)
    write_file(workspace, name, json.dumps(notebook, indent=1))


def export_from(workspace, path):
    with contextlib.chdir(workspace.root / "notebooks"):
        return repr(kit.export("Ada", path))


def import_into(workspace, path):
    with contextlib.chdir(workspace.root / "notebooks"):
        return repr(kit.restore(path))
