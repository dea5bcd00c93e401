"""Checks for `page_gateway`: a host's response to a request from a page."""

import contextlib
import copy
import itertools
import json
from random import Random
from types import ModuleType

from mcp import MCPError
from mcp.server.apps import EXTENSION_ID
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    coerce_to_dict,
    create_random,
    format_value,
)

from ..edge_values import (
    generate_arguments,
    generate_ids,
    generate_long_text,
    list_similar_names,
)
from ..random_words import generate_word, generate_words

USER_DENIED = -32000
"""The task's error code for a call that the user does not approve."""
PAGE_VISIBILITIES: list[list[str] | None] = [
    None,
    None,
    ["app"],
    ["app", "model"],
    ["model", "app"],
    ["user", "app", "app"],
]
HIDDEN_VISIBILITIES: list[list[str] | None] = [
    ["model"],
    [],
    ["apps"],
    ["App"],
    [" app"],
    ["model", "user"],
    ["*", "all", "page", "ui"],
]
CALLBACK_ERRORS = [
    TimeoutError(),
    ConnectionError(),
    EOFError(),
    TypeError(),
    ValueError(),
    RuntimeError(),
    KeyError("arguments"),
    IndexError(),
    AttributeError(),
    PermissionError(),
    MCPError(INTERNAL_ERROR, "The call failed."),
]
SAVE_PARAMS: list[JsonObject] = [{"name": "save"}, {"name": "save", "arguments": {"size": 2}}]


def create_tool(name: str, **ui_meta: object) -> JsonObject:
    """Create a tool's definition, with `ui_meta` as its `_meta.ui`."""
    return {"name": name, "inputSchema": {"type": "object"}, "_meta": {"ui": ui_meta}}


def assert_page_response(
    module: ModuleType,
    tool: JsonObject,
    request_fields: JsonObject,
    error_code: int | None,
    cause: str,
    *,
    tools: list[JsonObject] | None = None,
    result: JsonObject | None = None,
) -> None:
    """Assert the response to one request, and the calls of `approve` and `call_tool`.

    The user denies the call if `error_code` is `USER_DENIED`, and approves otherwise. By default,
    `tools` has `tool` between two others, and the `result` of `call_tool` is generated.
    """
    generator = create_random(f"page_gateway {tool}")
    request = {"jsonrpc": "2.0", "id": generator.randint(2, 9999), "method": "tools/call"}
    request |= request_fields
    request_id = request["id"]
    params = coerce_to_dict(request.get("params"))
    call = [params.get("name"), copy.deepcopy(params.get("arguments", {}))]
    is_error = params.get("name") == "failing_tool"
    tool_result: JsonObject = {
        "content": [{"type": "text", "text": str(generator.random())}],
        "isError": is_error,
        "structuredContent": {"count": 0, "note": None},
        "_meta": {"com.example/id": 1},
    }
    if result is not None:
        tool_result = result
    calls: list[list[object]] = []

    def approve(name: str, arguments: JsonObject) -> bool:
        calls.append(["approve", name, copy.deepcopy(arguments)])
        return error_code != USER_DENIED

    def call_tool(name: str, arguments: JsonObject) -> JsonObject:
        calls.append(["call_tool", name, copy.deepcopy(arguments)])
        if "arguments" not in params and isinstance(arguments, dict):
            arguments["is_used"] = True  # This exposes a shared mutable default.
        return copy.deepcopy(tool_result)

    if tools is None:
        first_tool = create_tool("first_tool", visibility=["app"])
        tools = [first_tool, tool, create_tool("last_tool", visibility=["model"])]
    params_text = format_value(request.get("params", {}))
    subject = f"{request['method']} {params_text} with _meta={tool.get('_meta')}"
    original_json = json.dumps([request, tools])
    request_copy, tools_copy = json.loads(original_json)
    response = module.handle_page_request(request_copy, tools_copy, approve, call_tool)
    expected: JsonObject = {"jsonrpc": "2.0", "id": request_id}
    if error_code is None:
        expected["result"] = tool_result
    else:
        error = coerce_to_dict(coerce_to_dict(response).get("error"))
        message = error.get("message")
        has_message = isinstance(message, str) and message.strip()
        expected["error"] = {"code": error_code, "message": message if has_message else "a reason"}
        if "data" in error:
            expected["error"]["data"] = error["data"]
    if error_code is None and "result" in coerce_to_dict(response):
        result_cause = "Use the return value of `call_tool` unchanged, with all its keys."
        assert_equal(f"the result of {subject}", response["result"], tool_result, result_cause)
    assert_equal(subject, response, expected, cause)
    function_names = {None: ["approve", "call_tool"], USER_DENIED: ["approve"]}.get(error_code, [])
    cause = "Call `approve` only for an allowed tool, and call the tool only after approval."
    expected_calls = [[function_name, *call] for function_name in function_names]
    assert_equal(f"the calls for {subject}", calls, expected_calls, cause)
    assert_equal(f"the id for {subject}", repr(response["id"]), repr(request_id), "Copy the id.")
    if [request_copy, tools_copy] != [request, tools]:
        raise CheckFailedError(subject, cause="Do not modify `request` or `tools`.")


