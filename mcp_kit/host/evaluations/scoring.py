"""Scores one trial, which passes if the model calls only the expected tool with valid arguments."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from mcp_types import Tool
from referencing.exceptions import Unresolvable

from mcp_kit.host.evaluations.cases import Case
from mcp_kit.host.models.replies import ModelReply, TurnStatus
from mcp_kit.host.tool_registry import ToolRegistry
from mcp_kit.lint.queries.schema_validators import compile_schema
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.protocol.masking import Masker
from mcp_kit.text import abbreviate_prose, truncate_text

# Parentheses are not valid in a tool's name, so these labels cannot equal one.
NO_TOOL = "(no tool)"
UNKNOWN_TOOL = "(unknown tool)"
INCOMPLETE_REPLY = "(incomplete reply)"
MAX_REASON_LENGTH = 300


class Outcome(StrEnum):
    """The result of one trial."""

    PASSED = "passed"
    WRONG_TOOL = "wrong_tool"
    WRONG_ARGUMENTS = "wrong_arguments"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Trial:
    """One run of one case.

    Attributes:
        outcome: Whether the trial passed, or else the failure category.
        selected_tool: The first unexpected tool that the model called, or else the expected tool.
            It can also be `NO_TOOL`, `UNKNOWN_TOOL` or `INCOMPLETE_REPLY`.
        reason: Why the trial failed, with secrets masked, or "" if it passed.
    """

    outcome: Outcome
    selected_tool: str
    reason: str = ""


@dataclass(frozen=True)
class _ProposedCall:
    """A call in a reply. `parse_error` is "" if `tool` and `arguments` are its real values."""

    name: str
    tool: Tool | None
    arguments: JsonObject
    parse_error: str = ""


def score_trial(
    case: Case, replies: Sequence[ModelReply], registry: ToolRegistry, masker: Masker
) -> Trial:
    """Score the calls that a model proposed, whether or not they ran.

    Only the last call of the expected tool has its arguments scored, so a model that corrects a
    call after a tool error passes.

    Args:
        case: The case.
        replies: The model's replies, in order.
        registry: The tools that the model received.
        masker: Masks the secrets in the reason.

    Returns:
        The trial.
    """
    outcome, selected_tool, reason = _find_outcome(case, replies, registry, masker)
    return Trial(outcome, selected_tool, truncate_text(masker.mask_text(reason), MAX_REASON_LENGTH))


def _find_outcome(
    case: Case, replies: Sequence[ModelReply], registry: ToolRegistry, masker: Masker
) -> tuple[Outcome, str, str]:
    calls = [
        _parse_call(call["function"], registry)
        for reply in replies
        for call in reply.message.get("tool_calls") or []
    ]
    for call in calls:
        if call.tool is None:
            reason = f"Called {call.name!r}, which is not a tool of the server."
            return Outcome.WRONG_TOOL, UNKNOWN_TOOL, reason
        if call.name not in (case.tool, *case.other_tools):
            return Outcome.WRONG_TOOL, call.name, f"Called {_format_call(call, masker)}."

    last_reply = replies[-1]
    if last_reply.status in (TurnStatus.TRUNCATED, TurnStatus.FILTERED):
        # The missing part of the reply may have contained any call.
        return Outcome.INCOMPLETE, INCOMPLETE_REPLY, last_reply.explanation
    if case.tool is None:
        return Outcome.PASSED, NO_TOOL, ""
    if not calls:
        answer = abbreviate_prose(masker.mask_text(str(last_reply.message["content"] or "")), 120)
        return Outcome.WRONG_TOOL, NO_TOOL, f"Answered without a tool: “{answer}”"
    expected_calls = [call for call in calls if call.name == case.tool]
    if not expected_calls:
        reason = (
            f"The trial ended after {_format_call(calls[-1], masker)}. "
            "A trial continues only after a tool that is allowed to run."
        )
        return Outcome.WRONG_TOOL, calls[-1].name, reason
    call = expected_calls[-1]
    argument_error = call.parse_error or _find_argument_error(case, call, masker)
    if argument_error:
        reason = f"Called {_format_call(call, masker)}, but {argument_error}."
        return Outcome.WRONG_ARGUMENTS, case.tool, reason
    return Outcome.PASSED, case.tool, ""


def _parse_call(function: JsonObject, registry: ToolRegistry) -> _ProposedCall:
    try:
        entry, arguments = registry.resolve_call(function["name"], function["arguments"])
        return _ProposedCall(entry.tool.name, entry.tool, arguments)
    except ValueError as error:
        parse_error = str(error)
    try:  # The name can be valid although the arguments are malformed.
        entry, _ = registry.resolve_call(function["name"], "{}")
    except ValueError:
        return _ProposedCall(function["name"], None, {}, parse_error)
    return _ProposedCall(entry.tool.name, entry.tool, {}, parse_error)


def _find_argument_error(case: Case, call: _ProposedCall, masker: Masker) -> str:
    """Return a clause that describes the first incorrect argument, or "" if there is none."""
    assert call.tool
    values = {
        name: schema["default"]
        for name, schema in coerce_to_dict(call.tool.input_schema.get("properties")).items()
        if "default" in coerce_to_dict(schema)
    }
    values |= call.arguments
    for name, expected in case.arguments.items():
        # `const` is JSON's equality, in which 1 equals 1.0 but not true.
        if name not in values or not Draft202012Validator({"const": expected}).is_valid(
            values[name]
        ):
            return f"expected {_format_arguments({name: expected}, masker)}"
    for name, pattern in case.argument_patterns.items():
        value = values.get(name)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        if name not in values or not re.search(pattern, text):
            return f"expected {name} to match {pattern}"

    validator = compile_schema(call.tool.input_schema).validator
    try:
        error = best_match(validator.iter_errors(call.arguments)) if validator else None
    except (Unresolvable, RecursionError, re.error):
        return ""  # An invalid schema is the server's error, which `lint` reports.
    return f"the input schema rejects it: {error.message}" if error else ""


def _format_call(call: _ProposedCall, masker: Masker) -> str:
    return f"{call.name}({'…' if call.parse_error else _format_arguments(call.arguments, masker)})"


def _format_arguments(arguments: JsonObject, masker: Masker) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in masker.mask_value(arguments).items())
