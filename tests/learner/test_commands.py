"""Check, hint, solution, reset and progress, in Python and in a terminal."""

import errno
import json
import os
import subprocess
import sys

import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.grading.check_loading import load_checks
from mcp_kit.grading.grader import grade_exercise
from mcp_kit.learner import progress_store
from tests.support.cli import run_cli
from tests.support.system import ROOT

EXERCISE = load_builtin_course().get_exercise("percent_change")
SOLUTION = (ROOT / "solutions" / EXERCISE.relative_path).read_text("utf-8")


@pytest.fixture
def exercise_path(builtin_workspace):
    return builtin_workspace.get_exercise_path(EXERCISE)


def test_check_from_starter_to_edited_solution_reports_each_state(exercise_path):
    assert kit.check("percent_change").status == "not_attempted"
    exercise_path.write_text(SOLUTION.replace("old == 0", "False"))
    assert "percent_change: started" in repr(kit.progress())
    assert repr(kit.check("percent_change")).replace("float division", "division") == (
        "percent_change: 2 of 3 checks pass\n\n"
        "  fails: returns a tool error when the old value is 0\n"
        "    called    percent_change(old=0, new=5)\n"
        "    expected  a tool error that states the reason\n"
        '    got       "Error executing tool percent_change"\n'
        "    cause     ZeroDivisionError: division by zero, percent_change.py line 14. "
        "The SDK hides this text from the model.\n"
        '    next      kit.hint("percent_change")'
    )
    exercise_path.write_text(SOLUTION)
    assert kit.check("percent_change").status == "passed"
    assert "percent_change: passed" in repr(kit.progress())
    exercise_path.write_text(SOLUTION + "x = 1\n")
    assert "percent_change: edited since it passed" in repr(kit.progress())


def test_check_with_bom_and_crlf_returns_same_status(exercise_path):
    exercise_path.write_text(EXERCISE.starter, "utf-8-sig", newline="\r\n")
    assert kit.check("percent_change").status == "not_attempted"
    exercise_path.write_text(SOLUTION, "utf-8-sig", newline="\r\n")
    assert kit.check("percent_change").status == "passed"


def get_exercises_by_check_kind():
    return {
        load_checks(exercise.checks_path, exercise.slug)[0].kind: exercise
        for exercise in reversed(load_builtin_course().exercises)
    }


@pytest.mark.parametrize("kind", ["server", "code"])
@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("def invalid(:", "line 1"),
        ("x = 1\n1 / 0", "line 2"),
        ("import sys; sys.exit(4)", "4"),
        ("import os; os._exit(5)", "status 5"),
        ("while True: pass", "infinite loop"),
    ],
)
def test_grade_exercise_with_unloadable_file_returns_short_feedback(
    tmp_path, kind, source, expected_text
):
    path = tmp_path / "answer.py"
    path.write_text(source)
    first_result, *later_results = grade_exercise(
        get_exercises_by_check_kind()[kind], path, timeout_seconds=4 if "while" in source else 30
    )
    feedback = " ".join(vars(first_result.failure).values())
    assert expected_text in feedback
    assert len(feedback) < 300
    assert not any(result.passed or result.failure for result in later_results)


@pytest.mark.parametrize(
    ("body", "expected_text"),
    [("while True: pass", "nothing within"), ("raise SystemExit(3)", "stopped")],
)
def test_grade_exercise_with_hanging_or_exiting_tool_names_call(tmp_path, body, expected_text):
    path = tmp_path / "answer.py"
    path.write_text(SOLUTION.replace("    if old == 0:", f"    {body}\n    if old == 0:"))
    failure = grade_exercise(EXERCISE, path, timeout_seconds=6)[0].failure
    assert failure.call_description == "percent_change(old=80, new=100)"
    assert expected_text in failure.actual


def test_hint_without_level_shows_one_more_hint(builtin_workspace):
    assert "Hint 2" not in repr(kit.hint("percent_change"))
    assert "Hint 2" in run_cli("hint", "percent_change").output
    assert "Hint 2" not in repr(kit.hint("percent_change", 1))
    assert "kit.solution" in repr([kit.hint("percent_change") for _ in range(3)][-1])
    assert repr(kit.solution("percent_change")) == SOLUTION


def test_reset_when_repeated_backs_up_every_version(builtin_workspace, exercise_path):
    for version in ("first", "second"):
        exercise_path.write_text(version)
        kit.reset("percent_change")
    assert exercise_path.read_text("utf-8") == EXERCISE.starter
    assert [
        path.read_text() for path in sorted(builtin_workspace.root.glob("backups/**/*.py"))
    ] == [
        "first",
        "second",
    ]
    exercise_path.unlink()
    with pytest.raises(kit.KitError, match=r"kit\.reset"):
        kit.check("percent_change")
    assert run_cli("reset", "percent_change").exit_code == 0
    assert exercise_path.exists()


def test_check_command_with_each_status_exits_0_only_on_pass(exercise_path, monkeypatch):
    monkeypatch.chdir(exercise_path.parent)
    assert run_cli("check", "percent_change").exit_code == run_cli("check").exit_code == 1
    exercise_path.write_text(SOLUTION.replace("abs(old)", "old"))
    result = run_cli("check", "percent_change.py")
    assert (result.exit_code, "mcp-kit hint percent_change" in result.output) == (1, True)
    exercise_path.write_text(SOLUTION)
    assert run_cli("check").exit_code == 0
    assert "1 of " in run_cli("progress").output
    assert "Did you mean 'percent_change'?" in run_cli("check", "percent_chnage").output


