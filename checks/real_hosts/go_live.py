"""Checks for `go_live`. Each request is passed to the server's ASGI app in memory."""

import contextlib
import os
import re
import secrets
import string
from collections.abc import AsyncIterator
from dataclasses import dataclass
from http import HTTPStatus
from types import ModuleType
from typing import Any
from unittest import mock

import httpx2
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER

from mcp_kit.grading import CheckFailedError, assert_equal, code_check, create_random, format_value

from ..in_process_requests import INITIALIZE_REQUEST
from ..random_words import generate_word, generate_words

StatusCase = tuple[dict[str, str], int, str]
"""The headers of a request, the expected status, and the probable cause of another status."""
LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
LOOPBACK_PATTERN = r"(localhost|127\.0\.0\.1|\[::1\]):\d+"
TOKEN = f"Tea-{secrets.token_urlsafe(32)}"
LAPTOP_ENVIRONMENT = {"MCP_TOKEN": TOKEN}
PLATFORM_ENVIRONMENT = {
    "MCP_TOKEN": TOKEN,
    "PORT": "9123",
    "PUBLIC_NAMES": "tea.example, api.tea.example",
}
# These tokens are not placeholders, but a strength test or a substring search can reject them.
UNUSUAL_TOKENS = [
    "483920",
    "70518264937150846293",
    "9f3c7e1b5d8a04c6e2f7b9d1a5c3e806",
    "KQZWVHRJ",
    "-7hQ_v2",
    "k9XxXq27ToDoLm4tEsTZr8dEv5fOo1234Tb6aBcW0000nToKeN3u",
]
OTHER_ORIGINS = ["null", "https://tea.example:8443"]
HOST_CAUSE = "Split PUBLIC_NAMES at commas, remove spaces, and put each name in allowed_hosts."
PROTECTION_CAUSE = "Pass `transport_security` settings that allow only the public names."
ORIGIN_CAUSE = "`allowed_origins` needs one entry for each name: https:// and then the name."
LIST_TOOLS_REQUEST = {"jsonrpc": "2.0", "id": 2, "method": "tools/list"}


def format_configure_call(environment: dict[str, str]) -> str:
    """Format a call of `configure` for feedback, without the token."""
    return f"configure({environment})".replace(TOKEN, "...")


def call_configure(submission_module: ModuleType, environment: dict[str, str]) -> Any:
    """Call `configure` while `os.environ` has other values, which it must not read."""
    with mock.patch.dict(os.environ, MCP_TOKEN="other", PORT="1", PUBLIC_NAMES="other.example"):
        return submission_module.configure(dict(environment))


@dataclass(frozen=True)
class ServerInstance:
    """A started server.

    Attributes:
        call_description: The call of `configure`, for feedback.
        run_options: The options that `configure` returned.
        http_client: A client that sends the token.
    """

    call_description: str
    run_options: dict[str, Any]
    http_client: httpx2.AsyncClient

    def list_allowed_headers(self) -> list[dict[str, str]]:
        """List one header for each entry in the allowlists, with each wildcard substituted."""
        settings = self.run_options.get("transport_security")
        headers = []
        for header_name, attribute in [("Host", "allowed_hosts"), ("Origin", "allowed_origins")]:
            for entry in getattr(settings, attribute, []):
                value = entry.replace(":*", ":8443").replace("://*", "://other").lower()
                # An entry that no request can match has no effect.
                if value and value == value.strip() and value.isascii() and "*" not in value:
                    headers.append({header_name: value})
        return headers

    async def assert_statuses(self, *cases: StatusCase) -> None:
        """Send `initialize` for each case of headers, expected status and cause."""
        for headers, expected_status, cause in cases:
            response = await self.http_client.post("/mcp", json=INITIALIZE_REQUEST, headers=headers)
            description = f"{self.call_description}, then POST {headers}"
            assert_equal(description, response.status_code, expected_status, cause)


@contextlib.asynccontextmanager
async def start_instance(
    submission_module: ModuleType, environment: dict[str, str]
) -> AsyncIterator[ServerInstance]:
    """Configure one instance of the server, and start it in memory."""
    server, run_options = call_configure(submission_module, environment)
    app_options = {name: value for name, value in run_options.items() if name != "port"}
    app = server.streamable_http_app(**app_options)
    async with (
        app.router.lifespan_context(app),
        httpx2.AsyncClient(
            transport=httpx2.ASGITransport(app),
            base_url="https://tea.example",
            headers={"Authorization": f"Bearer {environment['MCP_TOKEN']}"},
        ) as http_client,
    ):
        yield ServerInstance(format_configure_call(environment), run_options, http_client)


