"""Checks for lesson 04: detecting a server's era, converting requests, and capabilities."""

import copy
import json
from itertools import cycle, product
from types import ModuleType
from typing import Any

from mcp.server import MCPServer
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
    UNSUPPORTED_PROTOCOL_VERSION,
)

from mcp_kit import raw
from mcp_kit.grading import (
    META_PREFIX,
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
from .edge_values import generate_arguments, generate_ids, list_similar_names
from .exact_json import assert_same_json
from .random_words import generate_words

# Versions after 2026-07-28 are fictional.
CLIENT_VERSIONS = ["2026-07-28", "2031-01-01", "2030-01-01"]
LEGACY_VERSIONS = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
LEGACY_METHODS = [
    "tools/call",
    "tools/list",
    "resources/read",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "prompts/get",
    "prompts/list",
    "completion/complete",
    "logging/setLevel",
    "tasks/get",
    "ping",
]


def create_discovery_body(server_versions: list[str]) -> JsonObject:
    """Create the body of a successful reply to `server/discover`."""
    result = {"resultType": "complete", "supportedVersions": server_versions, "capabilities": {}}
    return {"result": result}


def create_version_error_body(
    server_versions: list[str], client_versions: list[str] = CLIENT_VERSIONS
) -> JsonObject:
    """Create the body of a modern server's reply to a version that it does not support."""
    requested_version = max(set(client_versions) - set(server_versions), default="2029-01-01")
    error = {
        "code": UNSUPPORTED_PROTOCOL_VERSION,
        "message": "Unsupported protocol version",
        "data": {"supported": server_versions, "requested": requested_version},
    }
    return {"error": error}


def generate_versions(label: str) -> tuple[list[str], list[str], str]:
    """Generate a client's versions, a server's versions, and the newest version in both."""
    generator = create_random(f"choose_era {label}")
    years = sorted(generator.sample(range(2032, 2100), 5))
    versions = [f"{year}-0{generator.randint(1, 9)}-15" for year in years]
    oldest, middle, newest_common, client_only, server_only = versions
    client_versions = [oldest, client_only, newest_common, middle]
    server_versions = [middle, newest_common, server_only, oldest]
    return client_versions, server_versions, newest_common


def assert_choice(
    submission_module: ModuleType,
    body: JsonObject | None,
    expected: str | None,
    cause: str,
    client_versions: list[str] = CLIENT_VERSIONS,
) -> None:
    """Assert that `choose` returns `expected` for a reply with `body`, or for no reply."""
    call_description = f"choose({body}, {client_versions})"
    reply = None if body is None else {"jsonrpc": "2.0", "id": 1, **copy.deepcopy(body)}
    versions_argument = list(client_versions)
    try:
        actual = submission_module.choose(reply, versions_argument)
    except (LookupError, TypeError, ValueError) as error:
        raise CheckFailedError(
            call_description, format_value(expected), repr(error), cause
        ) from None
    assert_equal(call_description, actual, expected, cause)
    # The order has no meaning, so an answer may sort the list in place.
    assert_list_is_unchanged(
        call_description, "ours", sorted(versions_argument), sorted(client_versions)
    )


@code_check("choose_era", "chooses the newest version that both sides support")
def check_newest_common_version(submission_module: ModuleType) -> None:
    cause = "Find the versions that are in both lists, and take the newest. Neither list is sorted."
    body = create_discovery_body(["2032-01-01", "2026-07-28", "2030-01-01"])
    assert_choice(submission_module, body, "2030-01-01", cause)
    body = create_discovery_body(["2031-01-01", "2026-07-28"])
    assert_choice(submission_module, body, "2031-01-01", cause)
    client_versions, server_versions, expected = generate_versions("result")
    body = create_discovery_body(server_versions)
    assert_choice(submission_module, body, expected, cause, client_versions)


@code_check("choose_era", "chooses a modern version after an unsupported version error")
def check_unsupported_version_error(submission_module: ModuleType) -> None:
    cause = (
        "Only a modern server sends -32022. Its versions are in the error's `data.supported`. "
        "Take the newest one that the client also supports."
    )
    body = create_version_error_body(["2026-07-28", "2032-01-01"])
    assert_choice(submission_module, body, "2026-07-28", cause)
    client_versions, server_versions, expected = generate_versions("error")
    body = create_version_error_body(server_versions, client_versions)
    assert_choice(submission_module, body, expected, cause, client_versions)


@code_check("choose_era", 'returns "initialize" after any other error, and after no reply')
def check_legacy_fallback(submission_module: ModuleType) -> None:
    cause = "Legacy servers reject the request with many different codes. Only -32022 is modern."
    codes = [METHOD_NOT_FOUND, INVALID_PARAMS, INVALID_REQUEST, INTERNAL_ERROR, PARSE_ERROR]
    codes += [-1, 0, 1, 400, 404, 500, -UNSUPPORTED_PROTOCOL_VERSION, -320220]
    codes += [code for code in range(-32099, -31999) if code != UNSUPPORTED_PROTOCOL_VERSION]
    for code in codes:
        body: JsonObject = {"error": {"code": code, "message": "Request rejected"}}
        assert_choice(submission_module, body, "initialize", cause)
    cause = "Decide by the error's `code`. A legacy server can send a similar `message` and `data`."
    for code in codes:
        body = create_version_error_body([MODERN_VERSION, "2025-11-25"])
        body["error"]["code"] = code
        assert_choice(submission_module, body, "initialize", cause)
    data_values: list[object] = [None, "result", {}]
    for data, client_versions in product(data_values, ([], [MODERN_VERSION])):
        error = {"code": INVALID_REQUEST, "message": "No result, and not -32022", "data": data}
        body = {"id": None, "error": error}
        assert_choice(submission_module, body, "initialize", cause, client_versions)
    cause = "Some legacy servers do not reply to an unknown method. Test for None first."
    for client_versions in (CLIENT_VERSIONS, [MODERN_VERSION], []):
        assert_choice(submission_module, None, "initialize", cause, client_versions)


@code_check("choose_era", "returns None for a modern server with no version in common")
def check_no_common_version(submission_module: ModuleType) -> None:
    cause = "No version is in both lists. The server is modern, so do not use `initialize`."
    _, generated_versions, _ = generate_versions("disjoint")
    for server_versions in (["2032-01-01"], generated_versions, ["2025-11-25"], LEGACY_VERSIONS):
        assert_choice(submission_module, create_discovery_body(server_versions), None, cause)
        assert_choice(submission_module, create_version_error_body(server_versions), None, cause)
    assert_generated_choices(submission_module)


def assert_generated_choices(submission_module: ModuleType) -> None:
    """Assert the choice for lists of every length, in replies that have every optional field."""
    generator = create_random("choose_era subsets")
    dates = product((2027, 2030), ("01", "09", "10"), ("02", "15", "30"))
    versions = [
        MODERN_VERSION,
        "2026-07-30",
        *(f"{year}-{month}-{day}" for year, month, day in dates),
    ]
    cause = "Return the newest version that is in both lists, or None. A list can be empty."
    for client_count, server_count in product((0, 1, 2, 3, 5, 8, 12, 20), repeat=2):
        client_versions = generator.sample(versions, client_count)
        server_versions = generator.sample([*versions, *LEGACY_VERSIONS], server_count)
        # A duplicate in one list is not a version that both sides support.
        server_versions += server_versions[: client_count % 2]
        client_versions += client_versions[: server_count % 2]
        expected = max(set(client_versions) & set(server_versions), default=None)
        result_body = create_discovery_body(server_versions)
        result_body["result"] |= {"instructions": "No error -32022", "ttlMs": 0}
        error_body = create_version_error_body(server_versions, client_versions)
        error_body["error"]["message"] = "Request rejected"
        for body in (result_body, error_body):
            body["id"] = generator.choice([0, 2, "probe"])
            assert_choice(submission_module, body, expected, cause, client_versions)
    for body in (create_discovery_body(["2031-01-01"]), create_version_error_body(["2031-01-01"])):
        assert_choice(submission_module, body, "2031-01-01", cause, ["2031-01-01"])


def create_request(method: str, request_id: int | str, **params: Any) -> JsonObject:
    """Create a legacy request. It has no `params` key if `params` is empty."""
    request: JsonObject = {"jsonrpc": "2.0", "id": request_id, "method": method}
    if params:
        request["params"] = params
    return request


def create_initialize_request(capabilities: JsonObject, name: str, version: str) -> JsonObject:
    """Create a legacy client's `initialize` request."""
    return create_request(
        "initialize",
        0,
        protocolVersion="2025-11-25",
        capabilities=capabilities,
        clientInfo={"name": name, "version": version},
        _meta={"com.example/handshake": name},
    )


INITIALIZE_REQUEST = create_initialize_request({"elicitation": {}}, "editor", "3")
CALL_REQUEST = create_request("tools/call", 5, name="double", arguments={"number": 4})
LIST_REQUEST = create_request("tools/list", 6)


def modernize_request(
    submission_module: ModuleType,
    request: JsonObject,
    initialize_request: JsonObject = INITIALIZE_REQUEST,
) -> tuple[str, JsonObject]:
    """Call `modernize` with copies of the requests. Return the call's description and result."""
    call_description = f"modernize(hello, {request})"
    modern_request = submission_module.modernize(
        copy.deepcopy(initialize_request), copy.deepcopy(request)
    )
    if not isinstance(modern_request, dict):
        cause = "Return the new request."
        raise CheckFailedError(
            call_description, "a request, as a dict", format_value(modern_request), cause
        )
    return call_description, modern_request


def get_meta(request: JsonObject) -> JsonObject:
    """Get the `_meta` of a request, or an empty dict if it has none."""
    return coerce_to_dict(coerce_to_dict(request.get("params")).get("_meta"))


def list_legacy_requests() -> list[JsonObject]:
    """List requests with `_meta`, with only `params`, and with neither."""
    generator = create_random("era_bridge requests")
    request_id, uri, key, task_id = generate_words(generator, 4)
    meta = {f"com.example/{key}": [1], f"{META_PREFIX}related-task": {"taskId": task_id}}
    # Without the prefix, these keys are ordinary data.
    declarations = dict.fromkeys(["protocolVersion", "capabilities", "clientInfo"], key)
    other_methods = ["resources/unsubscribe", "server/discover", f"com.example/{key}"]
    return [
        create_request("tools/call", 5, name="double", _meta={"progressToken": 9}),
        CALL_REQUEST,
        LIST_REQUEST,
        create_request("resources/read", request_id, uri=f"notes://{uri}", _meta=meta),
        create_request("tools/call", 0, name="Get", arguments=generate_arguments(generator)),
        create_request("tools/call", "7", name="get", arguments={}, _meta={"progressToken": 0}),
        create_request("prompts/list", "", cursor="", _meta=generate_arguments(generator)),
        create_request("ping", -1, _meta={}),
        create_request("resources/list", 8) | {"params": {}, "trace": key},
        create_request(
            "logging/setLevel", 9, level="debug", _meta={f"{META_PREFIX}logLevel": "info"}
        ),
        create_request("tools/call", 10, task={"ttl": 1}, _meta=declarations, **declarations),
        create_request("tools/call", 11, name="get", arguments={"_meta": {}, "size": 2**64 + 1}),
        *(
            create_request(method, other_id, cursor=None, _meta={"progressToken": other_id})
            for method, other_id in zip(LEGACY_METHODS, cycle(generate_ids(generator)))
        ),
        *(create_request(method, 12) for method in (*LEGACY_METHODS, *other_methods)),
    ]


def list_initialize_requests() -> list[JsonObject]:
    """List the handshakes of one client in each legacy version, with different declarations."""
    generator = create_random("era_bridge")
    name, version, feature = generate_words(generator, 3)
    capabilities: JsonObject = {"roots": {"listChanged": False}, "sampling": {"tools": {}}}
    capabilities |= {"elicitation": {"url": {}}, "tasks": {"list": {}}, feature: {}}
    capabilities |= {"experimental": {feature: generate_arguments(generator)}, "extensions": {}}
    full_request = create_initialize_request(capabilities, name.title(), version)
    full_request["params"]["clientInfo"] |= {"title": name, "description": "", "icons": []}
    full_request["params"]["clientInfo"] |= {"websiteUrl": "https://example.com", feature: None}
    requests = [
        create_initialize_request({}, "editor", ""),
        full_request,
        create_initialize_request({"roots": {}}, "editor", "3"),
        copy.deepcopy(INITIALIZE_REQUEST),
    ]
    del requests[0]["params"]["_meta"]
    for request, legacy_version in zip(requests, LEGACY_VERSIONS, strict=True):
        request["params"]["protocolVersion"] = legacy_version
    return requests[::-1]


def list_request_pairs() -> list[tuple[JsonObject, JsonObject]]:
    """Pair one `initialize` request with every legacy request, and the others with a few."""
    first_initialize_request, *other_initialize_requests = list_initialize_requests()
    requests = list_legacy_requests()
    return [
        *product([first_initialize_request], requests),
        *product(other_initialize_requests, requests[:3]),
    ]


def modernize_all_requests(
    submission_module: ModuleType,
) -> list[tuple[JsonObject, JsonObject, str, JsonObject]]:
    """Convert every request before any assertion, which exposes results that share a dict.

    Returns:
        The `initialize` request, the legacy request, the description and the result of each call.
    """
    return [
        (
            initialize_request,
            request,
            *modernize_request(submission_module, request, initialize_request),
        )
        for initialize_request, request in list_request_pairs()
    ]


@code_check("era_bridge", "builds requests that a real server answers with no handshake")
def check_request_needs_no_handshake(submission_module: ModuleType) -> None:
    server: MCPServer[None] = MCPServer("doubler", log_level="ERROR")

    @server.tool(name="double")
    def double_number(number: int) -> int:
        return 2 * number

    with raw(server) as connection:
        for request in (CALL_REQUEST, LIST_REQUEST):
            call_description, modern_request = modernize_request(submission_module, request)
            reply = connection.send(modern_request) or {}
            if "result" in reply:
                continue
            cause = (
                f"`params._meta` needs `{PROTOCOL_VERSION_META_KEY}` "
                f"and `{CLIENT_CAPABILITIES_META_KEY}`."
            )
            if coerce_to_dict(reply.get("error")).get("code") == UNSUPPORTED_PROTOCOL_VERSION:
                cause = f"`hello` has the legacy version. The new request needs {MODERN_VERSION}."
            actual = format_value(reply.get("error", "no reply"))
            raise CheckFailedError(call_description, "a result", actual, cause)


@code_check("era_bridge", "copies the client's capabilities and clientInfo into every request")
def check_client_declarations(submission_module: ModuleType) -> None:
    cause = "A modern server stores nothing between requests. Add this key to its `_meta`."
    conversions = modernize_all_requests(submission_module)
    for initialize_request, _, call_description, modern_request in conversions:
        expected_meta = {
            PROTOCOL_VERSION_META_KEY: MODERN_VERSION,
            CLIENT_CAPABILITIES_META_KEY: initialize_request["params"]["capabilities"],
            CLIENT_INFO_META_KEY: initialize_request["params"]["clientInfo"],
        }
        for key, expected in expected_meta.items():
            actual = get_meta(modern_request).get(key)
            assert_same_json(f"{call_description}, the key {key}", actual, expected, cause)


@code_check("era_bridge", "keeps the rest of the request")
def check_request_is_preserved(submission_module: ModuleType) -> None:
    added_keys = {PROTOCOL_VERSION_META_KEY, CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY}
    cause = "Add three keys to the request's `_meta`. Do not replace or change anything else."
    for _, request, call_description, modern_request in modernize_all_requests(submission_module):
        meta = get_meta(modern_request)
        other_meta = {key: value for key, value in meta.items() if key not in added_keys}
        params = coerce_to_dict(modern_request.get("params")) | {"_meta": other_meta}
        expected = request | {"params": {"_meta": {}} | request.get("params", {})}
        call_description += ", apart from the three new keys"
        assert_same_json(call_description, modern_request | {"params": params}, expected, cause)


@code_check("era_bridge", "does not change its arguments")
def check_arguments_are_unchanged(submission_module: ModuleType) -> None:
    for initialize_request, request in list_request_pairs():
        initialize_argument = copy.deepcopy(initialize_request)
        request_argument = copy.deepcopy(request)
        submission_module.modernize(initialize_argument, request_argument)
        call_description = f"modernize(hello, {request}), and then the value of"
        cause = "A shallow copy shares its nested dicts with the original. Use `copy.deepcopy`."
        assert_equal(f"{call_description} request", request_argument, request, cause)
        cause = "The bridge needs `hello` again for the next request. Read it without changing it."
        assert_equal(f"{call_description} hello", initialize_argument, initialize_request, cause)


SERVER_CAPABILITY_BY_METHOD = {
    "tools/list": "tools",
    "tools/call": "tools",
    "resources/read": "resources",
    "prompts/get": "prompts",
    "completion/complete": "completions",
}
CLIENT_CAPABILITY_BY_METHOD = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
CAPABILITY_BY_METHOD = SERVER_CAPABILITY_BY_METHOD | CLIENT_CAPABILITY_BY_METHOD
CAPABILITY_NAMES = sorted(set(CAPABILITY_BY_METHOD.values()))
CAPABILITY_OPTIONS: list[JsonObject] = [
    {},
    {"listChanged": True},
    {"listChanged": False, "subscribe": False},
    {"form": {}},
    {"url": {}},
    {"tools": {}, "context": {}},
    {"com.example/option": None, "enabled": False, "supported": False},
]


def assert_availability(
    submission_module: ModuleType,
    method: str,
    provider_capabilities: JsonObject,
    peer_capabilities: JsonObject,
    expected: bool,
    cause: str,
) -> None:
    """Assert the result of `may_use`. The provider is the side that implements `method`."""
    if method in CLIENT_CAPABILITY_BY_METHOD:
        client_capabilities = provider_capabilities
        server_capabilities = peer_capabilities
    else:
        client_capabilities = peer_capabilities
        server_capabilities = provider_capabilities
    call_description = format_call(
        "may_use", method, client=client_capabilities, server=server_capabilities
    )
    declarations = [client_capabilities, server_capabilities]
    arguments = json.loads(json.dumps(declarations))
    assert_equal(call_description, submission_module.may_use(method, *arguments), expected, cause)
    if arguments != declarations:
        call_description += ", called again with the same dicts"
        cause = "The first call changed a declaration. Test for the key with `in`."
        actual = submission_module.may_use(method, *arguments)
        assert_equal(call_description, actual, expected, cause)


def generate_declarations(capability: str) -> list[JsonObject]:
    """Generate declarations that lack `capability`: none, all the others, and random subsets."""
    generator = create_random(f"capability_gate {capability}")
    other_names = [name for name in CAPABILITY_NAMES if name != capability]
    name_lists = [generator.sample(other_names, count) for count in (0, 3, len(other_names))]
    name_lists += [[name] for name in other_names]
    declarations: list[JsonObject] = [
        {name: generator.choice(CAPABILITY_OPTIONS) for name in names} for names in name_lists
    ]
    # A similar key does not declare the capability, and neither does a nested key.
    similar_keys = [*list_similar_names(capability), *CAPABILITY_BY_METHOD]
    declarations.append({key: {} for key in similar_keys})
    declarations.append({key: {capability: {}} for key in ("experimental", "extensions", "tasks")})
    return declarations


def list_peer_declarations(capability: str) -> list[JsonObject]:
    """List declarations of the side that does not provide `capability`, which have no effect."""
    other_capabilities: JsonObject = {name: {} for name in CAPABILITY_NAMES if name != capability}
    return [
        {},
        {capability: {}},
        other_capabilities,
        other_capabilities | {capability: {"url": {}}},
    ]


@code_check("capability_gate", "allows a method whose capability the providing side declares")
def check_declared_capability(submission_module: ModuleType) -> None:
    cause = "Only the side that provides a feature has to declare it. Return True if it does."
    for method, capability in CAPABILITY_BY_METHOD.items():
        declaration: JsonObject = {capability: {"listChanged": True}}
        if method in CLIENT_CAPABILITY_BY_METHOD or capability == "completions":
            declaration = {capability: {"com.example/option": True}}
        assert_availability(submission_module, method, declaration, {}, True, cause)
        assert_availability(submission_module, method, declaration, declaration, True, cause)


@code_check("capability_gate", "counts a capability with no options as declared")
def check_empty_capability(submission_module: ModuleType) -> None:
    cause = "The key declares the capability, even if its value is `{}`, which is false in Python."
    for method, capability in CAPABILITY_BY_METHOD.items():
        assert_availability(submission_module, method, {capability: {}}, {}, True, cause)
    cause = "The key declares the capability, whatever its options and the other capabilities are."
    for method, capability in CAPABILITY_BY_METHOD.items():
        declarations = [{capability: options} for options in CAPABILITY_OPTIONS]
        declarations += [others | {capability: {}} for others in generate_declarations(capability)]
        for declaration, peer in product(declarations, list_peer_declarations(capability)):
            assert_availability(submission_module, method, declaration, peer, True, cause)


@code_check("capability_gate", "rejects a method whose capability the providing side lacks")
def check_undeclared_capability(submission_module: ModuleType) -> None:
    cause = "Test only the side that provides the feature. Return False if it lacks the key."
    for method, capability in CAPABILITY_BY_METHOD.items():
        assert_availability(submission_module, method, {}, {capability: {}}, False, cause)
        declarations = generate_declarations(capability)
        for declaration, peer in product(declarations, list_peer_declarations(capability)):
            assert_availability(submission_module, method, declaration, peer, False, cause)


@code_check("capability_gate", "allows a method that needs no capability")
def check_method_without_capability(submission_module: ModuleType) -> None:
    cause = "A method that is not a key of FEATURES needs no capability, so it is always available."
    generated_method = "/".join(generate_words(create_random("capability_gate"), 2))
    methods = ["server/discover", "initialize", generated_method, "", *LEGACY_METHODS]
    methods += ["notifications/progress", "notifications/roots/list_changed", *CAPABILITY_NAMES]
    methods += ["subscriptions/listen", "notifications/tools/list_changed"]
    for method in CAPABILITY_BY_METHOD:
        methods += [
            *list_similar_names(method),
            f" {method} ",
            f"{method.partition('/')[0]}/describe",
        ]
    declarations: list[JsonObject] = [{}, {"tools": {}, "roots": {"listChanged": False}}]
    for method, client, server in product(methods, declarations, declarations):
        if method not in CAPABILITY_BY_METHOD:
            assert_availability(submission_module, method, server, client, True, cause)
