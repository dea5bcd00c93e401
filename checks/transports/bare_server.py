"""Checks for `bare_server`: a stdio server that uses only the standard library."""

import json
import os
import sys
import tempfile
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from random import Random
from types import ModuleType
from typing import IO, Any

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import MCPError
from mcp_types import (
    INVALID_PARAMS,
    JSONRPC_VERSION,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    UNSUPPORTED_PROTOCOL_VERSION,
)
from pydantic import ValidationError

from mcp_kit import KitError, tap
from mcp_kit.grading import (
    MODERN_VERSION,
    CheckFailedError,
    Connection,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict,
    coerce_to_dict_list,
    create_random,
    format_call,
    format_value,
    is_informative,
    parse_traceback,
)

from ..default_encoding import NON_UTF8_ENCODING
from ..edge_values import generate_ids, list_similar_names
from ..json_schemas import get_allowed_types, list_alternatives
from ..random_words import generate_word
from .json_rpc import create_request

# Shorter than the grader's timeout, so that the learner gets this file's more specific feedback.
RESPONSE_TIMEOUT_SECONDS = 5.0
# A server that handles requests concurrently can respond to the probe first.
LATE_RESPONSE_TIMEOUT_SECONDS = 0.5
MAX_REQUEST_BYTES = 1_000_000
MAX_RESPONSE_BYTES = 10_000_000
PROBE_ID = "probe"
FLUSH_CAUSE = "Write each response on one line, with the request's id, and flush it. 0 is an id."
OUTPUT_ENCODING_CAUSE = (
    f"The default encoding of stdout can be {NON_UTF8_ENCODING}, as on Windows. Let `json.dumps` "
    "escape non-ASCII characters, or write UTF-8 bytes to `sys.stdout.buffer`."
)
COUNT_CAUSE = "Return the count in one text block. `text.split()` splits at any whitespace."
WORDS = ["a", "it's", "e-mail", "42", "fin.", "-", "a,b", "数", "_", '"id"', "\\n", "a\u200bb"]
# These are all the characters with the Unicode property White_Space.
WHITESPACE = " \t\n\r\v\f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def build_isolated_command(submission_module: ModuleType) -> list[str]:
    """Build a command that runs the learner's file without site-packages, so without the SDK."""
    return [sys.executable, "-E", "-S", str(submission_module.__file__)]


def assert_count_words_is_listed(connection: Connection) -> None:
    """Assert that the only tool is `count_words`, and that its only parameter is a string."""
    tools = connection.list_tools().tools
    schemas = {tool.name: tool.input_schema for tool in tools}
    input_schema = schemas.get("count_words", {})
    types_by_name = {
        name: get_allowed_types(list_alternatives(coerce_to_dict(schema), input_schema))
        for name, schema in coerce_to_dict(input_schema.get("properties")).items()
    }
    if len(tools) != 1 or types_by_name != {"text": {"string"}}:
        expected = "one tool, count_words, with one string parameter, `text`"
        cause = "Without the SDK, you write the JSON Schema yourself. greeter.py has an example."
        raise CheckFailedError("tools/list", expected, format_value(schemas), cause)
    required_names = input_schema.get("required", [])
    if required_names not in ([], ["text"]):
        cause = "`required` is a list of parameter names, and `text` is the only parameter."
        raise CheckFailedError("tools/list", "['text']", format_value(required_names), cause)


def assert_extra_argument_is_ignored(connection: Connection) -> None:
    """Assert that `count_words` accepts an undeclared argument, unless its schema forbids one."""
    input_schema = connection.list_tools().tools[0].input_schema
    keywords = ("additionalProperties", "unevaluatedProperties", "maxProperties", "propertyNames")
    if any(input_schema.get(keyword, True) is not True for keyword in keywords):
        return
    arguments = {"language": "en", "text": "to be"}
    result = connection.call_tool("count_words", arguments)
    texts = [getattr(block, "text", block.type) for block in result.content]
    actual = "a tool error" if result.is_error else texts
    cause = "Your input schema allows other arguments. Read `text`, and ignore the others."
    assert_equal(format_call("count_words", **arguments), actual, ["2"], cause)


