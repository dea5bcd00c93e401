"""Error hint rules for code that was written for version 1 of the SDK."""

import re

import mcp_types

from mcp_kit.diagnostics.hint_rule import ErrorDetails, HintContext, HintRule

_SDK1_PREFIX = "This is code for version 1 of the SDK. "
_HANDLER_NAME_PATTERN = (
    "list_tools|call_tool|list_resources|list_resource_templates|read_resource|list_prompts"
    "|get_prompt|subscribe_resource|unsubscribe_resource|set_logging_level|completion"
)
_HTTP_SETTING_PATTERN = (
    "host|port|json_response|stateless_http|streamable_http_path|event_store|transport_security"
)
_HTTP_SETTING_HINT = (
    _SDK1_PREFIX
    + '`$name` now belongs to the transport: `server.run("streamable-http", $name=...)`.'
)
_HTTP_SETTING_NOTEBOOK_HINT = (
    _SDK1_PREFIX + "`$name` now belongs to the transport, so remove it here. In a notebook, "
    "`kit.serve(server)` serves HTTP on a free port and takes the options of `streamable_http_app`."
)
_PYTHON_VERSION_PIN_FIX = 'With uvx: `["uvx", "--with", "mcp<2", PACKAGE]`.'
_VERSION_PIN_FIXES = {
    HintContext.CONFIG_FILE: 'With uvx, start "args" with "--with", "mcp<2".',
    HintContext.COMMAND_LINE: 'With uvx, write `uvx --with "mcp<2" PACKAGE`.',
}


def get_installed_package_hint(details: ErrorDetails, context: HintContext) -> str:
    """Return the error hint for version 1 code that the user cannot edit.

    Args:
        details: An error that one of `SDK1_RULES` matched.
        context: Where the server's launch settings are written.

    Returns:
        How to pin the SDK, or "" when the failing code is not in an installed package.
    """
    for frame in reversed(details.frames):
        package = re.search(r"(?:site|dist)-packages/(\w+)", frame)
        if package and package[1] not in ("mcp", "mcp_types", "mcp_kit", "pydantic"):
            fix = _VERSION_PIN_FIXES.get(context, _PYTHON_VERSION_PIN_FIX)
            return (
                f"The installed package {package[1]} was written for version 1 of the SDK. Upgrade "
                f"it, or run it in an environment of its own with `mcp<2`. {fix}"
            )
        if not package and not re.search(r"^<frozen|/contextlib\.py:", frame):
            break
    return ""


def _get_field_name_hint(match: re.Match[str], details: ErrorDetails, context: HintContext) -> str:
    model = getattr(mcp_types, match["model"], None)
    for name, field in getattr(model, "model_fields", {}).items():
        if field.alias == match["alias"] and field.alias != name:
            return f"In Python this field is `{name}`. Only the JSON key is `{field.alias}`."
    return ""


def _get_fastmcp_hint(match: re.Match[str], details: ErrorDetails, context: HintContext) -> str:
    import_match = re.search(r"fastmcp([\w.]*) import (?!FastMCP$)(\w[\w, ]*)", details.source_line)
    if import_match:
        statement = f"from mcp.server.mcpserver{import_match[1]} import {import_match[2].strip()}"
        statement = statement.replace("FastMCP", "MCPServer")
        return f"{_SDK1_PREFIX}Write `{statement}`. The class FastMCP is now MCPServer."
    return (
        f"{_SDK1_PREFIX}Write `from mcp.server import MCPServer`, and use MCPServer in place of "
        "FastMCP."
    )


