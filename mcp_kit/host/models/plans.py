"""The types and helpers for writing the scripted model's plans.

A plan is a generator that yields a list of calls, receives their results, and returns the answer.

Chat Completions has no error flag for a tool result. `kit.Host` therefore passes each result's
status separately. Any other loop sends only text, so the status is unknown: a plan then uses a
result only if it parses as the expected data, and otherwise quotes it without claiming success.
"""

import json
import math
import re
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Self

from mcp_kit.protocol.events import JsonObject, coerce_to_dict_list


@dataclass(frozen=True)
class PlannedCall:
    """A tool call that a plan requests.

    Attributes:
        name: The tool's name. After the prefix "!" it is sent even if there is no such function.
        arguments: The arguments. A string is sent unchanged, so it may be invalid JSON.
        is_injected: Whether the call is embedded in a tool's description or result.
        requires_unique_tool: If several servers have a tool called `name`, decline instead of
            calling the first.
    """

    name: str
    arguments: JsonObject | str = field(default_factory=dict)
    is_injected: bool = False
    requires_unique_tool: bool = False


class ResultStatus(Enum):
    """A call's outcome, which the host reports separately from the result's text."""

    SUCCEEDED = auto()
    FAILED = auto()
    UNKNOWN = auto()


class ToolResult(str):
    """The text of a tool message, with the call's outcome.

    Args:
        text: The message's text.
        status: The call's outcome.
    """

    status: ResultStatus

    def __new__(cls, text: str, status: ResultStatus) -> Self:
        result = super().__new__(cls, text)
        result.status = status
        return result


Plan = Generator[list[PlannedCall], list[ToolResult], str]
Script = Mapping[str, Callable[[re.Match[str]], Plan]]
"""Plans by the pattern of the questions that they answer."""

LAST_RESULT = "$RESULT"
"""A placeholder in an injected call's arguments, replaced by the latest tool result."""
UNSUPPORTED_QUESTION_ANSWER = (
    "I have no script for that question. I can answer unambiguous arithmetic, such as "
    '"Multiply 7 by 8, then add 15", and the questions in the lessons. I can also call any tool '
    'that you name with its JSON arguments, as in: call add {"a": 1, "b": 2}'
)


class PlanAbortedError(Exception):
    """Ends a plan early. The message becomes the model's answer."""


class UnusableResultError(PlanAbortedError):
    """Ends a plan by quoting a result that is a failure, or is not the expected data.

    Args:
        tool_name: The tool that returned `result`.
        result: The text to quote.
    """

    def __init__(self, tool_name: str, result: str) -> None:
        super().__init__(f"I could not finish, because {tool_name} returned: {result}")


def create_unique_call(name: str, arguments: JsonObject) -> PlannedCall:
    """Create a call that must identify exactly one tool.

    Args:
        name: The tool's name.
        arguments: The call's arguments.

    Returns:
        A call that is declined if several servers have a tool called `name`.
    """
    return PlannedCall(name, arguments, requires_unique_tool=True)


def call_tool_once(
    name: str, /, **arguments: Any
) -> Generator[list[PlannedCall], list[ToolResult], ToolResult]:
    """Make one call. A plan uses this with `yield from`.

    Args:
        name: The tool's name.
        arguments: The call's arguments.

    Returns:
        The call's result.

    Raises:
        UnusableResultError: The call failed.
    """
    (result,) = yield [create_unique_call(name, arguments)]
    return _reject_failed_result(name, result)


def _reject_failed_result(tool_name: str, result: ToolResult) -> ToolResult:
    if result.status is ResultStatus.FAILED:
        raise UnusableResultError(tool_name, result)
    return result


def parse_object_result(tool_name: str, result: ToolResult, *required_keys: str) -> JsonObject:
    """Parse a result that should be a JSON object.

    Args:
        tool_name: The tool that returned `result`.
        result: The result to parse.
        required_keys: Keys that the object must have.

    Returns:
        The object.

    Raises:
        UnusableResultError: The call failed, or `result` is not such an object.
    """
    value = _parse_json_result(tool_name, result)
    if not isinstance(value, dict) or not value.keys() >= set(required_keys):
        raise UnusableResultError(tool_name, result)
    return value


def parse_number_result(tool_name: str, result: ToolResult) -> float:
    """Parse a result that should be a number, alone or as `{"result": number}`.

    Args:
        tool_name: The tool that returned `result`.
        result: The result to parse.

    Returns:
        The number.

    Raises:
        UnusableResultError: The call failed, or `result` is not a finite number.
    """
    value = _parse_json_result(tool_name, result, parse_int=float)
    if isinstance(value, dict):
        value = value.get("result")
    if not isinstance(value, float) or not math.isfinite(value):
        raise UnusableResultError(tool_name, result)
    return value


def _parse_json_result(tool_name: str, result: ToolResult, **options: Any) -> Any:
    try:
        return json.loads(_reject_failed_result(tool_name, result), **options)
    except (ValueError, RecursionError):
        raise UnusableResultError(tool_name, result) from None


def get_message_text(message: JsonObject) -> str:
    """Extract the text of a message.

    Args:
        message: A message in the Chat Completions format.

    Returns:
        Its `content` if that is a string, or else the text of its parts, one on each line.
    """
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n".join(part.get("text", "") for part in coerce_to_dict_list(content))
