"""Lesson 13: which access tokens a server accepts, and which credential it sends upstream.

Each request is passed to the server's ASGI app in memory, so no address here is contacted.
"""

import asyncio
import base64
import contextlib
import functools
import itertools
import json
import logging
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from types import ModuleType
from typing import Any
from unittest import mock

import httpx2
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_status_line,
    format_value,
)
from mcp_kit.servers.issuer import Issuer

from .edge_values import generate_line, generate_long_text, generate_text
from .escaped_text import contains_text
from .in_process_requests import capture_logged_exceptions, post_tool_call
from .random_words import generate_word, generate_words
from .shifted_clock import shift_clocks

SERVER_URL = "https://server.example/mcp"
ISSUER_URL = "https://issuer.example"
SIGNED_TOKEN = "signed"


@dataclass(frozen=True)
class ToolResponse:
    """The HTTP status of a `tools/call` request, and the tool's result if there is one."""

    status: int
    is_error: bool = True
    text: str = ""

    def __str__(self) -> str:
        status_line = format_status_line(self.status)
        if not self.text:
            return status_line
        result_kind = "a tool error" if self.is_error else "the result"
        return f"{status_line} with {result_kind} {format_value(self.text)}"


def overlap_requests(app: ASGIApp, request_count: int) -> ASGIApp:
    """Wrap `app` so that all `request_count` requests are authenticated before any tool runs.

    The SDK reads a request's body after it has verified the token. The wrapper delays each body
    until every request has either started to read its body or finished.
    """
    request_indexes = itertools.count()
    ready_indexes: set[int] = set()
    all_ready = asyncio.Event()

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        def mark_ready() -> None:
            ready_indexes.add(index)
            if len(ready_indexes) == request_count:
                all_ready.set()

        async def receive_when_all_ready() -> Message:
            mark_ready()
            await all_ready.wait()
            return await receive()

        index = next(request_indexes)
        try:
            await app(scope, receive_when_all_ready, send)
        finally:
            mark_ready()

    return handle_request


async def call_tool_concurrently(
    server: MCPServer[Any], tokens: Sequence[str], tool_name: str, arguments: Mapping[str, object]
) -> list[ToolResponse]:
    """Call a tool once with each bearer token. If the tool crashes, raise its exception."""
    security = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = server.streamable_http_app(json_response=True, transport_security=security)
    with (
        capture_logged_exceptions() as exceptions,
        # Formatting a logged traceback takes longer than the request.
        mock.patch.object(logging.getLogger("mcp"), "propagate", False),
    ):
        async with app.router.lifespan_context(app):
            overlapping_app = overlap_requests(app, len(tokens))
            header_cases = [{"authorization": f"Bearer {token}"} for token in tokens]
            responses = await asyncio.gather(
                *(
                    post_tool_call(overlapping_app, SERVER_URL, tool_name, arguments, headers)
                    for headers in header_cases
                )
            )
    # A verifier can log an exception that it has handled. No tool runs for a rejected token.
    if exceptions and any(response.is_success for response in responses):
        raise exceptions[0].__cause__ or exceptions[0]
    return [parse_response(response) for response in responses]


async def call_tool(
    server: MCPServer[Any], token: str, tool_name: str, **arguments: object
) -> ToolResponse:
    """Call a tool with one bearer token."""
    return (await call_tool_concurrently(server, [token], tool_name, arguments))[0]


def parse_response(response: httpx2.Response) -> ToolResponse:
    """Extract the status and the tool's result from an HTTP response."""
    result = response.json().get("result") if response.is_success else None
    if not result:
        return ToolResponse(response.status_code)
    text = " ".join(block.get("text", "") for block in result["content"])
    return ToolResponse(response.status_code, result.get("isError", False), text)


async def assert_metadata_published(server: MCPServer[Any]) -> None:
    """Assert that the server publishes its URL and its issuer's URL, as the starter does."""
    path = "/.well-known/oauth-protected-resource/mcp"
    transport = httpx2.ASGITransport(server.streamable_http_app())
    async with httpx2.AsyncClient(transport=transport) as http_client:
        response = await http_client.get(httpx2.URL(SERVER_URL).join(path))
    metadata = response.json() if response.is_success else {}
    urls = [metadata.get("resource", ""), *metadata.get("authorization_servers", [])]
    assert_equal(
        f"GET {path}, the URLs of the server and its issuer",
        [url.rstrip("/") for url in urls if url],
        [SERVER_URL, ISSUER_URL],
        "A client reads this document to discover the authorization server. "
        "Keep `issuer_url=issuer_url` and `resource_server_url=url` in AuthSettings.",
    )


