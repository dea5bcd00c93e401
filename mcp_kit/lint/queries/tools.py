"""The tool definitions in a connection, and the definition that applies to each call."""

import json

from mcp_kit.lint.context import Exchange, LintContext, cache_per_context
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list
from mcp_kit.protocol.schemas import normalize_schema


@cache_per_context
def get_listed_tools(context: LintContext) -> list[tuple[int, JsonObject]]:
    """Return the distinct tool definitions in all `tools/list` results.

    Args:
        context: The events of one connection.

    Returns:
        The event index of the first result that contains each definition, and the definition.
    """
    tools_by_json: dict[str, tuple[int, JsonObject]] = {}
    for exchange in context.get_exchanges("tools/list"):
        for tool in coerce_to_dict_list(exchange.result.get("tools")):
            tools_by_json.setdefault(json.dumps(tool), (exchange.response_index, tool))
    return list(tools_by_json.values())


@cache_per_context
def get_tool_calls(context: LintContext) -> list[tuple[Exchange, JsonObject]]:
    """Pair each `tools/call` exchange with the definition of its tool.

    The definition is the most recently listed one, or else the one in the next `tools/list` result.
    A `list_changed` notification invalidates all definitions.

    Args:
        context: The events of one connection.

    Returns:
        Each call whose definition is known, and that definition.
    """
    calls_by_index = {call.request_index: call for call in context.get_exchanges("tools/call")}
    tools_by_name: dict[str, JsonObject] = {}
    unresolved_calls: list[Exchange] = []
    resolved_calls = []
    for event_index, message in context.iter_messages():
        if event_index in calls_by_index:
            tool = tools_by_name.get(repr(message.params.get("name")))
            if tool:
                resolved_calls.append((calls_by_index[event_index], tool))
            else:
                unresolved_calls.append(calls_by_index[event_index])
        elif message.method == "notifications/tools/list_changed":
            tools_by_name.clear()
            unresolved_calls.clear()
        elif message.is_reply and context.get_method(event_index) == "tools/list":
            for tool in coerce_to_dict_list(message.result.get("tools")):
                tools_by_name[repr(tool.get("name"))] = tool
            for call in unresolved_calls:
                name = repr(call.request.params.get("name"))
                if name in tools_by_name:
                    resolved_calls.append((call, tools_by_name[name]))
            unresolved_calls.clear()
    return resolved_calls


def get_parameter_schemas(tool: JsonObject) -> JsonObject:
    """Return the `properties` of a tool's input schema, after resolving a `$ref` at its root.

    Args:
        tool: The tool definition.

    Returns:
        The schema of each parameter, by name.
    """
    input_schema = coerce_to_dict(tool.get("inputSchema"))
    normalized_schema, _ = normalize_schema(input_schema, input_schema)
    return coerce_to_dict(normalized_schema.get("properties"))
