"""Export and import preserve all of a learner's work, and mask credentials."""

import contextlib
import gzip
import io
import json
import shutil
import subprocess
import sys
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import archive_reader, commands, exporting, progress_store, workspace_sync
from mcp_kit.learner.export_files import escape_file_name
from mcp_kit.learner.workspace import Workspace
from mcp_kit.protocol.masking import MASK_PATTERN
from tests.support.system import ROOT, require_dependency
from tests.support.workspaces import (
    EXERCISE,
    EXERCISE_FILE_NAME,
    NOTEBOOK_NAME,
    SOLUTION,
    append_cell,
    create_workspace,
    export_from,
    get_state,
    import_into,
    read_files,
    save_submission,
    write_file,
)

API_KEY = "-".join(["sk", "proj", "FakeAb12Cd34Ef56Gh78Ij90Kl12"])
UNFORMATTED_KEY = "q7Zp3vXk9LmT2wRb8NcY5dHs"
RELEASE_DIRECTORY = ROOT / "tests" / "fixtures" / "release_0_1_0"


@pytest.fixture
def source(tmp_path):
    """A workspace with only the first notebook, since masking every lesson is slow."""
    workspace = create_workspace(tmp_path / "source")
    for path in workspace.root.glob("notebooks/*"):
        if path != workspace.root / NOTEBOOK_NAME:
            path.unlink()
    return workspace


@pytest.fixture
def zip_path(tmp_path):
    return tmp_path / "work.zip"


def read_entries(path):
    with zipfile.ZipFile(path) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def write_entries(path, entries):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for name, content in entries.items():
            zip_file.writestr(name, content)
    return path


def test_export_of_unedited_course_includes_every_file_unchanged(source, zip_path):
    workspace_sync.sync_workspace(source, update=False)
    shutil.copytree(ROOT / "solutions", source.root / "solutions")
    output = export_from(source, zip_path)
    assert len(output.splitlines()) == 1
    assert (
        dict(workspace_sync.iter_course_files(load_builtin_course())).items()
        <= read_entries(zip_path).items()
    )


def test_export_with_directories_named_exports_includes_their_files(source, zip_path):
    names = ["exports/table.csv", "notebooks/exports/a.py", "exercises/x/exports/b.py"]
    for name in names:
        write_file(source, name, name)
    export_from(source, None)
    output = export_from(source, zip_path)
    entries = read_entries(zip_path)
    assert [entries[name].decode() for name in names] == names
    assert "Omitted (earlier export): exports/Ada-" in output


@pytest.mark.skipif(sys.platform == "win32", reason="needs links, and names that Windows forbids")
def test_export_with_unsupported_files_names_each(source, zip_path):
    for name in (".env", "notebooks/.vscode/mcp.json", "env/pyvenv.cfg", "notes: <1>.md", "aux.py"):
        write_file(source, name, "text")
    (source.root / "link").symlink_to(source.root / "notebooks")
    with contextlib.chdir(source.root):
        view = kit.export(to=zip_path)
    assert view.text.splitlines()[1:] == [
        "Renamed, as some systems forbid the name: aux.py as %61ux.py, "
        "notes: <1>.md as notes%3A <1>.md",
        "Omitted (hidden): .env, notebooks/.vscode",
        "Omitted (installed packages): env",
        "Omitted (symbolic link): link",
    ]
    assert "notes: &lt;1&gt;.md" in view.html
    assert archive_reader.read_archive(zip_path).files["notes%3A <1>.md"] == b"text"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a/Con.tar.gz/lpt0", "a/%43on.tar.gz/%6Cpt0"),
        ("com9/prn./nul", "%63om9/%70rn%2E/%6Eul"),
        ("a./b /c:\\\x01\udce9", "a%2E/b%20/c%3A%5C%01%E9"),
        ("console/com10/a.aux/é", "console/com10/a.aux/é"),
    ],
)
def test_escape_file_name_escapes_only_unportable_characters(name, expected):
    assert escape_file_name(name) == expected


