"""The course on Windows. Only the first lesson runs unless MCP_KIT_TEST_SLOW is set."""

import pytest

from mcp_kit.authoring.notebook_runs import has_code_cells, verify_notebook
from mcp_kit.course import load_builtin_course
from mcp_kit.grading.grader import grade_exercise
from tests.support.docs import SLOW_TESTS_ENABLED

GRADING_TIMEOUT_SECONDS = 120
COURSE = load_builtin_course()
NOTEBOOK_PATHS = [path for path in COURSE.notebook_paths if has_code_cells(COURSE, path)]
EXERCISES = COURSE.exercises
if not SLOW_TESTS_ENABLED:
    NOTEBOOK_PATHS = NOTEBOOK_PATHS[:1]
    EXERCISES = EXERCISES[:1]


@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_reproduces_saved_outputs(path):
    error_messages = verify_notebook(COURSE, path)
    assert not error_messages, error_messages[0]


@pytest.mark.parametrize(
    "exercise", EXERCISES, ids=lambda exercise: f"{exercise.lesson_name}-{exercise.slug}"
)
def test_checks_pass_solution_and_fail_starter(exercise):
    results = grade_exercise(exercise, exercise.solution_path, GRADING_TIMEOUT_SECONDS)
    assert [(result.title, vars(result.failure)) for result in results if result.failure] == []
    assert all(result.passed for result in results)
    results = grade_exercise(
        exercise, exercise.starter_path, GRADING_TIMEOUT_SECONDS, stop_on_failure=True
    )
    assert any(result.failure for result in results)