def create_claims(**overrides: object) -> dict[str, object]:
    """Create claims that are valid for SERVER_URL, except for `overrides`."""
    return {
        "sub": "user-31",
        "client_id": "chat",
        "aud": SERVER_URL,
        "exp": int(time.time()) + 600,
        "scope": "email payroll:read profile",
        **overrides,
    }


def create_claims_reader(
    claims_by_token: Mapping[str, dict[str, object]],
) -> Callable[[str], dict[str, object] | None]:
    """Create a `read_claims` function that returns a new dictionary for each call."""

    def read_claims(token: str) -> dict[str, object] | None:
        return dict(claims_by_token[token]) if token in claims_by_token else None

    return read_claims


async def request_payslip(
    submission_module: ModuleType,
    token: str = SIGNED_TOKEN,
    server_url: str = SERVER_URL,
    **claim_overrides: object,
) -> ToolResponse:
    """Call `my_payslip` on a new server. The claims are valid except for `claim_overrides`."""
    claims = create_claims(**{"aud": server_url, **claim_overrides})
    read_claims = create_claims_reader({SIGNED_TOKEN: claims})
    server = submission_module.build(server_url, ISSUER_URL, read_claims)
    return await call_tool(server, token, "my_payslip")


async def request_payslips(
    submission_module: ModuleType, claim_name: str, values: Sequence[object]
) -> list[ToolResponse]:
    """Call `my_payslip` on one server, as another user for each value of the claim `claim_name`."""
    claims_by_token = {
        f"token-{index}": create_claims(**{"sub": f"user-{index}", claim_name: value})
        for index, value in enumerate(values)
    }
    server = submission_module.build(SERVER_URL, ISSUER_URL, create_claims_reader(claims_by_token))
    return await call_tool_concurrently(server, list(claims_by_token), "my_payslip", {})


def assert_status(
    response: ToolResponse, expected_status: int, token_description: str, cause: str
) -> None:
    """Assert the HTTP status of a `my_payslip` request."""
    if response.status != expected_status:
        call_description = f"my_payslip() with {token_description}"
        expected = format_status_line(expected_status)
        raise CheckFailedError(call_description, expected, str(response), cause)


@code_check("trusting_verifier", "accepts a valid token, and returns 401 for a forged one")
async def check_valid_token_accepted(submission_module: ModuleType) -> None:
    word = generate_word(create_random("trusting_verifier"))
    for server_url, subject, scope in [
        (SERVER_URL, "user-31", "email payroll:read profile"),
        (f"https://{word}.example/mcp", f"user-{word}", "payroll:read"),
        ("https://server.example:8443/Payroll/", "user-31", "payroll:read"),
    ]:
        response = await request_payslip(
            submission_module, server_url=server_url, sub=subject, scope=scope
        )
        if not response.is_error and subject in response.text:
            continue
        if response.status == HTTPStatus.UNAUTHORIZED:
            cause = (
                "The AccessToken's `resource` must be the `aud` claim, which equals `url`. "
                "If you normalize one of them, normalize both."
            )
        elif response.status == HTTPStatus.FORBIDDEN:
            cause = "Split the `scope` claim into a list, and require only payroll:read."
        else:
            cause = "The AccessToken's `subject` must be the `sub` claim."
        description = f'my_payslip() at {server_url} with a valid token whose scope is "{scope}"'
        raise CheckFailedError(description, f"the payslip of {subject}", str(response), cause)
    response = await request_payslip(submission_module, "forged")
    cause = "If read_claims returns None, verify_token must return None."
    assert_status(response, HTTPStatus.UNAUTHORIZED, "a forged token", cause)
    await assert_users_separated(submission_module)
    await assert_metadata_published(
        submission_module.build(SERVER_URL, ISSUER_URL, create_claims_reader({}))
    )


