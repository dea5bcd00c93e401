"""A paired comparison of two evaluations of the same questions."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mcp_kit.host.evaluations.rendering import format_comparison, render_comparison
from mcp_kit.host.evaluations.statistics import SIGNIFICANCE_LEVEL, compute_sign_test
from mcp_kit.protocol.events import JsonObject

if TYPE_CHECKING:
    from mcp_kit.host.evaluations.report import EvaluationReport


@dataclass(frozen=True)
class CaseChange:
    """The results of one case in both evaluations.

    Attributes:
        number: The case's 1-based number in the later evaluation.
        question: The case's question.
        passes_before: The number of trials that passed in the baseline.
        trials_before: The number of trials in the baseline.
        passes_after: The number of trials that passed in the later evaluation.
        trials_after: The number of trials in the later evaluation.
    """

    number: int
    question: str
    passes_before: int
    trials_before: int
    passes_after: int
    trials_after: int

    @property
    def difference(self) -> float:
        """The change in the case's pass rate."""
        return self.passes_after / self.trials_after - self.passes_before / self.trials_before


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `EvaluationReport.compare_with`. A notebook displays it as a report.

    Attributes:
        before: The baseline.
        after: The later evaluation.
        changes: One entry for each case.
    """

    before: "EvaluationReport"
    after: "EvaluationReport"
    changes: list[CaseChange]

    @property
    def difference(self) -> float:
        """The change in the pass rate, from -1 to 1."""
        return self.after.pass_rate.value - self.before.pass_rate.value

    @property
    def improved(self) -> list[CaseChange]:
        """The cases whose pass rate increased."""
        return [change for change in self.changes if change.difference > 0]

    @property
    def regressed(self) -> list[CaseChange]:
        """The cases whose pass rate decreased."""
        return [change for change in self.changes if change.difference < 0]

    @property
    def p_value(self) -> float:
        """The p-value of a two-sided sign test on the improved and the regressed cases."""
        return compute_sign_test(len(self.improved), len(self.regressed))

    @property
    def is_significant(self) -> bool:
        """Whether `p_value` is less than 0.05."""
        return self.p_value < SIGNIFICANCE_LEVEL

    def to_dict(self) -> JsonObject:
        """Return the `comparison` object of the command's JSON output."""
        return {
            "baseline_model": self.before.model_label,
            "baseline_pass_rate": self.before.pass_rate.value,
            "difference": self.difference,
            "improved_cases": [change.number for change in self.improved],
            "regressed_cases": [change.number for change in self.regressed],
            "p_value": self.p_value,
        }

    def __repr__(self) -> str:
        return format_comparison(self)

    def _repr_html_(self) -> str:
        return render_comparison(self)
