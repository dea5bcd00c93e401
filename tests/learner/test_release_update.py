"""Notebook outputs, exercise cells and reworded starters, when a workspace changes release."""

import json
import shutil
import subprocess
import sys
import zipfile

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

import mcp_kit as kit
from mcp_kit.classroom.class_report import build_class_report
from mcp_kit.course import load_builtin_course
from mcp_kit.course.model import Exercise
from mcp_kit.learner import progress_store, workspace_sync
from mcp_kit.learner.export_files import MANIFEST_NAME
from mcp_kit.learner.workspace import Workspace
from tests.support.system import ROOT
from tests.support.workspaces import (
    EXERCISE,
    NOTEBOOK_NAME,
    create_workspace,
    get_state,
    import_into,
    read_files,
    save_submission,
)

RELEASE_DIRECTORY = ROOT / "tests" / "fixtures" / "release_0_1_0"
UNEDITED_EXERCISE = load_builtin_course().get_exercise("number_summary")
LESSON_NAME = "notebooks/02_calculator.ipynb"
STEP_SOURCE = 'answer = ...\nkit.check_step("example", answer)'


@pytest.fixture
def reworded_starters(monkeypatch):
    """Make every starter differ from that of release 0.1.0."""
    read_starter = Exercise.starter.fget
    starter = property(lambda exercise: "# Reworded.\n" + read_starter(exercise))
    monkeypatch.setattr(Exercise, "starter", starter)


@pytest.fixture
def released_workspace(tmp_path):
    """A workspace of release 0.1.0, with a passed, a failed and an unedited exercise."""
    workspace = Workspace(tmp_path / "class" / "learner")
    shutil.unpack_archive(RELEASE_DIRECTORY / "workspace.zip", workspace.root)
    return workspace


@pytest.fixture(params=["workspace", "checkout"])
def released_export(request, tmp_path):
    """An export of release 0.1.0. One that was created in a checkout has no checksums."""
    path = tmp_path / "export.zip"
    with (
        zipfile.ZipFile(RELEASE_DIRECTORY / "export.zip") as original,
        zipfile.ZipFile(path, "w") as archive,
    ):
        for name in original.namelist():
            content = original.read(name)
            if name == MANIFEST_NAME and request.param == "checkout":
                content = json.dumps(json.loads(content) | {"ledger": {}})
            archive.writestr(name, content)
    return path


def build_release(title, starter):
    cells = [
        new_markdown_cell(title),
        new_code_cell(f"%%exercise {EXERCISE.slug}\n{starter.rstrip()}"),
        new_code_cell(STEP_SOURCE),
    ]
    notebook = nbformat.writes(new_notebook(cells=cells))
    return {LESSON_NAME: notebook.encode(), EXERCISE.workspace_name: starter.encode()}


def read_sources(workspace, name=LESSON_NAME):
    return [cell.source.rstrip() for cell in nbformat.read(workspace.root / name, 4).cells]


def edit_cell(workspace, index, source):
    notebook = nbformat.read(workspace.root / LESSON_NAME, 4)
    notebook.cells[index].source = source
    nbformat.write(notebook, workspace.root / LESSON_NAME)


def has_outputs(path):
    cells = nbformat.read(path, 4).cells
    return any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


def test_new_workspace_has_every_cell_and_no_outputs(builtin_workspace):
    assert has_outputs(ROOT / NOTEBOOK_NAME)
    for path in builtin_workspace.course.notebook_paths:
        name = f"notebooks/{path.name}"
        assert not has_outputs(builtin_workspace.root / name)
        assert len(read_sources(builtin_workspace, name)) == len(nbformat.read(path, 4).cells)


def test_post_build_command_strips_outputs_in_place(tmp_path):
    command = "-m mcp_kit.learner.notebook_outputs"
    assert f"python {command} notebooks/*.ipynb" in (ROOT / "postBuild").read_text("utf-8")
    path = shutil.copy(ROOT / NOTEBOOK_NAME, tmp_path)
    subprocess.run([sys.executable, *command.split(), path], check=True)
    assert not has_outputs(path)


def test_update_from_release_0_1_0_keeps_exercise_files_and_shows_them_in_cells(
    released_workspace, reworded_starters
):
    workspace = released_workspace
    files_before = read_files(workspace)
    release = build_release("New", EXERCISE.starter)
    release[NOTEBOOK_NAME] = release[LESSON_NAME]
    files = dict(workspace_sync.iter_course_files(workspace.course)) | release

    result = workspace_sync.sync_workspace(workspace, True, files)

    files_after = read_files(workspace)
    for name in files_before.keys() - {".mcp-kit/files.json", UNEDITED_EXERCISE.workspace_name}:
        assert files_after[name] == files_before[name]
    assert files_after[UNEDITED_EXERCISE.workspace_name] == UNEDITED_EXERCISE.starter.encode()
    assert get_state(workspace) == "passed"
    exercise_source = files_before[EXERCISE.workspace_name].decode().rstrip()
    [new_version] = [name for name in result.new_versions if name.endswith(".ipynb")]
    for name in (LESSON_NAME, new_version):
        assert read_sources(workspace, name)[1] == f"%%exercise first_tool\n{exercise_source}"