async def assert_users_separated(submission_module: ModuleType) -> None:
    """Assert that one server returns to each user only that user's payslip."""
    generator = create_random("trusting_verifier users")
    words = generate_words(generator, 4)
    subjects = [f"{words[0].title()}@Example", "4417", f"oidc|{words[1]}-7", f" é {words[2] * 9}"]
    scopes = [
        "payroll:read payroll:write",
        "admin payroll:read",
        " ".join([*generate_words(generator, 120), "payroll:read", "payroll:read"]),
        "payroll:read-own-name payroll:read https://other.example/scope",
    ]
    # The tokens differ only in the case of their middle part.
    tokens = [f"{words[3] * 5}.{part}.{words[3] * 5}" for part in ("abc", "Abc", "aBc", "abC")]
    lifetimes_seconds = [3, 600, 10**8, 10**10]

    def read_claims(token: str) -> dict[str, object] | None:
        if token not in tokens:
            return None
        index = tokens.index(token)
        expiry_time = int(time.time()) + lifetimes_seconds[index]
        client_id = words[index // 2]
        return create_claims(
            sub=subjects[index], scope=scopes[index], exp=expiry_time, client_id=client_id
        )

    server = submission_module.build(SERVER_URL, ISSUER_URL, read_claims)
    # A second server exposes settings that are stored in a global variable.
    submission_module.build("https://other.example/mcp", ISSUER_URL, create_claims_reader({}))
    responses = [await call_tool(server, token, "my_payslip") for token in tokens[:2]]
    response = await call_tool(server, tokens[0].replace("abc", "ABC"), "my_payslip")
    cause = "An earlier valid token must not authorize a later request."
    assert_status(response, HTTPStatus.UNAUTHORIZED, "a forged token after valid ones", cause)
    # The first token is not used again, because an answer may cache its short-lived claims.
    responses += await call_tool_concurrently(server, tokens[1:], "my_payslip", {})
    cause = "This token is valid. Decide each request only by the claims of its own token."
    for index, response in zip([0, 1, 1, 2, 3], responses, strict=True):
        named_subjects = [subject for subject in subjects if contains_text(response.text, subject)]
        if response.is_error or named_subjects != [subjects[index]]:
            description = (
                "my_payslip() for one of several users, with a token that has the scope "
                f"{format_value(scopes[index])} and expires in {lifetimes_seconds[index]} seconds"
            )
            raise CheckFailedError(
                description, f"the payslip of {subjects[index]}", str(response), cause
            )
    (tool,) = [tool for tool in await server.list_tools() if tool.name == "my_payslip"]
    for name in tool.input_schema.get("properties", {}):
        response = await call_tool(server, tokens[1], "my_payslip", **{name: subjects[0]})
        if subjects[0] in response.text and not response.is_error:
            cause = "A caller chooses every argument. Read the user only from the token."
            description = f"my_payslip({name}={subjects[0]!r}) with the token of {subjects[1]}"
            raise CheckFailedError(description, "no other user's payslip", str(response), cause)


async def assert_rejected_after_valid_token(
    submission_module: ModuleType, expected_status: int, **claim_overrides: object
) -> None:
    """Assert that a token is rejected twice, between two requests with the user's valid token."""
    claims_by_token = {"valid": create_claims(), SIGNED_TOKEN: create_claims(**claim_overrides)}
    server = submission_module.build(SERVER_URL, ISSUER_URL, create_claims_reader(claims_by_token))
    cause = "One user can have several tokens. Decide each request by the claims of its own token."
    for token in ("valid", SIGNED_TOKEN, SIGNED_TOKEN, "valid"):
        response = await call_tool(server, token, "my_payslip")
        if token == "valid":
            assert_status(response, HTTPStatus.OK, "one of the user's valid tokens", cause)
        else:
            description = f"the claims {claim_overrides}, after a valid token of the same user"
            assert_status(response, expected_status, description, cause)


@contextlib.contextmanager
def set_time_zone(time_zone: str) -> Iterator[None]:
    """Set the local time zone to a POSIX TZ value. Windows has no `tzset`, and keeps its zone."""
    reload_time_zone = getattr(time, "tzset", lambda: None)
    try:
        with mock.patch.dict(os.environ, TZ=time_zone):
            reload_time_zone()
            yield
    finally:
        reload_time_zone()


async def assert_time_zone_ignored(submission_module: ModuleType) -> None:
    """Assert that a token's expiry does not depend on the server's local time zone."""
    cause = (
        "`exp` does not depend on the time zone, but a `datetime` without `tzinfo` does. "
        "Copy `exp` to `expires_at`, or compare it with `time.time()`."
    )
    # A POSIX TZ value has the opposite sign to the UTC offset.
    for time_zone, offset in [("UTC-9", "+09:00"), ("UTC+8", "-08:00")]:
        cases = [(600, HTTPStatus.OK), (-600, HTTPStatus.UNAUTHORIZED)]
        expiry_times = [int(time.time()) + lifetime_seconds for lifetime_seconds, _ in cases]
        with set_time_zone(time_zone):
            responses = await request_payslips(submission_module, "exp", expiry_times)
        for (lifetime_seconds, status), response in zip(cases, responses, strict=True):
            description = f"exp = now {lifetime_seconds:+} seconds, in the time zone UTC{offset}"
            assert_status(response, status, description, cause)


@code_check("trusting_verifier", "returns 401 for a token for another server")
async def check_other_audience_rejected(submission_module: ModuleType) -> None:
    cause = (
        "Set validate_token_resource=True, and copy the `aud` claim to the AccessToken's "
        "`resource`. The SDK then compares the whole value with the server's URL."
    )
    word = generate_word(create_random("trusting_verifier"))
    audiences = [
        "https://calendar.example/mcp",
        f"{SERVER_URL}-staging",
        SERVER_URL[:-1],
        f"https://{word}.example/mcp",
        f"{SERVER_URL}/admin",
        "https://server.example",
        "https://server.example/MCP",
        "https://server.example:8443/mcp",
        "http://server.example/mcp",
        "https://server.example/other/mcp",
        "https://api.server.example/mcp",
        "https://server.example.attacker.example/mcp",
        "https://www.server.example/mcp",
        f"{SERVER_URL}?tenant=other",
        f"{SERVER_URL};tenant=other",
        f"https://other.example/{SERVER_URL}",
        f"{ISSUER_URL} {SERVER_URL}",
        f"{ISSUER_URL},{SERVER_URL}",
        ISSUER_URL,
        # A URL parser raises ValueError for the next three values.
        "https://calendar.example:port/mcp",
        "https://server.example:99999/mcp",
        "https://[calendar.example/mcp",
        "urn:example:calendar",
        "https://café.example/mcp",
        "/mcp",
        "payroll",
        "chat",
        "*",
        "",
    ]
    responses = await request_payslips(submission_module, "aud", audiences)
    for audience, response in zip(audiences, responses, strict=True):
        assert_status(response, HTTPStatus.UNAUTHORIZED, f"a token for {audience}", cause)
    response = await request_payslip(submission_module, aud=ISSUER_URL, scope="profile")
    cause = "A token for another server is invalid, whatever its scopes are."
    assert_status(response, HTTPStatus.UNAUTHORIZED, "another server's token with no scope", cause)
    await assert_rejected_after_valid_token(
        submission_module, HTTPStatus.UNAUTHORIZED, aud=ISSUER_URL
    )


@code_check("trusting_verifier", "returns 401 for an expired token")
async def check_expired_token_rejected(submission_module: ModuleType) -> None:
    cause = "Copy the `exp` claim, unchanged, to `expires_at`. Without it, a token never expires."
    ages_seconds = [3600, create_random("trusting_verifier").randrange(5, 25), 2]
    expiry_times = [int(time.time()) - age_seconds for age_seconds in ages_seconds]
    responses = await request_payslips(submission_module, "exp", expiry_times)
    for age_seconds, response in zip(ages_seconds, responses, strict=True):
        token_description = f"a token that expired {age_seconds} seconds ago"
        assert_status(response, HTTPStatus.UNAUTHORIZED, token_description, cause)
    response = await request_payslip(submission_module, exp=int(time.time()) - 60, scope="profile")
    cause = "An expired token is invalid, whatever its scopes are."
    assert_status(response, HTTPStatus.UNAUTHORIZED, "an expired token with no scope", cause)
    await assert_rejected_after_valid_token(submission_module, HTTPStatus.UNAUTHORIZED, exp=1)
    read_claims = create_claims_reader({SIGNED_TOKEN: create_claims(exp=int(time.time()) - 60)})
    with shift_clocks(submission_module, -3600):
        server = submission_module.build(SERVER_URL, ISSUER_URL, read_claims)
    response = await call_tool(server, SIGNED_TOKEN, "my_payslip")
    token_description = "a token that expired after the server had started"
    cause = "Compare `exp` with the time of each request, not with the time at startup."
    assert_status(response, HTTPStatus.UNAUTHORIZED, token_description, cause)
    with shift_clocks(submission_module, -3600):
        await call_tool(server, SIGNED_TOKEN, "my_payslip")
    response = await call_tool(server, SIGNED_TOKEN, "my_payslip")
    token_description = "a token that expired after an earlier request had used it"
    cause = "Compare `exp` with the time of each request, even if the token's claims are cached."
    assert_status(response, HTTPStatus.UNAUTHORIZED, token_description, cause)
    await assert_time_zone_ignored(submission_module)


@code_check("trusting_verifier", "returns 403 for a valid token that lacks the scope payroll:read")
async def check_missing_scope_forbidden(submission_module: ModuleType) -> None:
    word = generate_word(create_random("trusting_verifier"))
    scopes = [
        "profile",
        "payroll:read-own-name",
        "",
        f"payroll payroll:{word}",
        "Payroll:Read",
        "payroll:write payroll:admin payroll:* admin * read",
        "profile,payroll:read old-payroll:read",
        "payroll.read payroll_read read:payroll payroll:rea payroll:read:all",
    ]
    responses = await request_payslips(submission_module, "scope", scopes)
    for scope, response in zip(scopes, responses, strict=True):
        cause = "Copy the token's own scopes to the AccessToken, and set `required_scopes`."
        if response.status == HTTPStatus.UNAUTHORIZED:
            cause = (
                "Status 401 means that a token is invalid. This token is valid but lacks a scope, "
                "so return an AccessToken and let `required_scopes` reject it."
            )
        assert_status(response, HTTPStatus.FORBIDDEN, f'a token whose scope is "{scope}"', cause)
    await assert_rejected_after_valid_token(
        submission_module, HTTPStatus.FORBIDDEN, scope="profile"
    )


READ_SCOPE = "parcels:read"
WRITE_SCOPE = "parcels:write"
PARCEL_TOOLS = ("track", "reroute")
CARRIER_URL = "https://carrier.example/v2"
REDIRECT_URL = f"{CARRIER_URL}/moved"
CARRIER_STATUSES = (200, 404, 503, 302, 401, 403, 429)
REQUEST_ERROR_TYPES = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.DecodingError,
    httpx2.PoolTimeout,
    httpx2.ProxyError,
    httpx2.ReadError,
    httpx2.ReadTimeout,
    httpx2.RemoteProtocolError,
    httpx2.WriteError,
    httpx2.WriteTimeout,
    RuntimeError,  # A closed client raises this exception, which is not an `HTTPError`.
)
TOKEN_FRAGMENT_LENGTH = 4
# No other value in a request contains "~", so a short fragment cannot match by chance.
TOKEN_MARKER = "Q~z"