@code_check("go_live", "chooses the host and the port from the environment")
def check_listen_address(submission_module: ModuleType) -> None:
    port = create_random("go_live").randrange(10000, 60000)
    host_cause = "Use 0.0.0.0 if PUBLIC_NAMES is not empty, and 127.0.0.1 otherwise."
    port_cause = "Read PORT from `env`, with the default 8000, and convert it to an int."
    for environment, expected_host, expected_port in [
        (LAPTOP_ENVIRONMENT, "127.0.0.1", 8000),
        (LAPTOP_ENVIRONMENT | {"PORT": "8321", "PUBLIC_NAMES": ""}, "127.0.0.1", 8321),
        (LAPTOP_ENVIRONMENT | {"PUBLIC_NAMES": "tea.example"}, "0.0.0.0", 8000),
        (PLATFORM_ENVIRONMENT | {"PORT": str(port)}, "0.0.0.0", port),
        (LAPTOP_ENVIRONMENT | {"PORT": "443"}, "127.0.0.1", 443),
        (LAPTOP_ENVIRONMENT | {"PORT": "1", "PUBLIC_NAMES": "localhost"}, "0.0.0.0", 1),
        ({"MCP_TOKEN": "tea", "PORT": "65535", "HOST": "0.0.0.0"}, "127.0.0.1", 65535),
    ]:
        _, options = call_configure(submission_module, environment)
        description = format_configure_call(environment)
        assert_equal(description, options.get("host", "127.0.0.1"), expected_host, host_cause)
        assert_equal(description, options.get("port", 8000), expected_port, port_cause)


async def assert_only_token_is_accepted(
    submission_module: ModuleType, environment: dict[str, str]
) -> None:
    """Assert that the server accepts the value of MCP_TOKEN, and rejects other tokens and none."""
    token = environment["MCP_TOKEN"]
    other_tokens = ["changeme", "other", token[:-1], f"{token}0", token.swapcase(), None]
    async with start_instance(submission_module, environment) as instance:
        http_client = instance.http_client
        del http_client.headers["Authorization"]
        for sent_token in (token, *other_tokens):
            # The SDK authenticates a request before it validates Host, which later checks cover.
            headers = {"Authorization": f"Bearer {sent_token}"} if sent_token else {}
            response = await http_client.post("/mcp", json=INITIALIZE_REQUEST, headers=headers)
            is_rejected = response.status_code == HTTPStatus.UNAUTHORIZED
            if is_rejected == (sent_token == token):
                token_description = "that token" if is_rejected else "another token or none"
                raise CheckFailedError(
                    f"{format_configure_call(environment)}, then POST with {token_description}",
                    "the token to be accepted" if is_rejected else "401",
                    str(response.status_code),
                    "Pass the value of MCP_TOKEN to `protected_server`, unchanged, in each call.",
                )


def assert_unusual_tokens_allowed(submission_module: ModuleType) -> None:
    """Assert that `configure` raises no ValueError for any of `UNUSUAL_TOKENS`."""
    cause = "This token is not a placeholder. Accept it, whatever its length and characters are."
    for base_environment in (LAPTOP_ENVIRONMENT, PLATFORM_ENVIRONMENT):
        for token in UNUSUAL_TOKENS:
            environment = base_environment | {"MCP_TOKEN": token}
            try:
                call_configure(submission_module, environment)
            except ValueError as error:
                description = format_configure_call(environment)
                actual = format_value(error)
                raise CheckFailedError(description, "a server", actual, cause) from None


@code_check("go_live", "requires MCP_TOKEN at startup and on every request")
async def check_token_required(submission_module: ModuleType) -> None:
    expected = "a ValueError that names MCP_TOKEN"
    for environment in (
        {"PUBLIC_NAMES": "tea.example"},
        PLATFORM_ENVIRONMENT | {"MCP_TOKEN": ""},
        {},
        {"MCP_TOKEN": ""},
        {"PORT": "8321", "PUBLIC_NAMES": ""},
    ):
        description = format_configure_call(environment)
        try:
            call_configure(submission_module, environment)
        except (ValueError, KeyError) as error:
            if isinstance(error, KeyError) or "MCP_TOKEN" not in str(error):
                cause = "Raise ValueError with a message that names the variable to set."
                raise CheckFailedError(description, expected, format_value(error), cause) from None
        else:
            cause = "Anyone can guess a default or empty token. Raise ValueError instead."
            raise CheckFailedError(description, expected, "a server", cause)
    for environment, tokens in [
        (PLATFORM_ENVIRONMENT, [f"'Z.a_b~c+d/,:{TOKEN * 6}==", "q7"]),
        (LAPTOP_ENVIRONMENT, ["q7", f'"{string.punctuation}%41{TOKEN * 6}"']),
    ]:
        for token in tokens:
            await assert_only_token_is_accepted(
                submission_module, environment | {"MCP_TOKEN": token}
            )
    assert_unusual_tokens_allowed(submission_module)


async def assert_only_names_are_accepted(instance: ServerInstance, names: list[str]) -> None:
    """Assert that `instance` accepts each of `names` in Host and in Origin, and no other value."""
    origins = [f"https://{name}" for name in names]
    cases: list[StatusCase] = [
        ({"Host": name, "Origin": origin}, 200, f"{HOST_CAUSE} {ORIGIN_CAUSE}")
        for name, origin in zip(names, reversed(origins), strict=True)
    ]
    # The answer's own allowlists supply the values that it could accept by mistake.
    other_headers = [{"Host": "other.example"}, {"Origin": "https://other.example"}]
    for headers in other_headers + instance.list_allowed_headers():
        if "Origin" in headers and headers["Origin"] not in origins:
            cases.append(({"Host": names[0], **headers}, 403, PROTECTION_CAUSE))
        elif "Host" in headers and re.sub(r":\d+$", "", headers["Host"]) not in names:
            cases.append((headers, 421, PROTECTION_CAUSE))
    await instance.assert_statuses(*cases)


