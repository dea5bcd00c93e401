"""Lessons as reveal.js slides, with working steppers and no external resources."""

import re
from pathlib import Path

from mcp_kit.classroom.publishing import sphinx_build
from mcp_kit.classroom.publishing.notebook_blocks import read_blocks
from mcp_kit.classroom.publishing.slide_layout import create_slides
from mcp_kit.classroom.publishing.sphinx_extension import Page, Section
from mcp_kit.course.model import Course, Lesson
from mcp_kit.views.html import load_asset, render_template

_ASSET_NAMES = ("lesson_content.css", "slides.css", "slides.js")
_REVEAL_OPTIONS = {
    "width": 1280,
    "height": 720,
    "margin": 0.02,
    "center": False,
    "controls": False,
    "hash": True,
    "navigationMode": "linear",
    "slideNumber": "c/t",
    "transition": "none",
}
_UNUSED_FILES = re.compile(r"_static/revealjs/(?!LICENSE|dist/reveal\.(js|css)$|.*/notes\.js$)")
# Other notebooks and the exercise files are not in the output directory.
_COURSE_FILE_HREF = re.compile(r'(?<=<a )href="(?:\.\./[^"]*|[^":]*\.ipynb(?:#[^"]*)?)"')


def write_slides(course: Course, lessons: list[Lesson], output_directory: Path) -> list[Path]:
    """Write one presentation for each lesson. They share the files in `_static/`.

    Args:
        course: The course that contains the lessons.
        lessons: One or more lessons.
        output_directory: The destination, which is created if necessary.

    Returns:
        The path of each lesson's presentation.

    Raises:
        CourseError: If a notebook is not valid.
        FileAccessError: If a file cannot be written.
    """
    settings = {
        "extensions": ["sphinx_revealjs"],
        "html_permalinks": False,
        "revealjs_static_path": [sphinx_build.STATIC_DIRECTORY_NAME],
        "revealjs_style_theme": "slides.css",
        "revealjs_css_files": ["lesson_content.css"],
        "revealjs_script_files": ["slides.js"],
        "revealjs_script_conf": dict(_REVEAL_OPTIONS),
        "revealjs_script_plugins": [
            {"name": "RevealNotes", "src": "revealjs/plugin/notes/notes.js"}
        ],
    }
    pages = [_create_page(course, lesson) for lesson in lessons]
    static_files = {name: load_asset(name) for name in _ASSET_NAMES}
    built_files = sphinx_build.build_pages("revealjs", pages, static_files, settings)
    files = dict(sphinx_build.read_linked_files(course))
    files |= {
        name: content for name, content in built_files.items() if not _UNUSED_FILES.match(name)
    }
    sphinx_build.write_files(output_directory, files)
    return [output_directory / f"{lesson.name}.html" for lesson in lessons]


def _create_page(course: Course, lesson: Lesson) -> Page:
    slides = create_slides(course.title, lesson, read_blocks(course, lesson.notebook_path))
    sections = []
    for index, slide in enumerate(slides):
        html = _COURSE_FILE_HREF.sub("", str(render_template("slide_body.html", slide=slide)))
        sections.append(Section(2 if index else 1, slide.title, f"slide-{index}", [(html, True)]))
    return Page(lesson.name, sections)
