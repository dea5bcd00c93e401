"""Lesson 15: a server and a client that are ported from version 1 of the SDK."""

import functools
import itertools
import json
import math
import operator
import os
import re
import shlex
import sys
from pathlib import Path
from random import Random
from types import ModuleType
from typing import Any
from unittest.mock import patch

import psutil
from mcp import Client, MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    Annotations,
    CallToolResult,
    TextContent,
    Tool,
)

from mcp_kit.grading import (
    MODERN_VERSION,
    CheckFailedError,
    JsonObject,
    RequestResult,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_call,
    format_value,
    is_informative,
)

from .assertions import assert_full_precision, assert_invalid_params, assert_not_rounded
from .edge_values import (
    MALFORMED_JSON_OBJECTS,
    generate_arguments,
    generate_long_text,
    generate_text,
)
from .random_words import generate_word
from .recording_server import (
    RecordingServer,
    create_result,
    generate_text_lists,
    generate_tool_definitions,
)

INSTRUCTIONS = "Use these tools for any sum that must be exact."
MAX_NUMBER_COUNT = 100
# This length exceeds the limits at which a host usually truncates a tool's result.
LARGE_RESULT_LENGTH = 1_100_000


def generate_number(generator: Random) -> float:
    """Generate a positive number with 16 digits, and a magnitude between 1e-140 and 1e140."""
    return generator.uniform(1, 10) * 10.0 ** generator.randint(-140, 140)


def assert_every_digit(result: RequestResult, expected: float) -> None:
    """Assert a result exactly. Every correct formula must give `expected` for these arguments."""
    if result.assert_success().value != expected:
        cause = "Return every digit of the calculated number. Do not round or format it."
        raise result.create_failure(str(expected), cause)


@check("old_calculator", "starts, and returns correct results from divide and square_root")
def check_results_correct(submission: Submission) -> None:
    submission.call_tool("divide", a=9, b=4).assert_value(2.25)
    submission.call_tool("divide", a=0, b=1).assert_value(0.0)
    submission.call_tool("square_root", number=49).assert_value(7.0)
    submission.call_tool("square_root", number=0).assert_value(0.0)
    assert_not_rounded(submission.call_tool("divide", a=1e-20, b=3), 1e-20 / 3)
    generator = create_random("old_calculator numbers")
    generated_pair = (-generate_number(generator), generate_number(generator))
    for dividend, divisor in [(1, -3e-305), (-2e304, -3), generated_pair]:
        result = submission.call_tool("divide", a=dividend, b=divisor)
        assert_full_precision(result, dividend / divisor)
    assert_every_digit(submission.call_tool("divide", a=5, b=3), 5 / 3)
    assert_every_digit(submission.call_tool("square_root", number=2), math.sqrt(2))
    for number in (2e-305, 2e304, generate_number(generator)):
        assert_full_precision(submission.call_tool("square_root", number=number), math.sqrt(number))


@check("old_calculator", "sends clients the same instructions as before")
def check_instructions_sent(submission: Submission) -> None:
    cause = "The second parameter is now the title. Pass the original text as `instructions=`."
    assert_equal("server/discover", submission.connection.instructions, INSTRUCTIONS, cause)


def assert_error_has_reason(result: RequestResult, *arguments: float) -> None:
    """Assert a tool error whose text is not generic, and does not only repeat `arguments`."""
    expected = "a tool error that states the reason"
    if result.error:
        cause = "Version 1 converted this exception to a tool error. Now raise ToolError."
        raise result.create_failure(expected, cause)
    inputs = [str(float(argument)) for argument in arguments]
    if not is_informative(result.assert_tool_error().text, inputs):
        cause = "Keep the starter's message, which explains why the number is invalid."
        raise result.create_failure(expected, cause)


def extract_message_template(result: RequestResult) -> str:
    """Return an error's text without its numbers, and without the tool's name in the prefix."""
    text = re.sub(r"^Error executing tool \w+", "", result.text)
    return re.sub(r"-?\d[\d.e+-]*", "", text)


