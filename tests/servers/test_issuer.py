"""The mock authorization server, used by the SDK's OAuth client, and the resulting trace."""

import base64
import hashlib
import time
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import (
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    RegisteredClient,
    ServerSettings,
)
from mcp.server import MCPServer
from mcp.server.auth.settings import AuthSettings

import mcp_kit as kit
from mcp_kit.protocol.masking import Masker
from mcp_kit.protocol.oauth import assign_oauth_lanes
from mcp_kit.servers.issuer import (
    ACCESS_TOKEN_LIFETIME_SECONDS,
    CLIENT_ID,
    CODE_LIFETIME_SECONDS,
    REDIRECT_URI,
    Issuer,
)
from mcp_kit.wire.serving import Served, serve_from

pytestmark = pytest.mark.anyio
CODE_VERIFIER = "v" * 43
VERIFIER_DIGEST = hashlib.sha256(CODE_VERIFIER.encode()).digest()
CODE_CHALLENGE = base64.urlsafe_b64encode(VERIFIER_DIGEST).decode().rstrip("=")


@pytest.fixture
def deployment():
    deployment = SimpleNamespace(clock_offset_seconds=0, issuer_server=Served())

    def get_time():
        return time.time() + deployment.clock_offset_seconds

    deployment.issuer = Issuer(deployment.issuer_server.url, ["read", "write"], get_time)

    def build_server(url):
        auth = AuthSettings(
            issuer_url=deployment.issuer.url,
            resource_server_url=url,
            required_scopes=["read"],
            validate_token_resource=True,
        )
        return MCPServer("test", token_verifier=deployment.issuer, auth=auth)

    issuer_app = deployment.issuer.app()
    with deployment.issuer_server.start(issuer_app), serve_from(build_server) as deployment.server:
        yield deployment


def create_oauth_tap(deployment):
    def create_recording_client():
        return kit.http(recorder=transport.recorder)

    async def authorize_client(auth, challenge):
        request = await auth.start_authorization(challenge)
        async with create_recording_client() as browser:
            response = await browser.get(request.url)
        await auth.finish_authorization(response.headers["location"])

    settings = ServerSettings(
        client=RegisteredClient(issuer=deployment.issuer.url, client_id=CLIENT_ID),
        redirect_uri=REDIRECT_URI,
        allow_fixed_redirect_uri=True,
    )
    app = OAuthApp(
        "test",
        store=InMemoryOAuthStore(),
        authorization_handler=authorize_client,
        http_client_factory=create_recording_client,
        server_settings={deployment.server.url: settings},
    )
    transport = kit.tap(
        deployment.server.url, auth=app.auth(deployment.server.url, user_id="test-user")
    )
    return transport


async def record_connection(transport):
    async with Client(transport):
        return kit.Trace(assign_oauth_lanes(transport.trace.events))


async def request_authorization(deployment, **overrides):
    query = {
        "response_type": "code",
        "client_id": CLIENT_ID,
        "code_challenge": CODE_CHALLENGE,
        "resource": deployment.server.url,
        "scope": "read",
    }
    async with kit.http() as http:
        return await http.get(f"{deployment.issuer.url}/authorize", params=query | overrides)


async def get_redirect_params(deployment, **overrides):
    response = await request_authorization(deployment, **overrides)
    return httpx2.URL(response.headers["location"]).params


async def request_tokens(deployment, grant_type="authorization_code", **form):
    async with kit.http() as http:
        form |= {"grant_type": grant_type, "client_id": CLIENT_ID}
        return (await http.post(f"{deployment.issuer.url}/token", data=form)).json()


async def test_oauth_flow_when_traced_labels_each_step_and_lane(deployment):
    trace = await record_connection(create_oauth_tap(deployment))
    assert [line[4:] for line in repr(trace).splitlines()] == [
        "client -> server: server/discover",
        "server -> client: 401 Unauthorized",
        "client -> server: GET resource metadata",
        "server -> client: 200 with issuer, scopes",
        "client -> issuer: GET issuer metadata",
        "issuer -> client: 200 with endpoints",
        "user -> issuer: browser: GET authorize",
        "issuer -> user: 302 redirect to client",
        "client -> issuer: POST code and verifier",
        "issuer -> client: 200 with tokens",
        "client -> server: server/discover",
        "server -> client: result: 2026-07-28",
    ]


