"""Rules for the names, the order and the descriptions of tools."""

from collections import Counter
from collections.abc import Iterator

from mcp.shared.tool_name_validation import TOOL_NAME_REGEX

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_name, format_truncated_repr
from mcp_kit.lint.queries.tools import get_listed_tools, get_parameter_schemas
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list
from mcp_kit.protocol.schemas import has_description
from mcp_kit.text import abbreviate_prose

WRAPPER_NAMES = ("wrapper", "wrapped", "inner", "decorated", "async_wrapper", "sync_wrapper")
VARIADIC_KEYWORD_NAMES = ("kwargs", "kwds", "kw")
MAX_NAME_LIST_CHARACTERS = 120


def _is_decorator_wrapper(tool: JsonObject) -> bool:
    """Return whether `tool` has the name or the `**kwargs` of a decorator's inner function."""
    if str(tool.get("name")).strip("_") in WRAPPER_NAMES and not tool.get("description"):
        return True
    for name, schema in get_parameter_schemas(tool).items():
        # A deliberate parameter of this name is an object, or has a description or a default.
        keywords = coerce_to_dict(schema).keys() - {"title", "type"}
        is_untyped = coerce_to_dict(schema).get("type", "string") == "string"
        if name in VARIADIC_KEYWORD_NAMES and is_untyped and not keywords:
            return True
    return False


@register_rule(
    "tool-name",
    section="server/tools#tool-names",
    severity="warning",
    why="Hosts have to rename or discard a tool whose name is invalid or a duplicate.",
    fix="Use unique tool names of 1 to 128 letters, digits, underscores, hyphens and dots.",
)
def check_tool_name_is_valid_and_unique(context: LintContext) -> Iterator[Violation]:
    """Each tool name should match the SDK's pattern and occur once in its list."""
    for event_index, tool in get_listed_tools(context):
        if not TOOL_NAME_REGEX.fullmatch(str(tool.get("name"))):
            yield event_index, f"The tool name {format_name(tool)} is invalid."
    for exchange in context.get_exchanges("tools/list"):
        tools = coerce_to_dict_list(exchange.result.get("tools"))
        for name, tool_count in Counter(map(format_name, tools)).items():
            if tool_count > 1:
                yield exchange.response_index, f"{tool_count} tools have the name {name}."


@register_rule(
    "tool-order",
    modern_section="server/tools#capabilities",
    severity="warning",
    why="A change of order invalidates client caches and the prompt caches of models.",
    fix="List the tools in a deterministic order.",
)
def check_tool_order_is_stable(context: LintContext) -> Iterator[Violation]:
    """Consecutive lists of the same tools should have the same order."""
    previous_names: list[str] = []
    for exchange in context.get_exchanges("tools/list"):
        tools = coerce_to_dict_list(exchange.result.get("tools"))
        names = [repr(tool.get("name")) for tool in tools]
        if names != previous_names and sorted(names) == sorted(previous_names):
            yield exchange.response_index, "The same tools were listed in a different order."
        previous_names = names


@register_rule(
    "tool-description",
    section="server/tools#tool",
    severity="warning",
    why="This rule is advisory: a model selects a tool by its description.",
    fix="Describe what the tool does and when to use it. The Python SDK uses the docstring.",
)
def check_tool_has_description(context: LintContext) -> Iterator[Violation]:
    """Each tool should have a description."""
    for event_index, tool in get_listed_tools(context):
        description = str(tool.get("description") or "").strip()
        if not description and not _is_decorator_wrapper(tool):
            yield event_index, f"{format_name(tool)} has no description."


@register_rule(
    "parameter-description",
    section="server/tools#tool",
    severity="warning",
    why="This rule is advisory: without a description, a model has only the parameter's name.",
    fix="Describe each parameter. In the Python SDK, use Annotated[..., Field(description=...)].",
)
def check_parameters_have_descriptions(context: LintContext) -> Iterator[Violation]:
    """Each parameter of a tool should have a description."""
    for event_index, tool in get_listed_tools(context):
        input_schema = coerce_to_dict(tool.get("inputSchema"))
        undescribed_names = []
        for name, schema in get_parameter_schemas(tool).items():
            if not has_description(schema, input_schema):
                undescribed_names.append(name)
        if undescribed_names and not _is_decorator_wrapper(tool):
            names = abbreviate_prose(", ".join(undescribed_names), MAX_NAME_LIST_CHARACTERS)
            yield event_index, f"{format_name(tool)} does not describe {names}."


@register_rule(
    "wrapper-signature",
    section="server/tools#tool",
    severity="warning",
    why=(
        "The SDK builds a tool from its function's name, docstring and signature. A decorator "
        "without functools.wraps replaces all three with those of its inner function."
    ),
    fix=(
        "Put @functools.wraps(function) on the decorator's inner function. If there is no "
        "decorator, replace *args and **kwargs with named parameters."
    ),
)
def check_tool_is_not_wrapper(context: LintContext) -> Iterator[Violation]:
    """A tool should not have the signature of a decorator's inner function."""
    for event_index, tool in get_listed_tools(context):
        if _is_decorator_wrapper(tool):
            parameter_names = ", ".join(get_parameter_schemas(tool))
            signature = format_truncated_repr(f"{tool.get('name')}({parameter_names})")
            yield event_index, f"The tool {signature} resembles a decorator's inner function."
