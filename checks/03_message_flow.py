"""Checks for lesson 03: writing a request, finding its reply, and reading that reply."""

import copy
import json
from collections.abc import Iterator, Sequence
from itertools import cycle, product
from random import Random
from types import ModuleType
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
    RequestId,
)

from mcp_kit import raw
from mcp_kit.grading import (
    MODERN_VERSION,
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict,
    create_random,
    format_call,
    format_value,
)

from .assertions import assert_list_is_unchanged
from .edge_values import generate_arguments, generate_ids, generate_line, generate_long_text
from .exact_json import assert_same_json
from .random_words import generate_words
from .recording_server import create_result, generate_text_lists

IndexPair = tuple[int, int | None]
"""The 1-based indexes in a log of a request and of its reply, if it has one."""

NO_TOKEN = "no progressToken key"
MISSING_KEY_CAUSE = "Your code reads a key that is not present. Test for it with `in` first."
# Code that parses, formats or strips a text changes at least one of these.
UNUSUAL_TEXTS = [
    "",
    " ",
    "a\r\nb\\n",
    '{"error":  {"message": "x"}, "isError": true}',
    "Error executing tool book: No seats",
    "MCP error -32602: Unknown tool: book",
    "None",
    "\x1b[1m&amp;\x00",
    "Sold out.\r\n",
]


def generate_unusual_ids(generator: Random) -> list[RequestId]:
    """Generate similar ids, including integers that one float represents, and a long string."""
    return [*generate_ids(generator), 1, "0", "007", "None", 2**64, 2**64 + 1, "é-1/" * 80]


def build_call(
    submission_module: ModuleType,
    request_id: RequestId,
    tool_name: str,
    arguments: JsonObject,
    *progress_token: RequestId | None,
) -> tuple[str, JsonObject]:
    """Call `call_message`, validate the request, and return the call's description and result."""
    call_arguments = [request_id, tool_name, copy.deepcopy(arguments), *progress_token]
    call_description = format_call("call_message", *call_arguments)
    message = submission_module.call_message(*call_arguments)
    if not isinstance(message, dict):
        cause = "Return the request as a dict."
        raise CheckFailedError(call_description, "a dict", format_value(message), cause)

    envelope = {key: message.get(key) for key in ("jsonrpc", "id")}
    cause = "A request needs the JSON-RPC version, and `request_id` unchanged as its `id`."
    assert_same_json(call_description, envelope, {"jsonrpc": "2.0", "id": request_id}, cause)
    cause = "The method is the same for every tool. Put the tool's name in `params`."
    assert_equal(f"{call_description}, the method", message.get("method"), "tools/call", cause)
    params = coerce_to_dict(message.get("params"))
    # `arguments` is optional in MCP, so a request may omit an empty dict.
    actual = {"name": params.get("name"), "arguments": params.get("arguments", {})}
    cause = "`params` must have the tool's name as `name`, and its arguments as `arguments`."
    assert_same_json(call_description, actual, {"name": tool_name, "arguments": arguments}, cause)
    cause = "A request has only the keys `jsonrpc`, `id`, `method` and `params`."
    assert_equal(call_description, sorted(message), ["id", "jsonrpc", "method", "params"], cause)
    cause = "`params` has only `name`, `arguments` and `_meta`. Put the token in `_meta`."
    other_keys = sorted(params.keys() - {"name", "arguments", "_meta"})
    assert_equal(f"{call_description}, the other keys of params", other_keys, [], cause)
    return call_description, message


def send_call(call_description: str, message: JsonObject) -> list[object]:
    """Send a call to a real server, and return the token of each progress notification."""
    server: MCPServer[None] = MCPServer("echo", log_level="ERROR")

    @server.tool(name=message["params"]["name"])
    async def report_progress(context: Context[None, Any]) -> str:
        await context.report_progress(1, 1)
        return "Done."

    with raw(server) as connection:
        reply = connection.send(message) or {}
    if "result" not in reply:
        actual = format_value(reply.get("error", "no reply"))
        cause = "`params` needs three keys: `name`, `arguments`, and `_meta` with the keys of META."
        if get_meta(message).get("progressToken", "") is None:
            cause = "Add the `progressToken` key only if `progress_token` is not None."
        raise CheckFailedError(call_description, "a result from a real server", actual, cause)
    return [
        traced_message.params["progressToken"]
        for traced_message in connection.trace.messages
        if traced_message.shape == "notification"
    ]


