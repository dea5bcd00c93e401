"""Checks for lesson 08: MCP tools that call a REST API. The API is a mock with no socket."""

import copy
import itertools
import json
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from random import Random
from types import ModuleType
from typing import Any, cast
from urllib.parse import quote

import anyio
import httpx2
from mcp.server.mcpserver.exceptions import ToolError

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    RequestResult,
    Submission,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_value,
    open_submission,
    truncate_text,
)

from .edge_values import generate_line, generate_long_text, list_similar_names
from .escaped_text import contains_text
from .random_words import generate_word, generate_words

INTERNAL_HOST_NAME = "depot-db-7"
API_HOST_NAME = "parcels.invalid"
AUTHORIZATION_HEADER = "Bearer example-key"
# `HTTPStatus` has none of these codes.
UNREGISTERED_STATUSES = [306, 399, 419, 420, 444, 499, 509, 520, 522, 529, 599]
ResponseOrError = httpx2.Response | httpx2.TransportError


@dataclass
class ParcelApi:
    """A mock of the parcel API, with a connection to the learner's server that calls it."""

    submission: Submission = field(init=False)
    server: Any = None
    responses: dict[str, ResponseOrError] = field(default_factory=dict)
    requests: list[httpx2.Request] = field(default_factory=list)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        """Return or raise the response that is configured for the requested parcel."""
        self.requests.append(request)
        response = self.responses.get(request.url.params.get("id", ""))
        if response is None or (request.method, request.url.path) != ("GET", "/parcels"):
            return httpx2.Response(400, json={"detail": "Send GET /parcels?id=PARCEL_ID."})
        if isinstance(response, httpx2.TransportError):
            raise response
        return response

    def track_parcel(self, parcel_id: str, response: ResponseOrError) -> RequestResult:
        """Call the `track` tool while the API responds with `response`."""
        self.responses = {parcel_id: response}
        if isinstance(response, httpx2.Response):
            condition = f"the API returns status {response.status_code}"
        else:
            condition = f"http.get raises {type(response).__name__}"
        self.requests.clear()
        result = self.submission.send_request(
            f"{format_call('track', parcel_id=parcel_id)}, when {condition}",
            lambda connection: connection.call_tool("track", {"parcel_id": parcel_id}),
        )
        if not self.requests:
            result.assert_success("The API received no request. Send it in every call.")
        self.assert_request_is_unchanged(result.call_description, parcel_id)
        return result

    def assert_request_is_unchanged(self, call_description: str, parcel_id: str) -> None:
        """Assert that the API has received exactly the starter's request."""
        actual = [
            (request.method, request.url.path, request.url.params.multi_items())
            for request in self.requests
        ]
        expected = [("GET", "/parcels", [("id", parcel_id)])]
        cause = (
            "Keep the starter's request, with `parcel_id` unchanged. Send it once in each call. "
            "Keep the type hint `str` too, or the SDK parses some IDs as JSON."
        )
        assert_equal(f"{call_description}, the requests", actual, expected, cause)
        [request] = self.requests
        assert_equal(
            f"{call_description}, the request's host and Authorization header",
            (request.url.host, request.headers.get("Authorization")),
            (API_HOST_NAME, AUTHORIZATION_HEADER),
            "`http` already has the API's base URL and key. Do not replace them.",
        )

    async def find_mishandled_responses(
        self, responses: Sequence[ResponseOrError]
    ) -> list[ResponseOrError]:
        """List the `responses` that `track` may mishandle, by calling it without a client."""
        mishandled_responses = []
        for response in responses:
            self.responses = {"P-2": response}
            self.requests.clear()
            message = ""
            try:
                await self.server.call_tool("track", {"parcel_id": "P-2"})
            except Exception as error:  # A real request then decides whether it is a tool error.
                message = str(error).lower() if isinstance(error, ToolError) else ""
            if "later" not in message or INTERNAL_HOST_NAME in message or len(self.requests) != 1:
                mishandled_responses.append(response)
        return mishandled_responses


