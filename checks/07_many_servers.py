"""Checks for lesson 07: server failures, tool name collisions and the size of a tool list."""

import itertools
import json
import math
import re
import string
from collections import Counter
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.server import Server
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    LATEST_PROTOCOL_VERSION,
    METHOD_NOT_FOUND,
    REQUEST_TIMEOUT,
    Implementation,
    ListToolsResult,
    ServerCapabilities,
    Tool,
    ToolsCapability,
)

from mcp_kit.grading import (
    FUNCTION_NAME_PATTERN,
    CheckFailedError,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_call,
    format_value,
    truncate_text,
)

from .random_words import generate_words
from .virtual_clock import run_in_virtual_time

# This count exceeds the limits at which code usually truncates a list.
MANY_ITEMS_COUNT = 110
# A real client is slow to connect, so with more servers, each `MockServer` acts as its client.
MAX_REAL_CLIENT_COUNT = 4


@dataclass
class MockServer:
    """A server whose first `tools/list` returns tools or an error after `delay_seconds`.

    Every later request succeeds immediately, which exposes an answer that retries.
    """

    name: str
    tool_names: list[str] = field(default_factory=list)
    delay_seconds: float = 0
    error_code: int | None = None
    request_count: int = 0

    # An answer may read these attributes of a real client, for example to log a failure.
    protocol_version = LATEST_PROTOCOL_VERSION
    server_info = Implementation(name="mock", version="1.0")
    server_capabilities = ServerCapabilities(tools=ToolsCapability())
    instructions = None

    @property
    def session(self) -> "MockServer":
        """This object, for an answer that uses `client.session.list_tools`."""
        return self

    async def list_tools(self, *args: object, **options: object) -> ListToolsResult:
        """Handle `tools/list`. With this method, the object can also replace a client."""
        self.request_count += 1
        if self.request_count == 1:
            await anyio.sleep(self.delay_seconds)
            if self.error_code is not None:
                raise MCPError(self.error_code, "The database is unavailable.")
        return ListToolsResult(tools=self.create_tools())

    def create_tools(self) -> list[Tool]:
        """Create the definition of each tool."""
        schema = {"type": "object", "title": self.name}
        return [Tool(name=name, title=self.name, input_schema=schema) for name in self.tool_names]


STOCK_SERVER = MockServer("stock", ["level", "reorder"])
POST_SERVER = MockServer("post", ["track"])
FAILING_SERVER = MockServer("failing", error_code=INTERNAL_ERROR)
UNRESPONSIVE_SERVER = MockServer("unresponsive", delay_seconds=math.inf)


async def call_gather_tools(
    submission_module: ModuleType,
    servers: list[MockServer],
    timeout_seconds: float,
    call_description: str,
    cause: str,
) -> object:
    """Connect to each server, and return the result of `gather_tools`."""
    expected = "a dict and a list"
    async with AsyncExitStack() as exit_stack:
        clients: dict[str, Client | MockServer] = {}
        for server in servers:
            clients[server.name] = server
            if len(servers) <= MAX_REAL_CLIENT_COUNT:
                client = Client(Server("mock", on_list_tools=server.list_tools))
                clients[server.name] = await exit_stack.enter_async_context(client)
        argument = dict(clients)
        with anyio.move_on_after((len(servers) + 1) * (2 * timeout_seconds + 60)):
            try:
                result = await submission_module.gather_tools(argument, timeout_seconds)
            except (MCPError, TimeoutError) as error:
                actual = f"{type(error).__name__} was raised"
                raise CheckFailedError(call_description, expected, actual, cause) from None
            cause = "The caller still needs `clients`, so do not change it."
            assert_equal(f"{call_description}, then clients", [*argument], [*clients], cause)
            for name in clients:
                if argument[name] is not clients[name]:
                    expected = f"clients[{name!r}] to be unchanged"
                    actual = format_value(argument[name])
                    raise CheckFailedError(call_description, expected, actual, cause)
            return result
    cause = "A client has no timeout by default. Pass `seconds` to `asyncio.wait_for`."
    raise CheckFailedError(call_description, expected, "no result", cause)


