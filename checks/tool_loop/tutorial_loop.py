"""Checks of tutorial_loop, which run the learner's loop against a mock of the model's API."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from random import Random
from types import ModuleType

import openai
from mcp import Client, MCPError
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    METHOD_NOT_FOUND,
    REQUEST_TIMEOUT,
    Annotations,
    CallToolResult,
    TextContent,
    Tool,
)
from pydantic import ValidationError

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict_list,
    create_random,
    format_value,
    get_message_text,
)

from ..edge_values import (
    MALFORMED_JSON_OBJECTS,
    generate_arguments,
    generate_long_text,
    generate_text,
)
from ..escaped_text import list_escaped_forms
from ..random_words import generate_word, generate_words
from ..recording_server import create_result, create_text_result, generate_text_lists
from .mock_chat_api import MockChatApi, create_tool_call
from .proposed_calls import (
    MANY_ITEMS_COUNT,
    PROTOCOL_ERROR_CALL,
    SAME_TOOL_CALLS,
    TOOL_ERROR_CALL,
    ProposedCall,
    assert_calls_equal,
    assert_no_other_result,
    assert_prefix,
    create_server,
    propose_renewal,
)

# These three values are stated in the task of tutorial_loop.
MAX_TURN_COUNT = 10
MAX_CALL_COUNT = 12
TURN_LIMIT_ANSWER = "Stopped with no answer."
UNDESCRIBED_TOOL_NAME = "cover"
STRICT_TOOL_NAME = "borrow"
UNKNOWN_TOOL_CALL = ProposedCall("burn_books", create_result([], is_error=True))
REJECTED_UNKNOWN_TOOL_CALL = replace(
    UNKNOWN_TOOL_CALL, invalid_cause="The server does not list this tool, so the call is an error."
)
INVALID_JSON_CAUSE = "These arguments are not valid JSON. Do not repair them or send the call."
LIMIT_CAUSE = (
    "Count the calls that you send, including failed and repeated ones, over all turns. "
    "Start from 0 in each call of `ask`, and test the count before each call."
)


def propose_invalid_call(arguments: str, cause: str = INVALID_JSON_CAUSE) -> ProposedCall:
    """Create a call whose arguments are not a JSON object."""
    return ProposedCall("loans", create_result(["No loans."]), arguments, cause)


def assert_result_is_reported(description: str, text: str, call: ProposedCall) -> None:
    """Assert the tool message of a call that `ask` must have sent."""
    if call.is_error:
        cause = 'The model does not receive `is_error`. Start each failure message with "Error".'
        assert_prefix(description, text, "Error", True, cause)
    # A successful result can itself start with "Error", and the message can start with that text.
    elif not any(text.startswith(block_text) for block_text in call.texts if block_text):
        cause = (
            "This call is valid and within the limit, and its tool succeeds. "
            'Send the call, and add "Error" only after a failure.'
        )
        assert_prefix(description, text, "Error", False, cause)
    for block_text in dict.fromkeys(call.texts):
        # An answer may send the texts as a JSON list or as a Python literal.
        if max(map(text.count, list_escaped_forms(block_text))) < call.texts.count(block_text):
            expected = f"a text with every block, including {format_value(block_text)}"
            cause = (
                "`content` is a list of blocks. Send the whole text of every block whose type is "
                "text, unchanged, for a success and for a tool error. Use the result of this call."
            )
            raise CheckFailedError(description, expected, format_value(text), cause)


async def call_ask(
    submission_module: ModuleType, description: str, api: MockChatApi, client: Client, question: str
) -> object:
    """Return the result of `ask`, and convert the usual unhandled exceptions to feedback."""
    try:
        return await submission_module.ask(api.create_client(), api.model_name, client, question)
    except openai.BadRequestError as error:
        actual = f"400, {error.response.json()['error']['message']}"
        cause = "Append the model's message, and then one tool message for each of its calls."
    except json.JSONDecodeError:
        actual = "JSONDecodeError"
        cause = "A model can write invalid JSON. Catch the exception, and send an error message."
    except ValidationError:
        actual = "ValidationError"
        cause = "`call_tool` needs its arguments as a dict. Test the type of the parsed JSON."
    except MCPError:
        actual = "MCPError"
        cause = (
            "The client raises on a protocol error. Catch `MCPError`, and send an error message."
        )
    raise CheckFailedError(description, "an answer", actual, cause)


def assert_earlier_call_is_unchanged(
    description: str, function: JsonObject, call: ProposedCall
) -> None:
    """Assert the name and the parsed arguments of a valid call in a later request."""
    arguments = function.get("arguments")
    with suppress(TypeError, ValueError):
        arguments = json.loads(function.get("arguments", ""))
    assert_equal(
        f"{description}, an earlier call",
        (function.get("name"), arguments),
        (call.name, json.loads(call.arguments)),
        "The model needs its earlier calls to interpret the results. Append its reply unchanged.",
    )


def assert_requests_are_complete(
    description: str,
    api: MockChatApi,
    question: str,
    tools: list[Tool],
    calls_by_id: dict[str, ProposedCall],
) -> None:
    """Assert that each request has the question, the earlier calls and the definitions."""
    definitions = [(tool.name, tool.description, tool.input_schema) for tool in tools]
    definitions.sort(key=itemgetter(0))
    previous_calls: list[JsonObject] = []
    for index, request in enumerate(api.requests):
        request_description = f"{description}, request {index + 1} to the model"
        assert_equal(
            request_description, request["model"], api.model_name, "Send `model` unchanged."
        )
        messages = request["messages"]
        if not any(question in get_message_text(message) for message in messages):
            cause = "The API is stateless. Send the question, unchanged, in every request."
            raise CheckFailedError(request_description, "the question", "no such text", cause)
        calls = [call for item in messages for call in coerce_to_dict_list(item.get("tool_calls"))]
        assert_equal(
            f"{request_description}, the ids of the earlier calls",
            sorted(call["id"] for call in calls),
            sorted(call["id"] for call in previous_calls),
            "The API is stateless. Send this whole conversation, and no other, in each request.",
        )
        valid_calls = [call for call in calls if not calls_by_id[call["id"]].invalid_cause]
        if index == len(api.requests) - 1:
            for call in valid_calls:
                assert_earlier_call_is_unchanged(
                    request_description, call["function"], calls_by_id[call["id"]]
                )
        # An answer may omit the tools when it will send no further call.
        if len(valid_calls) < MAX_CALL_COUNT and index < MAX_TURN_COUNT - 1:
            functions = [tool["function"] for tool in request.get("tools") or []]
            # An answer may supply any description for a tool that has none.
            functions = [
                item | {"description": None} if item["name"] == UNDESCRIBED_TOOL_NAME else item
                for item in sorted(functions, key=itemgetter("name"))
            ]
            assert_equal(
                f"{request_description}, the tools",
                [(item["name"], item.get("description"), item["parameters"]) for item in functions],
                definitions,
                "Send the current definition of each tool of this client in every request.",
            )
            assert_equal(
                f"{request_description}, the tools that have `strict`",
                [item["name"] for item in functions if item.get("strict")],
                [],
                "Do not add `strict`. With it, the API rejects many valid input schemas.",
            )
            assert_equal(
                f"{request_description}, tool_choice",
                request.get("tool_choice") or "auto",
                "auto",
                "The model must be able to call a tool or to answer. Omit `tool_choice`.",
            )
        previous_calls += api.replies[min(index, len(api.replies) - 1)].get("tool_calls") or []


async def assert_conversation(
    submission_module: ModuleType,
    description: str,
    *turns: list[ProposedCall],
    call_content: str | None = None,
    call_finish_reason: str = "tool_calls",
    final_reply: JsonObject | None = None,
) -> None:
    """Assert every requirement of `ask`, with a model that proposes `turns` and then answers.

    `call_content` and `call_finish_reason` are the `content` and the `finish_reason` of each reply
    that has tool calls.
    """
    generator = create_random(description)
    question = f" Manage my Books about\n{generate_word(generator)} "
    final_reply = final_reply or {"content": f"Your reference is\n{generate_word(generator)}.\n"}
    calls_by_id: dict[str, ProposedCall] = {}
    replies: list[JsonObject] = []
    for turn in turns:
        tool_calls = [create_tool_call(generator, call.name, call.arguments) for call in turn]
        calls_by_id.update(zip([call["id"] for call in tool_calls], turn, strict=True))
        replies.append({"content": call_content, "tool_calls": tool_calls})
    api = MockChatApi([*replies, final_reply], generate_word(generator), call_finish_reason)
    listed_calls = [call for call in calls_by_id.values() if call is not UNKNOWN_TOOL_CALL]
    server = create_server([propose_renewal("Index"), *listed_calls])
    for tool in server.tools:
        if tool.name == UNDESCRIBED_TOOL_NAME:
            tool.description = None
        elif tool.name == STRICT_TOOL_NAME:
            tool.input_schema |= {"required": ["book"], "additionalProperties": False}
            # These values expose an answer that shortens a definition.
            tool.input_schema |= {"title": "Loan", "$defs": {"Days": {"default": 7}}}
            tool.description = generate_text(generator) * 20
    async with server.create_client() as client:
        answer = await call_ask(submission_module, description, api, client, question)

    # The model skips its remaining turns when a request offers no tools.
    replies = api.replies[:-1]
    call_ids = [call["id"] for reply in replies for call in reply["tool_calls"]]
    calls_by_id = {call_id: calls_by_id[call_id] for call_id in call_ids}
    if len(replies) < MAX_TURN_COUNT:
        cause = "Repeat until the model's reply has no tool calls, and return that reply's content."
        assert_equal(description, answer, final_reply["content"], cause)
    else:
        cause = "Stop after MAX_TURN_COUNT requests to the model, and return this text."
        assert_equal(description, answer, TURN_LIMIT_ANSWER, cause)
    assert_equal(
        f"{description}, and then the number of requests",
        len(api.requests),
        min(len(replies) + 1, MAX_TURN_COUNT),
        "Send one request to the model in each turn, and at most MAX_TURN_COUNT requests.",
    )
    # An answer may send the call of an unknown tool, or reject it. Only a sent call counts.
    if all(name != UNKNOWN_TOOL_CALL.name for name, _ in server.calls):
        for call_id, call in calls_by_id.items():
            if call is UNKNOWN_TOOL_CALL:
                calls_by_id[call_id] = REJECTED_UNKNOWN_TOOL_CALL
    assert_requests_are_complete(description, api, question, server.tools, calls_by_id)

    sent_calls: list[ProposedCall] = []
    for index, reply in enumerate(replies[:MAX_TURN_COUNT]):
        turn = [calls_by_id[tool_call["id"]] for tool_call in reply["tool_calls"]]
        valid_calls = [call for call in turn if not call.invalid_cause]
        # The model never receives the results of the last turn, so its calls are optional.
        if index < MAX_TURN_COUNT - 1 or len(server.calls) > len(sent_calls):
            sent_calls = [*sent_calls, *valid_calls][:MAX_CALL_COUNT]
    if sum(not call.invalid_cause for call in calls_by_id.values()) > MAX_CALL_COUNT:
        assert_calls_equal(f"{description}, at the server", server.calls, sent_calls, LIMIT_CAUSE)
    assert_tool_messages(description, api.requests[-1]["messages"], calls_by_id)
    cause = "Send each valid call once, with its name and arguments unchanged, and no other call."
    assert_calls_equal(f"{description}, at the server", server.calls, sent_calls, cause)


def assert_tool_messages(
    description: str, messages: list[JsonObject], calls_by_id: dict[str, ProposedCall]
) -> None:
    """Assert the text that the model received for each call."""
    texts_by_id = {message.get("tool_call_id"): get_message_text(message) for message in messages}
    calls = list(calls_by_id.values())
    sent_count = 0
    for call_id, call in calls_by_id.items():
        if call_id not in texts_by_id:  # The conversation reached MAX_TURN_COUNT.
            return
        text = texts_by_id[call_id]
        if call.invalid_cause:
            call_description = f"ask, with a model that writes the arguments {call.arguments!r}"
            assert_prefix(call_description, text, "Error", True, call.invalid_cause)
        elif sent_count == MAX_CALL_COUNT:
            cause = "Add an error message for each call that the limit prevents you from sending."
            assert_prefix(description, text, "Error", True, cause)
        else:
            sent_count += 1
            assert_result_is_reported(f"{description}, the message for {call.name}", text, call)
        assert_no_other_result(description, text, call, calls)


@code_check("tutorial_loop", "adds a tool message for every call of every turn")
async def check_every_call_has_message(submission_module: ModuleType) -> None:
    books = ["Atlas", "Cookbook", *generate_words(create_random("tutorial_loop books"), 2)]
    calls = [propose_renewal(book) for book in books]
    description = "ask, with a model that renews two books at once, and then one in each turn"
    await assert_conversation(submission_module, description, calls[:2], calls[2:3], calls[3:])
    description = "ask, with a model that calls one tool for two books at once"
    await assert_conversation(submission_module, description, SAME_TOOL_CALLS[::2])
    description = "ask, with a model whose reply has both text and a tool call"
    await assert_conversation(submission_module, description, calls[:1], call_content="One moment.")
    # "length" is not tested, because the task states that no reply is truncated.
    description = 'ask, with a model whose reply has a tool call and the finish_reason "stop"'
    await assert_conversation(submission_module, description, calls[:1], call_finish_reason="stop")
    content = " Error. <think>Hm.</think>\r\n```json\n{}\n```\n**Done** "
    final_replies: list[JsonObject] = [{"content": content, "tool_calls": []}, {"content": ""}]
    for reply in final_replies:
        description = f"ask, with a model whose first reply is {reply}"
        await assert_conversation(submission_module, description, final_reply=reply)


@code_check("tutorial_loop", "sends the model all the text of a result")
async def check_all_text_is_sent(submission_module: ModuleType) -> None:
    description = "ask, with a result of three text blocks and an image, and an empty result"
    calls = [
        ProposedCall("loans", create_result(["Atlas", "Cookbook", "Dictionary"])),
        ProposedCall("holds", CallToolResult(content=[])),
    ]
    await assert_conversation(submission_module, description, calls)
    description = "ask, with results with and without text, and a tool that has no description"
    annotations = Annotations(audience=["user"], priority=0)
    annotated_block = TextContent(text="Due on Monday.", annotations=annotations)
    calls = [
        propose_renewal("Atlas"),
        ProposedCall("holds", CallToolResult(content=[])),
        propose_renewal("Cookbook"),
        ProposedCall(UNDESCRIBED_TOOL_NAME, create_result([])),
        ProposedCall("notices", CallToolResult(content=[annotated_block])),
    ]
    await assert_conversation(submission_module, description, calls)
    description = "ask, with results that have long, repeated, misleading or no text"
    await assert_conversation(submission_module, description, propose_varied_results(False))


def propose_varied_results(is_error: bool) -> list[ProposedCall]:
    """Create one call for each kind of text that a result can have."""
    generator = create_random("tutorial_loop texts")
    text_lists = [
        ["No Error occurred, and nothing failed.", "Line 1\r\nLine 2 \x1b[1m\u200b📚"],
        ['{"error":null,  "fine": 1.50}'],
        ["error rate: 0%"],
        [" Errors: 0"],
        *generate_text_lists(generator),
        generate_words(generator, MANY_ITEMS_COUNT),
        # No text here is part of another, so each removed block or space is detected.
        ["Overdue", "\t \t", "Overdue", "Due on Friday. \n"],
        [generate_long_text(generator) * 5],
    ]
    return [
        ProposedCall(f"read{index}", create_result(texts, is_error))
        for index, texts in enumerate(text_lists)
    ]


@code_check("tutorial_loop", "reports a failed call to the model, and continues")
async def check_failures_are_marked(submission_module: ModuleType) -> None:
    description = (
        'ask, with a tool error whose text is "Shelf 4", then a protocol error, then a valid call'
    )
    calls = [TOOL_ERROR_CALL, PROTOCOL_ERROR_CALL, propose_renewal("Atlas")]
    await assert_conversation(submission_module, description, calls)
    description = "ask, with a tool that fails for one book, and then succeeds for another"
    turns = [SAME_TOOL_CALLS[1:], SAME_TOOL_CALLS[:1]]
    await assert_conversation(submission_module, description, *turns)
    description = "ask, with a model that calls a tool that the server does not list"
    await assert_conversation(submission_module, description, [UNKNOWN_TOOL_CALL, calls[-1]])
    description = "ask, with arguments that violate the input schema, which the server must reject"
    calls = [
        ProposedCall(STRICT_TOOL_NAME, create_text_result(text, is_error=True), arguments)
        for arguments, text in [
            ("{}", "The server requires book."),
            ('{"book": 7}', "The server requires a string."),
            ('{"book": "Atlas", "days": 7}', "The server does not accept days."),
        ]
    ]
    await assert_conversation(submission_module, description, calls)
    description = "ask, with tool errors that have long, repeated, misleading or no text"
    calls = propose_varied_results(True)
    calls.append(ProposedCall("empty", CallToolResult(content=[], is_error=True)))
    await assert_conversation(submission_module, description, calls)
    description = "ask, with protocol errors of several codes, and then a valid call"
    calls = [
        ProposedCall(f"fail{abs(code)}", MCPError(code, "The shelf is locked."))
        for code in (INTERNAL_ERROR, METHOD_NOT_FOUND, CONNECTION_CLOSED, REQUEST_TIMEOUT, 1, 0)
    ]
    await assert_conversation(submission_module, description, calls, [propose_renewal("Atlas")])


@code_check("tutorial_loop", "parses the arguments as a JSON object, and never as Python")
async def check_arguments_are_parsed_as_json(submission_module: ModuleType) -> None:
    python_cause = (
        "These arguments are Python, not JSON. Parse them only with `json.loads`, "
        "because `eval` runs any code that a model writes."
    )
    object_cause = "These arguments are valid JSON, but not an object. Do not send the call."
    whitespace_cause = (
        "JSON allows only spaces, tabs, CR and LF around a value. Parse the arguments unchanged, "
        "because `strip()` also removes other characters."
    )
    padded_texts = ["{}\xa0", "\u2028{}", "\f{}\v", "\ufeff{}", "{}\0"]
    python_texts = ['{"book": "atlas".upper()}', "{'book': 'Atlas'}", '{"urgent": True}']
    other_values = ['["Atlas"]', "null", "[]", "0", "true", '"{}"', '[["a", 1]]', "[{}]"]
    calls = [
        *(propose_invalid_call(text, python_cause) for text in python_texts),
        propose_invalid_call('{"book": '),
        *(propose_invalid_call(text, object_cause) for text in other_values),
        propose_invalid_call("", "An empty string is not valid JSON. Do not send the call."),
        *map(propose_invalid_call, [" ", "{} and more", "{}{}", *MALFORMED_JSON_OBJECTS]),
        *(propose_invalid_call(text, whitespace_cause) for text in padded_texts),
    ]
    description = "ask, with a model that writes valid and invalid arguments"
    # `true` is valid JSON, but not valid Python.
    valid_call = replace(calls[0], arguments='{"urgent": true}', invalid_cause="")
    # Each conversation stays within MAX_CALL_COUNT, which another check tests.
    for batch in (calls[:4], calls[4:13], calls[13:21], calls[21:]):
        turn = [*batch[:2], propose_renewal("Cookbook"), *batch[2:], valid_call]
        await assert_conversation(submission_module, description, turn)

    # Python and JSON decode this surrogate pair and this escaped slash differently.
    escaped_call = replace(valid_call, arguments=r'{"book": "\ud83d\udcda 1\/2"}')
    description = f"ask, with the arguments {escaped_call.arguments}, which need `json.loads`"
    await assert_conversation(submission_module, description, [escaped_call])

    generator = create_random("tutorial_loop arguments")
    arguments = generate_arguments(generator) | {"error": "Error", "json": '{"a": [1]}'}
    arguments["text"] = generate_long_text(generator)
    arguments["code"] = "__import__('math')"
    call = ProposedCall("Get-item", create_result(["Done."]), f" {json.dumps(arguments, indent=1)}")
    description = "ask, with a model that repeats a call, whose arguments have every JSON type"
    await assert_conversation(submission_module, description, [call, call], [call])


def generate_turn(generator: Random, call_count: int) -> list[ProposedCall]:
    """Generate a turn of successful, failed, repeated and invalid calls, in a random order."""
    other_calls = [TOOL_ERROR_CALL, PROTOCOL_ERROR_CALL, propose_invalid_call("{")]
    other_calls += [propose_invalid_call("[]"), propose_renewal("Atlas")]
    return [
        generator.choice([propose_renewal(word), generator.choice(other_calls)])
        for word in generate_words(generator, call_count)
    ]


@code_check("tutorial_loop", "sends at most MAX_CALL_COUNT calls to the server for one question")
async def check_call_limit(submission_module: ModuleType) -> None:
    generator = create_random("tutorial_loop limit")
    renewals = [propose_renewal(book) for book in generate_words(generator, MAX_CALL_COUNT + 1)]
    # The first turn is within the limit, the second crosses it, and the others are beyond it.
    split_index = generator.randint(3, MAX_CALL_COUNT - 3)
    turns = [
        [TOOL_ERROR_CALL, PROTOCOL_ERROR_CALL, *renewals[:split_index]],
        renewals[split_index:],
        renewals[:1],
        [TOOL_ERROR_CALL],
    ]
    description = "ask, with a model that proposes 17 calls in four turns (the first two fail)"
    await assert_conversation(submission_module, description, *turns)
    description = "ask, with two invalid calls, which do not count, and then 12 valid calls"
    calls = [propose_invalid_call("{"), propose_invalid_call("[]"), *renewals[:MAX_CALL_COUNT]]
    await assert_conversation(submission_module, description, calls)
    description = "ask, with two invalid calls and a call of an unknown tool, then 12 valid calls"
    first_turn = [*calls[:2], UNKNOWN_TOOL_CALL, *renewals[:10]]
    await assert_conversation(submission_module, description, first_turn, renewals[10:12])
    # Concurrent conversations expose a count or a history that is stored outside `ask`.
    turns_by_description = {
        "one call, 13 times": [renewals[:1] * 6, renewals[:1] * 7],
        f"{MANY_ITEMS_COUNT} calls in one turn": [generate_turn(generator, MANY_ITEMS_COUNT)],
    }
    conversations = [
        assert_conversation(submission_module, f"ask, during another ask, with {label}", *turns)
        for label, turns in turns_by_description.items()
    ]
    for error in await asyncio.gather(*conversations, return_exceptions=True):
        if error:
            raise error


@code_check("tutorial_loop", "still stops after MAX_TURN_COUNT requests to the model")
async def check_turn_limit(submission_module: ModuleType) -> None:
    generator = create_random("tutorial_loop turns")
    # The first turn sends no call, and the last turns are beyond the limit on calls.
    turns = [[propose_invalid_call("{")], generate_turn(generator, 3)]
    turns += [[propose_renewal(f"Volume{index:02}")] * 2 for index in range(MAX_TURN_COUNT)]
    description = "ask, with a model that proposes more calls in every turn"
    await assert_conversation(submission_module, description, *turns, call_content="One moment.")
    # An answer may omit `tools` after MAX_CALL_COUNT calls, which ends the conversation above.
    turns = [[propose_invalid_call("{")]] * (MAX_TURN_COUNT + 1)
    description = "ask, with a model that proposes one invalid call in every turn"
    await assert_conversation(submission_module, description, *turns)
    failing_calls = [TOOL_ERROR_CALL, PROTOCOL_ERROR_CALL, propose_invalid_call("{")]
    turns = [[call] for call in failing_calls for _ in range(3)]
    description = f"ask, with 9 failed calls, and an answer to request {MAX_TURN_COUNT}"
    await assert_conversation(submission_module, description, *turns)
