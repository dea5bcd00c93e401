"""Checks for lesson 01: host code that must work with servers that the learner has not seen."""

import asyncio
import copy
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Any
from unittest.mock import patch

from mcp import Client, MCPError
from mcp_types import (
    SERVER_INFO_META_KEY,
    CallToolRequest,
    CallToolRequestParams,
    CallToolResult,
    Tool,
    ToolAnnotations,
)

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_value,
)

from .assertions import assert_list_is_unchanged
from .call_exceptions import create_exceptions
from .edge_values import generate_arguments, generate_long_text, generate_text, list_similar_names
from .exact_json import assert_same_json
from .random_words import generate_words
from .recording_server import (
    RecordingServer,
    create_result,
    create_text_result,
    generate_text_lists,
    generate_tool_definitions,
)
from .virtual_clock import expire_timeouts

CITY_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER_TOOLS = [
    Tool(name="forecast", description="Get the forecast for a city.", input_schema=CITY_SCHEMA),
    Tool(name="sunrise", description="Get a city's time of sunrise.", input_schema=CITY_SCHEMA),
]
# Each schema exposes a different modification, such as strict mode or a default for a missing key.
UNUSUAL_SCHEMAS: list[JsonObject] = [
    {"type": "object"},
    {"type": "object", "additionalProperties": False},
    CITY_SCHEMA | {"additionalProperties": False},
    {
        "type": "object",
        "properties": {
            "unit": {"enum": ["m", "km", None], "default": "m", "examples": ["km"]},
            "day": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
            "tags": {"type": ["array", "null"], "items": {"pattern": "^a"}, "minItems": 0},
            "_region": {"type": "string", "description": "", "x-mcp-header": "Region"},
        },
        "required": ["unit", "day"],
        "oneOf": [{"required": ["tags"]}, {"not": {"required": ["tags"]}}],
        "x-version": 2,
    },
]


def generate_tools() -> list[Tool]:
    """Generate tool definitions whose names, descriptions and schemas must not be altered."""
    generator = create_random("third_format")
    tools = []
    for word in generate_words(generator, generator.randint(3, 5)):
        required_name, optional_name = generate_words(generator, 2)
        schema = {
            "type": "object",
            "properties": {required_name: {"$ref": "#/$defs/Size"}, optional_name: {}},
            "required": [required_name],
            "$defs": {"Size": {"type": "integer", "maximum": generator.randint(1, 999)}},
        }
        description = f"Get the {word}.\n\nIt needs {required_name}.\n"
        tools.append(Tool(name=f"Get-{word}", description=description, input_schema=schema))
    tools.append(Tool(name="ping", description="Ping.", input_schema={"type": "object"}))
    tools.append(Tool(name="city.map", title="Map", description="Map.", input_schema=CITY_SCHEMA))
    return tools


def generate_combined_tools(descriptions: Sequence[str | None]) -> list[Tool]:
    """Generate a tool for each combination of a description, a schema and the optional fields."""
    word = generate_words(create_random("third_format combinations"), 1)[0]
    optional_fields: list[JsonObject] = [
        {},
        {"title": "Title", "annotations": ToolAnnotations(title="Label", read_only_hint=True)},
        {"output_schema": CITY_SCHEMA, "meta": {"com.example/group": word}},
    ]
    combinations = product(descriptions, UNUSUAL_SCHEMAS, optional_fields)
    return [
        Tool(name=f"{index}_{word}", description=description, input_schema=schema, **fields)
        for index, (description, schema, fields) in enumerate(combinations)
    ]


async def get_tool_entries(
    submission_module: ModuleType, *tool_lists: list[Tool]
) -> list[tuple[Tool, JsonObject]]:
    """Call `responses_tools` with one client, whose server has each of `tool_lists` in turn."""
    server = RecordingServer()
    entry_lists = []
    async with server.create_client() as client:
        for tools in tool_lists:
            server.tools = tools
            entry_lists.append(await submission_module.responses_tools(client))
    cause = "The function only describes the tools. Calling a tool could change the server's data."
    assert_equal("responses_tools(client), the tool calls that it sent", server.calls, [], cause)
    pairs = []
    for tools, entries in zip(tool_lists, entry_lists, strict=True):
        pairs += match_entries(tools, entries)
    return pairs


