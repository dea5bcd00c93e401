"""Error hint rules for mistakes with `Client`, `ClientSession` and their transports."""

from mcp_kit.diagnostics.hint_rule import HintRule

_PERSISTENT_CONNECTION_HINT = (
    " For a connection that persists across cells, use `kit.connect(...)`."
)
_ENTER_CLIENT_HINT = "A Client is connected only inside `async with Client(...) as client:`."
_NEW_CLIENT_HINT = (
    "A Client connects only once. Create a new one for each `async with Client(...)`."
)
_CLOSE_ORDER_HINT = (
    "Clients must be closed in the reverse of the order in which they were opened. Enter them all "
    "on one `AsyncExitStack`, which does that."
)
_STDIO_FRAME_PATTERN = r"/mcp/client/stdio\.py:stdio_client$"
_PARAMETERS_EXAMPLE = '`StdioServerParameters(command=sys.executable, args=["server.py"])`'
_CONTEXT_MANAGER_ERROR_PATTERN = (
    r"does not support the context manager|can't be (used in 'await'|awaited)"
)
_HTTP_ENDPOINT_HINT = (
    "Check that the URL is the server's Streamable HTTP endpoint, which usually ends in /mcp, and "
    "read the server's log."
)

SESSION_RULES = (
    HintRule(
        "RuntimeError",
        r"^JSONRPCDispatcher\.\w+ called before run\(\)",
        "The session was not entered, so nothing reads the server's replies. Write "
        "`async with ClientSession(read, write) as session:` and make the calls inside that block.",
    ),
    HintRule(
        "MCPError",
        r"^Received request before initialization was complete",
        "A ClientSession does not initialize automatically. Call `await session.initialize()` "
        "before any other request, or use `Client`, which does.",
    ),
    HintRule(
        "ValueError",
        r"^read_stream and write_stream are required",
        "ClientSession takes the two streams of a transport: `ClientSession(read, write)`. "
        "To connect to a server object, launch parameters or a URL, use `Client(...)`.",
    ),
    HintRule(
        "ConnectionClosedError",
        r"^Connection closed$",
        "Either the session's `async with` block has ended, or the server has exited. Make every "
        "call inside that block, and read the server's stderr.",
        notebook_hint="Either the session's `async with` block has ended, or the server has "
        "exited. `kit.connect(...)` stays open across cells, and reports why a server exits.",
    ),
    HintRule(
        "RuntimeError",
        r"^Client must be used within an async context manager",
        _ENTER_CLIENT_HINT,
        notebook_hint=_ENTER_CLIENT_HINT + _PERSISTENT_CONNECTION_HINT,
    ),
    HintRule(
        "RuntimeError",
        r"^Client is already entered",
        _NEW_CLIENT_HINT,
        notebook_hint=_NEW_CLIENT_HINT + _PERSISTENT_CONNECTION_HINT,
    ),
    HintRule(
        "AttributeError",
        r"^'(Client|Connection)' object has no attribute 'initialize'",
        "Only a ClientSession needs `initialize()`. This client has negotiated already, so remove "
        "the call.",
    ),
    HintRule(
        "TypeError",
        rf"^(object )?'?(?P<name>Client|ClientSession)\b.*({_CONTEXT_MANAGER_ERROR_PATTERN})",
        "$name is an asynchronous context manager. Write `async with $name(...) as client:`.",
    ),
    HintRule(
        "TypeError",
        r"_AsyncGeneratorContextManager",
        "A transport is an asynchronous context manager. Write "
        "`async with stdio_client(parameters) as (read, write):`, and likewise for HTTP.",
        source_line=r"\b(stdio|sse|streamable_http)_client\(",
    ),
    HintRule(
        "TypeError",
        r"^'(mcp_kit[\w.]*)?Connection' object does not support the asynchronous context"
        r"|^object Connection can't be used in 'await'|^'Connection' object can't be awaited",
        "`kit.connect` is synchronous. Remove `async` and `await`: "
        "`with kit.connect(...) as connection:`.",
        source_line=r"\bkit\.connect\(",
    ),
    HintRule(
        "TypeError",
        r"^(object )?'?(List\w+|CallTool|ReadResource|GetPrompt)Result\b.*can't be (used in 'await'"
        r"|awaited)",
        "This is already the result. Remove the `await`: the methods of `kit.connect(...)` are "
        "synchronous.",
    ),
    HintRule(
        "RuntimeError",
        r"^Attempted to exit a cancel scope that isn't the current",
        _CLOSE_ORDER_HINT,
        notebook_hint=_CLOSE_ORDER_HINT
        + " Connections from `kit.connect(...)` close in any order.",
        frame=r"/mcp/(client|shared)/",
    ),
    HintRule(
        "RuntimeError",
        r"^Attempted to exit cancel scope in a different task",
        "The task that opens a client must also close it. Keep the whole `async with Client(...)` "
        "block in one task.",
        notebook_hint="`async with Client(...)` must begin and end in one cell, and in one task."
        + _PERSISTENT_CONNECTION_HINT,
    ),
)

