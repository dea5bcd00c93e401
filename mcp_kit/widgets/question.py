"""The widgets of one multiple-choice question, which quizzes and predictions share."""

from typing import Any

import ipywidgets as widgets

from mcp_kit.course.model import Option, Question
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.views.html import render_template
from mcp_kit.widgets.controls import create_script_widget, render_message


class QuestionBox:
    """A question's text, its options and its verdict.

    Args:
        question: The question.
        prefix: The text that precedes the question, such as "1.".

    Attributes:
        question: The question.
        radio_buttons: The options.
        verdict: An HTML widget for the explanation of the selected option.
        widget: The container of all three parts.
    """

    def __init__(self, question: Question, prefix: str) -> None:
        self.question = question
        labels = [option.text for option in question.options]
        self.radio_buttons = widgets.RadioButtons(
            options=labels, value=None, layout={"width": "auto"}
        )
        self.verdict = widgets.HTML().add_class("mcp-verdict")
        heading = widgets.HTML(render_template("question.html", prefix=prefix, question=question))
        self.widget = widgets.VBox([heading, self.radio_buttons, self.verdict])

    @property
    def selected_option(self) -> Option | None:
        """The selected option, or None."""
        index = self.radio_buttons.index
        return None if index is None else self.question.options[index]

    def select_option(self, option: Option | None) -> None:
        """Change the selection.

        Args:
            option: One of the question's options, or None to clear the selection.
        """
        self.radio_buttons.index = None if option is None else self.question.options.index(option)

    def select_letter(self, letter: str) -> None:
        """Select an option by its letter.

        Args:
            letter: The option's letter, where "a" is the first option.

        Raises:
            InvalidArgumentError: If `letter` names no option.
        """
        options = self.question.options_by_letter
        option = options.get(str(letter).lower())
        if option is None:
            raise InvalidArgumentError(
                f"letter must be one of {', '.join(options)}, not {letter!r}."
            )
        self.select_option(option)

    def show_verdict(self, text: str, is_correct: bool) -> None:
        """Replace the verdict.

        Args:
            text: The verdict, or "" to hide it.
            is_correct: Whether to use the color of a correct answer.
        """
        self.verdict.value = render_message(text, "success" if is_correct else "error")


def create_option_formatter() -> Any:
    """Create the script that formats code in a panel's options, which ipywidgets shows as text.

    Returns:
        A hidden widget, which must be a direct child of the panel.
    """
    return create_script_widget("option_script.html")
