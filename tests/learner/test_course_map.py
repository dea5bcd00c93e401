"""The course map, the grouping of feedback, and the merging of steps and predictions."""

import pytest

import mcp_kit as kit
from mcp_kit.grading import CheckFailedError
from mcp_kit.grading.results import CheckResult
from mcp_kit.learner.progress_store import StepProgress, read_progress, update_progress
from mcp_kit.learner.reports import CheckReport
from tests.support.practice_course import create_practice_workspace
from tests.support.workspaces import EXERCISE, export_from, import_into, save_submission


def pass_exercises(workspace, lesson):
    for exercise in lesson.exercises:
        save_submission(workspace, exercise.solution.encode(), passed=True, exercise=exercise)


def answer_quiz(workspace, lesson, is_correct):
    with update_progress(workspace) as progress:
        for question in lesson.quiz:
            option = next(option for option in question.options if option.correct == is_correct)
            progress.record_choice(question, option, is_retry=True)


def assert_next_lesson(lesson):
    course_map = kit.progress()
    assert course_map.html.count("Continue") == 1
    assert f'{lesson.name}.ipynb">Continue' in course_map.html
    assert course_map.text.endswith(f"Continue: notebooks/{lesson.name}.ipynb")


def test_course_map_in_new_workspace_shows_titles_and_no_score(builtin_workspace):
    course_map = kit.progress()
    assert "quiz not taken" in course_map.html
    assert "quiz 0/" not in course_map.html + course_map.text
    assert "review" not in course_map.text
    assert EXERCISE.title in course_map.html
    assert_next_lesson(builtin_workspace.course.lessons[0])


def test_course_map_with_skipped_quiz_continues_at_later_lesson(builtin_workspace):
    first_lesson, second_lesson, third_lesson = builtin_workspace.course.lessons[:3]
    pass_exercises(builtin_workspace, first_lesson)
    assert_next_lesson(first_lesson)
    pass_exercises(builtin_workspace, second_lesson)
    assert_next_lesson(second_lesson)
    answer_quiz(builtin_workspace, second_lesson, is_correct=True)
    assert_next_lesson(third_lesson)


def test_course_map_with_finished_course_has_no_continue_link(builtin_workspace):
    for lesson in builtin_workspace.course.lessons:
        pass_exercises(builtin_workspace, lesson)
        answer_quiz(builtin_workspace, lesson, is_correct=True)
    assert "You have finished every lesson" in kit.progress().html


def test_course_map_with_incorrect_answer_lists_question_until_retry(builtin_workspace):
    lesson = builtin_workspace.course.lessons[0]
    answer_quiz(builtin_workspace, lesson, is_correct=False)
    assert lesson.quiz[0].text in kit.progress().text
    assert "Questions to review" in kit.progress().html
    answer_quiz(builtin_workspace, lesson, is_correct=True)
    assert "Questions to review" not in kit.progress().html


def test_check_report_with_shared_cause_states_it_once(tmp_path):
    results = [
        CheckResult(title, failure=CheckFailedError(title, "1", "2", cause))
        for title, cause in [("first", "Shared."), ("second", "Shared."), ("third", "Other.")]
    ]
    report = CheckReport(EXERCISE, tmp_path / "answer.py", "failed", results)
    for output in (repr(report), report._repr_html_()):
        assert (output.count("Shared."), output.count("Other.")) == (1, 1)
    assert "also fails: second" in repr(report)


def test_solution_html_has_syntax_highlighting(builtin_workspace):
    assert '-keyword-color,#13936f)">def</span>' in kit.solution("first_tool").html


@pytest.mark.parametrize("is_pass_exported", [True, False])
def test_restore_with_steps_and_predictions_keeps_local_and_imported_records(
    tmp_path, is_pass_exported
):
    source = create_practice_workspace(tmp_path / "source")
    destination = create_practice_workspace(tmp_path / "destination")
    (question,) = source.course.predictions
    with update_progress(source) as progress:
        progress.steps["17-tool"] = StepProgress(checks=1, passed=is_pass_exported)
        progress.steps["17-async"] = StepProgress(checks=2, passed=True)
        progress.record_prediction(question, question.correct_option)
    with update_progress(destination) as progress:
        progress.steps["17-tool"] = StepProgress(checks=3, passed=not is_pass_exported)
        progress.steps["17-length"] = StepProgress(checks=1)

    export_from(source, tmp_path / "work.zip")
    import_into(destination, tmp_path / "work.zip")

    merged_progress = read_progress(destination)
    assert merged_progress.steps == {
        "17-tool": StepProgress(checks=3, passed=True),
        "17-async": StepProgress(checks=2, passed=True),
        "17-length": StepProgress(checks=1),
    }
    assert merged_progress.predictions == read_progress(source).predictions


def test_check_with_starter_of_earlier_release_is_not_attempted(tmp_path, monkeypatch):
    workspace = create_practice_workspace(tmp_path)
    monkeypatch.chdir(workspace.root)
    workspace.course.get_exercise("pad_code").starter_path.write_text("# A new release.")
    assert kit.check("pad_code").status == "not_attempted"
    assert "pad_code: not attempted" in kit.progress().text
