"""Exercise cells, predictions and `%%expect_error` in JupyterLab."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.practice_course import (
    LESSON_NAME,
    SETUP_CELL,
    SOLUTION,
    STARTER,
    create_practice_workspace,
)
from tests.support.waiting import wait_until

HEADER = "%%exercise pad_code"


@pytest.fixture(scope="module")
def lab_workspace(tmp_path_factory):
    return create_practice_workspace(tmp_path_factory.mktemp("lab")).root


def run_cells(lab, *sources):
    """Run `sources` after the setup cell, and return a locator of each cell."""
    if LESSON_NAME not in lab.page.url:
        lab.open_notebook(f"{LESSON_NAME}.ipynb")
    lab.set_cells([{"cell_type": "code", "source": source} for source in (SETUP_CELL, *sources)])
    lab.run_all_cells()
    return [lab.page.locator(".jp-CodeCell").nth(index + 1) for index in range(len(sources))]


def test_exercise_cell_has_highlighting_and_completion(lab):
    (cell,) = run_cells(lab, f"{HEADER}\nimport textwrap\ndef pad_code(code):\n    return 1")
    editor = cell.locator(".cm-content")
    keyword = editor.get_by_text("return", exact=True)
    script = "element => getComputedStyle(element).color"
    assert keyword.evaluate(script) != editor.evaluate(script)
    editor.click()
    lab.page.keyboard.press("Control+End")
    lab.page.keyboard.type(" + textwrap.ded")

    def has_completion():
        # JupyterLab discards a reply that takes over a second, as the kernel's first one can.
        lab.page.keyboard.press("Tab")
        with contextlib.suppress(AssertionError):
            expect(lab.page.get_by_text("dedent").first).to_be_visible(timeout=3000)
            return True
        return False

    wait_until(has_completion, 60)
    lab.page.keyboard.press("Escape")


def test_exercise_cell_with_load_option_receives_file(lab, lab_workspace):
    (lab_workspace / "exercises/17_2fa/pad_code.py").write_text(SOLUTION)
    (cell,) = run_cells(lab, f"{HEADER}\n{STARTER}")
    expect(cell).to_contain_text("This cell was not saved")
    (cell,) = run_cells(lab, f"{HEADER} --load\n{STARTER}")
    expect(cell).to_contain_text("This cell now contains")
    assert lab.get_cells()[1]["source"] == f"{HEADER}\n{SOLUTION}".strip()


def test_run_all_after_expected_error_runs_next_cell(lab):
    error_cell, next_cell = run_cells(lab, "%%expect_error\n1 / 0", "6 * 7")
    expect(error_cell).to_contain_text("ZeroDivisionError")
    expect(next_cell).to_contain_text("42")


def test_prediction_with_keyboard_shows_verdict_only_after_submission(lab):
    (cell,) = run_cells(lab, 'kit.ask_prediction("17-padding")')
    expect(cell.locator("label code")).to_have_count(2)
    cell.get_by_role("radio", name="It prints False").press("Space")
    button = cell.get_by_role("button", name="Submit my prediction")
    expect(button).to_be_enabled()
    expect(cell).not_to_contain_text("padding comes first")
    button.press("Enter")
    expect(cell.get_by_role("status")).to_contain_text("padding comes first")
    expect(cell.get_by_role("radio", name="It prints False")).to_be_checked()
    expect(cell.locator("label code")).to_have_count(2)