def match_entries(tools: list[Tool], entries: object) -> list[tuple[Tool, JsonObject]]:
    """Assert that `entries` has one dict for each tool, and pair each tool with its dict."""
    expected_names = sorted(tool.name for tool in tools)
    call_description = (
        f"responses_tools(client), for a server with the tools {format_value(expected_names)}"
    )
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        cause = "Return a list that has one dict for each tool."
        raise CheckFailedError(call_description, "a list of dicts", format_value(entries), cause)
    if any("function" in entry for entry in entries):
        expected = 'a top-level "name" key in each entry'
        cause = 'That is the Chat Completions format. The Responses format has no "function" key.'
        raise CheckFailedError(call_description, expected, format_value(entries), cause)
    actual_names = sorted((entry.get("name") for entry in entries), key=str)
    cause = "Get the tools with `await client.list_tools()`, and return one entry for each tool."
    if len(actual_names) == len(expected_names) and None not in actual_names:
        cause = "Copy each `tool.name` from `await client.list_tools()` unchanged."
    assert_equal(call_description, actual_names, expected_names, cause)
    entries_by_name = {entry["name"]: entry for entry in entries}
    return [(tool, entries_by_name[tool.name]) for tool in tools]


def assert_entry_matches(tool: Tool, entry: JsonObject) -> None:
    """Assert that `entry` is the definition of `tool` in the Responses API's format."""
    expected_fields: dict[str, tuple[object, str]] = {
        "type": ("function", 'The value of "type" is "function" for every tool.'),
        "name": (tool.name, "Copy `tool.name` unchanged."),
        "parameters": (tool.input_schema, "Copy the whole of `tool.input_schema` unchanged."),
        "strict": (False, "Strict mode accepts only some schemas, and a server may send any."),
    }
    if tool.description:
        expected_fields["description"] = (tool.description, "Copy `tool.description` unchanged.")
    call_description = f"responses_tools(client), the entry for {tool.name}"
    cause = "The entry must have exactly these keys."
    assert_equal(call_description, sorted(entry), sorted(expected_fields), cause)
    for key, (expected, cause) in expected_fields.items():
        assert_same_json(f'{call_description}, the key "{key}"', entry[key], expected, cause)


@code_check("third_format", "lists the tools of whichever server it is given")
async def check_any_server_is_listed(submission_module: ModuleType) -> None:
    await get_tool_entries(submission_module, WEATHER_TOOLS)
    names = ["map", *list_similar_names("map"), "city_map", "city-map", "city.map", "city/map"]
    names += [" map ", "città", "x" * 128]
    similar_tools = [
        Tool(name=name, description="Map.", input_schema=CITY_SCHEMA) for name in names
    ]
    # A server's list can change while a client is connected.
    await get_tool_entries(
        submission_module, generate_tools(), WEATHER_TOOLS[:1], [], similar_tools
    )


@code_check("third_format", "sets each field of the format")
async def check_fields_match_tool(submission_module: ModuleType) -> None:
    generator = create_random("third_format definitions")
    tools = [*WEATHER_TOOLS, *generate_tools(), *generate_tool_definitions(generator)]
    tools += generate_combined_tools(["None", generate_text(generator)])
    tools.append(Tool(name="echo", description="echo", input_schema=CITY_SCHEMA))
    changed_tools = [Tool(name="echo", description="Echo.", input_schema={"type": "object"})]
    for tool, entry in await get_tool_entries(submission_module, tools, changed_tools):
        assert_entry_matches(tool, entry)


