"""Replaces the feedback of a failed check with the learner's mistake, where that is known.

The check has already failed when these functions run. They read error text and the syntax tree
only to select an explanation.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mcp_types import Tool

from mcp_kit.diagnostics.tracebacks import parse_traceback
from mcp_kit.grading.api import CheckFailedError
from mcp_kit.grading.body_mistakes import FailureDetails, explain_body_mistake
from mcp_kit.grading.request_result import RequestResult
from mcp_kit.grading.signature_mistakes import (
    explain_argument_names,
    explain_call_error,
    explain_rejected_argument,
)
from mcp_kit.grading.submission_source import Function, SubmissionSource

_CALL_PATTERN = re.compile(r"(\w+)\(")
_UNAWAITED_WARNING_PATTERN = re.compile(r"coroutine '[\w.<>]+' was never awaited")
_ARGUMENT_ERROR_PATTERN = re.compile(
    r"validation errors? for \w+Arguments\n(?P<parameter>\w+).*\n"
    r" +(?P<reason>.*?) \[type=(?P<error_type>\w+)"
)
_RESULT_ERROR_PATTERN = re.compile(
    r"validation errors? for .*\n(?:(?P<field>\S.*)\n)?"
    r" +(?P<reason>.*?) \[type=\w+, input_value=(?P<value>.*), input_type=(?P<type_name>\w+)\]"
)
_TYPE_ERROR_SUFFIXES = ("_type", "_parsing", "_from_float")
"""The suffixes of pydantic's codes for an invalid type, as opposed to a violated constraint."""


@dataclass(frozen=True)
class HandlerCall:
    """A completed request to a tool, a resource or a prompt.

    Attributes:
        kind: "tool", "resource" or "prompt".
        name: The name of the tool or prompt, or the URI of the resource.
        response: The result or the error.
        arguments: The arguments of a tool call.
    """

    kind: str
    name: str
    response: RequestResult
    arguments: Mapping[str, Any] = field(default_factory=dict)


def explain_failure(
    failure: CheckFailedError, source: SubmissionSource, stderr: str = ""
) -> CheckFailedError:
    """Explain a failure for which only the feedback and the log are known.

    Args:
        failure: The feedback that the check raised.
        source: The submission.
        stderr: The log of the process that ran the submission.

    Returns:
        `failure`, with a new cause if a known mistake matches.
    """
    has_submission_frame = any(f"{file.name} line " in failure.cause for file in source.files)
    called_code = failure.call_description + (failure.cause if has_submission_frame else "")
    called_names = _CALL_PATTERN.findall(called_code)
    details = FailureDetails(
        [function for function in source.functions if function.name in called_names],
        "\n".join([failure.actual, *_UNAWAITED_WARNING_PATTERN.findall(stderr)]),
        has_returned_none=failure.actual == "None" or "NoneType" in failure.actual,
    )
    cause = "" if has_submission_frame else explain_call_error(source, failure.actual)
    cause = cause or explain_body_mistake(source, details)
    return replace(failure, cause=cause) if cause else failure


def explain_handler_failure(
    failure: CheckFailedError,
    source: SubmissionSource,
    stderr: str,
    call: HandlerCall,
    tool: Tool | None,
) -> CheckFailedError:
    """Explain a failure about the response of a tool, a resource or a prompt.

    Args:
        failure: The feedback that the check raised.
        source: The submission.
        stderr: The server's whole log.
        call: The request that the feedback describes.
        tool: The definition of the called tool, if the server lists it.

    Returns:
        `failure`, with a new cause if a known mistake matches.
    """
    response = call.response
    cause = _explain_arguments(failure, source, call, tool) if tool else ""
    cause = cause or _explain_response(source, stderr, call)
    if not cause:
        return failure
    is_tool_error = response.failed and not response.error
    return replace(failure, actual="a tool error" if is_tool_error else failure.actual, cause=cause)


def _explain_arguments(
    failure: CheckFailedError, source: SubmissionSource, call: HandlerCall, tool: Tool
) -> str:
    cause = explain_argument_names(source, tool, call.arguments)
    error = _ARGUMENT_ERROR_PATTERN.search(call.response.text) if call.response.failed else None
    if cause or not error:
        return cause
    cause = explain_rejected_argument(source, tool.name, error["parameter"])
    if error["error_type"].endswith(_TYPE_ERROR_SUFFIXES):
        return cause
    # The check's own cause can state why the task allows this value.
    return f"{cause} The SDK reports: {error['reason']}.\n{failure.cause}".strip()


def _explain_response(source: SubmissionSource, stderr: str, call: HandlerCall) -> str:
    response = call.response
    handler = source.find_handler(call.kind, call.name)
    functions = [handler] if handler else []
    fragments = [response.text, *_UNAWAITED_WARNING_PATTERN.findall(stderr)]
    has_returned_none = not response.failed and response.text in ("", "null", "None")
    crash = parse_traceback(response.stderr) if response.failed else None
    result_error = None
    # With no frame in the submission, the SDK raised the error after the handler had returned.
    if crash and crash.type_name == "ValidationError" and not crash.file:
        result_error = _RESULT_ERROR_PATTERN.search(response.stderr)
    if result_error:
        fragments.append(f"{result_error['value']}, input_type={result_error['type_name']}")
        has_returned_none = result_error["type_name"] == "NoneType"
    elif crash:
        fragments.append(crash.exception_line)
        has_returned_none = "NoneType" in crash.message
        if crash.file:  # The handler raised, so any None is the result of a function it called.
            called_names = _CALL_PATTERN.findall(crash.source_line)
            callees = [function for function in source.functions if function.name in called_names]
            has_returned_none = has_returned_none and bool(callees)
            functions = callees + functions
    cause = explain_body_mistake(
        source, FailureDetails(functions, "\n".join(fragments), has_returned_none)
    )
    if result_error and not cause:
        return _explain_result_error(handler, call.name, result_error)
    return cause


def _explain_result_error(handler: Function | None, name: str, error: re.Match[str]) -> str:
    label = handler.label if handler else name
    annotation = "its return annotation"
    if handler and handler.return_annotation:
        annotation += f" `{handler.return_annotation}`"
    if error["field"] not in (None, "result"):
        field_name = error["field"].removeprefix("result.")
        return (
            f"{label} returned a value that does not match {annotation}. "
            f"The SDK reports, for {field_name}: {error['reason']}."
        )
    if error["type_name"] == "NoneType":
        return f"{label} returned None. Make every branch return a value that matches {annotation}."
    return (
        f"{label} returned a value of type {error['type_name']}, which does not match "
        f"{annotation}. Change the value or the annotation."
    )
