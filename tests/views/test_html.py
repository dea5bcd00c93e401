"""Rendering escapes lone surrogates."""

import json
import re

from markupsafe import Markup

from mcp_kit.views.html import View, render_template
from mcp_kit.views.stepper import render_stepper
from tests.support.traces import make_event

TEXT_WITH_SURROGATE = b"caf\xe9".decode(errors="surrogateescape")
ESCAPED_TEXT = r"caf\udce9"


def test_render_template_with_surrogate_returns_escaped_markup():
    html = render_template("help.html", text=f"<b>{TEXT_WITH_SURROGATE}")
    assert isinstance(html, Markup)
    assert f"&lt;b&gt;{ESCAPED_TEXT}" in html


def test_view_with_surrogate_escapes_html_and_text():
    view = View(f"<b>{TEXT_WITH_SURROGATE}</b>", TEXT_WITH_SURROGATE)
    assert view.html == f"<b>{ESCAPED_TEXT}</b>"
    assert view.text == ESCAPED_TEXT


def test_embedded_json_with_surrogate_decodes_to_escaped_text():
    html = render_stepper([make_event("server", TEXT_WITH_SURROGATE)]).html
    json_text = re.search('<script type="application/json">(.*?)</script>', html)[1]
    assert json.loads(json_text)["events"][0]["text"] == ESCAPED_TEXT
