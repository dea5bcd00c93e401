"""Renders check results, hints and solutions, for a notebook and for a terminal."""

import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import quote

from mcp_kit.course.model import Exercise
from mcp_kit.grading.results import group_failures
from mcp_kit.learner.progress_store import ExerciseState
from mcp_kit.text import escape_surrogates
from mcp_kit.views.html import View, render_template

if TYPE_CHECKING:
    from mcp_kit.grading.api import CheckFailedError
    from mcp_kit.grading.results import CheckResult

MAX_DETAILED_FAILURES = 3
SELF_REVIEW_HEADING = "The checks do not grade the following, so review it yourself:"
FEEDBACK_LABELS = {"call_description": "called", "actual": "got"}
# Python's own messages have a second line number, as in "after 'if' statement on line 3".
_SYNTAX_ERROR_PATTERN = re.compile(r"(?:Syntax|Indentation|Tab)Error: .*")
_SYNTAX_ERROR_LINE_PATTERN = re.compile(r"(?:(?<= on line )|(?<=detected at line ))\d+")


class StateStyle(NamedTuple):
    """The appearance of a state.

    Attributes:
        icon: One character.
        color_name: A key of `views.html.COLORS`.
        label: The state in words.
    """

    icon: str
    color_name: str
    label: str


STATE_STYLES: dict[ExerciseState, StateStyle] = {
    "passed": StateStyle("✓", "success", "passed"),
    "edited": StateStyle("✎", "warning", "edited since it passed; check it again"),
    "failed": StateStyle("✕", "error", "not passing yet"),
    "started": StateStyle("…", "warning", "started, not checked"),
    "not_attempted": StateStyle("○", "neutral", "not attempted"),
}


def format_command(name: str, argument: str, in_terminal: bool) -> str:
    """Format a command as the learner would type it.

    Args:
        name: The command, such as "hint".
        argument: Its only argument.
        in_terminal: Whether to format a shell command instead of a Python call.

    Returns:
        The command line or the call.
    """
    return f"mcp-kit {name} {argument}" if in_terminal else f'kit.{name}("{argument}")'


def get_relative_path(path: Path) -> str:
    """Abbreviate a path for display.

    Args:
        path: An absolute path.

    Returns:
        The path relative to the working directory if possible, with forward slashes.
    """
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # The path is on another Windows drive.
        return path.as_posix()


def label_feedback(failure: "CheckFailedError") -> dict[str, str]:
    """Convert a failure to the rows that the learner reads.

    Args:
        failure: The failure of a check.

    Returns:
        The text of each field that is not empty, by its label.
    """
    return {
        FEEDBACK_LABELS.get(field_name, field_name): escape_surrogates(text)
        for field_name, text in asdict(failure).items()
        if text
    }


def format_feedback_lines(feedback: Mapping[str, str]) -> list[str]:
    """Align feedback in two columns.

    Args:
        feedback: The result of `label_feedback`.

    Returns:
        One indented entry for each label.
    """
    return [
        f"    {label:<9} {textwrap.indent(text, ' ' * 14).lstrip()}"
        for label, text in feedback.items()
    ]


