"""Quiz scoring and saved choices, in the widget, the terminal and the course map."""

import errno
import os

import pytest

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import progress_store
from tests.support.cli import run_cli

QUESTIONS = load_builtin_course().get_lesson("00").quiz
QUESTION_COUNT = len(QUESTIONS)
FULL_SCORE_TEXT = f"{QUESTION_COUNT} of {QUESTION_COUNT} right"


def get_letters(is_correct):
    letters = []
    for question in QUESTIONS:
        options = question.options_by_letter
        letters.append(next(key for key in options if options[key].correct == is_correct))
    return letters


def choose_letters(quiz, letters):
    for question_number, letter in enumerate(letters, 1):
        quiz.answer(question_number, letter)


@pytest.mark.parametrize(("is_correct", "expected_score"), [(True, QUESTION_COUNT), (False, 0)])
def test_quiz_after_reading_other_options_keeps_score_and_choices(
    builtin_workspace, is_correct, expected_score
):
    quiz = kit.quiz("00")
    choose_letters(quiz, get_letters(is_correct))
    choose_letters(quiz, get_letters(not is_correct))
    assert "Your score counts your earlier answer" in quiz.verdicts[0].value
    reopened_quiz = kit.quiz("00")
    assert ["abcdef"[choice.index] for choice in reopened_quiz.choices] == get_letters(is_correct)
    assert (
        quiz.score.value
        == reopened_quiz.score.value
        == f"<b>{expected_score} of {QUESTION_COUNT} right</b>"
    )
    assert f"(quiz {expected_score}/{QUESTION_COUNT})" in repr(kit.progress())


def test_quiz_retry_scores_next_choice_and_keeps_first_results(builtin_workspace):
    quiz = kit.quiz("00")
    assert quiz.retry_button.layout.display == "none"
    choose_letters(quiz, get_letters(True)[:1] + get_letters(False)[1:])
    quiz.retry_button.click()
    assert [choice.index is None for choice in quiz.choices] == [False] + [True] * (
        QUESTION_COUNT - 1
    )
    choose_letters(quiz, get_letters(True))
    assert FULL_SCORE_TEXT in kit.quiz("00").score.value
    first_results = [
        record.first_right
        for record in progress_store.read_progress(builtin_workspace).quiz.values()
    ]
    assert first_results == [True] + [False] * (QUESTION_COUNT - 1)


def test_terminal_quiz_after_widget_offers_saved_choices_and_keeps_score(builtin_workspace):
    choose_letters(kit.quiz("00"), get_letters(True))
    output = run_cli("quiz", "00", input="\n" * QUESTION_COUNT).output
    assert f"Your saved answer is {get_letters(True)[0]}." in output
    assert FULL_SCORE_TEXT in output
    assert (
        FULL_SCORE_TEXT in run_cli("quiz", "00", input="\n".join(get_letters(False)) + "\n").output
    )


def test_quiz_on_full_disk_keeps_score_in_memory(builtin_workspace, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    quiz = kit.quiz("00")
    choose_letters(quiz, get_letters(True))
    assert FULL_SCORE_TEXT in quiz.score.value


@pytest.mark.parametrize(
    ("number", "letter"), [(0, "a"), (QUESTION_COUNT + 1, "a"), (1, "z"), (1, "ab"), (1, 0)]
)
def test_quiz_answer_with_invalid_argument_raises_and_saves_nothing(
    builtin_workspace, number, letter
):
    with pytest.raises(kit.KitError, match=r"(number|letter) must be"):
        kit.quiz("00").answer(number, letter)
    assert progress_store.read_progress(builtin_workspace).quiz == {}