@code_check("third_format", "omits the description of a tool that has none")
async def check_missing_description_is_omitted(submission_module: ModuleType) -> None:
    tools = [
        *WEATHER_TOOLS,
        Tool(name="next_train", description="", input_schema=CITY_SCHEMA),
        Tool(name="last_train", input_schema=CITY_SCHEMA),
        Tool(name="timetable", title="Timetable", input_schema={"type": "object"}),
        Tool(name="fare", description="Get the fare.", input_schema=CITY_SCHEMA),
        Tool(name="stops", input_schema=CITY_SCHEMA | {"description": "List the stops."}),
        *generate_combined_tools([None, ""]),
    ]
    for tool, entry in await get_tool_entries(submission_module, tools):
        if not tool.description and "description" in entry:
            raise CheckFailedError(
                f"responses_tools(client), the entry for {tool.name}",
                'no "description" key',
                f'"description": {format_value(entry["description"])}',
                "A missing description can be None or an empty string. Omit the key in both cases.",
            )
        assert_entry_matches(tool, entry)


def create_server(*tool_names: str) -> RecordingServer:
    """Create a server whose tools each return a different result."""
    return RecordingServer({name: create_text_result(f"Result of {name}") for name in tool_names})


def create_servers() -> dict[str, RecordingServer]:
    """Create the three servers of the simple examples, by name."""
    return {
        "weather": create_server("sunset", "sunrise"),
        "payroll": create_server("salary"),
        "railway": create_server("next_train"),
    }


class SlowServer(RecordingServer):
    """A server whose calls take days on the event loop's clock, and no real time."""

    async def _call_tool(self, context: object, params: CallToolRequestParams) -> CallToolResult:
        await expire_timeouts()
        return await super()._call_tool(context, params)


@dataclass(frozen=True)
class RoutedCall:
    """The effects of one call of the learner's `route`.

    Attributes:
        call_description: The call, as feedback shows it.
        sent_call: The tool name and the arguments that `route` received.
        result: The return value, or the exception that was raised.
        has_raised: Whether `route` raised `result`.
        received_calls: The server's name, and the tool name and arguments, of each `tools/call`.
    """

    call_description: str
    sent_call: tuple[str, JsonObject]
    result: object
    has_raised: bool
    received_calls: list[tuple[str, tuple[str, JsonObject]]]

    def format_outcome(self) -> str:
        """Describe `result`, and whether `route` raised it or returned it."""
        outcome_type = "exception" if self.has_raised else "return value"
        return f"the {outcome_type} {format_value(self.result)}"

    def assert_recipients(self, expected_servers: list[str], cause: str) -> None:
        """Assert that each of `expected_servers`, and no other, received one unchanged call."""
        actual_servers = [server_name for server_name, _ in self.received_calls]
        if actual_servers != expected_servers:
            raise CheckFailedError(
                self.call_description,
                format_recipients(expected_servers),
                format_recipients(actual_servers),
                cause,
            )
        cause = "Send `name` and every argument unchanged, whatever its value is."
        for _, received_call in self.received_calls:
            description = f"{self.call_description}, the call that the server received"
            assert_equal(description, received_call, self.sent_call, cause)

    def assert_result(self, expected: CallToolResult) -> None:
        """Assert that `route` returned a result that equals `expected`."""
        if not isinstance(self.result, CallToolResult):
            cause = "Return the result of `await client.call_tool(name, arguments)` unchanged."
            if expected.is_error:
                cause = "The tool reported an error. Return its result, so the model can read it."
            elif isinstance(self.result, LookupError):
                cause = "Search every server's tools, and compare `name` with each `tool.name`."
            actual = format_value(self.result)
            raise CheckFailedError(
                self.call_description, "the server's whole result", actual, cause
            )
        cause = "Return the server's result itself. Do not rebuild it or change its fields."
        for field_name in ("content", "structured_content", "is_error"):
            description = f"{self.call_description}, the result's {field_name}"
            actual_value = getattr(self.result, field_name)
            assert_equal(description, actual_value, getattr(expected, field_name), cause)
        # The SDK adds the server's name to the metadata.
        actual_meta = dict(self.result.meta or {})
        actual_meta.pop(SERVER_INFO_META_KEY, None)
        description = f"{self.call_description}, the result's meta"
        assert_equal(description, actual_meta, expected.meta or {}, cause)