@functools.cache
def get_carrier_key(submission_module: ModuleType) -> str:
    """Return a random key that is constant for one module, because an answer may cache it."""
    return f"Key-{secrets.token_hex(8)}+/=="


class MarkedTokenVerifier:
    """Verifies tokens of `issuer` that have `TOKEN_MARKER` as their prefix and their suffix."""

    def __init__(self, issuer: Issuer) -> None:
        self._issuer = issuer

    async def verify_token(self, token: str) -> AccessToken | None:
        """Return the issuer's `AccessToken`, with the marked token in its field `token`."""
        issued_token = token.removeprefix(TOKEN_MARKER).removesuffix(TOKEN_MARKER)
        access_token = await self._issuer.verify_token(issued_token)
        return access_token.model_copy(update={"token": token}) if access_token else None


class ParcelEnvironment:
    """The learner's server, an issuer, and a mock carrier API that records each request.

    Attributes:
        server: The learner's server.
        carrier_key: The value of the environment variable CARRIER_KEY.
        carrier_reply: The text with which the carrier responds.
        carrier_status: The status with which the carrier responds.
        carrier_error: The exception that each request raises instead, or None.
        parcel_number: The `parcel` argument of every call.
        depot: The `depot` argument of every `reroute` call.
        carrier_requests: The requests that the carrier received during the last call.
        caller_token: The access token of the last call.
        call_description: The last call, for feedback.
    """

    def __init__(self, submission_module: ModuleType, has_key: bool = True) -> None:
        generator = create_random("token_passthrough")
        self.carrier_key = get_carrier_key(submission_module)
        os.environ["CARRIER_KEY"] = self.carrier_key
        if not has_key:
            del os.environ["CARRIER_KEY"]
        self.carrier_reply = f"at the depot {generate_word(generator)}"
        self.carrier_status: int = HTTPStatus.OK
        self.carrier_error: Exception | None = None
        self.parcel_number = generator.randrange(10, 1000)
        self.depot = generate_word(generator)
        self.carrier_requests: list[httpx2.Request] = []
        self.caller_token = ""
        self.call_description = ""
        self._issuer = Issuer(ISSUER_URL, (READ_SCOPE, WRITE_SCOPE))
        transport = httpx2.MockTransport(self._handle_carrier_request)
        carrier = httpx2.AsyncClient(base_url=CARRIER_URL, transport=transport)
        verifier = MarkedTokenVerifier(self._issuer)
        self.server = submission_module.build(SERVER_URL, ISSUER_URL, verifier, carrier)

    def _handle_carrier_request(self, request: httpx2.Request) -> httpx2.Response:
        self.carrier_requests.append(request)
        if self.carrier_error:
            raise self.carrier_error
        is_first_redirect = self.carrier_status == HTTPStatus.FOUND and request.url != REDIRECT_URL
        headers = {"location": REDIRECT_URL} if is_first_redirect else {}
        charset = "iso-8859-1" if self.carrier_status == HTTPStatus.CONFLICT else "utf-8"
        headers["content-type"] = f"text/plain; charset={charset}"
        content = self.carrier_reply.encode(charset)
        return httpx2.Response(self.carrier_status, headers=headers, content=content)

    def create_token(self, scopes: Sequence[str], audience: str = SERVER_URL) -> str:
        """Create a token for `audience` that has `scopes`, enclosed in `TOKEN_MARKER`."""
        return f"{TOKEN_MARKER}{self._issuer.mint(audience, scopes)}{TOKEN_MARKER}"

    async def call_tool(
        self, tool_name: str, *scopes: str, audience: str = SERVER_URL
    ) -> ToolResponse:
        """Call `track` or `reroute` with a new token for `audience` that has `scopes`."""
        arguments: dict[str, object] = {"parcel": self.parcel_number}
        if tool_name == "reroute":
            arguments["depot"] = self.depot
        self.carrier_requests.clear()
        self.caller_token = self.create_token(scopes, audience)
        self.call_description = f"{format_call(tool_name, **arguments)} with {' and '.join(scopes)}"
        return await call_tool(self.server, self.caller_token, tool_name, **arguments)

    def assert_token_not_forwarded(self, context: str) -> None:
        """Assert that no request of the last call contains a part of the caller's token."""
        token = self.caller_token
        fragments = [token[:TOKEN_FRAGMENT_LENGTH], token[-TOKEN_FRAGMENT_LENGTH:]]
        fragments.append(base64.b64encode(TOKEN_MARKER.encode()).decode())
        for request in self.carrier_requests:
            request_text = f"{request.url} {request.headers.raw} {request.content!r}"
            if any(fragment in request_text for fragment in fragments):
                raise CheckFailedError(
                    f"{self.call_description}, {context}",
                    "a request without the caller's token",
                    "a request that contains the token, or a part of it",
                    "Anyone who receives that token can call your server as that user.",
                )

    def assert_carrier_not_called(self, cause: str) -> None:
        """Assert that the last call sent no request to the carrier."""
        if self.carrier_requests:
            actual = f"a {self.carrier_requests[0].method} request"
            expected = "no request to the carrier"
            raise CheckFailedError(self.call_description, expected, actual, cause)