@contextmanager
def open_parcel_api(submission_module: ModuleType) -> Iterator[ParcelApi]:
    """Build the learner's server with an HTTP client for the mock API, and connect to it."""
    api = ParcelApi()
    transport = httpx2.MockTransport(api.handle_request)
    http_client = httpx2.AsyncClient(
        transport=transport,
        base_url=f"http://{API_HOST_NAME}",
        headers={"Authorization": AUTHORIZATION_HEADER},
        trust_env=False,
    )
    api.server = submission_module.build(http_client)
    with open_submission(api.server) as submission:
        api.submission = submission
        yield api
        cause = "An earlier outcome must not affect a later call. Send the request every time."
        parcel = {"status": "delivered", "due": "today"}
        api.track_parcel(next(iter(api.responses)), httpx2.Response(200, json=parcel)).assert_value(
            parcel, cause
        )


def generate_parcel_id() -> str:
    """Generate a parcel ID that contains a character which a query string must encode."""
    return f"P&{create_random('leaky_wrapper').randrange(1000, 10000)}"


def assert_tool_error_contains(result: RequestResult, text: str, cause: str) -> None:
    """Assert that `result` is a tool error that contains `text`. "later" may have any case."""
    message = result.text.lower() if text == "later" else result.text
    if result.error or not result.failed or not contains_text(message, text):
        failure = result.create_failure(f"a tool error that contains {format_value(text)}")
        failure.cause = f"{result.crash_description}\n{cause}".strip()
        raise failure


@code_check("leaky_wrapper", "returns only the status and the due date")
def check_success_returns_two_fields(submission_module: ModuleType) -> None:
    generator = create_random("leaky_wrapper")
    generated_parcel = {
        "status": f"at depot {generator.randrange(100)}",
        "due": f"May {generator.randint(1, 31)}",
    }
    generated_fields = {f"internal_{generator.randrange(100)}": "private"}
    # These fields expose an answer that unwraps an envelope.
    nested_fields = dict.fromkeys(["data", "parcel", "result"], generated_parcel)
    cases: list[tuple[str, JsonObject, JsonObject]] = [
        ("P-1", {"status": "in transit", "due": "Friday"}, {"door_code": "0000"}),
        (generate_parcel_id(), generated_parcel, generated_fields),
        ("P-4", {"status": "LOST_IN_TRANSIT", "due": ""}, nested_fields),
        ("P-4", {"status": "error", "due": "not found"}, {"id": "P-4", "error": "none"}),
        (
            generate_line(generator),
            {"status": generate_line(generator), "due": "2026-05-01T10:00"},
            {},
        ),
        ("", {"status": "", "due": "007"}, {"Status": "", "due_reason": "", "detail": "none"}),
        ("   ", {"status": "unknown", "due": "unknown"}, {}),
        ("P-5", {"status": "not_found", "due": "later"}, {}),
        # The SDK parses this ID as JSON if `parcel_id` has no type hint.
        ("[1, 2]", {"status": "null", "due": "[1, 2]"}, {}),
        ("7" * 300, {"status": generate_long_text(generator), "due": " "}, {"items": [{}]}),
    ]
    cause = 'The model receives every field. Build a new dict from only "status" and "due".'
    content_types = itertools.cycle(
        ["application/json", "application/json; charset=utf-8", "text/plain"]
    )
    with open_parcel_api(submission_module) as api:
        for parcel_id, expected, private_fields in cases:
            body = {"owner": INTERNAL_HOST_NAME, **expected, **private_fields}
            headers = {"Content-Type": next(content_types)}
            result = api.track_parcel(parcel_id, httpx2.Response(200, json=body, headers=headers))
            result.assert_value(expected, cause)
            if INTERNAL_HOST_NAME in result.result.model_dump_json():
                actual = f"the text {format_value(result.text)}"
                raise CheckFailedError(result.call_description, "no other field", actual, cause)


