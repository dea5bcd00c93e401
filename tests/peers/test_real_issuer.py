"""Lesson 13's code and the kit's client, against the npm package oidc-provider."""

import asyncio
import json
import re
import runpy
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import parse_qsl

import httpx2
import jwt
import nbformat
import pytest
from mcp.client import oauth

import mcp_kit as kit
from mcp_kit.client.connection import Connection
from mcp_kit.protocol import oauth as oauth_steps
from mcp_kit.wire.serving import Served
from tests.support.docs import parse_code_blocks
from tests.support.system import ROOT
from tests.support.waiting import wait_until

CLIENT_ID = "nightly-job"
CLIENT_SECRET = "secret-of-the-nightly-job"
USERNAME = "user-7"
MAX_BROWSER_REQUEST_COUNT = 12
DEFAULT_SETTINGS = {
    "keyIds": ["first"],
    "lifetimeSeconds": 600,
    "scopes": ["orders:read", "payroll:read", "parcels:read", "parcels:write"],
}
LESSON_CELL_PREFIXES = (
    "%load_ext",
    "import asyncio",
    "def discover_jwks_uri",
    "def decode_claims",
    "class JwtVerifier",
    "def create_company_server",
)
CELLS = nbformat.read(ROOT / "notebooks" / "13_authorization.ipynb", 4).cells


class OidcIssuer:
    """Controls a process of oidc_issuer.mjs."""

    def __init__(self, process):
        self.process = process

    def apply_settings(self, **settings):
        print(json.dumps(DEFAULT_SETTINGS | settings), file=self.process.stdin, flush=True)
        self.url = self.process.stdout.readline().strip()
        assert self.url, "oidc_issuer.mjs has exited."

    def request_token(self, resource, scope):
        form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
        response = httpx2.post(f"{self.url}/token", data=form, auth=(CLIENT_ID, CLIENT_SECRET))
        return response.raise_for_status().json()["access_token"]


class ScriptedUser:
    """Completes the issuer's sign-in and consent forms."""

    def __init__(self):
        self.authorization_requests = []
        self.tasks = []

    async def submit_forms(self, url):
        """Follow redirects from `url`, and return the URL of the client's callback."""
        async with httpx2.AsyncClient(trust_env=False) as browser:
            response = await browser.get(url)
            for _ in range(MAX_BROWSER_REQUEST_COUNT):
                if "code_challenge" in response.url.params:
                    self.authorization_requests.append(dict(response.url.params))
                if not response.is_redirect:
                    prompt = re.search(r'name="prompt" value="(\w+)"', response.text)
                    assert prompt, response.text
                    form = {"prompt": prompt[1], "login": USERNAME, "password": "unchecked"}
                    response = await browser.post(response.url, data=form)
                elif response.next_request.url.path.endswith("/callback"):
                    return str(response.next_request.url)
                else:
                    response = await browser.send(response.next_request)
        raise AssertionError(f"No callback after {MAX_BROWSER_REQUEST_COUNT} requests.")

    async def authorize(self, auth, challenge):
        request = await auth.start_authorization(challenge)
        await auth.finish_authorization(await self.submit_forms(request.url))

    async def open_url(self, url):
        async def sign_in():
            callback_url = await self.submit_forms(url)
            async with httpx2.AsyncClient(trust_env=False) as browser:
                await browser.get(callback_url)

        self.tasks.append(asyncio.create_task(sign_in()))


@pytest.fixture(scope="module")
def issuer_process(peers_directory):
    command = [
        peers_directory / "node" / "bin" / "node",
        Path(__file__).with_name("oidc_issuer.mjs"),
        peers_directory,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process


@pytest.fixture
def issuer(issuer_process):
    oidc_issuer = OidcIssuer(issuer_process)
    oidc_issuer.apply_settings()
    return oidc_issuer


@pytest.fixture
def lesson():
    """The namespace of the lesson's imports and of its cells for a company's issuer."""
    namespace = {}
    for prefix in LESSON_CELL_PREFIXES:
        [source] = [cell.source for cell in CELLS if cell.source.startswith(prefix)]
        exec(source.removeprefix("%load_ext mcp_kit"), namespace)
    return namespace


@pytest.fixture
def serve_from():
    with ExitStack() as stack:
        yield lambda build: stack.enter_context(kit.serve_from(build))


@pytest.fixture
def orders(lesson, issuer, serve_from):
    return serve_from(lambda url: lesson["create_company_server"](url, issuer.url))


def read_snippet(marker):
    markdown = "\n".join(cell.source for cell in CELLS if cell.cell_type == "markdown")
    [snippet] = [block for block in parse_code_blocks(markdown, "python") if marker in block]
    return snippet


def load_solution(slug):
    return runpy.run_path(str(ROOT / "solutions" / "13_authorization" / f"{slug}.py"))["build"]


def get_http_status(server, token):
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize"}
    client_info = {"name": "test", "version": "1"}
    request["params"] = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": client_info,
    }
    headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    return httpx2.post(server.url, json=request, headers=headers).status_code


