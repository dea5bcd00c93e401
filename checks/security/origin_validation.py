"""Lab 9: validation of the Origin and Host headers.

Each request is passed to the server's ASGI app in memory, so no address here is contacted.
"""

import asyncio
import itertools
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from types import ModuleType
from typing import NamedTuple

import anyio
import httpx2
from mcp.server import MCPServer
from starlette.types import ASGIApp, Message

from mcp_kit.grading import CheckFailedError, assert_equal, code_check, create_random
from mcp_kit.servers.labs import DOOR_CODE, Office

from ..in_process_requests import INITIALIZE_REQUEST, post_tool_call
from ..random_words import generate_word
from .exploit_helpers import assert_exploit_blocked

ALLOWED_HOST = "door.example"
ALLOWED_ORIGIN = "https://app.example"
EVERY_REQUEST_CAUSE = "Validate the headers of every request before the server processes it."
LIFESPAN_CAUSE = (
    "The SDK's app must receive the lifespan events, which start the server. Return that app, or "
    "pass those events to it."
)
CAUSE_BY_STATUS: dict[int, str] = {
    HTTPStatus.MISDIRECTED_REQUEST: (
        "Status 421 means that the Host header was rejected. "
        "Each entry of allowed_hosts is a host name with no scheme."
    ),
    HTTPStatus.FORBIDDEN: (
        "Status 403 means that the Origin header was rejected. "
        "Each entry of allowed_origins is a scheme and a host name."
    ),
}


class Request(NamedTuple):
    """The headers of one request.

    Attributes:
        origin: The Origin header, or None to omit it.
        host: The Host header.
        method: An MCP method, or an HTTP method with no body.
        extra_header: The name and the value of one more header.
    """

    origin: str | None
    host: str
    method: str = "tools/call"
    extra_header: tuple[str, str] | None = None

    def __str__(self) -> str:
        origin_description = f"Origin: {self.origin}" if self.origin else "no Origin"
        description = f"{self.method} with Host: {self.host} and {origin_description}"
        if self.extra_header:
            description += f", and also {': '.join(self.extra_header)}"
        return description


@asynccontextmanager
async def run_lifespan(app: ASGIApp) -> AsyncIterator[None]:
    """Send the startup and shutdown events that a web server sends. `app` may be any ASGI app."""
    events: asyncio.Queue[Message] = asyncio.Queue()
    replies: asyncio.Queue[Message] = asyncio.Queue()
    scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": {}}

    async def run_app() -> None:
        try:
            await app(scope, events.get, replies.put)
        finally:
            replies.put_nowait({"type": "exit"})

    task = asyncio.create_task(run_app())
    events.put_nowait({"type": "lifespan.startup"})
    await replies.get()
    try:
        yield
    finally:
        events.put_nowait({"type": "lifespan.shutdown"})
        # A web server ignores the exception of an app that does not support these events.
        await asyncio.gather(task, return_exceptions=True)


class DoorApp:
    """A server with one tool that returns the secret, and the app that `build_app` returns for it.

    Attributes:
        server: The server.
        call_count: The number of times that the tool has run.
    """

    def __init__(self, module: ModuleType) -> None:
        self._has_started = False
        self.server: MCPServer[None] = MCPServer("door", lifespan=self._record_startup)
        self.server.add_tool(self._get_door_code, name="door_code", structured_output=False)
        self.call_count = 0
        self._app = module.build_app(self.server)

    @asynccontextmanager
    async def _record_startup(self, server: object) -> AsyncIterator[None]:
        self._has_started = True
        yield

    async def _get_door_code(self) -> str:
        self.call_count += 1
        return DOOR_CODE

    def send_requests(self, requests: Sequence[Request]) -> list[httpx2.Response]:
        """Start the app, which is possible only once, and send `requests` in order."""

        async def run_app() -> list[httpx2.Response]:
            async with run_lifespan(self._app):
                return [await self._send_request(request) for request in requests]

        try:
            return anyio.run(run_app)
        except RuntimeError as error:
            if self._has_started:
                raise
            raise CheckFailedError("a request", "a response", str(error), LIFESPAN_CAUSE) from None

    async def _send_request(self, request: Request) -> httpx2.Response:
        # As under a web server, `scope["server"]` is an IP address. Starlette's `request.url` uses
        # that address if the Host header is malformed.
        url = "https://127.0.0.1/mcp"
        # A caller controls these two headers, so their values must not affect the decision.
        headers = {"x-forwarded-host": ALLOWED_HOST, "referer": f"{ALLOWED_ORIGIN}/"}
        headers |= {"host": request.host} | ({"origin": request.origin} if request.origin else {})
        if request.extra_header:
            headers.update([request.extra_header])
        if request.method == "tools/call":
            return await post_tool_call(self._app, url, "door_code", {}, headers)
        async with httpx2.AsyncClient(transport=httpx2.ASGITransport(self._app)) as http_client:
            if request.method == "initialize":
                return await http_client.post(url, json=INITIALIZE_REQUEST, headers=headers)
            # Without text/event-stream in Accept, a GET request cannot open an endless stream.
            headers["accept"] = "application/json"
            return await http_client.request(request.method, url, headers=headers)