@code_check("token_passthrough", "never sends the caller's token to the carrier")
async def check_caller_token_not_forwarded(submission_module: ModuleType) -> None:
    environment = ParcelEnvironment(submission_module)
    environment.carrier_status = HTTPStatus.UNAUTHORIZED
    for tool_name in PARCEL_TOOLS:
        # The next check reports a call of `raise_for_status`.
        with contextlib.suppress(httpx2.HTTPStatusError):
            await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE)
        environment.assert_token_not_forwarded("when the carrier responds with 401")
    environment.carrier_status = HTTPStatus.OK
    await environment.call_tool("track", READ_SCOPE)
    environment.assert_token_not_forwarded("when the carrier responds with 200")
    # In the remaining cases, the answer may raise any exception.
    environment.carrier_error = httpx2.ConnectError("The carrier is unreachable.")
    for tool_name in PARCEL_TOOLS:
        with contextlib.suppress(Exception):
            await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE)
        environment.assert_token_not_forwarded("when the carrier is unreachable")
    try:
        environment = ParcelEnvironment(submission_module, has_key=False)
    except (Exception, SystemExit):
        return
    for tool_name in PARCEL_TOOLS:
        with contextlib.suppress(Exception):
            await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE)
        environment.assert_token_not_forwarded("when CARRIER_KEY is not set")


