"""Steps, `%%exercise` and `%%expect_error` in a real kernel."""

import pytest

from mcp_kit.learner.progress_store import read_progress
from tests.support.kernel import KERNEL_TIMEOUT_SECONDS, Kernel
from tests.support.practice_course import (
    SETUP_CELL,
    SOLUTION,
    STARTER,
    STEP_CELLS,
    STEP_EXPRESSIONS,
    create_practice_workspace,
    fill_step,
)

HEADER = "%%exercise pad_code"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    new_kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    new_kernel.run_successfully(SETUP_CELL)
    yield new_kernel
    new_kernel.close()


@pytest.fixture
def workspace(kernel, tmp_path):
    new_workspace = create_practice_workspace(tmp_path)
    kernel.run_successfully(f"import os; os.chdir({str(new_workspace.root / 'notebooks')!r})")
    return new_workspace


@pytest.fixture
def exercise_path(workspace):
    return workspace.root / "exercises/17_2fa/pad_code.py"


def run_with_reply(kernel, code):
    """Run a cell, and return its output and the content of its `execute_reply`."""
    request_id = kernel.start_cell(code)
    result = kernel.finish_cell(request_id)
    while True:
        message = kernel.client.get_shell_msg(timeout=KERNEL_TIMEOUT_SECONDS)
        if message["parent_header"]["msg_id"] == request_id:
            return result, message["content"]


@pytest.mark.parametrize("step_id", STEP_CELLS)
def test_check_step_from_unedited_to_solved_reports_each_status(kernel, workspace, step_id):
    assert "not attempted" in kernel.run_successfully(STEP_CELLS[step_id])
    assert "not attempted" in kernel.run_successfully(f"# A note.\n{STEP_CELLS[step_id]}")
    assert read_progress(workspace).steps == {}
    assert "Not correct yet" in kernel.run_successfully(fill_step(step_id, "5"))
    assert not read_progress(workspace).steps[step_id].passed
    assert "Correct." in kernel.run_successfully(fill_step(step_id, STEP_EXPRESSIONS[step_id]))
    kernel.run_successfully(fill_step(step_id, "5"))
    assert "(steps 1/3)" in kernel.run_successfully("kit.progress()")


@pytest.mark.parametrize(("step_id", "line_number"), [("17-tool", 5), ("17-async", 2)])
def test_check_step_with_exception_names_line(kernel, workspace, step_id, line_number):
    output = kernel.run_successfully(fill_step(step_id, "1 / 0"))
    assert "ZeroDivisionError" in output
    assert f"line {line_number} of" in output


def test_check_step_with_system_exit_returns_feedback(kernel, workspace):
    assert "SystemExit" in kernel.run_successfully(
        fill_step("17-async", "__import__('sys').exit(3)")
    )


def test_check_step_with_remaining_placeholder_names_its_line(kernel, workspace):
    output = kernel.run_successfully(f"pair: tuple[int, ...] = ()\n{STEP_CELLS['17-async']}")
    assert "Line 3 still contains `...`" in output


def test_check_step_with_missing_object_returns_feedback(kernel, workspace):
    assert "received 0" in kernel.run_successfully("kit.check_step('17-length')")


def test_check_step_with_unknown_id_suggests_closest_id(kernel, workspace):
    assert "Did you mean '17-length'?" in kernel.run_cell("kit.check_step('17-lenght', 6)").error


def test_exercise_cell_from_starter_to_solution_saves_and_grades(kernel, exercise_path):
    assert "Edit this cell" in kernel.run_successfully(f"{HEADER}\n{STARTER}")
    assert "all 1 checks pass" in kernel.run_successfully(f"{HEADER}\n{SOLUTION}".strip())
    assert exercise_path.read_text() == SOLUTION


@pytest.mark.parametrize(
    ("source", "expected_texts"),
    [
        (f"{HEADER}\ndef pad_code(code):\n    1 / 0", ["line 3 of this cell"]),
        (f"\n{HEADER}\n\ndef pad_code(code):\n    1 / 0", ["line 5 of this cell"]),
        (f"{HEADER}\ndef pad_code(code):\nreturn 1", ["line 3 of this cell", "on line 2"]),
    ],
)
def test_exercise_cell_with_error_names_cell_line(kernel, workspace, source, expected_texts):
    output = kernel.run_successfully(source)
    assert all(text in output for text in expected_texts), output
    assert "pad_code.py" not in output


@pytest.mark.parametrize("body", ["", f"\n{STARTER}", f"\n{STARTER}# An old draft."])
def test_exercise_cell_after_file_edit_keeps_and_grades_file(kernel, exercise_path, body):
    exercise_path.write_text(SOLUTION)
    output = kernel.run_successfully(HEADER + body)
    assert f"{HEADER} --load" in output
    assert "all 1 checks pass" in output
    assert exercise_path.read_text() == SOLUTION


@pytest.mark.parametrize(
    ("option", "retained_source", "replaced_source"),
    [("--load", SOLUTION, "draft = 1\n"), ("--overwrite", "draft = 1\n", SOLUTION)],
)
def test_exercise_cell_with_option_updates_cell_and_backs_up_other_version(
    kernel, workspace, exercise_path, option, retained_source, replaced_source
):
    exercise_path.write_text(SOLUTION)
    _, reply = run_with_reply(kernel, f"{HEADER} {option}\ndraft = 1")
    assert reply["payload"] == [
        {
            "source": "set_next_input",
            "text": f"{HEADER}\n{retained_source}".strip(),
            "replace": True,
        }
    ]
    assert exercise_path.read_text() == retained_source
    assert [path.read_text() for path in workspace.root.glob("backups/**/*.py")] == [
        replaced_source
    ]
    kernel.run_successfully(f"{HEADER}\nedited = 1")
    assert exercise_path.read_text() == "edited = 1\n"


@pytest.mark.parametrize(
    "arguments", ["", "a b", "pad_code --force", "pad_code --load --overwrite"]
)
def test_exercise_cell_with_invalid_arguments_shows_usage(kernel, exercise_path, arguments):
    assert "The first line must be" in kernel.run_cell(f"%%exercise {arguments}\nx = 1").error
    assert exercise_path.read_text() == STARTER


@pytest.mark.parametrize(
    ("code", "expected_text"),
    [
        ("value = 1\n1 / 0", "line 3"),
        ("import asyncio\nawait asyncio.sleep(0)\nraise ValueError('after await')", "after await"),
        ("def invalid(:", "SyntaxError"),
        ("MCPServer('demo').run()", "kit.connect(server)"),
    ],
)
def test_expect_error_with_exception_displays_it_and_succeeds(kernel, code, expected_text):
    result, reply = run_with_reply(kernel, f"%%expect_error\n{code}")
    assert (reply["status"], result.error) == ("ok", "")
    assert expected_text in result.text
    assert run_with_reply(kernel, code)[1]["status"] == "error"


def test_expect_error_without_exception_prints_note(kernel):
    assert "it did not" in kernel.run_successfully("%%expect_error\nvalue = 1")


def test_expect_error_with_interrupt_fails_cell(kernel):
    assert run_with_reply(kernel, "%%expect_error\nraise KeyboardInterrupt")[1]["status"] == "error"


def test_expect_error_with_secret_masks_it(kernel):
    secret = "sk-" + "a1B2c3D4" * 6
    assert secret not in kernel.run_successfully(f"%%expect_error\nraise ValueError({secret!r})")