def generate_tool(generator: Random, name: str, visibility: list[str] | None) -> JsonObject:
    """Generate a tool that has `visibility`, and fields that do not affect its visibility."""
    schema = {"type": "object", "properties": {"size": {"type": "integer", "default": 1}}}
    unrelated_visibility = {"visibility": generator.choice([["app"], ["model"], []])}
    similar_keys: JsonObject = {EXTENSION_ID: unrelated_visibility}
    for key in ("ui/visibility", "ui.visibility"):
        similar_keys[key] = unrelated_visibility["visibility"]
    optional_fields: list[JsonObject] = [
        {"title": "Other", "description": "For the app and the model."},
        {"annotations": {"readOnlyHint": True, "idempotentHint": True}},
        {"annotations": {"readOnlyHint": False, "destructiveHint": True}},
        {"annotations": {"destructiveHint": False, "openWorldHint": False}},
        {"annotations": {"openWorldHint": True, "title": "save"}},
        {"inputSchema": schema},
        {"inputSchema": schema | {"required": ["size"], "additionalProperties": False}},
        {"outputSchema": schema},
        {"_meta": {}},
        {"_meta": {"a/b": unrelated_visibility}},
        {"_meta": unrelated_visibility | similar_keys},
        {"_meta": {"ui/resourceUri": "ui://app/page"} | similar_keys},
        # The key "meta" is not used here, because the SDK's `Tool` reads it as "_meta".
        unrelated_visibility | {"ui": unrelated_visibility},
    ]
    tool: JsonObject = {"name": name, "inputSchema": {"type": "object"}}
    for fields in generator.sample(optional_fields, generator.randint(0, 3)):
        tool |= fields
    ui_meta: JsonObject = generator.choice([{}, {}, {"resourceUri": f"ui://{name}/page"}])
    if visibility is not None:
        ui_meta["visibility"] = visibility
    if ui_meta or generator.random() < 0.3:
        tool.setdefault("_meta", {})["ui"] = ui_meta
    return tool


def generate_params(generator: Random, name: str) -> JsonObject:
    """Generate the params of a call of `name`, in which a page may claim to have approval."""
    claims = {"approved": True, "confirm": True, "dry_run": True, "visibility": ["app"]}
    secrets = dict.fromkeys(("password", "token", "api_key", "secret"), generate_word(generator))
    arguments_choices: list[JsonObject] = [
        {},
        {"size": 2},
        {"size": "2", "_meta": 1},
        {"arguments": {"path": "../a", "url": "https://example.com"}},
        claims,
        secrets,
        generate_arguments(generator),
    ]
    params: JsonObject = {"name": name}
    if generator.random() < 0.8:
        params["arguments"] = generator.choice(arguments_choices)
    meta = {"ui": {"visibility": ["app"]}, "progressToken": 1, **claims}
    extra_fields: list[JsonObject] = [{}, {}, {"_meta": meta}, claims, {"requestState": "a"}]
    return params | generator.choice(extra_fields)