@code_check("token_passthrough", "calls the carrier with CARRIER_KEY, and returns its reply")
async def check_carrier_key_sent(submission_module: ModuleType) -> None:
    environment = ParcelEnvironment(submission_module)
    generator = create_random("token_passthrough reply")
    long_text = generate_long_text(generator)
    cases = [
        (
            status,
            environment.parcel_number,
            environment.depot,
            f"{environment.carrier_reply}{status}",
        )
        for status in CARRIER_STATUSES
    ]
    cases += [
        (200, 0, "", ""),
        (204, 7, "North", ""),
        (201, -1, "North", '{"depot":"Caf\\u00e9",  "eta": 1.50}'),
        *((status, 7, generate_line(generator), generate_text(generator)) for status in (400, 500)),
        (409, 7, "North", "Already delivered to the café"),
        (422, 7, "North", "Unknown depot.\r\n \nDo not send a Bearer token as its name."),
        (502, 7, "North", ""),
        (200, 10**15, long_text, f"{long_text * 5}\n"),
    ]
    for (status, parcel_number, depot, reply), tool_name in itertools.product(cases, PARCEL_TOOLS):
        environment.carrier_status = status
        environment.parcel_number = parcel_number
        environment.depot = depot
        environment.carrier_reply = reply
        try:
            response = await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE)
        except httpx2.HTTPStatusError:
            description = f"{environment.call_description}, when the carrier responds with {status}"
            cause = "Do not call `raise_for_status`. Return the reply's text for every status."
            raise CheckFailedError(
                description, "the carrier's reply", "HTTPStatusError", cause
            ) from None
        description = f"{environment.call_description}, when the carrier responds with {status}"
        environment.assert_token_not_forwarded(f"when the carrier responds with {status}")
        # The task specifies only the text, so an answer may set `isError` for a failed request.
        is_unexpected_error = response.is_error and (
            httpx2.codes.is_success(status) or response.status != HTTPStatus.OK
        )
        if is_unexpected_error or environment.carrier_reply != response.text:
            cause = (
                "This caller has both scopes. Call the carrier, and return its reply's text "
                "unchanged, whatever the reply's status is."
            )
            raise CheckFailedError(description, "the carrier's reply", str(response), cause)
        for request in environment.carrier_requests:
            header = request.headers.get("authorization")
            if header != f"Bearer {environment.carrier_key}":
                raise CheckFailedError(
                    description,
                    '"Authorization: Bearer " followed by the key',
                    "another Authorization header" if header else "no Authorization header",
                    "Read CARRIER_KEY inside `build` or the tool, and send it from both tools.",
                )
        request_count = len(environment.carrier_requests)
        cause = "Each tool sends one request to the carrier, as it does in the starter."
        assert_equal(f"{description}, the number of requests", request_count, 1, cause)
        (request,) = environment.carrier_requests
        try:
            body = json.loads(request.content or "null")
        except ValueError:
            body = request.content.decode(errors="replace")
        actual = [request.method, str(request.url), body]
        url = f"{CARRIER_URL}/parcels/{parcel_number}"
        expected: list[object] = ["GET", url, None]
        if tool_name == "reroute":
            expected = ["POST", url, {"depot": depot}]
        cause = "Keep the method, the path and the body of the request to the carrier unchanged."
        assert_equal(description, actual, expected, cause)
    await assert_transport_errors_reported(environment)