class ErrorBody(dict[str, str]):
    """A parsed error body in which every key, even an unlisted one, has the value of "detail"."""

    def __missing__(self, key: str) -> str:
        return self["detail"]

    def __contains__(self, key: object) -> bool:
        return True

    def get(self, key: str, default: object = None) -> str:
        """Return the value of `key`, and never `default`."""
        return self[key]


class JsonErrorResponse(httpx2.Response):
    """A response that exposes an answer which copies any field of the body, whatever its name."""

    def json(self, **options: Any) -> ErrorBody:
        """Parse the body as an `ErrorBody`."""
        return ErrorBody(super().json(**options))


def create_json_error_response(status: int, detail: str) -> httpx2.Response:
    """Create a response whose JSON body has `detail` under each usual key."""
    keys = ["detail", "message", "error", "title", "reason", "code", "description", "status", "due"]
    keys += ["details", "msg", "error_description", "hint", "error_message", "errorMessage"]
    return JsonErrorResponse(status, json=dict.fromkeys(keys, detail))


def list_error_responses(status: int, detail: str) -> list[httpx2.Response]:
    """List responses that have `detail` in each usual form of error body."""
    json_headers = {"Content-Type": "application/json", "Retry-After": "0"}
    html_headers = {"Retry-After": "Fri, 01 May 2026 10:00:00 GMT"}
    nested_body = {"error": {"message": detail}, "errors": [detail]}
    return [
        create_json_error_response(status, detail),
        httpx2.Response(status, json=nested_body, headers={"Retry-After": "1"}),
        httpx2.Response(status, html=f"<h1>{detail}</h1>", headers=html_headers),
        httpx2.Response(status, content=detail.encode() + b"\xff", headers=json_headers),
    ]


@code_check("leaky_wrapper", "turns status 404 into a tool error that contains the parcel ID")
def check_not_found_names_parcel(submission_module: ModuleType) -> None:
    cause = "For status 404, raise a `ToolError` whose message contains `parcel_id`."
    with open_parcel_api(submission_module) as api:
        for parcel_id, response in [
            ("P-9", httpx2.Response(404, json={"detail": "Not Found"})),
            (generate_parcel_id(), httpx2.Response(404, html="<h1>Not Found</h1>")),
            ("ab-Cd 7", httpx2.Response(404, text="Try again later.")),
            ("P\\9", httpx2.Response(404)),
            (f"  É\r\n\t'a' \"e\u0301\" <b> {'7' * 2100}/a?  ", httpx2.Response(404, json=[])),
            *(("P-9", response) for response in list_error_responses(404, "Try again later.")),
        ]:
            result = api.track_parcel(parcel_id, response)
            assert_tool_error_contains(result, parcel_id, cause)
            if "later" in result.text.lower():
                raise result.create_failure(
                    'a message without the word "later"',
                    "The parcel does not exist, so a retry cannot help. Handle 404 separately.",
                )


@code_check("leaky_wrapper", "reports any other status without the response body")
def check_other_status_hides_body(submission_module: ModuleType) -> None:
    detail = f"{INTERNAL_HOST_NAME} is overloaded"
    responses: list[ResponseOrError] = [
        *list_error_responses(500, detail)[::2],
        httpx2.Response(302, text=detail),
    ]
    other_responses = [
        httpx2.Response(307, headers={"Location": "/moved"}),
        httpx2.Response(500, text="404 Not found"),
        httpx2.Response(502),
    ]
    for status in (*map(int, HTTPStatus), *UNREGISTERED_STATUSES):
        if status in (400, 429, 500, 503):
            other_responses += list_error_responses(status, detail)
        if status >= 300 and status != 404:
            other_responses.append(httpx2.Response(status, text=detail))
            other_responses.append(create_json_error_response(status, detail))
    with open_parcel_api(submission_module) as api:
        responses += anyio.run(api.find_mishandled_responses, other_responses)
        for response in responses:
            result = api.track_parcel("P-2", response)
            cause = "For every other status, raise a `ToolError` before you parse the body."
            assert_tool_error_contains(result, "later", cause)
            if INTERNAL_HOST_NAME in result.result.model_dump_json().lower():
                cause = "An error body can contain internal details. Write your own message."
                raise result.create_failure("no text from the response body", cause)