@check("old_calculator", "returns a tool error with its own message for each invalid argument")
def check_invalid_argument_returns_tool_error(submission: Submission) -> None:
    for dividend, divisor in [(9, 0), (0, 0), (-2.5, -0.0)]:
        result = submission.call_tool("divide", a=dividend, b=divisor)
        assert_error_has_reason(result, dividend, divisor)
    divisor_template = extract_message_template(result)
    for number in (-9, -1e-305):
        result = submission.call_tool("square_root", number=number)
        assert_error_has_reason(result, number)
        if extract_message_template(result) == divisor_template:
            cause = "One tool has the other tool's message. Give each error its own reason."
            raise result.create_failure("the reason that applies to each tool", cause)


def assert_progress_reported(submission: Submission, numbers: list[float]) -> None:
    """Call `total`, and assert its result and its progress notifications."""

    async def ignore_progress(progress: float, total: float | None, message: str | None) -> None:
        """A client requests progress notifications only if it has a callback."""

    description = format_call("total", numbers=numbers)
    start_index = len(submission.trace.messages)
    result = submission.send_request(
        description,
        lambda connection: connection.call_tool(
            "total", {"numbers": numbers}, progress_callback=ignore_progress
        ),
    )
    cause = "Add every number, in the order of the list."
    result.assert_value(functools.reduce(operator.add, numbers, 0), cause)
    actual = [
        (message.params.get("progress"), message.params.get("total"))
        for message in submission.trace.messages[start_index:]
        if message.method == "notifications/progress"
    ]
    if actual[:1] == [(0, len(numbers))]:  # An answer may also report that it has started.
        del actual[0]
    expected = [(index + 1, len(numbers)) for index in range(len(numbers))]
    cause = "After each number, await `ctx.report_progress(done, len(numbers))`."
    assert_equal(f"{description}, progress and total in each notification", actual, expected, cause)


@check("old_calculator", "reports progress for each number that total adds")
def check_progress_reported(submission: Submission) -> None:
    parameter_names = list(submission.get_tool("total").input_schema.get("properties", {}))
    cause = "The SDK supplies a parameter itself only if its type hint is `Context`."
    assert_equal("the parameters of total in tools/list", parameter_names, ["numbers"], cause)
    assert_progress_reported(submission, [4, 1.5, 2])
    generator = create_random("old_calculator")
    long_list = [1e16, -1e16, 0, 1, 1]
    long_list += [generator.uniform(-1, 1) for _ in range(MAX_NUMBER_COUNT - len(long_list))]
    for numbers in ([], [-2.5], long_list):
        assert_progress_reported(submission, numbers)
    assert_full_precision(submission.call_tool("total", numbers=[1e-20, 1e-20 / 3]), 4e-20 / 3)
    assert_every_digit(submission.call_tool("total", numbers=[0.1, 0.2]), 0.1 + 0.2)
    cause = "Keep the loop that adds the numbers. `sum` and `math.fsum` can round differently."
    submission.call_tool("total", numbers=[1e16, 1, -1e16]).assert_value(0, cause)


@check("old_calculator", "serves both constants, and returns -32602 for an unknown one")
def check_constants_served(submission: Submission) -> None:
    for name, value in [("e", math.e), ("pi", math.pi)]:
        result = submission.read_resource(f"constants://{name}")
        result.assert_value(value)
        if result.value != value:
            raise result.create_failure(str(value), "Return every digit of the constant.")
    generated_name = generate_word(create_random("old_calculator"))
    for name in ("tau", "phi", "E", "%20pi", "p", "pie", generated_name):
        result = submission.read_resource(f"constants://{name}")
        assert_invalid_params(result, "Raise ResourceNotFoundError for an unknown constant.")


@check("old_calculator", "writes only protocol messages to stdout")
def check_stdout_has_only_messages(submission: Submission) -> None:
    submission.connection.close()  # A server can also print while it shuts down.
    for event in submission.trace.events:
        if event.kind == "stray":
            cause = "A client parses each line of stdout as a message. Print with file=sys.stderr."
            raise CheckFailedError("stdout", "only JSON-RPC", format_value(event.text), cause)


