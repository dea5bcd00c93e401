"""Creating, updating, exporting and importing a workspace preserves the learner's files."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import archive_reader, progress_store, workspace_sync
from mcp_kit.learner.exercise_cells import fill_exercise_cells
from mcp_kit.learner.workspace import Workspace
from tests.support.cli import run_cli
from tests.support.system import ROOT

EXERCISE = load_builtin_course().get_exercise("percent_change")
SOLUTION = (ROOT / "solutions" / EXERCISE.relative_path).read_bytes()
EXECUTED_NOTEBOOK = "notebooks/00_start_here.ipynb"
EDITED_NOTEBOOK = "notebooks/02_calculator.ipynb"
EXERCISE_FILE_NAME = EXERCISE.workspace_name
UNEDITED_STARTER = "exercises/02_calculator/number_summary.py"
# Updates to the files in next.json, and exits just before the Nth write completes.
INTERRUPTED_UPDATE_SCRIPT = """
import itertools, json, os, pathlib, sys
from mcp_kit.learner import workspace, workspace_sync
writes = itertools.count(1)
os.fsync = lambda fd: next(writes) == int(sys.argv[1]) and os._exit(9)
texts = json.loads(pathlib.Path(sys.argv[2]).read_bytes())
files = {name: text.encode() for name, text in texts.items()}
workspace_sync.sync_workspace(workspace.find_workspace(), True, files)
"""


def append_markdown_cell(notebook, source):
    document = json.loads(notebook)
    document["cells"].append({"cell_type": "markdown", "metadata": {}, "source": source})
    return json.dumps(document).encode()


def read_contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in root.rglob("*")
        if path.is_file() and path.suffix != ".tmp"
    }


@pytest.fixture
def used_workspace(builtin_workspace):
    """A workspace with an executed notebook, an edited one, a solved exercise and a new file."""
    notebook = json.loads((builtin_workspace.root / EXECUTED_NOTEBOOK).read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=99)
    (builtin_workspace.root / EXECUTED_NOTEBOOK).write_bytes(
        append_markdown_cell(json.dumps(notebook), "")
    )
    (builtin_workspace.root / EDITED_NOTEBOOK).write_bytes(
        append_markdown_cell((builtin_workspace.root / EDITED_NOTEBOOK).read_bytes(), "My note")
    )
    (builtin_workspace.root / EXERCISE_FILE_NAME).write_bytes(SOLUTION)
    (builtin_workspace.root / "notebooks" / "résumé.py").write_text("learner file")
    with progress_store.update_progress(builtin_workspace) as progress:
        progress.exercises[EXERCISE.slug] = progress_store.ExerciseProgress(
            checks=1, passed=True, digest=progress_store.compute_source_digest(SOLUTION)
        )
    return builtin_workspace


@pytest.fixture
def next_release():
    files = dict(workspace_sync.iter_course_files(load_builtin_course()))
    changed_files = {
        name: append_markdown_cell(files[name], "New")
        for name in (EXECUTED_NOTEBOOK, EDITED_NOTEBOOK)
    }
    changed_files |= {
        name: files[name] + b"# new\n" for name in (EXERCISE_FILE_NAME, UNEDITED_STARTER)
    }
    return changed_files | {"notebooks/99_new.ipynb": files[EXECUTED_NOTEBOOK]}


@pytest.mark.parametrize("kill_at_write", [0, 1, 2, 4, 6])
def test_update_after_being_killed_preserves_edits_and_completes(
    used_workspace, next_release, kill_at_write, tmp_path
):
    files_before = read_contents(used_workspace.root)
    learner_files = {
        name: files_before[name]
        for name in (
            EDITED_NOTEBOOK,
            EXERCISE_FILE_NAME,
            "notebooks/résumé.py",
            ".mcp-kit/progress.json",
        )
    }
    if kill_at_write:
        release_path = tmp_path / "next.json"
        release_path.write_text(
            json.dumps({name: content.decode() for name, content in next_release.items()})
        )
        assert (
            subprocess.run(
                [sys.executable, "-c", INTERRUPTED_UPDATE_SCRIPT, str(kill_at_write), release_path]
            ).returncode
            == 9
        )
        assert learner_files.items() <= read_contents(used_workspace.root).items()
    workspace_sync.sync_workspace(used_workspace, True, next_release)
    files_after = read_contents(used_workspace.root)
    assert learner_files.items() <= files_after.items()
    assert all(
        files_after[name] == next_release[name]
        for name in (EXECUTED_NOTEBOOK, UNEDITED_STARTER, "notebooks/99_new.ipynb")
    )
    new_starter, new_notebook = (
        files_after[name] for name in sorted(files_after) if ".new-" in name
    )
    assert new_starter == next_release[EXERCISE_FILE_NAME]
    expected_notebook = json.loads(next_release[EDITED_NOTEBOOK])
    expected_sources = {
        EXERCISE.slug: SOLUTION.decode(),
        Path(UNEDITED_STARTER).stem: next_release[UNEDITED_STARTER].decode(),
    }
    fill_exercise_cells(expected_notebook, expected_sources)
    assert json.loads(new_notebook) == expected_notebook
    assert (
        str(workspace_sync.sync_workspace(used_workspace, True, next_release))
        == "The course is up to date."
    )


def test_init_and_update_with_same_release_change_no_files(used_workspace):
    files_before = read_contents(used_workspace.root)
    assert "already exists" in run_cli("init", used_workspace.root).output
    assert "up to date" in run_cli("update").output
    assert read_contents(used_workspace.root) == files_before


def test_init_in_source_checkout_fails():
    assert "course's source" in run_cli("init", ROOT).output


def test_import_into_new_workspace_copies_files_and_backs_up_replaced_exercise_file(
    used_workspace, tmp_path, monkeypatch
):
    (used_workspace.root / ".env").write_text("OPENAI_API_KEY=fake-key")
    assert 'download="A-Learner-' in kit.export("A Learner")._repr_html_()
    (archive_path,) = (used_workspace.root / "exports").glob("*.zip")
    new_workspace = Workspace(tmp_path / "new")
    workspace_sync.sync_workspace(new_workspace, update=False)
    (new_workspace.root / EXERCISE_FILE_NAME).write_text("newer work")
    monkeypatch.chdir(new_workspace.root)
    assert run_cli("import", archive_path).exit_code == 0
    files_before = read_contents(used_workspace.root)
    files_after = read_contents(new_workspace.root)
    assert all(
        files_after[name] == files_before[name]
        for name in (EXECUTED_NOTEBOOK, EDITED_NOTEBOOK, EXERCISE_FILE_NAME, "notebooks/résumé.py")
    )
    assert ".env" not in files_after
    assert files_after["backups/exercises/02_calculator/percent_change.1.py"] == b"newer work"
    assert "percent_change: passed" in repr(kit.progress())


def write_archive(path, files, version=1):
    """Write version 1 of the export format, without using the kit's writer."""
    metadata = {"format": "mcp-kit-export", "version": version, "name": "N", "ledger": {}}
    metadata["progress"] = {"version": 1, "exercises": {"removed": {"checks": 3}}, "quiz": {}}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in {"mcp-kit-export.json": json.dumps(metadata), **files}.items():
            file.writestr(name, content)
    return path