def get_meta(message: JsonObject) -> JsonObject:
    """Get the `_meta` of a request that `build_call` has validated."""
    return coerce_to_dict(message["params"].get("_meta"))


def assert_meta(call_description: str, message: JsonObject) -> None:
    """Assert that the `_meta` of a request has the two keys that a modern server requires."""
    meta = get_meta(message)
    has_capabilities = isinstance(meta.get(CLIENT_CAPABILITIES_META_KEY), dict)
    if meta.get(PROTOCOL_VERSION_META_KEY) != MODERN_VERSION or not has_capabilities:
        cause = "Every request needs the keys of META in its `_meta`, with a token or without one."
        raise CheckFailedError(call_description, "the keys of META", format_value(meta), cause)


@code_check("broken_envelopes", "builds a request that a real server answers")
def check_call_is_answered(submission_module: ModuleType) -> None:
    send_call(*build_call(submission_module, 41, "shout", {"word": "hey"}))
    generator = create_random("broken_envelopes")
    request_id, tool_name, parameter_name = generate_words(generator, 3)
    arguments = {parameter_name: generator.randint(1, 999), "name": "Ada"}
    build_call(submission_module, 0, tool_name, arguments)
    build_call(submission_module, "7", tool_name, arguments)
    assert_meta(*build_call(submission_module, request_id, tool_name, arguments))
    assert_meta(*build_call(submission_module, 42, tool_name, {}))
    arguments = generate_arguments(generator) | {"arguments": {}, "_meta": 1, "progressToken": 2}
    for other_id in generate_unusual_ids(generator):
        assert_meta(*build_call(submission_module, other_id, f"Shop.get-{tool_name}", arguments))
    texts = [*UNUSUAL_TEXTS, generate_long_text(generator)]
    arguments = {f"text{index}": text for index, text in enumerate(texts)}
    for other_name in ("tools/call", "shop/get_price", "shop__get", " café ", "x" * 128):
        assert_meta(*build_call(submission_module, 1, other_name, arguments))


@code_check("broken_envelopes", "requests progress only when it is given a token")
def check_progress_token(submission_module: ModuleType) -> None:
    arguments = {"word": "hey"}
    call_description, message = build_call(submission_module, 5, "shout", arguments, "job-1")
    if send_call(call_description, message) != ["job-1"]:
        cause = "A server reads `progressToken` from the `_meta` of the request's `params`."
        raise CheckFailedError(
            call_description, "progress for job-1", "no progress with that token", cause
        )

    call_description, message = build_call(submission_module, 6, "shout", arguments)
    if "progressToken" in get_meta(message):
        token = get_meta(message)["progressToken"]
        cause = "An earlier call's token is still in a shared dict. Add it to a copy of `META`."
        if token != "job-1":
            cause = "Add the `progressToken` key only if `progress_token` is not None."
        raise CheckFailedError(
            call_description, "no progressToken key", f"the token {format_value(token)}", cause
        )

    generator = create_random("broken_envelopes token")
    tokens = generate_unusual_ids(generator)
    request_ids: list[RequestId] = [7, 0, "job"]
    calls = list(product(request_ids, ({"word": "hey"}, {})))
    built_calls = []
    for token, (request_id, arguments) in [*product([0, 7], calls), *zip(tokens, cycle(calls))]:
        # The call without a token repeats the other arguments, which exposes a cached token.
        for expected_token in (token, None):
            call_description, message = build_call(
                submission_module, request_id, "shout", arguments, expected_token
            )
            assert_meta(call_description, message)
            actual = get_meta(message).get("progressToken", NO_TOKEN)
            cause = "Use the token unchanged. 0 is a valid token, as is '', so test `is not None`."
            if expected_token is None:
                cause = (
                    "None means no token. Do not keep the token of an earlier call, or add None."
                )
            expected = NO_TOKEN if expected_token is None else expected_token
            assert_same_json(call_description, actual, expected, cause)
            built_calls.append((call_description, message, copy.deepcopy(message)))
    cause = "A later call changed this request. Give each request its own copy of `META`."
    assert_messages_are_unchanged(built_calls, cause)