@pytest.mark.parametrize(
    ("cell_body", "file_content", "expected_body"),
    [
        ("old = 1", None, "new = 2"),
        ("old = 1", "answer = 3\n", "answer = 3"),
        ("answer = 3", "answer = 3\r\n", "answer = 3"),
    ],
)
@pytest.mark.parametrize("new_title", ["Old", "New"])
def test_update_with_saved_exercise_cell_replaces_notebook(
    tmp_path, new_title, cell_body, file_content, expected_body
):
    workspace = Workspace(tmp_path)
    workspace_sync.sync_workspace(workspace, False, build_release("Old", "old = 1\n"))
    edit_cell(workspace, 1, f"%%exercise first_tool\n{cell_body}")
    if file_content:
        save_submission(workspace, file_content.encode(), passed=True)
    for title in (new_title, "Newest"):
        result = workspace_sync.sync_workspace(workspace, True, build_release(title, "new = 2\n"))
        assert LESSON_NAME in result.replaced
        expected_cell = f"%%exercise first_tool\n{expected_body}"
        assert read_sources(workspace) == [title, expected_cell, STEP_SOURCE]


@pytest.mark.parametrize(
    ("index", "source"),
    [
        (0, "A note"),
        (1, "%%exercise first_tool\nunsaved = 4"),
        (1, "%%exercise unknown\nold = 1"),
        (2, STEP_SOURCE.replace("...", "42")),
    ],
)
def test_update_with_other_edits_keeps_notebook(tmp_path, index, source):
    workspace = Workspace(tmp_path)
    workspace_sync.sync_workspace(workspace, False, build_release("Old", "old = 1\n"))
    edit_cell(workspace, index, source)
    expected_sources = read_sources(workspace)
    result = workspace_sync.sync_workspace(workspace, True, build_release("New", "new = 2\n"))
    assert read_sources(workspace) == expected_sources
    [new_version] = result.new_versions
    assert read_sources(workspace, new_version)[0] == "New"


def test_update_interrupted_before_checksums_are_written_completes(tmp_path):
    workspace = Workspace(tmp_path)
    workspace_sync.sync_workspace(workspace, False, build_release("Old", "old = 1\n"))
    save_submission(workspace, b"answer = 3\n", passed=True)
    old_checksums = workspace_sync.read_file_checksums(workspace)
    release = build_release("New", "old = 1\n")
    workspace_sync.sync_workspace(workspace, True, release)
    workspace_sync.write_file_checksums(workspace, old_checksums)
    assert workspace_sync.sync_workspace(workspace, True, release).new_versions == []


@pytest.mark.parametrize("is_updated", [False, True])
def test_course_map_with_unedited_old_starter_shows_not_attempted(
    released_workspace, reworded_starters, monkeypatch, is_updated
):
    if is_updated:
        workspace_sync.sync_workspace(released_workspace, update=True)
    monkeypatch.chdir(released_workspace.root)
    progress = progress_store.read_progress(released_workspace)
    states = progress_store.read_exercise_states(released_workspace, progress)
    assert states["first_tool"] == "passed"
    assert states["number_summary"] == "not_attempted"
    assert kit.check("number_summary").status == "not_attempted"


def test_import_of_unedited_old_starter_keeps_new_starter(
    released_export, reworded_starters, tmp_path
):
    workspace = create_workspace(tmp_path / "course")
    import_into(workspace, released_export)
    path = workspace.get_exercise_path(UNEDITED_EXERCISE)
    assert path.read_text("utf-8") == UNEDITED_EXERCISE.starter
    assert not list(workspace.root.glob("exercises/*/*.imported-*"))
    assert get_state(workspace) == "passed"


def assert_reported_states(source):
    [learner] = build_class_report(load_builtin_course(), source).learners
    attempted = {slug: state for slug, state in learner.states.items() if state != "not_attempted"}
    assert attempted == {"first_tool": "passed", "percent_change": "failed"}


def test_report_on_old_export_ignores_unedited_starter(released_export, reworded_starters):
    assert_reported_states(released_export)


def test_report_on_old_workspace_ignores_unedited_starter(released_workspace, reworded_starters):
    assert_reported_states(released_workspace.root.parent)
