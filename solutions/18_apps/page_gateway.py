"""A host's checks on a request from an App's page."""


def create_error(request, code, message):
    return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": code, "message": message}}


def is_visible_to_page(tool):
    visibility = tool.get("_meta", {}).get("ui", {}).get("visibility")
    return visibility is None or "app" in visibility


def handle_page_request(request, tools, approve, call_tool):
    if request["method"] != "tools/call":
        return create_error(request, -32601, "This host implements only tools/call.")
    name = request["params"]["name"]
    arguments = request["params"].get("arguments", {})
    if not any(tool["name"] == name and is_visible_to_page(tool) for tool in tools):
        return create_error(request, -32602, "The page may not call this tool.")
    if not approve(name, arguments):
        return create_error(request, -32000, "The call was not approved.")
    return {"jsonrpc": "2.0", "id": request["id"], "result": call_tool(name, arguments)}
