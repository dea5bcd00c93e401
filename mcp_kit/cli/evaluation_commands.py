"""The command that evaluates a server's tools with a model: eval."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcp_kit.cli.inspection_commands import (
    FILE_TYPE,
    SeparatorAwareCommand,
    parse_key_value_pairs,
)
from mcp_kit.errors import KitError
from mcp_kit.text import escape_control_characters

if TYPE_CHECKING:
    from mcp_kit.host.evaluations.report import EvaluationReport
    from mcp_kit.host.evaluations.runner import ProgressCallback
    from mcp_kit.host.models.model import Model

BELOW_THRESHOLD_EXIT_STATUS = 1
ERROR_EXIT_STATUS = 2


class _EvaluationFailedError(click.ClickException):
    """An error, which CI must be able to distinguish from a pass rate below the threshold."""

    exit_code = ERROR_EXIT_STATUS

    def __init__(self, message: str) -> None:
        super().__init__(escape_control_characters(message))


def _parse_threshold(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> float | None:
    """Convert "0.9" or "90%" to a proportion."""
    from decimal import Decimal, DecimalException

    if text is None:
        return None
    try:
        threshold = float(Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    except (DecimalException, ValueError):
        threshold = -1
    if not 0 <= threshold <= 1:
        raise click.BadParameter(f"{text!r} is not a rate from 0 to 1, such as 0.9 or 90%.")
    return threshold


@click.command("eval", cls=SeparatorAwareCommand)
@click.argument("cases", type=FILE_TYPE)
@click.argument("target", nargs=-1, required=True)
@click.option("--local", is_flag=True, help="Use the local model of `mcp-kit model download`.")
@click.option("--model", help="Use this model at an OpenAI-compatible endpoint.")
@click.option("--base-url", help="That endpoint, such as Ollama's.")
@click.option("--scripted", is_flag=True, help="Use the scripted mock, to try a setup.")
@click.option("--replay", type=FILE_TYPE, help="Use the replies in this recording, and no model.")
@click.option("--record", type=FILE_TYPE, help="Record the replies, and reuse those recorded.")
@click.option("--temperature", type=click.FloatRange(0, 2), help="The sampling temperature.")
@click.option("--system", help="A system message for each conversation.")
@click.option("--repeats", default=3, show_default=True, help="Trials for each case.")
@click.option(
    "--allow", multiple=True, metavar="TOOL", help="Allow this tool to run. By default, none runs."
)
@click.option(
    "--threshold",
    callback=_parse_threshold,
    metavar="RATE",
    help="Exit with 1 if the pass rate is lower than this, such as 0.9 or 90%.",
)
@click.option("--baseline", type=FILE_TYPE, help="Compare with a report that --save wrote.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--save", type=FILE_TYPE, help="Also write the report as JSON.")
@click.option("--junit", type=FILE_TYPE, help="Also write JUnit XML.")
@click.option("--html", type=FILE_TYPE, help="Also write a page with a stepper for each failure.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="An environment variable for the server."
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="A header for a URL.")
@click.option("--timeout", default=60.0, show_default=True, help="Seconds to wait for the server.")
@click.pass_context
def evaluate_server(context: click.Context, /, **options: Any) -> None:
    """Measure how often a model calls the expected tools of a server or `-- COMMAND`.

    CASES is a TOML file of questions. A server is a .py file, a module, a project directory or a
    URL. Exits with 1 below --threshold, and with 2 on an error.
    """
    _validate_model_options(options)
    _validate_output_paths(options)
    try:
        report = _run_evaluation(options, context.meta["has_separator"])
    except KitError as error:
        raise _EvaluationFailedError(str(error)) from None
    threshold = options["threshold"]
    pass_rate = report.pass_rate
    if threshold is not None and pass_rate.value < threshold:
        click.echo(
            f"\n{pass_rate.correct_count} of {pass_rate.trial_count} trials passed, which is "
            f"below the threshold of {100 * threshold:g}%.",
            err=True,
        )
        sys.exit(BELOW_THRESHOLD_EXIT_STATUS)


def _validate_model_options(options: dict[str, Any]) -> None:
    is_endpoint = options["model"] or options["base_url"]
    model_selections = [options["local"], is_endpoint, options["replay"], options["scripted"]]
    if sum(map(bool, model_selections)) != 1:
        raise click.UsageError(
            "Select one model: --local, --model NAME, --replay FILE or --scripted."
        )
    is_real_model = options["local"] or is_endpoint
    if not is_real_model and (options["record"] or options["temperature"] is not None):
        raise click.UsageError("--record and --temperature require --local or --model.")


def _validate_output_paths(options: dict[str, Any]) -> None:
    """Refuse to replace an input, or another output. --save may update the baseline."""
    paths = {name: options[name] for name in ("cases", "replay", "baseline")}
    paths["target"] = Path(options["target"][-1])
    for name in ("record", "save", "junit", "html"):
        for other_name, other_path in paths.items():
            if not options[name] or not other_path or (name, other_name) == ("save", "baseline"):
                continue
            if options[name].resolve() == other_path.resolve():
                raise click.UsageError(f"--{name} would replace {other_path}. Choose another file.")
        paths[name] = options[name]


def _run_evaluation(options: dict[str, Any], has_separator: bool) -> "EvaluationReport":
    from mcp_kit.diagnostics.hint_rule import HintContext
    from mcp_kit.host.evaluations.cases import load_cases
    from mcp_kit.host.evaluations.report import EvaluationReport
    from mcp_kit.host.evaluations.runner import IncompleteEvaluationError, evaluate_tools
    from mcp_kit.protocol.masking import Masker
    from mcp_kit.wire.tap import tap

    # The inputs are validated first, because a model is slow to load and may be billed per request.
    cases = load_cases(options["cases"])
    target = options["target"]
    transport = tap(
        list(target) if has_separator or len(target) > 1 else target[0],
        env=dict(parse_key_value_pairs(options["env"], "=", "NAME=VALUE")),
        headers=dict(parse_key_value_pairs(options["header"], ":", "'Name: value'")),
        hint_context=HintContext.COMMAND_LINE,
    )
    baseline = EvaluationReport.load(options["baseline"]) if options["baseline"] else None
    if baseline:
        masker = Masker(transport.trace.secrets)
        baseline.validate_questions([masker.mask_text(case.question) for case in cases])
    try:
        with ExitStack() as stack:
            report = evaluate_tools(
                transport,
                [case.model_dump() for case in cases],
                _create_model(options),
                repeats=options["repeats"],
                allow=options["allow"],
                system=options["system"],
                timeout=options["timeout"],
                on_progress=_create_progress_callback(stack),
            )
    except IncompleteEvaluationError as error:
        if options["save"] and options["save"].exists():
            options["save"] = None  # An incomplete report must not replace a baseline.
        _write_outputs(error.report, None, options, str(error))
        raise
    _write_outputs(report, baseline, options)
    return report


def _create_model(options: dict[str, Any]) -> "Model":
    from mcp_kit.host.evaluations.recorded_model import RecordedModel

    if options["replay"]:
        return RecordedModel(options["replay"])

    from mcp_kit.host.models.local.local_model import LocalModel
    from mcp_kit.host.models.openai_model import OpenAIModel
    from mcp_kit.host.models.scripted_model import ScriptedModel

    if options["scripted"]:
        return ScriptedModel()
    model = LocalModel() if options["local"] else OpenAIModel(options["model"], options["base_url"])
    if options["temperature"] is not None:
        model.request_options["temperature"] = options["temperature"]
    return RecordedModel(options["record"], model) if options["record"] else model


def _create_progress_callback(stack: ExitStack) -> "ProgressCallback":
    """Return a callback that draws a progress bar on stderr, if stderr is a terminal."""
    progress_bar = None

    def update_progress(finished_count: int, total_count: int) -> None:
        nonlocal progress_bar
        if progress_bar is None:
            progress_bar = stack.enter_context(
                click.progressbar(
                    length=total_count,
                    label="Trials",
                    show_pos=True,
                    file=sys.stderr,
                    hidden=not sys.stderr.isatty(),
                )
            )
        progress_bar.update(finished_count - progress_bar.pos)

    return update_progress


def _write_outputs(
    report: "EvaluationReport",
    baseline: "EvaluationReport | None",
    options: dict[str, Any],
    error_message: str = "",
) -> None:
    """Print the report before writing any file, so that a failed write does not lose it."""
    from mcp_kit.files import write_file_atomically
    from mcp_kit.host.evaluations.junit import format_junit
    from mcp_kit.host.evaluations.rendering import render_page

    comparison = report.compare_with(baseline) if baseline else None
    if options["as_json"]:
        document = report.to_dict() | {"comparison": comparison.to_dict() if comparison else None}
        click.echo(json.dumps(document, indent=2))
    else:
        click.echo(f"{report}\n\n{comparison}" if comparison else report)
    cases_path = options["cases"]
    if options["save"]:
        report.save(options["save"])
    if options["junit"]:
        document_text = format_junit(report, cases_path.stem, error_message)
        write_file_atomically(options["junit"], document_text)
    if options["html"]:
        page = render_page(report, comparison, f"Evaluation of {cases_path.name}")
        write_file_atomically(options["html"], page)


COMMANDS = [evaluate_server]
