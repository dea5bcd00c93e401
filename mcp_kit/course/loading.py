"""Loads a course directory into a `Course`. No code of the course runs here."""

import difflib
import hashlib
import re
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from mcp_kit.course.manifests import CourseManifest, LessonManifest, QuestionTable, read_manifest
from mcp_kit.course.model import Course, Exercise, Lesson, Option, Question, SolutionPolicy, Step
from mcp_kit.course.paths import BUILTIN_COURSE_DIRECTORY, MANIFEST_NAME
from mcp_kit.errors import ManifestError

DEFAULT_SOLUTION_ATTEMPTS = 3
_NUMBER_PATTERN = re.compile(r"[0-9]+")


@cache
def load_builtin_course() -> Course:
    """Load the course that is bundled with the kit.

    Returns:
        The course, which is cached after the first call.
    """
    return load_course(BUILTIN_COURSE_DIRECTORY)


def load_course(directory: Path) -> Course:
    """Read and validate a course.

    Args:
        directory: The directory that contains `course.toml`.

    Returns:
        The course, with the lessons that it selects from the course that it extends.

    Raises:
        ManifestError: If a manifest is invalid, or names a file that does not exist.
    """
    directory = directory.resolve()
    manifest_path = directory / MANIFEST_NAME
    manifest = read_manifest(manifest_path, CourseManifest)
    base_course = _load_base_course(manifest, manifest_path)
    base_lessons = {lesson.name: lesson for lesson in base_course.lessons} if base_course else {}
    base_environment = base_course.server_environment if base_course else {}
    environment = {**base_environment, **manifest.server_environment}
    policy = _create_solution_policy(manifest, manifest_path)

    lessons: list[Lesson] = []
    for index, name in enumerate(manifest.lessons):
        key = f"lessons[{index}]"
        lesson_path = directory / "lessons" / f"{name}.toml"
        if name in manifest.lessons[:index]:
            raise ManifestError(manifest_path, key, f"The lesson {name!r} is listed twice.")
        if name in base_lessons and not lesson_path.exists():
            lessons.append(_replace_environment(base_lessons[name], environment))
            continue
        suggestions = difflib.get_close_matches(name, base_lessons, n=1)
        if suggestions and not lesson_path.exists():
            reason = f"The file {lesson_path} does not exist. Did you mean {suggestions[0]!r}?"
            raise ManifestError(manifest_path, key, reason)
        notebook_path = directory / "notebooks" / f"{name}.ipynb"
        _require_files([lesson_path, notebook_path], manifest_path, key)
        lessons.append(_load_lesson(lesson_path, notebook_path, environment, policy))
    _validate_unique_identifiers(lessons, directory)
    for name, minutes in manifest.lesson_minutes.items():
        if name not in manifest.lessons:
            reason = f"The lesson {name!r} is not in lessons."
            raise ManifestError(manifest_path, f"lesson_minutes.{name}", reason)
        index = manifest.lessons.index(name)
        lessons[index] = replace(lessons[index], minutes=minutes)

    return Course(
        directory=directory,
        id=manifest.id,
        title=manifest.title,
        lessons=lessons,
        extra_notebook_paths=_find_extra_notebooks(manifest, manifest_path, base_course),
        server_environment=environment,
        base_course=base_course,
        solution_policy=policy,
        extra_file_paths=_find_extra_files(manifest, manifest_path),
        tests_directory=Path(manifest.tests_directory),
    )


def _create_solution_policy(manifest: CourseManifest, manifest_path: Path) -> SolutionPolicy:
    if manifest.solution_policy == "after_attempts":
        attempt_count = manifest.solution_attempts or DEFAULT_SOLUTION_ATTEMPTS
        return SolutionPolicy("after_attempts", attempt_count)
    if manifest.solution_attempts is not None:
        reason = 'This key requires solution_policy = "after_attempts".'
        raise ManifestError(manifest_path, "solution_attempts", reason)
    return SolutionPolicy(manifest.solution_policy)


def _load_base_course(manifest: CourseManifest, manifest_path: Path) -> Course | None:
    if manifest.extends is None:
        return None
    base_course = load_builtin_course()
    if manifest.extends != base_course.id:
        reason = f"There is no course {manifest.extends!r}. Only {base_course.id!r} is installed."
        raise ManifestError(manifest_path, "extends", reason)
    return base_course


def _replace_environment(lesson: Lesson, environment: Mapping[str, str]) -> Lesson:
    exercises = [replace(exercise, server_environment=environment) for exercise in lesson.exercises]
    return replace(lesson, exercises=exercises)


