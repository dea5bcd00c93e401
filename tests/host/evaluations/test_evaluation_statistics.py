"""Confidence intervals and the sign test."""

import random

import pytest

from mcp_kit.host.evaluations.statistics import (
    compute_sign_test,
    estimate_accuracy,
    format_percentage,
)


@pytest.mark.parametrize("repeat_count", [1, 50])
def test_interval_with_identical_repeats_is_wilson_interval_of_cases(repeat_count):
    accuracy = estimate_accuracy([[index < 8] * repeat_count for index in range(10)])
    assert (accuracy.lower, accuracy.upper) == pytest.approx((0.4902, 0.9433), abs=1e-4)


@pytest.mark.parametrize("case_count", [10, 40])
@pytest.mark.parametrize(("alpha", "beta"), [(0.2, 0.05), (1, 1), (40, 10)])
def test_interval_with_simulated_cases_covers_true_accuracy(case_count, alpha, beta):
    """The pass probabilities of the cases have a beta distribution."""
    generator = random.Random(0)
    covered_count = 0
    for _ in range(1000):
        probabilities = [generator.betavariate(alpha, beta) for _ in range(case_count)]
        accuracy = estimate_accuracy(
            [generator.random() < probability for _ in range(5)] for probability in probabilities
        )
        covered_count += accuracy.lower <= alpha / (alpha + beta) <= accuracy.upper
    assert 930 <= covered_count <= 990


@pytest.mark.parametrize(
    ("improved_count", "regressed_count", "expected"),
    [(0, 0, 1), (3, 3, 1), (5, 0, 2 / 32), (1, 9, 22 / 1024), (2500, 2500, 1)],
)
def test_sign_test_matches_binomial_tail(improved_count, regressed_count, expected):
    assert compute_sign_test(improved_count, regressed_count) == expected


def test_percentage_near_bound_is_not_rounded_to_it():
    assert list(map(format_percentage, [0, 0.001, 0.999, 1])) == ["0%", "1%", "99%", "100%"]
