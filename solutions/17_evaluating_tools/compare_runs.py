"""A paired comparison of two evaluations."""


def compare_runs(before, after):
    """Find the questions whose pass rate changed between two evaluations."""
    if before.keys() != after.keys():
        raise ValueError("Both evaluations must have the same questions.")
    improved = []
    regressed = []
    for question in sorted(before):
        old_rate = sum(before[question]) / len(before[question])
        new_rate = sum(after[question]) / len(after[question])
        if new_rate > old_rate:
            improved.append(question)
        elif new_rate < old_rate:
            regressed.append(question)
    return improved, regressed
