"""Rules for `x-mcp-header`, the annotation that copies a tool argument into an HTTP header."""

from collections.abc import Iterator

from mcp.shared.inbound import X_MCP_HEADER_KEY, find_invalid_x_mcp_header

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_name, format_truncated_repr
from mcp_kit.lint.queries.schema_validators import MAX_ERROR_CHARACTERS
from mcp_kit.lint.queries.secret_fields import is_secret_field
from mcp_kit.lint.queries.tools import get_listed_tools, get_parameter_schemas
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.text import abbreviate_prose


@register_rule(
    "header-parameter",
    modern_section="basic/transports/streamable-http#schema-extension",
    why="An HTTP client must discard a tool whose x-mcp-header is invalid.",
    fix=(
        "Use a unique header name, on a string, integer or boolean that is reachable through "
        "properties alone."
    ),
)
def check_header_annotation_is_valid(context: LintContext) -> Iterator[Violation]:
    """Each `x-mcp-header` annotation must pass the SDK's validation."""
    for event_index, tool in get_listed_tools(context):
        error_message = find_invalid_x_mcp_header(tool.get("inputSchema"))
        if error_message:
            reason = abbreviate_prose(error_message, MAX_ERROR_CHARACTERS)
            yield event_index, f"In {format_name(tool)}: {reason}."


@register_rule(
    "secret-in-header",
    modern_section="server/tools#x-mcp-header",
    severity="warning",
    why="x-mcp-header copies an argument into an HTTP header, which proxies can read and log.",
    fix=(
        "Remove x-mcp-header from passwords, keys and tokens. This check is a heuristic based on "
        "their names."
    ),
)
def check_header_contains_no_secret(context: LintContext) -> Iterator[Violation]:
    """A parameter that contains a secret should have no `x-mcp-header` annotation."""
    for event_index, tool in get_listed_tools(context):
        pending_properties = list(get_parameter_schemas(tool).items())
        while pending_properties:
            name, raw_schema = pending_properties.pop()
            schema = coerce_to_dict(raw_schema)
            pending_properties += coerce_to_dict(schema.get("properties")).items()
            header_name = schema.get(X_MCP_HEADER_KEY)
            if not isinstance(header_name, str):
                continue
            if is_secret_field(name, schema) or is_secret_field(header_name, schema):
                parameter = format_truncated_repr(name)
                yield event_index, f"{format_name(tool)} copies {parameter} into a header."