def assert_messages_are_unchanged(
    built_calls: Sequence[tuple[str, JsonObject, JsonObject]], cause: str
) -> None:
    """Assert that each message equals the copy from the time when the described call built it."""
    for call_description, message, message_copy in built_calls:
        assert_equal(f"{call_description}, after other calls", message, message_copy, cause)


@code_check("broken_envelopes", "cancels a request with a notification")
def check_cancellation_notification(submission_module: ModuleType) -> None:
    generator = create_random("broken_envelopes cancellation")
    built_calls = []
    for request_id in (41, *generate_unusual_ids(generator)):
        call_description = format_call("cancel_message", request_id)
        message = submission_module.cancel_message(request_id)
        if not isinstance(message, dict):
            cause = "Return the notification as a dict."
            raise CheckFailedError(call_description, "a dict", format_value(message), cause)
        if "id" in message:
            cause = "A message with an `id` is a request, which the server would have to answer."
            raise CheckFailedError(
                call_description, 'a message with no "id" key', format_value(message), cause
            )
        # Other params, such as `reason`, are optional.
        params = {"requestId": coerce_to_dict(message.get("params")).get("requestId")}
        expected = {
            "jsonrpc": "2.0",
            "method": "notifications/cancelled",
            "params": {"requestId": request_id},
        }
        cause = "Put `request_id` unchanged in `params`, under the key `requestId`."
        assert_same_json(call_description, message | {"params": params}, expected, cause)
        built_calls.append((call_description, message, copy.deepcopy(message)))
    cause = "A later call changed this notification. Create new dicts in each call."
    assert_messages_are_unchanged(built_calls, cause)


def create_message(description: str, index: int) -> JsonObject:
    """Create a message from a description such as "request 1". `index` makes it unique."""
    message_type, _, id_literal = description.partition(" ")
    bodies: dict[str, JsonObject] = {
        "request": {"method": "tools/call", "params": {"name": f"tool_{index}"}},
        "request-without-params": {"method": "tools/list"},
        "result": {"result": {"content": [{"type": "text", "text": f"result {index}"}]}},
        "empty-result": {"result": {}},
        "error": {"error": {"code": INVALID_PARAMS, "message": f"error {index}"}},
        "notification": {
            "method": "notifications/progress",
            "params": {"progressToken": 1, "progress": index},
        },
    }
    message: JsonObject = {"jsonrpc": "2.0"}
    if id_literal:
        message["id"] = int(id_literal) if id_literal.isdigit() else id_literal.strip('"')
    return message | bodies[message_type]


def assert_pairs(
    submission_module: ModuleType, log_description: str, expected: list[IndexPair], cause: str
) -> None:
    """Assert that `pair` returns `expected` for a log such as "request 1, result 1"."""
    descriptions = log_description.split(", ") if log_description else []
    log = [create_message(description, index) for index, description in enumerate(descriptions)]
    call_description = f"pair(log), where the log is: {log_description or 'empty'}"
    log_argument = copy.deepcopy(log)
    try:
        pairs = submission_module.pair(log_argument)
    except KeyError as error:
        cause = f"{MISSING_KEY_CAUSE} {cause}"
        raise CheckFailedError(call_description, "a list of pairs", repr(error), cause) from None
    assert_list_is_unchanged(call_description, "log", log_argument, log)
    actual = find_index_pairs(log, pairs)
    if actual is None:
        raise CheckFailedError(
            call_description,
            "a list of (request, reply) pairs",
            format_value(pairs),
            "Return a list of pairs. Each has whole messages from the log, or None for no reply.",
        )
    if actual != expected:
        raise CheckFailedError(
            call_description,
            f"the messages at the indexes {expected}, counting from 1",
            f"the messages at the indexes {actual}",
            cause,
        )


def find_index_pairs(log: list[JsonObject], pairs: object) -> list[IndexPair] | None:
    """Find the messages of `pairs` in `log`. Return None unless it is a list of such pairs."""
    if not isinstance(pairs, list):
        return None
    try:
        return [
            (log.index(request) + 1, None if reply is None else log.index(reply) + 1)
            for request, reply in pairs
        ]
    except (TypeError, ValueError):
        return None