def format_recipients(server_names: list[str]) -> str:
    """Describe which servers received a call."""
    return " and ".join(f"a call to {name}" for name in server_names) or "no call"


@dataclass(frozen=True)
class Router:
    """The learner's `route`, and a connected client for each server.

    Attributes:
        submission_module: The learner's module.
        servers: The servers, by name.
        clients: Their clients, in the same order.
    """

    submission_module: ModuleType
    servers: Mapping[str, RecordingServer]
    clients: list[Client]

    async def route_call(
        self, tool_name: str, arguments: JsonObject, error_type: type[Exception] = MCPError
    ) -> RoutedCall:
        """Call `route`, and record its effects, which may include an `error_type` exception."""
        for server in self.servers.values():
            server.calls.clear()
        clients = list(self.clients)
        has_raised = False
        try:
            result = await self.submission_module.route(
                clients, tool_name, copy.deepcopy(arguments)
            )
        except (LookupError, OSError, RuntimeError, error_type) as error:
            result = error
            has_raised = True
        received_calls = [
            (name, call) for name, server in self.servers.items() for call in server.calls
        ]
        description = f"route to {format_call(tool_name, **arguments)}"
        assert_list_is_unchanged(description, "clients", clients, self.clients)
        return RoutedCall(description, (tool_name, arguments), result, has_raised, received_calls)

    async def assert_call_is_routed(
        self, tool_name: str, arguments: JsonObject, server_name: str, cause: str
    ) -> None:
        """Assert that only `server_name` receives the call, and that its result is returned."""
        expected = copy.deepcopy(self.servers[server_name].outcomes[tool_name])
        assert isinstance(expected, CallToolResult)
        routed_call = await self.route_call(tool_name, arguments)
        routed_call.assert_recipients([server_name], cause)
        routed_call.assert_result(expected)

    async def assert_call_is_rejected(self, tool_name: str, arguments: JsonObject) -> None:
        """Assert that `route` raises `LookupError`, and sends no call."""
        routed_call = await self.route_call(tool_name, arguments)
        cause = "No server lists exactly this name now, so no server may receive the arguments."
        routed_call.assert_recipients([], cause)
        if not (routed_call.has_raised and isinstance(routed_call.result, LookupError)):
            raise CheckFailedError(
                routed_call.call_description,
                "a raised LookupError",
                routed_call.format_outcome(),
                "Raise `LookupError` after you have searched the tools of every server.",
            )


@asynccontextmanager
async def open_router(
    submission_module: ModuleType, servers: Mapping[str, RecordingServer]
) -> AsyncIterator[Router]:
    """Connect a client to each of `servers`."""
    async with AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(server.create_client()) for server in servers.values()
        ]
        yield Router(submission_module, servers, clients)


@code_check("chatty_host", "returns the result from the server that has the tool")
async def check_result_is_returned(submission_module: ModuleType) -> None:
    async with open_router(submission_module, create_servers()) as router:
        for tool_name in ("sunrise", "next_train", "sunset"):
            routed_call = await router.route_call(tool_name, {"city": "Oslo"})
            routed_call.assert_result(create_text_result(f"Result of {tool_name}"))
    await assert_results_are_unchanged(submission_module, is_error=False)

    server = SlowServer({"report": create_text_result("Done")})
    async with open_router(submission_module, {"archive": server}) as router:
        routed_call = await router.route_call("report", {})
    if routed_call.has_raised:
        raise CheckFailedError(
            f"{routed_call.call_description}, for a slow tool",
            "the server's result",
            format_value(routed_call.result),
            "Wait for the result, however long the tool takes. Do not add a timeout.",
        )
    routed_call.assert_result(create_text_result("Done"))


