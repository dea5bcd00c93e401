"""Locates the learner's line in the traceback of an exception that a check propagated."""

import traceback
from types import TracebackType

from mcp_kit.diagnostics.tracebacks import (
    ParsedTraceback,
    summarize_exception,
    unwrap_exception_group,
)
from mcp_kit.grading.api import CheckFailedError
from mcp_kit.grading.check_loading import PACKAGE_PREFIX


def parse_exception(error: BaseException) -> ParsedTraceback | None:
    """Find the cause of an exception, and the learner's innermost frame in its traceback.

    Args:
        error: An exception raised in this process. The frames of checks are removed from its
            traceback, because they would be reported as the learner's code.

    Returns:
        The error and its location, or None if `summarize_exception` returns None.
    """
    _remove_check_frames(error, set())
    return summarize_exception(error)


def convert_to_failure(error: BaseException) -> CheckFailedError:
    """Convert an exception that a check raised to feedback.

    Args:
        error: An exception raised in this process, possibly inside an exception group.

    Returns:
        `error` itself if it is a `CheckFailedError`. Otherwise a failure that states the
        exception, the learner's line and the error hint.
    """
    error = unwrap_exception_group(error)
    if isinstance(error, CheckFailedError):
        return error
    summary = parse_exception(error)
    if not summary:
        return CheckFailedError(actual=repr(error))
    location = f"{summary.location}: {summary.source_line}".strip(": ")
    cause = f"{location}\n{summary.get_hint()}".strip()
    return CheckFailedError(actual=summary.exception_line, cause=cause)


def _remove_check_frames(error: BaseException, visited_ids: set[int]) -> None:
    if id(error) in visited_ids:
        return
    visited_ids.add(id(error))
    filtered_traceback = None
    for frame, line_number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if not str(frame.f_globals.get("__name__")).startswith(PACKAGE_PREFIX):
            # With the instruction offset -1, `traceback` takes the line from `line_number`.
            filtered_traceback = TracebackType(filtered_traceback, frame, -1, line_number)
    # `summarize_exception` requires at least one frame.
    error.__traceback__ = filtered_traceback or error.__traceback__
    if error.__cause__:
        _remove_check_frames(error.__cause__, visited_ids)
    if isinstance(error, BaseExceptionGroup):
        for nested_error in error.exceptions:
            _remove_check_frames(nested_error, visited_ids)
