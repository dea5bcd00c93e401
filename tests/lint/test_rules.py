"""Each rule has an invalid trace that violates it, and a similar valid trace."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    LOG_LEVEL_META_KEY,
    METHOD_NOT_FOUND,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
    UNSUPPORTED_PROTOCOL_VERSION,
    URL_ELICITATION_REQUIRED,
)

from mcp_kit.lint import RULES
from mcp_kit.protocol.events import Event
from mcp_kit.protocol.methods import TASKS_EXTENSION
from tests.support.traces import (
    DELETED,
    iter_json_paths,
    make_event,
    make_request,
    make_result,
    make_trace,
    mutate_json,
    wrap_in_http,
)

CACHE_HINTS = {"ttlMs": 0, "cacheScope": "public"}
ACCEPT_HEADER = "application/json, text/event-stream"
IMPLEMENTATION = {"name": "x", "version": "1"}
TEXT_CONTENT = [{"type": "text", "text": "1"}]
FORM_PARAMS = {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}
INPUT_REQUESTS = {"a": {"method": "elicitation/create", "params": FORM_PARAMS}}
ELICITATION_META = {CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}}}
TASK_ID = "5f2c9a0e7b1d4c36"
TASK_INPUT_META = {
    CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}, "extensions": {TASKS_EXTENSION: {}}}
}
SUBSCRIPTION_META = {SUBSCRIPTION_ID_META_KEY: 1}


def make_notification(sender, method, **params):
    return make_event(sender, {"method": f"notifications/{method}", "params": params})


def make_legacy_request(sender, request_id, method, **params):
    return make_event(sender, {"id": request_id, "method": method, "params": params})


def make_legacy_result(sender, request_id, **fields):
    return make_event(sender, {"id": request_id, "result": fields})


def make_error(request_id, code, **extra_fields):
    return make_event(
        "server", {"id": request_id, "error": {"code": code, "message": "Failed", **extra_fields}}
    )


def make_handshake(client_capabilities=None, server_capabilities=None):
    return [
        make_legacy_request(
            "client",
            0,
            "initialize",
            protocolVersion="2025-11-25",
            capabilities=client_capabilities or {},
            clientInfo=IMPLEMENTATION,
        ),
        make_legacy_result(
            "server",
            0,
            protocolVersion="2025-11-25",
            capabilities=server_capabilities or {},
            serverInfo=IMPLEMENTATION,
        ),
        make_notification("client", "initialized"),
    ]


def make_discovery(**capabilities):
    return [
        make_request(0, "server/discover"),
        make_result(0, supportedVersions=["2026-07-28"], capabilities=capabilities, **CACHE_HINTS),
    ]


def make_tool(name="a", **extra_fields):
    return {
        "name": name,
        "description": "Returns a value.",
        "inputSchema": {"type": "object"},
        **extra_fields,
    }


def make_tool_list(*tools, request_id=1, **extra_fields):
    return [
        make_request(request_id, "tools/list"),
        make_result(request_id, tools=list(tools), **CACHE_HINTS | extra_fields),
    ]


def make_call(request_id=2, meta=None, **params):
    return make_request(request_id, "tools/call", meta, **{"name": "a", **params})


def make_input_required(request_id=1, **fields):
    return make_result(request_id, resultType="input_required", **fields)


def wrap_in_post(event, exchange=1, **headers):
    default_headers = {
        "accept": ACCEPT_HEADER,
        "mcp_protocol_version": "2026-07-28",
        "mcp_method": getattr(event, "method", ""),
    }
    return wrap_in_http(event, exchange, **default_headers | headers)


def wrap_in_response(event, exchange=1, status=200, **headers):
    return wrap_in_http(event, exchange, status, **{"content_type": "application/json"} | headers)


def wrap_in_sse(event, exchange, verb="POST", **sse):
    return wrap_in_http(event, exchange, 200, verb, sse=sse, content_type="text/event-stream")


def make_http_session(session_id="s1"):
    initialize, response, initialized = make_handshake()
    return [
        wrap_in_post(initialize),
        wrap_in_response(response, mcp_session_id=session_id),
        wrap_in_post(initialized, 2, mcp_session_id=session_id),
        wrap_in_response(make_event("server", ""), 2, 202),
    ]


def make_http_ping(request_id, **headers):
    return wrap_in_post(
        make_legacy_request("client", request_id, "ping"),
        request_id,
        **{"mcp_session_id": "s1"} | headers,
    )


def make_sampling_session(*content_blocks):
    tool_use_message = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "u", "name": "a", "input": {}}],
    }
    return [
        *make_handshake({"sampling": {}}),
        make_legacy_request(
            "server",
            1,
            "sampling/createMessage",
            maxTokens=1,
            messages=[tool_use_message, {"role": "user", "content": list(content_blocks)}],
        ),
    ]


def make_task(**fields):
    timestamp = "2030-01-01T09:00:00Z"
    task = {"taskId": TASK_ID, "status": "working", "ttlMs": None}
    return task | {"createdAt": timestamp, "lastUpdatedAt": timestamp} | fields


def make_task_creation(meta=None, **fields):
    return [
        make_call(2, meta or TASKS_META),
        make_result(2, resultType="task", **make_task(**fields)),
    ]


def make_task_poll(request_id=3, meta=None, **fields):
    request = make_request(request_id, "tasks/get", meta or TASKS_META, taskId=TASK_ID)
    return [request, make_result(request_id, **make_task(**fields))]


def make_input_poll(request_id=3, key="a", message="?"):
    request = {"method": "elicitation/create", "params": FORM_PARAMS | {"message": message}}
    return make_task_poll(request_id, status="input_required", inputRequests={key: request})


def make_task_session(task_support, *extra_events):
    capabilities = {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}}
    tool_list_result = make_legacy_result(
        "server", 1, tools=[make_tool(execution={"taskSupport": task_support})]
    )
    return [
        *make_handshake(server_capabilities=capabilities),
        make_legacy_request("client", 1, "tools/list"),
        tool_list_result,
        make_legacy_request("client", 2, "tools/call", name="a", task={}),
        *extra_events,
    ]


def make_subscription(**filters):
    return [
        make_request(1, "subscriptions/listen", notifications=filters),
        make_notification(
            "server", "subscriptions/acknowledged", notifications=filters, _meta=SUBSCRIPTION_META
        ),
    ]


def make_progress(value, token="t"):
    return make_notification("server", "progress", progressToken=token, progress=value)


CALL_WITH_PROGRESS = make_call(1, {"progressToken": "t"})
LIST_CHANGED_NOTIFICATION = make_notification(
    "server", "tools/list_changed", _meta=SUBSCRIPTION_META
)
TOOL_RESULT = {"type": "tool_result", "toolUseId": "u", "content": []}
NUMBER_TOOL = make_tool(outputSchema={"type": "object", "properties": {"n": {"type": "number"}}})
EMPTY_TOOL_LIST = make_tool_list()


def make_header_tool(json_type):
    return make_tool(
        inputSchema={
            "type": "object",
            "properties": {"r": {"type": json_type, "description": "R", "x-mcp-header": "R"}},
        }
    )


TASKS_META = {CLIENT_CAPABILITIES_META_KEY: {"extensions": {TASKS_EXTENSION: {}}}}
TRACEPARENT = f"00-{'ab' * 16}-{'cd' * 8}-01"
DESCRIBED_SCHEMA = {"type": "string", "description": "A value."}


def make_parameter_list(**properties):
    definitions = {
        "Described": DESCRIBED_SCHEMA | {"$anchor": "described"},
        "Recursive": {"items": {"$ref": "#/$defs/Recursive"}},
    }
    schema = {"type": "object", "properties": properties, "$defs": definitions}
    return make_tool_list(make_tool(inputSchema=schema))


def make_resource_list(uri):
    return [
        make_request(1, "resources/list"),
        make_result(1, resources=[{"name": "a", "uri": uri}], **CACHE_HINTS),
    ]


def make_form_session(name, json_type="string"):
    schema = {"type": "object", "properties": {name: {"type": json_type}}}
    form = make_legacy_request(
        "server", 1, "elicitation/create", message="?", requestedSchema=schema
    )
    return [*make_handshake({"elicitation": {}}), form]


def make_versioned_handshake(version, **capabilities):
    initialize, _, initialized = make_handshake()
    response = make_legacy_result(
        "server", 0, protocolVersion=version, capabilities=capabilities, serverInfo=IMPLEMENTATION
    )
    return [initialize, response, initialized]


def make_completion_session(version, response):
    params = {"ref": {"type": "ref/prompt", "name": "a"}, "argument": {"name": "a", "value": ""}}
    return [
        *make_versioned_handshake(version),
        make_legacy_request("client", 1, "completion/complete", **params),
        response,
    ]


def make_calls_awaiting_input(first_argument, second_argument, **state):
    return [
        make_call(1, ELICITATION_META, arguments={"n": first_argument}),
        make_call(2, ELICITATION_META, arguments={"n": second_argument}),
        make_input_required(1, inputRequests=INPUT_REQUESTS, **state),
        make_input_required(2, inputRequests={"b": INPUT_REQUESTS["a"]}, **state),
    ]


def make_retry(request_id, argument, key, **state):
    return make_call(
        request_id, arguments={"n": argument}, inputResponses={key: {"action": "cancel"}}, **state
    )


def make_probe_exchange(kind, status, code, url="http://127.0.0.1/mcp", **error_fields):
    request_id = f"mcp-kit-probe/{kind}"
    response = make_error(request_id, code, **error_fields) if code else make_result(request_id)
    probe = wrap_in_post(make_request(request_id, "tools/list"), url=url, x_mcp_kit_probe=kind)
    return [probe, wrap_in_response(response, status=status, url=url)]


# Each row is a rule id, a function that builds events, an invalid argument, and a valid one.
RULE_CASES = [
    ("only-messages", lambda value: [make_event("server", value)], "Starting", '{"jsonrpc":"2.0","method":"x/y"}'),
    ("id-type", lambda value: [make_request(value, "tools/list")], None, 0),
    ("id-type", lambda value: [make_request(value, "tools/list")], True, ""),
    ("id-type", lambda value: [*make_handshake(), make_event("client", {"method": "ping", **value})], {}, {"id": 1}),
    ("id-in-use", lambda value: [EMPTY_TOOL_LIST[0], *value, EMPTY_TOOL_LIST[0]], [], EMPTY_TOOL_LIST[1:]),
    ("id-reused", lambda value: [*make_handshake(), make_legacy_request(value, 0, "ping")], "client", "server"),
    ("one-reply", lambda value: [EMPTY_TOOL_LIST[0], make_result(value, tools=[], **CACHE_HINTS)], "1", 1),
    ("one-reply", lambda value: [*EMPTY_TOOL_LIST, *value], EMPTY_TOOL_LIST[1:], [make_event("server", {"error": {"code": PARSE_ERROR, "message": "?"}})]),
    ("one-reply", lambda value: [make_call(), make_event("server", {"id": 2, "error": {"code": 1, "message": ""}, **value})], {"result": {}}, {}),
    ("shape", lambda value: [make_call(), make_result(2, content=TEXT_CONTENT, isError=value)], "yes", True),
    ("shape", lambda value: [make_call(), make_result(2, **value)], {}, {"content": []}),
    ("server-request", lambda value: [*value, make_legacy_request("server", 1, "roots/list")], make_discovery(), make_handshake({"roots": {}})),
    ("method-in-era", lambda value: [make_request(1, value)], "ping", "com.example/ping"),
    ("handshake", lambda value: [*make_handshake()[:value], make_legacy_request("client", 1, "x/y")], 2, 3),
    ("handshake", lambda value: [*value, *make_handshake()], [make_legacy_request("client", 9, "x/y")], [make_request(0, "server/discover"), make_error(0, METHOD_NOT_FOUND)]),
    ("handshake", lambda value: [*make_handshake(), make_legacy_request("client", 1, "ping"), make_notification("client", "cancelled", requestId=value)], 0, 1),
    ("too-early", lambda value: [*make_handshake({"roots": {}})[:2], make_legacy_request("server", 1, value), make_handshake()[2]], "roots/list", "ping"),
    ("agreed-terms", lambda value: [*make_handshake(server_capabilities={"tools": {"listChanged": value}}), make_notification("server", "tools/list_changed")], False, True),
    ("agreed-terms", lambda value: [*make_handshake(value), make_legacy_request("server", 1, "roots/list")], {}, {"roots": {}}),
    ("ping", lambda value: [*make_handshake(), make_legacy_request("client", 1, "ping"), make_legacy_result("server", 1, **value)], {"pong": True}, {"_meta": {}}),
    ("missing-meta-accepted", lambda value: [*make_discovery(tools={}), make_legacy_request("client", 1, "x/y"), value], make_result(1), make_error(1, INVALID_PARAMS)),
    ("version-refusal", lambda value: [*make_discovery(), make_request(1, "x/y", {PROTOCOL_VERSION_META_KEY: "2099"}), value], make_result(1), make_error(1, UNSUPPORTED_PROTOCOL_VERSION, data={"supported": []})),
    ("version-refusal", lambda value: [make_request(1, value), make_error(1, METHOD_NOT_FOUND)], "server/discover", "x/y"),
    ("capability-refusal", lambda value: [make_call(), make_error(2, MISSING_REQUIRED_CLIENT_CAPABILITY, data={"requiredCapabilities": value})], {}, {"roots": {}}),
    ("undeclared-feature", lambda value: [*make_discovery(**value), *make_tool_list(make_tool())], {"prompts": {}}, {"tools": {}}),
    ("result-type", lambda value: [make_call(2, {CLIENT_CAPABILITIES_META_KEY: value}), make_result(2, resultType="task", **make_task())], {"extensions": {"a.b/c": {}}}, {"extensions": {TASKS_EXTENSION: {}}}),
    ("result-type", lambda value: [make_call(2, {CLIENT_CAPABILITIES_META_KEY: value}), make_result(2, resultType="a.b/c")], {}, {"extensions": {"a.b/c": {}}}),
    ("result-type", lambda value: [make_call(1, value), make_call(2, TASKS_META), make_result(1, resultType="task", **make_task())], {}, TASKS_META),
    ("error-code", lambda value: [make_call(), make_error(2, value)], -32002, INVALID_PARAMS),
    ("error-code", lambda value: [make_call(), make_error(2, value)], -32023, -32100),
    ("meta-key", lambda value: [make_call(2, {value: 1})], "1com.example/a", "com.example/a-1"),
    ("meta-key", lambda value: make_discovery(extensions={value: {}}), "tasks", "com.example/tasks"),
    ("server-exit", lambda value: [make_call(), *value, Event("exit", "server", "exit status 1")], [], [make_result(2, content=TEXT_CONTENT)]),
    ("input-required", lambda value: [make_request(1, value, name="a"), make_input_required(requestState="s")], "tools/list", "prompts/get"),
    ("input-required", lambda value: [make_call(1), make_input_required(**value)], {}, {"requestState": "s"}),
    ("ask-needs-capability", lambda value: [make_call(1, {CLIENT_CAPABILITIES_META_KEY: {"elicitation": value}}), make_input_required(inputRequests=INPUT_REQUESTS)], {"url": {}}, {}),
    ("retry", lambda value: [make_call(1), make_input_required(requestState="s"), make_call(2, requestState=value)], "S", "s"),
    ("retry", lambda value: [make_call(1), make_input_required(requestState="s"), make_call(value, requestState="s")], 1, 2),
    ("retry", lambda value: [make_call(1, ELICITATION_META), make_input_required(inputRequests=INPUT_REQUESTS), make_call(2, inputResponses={value: {"action": "cancel"}})], "b", "a"),
    ("state-elsewhere", lambda value: [make_call(1), make_input_required(requestState="s"), make_call(2, name=value, requestState="s")], "b", "a"),
    ("subscription", lambda value: [*make_subscription(toolsListChanged=True)[:value], LIST_CHANGED_NOTIFICATION], 1, 2),
    ("subscription", lambda value: [*make_subscription(**{value: True}), LIST_CHANGED_NOTIFICATION], "promptsListChanged", "toolsListChanged"),
    ("progress", lambda value: [CALL_WITH_PROGRESS, make_progress(1), make_progress(value)], 1, 1.5),
    ("progress", lambda value: [CALL_WITH_PROGRESS, make_progress(1, value)], "u", "t"),
    ("progress", lambda value: [CALL_WITH_PROGRESS, *value, make_progress(1)], [make_result(1, content=[])], []),
    ("progress", lambda value: [CALL_WITH_PROGRESS, make_call(2, {"progressToken": value})], "t", "u"),
    ("unrequested-log", lambda value: [make_call(1, value), make_notification("server", "message", level="info", data="")], {}, {LOG_LEVEL_META_KEY: "info"}),
    ("cancel-target", lambda value: [make_call(1), make_notification(value, "cancelled", requestId=1)], "server", "client"),
    ("cancel-target", lambda value: [*make_subscription(), make_notification("server", "cancelled", requestId=value)], 2, 1),
    ("after-cancel", lambda value: [make_call(1), *[make_notification("client", "cancelled", requestId=1), make_result(1, content=[])][::value]], 1, -1),
    ("page-scope", lambda value: [*make_tool_list(nextCursor=""), make_request(2, "tools/list", cursor=""), make_result(2, tools=[], ttlMs=0, cacheScope=value)], "private", "public"),
    ("cursor", lambda value: [*make_tool_list(nextCursor="a"), make_request(2, "tools/list", cursor=value)], "A", "a"),
    ("tool-order", lambda value: [*make_tool_list(make_tool("a"), make_tool("b")), *make_tool_list(make_tool("b"), make_tool(value), request_id=2)], "a", "c"),
    ("structured-output", lambda value: [make_call(), make_result(2, content=TEXT_CONTENT, structuredContent={"n": value}), *make_tool_list(NUMBER_TOOL)], None, 1),
    ("structured-output", lambda value: [*make_tool_list(NUMBER_TOOL), make_call(), make_result(2, content=TEXT_CONTENT, isError=value)], False, True),
    ("structured-as-text", lambda value: [make_call(), make_result(2, content=value, structuredContent={"n": 1})], [], TEXT_CONTENT),
    ("tool-schema", lambda value: make_tool_list(make_tool(inputSchema={"type": "object", "items": [{}], **value})), {}, {"$schema": "http://json-schema.org/draft-07/schema#"}),
    ("tool-name", lambda value: make_tool_list(make_tool(value)), "a b", "a.b-c"),
    ("tool-name", lambda value: make_tool_list(make_tool("a"), make_tool(value)), "a", "A"),
    ("tool-description", lambda value: make_tool_list(make_tool(description=value)), " ", "Adds."),
    ("parameter-description", lambda value: make_tool_list(make_tool(inputSchema={"type": "object", "properties": {"a": value}})), {}, {"description": "A"}),
    ("header-parameter", lambda value: make_tool_list(make_header_tool(value)), "number", "integer"),
    ("empty-resource", lambda value: [make_request(1, "resources/read", uri="a://b"), make_result(1, contents=value, **CACHE_HINTS)], [], [{"uri": "a://b", "text": ""}]),
    ("base64", lambda value: [make_call(), make_result(2, content=[{"type": "image", "mimeType": "image/png", "data": value}])], "data:,QQ==", "QQ=="),
    ("root-uri", lambda value: [*make_handshake({"roots": {}}), make_legacy_request("server", 1, "roots/list"), make_legacy_result("client", 1, roots=[{"uri": value}])], "https://a.example/", "file:///a"),
    ("sampling-tool-results", lambda value: make_sampling_session(TOOL_RESULT, *value), TEXT_CONTENT, []),
    ("secret-in-form", lambda value: [*make_handshake({"elicitation": {}}), make_legacy_request("server", 1, "elicitation/create", message="?", requestedSchema={"type": "object", "properties": {value: {"type": "string"}}})], "api_key", "passenger"),
    ("task-shape", lambda value: make_task_creation(ttlMs=value), "60", 60),
    ("task-shape", lambda value: make_task_creation(createdAt=value), "today", "2030-01-01T09:00:00+01:00"),
    ("task-shape", lambda value: make_task_creation(status=value), "running", "completed"),
    ("task-shape", lambda value: make_task_poll(pollIntervalMs=value), 0.5, 500),
    ("task-shape", lambda value: make_task_poll(status="completed", **value), {}, {"result": {"content": []}}),
    ("task-shape", lambda value: make_task_poll(status=value, result={"content": [], "isError": True}, error={}), "failed", "completed"),
    ("task-shape", lambda value: [make_request(2, value, TASKS_META, name="a"), make_task_creation()[1]], "prompts/get", "tools/call"),
    ("task-shape", lambda value: [make_request(2, "tasks/update", TASKS_META, taskId=TASK_ID, **value)], {}, {"inputResponses": {}}),
    ("task-shape", lambda value: [make_request(2, "tasks/cancel", TASKS_META, taskId=value)], 7, TASK_ID),
    ("task-capability", lambda value: make_task_poll(meta=value), ELICITATION_META, TASKS_META),
    ("task-capability", lambda value: [*make_discovery(tools={}, extensions=value), *make_task_creation()], {}, {TASKS_EXTENSION: {}}),
    ("task-status", lambda value: [*make_task_poll(3, status=value), *make_task_poll(4)], "cancelled", "working"),
    ("task-input", lambda value: [*make_input_poll(3), *make_input_poll(4, value, "Another?")], "a", "b"),
    ("task-input", lambda value: [*make_task_creation(TASK_INPUT_META), *make_input_poll(), make_request(4, "tasks/update", TASKS_META, taskId=TASK_ID, inputResponses={value: {"action": "decline"}})], "b", "a"),
    ("task-id", lambda value: make_task_creation(taskId=value), "task-1", TASK_ID),
    ("task-id", lambda value: [*make_task_creation(), make_call(3, TASKS_META), make_result(3, resultType="task", **make_task(taskId=value))], TASK_ID, TASK_ID[::-1]),
    ("task-cancel", lambda value: [*make_task_creation(), make_call(3), make_notification("client", "cancelled", requestId=value)], 2, 3),
    ("method-in-era", lambda value: [make_request(1, value, TASKS_META, taskId=TASK_ID)], "tasks/result", "tasks/get"),
    ("task", lambda value: make_task_session(value), "forbidden", "optional"),
    ("task", lambda value: make_task_session("optional", *(make_notification("server", "tasks/status", taskId="t", status=status) for status in [value, "working"])), "failed", "input_required"),
    ("http-post", lambda value: [wrap_in_post(EMPTY_TOOL_LIST[0], accept=value)], "application/json", ACCEPT_HEADER),
    ("http-post", lambda value: [*make_http_session()[:3], wrap_in_response(make_event("server", ""), 2, value)], 200, 202),
    ("http-post", lambda value: [wrap_in_post(EMPTY_TOOL_LIST[0]), wrap_in_response(EMPTY_TOOL_LIST[1], content_type=value)], "text/plain", "application/json; charset=utf-8"),
    ("http-headers", lambda value: [wrap_in_post(make_call(name="é"), mcp_name=value)], "e", "=?base64?w6k=?="),
    ("http-headers", lambda value: [wrap_in_post(EMPTY_TOOL_LIST[0]), wrap_in_response(make_tool_list(make_header_tool("string"))[1]), wrap_in_post(make_call(arguments={"r": "eu"}), 2, mcp_name="a", mcp_param_r=value)], "us", "eu"),
    ("http-status", lambda value: [wrap_in_post(make_request(1, "x/y")), wrap_in_response(make_error(1, METHOD_NOT_FOUND), status=value)], 200, 404),
    ("http-own-stream", lambda value: [wrap_in_post(CALL_WITH_PROGRESS, mcp_name="a"), wrap_in_post(make_request(2, "tools/list"), 2), wrap_in_sse(make_progress(1), value)], 2, 1),
    ("http-session", lambda value: make_http_session(value), "s 1", "s~1"),
    ("http-session", lambda value: [*make_http_session(), make_http_ping(3, mcp_session_id=value)], "s2", "s1"),
    ("http-session", lambda value: [*make_http_session(), make_http_ping(3), wrap_in_response(make_event("server", ""), 3, value), make_http_ping(4)], 404, 503),
    ("http-streams", lambda value: [*make_http_session(), make_http_ping(3), wrap_in_sse(make_legacy_result("server", 3), 3, id="e"), make_http_ping(4), wrap_in_sse(make_legacy_result("server", 4), 4, id=value)], "e", "f"),
    ("http-streams", lambda value: [*make_http_session(), make_http_ping(3), wrap_in_post(make_event("client", ""), 4, verb="GET", mcp_session_id="s1", **value), wrap_in_sse(make_legacy_result("server", 3), 4, "GET")], {}, {"last_event_id": "e"}),
    ("token-in-url", lambda value: [wrap_in_post(EMPTY_TOOL_LIST[0], url=f"http://127.0.0.1/mcp?{value}=abc")], "access_token", "tenant"),
    ("foreign-origin", lambda value: [wrap_in_post(EMPTY_TOOL_LIST[0], origin=value), wrap_in_response(EMPTY_TOOL_LIST[1])], "http://localhost.evil.example", "http://localhost:3000"),
    ("declared-list", lambda value: [*make_discovery(**value), EMPTY_TOOL_LIST[0], make_error(1, METHOD_NOT_FOUND)], {"tools": {}}, {}),
    ("declared-list", lambda value: [*make_handshake(server_capabilities={"prompts": {}}), make_legacy_request("client", 1, "prompts/list"), make_error(1, value)], METHOD_NOT_FOUND, INTERNAL_ERROR),
    ("declared-list", lambda value: [*make_discovery(resources={}), make_request(1, value), make_error(1, METHOD_NOT_FOUND)], "resources/list", "resources/templates/list"),
    ("no-tools", lambda value: [*make_discovery(tools={}), *make_tool_list(*value)], [], [make_tool()]),
    ("no-tools", lambda value: [*make_discovery(tools={}, prompts={}), *EMPTY_TOOL_LIST, make_request(2, "prompts/list"), make_result(2, prompts=value, **CACHE_HINTS)], [], [{"name": "a"}]),
    ("no-tools", lambda value: [*make_discovery(tools={}, **value), *EMPTY_TOOL_LIST], {}, {"resources": {}}),
    ("wrapper-signature", lambda value: make_parameter_list(kwargs=value), {"type": "string"}, {"type": "object", "description": "Options."}),
    ("wrapper-signature", lambda value: make_tool_list(make_tool("wrapper", description=value)), "", "Wraps text."),
    ("resource-uri", lambda value: make_resource_list(value), "notes.txt", "file:///notes.txt"),
    ("resource-uri", lambda value: make_resource_list(value), "notes://a b", "notes://a%20b"),
    ("resource-uri", lambda value: make_resource_list(value), "a://b?c=[d]", "a://b?token=[masked-1]"),
    ("resource-uri", lambda value: [make_call(), make_result(2, content=[{"type": "resource_link", "name": "a", "uri": value}])], "/a", "urn:a:b"),
    ("resource-uri", lambda value: [make_call(), make_result(2, content=[{"type": "resource", "resource": {"uri": value, "text": ""}}])], "", "a:"),
    ("elicitation-url", lambda value: [make_call(1, {CLIENT_CAPABILITIES_META_KEY: {"elicitation": {"url": {}}}}), make_input_required(inputRequests={"a": {"method": "elicitation/create", "params": {"mode": "url", "message": "?", "url": value}}})], "/connect", "https://a.example/connect"),
    ("elicitation-url", lambda value: [*make_handshake(server_capabilities={"tools": {}}), make_legacy_request("client", 1, "tools/call", name="a"), make_error(1, URL_ELICITATION_REQUIRED, data={"elicitations": [{"mode": "url", "url": value}]})], "localhost:8000/a", "http://localhost:8000/a"),
    ("traceparent", lambda value: [make_call(2, {"traceparent": value})], TRACEPARENT.upper(), TRACEPARENT),
    ("traceparent", lambda value: [make_call(2, {"traceparent": value})], f"{TRACEPARENT}-a", f"01{TRACEPARENT[2:]}-a"),
    ("traceparent", lambda value: [make_call(2, {"traceparent": f"00-{value * 32}-{'1' * 16}-00"})], "0", "a"),
    ("icon-uri", lambda value: make_tool_list(make_tool(icons=[{"src": value}])), "file:///a.png", "https://a.example/a.png"),
    ("icon-uri", lambda value: [make_call(2, {CLIENT_INFO_META_KEY: IMPLEMENTATION | {"icons": [{"src": value}]}})], "javascript:a", "data:image/png;base64,QQ=="),
    ("task", lambda value: [*make_task_session("optional")[:-1], make_legacy_request("client", 2, "tools/call", name="a", **value), make_legacy_result("server", 2, task={"taskId": "t", "status": "working"})], {}, {"task": {}}),
    ("secret-in-header", lambda value: make_parameter_list(**{value: DESCRIBED_SCHEMA | {"x-mcp-header": "A"}}), "github_token", "secretary"),
    ("secret-in-header", lambda value: make_parameter_list(a={"description": "A", "properties": {"b": DESCRIBED_SCHEMA | {"x-mcp-header": value}}}), "Api-Key", "Region"),
    ("secret-in-form", lambda value: make_form_session(value), "client_secret", "secretary"),
    ("secret-in-form", lambda value: make_form_session(value), "card_number", "passwordless"),
    ("secret-in-form", lambda value: make_form_session("remember_password", value), "string", "boolean"),
    ("dangling-ref", lambda value: make_parameter_list(a={"$ref": value}), "#/$defs/Absent", "#/$defs/Described"),
    ("dangling-ref", lambda value: make_parameter_list(a={"$ref": value}), "#absent", "#described"),
    ("dangling-ref", lambda value: make_parameter_list(a=DESCRIBED_SCHEMA | {value: {"$ref": "#/absent"}}), "items", "default"),
    ("dangling-ref", lambda value: make_parameter_list(a={"$ref": f"#/properties/b/anyOf/{value}"}, b={"anyOf": [DESCRIBED_SCHEMA]}), "9" * 5000, "0"),
    ("external-ref", lambda value: make_parameter_list(a={"$ref": value}, b=DESCRIBED_SCHEMA | {"$id": "urn:a:b"}), "https://a.invalid/a.json", "urn:a:b"),
    ("parameter-description", lambda value: make_parameter_list(a={"$ref": f"#/$defs/{value}"}), "Recursive", "Described"),
    ("parameter-description", lambda value: make_parameter_list(a={"anyOf": [{"$ref": f"#/$defs/{value}"}, {"type": "null"}]}), "Recursive", "Described"),
    ("parameter-description", lambda value: make_parameter_list(a={"type": "array", "items": {"$ref": f"#/$defs/{value}"}}), "Recursive", "Described"),
    ("parameter-description", lambda value: make_tool_list(make_tool(inputSchema={"type": "object", "$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": value}}}})), {}, DESCRIBED_SCHEMA),
    ("undeclared-feature", lambda value: make_completion_session(value, make_legacy_result("server", 1, completion={"values": []})), "2025-03-26", "2024-11-05"),
    ("agreed-terms", lambda value: make_completion_session(value, make_error(1, METHOD_NOT_FOUND)), "2025-03-26", "2024-11-05"),
    ("retry", lambda value: [*make_calls_awaiting_input(1, 1), make_retry(3, 1, "a"), make_retry(4, 1, value)], "c", "b"),
    ("retry", lambda value: [*make_calls_awaiting_input(1, 1), make_retry(3, 1, "b"), make_retry(4, 1, value)], "b", "a"),
    ("retry", lambda value: [*make_calls_awaiting_input(1, 2), make_retry(3, 1, value)], "b", "a"),
    ("retry", lambda value: [*make_calls_awaiting_input(1, 2, requestState="s"), make_retry(3, 1, value, requestState="s")], "b", "a"),
    ("origin-validation", lambda value: make_probe_exchange("foreign-origin", *value), (200, None), (403, INVALID_REQUEST)),
    ("origin-validation", lambda value: make_probe_exchange("foreign-origin", *value, url="http://192.168.1.2/mcp"), (200, None), (401, INVALID_REQUEST)),
    ("origin-policy", lambda value: make_probe_exchange("foreign-origin", *value, url="https://a.example/mcp"), (200, None), (403, INVALID_REQUEST)),
    ("origin-policy", lambda value: make_probe_exchange("foreign-origin", value, INVALID_REQUEST), 400, 429),
    ("method-validation", lambda value: make_probe_exchange("unknown-method", value, METHOD_NOT_FOUND), 200, 404),
    ("version-validation", lambda value: make_probe_exchange("unsupported-version", 400, UNSUPPORTED_PROTOCOL_VERSION, data=value), {}, {"supported": []}),
    ("meta-validation", lambda value: make_probe_exchange("missing-capabilities", 400, value), INTERNAL_ERROR, INVALID_PARAMS),
    ("header-validation", lambda value: make_probe_exchange("version-mismatch", 400, value), INVALID_REQUEST, UNSUPPORTED_PROTOCOL_VERSION),
    ("tool-schema", lambda value: [*make_versioned_handshake(value, tools={}), make_legacy_request("client", 1, "tools/list"), make_legacy_result("server", 1, tools=[make_tool(inputSchema={"type": "object", "items": [{}]})])], "2025-11-25", "2025-06-18"),
    ("http-post", lambda value: [wrap_in_post(make_versioned_handshake(value)[0]), wrap_in_response(make_versioned_handshake(value)[1]), wrap_in_post(make_event("client", '[{"jsonrpc":"2.0","id":1,"method":"ping"}]'), 2)], "2025-06-18", "2025-03-26"),
    ("origin-validation", lambda value: make_probe_exchange("foreign-origin", *value, url="http://a:[masked-1]@localhost/mcp"), (200, None), (403, INVALID_REQUEST)),
    ("probe-unanswered", lambda value: [make_probe_exchange("foreign-origin", 200, None)[0], wrap_in_response(make_event("server", ""), status=value)], 202, 403),
    ("probe-unanswered", lambda value: make_probe_exchange("unknown-method", 404, METHOD_NOT_FOUND)[:value], 1, 2),
]  # fmt: skip
# A request without _meta violates the schema regardless of the server's response.
ALLOWED_RULES_IN_VALID_TRACE = {"missing-meta-accepted": {"shape"}}
REPLACEMENTS = [DELETED, None, 7, "x", True, [], [{}], {}, {"a": []}]


def get_violated_rules(events):
    return {finding.rule for finding in make_trace(*events).lint()}


@pytest.mark.parametrize(
    ("rule_id", "build_events", "invalid_value", "valid_value"),
    RULE_CASES,
    ids=[case[0] for case in RULE_CASES],
)
def test_rule_with_invalid_and_valid_trace_reports_only_invalid(
    rule_id, build_events, invalid_value, valid_value
):
    assert rule_id in get_violated_rules(build_events(invalid_value))
    allowed_rules = ALLOWED_RULES_IN_VALID_TRACE.get(rule_id, set())
    assert get_violated_rules(build_events(valid_value)) <= allowed_rules


def test_rule_cases_cover_every_registered_rule():
    assert {rule.name for rule in RULES} == {case[0] for case in RULE_CASES}


def test_finding_after_stray_line_has_message_index_and_stepper_mark():
    trace = make_trace(
        make_event("server", "password=hunter2-hunter2"), make_call(), make_result(2, content=7)
    )
    stray_finding, schema_finding = trace.lint()
    assert stray_finding.index is None
    assert stray_finding.step == 1
    assert trace.messages[schema_finding.index].id == 2
    assert schema_finding.step == 3
    assert "result.content is 7" in schema_finding.explanation
    assert schema_finding.spec_url.endswith("2026-07-28/schema")
    assert "Error, shape:" in trace._repr_html_()
    assert "hunter2" not in stray_finding.explanation


@pytest.mark.parametrize(
    ("property_schema", "valid_value", "invalid_value"),
    [
        ({"type": "integer"}, 1.0, 1.5),
        ({"type": "integer"}, 1, True),
        ({"items": {"type": "string"}}, ["a"], ["a", 1]),
        ({"required": ["a"]}, {"a": 1}, {"b": 1}),
        ({"enum": ["a"]}, "a", "b"),
        ({"const": 1}, 1, 2),
        ({"pattern": "^a"}, "a", "b"),
        ({"minimum": 1}, 1, 0),
        ({"exclusiveMaximum": 1}, 0, 1),
        ({"multipleOf": 2}, 2, 3),
        ({"maxLength": 1}, "a", "ab"),
        ({"uniqueItems": True}, [1, 2], [1, 1]),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, {"type": "null"}, {"type": "x"}),
    ],
)
def test_structured_output_with_invalid_result_after_valid_result_reports_it(
    property_schema, valid_value, invalid_value
):
    tool = make_tool(outputSchema={"type": "object", "properties": {"n": property_schema}})
    events = make_tool_list(tool)
    for request_id, value in enumerate([valid_value, invalid_value, valid_value], 2):
        result = make_result(request_id, content=TEXT_CONTENT, structuredContent={"n": value})
        events += [make_call(request_id), result]
    findings = make_trace(*events).lint()
    assert [finding.step for finding in findings if finding.rule == "structured-output"] == [6]


def test_lint_with_equal_meta_objects_leaves_payloads_independent():
    first_call, second_call = make_call(1), make_call(2)
    make_trace(first_call, second_call).lint()
    first_call.meta.clear()
    assert second_call.meta


def test_lint_with_escaped_letter_in_key_reports_violation():
    text = make_call(meta={"traceparent": "x"}).text.replace("traceparent", r"tr\u0061ceparent")
    (finding,) = make_trace(make_event("client", text)).lint()
    assert finding.what == "The traceparent 'x' is malformed."


@given(st.data())
@settings(max_examples=1500)
def test_lint_with_mutated_messages_does_not_raise(data):
    _, build_events, invalid_value, _ = data.draw(st.sampled_from(RULE_CASES))
    events = build_events(invalid_value)
    for _ in range(3):
        event_index = data.draw(st.integers(0, len(events) - 1))
        event = events[event_index]
        payload = getattr(event, "payload", None)
        if payload:
            path = data.draw(st.sampled_from(list(iter_json_paths(payload))))
            replacement = data.draw(st.sampled_from(REPLACEMENTS))
            mutated_payload = mutate_json(payload, path, replacement)
            events[event_index] = make_event(event.sender, mutated_payload, http=event.http)
    assert all(finding.explanation for finding in make_trace(*events).lint())
