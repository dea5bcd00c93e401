"""Measures how many of a solution's mutants the exercise's checks reject.

A mutant is killed if a check fails, and survives otherwise. A survivor that changes no behavior
that the task states is equivalent, and `tests/equivalent_mutants/LESSON.toml` may list it.
"""

import ast
import random
from dataclasses import dataclass, field

from pydantic import RootModel

from mcp_kit.authoring.answers import find_first_failure
from mcp_kit.authoring.mutants import Mutant, generate_mutants
from mcp_kit.course.manifests import StrictTable, Text, read_manifest
from mcp_kit.course.model import Course, Exercise
from mcp_kit.errors import CourseError
from mcp_kit.grading.grader import compute_timeout, warm_up_grader

TIMEOUT_FRACTION = 0.25
"""The fraction of the grader's timeout that a mutant receives."""


class _EquivalentMutant(StrictTable):
    line: Text
    mutation: Text
    reason: Text


class _EquivalentsFile(RootModel[dict[str, list[_EquivalentMutant]]]):
    """The equivalent mutants of a lesson's exercises, by slug."""


@dataclass
class MutationScore:
    """The result of grading the mutants of one or more exercises.

    Attributes:
        killed_count: The number of mutants that failed a check.
        equivalent_count: The number that survived and are listed as equivalent.
        survivors: The other mutants that survived.
        obsolete_keys: The `line` and `mutation` of each listed mutant that is killed or absent.
    """

    killed_count: int = 0
    equivalent_count: int = 0
    survivors: list[Mutant] = field(default_factory=list)
    obsolete_keys: list[tuple[str, str]] = field(default_factory=list)

    @property
    def adjusted_percent(self) -> float:
        """The percentage of non-equivalent mutants that were killed, or 100 if there are none."""
        mutant_count = self.killed_count + len(self.survivors)
        return 100 * self.killed_count / mutant_count if mutant_count else 100

    def __add__(self, other: "MutationScore") -> "MutationScore":
        return MutationScore(
            self.killed_count + other.killed_count,
            self.equivalent_count + other.equivalent_count,
            self.survivors + other.survivors,
            self.obsolete_keys + other.obsolete_keys,
        )

    def __str__(self) -> str:
        adjusted_count = self.killed_count + len(self.survivors)
        raw_score = _format_ratio(self.killed_count, adjusted_count + self.equivalent_count)
        return f"raw {raw_score}, adjusted {_format_ratio(self.killed_count, adjusted_count)}"


def score_exercise(
    course: Course, exercise: Exercise, max_mutant_count: int | None = None, seed: int = 0
) -> MutationScore:
    """Grade the mutants of one exercise.

    Args:
        course: The course.
        exercise: One of its own exercises.
        max_mutant_count: The size of a random sample of mutants, or None to grade all of them.
        seed: Selects the sample.

    Returns:
        The exercise's score.

    Raises:
        CourseError: If the unchanged solution fails, or the list of equivalents is invalid.
    """
    equivalent_keys = _load_equivalent_keys(course, exercise)
    warm_up_grader(exercise)
    try:
        normalized_solution = ast.unparse(ast.parse(exercise.solution))
    except SyntaxError as error:
        raise CourseError(f"{exercise.solution_path} is not valid Python: {error}.") from None
    if find_first_failure(exercise, normalized_solution):
        raise CourseError("The unchanged solution fails, so no mutant was graded.")
    mutants = generate_mutants(exercise.starter, exercise.solution)
    obsolete_keys = equivalent_keys - {(mutant.line, mutant.mutation) for mutant in mutants}
    if max_mutant_count is not None and len(mutants) > max_mutant_count:
        sample = random.Random(f"{seed} {exercise.slug}").sample(mutants, max_mutant_count)
        mutants = [mutant for mutant in mutants if mutant in sample]
    score = MutationScore()
    for mutant in mutants:
        key = (mutant.line, mutant.mutation)
        if find_first_failure(exercise, mutant.source, compute_timeout() * TIMEOUT_FRACTION):
            score.killed_count += 1
            obsolete_keys |= equivalent_keys & {key}
        elif key in equivalent_keys:
            score.equivalent_count += 1
        else:
            score.survivors.append(mutant)
    score.obsolete_keys = sorted(obsolete_keys)
    return score


def _load_equivalent_keys(course: Course, exercise: Exercise) -> set[tuple[str, str]]:
    directory = course.directory / course.tests_directory / "equivalent_mutants"
    path = directory / f"{exercise.lesson_name}.toml"
    if not path.exists():
        return set()
    entries = read_manifest(path, _EquivalentsFile).root.get(exercise.slug, [])
    return {(entry.line, entry.mutation) for entry in entries}


def _format_ratio(killed_count: int, mutant_count: int) -> str:
    percentage = f"{killed_count / mutant_count:.1%}" if mutant_count else "no mutants"
    return f"{killed_count}/{mutant_count} ({percentage})"