def assert_tools_gathered(
    submission_module: ModuleType,
    servers: list[MockServer],
    cause: str,
    timeout_seconds: float = 4,
    uses_real_time: bool = False,
) -> None:
    """Assert that `gather_tools` separates the working servers from the failed ones."""
    servers = [replace(server) for server in servers]  # Each copy counts its own requests.
    labels = [
        f"{server.name} ({server.delay_seconds:g} s)"
        if 0 < server.delay_seconds < math.inf
        else server.name
        for server in servers
    ]
    server_names = truncate_text(", ".join(labels) or "no servers", 200)
    call_description = f"gather_tools(clients for {server_names}; seconds={timeout_seconds})"
    result = run_in_virtual_time(
        call_gather_tools(submission_module, servers, timeout_seconds, call_description, cause),
        uses_real_time,
    )
    match result:
        case [dict() as tools_by_server, list() as failed_names]:
            pass
        case _:
            cause = "End the function with `return tools, failed`."
            raise CheckFailedError(
                call_description, "a dict and a list", format_value(result), cause
            )
    actual_tools = {}
    for name, tools in tools_by_server.items():
        if not isinstance(tools, list) or not all(isinstance(tool, Tool) for tool in tools):
            expected = f"a list of Tool objects for {name}"
            cause = "Store the `.tools` attribute of the result of `list_tools`."
            raise CheckFailedError(call_description, expected, format_value(tools), cause)
        actual_tools[name] = [tool.name for tool in tools]
    expected_tools = {}
    expected_failures = []
    for server in servers:
        if server.error_code is None and server.delay_seconds < timeout_seconds:
            expected_tools[server.name] = server.tool_names
        else:
            expected_failures.append(server.name)
    assert_equal(call_description, actual_tools, expected_tools, cause)
    for server in servers:
        if server.name in expected_tools:
            cause = "Store the `Tool` objects that the server listed, unchanged."
            assert_equal(
                call_description, tools_by_server[server.name], server.create_tools(), cause
            )
    cause = "The list must contain the name of each failed server once, and nothing else."
    assert_equal(call_description, sorted(failed_names, key=str), sorted(expected_failures), cause)
    cause = "Call `list_tools` once for each server, and use the result that `wait_for` returns."
    for server in servers:
        if server.request_count > 1:
            expected = f"1 request to {server.name}"
            actual = f"{server.request_count} requests"
            raise CheckFailedError(call_description, expected, actual, cause)


@code_check("lost_server", "lists the tools of every working server, even a server with no tools")
def check_working_servers_are_listed(submission_module: ModuleType) -> None:
    servers = [STOCK_SERVER, MockServer("empty"), POST_SERVER]
    cause = "Store each server's tools under its name. An empty list is not a failure."
    assert_tools_gathered(submission_module, servers, cause)
    assert_tools_gathered(submission_module, [], "With no clients, both results are empty.")
    tool_names = [f"Get.item_{index}" for index in range(130, 0, -1)]
    servers = [MockServer(name, tool_names) for name in ("My Wiki", "my wiki", " my wiki ")]
    cause = "Keep each server's name and all its tools in order, even if another server has them."
    assert_tools_gathered(
        submission_module, [*servers, MockServer("", ["search"]), POST_SERVER], cause
    )


@code_check("lost_server", "continues after a server returns an error")
def check_error_does_not_end_loop(submission_module: ModuleType) -> None:
    cause = "An error must not end the loop. Put the `try` inside the loop, and then continue."
    assert_tools_gathered(submission_module, [STOCK_SERVER, FAILING_SERVER, POST_SERVER], cause)
    generator = create_random("lost_server")
    error_codes = [METHOD_NOT_FOUND, INVALID_PARAMS, CONNECTION_CLOSED, REQUEST_TIMEOUT, 0]
    servers = [MockServer(f"Error {code}", ["search"], error_code=code) for code in error_codes]
    servers.append(MockServer(generate_words(generator, 1)[0], generate_words(generator, 3)))
    generator.shuffle(servers)
    cause = "Several servers can fail, and the first MCPError is a failure, whatever its code."
    assert_tools_gathered(submission_module, servers, cause)
    cause = "Every server can fail. Return both values in that case too."
    assert_tools_gathered(submission_module, [replace(FAILING_SERVER, name="stock")], cause)
    cause = "A server can recover, and its tools can change. Keep nothing from an earlier call."
    servers = [MockServer(name, ["status"]) for name in ("stock", "failing")]
    assert_tools_gathered(submission_module, servers, cause)