# This server's tool returns the negotiated protocol version, `sys.prefix` and the process id. It
# does not import the SDK, because that import takes about a second.
VERSION_SERVER_SOURCE = """
import json, os, sys

error_code = ERROR_CODE
version = None if error_code else "2026-07-28"
for request in map(json.loads, sys.stdin):
    if request.get("method") == "initialize":
        version = request["params"]["protocolVersion"]
    if "id" in request and not version:
        error = {"code": error_code, "message": "Send initialize first."}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": error}), flush=True)
    elif "id" in request:
        result = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
        result |= {"supportedVersions": [version], "protocolVersion": version}
        result |= {"capabilities": {"tools": {}}, "serverInfo": {"name": "era", "version": "1"}}
        result |= {"_meta": {"io.modelcontextprotocol/serverInfo": result["serverInfo"]}}
        result |= {"tools": [{"name": "version", "inputSchema": {"type": "object"}}]}
        texts = [version, sys.prefix, str(os.getpid())]
        result |= {"content": [{"type": "text", "text": text} for text in texts]}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
# The specification does not define a legacy server's error code for a request before `initialize`.
NOT_INITIALIZED_CODE = -32002


def write_version_server(path: Path, error_code: int | None = None) -> None:
    """Write a server. With `error_code`, it is a legacy server that requires `initialize`."""
    path.write_text(VERSION_SERVER_SOURCE.replace("ERROR_CODE", str(error_code)), "utf-8")


@functools.cache
def create_library_server() -> MCPServer[None]:
    """Create a server that returns each kind of result and error. It has no state."""
    server: MCPServer[None] = MCPServer("library", log_level="ERROR")
    image = Image(data=b"a picture", format="png")

    @server.tool()
    def renew(book: str, notify: bool = False) -> str:
        """Renew a loan."""
        return f"Renewed {book}" + (", with a reminder" if notify else "")

    @server.tool(structured_output=False)
    def list_shelf(titles: tuple[str, ...] = ()) -> Any:
        """Show a picture of the shelf, followed by its titles."""
        return [image, *titles]

    @server.tool()
    def reserve(book: str) -> CallToolResult:
        """Return a tool error that has two text blocks."""
        return CallToolResult(
            content=[TextContent(text=f"{book} is reserved."), TextContent(text="Try later.")],
            is_error=True,
        )

    @server.tool()
    def cancel_loan(book: str) -> str:
        """Fail with a protocol error."""
        raise MCPError(INVALID_PARAMS, f"There is no loan of {book}.")

    generated_name = generate_word(create_random("old_client"))
    server.add_tool(renew, name=generated_name, description=f"Renew a loan at {generated_name}.")
    return server


async def invoke_run_call(
    submission_module: ModuleType, tool_name: str, arguments: str
) -> tuple[str, object]:
    """Call the learner's `run_call`. Return the call's description and the return value."""
    description = format_call("run_call", tool_name, arguments).replace("(", "(client, ", 1)
    async with Client(create_library_server()) as client:
        text = await submission_module.run_call(client, tool_name, arguments)
    return description, text


def write_python_wrappers(directory: Path) -> Path:
    """Write POSIX commands that run Python, and return the path of the file that they create."""
    marker_path = directory / "wrapper_was_run"
    script = f': > {shlex.quote(str(marker_path))}\nexec {shlex.quote(sys.executable)} "$@"'
    for name in ("python", "python3"):
        (directory / name).write_text(f"#!/bin/sh\n{script}\n", "utf-8")
        (directory / name).chmod(0o700)
    return marker_path


class CallerError(
    MCPError,
    FileNotFoundError,
    PermissionError,
    ConnectionError,
    TimeoutError,
    ValueError,
    RuntimeError,
):
    """The exception that a check raises inside `async with connect(path)`.

    Its base classes are the exceptions that an answer may catch to handle a failed connection.
    """


class CallerInterrupt(BaseException):
    """Like `CancelledError` and `KeyboardInterrupt`, this is not a subclass of `Exception`."""


def assert_server_exited(description: str, process_id: int) -> None:
    """Assert that the server's process no longer exists."""
    if psutil.pid_exists(process_id):
        # The event loop cannot shut down while an unclosed client is reading from the process.
        psutil.Process(process_id).kill()
        cause = "Yield inside `async with Client(...)`, so that the connection closes afterwards."
        raise CheckFailedError(description, "the server to exit", "it is still running", cause)


