"""A server's responses to probes, the invalid requests of a live lint.

Only these rules receive probes, so no other rule reports a probe as a client error.
"""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from mcp.shared.inbound import ERROR_CODE_HTTP_STATUS, MCP_PROTOCOL_VERSION_HEADER
from mcp_types import (
    HEADER_MISMATCH,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    UNSUPPORTED_PROTOCOL_VERSION,
)
from mcp_types.version import is_version_at_least

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr, replace_masks
from mcp_kit.lint.probes import FOREIGN_ORIGIN, PROBE_ID_PREFIX, UNSUPPORTED_VERSION, ProbeKind
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import Message, coerce_to_dict
from mcp_kit.protocol.methods import LEGACY_VERSION, is_modern

HTTP_SECTION = "basic/transports/streamable-http"
# Authentication, rate limits and gateways respond before the server validates a request.
INCONCLUSIVE_STATUSES = (401, 407, 408, 429, 502, 503, 504)
PROBE_DESCRIPTIONS = {
    ProbeKind.UNKNOWN_METHOD: "A request for an unknown method",
    ProbeKind.FOREIGN_ORIGIN: f"A request with the Origin {FOREIGN_ORIGIN}",
    ProbeKind.UNSUPPORTED_VERSION: f"A request for protocol version {UNSUPPORTED_VERSION}",
    ProbeKind.UNSUPPORTED_VERSION_HEADER: (
        f"A request whose MCP-Protocol-Version header is {UNSUPPORTED_VERSION}"
    ),
    ProbeKind.UNSUPPORTED_HANDSHAKE: f"An initialize request for version {UNSUPPORTED_VERSION}",
    ProbeKind.MISSING_CAPABILITIES: "A request without clientCapabilities in _meta",
    ProbeKind.MISSING_METHOD_HEADER: "A request without an Mcp-Method header",
    ProbeKind.METHOD_MISMATCH: "A request whose Mcp-Method header differs from its body",
    ProbeKind.NAME_MISMATCH: "A request whose Mcp-Name header differs from its body",
    ProbeKind.VERSION_MISMATCH: "A request whose MCP-Protocol-Version header differs from its body",
}


@dataclass(frozen=True)
class ProbeOutcome:
    """A probe and the server's response.

    Attributes:
        kind: The defect of the probe.
        request: The probe.
        response: The JSON-RPC response, or None.
        status: The HTTP status, or None on stdio or if there is no HTTP response.
        event_index: The index of the response, or of the request if there is no response.
    """

    kind: ProbeKind
    request: Message
    response: Message | None
    status: int | None
    event_index: int

    @property
    def has_response(self) -> bool:
        return self.response is not None or self.status not in (None, HTTPStatus.ACCEPTED)

    @property
    def has_result(self) -> bool:
        return self.response is not None and self.response.shape == "result"

    @property
    def is_conclusive(self) -> bool:
        if self.status is None or HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES:
            return self.response is not None
        return self.status >= HTTPStatus.BAD_REQUEST and self.status not in INCONCLUSIVE_STATUSES

    def build_violation(self, expected: str) -> Violation:
        """Build the violation for an incorrect response.

        Args:
            expected: A description of the correct response.

        Returns:
            A violation that states the actual and the expected response.
        """
        actual = [f"HTTP {self.status}"] if self.status else []
        if self.has_result:
            actual.append("a result")
        elif self.response:
            actual.append(f"error {format_truncated_repr(self.response.error.get('code'))}")
        subject = PROBE_DESCRIPTIONS[self.kind]
        return self.event_index, f"{subject} received {' and '.join(actual)}. Expected {expected}."


def _iter_outcomes(context: LintContext) -> Iterator[ProbeOutcome]:
    http_responses = {}
    for event_index, event in enumerate(context.events):
        if event.http and event.http.status:
            http_responses[event.http.exchange] = (event_index, event.http.status)
    for exchange in context.exchanges:
        request = exchange.request
        kind = str(request.id).removeprefix(PROBE_ID_PREFIX)
        if kind not in PROBE_DESCRIPTIONS:
            continue
        event_index = exchange.request_index
        status = None
        if request.http and request.http.exchange in http_responses:
            event_index, status = http_responses[request.http.exchange]
        if exchange.response:
            event_index = exchange.response_index
        yield ProbeOutcome(ProbeKind(kind), request, exchange.response, status, event_index)


