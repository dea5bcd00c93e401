"""Probes: the side-effect-free invalid requests that test a live server's validation.

No probe calls a tool or reads a resource. A probe is identified by its request id and, over HTTP,
by a header, so a saved trace identifies it too.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp_types import JSONRPC_VERSION, PROTOCOL_VERSION_META_KEY
from mcp_types.version import is_version_at_least

from mcp_kit.protocol.events import Event, JsonObject, Message
from mcp_kit.protocol.meta import build_request_meta
from mcp_kit.protocol.methods import is_modern

PROBE_ID_PREFIX = "mcp-kit-probe/"
PROBE_HEADER = "x-mcp-kit-probe"

# RFC 6761 reserves the top-level domain "invalid", so no allow-list has a reason to contain this.
FOREIGN_ORIGIN = "https://mcp-kit.invalid"
UNSUPPORTED_VERSION = "9999-01-01"
UNKNOWN_METHOD = "mcp-kit/no-such-method"
UNKNOWN_PROMPT = "mcp-kit-no-such-prompt"
READ_ONLY_METHODS = ("tools/list", "resources/list", "prompts/list")
FIRST_VERSION_WITH_HEADER = "2025-06-18"


class ProbeKind(StrEnum):
    """The defect of a probe. Saved traces contain these values."""

    UNKNOWN_METHOD = "unknown-method"
    FOREIGN_ORIGIN = "foreign-origin"
    UNSUPPORTED_VERSION = "unsupported-version"
    UNSUPPORTED_VERSION_HEADER = "unsupported-version-header"
    UNSUPPORTED_HANDSHAKE = "unsupported-handshake"
    MISSING_CAPABILITIES = "missing-capabilities"
    MISSING_METHOD_HEADER = "missing-method-header"
    METHOD_MISMATCH = "method-mismatch"
    NAME_MISMATCH = "name-mismatch"
    VERSION_MISMATCH = "version-mismatch"


@dataclass(frozen=True)
class Probe:
    """One invalid request.

    Attributes:
        kind: The defect of the request.
        method: The method name.
        params: The parameters.
        headers: Changes to the HTTP headers of a valid request. None removes a header.
    """

    kind: ProbeKind
    method: str
    params: JsonObject = field(default_factory=dict)
    headers: Mapping[str, str | None] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return PROBE_ID_PREFIX + self.kind

    @property
    def payload(self) -> JsonObject:
        return {
            "jsonrpc": JSONRPC_VERSION,
            "id": self.id,
            "method": self.method,
            "params": self.params,
        }


def build_probes(version: str, served_methods: Collection[str], is_http: bool) -> list[Probe]:
    """Return the probes for one connection, in sending order.

    Args:
        version: The negotiated protocol version.
        served_methods: The methods that the server has returned a result for.
        is_http: Whether the transport is Streamable HTTP.

    Returns:
        The probes that apply to this version and transport.
    """
    methods = [method for method in READ_ONLY_METHODS if method in served_methods]
    if not is_modern(version):
        return _build_legacy_probes(version, methods[0] if methods else "ping", is_http)
    method = methods[0] if methods else "server/discover"
    probes = _build_modern_probes(version, method)
    if is_http:
        probes += _build_header_probes(version, method, "prompts/list" in served_methods)
    return probes


def find_probe_indexes(events: Sequence[Event]) -> set[int]:
    """Find the probes in a trace.

    Args:
        events: The events of the trace.

    Returns:
        The indexes in `events` of all probes and of the responses to them.
    """
    probe_indexes = set()
    probe_exchange_keys = set()
    for event_index, event in enumerate(events):
        if event.http:
            exchange_key = (event.server, event.http.exchange)
            if event.sender == "client" and PROBE_HEADER in event.http.headers:
                probe_exchange_keys.add(exchange_key)
            if exchange_key in probe_exchange_keys:
                probe_indexes.add(event_index)
        elif isinstance(event, Message) and str(event.id).startswith(PROBE_ID_PREFIX):
            probe_indexes.add(event_index)
    return probe_indexes


def _build_params(version: str) -> JsonObject:
    return {"_meta": build_request_meta(version)}


def _build_modern_probes(version: str, method: str) -> list[Probe]:
    return [
        Probe(
            ProbeKind.UNKNOWN_METHOD,
            UNKNOWN_METHOD,
            _build_params(version),
            {MCP_METHOD_HEADER: UNKNOWN_METHOD},
        ),
        Probe(
            ProbeKind.UNSUPPORTED_VERSION,
            method,
            _build_params(UNSUPPORTED_VERSION),
            {MCP_METHOD_HEADER: method, MCP_PROTOCOL_VERSION_HEADER: UNSUPPORTED_VERSION},
        ),
        Probe(
            ProbeKind.MISSING_CAPABILITIES,
            method,
            {"_meta": {PROTOCOL_VERSION_META_KEY: version}},
            {MCP_METHOD_HEADER: method},
        ),
    ]


def _build_header_probes(version: str, method: str, has_prompts: bool) -> list[Probe]:
    params = _build_params(version)
    headers = {MCP_METHOD_HEADER: method}
    other_method = "tools/list" if method == "server/discover" else "server/discover"
    probes = [
        Probe(ProbeKind.FOREIGN_ORIGIN, method, params, headers | {"origin": FOREIGN_ORIGIN}),
        Probe(ProbeKind.MISSING_METHOD_HEADER, method, params),
        Probe(ProbeKind.METHOD_MISMATCH, method, params, {MCP_METHOD_HEADER: other_method}),
        Probe(ProbeKind.VERSION_MISMATCH, method, _build_params(UNSUPPORTED_VERSION), headers),
    ]
    if has_prompts:
        # Neither name exists, so a server that skips the check still runs no handler.
        headers = {MCP_METHOD_HEADER: "prompts/get", MCP_NAME_HEADER: f"{UNKNOWN_PROMPT}-2"}
        params = params | {"name": UNKNOWN_PROMPT}
        probes.append(Probe(ProbeKind.NAME_MISMATCH, "prompts/get", params, headers))
    return probes


def _build_legacy_probes(version: str, method: str, is_http: bool) -> list[Probe]:
    probes = [Probe(ProbeKind.UNKNOWN_METHOD, UNKNOWN_METHOD)]
    if is_http:
        probes.append(Probe(ProbeKind.FOREIGN_ORIGIN, method, headers={"origin": FOREIGN_ORIGIN}))
    if is_http and is_version_at_least(version, FIRST_VERSION_WITH_HEADER):
        headers = {MCP_PROTOCOL_VERSION_HEADER: UNSUPPORTED_VERSION}
        probes.append(Probe(ProbeKind.UNSUPPORTED_VERSION_HEADER, method, headers=headers))
    # This probe is last because on stdio it may reset the session.
    initialize_params = {
        "protocolVersion": UNSUPPORTED_VERSION,
        "capabilities": {},
        "clientInfo": {"name": "mcp-kit-probe", "version": "1"},
    }
    new_session_headers = {MCP_SESSION_ID_HEADER: None, MCP_PROTOCOL_VERSION_HEADER: None}
    probes.append(
        Probe(ProbeKind.UNSUPPORTED_HANDSHAKE, "initialize", initialize_params, new_session_headers)
    )
    return probes
