"""The content of the website's landing page, notebook pages and search excerpts."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from markupsafe import Markup

from mcp_kit.classroom.publishing.markdown import MarkdownBlock
from mcp_kit.classroom.publishing.notebook_blocks import Block, CodeBlock, find_summary
from mcp_kit.classroom.publishing.sphinx_extension import Page, Section
from mcp_kit.course.model import Course, Lesson
from mcp_kit.text import format_count
from mcp_kit.views.highlighting import highlight_python
from mcp_kit.views.html import render_template

_ANCHOR_HREF = re.compile(r'(?P<prefix><a\s(?:[^>]*\s)?href=")(?P<url>[^"]*)')
# The footer of each page has this link.
_NEXT_LESSON_PREFIX = "<p><strong>Next lesson:</strong>"


def create_landing_page(
    course: Course, blocks_by_name: Mapping[str, list[Block]], binder_urls: Mapping[str, str]
) -> Page:
    """Create the root page, which has the contents and defines the order of the other pages.

    Args:
        course: The course.
        blocks_by_name: The blocks of each notebook, by its stem.
        binder_urls: The Binder URL of each notebook that has one, by its stem.

    Returns:
        The page named `index`.
    """
    hero = render_template(
        "site_hero.html",
        course=course,
        statistics=_list_statistics(course),
        binder_url=binder_urls.get(course.lessons[0].name),
        has_glossary="glossary" in blocks_by_name,
    )
    sections = [Section(1, course.title, "course", [(hero, False)])]
    stepper = _find_example_stepper(course, blocks_by_name)
    if stepper:
        introduction = "<p>This is a recording of real messages. Press <b>Next</b> to step.</p>"
        parts = [(introduction, False), (stepper, False)]
        sections.append(Section(2, "See the protocol", "example", parts))
    summaries = {name: find_summary(blocks) for name, blocks in blocks_by_name.items()}
    contents = render_template(
        "site_contents.html", lessons=course.lessons, summaries=summaries, format_count=format_count
    )
    sections.append(Section(2, "Contents", "contents", [(contents, False)]))
    navigation = {
        "Lessons": [f"notebooks/{lesson.name}" for lesson in course.lessons],
        "Reference": [f"notebooks/{path.stem}" for path in course.extra_notebook_paths],
    }
    return Page(
        "index", sections, {caption: names for caption, names in navigation.items() if names}
    )


def create_notebook_page(
    name: str, blocks: list[Block], lesson: Lesson | None, binder_url: str | None
) -> Page:
    """Create the page of one notebook.

    Args:
        name: The notebook's stem.
        blocks: The notebook's blocks.
        lesson: The notebook's lesson, or None for a notebook such as the glossary.
        binder_url: The URL that opens the notebook on Binder, if there is one.

    Returns:
        The page, which has the notebook's relative path so that relative links resolve.
    """
    title = lesson.title if lesson else name.capitalize()
    if blocks and isinstance(blocks[0], MarkdownBlock) and blocks[0].heading_level == 1:
        title = blocks[0].text or title
        blocks = blocks[1:]
    sections: list[Section] = []
    _append_section(sections, 1, title)
    if lesson or any(isinstance(block, CodeBlock) for block in blocks):
        banner = render_template("site_banner.html", name=name, binder_url=binder_url)
        sections[0].parts.append((banner, False))
    for block in blocks:
        if isinstance(block, MarkdownBlock) and block.heading_level:
            _append_section(sections, max(block.heading_level, 2), block.text)
        else:
            for html, is_indexed in _render_block(block):
                sections[-1].parts.append((rewrite_notebook_links(html), is_indexed))
    return Page(f"notebooks/{name}", sections)


def list_search_passages(page: Page) -> list[tuple[str, str, str]]:
    """List the text from which the search page takes its excerpts.

    Args:
        page: A page of the website.

    Returns:
        The section's anchor, the section's title and the text of each paragraph, list item or cell.
    """
    return [
        (section.anchor, section.title, Markup(passage).striptags())
        for section in page.sections
        for html, is_indexed in section.parts
        if is_indexed
        for passage in html.split("</li>")
    ]


def rewrite_notebook_links(html: str) -> str:
    """Rewrite each relative link to a notebook as a link to that notebook's page.

    Args:
        html: A part of a page.

    Returns:
        `html` with `.html` for `.ipynb` in the path of each relative link.
    """

    def rewrite_link(match: re.Match[str]) -> str:
        if ":" in match["url"].partition("/")[0] or match["url"].startswith("//"):
            return match[0]
        url = urlsplit(match["url"])
        if not url.path.endswith(".ipynb"):
            return match[0]
        page_url = url._replace(path=url.path.removesuffix(".ipynb") + ".html")
        return match["prefix"] + page_url.geturl()

    # A match on a Markup object yields Markup, which would escape the attribute's quote.
    return _ANCHOR_HREF.sub(rewrite_link, str(html))


def _append_section(sections: list[Section], level: int, title: str) -> None:
    """Use JupyterLab's anchor for a heading, so that one link works in both front ends."""
    used_anchors = {section.anchor for section in sections}
    # Sphinx writes an anchor into some attributes without escaping it.
    base_anchor = re.sub(r"""[<>&"#%]""", "", title).replace(" ", "-") or "section"
    anchor = base_anchor
    if anchor in used_anchors:
        anchor = f"{base_anchor}-{len(sections)}"
    sections.append(Section(level, title, anchor))


def _render_block(block: Block) -> list[tuple[str, bool]]:
    if isinstance(block, MarkdownBlock):
        if block.html.startswith(_NEXT_LESSON_PREFIX):
            return []
        if block.kind == "table":
            return [(f'<div class="table-scroller" tabindex="0">{block.html}</div>', True)]
        return [(block.html, True)]
    if isinstance(block, CodeBlock):
        source_html = render_template("site_source.html", block=block, highlight=highlight_python)
        result_html = render_template("site_result.html", block=block, highlight=highlight_python)
        return [(source_html, True), (result_html, False)]
    return [(render_template("site_questions.html", block=block), False)]


def _list_statistics(course: Course) -> list[str]:
    minutes = sum(lesson.minutes for lesson in course.lessons)
    counts_by_noun = {
        "lesson": len(course.lessons),
        "exercise": len(course.exercises),
        "quiz question": sum(len(lesson.quiz) for lesson in course.lessons),
    }
    statistics = [format_count(count, noun) for noun, count in counts_by_noun.items() if count]
    duration = f"{round(minutes / 60)} hours" if minutes > 180 else format_count(minutes, "minute")
    return [*statistics, f"about {duration}"]


def _find_example_stepper(course: Course, blocks_by_name: Mapping[str, list[Block]]) -> str:
    """Return the first stepper that opens at step 1 and answers no prediction, or ""."""
    for lesson in course.lessons:
        for block in blocks_by_name[lesson.name]:
            if isinstance(block, CodeBlock) and not block.is_prediction_result:
                for output in block.outputs:
                    # The static fallback expands the initial step, unless it is the first.
                    if output.kind == "stepper" and "<details open" not in output.content:
                        return output.content
    return ""
