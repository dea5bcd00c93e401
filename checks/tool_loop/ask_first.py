"""Checks of ask_first, which give the learner's code a scripted `approve` function."""

import copy
import json
import threading
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from mcp_types import CallToolResult, TextContent
from openai.types.chat import ChatCompletionMessageFunctionToolCall

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict_list,
    create_random,
    format_value,
    get_message_text,
    truncate_text,
)

from ..edge_values import (
    generate_arguments,
    generate_line,
    generate_long_text,
    generate_text,
)
from ..random_words import generate_words
from ..recording_server import create_result, create_text_result
from .mock_chat_api import create_tool_call
from .proposed_calls import (
    MANY_ITEMS_COUNT,
    SAME_TOOL_CALLS,
    TOOL_ERROR_CALL,
    ProposedCall,
    assert_calls_equal,
    assert_no_other_result,
    assert_prefix,
    create_server,
    propose_renewal,
)

# A model can call a tool that the server does not list. That call needs approval too.
UNLISTED_TOOL_NAME = "Admin.delete-all"


@dataclass
class ApprovalRun:
    """The inputs and effects of one call of the learner's `run_calls`."""

    description: str
    calls: list[ProposedCall]
    calls_by_id: dict[str, ProposedCall] = field(default_factory=dict)
    approval_requests: list[tuple[str, object]] = field(default_factory=list)
    received_calls: list[tuple[str, JsonObject]] = field(default_factory=list)
    messages: Any = None


async def run_with_approval(
    submission_module: ModuleType, calls: list[ProposedCall]
) -> ApprovalRun:
    """Call `run_calls` with an `approve` function that returns each call's `is_approved`."""
    labels = [f"{call.name} {'approved' if call.is_approved else 'refused'}" for call in calls]
    description = truncate_text(f"run_calls, with {', '.join(labels) or 'no calls'}", 200)
    run = ApprovalRun(description, calls)
    generator = create_random("ask_first ids")
    tool_calls = []
    for call in calls:
        tool_call = create_tool_call(generator, call.name, call.arguments)
        tool_calls.append(ChatCompletionMessageFunctionToolCall.model_validate(tool_call))
        run.calls_by_id[tool_call["id"]] = call
    pending_calls = list(calls)
    lock = threading.Lock()  # An answer may call `approve` from several threads.

    def approve_call(name: str, arguments: JsonObject) -> bool:
        run.approval_requests.append((name, copy.deepcopy(arguments)))
        with lock:
            for index, call in enumerate(pending_calls):
                if call.name == name and json.loads(call.arguments) == arguments:
                    return pending_calls.pop(index).is_approved
        return False

    server = create_server(calls)
    server.tools = [tool for tool in server.tools if tool.name != UNLISTED_TOOL_NAME]
    run.received_calls = server.calls
    async with server.create_client() as client:
        run.messages = await submission_module.run_calls(client, tool_calls, approve_call)
    return run


def generate_approval_turns() -> list[list[ProposedCall]]:
    """Generate turns in which each kind of call is approved, refused and approved again."""
    generator = create_random("ask_first")
    atlas = propose_renewal("Atlas")
    refused_atlas = propose_renewal("Atlas", False)
    arguments = json.dumps(generate_arguments(generator) | {"text": generate_line(generator) * 30})
    # An answer may insert a description of a non-text block, so this result has only text blocks.
    long_result = create_text_result(generate_long_text(generator) * 5)
    long_result.content.append(TextContent(text=" "))
    varied_calls = [
        TOOL_ERROR_CALL,
        ProposedCall("get_item", long_result, arguments),
        ProposedCall(UNLISTED_TOOL_NAME, create_text_result(generate_text(generator), True)),
        ProposedCall("read_status", create_result(["Refused by the branch."]), arguments),
        ProposedCall("list_holds", CallToolResult(content=[])),
    ]
    refused_calls = [replace(call, is_approved=False) for call in varied_calls]
    many_calls = [
        propose_renewal(book, index % 8 == 5)
        for index, book in enumerate(generate_words(generator, MANY_ITEMS_COUNT))
    ]
    return [
        [atlas, propose_renewal("Cookbook", False), propose_renewal("Dictionary")],
        [refused_atlas, refused_atlas],
        [atlas, atlas, refused_atlas, atlas],
        [],
        [TOOL_ERROR_CALL],
        SAME_TOOL_CALLS,
        [replace(SAME_TOOL_CALLS[0], is_approved=False), *SAME_TOOL_CALLS[1:]],
        [*varied_calls, *refused_calls[::-1], *varied_calls],
        many_calls,
    ]


