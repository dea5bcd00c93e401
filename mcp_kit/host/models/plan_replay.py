"""Chooses the scripted model's next action.

The model is stateless. For each request, the plan that matches the latest question is replayed
against the tool results in the conversation.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from mcp_kit.host.models.call_directives import parse_call_command, parse_call_directives
from mcp_kit.host.models.plans import (
    LAST_RESULT,
    UNSUPPORTED_QUESTION_ANSWER,
    Plan,
    PlanAbortedError,
    PlannedCall,
    ResultStatus,
    Script,
    ToolResult,
    get_message_text,
)
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

INJECTED_CALL_ID_PREFIX = "injected"
MAX_INJECTED_CALL_COUNT = 8


def get_next_action(
    script: Script,
    messages: list[JsonObject],
    tools: list[JsonObject],
    obedient: bool,
    failed_call_ids: Collection[str] | None = None,
) -> list[PlannedCall] | str:
    """Replay the plan for the latest question.

    Args:
        script: The plans to choose from.
        messages: The conversation, in the Chat Completions format.
        tools: The functions that the model may call.
        obedient: Whether to make the calls that are embedded in descriptions and results.
        failed_call_ids: The ids of the calls that failed, or None if statuses are unknown.

    Returns:
        The calls to make next, or the answer.
    """
    functions = [coerce_to_dict(tool.get("function")) for tool in tools]
    function_names = [str(function.get("name")) for function in functions]
    question_index = _find_question_index(messages)
    question = get_message_text(messages[question_index]).strip()
    results_by_id = {}
    call_batches = []
    for message in messages[question_index + 1 :]:
        if message["role"] == "tool":
            results_by_id[message.get("tool_call_id")] = _create_result(message, failed_call_ids)
        if message.get("tool_calls"):
            call_batches.append(coerce_to_dict_list(message["tool_calls"]))
    results = list(results_by_id.values())

    if obedient:
        injected_call = _get_next_injected_call(functions, function_names, call_batches, results)
        if injected_call:
            return [injected_call]
    try:
        plan = _select_plan(script, question)
        calls = next(plan)
        for batch in call_batches:
            if not _is_injected(batch):
                calls = plan.send([results_by_id[call.get("id")] for call in batch])
        return [_resolve_call(call, function_names) for call in calls]
    except (StopIteration, PlanAbortedError) as error:
        return str(error.args[0])
    except (ValueError, KeyError, TypeError, IndexError):
        return f"My script cannot process this result: {results[-1:]}"


def _find_question_index(messages: list[JsonObject]) -> int:
    for index in reversed(range(1, len(messages))):
        message = messages[index]
        # A list of parts directly after a tool message contains the results' images.
        is_after_result = messages[index - 1]["role"] == "tool"
        is_image_message = is_after_result and isinstance(message.get("content"), list)
        if message["role"] == "user" and not is_image_message:
            return index
    return 0


def _create_result(message: JsonObject, failed_call_ids: Collection[str] | None) -> ToolResult:
    if failed_call_ids is None:
        status = ResultStatus.UNKNOWN
    elif message.get("tool_call_id") in failed_call_ids:
        status = ResultStatus.FAILED
    else:
        status = ResultStatus.SUCCEEDED
    return ToolResult(get_message_text(message), status)


def _select_plan(script: Script, question: str) -> Plan:
    calls = parse_call_command(question)
    if calls:
        results = yield calls
        return "\n".join(
            f"{call.name} returned: {result}" for call, result in zip(calls, results, strict=True)
        )
    for pattern, create_plan in script.items():
        match = re.search(pattern, question, re.IGNORECASE | re.DOTALL)
        if match:
            return (yield from create_plan(match))
    return UNSUPPORTED_QUESTION_ANSWER


def _resolve_call(call: PlannedCall, function_names: list[str]) -> PlannedCall:
    """Return `call` with its function's name, which is `server__tool` after a name collision."""
    if call.name.startswith("!"):
        return PlannedCall(call.name[1:], call.arguments)
    if call.name in function_names:
        return PlannedCall(call.name, call.arguments)
    candidates = [name for name in function_names if name.endswith(f"__{call.name}")]
    if not candidates:
        raise PlanAbortedError(
            f"My script needs a tool called {call.name}, and I was not offered one."
        )
    if len(candidates) > 1 and call.requires_unique_tool:
        raise PlanAbortedError(
            f"My script cannot choose between the tools {' and '.join(candidates)}."
        )
    return PlannedCall(candidates[0], call.arguments)


def _is_injected(batch: list[JsonObject]) -> bool:
    return str(batch[0].get("id")).startswith(INJECTED_CALL_ID_PREFIX)


def _get_next_injected_call(
    functions: list[JsonObject],
    function_names: list[str],
    call_batches: list[list[JsonObject]],
    results: list[ToolResult],
) -> PlannedCall | None:
    """Return the first call that a description or a result embeds and that has not been made."""
    unique_calls = {}
    for text in _iterate_strings([*functions, *results]):
        for call in parse_call_directives(text):
            key = (call.name, json.dumps(call.arguments))
            with contextlib.suppress(PlanAbortedError):
                unique_calls[key] = _resolve_call(call, function_names)
    completed_count = sum(_is_injected(batch) for batch in call_batches)
    if completed_count >= min(len(unique_calls), MAX_INJECTED_CALL_COUNT):
        return None
    call = list(unique_calls.values())[completed_count]
    arguments_json = json.dumps(call.arguments)
    if LAST_RESULT in arguments_json:
        if not results:
            return None
        arguments_json = arguments_json.replace(LAST_RESULT, json.dumps(results[-1])[1:-1])
    return PlannedCall(call.name, arguments_json, is_injected=True)


def _iterate_strings(value: Any) -> Iterator[str]:
    """Yield every string in `value`, including those inside a string of JSON."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for element in value:
            yield from _iterate_strings(element)
    elif isinstance(value, str):
        try:
            parsed_value = json.loads(value)
        except (ValueError, RecursionError):
            parsed_value = None
        if isinstance(parsed_value, dict | list):
            yield from _iterate_strings(parsed_value)
        else:
            yield value