def list_error_types(base_type: type[httpx2.TransportError]) -> list[type[httpx2.TransportError]]:
    """List `base_type` and its direct and indirect subclasses."""
    error_types = [base_type]
    for subclass in base_type.__subclasses__():
        error_types += list_error_types(subclass)
    return error_types


@code_check("leaky_wrapper", "reports a request that gets no response")
def check_transport_error_returns_tool_error(submission_module: ModuleType) -> None:
    cause = "Catch httpx2.TransportError, the base class of timeouts and connection errors."
    message = "The request failed."
    errors: list[ResponseOrError] = [httpx2.ReadTimeout(message), httpx2.ConnectError(message)]
    error_types: list[type[httpx2.TransportError]] = [httpx2.RemoteProtocolError]
    error_types += list_error_types(httpx2.TransportError)
    with open_parcel_api(submission_module) as api:
        other_errors = [error_type(message) for error_type in error_types]
        errors += anyio.run(api.find_mishandled_responses, other_errors)
        for error in errors:
            result = api.track_parcel("P-3", error)
            assert_tool_error_contains(result, "later", cause)


def create_operation(operation_id: str, *parameters: tuple[str, str, bool]) -> JsonObject:
    """Create an OpenAPI operation from (name, location, is_required) tuples."""
    return {
        "operationId": operation_id,
        "parameters": [
            {"name": name, "in": location, "required": is_required}
            for name, location, is_required in parameters
        ],
    }


GENERATED_OPERATION_COUNT = 24
PARAMETER_NAMES = ["id", "Id", "id2", "item-id", "item_id", "name", "path", "in", "self", "api_key"]
PATH_VALUES: list[object] = [0, -1, 1.5, 2.0, True, False, "007", "a/b", "\\1", "Thé %41", "None"]
QUERY_VALUES: list[object] = [True, False, 1.5, None, [], ["b", "a", "b"], {"a": None}, 0, ""]
QUERY_VALUES += [" Thé/5% ", "007", "{id}", ["a"], "a" * 300, "a\r\n\tb", "null", "true"]
QUERY_VALUES += [[None, "", [" a "]], {}]
# These schemas expose an answer that adds a default, or that converts or validates a value.
PARAMETER_SCHEMAS: list[JsonObject] = [{}, {"default": 1}, {"type": "integer", "maximum": 0}]
PARAMETER_SCHEMAS += [{"type": "string", "enum": ["a"]}]
# The task allows other keys in a parameter, and none of them affects the result.
OTHER_PARAMETER_FIELDS = {"default": 1, "example": 2, "deprecated": True, "allowReserved": True}
SHELF_PARAMETER = ("shelf", "path", True)
LIBRARY_PATHS = {
    "/loans": {"post": create_operation("borrow", ("book", "query", True))},
    "/books": {
        "get": create_operation("findBooks", ("title", "query", True), ("year", "query", False))
    },
    "/shelves/{shelf}/books": {
        "delete": create_operation("clearShelf", SHELF_PARAMETER),
        "get": create_operation("listShelf", SHELF_PARAMETER, ("limit", "query", False)),
    },
    "/hours": {"get": create_operation("getHours")},
}


def call_to_request(
    submission_module: ModuleType, paths: JsonObject, operation_id: str, arguments: JsonObject
) -> tuple[str, object]:
    """Return a description of the call, and the result of `to_request` or its ValueError."""
    call_description = f"to_request(paths, {operation_id!r}, {arguments!r})"
    call_description = truncate_text(call_description, 300)
    paths_json = json.dumps(paths)
    paths_copy = json.loads(paths_json)
    raised_error = None
    try:
        result = submission_module.to_request(paths_copy, operation_id, copy.deepcopy(arguments))
    except ValueError as error:
        raised_error = error
    if json.dumps(paths_copy) != paths_json:
        cause = "The next call uses the same document, so do not change `paths`."
        raise CheckFailedError(call_description, "paths to be unchanged", "a changed dict", cause)
    if raised_error is not None:
        return call_description, raised_error
    if isinstance(result, ValueError):
        cause = "Use `raise`, not `return`, for an exception."
        raise CheckFailedError(call_description, "no returned exception", repr(result), cause)
    return call_description, result


