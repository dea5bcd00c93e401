"""The Sphinx extension that reads a `Page`, so that no course text is parsed as markup again."""

import json
from dataclasses import dataclass, field
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.parsers import Parser

SOURCE_SUFFIX = ".page"
GENERATED_PAGE_MARKER = '<meta name="application-name" content="mcp-kit">'
_AFTER_THEME_PRIORITY = 900
# Browsers differ in whether 'self' matches a file: URL.
_SECURITY_POLICY = (
    "default-src 'self' file: data:; script-src 'self' file: 'unsafe-inline'; "
    "style-src 'self' file: 'unsafe-inline'"
)


@dataclass
class Section:
    """A heading and the content up to the next heading.

    Attributes:
        level: 1 for a page's title. A section is nested in the last one with a lower level.
        title: The heading, as plain text.
        anchor: The element's id, which is unique in the page.
        parts: Pairs of HTML and whether the search index includes it.
    """

    level: int
    title: str
    anchor: str
    parts: list[tuple[str, bool]] = field(default_factory=list)


@dataclass
class Page:
    """One output file.

    Attributes:
        name: The POSIX path in the output directory, without `.html`.
        sections: The sections in order. Only the first has level 1.
        navigation: For the root page, the names of the pages under each caption of the sidebar.
    """

    name: str
    sections: list[Section]
    navigation: dict[str, list[str]] = field(default_factory=dict)


class PageParser(Parser):
    """Converts a `Page`, serialized as JSON, to a document tree."""

    supported = ("mcp-kit-page",)

    def parse(self, inputstring: str, document: nodes.document) -> None:
        page = json.loads(inputstring)
        ancestors: list[tuple[int, nodes.Element]] = [(0, document)]
        for section in (Section(**fields) for fields in page["sections"]):
            section_node = nodes.section(ids=[section.anchor])
            section_node += nodes.title(text=section.title)
            for html, is_indexed in section.parts:
                classes = [] if is_indexed else ["no-search"]
                section_node += nodes.raw(text=html, format="html", classes=classes)
            while ancestors[-1][0] >= section.level:
                ancestors.pop()
            ancestors[-1][1].append(section_node)
            ancestors.append((section.level, section_node))
        for caption, names in page["navigation"].items():
            document += addnodes.toctree(
                parent=page["name"],
                caption=caption,
                entries=[(None, name) for name in names],
                includefiles=names,
                hidden=True,
                maxdepth=1,
                glob=False,
            )


def setup(app: Sphinx) -> None:
    """Register the parser and the `<meta>` elements. Sphinx calls this function by its name.

    Args:
        app: The application that loads the extension.
    """
    app.add_source_suffix(SOURCE_SUFFIX, PageParser.supported[0])
    app.add_source_parser(PageParser)
    app.connect("html-page-context", _update_page_context, priority=_AFTER_THEME_PRIORITY)


def _update_page_context(
    app: Sphinx, page_name: str, template_name: str, context: dict[str, Any], doctree: object
) -> None:
    policy_element = f'<meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">'
    context["metatags"] = f"{GENERATED_PAGE_MARKER}\n{policy_element}\n"
    if "furo_navigation_tree" in context:
        # ARIA requires a level on the sidebar's captions, and Sphinx omits it.
        context["furo_navigation_tree"] = context["furo_navigation_tree"].replace(
            'role="heading">', 'role="heading" aria-level="2">'
        )
