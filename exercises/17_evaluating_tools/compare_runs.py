"""Repair `compare_runs(before, after)`. It reports changes that did not happen, and misses others.

Each argument is a dictionary that maps a question's text to a list of bools, one for each trial.
`True` means that the trial passed. A question's pass rate is the fraction of its trials that
passed. The two dictionaries can have their keys in different orders, and the lists can have
different lengths.

- Return a pair of lists, `(improved, regressed)`. `improved` holds the questions whose pass rate
  increased, and `regressed` holds the questions whose pass rate decreased. A change of any size
  counts.
- Sort both returned lists with `sorted`.
- If a question is in only one of the two dictionaries, raise `ValueError`.
- Do not modify `before` or `after`.

You can assume that each list of bools has 1 to 100,000 items.

To check your answer, run its notebook cell, or call kit.check("compare_runs").
"""


def compare_runs(before, after):
    """Find the questions whose pass rate changed between two evaluations."""
    improved = []
    regressed = []
    for (question, old_results), new_results in zip(before.items(), after.values(), strict=False):
        if new_results > old_results:
            improved.append(question)
        else:
            regressed.append(question)
    return improved, regressed
