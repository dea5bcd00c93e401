"""The solution policy, `mcp-kit course package`, and workspaces of a git URL or a package."""

import json
import shutil
import zipfile

import pytest

import mcp_kit as kit
from mcp_kit.course import load_course, read_course_notebook
from mcp_kit.learner import progress_store
from mcp_kit.learner.workspace import Workspace
from tests.support.authoring import (
    CHECKS_NAME,
    NOTEBOOK_NAME,
    SOLUTION_NAME,
    STARTER_NAME,
    append_notebook_cell,
    append_text,
    read_all_text,
    replace_text,
    set_policy,
)
from tests.support.cli import run_cli
from tests.support.distribution import build_distribution, create_git_repository
from tests.support.workspaces import get_state, save_submission

EXERCISE_SOLUTION_FRAGMENT = 'item["price"]'
STEP_SOLUTION_FRAGMENT = "len(ORDERS[order_id])"


def run_cli_checked(*arguments):
    result = run_cli(*arguments)
    assert result.exit_code == 0, result.output
    return result.output


def enter_workspace(source, root, monkeypatch):
    run_cli_checked("init", root, "--course", source)
    monkeypatch.chdir(root)
    return Workspace(root)


def is_step_solution_displayed(value):
    return "practice_server" in kit.check_step("a1-count-items", value)._repr_html_()


def test_solution_after_attempts_is_refused_until_count_is_reached(
    course_directory, tmp_path, monkeypatch
):
    set_policy(course_directory, "after_attempts")
    append_text(course_directory / "course.toml", "solution_attempts = 2\n")
    workspace = enter_workspace(course_directory, tmp_path / "ada", monkeypatch)
    exercise = workspace.course.get_exercise("order_total")

    kit.check("order_total")  # The unedited starter is not an attempt.
    save_submission(workspace, b"first", passed=False, exercise=exercise)
    with pytest.raises(kit.InvalidStateError, match="after 2 attempts, and you have made 1"):
        kit.solution("order_total")
    assert not progress_store.read_progress(workspace).exercises["order_total"].saw_solution
    save_submission(workspace, b"second", passed=False, exercise=exercise)
    assert EXERCISE_SOLUTION_FRAGMENT in repr(kit.solution("order_total"))
    assert [is_step_solution_displayed(value) for value in (..., 1, 2)] == [False, False, True]

    save_submission(workspace, b"passing", passed=True)
    assert "count_words" in repr(kit.solution("first_tool"))


def test_package_after_policy_changes_to_withheld_removes_every_solution(
    course_directory, tmp_path, monkeypatch
):
    output_directory = tmp_path / "learners"
    run_cli_checked("course", "package", course_directory, output_directory)
    assert EXERCISE_SOLUTION_FRAGMENT in read_all_text(output_directory)
    assert STEP_SOLUTION_FRAGMENT in read_all_text(output_directory)
    solution = (course_directory / SOLUTION_NAME).read_text("utf-8")
    for name in ("checks/.ipynb_checkpoints/a.py", "exercises/a1_orders/draft.py"):
        append_text(course_directory / name, solution)
    append_text(course_directory / "lessons/a1_orders.toml", f"# {STEP_SOLUTION_FRAGMENT}\n")
    append_text(output_directory / "README.md", "kept")
    set_policy(course_directory, "withheld")

    run_cli_checked("course", "package", course_directory, output_directory)
    workspace = enter_workspace(output_directory, tmp_path / "ada", monkeypatch)

    received_text = read_all_text(output_directory) + read_all_text(workspace.root)
    assert EXERCISE_SOLUTION_FRAGMENT not in received_text
    assert STEP_SOLUTION_FRAGMENT not in received_text
    assert (output_directory / "README.md").read_text() == "kept"
    assert not (output_directory / "solutions").exists()
    for slug in ("order_total", "first_tool"):
        assert "withholds its solutions" in run_cli("solution", slug).output
        assert "withholds its solutions" in repr(kit.hint(slug, 9))
    assert "withholds its solutions" in kit.check_step("a1-count-items", 1)._repr_html_()


def test_read_course_notebook_with_withheld_policy_removes_saved_step_solution(course_directory):
    def count_saved_solutions():
        course = load_course(course_directory)
        notebook = read_course_notebook(course, course.get_lesson("02").notebook_path)
        return json.dumps(notebook).count(">Solution</summary>")

    assert count_saved_solutions() > 0
    set_policy(course_directory, "withheld")
    assert count_saved_solutions() == 0