@code_check("pair_replies", "pairs replies that arrive out of order")
def check_out_of_order_replies(submission_module: ModuleType) -> None:
    log_description = "request 1, request 2, request 3, result 3, error 1, result 2"
    cause = "Only the `id` links a reply to its request. An error is a reply too."
    assert_pairs(submission_module, log_description, [(1, 5), (2, 6), (3, 4)], cause)
    pairs = submission_module.pair([create_message("request 8", 0), create_message("error 8", 1)])
    pairs_copy = copy.deepcopy(pairs)
    submission_module.pair([create_message("request 9", 0), create_message("error 9", 1)])
    cause = "A later call changed this list. Create a new list inside `pair`, in each call."
    assert_equal("pair(log), after a call with another log", pairs, pairs_copy, cause)
    cause = "Return the pairs in the order of the requests in the log, whatever their ids are."
    assert_pairs(
        submission_module, "request 9, request 2, result 2, result 9", [(1, 4), (2, 3)], cause
    )
    cause = "A request may have no `params`, and a result may be `{}`. Test which keys are present."
    assert_pairs(submission_module, "request-without-params 1, empty-result 1", [(1, 2)], cause)


@code_check("pair_replies", "skips notifications and unexpected replies, and keeps every request")
def check_unpaired_messages(submission_module: ModuleType) -> None:
    log_description = "request 1, notification, request 2, result 9, result 2"
    cause = "A request has both `method` and `id`. Each request gets one pair, even with no reply."
    assert_pairs(submission_module, log_description, [(1, None), (3, 5)], cause)
    assert_pairs(submission_module, "", [], cause)
    cause = "A reply cannot answer a request that comes later in the log."
    assert_pairs(submission_module, "result 4, request 4", [(2, None)], cause)


@code_check("pair_replies", "accepts any string or integer as an id")
def check_any_id(submission_module: ModuleType) -> None:
    cause = '0 is a valid id, although Python treats it as false. Test `"id" in message`.'
    assert_pairs(submission_module, "request 0, result 0", [(1, 2)], cause)
    cause = 'The empty string is a valid id too. Test `"id" in message`.'
    assert_pairs(submission_module, 'request "", result ""', [(1, 2)], cause)
    log_description = 'request 7, request "7", result "7", result 7'
    cause = 'The number 7 and the string "7" are different ids.'
    assert_pairs(submission_module, log_description, [(1, 4), (2, 3)], cause)


@code_check("pair_replies", "handles an id that is used again")
def check_reused_id(submission_module: ModuleType) -> None:
    log_description = "request 7, result 7, request 7, error 7, result 7"
    cause = "Keep a dict of the unanswered requests, and remove each one when its reply arrives."
    assert_pairs(submission_module, log_description, [(1, 2), (3, 4)], cause)
    cause = (
        "Only a reply with an equal id answers a request, and a notification never does. "
        "A log can have identical messages, and an error whose id is null."
    )
    for log in generate_logs(create_random("pair_replies")):
        log_argument = json.loads(json.dumps(log))
        actual = submission_module.pair(log_argument)
        if log_argument != log:
            assert_list_is_unchanged(format_call("pair", log), "log", log_argument, log)
        expected = pair_messages(log)
        if actual != expected:
            assert_same_json(format_call("pair", log), actual, expected, cause)


def pair_messages(log: list[JsonObject]) -> list[tuple[JsonObject, JsonObject | None]]:
    """Pair each request with the first later reply that has its id."""
    pairs = []
    replies_by_id: dict[object, JsonObject] = {}
    for message in reversed(log):
        if "method" not in message:
            replies_by_id[message.get("id")] = message
        elif "id" in message:
            pairs.append((message, replies_by_id.pop(message["id"], None)))
    return pairs[::-1]