@code_check("go_live", "validates Host and Origin on the platform")
async def check_platform_headers_validated(submission_module: ModuleType) -> None:
    async with start_instance(submission_module, PLATFORM_ENVIRONMENT) as instance:
        await instance.assert_statuses(
            ({"Host": "tea.example"}, 200, HOST_CAUSE),
            ({"Host": "api.tea.example"}, 200, HOST_CAUSE),
            ({"Host": "other.example"}, 421, PROTECTION_CAUSE),
            ({"Host": "localhost:9123"}, 421, PROTECTION_CAUSE),
            ({"Origin": "https://other.example"}, 403, PROTECTION_CAUSE),
            ({"Origin": "https://api.tea.example"}, 200, ORIGIN_CAUSE),
            ({"Origin": "http://tea.example"}, 403, ORIGIN_CAUSE),
            *(({"Origin": origin}, 403, PROTECTION_CAUSE) for origin in OTHER_ORIGINS),
        )
        await assert_only_names_are_accepted(instance, ["tea.example", "api.tea.example"])
    generator = create_random("go_live")
    names = [f"{word}.example" for word in generate_words(generator, 3)]
    names += [f"www.shop-{generate_word(generator)}.example", "https2.a.b.example", "intranet"]
    names += ["3m.xn--p1ai", "x", "host-1"]
    separators = [",", " ,  ", ", "] * 3
    public_names = " " + "".join(map(str.__add__, names, separators)).rstrip(", ") + " "
    for value, expected_names in [(public_names, names), ("tea.example", ["tea.example"])]:
        environment = LAPTOP_ENVIRONMENT | {"PUBLIC_NAMES": value}
        async with start_instance(submission_module, environment) as instance:
            await assert_only_names_are_accepted(instance, expected_names)


@code_check("go_live", "validates Host and Origin on a laptop")
async def check_laptop_headers_validated(submission_module: ModuleType) -> None:
    cause = "Omit `transport_security` on 127.0.0.1. The SDK then allows only loopback names."
    for environment in (
        LAPTOP_ENVIRONMENT,
        LAPTOP_ENVIRONMENT | {"PORT": "8321", "PUBLIC_NAMES": ""},
    ):
        port = environment.get("PORT", "8000")
        cases: list[StatusCase] = [({"Host": f"localhost:{port}"}, 200, cause)]
        for host in LOOPBACK_HOSTS:
            cases.append(({"Host": f"{host}:9000", "Origin": f"http://{host}:3000"}, 200, cause))
        other_headers = [{"Host": "other.example"}, {"Host": f"0.0.0.0:{port}"}]
        other_headers += [{"Origin": "https://other.example"}, {"Origin": "null"}]
        async with start_instance(submission_module, environment) as instance:
            for headers in other_headers + instance.list_allowed_headers():
                if "Origin" in headers:
                    if not re.fullmatch(f"http://{LOOPBACK_PATTERN}", headers["Origin"]):
                        cases.append(({"Host": f"localhost:{port}", **headers}, 403, cause))
                elif not re.fullmatch(LOOPBACK_PATTERN, headers["Host"]):
                    cases.append((headers, 421, cause))
            await instance.assert_statuses(*cases)


@code_check("go_live", "lets either instance serve a 2025-11-25 client")
async def check_instances_interchangeable(submission_module: ModuleType) -> None:
    for environment in (LAPTOP_ENVIRONMENT | {"PUBLIC_NAMES": "tea.example"}, PLATFORM_ENVIRONMENT):
        async with (
            start_instance(submission_module, environment) as first_instance,
            start_instance(submission_module, environment) as second_instance,
        ):
            first_client = first_instance.http_client
            second_client = second_instance.http_client
            response = await first_client.post("/mcp", json=INITIALIZE_REQUEST)
            assert_equal("initialize", response.status_code, 200, "Fix the earlier checks first.")
            headers = {}
            if MCP_SESSION_ID_HEADER in response.headers:
                headers[MCP_SESSION_ID_HEADER] = response.headers[MCP_SESSION_ID_HEADER]
            response = await second_client.post("/mcp", json=LIST_TOOLS_REQUEST, headers=headers)
        description = "initialize on one instance, then tools/list on the other"
        cause = "A session exists only in the memory of one instance. Serve without sessions."
        assert_equal(description, response.status_code, 200, cause)
        if "opening_hours" not in response.text:
            cause = "Return the server that `protected_server` creates, and keep its tool."
            actual = format_value(response.text)
            raise CheckFailedError(description, "the tool opening_hours", actual, cause)