@code_check("bare_server", "serves the SDK's client without importing the SDK")
def check_sdk_client_can_call_tool(submission_module: ModuleType) -> None:
    call_description = "server/discover"
    transport = tap(build_isolated_command(submission_module))
    try:
        with Connection(transport, RESPONSE_TIMEOUT_SECONDS, mode="auto") as connection:
            if connection.server_capabilities.tools is None:
                cause = "A host lists tools only if the server declares that capability."
                raise CheckFailedError(
                    call_description, "`tools` in the capabilities", "no such key", cause
                )
            call_description = "tools/list"
            assert_count_words_is_listed(connection)
            for text, word_count in [("to be or not", 4), (" naïve\ncafé  ", 2), ("", 0)]:
                call_description = format_call("count_words", text=text)
                result = connection.call_tool("count_words", {"text": text})
                texts = [getattr(block, "text", block.type) for block in result.content]
                actual = "a tool error" if result.is_error else texts
                assert_equal(call_description, actual, [str(word_count)], COUNT_CAUSE)
            # The SDK's client tolerates a block with no type, so read the recorded response.
            content = transport.trace.reply("tools/call").result.get("content")
            block_types = [block.get("type") for block in coerce_to_dict_list(content)]
            cause = 'A text block needs "type": "text".'
            assert_equal(f"{call_description}, the block types", block_types, ["text"], cause)
            call_description = "count_words, with an argument in addition to `text`"
            assert_extra_argument_is_ignored(connection)
    except ValidationError as error:
        messages = []
        for detail in error.errors():
            location = ".".join(map(str, detail["loc"]))
            messages.append(f"{location}: {detail['msg']}")
        cause = "Compare your result with greeter.py. Discovery and list results need `CACHE`."
        raise CheckFailedError(
            call_description, "a result that the client accepts", format_value(messages), cause
        ) from None
    except (KitError, MCPError) as error:
        # The error's own hints apply only to servers that use the SDK.
        first_line, _, details = str(error).partition("\n")
        cause = textwrap.dedent(details) or FLUSH_CAUSE
        exception = parse_traceback(transport.trace.stderr)
        if exception and exception.type_name == ModuleNotFoundError.__name__:
            cause = "This server runs with only the standard library. Remove the other imports."
        actual = first_line.partition(". ")[0]
        if any(message.method == "initialize" for message in transport.trace.messages):
            # The client sends `initialize` only after it has rejected the discovery response.
            results = [message.result for message in transport.trace.messages if message.result]
            if results:
                actual = f"the client rejected {format_value(results[0])}"
                cause = 'Keep the fields of the starter. Each capability is a dict: {"tools": {}}.'
        raise CheckFailedError(call_description, "a result", actual, cause) from None


@dataclass(frozen=True)
class Exchange:
    """One input line, and the response that the task requires for it.

    Attributes:
        description: The input, as feedback shows it.
        message: A message, or the bytes of a line that is not JSON.
        expected: The `summarize_response` of the response, or None if there must be no response.
        cause: The probable reason for another response.
    """

    description: str
    message: JsonObject | bytes
    expected: JsonObject | None
    cause: str

    def replace_id(self, request_id: int | str) -> "Exchange":
        """Return this exchange with another id, or unchanged if it is not a request."""
        if isinstance(self.message, bytes) or self.expected is None:
            return self
        description = f"{self.description}, with the id {format_value(request_id)}"
        return Exchange(description, self.message | {"id": request_id}, self.expected, self.cause)


def summarize_response(response: JsonObject) -> JsonObject:
    """Select the parts of a response that the task specifies, except its id."""
    if "error" in response:
        error = response["error"]
        if error.get("code") == UNSUPPORTED_PROTOCOL_VERSION:
            return {"error": error["code"], "data": error.get("data")}
        return {"error": error.get("code")}
    result = response["result"]
    if "supportedVersions" in result:
        return {"supportedVersions": result["supportedVersions"]}
    if "tools" in result:
        return {"tools": [tool.get("name") for tool in coerce_to_dict_list(result["tools"])]}
    blocks = coerce_to_dict_list(result.get("content"))
    texts = [block.get("text") if block.get("type") == "text" else block for block in blocks]
    if result.get("isError") is True:
        has_message = any(isinstance(text, str) and is_informative(text) for text in texts)
        return {"isError": True, "has an informative message": has_message}
    return {"texts": texts}