def _load_lesson(
    lesson_path: Path, notebook_path: Path, environment: Mapping[str, str], policy: SolutionPolicy
) -> Lesson:
    requires_solutions = policy.name != "withheld"
    manifest = read_manifest(lesson_path, LessonManifest)
    course_directory = lesson_path.parents[1]
    exercises = []
    for index, table in enumerate(manifest.exercise):
        exercise = Exercise(
            course_directory,
            lesson_path.stem,
            table.slug,
            table.title,
            table.hints,
            environment,
            table.self_review,
        )
        paths = [exercise.starter_path, exercise.checks_path]
        if requires_solutions:
            paths.append(exercise.solution_path)
        _require_files(paths, lesson_path, f"exercise[{index}].slug")
        exercises.append(exercise)
    for index, step_table in enumerate(manifest.step):
        if requires_solutions and not step_table.solution:
            raise ManifestError(lesson_path, f"step[{index}].solution", "This key is required.")
    steps = [
        Step(notebook_path, table.id, table.hint, _trim_code(table.solution))
        for table in manifest.step
    ]
    return Lesson(
        name=lesson_path.stem,
        title=manifest.title,
        minutes=manifest.minutes,
        notebook_path=notebook_path,
        exercises=exercises,
        quiz=[_create_question(table) for table in manifest.question],
        steps=steps,
        predictions=[_create_question(table) for table in manifest.prediction],
    )


def _trim_code(code: str) -> str:
    """Remove the indentation and the blank lines that a multi-line TOML string adds."""
    return textwrap.dedent(code).strip("\n")


def _create_question(table: QuestionTable) -> Question:
    options = [Option(option.text, option.explanation, option.correct) for option in table.options]
    # Either order is stable, and does not reveal the correct option's index in the manifest.
    if len({_NUMBER_PATTERN.sub("", option.text) for option in options}) == 1:
        options.sort(key=lambda option: list(map(int, _NUMBER_PATTERN.findall(option.text))))
    else:
        options.sort(key=lambda option: hashlib.sha256(option.text.encode()).digest())
    return Question(table.id, table.text, options, _trim_code(table.code))


def _find_extra_notebooks(
    manifest: CourseManifest, manifest_path: Path, base_course: Course | None
) -> list[Path]:
    base_paths = base_course.extra_notebook_paths if base_course else []
    base_paths_by_name = {path.stem: path for path in base_paths}
    paths = []
    for index, name in enumerate(manifest.extra_notebooks):
        path = manifest_path.parent / "notebooks" / f"{name}.ipynb"
        if not path.exists():
            path = base_paths_by_name.get(name, path)
        _require_files([path], manifest_path, f"extra_notebooks[{index}]")
        paths.append(path)
    return paths


def _find_extra_files(manifest: CourseManifest, manifest_path: Path) -> list[Path]:
    paths = [manifest_path.parent / "notebooks" / name for name in manifest.extra_files]
    for index, path in enumerate(paths):
        key = f"extra_files[{index}]"
        if path.suffix == ".ipynb":
            raise ManifestError(manifest_path, key, "List a notebook in extra_notebooks.")
        _require_files([path], manifest_path, key)
    return paths


def _require_files(paths: list[Path], manifest_path: Path, key: str) -> None:
    for path in paths:
        if not path.is_file():
            raise ManifestError(manifest_path, key, f"The file {path} does not exist.")


def _validate_unique_identifiers(lessons: list[Lesson], directory: Path) -> None:
    """Reject a repeated slug or id, because progress is keyed on them."""
    first_lesson_names: dict[tuple[str, str], str] = {}
    # Inherited lessons are sorted first, so that the error names a file of this course.
    for lesson in sorted(lessons, key=lambda lesson: lesson.notebook_path.parents[1] == directory):
        identifiers_by_key = {
            "exercise[{}].slug": [exercise.slug for exercise in lesson.exercises],
            "step[{}].id": [step.id for step in lesson.steps],
            "prediction[{}].id": [prediction.id for prediction in lesson.predictions],
            "question[{}].id": [question.id for question in lesson.quiz],
        }
        for key_template, identifiers in identifiers_by_key.items():
            for index, identifier in enumerate(identifiers):
                if (key_template, identifier) in first_lesson_names:
                    raise ManifestError(
                        directory / "lessons" / f"{lesson.name}.toml",
                        key_template.format(index),
                        f"The lesson {first_lesson_names[key_template, identifier]} "
                        f"already uses {identifier!r}.",
                    )
                first_lesson_names[key_template, identifier] = lesson.name
