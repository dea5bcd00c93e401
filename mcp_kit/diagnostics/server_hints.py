"""Error hint rules for a server's decorators, type annotations, event loop and HTTP app."""

import re

from mcp_kit.diagnostics.hint_rule import ErrorDetails, HintContext, HintRule

_REGISTRATION_FRAME_PATTERN = r"/mcp/server/mcpserver/server\.py:(decorator|add_tool)"
_CREATE_INSTANCE_HINT = (
    'The decorator belongs to a server instance. Create one first, `server = MCPServer("name")`, '
    "and write `@server.$name(...)`."
)
_DECORATOR_PATTERN = r"(?P<name>tool|resource|prompt)"
_NESTED_LOOP_PATTERN = (
    r"^(asyncio\.run\(\) cannot be called from a running|This event loop is already running"
    r"|Cannot run the event loop while another loop|Already running asyncio in this thread)"
)


def _get_server_run_hint(match: re.Match[str], details: ErrorDetails, context: HintContext) -> str:
    if re.search(r"\banyio\.run\(", details.source_line):
        return ""
    if context is HintContext.NOTEBOOK and details.is_import_time:
        return (
            "The file calls `run()` inside this notebook's event loop. To import the file, put "
            'that call under `if __name__ == "__main__":`. To launch it, use '
            '`kit.connect("FILE.py")`.'
        )
    if context is HintContext.NOTEBOOK:
        return (
            "`server.run()` belongs at the end of a server file, where it waits for a client on "
            "stdin. In a notebook, omit it and connect to the object: `kit.connect(server)`."
        )
    return (
        "`server.run()` starts an event loop, and one is already running. Call it outside any "
        "`async def`, or write `await server.run_stdio_async()` "
        "(for HTTP, `await server.run_streamable_http_async()`)."
    )


DECORATOR_RULES = (
    HintRule(
        "TypeError",
        r"^The @(?P<name>tool|prompt) decorator was used incorrectly",
        "The decorator needs its parentheses: `@server.$name()`.",
    ),
    HintRule(
        "TypeError",
        rf"^MCPServer\.{_DECORATOR_PATTERN}\(\) missing 1 required positional argument: 'self'",
        _CREATE_INSTANCE_HINT,
    ),
    HintRule(
        "TypeError",
        r"^The @resource decorator was used incorrectly|^MCPServer\.resource\(\) missing",
        'A resource needs a URI: `@server.resource("notes://index")`.',
    ),
    HintRule(
        "AttributeError",
        rf"^module 'mcp(\.server)?' has no attribute '{_DECORATOR_PATTERN}'",
        _CREATE_INSTANCE_HINT,
    ),
    HintRule(
        "NameError",
        r"^name '(?P<name>mcp|server|app)' is not defined",
        'The decorator needs a server named `$name`. Above it, write `$name = MCPServer("name")`.',
        notebook_hint="The decorator needs a server named `$name`. Run the cell that creates it, "
        'or write `$name = MCPServer("name")` first.',
        source_line=r"^@\w+\.(tool|resource|prompt)\b",
    ),
    HintRule(
        "AttributeError",
        rf"^'MCPServer' object has no attribute '{_DECORATOR_PATTERN}s'",
        "The decorator's name is singular: `@server.$name(...)`.",
        source_line=r"^@",
    ),
    HintRule(
        "AttributeError",
        rf"^'Server' object has no attribute '{_DECORATOR_PATTERN}'",
        "The low-level Server has no `$name` decorator. Use `from mcp.server import MCPServer`.",
        source_line=r"^@",
    ),
    HintRule(
        "TypeError",
        r"^'coroutine' object is not callable|^MCPServer\.\w+\(\) missing",
        "This decorator is from the low-level Server of version 1 of the SDK. MCPServer lists and "
        "dispatches automatically: decorate each function with `@server.tool()`, "
        "`@server.resource(uri)` or `@server.prompt()`.",
        source_line=r"^@\w+\.(list_\w+|call_tool|read_resource|get_prompt)\(",
    ),
    HintRule(
        "ValueError",
        r"^Mismatch between URI parameters",
        "Each `{variable}` in the URI template needs a function parameter of the same name, and "
        "each parameter needs a variable.",
    ),
    HintRule(
        "PydanticSchemaGenerationError|PydanticInvalidForJsonSchema",
        "",
        "The SDK builds a JSON Schema from the function's annotations, and this class has none. "
        "Make it a `@dataclass` or a pydantic `BaseModel`, or annotate with built-in types such as "
        "`str` and `dict`.",
        frame=_REGISTRATION_FRAME_PATTERN,
    ),
    HintRule(
        "InvalidSignature",
        r"is not serializable for structured output",
        "Make the return type a `@dataclass` or a pydantic `BaseModel`, or return text with "
        "`structured_output=False`.",
    ),
    HintRule(
        "InvalidSignature",
        r"^Unable to evaluate type annotations",
        "An annotation names a type that is not defined when the decorator runs. Import or define "
        "that type at the top level, above the function.",
    ),
    HintRule(
        "RuntimeError",
        r"Invalid structured content.*None is not of type 'number'",
        "The tool probably returned infinity or NaN. JSON has neither, so the SDK sent null.",
    ),
)