def assert_valid_envelope(description: str, response: JsonObject) -> None:
    """Assert that a response has the fields that every error or every result needs."""
    if "error" in response:
        message = coerce_to_dict(response["error"]).get("message")
        is_valid = isinstance(message, str) and "result" not in response
    else:
        is_valid = coerce_to_dict(response.get("result")).get("resultType") == "complete"
    if response.get("jsonrpc") != JSONRPC_VERSION or not is_valid:
        cause = (
            "Every response needs `jsonrpc`, an error needs `message`, and a result needs "
            "`resultType`. The functions `send`, `error` and `result` add these fields."
        )
        raise CheckFailedError(description, "a valid response", format_value(response), cause)


def assert_responses_match(exchange: Exchange, responses: list[JsonObject]) -> None:
    """Assert that `responses` is exactly the response that `exchange` expects."""
    description = exchange.description
    if len(responses) != (0 if exchange.expected is None else 1):
        expected = "no response" if exchange.expected is None else "one response"
        actual = format_value(responses) if responses else "no response"
        cause = exchange.cause
        if not responses and isinstance(exchange.message, dict):
            description += f", and the id {format_value(exchange.message['id'])}"
            cause = 'Respond to every request. 0 is an id too, so test `"id" in request`.'
        raise CheckFailedError(description, expected, actual, cause)
    for response in responses:
        assert_valid_envelope(description, response)
        assert_equal(description, summarize_response(response), exchange.expected, exchange.cause)
        if isinstance(exchange.message, dict):
            cause = "Copy the request's id unchanged into every result and every error."
            request_id = exchange.message["id"]
            if repr(response.get("id")) != repr(request_id):
                expected = f"the id {format_value(request_id)}"
                raise CheckFailedError(description, expected, format_value(response), cause)
        elif "id" in response:
            cause = "An invalid line has no id to copy. Omit the id, and do not send null."
            raise CheckFailedError(description, "no id", format_value(response), cause)


