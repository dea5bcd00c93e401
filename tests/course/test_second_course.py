"""A course other than the built-in one works with no change to the engine."""

import json
import os
import shutil
import zipfile

import pytest
from jupyterlab.labapp import LabApp

import mcp_kit as kit
from mcp_kit.course import load_builtin_course, load_course
from mcp_kit.errors import CourseError, UnsupportedVersionError, WorkspaceError
from mcp_kit.grading.grader import grade_exercise
from tests.support.cli import run_cli
from tests.support.submissions import read_csv
from tests.support.system import require_dependency


def write_solutions(workspace):
    for exercise in workspace.course.exercises:
        workspace.get_exercise_path(exercise).write_text(exercise.solution, "utf-8")


def test_second_course_from_init_to_report_records_learner_progress(
    workspace, course_directory, tmp_path
):
    assert sorted(os.listdir("notebooks")) == ["17_2fa.ipynb", "intro.ipynb"]  # noqa: PTH208
    assert kit.check("pad_code").status == "not_attempted"
    assert "pads with zeros" in repr(kit.hint("pad_code"))
    assert "zfill" in repr(kit.solution("pad_code"))
    write_solutions(workspace)
    assert run_cli("check").exit_code == 0
    options = workspace.course.get_lesson("2fa").quiz[0].options_by_letter
    letter = next(letter for letter in options if options[letter].correct)
    assert "1 of 1 right" in run_cli("quiz", "17", input=f"{letter}\n").output
    assert "1 of 1 right" in kit.quiz(17).score.value
    assert "2 of 2 exercises passed" in repr(kit.progress())
    kit.export("Ada", tmp_path / "ada.zip")

    run_cli("report", tmp_path / "ada.zip", "--course", course_directory, "--out", tmp_path)

    (row,) = read_csv(tmp_path / "exercises.csv")
    assert (row["learner"], row["pad_code"], row["first_tool"]) == ("Ada", "passed", "passed")
    assert read_csv(tmp_path / "quiz.csv")[0]["answered"] == "1"


def test_grade_exercise_with_same_slug_in_two_courses_uses_own_checks(course_directory):
    titles = []
    for course in (load_builtin_course(), load_course(course_directory)):
        exercise = course.get_exercise("first_tool")
        results = grade_exercise(exercise, exercise.solution_path)
        assert all(result.passed for result in results)
        titles.append([result.title for result in results])
    builtin_titles, second_titles = titles
    assert second_titles == ["returns the code directory"]
    assert builtin_titles and second_titles[0] not in builtin_titles


@pytest.mark.parametrize(
    ("source", "location"), [("", ""), ("def pad_code(code):\n    1 / 0", "pad_code.py line 2")]
)
def test_check_with_exception_locates_it_only_in_learner_file(workspace, source, location):
    (workspace.root / "exercises/17_2fa/pad_code.py").write_text(source)
    cause = kit.check("pad_code").results[0].failure.cause
    assert location in cause and "17_2fa.py" not in cause


@pytest.mark.parametrize("suffix", ["import absent_module", "def invalid(:", "raise SystemExit"])
def test_check_with_unimportable_checks_names_file_and_recovers(
    workspace, course_directory, suffix
):
    path = course_directory / "checks" / "17_2fa.py"
    source = path.read_text()
    path.write_text(source + suffix)
    with pytest.raises(CourseError, match=r"Cannot import .*17_2fa\.py"):
        kit.check("pad_code")
    path.write_text(source)
    assert len(kit.check("pad_code").results) == 1


def test_grade_exercise_with_defect_in_other_checks_file_passes(course_directory):
    (course_directory / "checks" / "draft.py").write_text("1 / 0")
    builtin_exercise = load_builtin_course().get_exercise("read_reply")
    for exercise in (builtin_exercise, load_course(course_directory).get_exercise("pad_code")):
        assert all(result.passed for result in grade_exercise(exercise, exercise.solution_path))


