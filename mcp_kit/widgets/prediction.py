"""`kit.ask_prediction`: a question that the learner answers before running the next cell."""

from typing import Any

from mcp_kit.course.model import Option, Question
from mcp_kit.learner import progress_store
from mcp_kit.learner.workspace import find_workspace
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.controls import create_button
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.question import QuestionBox, create_option_formatter

_PREFIX = "Predict:"


class Prediction(Panel):
    """A question that shows its answer only after the learner has submitted an option.

    Args:
        question: The question.

    Attributes:
        question_box: The question's widgets.
        submit_button: The button that submits the selected option.
    """

    def __init__(self, question: Question) -> None:
        self.question_box = QuestionBox(question, _PREFIX)
        self.submit_button = create_button(
            "Submit my prediction", self._submit_option, is_primary=True
        )
        self.submit_button.layout.align_self = "flex-start"
        self.submit_button.disabled = True
        self._question = question
        self._workspace = find_workspace()
        self._submitted_option: Option | None = None
        self.question_box.radio_buttons.observe(self._handle_selection, "index")
        saved_option = self._read_saved_option()
        if saved_option:
            self._show_result(saved_option)
        self.build_widget(create_option_formatter(), self.question_box.widget, self.submit_button)

    def answer(self, letter: str) -> None:
        """Submit a prediction from Python, as in `prediction.answer("b")`.

        Args:
            letter: The option's letter, where "a" is the first option.

        Raises:
            InvalidArgumentError: If `letter` names no option.
        """
        self.question_box.select_letter(letter)
        self._submit_option()

    def render_snapshot(self) -> View:
        """Render the question, with its answer only if an option has been submitted.

        Returns:
            A view that needs no kernel.
        """
        lines = [f"{_PREFIX} {self._question.plain_text}"]
        for letter, option in self._question.options_by_letter.items():
            lines.append(f"   {letter}) {option.text}")
        verdict = ""
        if self._submitted_option:
            verdict = self._format_verdict(self._submitted_option)
            lines.append(verdict)
        html = render_template(
            "prediction.html",
            prefix=_PREFIX,
            question=self._question,
            submitted_option=self._submitted_option,
            verdict=verdict,
        )
        return View(html, "\n".join(lines))

    def _handle_selection(self, change: Any) -> None:
        self.submit_button.disabled = change.new is None

    def _read_saved_option(self) -> Option | None:
        record = progress_store.read_progress(self._workspace).predictions.get(self._question.id)
        return record.get_option(self._question) if record else None

    def _submit_option(self) -> None:
        option = self._submitted_option or self.question_box.selected_option
        if option is None:
            return
        progress_store.try_update_progress(
            self._workspace, lambda progress: progress.record_prediction(self._question, option)
        )
        # Another copy of this widget may have submitted first.
        self._show_result(self._read_saved_option() or option)

    def _show_result(self, option: Option) -> None:
        self._submitted_option = option
        self.question_box.select_option(option)
        self.question_box.radio_buttons.disabled = True
        self.question_box.show_verdict(self._format_verdict(option), option.correct)
        self.submit_button.layout.display = "none"

    def _format_verdict(self, option: Option) -> str:
        if option.correct:
            return option.verdict
        correct_option = self._question.correct_option
        return (
            f"You predicted: {option.text}\n{option.verdict}\n\n"
            f"The answer is: {correct_option.text}\n{correct_option.explanation}"
        )


def ask_prediction(question_id: str) -> Prediction:
    """Prompt the learner to predict the next cell's result.

    Args:
        question_id: The prediction's id, such as "02-divide-by-zero".

    Returns:
        The question, with the prediction that is saved in the workspace.

    Raises:
        NotFoundError: If the course has no such prediction.
        WorkspaceError: If there is no workspace.
    """
    return Prediction(find_workspace().course.get_prediction(question_id))
