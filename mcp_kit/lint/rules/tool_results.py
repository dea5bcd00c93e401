"""Rules for the `structuredContent` of a tool result."""

import json
import re
from collections.abc import Iterator
from itertools import filterfalse, groupby
from typing import Any

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_name
from mcp_kit.lint.queries.schema_validators import MAX_ERROR_CHARACTERS, compile_schema
from mcp_kit.lint.queries.tools import get_tool_calls
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list
from mcp_kit.protocol.masking.spans import MASK_PATTERN
from mcp_kit.text import abbreviate_prose

# The JSON Schema keywords whose outcome can change when a string is masked.
MASK_SENSITIVE_KEYWORDS = ("pattern", "minLength", "maxLength", "enum", "const")
# The SDK wraps a return value that is not an object in {"result": ...}.
EMPTY_STRUCTURED_CONTENTS: tuple[object, ...] = (None, {}, {"result": None}, {"result": []})
# Matches each keyword that depends on more than the types and the keys in an instance, and each
# reference to another document. Formats are not validated.
VALUE_SENSITIVE_KEYWORD_PATTERN = re.compile(
    r'"(?:enum|const|pattern|uniqueItems|multipleOf|divisibleBy|(?:min|max)(?:imum|Length)'
    r'|exclusiveM(?:in|ax)imum)":|"\$\w*[rR]ef": "[^#]'
)
MAX_CACHED_SIGNATURE_COUNT = 256


def _is_caused_by_mask(error: Any) -> bool:
    """Return whether a validation error is about the content of a string that was masked."""
    if error.context:  # anyOf or oneOf: a branch is valid if masks cause all of its errors
        branches = groupby(error.context, key=lambda child: child.relative_schema_path[0])
        return any(all(map(_is_caused_by_mask, errors)) for _, errors in branches)
    is_masked = isinstance(error.instance, str) and MASK_PATTERN.search(error.instance) is not None
    return is_masked and error.validator in MASK_SENSITIVE_KEYWORDS


def _compute_type_signature(value: Any) -> object:
    """Return a key that is equal for JSON values that have the same types and keys throughout."""
    if isinstance(value, dict):
        return dict, *value, *map(_compute_type_signature, value.values())
    if isinstance(value, list):
        return list, *map(_compute_type_signature, value)
    return (float, value.is_integer()) if isinstance(value, float) else type(value)


class _OutputValidator:
    """Validates the results of one tool.

    jsonschema is slow, and most schemas constrain only types. For such a schema, one valid
    result proves that each result with the same type signature is valid.
    """

    def __init__(self, output_schema: JsonObject) -> None:
        self._validator = compile_schema(output_schema).validator
        self._is_type_only = not VALUE_SENSITIVE_KEYWORD_PATTERN.search(json.dumps(output_schema))
        self._valid_signatures: set[object] = set()

    def find_error(self, structured_content: Any) -> Any:
        """Return the first validation error that masking did not cause, or None."""
        signature = _compute_type_signature(structured_content) if self._is_type_only else None
        if self._validator is None or signature in self._valid_signatures:
            return None
        try:
            errors = self._validator.iter_errors(structured_content)
            error = next(filterfalse(_is_caused_by_mask, errors), None)
        except Exception:
            # The schema has an unresolvable or cyclic $ref, or a pattern that `re` cannot compile.
            return None
        if signature and not error and len(self._valid_signatures) < MAX_CACHED_SIGNATURE_COUNT:
            self._valid_signatures.add(signature)
        return error


@register_rule(
    "structured-output",
    section="server/tools#output-schema",
    why=(
        "Programs rely on a tool's outputSchema, and the SDK's client raises an exception if a "
        "result violates it."
    ),
    fix="Return structuredContent that conforms to the outputSchema, or set isError.",
)
def check_result_matches_output_schema(context: LintContext) -> Iterator[Violation]:
    """A successful result must have `structuredContent` that conforms to the `outputSchema`."""
    validators_by_tool_id: dict[int, _OutputValidator] = {}
    for call, tool in get_tool_calls(context):
        output_schema = coerce_to_dict(tool.get("outputSchema"))
        if not output_schema or "content" not in call.result or call.result.get("isError"):
            continue
        if "structuredContent" not in call.result:
            yield (
                call.response_index,
                f"{format_name(tool)} has an outputSchema, but returned no structuredContent.",
            )
            continue
        if id(tool) not in validators_by_tool_id:
            validators_by_tool_id[id(tool)] = _OutputValidator(output_schema)
        error = validators_by_tool_id[id(tool)].find_error(call.result["structuredContent"])
        if error:
            reason = abbreviate_prose(error.message, MAX_ERROR_CHARACTERS)
            yield call.response_index, f"The result violates the outputSchema: {reason}."


@register_rule(
    "structured-as-text",
    section="server/tools#structured-content",
    severity="warning",
    why="Many hosts pass only the content blocks to their model.",
    fix="Repeat the structured result as JSON in a text block.",
)
def check_structured_result_has_text(context: LintContext) -> Iterator[Violation]:
    """A result with non-empty `structuredContent` should also have a text block."""
    for call in context.get_exchanges("tools/call"):
        if call.result.get("structuredContent") in EMPTY_STRUCTURED_CONTENTS:
            continue
        blocks = coerce_to_dict_list(call.result.get("content"))
        if "text" not in [block.get("type") for block in blocks]:
            yield call.response_index, "The result has structuredContent and no text."
