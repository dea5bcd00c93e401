"""Writes the copy of a course that learners receive, which omits withheld solutions."""

import contextlib
import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import tomlkit

from mcp_kit.course.manifests import LessonManifest, read_manifest
from mcp_kit.course.model import Course
from mcp_kit.course.notebooks import read_course_notebook
from mcp_kit.course.paths import MANIFEST_NAME
from mcp_kit.errors import (
    CourseError,
    FileAccessError,
    FileFormatError,
    InvalidArgumentError,
    UnsupportedVersionError,
)
from mcp_kit.files import write_file_atomically
from mcp_kit.learner.exercise_cells import fill_exercise_cells
from mcp_kit.learner.notebook_outputs import clear_outputs, serialize_notebook

RECORD_FILE_NAME = ".mcp-kit-package.json"
"""Lists the files that the last run wrote, so that the next run can delete the obsolete ones."""
RECORD_VERSION = 1
PROJECT_FILE_NAME = "pyproject.toml"


def get_package_name(course: Course) -> str:
    """Derive the name of a course's Python package from its id.

    Args:
        course: The course.

    Returns:
        The name for `pip` and for `mcp-kit init --course`.
    """
    return "mcp-course-" + course.id.lower().replace("_", "-").strip("-")


def write_package(course: Course, output_directory: Path) -> list[str]:
    """Write a course for learners, as a directory that is also a Python project.

    Args:
        course: The instructor's course. Its inherited lessons are not copied.
        output_directory: A new directory, or an earlier result. Other files in it are kept.

    Returns:
        The names of the files, relative to `output_directory`.

    Raises:
        InvalidArgumentError: If a file exists that an earlier run did not write.
        CourseError: If a withheld solution appears in another file. Nothing is then written.
        FileAccessError: If a file cannot be read or written.
    """
    try:
        files = _collect_files(course)
        if course.solution_policy.name == "withheld":
            _reject_disclosed_solutions(course, files)
        files[PROJECT_FILE_NAME] = _format_project(course, list(files)).encode()
        _replace_files(output_directory, files)
    except OSError as error:
        raise FileAccessError(f"Cannot access {error.filename}: {error.strerror}.") from None
    return sorted(files)


def _collect_files(course: Course) -> dict[str, bytes]:
    is_withheld = course.solution_policy.name == "withheld"
    files = {}
    paths = [course.directory / MANIFEST_NAME, *course.extra_file_paths]
    for path in sorted((course.directory / "checks").rglob("*")):
        parts = path.relative_to(course.directory).parts
        # Jupyter's checkpoints and Python's caches can contain earlier versions of a file.
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in parts):
            paths.append(path)
    for lesson in course.own_lessons:
        manifest_name = f"lessons/{lesson.name}.toml"
        paths += [exercise.starter_path for exercise in lesson.exercises]
        if is_withheld:
            files[manifest_name] = _remove_step_solutions(course.directory / manifest_name)
        else:
            paths.append(course.directory / manifest_name)
            paths += [exercise.solution_path for exercise in lesson.exercises]
    for path in paths:
        files[path.relative_to(course.directory).as_posix()] = path.read_bytes()
    starters = {exercise.slug: exercise.starter for exercise in course.exercises}
    for path in course.notebook_paths:
        if not course.is_inherited(path):
            # Without a base course, the links stay as written. A workspace adapts them.
            notebook = read_course_notebook(replace(course, base_course=None), path)
            clear_outputs(notebook)
            fill_exercise_cells(notebook, starters)
            files[f"notebooks/{path.name}"] = serialize_notebook(notebook)
    return files


def _remove_step_solutions(manifest_path: Path) -> bytes:
    """Serialize a lesson's manifest again, which also removes its comments."""
    manifest = read_manifest(manifest_path, LessonManifest)
    fields = manifest.model_dump(exclude_defaults=True, exclude={"step": {"__all__": {"solution"}}})
    return tomlkit.dumps(fields).encode()


def _reject_disclosed_solutions(course: Course, files: dict[str, bytes]) -> None:
    """Detect a starter or a cell that the instructor solved and then saved."""
    solutions_by_id = {}
    for lesson in course.own_lessons:
        solutions_by_id.update({step.id: step.solution for step in lesson.steps if step.solution})
        for exercise in lesson.exercises:
            if exercise.solution_path.is_file() and exercise.solution.strip():
                solutions_by_id[exercise.slug] = exercise.solution
    for name, content in files.items():
        text = content.decode(errors="replace")
        if name.endswith(".ipynb"):
            text = "".join("".join(cell["source"]) for cell in json.loads(content)["cells"])
        compact_text = "".join(text.split())
        for identifier, solution in solutions_by_id.items():
            if "".join(solution.split()) in compact_text:
                raise CourseError(
                    f"{name} contains the withheld solution of {identifier!r}. Remove it from "
                    "that file. Nothing was written."
                )


def _format_project(course: Course, names: list[str]) -> str:
    package_name = get_package_name(course)
    directory_name = package_name.replace("-", "_")
    # pip upgrades only to a higher version, so the version is the time of packaging.
    now = datetime.now(UTC)
    version = f"{now.year}.{now.month}.{now.day}.{int(now.strftime('%H%M%S'))}"
    included_names = {name: f"{directory_name}/{name}" for name in sorted(names)}
    wheel_table = {"bypass-selection": True, "force-include": included_names}
    project: dict[str, Any] = {
        "build-system": {"requires": ["hatchling>=1.27"], "build-backend": "hatchling.build"},
        "project": {"name": package_name, "version": version},
        "tool": {"hatch": {"build": {"targets": {"wheel": wheel_table}}}},
    }
    return tomlkit.dumps(project)


def _replace_files(directory: Path, files: dict[str, bytes]) -> None:
    old_names = _read_record(directory)
    for name in files:
        if name not in old_names and (directory / name).exists():
            raise InvalidArgumentError(
                f"{directory / name} exists, and `mcp-kit course package` did not write it. "
                "Specify a new directory."
            )
    _write_record(directory, old_names | set(files))  # An interrupted run can be repeated.
    for name in old_names - set(files):
        (directory / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):  # The directory is not empty.
                (directory / parent).rmdir()
    for name, content in files.items():
        write_file_atomically(directory / name, content)
    _write_record(directory, set(files))


def _read_record(directory: Path) -> set[str]:
    path = directory / RECORD_FILE_NAME
    if not path.exists():
        return set()
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > RECORD_VERSION:
            raise UnsupportedVersionError(f"A newer kit wrote {path}. Update the kit.")
        root = directory.resolve()
        return {name for name in fields["files"] if (root / name).resolve().is_relative_to(root)}
    except (ValueError, KeyError, TypeError):
        raise FileFormatError(f"{path} is corrupt. Specify a new directory.") from None


def _write_record(directory: Path, names: set[str]) -> None:
    fields = {"version": RECORD_VERSION, "files": sorted(names)}
    write_file_atomically(directory / RECORD_FILE_NAME, json.dumps(fields, indent=1) + "\n")
