"""Rules for the conformance of each message to the schema of its protocol revision."""

from collections.abc import Iterator

from mcp_types import CORE_RESULT_TYPES

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.lint.schema_validation import find_schema_error
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.methods import TASKS_EXTENSION


@register_rule(
    "shape",
    section="schema",
    why="The peer validates each message that it receives, and may reject the whole message.",
    fix="Make the message conform to the schema of this revision.",
)
def check_message_matches_schema(context: LintContext) -> Iterator[Violation]:
    """Each message must conform to the schema of its method and protocol version."""
    for event_index, message in context.iter_messages():
        if "task" in message.result:
            request = context.get_paired_message(event_index)
            if request and "task" in request.params:
                continue  # A legacy CreateTaskResult replaces the method's own result.
        method = context.get_method(event_index)
        error_message = find_schema_error(message, method, context.versions[event_index])
        if error_message:
            yield event_index, f"In this {message.shape}, {error_message}."


@register_rule(
    "result-type",
    modern_section="basic/index#resulttype",
    why="A client must treat a result with an unknown resultType as invalid.",
    fix='Use "complete" or "input_required", or declare the extension that defines another.',
)
def check_result_type_is_declared(context: LintContext) -> Iterator[Violation]:
    """A `resultType` must be a core type, unless the request declared an extension."""
    for event_index, message in context.iter_messages():
        result_type = message.result.get("resultType", "complete")
        if str(result_type) in CORE_RESULT_TYPES or event_index not in context.paired_index:
            continue
        # Capabilities are per request, so those of a concurrent request do not apply.
        capabilities = context.get_message_capabilities(context.paired_index[event_index])
        if capabilities is None:
            continue
        extensions = coerce_to_dict(capabilities.get("extensions"))
        if result_type == "task" and TASKS_EXTENSION not in extensions:
            yield (
                event_index,
                f"The result is a task, but the request did not declare {TASKS_EXTENSION}.",
            )
        elif not extensions:
            actual = format_truncated_repr(result_type)
            yield event_index, f"The resultType is {actual}, but the client declared no extension."
