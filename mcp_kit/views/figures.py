"""Sequence diagrams as matplotlib figures, for slides and papers."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mcp_kit.errors import LimitExceededError
from mcp_kit.text import escape_surrogates
from mcp_kit.views.diagram import Arrow, Diagram
from mcp_kit.views.html import COLORS, load_asset
from mcp_kit.views.images import render_png_image

MAX_ARROW_COUNT = 200
MAX_LABEL_CHARACTERS = 44
_CSS_PIXELS_PER_INCH = 96
_LINE_STYLES = {"request": "-", "reply": (0, (5, 3)), "notification": (0, (1, 2)), "aside": "-"}


class DescribedFigure(Figure):
    """A figure that a notebook displays without pyplot, with `get_label()` as its alt text."""

    def _repr_html_(self) -> str:
        png_buffer = io.BytesIO()
        self.savefig(png_buffer, format="png", dpi=144, metadata={"Software": None})
        image_html = render_png_image(
            png_buffer.getvalue(),
            alt_text=str(self.get_label()),
            width_pixels=round(self.get_figwidth() * _CSS_PIXELS_PER_INCH),
            height_pixels=round(self.get_figheight() * _CSS_PIXELS_PER_INCH),
        )
        style_html = f"<style>{load_asset('figure.css')}</style>"
        return f'<div class="mcp-figure">{image_html}{style_html}</div>'


def create_sequence_figure(diagram: Diagram, title: str = "") -> Figure:
    """Draw a sequence diagram.

    Args:
        diagram: The diagram to draw.
        title: The title of the figure, or "" for none.

    Returns:
        A figure whose alt text lists the events.

    Raises:
        LimitExceededError: If `diagram` has more than `MAX_ARROW_COUNT` arrows.
    """
    arrow_count = len(diagram.arrows)
    lane_count = len(diagram.lanes)
    if arrow_count > MAX_ARROW_COUNT:
        raise LimitExceededError(
            f"The trace has {arrow_count:,} events, and the limit for a figure is "
            f"{MAX_ARROW_COUNT}. Plot a slice of it, such as trace[:40].plot()."
        )
    width_inches = max(6.4, 2.3 * lane_count)
    height_inches = 0.42 * arrow_count + (1.2 if title else 0.9)
    figure = DescribedFigure(
        figsize=(width_inches, height_inches), layout="constrained", facecolor="white"
    )
    figure.set_label(f"Sequence diagram.\n{diagram.format_text()}")
    # The x coordinate is the lane index. The y coordinate is the event number, from the top.
    axes = figure.add_subplot(xlim=(-0.3, lane_count - 0.7), ylim=(arrow_count + 0.6, -0.5))
    axes.set_axis_off()
    axes.set_title(title, parse_math=False)
    _draw_lanes(axes, diagram)
    for event_number, arrow in enumerate(diagram.arrows, 1):
        arrow_y = event_number + 0.2
        if arrow.source_lane_index != arrow.target_lane_index:
            _draw_arrow(axes, diagram, arrow, arrow_y)
        _draw_label(axes, diagram, arrow, event_number, arrow_y - 0.14)
    return figure


def _draw_lanes(axes: Axes, diagram: Diagram) -> None:
    bottom_y = len(diagram.arrows) + 0.5
    for lane_index, lane in enumerate(diagram.lanes):
        color = COLORS[lane.role]
        axes.plot([lane_index, lane_index], [0, bottom_y], color=color, alpha=0.35, linewidth=2)
        border = {"boxstyle": "round,pad=0.45", "facecolor": "white", "edgecolor": color, "lw": 2}
        axes.text(lane_index, 0, lane.name, ha="center", va="center", bbox=border, parse_math=False)


def _draw_arrow(axes: Axes, diagram: Diagram, arrow: Arrow, arrow_y: float) -> None:
    sender_role = diagram.lanes[arrow.source_lane_index].role
    color = COLORS["error" if arrow.explanation.is_failure else sender_role]
    is_leftward = arrow.target_lane_index < arrow.source_lane_index
    head_x = arrow.target_lane_index + (0.02 if is_leftward else -0.02)
    line_style = _LINE_STYLES[arrow.explanation.style]
    axes.plot(
        [arrow.source_lane_index, head_x], [arrow_y, arrow_y], color=color, linestyle=line_style
    )
    axes.plot(head_x, arrow_y, marker="<" if is_leftward else ">", color=color)


def _draw_label(
    axes: Axes, diagram: Diagram, arrow: Arrow, event_number: int, label_y: float
) -> None:
    label = f"{event_number}. {arrow.explanation.label[:MAX_LABEL_CHARACTERS]}"
    if arrow.id_label:
        label += f"  ({arrow.id_label})"
    label_x = (arrow.source_lane_index + arrow.target_lane_index) / 2
    if label_x == len(diagram.lanes) - 1:
        alignment = "right"
    elif label_x == 0:
        alignment = "left"
    else:
        alignment = "center"
    axes.text(
        label_x, label_y, escape_surrogates(label), ha=alignment, fontsize=9.5, parse_math=False
    )
