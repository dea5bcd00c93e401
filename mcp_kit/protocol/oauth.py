"""Identification and descriptions of the HTTP exchanges in an OAuth authorization flow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcp_kit.protocol.events import Event, HttpEnvelope

MAX_FORM_CHARACTERS = 10_000
"""The length of the prefix of a request body that is searched for `grant_type`."""


@dataclass(frozen=True)
class OAuthStep:
    """One HTTP exchange of the authorization flow.

    Attributes:
        request_label: The label of the request's arrow in a sequence diagram.
        request_description: The explanation of the request.
        response_label: The label of the response's arrow.
        response_description: The explanation of a successful response.
        spec_section: The path of its section in the specification.
        is_issuer_request: Whether the authorization server receives it, and not the MCP server.
    """

    request_label: str
    request_description: str
    response_label: str
    response_description: str
    spec_section: str
    is_issuer_request: bool = True


_DISCOVERY_SECTION = "basic/authorization/authorization-server-discovery"
RESOURCE_METADATA_STEP = OAuthStep(
    "GET resource metadata",
    "The client requests the MCP server's metadata, which lists its authorization servers. This "
    "request does not need a token.",
    "with issuer, scopes",
    "The MCP server returns its own URL, the authorization servers that it trusts, and the scopes "
    "to request.",
    f"{_DISCOVERY_SECTION}#authorization-server-location",
    is_issuer_request=False,
)
ISSUER_METADATA_STEP = OAuthStep(
    "GET issuer metadata",
    "The client requests the metadata of the authorization server, also called the issuer.",
    "with endpoints",
    "The response lists the endpoints for signing in and for obtaining tokens. The client must "
    "stop unless code_challenge_methods_supported shows that PKCE is supported.",
    f"{_DISCOVERY_SECTION}#authorization-server-metadata-discovery",
)
AUTHORIZATION_STEP = OAuthStep(
    "browser: GET authorize",
    "The user's browser opens a URL that the client built. The URL contains the MCP server "
    "(resource), the requested permissions (scope), and the hash of the client's one-time secret "
    "(code_challenge).",
    "redirect to client",
    "The browser is redirected to the client's redirect_uri, with a single-use code or an error. "
    "The client checks that state is the value that it sent, and that iss is the expected "
    "authorization server.",
    "basic/authorization#authorization-flow-steps",
)
CODE_EXCHANGE_STEP = OAuthStep(
    "POST code and verifier",
    "The client exchanges the authorization code for tokens. code_verifier is the secret whose "
    "hash was code_challenge, so an attacker who has only the code cannot obtain tokens.",
    "with tokens",
    "The client sends the access token with every request to one MCP server. It sends the refresh "
    "token, if there is one, only to the authorization server.",
    "basic/authorization/security-considerations#authorization-code-protection",
)
TOKEN_REFRESH_STEP = OAuthStep(
    "POST refresh token",
    "The client requests a new access token. The user does not need to sign in again.",
    "with new tokens",
    "The response contains a new access token. A client that has no client secret also receives a "
    "new refresh token, and the old one becomes invalid.",
    "basic/authorization#refresh-tokens",
)
CLIENT_CREDENTIALS_STEP = OAuthStep(
    "POST client credentials",
    "The client authenticates as itself and requests an access token. No user signs in.",
    "access token",
    "The access token represents the client, and not a user. When it expires, the client repeats "
    "this request.",
    "basic/authorization#token-requirements",
)
REGISTRATION_STEP = OAuthStep(
    "POST client registration",
    "The client has no client ID for this authorization server, so it sends its name and its "
    "redirect URIs to request one. This dynamic client registration is deprecated.",
    "client ID",
    "The response contains the new client ID, which the client stores for later sign-ins.",
    "basic/authorization/client-registration#dynamic-client-registration",
)
STEPS_BY_URL_SUBSTRING = {
    "/.well-known/oauth-protected-resource": RESOURCE_METADATA_STEP,
    "/.well-known/oauth-authorization-server": ISSUER_METADATA_STEP,
    "/.well-known/openid-configuration": ISSUER_METADATA_STEP,
    "response_type=code": AUTHORIZATION_STEP,
}
STEPS_BY_FORM_FIELD = {
    "grant_type=authorization_code": CODE_EXCHANGE_STEP,
    "grant_type=refresh_token": TOKEN_REFRESH_STEP,
    "grant_type=client_credentials": CLIENT_CREDENTIALS_STEP,
}
REJECTION_DESCRIPTION = (
    "The server rejected the request. The response body, if there is one, states the reason."
)
CHALLENGE_DESCRIPTIONS = {
    'error="invalid_token"': (
        "The token is unknown, has expired, or was issued for another server. The client can "
        "refresh it, or prompt the user to sign in again."
    ),
    'error="insufficient_scope"': (
        "The token is valid, but it lacks a required scope. The www-authenticate header lists the "
        "scopes to request from the user."
    ),
}


def find_oauth_step(events: Sequence[Event], event_index: int) -> OAuthStep | None:
    """Identify the OAuth step of an HTTP request or response.

    Args:
        events: The events of a trace.
        event_index: The index of the event to identify.

    Returns:
        The step, or None if the event is not part of an authorization flow.
    """
    event = events[event_index]
    http = event.http
    if event.kind != "http" or not http:
        return None
    for substring, oauth_step in STEPS_BY_URL_SUBSTRING.items():
        if substring in http.url:
            return oauth_step
    if http.verb != "POST":
        return None
    # Only the request body identifies the grant type of a token endpoint's exchange.
    request_body = _find_request_body(events, event_index, http)[:MAX_FORM_CHARACTERS]
    if '"redirect_uris"' in request_body and '"jsonrpc"' not in request_body:
        return REGISTRATION_STEP
    form_fields = request_body.split("&")
    for form_field, oauth_step in STEPS_BY_FORM_FIELD.items():
        if form_field in form_fields:
            return oauth_step
    return None


def assign_oauth_lanes(events: Sequence[Event]) -> list[Event]:
    """Assign OAuth events to their participants in a sequence diagram.

    Args:
        events: The events of a trace.

    Returns:
        The events, with "issuer" as the `server` of each exchange with the authorization server,
        and "user" in place of the client in the browser's exchange.
    """
    assigned_events = []
    for event_index, event in enumerate(events):
        oauth_step = find_oauth_step(events, event_index)
        if oauth_step and oauth_step.is_issuer_request:
            event = replace(event, server="issuer")
        if oauth_step is AUTHORIZATION_STEP:
            if event.sender == "server":
                event = replace(event, receiver="user")
            else:
                event = replace(event, sender="user", receiver="server")
        assigned_events.append(event)
    return assigned_events


def _find_request_body(events: Sequence[Event], last_index: int, http: HttpEnvelope) -> str:
    for event_index in range(last_index, -1, -1):
        candidate = events[event_index].http
        if not candidate or candidate.status:
            continue
        if candidate.exchange == http.exchange and candidate.url == http.url:
            return events[event_index].text
    return ""