class ServerProcess:
    """The learner's server. Unlike `kit.raw`, this class never waits for an optional response."""

    def __init__(self, process: Process, stderr_file: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._stdin = process.stdin
        self._stdout = BufferedByteReceiveStream(process.stdout)
        self._stderr_file = stderr_file

    async def write_message(self, message: JsonObject | bytes, ending: bytes = b"\n") -> None:
        """Write one line. If the server has exited, the next `read_response` reports that."""
        if isinstance(message, dict):
            message = json.dumps(message, ensure_ascii=False).encode()
        with suppress(anyio.BrokenResourceError, OSError):
            await self._stdin.send(message + ending)

    async def read_response(self, exchange: Exchange) -> JsonObject:
        """Read one line, which must be a JSON object. A failure is attributed to `exchange`."""
        description = exchange.description
        try:
            with anyio.fail_after(RESPONSE_TIMEOUT_SECONDS):
                line = await self._stdout.receive_until(b"\n", MAX_RESPONSE_BYTES)
        except TimeoutError:
            raise CheckFailedError(description, "a response", "a timeout", FLUSH_CAUSE) from None
        except anyio.IncompleteRead:
            self._stderr_file.seek(0)
            crash = parse_traceback(self._stderr_file.read().decode(errors="replace"))
            actual = f"{crash.exception_line}, {crash.location}" if crash else "the server exited"
            expected = "the server to continue serving requests"
            is_encoding_error = crash and crash.type_name == UnicodeEncodeError.__name__
            cause = OUTPUT_ENCODING_CAUSE if is_encoding_error else exchange.cause
            raise CheckFailedError(description, expected, actual, cause) from None
        with suppress(ValueError):
            response = json.loads(line)
            if isinstance(response, dict):
                return response
        actual = format_value(line.decode(errors="replace"))
        cause = "Write only messages to stdout, each on one line. Print other text to sys.stderr."
        if line.decode(errors="replace").encode() != line:
            cause = OUTPUT_ENCODING_CAUSE
        raise CheckFailedError(description, "a JSON-RPC message", actual, cause)

    async def assert_exchange(self, exchange: Exchange) -> None:
        """Send an input and then a probe request, whose response marks the end of the output."""
        await self.write_message(exchange.message)
        await self.write_message(create_request("server/discover") | {"id": PROBE_ID})
        responses: list[JsonObject] = []
        while len(responses) < 2:
            response = await self.read_response(exchange)
            if response.get("id") == PROBE_ID:
                break
            responses.append(response)
        if exchange.expected is not None and not responses:
            with anyio.move_on_after(LATE_RESPONSE_TIMEOUT_SECONDS):
                responses.append(await self.read_response(exchange))
        assert_responses_match(exchange, responses)

    async def assert_output_ends_with_input(self) -> None:
        """Close stdin, and assert that the server closes stdout without another message."""
        await self._stdin.aclose()
        actual = "it is still running"
        cause = "A client closes stdin to stop a server. End the loop if `readline` returns b''."
        with anyio.move_on_after(RESPONSE_TIMEOUT_SECONDS):
            try:
                output = await self._stdout.receive()
            except anyio.EndOfStream:
                return
            actual = f"it wrote {format_value(output.splitlines()[0].decode(errors='replace'))}"
            cause += " Write nothing more to stdout."
        raise CheckFailedError("closing stdin", "the server to exit", actual, cause)


@asynccontextmanager
async def start_server(submission_module: ModuleType) -> AsyncIterator[ServerProcess]:
    """Run the learner's server for the duration of the block, with non-UTF-8 standard streams."""
    # The option -E would ignore PYTHONIOENCODING, so remove the other PYTHON* variables instead.
    command = [part for part in build_isolated_command(submission_module) if part != "-E"]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}
    environment["PYTHONIOENCODING"] = NON_UTF8_ENCODING
    with tempfile.TemporaryFile() as stderr_file:
        async with await anyio.open_process(
            command, env=environment, stderr=stderr_file
        ) as process:
            try:
                yield ServerProcess(process, stderr_file)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()


async def assert_exchanges(submission_module: ModuleType, exchanges: list[Exchange]) -> None:
    """Start the server, and assert each exchange separately."""
    async with start_server(submission_module) as server:
        for exchange in exchanges:
            await server.assert_exchange(exchange)


def list_notifications(generator: Random) -> list[Exchange]:
    """List messages with no id, including some that would be valid or invalid as requests."""
    messages: list[JsonObject] = [
        {"method": "notifications/cancelled", "params": {"requestId": 3}},
        {"method": f"notifications/{generate_word(generator)}"},
        {"method": "notifications/initialized"},
        {"method": "tools/list"},
        {"method": "log", "params": {"id": 1}},
    ]
    for version in (MODERN_VERSION, "2025-11-25"):
        for method in ("server/discover", "tools/list", "tools/call", "prompts/list"):
            for arguments in ({"text": "one"}, {}):
                request = create_request(method, version, name="count_words", arguments=arguments)
                messages.append({"method": method, "params": request["params"]})
    cause = "A message with no `id` is a notification. A server never responds to one."
    return [
        Exchange(f"{message['method']}, with no id", {"jsonrpc": "2.0", **message}, None, cause)
        for message in messages
    ]


