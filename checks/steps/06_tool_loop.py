"""Step checks for lesson 06: tool messages, conversations and requests to a model."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

from mcp import Client
from mcp.server import MCPServer
from openai.types.chat import ChatCompletionMessageFunctionToolCall

from mcp_kit import ScriptedModel
from mcp_kit.grading import CheckFailedError, JsonObject, assert_equal, format_value, step_check

USER_MESSAGE: JsonObject = {"role": "user", "content": "Add the numbers."}
ANSWER_MESSAGE: JsonObject = {"role": "assistant", "content": "The result is 3."}


def create_call(call_id: str) -> JsonObject:
    function = {"name": "add", "arguments": '{"a": 1, "b": 2}'}
    return {"id": call_id, "type": "function", "function": function}


def create_reply(*call_ids: str) -> JsonObject:
    return {"role": "assistant", "content": None, "tool_calls": list(map(create_call, call_ids))}


def create_result(call_id: str, text: str = "3") -> JsonObject:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def summarize_messages(messages: list[JsonObject]) -> str:
    """Describe each message by its role and call ids, as in "user, assistant(a), tool(a)"."""
    labels = []
    for message in messages:
        call_ids = [call["id"] for call in message.get("tool_calls", [])]
        details = message.get("tool_call_id") or " ".join(call_ids)
        labels.append(f"{message.get('role')}({details})" if details else str(message.get("role")))
    return ", ".join(labels)


@step_check("06-tool-message")
def check_tool_message_has_call_id(create_tool_message: Callable[..., Any]) -> None:
    for call_id, text in [("call_7", "3.0"), ("call_42", "Error: the tool failed.")]:
        tool_call = ChatCompletionMessageFunctionToolCall.model_validate(create_call(call_id))
        assert_equal(
            f"create_tool_message(a call with the id {call_id!r}, {text!r})",
            create_tool_message(tool_call, text),
            create_result(call_id, text),
            "`tool_call_id` must be the `id` attribute of the parameter `tool_call`.",
        )


@step_check("06-next-conversation")
def check_conversation_is_complete(build_next_messages: Callable[..., Any]) -> None:
    cases = [
        ([USER_MESSAGE], ["a"]),
        ([USER_MESSAGE, create_reply("a"), create_result("a")], ["b", "c"]),
    ]
    for previous_messages, call_ids in cases:
        reply = create_reply(*call_ids)
        tool_messages = [create_result(call_id) for call_id in call_ids]
        expected = [*previous_messages, reply, *tool_messages]
        actual = build_next_messages(*copy.deepcopy((previous_messages, reply, tool_messages)))
        if actual == expected:
            continue
        if isinstance(actual, list) and all(isinstance(message, dict) for message in actual):
            description = summarize_messages(actual)
            cause = "Keep every previous message, then add the reply, and then every tool message."
        else:
            description = format_value(actual)
            cause = "Return one list in which every item is a message, with no nested lists."
        call_description = f"build_next_messages for a reply with {len(call_ids)} call(s)"
        raise CheckFailedError(call_description, summarize_messages(expected), description, cause)


@step_check("06-unanswered-calls")
def check_unanswered_ids_are_found(find_unanswered_ids: Callable[..., Any]) -> None:
    cases: list[tuple[list[JsonObject], list[str], str]] = [
        ([create_reply("a")], ["a"], "Return the id of each call that has no tool message."),
        (
            [create_reply("a"), create_result("a"), ANSWER_MESSAGE],
            [],
            "Omit a call if a tool message has the call's id as its `tool_call_id`.",
        ),
        (
            [create_reply("a", "b", "c"), create_result("b")],
            ["a", "c"],
            "Test every call of a reply, and match the tool messages by id.",
        ),
        (
            [create_reply("a", "b"), create_result("a"), create_reply("c")],
            ["b", "c"],
            "Test the calls of every reply in the conversation.",
        ),
    ]
    for messages, expected, cause in cases:
        conversation = [USER_MESSAGE, *messages]
        call_description = f"find_unanswered_ids([{summarize_messages(conversation)}])"
        actual = find_unanswered_ids(copy.deepcopy(conversation))
        if not isinstance(actual, list):
            cause = "Return a list of ids. It is empty if every call has a tool message."
            raise CheckFailedError(call_description, str(expected), format_value(actual), cause)
        assert_equal(call_description, sorted(actual, key=str), expected, cause)


def create_arithmetic_server(called_tools: list[str]) -> MCPServer[None]:
    """Create a server with two tools, which append their names to `called_tools`."""
    server: MCPServer[None] = MCPServer("arithmetic", log_level="ERROR")

    @server.tool(name="add")
    async def add_numbers(a: float, b: float) -> float:
        called_tools.append("add")
        return a + b

    @server.tool(name="multiply")
    async def multiply_numbers(a: float, b: float) -> float:
        called_tools.append("multiply")
        return a * b

    return server


@step_check("06-preview-calls")
async def check_calls_are_previewed(preview_calls: Callable[..., Any]) -> None:
    if not inspect.iscoroutinefunction(preview_calls):
        raise CheckFailedError(cause="Define `preview_calls` with `async def`.")
    for question, expected in [
        ("Multiply 7 by 8, then add 15", ["multiply"]),
        ("What is 2 plus 3 and 4 times 5?", ["add", "multiply"]),
        ("Hello", []),
    ]:
        called_tools: list[str] = []
        model = ScriptedModel()
        async with Client(create_arithmetic_server(called_tools)) as client:
            actual = await preview_calls(model.async_client, model.name, client, question)
        call_description = f"preview_calls(llm, model, client, {question!r})"
        cause = "A preview must not run a tool, so do not use `client.call_tool`."
        assert_equal(f"the tools that ran in {call_description}", called_tools, [], cause)
        cause = "Send exactly one request, with `await llm.chat.completions.create(...)`."
        assert_equal(f"the request count of {call_description}", len(model.requests), 1, cause)
        offered_tools = [tool["function"]["name"] for tool in model.requests[0].get("tools") or []]
        assert_equal(
            f"the tools in the request of {call_description}",
            sorted(offered_tools),
            ["add", "multiply"],
            "Get the tools from `await client.list_tools()`, and pass them as `tools=`.",
        )
        cause = "Return `function.name` of every proposed call, or `[]` if `tool_calls` is None."
        assert_equal(call_description, actual, expected, cause)
