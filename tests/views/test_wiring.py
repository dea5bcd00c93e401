"""The N×M diagram and its caption."""

import pytest

from mcp_kit.views.wiring import format_comparison, render_wiring_svg


@pytest.mark.parametrize(
    ("app_count", "system_count", "expected_text"),
    [
        (3, 4, "12 connectors, or 7 implementations"),
        (5, 10, "50 connectors, or 15"),
        (1, 6, "saves nothing"),
    ],
)
def test_format_comparison_given_counts_compares_totals(app_count, system_count, expected_text):
    assert expected_text in format_comparison(app_count, system_count)


@pytest.mark.parametrize(("app_count", "system_count"), [(1, 1), (3, 4), (12, 12)])
def test_render_wiring_svg_given_counts_draws_one_connector_per_pair(app_count, system_count):
    assert render_wiring_svg(app_count, system_count).count("L215") == app_count * system_count