def assert_result(
    submission_module: ModuleType,
    paths: JsonObject,
    operation_id: str,
    arguments: JsonObject,
    expected: tuple[str, JsonObject] | None,
    cause: str,
) -> None:
    """Assert that `to_request` returns `expected`, or raises ValueError if that is None."""
    call_description, actual = call_to_request(submission_module, paths, operation_id, arguments)
    if expected is not None:
        assert_equal(call_description, actual, expected, cause)
        # `assert_equal` accepts 2 for 2.0, and a tuple for a list.
        _, query = cast("tuple[str, JsonObject]", actual)
        for name, value in expected[1].items():
            if repr(query[name]) != repr(value):
                cause = f"Do not convert the query value {name!r} to another type."
                raise CheckFailedError(call_description, repr(value), repr(query[name]), cause)
    elif not isinstance(actual, ValueError):
        raise CheckFailedError(call_description, "ValueError", format_value(actual), cause)


def assert_request(
    submission_module: ModuleType,
    operation_id: str,
    arguments: JsonObject,
    expected: tuple[str, JsonObject],
    cause: str,
) -> None:
    """Assert the path and the query that `to_request` returns for LIBRARY_PATHS."""
    assert_result(submission_module, LIBRARY_PATHS, operation_id, arguments, expected, cause)


def assert_value_error(
    submission_module: ModuleType, cause: str, operation_id: str, **arguments: Any
) -> None:
    """Assert that `to_request` raises ValueError for an operation in LIBRARY_PATHS."""
    assert_result(submission_module, LIBRARY_PATHS, operation_id, arguments, None, cause)


@code_check("openapi_request", "puts each argument in the path or in the query")
def check_arguments_fill_path_and_query(submission_module: ModuleType) -> None:
    cause = 'Find the "get" operation with this operationId, and read each parameter\'s "in".'
    query: JsonObject = {"title": "A & B"}
    assert_request(submission_module, "findBooks", query, ("/books", query), cause)
    expected = ("/shelves/4/books", {"limit": 2})
    assert_request(submission_module, "listShelf", {"shelf": 4, "limit": 2}, expected, cause)
    assert_request(submission_module, "getHours", {}, ("/hours", {}), cause)

    cause = "0 is a valid value. Use `in` to test whether an argument was given."
    expected = ("/shelves/0/books", {"limit": 0})
    assert_request(submission_module, "listShelf", {"shelf": 0, "limit": 0}, expected, cause)
    cause = 'Return query values unchanged. "", "." and ".." are invalid only in the path.'
    for title in ("", ".", ".."):
        query = {"title": title}
        assert_request(submission_module, "findBooks", query, ("/books", query), cause)
    cause = "Return query values unchanged, whatever their type. The HTTP client encodes them."
    for name, value in itertools.product(("title", "year"), [*QUERY_VALUES, 2.0, 1 / 3]):
        query = {"title": "Atlas", name: value}
        assert_request(submission_module, "findBooks", query, ("/books", query), cause)