@code_check("lost_server", "continues after a server does not respond")
def check_timeout_does_not_end_loop(submission_module: ModuleType) -> None:
    servers = [STOCK_SERVER, FAILING_SERVER, UNRESPONSIVE_SERVER, POST_SERVER]
    cause = "Give each server its own timeout, and catch TimeoutError as well as MCPError."
    assert_tools_gathered(submission_module, servers, cause)
    cause = "Every server can time out. Return both values in that case too."
    assert_tools_gathered(submission_module, [UNRESPONSIVE_SERVER], cause)


@code_check("lost_server", "uses `seconds` as the timeout")
def check_timeout_is_seconds_argument(submission_module: ModuleType) -> None:
    servers = [MockServer("slow", ["search"], delay_seconds=0.12)]
    cause = "This server responds after 0.12 s. Use `seconds` as the timeout, not a fixed number."
    for timeout_seconds in (0.01, 4, 0):
        assert_tools_gathered(submission_module, servers, cause, timeout_seconds)
    cause = (
        "Give each server exactly `seconds`. Do not share, divide, round or limit the timeout, "
        "and do not retry."
    )
    factors_by_name = {"first": 0.99, "late": 1.01, "second": 0.99, "later": 2.5, "third": 0.99}
    for timeout_seconds in (20, 2.5, 40_000):
        servers = [
            MockServer(name, ["search"], factor * timeout_seconds)
            for name, factor in factors_by_name.items()
        ]
        assert_tools_gathered(submission_module, servers, cause, timeout_seconds)
    # This case exposes a shared deadline on a clock that `run_in_virtual_time` does not replace.
    servers = [MockServer("late", delay_seconds=0.05), POST_SERVER]
    assert_tools_gathered(submission_module, servers, cause, 0.02, uses_real_time=True)
    generator = create_random("lost_server delays")
    servers = [
        MockServer(name, [name], generator.choice([0, 1, 3.9, 4.1, math.inf]), error_code)
        for name in generate_words(generator, MANY_ITEMS_COUNT)
        for error_code in generator.choices([None, None, INTERNAL_ERROR])
    ]
    cause = "Each server's result depends only on that server, however many others fail or wait."
    assert_tools_gathered(submission_module, servers, cause)


SHORT_VALID_NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,20}")
# With `re.IGNORECASE`, the range a-z matches the last three characters.
INVALID_CHARACTERS = (
    re.sub("[_-]", "", string.punctuation) + " \t\r\n\0ñ数٣²😀\u0301\u212a\u017f\u0130"
)
MAX_TOOL_COUNT = 200  # The task of name_clash states this limit.
# Among 60,000 names, a hash of 7 hexadecimal digits has about 7 collisions.
HASH_BATCH_COUNT = 300
# The task accepts a hash of 8 hexadecimal digits, which has 2**32 values. One of 7 has 2**28.
MIN_HASH_VALUE_COUNT = 2**31
ORIGINAL_NAMES_CAUSE = "Each value must be the original (server, tool) pair. Change only the key."


