"""Template rendering, with HTML escaping and surrogate escaping.

A trace stores bytes that are not valid UTF-8 as lone surrogates, which Jupyter cannot serialize.
`render_template` and `View` replace them with backslash escapes, so their callers do not have to.
"""

import json
import re
from collections.abc import Callable
from functools import cache, cached_property
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup, escape

from mcp_kit.text import escape_surrogates

if TYPE_CHECKING:
    import jinja2

# Medium luminance, so that each color is visible in both the light and the dark theme.
COLORS = {
    "client": "#3578e5",
    "host": "#3578e5",
    "server": "#13936f",
    "model": "#9563dc",
    "user": "#cc6d14",
    "app": "#c8479a",
    "success": "#13936f",
    "error": "#df4545",
    "warning": "#cc6d14",
    "neutral": "#858b94",
}
# An image has a white background in both themes, and does not inherit the text color.
IMAGE_TEXT_COLOR = "#222"
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")


class View:
    """A displayable value. Lone surrogates in both of its forms are escaped.

    Args:
        html: The markup that a notebook displays, which must already be HTML-escaped. A function
            that returns the markup is called on first use, so a terminal command never calls it.
        text: The plain text that a terminal displays.
    """

    def __init__(self, html: str | Callable[[], str], text: str) -> None:
        self._html = html
        self.text = escape_surrogates(text)

    @cached_property
    def html(self) -> Markup:
        """The markup."""
        return Markup(escape_surrogates(self._html() if callable(self._html) else self._html))

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def render_template(template_name: str, /, **variables: Any) -> Markup:
    """Render a Jinja template from `views/templates`.

    Args:
        template_name: The file name of the template.
        **variables: The template's variables. Each is HTML-escaped unless it is `Markup`.

    Returns:
        The markup, with lone surrogates escaped.
    """
    template = _get_environment().get_template(template_name)
    return Markup(escape_surrogates(template.render(variables)))


@cache
def load_asset(file_name: str) -> Markup:
    """Read a script or style sheet from `views/assets`.

    Args:
        file_name: The file name of the asset.

    Returns:
        The source without indentation, blank lines or lines that contain only a `//` comment,
        because each notebook output embeds its own copy.
    """
    source = (files("mcp_kit.views") / "assets" / file_name).read_text(encoding="utf-8")
    stripped_lines = [line.strip() for line in source.splitlines()]
    code_lines = [line for line in stripped_lines if line and not line.startswith("//")]
    return Markup("\n".join(code_lines))


def _render_inline_code(text: str) -> Markup:
    """HTML-escape `text`, and convert each span between backticks to a `<code>` element."""
    segments = escape(text).split("`")
    for index in range(1, len(segments), 2):
        segments[index] = Markup("<code>{}</code>").format(segments[index])
    return Markup("").join(segments)


def _format_rgba(color_name: str, alpha: float = 0.1) -> str:
    red, green, blue = bytes.fromhex(COLORS[color_name][1:])
    return f"rgba({red},{green},{blue},{alpha})"


def serialize_json(value: Any) -> str:
    """Serialize data for a script in a page. The `tojson` filter also calls this.

    Args:
        value: A value that `json.dumps` accepts.

    Returns:
        Compact JSON without lone surrogates. It is not escaped for HTML.
    """
    json_text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, check_circular=False)
    if escape_surrogates(json_text) == json_text:  # This is much faster than the search.
        return json_text
    # The extra backslash stops JSON.parse from decoding the escape back into a surrogate.
    return _SURROGATE_PATTERN.sub(lambda match: "\\" + escape_surrogates(match[0]), json_text)


@cache
def _get_environment() -> "jinja2.Environment":
    import jinja2  # Deferred, because most terminal commands render no HTML.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mcp_kit.views"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
    )
    environment.globals.update(colors=COLORS, format_rgba=_format_rgba, load_asset=load_asset)
    environment.filters["render_inline_code"] = _render_inline_code
    environment.policies["json.dumps_function"] = serialize_json
    environment.policies["json.dumps_kwargs"] = {}
    return environment