def list_invalid_lines() -> list[Exchange]:
    """List lines that are not JSON, and lines that are not UTF-8."""
    request = create_request("tools/call", name="count_words", arguments={"text": "café"})
    line = json.dumps(request, ensure_ascii=False).encode()
    json_cause = "Catch the ValueError from `json.loads`, send the error, and continue the loop."
    encoding_cause = (
        "These bytes are not UTF-8. Pass each line of `sys.stdin.buffer` to `json.loads`, and "
        "catch ValueError, which includes both UnicodeDecodeError and JSONDecodeError."
    )
    invalid_lines = [b'{"jsonrpc": "2.0", "met', b"hello", b"{'id': 1}", b'{"id": 1} x', b""]
    invalid_lines += [b" \t", b"# comment", b"exit", b"[1,", b"{", b"}", b"Content-Length: 2"]
    invalid_lines += [line[:-1], line + line, b"data: " + line, line.replace(b"caf", b"\t")]
    causes_by_line = dict.fromkeys(invalid_lines, json_cause)
    for invalid_line in (b"caf\xe9", line.decode().encode("latin-1")):
        causes_by_line[invalid_line] = encoding_cause
    return [
        Exchange(f"the line {format_value(line)}", line, {"error": PARSE_ERROR}, cause)
        for line, cause in causes_by_line.items()
    ]


