"""Assertions that the checks of several lessons share."""

import math
from collections.abc import Sequence

from mcp_types import INVALID_PARAMS

from mcp_kit.grading import CheckFailedError, RequestResult


def assert_invalid_params(response: RequestResult, cause: str) -> None:
    """Assert that a request ended in the protocol error `INVALID_PARAMS`.

    Args:
        response: The response to the request.
        cause: The probable mistake. It follows the description of a logged exception.

    Raises:
        CheckFailedError: If the response is a result, or an error with another code.
    """
    if not response.error or response.error.code != INVALID_PARAMS:
        failure = response.create_failure(f"protocol error {INVALID_PARAMS}")
        failure.cause = f"{response.crash_description}\n{cause}".strip()
        raise failure


def assert_list_is_unchanged(
    call_description: str, name: str, argument: Sequence[object], original: Sequence[object]
) -> None:
    """Assert that a call did not change a list that it received as an argument.

    Args:
        call_description: The call that received `argument`.
        name: The name of the parameter.
        argument: The list after the call.
        original: A copy of the list from before the call.

    Raises:
        CheckFailedError: If `argument` differs from `original`.
    """
    if argument != original:
        actual = "changed or reordered items"
        if len(argument) != len(original):
            actual = f"a length of {len(argument)} instead of {len(original)}"
        cause = f"The caller still needs `{name}`. Change only a copy, such as `list({name})`."
        raise CheckFailedError(call_description, f"no change to `{name}`", actual, cause)


def assert_full_precision(response: RequestResult, expected: float, key: str | None = None) -> None:
    """Assert a result to 14 significant digits, which is more than `assert_value` compares.

    Args:
        response: The response to the request.
        expected: The expected number, whose decimal expansion does not end.
        key: The field of the result that has the number, or None if the result is the number.

    Raises:
        CheckFailedError: If the request failed, or the result has fewer correct digits.
    """
    value = response.assert_success().value
    if not math.isclose(float(value if key is None else value[key]), expected, rel_tol=1e-14):
        cause = "Return every digit of the calculated number. Do not round or format it."
        raise response.create_failure(str(expected), cause)


def assert_not_rounded(response: RequestResult, expected: float) -> None:
    """Assert a result near 0, where the tolerance of `assert_value` would accept rounding.

    Args:
        response: The response to the request.
        expected: The expected number, which is not 0.

    Raises:
        CheckFailedError: If the request failed, or the relative error exceeds 1%.
    """
    value = response.assert_success().value
    if not math.isclose(float(value), expected, rel_tol=0.01):
        cause = "Return the calculated number without rounding it, even if it is very small."
        raise response.create_failure(str(expected), cause)
