"""A notebook as a list of blocks that need no kernel. The website and the slides both use it."""

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from markupsafe import Markup

from mcp_kit.classroom.publishing.markdown import MarkdownBlock, parse_markdown
from mcp_kit.course import read_course_notebook
from mcp_kit.course.model import Course, Question
from mcp_kit.errors import CourseError

_EXERCISE_HEADER = re.compile(r"\s*%%exercise[ \t]+(?P<slug>\S+).*\n?")
_FILE_HEADER = re.compile(r"\s*%%writefile[ \t]+(?P<path>.+)\n?")
_STEP_CALL = re.compile(r"""^(?:await )?kit\.check_step\(\s*["'](?P<id>[^"']+)""", re.MULTILINE)
_QUESTION_CALL = re.compile(
    r"""^kit\.(?P<function>ask_prediction|quiz)\(\s*["']?(?P<id>[^"'()\s]+)["']?\s*\).*""",
    re.MULTILINE,
)
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/svg+xml")
# Replacements for the sentences of a saved output that require a kernel.
_STATIC_WORDING = {
    "Run the cell for the live version.": "The notebook has the live version.",
    " Run the cell to step through.": "",
    "Run this cell for a button": "In the notebook, this cell shows a button",
}


@dataclass(frozen=True)
class Output:
    """A saved output. `content` is plain text if `kind` is "text", and `Markup` otherwise."""

    kind: Literal["text", "stepper", "html"]
    content: str


@dataclass(frozen=True)
class CodeBlock:
    """A code cell.

    Attributes:
        kind: Whether the cell is an example, or a task for the learner.
        source: The code, without an `%%exercise` or `%%writefile` line.
        name: The exercise's slug, the path of the written file, or "".
        outputs: The saved outputs. A task has none, because they only report "not attempted".
        is_prediction_result: Whether the outputs answer the preceding prediction.
        hints: The hints of a task.
        solution: The solution of a task, or "" unless the course's solution policy is "always".
    """

    kind: Literal["example", "step", "exercise"]
    source: str
    name: str = ""
    outputs: tuple[Output, ...] = ()
    is_prediction_result: bool = False
    hints: tuple[str, ...] = ()
    solution: str = ""


@dataclass(frozen=True)
class QuestionBlock:
    """A quiz, or one prediction."""

    questions: list[Question]
    is_prediction: bool


Block = MarkdownBlock | CodeBlock | QuestionBlock


def read_blocks(course: Course, notebook_path: Path) -> list[Block]:
    """Read a notebook with its saved outputs.

    Args:
        course: The course, which determines the links and the solution policy.
        notebook_path: One of `course.notebook_paths`.

    Returns:
        The blocks in order.

    Raises:
        CourseError: If the file is not a valid notebook.
        NotFoundError: If a cell names an exercise, step or question that the course lacks.
    """
    blocks: list[Block] = []
    is_after_prediction = False
    for cell in read_course_notebook(course, notebook_path)["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            for name, mime_bundle in cell.get("attachments", {}).items():
                for reference in {name, quote(name)}:
                    source = source.replace(
                        f"attachment:{reference}", _format_image_url(mime_bundle)
                    )
            blocks.extend(parse_markdown(source))
        elif cell["cell_type"] == "code" and source.strip():
            if "outputs" not in cell:
                raise CourseError(f"{notebook_path} has a code cell with no `outputs` key.")
            blocks.extend(_parse_code_cell(course, source, cell["outputs"], is_after_prediction))
            is_after_prediction = isinstance(blocks[-1], QuestionBlock) and blocks[-1].is_prediction
    return blocks


def find_summary(blocks: list[Block]) -> str:
    """Find the sentences that introduce a lesson.

    Args:
        blocks: The lesson's blocks.

    Returns:
        The text of the paragraph that follows the title, or "" if there is none.
    """
    for block in blocks[1:2]:
        if isinstance(block, MarkdownBlock) and block.kind == "paragraph":
            return "" if block.html.startswith("<p><strong>") else block.text
    return ""


def _parse_code_cell(
    course: Course, source: str, saved_outputs: list[dict[str, Any]], is_after_prediction: bool
) -> Iterator[Block]:
    has_public_solutions = course.solution_policy.name == "always"
    exercise_header = _EXERCISE_HEADER.match(source)
    step_call = _STEP_CALL.search(source)
    question_call = _QUESTION_CALL.search(source)
    if exercise_header:
        exercise = course.get_exercise(exercise_header["slug"])
        solution = exercise.solution if has_public_solutions else ""
        starter = source[exercise_header.end() :]
        yield CodeBlock(
            "exercise", starter, exercise.slug, hints=tuple(exercise.hints), solution=solution
        )
    elif step_call:
        step = course.get_step(step_call["id"])
        solution = step.solution if has_public_solutions else ""
        yield CodeBlock("step", source, hints=(step.hint,), solution=solution)
    elif question_call:
        other_source = source.replace(question_call[0], "").strip()
        if other_source:
            yield CodeBlock("example", other_source)
        if question_call["function"] == "quiz":
            yield QuestionBlock(course.get_lesson(question_call["id"]).quiz, is_prediction=False)
        else:
            yield QuestionBlock([course.get_prediction(question_call["id"])], is_prediction=True)
    else:
        file_header = _FILE_HEADER.match(source)
        yield CodeBlock(
            "example",
            source[file_header.end() :] if file_header else source,
            name=file_header["path"] if file_header else "",
            outputs=() if file_header else tuple(map(_parse_output, saved_outputs)),
            is_prediction_result=is_after_prediction,
        )


def _parse_output(output: dict[str, Any]) -> Output:
    mime_bundle = output.get("data", {})
    if "text/html" in mime_bundle:
        # The course's code produced this markup, and the kit escaped any server's text in it.
        html = "".join(mime_bundle["text/html"])
        for notebook_wording, static_wording in _STATIC_WORDING.items():
            html = html.replace(notebook_wording, static_wording)
        is_stepper = 'class="mcp-stepper"' in html.partition(">")[0]
        return Output("stepper" if is_stepper else "html", Markup(html))
    plain_text = "".join(mime_bundle.get("text/plain", ""))
    image_url = _format_image_url(mime_bundle)
    if image_url:
        return Output("html", Markup('<img src="{}" alt="{}">').format(image_url, plain_text))
    if "text/markdown" in mime_bundle:
        blocks = parse_markdown("".join(mime_bundle["text/markdown"]))
        return Output("html", Markup().join(block.html for block in blocks))
    text = "".join(output.get("text", "")) or plain_text or "\n".join(output.get("traceback", ()))
    return Output("text", _ANSI_COLOR.sub("", text).rstrip())


def _format_image_url(mime_bundle: dict[str, Any]) -> str:
    """Return a data URL for the image in a MIME bundle, or "" if it has none."""
    for media_type in _IMAGE_TYPES:
        if media_type in mime_bundle:
            content = "".join(mime_bundle[media_type])
            if media_type == "image/svg+xml":
                content = base64.b64encode(content.encode()).decode()
            return f"data:{media_type};base64,{''.join(content.split())}"
    return ""