@pytest.mark.parametrize("arguments", [["percent_change"], []])
def test_check_command_with_watch_grades_each_save(exercise_path, arguments):
    command = [sys.executable, "-m", "mcp_kit", "check", "--watch", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "Watching" in process.stdout.readline()
            status_lines = (line.strip() for line in process.stdout if line.startswith("percent_"))
            if arguments:
                assert next(status_lines) == "percent_change: not attempted yet"
            exercise_path.write_text(SOLUTION.replace("old == 0", "False"))
            assert next(status_lines) == "percent_change: 2 of 3 checks pass"
            exercise_path.unlink()
            exercise_path.write_text(SOLUTION)
            assert next(status_lines) == "percent_change: all 3 checks pass"
        finally:
            process.kill()
    assert "percent_change: passed" in repr(kit.progress())


def test_progress_command_outside_workspace_reports_missing_course(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "There is no course in" in run_cli("progress").output


def test_quiz_command_when_retaken_saves_first_and_latest_results(builtin_workspace):
    questions = load_builtin_course().get_lesson("02").quiz

    def format_input(is_correct):
        text = ""
        for question in questions:
            options = question.options_by_letter
            text += next(key for key in options if options[key].correct == is_correct) + "\n"
        return text

    question_count = len(questions)
    assert f"0 of {question_count} right" in run_cli("quiz", "2", input=format_input(False)).output
    assert (
        f"{question_count} of {question_count} right"
        in run_cli("quiz", "02_calculator", input=format_input(True)).output
    )
    assert {
        (record.first_right, record.right)
        for record in progress_store.read_progress(builtin_workspace).quiz.values()
    } == {(False, True)}


def test_update_progress_from_two_processes_keeps_every_update(builtin_workspace):
    script = """
from mcp_kit.learner.progress_store import update_progress
from mcp_kit.learner.workspace import find_workspace

workspace = find_workspace()
exercise = workspace.course.get_exercise("percent_change")
for _ in range(40):
    with update_progress(workspace) as progress:
        progress.get_exercise_progress(exercise).checks += 1
"""
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert (
        progress_store.read_progress(builtin_workspace).get_exercise_progress(EXERCISE).checks == 80
    )


def test_update_progress_with_version_1_file_preserves_all_keys(builtin_workspace):
    exercise_record = {
        "checks": 2,
        "passed": True,
        "digest": "d",
        "failing": "",
        "hints": 1,
        "saw_solution": False,
    }
    saved_fields = {
        "version": 1,
        "exercises": {"retired": exercise_record},
        "quiz": {"q": {"first_right": False, "right": True}},
    }
    progress_store.get_progress_path(builtin_workspace).write_text(json.dumps(saved_fields))
    with progress_store.update_progress(builtin_workspace):
        pass
    assert (
        json.loads(progress_store.get_progress_path(builtin_workspace).read_text()) == saved_fields
    )


def test_read_progress_with_corrupt_or_newer_file_preserves_content(builtin_workspace, capsys):
    progress_store.get_progress_path(builtin_workspace).write_text('{"version": 99}')
    with pytest.raises(kit.KitError, match="newer version"):
        kit.progress()
    progress_store.get_progress_path(builtin_workspace).write_text('{"version": 1, "exer')
    kit.hint("percent_change")
    assert "corrupt" in capsys.readouterr().err
    assert (
        next(builtin_workspace.root.glob("backups/.mcp-kit/*")).read_text()
        == '{"version": 1, "exer'
    )


@pytest.mark.parametrize("file_name", ["progress.json", "files.json"])
def test_progress_command_with_unreadable_state_file_names_it(builtin_workspace, file_name):
    path = builtin_workspace.state_directory / file_name
    path.unlink(missing_ok=True)
    path.mkdir()
    result = run_cli("progress")
    assert result.exit_code == 1
    assert f"Cannot read {path}" in result.output


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EROFS], ids=["full", "read-only"])
def test_check_and_reset_with_write_error_keep_feedback_and_exercise_file(
    exercise_path, monkeypatch, capsys, error_number
):
    def raise_os_error(descriptor):
        raise OSError(error_number, os.strerror(error_number))

    exercise_path.write_text(SOLUTION)
    monkeypatch.setattr(os, "fsync", raise_os_error)
    assert kit.check("percent_change").status == "passed"
    assert "progress was not saved" in capsys.readouterr().err
    with pytest.raises(kit.KitError, match=os.strerror(error_number)):
        kit.reset("percent_change")
    assert exercise_path.read_text() == SOLUTION


def test_hint_after_explicit_level_shows_next_hint(builtin_workspace):
    kit.hint("first_tool", 1)
    assert "Hint 2" in repr(kit.hint("first_tool"))
    kit.hint("first_tool", 1)
    assert "Hint 3" in repr(kit.hint("first_tool"))


def test_hint_with_level_as_text_equals_integer_level(builtin_workspace):
    assert repr(kit.hint("first_tool", "2")) == repr(kit.hint("first_tool", 2))


@pytest.mark.parametrize("level", ["two", 0, -1, 1.5, True, [1]])
def test_hint_with_invalid_level_raises(builtin_workspace, level):
    with pytest.raises(kit.KitError, match="level must be an integer from 1 to 3"):
        kit.hint("first_tool", level)


@pytest.mark.parametrize("value", [None, 2.5, ["x"], b"x", "x\0"])
@pytest.mark.parametrize("name", ["check", "hint", "solution", "reset", "quiz", "restore"])
def test_learner_function_with_invalid_argument_raises_kit_error(builtin_workspace, name, value):
    with pytest.raises(kit.KitError, match=r"There is no|path must be"):
        getattr(kit, name)(value)


@pytest.mark.parametrize("arguments", [(7,), (None,), ("work.zip",), ("Ada", 7)])
def test_export_with_invalid_argument_raises_kit_error(builtin_workspace, arguments):
    with pytest.raises(kit.KitError, match=r"^(name|to) "):
        kit.export(*arguments)