async def test_trace_show_with_oauth_flow_masks_secrets_but_not_www_authenticate(deployment):
    trace = await record_connection(create_oauth_tap(deployment))
    authorization_params = httpx2.URL(trace.events[6].http.url).params
    form = httpx2.QueryParams(trace.events[8].text)
    tokens = httpx2.Response(200, text=trace.events[9].text).json()
    secret_values = [
        authorization_params["state"],
        authorization_params["code_challenge"],
        form["code"],
        form["code_verifier"],
    ]
    secret_values += [tokens["access_token"], tokens["refresh_token"]]
    secret_values += [deployment.issuer_server.path[5:], deployment.server.path[5:]]
    html = trace.show().html
    assert [secret for secret in secret_values if secret in html] == []
    assert "%3A" not in html
    assert 'Bearer resource_metadata="' in trace.masked()[1].http.headers["www-authenticate"]


def test_mask_text_with_non_oauth_state_parameter_keeps_it():
    assert Masker().mask_text("/weather?state=Oregon") == "/weather?state=Oregon"


async def test_oauth_client_with_expired_token_refreshes_it(deployment):
    transport = create_oauth_tap(deployment)
    await record_connection(transport)
    deployment.clock_offset_seconds = ACCESS_TOKEN_LIFETIME_SECONDS
    trace_text = repr(await record_connection(transport))
    assert (
        "401" in trace_text and "200 with new tokens" in trace_text and "browser" not in trace_text
    )


async def test_authorize_without_consent_raises_access_denied(deployment):
    deployment.issuer.consents_to = set()
    with pytest.raises(OAuthError, match="access_denied"):
        await record_connection(create_oauth_tap(deployment))


async def test_server_with_invalid_audience_or_scope_rejects_token(deployment):
    cases = [(deployment.issuer.url, "read", 401), (deployment.server.url, "write", 403)]
    for resource, scope, expected_status in cases:
        headers = {"authorization": f"Bearer {deployment.issuer.mint(resource, [scope])}"}
        async with kit.http() as http:
            response = await http.post(deployment.server.url, headers=headers)
        assert response.status_code == expected_status


async def test_token_endpoint_with_invalid_verifier_or_reused_code_returns_invalid_grant(
    deployment,
):
    code = (await get_redirect_params(deployment))["code"]
    response = await request_tokens(deployment, code=code, code_verifier="w" * 43)
    assert response["error"] == "invalid_grant"
    response = await request_tokens(deployment, code=code, code_verifier=CODE_VERIFIER)
    assert response["scope"] == "read"
    response = await request_tokens(deployment, code=code, code_verifier=CODE_VERIFIER)
    assert response["error"] == "invalid_grant"


async def test_token_endpoint_with_expired_code_returns_invalid_grant(deployment):
    code = (await get_redirect_params(deployment))["code"]
    deployment.clock_offset_seconds = CODE_LIFETIME_SECONDS
    response = await request_tokens(deployment, code=code, code_verifier=CODE_VERIFIER)
    assert response["error"] == "invalid_grant"


async def test_token_endpoint_with_wider_scope_or_reused_refresh_token_returns_error(deployment):
    code = (await get_redirect_params(deployment))["code"]
    tokens = await request_tokens(deployment, code=code, code_verifier=CODE_VERIFIER)
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    assert (await request_tokens(deployment, **form, scope="write"))["error"] == "invalid_scope"
    new_tokens = await request_tokens(deployment, **form)
    access_token = await deployment.issuer.verify_token(new_tokens["access_token"])
    assert access_token.resource == deployment.server.url
    assert (await request_tokens(deployment, **form))["error"] == "invalid_grant"


async def test_authorize_with_invalid_parameter_returns_error(deployment):
    assert (await get_redirect_params(deployment, resource=""))["error"] == "invalid_target"
    assert (await get_redirect_params(deployment, scope="admin"))["error"] == "invalid_scope"
    redirect_params = await get_redirect_params(deployment, code_challenge_method="plain")
    assert redirect_params["error"] == "invalid_request"
    for overrides in (
        {"client_id": "unregistered"},
        {"redirect_uri": f"{REDIRECT_URI}/unregistered"},
    ):
        assert (await request_authorization(deployment, **overrides)).status_code == 400


async def test_endpoints_without_secret_path_return_404(deployment):
    paths = ["/authorize", "/token", "/mcp", "/.well-known/oauth-authorization-server"]
    paths += ["/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/mcp"]
    async with kit.http() as http:
        for origin in (deployment.issuer_server.origin, deployment.server.origin):
            assert {(await http.get(origin + path)).status_code for path in paths} == {404}