def test_import_of_rezipped_version_1_archive_succeeds(builtin_workspace, tmp_path):
    first_path = write_archive(tmp_path / "a.zip", {"notebooks/a.py": "a"})
    with (
        zipfile.ZipFile(first_path) as original_archive,
        zipfile.ZipFile(tmp_path / "b.zip", "w") as repacked_archive,
    ):
        for name in original_archive.namelist():
            repacked_archive.writestr(f"my work/{name}", original_archive.read(name))
        repacked_archive.writestr("__MACOSX/._x", "")
    kit.restore(tmp_path / "b.zip")
    assert (builtin_workspace.root / "notebooks" / "a.py").read_text() == "a"
    assert progress_store.read_progress(builtin_workspace).exercises["removed"].checks == 3


@pytest.mark.parametrize(
    "name",
    ["../x", "/x", "a/../../x", "C:/x", "a\\..\\..\\x", "notebooks", "link/x"],
)
def test_import_with_unsafe_path_fails_and_writes_nothing(builtin_workspace, tmp_path, name):
    if name.startswith("link"):
        if sys.platform == "win32":
            pytest.skip("links need a privilege on Windows")
        (builtin_workspace.root / "link").symlink_to(tmp_path)
    result = run_cli(
        "import", write_archive(tmp_path / "a.zip", {"notebooks/valid.py": "", name: "x"})
    )
    assert (result.exit_code, len(result.output.splitlines())) == (1, 1)
    assert (
        not (builtin_workspace.root / "notebooks" / "valid.py").exists()
        and not (tmp_path / "x").exists()
    )


def test_import_of_oversized_newer_or_corrupt_archive_fails(
    builtin_workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(archive_reader, "MAX_ARCHIVE_BYTES", 10**6)
    assert (
        "unpacks to more"
        in run_cli("import", write_archive(tmp_path / "a.zip", {"a": bytes(2 * 10**6)})).output
    )
    path = write_archive(tmp_path / "b.zip", {}, version=2)
    assert "Update the kit" in run_cli("import", path).output
    path.write_bytes(path.read_bytes()[:50])
    assert "corrupt" in run_cli("import", path).output
