"""`mcp-kit course verify` reports each kind of defect, and `build` saves a notebook's outputs."""

import re

import pytest

from tests.support.authoring import (
    CHECKS_NAME,
    LESSON_MANIFEST_NAME,
    NOTEBOOK_NAME,
    SOLUTION_NAME,
    STARTER_NAME,
    VARIANTS_NAME,
    append_notebook_cell,
    append_text,
    replace_text,
)
from tests.support.cli import run_cli, run_cli_subprocess

INCORRECT_VARIANTS = """
[[order_total.wrong]]
edits = [["Return the total", "Compute the total"]]

[[order_total.wrong]]
edits = [["sum(", "max("]]
fails = "explains that an order does not exist"

[[order_total.wrong]]
edits = [["sum(", "min("]]
says = "absent from the feedback"

[[order_total.wrong]]
edits = [['item["quantity"] *', "1 *"]]
says = "quantity"
"""
EQUIVALENTS = """
[[order_total]]
line = "if order_id not in ORDERS:"
mutation = "negate the condition"
reason = "This mutant is killed, so the entry is obsolete."

[[order_total]]
line = 'raise ToolError(f"There is no order {order_id}. The orders are {list(ORDERS)}.")'
mutation = "raise RuntimeError instead"
reason = "No check distinguishes the exceptions."
"""


def verify_stage(course_directory, stage, *options, expected_exit_code=1):
    """Run one stage for the new lesson, in a subprocess because it enables the warm pools."""
    arguments = ["course", "verify", course_directory, "--lesson", "a1", "--only", stage, *options]
    process = run_cli_subprocess(*arguments, text=True)
    assert process.returncode == expected_exit_code, process.stdout + process.stderr
    return process.stdout + process.stderr


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "expected_message"),
    [
        (NOTEBOOK_NAME, "## Quiz", "[x](missing.ipynb)", "'missing.ipynb' names a file"),
        (NOTEBOOK_NAME, "## Quiz", "![x](../course.toml)", "learners do not receive"),
        (NOTEBOOK_NAME, "## Quiz", "<img src='a.png'>", "'a.png' names a file"),
        (NOTEBOOK_NAME, "## Quiz", "[x](02_calculator.ipynb#Absent)", "names a heading"),
        (NOTEBOOK_NAME, "kit.quiz", "print", "no cell calls kit.quiz"),
        (NOTEBOOK_NAME, "kit.ask_prediction", "# kit.ask_prediction", "and it has 0"),
        (NOTEBOOK_NAME, "a1-count-items", "a1-other", "names the step 'a1-other'"),
        (NOTEBOOK_NAME, '"cells"', '"cells', "is not a valid notebook"),
        (STARTER_NAME, "return 0.0", "return 1.0", "differs from its starter file"),
        (CHECKS_NAME, '@check("order_total"', '@check("other"', "registers no checks"),
    ],
)
def test_verify_structure_with_defect_names_it(
    name, old_text, new_text, expected_message, course_directory
):
    replace_text(course_directory / name, old_text, new_text)
    result = run_cli("course", "verify", course_directory, "--only", "structure")
    assert result.exit_code == 1
    assert expected_message in result.output


def test_verify_structure_with_valid_links_and_link_in_code_passes(course_directory):
    (course_directory / "notebooks" / "my logo.png").write_bytes(b"\x89PNG\xff")
    append_text(course_directory / "course.toml", 'extra_files = ["my logo.png"]\n')
    markdown = "![a](my%20logo.png) [b](#Look-up-an-order) `c[0](absent)` [d](https://example.com)"
    append_notebook_cell(course_directory / NOTEBOOK_NAME, markdown, "markdown")
    result = run_cli("course", "verify", course_directory, "--only", "structure")
    assert result.exit_code == 0, result.output


def test_verify_notebooks_with_changed_saved_html_reports_mismatch(course_directory):
    assert run_cli("course", "build", course_directory).exit_code == 0
    replace_text(course_directory / NOTEBOOK_NAME, "not attempted yet.</b>", "changed</b>")
    assert "mismatch 'text/html'" in verify_stage(course_directory, "notebooks")


def test_build_and_verify_with_failing_cell_report_it_and_keep_notebook(course_directory):
    notebook_path = course_directory / NOTEBOOK_NAME
    replace_text(notebook_path, "%load_ext mcp_kit", "undefined_name")
    original_content = notebook_path.read_bytes()
    assert "NameError" in run_cli("course", "build", course_directory).output
    assert "NameError" in verify_stage(course_directory, "notebooks")
    assert notebook_path.read_bytes() == original_content


def test_verify_solutions_with_incorrect_solutions_names_step_and_exercise(course_directory):
    replace_text(course_directory / LESSON_MANIFEST_NAME, "len(ORDERS[order_id])", "2")
    replace_text(course_directory / SOLUTION_NAME, "sum(", "max(")
    output = verify_stage(course_directory, "solutions")
    assert "step 'a1-count-items' does not pass" in output
    assert "'order_total' fails 'returns the total of each order'" in output


def test_verify_answers_with_misdeclared_variants_names_each(course_directory):
    (course_directory / STARTER_NAME).write_bytes((course_directory / SOLUTION_NAME).read_bytes())
    replace_text(course_directory / VARIANTS_NAME, "async def order_total", "def other_name")
    append_text(course_directory / VARIANTS_NAME, INCORRECT_VARIANTS)
    output = verify_stage(course_directory, "answers")
    assert "The starter passes every check" in output
    assert "right[0] fails" in output
    assert "wrong[2] passes every check" in output
    assert "wrong[3] must fail 'explains that" in output
    assert "wrong[4] lacks 'absent from the feedback'" in output
    assert "wrong[0] and order_total.wrong[5] have the same feedback" in output


def test_verify_answers_without_variants_fails(course_directory):
    (course_directory / VARIANTS_NAME).unlink()
    assert "Add at least one incorrect answer" in verify_stage(course_directory, "answers")


def test_verify_mutation_with_weak_check_reports_survivor_and_obsolete_entry(course_directory):
    replace_text(course_directory / CHECKS_NAME, "response.assert_tool_error", "dict")
    append_text(course_directory / "tests/equivalent_mutants/a1_orders.toml", EQUIVALENTS)
    output = verify_stage(course_directory, "mutation", "--min-score", "90")
    assert "Mutation score: raw 6/8 (75.0%), adjusted 6/7 (85.7%)" in output
    assert re.search(r"Survived in line \d+: .*'delete the statement'", output)
    assert re.search(r"killed or absent: .*'negate the condition'", output)
    assert "below --min-score 90" in output


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--lesson", "77"], "No notebook starts with '77'"),
        (["--lesson", "02", "--only", "answers"], "select nothing"),
        (["--skip", "mutation", "--min-score", "90"], "requires the mutation stage"),
    ],
)
def test_verify_with_empty_selection_fails(options, expected_message, course_directory):
    result = run_cli("course", "verify", course_directory, *options)
    assert result.exit_code != 0
    assert expected_message in result.output
