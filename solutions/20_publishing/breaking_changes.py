"""Find the changes between two tool lists that break an existing client."""


def get_properties(tool, schema_key):
    return tool.get(schema_key, {}).get("properties", {})


def compare_tools(old_tool, new_tool):
    """Yield the kind and the property name of each breaking change in one tool."""
    new_parameters = get_properties(new_tool, "inputSchema")
    for name, old_parameter in get_properties(old_tool, "inputSchema").items():
        if name not in new_parameters:
            yield "parameter-removed", name
            continue
        old_type, new_type = old_parameter["type"], new_parameters[name]["type"]
        if old_type != new_type and (old_type, new_type) != ("integer", "number"):
            yield "type-changed", name
    for name in new_tool["inputSchema"].get("required", []):
        if name not in old_tool["inputSchema"].get("required", []):
            yield "parameter-required", name
    for name in get_properties(old_tool, "outputSchema"):
        if name not in get_properties(new_tool, "outputSchema"):
            yield "output-removed", name


def find_breaking_changes(old_tools, new_tools):
    new_tools_by_name = {tool["name"]: tool for tool in new_tools}
    changes = set()
    for old_tool in old_tools:
        tool_name = old_tool["name"]
        if tool_name not in new_tools_by_name:
            changes.add(("tool-removed", tool_name, ""))
            continue
        for kind, property_name in compare_tools(old_tool, new_tools_by_name[tool_name]):
            changes.add((kind, tool_name, property_name))
    return changes
