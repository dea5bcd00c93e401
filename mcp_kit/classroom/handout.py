"""The course as a static website, with working steppers and no external resources."""

import json
from collections.abc import Mapping
from pathlib import Path

from markupsafe import escape

from mcp_kit.classroom.publishing import site_pages, sphinx_build
from mcp_kit.classroom.publishing.notebook_blocks import read_blocks
from mcp_kit.course.model import Course
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.views.html import load_asset

_STYLE_SHEET_NAMES = ["lesson_content.css", "site.css"]
_SCRIPT_NAMES = ["site_quiz.js", "site_search.js"]


def write_handout(
    course: Course, output_directory: Path, binder_urls: Mapping[str, str] | None = None
) -> Path:
    """Write the pages in the course's directory structure, so that relative links resolve.

    Args:
        course: The course to render.
        output_directory: The destination, which is created if necessary.
        binder_urls: The Binder URL of each notebook that has one, by the notebook's stem.

    Returns:
        The path of the landing page.

    Raises:
        InvalidArgumentError: If `output_directory` is a workspace or a course's source.
        CourseError: If a notebook is not valid.
        FileAccessError: If a file cannot be written.
    """
    if any(output_directory.glob("notebooks/*.ipynb")):
        raise InvalidArgumentError(
            f"{output_directory} contains a course's notebooks. Specify another output directory."
        )
    binder_urls = binder_urls or {}
    blocks_by_name = {path.stem: read_blocks(course, path) for path in course.notebook_paths}
    lessons_by_name = {lesson.name: lesson for lesson in course.lessons}
    pages = [site_pages.create_landing_page(course, blocks_by_name, binder_urls)]
    for name, blocks in blocks_by_name.items():
        lesson = lessons_by_name.get(name)
        pages.append(site_pages.create_notebook_page(name, blocks, lesson, binder_urls.get(name)))

    passages = {f"{page.name}.html": site_pages.list_search_passages(page) for page in pages}
    static_files: dict[str, str] = {
        name: load_asset(name) for name in [*_STYLE_SHEET_NAMES, *_SCRIPT_NAMES]
    }
    static_files["search_passages.js"] = f"showSearchExcerpts({json.dumps(passages)});"
    settings = {
        "extensions": ["sphinx.ext.githubpages"],
        "html_theme": "furo",
        "html_title": str(escape(course.title)),  # The theme inserts this value as HTML.
        "html_static_path": [sphinx_build.STATIC_DIRECTORY_NAME],
        "html_css_files": _STYLE_SHEET_NAMES,
        "html_js_files": _SCRIPT_NAMES,
    }
    files = {
        f"notebooks/{name}": content for name, content in sphinx_build.read_linked_files(course)
    }
    files |= {exercise.workspace_name: exercise.starter.encode() for exercise in course.exercises}
    files |= sphinx_build.build_pages("html", pages, static_files, settings)
    sphinx_build.write_files(output_directory, files)
    sphinx_build.remove_obsolete_pages(output_directory / "notebooks", set(blocks_by_name))
    return output_directory / "index.html"