def wait_until_expired(token):
    expiry_time = jwt.decode(token, options={"verify_signature": False})["exp"]
    # The SDK compares whole seconds, and accepts a token during the second of its expiry time.
    wait_until(lambda: time.time() > expiry_time + 1)


def connect_as_user(server, issuer, user, is_registered=True, scopes=None):
    """Connect like the lesson's client, and record the OAuth requests in the connection's trace."""
    settings = oauth.ServerSettings(
        client=oauth.RegisteredClient(issuer=issuer.url, client_id="notebook")
        if is_registered
        else None,
        redirect_uri="http://127.0.0.1/callback",
        allow_fixed_redirect_uri=True,
        scopes=scopes,
    )
    oauth_app = oauth.OAuthApp(
        "Test",
        store=oauth.InMemoryOAuthStore(),
        server_settings={server.url: settings},
        authorization_handler=user.authorize,
        http_client_factory=lambda: kit.http(recorder=transport.recorder),
    )
    transport = kit.tap(server.url, auth=oauth_app.auth(server.url, user_id="me"))
    return Connection(transport)


def list_issuer_steps(trace):
    events = trace.masked()
    lane_events = oauth_steps.assign_oauth_lanes(events)
    return [
        oauth_steps.find_oauth_step(events, index)
        for index, event in enumerate(lane_events)
        if event.server == "issuer" and not event.http.status
    ]


def list_token_responses(trace):
    return [json.loads(event.text) for event in trace.events if '"access_token"' in event.text]


def test_sign_in_with_registered_client_uses_pkce_and_identifies_user(orders, issuer):
    user = ScriptedUser()
    with connect_as_user(orders, issuer, user) as connection:
        assert connection.call_tool("list_orders").content[0].text == f"{USERNAME}: 1001"
    [request] = user.authorization_requests
    assert (request["code_challenge_method"], request["resource"]) == ("S256", orders.url)
    assert list_issuer_steps(connection.trace)[-1] is oauth_steps.CODE_EXCHANGE_STEP
    assert [finding for finding in connection.trace.lint() if finding.severity == "error"] == []


def test_trace_of_dynamic_registration_explains_steps_and_masks_secrets(orders, issuer, tmp_path):
    with connect_as_user(orders, issuer, ScriptedUser(), is_registered=False) as connection:
        connection.call_tool("list_orders")
    assert list_issuer_steps(connection.trace)[-2:] == [
        oauth_steps.REGISTRATION_STEP,
        oauth_steps.CODE_EXCHANGE_STEP,
    ]
    texts = [event.text for event in connection.trace.events]
    [tokens] = list_token_responses(connection.trace)
    [registration] = [json.loads(text) for text in texts if "registration_access_token" in text]
    [form] = [dict(parse_qsl(text)) for text in texts if "code_verifier=" in text]
    secrets = [tokens["access_token"], tokens["refresh_token"], form["code"], form["code_verifier"]]
    connection.trace.save(tmp_path / "trace.jsonl")
    saved_text = (tmp_path / "trace.jsonl").read_text("utf-8")
    for secret in [*secrets, registration["registration_access_token"]]:
        assert secret not in saved_text


def test_browser_auth_with_no_client_id_registers_and_signs_in(orders):
    auth = oauth.BrowserAuth("My app", open_url=ScriptedUser().open_url)
    with kit.connect(orders.url, auth=auth) as connection:
        assert connection.call_tool("list_orders").content[0].text == f"{USERNAME}: 1001"


def test_client_after_expiry_refreshes_token_without_user(orders, issuer):
    issuer.apply_settings(lifetimeSeconds=3)
    user = ScriptedUser()
    with connect_as_user(orders, issuer, user) as connection:
        old_tokens = list_token_responses(connection.trace)[-1]
        wait_until_expired(old_tokens["access_token"])
        assert get_http_status(orders, old_tokens["access_token"]) == 401
        assert connection.call_tool("list_orders").content[0].text == f"{USERNAME}: 1001"
    assert len(user.authorization_requests) == 1
    assert list_issuer_steps(connection.trace)[-1] is oauth_steps.TOKEN_REFRESH_STEP
    new_tokens = list_token_responses(connection.trace)[-1]
    assert new_tokens["refresh_token"] != old_tokens["refresh_token"]


