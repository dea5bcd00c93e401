"""Rules for protocol versions, and for the methods that each version defines."""

from collections.abc import Iterator
from typing import Any

from mcp_types import METHOD_NOT_FOUND, PROTOCOL_VERSION_META_KEY, UNSUPPORTED_PROTOCOL_VERSION

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.methods import METHODS


@register_rule(
    "server-request",
    modern_section="basic/patterns/index",
    why="Since 2026-07-28 a server sends no requests, and a client sends no responses.",
    fix="Respond with an input-required result, so that the client retries its request.",
)
def check_only_client_sends_requests(context: LintContext) -> Iterator[Violation]:
    """A modern server must not send a request, and a modern client must not send a response."""
    for event_index, message in context.iter_messages():
        if message.sender == "server" and message.shape == "request":
            yield event_index, f"The server sent the request {message.method}."
        elif message.sender == "client" and message.is_reply:
            yield event_index, "The client sent a response."


@register_rule(
    "method-in-era",
    section="changelog",
    severity="warning",
    why="The peer need not implement a method that this revision does not define for its sender.",
    fix="Use the replacement that this revision defines.",
)
def check_method_exists_in_version(context: LintContext) -> Iterator[Violation]:
    """The protocol version of a message should define its method for its sender."""
    for name, method in METHODS.items():
        for event_index, message in context.get_messages(name):
            version = context.versions[event_index]
            if method.get_senders(version) not in (message.sender, "both", "embedded"):
                yield event_index, f"In {version} a {message.sender} does not send {name}."


def _find_supported_versions(context: LintContext) -> list[Any]:
    """Return the first `supportedVersions` list of the server, or an empty list."""
    for exchange in context.get_exchanges("server/discover"):
        supported_versions = exchange.result.get("supportedVersions")
        if isinstance(supported_versions, list):
            return supported_versions
    return []


@register_rule(
    "version-refusal",
    modern_section="basic/versioning#protocol-version-negotiation",
    why="A client can select a version only if the server lists the versions that it supports.",
    fix=(
        "Implement server/discover, and reject other versions with error "
        f"{UNSUPPORTED_PROTOCOL_VERSION} and data.supported."
    ),
)
def check_unsupported_version_is_rejected(context: LintContext) -> Iterator[Violation]:
    """A server must list its supported versions, and reject a request for any other."""
    supported_versions = _find_supported_versions(context)
    for exchange in context.exchanges:
        if not exchange.response:
            continue
        request = exchange.request
        if exchange.error_code == UNSUPPORTED_PROTOCOL_VERSION:
            error_data = coerce_to_dict(exchange.response.error.get("data"))
            if not isinstance(error_data.get("supported"), list):
                yield (
                    exchange.response_index,
                    f"The error {UNSUPPORTED_PROTOCOL_VERSION} has no list in data.supported.",
                )
        elif exchange.error_code == METHOD_NOT_FOUND and request.method == "server/discover":
            yield exchange.response_index, "The server does not implement server/discover."
        elif supported_versions and exchange.result:
            version = request.meta.get(PROTOCOL_VERSION_META_KEY)
            if version and version not in supported_versions:
                yield (
                    exchange.response_index,
                    f"The server accepted the version {format_truncated_repr(version)}, which is "
                    "not in supportedVersions.",
                )