def test_regrade_with_second_course_hides_solutions(workspace, course_directory, tmp_path):
    require_dependency(shutil.which("bwrap"), "bubblewrap is not installed")
    write_solutions(workspace)
    exercise = workspace.course.get_exercise("pad_code")
    source = f"exec(open({str(exercise.solution_path)!r}).read())"
    workspace.get_exercise_path(exercise).write_text(source, "utf-8")
    assert kit.check("pad_code").status == "passed"
    result = run_cli("report", ".", "--regrade", "--course", course_directory, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    (row,) = read_csv(tmp_path / "exercises.csv")
    assert (row["pad_code"], row["first_tool"]) == ("failed", "passed")


def test_report_in_learner_directory_ignores_its_course_record(workspace, tmp_path):
    workspace.course_record_path.write_text("corrupt")
    assert run_cli("report", ".", "--out", tmp_path).exit_code == 0
    assert "percent_change" in read_csv(tmp_path / "exercises.csv")[0]


def test_import_with_course_record_in_archive_keeps_builtin_course(
    builtin_workspace, course_directory, tmp_path
):
    kit.export("Ada", tmp_path / "work.zip")
    record = {"version": 1, "id": "login", "directory": str(course_directory)}
    with zipfile.ZipFile(tmp_path / "work.zip", "a") as archive:
        archive.writestr(".mcp-kit/course.json", json.dumps(record))
        archive.write(course_directory / "course.toml", "course.toml")
    kit.restore(tmp_path / "work.zip")
    assert not builtin_workspace.course_record_path.exists()
    assert "up to date" in run_cli("update").output


def test_lab_handout_and_links_with_second_course_use_its_lessons(
    workspace, course_directory, tmp_path, monkeypatch
):
    lab_arguments = []
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr(LabApp, "launch_instance", lab_arguments.extend)
    run_cli("lab")
    assert lab_arguments[0].endswith("notebooks/intro.ipynb")
    run_cli("handout", tmp_path / "site", "--course", course_directory)
    assert "Login security" in (tmp_path / "site" / "index.html").read_text("utf-8")
    output = run_cli("links", "github.com/o/r", "--course", course_directory).output
    assert "17_2fa.ipynb" in output and "00_start_here" not in output


def test_extending_course_with_lesson_list_selects_and_reorders(
    course_directory, tmp_path, monkeypatch
):
    (course_directory / "course.toml").write_text(
        'format_version = 1\nid = "short"\ntitle = "Short"\nextends = "mcp"\n'
        'lessons = ["05_notes", "17_2fa", "02_calculator"]\n'
    )
    run_cli("init", tmp_path / "short", "--course", course_directory)
    monkeypatch.chdir(tmp_path / "short")
    lines = repr(kit.progress()).partition("\n\n")[0].splitlines()[1:]
    assert [line[:2] for line in lines if not line.startswith(" ")] == ["05", "17", "02"]
    assert len(list((tmp_path / "short" / "notebooks").iterdir())) == 3
    for slug in ("append_to_note", "pad_code"):
        exercise = load_course(course_directory).get_exercise(slug)
        (tmp_path / "short" / exercise.workspace_name).write_text(exercise.solution, "utf-8")
        assert kit.check(slug).status == "passed"


def test_init_with_workspace_of_other_course_changes_nothing(builtin_workspace, course_directory):
    result = run_cli("init", builtin_workspace.root, "--course", course_directory)
    assert "is a workspace of the course 'mcp'" in result.output
    assert not builtin_workspace.course_record_path.exists()


def test_init_in_course_directory_without_option_changes_nothing(course_directory):
    assert "course's source" in run_cli("init", course_directory).output
    assert not (course_directory / "notebooks" / "00_start_here.ipynb").exists()


def test_progress_after_course_moved_names_repair_command(workspace, course_directory):
    new_directory = course_directory.rename(course_directory.with_name("moved"))
    with pytest.raises(WorkspaceError, match="--course DIRECTORY"):
        kit.progress()
    run_cli("init", ".", "--course", new_directory)
    assert "0 of 2" in repr(kit.progress())


def test_progress_with_newer_course_record_raises(workspace):
    workspace.course_record_path.write_text('{"version": 2}')
    with pytest.raises(UnsupportedVersionError):
        kit.progress()


def test_links_with_inherited_lessons_links_only_own_lessons(course_directory):
    manifest = 'format_version = 1\nid = "short"\ntitle = "Short"\nextends = "mcp"\nlessons = '
    arguments = ["links", "github.com/o/r", "--course", course_directory]
    (course_directory / "course.toml").write_text(manifest + '["05_notes", "17_2fa"]')
    output = run_cli(*arguments).output
    assert "05_notes.ipynb" not in output and "(inherited" in output
    assert output.count("17_2fa.ipynb") == 2
    (course_directory / "course.toml").write_text(manifest + '["05_notes"]')
    assert "Every lesson is inherited" in run_cli(*arguments).output