async def assert_results_are_unchanged(submission_module: ModuleType, is_error: bool) -> None:
    """Assert that `route` returns empty, misleading and complex results as it receives them."""
    generator = create_random("chatty_host")
    texts = [*generate_text_lists(generator)[-1], generate_long_text(generator) * 5]
    full_result = create_result(texts, is_error)
    full_result.meta = {"com.example/trace": 1}
    results = [
        full_result,
        CallToolResult(content=[], is_error=is_error),
        CallToolResult(content=[], structured_content={"result": 0}, is_error=is_error),
        create_text_result("Unknown tool: salary. It was not found.", is_error),
    ]
    servers = {"payroll": RecordingServer()}
    cause = "Send the call only once, whatever its result is."
    async with open_router(submission_module, servers) as router:
        for result in results:
            servers["payroll"].outcomes["salary"] = result
            await router.assert_call_is_routed("salary", {"employee": "E-17"}, "payroll", cause)


@code_check("chatty_host", "sends the call once, and to no other server")
async def check_only_owner_is_called(submission_module: ModuleType) -> None:
    generator = create_random("chatty_host")
    tool_name = f"Hr.get__{generate_words(generator, 1)[0]}"
    servers = create_servers()
    async with open_router(submission_module, servers) as router:
        cause = (
            "A server can read the arguments even of a call that it rejects. "
            "Find the server with `list_tools()`, and then send the call once."
        )
        for name, server_name in [
            ("salary", "payroll"),
            ("sunset", "weather"),
            ("salary", "payroll"),
        ]:
            await router.assert_call_is_routed(name, {"employee": "E-17"}, server_name, cause)

        servers["payroll"].outcomes[tool_name] = create_text_result("52000")
        servers["railway"].outcomes["salary"] = servers["payroll"].outcomes.pop("salary")
        cause = "A server's tools can change. Request each server's list on every call of `route`."
        await router.assert_call_is_routed("salary", {}, "railway", cause)
        await router.assert_call_is_routed(tool_name, {}, "payroll", cause)

        # The arguments match the schema of a similar tool, and not the schema of the named tool.
        similar_tools = [
            Tool(name=name, title=tool_name, description=tool_name, input_schema=CITY_SCHEMA)
            for name in list_confusable_names(tool_name)
        ]
        servers["weather"].tools = similar_tools[::2]
        servers["railway"].tools = similar_tools[1::2]
        schema = {"type": "object", "properties": {"size": {"default": 1}}, "required": ["day"]}
        named_tool = Tool(
            name=tool_name,
            input_schema=schema | {"additionalProperties": False},
            annotations=ToolAnnotations(destructive_hint=True),
        )
        servers["payroll"].tools = [*generate_tool_definitions(generator), named_tool]
        cause = "Compare whole, case-sensitive names. Other servers have tools with similar names."
        await router.assert_call_is_routed(tool_name, {"city": "Oslo"}, "payroll", cause)
        servers["payroll"].tools = [named_tool]
        for arguments in (
            {},
            generate_arguments(generator) | {"text": generate_long_text(generator)},
        ):
            await router.assert_call_is_routed(tool_name, arguments, "payroll", cause)

    names = generate_words(generator, 10)
    servers = {"empty": create_server()} | {name: create_server(name) for name in names}
    cause = "Search every server, even after one that has no tools."
    async with open_router(submission_module, servers) as router:
        await router.assert_call_is_routed(names[-1], {}, names[-1], cause)
    await assert_concurrent_calls_are_independent(submission_module)


