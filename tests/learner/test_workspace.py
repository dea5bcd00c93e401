"""The rule that selects the workspace, from a clone's root and elsewhere."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from jupyterlab.commands import get_app_dir
from jupyterlab.labapp import LabApp
from jupyterlab_server.settings_utils import get_settings

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import doctor, progress_store, workspace
from mcp_kit.learner.export_files import CHECKOUT_ENTRIES
from tests.support import workspaces
from tests.support.cli import run_cli
from tests.support.system import ROOT, require_dependency
from tests.support.workspaces import EXERCISE, EXERCISE_FILE_NAME, NOTEBOOK_NAME, SOLUTION

START_WITHOUT_INSTALL = (
    "import start, sys; start.install_project = lambda extras: None; "
    "start.PYTHON = sys.executable; sys.exit(start.main(sys.argv[1:]))"
)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    checkout = workspaces.create_checkout(tmp_path / "clone")
    monkeypatch.chdir(checkout.root)
    return checkout


def run_start(checkout, *arguments, stdin="", cwd=None):
    process = subprocess.run(
        [sys.executable, "-c", START_WITHOUT_INSTALL, *map(str, arguments)],
        cwd=cwd or checkout.root,
        env=os.environ | {"PYTHONPATH": str(checkout.root)},
        input=stdin,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def test_start_export_from_clone_root_includes_exercise_file_pass_and_quiz(
    checkout, tmp_path, monkeypatch
):
    questions = load_builtin_course().get_lesson("00").quiz
    letters = []
    for question, is_correct in zip(questions, [True, False, True, True], strict=True):
        options = question.options_by_letter
        letters.append(next(key for key in options if options[key].correct == is_correct))
    assert "3 of 4 right" in run_start(checkout, "quiz", "00", stdin="\n".join(letters) + "\n")
    (checkout.root / "my-course" / EXERCISE_FILE_NAME).write_bytes(SOLUTION)
    assert "checks pass" in run_start(checkout, "check", "first_tool")
    assert "(quiz 3/4)" in run_start(checkout, "progress", cwd=tmp_path)
    run_start(checkout, "export", "work.zip", "--name", "Ada")

    second_checkout = workspaces.create_checkout(tmp_path / "second")
    run_start(second_checkout, "import", checkout.root / "work.zip")

    monkeypatch.chdir(second_checkout.root / "my-course" / "notebooks")
    assert workspace.find_workspace().get_exercise_path(EXERCISE).read_bytes() == SOLUTION
    assert "first_tool: passed" in repr(kit.progress())
    quiz = kit.quiz("00")
    assert ["abcdef"[choice.index] for choice in quiz.choices] == letters
    assert "3 of 4 right" in quiz.score.value
    for clone in (checkout, second_checkout):
        assert clone.get_exercise_path(EXERCISE).read_text("utf-8") == EXERCISE.starter
        assert not clone.state_directory.exists()


@pytest.mark.parametrize(
    ("start_directory", "expected"),
    [
        (".", "my-course"),
        ("mcp_kit/course", "my-course"),
        ("my-course/exercises/00_start_here", "my-course"),
        ("notebooks", "."),
        ("exercises/00_start_here", "."),
    ],
)
def test_find_in_checkout_with_copy_selects_by_directory(checkout, start_directory, expected):
    workspaces.create_workspace(checkout.root / "my-course")
    checkout.get_exercise_path(EXERCISE).write_bytes(SOLUTION)
    assert (
        workspace.find_workspace(checkout.root / start_directory).root == checkout.root / expected
    )


def test_commands_at_clone_root_use_my_course(checkout, monkeypatch):
    learner_workspace = workspaces.create_workspace(checkout.root / "my-course")
    learner_workspace.get_exercise_path(EXERCISE).write_bytes(SOLUTION)
    (learner_workspace.root / NOTEBOOK_NAME).unlink()
    for command in ("hint", "solution", "reset"):
        assert run_cli(command, "first_tool").exit_code == 0
    assert run_cli("update").exit_code == 0
    exercise_progress = progress_store.read_progress(learner_workspace).get_exercise_progress(
        EXERCISE
    )
    assert (exercise_progress.hints, exercise_progress.saw_solution) == (1, True)
    assert [path.read_bytes() for path in learner_workspace.root.glob("backups/**/*.py")] == [
        SOLUTION
    ]
    assert (learner_workspace.root / NOTEBOOK_NAME).is_file()
    workspaces.write_file(learner_workspace, "notebooks/mcp.py", "")
    with pytest.raises(kit.KitError, match=r"notebooks/mcp\.py"):
        doctor.check_shadowed_modules()
    assert not checkout.state_directory.exists()


@pytest.mark.parametrize("has_activity", [False, True])
def test_lab_at_clone_root_opens_selected_workspace(checkout, monkeypatch, has_activity):
    if has_activity:
        checkout.get_exercise_path(EXERCISE).write_bytes(SOLUTION)
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", "")
    monkeypatch.setattr(LabApp, "launch_instance", lambda arguments: None)
    assert run_cli("lab").exit_code == 0
    assert os.getcwd() == str(checkout.root / ("" if has_activity else "my-course"))  # noqa: PTH109


def test_lab_with_default_settings_disables_news_prompt(builtin_workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setenv("JUPYTER_CONFIG_PATH", str(tmp_path))
    monkeypatch.setattr(LabApp, "launch_instance", lambda arguments: None)
    assert run_cli("lab").exit_code == 0
    plugin_id = "@jupyterlab/apputils-extension:notification"
    settings, _ = get_settings(str(tmp_path), f"{get_app_dir()}/schemas", str(tmp_path), plugin_id)
    assert settings["schema"]["properties"]["fetchNews"]["default"] == "false"
    assert os.environ["JUPYTER_CONFIG_PATH"].startswith(str(tmp_path))


def test_find_on_binder_selects_checkout(checkout, monkeypatch):
    monkeypatch.setenv("REPO_DIR", str(checkout.root))
    assert workspace.find_workspace() == checkout
    assert not (checkout.root / "my-course").exists()


def test_find_after_lesson_00_ran_in_checkout_selects_my_course(checkout, monkeypatch):
    monkeypatch.chdir(checkout.root / "notebooks")
    kit.hint("first_tool", 1)
    assert workspace.find_workspace(checkout.root).root == checkout.root / "my-course"


def test_export_with_activity_in_both_names_the_checkout(checkout):
    workspaces.create_workspace(checkout.root / "my-course")
    checkout.get_exercise_path(EXERCISE).write_bytes(SOLUTION)
    assert f"Omitted: the work in {checkout.root} itself" in run_cli("export").output


def test_export_from_checkout_includes_learner_files_only(checkout, tmp_path):
    workspaces.write_file(checkout, "my_server.py", "learner file")
    workspaces.create_workspace(checkout.root / "my-course")
    output = workspaces.export_from(checkout, tmp_path / "work.zip")
    with zipfile.ZipFile(tmp_path / "work.zip") as archive:
        top_level_names = {name.partition("/")[0] for name in archive.namelist()}
    assert top_level_names == {"mcp-kit-export.json", "exercises", "notebooks", "my_server.py"}
    assert "Omitted (separate workspace): my-course" in output


@pytest.mark.parametrize("is_edited", [False, True])
def test_import_into_checkout_replaces_only_unedited_notebook(checkout, tmp_path, is_edited):
    require_dependency(shutil.which("git"), "git is not installed")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init"], ["add", "notebooks"], ["commit", "--no-gpg-sign", "-m", "Add"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    source = workspaces.create_workspace(tmp_path / "source")
    workspaces.append_cell(source, "from the laptop")
    workspaces.write_file(source, "start.py", "learner file")
    workspaces.export_from(source, tmp_path / "work.zip")
    if is_edited:
        workspaces.append_cell(checkout, "from Binder")
    workspaces.import_into(checkout, tmp_path / "work.zip")
    expected_text = "from Binder" if is_edited else "from the laptop"
    assert expected_text in (checkout.root / NOTEBOOK_NAME).read_text("utf-8")
    assert (checkout.root / "start.py").read_bytes() == (ROOT / "start.py").read_bytes()
    assert (checkout.root / "imported" / "start.py").read_text() == "learner file"


def test_checkout_entries_match_tracked_top_level_names():
    require_dependency(
        (ROOT / ".git").exists() and shutil.which("git"), "this is not a git checkout", "git"
    )
    tracked_paths = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    top_level_names = {path.partition("/")[0] for path in tracked_paths}
    assert top_level_names - CHECKOUT_ENTRIES == {"notebooks", "exercises"}
