"""Checks for `http_by_hand`: the headers and the response formats of Streamable HTTP."""

import contextlib
import copy
import json
import string
from collections.abc import Mapping
from itertools import cycle
from random import Random
from types import ModuleType

import httpx2
from mcp.server import MCPServer
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp_types import PROTOCOL_VERSION_META_KEY

from mcp_kit.grading import (
    MODERN_VERSION,
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_value,
)

from ..edge_values import generate_arguments, generate_line, generate_long_text, list_similar_names
from ..random_words import generate_word
from .json_rpc import create_request

NAME_PARAMETERS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
CONTENT_TYPES = ["application/json", "text/event-stream"]
IGNORED_LINES = [
    *("event: message", "event: update", "event: error", "event: ping", "id: 7", "retry: 500"),
    *(":", ": data: 1", "database: 1", " data: 2", "Data: 3", "data : 4", '{"id": 5}', "text"),
]
# Other SSE clients treat these event types as control events, and discard their data.
CONTROL_EVENT_TYPES = ["endpoint", "keepalive", "keep-alive", "heartbeat", "done", "end", "close"]
LONG_STREAM_MESSAGE_COUNT = 1100


def create_bakery_server() -> MCPServer[None]:
    """Create a server with a tool, a prompt and a resource."""
    server: MCPServer[None] = MCPServer("bakery", log_level="ERROR")

    @server.tool(name="menu")
    @server.prompt(name="menu")
    @server.resource("bakery://menu")
    def get_menu() -> str:
        return "Rye"

    return server


CAUSES_BY_HTTP_STATUS = {
    406: "The server can respond with JSON or with an event stream, so `Accept` must list both.",
    400: "The version, method and name headers must match the body. A resource's name is its URI.",
}


def get_headers(submission_module: ModuleType, request: JsonObject) -> Mapping[str, str]:
    """Call `headers_for`, and assert that it returns strings and does not modify `request`."""
    call_description = f"headers_for(a {request['method']} request)"
    argument = copy.deepcopy(request)
    headers: Mapping[str, str] = submission_module.headers_for(argument)
    is_mapping = isinstance(headers, Mapping)
    if not is_mapping or not all(isinstance(value, str) for value in headers.values()):
        expected = "a dict whose values are strings"
        cause = "Return a dict of headers, and omit any header that has no value."
        raise CheckFailedError(call_description, expected, format_value(headers), cause)
    cause = "The request is sent as the body, so do not modify it."
    assert_equal(f"{call_description}, then the request", argument, request, cause)
    return headers


@code_check("http_by_hand", "returns headers that a real server accepts")
async def check_server_accepts_headers(submission_module: ModuleType) -> None:
    requests = [
        create_request("tools/call", name="menu", arguments={}),
        create_request("tools/list"),
        create_request("prompts/get", name="menu"),
        create_request("resources/read", uri="bakery://menu"),
    ]
    app = create_bakery_server().streamable_http_app()
    async with (
        app.router.lifespan_context(app),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app)) as http_client,
    ):
        for request in requests:
            headers = get_headers(submission_module, request)
            # The transport calls the app in memory, so this URL only determines the Host header.
            url = "http://127.0.0.1:8000/mcp"
            response = await http_client.post(url, json=request, headers=headers)
            if response.status_code != 200:
                error_message = response.text
                with contextlib.suppress(ValueError):  # An HTTP error need not have a JSON body.
                    error_message = response.json()["error"]["message"]
                raise CheckFailedError(
                    f"a POST of {request['method']}, with {dict(headers)}",
                    "the status 200",
                    f"{response.status_code}, {format_value(error_message)}",
                    CAUSES_BY_HTTP_STATUS.get(response.status_code, ""),
                )


def generate_requests(generator: Random) -> list[JsonObject]:
    """Generate requests for known and unknown methods, with parameters that resemble a name."""
    version = f"{generator.randint(2031, 2099)}-01-01"
    name = f"shop.get-Item_{generator.randrange(1000)}"
    uri = f"shop://Items/{generator.randrange(1000)}/a%20b/?q=1&r=2#top"
    requests = [
        create_request("tools/call", version, name=name, arguments={"name": "other"}),
        create_request("prompts/list", "2030-01-01"),
        create_request("prompts/get", version, name=name),
        create_request("resources/read", version, uri=uri),
    ]
    methods = [*NAME_PARAMETERS] * 4 + ["server/discover", "initialize", "tools/list", "ping"]
    methods += ["resources/subscribe", "completion/complete", "jobs/get", "agents/call"]
    methods += ["files/read", "tools/get", "prompts/call", "custom/getItem"]
    methods += ["tasks/get", "resources/templates/list"]
    for method in NAME_PARAMETERS:
        methods += list_similar_names(method)
    for index, method in enumerate(methods):
        # Each of the 3 methods with a name occurs 4 times, so it gets each of the 4 values.
        params: JsonObject = {
            "name": [name, name * 7, f"Daily  report {string.punctuation}", "0"][index % 4],
            "uri": [uri, uri * 100, "FILE:///A/../b/", f"urn:{generate_word(generator)}"][
                index % 4
            ],
            "arguments": {"name": "other", "uri": "other://"},
            "ref": {"type": "ref/prompt", "name": "other"},
            "taskId": "other",
            "protocolVersion": "2000-01-01",
        }
        if method in NAME_PARAMETERS:
            del params["uri" if NAME_PARAMETERS[method] == "name" else "name"]
        request_version = [MODERN_VERSION, "2025-11-25", "2024-11-05", "DRAFT-v1"][index % 4]
        requests.append(create_request(method, request_version, **params))
    return requests


