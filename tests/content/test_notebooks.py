"""Strict nbval on every notebook, and the conventions that all lessons follow."""

import re

import pytest

from mcp_kit.authoring.notebook_runs import run_nbval
from mcp_kit.course import load_builtin_course
from tests.support.notebooks import assert_course_verifies, read_cells
from tests.support.system import ROOT
from tests.support.workspaces import restore_saved_outputs

MAX_CELL_LINE_COUNT = 25
MIN_COURSE_STEP_COUNT = 50
MIN_COURSE_PREDICTION_COUNT = 50
MAX_LONGEST_CORRECT_FRACTION = 0.40
MAX_SHORTEST_CORRECT_FRACTION = 0.45
EXERCISE_PATTERN = re.compile(r"\A%%exercise[ \t]+(\S+)")

COURSE = load_builtin_course()
GLOSSARY_PATH = ROOT / "notebooks" / "glossary.ipynb"
NOTEBOOK_PATHS = sorted((ROOT / "notebooks").glob("*.ipynb"))
EXECUTABLE_NOTEBOOK_PATHS = [path for path in NOTEBOOK_PATHS if path != GLOSSARY_PATH]
QUIZ_QUESTIONS = [question for lesson in COURSE.lessons for question in lesson.quiz]

parametrize_notebooks = pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.stem)
parametrize_lessons = pytest.mark.parametrize(
    "lesson", COURSE.lessons, ids=lambda lesson: lesson.name
)


def join_sources(notebook_path, cell_type):
    return "\n".join(cell.source for cell in read_cells(notebook_path, cell_type))


@pytest.mark.parametrize("path", EXECUTABLE_NOTEBOOK_PATHS, ids=lambda path: path.stem)
def test_notebook_in_new_workspace_reproduces_saved_outputs(path):
    assert_course_verifies("--only", "notebooks", "--lesson", path.stem)


def test_links_and_cells_of_every_notebook_match_course():
    assert set(NOTEBOOK_PATHS) == set(COURSE.notebook_paths)
    assert_course_verifies("--only", "structure")


def test_nbval_with_changed_stepper_message_reports_mismatch(builtin_workspace):
    restore_saved_outputs(builtin_workspace)
    notebook_path = builtin_workspace.root / "notebooks" / "00_start_here.ipynb"
    text = notebook_path.read_text("utf-8")
    assert "structuredContent" in text
    notebook_path.write_text(text.replace("structuredContent", "structuredKontent"), "utf-8")
    assert "mismatch 'text/html'" in "".join(run_nbval(notebook_path))


@parametrize_notebooks
def test_code_cells_ran_in_order_with_no_tag_or_nbval_marker(path):
    cells = read_cells(path, "code")
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    for cell in cells:
        # A cell that demonstrates an error uses %%expect_error, not the raises-exception tag.
        assert cell.metadata.get("tags", []) == [], cell.source
        assert "NBVAL" not in cell.source


@parametrize_notebooks
def test_saved_notebook_has_no_widget_view_or_local_path(path):
    text = path.read_text("utf-8")
    assert "widget-view" not in text
    assert not re.findall(
        r"site-packages|ipykernel_\d|/tmp/(?:tmp|mcp-kit-)\w+| at 0x[0-9a-f]{6}", text
    )
    assert str(ROOT) not in text


@parametrize_notebooks
def test_code_cells_other_than_exercises_are_within_line_limit(path):
    for cell in read_cells(path, "code"):
        if not EXERCISE_PATTERN.search(cell.source):
            assert len(cell.source.split("\n")) <= MAX_CELL_LINE_COUNT, cell.source


def test_glossary_is_an_extra_notebook_with_no_code_cell():
    assert GLOSSARY_PATH in COURSE.extra_notebook_paths
    assert read_cells(GLOSSARY_PATH, "code") == []


@parametrize_lessons
def test_lesson_has_title_duration_and_quiz_of_its_manifest(lesson):
    introduction = read_cells(lesson.notebook_path, "markdown")[0].source
    assert lesson.title in introduction.splitlines()[0]
    assert f"{lesson.minutes} minutes" in introduction
    assert f'kit.quiz("{lesson.number}")' in join_sources(lesson.notebook_path, "code")


@parametrize_lessons
def test_exercise_cells_are_in_order_with_preceding_markdown(lesson):
    cells = read_cells(lesson.notebook_path)
    indexes = []
    slugs = []
    for index, cell in enumerate(cells):
        match = EXERCISE_PATTERN.search(cell.source)
        if match and cell.cell_type == "code":
            indexes.append(index)
            slugs.append(match[1])
    assert slugs == [exercise.slug for exercise in lesson.exercises]

    for index, exercise in zip(indexes, lesson.exercises, strict=True):
        assert index > 0 and cells[index - 1].cell_type == "markdown", exercise.slug


@parametrize_lessons
def test_lesson_has_step_and_prediction(lesson):
    assert lesson.steps
    assert lesson.predictions


def test_course_has_minimum_step_and_prediction_counts():
    assert len(COURSE.steps) >= MIN_COURSE_STEP_COUNT
    assert len(COURSE.predictions) >= MIN_COURSE_PREDICTION_COUNT


@parametrize_lessons
def test_each_question_has_one_correct_option_and_all_explanations(lesson):
    assert len(lesson.quiz) >= 4
    for question in [*lesson.quiz, *lesson.predictions]:
        assert len({option.text for option in question.options}) >= 3, question.id
        assert sum(option.correct for option in question.options) == 1, question.id
        assert all(option.explanation for option in question.options), question.id


def test_question_ids_are_unique_in_course():
    question_ids = [question.id for question in QUIZ_QUESTIONS]
    assert len(set(question_ids)) == len(question_ids)


def test_option_length_does_not_reveal_correct_option():
    questions = [*QUIZ_QUESTIONS, *COURSE.predictions]
    longest_ids = []
    shortest_ids = []
    for question in questions:
        [correct_length] = [len(option.text) for option in question.options if option.correct]
        other_lengths = [len(option.text) for option in question.options if not option.correct]
        # A tie does not identify one option, so it counts as neither.
        if correct_length > max(other_lengths):
            longest_ids.append(question.id)
        if correct_length < min(other_lengths):
            shortest_ids.append(question.id)
    assert len(longest_ids) / len(questions) <= MAX_LONGEST_CORRECT_FRACTION, " ".join(longest_ids)
    assert len(shortest_ids) / len(questions) <= MAX_SHORTEST_CORRECT_FRACTION, " ".join(
        shortest_ids
    )
