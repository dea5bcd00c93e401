"""The controls and containers that the panels share."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from mcp_kit.protocol.methods import LEGACY_VERSION, MODERN_VERSION
from mcp_kit.views.html import View, load_asset, render_template

# Dropdown options: the protocol version as the label, and the client's `mode` as the value.
PROTOCOL_MODE_OPTIONS = [(MODERN_VERSION, "auto"), (LEGACY_VERSION, "legacy")]


class HtmlOutput(widgets.Output):  # type: ignore[misc]
    """An output widget for HTML that contains scripts, which `ipywidgets.HTML` does not run."""

    def show_view(self, view: View) -> None:
        """Replace the content of the output.

        Args:
            view: The view to display.
        """
        mime_bundle = {"text/html": str(view.html), "text/plain": view.text}
        self.outputs = ({"output_type": "display_data", "data": mime_bundle, "metadata": {}},)


def create_row(*children: Any) -> Any:
    """Create a horizontal container that wraps when it is too narrow.

    Args:
        *children: The widgets, from left to right.

    Returns:
        The container.
    """
    return widgets.HBox(children).add_class("mcp-row")


def create_button(label: str, on_click: Callable[[], object], is_primary: bool = False) -> Any:
    """Create a button that is as wide as its label.

    Args:
        label: The text of the button.
        on_click: The click handler.
        is_primary: Whether to highlight the button as the main action.

    Returns:
        The button.
    """
    widget = widgets.Button(description=label, layout={"width": "auto"})
    widget.on_click(lambda _: on_click())
    if is_primary:
        widget.add_class("mcp-primary")
    return widget


def create_labeled_widget(
    widget_class: Any, label: str, width: str = "auto", **options: Any
) -> Any:
    """Create a control whose label is never truncated.

    Args:
        widget_class: An ipywidgets class, such as `Dropdown`.
        label: The text of the label.
        width: The CSS width of the control, including its label.
        **options: Further keyword arguments for `widget_class`.

    Returns:
        The control.
    """
    style = {"description_width": "initial"}
    return widget_class(description=label, style=style, layout={"width": width}, **options)


def create_input(widget_class: Any, label: str, **options: Any) -> Any:
    """Create a control for `create_field`, which puts its label above it.

    Args:
        widget_class: An ipywidgets class, such as `Dropdown`.
        label: The text of the label.
        **options: Further keyword arguments for `widget_class`.

    Returns:
        The control.
    """
    return create_labeled_widget(widget_class, label, **options).add_class("mcp-input")


def create_field(*children: Any) -> Any:
    """Create the container of one input. `form.css` defines its layout.

    Args:
        *children: The input or a heading, and then its description and nested fields, if any.

    Returns:
        The container.
    """
    return widgets.VBox(children).add_class("mcp-field")


def create_style_widget(asset_name: str) -> Any:
    """Create a hidden widget that adds a style sheet to the page.

    Args:
        asset_name: The name of a CSS file in `views/assets`.

    Returns:
        The widget.
    """
    return widgets.HTML(f"<style>{load_asset(asset_name)}</style>", layout={"display": "none"})


def create_script_widget(template_name: str) -> HtmlOutput:
    """Create a hidden widget that runs a script in the page.

    Args:
        template_name: The name of a template in `views/templates` that contains the script.

    Returns:
        The widget.
    """
    script_output = HtmlOutput(layout={"display": "none"})
    script_output.show_view(View(render_template(template_name), ""))
    return script_output


def render_message(text: str, color_name: str = "neutral") -> Markup:
    """Render a message as a card.

    Args:
        text: The message. Spans between backticks are rendered as code.
        color_name: A key of `views.html.COLORS`.

    Returns:
        The card, or empty markup if `text` is empty.
    """
    if not text:
        return Markup()
    return render_template("message.html", text=text, color_name=color_name)
