"""The base class of the kit's panels."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from mcp_kit.errors import KitError
from mcp_kit.views.html import View, load_asset, render_template
from mcp_kit.widgets.controls import (
    create_button,
    create_script_widget,
    create_style_widget,
    render_message,
)


class Panel:
    """An object that displays as a widget, and is saved in a notebook as a static snapshot.

    A subclass calls `build_widget` in its constructor and implements `render_snapshot`.

    Attributes:
        widget: The root widget.
        error_banner: An HTML widget for error messages. A subclass that calls `create_button`
            must assign it.
    """

    widget: Any
    error_banner: Any

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            A view of the current state that needs no kernel.
        """
        raise NotImplementedError

    def build_widget(self, *children: Any) -> None:
        """Set `self.widget` to a container that includes the kit's style sheet and script.

        Args:
            *children: The widgets to display, from top to bottom.
        """
        style_widget = create_style_widget("panel.css")
        script_widget = create_script_widget("panel_script.html")
        self.widget = widgets.VBox([style_widget, script_widget, *children]).add_class("mcp-panel")

    def create_button(
        self, label: str, on_click: Callable[[], object], is_primary: bool = False
    ) -> Any:
        """Create a button that reports a `KitError` from its handler in `self.error_banner`.

        ipywidgets would send the error to JupyterLab's log console, which is hidden by default.

        Args:
            label: The text of the button.
            on_click: The click handler.
            is_primary: Whether to highlight the button as the main action.

        Returns:
            The button.
        """

        def handle_click() -> None:
            self.error_banner.value = ""
            try:
                on_click()
            except KitError as error:
                self.error_banner.value = render_message(str(error), "error")

        return create_button(label, handle_click, is_primary)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        snapshot = self.render_snapshot()
        mime_bundle: dict[str, Any] = self.widget._repr_mimebundle_(**options) or {}
        snapshot_html = render_template("snapshot.html", html=snapshot.html)
        if snapshot.html.startswith("<img"):
            snapshot_html += Markup("<style>{}</style>").format(load_asset("figure.css"))
        return mime_bundle | {"text/html": snapshot_html, "text/plain": snapshot.text}
