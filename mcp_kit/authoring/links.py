"""Verifies that each relative link of a notebook resolves in a learner's workspace."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

import mistune

_HTML_URL_PATTERN = re.compile(r"""\b(?:href|src)=["']([^"']+)["']""")
_HTML_ID_PATTERN = re.compile(r"""\b(?:id|name)=["']([^"']+)["']""")
_EXTERNAL_URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")
_parse_markdown = mistune.create_markdown(renderer=None, plugins=["table"])


def find_broken_links(notebook_name: str, files: Mapping[str, bytes]) -> list[str]:
    """Check the links and images of a notebook's Markdown cells. No URL is requested.

    Args:
        notebook_name: A key of `files`.
        files: The files that a learner receives, by their workspace-relative names.

    Returns:
        A description of each link whose file or heading does not exist.
    """
    problems = []
    for url in _iterate_urls(files[notebook_name]):
        if _EXTERNAL_URL_PATTERN.match(url):
            continue
        url_parts = urlsplit(url)
        target_name = notebook_name
        if url_parts.path:
            target_name = posixpath.normpath(posixpath.join("notebooks", unquote(url_parts.path)))
        if target_name not in files:
            problems.append(
                f"The link {url!r} names a file that learners do not receive. Correct the link, "
                "or list the file in extra_files or extra_notebooks."
            )
        elif url_parts.fragment and target_name.endswith(".ipynb"):
            anchors = map(_normalize_anchor, _iterate_anchors(files[target_name]))
            if _normalize_anchor(unquote(url_parts.fragment)) not in anchors:
                problems.append(f"The link {url!r} names a heading that {target_name} lacks.")
    return problems


def _iterate_urls(notebook_content: bytes) -> Iterator[str]:
    for token in _iterate_notebook_tokens(notebook_content):
        if token["type"] in ("link", "image"):
            yield token["attrs"]["url"]
        elif token["type"] in ("inline_html", "block_html"):
            yield from _HTML_URL_PATTERN.findall(token["raw"])


def _iterate_anchors(notebook_content: bytes) -> Iterator[str]:
    for token in _iterate_notebook_tokens(notebook_content):
        if token["type"] == "heading":
            yield "".join(child.get("raw", "") for child in _walk_tokens(token["children"]))
        elif token["type"] in ("inline_html", "block_html"):
            yield from _HTML_ID_PATTERN.findall(token["raw"])


def _normalize_anchor(text: str) -> str:
    """Remove case and punctuation, which JupyterLab, VS Code and the website treat differently."""
    return re.sub(r"\W", "", text).casefold()


def _iterate_notebook_tokens(notebook_content: bytes) -> Iterator[dict[str, Any]]:
    for cell in json.loads(notebook_content)["cells"]:
        if cell["cell_type"] == "markdown":
            yield from _walk_tokens(_parse_markdown("".join(cell["source"])))


def _walk_tokens(tokens: Any) -> Iterator[dict[str, Any]]:
    for token in tokens:
        yield token
        yield from _walk_tokens(token.get("children", ()))