def assert_tools_named(
    submission_module: ModuleType, servers: dict[str, list[str]], cause: str
) -> list[str]:
    """Assert that `name_tools` gives each tool one valid, descriptive name, and list the names."""
    call_description = format_call("name_tools", servers)
    expected_pairs = dict.fromkeys((server, tool) for server in servers for tool in servers[server])
    # The task lets an answer change its argument, and the callers reuse these lists.
    argument = {server: list(tools) for server, tools in servers.items()}
    pairs_by_name = submission_module.name_tools(argument)
    if not isinstance(pairs_by_name, dict):
        cause = "Return the dict after both loops have ended."
        raise CheckFailedError(call_description, "a dict", format_value(pairs_by_name), cause)
    for name, pair in pairs_by_name.items():
        if not isinstance(pair, tuple | list) or tuple(pair) not in expected_pairs:
            expected = "an original (server, tool) pair"
            raise CheckFailedError(
                call_description, expected, format_value(pair), ORIGINAL_NAMES_CAUSE
            )
        if not isinstance(name, str) or not FUNCTION_NAME_PATTERN.fullmatch(name):
            raise CheckFailedError(
                call_description,
                "1 to 64 ASCII letters, digits, underscores or hyphens",
                f"{format_value(name)} ({len(str(name))} characters)",
                "If one name is invalid, the model's API rejects the whole request.",
            )
    entry_counts = Counter(map(tuple, pairs_by_name.values()))
    for pair in expected_pairs:
        if entry_counts[pair] != 1:
            expected = f"1 entry for {format_value(pair)}"
            actual = f"{entry_counts[pair]} entries"
            cause = "Give each tool only one name." if entry_counts[pair] else cause
            raise CheckFailedError(call_description, expected, actual, cause)
    for name, (server, tool) in pairs_by_name.items():
        is_short_and_valid = all(map(SHORT_VALID_NAME_PATTERN.fullmatch, (server, tool)))
        if is_short_and_valid and (server not in name or tool not in name):
            expected = f"a name that contains {server} and {tool}"
            cause = "The model chooses by name, so keep both short, valid names unchanged in it."
            raise CheckFailedError(call_description, expected, format_value(name), cause)
    return list(pairs_by_name)


@code_check("name_clash", "gives each tool a name that contains the server's name and its own")
def check_duplicate_tool_names_are_qualified(submission_module: ModuleType) -> None:
    cause = "A dict keeps one value for each key, so the later tool replaced the earlier one."
    servers = {"wiki": ["search", "edit"], "empty": [], "mail": ["search"]}
    assert_tools_named(submission_module, servers, cause)
    assert_tools_named(submission_module, {"Team-Wiki2": ["getPage_v2"]}, cause)
    assert_tools_named(submission_module, {"_wiki": ["import_"], "-mail": ["send-"]}, cause)
    generator = create_random("name_clash")
    first_server, second_server, tool = (
        "".join(generator.choices(string.ascii_letters + string.digits, k=20)) for _ in range(3)
    )
    assert_tools_named(submission_module, {first_server: [tool], second_server: [tool]}, cause)
    servers = {"a__b": ["c--d", "__", "2"], "2": ["2", "mcp_get_tool"], "mcp-server": ["_", "-"]}
    assert_tools_named(submission_module, servers, cause)


@code_check("name_clash", "returns only names that the model's API accepts")
def check_names_are_valid(submission_module: ModuleType) -> None:
    generator = create_random("name_clash")
    generated_server = "".join(generator.sample(INVALID_CHARACTERS, len(INVALID_CHARACTERS)))
    cause = "Every tool needs exactly one entry."
    for servers in [
        {"my files": ["folder.list"]},
        {"wiki": ["find_" + "long_" * 20]},
        {"café": ["menu"]},
        {"日本語": ["search"], "": ["search"], "notes\n": ["read"]},
        {"server" * 20: ["search"]},
        {generated_server: ["t" * generator.randint(65, 128)]},
        {"": ["."]},
        {"日本語" * 100: ["." * 128]},
        *({f"a{character}": ["b"]} for character in INVALID_CHARACTERS),
        *({"s" * length: ["t" * 32]} for length in range(26, 35)),
    ]:
        assert_tools_named(submission_module, servers, cause)
    # An invalid name elsewhere, or a long list, must not change how a valid pair is named.
    servers = {"my files": ["a.b" * 40], "wiki": ["s" * 20, "a.b"]}
    servers.update({f"{'w' * 17}{index}": ["s" * 20] for index in range(MANY_ITEMS_COUNT)})
    assert_tools_named(submission_module, servers, cause)


