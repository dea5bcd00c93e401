from dataclasses import replace

import pytest

from mcp_kit.course import load_builtin_course
from mcp_kit.grading.results import CheckResult
from mcp_kit.learner.reports import SELF_REVIEW_HEADING, CheckReport

QUESTION = "Does the message name `old` and <b>state</b> the cause?"


def create_report(status, questions):
    exercise = load_builtin_course().get_exercise("percent_change")
    exercise = replace(exercise, self_review_questions=questions)
    results = [CheckResult("returns a number", passed=status == "passed")]
    return CheckReport(exercise, exercise.starter_path, status, results)


def test_report_of_passed_exercise_shows_self_review_questions_as_text():
    report = create_report("passed", [QUESTION])

    assert report.format_text().splitlines()[1:] == [f"  {SELF_REVIEW_HEADING}", f"    {QUESTION}"]
    assert SELF_REVIEW_HEADING in report._repr_html_()
    assert "&lt;b&gt;state&lt;/b&gt; the cause?" in report._repr_html_()


@pytest.mark.parametrize(
    ("status", "questions"),
    [("failed", [QUESTION]), ("not_attempted", [QUESTION]), ("passed", [])],
)
def test_report_without_pass_or_questions_omits_self_review(status, questions):
    report = create_report(status, questions)

    assert SELF_REVIEW_HEADING not in report.format_text()
    assert SELF_REVIEW_HEADING not in report._repr_html_()