def list_message_bodies(request_id: RequestId) -> dict[str, list[JsonObject]]:
    """List requests and replies that have `request_id`, and other messages that mention it."""
    error = {"code": PARSE_ERROR, "message": "", "data": {"id": request_id}}
    meta = {"progressToken": request_id}
    requests: list[JsonObject] = [
        {"method": "tools/call", "params": {"arguments": {"result": 1, "error": 2}, "_meta": meta}},
        {"method": "resources/read", "params": {}},
        *({"method": name} for name in ("initialize", "ping", "server/discover", "tools/list")),
    ]
    results = [{}, None, {"id": 1, "method": "ping"}, {"isError": True, "content": []}]
    results.append({"resultType": "input_required", "requestState": "a", "_meta": {}})
    replies: list[JsonObject] = [{"result": result} for result in results]
    replies += [{"error": error}, {"error": {"code": 0, "message": "Failed"}}]
    return {
        "request": [{"id": request_id} | body for body in requests],
        "reply": [{"id": request_id} | body for body in replies],
        "other": [
            {"method": "notifications/cancelled", "params": {"requestId": request_id}},
            {"method": "notifications/progress", "params": meta | {"progress": 1, "total": 1}},
            {"method": "notifications/initialized"},
            {"method": "com.example/event", "params": {"id": request_id}},
            {"id": None, "error": error},
        ],
    }


def generate_logs(generator: Random) -> Iterator[list[JsonObject]]:
    """Generate logs of increasing length, in which no two pending requests have the same id."""
    request_ids = generate_unusual_ids(generator)
    bodies_by_id = {request_id: list_message_bodies(request_id) for request_id in request_ids}
    for message_count, id_count in [(2, 1)] * 60 + [(4, 2)] * 60 + [(12, 2)] * 30 + [(700, 16)]:
        log = []
        pending_ids = set()
        log_ids = generator.sample(request_ids, id_count)
        for request_id in generator.choices(log_ids, k=message_count):
            message_types = ["reply", "other", "reply" if request_id in pending_ids else "request"]
            message_type = generator.choices(message_types, weights=[1, 1, 2])[0]
            if message_type == "request":
                pending_ids.add(request_id)
            elif message_type == "reply":
                pending_ids.discard(request_id)
            body = generator.choice(bodies_by_id[request_id][message_type])
            log.append({"jsonrpc": "2.0"} | body)
        yield log
    # Every request of the last log is pending before the first reply.
    integer_ids = generator.sample(range(9999), 1030)
    log = [{"jsonrpc": "2.0", "id": request_id, "method": "ping"} for request_id in integer_ids]
    integer_ids.sort()
    yield log + [{"jsonrpc": "2.0", "id": request_id, "result": {}} for request_id in integer_ids]


def assert_read_result(
    submission_module: ModuleType, body: JsonObject, expected: tuple[str, str], cause: str
) -> None:
    """Assert that `read_reply` returns `expected` for a reply that has the keys of `body`."""
    call_description = f"read_reply(reply), where the reply has {format_value(body)}"
    reply = json.loads(json.dumps({"jsonrpc": "2.0", "id": 3} | body))
    try:
        actual = submission_module.read_reply(reply)
    except LookupError as error:
        if isinstance(error, KeyError):
            cause = f"{MISSING_KEY_CAUSE} {cause}"
        raise CheckFailedError(
            call_description, format_value(expected), repr(error), cause
        ) from None
    assert_equal(call_description, actual, expected, cause)


def create_text_block(text: str) -> JsonObject:
    """Create a content block of the type "text"."""
    return {"type": "text", "text": text}


@code_check("read_reply", "distinguishes a tool error from a success")
def check_tool_error(submission_module: ModuleType) -> None:
    cause = "Only `isError` with the value true marks a tool error. The text does not matter."
    for text, is_error in [("No seats", True), ("Error rate 0", False), ("No error", False)]:
        body = {"result": {"content": [create_text_block(text)], "isError": is_error}}
        kind = "tool error" if is_error else "success"
        assert_read_result(submission_module, body, (kind, text), cause)
    cause = "`isError` is optional, and a result without it is a success."
    body = {"result": {"content": [create_text_block("12")]}}
    assert_read_result(submission_module, body, ("success", "12"), cause)
    cause = 'Only a top-level "error" key marks a protocol error. A result can contain that word.'
    body = {"result": {"content": [create_text_block("error")]}}
    assert_read_result(submission_module, body, ("success", "error"), cause)