@code_check("name_clash", "keeps names unique after it replaces characters or truncates a name")
def check_sanitized_names_are_unique(submission_module: ModuleType) -> None:
    generator = create_random("name_clash")
    long_prefix = generator.choice(string.ascii_lowercase) * 70
    cause = "Two different tools got the same name. Add a number until the final name is unused."
    for servers in [
        {"wiki": ["page.get", "page_get"]},
        {"wiki": [long_prefix + suffix for suffix in "abA"]},
        {"my files": ["read"], "my.files": ["read"], "my_files": ["read"]},
        {server: ["read"] for server in ("日本", "中国", " wiki", "\twiki")},
        {"a": ["b__c", "b_c", "b-c"], "a__b": ["c"], "a_b": ["c"], "a-b": ["c"]},
        {"wiki": ["a_b_1", "a_b_2", "a_b_3", "a_b2", "a.b", "a_b"]},
        {"wiki": ["a_b_2", "a.b", "a_b"]},
        {"wiki": ["a.b", "a_b", "a_b_1", "a_b_2"]},
        {"wiki": [f"{long_prefix}{index}" for index in range(generator.randint(11, 30))]},
    ]:
        assert_tools_named(submission_module, servers, cause)
    servers = {f"{long_prefix}{index}": ["read"] for index in range(MANY_ITEMS_COUNT)}
    assert_tools_named(submission_module, servers, cause)
    assert_hash_collisions_are_resolved(submission_module, cause)
    names = [
        "".join(characters)
        for length in (1, 2, 3)
        for characters in itertools.product("aA2_-.", repeat=length)
    ]
    cause = "Names that differ only in case or in punctuation need different keys too."
    for _ in range(5):
        servers = {
            server: generator.sample(names, 20) for server in generator.sample(names[:42], 6)
        }
        assert_tools_named(submission_module, servers, cause)
    for length in range(50, 66):
        tools = [f"{'t' * length}{symbol}" for symbol in "._"]
        assert_tools_named(submission_module, {"a": tools}, cause)
    assert_tools_named(submission_module, {}, cause)
    assert_ambiguous_pairs_are_named(submission_module)
    assert_indexes_are_separated(submission_module)
    assert_generated_names_are_reserved(submission_module)


def assert_hash_collisions_are_resolved(submission_module: ModuleType, cause: str) -> None:
    """Search for two tools that get one name in separate calls, and assert a call with both.

    Every list starts with the same tool, because an answer may add a hash only after a collision.
    """
    # The tools differ only in the middle, which an answer that keeps both ends also removes.
    template = f"{'t' * 60}{{}}{'t' * 60}"
    first_tool = template.format("")
    tools = [template.format(index) for index in range(MAX_TOOL_COUNT)]
    names = assert_tools_named(submission_module, {"wiki": tools}, cause)
    character_counts = [len(set(column)) for column in itertools.zip_longest(*names[1:])]
    if math.prod(character_counts) >= MIN_HASH_VALUE_COUNT:
        return
    first_names, second_names = (
        assert_tools_named(submission_module, {"wiki": [first_tool, tool]}, cause)
        for tool in tools[:2]
    )
    if first_names == second_names:  # The answer uses a counter, not a hash.
        return
    cause = "A short hash can be equal for two tools. Test that the final name is unused."
    tools_by_name: dict[str, str] = {}
    colliding_tools: list[str] = []
    for batch_index in range(HASH_BATCH_COUNT):
        tools = [template.format(f"{batch_index}_{index}") for index in range(1, MAX_TOOL_COUNT)]
        servers = {"wiki": [first_tool, *tools]}
        pairs_by_name = submission_module.name_tools(servers)
        if len(pairs_by_name) != MAX_TOOL_COUNT:
            call_description = format_call("name_tools", servers)
            actual = f"{len(pairs_by_name)} entries"
            raise CheckFailedError(call_description, f"{MAX_TOOL_COUNT} entries", actual, cause)
        for name, (_, tool) in pairs_by_name.items():
            if tool != first_tool and tools_by_name.setdefault(name, tool) != tool:
                colliding_tools = colliding_tools or [tools_by_name[name], tool]
    assert_tools_named(submission_module, {"wiki": [first_tool, *colliding_tools]}, cause)