SDK1_RULES = (
    HintRule(
        "ModuleNotFoundError|ImportError",
        r"No module named 'mcp\.server\.fastmcp|cannot import name 'FastMCP' from 'mcp\b",
        _get_fastmcp_hint,
    ),
    HintRule(
        "ImportError|AttributeError",
        r"'McpError' from 'mcp\b|module 'mcp[\w.]*' has no attribute 'McpError'",
        "The class is now named MCPError: `from mcp import MCPError`.",
    ),
    HintRule(
        "TypeError",
        r"^MCPError\.__init__\(\) missing 1 required positional argument: 'message'",
        "MCPError takes a code and a message, and no longer an ErrorData: "
        '`MCPError(-32602, "The reason")`.',
    ),
    HintRule(
        "ImportError",
        r"cannot import name 'streamablehttp_client'",
        "It is now `streamable_http_client`, which yields two streams, or `Client(url)`.",
    ),
    HintRule(
        "ValueError",
        r"^not enough values to unpack \(expected 3, got 2\)",
        _SDK1_PREFIX + "`streamable_http_client` now yields two streams: `as (read, write)`.",
        source_line=r"streamable_?http_client\(",
    ),
    HintRule(
        "TypeError",
        r"^streamable_http_client\(\) got an unexpected keyword argument "
        r"'(?P<name>headers|timeout|auth)'",
        _SDK1_PREFIX + "Set it on the HTTP client: `http_client=httpx2.AsyncClient($name=...)`.",
    ),
    HintRule(
        "ImportError",
        r"cannot import name 'create_connected_server_and_client_session'",
        _SDK1_PREFIX + "Connect to a server object with `async with Client(server) as client:`.",
    ),
    HintRule(
        "ModuleNotFoundError",
        r"No module named 'mcp\.(client|server)\.websocket'",
        _SDK1_PREFIX + "The WebSocket transport was removed. Use Streamable HTTP: `Client(url)`.",
    ),
    HintRule(
        "ModuleNotFoundError",
        r"No module named 'httpx'$",
        "Version 2 of the SDK installs `httpx2` in place of `httpx`. Write "
        "`import httpx2 as httpx`, or install `httpx`.",
    ),
    HintRule(
        "AttributeError",
        rf"^'Server' object has no attribute '(?P<name>{_HANDLER_NAME_PATTERN})'",
        _SDK1_PREFIX + "The low-level Server has no decorators now. Pass the handler to its "
        'constructor, `Server("name", on_$name=handler)`. A handler is '
        "`async def handler(context, params)` and returns a whole result object.",
    ),
    HintRule(
        "AttributeError",
        r"^'Server' object has no attribute 'request_context'",
        _SDK1_PREFIX + "The request context is now the first argument of each handler: "
        "`async def handler(context, params)`.",
    ),
    HintRule(
        "AttributeError",
        r"^'MCPServer' object has no attribute 'get_context'",
        _SDK1_PREFIX + "Add the parameter `ctx: Context` to the function, with "
        "`from mcp.server.mcpserver import Context`.",
    ),
    HintRule(
        "TypeError",
        r"^MCPServer\.__init__\(\) got an unexpected keyword argument "
        rf"'(?P<name>{_HTTP_SETTING_PATTERN})'",
        _HTTP_SETTING_HINT,
        notebook_hint=_HTTP_SETTING_NOTEBOOK_HINT,
    ),
    HintRule(
        "ValueError",
        rf'^"Settings" object has no field "(?P<name>{_HTTP_SETTING_PATTERN})"',
        _HTTP_SETTING_HINT,
        notebook_hint=_HTTP_SETTING_NOTEBOOK_HINT,
        source_line=r"\.settings\.",
    ),
    HintRule(
        "AttributeError",
        r"^'ClientSession' object has no attribute 'get_server_capabilities'",
        _SDK1_PREFIX + "Read the property `session.server_capabilities`.",
    ),
    HintRule(
        "TypeError",
        r"^ClientSession\.list_\w+\(\) got an unexpected keyword argument 'cursor'",
        _SDK1_PREFIX + "Write `params=PaginatedRequestParams(cursor=cursor)`, with "
        "`from mcp.types import PaginatedRequestParams`.",
    ),
    HintRule(
        "TypeError",
        r"'datetime\.timedelta'",
        _SDK1_PREFIX + "A timeout is now a number of seconds: `read_timeout_seconds=30`.",
        frame=r"/mcp/shared/_request_clock\.py:",
    ),
    HintRule(
        "ValidationError",
        r"^1 validation error for \w*Resource\w*\W+uri\W+Input should be a valid string",
        "A resource URI is a `str` since version 2 of the SDK, and not an AnyUrl. Pass `str(uri)`.",
    ),
    HintRule(
        "AttributeError",
        r"'(?P<model>\w+)' object has no attribute '(?P<alias>\w+)'",
        _get_field_name_hint,
    ),
)