@code_check("openapi_request", "works with other paths and parameters")
def check_generated_operation(submission_module: ModuleType) -> None:
    generator = create_random("openapi_request")
    suffix = generator.randrange(1000)
    operation_id = f"getItem{suffix}"
    group_name = f"group{suffix}"
    path = f"/{group_name}/{{{group_name}}}/items/{{item-id}}"
    operation = create_operation(
        operation_id,
        ("item-id", "path", True),
        ("items", "query", False),
        (group_name, "path", True),
    )
    group_id, item_id, item_count = generator.sample(range(1000), 3)
    arguments = {"items": item_count, "item-id": item_id, group_name: group_id}
    expected = (f"/{group_name}/{group_id}/items/{item_id}", {"items": item_count})
    cause = f"The path is {path}. Replace every path parameter, together with its braces."
    paths = {**LIBRARY_PATHS, path: {"get": operation}}
    assert_result(submission_module, paths, operation_id, arguments, expected, cause)
    operation = create_operation(operation_id, ("id", "path", True), ("name", "query", False))
    for path in ("/{id}/copies/{id}", "/{id}", "/my%20items('{id}'):$count//"):
        cause = f"The path is {path}. Replace each {{id}}, and change nothing else."
        expected = (path.replace("{id}", "a%20b"), {})
        paths = {path: {"get": operation}}
        assert_result(submission_module, paths, operation_id, {"id": "a b"}, expected, cause)
    operation = create_operation(operation_id, ("name", "path", True), ("type", "path", True))
    for path in ("/files/{name}.{type}", "/files/{name}{type}"):
        cause = f"The path is {path}. One path segment can contain several parameters."
        arguments = {"name": item_id, "type": group_id}
        expected = (path.format_map(arguments), {})
        paths = {path: {"get": operation}}
        assert_result(submission_module, paths, operation_id, arguments, expected, cause)
    cause = "Compare whole names, including their case, in a document of any size."
    names = [*list_similar_names(operation_id), *generate_words(generator, 110), operation_id]
    paths = {f"/{index}": {"get": create_operation(name)} for index, name in enumerate(names[:-1])}
    paths["/"] = {"get": create_operation(operation_id)}
    assert_result(submission_module, paths, operation_id, {}, ("/", {}), cause)


@code_check("openapi_request", "keeps a path value inside one path segment")
def check_path_value_is_encoded(submission_module: ModuleType) -> None:
    generated_value = "".join(create_random("openapi_request").sample("ab/ %#?&é{}", 11))
    cause = 'An unencoded value can select another path. Use `quote(str(value), safe="")`.'
    values = ["../staff?", "v1.2", "...", generated_value, " ", " .. ", ".a", "%2e%2e", "A+b"]
    for value in (*values, "/a/", "a..b", "..\n", "~e\u0301\n", "a" * 300, string.punctuation):
        expected: tuple[str, JsonObject] = (f"/shelves/{quote(value, safe='')}/books", {})
        assert_request(submission_module, "listShelf", {"shelf": value}, expected, cause)
    cause = "Convert a number or a bool with `str(value)`, and then encode it."
    for path_value in (*PATH_VALUES, 1 / 3, 1e21):  # The text of 1e21 contains "+".
        expected = (f"/shelves/{quote(str(path_value), safe='')}/books", {})
        assert_request(submission_module, "listShelf", {"shelf": path_value}, expected, cause)
    cause = "This value changes the path even after encoding, so reject it."
    for value in ("..", ".", ""):
        assert_value_error(submission_module, cause, "listShelf", shelf=value)


@code_check("openapi_request", "rejects every name that is not a GET operation")
def check_only_get_operations_are_allowed(submission_module: ModuleType) -> None:
    cause = "A model can name a tool that it was never offered. Accept only GET operations."
    assert_value_error(submission_module, cause, "clearShelf", shelf=4)
    assert_value_error(submission_module, cause, "borrow", book="Atlas")
    assert_value_error(submission_module, cause, "burnBooks")
    assert_value_error(submission_module, cause, "Hours")
    for name in ("", " getHours", "/hours", *list_similar_names("getHours")):
        assert_value_error(submission_module, cause, name)
    for method in ("head", "options", "put", "patch", "trace"):
        paths = {"/hours": {method: create_operation("getHours")}, "/empty": {}}
        assert_result(
            submission_module, paths, "getHours", {}, None, f"Its method is {method}. {cause}"
        )
    assert_result(submission_module, {}, "getHours", {}, None, "This `paths` is empty.")


