"""Verifies statically that a lesson's notebook, manifest, solutions and checks are consistent."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from mcp_kit.authoring.notebook_runs import STEP_PATTERN
from mcp_kit.course.model import Course, Lesson
from mcp_kit.course.notebooks import read_course_notebook
from mcp_kit.errors import CourseError, NotFoundError
from mcp_kit.grading.check_loading import load_checks
from mcp_kit.grading.steps import load_step_checks
from mcp_kit.learner.exercise_cells import format_exercise_cell, iter_exercise_cells

_PREDICTION_PATTERN = re.compile(r"""^[^#\n]*\bask_prediction\(\s*["']([^"']+)["']""", re.MULTILINE)
_QUIZ_PATTERN = re.compile(r"""^[^#\n]*\bkit\.quiz\(\s*["']?([\w-]+)""", re.MULTILINE)


def find_lesson_problems(course: Course, lesson: Lesson) -> list[str]:
    """Compare a lesson's cells with its manifest, and load its checks.

    Args:
        course: The course.
        lesson: One of its lessons.

    Returns:
        A description of each problem.

    Raises:
        CourseError: If the notebook cannot be read.
    """
    notebook = read_course_notebook(course, lesson.notebook_path)
    code_cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    code = "\n".join("".join(cell["source"]) for cell in code_cells)
    exercise_cells = list(iter_exercise_cells(notebook))
    slugs = [exercise.slug for exercise in lesson.exercises]
    step_ids = [step.id for step in lesson.steps]
    prediction_ids = [question.id for question in lesson.predictions]
    problems = [
        *_compare_ids("exercise", slugs, [slug for slug, _ in exercise_cells]),
        *_compare_ids("step", step_ids, STEP_PATTERN.findall(code)),
        *_compare_ids("prediction", prediction_ids, _PREDICTION_PATTERN.findall(code)),
        *_find_quiz_problems(course, lesson, _QUIZ_PATTERN.findall(code)),
    ]
    starters = {exercise.slug: exercise.starter for exercise in lesson.exercises}
    for slug, cell in exercise_cells:
        source = "".join(cell["source"]).rstrip("\n")
        if slug in starters and source != format_exercise_cell(slug, starters[slug]):
            problems.append(
                f"The cell of the exercise {slug!r} differs from its starter file. To copy the "
                "file into the cell, run `mcp-kit course build`."
            )
    if not course.is_inherited(lesson.notebook_path):
        # A checks file that cannot be imported produces the same message for each exercise.
        problems += dict.fromkeys(_find_missing_solutions_and_checks(lesson))
    return problems


def _compare_ids(
    item_kind: str, manifest_ids: Sequence[str], cell_ids: Sequence[str]
) -> Iterator[str]:
    cell_counts = Counter(cell_ids)
    for identifier in manifest_ids:
        cell_count = cell_counts.pop(identifier, 0)
        if cell_count != 1:
            yield f"The {item_kind} {identifier!r} must have one cell, and it has {cell_count}."
    for identifier in cell_counts:
        yield f"A cell names the {item_kind} {identifier!r}, which the lesson's manifest lacks."


def _find_quiz_problems(course: Course, lesson: Lesson, names: Sequence[str]) -> Iterator[str]:
    try:
        quiz_lessons = [course.get_lesson(name) for name in names]
    except NotFoundError as error:
        yield f"A call of kit.quiz fails: {error}"
        return
    if lesson.quiz and lesson not in quiz_lessons:
        yield f'The lesson has quiz questions, and no cell calls kit.quiz("{lesson.name}").'


def _find_missing_solutions_and_checks(lesson: Lesson) -> Iterator[str]:
    for exercise in lesson.exercises:
        if not exercise.solution_path.is_file():
            yield f"The solution {exercise.solution_path} does not exist."
        try:
            load_checks(exercise.checks_path, exercise.slug)
        except CourseError as error:
            yield str(error)
    for step in lesson.steps:
        if not step.solution:
            yield f"The step {step.id!r} has no solution."
        try:
            load_step_checks(step)
        except CourseError as error:
            yield str(error)
