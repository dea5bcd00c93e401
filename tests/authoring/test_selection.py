"""`mcp-kit course new`, and the notebooks of a course that selects built-in lessons."""

import json
import re
from pathlib import Path

import pytest

import mcp_kit as kit
from mcp_kit import grading
from mcp_kit.course import load_builtin_course, load_course, read_course_notebook
from tests.support.authoring import append_text, read_all_text, replace_text
from tests.support.cli import run_cli
from tests.support.system import ROOT


def read_markdown(path):
    cells = json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def test_init_with_reordered_lessons_writes_links_that_follow_selection(
    course_directory, tmp_path, monkeypatch
):
    append_text(course_directory / "course.toml", "[lesson_minutes]\n02_calculator = 25\n")
    run_cli("init", tmp_path / "ada", "--course", course_directory)
    texts = {path.name: read_markdown(path) for path in (tmp_path / "ada/notebooks").iterdir()}

    assert (
        "**Next lesson:** [00 · Start here](00_start_here.ipynb)." in texts["02_calculator.ipynb"]
    )
    assert "(a1_orders.ipynb)" in texts["00_start_here.ipynb"]
    assert "This is the last lesson." in texts["a1_orders.ipynb"]
    assert "(lesson 01 of the full course)" in texts["02_calculator.ipynb"]
    assert "takes about 25 minutes" in texts["02_calculator.ipynb"]
    assert set(re.findall(r"\((\w+\.ipynb)", "".join(texts.values()))) <= set(texts)
    monkeypatch.chdir(tmp_path / "ada")
    course_map = repr(kit.progress())
    assert re.findall(r"^(\w\w) .*about (\d+) min", course_map, re.MULTILINE) == [
        ("02", "25"),
        ("00", "20"),
        ("a1", "15"),
    ]


def test_read_course_notebook_with_builtin_course_returns_file_unchanged():
    course = load_builtin_course()
    for path in course.notebook_paths:
        assert read_course_notebook(course, path) == json.loads(path.read_bytes())


def test_read_course_notebook_with_selection_removes_saved_map(course_directory):
    course = load_course(course_directory)
    path = course.get_lesson("00").notebook_path
    assert "12_security.ipynb" in path.read_text("utf-8")
    assert "12_security.ipynb" not in json.dumps(read_course_notebook(course, path))


def test_verify_structure_with_each_builtin_lesson_alone_finds_no_broken_link(tmp_path):
    run_cli("course", "new", tmp_path, "--title", 'A "quoted" \\ title')
    manifest = (tmp_path / "course.toml").read_text("utf-8")
    for lesson in load_builtin_course().lessons:
        (tmp_path / "course.toml").write_text(manifest.replace("a1_orders", lesson.name), "utf-8")
        result = run_cli("course", "verify", tmp_path, "--only", "structure")
        assert result.exit_code == 0, result.output
        assert result.output.startswith('A "quoted" \\ title: 1 lesson')


@pytest.mark.parametrize(
    ("lesson_list", "expected_message"),
    [("02,99", "There is no lesson '99'"), ("02,calculator", "selected twice")],
)
def test_new_with_invalid_lessons_writes_nothing(lesson_list, expected_message, tmp_path):
    result = run_cli("course", "new", tmp_path / "acme", "--lessons", lesson_list)
    assert expected_message in result.output
    assert not (tmp_path / "acme").exists()


def test_new_with_existing_course_keeps_its_files(course_directory):
    original_text = read_all_text(course_directory)
    assert "No file was written" in run_cli("course", "new", course_directory).output
    assert read_all_text(course_directory) == original_text


@pytest.mark.parametrize(
    ("new_text", "expected_message"),
    [
        ('solution_policy = "never"', "key solution_policy"),
        ("solution_attempts = 2", 'requires solution_policy = "after_attempts"'),
        ('extra_files = ["../course.toml"]', r"key extra_files\[0\]"),
        ('extra_files = ["missing.png"]', "missing.png does not exist"),
        ("lesson_minutes = { 05_notes = 9 }", "'05_notes' is not in lessons"),
    ],
)
def test_load_course_with_invalid_key_names_it(new_text, expected_message, course_directory):
    replace_text(course_directory / "course.toml", 'solution_policy = "always"', new_text)
    with pytest.raises(kit.ManifestError, match=expected_message):
        load_course(course_directory)


def test_checks_page_with_grading_api_lists_every_public_name():
    page = Path(ROOT, "docs", "checks.md").read_text("utf-8")
    members = [*vars(grading.Submission), *vars(grading.RequestResult)]
    grader_members = {"close", "explain_failure", "crash_description"}
    names = {name for name in [*grading.__all__, *members] if not name.startswith("_")}
    documented_names = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    assert names - grader_members - documented_names == set()