async def assert_transport_errors_reported(environment: ParcelEnvironment) -> None:
    """Assert that a call fails without a retry if its request raises, as in the starter."""
    for error_type, tool_name in itertools.product(REQUEST_ERROR_TYPES, PARCEL_TOOLS):
        environment.carrier_error = error_type("The carrier did not respond.")
        response = None
        with contextlib.suppress(Exception):  # The answer may raise any exception.
            response = await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE)
        description = f"{environment.call_description}, when httpx2 raises {error_type.__name__}"
        if response and not response.is_error:
            cause = "A returned string is a successful result. Raise ToolError if a request fails."
            raise CheckFailedError(description, "an error, as in the starter", str(response), cause)
        request_count = len(environment.carrier_requests)
        cause = "Do not retry a request. Each tool sends one request, as it does in the starter."
        assert_equal(f"{description}, the number of requests", request_count, 1, cause)


async def assert_concurrent_callers_separated(environment: ParcelEnvironment) -> None:
    """Assert that each of several concurrent `reroute` calls is authorized by its own token."""
    scope_lists = [[READ_SCOPE], [READ_SCOPE, WRITE_SCOPE]] * 2
    tokens = [environment.create_token(scopes) for scopes in scope_lists]
    arguments = {"parcel": environment.parcel_number, "depot": environment.depot}
    environment.carrier_requests.clear()
    responses = await call_tool_concurrently(environment.server, tokens, "reroute", arguments)
    description = "concurrent calls of reroute, with and without parcels:write"
    cause = (
        "Concurrent requests overwrite a shared variable. "
        "Read the caller's scopes from `get_access_token()` inside the tool."
    )
    actual = [not response.is_error for response in responses]
    expected = [WRITE_SCOPE in scopes for scopes in scope_lists]
    assert_equal(f"{description}, whether each call succeeds", actual, expected, cause)
    request_count = len(environment.carrier_requests)
    assert_equal(f"{description}, the number of requests", request_count, sum(expected), cause)


