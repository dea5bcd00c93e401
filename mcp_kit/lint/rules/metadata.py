"""Rules for `_meta` and for icons."""

import re
from collections.abc import Iterator
from functools import cache

from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    HEADER_MISMATCH,
    INVALID_PARAMS,
    INVALID_REQUEST,
    PROTOCOL_VERSION_META_KEY,
    SERVER_INFO_META_KEY,
)

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_name, format_truncated_repr
from mcp_kit.lint.queries.content import get_content_blocks
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, Message, coerce_to_dict, coerce_to_dict_list

MAX_META_KEY_CHARACTERS = 1000
DOMAIN_LABEL_REGEX = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
META_KEY_PATTERN = re.compile(
    rf"({DOMAIN_LABEL_REGEX}(?:\.{DOMAIN_LABEL_REGEX})*/)?"
    r"(?:[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)?"
)
REQUIRED_META_KEYS = (PROTOCOL_VERSION_META_KEY, CLIENT_CAPABILITIES_META_KEY)
MISSING_META_ERROR_CODES = (INVALID_PARAMS, HEADER_MISMATCH, INVALID_REQUEST)
TRACEPARENT_PATTERN = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"
    r"(?P<extra_fields>-.*)?"
)


def _is_valid_meta_key(key: str) -> bool:
    return len(key) <= MAX_META_KEY_CHARACTERS and META_KEY_PATTERN.fullmatch(key) is not None


@register_rule(
    "meta-key",
    section="basic/index#meta",
    why="Keys in _meta and extension ids have a fixed grammar, which prevents name collisions.",
    fix="Write a key as a reversed domain, a slash and a name, such as com.example/trace-id.",
)
def check_meta_key_syntax(context: LintContext) -> Iterator[Violation]:
    """Each `_meta` key must match the grammar, and each extension id must also have a prefix."""
    is_valid_key = cache(_is_valid_meta_key)  # Most messages have the same keys.
    for event_index, message in context.iter_messages():
        for key in message.meta:
            if not is_valid_key(key):
                yield event_index, f"The _meta key {format_truncated_repr(key)} is malformed."
    for event_index, _ in context.find_messages("extensions"):
        capabilities = context.get_message_capabilities(event_index)
        if not capabilities or context.get_method(event_index) == "initialize":
            continue
        for key in coerce_to_dict(capabilities.get("extensions")):
            if "/" not in key or not is_valid_key(key):
                extension_id = format_truncated_repr(key)
                yield event_index, f"The extension id {extension_id} lacks a well-formed prefix."


@register_rule(
    "missing-meta-accepted",
    modern_section="basic/index#meta",
    why="A stateless server cannot safely process a request without its version and capabilities.",
    fix=f"Reject the request with error {INVALID_PARAMS}.",
)
def check_missing_meta_is_rejected(context: LintContext) -> Iterator[Violation]:
    """A server must reject a request that lacks a required `_meta` key."""
    for exchange in context.exchanges:
        if exchange.request.sender != "client" or not exchange.response:
            continue
        meta = exchange.request.meta
        missing_keys = [key for key in REQUIRED_META_KEYS if key not in meta]
        if missing_keys and exchange.error_code not in MISSING_META_ERROR_CODES:
            yield (
                exchange.response_index,
                f"The request lacks {missing_keys[0]}, but the response is not error "
                f"{INVALID_PARAMS}.",
            )


def _get_icon_owners(message: Message) -> list[JsonObject]:
    """Return the objects in `message` that can have an `icons` field."""
    result = message.result
    body = message.params or result
    meta = message.meta
    candidates = get_content_blocks(result)
    candidates += coerce_to_dict_list(
        [
            body.get("serverInfo"),
            meta.get(SERVER_INFO_META_KEY),
            body.get("clientInfo"),
            meta.get(CLIENT_INFO_META_KEY),
        ]
    )
    for key in ("tools", "prompts", "resources", "resourceTemplates"):
        if key in result:
            candidates += coerce_to_dict_list(result[key])
    return candidates


@register_rule(
    "icon-uri",
    section="basic/index#icons",
    severity="warning",
    why="A client must reject an icon whose src is not an https: or data: URI.",
    fix="Serve the image over HTTPS, or embed it as data:image/png;base64,...",
)
def check_icon_uri_scheme(context: LintContext) -> Iterator[Violation]:
    """The `src` of each icon should be an `https:` or `data:` URI."""
    for event_index, message in context.find_messages("icons"):
        for owner in _get_icon_owners(message):
            for icon in coerce_to_dict_list(owner.get("icons")):
                source = icon.get("src")
                if isinstance(source, str) and not source.lower().startswith(("https:", "data:")):
                    uri = format_truncated_repr(source)
                    yield event_index, f"The icon of {format_name(owner)} is {uri}."


@register_rule(
    "traceparent",
    modern_section="basic/index#meta",
    why="A receiver discards a traceparent that is not in W3C format, which splits the trace.",
    fix=(
        "Send 00-TRACE_ID-PARENT_ID-FLAGS, with 32, 16 and 2 lowercase hexadecimal digits. "
        "Neither id may be all zeros."
    ),
)
def check_traceparent_syntax(context: LintContext) -> Iterator[Violation]:
    """`_meta.traceparent` must be in the W3C Trace Context format."""
    for event_index, message in context.find_messages("traceparent"):
        if "traceparent" not in message.meta:
            continue
        value = message.meta["traceparent"]
        match = TRACEPARENT_PATTERN.fullmatch(value) if isinstance(value, str) else None
        # Only versions after 00 may append fields.
        if not match or (match["version"] == "00" and match["extra_fields"]):
            yield event_index, f"The traceparent {format_truncated_repr(value)} is malformed."
