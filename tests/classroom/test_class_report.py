"""The class report lists every file, and counts each learner once."""

import re
import shutil
import zipfile

import pytest

import mcp_kit as kit
from mcp_kit.classroom import collection
from mcp_kit.classroom.class_report import build_class_report
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import progress_store, workspace_sync
from mcp_kit.learner.reports import STATE_STYLES
from mcp_kit.learner.workspace import Workspace
from mcp_kit.views.html import load_asset
from tests.support.cli import run_cli
from tests.support.submissions import read_csv, write_export
from tests.support.system import ROOT, require_dependency
from tests.support.workspaces import save_submission

EXERCISE = load_builtin_course().get_exercise("percent_change")
SOLUTION = (ROOT / "solutions" / EXERCISE.relative_path).read_text("utf-8")
QUESTION_ID = load_builtin_course().lessons[0].quiz[0].id
INJECTION_NAME = '=HYPERLINK("x") <img src=x>'
EARLIER_SOURCES = {"first_tool": "# first learner"}
LATER_SOURCES = EARLIER_SOURCES | {"percent_change": "# first learner"}
OTHER_SOURCES = {"first_tool": "# second learner"}
FIRST_DEFAULT_NAME = "mcp-course-20270101-120000.zip"
SECOND_DEFAULT_NAME = "mcp-course-20270102-120000.zip"


@pytest.fixture
def class_directory(tmp_path):
    (tmp_path / "class").mkdir()
    return tmp_path / "class"


def extract_export(path, directory):
    shutil.unpack_archive(path, directory)
    path.unlink()


def test_report_with_mixed_files_lists_each_file(class_directory, tmp_path):
    write_export(class_directory / "a.zip", "Learner A", EARLIER_SOURCES)
    write_export(class_directory / "section 1" / "late" / "b.ZIP", "Learner B")
    write_export(class_directory / "no-extension", "Learner C")
    extract_export(
        write_export(tmp_path / "d.zip", "Learner D", OTHER_SOURCES), class_directory / "d" / "work"
    )
    workspace_sync.sync_workspace(Workspace(class_directory / "e" / "my-course"), update=False)
    unknown_names = [
        "d/essay.pdf",
        "answer.py",
        "corrupt.zip",
        "f.7z",
        ".DS_Store",
        "__MACOSX/._a.zip",
    ]
    for name in unknown_names:
        (class_directory / name).parent.mkdir(exist_ok=True)
        (class_directory / name).write_text("text")
    (class_directory / "empty").mkdir()

    result = run_cli("report", class_directory, "--out", tmp_path / "out")

    assert "5 read, 7 left out: 5 learners" in result.output
    rows = {row["path"]: row for row in read_csv(tmp_path / "out" / "files.csv")}
    for path in class_directory.rglob("*"):
        relative_path = path.relative_to(class_directory)
        if path.is_file():
            assert any(relative_path.is_relative_to(listed_path) for listed_path in rows), path
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    for name in [*unknown_names, "empty"]:
        assert rows[name]["status"] == "left out" and rows[name]["reason"]
        assert f"Skipped {name}: " in result.output and f"<td>{name}</td>" in page
    assert (rows["d/work"]["learner"], rows["e/my-course"]["learner"]) == ("Learner D", "e")


@pytest.mark.parametrize(
    "exports",
    [
        [("x.zip", "Learner A"), ("y.zip", "learner  a")],
        [("week1/x.zip", "Learner É"), ("week2/x.zip", "Learner E\u0301")],
        [("x.zip", ""), ("x (1).zip", "")],
        [(f"x/{FIRST_DEFAULT_NAME}", ""), (f"x/{SECOND_DEFAULT_NAME}", "")],
        [("x/draft.zip", ""), ("x/final.zip", "")],
        [("A_12_assignsubmission_file/x.zip", ""), ("A_12_assignsubmission_file/y.zip", "Z")],
        [("a_345_10001_x.zip", "A"), ("a_LATE_345_10002_x-1.zip", "")],
        [(f"Lab_a1_attempt_2027-01-0{day}-10-00-00_x.zip", "") for day in (1, 2)],
    ],
)
def test_report_with_two_exports_of_one_learner_counts_the_later_once(class_directory, exports):
    (first_path, first_name), (second_path, second_name) = exports
    write_export(class_directory / first_path, first_name, EARLIER_SOURCES)
    write_export(class_directory / second_path, second_name, LATER_SOURCES)
    report = build_class_report(load_builtin_course(), class_directory)
    assert [learner.pass_count for learner in report.learners] == [2]
    (note,) = report.notes
    assert first_path in note and second_path in note


