"""`kit.evaluate_tools`: runs each case through a host, and scores the model's calls."""

import sys
from collections.abc import Callable, Collection, Sequence
from fnmatch import fnmatchcase

from mcp import MCPError
from mcp_types import Tool

from mcp_kit import limits
from mcp_kit.client.catalog import list_all_pages
from mcp_kit.client.connection import Connection
from mcp_kit.errors import InvalidArgumentError, ModelError, ServerError
from mcp_kit.host.evaluations.cases import (
    Case,
    CaseSource,
    load_cases,
    suggest_names,
    validate_cases,
)
from mcp_kit.host.evaluations.recorded_model import RecordedModel
from mcp_kit.host.evaluations.report import CaseResult, EvaluationReport
from mcp_kit.host.evaluations.scoring import NO_TOOL, Outcome, score_trial
from mcp_kit.host.evaluations.token_cost import measure_token_cost
from mcp_kit.host.host import Host
from mcp_kit.host.models.model import Model
from mcp_kit.host.tool_registry import ToolRegistry, is_visible_to_model
from mcp_kit.host.turn import ToolCall, Turn
from mcp_kit.wire.endpoints import Target
from mcp_kit.wire.tap import Tap, tap

SERVER_NAME = "server"
DEFAULT_REPEAT_COUNT = 3
MAX_REPEAT_COUNT = 100
MAX_REQUESTS_PER_TRIAL = 5

ProgressCallback = Callable[[int, int], None]
"""Receives the number of finished trials, and the total number."""


class IncompleteEvaluationError(ModelError):
    """The model or the server failed after some trials had finished.

    Attributes:
        report: The results of the finished trials.
    """

    def __init__(self, message: str, report: EvaluationReport) -> None:
        super().__init__(message)
        self.report = report


def evaluate_tools(
    target: Target | Tap,
    cases: CaseSource,
    model: Model | None = None,
    *,
    repeats: int = DEFAULT_REPEAT_COUNT,
    allow: Sequence[str] = (),
    system: str | None = None,
    timeout: float = limits.REQUEST_TIMEOUT_SECONDS,
    on_progress: ProgressCallback | None = None,
) -> EvaluationReport:
    """Measure how often a model calls the expected tool of a server with the expected arguments.

    Each trial is a new conversation. It ends at the first call of a tool that is not in `allow`,
    and that call is scored but not sent to the server.

    Args:
        target: Any target, or a `kit.tap(...)` if the server needs `env=` or `headers=`.
        cases: The path of a cases file, or a list of dictionaries with the same keys.
        model: The model. It is required.
        repeats: The number of trials of each case.
        allow: The names, or glob patterns, of the tools that may run.
        system: A system message for each conversation.
        timeout: Seconds to wait for each server response.
        on_progress: Called before the first trial and after each one. By default, a count is
            written to stderr, unless the model is a replay.

    Returns:
        The report.

    Raises:
        InvalidArgumentError: An argument is invalid, or names a tool or a parameter that the
            server does not have.
        FileFormatError: The cases file is invalid.
        ServerError: The server did not start, or did not list its tools.
        ModelError: A model request failed, or is not in a recording. After the first trial, this
            is an `IncompleteEvaluationError`, whose `report` has the finished trials.
    """
    if model is None or not hasattr(model, "generate_reply"):
        raise InvalidArgumentError(
            f"model must be a model object, not {type(model).__name__}. Pass "
            "model=kit.LocalModel(), kit.OpenAIModel(name) or kit.RecordedModel(path)."
        )
    if type(repeats) is not int or not 1 <= repeats <= MAX_REPEAT_COUNT:
        raise InvalidArgumentError(
            f"repeats must be an integer from 1 to {MAX_REPEAT_COUNT}, not {repeats!r}."
        )
    loaded_cases = load_cases(cases)
    is_replay = isinstance(model, RecordedModel) and not model.record_from
    if on_progress is None and not is_replay:
        on_progress = _print_progress

    transport = target.clone_transport() if isinstance(target, Tap) else tap(target)
    with Host({}, model, system=system, max_turns=MAX_REQUESTS_PER_TRIAL) as host:
        # `Host` would continue without a server that fails to start.
        host.connections[SERVER_NAME] = Connection(transport, timeout)
        tools = _list_tools(host.connections[SERVER_NAME])
        visible_tools = {tool.name: tool for tool in tools if is_visible_to_model(tool)}
        validate_cases(loaded_cases, visible_tools)
        allowed_names = _resolve_allowed_names(allow, visible_tools)
        registry = ToolRegistry({SERVER_NAME: tools})
        token_cost = measure_token_cost(model, registry.create_functions())
        report = EvaluationReport(model.label, token_cost, allowed_names)
        try:
            _run_cases(host, model, registry, loaded_cases, repeats, report, on_progress)
        except (ModelError, ServerError) as error:
            if not report.cases:
                raise
            report.is_complete = False
            raise IncompleteEvaluationError(
                f"The evaluation stopped after {report.pass_rate.trial_count} of "
                f"{len(loaded_cases) * repeats} trials. {error}",
                report,
            ) from None
    return report


