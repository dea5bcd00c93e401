"""The course map: each lesson's progress, the next lesson, and incorrect quiz answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

from mcp_kit.course.model import Lesson, Question
from mcp_kit.learner.progress_store import ExerciseState, Progress, QuestionProgress
from mcp_kit.learner.reports import STATE_STYLES, get_relative_path
from mcp_kit.learner.workspace import Workspace
from mcp_kit.views.html import View, render_template


@dataclass(frozen=True)
class LessonSummary:
    """A learner's progress in one lesson.

    Attributes:
        lesson: The lesson.
        url: The URL of its notebook, relative to the working directory.
        states: The state of each of its exercises, by slug.
        progress: The progress of the whole course.
    """

    lesson: Lesson
    url: str
    states: Mapping[str, ExerciseState]
    progress: Progress

    @property
    def name(self) -> str:
        return f"{self.lesson.number.capitalize()} · {self.lesson.title}"

    @property
    def passed_step_count(self) -> int:
        records = self.progress.steps
        return sum(step.id in records and records[step.id].passed for step in self.lesson.steps)

    @property
    def answered_count(self) -> int:
        return sum(question.id in self.progress.quiz for question in self.lesson.quiz)

    @property
    def has_passed_exercises(self) -> bool:
        return all(state == "passed" for state in self.states.values())

    @property
    def is_started(self) -> bool:
        return (
            self.answered_count > 0
            or any(state != "not_attempted" for state in self.states.values())
            or any(step.id in self.progress.steps for step in self.lesson.steps)
            or any(question.id in self.progress.predictions for question in self.lesson.predictions)
        )

    @property
    def is_finished(self) -> bool:
        """Whether every exercise passes and every quiz question is answered. Steps are optional."""
        return self.has_passed_exercises and self.answered_count == len(self.lesson.quiz)

    @property
    def score_labels(self) -> list[str]:
        """The scores of the steps and of the quiz, if the lesson has them."""
        labels = []
        if self.lesson.steps:
            labels.append(f"steps {self.passed_step_count}/{len(self.lesson.steps)}")
        unanswered_count = len(self.lesson.quiz) - self.answered_count
        if self.answered_count:
            label = f"quiz {self.progress.get_quiz_score(self.lesson)}/{len(self.lesson.quiz)}"
            labels.append(f"{label}, {unanswered_count} unanswered" if unanswered_count else label)
        elif self.lesson.quiz:
            labels.append("quiz not taken")
        return labels

    @property
    def incorrect_questions(self) -> list[Question]:
        records: Mapping[str, QuestionProgress] = self.progress.quiz
        return [
            question
            for question in self.lesson.quiz
            if question.id in records and not records[question.id].is_correct
        ]


def select_next_lesson(summaries: Sequence[LessonSummary]) -> LessonSummary | None:
    """Select the target of the "Continue" link.

    Args:
        summaries: The lessons, in teaching order.

    Returns:
        The first unfinished lesson, or None if all are finished. A lesson that lacks only its
        quiz is skipped once a later lesson is started, until no other lesson is unfinished.
    """
    for index, summary in enumerate(summaries):
        is_later_lesson_started = any(
            later_summary.is_started for later_summary in summaries[index + 1 :]
        )
        if not summary.is_finished and not (
            summary.has_passed_exercises and is_later_lesson_started
        ):
            return summary
    return next((summary for summary in summaries if not summary.is_finished), None)


def render_course_map(
    workspace: Workspace, progress: Progress, states: Mapping[str, ExerciseState]
) -> View:
    """Render the course map.

    Args:
        workspace: The learner's workspace.
        progress: Its progress.
        states: The state of each exercise, by slug.

    Returns:
        The map, with links to the lessons' notebooks.
    """
    summaries = []
    for lesson in workspace.course.lessons:
        url = quote(get_relative_path(workspace.root / "notebooks" / lesson.notebook_path.name))
        lesson_states = {exercise.slug: states[exercise.slug] for exercise in lesson.exercises}
        summaries.append(LessonSummary(lesson, url, lesson_states, progress))
    passed_count = sum(state == "passed" for state in states.values())
    status_line = f"{passed_count} of {len(states)} exercises passed"
    next_summary = select_next_lesson(summaries)
    render_html = partial(
        render_template,
        "course_map.html",
        status_line=status_line,
        passed_percent=round(100 * passed_count / max(len(states), 1)),
        summaries=summaries,
        next_summary=next_summary,
        styles=STATE_STYLES,
    )
    return View(render_html, _format_text(status_line, summaries, next_summary))


def _format_text(
    status_line: str, summaries: Sequence[LessonSummary], next_summary: LessonSummary | None
) -> str:
    lines = [status_line]
    review_lines = []
    for summary in summaries:
        lesson = summary.lesson
        labels = [f"about {lesson.minutes} min", *summary.score_labels]
        lines.append(
            f"{lesson.number} {lesson.title} " + " ".join(f"({label})" for label in labels)
        )
        for slug, state in summary.states.items():
            lines.append(f"     {slug}: {STATE_STYLES[state].label}")
        for question in summary.incorrect_questions:
            review_lines.append(f"     {lesson.number}: {question.text}")
    if review_lines:
        lines += ["", "Questions to review:", *review_lines]
    if next_summary:
        lines += ["", f"Continue: notebooks/{next_summary.lesson.notebook_path.name}"]
    return "\n".join(lines)
