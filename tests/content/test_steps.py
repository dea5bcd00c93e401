"""Each lesson runs with the solutions in its cells, and every step and exercise then passes."""

import pytest

from mcp_kit.course import load_builtin_course
from tests.support.notebooks import assert_course_verifies


@pytest.mark.parametrize("lesson", load_builtin_course().lessons, ids=lambda lesson: lesson.name)
def test_lesson_with_solutions_passes_every_step_and_exercise(lesson):
    assert_course_verifies("--only", "solutions", "--lesson", lesson.name)