def test_lesson_snippets_for_server_and_job_complete_tool_call(lesson, issuer, capsys):
    served = Served()
    snippet = read_snippet("create_company_server").replace("https://login.example.com", issuer.url)
    exec(snippet.replace("https://orders.example.com", served.origin), lesson)
    lesson |= {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
    with served.start(lesson["app"]):
        exec(read_snippet("ClientCredentialsAuth"), lesson)
    assert capsys.readouterr().out == f"{CLIENT_ID}: 1001\n"


def test_trace_of_client_credentials_explains_step_and_masks_secret(orders, issuer):
    auth = oauth.ClientCredentialsAuth(
        orders.url,
        issuer=issuer.url,
        client_id=CLIENT_ID,
        client_secret=CLIENT_SECRET,
        scopes=["orders:read"],
        http_client_factory=lambda: kit.http(recorder=transport.recorder),
    )
    transport = kit.tap(orders.url, auth=auth)
    Connection(transport).close()
    assert list_issuer_steps(transport.trace)[-1] is oauth_steps.CLIENT_CREDENTIALS_STEP
    assert any(CLIENT_SECRET in event.text for event in transport.trace.events)
    assert not any(CLIENT_SECRET in event.text for event in transport.trace.masked())


@pytest.mark.parametrize("server_name", ["lesson", "trusting_verifier"])
def test_server_with_issued_tokens_checks_audience_scope_signature_and_expiry(
    server_name, orders, issuer, serve_from
):
    key_client = jwt.PyJWKClient(f"{issuer.url}/jwks")

    def read_claims(token):
        """Check only the signature, as the exercise specifies."""
        key = key_client.get_signing_key_from_jwt(token)
        try:
            return json.loads(jwt.PyJWS().decode(token, key, algorithms=["RS256"]))
        except jwt.InvalidSignatureError:
            return None

    server, scope = orders, "orders:read"
    if server_name != "lesson":
        server = serve_from(lambda url: load_solution(server_name)(url, issuer.url, read_claims))
        scope = "payroll:read"
    valid_token = issuer.request_token(server.url, scope)
    other_token = issuer.request_token(f"{server.origin}/other", scope)
    tokens = {
        "valid": valid_token,
        "wrong audience": other_token,
        "wrong signature": f"{valid_token.rpartition('.')[0]}.{other_token.rpartition('.')[2]}",
        "other scope": issuer.request_token(server.url, "parcels:read"),
        "no scope": issuer.request_token(server.url, ""),
    }
    issuer.apply_settings(lifetimeSeconds=1)
    tokens["expired"] = issuer.request_token(server.url, scope)
    wait_until_expired(tokens["expired"])
    assert {name: get_http_status(server, token) for name, token in tokens.items()} == {
        "valid": 200,
        "wrong audience": 401,
        "wrong signature": 401,
        "other scope": 403,
        "no scope": 403,
        "expired": 401,
    }


def test_verifier_with_opaque_token_logs_error_that_lesson_lists(orders, issuer, caplog):
    form = {"grant_type": "client_credentials"}
    response = httpx2.post(f"{issuer.url}/token", data=form, auth=(CLIENT_ID, CLIENT_SECRET))
    assert get_http_status(orders, response.json()["access_token"]) == 401
    assert "DecodeError" in caplog.text


def test_verifier_after_key_rotation_accepts_new_key_and_rejects_removed_key(lesson, issuer):
    url = "https://orders.example.com/mcp"
    verifier = lesson["JwtVerifier"](issuer.url, url)

    def is_accepted(token):
        return asyncio.run(verifier.verify_token(token)) is not None

    issuer.apply_settings(keyIds=["first", "second"])
    first_token = issuer.request_token(url, "orders:read")
    assert is_accepted(first_token)
    issuer.apply_settings(keyIds=["second", "first"])
    second_token = issuer.request_token(url, "orders:read")
    assert jwt.get_unverified_header(second_token)["kid"] == "second"
    assert is_accepted(second_token)

    issuer.apply_settings(keyIds=["third", "second"])
    verifier.key_client.cooldown_duration = 0  # Equivalent to a wait of 30 s.
    assert is_accepted(issuer.request_token(url, "orders:read"))
    assert is_accepted(second_token)
    assert not is_accepted(first_token)


def test_discovery_with_final_slash_names_exact_issuer(lesson, issuer):
    with pytest.raises(ValueError, match=f"must be '{issuer.url}'"):
        lesson["discover_jwks_uri"](f"{issuer.url}/")


@pytest.mark.parametrize("scopes", [["parcels:read"], ["parcels:read", "parcels:write"]])
def test_passthrough_solution_with_signed_in_user_sends_only_own_key(
    scopes, lesson, issuer, serve_from, monkeypatch
):
    monkeypatch.setenv("CARRIER_KEY", "key-of-the-server")
    received_headers = []

    def handle_request(request):
        received_headers.append(request.headers["authorization"])
        return httpx2.Response(200, text="at the depot")

    def build_server(url):
        transport = httpx2.MockTransport(handle_request)
        carrier = httpx2.AsyncClient(base_url="http://carrier.invalid", transport=transport)
        verifier = lesson["JwtVerifier"](issuer.url, url)
        return load_solution("token_passthrough")(url, issuer.url, verifier, carrier)

    server = serve_from(build_server)
    with connect_as_user(server, issuer, ScriptedUser(), scopes=scopes) as connection:
        assert connection.call_tool("track", {"parcel": 1}).content[0].text == "at the depot"
        result = connection.call_tool("reroute", {"parcel": 1, "depot": "north"})
    assert result.is_error == ("parcels:write" not in scopes)
    assert received_headers == ["Bearer key-of-the-server"] * len(scopes)