def _select_outcomes(context: LintContext, *kinds: ProbeKind) -> list[ProbeOutcome]:
    outcomes = _iter_outcomes(context)
    return [outcome for outcome in outcomes if outcome.kind in kinds and outcome.is_conclusive]


def _check_error_response(outcome: ProbeOutcome, codes: Sequence[int]) -> Iterator[Violation]:
    """Yield a violation unless the response has one of `codes` and the matching HTTP status."""
    expected_status = ERROR_CODE_HTTP_STATUS[codes[0]]
    has_code = outcome.response is not None and outcome.response.error.get("code") in codes
    if not has_code or outcome.status not in (None, expected_status):
        expected = f"error {' or '.join(map(str, codes))}"
        if outcome.status:
            expected = f"HTTP {expected_status} and {expected}"
        yield outcome.build_violation(expected)


def _is_private_server(request: Message) -> bool:
    """Return whether the request's URL alone shows a loopback or private network address."""
    try:
        host = urlsplit(replace_masks(request.http.url) if request.http else "").hostname or ""
        if host.rstrip(".").rpartition(".")[2] in ("localhost", "local", "internal"):
            return True
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return False


@register_rule(
    "origin-validation",
    modern_section=f"{HTTP_SECTION}#security--endpoint",
    legacy_section="basic/transports#security-warning",
    for_probes=True,
    why=(
        "Through DNS rebinding, any web page that the user opens can call a local or private "
        "server that does not validate Origin."
    ),
    fix=(
        "Reject an Origin that is not on your allow-list with HTTP 403. In the Python SDK, pass "
        "transport_security=TransportSecuritySettings(allowed_hosts=..., allowed_origins=...)."
    ),
)
def check_origin_validation(context: LintContext) -> Iterator[Violation]:
    """A loopback or private server must reject a foreign `Origin`."""
    for outcome in _select_outcomes(context, ProbeKind.FOREIGN_ORIGIN):
        if outcome.has_result and _is_private_server(outcome.request):
            yield outcome.build_violation("HTTP 403")


@register_rule(
    "origin-policy",
    modern_section=f"{HTTP_SECTION}#security--endpoint",
    legacy_section="basic/transports#security-warning",
    severity="warning",
    for_probes=True,
    why=(
        "Every server must validate Origin and reject an invalid one with HTTP 403, but it decides "
        "which origins are valid. A public server may deliberately allow all of them."
    ),
    fix=(
        "Reject unknown origins with HTTP 403, unless the server is public and grants no access "
        "by cookie or by network location."
    ),
)
def check_origin_policy(context: LintContext) -> Iterator[Violation]:
    """A public server should reject a foreign `Origin`, and a rejection should be HTTP 403."""
    for outcome in _select_outcomes(context, ProbeKind.FOREIGN_ORIGIN):
        headers = outcome.request.http.headers if outcome.request.http else {}
        # Older revisions do not specify the status.
        version = headers.get(MCP_PROTOCOL_VERSION_HEADER, "")
        requires_403 = is_version_at_least(version, LEGACY_VERSION)
        if outcome.has_result:
            if not _is_private_server(outcome.request):
                yield outcome.build_violation("HTTP 403, unless every origin is allowed")
        elif requires_403 and outcome.status != HTTPStatus.FORBIDDEN:
            yield outcome.build_violation("HTTP 403")


@register_rule(
    "method-validation",
    modern_section=f"{HTTP_SECTION}#protocol-version-header",
    legacy_section="basic/index#error-responses",
    for_probes=True,
    why="A client relies on the error to detect that the server does not implement a method.",
    fix="Reject an unknown method with error -32601. Since 2026-07-28, its HTTP status is 404.",
)
def check_method_validation(context: LintContext) -> Iterator[Violation]:
    """A server must respond to an unknown method with an error."""
    for outcome in _select_outcomes(context, ProbeKind.UNKNOWN_METHOD):
        if is_modern(context.versions[outcome.event_index]):
            yield from _check_error_response(outcome, [METHOD_NOT_FOUND])
        elif outcome.has_result:  # the legacy specification names no code, and SDKs differ
            yield outcome.build_violation("an error")


