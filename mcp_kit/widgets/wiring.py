"""`kit.wiring`: the N×M diagram, with sliders for N and M."""

import ipywidgets as widgets

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.views.html import IMAGE_TEXT_COLOR, View
from mcp_kit.views.images import render_svg_image
from mcp_kit.views.wiring import MAX_NODE_COUNT, format_comparison, render_wiring_svg
from mcp_kit.widgets.controls import create_labeled_widget, create_row, render_message
from mcp_kit.widgets.panel import Panel


class WiringPanel(Panel):
    """The N×M diagram, with a slider for each count.

    Args:
        app_count: The initial number of applications.
        system_count: The initial number of systems.

    Attributes:
        app_slider: The slider for the number of applications.
        system_slider: The slider for the number of systems.
        diagram: The widget that displays the diagram and its caption.
    """

    def __init__(self, app_count: int, system_count: int) -> None:
        self.app_slider = self._create_slider("Applications (N)", "290px", app_count)
        self.system_slider = self._create_slider("Systems (M)", "265px", system_count)
        self.diagram = widgets.HTML()
        self.build_widget(create_row(self.app_slider, self.system_slider), self.diagram)
        self._update_diagram()

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The diagram as an image, followed by its caption.
        """
        app_count = self.app_slider.value
        system_count = self.system_slider.value
        svg = render_wiring_svg(app_count, system_count, IMAGE_TEXT_COLOR)
        caption = format_comparison(app_count, system_count)
        return View(render_svg_image(svg, caption) + render_message(caption, "client"), caption)

    def _create_slider(self, label: str, width: str, value: int) -> widgets.IntSlider:
        slider = create_labeled_widget(
            widgets.IntSlider, label, width, value=value, min=1, max=MAX_NODE_COUNT
        )
        slider.observe(lambda _: self._update_diagram(), "value")
        return slider

    def _update_diagram(self) -> None:
        app_count = self.app_slider.value
        system_count = self.system_slider.value
        caption_html = render_message(format_comparison(app_count, system_count), "client")
        self.diagram.value = render_wiring_svg(app_count, system_count) + caption_html


def wiring(apps: int = 3, tools: int = 4) -> WiringPanel:
    """Compare N×M custom connectors with N+M implementations of a shared protocol.

    Args:
        apps: N, the initial number of applications, from 1 to 12.
        tools: M, the initial number of systems that offer tools, from 1 to 12.

    Returns:
        A panel with a slider for each number.

    Raises:
        InvalidArgumentError: If `apps` or `tools` is out of range.
    """
    for parameter_name, count in (("apps", apps), ("tools", tools)):
        if not 1 <= count <= MAX_NODE_COUNT:
            raise InvalidArgumentError(
                f"{parameter_name} must be from 1 to {MAX_NODE_COUNT}, not {count!r}."
            )
    return WiringPanel(apps, tools)
