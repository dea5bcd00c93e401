"""Runs a course's notebooks under nbval, as a learner receives them and with their solutions."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp_kit.course.model import Course, Lesson
from mcp_kit.course.notebooks import read_course_notebook
from mcp_kit.learner import progress_store
from mcp_kit.learner.exercise_cells import fill_exercise_cells, iter_exercise_cells
from mcp_kit.learner.notebook_outputs import serialize_notebook
from mcp_kit.learner.workspace import Workspace
from mcp_kit.learner.workspace_sync import initialize_workspace

CELL_TIMEOUT_SECONDS = 120
MAX_REPORT_CHARACTERS = 6000
SANITIZE_PATH = Path(__file__).with_name("nbval.cfg")
STEP_PATTERN = re.compile(r"""^[^#\n]*\bcheck_step\(\s*["']([^"']+)["']""", re.MULTILINE)


@contextmanager
def open_temporary_workspace(course: Course) -> Iterator[Workspace]:
    """Create a workspace that has no progress.

    Args:
        course: The workspace's course.

    Yields:
        The workspace, which is deleted on exit.
    """
    with tempfile.TemporaryDirectory(prefix="mcp-kit-", ignore_cleanup_errors=True) as directory:
        # A learner's path can contain a space and a non-ASCII character.
        root = Path(directory, "my course é")
        initialize_workspace(root, course)
        yield Workspace(root)


def create_kernel_environment() -> dict[str, str]:
    """Build the environment variables of a kernel.

    Returns:
        A copy of `os.environ` in which `python` and `mcp-kit` are those of this interpreter.
    """
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": search_path}


def build_nbval_arguments(
    notebook_name: str, compare_outputs: bool = True, sanitize_path: Path = SANITIZE_PATH
) -> list[str]:
    """Build the arguments that make Python run a notebook under nbval.

    Args:
        notebook_name: The notebook's path, relative to the working directory.
        compare_outputs: Whether a cell fails if its output differs from its saved output.
            An unexpected exception fails the cell in either case.
        sanitize_path: The patterns that nbval replaces before it compares outputs.

    Returns:
        The arguments that follow the interpreter's path.
    """
    return [
        *["-m", "pytest", "-q", "-x", "-p", "no:cacheprovider"],
        "--nbval" if compare_outputs else "--nbval-lax",
        "--nbval-current-env",
        f"--nbval-cell-timeout={CELL_TIMEOUT_SECONDS}",
        f"--nbval-sanitize-with={sanitize_path}",
        notebook_name,
    ]


def run_nbval(
    notebook_path: Path, compare_outputs: bool = True, sanitize_path: Path = SANITIZE_PATH
) -> list[str]:
    """Run a notebook under nbval in its own directory, until a cell fails.

    Args:
        notebook_path: A notebook that has at least one code cell.
        compare_outputs: See `build_nbval_arguments`.
        sanitize_path: See `build_nbval_arguments`.

    Returns:
        nbval's report on the failed cell, or an empty list if every cell passed.
    """
    arguments = build_nbval_arguments(notebook_path.name, compare_outputs, sanitize_path)
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=notebook_path.parent,
        env={**create_kernel_environment(), "PYTHONIOENCODING": "utf-8"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if process.returncode == 0:
        return []
    report = re.sub(r"\x1b\[[0-9;]*m", "", process.stdout).strip()
    if len(report) > MAX_REPORT_CHARACTERS:
        half_length = MAX_REPORT_CHARACTERS // 2
        report = f"{report[:half_length]}\n...\n{report[-half_length:]}"
    return [report]


def has_code_cells(course: Course, notebook_path: Path) -> bool:
    """Test whether a notebook contains executable cells.

    Args:
        course: The course.
        notebook_path: One of `course.notebook_paths`.

    Returns:
        Whether it has a code cell.
    """
    cells = read_course_notebook(course, notebook_path)["cells"]
    return any(cell["cell_type"] == "code" for cell in cells)


def verify_notebook(course: Course, notebook_path: Path) -> list[str]:
    """Run an unedited notebook in a new workspace, and compare any outputs that it has saved.

    Args:
        course: The course. The patterns of its `nbval.cfg` are added to the kit's.
        notebook_path: One of the course's own notebooks.

    Returns:
        A description of each problem.
    """
    with open_temporary_workspace(course) as workspace:
        pattern_paths = [SANITIZE_PATH, *course.directory.glob(SANITIZE_PATH.name)]
        sanitize_path = workspace.root.parent / SANITIZE_PATH.name
        sanitize_path.write_text(
            "\n".join(path.read_text("utf-8-sig") for path in pattern_paths), "utf-8"
        )
        copy_path = workspace.root / "notebooks" / notebook_path.name
        shutil.copyfile(notebook_path, copy_path)
        problems = run_nbval(copy_path, sanitize_path=sanitize_path)
    rebuild_hint = "If only the saved outputs are out of date, run `mcp-kit course build`."
    return [f"{problem}\n{rebuild_hint}" for problem in problems]


def solve_notebook(notebook_path: Path, course: Course) -> None:
    """Write a notebook in which each step cell and each exercise cell contains its solution.

    Args:
        notebook_path: A workspace's copy of a notebook, which is replaced.
        course: The course that defines the steps and exercises.

    Raises:
        NotFoundError: If a cell names a step or an exercise that `course` does not define.
    """
    notebook = json.loads(notebook_path.read_bytes())
    for cell in notebook["cells"]:
        match = STEP_PATTERN.search("".join(cell["source"]))
        if match and cell["cell_type"] == "code":
            cell["source"] = course.get_step(match[1]).solution
    solutions = {
        slug: course.get_exercise(slug).solution for slug, _ in iter_exercise_cells(notebook)
    }
    fill_exercise_cells(notebook, solutions)
    notebook_path.write_bytes(serialize_notebook(notebook))


def verify_solved_lesson(course: Course, lesson: Lesson) -> list[str]:
    """Run a lesson with its solutions, and require a pass for every step and exercise.

    Args:
        course: The course.
        lesson: One of its lessons.

    Returns:
        A description of each problem.
    """
    with open_temporary_workspace(course) as workspace:
        notebook_path = workspace.root / "notebooks" / lesson.notebook_path.name
        solve_notebook(notebook_path, course)
        problems = run_nbval(notebook_path, compare_outputs=False)
        progress = progress_store.read_progress(workspace)
    if problems:
        return problems
    for step in lesson.steps:
        if not progress.steps.get(step.id, progress_store.StepProgress()).passed:
            problems.append(f"The solution of the step {step.id!r} does not pass.")
    for exercise in lesson.exercises:
        record = progress.get_exercise_progress(exercise)
        if not record.passed:
            reason = f"fails {record.failing!r}" if record.failing else "was not graded"
            problems.append(f"The solution of the exercise {exercise.slug!r} {reason}.")
    return problems
