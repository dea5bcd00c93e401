"""Divides a lesson into slides. Code, outputs, tables and lists are shown, and prose is a note."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from markupsafe import Markup

from mcp_kit.classroom.publishing.markdown import MarkdownBlock
from mcp_kit.classroom.publishing.notebook_blocks import (
    Block,
    CodeBlock,
    Output,
    QuestionBlock,
    find_summary,
)
from mcp_kit.course.model import Lesson
from mcp_kit.text import format_count
from mcp_kit.views.highlighting import highlight_python

Item = TypeVar("Item")

# The capacity of a slide in slides.css. slides.js scales down a slide that overflows.
MAX_CODE_LINES = 20
MAX_CODE_COLUMNS = 100
MAX_LIST_LINES = 11
MAX_LIST_COLUMNS = 78
MAX_TABLE_ROWS = 7
MAX_STACKED_QUESTION_LINES = 5
MAX_TERM_COUNT = 8
# These sections of a lesson are lists of links for a reader.
_SKIPPED_HEADINGS = {"Terms"}
_SKIPPED_SOURCE = re.compile(r"\A%load_ext mcp_kit\b|^kit\.progress\(", re.MULTILINE)
_LARGE_ELEMENT = re.compile(r"<(?:img|svg|table|details|script)\b")
_LEADING_LABEL = re.compile(r"<p><strong>(?P<label>[^<]+?)[.:]</strong>\s*")
_TERM = re.compile(r"(?<!<p>)(?<!<li>)(?<![Pp]ress )(?<![Cc]hoose )<strong>(.{2,60}?)</strong>")
_SENTENCE_END = re.compile(r"(?<=[.?!])\s+(?=[A-Z<])")


@dataclass
class Slide:
    """One slide.

    Attributes:
        layout: The name of the layout in `slide_body.html`.
        title: The heading, as plain text.
        content: The values that the layout displays.
        notes: The HTML of each paragraph of the speaker notes.
    """

    layout: str
    title: str
    content: dict[str, Any] = field(default_factory=dict)
    notes: list[Markup] = field(default_factory=list)


def create_slides(course_title: str, lesson: Lesson, blocks: list[Block]) -> list[Slide]:
    """Divide a lesson into slides.

    Args:
        course_title: The title of the course, for the title slide.
        lesson: The lesson.
        blocks: The blocks of its notebook.

    Returns:
        The slides in order, starting with the title slide.
    """
    content = {"course_title": course_title, "lesson": lesson, "summary": find_summary(blocks)}
    deck = _Deck(Slide("title", lesson.title, content))
    for block in blocks:
        deck.add_block(block)
    return deck.slides


class _Deck:
    """Accumulates slides. A paragraph is a note of the slide that it follows."""

    def __init__(self, title_slide: Slide) -> None:
        self.slides = [title_slide]
        self._heading = title_slide.title
        self._divider: Slide | None = None
        # The prose since the last slide or heading, which introduces the next slide.
        self._introduction: list[MarkdownBlock] = []
        # A task's statement, which is collected until its code cell. None outside a task.
        self._task_blocks: list[MarkdownBlock] | None = None

    def add_block(self, block: Block) -> None:
        if isinstance(block, MarkdownBlock):
            self._add_markdown(block)
        elif isinstance(block, QuestionBlock):
            self._add_questions(block)
        elif block.kind != "example":
            self._add_task(block)
        elif not _SKIPPED_SOURCE.search(block.source):
            self._append_slides(_create_code_slides(self._heading, block))

    def _add_markdown(self, block: MarkdownBlock) -> None:
        if block.heading_level:
            self._add_heading(block)
            return
        if _get_label(block).startswith("Step "):
            self._task_blocks = []
        if self._task_blocks is not None:
            self._task_blocks.append(block)
        elif block.kind in ("list", "table", "block_code") or "<img" in block.html:
            label = _get_label(self._introduction[-1]) if self._introduction else ""
            self._append_slides(_create_markdown_slides(label or self._heading, block))
        else:
            self.slides[-1].notes.append(block.html)
            self._introduction.append(block)
        if self._divider:
            terms = self._divider.content["terms"]
            for term in _TERM.findall(str(block.html)) if block.kind == "paragraph" else ():
                text = Markup(term).striptags()
                if text not in terms and len(terms) < MAX_TERM_COUNT:
                    terms.append(text)

    def _add_heading(self, block: MarkdownBlock) -> None:
        if block.heading_level == 1 and len(self.slides) == 1:
            return
        self._append_slides([])
        self._heading = block.text
        self._divider = None
        if re.match(r"Exercise\b", block.text):
            self._task_blocks = []
        elif block.heading_level <= 2 and block.text not in {"Recap", *_SKIPPED_HEADINGS}:
            section_number = sum(slide.layout == "divider" for slide in self.slides) + 1
            self._divider = Slide("divider", block.text, {"number": section_number, "terms": []})
            self.slides.append(self._divider)

    def _add_questions(self, block: QuestionBlock) -> None:
        slides = []
        for question_number, question in enumerate(block.questions, 1):
            title = f"Question {question_number} of {len(block.questions)}"
            notes = [
                Markup("<p><b>{}.</b> {}</p>").format(letter.upper(), option.verdict)
                for letter, option in question.options_by_letter.items()
            ]
            title = "Predict" if block.is_prediction else title
            has_two_columns = _count_lines(question.code) > MAX_STACKED_QUESTION_LINES
            content = {"question": question, "has_two_columns": has_two_columns}
            slides.append(Slide("question", title, content, notes))
        self._append_slides(slides)

    def _add_task(self, block: CodeBlock) -> None:
        task_blocks = self._task_blocks or self._introduction[-1:]
        self._task_blocks = None
        paragraphs = [task_block for task_block in task_blocks if task_block.kind == "paragraph"]
        label = _get_label(paragraphs[0]) if paragraphs else ""
        statement = _extract_first_sentences(paragraphs[0]) if paragraphs else ""
        notes = [task_block.html for task_block in task_blocks]
        notes += [Markup("<p><b>Hint.</b> {}</p>").format(hint) for hint in block.hints]
        content: dict[str, Any] = {"statement": statement, "slug": block.name, "source": ""}
        title = self._heading
        if block.kind == "step":
            title = f"Your turn: {label.lower()}" if label else "Your turn"
            if _count_lines(block.source) <= MAX_CODE_LINES - 6:
                content["source"] = highlight_python(block.source)
        self._introduction = []
        self._append_slides([Slide("task", title, content, notes)])

    def _append_slides(self, slides: Iterable[Slide]) -> None:
        # A statement that no task's cell follows is ordinary prose.
        self.slides[-1].notes += [block.html for block in self._task_blocks or ()]
        self._task_blocks = None
        for index, slide in enumerate(slides):
            if index == 0:
                slide.notes[:0] = [block.html for block in self._introduction[-1:]]
            self.slides.append(slide)
        self._introduction = []


def _create_markdown_slides(title: str, block: MarkdownBlock) -> Iterator[Slide]:
    html = str(block.html).strip()
    is_flat_list = block.kind == "list" and len(re.findall(r"<[uo]l\b", html)) == 1
    if is_flat_list:
        items = re.findall(r"<li>.*?</li>", html, re.DOTALL)
        start_number = 1
        for group in _pack_items(items, _count_list_lines, MAX_LIST_LINES):
            tag = html[1:3]
            list_html = f'<{tag} start="{start_number}">{"".join(group)}</{tag}>'
            start_number += len(group)
            yield Slide("markup", title, {"html": Markup(list_html)})
    elif block.kind == "table":
        header, _, body = html.partition("<tbody>")
        rows = re.findall(r"<tr>.*?</tr>", body, re.DOTALL)
        for group in _pack_items(rows, _estimate_row_height, MAX_TABLE_ROWS):
            table_html = f"{header}<tbody>{''.join(group)}</tbody></table>"
            yield Slide("markup", title, {"html": Markup(table_html)})
    else:
        yield Slide("markup", title, {"html": block.html})


def _create_code_slides(title: str, block: CodeBlock) -> Iterator[Slide]:
    """Yield the code, followed by the outputs. Short outputs share the code's last slide."""
    source = re.sub(r"\n{3,}", "\n\n", block.source.strip())
    outputs = [_truncate_output(output) for output in block.outputs if output.content]
    output_line_count = sum(map(_estimate_output_lines, outputs))
    # A single line such as `trace.show()` is omitted if it would need a separate slide.
    is_display_call = _count_lines(source) == 1 and output_line_count >= MAX_CODE_LINES
    remaining_lines = [] if is_display_call else _highlight_lines(source)
    for chunk in [] if is_display_call else _split_source(source):
        line_count = len(chunk.removesuffix("\n").split("\n"))
        chunk_html = Markup("\n").join(remaining_lines[:line_count]).rstrip()
        remaining_lines = remaining_lines[line_count:]
        content: dict[str, object] = {"name": block.name, "source": chunk_html, "outputs": []}
        if not remaining_lines and _count_lines(chunk) + output_line_count <= MAX_CODE_LINES:
            content["outputs"], outputs = outputs, []
        yield Slide("code", title, content)
    for group in _pack_items(outputs, _estimate_output_lines, MAX_CODE_LINES):
        yield Slide("output", title, {"outputs": group})