@register_rule(
    "version-validation",
    modern_section="basic/versioning#protocol-version-negotiation",
    legacy_section="basic/lifecycle#version-negotiation",
    for_probes=True,
    why="If a server accepts a version that it does not implement, the client misreads responses.",
    fix=(
        "Reject an unsupported version with error -32022 and data.supported. Before 2026-07-28, "
        "return a supported version from initialize, and reject an invalid version header with 400."
    ),
)
def check_version_validation(context: LintContext) -> Iterator[Violation]:
    """A server must reject or renegotiate an unsupported protocol version."""
    for outcome in _select_outcomes(context, ProbeKind.UNSUPPORTED_VERSION):
        yield from _check_error_response(outcome, [UNSUPPORTED_PROTOCOL_VERSION])
        error = outcome.response.error if outcome.response else {}
        supported_versions = coerce_to_dict(error.get("data")).get("supported")
        if error.get("code") == UNSUPPORTED_PROTOCOL_VERSION and not isinstance(
            supported_versions, list
        ):
            yield outcome.build_violation("a list of versions in data.supported")
    for outcome in _select_outcomes(context, ProbeKind.UNSUPPORTED_VERSION_HEADER):
        if outcome.status != HTTPStatus.BAD_REQUEST:
            yield outcome.build_violation("HTTP 400")
    for outcome in _select_outcomes(context, ProbeKind.UNSUPPORTED_HANDSHAKE):
        if (
            outcome.response
            and outcome.response.result.get("protocolVersion") == UNSUPPORTED_VERSION
        ):
            yield outcome.build_violation(
                "a version that the server supports, not a copy of this one"
            )


@register_rule(
    "meta-validation",
    modern_section="basic/index#meta",
    for_probes=True,
    why="A request without its protocol version and client capabilities is malformed.",
    fix="Reject it with error -32602. Its HTTP status is 400.",
)
def check_meta_validation(context: LintContext) -> Iterator[Violation]:
    """A server must reject a request without `clientCapabilities`."""
    for outcome in _select_outcomes(context, ProbeKind.MISSING_CAPABILITIES):
        yield from _check_error_response(outcome, [INVALID_PARAMS])


@register_rule(
    "header-validation",
    modern_section=f"{HTTP_SECTION}#server-validation",
    for_probes=True,
    why=(
        "A gateway authorizes and routes by the headers while the server executes the body, so a "
        "mismatch can bypass the gateway."
    ),
    fix="Reject a missing or mismatched header with HTTP 400 and error -32020.",
)
def check_header_validation(context: LintContext) -> Iterator[Violation]:
    """A server must reject a routing header that is missing or does not match the body."""
    kinds = (ProbeKind.MISSING_METHOD_HEADER, ProbeKind.METHOD_MISMATCH, ProbeKind.NAME_MISMATCH)
    for outcome in _select_outcomes(context, *kinds):
        # The specification lets an intermediary reject a mismatch with a status and no error body.
        if outcome.response:
            yield from _check_error_response(outcome, [HEADER_MISMATCH])
    for outcome in _select_outcomes(context, ProbeKind.VERSION_MISMATCH):
        if outcome.response:
            # The version in the body is also unsupported, and either check may run first.
            yield from _check_error_response(
                outcome, [HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION]
            )


@register_rule(
    "probe-unanswered",
    section="basic/index#responses",
    severity="warning",
    for_probes=True,
    why="A client waits until its timeout for a request that receives no response.",
    fix="Respond to every request. If it is invalid, send an error with the same id.",
)
def check_probe_has_response(context: LintContext) -> Iterator[Violation]:
    """A server should respond to every probe."""
    for outcome in _iter_outcomes(context):
        if not outcome.has_response:
            yield outcome.event_index, f"{PROBE_DESCRIPTIONS[outcome.kind]} received no response."
