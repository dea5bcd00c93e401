"""Step checks for lesson 13: bearer tokens, PKCE, scopes and token validation."""

import base64
import hashlib
from collections.abc import Callable
from typing import Any

from mcp.server.auth.provider import AccessToken

from mcp_kit.grading import CheckFailedError, assert_equal, format_value, step_check

MISSING_RETURN_CAUSE = "The function returned None. Add a `return` statement for this case."


@step_check("13-authorization-header")
def check_header_contains_bearer_token(create_headers: Callable[..., Any]) -> None:
    for access_token in ("abc123", "Zx-9_q"):
        headers = create_headers(access_token)
        # HTTP header names and authentication schemes are case-insensitive.
        if isinstance(headers, dict) and len(headers) == 1:
            [(name, value)] = headers.items()
            scheme, _, credential = str(value).partition(" ")
            parts = (str(name).lower(), scheme.lower(), credential)
            if parts == ("authorization", "bearer", access_token):
                continue
        raise CheckFailedError(
            f"create_headers({access_token!r})",
            format_value({"Authorization": f"Bearer {access_token}"}),
            format_value(headers),
            "The value is the word `Bearer`, one space, and the value of `access_token`. "
            "An f-string needs the letter `f` before its opening quote.",
        )


@step_check("13-validate-code-verifier")
def check_code_verifier_is_hashed(validate_code_verifier: Callable[..., Any]) -> None:
    for code_verifier in ("a" * 43, "Verifier-2" * 5):
        digest = hashlib.sha256(code_verifier.encode()).digest()
        code_challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        for description, received_verifier, expected in [
            ("the correct verifier", code_verifier, True),
            ("the challenge itself", code_challenge, False),
            ("another verifier", code_verifier.swapcase(), False),
        ]:
            actual = validate_code_verifier(received_verifier, code_challenge)
            cause = (
                "Compute the code challenge of `received_verifier`, and return whether it equals "
                "`stored_challenge`."
            )
            assert_equal(
                f"validate_code_verifier({description}, the challenge)",
                actual,
                expected,
                MISSING_RETURN_CAUSE if actual is None else cause,
            )


@step_check("13-step-up-scopes")
def check_scopes_are_combined(combine_scopes: Callable[..., Any]) -> None:
    for earlier_scopes, required_scopes in [
        ("profile", "orders:read"),
        ("profile email", "email orders:read"),
        ("files:read_all", "files:read files:write"),
        ("", "profile"),
    ]:
        actual = combine_scopes(earlier_scopes, required_scopes)
        expected_scopes = sorted({*earlier_scopes.split(), *required_scopes.split()})
        if actual is None:
            cause = MISSING_RETURN_CAUSE
        elif not isinstance(actual, str):
            cause = 'Return one string. Use `" ".join(...)` to combine the scopes.'
        elif set(actual.split()) != set(expected_scopes):
            cause = "Keep every scope of both arguments, and separate the scopes with spaces."
        elif sorted(actual.split()) != expected_scopes:
            cause = "A scope that is in both arguments must appear only once. Use a `set`."
        else:
            continue
        raise CheckFailedError(
            f"combine_scopes({earlier_scopes!r}, {required_scopes!r})",
            f"{format_value(' '.join(expected_scopes))}, in any order",
            format_value(actual),
            cause,
        )


@step_check("13-choose-status")
def check_status_matches_token(choose_status: Callable[..., Any]) -> None:
    audience_cause = "Return 401 if `token_info.resource` differs from `server_url`."
    expiry_cause = "Return 401 if `token_info.expires_at` is earlier than `current_time`."
    scope_cause = 'Return 403 if "orders:read" is not in `token_info.scopes`.'
    order_cause = "The status for an invalid token is 401, so check the scopes last."
    valid_cause = 'Return 200 for a valid token that has "orders:read" among its scopes.'
    for server_url, current_time in [
        ("https://orders.example/mcp", 1_000_000),
        ("https://shop.example/mcp", 9_000_000_000),
    ]:
        valid_token = AccessToken(
            token="token",
            client_id="client",
            resource=server_url,
            scopes=["orders:read"],
            expires_at=current_time + 60,
        )
        other_audience = {"resource": f"{server_url}-other"}
        expired = {"expires_at": current_time - 1}
        other_scope = {"scopes": ["profile"]}
        cases: list[tuple[str, dict[str, Any] | None, int, str]] = [
            ("a valid token", {}, 200, valid_cause),
            ("a token with an extra scope", {"scopes": ["email", "orders:read"]}, 200, valid_cause),
            ("None", None, 401, "Return 401 if `token_info` is None."),
            ("a token for another server", other_audience, 401, audience_cause),
            ("a token for a prefix of the URL", {"resource": server_url[:-4]}, 401, audience_cause),
            ("an expired token", expired, 401, expiry_cause),
            ("a token without the scope", other_scope, 403, scope_cause),
            ("a token with no scopes", {"scopes": []}, 403, scope_cause),
            ("a token with a similar scope", {"scopes": ["orders:read-own"]}, 403, scope_cause),
            ("an expired token without the scope", expired | other_scope, 401, order_cause),
            (
                "a token for another server, without the scope",
                other_audience | other_scope,
                401,
                order_cause,
            ),
        ]
        for description, overrides, expected_status, cause in cases:
            token_info = None if overrides is None else valid_token.model_copy(update=overrides)
            status = choose_status(token_info, server_url, current_time)
            assert_equal(
                f"choose_status({description}, {server_url!r}, {current_time})",
                status,
                expected_status,
                MISSING_RETURN_CAUSE if status is None else cause,
            )