EVENT_LOOP_RULES = (
    HintRule("RuntimeError", r"^Already running asyncio in this thread", _get_server_run_hint),
    HintRule(
        "RuntimeError",
        _NESTED_LOOP_PATTERN,
        "`uvicorn.run()` starts an event loop, and one is already running. Call it outside any "
        "`async def`, or write `await uvicorn.Server(uvicorn.Config(app)).serve()`.",
        notebook_hint="`uvicorn.run()` starts an event loop, and a notebook already runs one. "
        "Write `served = kit.serve(app)`, which serves the app at `served.url`.",
        frame=r"/uvicorn/(main|server)\.py:run$",
    ),
    HintRule(
        "RuntimeError",
        _NESTED_LOOP_PATTERN,
        "This line starts an event loop, and one is already running. Inside an `async def` "
        "function, write `await function()` in place of `asyncio.run(function())`.",
        notebook_hint="A notebook already runs an event loop. Write `await main()` in place of "
        "`asyncio.run(main())`.",
    ),
    HintRule(
        "SyntaxError",
        r"^'(await|async with|async for)' outside (async )?function",
        "In a file, `await` and `async with` work only inside an `async def` function. Declare the "
        "function with `async def`, and start top-level code with `asyncio.run(main())`.",
    ),
    HintRule(
        "RuntimeWarning",
        r"coroutine '(?P<name>[\w.]+)' was never awaited",
        "`$name` is an async function, so calling it runs nothing. Use `await` inside an "
        "`async def` function, and `asyncio.run(...)` at the top level of a file.",
    ),
    HintRule(
        "AttributeError|TypeError",
        r"'coroutine' object (has no attribute|is not)|type '?coroutine'? (is not|has no)",
        "An `await` is probably missing. Without it, calling an async function returns a "
        "coroutine, and not the result.",
    ),
    HintRule(
        "TypeError",
        r"^Server\.run\(\) missing 3 required positional arguments: 'read_stream'",
        "The low-level Server runs on streams. Inside `async with stdio_server() as streams:`, "
        "write `await server.run(*streams, server.create_initialization_options())`.",
        notebook_hint="In a notebook, omit `server.run()` and connect to the object: "
        "`kit.connect(server)`.",
    ),
)

HTTP_APP_RULES = (
    HintRule(
        "ValueError",
        r"^Unknown transport: ",
        'The transport is "stdio" or "streamable-http": `server.run("streamable-http")`.',
        notebook_hint='The transport is "stdio" or "streamable-http". In a notebook, use '
        "`kit.connect(server)`, or `kit.serve(server)` for HTTP.",
        frame=r"/mcp/server/mcpserver/server\.py:run$",
    ),
    HintRule(
        "RuntimeError",
        r"^Task group is not initialized",
        "The lifespan of a mounted app does not run. Create the outer app with "
        "`lifespan=lambda app: server.session_manager.run()`.",
    ),
    HintRule(
        "RuntimeError",
        r"^StreamableHTTPSessionManager \.run\(\) can only be called once",
        "An app from `server.streamable_http_app()` can start only once. Call that method again "
        "for each start.",
    ),
)
