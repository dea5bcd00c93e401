"""Writes a new course with one lesson, which passes `mcp-kit course verify`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import tomlkit

from mcp_kit.course.loading import load_builtin_course, load_course
from mcp_kit.course.manifests import FORMAT_VERSION
from mcp_kit.course.model import Course, PolicyName
from mcp_kit.course.paths import MANIFEST_NAME
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.files import write_new_files
from mcp_kit.learner.course_record import CourseRecord, write_course_record
from mcp_kit.learner.exercise_cells import fill_exercise_cells
from mcp_kit.learner.notebook_outputs import serialize_notebook
from mcp_kit.learner.workspace import Workspace

TEMPLATES_DIRECTORY = Path(__file__).with_name("templates")
LESSON_NAME = "a1_orders"
SLUG = "order_total"
NOTEBOOK_NAME = f"notebooks/{LESSON_NAME}.ipynb"
STARTER_NAME = f"exercises/{LESSON_NAME}/{SLUG}.py"
TEMPLATE_NAMES_BY_PATH = {
    ".gitignore": "gitignore.txt",
    f"lessons/{LESSON_NAME}.toml": "lesson.toml.txt",
    NOTEBOOK_NAME: "notebook.ipynb.txt",
    STARTER_NAME: "starter.py.txt",
    f"solutions/{LESSON_NAME}/{SLUG}.py": "solution.py.txt",
    f"checks/{LESSON_NAME}.py": "checks.py.txt",
    f"checks/steps/{LESSON_NAME}.py": "step_checks.py.txt",
    f"tests/variants/{LESSON_NAME}.toml": "variants.toml.txt",
}


def create_course(
    directory: Path,
    title: str | None = None,
    builtin_lessons: Sequence[str] = (),
    solution_policy: PolicyName = "always",
) -> Course:
    """Write a course. If any of its files exists or cannot be written, none is written.

    Args:
        directory: The course's directory, which may exist. Its name becomes the course's id.
        title: The course's title. The default is derived from the name of `directory`.
        builtin_lessons: The built-in lessons that precede the new one, by name or number, in
            teaching order. "all" selects every one.
        solution_policy: When learners may see solutions.

    Returns:
        The new course.

    Raises:
        NotFoundError: If an item of `builtin_lessons` names no lesson.
        InvalidArgumentError: If a file exists, or a lesson is named twice.
        FileAccessError: If a file cannot be written.
    """
    files = {
        path: (TEMPLATES_DIRECTORY / name).read_bytes()
        for path, name in TEMPLATE_NAMES_BY_PATH.items()
    }
    notebook = json.loads(files[NOTEBOOK_NAME])
    fill_exercise_cells(notebook, {SLUG: files[STARTER_NAME].decode()})
    files[NOTEBOOK_NAME] = serialize_notebook(notebook)
    directory_name = directory.resolve().name
    files[MANIFEST_NAME] = _format_manifest(
        _create_course_id(directory_name),
        title or re.sub(r"[-_]+", " ", directory_name).capitalize(),
        _resolve_lesson_names(builtin_lessons),
        solution_policy,
    ).encode(errors="replace")
    write_new_files(directory, files)
    course = load_course(directory)
    # With this record, a kernel in the course's own directory finds the course's steps and checks.
    write_course_record(Workspace(directory).course_record_path, CourseRecord(course.id, Path()))
    return course


def _create_course_id(directory_name: str) -> str:
    course_id = re.sub(r"[^a-z0-9]+", "-", directory_name.lower()).strip("-") or "course"
    return f"{course_id}-course" if course_id == load_builtin_course().id else course_id


def _resolve_lesson_names(names: Sequence[str]) -> list[str]:
    base_course = load_builtin_course()
    lesson_names = []
    for name in names:
        for lesson in base_course.lessons if name == "all" else [base_course.get_lesson(name)]:
            if lesson.name in lesson_names:
                raise InvalidArgumentError(f"The lesson {lesson.name} is selected twice.")
            lesson_names.append(lesson.name)
    return lesson_names


def _format_manifest(
    course_id: str, title: str, builtin_names: list[str], solution_policy: PolicyName
) -> str:
    base_course = load_builtin_course()
    document = tomlkit.document()
    document.update(format_version=FORMAT_VERSION, id=course_id, title=title)
    document["extends"] = base_course.id
    document.add(tomlkit.comment("The lessons in teaching order: built-in ones, and your own."))
    document["lessons"] = tomlkit.item([*builtin_names, LESSON_NAME]).multiline(True)
    if builtin_names:
        document["extra_notebooks"] = [path.stem for path in base_course.extra_notebook_paths]
    document.add(tomlkit.comment('"always", "after_attempts" or "withheld"'))
    document["solution_policy"] = solution_policy
    return tomlkit.dumps(document)