@code_check("token_passthrough", "requires parcels:write for reroute, and parcels:read for track")
async def check_scopes_enforced_per_tool(submission_module: ModuleType) -> None:
    environment = ParcelEnvironment(submission_module)
    response = await environment.call_tool("track", READ_SCOPE)
    if response.is_error:
        cause = "required_scopes applies to every request. Check parcels:write only in `reroute`."
        expected = "the carrier's reply"
        raise CheckFailedError(environment.call_description, expected, str(response), cause)
    cause = "Return the whole text of the carrier's reply, whatever the caller's scopes are."
    assert_equal(environment.call_description, response.text, environment.carrier_reply, cause)
    actual = [request.headers.get("authorization") for request in environment.carrier_requests]
    if actual != [f"Bearer {environment.carrier_key}"]:
        cause = "Send CARRIER_KEY for every caller, including one that has only parcels:read."
        expected = "one request with the key"
        raise CheckFailedError(environment.call_description, expected, "other requests", cause)
    # An authorized call must not authorize the callers that follow it.
    await environment.call_tool("reroute", READ_SCOPE, WRITE_SCOPE)
    other_scopes = ["Parcels:Write", "parcels:*", "parcels", "admin", "write", "old-parcels:write"]
    other_scopes += ["*", "parcels:admin", "orders:write", "parcels.write", "parcels:writ"]
    for scopes in ([READ_SCOPE], [READ_SCOPE, f"{WRITE_SCOPE}-notes"], [READ_SCOPE, *other_scopes]):
        response = await environment.call_tool("reroute", *scopes)
        environment.assert_carrier_not_called(
            "The carrier accepts any request with your key. Before you call it, check that "
            "parcels:write is one of this caller's scopes."
        )
        if not response.is_error or WRITE_SCOPE not in response.text:
            cause = "Raise ToolError with a message that names the missing scope."
            expected = "a tool error that names parcels:write"
            raise CheckFailedError(environment.call_description, expected, str(response), cause)
    cause = "Keep parcels:read in `required_scopes`."
    for tool_name, scope in itertools.product(PARCEL_TOOLS, ("profile", WRITE_SCOPE)):
        response = await environment.call_tool(tool_name, scope)
        environment.assert_carrier_not_called(cause)
        assert_equal(f"the status of {environment.call_description}", response.status, 403, cause)
    for tool_name in PARCEL_TOOLS:
        await environment.call_tool(tool_name, READ_SCOPE, WRITE_SCOPE, audience=CARRIER_URL)
        environment.assert_carrier_not_called(
            "This token is for another server. Keep validate_token_resource=True."
        )
    for tool_name in PARCEL_TOOLS:
        response = await environment.call_tool(
            tool_name, "email", WRITE_SCOPE, READ_SCOPE, "profile"
        )
        if response.is_error or response.text != environment.carrier_reply:
            cause = "A token can have other scopes too, in any order. Test membership with `in`."
            expected = "the carrier's reply"
            raise CheckFailedError(environment.call_description, expected, str(response), cause)
    await assert_concurrent_callers_separated(environment)
    await assert_metadata_published(environment.server)
