"""The HTML pages that the CLI writes, opened from disk and operated with the keyboard."""

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import find_clipped_text, find_serious_violations
from tests.support.cli import run_cli
from tests.support.keyboard import Keyboard
from tests.support.traces import make_request, make_result, make_trace


@pytest.fixture
def keyboard(page):
    return Keyboard(page)


def open_trace_page(page, output_directory, *events):
    trace_path = output_directory / "trace.jsonl"
    make_trace(*events).save(trace_path)
    run_cli("view", trace_path)
    page.goto((output_directory / "trace.jsonl.html").as_uri())


def test_stepper_with_10000_messages_navigates_searches_and_filters(page, keyboard, tmp_path):
    events = []
    for request_id in range(5000):
        events.append(make_request(request_id, "tools/call", name=f"tool{request_id}x"))
        events.append(make_result(request_id, content=[], isError=request_id == 4321))
    open_trace_page(page, tmp_path, *events, make_result("late"))
    keyboard.operate_control(page.get_by_role("listbox"), "End")
    expect(page.locator(".count")).to_have_text("Event 10001 of 10001")
    assert page.locator(".row").count() < 20
    keyboard.replace_text(page.get_by_role("searchbox"), "tool777x", backward=True)
    expect(page.locator(".count")).to_have_text("Event 1555 of 10001 (1 match)")
    keyboard.operate_control(page.get_by_role("button", name="Its reply"))
    expect(page.locator(".count")).to_have_text("Event 1556 of 10001")
    keyboard.select_option(page.get_by_label("Kind of event"), "Failures", backward=True)
    expect(page.locator(".title")).to_have_text("Tool error: tools/call")
    keyboard.select_option(page.get_by_label("Kind of event"), "Findings")
    expect(page.locator(".mark")).to_contain_text("No pending request has the id 'late'")


def test_stepper_with_10_megabyte_message_truncates_text(page, keyboard, tmp_path):
    open_trace_page(
        page,
        tmp_path,
        make_request(1, "tools/call", name="large"),
        make_result(1, content=[{"type": "text", "text": 'é"\n' * 2_500_000}], isError=False),
    )
    keyboard.operate_control(page.get_by_role("button", name="Next"))
    expect(page.locator(".body")).to_contain_text("more characters not shown")
    expect(page.locator(".line", has_text="isError")).to_contain_text(
        "This is true if the tool failed"
    )


def test_pages_in_both_color_schemes_have_no_overflow_or_serious_axe_violation(
    page, builtin_workspace, tmp_path, peers_directory
):
    open_trace_page(page, tmp_path, make_request(1, "tools/list"), make_result(2))
    run_cli("export", tmp_path / "submissions" / "one.zip", "--name", "Learner 1")
    run_cli("report", tmp_path / "submissions", "--out", tmp_path)
    for name in ("trace.jsonl", "report"):
        page.goto((tmp_path / f"{name}.html").as_uri())
        for color_scheme in ("dark", "light"):
            page.emulate_media(color_scheme=color_scheme)
            assert find_serious_violations(page, peers_directory, "html") == [], (
                name,
                color_scheme,
            )
        assert find_clipped_text(page.locator("html")) == []
