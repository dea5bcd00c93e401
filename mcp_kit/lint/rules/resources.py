"""Rules for resource URIs, resource contents and binary data."""

import base64
from collections.abc import Iterator

from mcp_types import INVALID_PARAMS
from rfc3986_validator import validate_rfc3986  # type: ignore[import-untyped]

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr, replace_masks
from mcp_kit.lint.queries.content import get_content_blocks
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list


@register_rule(
    "empty-resource",
    modern_section="server/resources#error-handling",
    severity="warning",
    why=(
        "A server must not return empty contents for a missing resource. A trace does not show "
        "whether the resource exists."
    ),
    fix=f"If the resource does not exist, respond with error {INVALID_PARAMS}.",
)
def check_resource_has_contents(context: LintContext) -> Iterator[Violation]:
    """The `contents` of a `resources/read` result should not be empty."""
    for exchange in context.get_exchanges("resources/read"):
        if exchange.result.get("contents") == []:
            uri = format_truncated_repr(exchange.request.params.get("uri"))
            yield exchange.response_index, f"{uri} has no contents."


@register_rule(
    "base64",
    section="server/resources#binary-content",
    why="The receiver cannot decode binary data in any other encoding.",
    fix="Use standard Base64, with no data: prefix.",
)
def check_binary_data_is_base64(context: LintContext) -> Iterator[Violation]:
    """Image data, audio data and resource blobs must be standard Base64."""
    for event_index, message in context.find_messages("data", "blob"):
        body = message.result or message.params
        for block in get_content_blocks(body) + coerce_to_dict_list(body.get("contents")):
            if block.get("type") in ("image", "audio"):
                encoded_data = block.get("data")
            else:
                resource = coerce_to_dict(block.get("resource")) or block
                encoded_data = resource.get("blob")
            if not isinstance(encoded_data, str):
                continue
            try:
                base64.b64decode(encoded_data, validate=True)
            except ValueError:
                yield event_index, f"The data {format_truncated_repr(encoded_data)} is not Base64."


def _get_resources(result: JsonObject) -> list[JsonObject]:
    """Return the listed, read, linked and embedded resources in `result`."""
    resources = coerce_to_dict_list(result.get("resources"))
    resources += coerce_to_dict_list(result.get("contents"))
    for block in get_content_blocks(result):
        is_link = block.get("type") == "resource_link"
        resources.append(block if is_link else coerce_to_dict(block.get("resource")))
    return resources


@register_rule(
    "resource-uri",
    section="server/resources#custom-uri-schemes",
    why="A resource is identified by an RFC 3986 URI, and a client may reject any other string.",
    fix=(
        "Start the URI with a scheme, as in notes://todo, and percent-encode spaces and non-ASCII "
        "characters with urllib.parse.quote."
    ),
)
def check_resource_uri_is_valid(context: LintContext) -> Iterator[Violation]:
    """Each resource URI that the server did not copy from the request must match RFC 3986."""
    for event_index, message in context.find_messages("uri"):
        if message.sender != "server":
            continue
        for resource in _get_resources(message.result):
            uri = resource.get("uri")
            if not isinstance(uri, str):
                continue
            request = context.get_paired_message(event_index)
            if request and uri == request.params.get("uri"):
                continue
            if uri.endswith("\n") or not validate_rfc3986(replace_masks(uri)):
                yield event_index, f"The resource URI {format_truncated_repr(uri)} is not valid."