async def assert_concurrent_calls_are_independent(submission_module: ModuleType) -> None:
    """Assert that two concurrent calls of `route` each use only their own `clients`."""
    first_servers = {"payroll": create_server("salary"), "weather": create_server("sunset")}
    second_servers = copy.deepcopy(first_servers)
    async with (
        open_router(submission_module, first_servers) as first_router,
        open_router(submission_module, second_servers) as second_router,
    ):
        routed_calls = await asyncio.gather(
            first_router.route_call("salary", {"employee": "E-1"}),
            second_router.route_call("salary", {"employee": "E-2"}),
        )
    cause = "`route` is also running for other clients. Keep its data in local variables."
    for routed_call in routed_calls:
        routed_call.assert_recipients(["payroll"], cause)


def list_confusable_names(name: str) -> list[str]:
    """List names that equal `name` after a normalization or in a pattern match."""
    names = [*list_similar_names(name), name.lower(), name.upper(), f" {name}", f"payroll__{name}"]
    names += [name.replace(".", "_"), name.replace("_", "-"), f"payroll/{name}", f"{name[:-1]}*"]
    names += [name.rpartition(".")[2], name.rpartition("__")[2], name.partition(".")[0]]
    return sorted(set(names) - {name})


@contextmanager
def raise_after_call(client: Client, server: RecordingServer, error: Exception) -> Iterator[None]:
    """Make each tool call of `client` append to `server.calls`, and then raise `error`."""
    send_request = client.session.send_request

    async def send_or_raise(request: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(request, CallToolRequest):
            return await send_request(request, *arguments, **options)
        server.calls.append((request.params.name, request.params.arguments or {}))
        raise error

    with patch.object(client.session, "send_request", send_or_raise):
        yield


@code_check("chatty_host", "returns an error result, and lets an exception propagate")
async def check_tool_error_is_returned(submission_module: ModuleType) -> None:
    servers = {"payroll": create_server("salary"), "railway": create_server("next_train")}
    outcomes = servers["payroll"].outcomes
    arguments = {"employee": "E-99"}
    async with open_router(submission_module, servers) as router:
        outcomes["salary"] = create_text_result("There is no employee E-99.", is_error=True)
        cause = "Send the call only once, even if it fails."
        await router.assert_call_is_routed("salary", arguments, "payroll", cause)
        for error in create_exceptions():
            with raise_after_call(router.clients[0], servers["payroll"], error):
                routed_call = await router.route_call("salary", arguments, Exception)
            routed_call.assert_recipients(["payroll"], cause)
            if not routed_call.has_raised or routed_call.result is not error:
                raise CheckFailedError(
                    f"{routed_call.call_description}, for which `call_tool` raises {error!r}",
                    "the same exception, raised",
                    routed_call.format_outcome(),
                    "The server has the tool. Let the exception that the call raises propagate. "
                    "Find the client first, and keep `call_tool` outside every `try` block.",
                )
        outcomes["salary"] = create_text_result("52000")
        cause = "Send the call even if an earlier call to that server failed."
        await router.assert_call_is_routed("salary", arguments, "payroll", cause)
    await assert_results_are_unchanged(submission_module, is_error=True)


@code_check("chatty_host", "raises LookupError and sends no call when no server has the tool")
async def check_unknown_tool_raises_lookup_error(submission_module: ModuleType) -> None:
    arguments = {"employee": "E-17"}
    for servers in (create_servers(), {}):
        async with open_router(submission_module, servers) as router:
            await router.assert_call_is_rejected("bonus", arguments)

    server = create_server("Hr.get__bonus")
    async with open_router(submission_module, {"payroll": server}) as router:
        for name in ("bonus", "", *list_confusable_names("Hr.get__bonus")):
            await router.assert_call_is_rejected(name, arguments)
        server.outcomes = create_server(*list_confusable_names("bonus")).outcomes
        await router.assert_call_is_rejected("bonus", arguments)
        server.outcomes = create_server("bonus").outcomes
        cause = "The server has added this tool. Request its list on every call of `route`."
        await router.assert_call_is_routed("bonus", arguments, "payroll", cause)
        server.outcomes.clear()
        await router.assert_call_is_rejected("bonus", arguments)