async def assert_modern_connection(submission_module: ModuleType, server_path: Path) -> None:
    """Connect with no Python on PATH, and leave the `async with` block by an exception."""
    description = f"connect({format_value(str(server_path))})"
    result = None
    is_propagated = False
    replacement = ""
    cause = "A path can be relative to the current directory. Pass it as is, and do not set `cwd`."
    actual = "MCPError"
    try:
        with patch.dict(os.environ, PATH=str(server_path.parent.absolute())):
            async with submission_module.connect(str(server_path)) as client:
                result = await client.call_tool("version", {})
                raise CallerError(INTERNAL_ERROR, "The caller failed.")
    except* CallerError:
        is_propagated = True
    except* (RuntimeError, GeneratorExit) as errors:
        # An answer can convert the caller's exception, or handle it and yield a second time.
        if result is None:
            raise
        replacement = format_value(errors.exceptions[0])
    except* FileNotFoundError:
        description = "connect(path), with no Python on PATH"
        cause = "The command `python` may be missing, or may lack the SDK. Use sys.executable."
        actual = "FileNotFoundError"
    except* MCPError:
        pass
    if result is None:
        raise CheckFailedError(description, "a connection", actual, cause)
    version, prefix, process_id = (block.text for block in result.content)
    description = "an exception inside `async with connect(path)`"
    assert_server_exited(description, int(process_id))
    if not is_propagated:
        cause = "Do not catch exceptions around `yield`. They belong to the caller."
        actual = replacement or "it was caught"
        raise CheckFailedError(description, "the exception to propagate", actual, cause)
    cause = (
        "`initialize` is the legacy handshake. By default, `Client` tries server/discover first."
    )
    assert_equal("connect(path)", version, MODERN_VERSION, cause)
    cause = "Use sys.executable unchanged. Resolving its symbolic link leaves the environment."
    expected_prefix = str(Path(sys.prefix).resolve())
    assert_equal("the server's sys.prefix", str(Path(prefix).resolve()), expected_prefix, cause)


async def assert_file_name_accepted(submission_module: ModuleType) -> None:
    """Connect to a legacy server by only its file name, and leave the block by an interrupt."""
    file_name = "local_server.py"
    write_version_server(Path(file_name), NOT_INITIALIZED_CODE)
    try:
        async with submission_module.connect(file_name) as client:
            result = await client.call_tool("version", {})
            raise CallerInterrupt
    except* CallerInterrupt:
        pass
    except* (OSError, MCPError) as errors:
        description = format_call("connect", file_name)
        actual = type(errors.exceptions[0]).__name__
        cause = "A relative path can be only a file name. Pass it as is, and do not set `cwd`."
        if errors.subgroup(lambda error: getattr(error, "code", None) == NOT_INITIALIZED_CODE):
            description += (
                f", with a server that rejects server/discover with {NOT_INITIALIZED_CODE}"
            )
            cause = "A legacy server can use any error code. `Client` then sends `initialize`."
        raise CheckFailedError(description, "a connection", actual, cause) from None
    description = "a BaseException, such as a cancellation, inside `async with connect(path)`"
    assert_server_exited(description, int(result.content[2].text))


