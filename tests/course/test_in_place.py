"""A workspace that is the course's own directory, where a submission replaces its starter."""

import os
import shutil
import subprocess

import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course, load_course
from mcp_kit.errors import WorkspaceError
from tests.support.cli import run_cli, run_cli_subprocess
from tests.support.system import require_dependency
from tests.support.workspaces import create_checkout


def commit_directory(directory):
    require_dependency(shutil.which("git"), "git is not installed")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "exercises"], ["commit", "--no-gpg-sign", "-m", "Add"]):
        subprocess.run([*git, *arguments], cwd=directory, check=True, capture_output=True)


@pytest.fixture
def exercise(course_directory, monkeypatch):
    """An exercise of a course whose own directory is the current workspace."""
    monkeypatch.chdir(course_directory)
    assert run_cli("init", ".", "--course", ".").exit_code == 0
    return load_course(course_directory).get_exercise("pad_code")


def test_check_in_place_grades_file_and_export_keeps_exercise_file(
    exercise, course_directory, tmp_path, monkeypatch
):
    run_cli("init", tmp_path / "other", "--course", course_directory)
    assert kit.check("pad_code").status == "failed"
    exercise.starter_path.write_text(exercise.solution)
    assert kit.check("pad_code").status == "passed"
    assert "pad_code: passed" in repr(kit.progress())
    kit.export("Ada", tmp_path / "work.zip")

    monkeypatch.chdir(tmp_path / "other")
    kit.restore(tmp_path / "work.zip")

    assert (tmp_path / "other" / exercise.workspace_name).read_text() == exercise.solution
    assert not (tmp_path / "other" / "solutions").exists()
    assert kit.check("pad_code").status == "passed"


def test_update_after_starter_was_restored_keeps_graded_copy(workspace):
    exercise = workspace.course.get_exercise("pad_code")
    starter = exercise.starter
    workspace.get_exercise_path(exercise).write_text(exercise.solution)
    assert kit.check("pad_code").status == "passed"
    for source in (exercise.solution, starter):
        exercise.starter_path.write_text(source)
        run_cli("update")
        assert "pad_code: passed" in repr(kit.progress())


def test_reset_in_place_names_git_command_and_keeps_exercise_file(exercise):
    exercise.starter_path.write_text("answer")
    with pytest.raises(WorkspaceError, match=r"git -C .* restore exercises/17_2fa/pad_code\.py"):
        kit.reset("pad_code")
    assert exercise.starter_path.read_text() == "answer"


def test_progress_in_place_with_git_reports_unchecked_edit(exercise, course_directory):
    commit_directory(course_directory)
    exercise.starter_path.write_text(exercise.solution)
    assert "pad_code: started" in repr(kit.progress())
    assert "first_tool: not attempted" in repr(kit.progress())
    assert run_cli("check").output.strip() == "pad_code: all 1 checks pass"


def test_check_in_clone_that_runs_own_kit_passes_security_solution(tmp_path):
    checkout = create_checkout(tmp_path / "clone")
    commit_directory(checkout.root)
    exercise = load_builtin_course().get_exercise("rug_pull")
    checkout.get_exercise_path(exercise).write_text(exercise.solution, "utf-8")
    environment = os.environ | {"PYTHONPATH": str(checkout.root)}
    process = run_cli_subprocess("check", cwd=checkout.root, env=environment, text=True)
    assert process.stdout.startswith("rug_pull: all 3 checks pass\n"), process.stderr
    assert not (checkout.root / "my-course").exists()