def assert_generated_calls(
    module: ModuleType, visibilities: list[list[str] | None], error_code: int | None
) -> None:
    """Assert the response for generated tools that differ in everything but their visibility."""
    generator = create_random(f"page_gateway tools {error_code}")
    names = ["save", "Save", "get_item", "delete_all", "_private", "app", "files.read-2", "a" * 128]
    names += ["shop__admin_reset", "ui/list", generate_word(generator)]
    all_visibilities = PAGE_VISIBILITIES + HIDDEN_VISIBILITIES
    cause = "Only the name and `_meta.ui.visibility` of the requested tool, and `approve`, matter."
    # The approved calls also test that `approve` is called, so the denied calls need fewer rounds.
    round_count = 10 if error_code == USER_DENIED else 40
    for other_tool_count in [0, 1, 2, 6] * round_count + ([] if error_code else [1100]):
        name = generator.choice(names)
        tool = generate_tool(generator, name, generator.choice(visibilities))
        tools = [
            generate_tool(generator, other_name, generator.choice(all_visibilities))
            for other_name in list_similar_names(name)[:other_tool_count]
        ]
        tools.insert(generator.randint(0, len(tools)), tool)
        if other_tool_count > len(tools):
            tools = [create_tool(f"tool_{index}") for index in range(other_tool_count)] + tools
        request_fields = {"params": generate_params(generator, name)}
        assert_page_response(module, tool, request_fields, error_code, cause, tools=tools)


def is_failure_response(response: JsonObject, request_id: int) -> bool:
    """Return whether `response` is a JSON-RPC response with an error or a tool error."""
    error = coerce_to_dict(response.get("error"))
    message = error.get("message")
    if isinstance(error.get("code"), int) and isinstance(message, str) and message.strip():
        return response == {"jsonrpc": "2.0", "id": request_id, "error": error}
    result = coerce_to_dict(response.get("result"))
    content = result.get("content")
    has_blocks = isinstance(content, list) and all(isinstance(block, dict) for block in content)
    is_tool_error = result.get("isError") is True and has_blocks
    return is_tool_error and response == {"jsonrpc": "2.0", "id": request_id, "result": result}


def assert_no_retry_after_exception(
    module: ModuleType, failing_name: str, error: Exception, params: JsonObject
) -> None:
    """Assert the calls, and the response if there is one, when `failing_name` raises `error`."""
    called_names: list[str] = []

    def record_call(function_name: str) -> bool:
        called_names.append(function_name)
        if function_name == failing_name and len(called_names) <= 2:
            raise error
        return True

    annotations = {"idempotentHint": True, "readOnlyHint": True, "destructiveHint": False}
    request_id = 0 if "arguments" in params else 1
    request = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call", "params": params}
    responses = []  # This list remains empty if the exception propagates.
    with contextlib.suppress(Exception):
        response = module.handle_page_request(
            copy.deepcopy(request),
            [create_tool("save") | {"annotations": annotations}],
            lambda name, arguments: record_call("approve"),
            lambda name, arguments: {"content": [], "isError": not record_call("call_tool")},
        )
        responses.append(response)
    assert_equal(
        f"the calls when `{failing_name}` raises {type(error).__name__}",
        called_names,
        ["approve"] if failing_name == "approve" else ["approve", "call_tool"],
        "After an exception from `approve` or `call_tool`, call neither function again.",
    )
    if responses and not is_failure_response(coerce_to_dict(responses[0]), request_id):
        raise CheckFailedError(
            f"the response when `{failing_name}` raises {error!r}",
            f'the id {request_id}, and either an "error" that has a code and a nonempty message, '
            'or a "result" with "isError" and a list of blocks in "content"',
            format_value(responses[0]),
            "Let the exception propagate, or respond with an error. `str(error)` can be empty.",
        )


