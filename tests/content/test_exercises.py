"""Each starter fails, each solution passes, and each incorrect variant receives distinct feedback.

docs/courses.md describes the format of `variants/LESSON.toml`. In this course, its optional keys
are required.
"""

import pytest

from mcp_kit.authoring.answers import load_variants
from mcp_kit.course import load_builtin_course
from mcp_kit.grading.check_loading import load_checks
from tests.support.notebooks import assert_course_verifies
from tests.support.system import ROOT

COURSE = load_builtin_course()


@pytest.mark.parametrize("lesson", COURSE.lessons, ids=lambda lesson: lesson.name)
def test_checks_with_each_variant_return_declared_result(lesson):
    assert_course_verifies("--only", "answers", "--lesson", lesson.name)


@pytest.mark.parametrize(
    "exercise", COURSE.exercises, ids=lambda exercise: f"{exercise.lesson_name}-{exercise.slug}"
)
def test_exercise_has_two_hints_two_checks_and_fully_declared_variants(exercise):
    assert len(exercise.hints) >= 2
    assert len(load_checks(exercise.checks_path, exercise.slug)) >= 2
    variants = load_variants(COURSE, exercise)
    assert variants.right
    for expected_failure in [variants.starter, *variants.wrong]:
        assert expected_failure.fails and expected_failure.says, expected_failure


def test_course_files_each_belong_to_one_exercise():
    for directory in (ROOT / "exercises", ROOT / "solutions"):
        files = {path.relative_to(directory) for path in directory.glob("*/*.py")}
        assert files == {exercise.relative_path for exercise in COURSE.exercises}
