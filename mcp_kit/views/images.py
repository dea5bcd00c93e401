"""Images that follow JupyterLab's theme, even in an untrusted notebook.

An untrusted notebook removes inline SVG and `<style>` elements, but it does not inspect the source
of an `<img>`. Each image is therefore an SVG document that contains its own style sheet.
"""

import base64
from urllib.parse import quote

from markupsafe import Markup

from mcp_kit.views.html import load_asset, render_template

# The base64 text of an embedded PNG stays unchanged, so that nbval.cfg can mask it.
_UNESCAPED_URL_CHARACTERS = " /:;,+=(){}"
# This is a `<rect>` element, because the filter in image.css would not apply to a CSS background.
_BACKGROUND = '<rect width="100%" height="100%" fill="white"/>'


def render_svg_image(svg: str, alt_text: str) -> Markup:
    """Wrap an SVG document in an `<img>` element that is inverted in a dark theme.

    Args:
        svg: The SVG document, which starts with its `<svg>` tag and has colors for a white
            background.
        alt_text: The text alternative of the image.

    Returns:
        An `<img>` element whose source is a data URL.
    """
    opening_tag, content = str(svg).split(">", maxsplit=1)
    themed_svg = f"{opening_tag}><style>{load_asset('image.css')}</style>{_BACKGROUND}{content}"
    data_url = f"data:image/svg+xml,{quote(themed_svg, safe=_UNESCAPED_URL_CHARACTERS)}"
    return render_template("image.html", data_url=data_url, alt_text=alt_text)


def render_png_image(png: bytes, alt_text: str, width_pixels: int, height_pixels: int) -> Markup:
    """Wrap a PNG in an `<img>` element that is inverted in a dark theme.

    Args:
        png: The content of the PNG file, with colors for a white background.
        alt_text: The text alternative of the image.
        width_pixels: The displayed width, in CSS pixels.
        height_pixels: The displayed height, in CSS pixels.

    Returns:
        An `<img>` element whose source is a data URL.
    """
    svg = render_template(
        "png.svg",
        encoded_png=base64.b64encode(png).decode(),
        width_pixels=width_pixels,
        height_pixels=height_pixels,
    )
    return render_svg_image(svg, alt_text)
