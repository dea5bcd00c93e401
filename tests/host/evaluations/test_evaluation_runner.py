"""`kit.evaluate_tools`: scoring, the list of allowed tools, errors and reports."""

import json
from xml.etree import ElementTree

import pytest

import mcp_kit as kit
from mcp_kit.host.evaluations.junit import format_junit
from mcp_kit.host.evaluations.rendering import render_page
from mcp_kit.host.models.replies import ModelReply, TurnStatus
from tests.support.evaluations import (
    ADD_CASE,
    MockModel,
    create_add_reply,
    create_reply,
    create_server,
    evaluate_replies,
)

DELETE_CALL = ("server__notes_delete", {"title": "x"})
NO_TOOL_CASE = {"question": "Hello", "no_tool": True}
TRUNCATED_REPLY = ModelReply(
    {"role": "assistant", "content": "Le"}, TurnStatus.TRUNCATED, "Truncated."
)


@pytest.mark.parametrize(
    ("case_fields", "reply", "expected_outcome", "expected_text"),
    [
        ({}, create_add_reply(2.0, 3), "passed", ""),
        ({}, create_add_reply(3, 2), "wrong_arguments", "expected a=2"),
        ({}, create_add_reply("2", 3), "wrong_arguments", "a='2'"),
        ({"arguments": {"a": 1}}, create_add_reply(True, 3), "wrong_arguments", "expected a=1"),
        ({"arguments": {"unit": "m"}}, create_add_reply(), "passed", ""),
        ({"arguments": {"unit": "km"}}, create_add_reply(), "wrong_arguments", "unit='km'"),
        ({"arguments": {}}, create_reply(("add", {"a": 2})), "wrong_arguments", "'b' is a req"),
        ({"argument_patterns": {"b": "^3$"}}, create_add_reply(), "passed", ""),
        ({"argument_patterns": {"unit": "k"}}, create_add_reply(), "wrong_arguments", "match k"),
        ({}, create_reply(("add", '{"a": ')), "wrong_arguments", "not valid JSON"),
        ({}, create_reply(), "wrong_tool", "without a tool"),
        ({}, create_reply(("sum", {})), "wrong_tool", "not a tool of the server"),
        ({}, create_reply(("add", {"a": 2, "b": 3}), DELETE_CALL), "wrong_tool", "notes.delete("),
        ({"other_tools": ["notes.delete"]}, create_reply(DELETE_CALL), "wrong_tool", "allowed"),
        ({}, TRUNCATED_REPLY, "incomplete", "Truncated."),
    ],
)
def test_trial_with_reply_has_expected_outcome(case_fields, reply, expected_outcome, expected_text):
    [trial] = evaluate_replies(reply, cases=[ADD_CASE | case_fields]).cases[0].trials
    assert trial.outcome == expected_outcome
    assert expected_text in trial.reason
    assert bool(trial.reason) == bool(expected_text)


def test_no_tool_case_with_call_or_truncated_reply_fails():
    replies = [create_reply(), create_add_reply(), TRUNCATED_REPLY]
    report = evaluate_replies(*replies, cases=[NO_TOOL_CASE], repeats=3)
    expected_row = {"(no tool)": 1, "add": 1, "(incomplete reply)": 1}
    assert report.confusion_matrix == {"(no tool)": expected_row}
    assert report.argument_accuracy is None
    assert "No trial called an expected tool" in report._repr_html_()


def test_evaluation_by_default_runs_no_tool_and_isolates_trials():
    server = create_server()
    model = MockModel(create_add_reply(), create_reply(DELETE_CALL))
    kit.evaluate_tools(server, [ADD_CASE], model, repeats=2, system="Be brief.")
    assert server.called_tools == []
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Add 2 and 3."},
    ]
    assert model.requests == [messages, messages]


def test_evaluation_with_allow_runs_only_those_tools():
    server = create_server()
    replies = [create_add_reply(), create_reply(DELETE_CALL, ("add", {"a": 1, "b": 1}))]
    report = evaluate_replies(*replies, server=server, allow=["ad*"])
    assert server.called_tools == ["add"]
    assert report.confusion_matrix == {"add": {"notes.delete": 1}}


