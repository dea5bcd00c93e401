"""`kit.quiz`: a lesson's questions, with an explanation of every option."""

from functools import partial
from typing import Any

import ipywidgets as widgets

from mcp_kit.course.model import Lesson, Option, Question
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.learner import commands, progress_store
from mcp_kit.learner.workspace import find_workspace
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.controls import create_button
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.question import QuestionBox, create_option_formatter


class Quiz(Panel):
    """A quiz that opens with the saved choices. The first choice for each question is scored.

    Args:
        lesson: The lesson whose questions are shown.

    Attributes:
        lesson: The lesson.
        choices: The radio buttons of each question.
        verdicts: The HTML widget for each question's verdict.
        score: The HTML widget for the score.
        retry_button: The button that clears the incorrect answers.
    """

    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self.score = widgets.HTML()
        self.retry_button = create_button("Retry the wrong answers", self.retry_incorrect_answers)
        self.retry_button.layout.align_self = "flex-start"
        self._workspace = find_workspace()
        self._progress = progress_store.read_progress(self._workspace)
        self._retry_ids: set[str] = set()
        self._boxes = [self._create_box(*entry) for entry in enumerate(lesson.quiz, 1)]
        self.choices = [box.radio_buttons for box in self._boxes]
        self.verdicts = [box.verdict for box in self._boxes]
        self._show_score()
        box_widgets = [box.widget for box in self._boxes]
        self.build_widget(create_option_formatter(), *box_widgets, self.score, self.retry_button)

    def answer(self, number: int | str, letter: str) -> None:
        """Answer from Python, as in `quiz.answer(1, "b")`.

        Args:
            number: The question's number, from 1.
            letter: The option's letter, where "a" is the first option.

        Raises:
            InvalidArgumentError: If `number` names no question, or `letter` names no option.
        """
        boxes_by_number = {str(index): box for index, box in enumerate(self._boxes, 1)}
        if str(number) not in boxes_by_number:
            raise InvalidArgumentError(
                f"number must be from 1 to {len(self._boxes)}, not {number!r}."
            )
        boxes_by_number[str(number)].select_letter(letter)

    def retry_incorrect_answers(self) -> None:
        """Clear each incorrectly answered question, so that its next choice is scored."""
        for box in self._list_incorrect_boxes():
            self._retry_ids.add(box.question.id)
            box.select_option(None)
            box.verdict.value = ""
        self._show_score()

    def render_snapshot(self) -> View:
        """Render the questions, with each option's verdict in a collapsed section.

        Returns:
            A view that needs no kernel.
        """
        questions = self.lesson.quiz
        lines = [f"{index}. {question.plain_text}" for index, question in enumerate(questions, 1)]
        return View(render_template("quiz.html", questions=questions), "\n".join(lines))

    def _create_box(self, question_number: int, question: Question) -> QuestionBox:
        box = QuestionBox(question, f"{question_number}.")
        record = self._progress.quiz.get(question.id)
        saved_option = record.get_option(question) if record else None
        if saved_option:
            box.select_option(saved_option)
            self._show_verdict(box, saved_option)
        elif record:
            box.show_verdict("Your saved answer to this question was incorrect.", is_correct=False)
        box.radio_buttons.observe(partial(self._handle_choice, box), "index")
        return box

    def _handle_choice(self, box: QuestionBox, change: Any) -> None:
        if change.new is None:
            return
        question = box.question
        option = question.options[change.new]
        is_retry = question.id in self._retry_ids
        self._retry_ids.discard(question.id)
        commands.record_quiz_choice(self._workspace, question, option, is_retry)
        # The saved answers include those from other kernels. The copy in memory keeps the quiz
        # working on a full or read-only disk.
        self._progress.quiz |= progress_store.read_progress(self._workspace).quiz
        self._progress.record_choice(question, option, is_retry)
        self._show_verdict(box, option)
        self._show_score()

    def _show_verdict(self, box: QuestionBox, option: Option) -> None:
        scored_option = self._progress.quiz[box.question.id].get_option(box.question)
        text = option.verdict
        if scored_option is None:
            text += "\nYour score counts your earlier answer, which was incorrect."
        elif scored_option is not option:
            text += f"\nYour score counts your earlier answer: {scored_option.text}"
        box.show_verdict(text, option.correct)

    def _show_score(self) -> None:
        if any(question.id in self._progress.quiz for question in self.lesson.quiz):
            score = self._progress.get_quiz_score(self.lesson)
            self.score.value = f"<b>{score} of {len(self.lesson.quiz)} right</b>"
        self.retry_button.layout.display = None if self._list_incorrect_boxes() else "none"

    def _list_incorrect_boxes(self) -> list[QuestionBox]:
        """List the incorrectly answered questions that are not open for a retry."""
        incorrect_boxes = []
        for box in self._boxes:
            record = self._progress.quiz.get(box.question.id)
            if record and not record.is_correct and box.question.id not in self._retry_ids:
                incorrect_boxes.append(box)
        return incorrect_boxes


def quiz(lesson: str | int) -> Quiz:
    """Show the quiz of a lesson, as in `kit.quiz("02")`.

    Args:
        lesson: The lesson's number or name.

    Returns:
        The quiz, with the choices that are saved in the workspace.

    Raises:
        NotFoundError: If `lesson` names no lesson.
        WorkspaceError: If there is no workspace.
    """
    return Quiz(find_workspace().course.get_lesson(lesson))
