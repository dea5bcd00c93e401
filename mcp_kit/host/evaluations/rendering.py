"""Renders reports and comparisons as HTML and as plain text."""

from itertools import islice
from typing import TYPE_CHECKING

from markupsafe import Markup

from mcp_kit.host.evaluations.statistics import format_percentage
from mcp_kit.text import abbreviate_prose, escape_control_characters, format_count
from mcp_kit.views.html import render_template

if TYPE_CHECKING:
    from mcp_kit.host.evaluations.comparison import Comparison
    from mcp_kit.host.evaluations.report import CaseResult, EvaluationReport

MAX_LISTED_CASE_COUNT = 50
MAX_QUESTION_LENGTH = 200
MAX_MATRIX_COLUMN_COUNT = 16


def render_report(report: "EvaluationReport", with_steppers: bool = False) -> Markup:
    """Render a report as HTML.

    Args:
        report: The report.
        with_steppers: Whether each listed failure contains its stepper.

    Returns:
        The markup.
    """
    failures = dict(islice(report.failures.items(), MAX_LISTED_CASE_COUNT))
    matrix = report.confusion_matrix
    # The expected tools come first, in the order of the rows, which puts matches on the diagonal.
    columns = list(dict.fromkeys([*matrix, *(name for row in matrix.values() for name in row)]))
    return render_template(
        "evaluation_report.html",
        report=report,
        summary=_describe_run(report),
        repeat_summary=_describe_repeats(report),
        matrix=matrix,
        columns=columns if len(columns) <= MAX_MATRIX_COLUMN_COUNT else [],
        confusions=_list_confusions(report)[:MAX_LISTED_CASE_COUNT],
        failures=failures,
        reasons={case_number: list_reasons(case) for case_number, case in failures.items()},
        steppers={
            case_number: report.show_failure(case_number).html
            for case_number in failures
            if with_steppers
        },
        format_percentage=format_percentage,
        format_question=_format_question,
    )


def render_page(report: "EvaluationReport", comparison: "Comparison | None", title: str) -> str:
    """Render a self-contained page in which each listed failure opens in the stepper.

    Args:
        report: The report, which must have its traces.
        comparison: Its comparison with a baseline, if there is one.
        title: The page's title.

    Returns:
        The HTML document.
    """
    parts = [render_comparison(comparison)] if comparison else []
    parts.append(render_report(report, with_steppers=True))
    return render_template("page.html", title=title, parts=parts)


def format_report(report: "EvaluationReport") -> str:
    """Format a report for a terminal.

    Args:
        report: The report.

    Returns:
        The text, with control characters escaped.
    """
    rows = {"Model": report.model_label}
    rows |= {title: str(value or "not scored") for title, value in report.get_metrics().items()}
    rows["Definitions"] = str(report.token_cost)
    lines = [_describe_run(report), ""]
    lines += [f"{title:<16}{value}" for title, value in rows.items()]
    if _describe_repeats(report):
        lines += ["", _describe_repeats(report)]
    confusions = _list_confusions(report)
    if confusions:
        lines += ["", "Confusions (expected -> selected)"]
    for trial_count, expected_tool, selected_tool in confusions[:MAX_LISTED_CASE_COUNT]:
        lines.append(f"{trial_count:>5}  {expected_tool} -> {selected_tool}")
    failures = report.failures
    if failures:
        lines += ["", f"Failures ({len(failures)} of {format_count(len(report.cases), 'case')})"]
    for case_number, case in islice(failures.items(), MAX_LISTED_CASE_COUNT):
        lines.append(f"{case_number:>5}. {_format_question(case.question)}")
        lines.append(
            f"       Expected {case.expected_tool}; passed {case.pass_count} of {len(case.trials)}."
        )
        lines += [f"       {reason}" for reason in list_reasons(case)]
    if len(failures) > MAX_LISTED_CASE_COUNT:
        lines.append(f"       and {len(failures) - MAX_LISTED_CASE_COUNT} more")
    return escape_control_characters("\n".join(lines))


