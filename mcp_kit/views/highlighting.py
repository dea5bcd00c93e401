"""Syntax highlighting of Python code and JSON, in the colors of the active JupyterLab theme."""

from collections.abc import Iterable
from functools import cache
from itertools import groupby

from markupsafe import Markup, escape
from pygments.lexers.data import JsonLexer
from pygments.lexers.python import PythonLexer
from pygments.token import Token

from mcp_kit.views.html import COLORS

# For each token type: JupyterLab's name for its color, and the color outside JupyterLab.
_TOKEN_COLORS = {
    Token.Keyword: ("keyword", COLORS["success"]),
    Token.Operator.Word: ("keyword", COLORS["success"]),
    Token.Name.Function: ("def", COLORS["client"]),
    Token.Name.Tag: ("def", COLORS["client"]),
    Token.Name.Class: ("def", COLORS["client"]),
    Token.Name.Decorator: ("meta", COLORS["model"]),
    Token.String: ("string", COLORS["error"]),
    Token.Number: ("number", COLORS["success"]),
    Token.Comment: ("comment", COLORS["neutral"]),
}


def highlight_python(source: str) -> Markup:
    """Convert Python code to HTML for a `<pre>` element.

    Args:
        source: The code, which may have syntax errors.

    Returns:
        The escaped code, with inline styles.
    """
    return _render_tokens(PythonLexer(ensurenl=False).get_tokens(source))


def highlight_json(text: str) -> Markup:
    """Convert JSON text to HTML for a `<pre>` element.

    Args:
        text: The JSON, which may be truncated.

    Returns:
        The escaped text, with inline styles.
    """
    tokens = JsonLexer(ensurenl=False).get_tokens(text)
    # Red strings would suggest an error in a result, so only keys and constants have a color.
    return _render_tokens(
        (Token.Text if token_type == Token.String.Double else token_type, token_text)
        for token_type, token_text in tokens
    )


def _render_tokens(tokens: Iterable[tuple[tuple[str, ...], str]]) -> Markup:
    spans = []
    for color, group in groupby(tokens, key=lambda token: _get_css_color(token[0])):
        text = str(escape("".join(token_text for _, token_text in group)))
        if color:
            text = f'<span style="color:{color}">{text}</span>'
        spans.append(text)
    return Markup("".join(spans))


@cache
def _get_css_color(token_type: tuple[str, ...]) -> str:
    for parent_type, (name, fallback) in _TOKEN_COLORS.items():
        if token_type[: len(parent_type)] == parent_type:
            return f"var(--jp-mirror-editor-{name}-color,{fallback})"
    return ""
