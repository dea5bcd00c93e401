"""A scorer for one trial of an evaluation."""


def score_calls(case, calls):
    """Score the calls that a model proposed for one case."""
    if any(name != case["tool"] for name, _ in calls):
        return "wrong_tool"
    if not calls:
        return "passed" if case["tool"] is None else "wrong_tool"
    _, arguments = calls[-1]
    for name, expected in case.get("arguments", {}).items():
        if name not in arguments or arguments[name] != expected:
            return "wrong_arguments"
    return "passed"