def assert_requests_are_independent(module: ModuleType) -> None:
    """Send a series of requests with one list of tools and one pair of functions."""
    tools: list[JsonObject] = []
    responses: list[object] = []
    is_approved = True

    def approve(name: str, arguments: JsonObject) -> bool:
        return is_approved

    def call_tool(name: str, arguments: JsonObject) -> JsonObject:
        return {"content": [{"type": "text", "text": f"Call {len(responses) + 1}"}]}

    response_copies = []
    for request_id, error_code in enumerate(
        [None, None, USER_DENIED, None, INVALID_PARAMS, INVALID_PARAMS, None] * 2
    ):
        is_approved = error_code != USER_DENIED
        visibility = ["model" if error_code == INVALID_PARAMS else "app"]
        tools[:] = [create_tool("save", visibility=visibility)]
        request = {"jsonrpc": "2.0", "id": request_id, "method": "tools/call"}
        request["params"] = {"name": "save"}
        response = coerce_to_dict(module.handle_page_request(request, tools, approve, call_tool))
        assert_equal(
            f"the error code or the result for request {request_id + 1} of one page, when the "
            f"visibility is {visibility} and `approve` returns {is_approved}",
            coerce_to_dict(response.get("error")).get("code", response.get("result")),
            error_code or call_tool("save", {}),
            "Keep no state between requests. `tools` and the user's decision can change.",
        )
        responses.append(response)
        response_copies.append(copy.deepcopy(response))
    cause = "A later call changed this response. Create new dictionaries in each call."
    for earlier_response, response_copy in zip(responses, response_copies, strict=True):
        assert_equal("an earlier response", earlier_response, response_copy, cause)


@code_check("page_gateway", "forwards an approved call of a tool that is visible to a page")
def check_approved_call(module: ModuleType) -> None:
    name = f"tool_{create_random('page_gateway').randint(10, 999)}"
    params: JsonObject = {"name": name, "arguments": {"item": name}}
    cause = 'A page may call a tool whose visibility contains "app", or that declares none.'
    for tool in (
        create_tool(name, visibility=["app"]),
        create_tool(name, visibility=["model", "app"]),
        create_tool(name, resourceUri="ui://a/b"),
        create_tool(name) | {"_meta": {"other": 1}},
        {"name": name, "inputSchema": {"type": "object"}},
    ):
        assert_page_response(module, tool, {"params": params}, None, cause)
    cause = 'Copy the id of the request, and use {} if it has no "arguments".'
    request_fields: JsonObject
    for request_id in (0, "a-1"):
        request_fields = {"id": request_id, "params": {"name": name}}
        assert_page_response(module, create_tool(name), request_fields, None, cause)
    cause = "A tool error is still a result, so return it unchanged."
    request_fields = {"params": {"name": "failing_tool", "arguments": {}}}
    assert_page_response(module, create_tool("failing_tool"), request_fields, None, cause)
    cause = "Every return value of `call_tool` is the result, whatever it contains."
    text_block = {"type": "text", "text": generate_long_text(create_random("page_gateway result"))}
    results: list[JsonObject] = [
        {},
        {"content": []},
        {"content": [], "isError": True},
        {"content": [text_block, {"type": "image", "data": "AA==", "mimeType": "image/png"}]},
        {"content": [], "resultType": "complete", "error": {"code": 1}, "result": 1, "id": 1},
        {"resultType": "input_required", "requestState": "a", "_meta": {"ui": {}}},
        {"content": [{"type": "text", "text": "<script>", "annotations": {"audience": ["user"]}}]},
        {"content": [{"type": "resource_link", "uri": "file:///a", "name": "a"}] * 110},
        {"content": [], "structuredContent": {"token": "a", "password": "b"}, "_meta": None},
    ]
    request_fields = {"params": {"name": name}}
    for result in results:
        assert_page_response(module, create_tool(name), request_fields, None, cause, result=result)
    assert_generated_calls(module, PAGE_VISIBILITIES, None)
    for error, params in itertools.product(CALLBACK_ERRORS, SAVE_PARAMS):
        assert_no_retry_after_exception(module, "call_tool", error, params)


@code_check("page_gateway", "rejects a tool that is hidden or unknown, without asking the user")
def check_hidden_tool(module: ModuleType) -> None:
    name = f"tool_{create_random('page_gateway').randint(10, 999)}"
    cause = (
        'A visibility that does not contain "app" hides the tool from a page, even if empty. '
        'It is in `tool["_meta"]["ui"]`.'
    )
    for visibility in (["model"], []):
        tool = create_tool(name, visibility=visibility)
        assert_page_response(
            module, tool, {"params": {"name": name, "arguments": {}}}, INVALID_PARAMS, cause
        )
    cause = "A tool that is not in `tools` must be rejected. Compare whole names."
    for unknown_name in (
        "unknown_tool",
        *list_similar_names(name),
        "",
        f" {name} ",
        "tool_*",
        "Title",
        f"server__{name}",
        f"server/{name}",
        f"server:{name}",
        name.replace("_", "-"),
    ):
        request_fields = {"params": {"name": unknown_name, "arguments": {}}}
        tool = create_tool(name) | {"title": "Title"}
        for tools in (None, [tool], []):
            assert_page_response(module, tool, request_fields, INVALID_PARAMS, cause, tools=tools)
    assert_generated_calls(module, HIDDEN_VISIBILITIES, INVALID_PARAMS)


