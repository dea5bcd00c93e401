"""Grades an exercise's starter, its solution, and the variants in `tests/variants/LESSON.toml`."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

from pydantic import Field, RootModel

from mcp_kit.course.manifests import StrictTable, Text, read_manifest
from mcp_kit.course.model import Course, Exercise
from mcp_kit.errors import CourseError, ManifestError
from mcp_kit.grading.grader import grade_exercise, warm_up_grader
from mcp_kit.grading.results import CheckResult
from mcp_kit.text import format_count

Edits = Annotated[
    list[Annotated[list[str], Field(min_length=2, max_length=2)]], Field(min_length=1)
]
"""Pairs of old text and new text, which are applied to the solution in order."""


class ExpectedFailure(StrictTable):
    """How an answer must fail.

    Attributes:
        fails: The title of the first check that it fails, or None for any check.
        says: A substring of the feedback, or None for any feedback.
    """

    fails: Text | None = None
    says: Text | None = None


class IncorrectVariant(ExpectedFailure):
    """One `[[SLUG.wrong]]` table."""

    edits: Edits


class ExerciseVariants(StrictTable):
    """The answers with which one exercise's checks are tested."""

    starter: ExpectedFailure = ExpectedFailure()
    right: list[Edits] = Field(default_factory=list)
    wrong: Annotated[list[IncorrectVariant], Field(min_length=1)]


class _VariantsFile(RootModel[dict[str, ExerciseVariants]]):
    """The variants of a lesson's exercises, by slug."""


def load_variants(course: Course, exercise: Exercise) -> ExerciseVariants:
    """Read an exercise's variants.

    Args:
        course: The course.
        exercise: One of its own exercises.

    Returns:
        The variants.

    Raises:
        ManifestError: If the file is invalid, lacks the exercise, or names an unknown exercise.
    """
    path = course.directory / course.tests_directory / "variants" / f"{exercise.lesson_name}.toml"
    variants_by_slug = read_manifest(path, _VariantsFile).root if path.exists() else {}
    known_slugs = [other.slug for other in course.get_lesson(exercise.lesson_name).exercises]
    for slug in variants_by_slug:
        if slug not in known_slugs:
            raise ManifestError(path, slug, "The lesson has no exercise with this slug.")
    if exercise.slug not in variants_by_slug:
        reason = f"Add at least one incorrect answer, as a [[{exercise.slug}.wrong]] table."
        raise ManifestError(path, "", reason)
    return variants_by_slug[exercise.slug]


def find_first_failure(
    exercise: Exercise, source: str, timeout_seconds: float | None = None
) -> CheckResult | None:
    """Grade source code until a check fails.

    Args:
        exercise: The exercise.
        source: The content of the exercise file.
        timeout_seconds: The timeout for startup and for each response, or None for the default.

    Returns:
        The result of the failed check, or None if every check passes.
    """
    with tempfile.TemporaryDirectory(prefix="mcp-kit-", ignore_cleanup_errors=True) as directory:
        submission_path = Path(directory, exercise.relative_path.name)
        submission_path.write_text(source, "utf-8")
        results = grade_exercise(exercise, submission_path, timeout_seconds, stop_on_failure=True)
    return next((result for result in results if not result.passed), None)


def verify_answers(course: Course, exercise: Exercise) -> tuple[list[str], str]:
    """Verify that the solution and `right` variants pass, and the starter and `wrong` ones fail.

    Args:
        course: The course.
        exercise: One of its own exercises.

    Returns:
        A description of each problem, and a summary of the answers that were graded.

    Raises:
        CourseError: If the variants or the checks cannot be loaded, or an edit matches no text.
    """
    variants = load_variants(course, exercise)
    warm_up_grader(exercise)
    correct_count = format_count(len(variants.right) + 1, "correct answer")
    incorrect_count = format_count(len(variants.wrong), "incorrect answer")
    summary = f"the starter, {correct_count}, {incorrect_count}"
    problems = [*_verify_correct_answers(exercise, variants)]
    problems += _verify_incorrect_answers(exercise, variants)
    return problems, summary


def _verify_correct_answers(exercise: Exercise, variants: ExerciseVariants) -> Iterator[str]:
    sources_by_label = {"The solution": exercise.solution}
    for index, edits in enumerate(variants.right):
        label = f"{exercise.slug}.right[{index}]"
        sources_by_label[label] = _apply_edits(exercise.solution, edits, label)
    for label, source in sources_by_label.items():
        result = find_first_failure(exercise, source)
        if result:
            yield f"{label} fails {result.title!r}: {_format_feedback(result)}"


def _verify_incorrect_answers(exercise: Exercise, variants: ExerciseVariants) -> Iterator[str]:
    answers = [("The starter", exercise.starter, variants.starter)]
    for index, variant in enumerate(variants.wrong):
        label = f"{exercise.slug}.wrong[{index}]"
        answers.append((label, _apply_edits(exercise.solution, variant.edits, label), variant))
    labels_by_feedback: dict[str, str] = {}
    for label, source, expected in answers:
        result = find_first_failure(exercise, source)
        if result is None:
            yield f"{label} passes every check."
            continue
        feedback = _format_feedback(result)
        if expected.fails not in (None, result.title):
            yield f"{label} must fail {expected.fails!r}, but fails {result.title!r}: {feedback}"
        elif expected.says and expected.says not in feedback:
            yield f"The feedback on {label} lacks {expected.says!r}: {feedback}"
        elif expected.says and labels_by_feedback.setdefault(feedback, label) != label:
            yield f"{labels_by_feedback[feedback]} and {label} have the same feedback: {feedback}"


def _apply_edits(source: str, edits: Sequence[Sequence[str]], label: str) -> str:
    for old_text, new_text in edits:
        if not old_text or old_text not in source:
            raise CourseError(f"{label} replaces {old_text!r}, which the solution lacks.")
        source = source.replace(old_text, new_text)
    return source


def _format_feedback(result: CheckResult) -> str:
    return " ".join(astuple(result.failure)) if result.failure else ""
