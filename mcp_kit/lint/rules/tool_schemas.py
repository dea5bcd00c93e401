"""Rules for a tool's `inputSchema` and `outputSchema`, including `$ref`."""

from collections.abc import Iterator

from mcp_kit.lint.context import LintContext, cache_per_context
from mcp_kit.lint.formatting import format_name, format_truncated_repr
from mcp_kit.lint.queries.schema_validators import compile_schema
from mcp_kit.lint.queries.tools import get_listed_tools
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.methods import LEGACY_VERSION

SCHEMA_KEYS = ("inputSchema", "outputSchema")
DRAFT_07_URI = "http://json-schema.org/draft-07/schema#"


@register_rule(
    "tool-schema",
    section="basic/index#json-schema-usage",
    why="A client or a model API may discard a tool whose schema is invalid.",
    fix="Use valid JSON Schema 2020-12, or name another dialect in $schema.",
)
def check_tool_schema_is_valid(context: LintContext) -> Iterator[Violation]:
    """Each schema of a tool must be valid in its JSON Schema dialect."""
    for event_index, tool in get_listed_tools(context):
        for key in SCHEMA_KEYS:
            schema = coerce_to_dict(tool.get(key))
            error_message = compile_schema(schema).error_message
            # Revisions before 2025-11-25 have no default dialect, and their SDKs write draft-07.
            if error_message and context.is_older_than(LEGACY_VERSION):
                error_message = compile_schema({"$schema": DRAFT_07_URI} | schema).error_message
            if error_message:
                yield (
                    event_index,
                    f"The {key} of {format_name(tool)} is invalid at {error_message}.",
                )


@cache_per_context
def _find_unresolved_references(context: LintContext) -> list[tuple[int, str, bool]]:
    """Return the event index and description of each unresolved `$ref`, and an external flag."""
    from mcp_kit.protocol.references import find_unresolved_references  # slow to import

    references = []
    for event_index, tool in get_listed_tools(context):
        for key in SCHEMA_KEYS:
            schema = coerce_to_dict(tool.get(key))
            if compile_schema(schema).validator is None:
                continue
            for reference, is_external in find_unresolved_references(schema):
                target = format_truncated_repr(reference)
                description = f"The {key} of {format_name(tool)} refers to {target}"
                references.append((event_index, description, is_external))
    return references


@register_rule(
    "dangling-ref",
    section="basic/index#schema-validation",
    why="A client cannot validate arguments or results against a $ref that has no target.",
    fix="Add the definition to $defs at the root of the same schema, or correct the pointer.",
)
def check_reference_has_target(context: LintContext) -> Iterator[Violation]:
    """Each local `$ref` must have a target."""
    for event_index, description, is_external in _find_unresolved_references(context):
        if not is_external:
            yield event_index, f"{description}, which does not exist."


@register_rule(
    "external-ref",
    modern_section="basic/index#$ref-resolution",
    severity="warning",
    why="Clients do not fetch an external $ref, and should reject a schema that depends on one.",
    fix="Copy the definition into $defs, and refer to it as #/$defs/NAME.",
)
def check_reference_is_local(context: LintContext) -> Iterator[Violation]:
    """No `$ref` should refer to another document."""
    for event_index, description, is_external in _find_unresolved_references(context):
        if is_external:
            yield event_index, f"{description}, which is outside the schema."