def _split_source(source: str) -> list[str]:
    """Split code into slides, at the blank lines between top-level statements if possible."""
    segments: list[str] = []
    for paragraph in re.split(r"(?<=\n\n)(?=\S)", source):
        is_short = _count_lines(paragraph) <= MAX_CODE_LINES
        segments += [paragraph] if is_short else re.findall(r".*\n|.+", paragraph)
    return ["".join(group) for group in _pack_items(segments, _count_lines, MAX_CODE_LINES)]


def _estimate_output_lines(output: Output) -> int:
    if output.kind == "text":
        return _count_lines(output.content) + 1
    if output.kind == "html" and not _LARGE_ELEMENT.search(output.content):
        line_break_count = output.content.count("\n") + output.content.count("<div")
        return _count_lines(Markup(output.content).striptags()) + line_break_count + 1
    return MAX_CODE_LINES


def _highlight_lines(source: str) -> list[Markup]:
    """Highlight a whole cell, because a slide can end inside a string, and split it into lines."""

    def split_span(match: re.Match[str]) -> str:
        return match[0].replace("\n", f"</span>\n{match[1]}")

    html = re.sub(r"(<span[^>]*>)[^<]*</span>", split_span, str(highlight_python(source)))
    return [Markup(line) for line in html.split("\n")]


