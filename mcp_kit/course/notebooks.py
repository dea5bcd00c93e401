"""Adapts a notebook to the course that contains it: its links, and its saved outputs."""

import codecs
import re
from pathlib import Path, PurePosixPath
from typing import Any

import pydantic_core

from mcp_kit.course.model import Course, Lesson
from mcp_kit.errors import CourseError

_NEXT_LINE_PATTERN = re.compile(r"^\*\*Next(?: lesson:|\.)\*\*.*", re.MULTILINE)
_DURATION_PATTERN = re.compile(r"^(\*\*Time\.\*\*\D*)\d+(?= minutes)", re.MULTILINE)
_LINK_PATTERN = re.compile(r"(?<!!)\[(?P<text>[^\[\]]+)\]\((?P<path>[^()\s:#]+)(?:#[^()\s]*)?\)")
_COURSE_MAP_PATTERN = re.compile(r"\bkit\.progress\(")
_SOLUTION_OUTPUT_PATTERN = re.compile(r"\bkit\.(?:check_step|solution)\(")


def read_course_notebook(course: Course, path: Path) -> dict[str, Any]:
    """Read a notebook as it appears in a course.

    In a course that extends another, the "Next lesson" line names the course's next lesson, the
    "Time" line has the course's duration, and a link to an omitted lesson becomes text. A saved
    output is removed if it contains the map of the extended course, or a solution that the
    course's policy restricts.

    Args:
        course: The course.
        path: One of `course.notebook_paths`.

    Returns:
        The notebook in nbformat 4. A cell's source is a string or a list of lines.

    Raises:
        CourseError: If the file cannot be read, or is not a notebook.
    """
    try:
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        notebook: dict[str, Any] = pydantic_core.from_json(content)
        for cell in notebook["cells"]:
            _adapt_cell(course, path, cell)
    except OSError as error:
        raise CourseError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError) as error:
        raise CourseError(f"{path} is not a valid notebook: {error!r}.") from None
    return notebook


def _adapt_cell(course: Course, path: Path, cell: dict[str, Any]) -> None:
    source = "".join(cell["source"])
    if cell["cell_type"] == "markdown" and course.base_course:
        adapted_source = _LINK_PATTERN.sub(lambda match: _format_link(course, match), source)
        if path not in course.extra_notebook_paths:
            lesson = course.get_lesson(path.name)
            next_line = _format_next_line(course, lesson)
            adapted_source = _NEXT_LINE_PATTERN.sub(lambda _: next_line, adapted_source)
            adapted_source = _DURATION_PATTERN.sub(rf"\g<1>{lesson.minutes}", adapted_source)
        if adapted_source != source:
            cell["source"] = adapted_source.splitlines(keepends=True)
    elif cell["cell_type"] == "code":
        has_base_course_map = course.is_inherited(path) and _COURSE_MAP_PATTERN.search(source)
        is_restricted = course.solution_policy.name != "always"
        if has_base_course_map or (is_restricted and _SOLUTION_OUTPUT_PATTERN.search(source)):
            cell["outputs"] = []


def _format_next_line(course: Course, current_lesson: Lesson) -> str:
    later_lessons = course.lessons[course.lessons.index(current_lesson) + 1 :]
    if not later_lessons:
        return "**Next.** This is the last lesson."
    lesson = later_lessons[0]
    title = re.sub(r"[\[\]<]", r"\\\g<0>", lesson.title)
    return f"**Next lesson:** [{lesson.number.capitalize()} · {title}]({lesson.name}.ipynb)."


def _format_link(course: Course, match: re.Match[str]) -> str:
    """Return the link, or only its text if its target belongs to an omitted notebook."""
    target = PurePosixPath(match["path"])
    name = target.stem if target.suffix == ".ipynb" else target.parent.name
    if name not in course.omitted_notebook_names:
        return match[0]
    is_named_in_text = name.partition("_")[0] in match["text"].lower()
    return f"{match['text']} of the full course" if is_named_in_text else match["text"]