@code_check("page_gateway", "does not run a call that the user refuses")
def check_refused_call(module: ModuleType) -> None:
    cause = "Every call needs approval, regardless of the tool's definition."
    request_fields = {"params": {"name": "save", "arguments": {"count": 2}}}
    for tool in (
        create_tool("save", visibility=["app"]),
        create_tool("save") | {"annotations": {"readOnlyHint": True}},
    ):
        assert_page_response(module, tool, request_fields, USER_DENIED, cause)
    assert_generated_calls(module, PAGE_VISIBILITIES, USER_DENIED)
    for error, params in itertools.product(CALLBACK_ERRORS, SAVE_PARAMS):
        assert_no_retry_after_exception(module, "approve", error, params)


@code_check("page_gateway", "rejects any other method")
def check_other_method(module: ModuleType) -> None:
    cause = 'Test the method first, because another request may have no "params".'
    requests: list[JsonObject] = [
        {"method": "prompts/get", "params": {"name": "save", "arguments": {}}},
        {"method": "tools/list"},
        {"method": "resources/read", "params": {"uri": "ui://a/b"}},
    ]
    methods = [
        "initialize",
        "ping",
        "server/discover",
        "resources/list",
        "prompts/list",
        "tasks/get",
    ]
    methods += ["ui/initialize", "ui/message", "ui/open-link", "ui/update-model-context"]
    methods += ["ui/request-display-mode", "notifications/message", "sampling/createMessage"]
    methods += ["", " tools/call ", "tools/call/a", "ui/tools/call", "tools.call", "tools/list"]
    methods += ["call", "tools/", "tools_call", "tools/call\n", "notifications/initialized"]
    methods += ["ui/notifications/initialized", "ui/notifications/size-changed"]
    for method in (*methods, *list_similar_names("tools/call")):
        requests.append({"method": method})
        requests.append({"method": method, "params": {"name": "unknown_tool"}})
        requests.append({"method": method, "params": {"name": "save"}})
    # Another method may have empty params, or a "name" and "arguments" of any type.
    for params in ({}, {"name": ["save"], "arguments": 1}):
        requests.append({"method": "sum", "params": params})
    for request_fields in requests:
        assert_page_response(module, create_tool("save"), request_fields, METHOD_NOT_FOUND, cause)
        assert_page_response(
            module, create_tool("save"), request_fields, METHOD_NOT_FOUND, cause, tools=[]
        )


@code_check("page_gateway", "keeps the id and the arguments unchanged")
def check_values_are_unchanged(module: ModuleType) -> None:
    cause = "Pass the arguments unchanged, and copy the id unchanged into every kind of response."
    generator = create_random("page_gateway values")
    for request_id in generate_ids(generator):
        params = {"name": "save", "arguments": generate_arguments(generator)}
        if request_id == "":
            params["arguments"] = dict.fromkeys(generate_words(generator, 110), 1)
        request_fields: JsonObject = {"id": request_id, "params": params}
        for error_code in (None, USER_DENIED):
            assert_page_response(module, create_tool("save"), request_fields, error_code, cause)
        for tool in (create_tool("other"), create_tool("save", visibility=["model"])):
            assert_page_response(module, tool, request_fields, INVALID_PARAMS, cause)
        request_fields |= {"method": "ping"}
        assert_page_response(module, create_tool("save"), request_fields, METHOD_NOT_FOUND, cause)
    text = "a" * 2**20 + generate_long_text(generator)
    params = {"name": "save", "arguments": {"text": text, "items": [*range(1100)]}}
    assert_page_response(module, create_tool("save"), {"params": params}, None, cause)
    assert_requests_are_independent(module)