@code_check("old_client", "launches the server with the current Python, and uses 2026-07-28")
async def check_modern_connection(submission_module: ModuleType) -> None:
    server_path = Path("servers", f"{generate_word(create_random('old_client'))} server.py")
    server_path.parent.mkdir(exist_ok=True)
    write_version_server(server_path)
    await assert_modern_connection(submission_module, server_path)

    server_path = server_path.with_name("legacy_server.py").absolute()
    write_version_server(server_path, METHOD_NOT_FOUND)
    marker_path = write_python_wrappers(server_path.parent)
    try:
        with patch.dict(os.environ, PATH=str(server_path.parent)):
            async with submission_module.connect(str(server_path)) as client:
                definitions = await submission_module.tool_definitions(client)
                text = await submission_module.run_call(client, "version", "{}")
                result = await client.call_tool("version", {})
    except* MCPError:
        description = "connect(path), with a server that needs `initialize`"
        cause = "The old client worked with legacy servers. Do not set `mode` to one version."
        raise CheckFailedError(description, "a connection", "MCPError", cause) from None
    assert_server_exited("the end of `async with connect(path)`", int(result.content[2].text))
    if marker_path.exists():
        description = "connect(path), with another Python on PATH"
        cause = "The Python on PATH may lack the SDK. Always use sys.executable."
        raise CheckFailedError(description, "the current Python", "the Python on PATH", cause)
    names = [definition["function"]["name"] for definition in definitions]
    cause = "Yield a client that `tool_definitions` and `run_call` can use, with any server."
    description = "connect(path), with a legacy server, then tool_definitions and run_call"
    assert_equal(description, (names, text[:10]), (["version"], "2025-11-25"), cause)
    await assert_file_name_accepted(submission_module)


@code_check("old_client", "gives the model each tool's name, description and input schema")
async def check_tool_definitions_complete(submission_module: ModuleType) -> None:
    async with Client(create_library_server()) as client:
        tools = (await client.list_tools()).tools
        definitions = await submission_module.tool_definitions(client)
    description = "tool_definitions(client)"
    cause = "Return one definition for each tool that the server lists."
    assert_equal(f"len({description})", len(definitions), len(tools), cause)
    functions_by_name = {entry["function"]["name"]: entry["function"] for entry in definitions}
    cause = "Keep the starter's format, with the tool's own name and description."
    for definition in definitions:
        assert_equal(f'{description}, "type"', definition.get("type"), "function", cause)
    for tool in tools:
        function = functions_by_name.get(tool.name, {})
        assert_equal(
            f'{description}, "description" of {tool.name}',
            function.get("description"),
            tool.description,
            cause,
        )
        assert_equal(
            f'{description}, "parameters" of {tool.name}',
            function.get("parameters"),
            tool.input_schema,
            "`model_dump()` now returns snake_case keys. Use `tool.input_schema`.",
        )

    tools = generate_tool_definitions(create_random("old_client definitions"))
    undescribed_tool = Tool(
        name="ping", title="Ping", input_schema={"type": "object", "maxProperties": 0}
    )
    server = RecordingServer()
    async with server.create_client() as client:
        definitions = await submission_module.tool_definitions(client)
        cause = "A server can have no tools. Return an empty list in that case."
        assert_equal(f"{description}, for a server with no tools", definitions, [], cause)
        server.tools = tools[:1]
        await submission_module.tool_definitions(client)
        server.tools = [undescribed_tool, *tools]
        definitions = await submission_module.tool_definitions(client)
    cause = "Return one definition for each tool that is listed now, even if it has no description."
    assert_equal(f"len({description})", len(definitions), len(tools) + 1, cause)
    names = [entry["function"]["name"] for entry in definitions]
    expected_names = [tool.name for tool in server.tools]
    cause = "Keep the names and the order of the server's list."
    assert_equal(f"{description}, the names", names, expected_names, cause)
    function = definitions[0]["function"]
    actual_entry = (function.get("description") or None, function.get("parameters"))
    cause = "A tool can have no description. Copy its schema, and do not invent a description."
    assert_equal(
        f"{description}, the entry for ping",
        actual_entry,
        (None, undescribed_tool.input_schema),
        cause,
    )
    definitions_by_name = dict(zip(names, definitions, strict=True))
    cause = "Copy the whole name, description and schema unchanged, and add no other key."
    for tool in tools:
        function = {"name": tool.name, "description": tool.description}
        expected = {"type": "function", "function": function | {"parameters": tool.input_schema}}
        actual = definitions_by_name.get(tool.name)
        assert_equal(f"{description}, the entry for {tool.name}", actual, expected, cause)


