"""Step checks for lesson 17: evaluation cases and confusion matrices."""

import copy
from collections.abc import Callable
from typing import Any

from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    coerce_to_dict,
    create_random,
    format_call,
    format_value,
    step_check,
)

PARAMETERS_BY_TOOL = {"lookup": "key", "find": "key", "search": "text", "query": "topic"}
MIN_CASE_COUNT = 3


@step_check("17-complete-case")
def check_case_is_complete(case: object) -> None:
    fields = coerce_to_dict(case)
    assert_equal('case["tool"]', fields.get("tool"), "lookup", "`lookup` reads the orders.")
    cause = (
        "Write a dictionary that maps the parameter of `lookup` to the order number. "
        "The parameter's type is `str`."
    )
    assert_equal('case["arguments"]', fields.get("arguments"), {"key": "6630"}, cause)


@step_check("17-count-confusions")
def check_confusions_are_counted(count_wrong_selections: Callable[..., Any]) -> None:
    cell_count = create_random("confusions").randint(2, 20)
    cause = "Add the count of each cell whose selected tool differs from its expected tool."
    for matrix, expected in [
        ({"find": {"find": 4, "lookup": 2}}, 2),
        ({"find": {"find": 3}, "(no tool)": {"(no tool)": 5}}, 0),
        (
            {"add": {"subtract": cell_count, "(no tool)": 3}, "subtract": {"subtract": 1}},
            cell_count + 3,
        ),
        ({"add": {"add": 9, "subtract": 1}, "(no tool)": {"add": cell_count}}, cell_count + 1),
    ]:
        actual = count_wrong_selections(copy.deepcopy(matrix))
        assert_equal(format_call("count_wrong_selections", matrix), actual, expected, cause)


@step_check("17-write-cases")
def check_cases_are_valid(cases: object) -> None:
    if not isinstance(cases, list) or len(cases) < MIN_CASE_COUNT:
        raise CheckFailedError("my_cases", "a list of at least three cases", format_value(cases))
    for case in cases:
        defect = find_case_defect(case)
        if defect:
            raise CheckFailedError("my_cases", "a valid case", format_value(case), defect)
    if len({case["question"].strip() for case in cases}) < len(cases):
        raise CheckFailedError(cause="Give each case a different question.")
    if len({case["tool"] for case in cases if "tool" in case}) < 2:
        raise CheckFailedError(cause="Write cases for at least two different tools.")
    if all("tool" in case for case in cases):
        raise CheckFailedError(cause='Add a case with `"no_tool": True`.')


def find_case_defect(case: object) -> str:
    """Describe why a case does not satisfy the step, or return "" if it does."""
    fields = coerce_to_dict(case)
    question = fields.get("question")
    if not isinstance(question, str) or not question.strip():
        return 'A case is a dictionary with a non-empty "question".'
    if "no_tool" in fields:
        if fields["no_tool"] is not True or len(fields) != 2:
            return 'A case that expects no tool has only "question" and `"no_tool": True`.'
        return ""
    parameter = PARAMETERS_BY_TOOL.get(str(fields.get("tool")))
    if not parameter:
        return f'"tool" must be one of: {", ".join(PARAMETERS_BY_TOOL)}.'
    if fields.keys() - {"question", "tool", "arguments", "argument_patterns"}:
        return 'Use only the keys "question", "tool", and "arguments" or "argument_patterns".'
    expected = coerce_to_dict(fields.get("arguments")) | coerce_to_dict(
        fields.get("argument_patterns")
    )
    if list(expected) != [parameter] or not isinstance(expected[parameter], str):
        return f'"arguments" must map {parameter}, the parameter of {fields["tool"]}, to a string.'
    return ""