@dataclass(frozen=True, repr=False)
class CheckReport:
    """The result of `kit.check`, or of an `%%exercise` cell.

    Attributes:
        exercise: The exercise.
        exercise_path: The file that was graded.
        status: The verdict.
        results: The result of each check.
        cell_line_offset: If a cell contains the graded code, the number of lines that precede
            the code in that cell. The feedback then refers to the cell, and not to the file.
        notice: A message about the cell that precedes the verdict, or "".
        has_conflict: Whether the cell was not saved, so that it differs from the file.
    """

    exercise: Exercise
    exercise_path: Path
    status: Literal["passed", "failed", "not_attempted"]
    results: Sequence["CheckResult"]
    cell_line_offset: int = 0
    notice: str = ""
    has_conflict: bool = False

    @property
    def status_line(self) -> str:
        slug = self.exercise.slug
        if self.status == "not_attempted":
            return f"{slug}: not attempted yet"
        if self.status == "passed":
            return f"{slug}: all {len(self.results)} checks pass"
        passed_count = sum(result.passed for result in self.results)
        return f"{slug}: {passed_count} of {len(self.results)} checks pass"

    @property
    def self_review_questions(self) -> list[str]:
        """The exercise's ungraded questions, or none until every check passes."""
        return self.exercise.self_review_questions if self.status == "passed" else []

    def format_details(self, in_terminal: bool = False) -> dict[str, dict[str, str]]:
        """Build the feedback on the first `MAX_DETAILED_FAILURES` causes.

        Args:
            in_terminal: Whether the last row names a shell command instead of a Python call.

        Returns:
            The rows of each cause, by the title of the first check that it fails.
        """
        groups = group_failures(self.results)[:MAX_DETAILED_FAILURES]
        details = {}
        for group in groups:
            feedback = label_feedback(group.failure)
            if self.cell_line_offset:
                feedback = {label: self._refer_to_cell(text) for label, text in feedback.items()}
            details[group.titles[0]] = feedback
        if groups:
            hint_command = format_command("hint", self.exercise.slug, in_terminal)
            details[groups[-1].titles[0]]["next"] = hint_command
        return details

    def format_text(self, in_terminal: bool = False) -> str:
        """Format the report as plain text.

        Args:
            in_terminal: Whether to name shell commands instead of Python calls.

        Returns:
            The status line, followed by the feedback.
        """
        lines = [self.notice, "", self.status_line] if self.notice else [self.status_line]
        if self.status == "not_attempted":
            instruction = f"Edit {get_relative_path(self.exercise_path)}, save it, and check again."
            if self.cell_line_offset:
                instruction = "Edit this cell, and then run it again."
            lines.append(f"  {instruction} The checks test that your code:")
            lines += [f"    {result.title}" for result in self.results]
        details = self.format_details(in_terminal)
        for title, feedback in details.items():
            lines += ["", f"  fails: {title}", *format_feedback_lines(feedback)]
        other_lines = [
            f"  also fails: {result.title}"
            for result in self.results
            if result.failure and result.title not in details
        ]
        if other_lines:
            lines += ["", *other_lines]
        if self.self_review_questions:
            lines.append(f"  {SELF_REVIEW_HEADING}")
            lines += [f"    {question}" for question in self.self_review_questions]
        return "\n".join(lines)

    def _refer_to_cell(self, text: str) -> str:
        """Replace the file's name and line numbers with the cell's."""

        def shift_line_number(match: re.Match[str]) -> str:
            return str(int(match[match.lastindex or 0]) + self.cell_line_offset)

        text = _SYNTAX_ERROR_PATTERN.sub(
            lambda match: _SYNTAX_ERROR_LINE_PATTERN.sub(shift_line_number, match[0]), text
        )
        # A name inside a path or a string literal is a value, and so is not replaced.
        name_pattern = rf"""(?<![\w/\\"']){re.escape(self.exercise_path.name)}\b"""
        text = re.sub(
            rf"{name_pattern},? line (\d+)",
            lambda match: f"line {shift_line_number(match)} of this cell",
            text,
        )
        return re.sub(name_pattern, "this cell", text)

    def __repr__(self) -> str:
        return self.format_text()

    def _repr_html_(self) -> str:
        details = self.format_details()
        repeated_titles: set[str] = set()
        for group in group_failures(self.results)[:MAX_DETAILED_FAILURES]:
            repeated_titles.update(group.titles[1:])
        return render_template(
            "report.html",
            report=self,
            details=details,
            self_review_heading=SELF_REVIEW_HEADING,
            repeated_titles=repeated_titles,
            color_name=STATE_STYLES[self.status].color_name,
            file_url=quote(get_relative_path(self.exercise_path)),
        )


def render_hints(
    exercise: Exercise, level: int, in_terminal: bool, is_explicit: bool, solution_refusal: str = ""
) -> View:
    """Render an exercise's first hints.

    Args:
        exercise: The exercise.
        level: The number of hints to show.
        in_terminal: Whether the footer names a shell command instead of a Python call.
        is_explicit: Whether the learner passed `level`, so that the footer must name the next one.
        solution_refusal: Why the solution is not available, or "" if it is.

    Returns:
        The hints, and a footer with the command for more help.
    """
    slug = exercise.slug
    hint_count = len(exercise.hints)
    if level >= hint_count and solution_refusal:
        footer = f"This is the last hint. {solution_refusal}"
    elif level >= hint_count:
        footer = f"To see a solution, run {format_command('solution', slug, in_terminal)}"
    elif not is_explicit:
        footer = f"Run {format_command('hint', slug, in_terminal)} again for the next hint."
    elif in_terminal:
        footer = f"The next hint: mcp-kit hint {slug} {level + 1}"
    else:
        footer = f'The next hint: kit.hint("{slug}", {level + 1})'
    hints = exercise.hints[:level]
    lines = [f"Hint {index} of {hint_count}: {hint}" for index, hint in enumerate(hints, 1)]
    render_html = partial(
        render_template, "hints.html", hints=hints, hint_count=hint_count, footer=footer
    )
    return View(render_html, "\n".join([*lines, footer]))


def render_code(title: str, source: str) -> View:
    """Render Python code with syntax highlighting.

    Args:
        title: The heading, which a terminal omits.
        source: The code.

    Returns:
        The view.
    """
    # Deferred, so that the other commands do not load Pygments.
    from mcp_kit.views.highlighting import highlight_python

    html = render_template("code.html", title=title, source_html=highlight_python(source))
    return View(html, source)


def render_notice(text: str) -> View:
    """Render a short message.

    Args:
        text: The message. Spans between backticks are rendered as code.

    Returns:
        The view.
    """
    return View(partial(render_template, "message.html", text=text), text)
