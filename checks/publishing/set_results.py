"""Assertions for a submission's function that takes JSON data and returns a set."""

import json
from collections.abc import Callable, Sequence, Set

from mcp_kit.grading import CheckFailedError, assert_equal, format_value


def assert_returned_set(
    call_description: str,
    function: Callable[..., object],
    arguments: Sequence[object],
    expected: Set[object],
    cause: str,
) -> Set[object]:
    """Call `function`, and assert its result and that it does not modify `arguments`.

    Args:
        call_description: The call, as the feedback shows it.
        function: The submission's function.
        arguments: Its positional arguments, which are JSON data.
        expected: The expected set. The feedback lists its items in order.
        cause: The probable mistake if the sets differ.

    Returns:
        The set that `function` returned.

    Raises:
        CheckFailedError: If the result differs from `expected`, or an argument was modified.
    """
    argument_copies = json.loads(json.dumps(arguments))
    actual = function(*argument_copies)
    if not isinstance(actual, set | frozenset):
        raise CheckFailedError(call_description, "a set", format_value(actual), "Return a set.")
    if actual != expected:
        assert_equal(call_description, sorted(actual, key=repr), sorted(expected, key=repr), cause)
    if argument_copies != list(arguments):
        raise CheckFailedError(call_description, cause="Do not modify the arguments.")
    return actual


def assert_result_is_retained(
    function_name: str, result: Set[object], expected: Set[object]
) -> None:
    """Assert that a later call of `function_name` has not changed its earlier `result`."""
    if result != expected:
        cause = "A later call changed the result of an earlier call. Create a new set in each call."
        raise CheckFailedError(f"{function_name}, called twice", cause=cause)