def test_export_over_size_limit_names_largest_file(source, zip_path, monkeypatch):
    monkeypatch.setattr(exporting, "MAX_ARCHIVE_BYTES", 10**7)
    write_file(source, "data.bin", bytes(10**7))
    with pytest.raises(kit.KitError, match=r"data\.bin, at 10\.0 MB"):
        export_from(source, zip_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_export_with_key_in_text_file_masks_only_the_key(source, zip_path, encoding):
    write_file(source, "openai.env", f"# clé\r\nOPENAI_API_KEY={API_KEY}\r\n".encode(encoding))
    assert "masked in the archive's copy of: openai.env" in export_from(source, zip_path)
    exported_text = read_entries(zip_path)["openai.env"].decode(encoding)
    assert MASK_PATTERN.sub("MASK", exported_text) == "# clé\r\nOPENAI_API_KEY=MASK\r\n"


@pytest.mark.parametrize("origin", ["environment", "same notebook", ".env", "../.env", "z/z/a.py"])
def test_export_with_unlabeled_key_in_notebook_masks_it(source, zip_path, monkeypatch, origin):
    assignment = f'SERVICE_API_KEY="{UNFORMATTED_KEY}"\n'
    if origin == "environment":
        monkeypatch.setenv("SERVICE_API_KEY", UNFORMATTED_KEY)
    elif origin == "same notebook":
        append_cell(source, assignment)
    else:
        write_file(source, origin, assignment)
    append_cell(source, f"It printed\n{UNFORMATTED_KEY}\n")
    export_from(source, zip_path)
    entries = read_entries(zip_path)
    assert not [name for name in entries if UNFORMATTED_KEY.encode() in entries[name]]
    assert MASK_PATTERN.fullmatch(
        json.loads(entries[NOTEBOOK_NAME])["cells"][-1]["source"][1].strip()
    )


def test_export_with_key_in_binary_file_omits_and_names_it(source, zip_path):
    write_file(source, "a.db", b"\0\xff " + API_KEY.encode())
    write_file(source, "b.gz", gzip.compress(API_KEY.encode()))
    write_file(source, "c.zip", write_entries(io.BytesIO(), {"key.txt": API_KEY}).getvalue())
    write_file(source, "d.bin", bytes(range(256)))
    assert "contains a credential): a.db, b.gz, c.zip" in export_from(source, zip_path)
    entries = read_entries(zip_path)
    assert entries.keys().isdisjoint({"a.db", "b.gz", "c.zip"})
    assert entries["d.bin"] == bytes(range(256))


def test_import_of_masked_submission_keeps_pass_and_names_file(source, builtin_workspace, zip_path):
    save_submission(source, SOLUTION + f'KEY = "{API_KEY}"\n'.encode(), passed=True)
    export_from(source, zip_path)
    assert f"enter it again in: {EXERCISE_FILE_NAME}" in import_into(builtin_workspace, zip_path)
    imported_source = builtin_workspace.get_exercise_path(EXERCISE).read_bytes().decode()
    assert MASK_PATTERN.sub("MASK", imported_source).encode() == SOLUTION + b'KEY = "MASK"\n'
    assert get_state(builtin_workspace) == get_state(source) == "passed"


@pytest.mark.parametrize("is_edited_again", [False, True])
def test_import_of_masked_copy_keeps_local_key(source, zip_path, is_edited_again):
    save_submission(source, SOLUTION + f'KEY = "{API_KEY}"\n'.encode(), passed=True)
    export_from(source, zip_path)
    if is_edited_again:
        save_submission(source, f'KEY = "{API_KEY}"\n'.encode(), passed=False)
    expected = source.get_exercise_path(EXERCISE).read_bytes(), get_state(source)
    import_into(source, zip_path)
    assert (source.get_exercise_path(EXERCISE).read_bytes(), get_state(source)) == expected
    assert len(list(source.root.rglob("*.imported-*"))) == is_edited_again


@pytest.mark.parametrize(
    ("local_state", "imported_state", "expected_owner"),
    [
        ("passed", "not_attempted", "local"),
        ("started", "not_attempted", "local"),
        ("passed", "failed", "local"),
        ("passed", "started", "local"),
        ("passed", "passed", "local"),
        ("failed", "failed", "local"),
        ("failed", "passed", "imported"),
        ("not_attempted", "failed", "imported"),
        ("not_attempted", "started", "imported"),
    ],
)
def test_import_with_two_submissions_keeps_higher_ranked_one_and_saves_other(
    source, builtin_workspace, zip_path, local_state, imported_state, expected_owner
):
    owners = {"local": (builtin_workspace, local_state), "imported": (source, imported_state)}
    for owner, (workspace, state) in owners.items():
        if state == "started":
            write_file(workspace, EXERCISE_FILE_NAME, owner)
        elif state != "not_attempted":
            save_submission(workspace, owner.encode(), passed=state == "passed")
    export_from(source, zip_path)
    output = import_into(builtin_workspace, zip_path)
    assert builtin_workspace.get_exercise_path(EXERCISE).read_text() == expected_owner
    assert get_state(builtin_workspace) == owners[expected_owner][1]
    names = {content: name for name, content in read_files(builtin_workspace).items()}
    for owner, (_, state) in owners.items():
        if state != "not_attempted" and owner != expected_owner:
            assert names[owner.encode()] in output


def test_import_of_unedited_notebook_from_other_release_keeps_local_one(
    source, builtin_workspace, zip_path
):
    workspace_sync.sync_workspace(
        source, True, {NOTEBOOK_NAME: b'{"cells": []}', EXERCISE_FILE_NAME: b"# old starter"}
    )
    append_cell(builtin_workspace, "My note")
    expected_files = read_files(builtin_workspace)
    export_from(source, zip_path)
    import_into(builtin_workspace, zip_path)
    assert expected_files.items() <= read_files(builtin_workspace).items()
    assert not list(builtin_workspace.root.rglob("*.imported-*"))


class LegacyZipInfo(zipfile.ZipInfo):
    """An entry whose name has `encoding`, without the flag that marks UTF-8."""

    def __init__(self, name, encoding):
        super().__init__(name)
        self.encoded_name = name.encode(encoding, "replace")

    def _encodeFilenameFlags(self):
        return self.encoded_name, self.flag_bits


@pytest.mark.parametrize("program", ["macos", "explorer", "powershell", "zip", "directory"])
def test_import_of_repacked_export_restores_names(
    source, builtin_workspace, zip_path, tmp_path, program
):
    expected_files = {"notebooks/résumé.md": b"one", "notebooks/Søren/øl.md": b"two"}
    for name, content in expected_files.items():
        write_file(source, name, content)
    save_submission(source, SOLUTION, passed=True)
    export_from(source, zip_path)
    entries = {f"Zoë/{name}": content for name, content in read_entries(zip_path).items()}
    entries["Zoë/notebooks/.ipynb_checkpoints/a-checkpoint.ipynb"] = b"{}"
    path = tmp_path / "repacked.zip"
    if program == "macos":
        entries |= {"__MACOSX/Zoë/._mcp-kit-export.json": b"\0", "Zoë/.DS_Store": b"\0"}
        entries = {unicodedata.normalize("NFD", name): entries[name] for name in entries}
        write_entries(path, {LegacyZipInfo(name, "utf-8"): entries[name] for name in entries})
    elif program == "explorer":
        write_entries(path, {LegacyZipInfo(name, "cp850"): entries[name] for name in entries})
    elif program == "powershell":
        write_entries(path, {name.replace("/", "\\"): entries[name] for name in entries})
    else:
        for name, content in entries.items():
            write_file(Workspace(tmp_path), name, content)
        if program == "zip":
            require_dependency(shutil.which("zip"), "Info-ZIP is not installed", "zip")
            subprocess.run(["zip", "-qr", path, "Zoë"], cwd=tmp_path, check=True)
        else:
            path = tmp_path / "Zoë"
    names_before = read_files(builtin_workspace).keys()
    import_into(builtin_workspace, path)
    files = read_files(builtin_workspace)
    new_names = {name for name in files.keys() - names_before if not name.startswith(".mcp-kit/")}
    assert {name: files[name] for name in new_names} == expected_files
    assert get_state(builtin_workspace) == "passed"


def test_import_with_hidden_entry_skips_and_names_it(source, builtin_workspace, zip_path):
    export_from(source, zip_path)
    write_entries(zip_path, read_entries(zip_path) | {".git/hooks/x": b"x"})
    assert "outside the export): .git/hooks/x" in import_into(builtin_workspace, zip_path)
    assert not (builtin_workspace.root / ".git").exists()


def test_import_of_two_exports_in_one_zip_raises(source, builtin_workspace, zip_path):
    export_from(source, zip_path)
    metadata = read_entries(zip_path)[exporting.MANIFEST_NAME]
    write_entries(zip_path, {f"{name}/{exporting.MANIFEST_NAME}": metadata for name in "ab"})
    with pytest.raises(kit.KitError, match="contains 2 exports"):
        import_into(builtin_workspace, zip_path)


def test_restore_with_file_uploaded_to_root_finds_it(source, builtin_workspace):
    save_submission(source, SOLUTION, passed=True)
    export_from(source, builtin_workspace.root / "work.zip")
    import_into(builtin_workspace, "work.zip")
    assert get_state(builtin_workspace) == "passed"


EXERCISES = load_builtin_course().exercises[:3]
QUESTIONS = load_builtin_course().get_lesson("00").quiz
FILE_NAMES = ["a.py", "exports/a.csv", "notebooks/exports/é.md", "日本語/x y", "backups/a.1.py"]
WORKSPACE_CHANGES = st.fixed_dictionaries(
    {
        "files": st.dictionaries(st.sampled_from(FILE_NAMES), st.binary(max_size=20)),
        "exercises": st.dictionaries(
            st.integers(0, len(EXERCISES) - 1), st.tuples(st.integers(0, 2), st.booleans())
        ),
        "choices": st.lists(st.tuples(st.integers(0, 3), st.integers(0, 2), st.booleans())),
        "note": st.none() | st.text(min_size=1).filter(str.strip),
    }
)


def apply_changes(workspace, changes):
    """Apply `changes` to `workspace`, and return the content of each file that it wrote."""
    names = list(changes["files"])
    for name, content in changes["files"].items():
        write_file(workspace, name, content)
    for exercise_index, (version, is_checked) in changes["exercises"].items():
        exercise = EXERCISES[exercise_index]
        names.append(exercise.workspace_name)
        write_file(workspace, names[-1], f"{exercise.slug} = {version}")
        if is_checked:
            save_submission(
                workspace, workspace.get_exercise_path(exercise).read_bytes(), version > 0, exercise
            )
    for question_index, option_index, is_retry in changes["choices"]:
        question = QUESTIONS[question_index]
        commands.record_quiz_choice(workspace, question, question.options[option_index], is_retry)
    if changes["note"]:
        names.append(NOTEBOOK_NAME)
        append_cell(workspace, changes["note"])
    return {name: (workspace.root / name).read_bytes() for name in names}


@settings(max_examples=40)
@given(exported_changes=WORKSPACE_CHANGES, local_changes=WORKSPACE_CHANGES)
def test_export_then_import_of_any_changes_preserves_both_versions(
    tmp_path_factory, exported_changes, local_changes
):
    directory = tmp_path_factory.mktemp("merge")
    course_files = dict(workspace_sync.iter_course_files(load_builtin_course()))
    names = [NOTEBOOK_NAME, *(exercise.workspace_name for exercise in EXERCISES)]
    source = Workspace(directory / "source")
    destination = Workspace(directory / "destination")
    for workspace in (source, destination):
        workspace_sync.sync_workspace(
            workspace, False, {name: course_files[name] for name in names}
        )
    exported_files = apply_changes(source, exported_changes)
    local_files = apply_changes(destination, local_changes)
    passed_exercises = []
    for workspace in (source, destination):
        passed_exercises += [
            exercise for exercise in EXERCISES if get_state(workspace, exercise) == "passed"
        ]
    quizzes = [
        progress_store.read_progress(source).quiz,
        progress_store.read_progress(destination).quiz,
    ]

    export_from(source, directory / "work.zip")
    import_into(destination, directory / "work.zip")

    files = read_files(destination)
    assert {*exported_files.values(), *local_files.values()} <= set(files.values())
    for name in exported_files.keys() ^ local_files.keys():
        assert files[name] == (exported_files | local_files)[name]
    assert all(get_state(destination, exercise) == "passed" for exercise in passed_exercises)
    for question in QUESTIONS:
        versions = [quiz[question.id] for quiz in quizzes if question.id in quiz]
        merged_record = progress_store.read_progress(destination).quiz.get(question.id)
        assert merged_record in (versions or [None])
        assert all(merged_record.is_correct >= record.is_correct for record in versions)
    import_into(destination, directory / "work.zip")
    assert read_files(destination) == files


@pytest.mark.parametrize("file_name", ["workspace.zip", "export.zip"])
def test_files_from_release_0_1_0_load_completely(tmp_path, monkeypatch, file_name):
    entries = read_entries(RELEASE_DIRECTORY / "workspace.zip")
    workspace = Workspace(tmp_path / "course")
    if file_name == "workspace.zip":
        shutil.unpack_archive(RELEASE_DIRECTORY / file_name, workspace.root)
        assert (
            workspace_sync.read_file_checksums(workspace)
            == json.loads(entries[".mcp-kit/files.json"])["files"]
        )
    else:
        import_into(create_workspace(workspace.root), RELEASE_DIRECTORY / file_name)
        assert archive_reader.read_archive(RELEASE_DIRECTORY / file_name).learner_name == "Zoë"
    workspace_sync.sync_workspace(workspace, update=True)
    monkeypatch.chdir(workspace.root)

    failing_name = "exercises/02_calculator/percent_change.py"
    for name in (EXERCISE_FILE_NAME, failing_name, NOTEBOOK_NAME, "notebooks/résumé.md"):
        assert (workspace.root / name).read_bytes() == entries[name]
    saved_progress = json.loads(entries[".mcp-kit/progress.json"])
    assert progress_store.read_progress(workspace).model_dump() == saved_progress
    course_map = repr(kit.progress())
    for line in ("first_tool: passed", "percent_change: not passing", "number_summary: not att"):
        assert line in course_map
    quiz = kit.quiz("00")
    assert "(quiz 3/4)" in course_map
    assert "3 of 4 right" in quiz.score.value
    assert [choice.index is not None for choice in quiz.choices] == [True, True, True, False]
    assert "was incorrect" in quiz.verdicts[3].value


def test_trace_from_release_0_1_0_loads_completely():
    path = RELEASE_DIRECTORY / "trace.jsonl"
    saved_events = [json.loads(line) for line in path.read_text("utf-8").splitlines()[1:]]
    messages = kit.Trace.load(path).messages
    assert len(messages) == 6
    assert [(message.sender, message.text) for message in messages] == [
        (event["sender"], event["text"]) for event in saved_events
    ]