def _truncate_output(output: Output) -> Output:
    if output.kind != "text" or _count_lines(output.content) <= MAX_CODE_LINES:
        return output
    lines = output.content.splitlines()
    shown_lines: list[str] = []
    for line in lines:
        if _count_lines("\n".join([*shown_lines, line])) >= MAX_CODE_LINES:
            break
        shown_lines.append(line)
    shown_lines = shown_lines or [lines[0][: MAX_CODE_COLUMNS * (MAX_CODE_LINES - 2)]]
    truncation_notice = (
        f"… The notebook has the whole output of {format_count(len(lines), 'line')}."
    )
    return Output("text", "\n".join([*shown_lines, truncation_notice]))


def _pack_items(
    items: list[Item], measure_item: Callable[[Item], float], capacity: int
) -> Iterator[list[Item]]:
    """Group consecutive items into slides of similar size, none of which exceeds `capacity`."""
    sizes = [measure_item(item) for item in items]
    target_size = sum(sizes) / max(1, math.ceil(sum(sizes) / capacity))
    group: list[Item] = []
    group_size = 0.0
    for item, size in zip(items, sizes, strict=True):
        if group and (group_size + size > capacity or group_size >= target_size):
            yield group
            group, group_size = [], 0
        group.append(item)
        group_size += size
    if group:
        yield group


def _count_lines(text: str, column_count: int = MAX_CODE_COLUMNS) -> int:
    return sum(max(1, math.ceil(len(line) / column_count)) for line in text.splitlines())


def _count_list_lines(item_html: str) -> float:
    return _count_lines(Markup(item_html).striptags(), MAX_LIST_COLUMNS) + 0.4


def _estimate_row_height(row_html: str) -> float:
    """Return the height in units of a row that has one line."""
    return 0.4 + 0.6 * _count_lines(Markup(row_html).striptags(), MAX_LIST_COLUMNS)


def _get_label(block: MarkdownBlock) -> str:
    """Return the bold words that open a paragraph, such as "Objectives", or ""."""
    match = _LEADING_LABEL.match(block.html)
    return Markup(match["label"]).striptags() if match else ""


def _extract_first_sentences(paragraph: MarkdownBlock) -> Markup:
    """Return the sentences that fit in three lines of a slide, and always the first one."""
    html = _LEADING_LABEL.sub("", str(paragraph.html).strip(), count=1)
    html = html.removeprefix("<p>").removesuffix("</p>")
    for boundary in reversed(list(_SENTENCE_END.finditer(html))):
        if _count_lines(Markup(html).striptags(), MAX_LIST_COLUMNS) <= 3:
            break
        prefix = html[: boundary.start()]
        if prefix.count("<") == 2 * prefix.count("</"):  # No element is open at the boundary.
            html = prefix
    return Markup(html)