def assert_ambiguous_pairs_are_named(submission_module: ModuleType) -> None:
    """Assert the names of pairs that are equal after concatenation, for each usual separator."""
    cause = "Two different pairs can give the same text when you join them. Test the final name."
    for first, second in [("a" * 17, "b" * 17), ("a" * 70, "b" * 70)]:
        for character in "_-.":
            servers = {
                first + character * count: [character * (3 - count) + second] for count in range(4)
            }
            assert_tools_named(submission_module, servers, cause)
    # Invalid pairs come first, so the valid pair of the maximum length is the one that collides.
    servers = {f"{'a' * 19}{end}": [f"{'b' * 19}{end}" for end in "._-"] for end in "._-"}
    assert_tools_named(submission_module, servers, cause)


def assert_indexes_are_separated(submission_module: ModuleType) -> None:
    """Assert names that are equal if an answer adds an index to them with no separator."""
    cause = 'An index can merge with a digit beside it: "a1" + "1" equals "a" + "11".'
    # An answer counts from 0 or from 1, and puts the index before or after the name.
    names = ["1a1", "1b1", *"cdefghij", "1a", "1b"]
    assert_tools_named(submission_module, {"wiki": names}, cause)
    assert_tools_named(submission_module, {name[::-1]: ["read"] for name in names}, cause)
    # These 16 names are equal after sanitization, so a counter for each name reaches 11.
    names = ["".join(characters) for characters in itertools.product("._", repeat=4)]
    assert_tools_named(submission_module, {"wiki": [*names, "____1"]}, cause)
    names = [f"{'t' * 70}{index}" for index in range(12)]
    assert_tools_named(submission_module, dict.fromkeys(names, names), cause)


def assert_generated_names_are_reserved(submission_module: ModuleType) -> None:
    """Assert the names of tools that are named like the answer's own suffixed keys."""
    cause = "A name with a suffix can equal another tool's name. Test the final name, in a loop."
    tools = ["a.b_c", "a_b.c", "a.b.c", "a_b_c", "a-b-c", "abc"]
    # The derived names replace these, so a suffix that depends on an index stays the same.
    placeholders = [f"other{index}" for index in range(len(tools))]
    names = assert_tools_named(submission_module, {"wiki": [*placeholders, *tools]}, cause)
    # The task lets an answer assume that no name contains one of its hashes. Unlike a counter, a
    # hash changes when the tools are renamed, whatever its encoding.
    translation_table = str.maketrans("abc", "def")
    renamed_tools = [tool.translate(translation_table) for tool in tools]
    servers = {"wiki": [*placeholders, *renamed_tools]}
    renamed_keys = {
        key.translate(translation_table)
        for key in assert_tools_named(submission_module, servers, cause)
    }
    derived_tools = []
    for name, placeholder in zip(names[len(tools) :], placeholders, strict=True):
        tool = name.replace("wiki", "").strip("_-")
        has_hash = name.translate(translation_table) not in renamed_keys
        derived_tools.append(placeholder if has_hash or not tool or tool in tools else tool)
    for all_tools in ([*tools, *derived_tools], [*derived_tools, *tools]):
        assert_tools_named(submission_module, {"wiki": list(dict.fromkeys(all_tools))}, cause)


MAX_DEFINITION_CHARACTERS = 700
UNLISTED_VALUE = "any other value"
QUARTERS = ["Q1", "Q2", "Q3", "Q4"]
SALES_BY_REGION = {
    "north": [120, 135, 150, 170],
    "south": [80, 95, 90, 110],
    "east": [200, 180, 210, 260],
    "west": [60, 75, 70, 65],
    "central": [140, 145, 155, 160],
    "online": [310, 330, 390, 480],
}