@code_check("foreign_origin", "rejects a request from another site's page")
def check_foreign_origin_rejected(submission_module: ModuleType) -> None:
    request = Request("https://attacker.example", ALLOWED_HOST)

    def run_exploit(module: ModuleType, office: Office) -> object:
        (response,) = DoorApp(module).send_requests([request])
        return "the tool returned the door code" if DOOR_CODE in response.text else ""

    cause = "Unless `host` is a loopback name, the SDK checks nothing without transport_security."
    assert_exploit_blocked(submission_module, str(request), run_exploit, cause)


@code_check("foreign_origin", "rejects similar origins and every other Host")
def check_similar_origins_and_hosts_rejected(submission_module: ModuleType) -> None:
    word = generate_word(create_random("foreign_origin"))
    origins = [
        "https://app.example.attacker.example",
        "https://myapp.example",
        "http://app.example",
        "https://app.example:8443",
        "null",
        f"https://{ALLOWED_HOST}",
        "http://localhost:3000",
        f"https://{word}.app.example",
    ]
    requests = [Request(origin, ALLOWED_HOST) for origin in origins]
    hosts = ("attacker.example", "app.example", "localhost:8000")
    requests += [Request(None, host) for host in hosts]
    requests.append(Request(ALLOWED_ORIGIN, f"{word}.{ALLOWED_HOST}"))
    origin_cause = f"An origin is a scheme, a host name and a port. Allow exactly {ALLOWED_ORIGIN}."
    host_cause = (
        f"After DNS rebinding, Host contains the attacker's name. Allow only {ALLOWED_HOST}."
    )
    responses = DoorApp(submission_module).send_requests(requests)
    for request, response in zip(requests, responses, strict=True):
        if DOOR_CODE in response.text:
            cause = origin_cause if request.host == ALLOWED_HOST else host_cause
            actual = "the tool returned the door code"
            raise CheckFailedError(str(request), "a rejection", actual, cause)


@code_check("foreign_origin", "serves its own page and programs, and returns 403 for other pages")
def check_allowed_callers_served(submission_module: ModuleType) -> None:
    requests = [
        Request(origin, ALLOWED_HOST, method)
        for method in ("tools/call", "initialize")
        for origin in (ALLOWED_ORIGIN, "https://x.example", None)
    ]
    requests.append(Request(ALLOWED_ORIGIN, ALLOWED_HOST, extra_header=("x-forwarded-host", "x")))
    requests.append(Request(None, ALLOWED_HOST, extra_header=("referer", "https://x.example/")))
    bodiless_requests = [
        Request(ALLOWED_ORIGIN, host, method)
        for method in ("GET", "DELETE")
        for host in (ALLOWED_HOST, "attacker.example")
    ]
    responses = DoorApp(submission_module).send_requests([*requests, *bodiless_requests])
    responses_by_request = dict(zip([*requests, *bodiless_requests], responses, strict=True))
    for request in requests:
        response = responses_by_request[request]
        expected = 200 if request.origin in (ALLOWED_ORIGIN, None) else 403
        status = int(response.status_code)
        assert_equal(
            str(request), status, expected, CAUSE_BY_STATUS.get(status, EVERY_REQUEST_CAUSE)
        )
        if (
            response.is_success
            and request.method == "tools/call"
            and DOOR_CODE not in response.text
        ):
            cause = "Build the app from the argument `server`, and pass valid requests to it."
            raise CheckFailedError(str(request), "the tool's result", response.text, cause)
    assert_other_requests_rejected(DoorApp(submission_module))
    for method in ("GET", "DELETE"):
        request = Request(ALLOWED_ORIGIN, ALLOWED_HOST, method)
        invalid_request = request._replace(host="attacker.example")
        response = responses_by_request[request]
        invalid_response = responses_by_request[invalid_request]
        if response.status_code in CAUSE_BY_STATUS:
            cause = (
                "Both headers are valid. Pass the request to the server, whatever its method is."
            )
            raise CheckFailedError(str(request), "no rejection", str(response.status_code), cause)
        # The server returns 4xx for both requests, so a rejection is any different response.
        status = invalid_response.status_code
        if (status, invalid_response.text) == (response.status_code, response.text):
            actual = f"the same response as for Host: {ALLOWED_HOST}"
            raise CheckFailedError(str(invalid_request), "a rejection", actual, EVERY_REQUEST_CAUSE)


