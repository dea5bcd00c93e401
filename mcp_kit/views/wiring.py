"""The N×M diagram: integrations with and without a shared protocol, and a chart of their growth."""

from mcp_kit.text import format_count
from mcp_kit.views.html import render_template

MAX_NODE_COUNT = 12

# These are coordinates in the viewBox of wiring.svg.
_COLUMN_CENTER_Y = 170
_MAX_COLUMN_HEIGHT = 200
_MAX_NODE_SPACING = 34
_CHART_LEFT = 560
_CHART_BOTTOM = 270
_CHART_WIDTH = 190
_CHART_HEIGHT = 200


def render_wiring_svg(app_count: int, system_count: int, text_color: str = "currentColor") -> str:
    """Render the N×M diagram.

    Args:
        app_count: N, the number of applications, from 1 to `MAX_NODE_COUNT`.
        system_count: M, the number of systems, from 1 to `MAX_NODE_COUNT`.
        text_color: The CSS color of the labels.

    Returns:
        An SVG document.
    """
    y_axis_max = max(app_count * MAX_NODE_COUNT, app_count + MAX_NODE_COUNT)
    product_points = []
    sum_points = []
    for x_value in (1, system_count, MAX_NODE_COUNT):
        product_points.append(_compute_chart_point(x_value, app_count * x_value, y_axis_max))
        sum_points.append(_compute_chart_point(x_value, app_count + x_value, y_axis_max))
    return render_template(
        "wiring.svg",
        app_y_positions=_compute_y_positions(app_count),
        system_y_positions=_compute_y_positions(system_count),
        product_points=product_points,
        sum_points=sum_points,
        x_axis_max=MAX_NODE_COUNT,
        y_axis_max=y_axis_max,
        text_color=text_color,
        alt_text=format_comparison(app_count, system_count),
    )


def format_comparison(app_count: int, system_count: int) -> str:
    """Compare N×M with N+M in prose.

    Args:
        app_count: N, the number of applications.
        system_count: M, the number of systems.

    Returns:
        The caption of the diagram, which is also its alt text.
    """
    connector_count = app_count * system_count
    mcp_component_count = app_count + system_count
    summary = (
        f"{format_count(app_count, 'application')} and {format_count(system_count, 'system')} "
        f"need {format_count(connector_count, 'connector')}, or {mcp_component_count} "
        "implementations with MCP."
    )
    if mcp_component_count >= connector_count:
        return f"{summary} At this size a shared protocol saves nothing."
    return (
        f"{summary} One more system needs {format_count(app_count, 'connector')}, or 1 MCP server."
        f" One more application needs {format_count(system_count, 'connector')}, or 1 MCP client."
    )


def _compute_y_positions(node_count: int) -> list[float]:
    """Return the y coordinates of a vertically centered column of nodes."""
    spacing = min(_MAX_NODE_SPACING, _MAX_COLUMN_HEIGHT / max(1, node_count - 1))
    center_index = (node_count - 1) / 2
    return [
        round(_COLUMN_CENTER_Y + spacing * (index - center_index), 1) for index in range(node_count)
    ]


def _compute_chart_point(x_value: int, y_value: int, y_axis_max: int) -> tuple[float, float]:
    svg_x = _CHART_LEFT + _CHART_WIDTH * (x_value - 1) / (MAX_NODE_COUNT - 1)
    svg_y = _CHART_BOTTOM - _CHART_HEIGHT * y_value / y_axis_max
    return round(svg_x, 1), round(svg_y, 1)