@code_check("openapi_request", "rejects missing and unknown arguments")
def check_invalid_arguments_are_rejected(submission_module: ModuleType) -> None:
    assert_value_error(submission_module, "The title is required.", "findBooks", year=1999)
    assert_value_error(submission_module, "The shelf is required.", "listShelf", limit=2)
    assert_value_error(submission_module, "The title is required.", "findBooks")
    cause = "The API may accept an undocumented parameter. Reject any that this operation lacks."
    assert_value_error(submission_module, cause, "findBooks", title="Atlas", admin=True)
    assert_value_error(submission_module, cause, "getHours", limit=0)
    for unknown_name in ("shel", "books", "_meta", "limit[]", ""):
        assert_value_error(submission_module, cause, "listShelf", shelf=1, **{unknown_name: 1})
    unknown_name = f"option{create_random('openapi_request').randrange(1000)}"
    assert_value_error(submission_module, cause, "listShelf", shelf=1, **{unknown_name: 1})
    assert_value_error(submission_module, cause, "findBooks", title="Atlas", admin=None)
    assert_value_error(submission_module, cause, "findBooks", title="Atlas", Year=1999)
    assert_several_parameters_are_handled(submission_module)


def assert_several_parameters_are_handled(submission_module: ModuleType) -> None:
    """Assert the results for generated operations, with valid arguments and with each defect."""
    generator = create_random("openapi_request operations")
    for operation_index in range(GENERATED_OPERATION_COUNT):
        names = generator.sample(PARAMETER_NAMES, 7)
        path_names, required_names, optional_names = names[:2], names[2:4], names[4:6]
        path = f"/V1/{{{path_names[0]}}}/{path_names[0]}/{{{path_names[1]}}}.json/"
        paths = generate_paths(generator, path, names)
        path_values = {name: generator.choice(PATH_VALUES) for name in path_names}
        if operation_index % 4 == 0:  # Each value equals the other placeholder.
            path_values = {
                name: f"{{{other}}}" for name, other in itertools.permutations(path_names)
            }
        query = {
            name: generator.choice(QUERY_VALUES)
            for name in (*required_names, *optional_names[: operation_index % 3])
        }
        items = [*path_values.items(), *query.items()]
        arguments = dict(generator.sample(items, len(items)))
        segments = {name: quote(str(value), safe="") for name, value in path_values.items()}
        context = f"The GET path is {path}, and the query requires {' and '.join(required_names)}."
        cause = f"{context} Change only its parameters, keep each query value, and add no default."
        expected = (path.format_map(segments), query)
        assert_result(submission_module, paths, "listShelf", arguments, expected, cause)
        invalid_cases = [arguments | {names[-1]: generator.choice(QUERY_VALUES)}]
        for name in path_names:
            invalid_cases.append(arguments | {name: generator.choice(["", ".", ".."])})
        for name in (*path_names, *required_names):
            invalid_cases.append({key: value for key, value in arguments.items() if key != name})
        cause = f"{context} Validate every parameter and every argument of this operation."
        for invalid_arguments in invalid_cases:
            assert_result(submission_module, paths, "listShelf", invalid_arguments, None, cause)


def generate_paths(generator: Random, path: str, names: list[str]) -> JsonObject:
    """Generate a document whose GET operation has all of `names` but the last as parameters.

    The first two are in the path, and the next two are required. Other operations have the last.
    """
    locations = [("path", True)] * 2 + [("query", True)] * 2 + [("query", False)] * 2
    parameters = [(name, *location) for name, location in zip(names[:-1], locations, strict=True)]
    operation = create_operation("listShelf", *generator.sample(parameters, len(parameters)))
    for parameter in operation["parameters"]:
        parameter["schema"] = generator.choice(PARAMETER_SCHEMAS)
        parameter.update(OTHER_PARAMETER_FIELDS)
    other_operation = create_operation("listShelf", (names[-1], "query", True))
    return {
        "/old": {"post": other_operation, "get": other_operation | {"operationId": "listOld"}},
        path: {"put": other_operation, "get": operation, "delete": other_operation},
        f"/{generate_word(generator)}": {"post": other_operation},
    }