@pytest.mark.parametrize("name", [STARTER_NAME, NOTEBOOK_NAME])
def test_package_with_withheld_solution_in_another_file_writes_nothing(
    name, course_directory, tmp_path
):
    set_policy(course_directory, "withheld")
    if name == STARTER_NAME:
        shutil.copyfile(course_directory / SOLUTION_NAME, course_directory / name)
    else:
        replace_text(course_directory / name, "return ...", f"return {STEP_SOLUTION_FRAGMENT}")
    result = run_cli("course", "package", course_directory, tmp_path / "learners")
    assert f"{name} contains the withheld solution" in result.output
    assert not (tmp_path / "learners").exists()


def test_package_into_course_directory_changes_nothing(course_directory):
    original_text = read_all_text(course_directory)
    result = run_cli("course", "package", course_directory, course_directory)
    assert "Specify a new directory" in result.output
    assert read_all_text(course_directory) == original_text


@pytest.fixture(params=["directory", "git", "package"])
def publish_course(request, course_directory, tmp_path, monkeypatch):
    """A function that publishes the course's current state, and returns the value of `--course`."""
    output_directory = tmp_path / "learners"
    site_directory = tmp_path / "site"

    def publish_current_state():
        run_cli_checked("course", "package", course_directory, output_directory)
        if request.param == "directory":
            return output_directory
        if request.param == "git":
            return create_git_repository(output_directory).as_uri()
        for directory in (output_directory / "dist", site_directory):
            shutil.rmtree(directory, ignore_errors=True)
        with zipfile.ZipFile(build_distribution(output_directory, "wheel")) as wheel:
            wheel.extractall(site_directory)
        monkeypatch.syspath_prepend(site_directory)
        return "mcp-course-acme"

    return publish_current_state


def test_update_with_changed_course_keeps_every_answer(
    publish_course, course_directory, tmp_path, monkeypatch
):
    workspace = enter_workspace(publish_course(), tmp_path / "ada", monkeypatch)
    exercise = workspace.course.get_exercise("order_total")
    save_submission(workspace, b"my_answer = 1\n", passed=True, exercise=exercise)
    save_submission(workspace, b"my_first_tool = 1\n", passed=True)
    replace_text(workspace.root / NOTEBOOK_NAME, "return ...", "return my_step")
    original_progress = progress_store.read_progress(workspace)

    replace_text(course_directory / "course.toml", "00_start_here", "05_notes")
    replace_text(course_directory / STARTER_NAME, "Keep ORDERS", "Do keep ORDERS")
    append_notebook_cell(course_directory / NOTEBOOK_NAME, "new_cell")
    append_text(course_directory / CHECKS_NAME, "# revised\n")
    publish_course()
    run_cli_checked("update")

    workspace = Workspace(workspace.root)
    exercise = workspace.course.get_exercise("order_total")
    assert get_state(workspace, exercise) == "passed"
    assert "# revised" in exercise.checks_path.read_text("utf-8")
    assert progress_store.read_progress(workspace) == original_progress
    assert "my_first_tool" in read_all_text(workspace.root / "exercises")
    assert "my_step" in (workspace.root / NOTEBOOK_NAME).read_text("utf-8")
    [new_notebook_path] = workspace.root.glob("notebooks/a1_orders.new-*")
    assert "new_cell" in new_notebook_path.read_text("utf-8")
    assert "my_answer" in new_notebook_path.read_text("utf-8")
    assert "(05_notes.ipynb)." in (workspace.root / "notebooks/02_calculator.ipynb").read_text(
        "utf-8"
    )
    assert len(list(workspace.state_directory.glob("courses/*"))) <= 1


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [('id = "acme"', 'id = "other"', "now contains the course"), ("title", "titel", "key titel")],
)
def test_update_with_unusable_commit_keeps_workspace(
    old_text, new_text, expected_message, course_directory, tmp_path, monkeypatch
):
    url = create_git_repository(course_directory).as_uri()
    workspace = enter_workspace(url, tmp_path / "ada", monkeypatch)
    original_text = read_all_text(workspace.root)
    replace_text(course_directory / "course.toml", old_text, new_text)
    create_git_repository(course_directory)
    assert expected_message in run_cli("update").output
    assert read_all_text(workspace.root) == original_text
    shutil.move(course_directory, tmp_path / "unreachable")
    assert "Cannot clone" in run_cli("update").output
    assert "0 of 5 exercises passed" in run_cli_checked("progress")


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("absent-course", "not a directory, an installed package or a git URL"),
        ("pytest", "must contain one course.toml"),
        (".", "contains no course.toml"),
        ("{url}#absent", "Remote branch absent not found"),
        ("file://ada:secret@/absent", "Cannot clone file://***@/absent"),
    ],
)
def test_init_with_invalid_source_writes_nothing(
    source, expected_message, course_directory, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    url = create_git_repository(course_directory).as_uri()
    result = run_cli("init", "ada", "--course", source.format(url=url))
    assert expected_message in result.output
    assert "secret" not in result.output
    assert not (tmp_path / "ada").exists()
