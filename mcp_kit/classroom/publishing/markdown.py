"""Conversion of Markdown to sanitized HTML, with one block for each top-level element."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, cast

import mistune
import nh3
from markupsafe import Markup, escape

from mcp_kit.views.highlighting import highlight_json, highlight_python

_HIGHLIGHTERS = {"python": highlight_python, "py": highlight_python, "json": highlight_json}
_CODE_BLOCK_PATTERN = re.compile(
    r'<pre><code(?: class="language-(?P<language>[^"]*)")?>(?P<code>[^<]*)</code></pre>'
)
_parser = mistune.create_markdown(renderer=None, plugins=["table", "strikethrough", "url"])
_renderer = mistune.create_markdown(escape=False, plugins=["table", "strikethrough"]).renderer
# Like JupyterLab, this keeps an author's formatting tags, and removes scripts and event handlers.
_sanitizer = nh3.Cleaner(
    attributes={**nh3.ALLOWED_ATTRIBUTES, "*": {"id", "title"}, "code": {"class"}},
    url_schemes={*nh3.ALLOWED_URL_SCHEMES, "data"},
)


@dataclass(frozen=True)
class MarkdownBlock:
    """One top-level element of a Markdown cell.

    Attributes:
        kind: mistune's token type, such as `heading`, `paragraph`, `list` or `table`.
        html: The sanitized element. For a heading, only its content.
        heading_level: 1 to 6 for a heading, and 0 otherwise.
    """

    kind: str
    html: Markup
    heading_level: int = 0

    @property
    def text(self) -> str:
        return self.html.striptags()


def parse_markdown(source: str) -> Iterator[MarkdownBlock]:
    """Split Markdown into its top-level elements.

    Args:
        source: The Markdown, which may contain HTML.

    Yields:
        The blocks in order. The elements between two headings form one block if any of them is
        HTML, because an HTML element can enclose the others.
    """
    tokens = cast(list[dict[str, Any]], _parser(source))
    for is_heading, group in groupby(tokens, key=lambda token: token["type"] == "heading"):
        group_tokens = [token for token in group if token["type"] != "blank_line"]
        if any(token["type"] == "block_html" for token in group_tokens):
            yield MarkdownBlock("block_html", _render_tokens(group_tokens))
            continue
        for token in group_tokens:
            if is_heading:
                level = token["attrs"]["level"]
                yield MarkdownBlock("heading", _render_tokens(token["children"]), level)
            else:
                yield MarkdownBlock(token["type"], _render_tokens([token]))


def _render_tokens(tokens: list[dict[str, Any]]) -> Markup:
    assert _renderer is not None
    sanitized_html = _sanitizer.clean(_renderer(tokens, mistune.BlockState()))
    return Markup(_CODE_BLOCK_PATTERN.sub(_highlight_code_block, sanitized_html))


def _highlight_code_block(match: re.Match[str]) -> str:
    highlight_code = _HIGHLIGHTERS.get(match["language"], escape)
    code = html.unescape(match["code"]).rstrip()
    return Markup('<pre class="source">{}</pre>').format(highlight_code(code))