@code_check("http_by_hand", "copies the version, the method and the name from the request")
def check_headers_match_request(submission_module: ModuleType) -> None:
    requests = generate_requests(create_random("http_by_hand"))
    results = [get_headers(submission_module, request) for request in requests]
    for request, result in zip(requests, results, strict=True):
        method = request["method"]
        call_description = f"headers_for(a {method} request)"
        if sum(result is other_result for other_result in results) > 1:
            cause = "Create a new dict in each call. A later call changed an earlier result."
            raise CheckFailedError(call_description, "a new dict", "a shared dict", cause)
        expected = {
            MCP_PROTOCOL_VERSION_HEADER: request["params"]["_meta"][PROTOCOL_VERSION_META_KEY],
            MCP_METHOD_HEADER: method,
        }
        if method in NAME_PARAMETERS:
            expected[MCP_NAME_HEADER] = request["params"][NAME_PARAMETERS[method]]
        headers = dict(httpx2.Headers(result))
        headers.pop("content-type", None)
        accept_values = headers.pop("accept", "").lower().split(",")
        cause = (
            "Take each value from this request. Send Mcp-Name only for the three methods with one, "
            "and add no other header."
        )
        assert_equal(call_description, headers, dict(httpx2.Headers(expected)), cause)
        content_types = sorted(
            {value.partition(";")[0].strip() for value in accept_values} - {"*/*"}
        )
        description = f"{call_description}, the types in Accept"
        assert_equal(description, content_types, CONTENT_TYPES, CAUSES_BY_HTTP_STATUS[406])


def assert_messages_parsed(
    submission_module: ModuleType,
    content_type: str,
    body: str,
    expected: list[JsonObject],
    cause: str,
) -> None:
    """Assert that `messages_in` returns the expected messages for a response."""
    call_description = format_call("messages_in", content_type, body)
    try:
        actual = submission_module.messages_in(content_type, body)
    except ValueError as error:
        raise CheckFailedError(
            call_description, format_value(expected), repr(error), cause
        ) from None
    if not isinstance(actual, list):
        raise CheckFailedError(call_description, "a list", format_value(actual), cause)
    if actual != expected:  # `assert_equal` alone is slow for a long stream.
        assert_equal(call_description, actual, expected, cause)


PROGRESS_MESSAGE: JsonObject = {
    "jsonrpc": "2.0",
    "method": "notifications/progress",
    "params": {"progress": 1},
}
RESULT_MESSAGE: JsonObject = {"jsonrpc": "2.0", "id": 1, "result": {"note": "data: kept"}}


@code_check("http_by_hand", "parses a JSON response and an event stream")
def check_both_content_types_are_parsed(submission_module: ModuleType) -> None:
    generator = create_random("http_by_hand")
    generated_messages: list[JsonObject] = [
        {"jsonrpc": "2.0", "id": request_id, "result": {}}
        for request_id in generator.sample(range(1000), generator.randint(3, 6))
    ]
    for suffix, messages in [
        ("", [PROGRESS_MESSAGE, RESULT_MESSAGE]),
        ("; charset=utf-8", generated_messages),
    ]:
        body = json.dumps(messages[-1], indent=1)
        cause = "If the content type starts with application/json, the whole body is one message."
        content_type = f"application/json{suffix}"
        assert_messages_parsed(submission_module, content_type, body, messages[-1:], cause)
        body = "".join(f"event: message\ndata: {json.dumps(message)}\n\n" for message in messages)
        cause = "Each event has one message. Remove `data:` only from the start of a line."
        content_type = f"text/event-stream{suffix}"
        assert_messages_parsed(submission_module, content_type, body, messages, cause)


def generate_messages(generator: Random) -> list[JsonObject]:
    """Generate every type of message in a random order, with duplicates and unusual text."""
    text = f"{generate_line(generator)}\u2028\x85 data: event: \r\n\n"
    messages: list[JsonObject] = [
        {"jsonrpc": "2.0", "id": 0, "error": {"code": 1, "message": text}},
        {"jsonrpc": "2.0", "error": {"code": -32700, "message": "text/event-stream"}},
        {"jsonrpc": "2.0", "id": "a", "method": "ping"},
        {"jsonrpc": "2.0", "id": 1, "result": {"data": [True, False, None, text]}},
        {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "[DONE]"}},
        {"jsonrpc": "2.0", "id": 2, "result": generate_arguments(generator)},
        PROGRESS_MESSAGE,
        RESULT_MESSAGE,
    ]
    return generator.sample(messages * 2, 2 * len(messages))