_runs_by_module: WeakKeyDictionary[ModuleType, list[ApprovalRun]] = WeakKeyDictionary()


async def iterate_runs(submission_module: ModuleType) -> AsyncIterator[ApprovalRun]:
    """Yield the run of each generated turn. The checks share the runs of one module."""
    runs = _runs_by_module.setdefault(submission_module, [])
    for index, calls in enumerate(generate_approval_turns()):
        if index == len(runs):
            runs.append(await run_with_approval(submission_module, calls))
        yield runs[index]


@code_check("ask_first", "requests approval once for each call")
async def check_approval_requests(submission_module: ModuleType) -> None:
    cause = (
        "Call `approve` once for each call, with its name and its parsed arguments, even for a "
        "repeated call, a read-only or unlisted tool, or empty arguments. "
        "Continue with the next call after a refusal."
    )
    async for run in iterate_runs(submission_module):
        description = f"{run.description}, at approve"
        assert_calls_equal(description, run.approval_requests, run.calls, cause)


@code_check("ask_first", "runs only the approved calls")
async def check_only_approved_calls_run(submission_module: ModuleType) -> None:
    cause = (
        "A call cannot be undone. Call `approve` first, and run the call once, unchanged, "
        "if it returns True. Each decision applies to one call."
    )
    async for run in iterate_runs(submission_module):
        approved_calls = [call for call in run.calls if call.is_approved]
        description = f"{run.description}, at the server"
        assert_calls_equal(description, run.received_calls, approved_calls, cause)


@code_check("ask_first", "returns a tool message for every call, approved or refused")
async def check_every_call_has_message(submission_module: ModuleType) -> None:
    async for run in iterate_runs(submission_module):
        returned_value = list(run.messages) if isinstance(run.messages, tuple) else run.messages
        messages = coerce_to_dict_list(returned_value)
        if messages != returned_value:
            cause = "Return a list that contains only messages, even if there are no calls."
            raise CheckFailedError(run.description, "a list", format_value(run.messages), cause)
        actual = [(message.get("role"), message.get("tool_call_id")) for message in messages]
        expected = [("tool", call_id) for call_id in run.calls_by_id]
        cause = (
            'The API rejects the next request unless each call has one "tool" message '
            "with that call's id. A refused call needs one too."
        )
        assert_equal(run.description, sorted(actual, key=str), sorted(expected), cause)
        for call, message in match_messages(run, messages):
            assert_decision_is_reported(run, call, message)


def match_messages(
    run: ApprovalRun, messages: list[JsonObject]
) -> list[tuple[ProposedCall, JsonObject]]:
    """Pair each message with a call that equals the one that its `tool_call_id` identifies.

    `approve` cannot distinguish equal calls, so any of them can be the one that it refuses.
    """
    pending_calls = list(run.calls)
    pairs = []
    for message in messages:
        referenced_call = run.calls_by_id[message["tool_call_id"]]
        text = get_message_text(message)
        has_result = bool(referenced_call.texts) and referenced_call.texts[0] in text
        is_approved = has_result or not text.startswith("Refused")
        call = replace(referenced_call, is_approved=is_approved)
        if call not in pending_calls:
            call = replace(referenced_call, is_approved=not is_approved)
        pending_calls.remove(call)
        pairs.append((call, message))
    return pairs


def assert_decision_is_reported(run: ApprovalRun, call: ProposedCall, message: JsonObject) -> None:
    """Assert the content of the tool message that `run_calls` returned for `call`."""
    description = f"{run.description}, the message for {call.name}"
    if not isinstance(message.get("content"), str | list):
        cause = 'The API requires "content" to be text, even for an empty result.'
        raise CheckFailedError(description, "a text", format_value(message), cause)
    text = get_message_text(message)
    expected = ("Error: " if call.is_error else "") + "\n".join(call.texts)
    if call.is_approved and expected not in text:
        cause = "Send the whole text from `run_call` for this call, unchanged."
        assert_equal(description, text, expected, cause)
    if not (call.is_approved and expected.startswith("Refused")):
        cause = "The model receives the user's decision only through this text."
        assert_prefix(description, text, "Refused", not call.is_approved, cause)
    assert_no_other_result(description, text, call, run.calls)
