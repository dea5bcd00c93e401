"""`kit.architecture`: the architecture diagram, with a description of the selected component."""

import ipywidgets as widgets

from mcp_kit.views.architecture import ALT_TEXT, COMPONENT_DESCRIPTIONS, render_architecture_svg
from mcp_kit.views.html import IMAGE_TEXT_COLOR, View
from mcp_kit.views.images import render_svg_image
from mcp_kit.widgets.controls import render_message
from mcp_kit.widgets.panel import Panel


class ArchitecturePanel(Panel):
    """The architecture diagram, with a button for each component.

    Attributes:
        component_selector: The buttons.
        diagram: The widget that displays the diagram and the selected component's description.
    """

    def __init__(self) -> None:
        self.component_selector = widgets.ToggleButtons(
            options=list(COMPONENT_DESCRIPTIONS), style={"button_width": "84px"}
        )
        self.diagram = widgets.HTML()
        self.build_widget(self.component_selector, self.diagram)
        self.component_selector.observe(lambda _: self._update_diagram(), "value")
        self._update_diagram()

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The diagram as an image, followed by the description of every component.
        """
        svg = render_architecture_svg(None, IMAGE_TEXT_COLOR)
        caption = "\n".join(
            f"{component}: {description}"
            for component, description in COMPONENT_DESCRIPTIONS.items()
        )
        return View(render_svg_image(svg, ALT_TEXT) + render_message(caption, "client"), ALT_TEXT)

    def _update_diagram(self) -> None:
        component = self.component_selector.value
        caption_html = render_message(COMPONENT_DESCRIPTIONS[component], "client")
        self.diagram.value = render_architecture_svg(component) + caption_html


def architecture() -> ArchitecturePanel:
    """Create a diagram of a host with three clients: two use stdio, and one uses HTTP.

    Returns:
        A panel that describes the component that the user selects.
    """
    return ArchitecturePanel()