@pytest.mark.parametrize(
    ("paths", "name", "second_sources"),
    [
        (["x.zip", "y.zip"], "Learner A", OTHER_SOURCES),
        ([FIRST_DEFAULT_NAME, SECOND_DEFAULT_NAME], "", OTHER_SOURCES),
        ([FIRST_DEFAULT_NAME, SECOND_DEFAULT_NAME], "", EARLIER_SOURCES),
        ([f"section/{FIRST_DEFAULT_NAME}", f"section/{SECOND_DEFAULT_NAME}"], "", OTHER_SOURCES),
        (["draft.zip", "final.zip"], "", LATER_SOURCES),
        (["Learner A 1/x.zip", "Learner A 2/x.zip"], "Learner A", EARLIER_SOURCES),
        (
            [f"A_{account_id}_assignsubmission_file_/x.zip" for account_id in (1, 2)],
            "A",
            EARLIER_SOURCES,
        ),
        (["a_345_10001_x.zip", "a_346_10002_x.zip"], "A", EARLIER_SOURCES),
    ],
)
def test_report_with_ambiguous_identity_keeps_two_rows_and_adds_note(
    class_directory, paths, name, second_sources
):
    write_export(class_directory / paths[0], name, EARLIER_SOURCES)
    write_export(class_directory / paths[1], name, second_sources)
    report = build_class_report(load_builtin_course(), class_directory)
    assert len({learner.name for learner in report.learners}) == 2
    assert any(paths[0] in note and paths[1] in note for note in report.notes)


def test_report_with_dated_file_names_does_not_read_them_as_canvas_accounts(class_directory):
    write_export(class_directory / "export_20270107_101500_a.zip", "Learner A")
    write_export(class_directory / "export_20270107_101501_b.zip", "Learner B")
    assert [
        learner.name
        for learner in build_class_report(load_builtin_course(), class_directory).learners
    ] == [
        "Learner A",
        "Learner B",
    ]


def test_report_with_separate_sessions_of_one_learner_combines_their_progress(class_directory):
    question_id = load_builtin_course().lessons[0].quiz[0].id
    for day, sources in [(1, EARLIER_SOURCES), (2, {"percent_change": "# second session"})]:
        quiz = {question_id: {"first_right": day == 2, "right": True}}
        write_export(
            class_directory / "Learner A" / f"{3 - day}.zip", "Learner A", sources, {}, day, quiz
        )
    report = build_class_report(load_builtin_course(), class_directory)
    assert [learner.pass_count for learner in report.learners] == [2]
    assert [row[2:] for row in report.overview.list_incorrect_questions()] == [(1, 1)]


def test_report_with_two_real_exports_and_an_extracted_copy_counts_one_learner(
    builtin_workspace, class_directory
):
    kit.export("Learner A", class_directory / "first.zip")
    kit.hint("first_tool")
    kit.export("Learner A", class_directory / "second.zip")
    shutil.unpack_archive(class_directory / "second.zip", class_directory / "second")
    assert (
        build_class_report(load_builtin_course(), class_directory).summary
        == "3 read, 0 left out: 1 learner"
    )


def test_report_of_an_lms_zip_file_reads_each_submission_inside(class_directory, tmp_path):
    write_export(
        class_directory / "Learner A_1_assignsubmission_file" / "x.zip", "", EARLIER_SOURCES
    )
    extract_export(
        write_export(tmp_path / "b.zip", "Learner B", LATER_SOURCES), class_directory / "b"
    )
    (class_directory / "grades.txt").write_text("text")
    download = shutil.make_archive(tmp_path / "download", "zip", class_directory)
    output = run_cli("report", download, "--out", tmp_path / "out").output
    assert "Skipped download.zip/grades.txt" in output
    rows = read_csv(tmp_path / "out" / "exercises.csv")
    assert {row["learner"]: row["passed"] for row in rows} == {"Learner A": "1", "Learner B": "2"}


def test_report_of_an_export_rezipped_with_backslashes_reads_it(class_directory, tmp_path):
    with (
        zipfile.ZipFile(
            write_export(tmp_path / "a.zip", "Learner A", LATER_SOURCES)
        ) as original_archive,
        zipfile.ZipFile(class_directory / "a.zip", "w") as rezipped_archive,
    ):
        for name in original_archive.namelist():
            rezipped_archive.writestr(
                f"work/{name}".replace("/", "\\"), original_archive.read(name)
            )
    assert [
        learner.pass_count
        for learner in build_class_report(load_builtin_course(), class_directory).learners
    ] == [2]


def test_report_of_a_clone_reads_the_course_directory_inside(class_directory):
    for root in (class_directory / "a", class_directory / "a" / "my-course"):
        workspace_sync.sync_workspace(Workspace(root), update=False)
    report = build_class_report(load_builtin_course(), class_directory)
    assert [learner.sources for learner in report.learners] == [["a/my-course"]]
    assert [str(file.path) for file in report.skipped] == ["a"]