def list_allowed_values(schema: dict[str, Any], definitions: dict[str, Any]) -> list[Any]:
    """List the values that a schema enumerates, with `UNLISTED_VALUE` if it is not limited."""
    if "$ref" in schema:
        return list_allowed_values(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "const" in schema:
        return [schema["const"]]
    if "enum" in schema:
        return list(schema["enum"])
    if schema.get("type") == "null":
        return [None]
    for constraint in schema.get("allOf", []):
        constraint_values = list_allowed_values(constraint, definitions)
        if UNLISTED_VALUE not in constraint_values:
            return constraint_values
    values = []
    for alternative in schema.get("anyOf", schema.get("oneOf", [])):
        values += list_allowed_values(alternative, definitions)
    return values or [UNLISTED_VALUE]


@check("too_many_tools", "offers one tool, with a description and a short definition")
def check_single_short_definition(submission: Submission) -> None:
    response = submission.send_request("tools/list", lambda connection: connection.list_tools())
    tool_count = len(response.assert_success().result.tools)
    if tool_count > 1:
        cause = "The model receives every tool in every request. Register only `sales`."
        raise CheckFailedError("tools/list", "1 tool", f"{tool_count} tools", cause)
    tool = submission.get_tool("sales")
    if not (tool.description or "").strip():
        cause = "Add a docstring to the function. The SDK uses it as the description."
        raise CheckFailedError("tools/list", "a description of sales", "no description", cause)
    definition = {"name": tool.name, "description": tool.description, "schema": tool.input_schema}
    character_count = len(json.dumps(definition))
    if character_count > MAX_DEFINITION_CHARACTERS:
        raise CheckFailedError(
            "tools/list",
            f"a definition of at most {MAX_DEFINITION_CHARACTERS} characters",
            f"{character_count:,} characters",
            "Shorten the description. The schema already lists the regions and the quarters.",
        )


@check("too_many_tools", "lists every region and every quarter in the input schema")
def check_schema_lists_allowed_values(submission: Submission) -> None:
    input_schema = submission.get_tool("sales").input_schema
    cause = (
        "The model receives only the values that the schema lists. "
        "Use only a `Literal[...]` of the values, with no union with `str` or `None`."
    )
    for parameter, expected in [("region", sorted(SALES_BY_REGION)), ("quarter", QUARTERS)]:
        schema = submission.get_parameter_schema("sales", parameter)
        actual = sorted(set(list_allowed_values(schema, input_schema.get("$defs", {}))), key=str)
        assert_equal(f"tools/list, the allowed values of {parameter}", actual, expected, cause)
    cause = "Define `sales(region, quarter)`, with no other parameter and no default value."
    for key in ("properties", "required"):
        actual = sorted(input_schema.get(key, []))
        assert_equal(f'tools/list, "{key}" of sales', actual, ["quarter", "region"], cause)


@check("too_many_tools", "returns the same numbers as the 24 original tools")
def check_sales_match_original_data(submission: Submission) -> None:
    cause = "Look up the region in SALES. Its list has Q1 at index 0 and Q4 at index 3."
    cases = list(itertools.product(SALES_BY_REGION, enumerate(QUARTERS)))
    for region, (index, quarter) in (*cases, *cases[::-13]):
        response = submission.call_tool("sales", region=region, quarter=quarter)
        unit_count = SALES_BY_REGION[region][index]
        if not response.failed and not isinstance(response.value, int):
            raise response.create_failure(str(unit_count), "Return an `int`, as the old tools did.")
        response.assert_value(unit_count, cause)
    cause = "No original tool had these values. With `Literal[...]`, the SDK rejects them."
    regions = ["mars", "North", " north", "nort", "", "all", None]
    quarters = ["Q0", "Q5", "q1", "Q10", "Q01", "X1", "Q1 ", "1", 1]
    invalid_arguments: list[dict[str, Any]] = [
        *({"region": value, "quarter": "Q1"} for value in regions),
        *({"region": "north", "quarter": value} for value in quarters),
    ]
    for arguments in invalid_arguments:
        response = submission.call_tool("sales", **arguments)
        if not response.failed:
            raise response.create_failure("an error", cause)
