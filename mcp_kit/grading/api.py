"""The decorators, assertions and formatters with which a course writes its checks."""

import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from mcp_kit.grading.check_loading import Check, register_check
from mcp_kit.text import truncate_text

CheckFunction = TypeVar("CheckFunction", bound=Callable[..., Any])
MAX_VALUE_CHARACTERS = 200
DIFFERENCE_CONTEXT_CHARACTERS = 40
FLOAT_TOLERANCE = 1e-9


@dataclass
class CheckFailedError(Exception):
    """The feedback that a failed check raises. A report omits each empty field.

    Attributes:
        call_description: The call or request that the check made.
        expected: The expected result.
        actual: The actual result.
        cause: The probable mistake and its correction.
    """

    call_description: str = ""
    expected: str = ""
    actual: str = ""
    cause: str = ""


def check(slug: str, name: str) -> Callable[[CheckFunction], CheckFunction]:
    """Register a check that runs the learner's file as a stdio server.

    Args:
        slug: The exercise's slug.
        name: The check's title, which completes the sentence "To pass, it ...".

    Returns:
        A decorator for a function that takes a `Submission`. It raises `TypeError` for an
        async function or a generator function.
    """
    return _create_decorator(slug, name, "server")


def code_check(slug: str, name: str) -> Callable[[CheckFunction], CheckFunction]:
    """Register a check that imports the learner's file in a child process.

    The working directory of that process is a temporary directory.

    Args:
        slug: The exercise's slug.
        name: The check's title, which completes the sentence "To pass, it ...".

    Returns:
        A decorator for a function that takes the learner's module, and may be async. It raises
        `TypeError` for a generator function.
    """
    return _create_decorator(slug, name, "code")


def format_value(value: object) -> str:
    """Format a value for feedback as a Python literal, which shows its whitespace exactly.

    Args:
        value: Any value.

    Returns:
        The literal, truncated to `MAX_VALUE_CHARACTERS`.
    """
    literal = repr(value)
    if type(value) is str and '"' not in value:
        literal = f'"{literal[1:-1]}"'
    return truncate_text(literal, MAX_VALUE_CHARACTERS)


def format_difference(expected: object, actual: object) -> tuple[str, str]:
    """Format two unequal values for feedback, so that truncation does not hide their difference.

    Args:
        expected: The correct value.
        actual: The value from the submission.

    Returns:
        The `format_value` of each value. If those are equal, each literal instead starts with
        "..." and the text shortly before the first difference.
    """
    expected_literal = repr(expected)
    actual_literal = repr(actual)
    if format_value(expected) != format_value(actual) or expected_literal == actual_literal:
        return format_value(expected), format_value(actual)
    common_length = len(os.path.commonprefix([expected_literal, actual_literal]))  # noqa: RUF071
    start_index = max(0, common_length - DIFFERENCE_CONTEXT_CHARACTERS)
    return (
        truncate_text(f"...{expected_literal[start_index:]}", MAX_VALUE_CHARACTERS),
        truncate_text(f"...{actual_literal[start_index:]}", MAX_VALUE_CHARACTERS),
    )


def format_call(name: str, /, *args: object, **kwargs: object) -> str:
    """Format a function call for feedback.

    Args:
        name: The name of the function or tool.
        *args: The positional arguments.
        **kwargs: The keyword arguments.

    Returns:
        The call in Python syntax, truncated to `MAX_VALUE_CHARACTERS`.
    """
    arguments = [repr(value) for value in args]
    arguments += [f"{key}={value!r}" for key, value in kwargs.items()]
    return truncate_text(f"{name}({', '.join(arguments)})", MAX_VALUE_CHARACTERS)


def are_values_equal(actual: object, expected: object) -> bool:
    """Compare two values recursively.

    Args:
        actual: The value from the submission.
        expected: The correct value.

    Returns:
        Whether they are equal. Numbers may differ by `FLOAT_TOLERANCE`, a list equals a tuple
        with the same items, and a bool never equals a number.
    """
    if isinstance(actual, bool) or isinstance(expected, bool):
        return actual is expected
    if isinstance(actual, int | float) and isinstance(expected, int | float):
        return abs(actual - expected) <= FLOAT_TOLERANCE * max(1, abs(expected))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(
            are_values_equal(actual[key], expected[key]) for key in actual
        )
    if isinstance(actual, list | tuple) and isinstance(expected, list | tuple):
        return len(actual) == len(expected) and all(map(are_values_equal, actual, expected))
    return actual == expected


def assert_equal(call_description: str, actual: object, expected: object, cause: str = "") -> None:
    """Assert that two values are equal according to `are_values_equal`.

    Args:
        call_description: The call that produced `actual`.
        actual: The value from the submission.
        expected: The correct value.
        cause: The probable mistake.

    Raises:
        CheckFailedError: If the values differ.
    """
    if not are_values_equal(actual, expected):
        raise CheckFailedError(call_description, *format_difference(expected, actual), cause)


def _create_decorator(
    slug: str, name: str, kind: Literal["server", "code"]
) -> Callable[[CheckFunction], CheckFunction]:
    def register_function(function: CheckFunction) -> CheckFunction:
        # Calling such a function does not run its body, so the check would always pass.
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"The check {name!r} of {slug!r} must not be a generator function.")
        if kind == "server" and inspect.iscoroutinefunction(function):
            raise TypeError(f"The server check {name!r} of {slug!r} must not be async.")
        register_check(slug, Check(name, kind, function))
        return function

    return register_function