@code_check("old_client", "parses the arguments as a JSON object, and never runs them as code")
async def check_arguments_parsed_as_json(submission_module: ModuleType) -> None:
    python_cause = "These arguments are not valid JSON. Parse them only with json.loads."
    type_cause = "This is valid JSON, but it is not an object. Check that the value is a dict."
    title = generate_word(create_random("old_client"))
    for tool_name, arguments, cause in [
        ("renew", '{"book": "Dra" + "cula"}', python_cause),
        ("renew", "{'book': 'Dracula'}", python_cause),
        ("list_shelf", '{"titles": ', python_cause),
        ("list_shelf", "null", type_cause),
        ("list_shelf", "[]", type_cause),
        ("renew", f'"{title}"', type_cause),
    ]:
        description, text = await invoke_run_call(submission_module, tool_name, arguments)
        if not str(text).startswith("Error: "):
            expected = 'text that starts with "Error: "'
            raise CheckFailedError(description, expected, format_value(text), cause)
    arguments = json.dumps({"book": title, "notify": True})
    description, text = await invoke_run_call(submission_module, "renew", arguments)
    cause = "These arguments are a valid JSON object. Call the tool, and return its text."
    assert_equal(description, text, f"Renewed {title}, with a reminder", cause)

    server = RecordingServer({"Get.item": create_result(["Done."])})
    generator = create_random("old_client arguments")
    valid_arguments = generate_arguments(generator)
    unusual_arguments = {
        "arguments": {"json": '{"a": true}', "id": 2**53 - 1},
        "": generate_long_text(generator),
        "error": "__import__('os') ```json",
    }
    async with server.create_client() as client:
        cause = 'This is not a JSON object. Return "Error: " and a reason, and call no tool.'
        invalid_texts = ["", " ", "0", "true", '"{}"', '[["a", 1]]', "[{}]", "{} x", "{}{}"]
        invalid_texts += ["false", "1.5", '""', '{"a": None}', '{"a": 1} // comment']
        invalid_texts += ['{"a": True}', "```{}```"]
        # JSON allows only four whitespace characters, and `str.strip` also removes others.
        invalid_texts += ["{}\u00a0", "\f{}", "{\u00a0}", "{}\u2028", "{}\0"]
        for arguments in (*invalid_texts, *MALFORMED_JSON_OBJECTS):
            text = await submission_module.run_call(client, "Get.item", arguments)
            description = f"run_call(client, 'Get.item', {arguments!r})"
            if server.calls or not str(text).startswith("Error: "):
                actual = "a call to the tool" if server.calls else format_value(text)
                raise CheckFailedError(description, "an error text, and no call", actual, cause)
        code = "open('code_was_run', 'w').close()"
        for arguments in (code, f'{{"a": {code}}}'):
            await submission_module.run_call(client, "Get.item", arguments)
            if Path("code_was_run").exists():
                description = f"run_call(client, 'Get.item', {arguments!r})"
                raise CheckFailedError(description, "no code to run", "it ran", python_cause)
        cause = "These arguments are a valid JSON object. Send them unchanged, in one call."
        cases: list[JsonObject] = [valid_arguments, valid_arguments, unusual_arguments]
        cases += [{"arguments": {}}, {}]
        for expected_arguments in cases:
            server.calls.clear()
            arguments = f" {json.dumps(expected_arguments, indent=1)}"
            await submission_module.run_call(client, "Get.item", arguments)
            description = f"run_call, with the arguments {format_value(expected_arguments)}"
            assert_equal(description, server.calls, [("Get.item", expected_arguments)], cause)