def _list_tools(connection: Connection) -> list[Tool]:
    try:
        tools: list[Tool] = connection.run(lambda client: list_all_pages(client, "tools"))
    except MCPError as error:
        raise ServerError(f"The server did not list its tools: {error.message}") from None
    if not any(map(is_visible_to_model, tools)):
        raise InvalidArgumentError("The server offers no tools to a model.")
    return tools


def _resolve_allowed_names(patterns: Sequence[str], tool_names: Collection[str]) -> list[str]:
    if not isinstance(patterns, list | tuple) or not all(
        isinstance(pattern, str) for pattern in patterns
    ):
        raise InvalidArgumentError(
            f'allow must be a list of tool names, such as ["search"], not {patterns!r}.'
        )
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in tool_names):
            raise InvalidArgumentError(
                f"allow contains {pattern!r}, which matches no tool. "
                f"{suggest_names(pattern, tool_names)}"
            )
    return [name for name in tool_names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _run_cases(
    host: Host,
    model: Model,
    registry: ToolRegistry,
    cases: Sequence[Case],
    repeat_count: int,
    report: EvaluationReport,
    on_progress: ProgressCallback | None,
) -> None:
    """Append each trial to `report` as it finishes."""
    total_count = len(cases) * repeat_count
    if on_progress:
        on_progress(0, total_count)
    for case_index, case in enumerate(cases):
        for repeat_index in range(repeat_count):
            if isinstance(model, RecordedModel):
                host.model = model.select_repeat(repeat_index)
            host.clear_history()
            turn = _run_turn(host, case.question, report.allowed_tools)
            masker = turn.trace.create_masker()
            trial = score_trial(case, turn.replies, registry, masker)
            if repeat_index == 0:
                question = masker.mask_text(case.question)
                report.cases.append(CaseResult(question, case.tool or NO_TOOL, []))
            report.cases[-1].trials.append(trial)
            if trial.outcome is not Outcome.PASSED:
                report.failure_traces[case_index, repeat_index] = turn.trace
            if on_progress:
                on_progress(case_index * repeat_count + repeat_index + 1, total_count)


def _run_turn(host: Host, question: str, allowed_names: Collection[str]) -> Turn:
    def approve_call(call: ToolCall) -> bool:
        if call.name in allowed_names:
            return True
        assert host.turn
        explanation = (
            f"{call.name} is not in the evaluation's list of allowed tools. The host does not "
            "send the call to the server, and the trial ends."
        )
        host.turn.record_step("client", "client", "not run", explanation, "")
        host.turn.cancel()
        return False

    host.approve = approve_call
    turn = host.ask(question)
    if host.failures:
        raise ServerError(host.failures[SERVER_NAME])
    return turn


def _print_progress(finished_count: int, total_count: int) -> None:
    end = "\n" if finished_count == total_count else ""
    print(f"\r{finished_count} of {total_count} trials", end=end, file=sys.stderr, flush=True)
