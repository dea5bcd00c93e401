"""The stages of `mcp-kit course verify`, and the selection of the notebooks that they cover."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_kit.authoring import notebook_runs
from mcp_kit.course.model import Course, Exercise, Lesson
from mcp_kit.errors import KitError, NotFoundError
from mcp_kit.learner.workspace_sync import iter_course_files

if TYPE_CHECKING:
    from mcp_kit.authoring.mutation_score import MutationScore


@dataclass
class StageResult:
    """The result of one stage for one notebook or exercise.

    Attributes:
        stage: The stage's name.
        subject: The notebook's stem or the exercise's slug.
        problems: The reasons for a failure, which are empty for a pass.
        summary: A description of the measurements, or "".
        notes: Findings that are not failures.
        score: The mutation score, in the mutation stage.
    """

    stage: str
    subject: str
    problems: list[str] = field(default_factory=list)
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    score: "MutationScore | None" = None


def select_notebooks(course: Course, prefixes: Sequence[str]) -> list[Path]:
    """Select notebooks by name.

    Args:
        course: The course.
        prefixes: Stems of notebooks, or prefixes of stems. An empty list selects every notebook.

    Returns:
        The paths, in the order of the course.

    Raises:
        NotFoundError: If a prefix matches no notebook.
    """
    stems = [path.stem for path in course.notebook_paths]
    selected_stems = set() if prefixes else set(stems)
    for prefix in prefixes:
        matches = [stem for stem in stems if stem.startswith(prefix)]
        if not matches:
            raise NotFoundError(f"No notebook starts with {prefix!r}: {', '.join(stems)}.")
        selected_stems.update([prefix] if prefix in stems else matches)
    return [path for path in course.notebook_paths if path.stem in selected_stems]


@dataclass
class Verifier:
    """Verifies a course. Its checks and notebooks run with the user's permissions.

    The kit's own tests verify the built-in lessons, so an inherited lesson runs only the stages
    that the selection can affect: "structure" and "solutions".

    Attributes:
        course: The course.
        notebook_paths: The notebooks to verify, with their exercises.
        slugs: The exercises of the "answers" and "mutation" stages. An empty list selects all.
        max_mutant_count: The size of each exercise's sample of mutants, or None for all of them.
        seed: Selects that sample.
    """

    course: Course
    notebook_paths: Sequence[Path]
    slugs: Sequence[str] = ()
    max_mutant_count: int | None = None
    seed: int = 0

    def run_stage(self, stage: str) -> Iterator[StageResult]:
        """Run one stage.

        Args:
            stage: "structure", "notebooks", "solutions", "answers" or "mutation".

        Yields:
            The result for each notebook or exercise, as soon as it is available.
        """
        for subject, verify_subject in self._list_tasks(stage):
            result = StageResult(stage, subject)
            try:
                verify_subject(result)
            except KitError as error:
                result.problems.append(str(error))
            yield result

    def _list_tasks(self, stage: str) -> list[tuple[str, Callable[[StageResult], None]]]:
        course = self.course
        own_paths = [path for path in self.notebook_paths if not course.is_inherited(path)]
        if stage == "structure":
            paths = self.notebook_paths
            return [(path.stem, partial(self._verify_structure, path)) for path in paths]
        if stage == "notebooks":
            return [(path.stem, partial(self._verify_notebook, path)) for path in own_paths]
        if stage == "solutions":
            lessons = self._list_lessons(self.notebook_paths)
            return [(lesson.name, partial(self._verify_solutions, lesson)) for lesson in lessons]
        method = {"answers": self._verify_answers, "mutation": self._score_mutants}[stage]
        exercises = []
        for lesson in self._list_lessons(own_paths):
            exercises += lesson.exercises
        return [
            (exercise.slug, partial(method, exercise))
            for exercise in exercises
            if not self.slugs or exercise.slug in self.slugs
        ]

    def _list_lessons(self, paths: Sequence[Path]) -> list[Lesson]:
        return [lesson for lesson in self.course.lessons if lesson.notebook_path in paths]

    @cached_property
    def _workspace_files(self) -> dict[str, bytes]:
        return dict(iter_course_files(self.course))

    # Each stage imports its own modules, so that running notebooks does not load the SDK here.
    def _verify_structure(self, path: Path, result: StageResult) -> None:
        from mcp_kit.authoring import links, structure

        result.problems += links.find_broken_links(f"notebooks/{path.name}", self._workspace_files)
        for lesson in self._list_lessons([path]):
            result.problems += structure.find_lesson_problems(self.course, lesson)

    def _verify_notebook(self, path: Path, result: StageResult) -> None:
        if notebook_runs.has_code_cells(self.course, path):
            result.problems += notebook_runs.verify_notebook(self.course, path)
        else:
            result.summary = "no code cells"

    def _verify_solutions(self, lesson: Lesson, result: StageResult) -> None:
        is_inherited = self.course.is_inherited(lesson.notebook_path)
        if lesson.steps or lesson.exercises or is_inherited:
            result.problems += notebook_runs.verify_solved_lesson(self.course, lesson)
        else:
            result.summary = "no steps or exercises"

    def _verify_answers(self, exercise: Exercise, result: StageResult) -> None:
        from mcp_kit.authoring import answers

        _enable_warm_processes()
        result.problems, result.summary = answers.verify_answers(self.course, exercise)

    def _score_mutants(self, exercise: Exercise, result: StageResult) -> None:
        from mcp_kit.authoring import mutation_score

        _enable_warm_processes()
        score = mutation_score.score_exercise(
            self.course, exercise, self.max_mutant_count, self.seed
        )
        result.score = score
        result.summary = str(score)
        for mutant in score.survivors:
            result.notes.append(
                f"Survived in line {mutant.line_number}: line = {mutant.line!r}, "
                f"mutation = {mutant.mutation!r}"
            )
        for line, mutation in score.obsolete_keys:
            result.problems.append(
                f"This equivalent mutant is killed or absent: line = {line!r}, "
                f"mutation = {mutation!r}"
            )


def _enable_warm_processes() -> None:
    from mcp_kit.process.launching import server_process_pool

    if not server_process_pool.enabled:
        server_process_pool.enabled = True
        server_process_pool.fill_pool()