def generate_stream_lines(generator: Random, messages: list[JsonObject]) -> list[str]:
    """Generate events whose JSON is split between tokens, with ignored lines at every index."""
    lines = generator.choices(["", *IGNORED_LINES], k=2)
    encoder = json.JSONEncoder(ensure_ascii=False)
    for message in messages:
        break_probability = generator.choice([0, 0.3, 1])
        data_lines = [""]
        for token in encoder.iterencode(message):
            if generator.random() < break_probability:
                data_lines.append("")
            data_lines[-1] += token
        for data_line in data_lines:
            lines += generator.choices(IGNORED_LINES, k=generator.randint(0, 1))
            lines.append(generator.choice(["data:", "data: "]) + data_line)
        lines += [*generator.choices(IGNORED_LINES, k=generator.randint(0, 1)), ""]
        lines += generator.choice([[], [""], [generator.choice(IGNORED_LINES), ""]])
    return lines


@code_check("http_by_hand", "handles CRLF, comments, other fields and data on several lines")
def check_event_stream_syntax_is_handled(submission_module: ModuleType) -> None:
    progress = json.dumps(PROGRESS_MESSAGE)
    result = json.dumps(RESULT_MESSAGE)
    result_start, result_end = result.split(" ", 1)
    expected = [PROGRESS_MESSAGE, RESULT_MESSAGE]
    for body, cause in [
        (f"data: {progress}\r\n\r\ndata: {result}\r\n\r\n", "The SDK ends its lines with CRLF."),
        (f"data: {progress}\n\n: ping\n\ndata: {result}\n\n", "A comment is not a message."),
        (f"data:{progress}\n\ndata:{result}\n\n", "The space after `data:` is optional."),
        (
            f"data: {progress}\n\ndata: {result_start}\ndata: {result_end}\n\n",
            "Join all the `data:` lines of an event, and then parse them.",
        ),
        (
            f"data: {progress}\ndata:\n\ndata: {result_start}\ndata:\ndata: {result_end}\n\n",
            "A `data:` line with no text does not end its event. Join it with the other lines.",
        ),
        (
            f"id: 7\ndata: {progress}\nretry: 500\n\n: no data: yet\ndata: {result}\n\n",
            "Ignore every line that does not start with `data:`.",
        ),
        (
            f" data: 1\ndata: {progress}\n\n data: 2\ndata: {result}\n\n",
            "A line that starts with a space is not a data line. Do not strip the text first.",
        ),
    ]:
        assert_messages_parsed(submission_module, "text/event-stream", body, expected, cause)
    message: JsonObject = {"jsonrpc": "2.0", "id": 1, "result": {"text": "a\u2028b"}}
    body = f"data: {json.dumps(message, ensure_ascii=False)}\n\n"
    cause = 'Use `split("\\n")`. `splitlines()` also splits at U+2028, which JSON text can contain.'
    assert_messages_parsed(submission_module, "text/event-stream", body, [message], cause)
    cause = "A stream with no `data:` line contains no messages."
    assert_messages_parsed(submission_module, "text/event-stream", ": ping\n\n", [], cause)
    assert_messages_parsed(submission_module, "text/event-stream", "", [], cause)

    generator = create_random("http_by_hand streams")
    messages = generate_messages(generator)
    long_message = RESULT_MESSAGE | {"result": {"text": generate_long_text(generator) * 4}}
    cause = "Choose the format by `content_type`, and return the message unchanged."
    for message in (*messages, long_message):
        body = f"\r\n{json.dumps(message, ensure_ascii=False, indent=0)}\n\n"
        assert_messages_parsed(submission_module, "application/json", body, [message], cause)
    cause = (
        "Choose the format by `content_type`. Split only at LF and CRLF, remove exactly the prefix "
        "`data:`, ignore every other line, and return the message of every event."
    )
    # Single messages come first, so that feedback shows a short stream if possible.
    streams = [*([message] for message in messages), messages, messages, [*messages, long_message]]
    for expected, endings in zip(streams, cycle([["\n"], ["\r\n"], ["\n", "\r\n"]])):
        lines = generate_stream_lines(generator, expected)
        body = "".join(line + generator.choice(endings) for line in lines)
        content_type = generator.choice(["text/event-stream", "text/event-stream; charset=utf-8"])
        assert_messages_parsed(submission_module, content_type, body, expected, cause)
    body = "".join(f"event: {name}\ndata: {result}\n\n" for name in CONTROL_EVENT_TYPES)
    expected = [RESULT_MESSAGE] * len(CONTROL_EVENT_TYPES)
    cause = "Ignore each `event:` line. An event of any type contains a message if it has data."
    assert_messages_parsed(submission_module, "text/event-stream", body, expected, cause)
    body = f"data: {progress}\n\n" * LONG_STREAM_MESSAGE_COUNT
    expected = [PROGRESS_MESSAGE] * LONG_STREAM_MESSAGE_COUNT
    cause = f"This stream has {LONG_STREAM_MESSAGE_COUNT} messages. Return all of them."
    assert_messages_parsed(submission_module, "text/event-stream", body, expected, cause)
