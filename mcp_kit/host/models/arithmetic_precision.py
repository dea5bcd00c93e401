"""Predicts a floating-point calculator's rounding error, so that no answer includes it.

The predictions determine only whether to decline a question and how many digits to display. The
answer itself is a tool result.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, Decimal

from mcp_kit.host.models.arithmetic_grammar import Expression

SIGNIFICANT_DIGITS = 12
# Enough digits to add the smallest float to the largest without rounding.
_WORKING_CONTEXT = Context(prec=700)
_COMPARISON_CONTEXT = Context(prec=680)
_DISPLAY_CONTEXT = Context(prec=SIGNIFICANT_DIGITS)

_OPERATORS: dict[str, tuple[Callable[..., float], Callable[..., Decimal]]] = {
    "add": (operator.add, _WORKING_CONTEXT.add),
    "subtract": (operator.sub, _WORKING_CONTEXT.subtract),
    "multiply": (operator.mul, _WORKING_CONTEXT.multiply),
    "divide": (operator.truediv, _WORKING_CONTEXT.divide),
    "power": (math.pow, _WORKING_CONTEXT.power),
    "square_root": (math.sqrt, _WORKING_CONTEXT.sqrt),
}


class PrecisionError(ValueError):
    """Floating-point arithmetic would produce an incorrect result."""


@dataclass(frozen=True)
class Prediction:
    """The predicted result of an expression.

    Attributes:
        float_value: The result that a floating-point calculator will return.
        exact_value: The result in decimal arithmetic.
    """

    float_value: float
    exact_value: Decimal


def predict_result(expression: Expression) -> Prediction | None:
    """Evaluate an expression in floating-point and in decimal arithmetic.

    Args:
        expression: The expression that the calculator will evaluate.

    Returns:
        Both results, or None if the calculator will report an error, such as division by zero.

    Raises:
        PrecisionError: The results of `expression`, or of a subexpression, differ within
            `SIGNIFICANT_DIGITS` digits.
    """
    if isinstance(expression, Decimal):
        return _validate_prediction(float(expression), expression)
    operands = []
    for operand in expression.operands:
        prediction = predict_result(operand)
        if prediction is None:
            return None
        operands.append(prediction)
    float_operator, exact_operator = _OPERATORS[expression.tool_name]
    try:
        float_value = float_operator(*(operand.float_value for operand in operands))
    except (ArithmeticError, ValueError):
        return None
    if not math.isfinite(float_value):
        return None
    try:
        exact_value = exact_operator(*(operand.exact_value for operand in operands))
    except ArithmeticError:
        raise PrecisionError(f"{expression.tool_name} has no exact result") from None
    return _validate_prediction(float_value, exact_value)


def format_result(value: float, prediction: Prediction | None = None) -> str:
    """Format a tool's result without the digits that are rounding error.

    Args:
        value: The number that the tool returned.
        prediction: The predicted result. A `value` that differs from it is shown unchanged.

    Returns:
        The number, followed by a qualifier if it is not exact.
    """
    text = repr(value + 0.0).removesuffix(".0")  # Adding zero turns -0.0 into 0.0.
    if prediction is None or value != prediction.float_value:
        return text
    exact_value = _COMPARISON_CONTEXT.plus(prediction.exact_value)
    if Decimal(text) == exact_value:
        return text
    text = f"{value:.{SIGNIFICANT_DIGITS}g}"
    if Decimal(text) == exact_value:
        return text
    return f"{text} (rounded to {SIGNIFICANT_DIGITS} significant digits)"


def _validate_prediction(float_value: float, exact_value: Decimal) -> Prediction:
    if _DISPLAY_CONTEXT.plus(Decimal(repr(float_value))) != _DISPLAY_CONTEXT.plus(exact_value):
        raise PrecisionError(f"{float_value!r} differs from the exact result")
    return Prediction(float_value, exact_value)