def render_comparison(comparison: "Comparison") -> Markup:
    """Render a comparison as HTML.

    Args:
        comparison: The comparison.

    Returns:
        The markup.
    """
    return render_template(
        "evaluation_comparison.html",
        comparison=comparison,
        difference_summary=_describe_difference(comparison),
        significance_summary=_describe_significance(comparison),
        max_case_count=MAX_LISTED_CASE_COUNT,
        format_percentage=format_percentage,
        format_question=_format_question,
    )


def format_comparison(comparison: "Comparison") -> str:
    """Format a comparison for a terminal.

    Args:
        comparison: The comparison.

    Returns:
        The text, with control characters escaped.
    """
    lines = [_describe_difference(comparison), _describe_significance(comparison)]
    for title, report in (("Before", comparison.before), ("After", comparison.after)):
        lines += ["", f"{title:<16}{report.model_label}"]
        for metric, value in report.get_metrics().items():
            lines.append(f"{metric:<16}{value or 'not scored'}")
        lines.append(f"{'Definitions':<16}{report.token_cost}")
    if comparison.regressed:
        lines += ["", "Regressed"]
    for change in comparison.regressed[:MAX_LISTED_CASE_COUNT]:
        lines.append(f"{change.number:>5}. {_format_question(change.question)}")
    return escape_control_characters("\n".join(lines))


def list_reasons(case: "CaseResult") -> list[str]:
    """List the failure reasons of a case's trials.

    Args:
        case: The case's results.

    Returns:
        The distinct reasons, in the order of the trials.
    """
    return list(dict.fromkeys(trial.reason for trial in case.trials if trial.reason))


def _format_question(question: str) -> str:
    return abbreviate_prose(question, MAX_QUESTION_LENGTH)


def _describe_run(report: "EvaluationReport") -> str:
    prefix = "" if report.is_complete else "Incomplete evaluation: "
    cases = format_count(len(report.cases), "case")
    trials = format_count(report.pass_rate.trial_count, "trial")
    if not report.allowed_tools:
        return f"{prefix}{cases}, {trials}. No tool was run."
    allowed_tools = abbreviate_prose(", ".join(report.allowed_tools), MAX_QUESTION_LENGTH)
    return f"{prefix}{cases}, {trials}. Allowed to run: {allowed_tools}."


def _describe_repeats(report: "EvaluationReport") -> str:
    pass_rates = report.pass_rates_by_repeat
    if len(pass_rates) < 2:
        return ""
    varying_count = sum(0 < case.pass_count < len(case.trials) for case in report.cases)
    return (
        f"Pass rate of each repeat: {', '.join(map(format_percentage, pass_rates))}. "
        f"Cases that passed in only some repeats: {varying_count}."
    )


def _list_confusions(report: "EvaluationReport") -> list[tuple[int, str, str]]:
    """Return each confusion's trial count, expected tool and selected tool, by descending count."""
    confusions = [
        (trial_count, expected_tool, selected_tool)
        for expected_tool, row in report.confusion_matrix.items()
        for selected_tool, trial_count in row.items()
        if selected_tool != expected_tool
    ]
    return sorted(confusions, key=lambda confusion: -confusion[0])


def _describe_difference(comparison: "Comparison") -> str:
    before = format_percentage(comparison.before.pass_rate.value)
    after = format_percentage(comparison.after.pass_rate.value)
    if comparison.difference == 0:
        return f"The pass rate is unchanged at {after}."
    direction = "increased" if comparison.difference > 0 else "decreased"
    return f"The pass rate {direction} from {before} to {after}."


def _describe_significance(comparison: "Comparison") -> str:
    if not comparison.improved and not comparison.regressed:
        return "No case improved or regressed."
    p_value = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.3f}"
    conclusion = "is unlikely to be" if comparison.is_significant else "could be"
    return (
        f"Of {format_count(len(comparison.changes), 'case')}, {len(comparison.improved)} improved "
        f"and {len(comparison.regressed)} regressed. This {conclusion} chance "
        f"(sign test, {p_value})."
    )