TRANSPORT_RULES = (
    HintRule(
        "UnsupportedOperation|AttributeError",
        r"\bfileno\b",
        "`errlog` becomes the server's stderr, so it needs a file descriptor. Pass an open file: "
        '`errlog=open("server.log", "w")`.',
        notebook_hint="`errlog` becomes the server's stderr, so it needs a file descriptor. "
        "Omit `errlog`, or use `kit.connect(parameters)` and read its `trace.stderr`.",
        frame=_STDIO_FRAME_PATTERN,
    ),
    HintRule(
        "AttributeError",
        r"object has no attribute 'command'",
        f"`stdio_client` takes {_PARAMETERS_EXAMPLE}.",
        frame=_STDIO_FRAME_PATTERN,
    ),
    HintRule(
        "FileNotFoundError",
        "",
        "The program or its `cwd` does not exist. `command` is the program alone, and its "
        f"arguments go in `args`: {_PARAMETERS_EXAMPLE}.",
        frame=r"/mcp/client/stdio\.py:_create_platform_compatible_process$",
    ),
    HintRule(
        "ValidationError",
        r"^1 validation error for StdioServerParameters\W+args\W+Input should be a valid list",
        f"`args` is a list with one string for each argument: {_PARAMETERS_EXAMPLE}.",
    ),
    HintRule(
        "UnsupportedProtocol",
        "",
        "`Client` treats a string as a URL, which must start with http:// or https://. To launch "
        f"a file, pass {_PARAMETERS_EXAMPLE}.",
        frame=r"/mcp/client/",
    ),
    HintRule(
        "ConnectError",
        "",
        "The client could not connect to that URL. Start the server first, and check the scheme, "
        "the host and the port.",
        frame=r"/mcp/client/",
    ),
    HintRule(
        "MCPError",
        r"^(Server returned an error response|Not Found|Unexpected content type: .*)$",
        f"The HTTP response was not an MCP message. {_HTTP_ENDPOINT_HINT}",
        notebook_hint="The HTTP response was not an MCP message, and the SDK does not report its "
        "status. `kit.connect(url)` reports the status and its cause.",
    ),
)

REQUEST_RULES = (
    HintRule(
        "TypeError",
        r"^Client(Session)?\.(?P<name>call_tool|get_prompt)\(\) got an unexpected keyword",
        'Pass the arguments in one dict: `$name("name", {"a": "value"})`.',
    ),
    HintRule(
        "ValidationError",
        r"for CallToolRequestParams\W+arguments\W+Input should be a valid dictionary",
        "The arguments must be a dict. A model's API returns them as JSON text, so pass "
        "`json.loads(arguments)`.",
    ),
    HintRule(
        "ValidationError",
        r"for GetPromptRequestParams\W+arguments\.\w+\W+Input should be a valid string",
        "Every argument of a prompt is a string. Pass `str(value)`.",
    ),
    HintRule(
        "TypeError",
        r"'ListToolsResult' (object is not subscriptable|has no len)",
        "`list_tools()` returns a result object. The list is its `.tools` attribute.",
    ),
    HintRule(
        "AttributeError",
        r"^'tuple' object has no attribute '(name|description|input_schema)'",
        "Iterating over the result of `list_tools()` yields its fields. Iterate over its `.tools` "
        "attribute.",
        source_line=r" in (await )?[\w.()]+\.list_tools\(\)(?!\)?\.)",
    ),
    HintRule(
        "AttributeError",
        r"^'CallToolResult' object has no attribute '(text|data|result|output)'",
        "A tool's text is in `result.content[0].text`, and its structured value is in "
        "`result.structured_content`.",
    ),
    HintRule(
        r"\w*Error",
        r"no back-channel for server-initiated",
        "Since 2026-07-28 a server cannot send requests, so `ctx.elicit()` works only with "
        'mode="legacy". In both eras, add a parameter `Annotated[Answer, Resolve(resolver)]` '
        'to the tool, where `resolver` returns `Elicit("Your question", Answer)`.',
    ),
    HintRule(
        r"\w*Error",
        r"did not declare the \w+ elicitation capability|Elicitation not supported",
        "The tool requests user input, and this client does not support elicitation. Connect with "
        "`elicitation_callback=`, an async function of (context, params) that returns an "
        "ElicitResult.",
    ),
)