@code_check("read_reply", "reports a protocol error")
def check_protocol_error(submission_module: ModuleType) -> None:
    generator = create_random("read_reply error")
    cause = "A protocol error has `error` instead of `result`. Return its `message`, for any code."
    for code, message in [(INVALID_PARAMS, "Unknown tool"), (METHOD_NOT_FOUND, "Method not found")]:
        body: JsonObject = {"error": {"code": code, "message": message}}
        assert_read_result(submission_module, body, ("protocol error", message), cause)
    codes = [INTERNAL_ERROR, INVALID_REQUEST, PARSE_ERROR, 0, generator.randint(1, 999)]
    codes += [INVALID_PARAMS, METHOD_NOT_FOUND, -32000, -32001, -32002, -32022]
    messages = [*UNUSUAL_TEXTS, generate_line(generator)]
    data_fields: list[JsonObject] = [{}, {"data": "Details"}, {"data": {"message": "Details"}}]
    for code, message, data_field in product(codes, messages, data_fields):
        body = {"error": {"code": code, "message": message} | data_field}
        assert_read_result(submission_module, body, ("protocol error", message), cause)
    cause = "Return the whole `message` of a protocol error, whatever the reply's `id` is."
    long_message = generate_long_text(generator) * 5
    for request_id, message in [(None, "Invalid JSON"), (0, "Not JSON"), ("job-1", long_message)]:
        body = {"id": request_id, "error": {"code": PARSE_ERROR, "message": message}}
        assert_read_result(submission_module, body, ("protocol error", message), cause)


@code_check("read_reply", "joins the text of every text block, and skips other blocks")
def check_text_blocks_are_joined(submission_module: ModuleType) -> None:
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    resource = {"type": "resource", "resource": {"uri": "notes://plan", "text": "A note"}}
    first_word, second_word = generate_words(create_random("read_reply"), 2)
    texts = [f" {first_word}", "", second_word, second_word, f"{first_word}\n"]
    cases: list[tuple[list[JsonObject], str]] = [
        ([image, create_text_block("Mon"), create_text_block("Tue")], "Mon\nTue"),
        ([], ""),
        ([create_text_block("Mon"), resource, create_text_block("Tue")], "Mon\nTue"),
        ([create_text_block(text) for text in texts], "\n".join(texts)),
    ]
    cause = (
        "`content` is a list of any length, and only a text block has `text`. "
        "Join every such text, unchanged, with a newline."
    )
    for kind, is_error in [("success", False), ("tool error", True)]:
        for content, text in cases:
            body: JsonObject = {"result": {"content": content, "isError": is_error}}
            assert_read_result(submission_module, body, (kind, text), cause)
    cause = 'Read only the text blocks in `content`. If there is none, the text is "".'
    structured_body = {"result": {"content": [], "structuredContent": {"seats": 3}}}
    assert_read_result(submission_module, structured_body, ("success", ""), cause)
    cause = "Join the whole text of each text block. Only the result's own `isError` sets the kind."
    generator = create_random("read_reply texts")
    text_lists = [[text] for text in UNUSUAL_TEXTS]
    text_lists += [["", ""], ["", "a", ""], UNUSUAL_TEXTS, *generate_text_lists(generator)]
    flags: list[JsonObject] = [{}, {"isError": False}, {"isError": True}]
    for texts, flag in product(text_lists, flags):
        expected = ("tool error" if flag.get("isError") else "success", "\n".join(texts))
        result = {"content": list(map(create_text_block, texts))} | flag
        assert_read_result(submission_module, {"result": result}, expected, cause)
        body = {"id": 0, "result": create_complex_result(texts) | flag}
        assert_read_result(submission_module, body, expected, cause)
    texts = [*map(str, range(1030)), generate_long_text(generator) * 5]
    body = {"result": {"content": list(map(create_text_block, texts))}}
    assert_read_result(submission_module, body, ("success", "\n".join(texts)), cause)


def create_complex_result(texts: list[str]) -> JsonObject:
    """Create a result without `isError` that has `texts`, other blocks and misleading fields."""
    result = create_result(texts).model_dump(mode="json", by_alias=True, exclude_none=True)
    del result["isError"]
    result["structuredContent"] |= {"isError": True, "result": "Other", "text": "Other"}
    result["_meta"] = {"isError": True}
    for index, block in enumerate(result["content"]):
        audience = ["assistant" if index % 2 else "user"]
        block["annotations"] = {"audience": audience, "priority": index % 3 / 2}
    return result