def test_trial_with_corrected_call_or_other_tool_passes():
    replies = [create_reply(DELETE_CALL), create_add_reply(-2), create_add_reply()]
    cases = [ADD_CASE | {"other_tools": ["notes.delete"]}]
    assert evaluate_replies(*replies, cases=cases, allow=["*"]).pass_rate.value == 1


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ({"model": None}, "model must be a model object"),
        ({"model": "gpt"}, "not str"),
        ({"repeats": 0}, "repeats must be"),
        ({"allow": "add"}, "allow must be a list"),
        ({"allow": ["ad"]}, "Did you mean 'add'"),
        ({"cases": [ADD_CASE | {"tool": "Add"}]}, "Did you mean 'add'"),
        ({"cases": [ADD_CASE | {"arguments": {"x": 1}}]}, "Valid names: a, b, unit"),
    ],
)
def test_evaluation_with_invalid_argument_raises_before_any_request(options, expected_text):
    model = MockModel()
    with pytest.raises(kit.InvalidArgumentError, match=expected_text):
        kit.evaluate_tools(create_server(), **{"cases": [ADD_CASE], "model": model, **options})
    assert model.requests == []


def test_evaluation_with_model_error_keeps_finished_trials():
    with pytest.raises(
        kit.IncompleteEvaluationError, match=r"1 of 3 .* Rate limit"
    ) as exception_info:
        evaluate_replies(create_add_reply(), kit.ModelError("Rate limit"), repeats=3)
    assert exception_info.value.report.pass_rate.trial_count == 1
    assert repr(exception_info.value.report).startswith("Incomplete evaluation")


def test_token_cost_is_measured_only_if_model_reports_usage():
    model = MockModel(reports_usage=True)
    measured = kit.evaluate_tools(create_server(), [ADD_CASE], model, repeats=1)
    assert (measured.token_cost.total, measured.token_cost.is_estimated) == (140, False)
    estimated = evaluate_replies()
    assert estimated.token_cost.total == sum(estimated.token_cost.estimates_by_tool.values())
    assert "estimated at 4" in repr(estimated) and "estimated at 4" in estimated._repr_html_()
    assert "estimated at 4" not in repr(measured)


@pytest.fixture(scope="module")
def report():
    """Case 1 passes, fails on its arguments, then fails on its tool. Case 2 always passes."""
    replies = [create_add_reply(), create_add_reply(9), create_reply(DELETE_CALL)]
    return evaluate_replies(*replies, cases=[ADD_CASE, NO_TOOL_CASE], repeats=3)


def test_report_metrics_count_their_own_trials(report):
    counts = [
        (metric.correct_count, metric.trial_count) for metric in report.get_metrics().values()
    ]
    assert counts == [(4, 6), (5, 6), (1, 2)]
    assert report.pass_rates_by_repeat == [1, 0.5, 0.5]
    assert list(report.failures) == [1]


def test_show_failure_opens_selected_trial(report):
    assert "a=9" in report.show_failure().html
    assert "notes.delete(title=" in report.show_failure(1, repeat=3).html
    with pytest.raises(kit.NotFoundError, match="Failed cases: 1"):
        report.show_failure(2)


def test_comparison_pairs_cases_by_question(report):
    replies = [create_add_reply(), create_add_reply()]
    after = evaluate_replies(*replies, cases=[NO_TOOL_CASE, ADD_CASE])
    comparison = after.compare_with(report)
    assert [change.question for change in comparison.improved] == ["Add 2 and 3."]
    assert [change.question for change in comparison.regressed] == ["Hello"]
    assert "decreased from 67% to 50%" in comparison._repr_html_()
    assert "could be chance" in repr(comparison)
    with pytest.raises(kit.InvalidArgumentError, match="Only one of them has 'Hello'"):
        evaluate_replies().compare_with(report)


def test_saved_report_loads_with_equal_results(report, tmp_path):
    path = tmp_path / "report.json"
    report.save(path)
    loaded = kit.EvaluationReport.load(path)
    assert loaded.to_dict() == report.to_dict()
    with pytest.raises(kit.InvalidStateError, match="no traces"):
        loaded.show_failure()
    for change, expected_text in [({"version": 2}, "version 2"), ({"cases": []}, "corrupt")]:
        path.write_text(json.dumps(report.to_dict() | change))
        with pytest.raises(kit.FileFormatError, match=expected_text):
            kit.EvaluationReport.load(path)


def test_outputs_with_markup_and_secret_escape_and_mask_them():
    text = "<img src=x> \x1b[2J"
    reply = create_reply(("add", {"a": text, "password": "correct-horse-battery"}))
    report = evaluate_replies(reply, cases=[ADD_CASE | {"question": text}])
    page = render_page(report, report.compare_with(report), text)
    junit = format_junit(report, "suite")
    assert "<img src=x>" not in page
    assert "\x1b" not in repr(report)
    assert ElementTree.fromstring(junit).find(".//testcase").get("name") == "<img src=x> \\x1b[2J"
    assert "correct-horse" not in page + junit + repr(report) + json.dumps(report.to_dict())
