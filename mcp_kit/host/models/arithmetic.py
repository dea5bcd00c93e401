"""The scripted model's plan for arithmetic. Every number that it reports is a tool result."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

from mcp_kit.host.models.arithmetic_grammar import (
    Expression,
    Operation,
    UnsupportedQuestionError,
    parse_question,
)
from mcp_kit.host.models.arithmetic_precision import PrecisionError, format_result, predict_result
from mcp_kit.host.models.plans import (
    UNSUPPORTED_QUESTION_ANSWER,
    Plan,
    PlannedCall,
    parse_number_result,
)

PARAMETER_NAMES = {"power": ("base", "exponent"), "square_root": ("number",)}
DEFAULT_PARAMETER_NAMES = ("a", "b")
MAX_EXACT_INTEGER = 2**53
PRECISION_LOSS_ANSWER = (
    "I will not answer that, because a floating-point calculator cannot compute it accurately."
)


def create_arithmetic_plan(question: re.Match[str]) -> Plan:
    """Evaluate a question with calculator tools, or decline it before making any call.

    Args:
        question: A match whose `string` is the whole question.

    Returns:
        A plan that requests independent operations together.
    """
    try:
        expressions = parse_question(question.string)
        predictions = [predict_result(expression) for expression in expressions]
    except UnsupportedQuestionError:
        return UNSUPPORTED_QUESTION_ANSWER
    except PrecisionError:
        return PRECISION_LOSS_ANSWER

    values: dict[Operation, float] = {}
    while True:
        operations = list(dict.fromkeys(_find_ready_operations(expressions, values)))
        if not operations:
            break
        results = yield [_create_call(operation, values) for operation in operations]
        for operation, result in zip(operations, results, strict=True):
            values[operation] = parse_number_result(operation.tool_name, result)

    answers = []
    for expression, prediction in zip(expressions, predictions, strict=True):
        answers.append(format_result(_get_value(expression, values), prediction))
    if len(answers) == 1:
        return f"The result is {answers[0]}."
    return f"The results are {' and '.join(answers)}."


def _find_ready_operations(
    expressions: tuple[Expression, ...], values: Mapping[Operation, float]
) -> Iterator[Operation]:
    """Yield each operation that has no value yet and whose operands all have one."""
    for expression in expressions:
        if isinstance(expression, Operation) and expression not in values:
            dependencies = list(_find_ready_operations(expression.operands, values))
            yield from dependencies or [expression]


def _get_value(expression: Expression, values: Mapping[Operation, float]) -> float:
    return float(expression) if isinstance(expression, Decimal) else values[expression]


def _create_call(operation: Operation, values: Mapping[Operation, float]) -> PlannedCall:
    names = PARAMETER_NAMES.get(operation.tool_name, DEFAULT_PARAMETER_NAMES)
    arguments = {}
    for name, operand in zip(names, operation.operands, strict=True):
        value = _get_value(operand, values)
        is_integer = value.is_integer() and abs(value) <= MAX_EXACT_INTEGER
        arguments[name] = int(value) if is_integer else value
    return PlannedCall(operation.tool_name, arguments)