@code_check("old_client", 'returns "Error: " and the reason for a tool error or a protocol error')
async def check_errors_reported(submission_module: ModuleType) -> None:
    title = generate_word(create_random("old_client"))
    for tool_name, reason, cause in [
        (
            "reserve",
            f"{title} is reserved.\nTry later.",
            "The attribute is now `is_error`. If it is true, add the prefix to the joined text.",
        ),
        (
            "cancel_loan",
            f"There is no loan of {title}.",
            "The client raises MCPError for a protocol error. Return the exception's message.",
        ),
    ]:
        arguments = json.dumps({"book": title})
        description, text = await invoke_run_call(submission_module, tool_name, arguments)
        if text != f"Error: {reason}":
            expected = format_value(f"Error: {reason}")
            raise CheckFailedError(description, expected, format_value(text), cause)
    generator = create_random("old_client errors")
    cause = (
        "Make one call. Return the prefix and the unchanged message for every MCPError, whatever "
        "its code is."
    )
    # The server decides which tools exist, so `run_call` must also call one that is not listed.
    server = RecordingServer(tools=[Tool(name="other", input_schema={"type": "object"})])
    async with server.create_client() as client:
        for code, message in [
            (INTERNAL_ERROR, generate_text(generator)),
            (METHOD_NOT_FOUND, "Error: busy"),
            (INVALID_PARAMS, ""),
            (-32000, generate_long_text(generator)),
            (-32001, "Too slow"),
            (1, "Unknown code"),
        ]:
            server.outcomes["fail"] = MCPError(code, message, "data")
            server.calls.clear()
            text = await submission_module.run_call(client, "fail", "{}")
            description = f"run_call, for the protocol error {code}, {format_value(message)}"
            assert_equal(description, text, f"Error: {message}", cause)
            assert_equal(f"{description}, the number of calls", len(server.calls), 1, cause)


@code_check("old_client", "returns the text of every text block, and skips other blocks")
async def check_text_blocks_joined(submission_module: ModuleType) -> None:
    cause = 'A result can have any number of blocks. Join those whose type is "text" with "\\n".'
    generator = create_random("old_client")
    generated_titles = [generate_word(generator) for _ in range(3)]
    for titles in (["Emma", "Dracula"], generated_titles, []):
        arguments = json.dumps({"titles": titles} if titles else {})
        try:
            description, text = await invoke_run_call(submission_module, "list_shelf", arguments)
        except* AttributeError:
            description = "run_call, for a result that starts with an image"
            raise CheckFailedError(description, "its text", "AttributeError", cause) from None
        assert_equal(description, text, "\n".join(titles), cause)

    server = RecordingServer()
    cause = (
        "Join the unchanged text of every text block, even if it is empty, repeated or long. "
        'Add the prefix "Error: " exactly when `is_error` is true, and make only one call.'
    )
    async with server.create_client() as client:
        text_lists = [*generate_text_lists(generator), [""], [' {"a":  1}\r\n \n']]
        cases = list(itertools.product(text_lists, ("", "Error: "), (True, False)))
        cases.append((["a"] * 120 + ["b" * LARGE_RESULT_LENGTH], "", False))
        for texts, prefix, has_other_blocks in cases:
            result = create_result(texts, is_error=bool(prefix))
            if not has_other_blocks:
                annotations = Annotations(audience=["user"], priority=0)
                content = [TextContent(text=text, annotations=annotations) for text in texts]
                result = CallToolResult(content=[*content], is_error=bool(prefix))
            server.outcomes["read"] = result
            server.calls.clear()
            text = await submission_module.run_call(client, "read", "{}")
            description = f"run_call, for is_error={bool(prefix)} and {format_value(texts)}"
            assert_equal(description, text, prefix + "\n".join(texts), cause)
            assert_equal(f"{description}, the number of calls", len(server.calls), 1, cause)
        server.outcomes["read"] = CallToolResult(content=[], structured_content={"result": 3})
        text = await submission_module.run_call(client, "read", "{}")
        cause = "A result with no text block gives an empty string. Ignore `structured_content`."
        assert_equal("run_call, for a result that has only structured content", text, "", cause)