def list_unknown_requests(generator: Random) -> list[Exchange]:
    """List requests with an unknown protocol version, method or tool."""
    exchanges = []
    cause = (
        "There is no handshake, so check the version in the `_meta` of every request first. The "
        "client needs the error's `data` to choose another version."
    )
    versions = ["2099-01-01", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", "2026", ""]
    versions += ["2026-07-29", f"{MODERN_VERSION}-beta", f" {MODERN_VERSION}", "DRAFT"]
    params_by_method: list[tuple[str, JsonObject]] = [
        ("tools/list", {}),
        ("server/discover", {}),
        ("prompts/list", {}),
        ("initialize", {"protocolVersion": MODERN_VERSION}),
        ("tools/call", {"name": "count_words", "arguments": {"text": "one"}}),
        ("tools/call", {"name": "count_words"}),
        ("tools/call", {"name": "count_sheep"}),
    ]
    for index, version in enumerate([*versions, f"{generator.randint(2030, 2098)}-01-01"]):
        error_data = {"supported": [MODERN_VERSION], "requested": version}
        expected = {"error": UNSUPPORTED_PROTOCOL_VERSION, "data": error_data}
        # A later version and an earlier version are each sent with every method.
        for method, params in params_by_method if index < 2 else params_by_method[:1]:
            description = f"{method}, with protocol version {format_value(version)}"
            request = create_request(method, version, **params)
            exchanges.append(Exchange(description, request, expected, cause))

    cause = "This server has three methods. Every other method gets this error."
    methods = ["prompts/list", f"tools/{generate_word(generator)}", "initialize", "ping", "exit"]
    methods += ["resources/list", "notifications/cancelled", "count_words", "", "shutdown"]
    methods += ["resources/templates/list", "logging/setLevel", "subscriptions/listen"]
    for known_method in ("server/discover", "tools/list", "tools/call"):
        methods += [*list_similar_names(known_method), known_method.replace("/", "_")]
    requests = [create_request(method) for method in methods[:4]]
    for method in methods:
        requests.append(create_request(method, name="count_words", arguments={"text": "one"}))
    for request in requests:
        description = f"the method {format_value(request['method'])}"
        exchanges.append(Exchange(description, request, {"error": METHOD_NOT_FOUND}, cause))

    cause = "Check `name` before you read the arguments. An unknown tool is a protocol error."
    names = ["count_sheep", *list_similar_names("count_words"), " count_words", "main", "", "数"]
    calls: list[JsonObject] = [{"name": name, "arguments": {"text": "one"}} for name in names]
    calls += [{"name": "count_sheep", "arguments": {"text": 5}}, {"name": "count_sheep"}]
    for params in calls:
        request = create_request("tools/call", **params)
        description = f"tools/call, with the params {format_value(params)}"
        exchanges.append(Exchange(description, request, {"error": INVALID_PARAMS}, cause))
    return exchanges


def list_invalid_calls() -> list[Exchange]:
    """List calls of `count_words` whose `text` is missing or is not a string."""
    invalid_values: list[Any] = [5, ["one"], None, False, True, 0, 1.5, [], {}, {"text": "one"}]
    params_by_description: dict[str, JsonObject] = {}
    for arguments in (*({"text": value} for value in invalid_values), {}, {"words": "one"}):
        params_by_description[format_call("count_words", **arguments)] = {"arguments": arguments}
    params_by_description["count_words, with no `arguments` in its params"] = {}
    expected = {"isError": True, "has an informative message": True}
    cause = "The model can correct its arguments, so return a result with `isError` and a reason."
    return [
        Exchange(text, create_request("tools/call", name="count_words", **params), expected, cause)
        for text, params in params_by_description.items()
    ]


def create_count_exchange(text: str, cause: str = COUNT_CAUSE) -> Exchange:
    """Create a valid call of `count_words`."""
    request = create_request("tools/call", name="count_words", arguments={"text": text})
    expected = {"texts": [str(len(text.split()))]}
    return Exchange(format_call("count_words", text=text), request, expected, cause)


def list_valid_calls(generator: Random) -> list[Exchange]:
    """List calls of `count_words` with every type of word and of whitespace."""
    texts = [" \r\n", "5", "null", "a a a"]
    texts += [f"a{separator}b" for separator in ("\t", "\r\n", "\xa0")]
    texts += [word + generator.choice(WHITESPACE) for word in WORDS]
    texts.append("".join(f"a{separator}" for separator in WHITESPACE) + "b")
    exchanges = [create_count_exchange(text) for text in texts]
    cause = "U+FFFD is a valid character. Detect invalid UTF-8 by catching UnicodeDecodeError."
    return [*exchanges, create_count_exchange("a \ufffd b", cause)]


def create_listing_exchange(method: str, expected: JsonObject) -> Exchange:
    """Create a request that has no parameters of its own."""
    return Exchange(method, create_request(method), expected, "Always return the same result.")


@code_check("bare_server", "ignores a notification, and reports a line that is not JSON")
async def check_non_requests_are_handled(submission_module: ModuleType) -> None:
    notifications = list_notifications(create_random("bare_server"))
    await assert_exchanges(submission_module, [*notifications, *list_invalid_lines()])


@code_check(
    "bare_server", "rejects an unknown protocol version, method or tool, and an invalid argument"
)
async def check_invalid_requests_are_rejected(submission_module: ModuleType) -> None:
    unknown_requests = list_unknown_requests(create_random("bare_server"))
    await assert_exchanges(submission_module, [*unknown_requests, *list_invalid_calls()])


@code_check("bare_server", "responds to any sequence of these inputs, with any id")
async def check_generated_sequence_is_served(submission_module: ModuleType) -> None:
    generator = create_random("bare_server")
    valid_calls = list_valid_calls(generator)
    discovery = create_listing_exchange("server/discover", {"supportedVersions": [MODERN_VERSION]})
    listing = create_listing_exchange("tools/list", {"tools": ["count_words"]})
    request_groups = [valid_calls, [discovery], [listing], list_invalid_calls()]
    unknown_requests = list_unknown_requests(generator)
    for cause in dict.fromkeys(exchange.cause for exchange in unknown_requests):
        request_groups.append([request for request in unknown_requests if request.cause == cause])
    shuffled_exchanges = [*list_notifications(generator), *list_invalid_lines()]
    for request_id in (*generate_ids(generator), "数"):
        for requests in request_groups:
            shuffled_exchanges.append(generator.choice(requests).replace_id(request_id))
    generator.shuffle(shuffled_exchanges)
    # The first request is not server/discover. No probe follows an input, so a server must flush
    # each response, and it receives many consecutive errors.
    exchanges = [*valid_calls, *list_invalid_lines(), *shuffled_exchanges]
    # The rest of the request has less than 1,000 bytes.
    long_text = ("word " * generator.randint(11_000, 12_000)).ljust(MAX_REQUEST_BYTES - 1000, "x")
    cause = f"A line can have {MAX_REQUEST_BYTES:,} bytes. Read all of it."
    exchanges.append(create_count_exchange(long_text, cause))
    async with start_server(submission_module) as server:
        for exchange in exchanges:
            await server.write_message(exchange.message, generator.choice([b"\n", b"\r\n"]))
            if exchange.expected is not None:
                assert_responses_match(exchange, [await server.read_response(exchange)])
        await server.assert_exchange(discovery)
        await server.assert_output_ends_with_input()
