"""Confidence intervals and significance tests in which the case, not the trial, is the unit."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

CONFIDENCE_LEVEL = 0.95
SIGNIFICANCE_LEVEL = 0.05
_Z_SCORE = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2)


@dataclass(frozen=True, repr=False)
class Accuracy:
    """A proportion of trials, with its 95% confidence interval.

    Attributes:
        correct_count: The number of correct trials.
        trial_count: The number of scored trials.
        value: `correct_count / trial_count`.
        lower: The lower bound of the interval.
        upper: The upper bound of the interval.
    """

    correct_count: int
    trial_count: int
    value: float
    lower: float
    upper: float

    def __repr__(self) -> str:
        return (
            f"{format_percentage(self.value)} ({self.correct_count} of {self.trial_count}; "
            f"95% interval {self.lower:.0%} to {self.upper:.0%})"
        )


def format_percentage(proportion: float) -> str:
    """Format a proportion.

    Args:
        proportion: A number from 0 to 1.

    Returns:
        A whole percentage. Only 0 is rounded to "0%", and only 1 to "100%".
    """
    return f"{min(max(proportion, 0.01), 0.99) if 0 < proportion < 1 else proportion:.0%}"


def estimate_accuracy(results_by_case: Iterable[list[bool]]) -> Accuracy | None:
    """Estimate the accuracy on new questions that resemble the cases.

    The repeats of one case are correlated, so an interval over trials would be too narrow. This is
    a Wilson score interval over the effective sample size. That size is the number of cases if
    the repeats of each case agree, and approaches the number of trials as they vary.

    Args:
        results_by_case: For each case, whether each of its scored trials is correct.

    Returns:
        The accuracy, or None if no trial was scored.
    """
    counts = [(sum(results), len(results)) for results in results_by_case if results]
    if not counts:
        return None
    correct_count = sum(correct for correct, _ in counts)
    trial_count = sum(total for _, total in counts)
    value = correct_count / trial_count

    sample_size = trial_count**2 / sum(total**2 for _, total in counts)
    squared_error = sum((correct - value * total) ** 2 for correct, total in counts)
    if squared_error > 0 and len(counts) > 1:
        variance = squared_error / trial_count**2 * len(counts) / (len(counts) - 1)
        sample_size = max(sample_size, min(trial_count, value * (1 - value) / variance))

    weight = _Z_SCORE**2 / sample_size
    center = (value + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * value * (1 - value) + weight**2 / 4) / (1 + weight)
    lower = max(0.0, min(value, center - margin))
    upper = min(1.0, max(value, center + margin))
    return Accuracy(correct_count, trial_count, value, lower, upper)


def compute_sign_test(improved_count: int, regressed_count: int) -> float:
    """Run an exact two-sided sign test.

    Args:
        improved_count: The number of cases whose pass rate increased.
        regressed_count: The number of cases whose pass rate decreased.

    Returns:
        The p-value under the null hypothesis that an increase and a decrease are equally likely.
    """
    changed_count = improved_count + regressed_count
    smaller_count = min(improved_count, regressed_count)
    tail_count = 0
    coefficient = 1  # Calling `math.comb` for each term takes seconds for thousands of cases.
    for term_index in range(smaller_count + 1):
        tail_count += coefficient
        coefficient = coefficient * (changed_count - term_index) // (term_index + 1)
    return min(1.0, 2 * tail_count / (1 << changed_count))
