"""The statistics and views of a class, which the report and the live dashboard share."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

from markupsafe import Markup

from mcp_kit.classroom.spreadsheet import Table
from mcp_kit.course.model import Course, Exercise, Lesson
from mcp_kit.learner.progress_store import ExerciseProgress, ExerciseState, Progress
from mcp_kit.learner.reports import STATE_STYLES
from mcp_kit.views.html import render_template

_EMPTY_RECORD = ExerciseProgress()


@dataclass
class LearnerResults:
    """One learner's results.

    Attributes:
        name: A name that is unique in the class.
        progress: The learner's progress, for the items of the class's course.
        states: The state of each exercise, by slug. A missing one is not attempted.
    """

    name: str
    progress: Progress = field(default_factory=Progress)
    states: dict[str, ExerciseState] = field(default_factory=dict)

    @property
    def source_description(self) -> str:
        return ""

    @property
    def pass_count(self) -> int:
        return sum(state == "passed" for state in self.states.values())

    @property
    def attempt_count(self) -> int:
        return sum(record.checks for record in self.progress.exercises.values())

    def get_state(self, slug: str) -> ExerciseState:
        """Look up the state of an exercise.

        Args:
            slug: The exercise's slug.

        Returns:
            The state, which is "not_attempted" if `states` lacks `slug`.
        """
        return self.states.get(slug, "not_attempted")


@dataclass
class ExerciseStatistics:
    """The totals of one exercise.

    Attributes:
        exercise: The exercise.
        state_counts: The number of learners in each state, among those who have a record.
        failing_counts: The number of learners who now fail each check, by its title.
        attempt_count: The number of graded submissions.
        hint_count: The number of hints viewed.
        solution_view_count: The number of learners who viewed the solution.
    """

    exercise: Exercise
    state_counts: dict[ExerciseState, int] = field(default_factory=lambda: defaultdict(int))
    failing_counts: Counter[str] = field(default_factory=Counter)
    attempt_count: int = 0
    hint_count: int = 0
    solution_view_count: int = 0


class ClassOverview:
    """The statistics of a class at one time.

    Args:
        course: The course that the class takes.
        learners: The results. The cached properties do not reflect a later change to them.
    """

    def __init__(self, course: Course, learners: Sequence[LearnerResults]) -> None:
        self.course = course
        self.learners = learners

    @cached_property
    def exercise_statistics(self) -> list[ExerciseStatistics]:
        """The totals of each exercise for which some learner has a record, in course order."""
        statistics_by_slug = {
            exercise.slug: ExerciseStatistics(exercise) for exercise in self.course.exercises
        }
        for learner in self.learners:
            for slug, record in learner.progress.exercises.items():
                statistics = statistics_by_slug[slug]
                state = learner.get_state(slug)
                statistics.state_counts[state] += 1
                statistics.attempt_count += record.checks
                statistics.hint_count += record.hints
                statistics.solution_view_count += record.saw_solution
                if state == "failed":
                    statistics.failing_counts[record.failing] += 1
        return [statistics for statistics in statistics_by_slug.values() if statistics.state_counts]

    @cached_property
    def active_lessons(self) -> list[Lesson]:
        """The lessons in which some exercise has a record. They are the heat map's columns."""
        names = {statistics.exercise.lesson_name for statistics in self.exercise_statistics}
        return [lesson for lesson in self.course.lessons if lesson.name in names]

    def list_failure_causes(self) -> list[tuple[str, str, int]]:
        """List the checks that learners fail now, with the most learners first.

        Returns:
            Each exercise's slug, the check's title and the number of learners.
        """
        rows = [
            (statistics.exercise.slug, title, learner_count)
            for statistics in self.exercise_statistics
            for title, learner_count in statistics.failing_counts.items()
        ]
        return sorted(rows, key=lambda row: -row[2])

    def list_incorrect_questions(
        self, kind: Literal["quiz", "predictions"] = "quiz"
    ) -> list[tuple[str, str, int, int]]:
        """List the answered questions, with the most incorrect first answers first.

        Args:
            kind: The kind of question.

        Returns:
            Each question's lesson number, text, count of incorrect first answers and answer count.
        """
        answer_counts: Counter[str] = Counter()
        incorrect_counts: Counter[str] = Counter()
        for learner in self.learners:
            answers = getattr(learner.progress, kind)
            if answers:
                answer_counts.update(answers.keys())
                incorrect_counts.update(
                    [question_id for question_id in answers if not answers[question_id].first_right]
                )
        rows = [
            (
                lesson.number,
                question.text,
                incorrect_counts[question.id],
                answer_counts[question.id],
            )
            for lesson in self.course.lessons
            for question in getattr(lesson, kind)
            if question.id in answer_counts
        ]
        return sorted(rows, key=lambda row: -row[2])

    def render_view(self, template_name: str, /, **variables: Any) -> Markup:
        """Render a template that uses the macros of `class_views.html`.

        Args:
            template_name: The file name of the template.
            **variables: Its variables other than `overview` and `state_styles`.

        Returns:
            The markup.
        """
        return render_template(template_name, overview=self, state_styles=STATE_STYLES, **variables)

    def render_cells(self, learner: LearnerResults) -> Markup:
        """Render a learner's cells of the heat map.

        Args:
            learner: The learner.

        Returns:
            A `<td>` element for each exercise of `active_lessons`.
        """
        cells = []
        for lesson in self.active_lessons:
            for exercise in lesson.exercises:
                record = learner.progress.exercises.get(exercise.slug, _EMPTY_RECORD)
                state = learner.get_state(exercise.slug)
                cells.append(
                    _render_cell(
                        state, record.checks, record.hints, record.saw_solution, record.failing
                    )
                )
        return Markup("".join(cells))

    def create_csv_tables(self) -> dict[str, Table]:
        """Create the tables of results for a spreadsheet.

        Returns:
            Each table, by file name. A row is computed only when it is iterated.
        """
        slugs = [exercise.slug for exercise in self.course.exercises]
        attempt_columns = ["attempts", "hints", "viewed solution", "failing check"]
        return {
            "exercises.csv": (
                ["learner", "source", "passed", *slugs],
                self._iterate_state_rows(slugs),
            ),
            "attempts.csv": (
                ["learner", "exercise", "state", *attempt_columns],
                self._iterate_attempt_rows(slugs),
            ),
            "quiz.csv": (
                ["lesson", "question", "wrong at first", "answered"],
                self._iterate_quiz_rows(),
            ),
        }

    def _iterate_state_rows(self, slugs: list[str]) -> Iterator[Sequence[object]]:
        for learner in self.learners:
            states = map(learner.get_state, slugs)
            yield [learner.name, learner.source_description, learner.pass_count, *states]

    def _iterate_attempt_rows(self, slugs: list[str]) -> Iterator[Sequence[object]]:
        for learner in self.learners:
            for slug in slugs:
                record = learner.progress.exercises.get(slug)
                if record is None:
                    continue
                state = learner.get_state(slug)
                counts = [record.checks, record.hints, int(record.saw_solution)]
                failing_title = record.failing if state == "failed" else ""
                yield [learner.name, slug, state, *counts, failing_title]

    def _iterate_quiz_rows(self) -> Iterator[Sequence[object]]:
        yield from self.list_incorrect_questions()


@lru_cache(maxsize=4096)
def _render_cell(
    state: ExerciseState, attempt_count: int, hint_count: int, saw_solution: bool, check_title: str
) -> Markup:
    """Render one cell. A class has few distinct cells, so most calls are cache hits."""
    return render_template(
        "class_cell.html",
        state=state,
        style=STATE_STYLES[state],
        attempt_count=attempt_count,
        hint_count=hint_count,
        saw_solution=saw_solution,
        check_title=check_title,
    )