def test_report_with_links_follows_only_those_at_top_level(class_directory, tmp_path):
    for root in (tmp_path / "home", class_directory / "symlinked"):
        workspace_sync.sync_workspace(Workspace(root), update=False)
    (tmp_path / "private.py").write_text("# private")
    exercise_path = Workspace(class_directory / "symlinked").get_exercise_path(
        load_builtin_course().get_exercise("first_tool")
    )
    exercise_path.unlink()
    exercise_path.symlink_to(tmp_path / "private.py")
    (class_directory / "a").symlink_to(tmp_path / "home")
    (class_directory / "b").mkdir()
    (class_directory / "b" / "cycle").symlink_to(class_directory)
    report = build_class_report(load_builtin_course(), class_directory)
    assert [learner.name for learner in report.learners] == ["a"]
    assert [str(file.path) for file in report.skipped] == ["b/cycle", "symlinked"]
    assert all("symbolic link" in file.reason for file in report.skipped)


@pytest.mark.parametrize(
    ("limit_name", "expected_reason"),
    [("MAX_ARCHIVE_DEPTH", "nested in"), ("MAX_EXTRACTED_BYTES", "extracts at most")],
)
def test_report_over_an_extraction_limit_names_the_file(
    class_directory, tmp_path, monkeypatch, limit_name, expected_reason
):
    monkeypatch.setattr(collection, limit_name, 0)
    with zipfile.ZipFile(class_directory / "download.zip", "w") as archive:
        archive.write(write_export(tmp_path / "a.zip"), "a.zip")
    (skipped,) = build_class_report(load_builtin_course(), class_directory).skipped
    assert str(skipped.path) == "download.zip" and expected_reason in skipped.reason


@pytest.fixture
def submissions_directory(tmp_path, monkeypatch):
    """Two exports, a workspace that records a false pass, and a corrupt archive."""
    directory = tmp_path / "class"
    directory.mkdir()
    marker_source = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for name, exercise_source, passed in [
        ("Learner É", SOLUTION, True),
        (INJECTION_NAME, SOLUTION.replace("abs(old)", "old"), False),
        ("home", marker_source, True),
    ]:
        workspace = Workspace(
            directory / "home" / "my-course" if name == "home" else tmp_path / f"w{passed}"
        )
        workspace_sync.sync_workspace(
            workspace,
            False,
            {
                "notebooks/a.txt": b"",
                EXERCISE.workspace_name: exercise_source.encode(),
            },
        )
        with progress_store.update_progress(workspace) as progress:
            progress.exercises[EXERCISE.slug] = progress_store.ExerciseProgress(
                checks=1,
                passed=passed,
                digest=progress_store.compute_source_digest(exercise_source.encode()),
                failing="" if passed else "the sign",
            )
            progress.quiz[QUESTION_ID] = progress_store.QuestionProgress(
                first_right=passed, right=True
            )
        monkeypatch.chdir(workspace.root)
        if name != "home":
            kit.export(name, directory / f"{passed}.zip")
    (directory / "corrupt.zip").write_text("not a zip file")
    monkeypatch.chdir(tmp_path)
    return directory


def read_states(tmp_path):
    rows = read_csv(tmp_path / "class-report" / "exercises.csv")
    return {row["learner"]: row[EXERCISE.slug] for row in rows}


def test_report_with_untrusted_submissions_escapes_names_and_runs_no_code(
    submissions_directory, tmp_path
):
    assert "3 read, 1 left out" in run_cli("report", submissions_directory).output
    assert read_states(tmp_path) == {
        f"'{INJECTION_NAME}": "failed",
        "Learner É": "passed",
        "home": "passed",
    }
    page = (tmp_path / "class-report" / "report.html").read_text("utf-8")
    assert "<img" not in page and "Cannot use corrupt.zip" in page
    assert '<code>percent_change</code></td><td>the sign</td><td class="number">1<' in page
    assert "1 of 3" in page
    assert not (tmp_path / "ran").exists()


def test_report_with_regrade_corrects_false_pass(submissions_directory, tmp_path):
    require_dependency(shutil.which("bwrap"), "bubblewrap is not installed")
    run_cli("report", submissions_directory, "--regrade")
    assert (read_states(tmp_path)["home"], read_states(tmp_path)["Learner É"]) == (
        "failed",
        "passed",
    )


def test_report_with_hints_and_solution_views_shows_them_in_page_and_csv(
    builtin_workspace, tmp_path
):
    kit.hint("percent_change", 2)
    kit.solution("percent_change")
    exercise = builtin_workspace.course.get_exercise("first_tool")
    for _ in range(3):
        save_submission(builtin_workspace, b"incorrect = True", passed=False, exercise=exercise)
    kit.export("Learner A", tmp_path / "class" / "a.zip")

    run_cli("report", tmp_path / "class", "--out", tmp_path / "out")

    assert [list(row.values())[1:6] for row in read_csv(tmp_path / "out" / "attempts.csv")] == [
        ["first_tool", "failed", "3", "0", "0"],
        ["percent_change", "not_attempted", "0", "2", "1"],
    ]
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "✕ 3</td>" in page and "○<small>H2 S</small>" in page


def test_heat_map_states_have_distinct_colors_and_icons():
    colors = dict(re.findall(r"\.(\w+) \{ --state: (#\w+)", load_asset("class_page.css")))
    assert set(colors) == set(STATE_STYLES)
    assert len(set(colors.values())) == len({style.icon for style in STATE_STYLES.values()}) == 5
