"""An exact comparison of JSON values, for ids and other data that an answer only copies."""

import json

from mcp_kit.grading import CheckFailedError, assert_equal, format_value


def assert_same_json(call_description: str, actual: object, expected: object, cause: str) -> None:
    """Assert equality with no numeric tolerance, so that 7 differs from 7.0.

    Args:
        call_description: The call that produced `actual`.
        actual: The value from the submission.
        expected: The correct value.
        cause: The probable mistake.

    Raises:
        CheckFailedError: If the values differ in more than the order of their keys.
    """
    assert_equal(call_description, actual, expected, cause)
    if json.dumps(actual, sort_keys=True) != json.dumps(expected, sort_keys=True):
        raise CheckFailedError(
            call_description, format_value(expected), format_value(actual), cause
        )
