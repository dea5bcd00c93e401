"""The results of an evaluation: its metrics, its failures, and its JSON format."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from mcp_kit.errors import FileFormatError, InvalidArgumentError, InvalidStateError, NotFoundError
from mcp_kit.files import write_file_atomically
from mcp_kit.host.evaluations.comparison import CaseChange, Comparison
from mcp_kit.host.evaluations.input_files import (
    describe_validation_error,
    read_text_file,
    validate_version,
)
from mcp_kit.host.evaluations.rendering import MAX_LISTED_CASE_COUNT, format_report, render_report
from mcp_kit.host.evaluations.scoring import NO_TOOL, Outcome, Trial
from mcp_kit.host.evaluations.statistics import Accuracy, estimate_accuracy
from mcp_kit.host.evaluations.token_cost import TokenCost
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.text import abbreviate_prose
from mcp_kit.tracing.trace import Trace
from mcp_kit.views.html import View
from mcp_kit.wire.endpoints import StrPath

FORMAT_NAME = "mcp-kit-evaluation"
FORMAT_VERSION = 1
MAX_FILE_MEGABYTES = 256


@dataclass(frozen=True)
class CaseResult:
    """The trials of one case.

    Attributes:
        question: The case's question, with secrets masked.
        expected_tool: The expected tool, or `NO_TOOL`.
        trials: One trial for each repeat.
    """

    question: str
    expected_tool: str
    trials: Annotated[list[Trial], Field(min_length=1)]

    @property
    def pass_count(self) -> int:
        """The number of trials that passed."""
        return sum(trial.outcome is Outcome.PASSED for trial in self.trials)


@dataclass(frozen=True)
class _ReportFile:
    model: str
    is_complete: bool
    allowed_tools: list[str]
    token_cost: TokenCost
    cases: Annotated[list[CaseResult], Field(min_length=1)]


@dataclass(repr=False)
class EvaluationReport:
    """The results of `kit.evaluate_tools`. A notebook displays them as a report.

    Attributes:
        model_label: The model's description.
        token_cost: The cost of the tool definitions.
        allowed_tools: The tools that were allowed to run.
        cases: The results, in the order of the cases.
        is_complete: False if an error stopped the evaluation.
        failure_traces: The trace of each failed trial, by case index and repeat index.
    """

    model_label: str
    token_cost: TokenCost
    allowed_tools: list[str]
    cases: list[CaseResult] = field(default_factory=list)
    is_complete: bool = True
    failure_traces: dict[tuple[int, int], Trace] = field(default_factory=dict)

    @property
    def pass_rate(self) -> Accuracy:
        """The trials with both the expected tool and the expected arguments."""
        accuracy = estimate_accuracy(
            [trial.outcome is Outcome.PASSED for trial in case.trials] for case in self.cases
        )
        assert accuracy
        return accuracy

    @property
    def selection_accuracy(self) -> Accuracy:
        """The trials in which the model called the expected tool, and no unexpected one."""
        accuracy = estimate_accuracy(
            [trial.selected_tool == case.expected_tool for trial in case.trials]
            for case in self.cases
        )
        assert accuracy
        return accuracy

    @property
    def argument_accuracy(self) -> Accuracy | None:
        """Of the trials that called the expected tool, those with the expected arguments."""
        return estimate_accuracy(
            [
                trial.outcome is Outcome.PASSED
                for trial in case.trials
                if trial.selected_tool == case.expected_tool
            ]
            for case in self.cases
            if case.expected_tool != NO_TOOL
        )

    @property
    def pass_rates_by_repeat(self) -> list[float]:
        """The pass rate of each repeat that every case has."""
        repeats = zip(*(case.trials for case in self.cases), strict=False)
        return [
            sum(trial.outcome is Outcome.PASSED for trial in trials) / len(trials)
            for trials in repeats
        ]

    @property
    def confusion_matrix(self) -> dict[str, dict[str, int]]:
        """The number of trials, by expected tool and then by selected tool, without zeros."""
        rows: dict[str, Counter[str]] = {}
        for case in self.cases:
            row = rows.setdefault(case.expected_tool, Counter())
            row.update(trial.selected_tool for trial in case.trials)
        return {expected_tool: dict(row) for expected_tool, row in rows.items()}

    @property
    def failures(self) -> dict[int, CaseResult]:
        """The cases with a failed trial, by their 1-based number."""
        return {
            case_number: case
            for case_number, case in enumerate(self.cases, start=1)
            if case.pass_count < len(case.trials)
        }

    def show_failure(self, case: int | None = None, repeat: int | None = None) -> View:
        """Open a failed trial in the stepper, at the model's last reply.

        Args:
            case: The case's 1-based number. The default is the first case that failed.
            repeat: The repeat's 1-based number. The default is the first repeat that failed.

        Returns:
            The stepper.

        Raises:
            NotFoundError: No such trial failed.
            InvalidStateError: The report was loaded from a file, which contains no traces.
        """
        if self.failures and not self.failure_traces:
            raise InvalidStateError("A loaded report has no traces. Run the evaluation again.")
        for (case_index, repeat_index), trace in self.failure_traces.items():
            if case in (None, case_index + 1) and repeat in (None, repeat_index + 1):
                result = self.cases[case_index]
                reason = result.trials[repeat_index].reason
                mark = {"severity": "error", "text": f"Expected {result.expected_tool}. {reason}"}
                reply_index = max(
                    index for index, event in enumerate(trace.events) if event.sender == "model"
                )
                return trace.show(reply_index + 1, marks={reply_index: [mark]})
        case_numbers = ", ".join(map(str, list(self.failures)[:MAX_LISTED_CASE_COUNT])) or "none"
        raise NotFoundError(
            f"No trial with case={case!r} and repeat={repeat!r} failed. "
            f"Failed cases: {case_numbers}."
        )

    def compare_with(self, baseline: "EvaluationReport") -> Comparison:
        """Compare this report with an earlier one, case by case.

        Args:
            baseline: A report of the same questions, in any order. Its tools may have other names.

        Returns:
            The comparison.

        Raises:
            InvalidArgumentError: `baseline` is not a report, or has other questions.
        """
        if not isinstance(baseline, EvaluationReport):
            raise InvalidArgumentError(
                f"baseline must be an evaluation report, not {type(baseline).__name__}."
            )
        baseline.validate_questions([case.question for case in self.cases])
        # Masking can make two questions equal, so each question has a list of results.
        baseline_cases: dict[str, list[CaseResult]] = {}
        for case in baseline.cases:
            baseline_cases.setdefault(case.question, []).append(case)
        changes = []
        for case_number, case in enumerate(self.cases, start=1):
            baseline_case = baseline_cases[case.question].pop(0)
            counts = (
                baseline_case.pass_count,
                len(baseline_case.trials),
                case.pass_count,
                len(case.trials),
            )
            changes.append(CaseChange(case_number, case.question, *counts))
        return Comparison(baseline, self, changes)

    def validate_questions(self, questions: list[str]) -> None:
        """Validate that this report can be the baseline of an evaluation.

        Args:
            questions: The evaluation's questions, with secrets masked.

        Raises:
            InvalidArgumentError: This report has other questions.
        """
        own_questions = Counter(case.question for case in self.cases)
        other_questions = Counter(questions)
        difference = (own_questions - other_questions) + (other_questions - own_questions)
        if difference:
            raise InvalidArgumentError(
                "A comparison requires the same questions in both evaluations. Only one of them "
                f"has {abbreviate_prose(next(iter(difference)))!r}."
            )

    def get_metrics(self) -> dict[str, Accuracy | None]:
        """Return the three accuracies, by their title in a report."""
        return {
            "Pass rate": self.pass_rate,
            "Tool selection": self.selection_accuracy,
            "Arguments": self.argument_accuracy,
        }

    def to_dict(self) -> JsonObject:
        """Return the report in its JSON format, without traces."""
        argument_accuracy = self.argument_accuracy
        return {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "model": self.model_label,
            "is_complete": self.is_complete,
            "allowed_tools": self.allowed_tools,
            "pass_rate": asdict(self.pass_rate),
            "selection_accuracy": asdict(self.selection_accuracy),
            "argument_accuracy": asdict(argument_accuracy) if argument_accuracy else None,
            "pass_rates_by_repeat": self.pass_rates_by_repeat,
            "confusion_matrix": self.confusion_matrix,
            "token_cost": asdict(self.token_cost),
            "cases": [asdict(case) for case in self.cases],
        }

    def save(self, path: StrPath) -> None:
        """Write the report as JSON, without traces.

        Args:
            path: The file to create or replace.

        Raises:
            FileAccessError: The file cannot be written.
        """
        write_file_atomically(Path(path).expanduser(), json.dumps(self.to_dict(), indent=2) + "\n")

    @classmethod
    def load(cls, path: StrPath) -> "EvaluationReport":
        """Read a report that `save` or `mcp-kit eval` wrote.

        Args:
            path: The JSON file.

        Returns:
            The report, which has no traces.

        Raises:
            NotFoundError: The file does not exist.
            FileFormatError: The file is not a report, or has another format version.
        """
        file_path = Path(path).expanduser()
        try:
            fields = coerce_to_dict(json.loads(read_text_file(file_path, MAX_FILE_MEGABYTES)))
        except (ValueError, RecursionError):
            fields = {}
        if fields.get("format") != FORMAT_NAME:
            raise FileFormatError(f"{file_path} is not an evaluation report in JSON.")
        validate_version(file_path, fields.get("version"), FORMAT_VERSION)
        try:
            content = TypeAdapter(_ReportFile).validate_python(fields)
        except ValidationError as error:
            reason = describe_validation_error(error)
            raise FileFormatError(f"{file_path} is corrupt. {reason}") from None
        return cls(
            content.model,
            content.token_cost,
            content.allowed_tools,
            content.cases,
            content.is_complete,
        )

    def __repr__(self) -> str:
        return format_report(self)

    def _repr_html_(self) -> str:
        return render_report(self)