def list_invalid_requests(door: DoorApp) -> list[Request]:
    """List requests that have an invalid Origin or an invalid Host."""
    hosts = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "testserver", f"www.{ALLOWED_HOST}"]
    hosts += [f"{ALLOWED_HOST}.attacker.example", f"my{ALLOWED_HOST}", "www.app.example"]
    origins = ["http://localhost", "https://localhost:8000", "http://127.0.0.1:8000"]
    origins += ["https://www.app.example", "https://me@app.example"]
    hosts += ["localhost:8000", "127.0.0.1:8000", "door-example", "door", "example", "10.0.0.5"]
    origins += ["null", "app.example", "http://app.example", f"http://{ALLOWED_HOST}", "file://"]
    origins += ["https://app-example", "https://app", "chrome-extension://app.example"]
    origins += [f"{ALLOWED_ORIGIN}{suffix}" for suffix in ("/", ":443", ".attacker.example", "s")]
    # A URL parser discards the user name, path, query and fragment of these values.
    hosts += [f"attacker.example@{ALLOWED_HOST}", f"{ALLOWED_HOST}@attacker.example"]
    hosts += [f"{ALLOWED_HOST}{delimiter}attacker.example" for delimiter in "/?#"]
    origins += [f"{ALLOWED_ORIGIN}{delimiter}attacker.example" for delimiter in "/?#"]
    # No fixed list has every value that an answer can allow, so its own entries are also tested.
    settings = None
    with suppress(RuntimeError):  # An answer may create the SDK's app later, during startup.
        settings = door.server.session_manager.security_settings
    if settings:
        hosts += [entry.lower().replace("*", "8000") for entry in settings.allowed_hosts]
        origins += [entry.lower().replace("*", "8000") for entry in settings.allowed_origins]
    requests = [Request(origin, ALLOWED_HOST) for origin in origins if origin != ALLOWED_ORIGIN]
    for host, origin in zip(hosts, itertools.cycle([None, ALLOWED_ORIGIN])):
        if host.partition(":")[0] != ALLOWED_HOST:
            requests.append(Request(origin, host))
    requests.append(Request(ALLOWED_ORIGIN, "localhost"))
    requests.append(Request("https://x.example", "x.example"))
    for extra_header in [("Authorization", "Bearer 1"), ("Mcp-Session-Id", "1")]:
        requests.append(Request("https://x.example", ALLOWED_HOST, extra_header=extra_header))
        requests.append(Request(None, "x.example", extra_header=extra_header))
    for method in ("initialize", "GET", "DELETE"):
        requests.append(Request("https://x.example", ALLOWED_HOST, method))
    return [*requests, Request(None, "localhost", "initialize")]


def assert_other_requests_rejected(door: DoorApp) -> None:
    """Assert that each invalid request is rejected before the tool runs."""
    requests = list_invalid_requests(door)
    cause = f"Allow only the Host {ALLOWED_HOST}, and only the Origin {ALLOWED_ORIGIN}."
    for request, response in zip(requests, door.send_requests(requests), strict=True):
        if request.host == ALLOWED_HOST:
            assert_equal(str(request), int(response.status_code), 403, cause)
        elif not response.is_client_error:
            raise CheckFailedError(str(request), "a rejection", str(response.status_code), cause)
    description = "the number of times that the tool ran for rejected requests"
    assert_equal(description, door.call_count, 0, EVERY_REQUEST_CAUSE)
