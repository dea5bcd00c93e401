"""Common mistakes, each with the fix that its error hint proposes.

In `code`, `«mistake¦fix»` marks the text that the fix changes. The first marker is on the line that the
report must quote, unless `source_line` is set.
"""

import re
from dataclasses import dataclass

PRELUDE = """\
import asyncio, contextlib, dataclasses, datetime, io, json, sys
import anyio, httpx2, pydantic, uvicorn
import mcp_kit as kit
from mcp import Client, ClientSession, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Context
server = MCPServer("demo", log_level="WARNING")
@server.tool()
def add_numbers(left: int, right: int) -> int:
    return left + right
@server.prompt()
def format_age(age: int) -> str:
    return str(age)
@server.resource("notes://index")
def read_index() -> str:
    return "index"
parameters = StdioServerParameters(command=sys.executable, args=["-c", ""])
async def list_no_tools(context, params):
    return types.ListToolsResult(tools=[])
"""
_EDIT_MARKER = re.compile(r"«(.*?)¦(.*?)»", re.DOTALL)
_SESSION_PREFIX = "async with kit.tap(server) as streams, ClientSession(*streams) as session:\n    "
_CLIENT_PREFIX = "async with Client(kit.tap(server)) as client:\n    "
_SERVE_PREFIX = "served = kit.serve(server)\n"


@dataclass(frozen=True)
class HintCase:
    code: str
    expected_hint: str
    source_line: str = ""

    @property
    def invalid_code(self):
        return _EDIT_MARKER.sub(r"\1", self.code)

    @property
    def fixed_code(self):
        return _EDIT_MARKER.sub(r"\2", self.code)

    @property
    def expected_line(self):
        line_index = self.code[: self.code.index("«")].count("\n")
        return self.source_line or self.invalid_code.splitlines()[line_index].strip()


CLIENT_MISTAKES = {
    "session_not_entered": HintCase(
        "async with kit.tap(server) as (read, write):\n"
        "    «await ClientSession(read, write).initialize()¦"
        "async with ClientSession(read, write) as session: await session.initialize()»",
        "`async with ClientSession(read, write) as session:`",
    ),
    "session_not_initialized": HintCase(
        _SESSION_PREFIX + "«¦await session.initialize(); »await session.list_tools()",
        "`await session.initialize()`",
    ),
    "session_used_after_block": HintCase(
        _SESSION_PREFIX + "await session.initialize()\n«¦    »await session.list_tools()",
        "`async with` block has ended",
    ),
    "session_without_streams": HintCase(
        "async with «ClientSession¦Client»(server): pass", "use `Client(...)`"
    ),
    "client_not_entered": HintCase(
        "«await Client(server).list_tools()¦async with Client(server) as client: await client.list_tools()»",
        "`async with Client(...) as client:`",
    ),
    "client_entered_twice": HintCase(
        "client = Client(server)\nasync with client: pass\n"
        "async with «client¦Client(server)»: pass",
        "Create a new one",
    ),
    "client_initialized": HintCase(
        _CLIENT_PREFIX + "«await client.initialize()¦pass»", "remove the call"
    ),
    "client_in_synchronous_with": HintCase(
        "«¦async »with Client(server): pass", "`async with Client("
    ),
    "client_awaited": HintCase(
        "«await Client(server)¦async with Client(server): pass»", "`async with Client("
    ),
    "transport_awaited": HintCase(
        "«await stdio_client(parameters)¦async with stdio_client(parameters): pass»",
        "`async with stdio_client(parameters)",
    ),
    "connection_in_async_with": HintCase(
        "«async ¦»with kit.connect(server): pass", "`kit.connect` is synchronous"
    ),
    "connection_result_awaited": HintCase(
        "«await ¦»kit.connect(server).list_tools()", "Remove the `await`"
    ),
    "clients_closed_in_open_order": HintCase(
        "first_stack = contextlib.AsyncExitStack()\nsecond_stack = contextlib.AsyncExitStack()\n"
        "await first_stack.enter_async_context(Client(kit.tap(server)))\n"
        "await «second_stack¦first_stack».enter_async_context(Client(kit.tap(server)))\n"
        "await first_stack.aclose()",
        "on one `AsyncExitStack`",
        source_line="await first_stack.aclose()",
    ),
    "errlog_without_fileno": HintCase(
        'async with stdio_client(parameters, errlog=«io.StringIO()¦open("server.log", "w")»): pass',
        "needs a file descriptor",
    ),
    "stdio_client_with_path": HintCase(
        "async with stdio_client(«'server.py'¦parameters»): pass", "takes `StdioServerParameters("
    ),
    "command_with_arguments": HintCase(
        "parameters = StdioServerParameters(command=sys.executable«+' -V'¦, args=['-c', '']»)\n"
        "async with stdio_client(parameters): pass",
        "arguments go in `args`",
        source_line="async with stdio_client(parameters): pass",
    ),
    "args_as_string": HintCase(
        "StdioServerParameters(command='python', args=«'s.py'¦['s.py']»)", "`args` is a list"
    ),
    "client_with_path": HintCase(
        "async with Client(«'server.py'¦server»): pass", "treats a string as a URL"
    ),
    "client_with_wrong_url": HintCase(
        _SERVE_PREFIX + "async with Client(served.url« + '/other'¦»): pass",
        "was not an MCP message",
    ),
    "arguments_as_keywords": HintCase(
        _CLIENT_PREFIX
        + "await client.call_tool('add_numbers', «left=1, right=2¦{'left': 1, 'right': 2}»)",
        "in one dict",
    ),
    "arguments_as_json_text": HintCase(
        _CLIENT_PREFIX + "await client.call_tool('add_numbers', «'{}'¦json.loads('{}')»)",
        "`json.loads(",
    ),
    "prompt_argument_not_string": HintCase(
        _CLIENT_PREFIX + "await client.get_prompt('format_age', {'age': «7¦str(7)»})",
        "`str(value)`",
    ),
    "tool_list_indexed": HintCase(
        _CLIENT_PREFIX + "(await client.list_tools())«¦.tools»[0]", "`.tools`"
    ),
    "tool_list_iterated": HintCase(
        _CLIENT_PREFIX + "[tool.name for tool in «await client.list_tools()¦"
        "(await client.list_tools()).tools»]",
        "`.tools`",
    ),
    "result_text": HintCase(
        _CLIENT_PREFIX
        + "(await client.call_tool('add_numbers', {'left': 1, 'right': 2}))«¦.content[0]».text",
        "`result.content[0].text`",
    ),
    "await_missing": HintCase(
        _CLIENT_PREFIX + "(«¦await »client.list_tools()).tools", "An `await` is"
    ),
    "three_streams": HintCase(
        _SERVE_PREFIX
        + "async with streamable_http_client(served.url) as (read, write«, _¦»): pass",
        "`as (read, write)`",
    ),
    "transport_headers": HintCase(
        _SERVE_PREFIX + "async with streamable_http_client(served.url, "
        "«headers={}¦http_client=httpx2.AsyncClient(headers={})»): pass",
        "`http_client=httpx2.AsyncClient(headers=...)`",
    ),
    "timeout_as_timedelta": HintCase(
        "async with kit.tap(server) as streams, ClientSession(*streams, "
        "read_timeout_seconds=«datetime.timedelta(seconds=30)¦30») as session:\n"
        "    await session.initialize()",
        "`read_timeout_seconds=30`",
        source_line="await session.initialize()",
    ),
    "cursor_keyword": HintCase(
        _SESSION_PREFIX + "await session.initialize()\n    await session.list_tools("
        "«cursor=None¦params=types.PaginatedRequestParams(cursor=None)»)",
        "`params=PaginatedRequestParams(cursor=cursor)`",
    ),
    "capabilities_getter": HintCase(
        _SESSION_PREFIX + "session.«get_server_capabilities()¦server_capabilities»",
        "`session.server_capabilities`",
    ),
    "uri_as_any_url": HintCase(
        _CLIENT_PREFIX + "await client.read_resource(«¦str»(pydantic.AnyUrl('notes://index')))",
        "`str(uri)`",
    ),
    "camel_case_field": HintCase(
        _CLIENT_PREFIX + "(await client.list_tools()).«nextCursor¦next_cursor»", "`next_cursor`"
    ),
    "asyncio_run_nested": HintCase("«asyncio.run¦await »(asyncio.sleep(0))", "`await "),
    "anyio_run_nested": HintCase("«anyio.run(anyio.sleep, 0)¦await anyio.sleep(0)»", "`await "),
    "run_until_complete_nested": HintCase(
        "«asyncio.get_event_loop().run_until_complete¦await »(asyncio.sleep(0))", "`await "
    ),
}

_FUNCTION_SUFFIX = "\ndef run_example(): ..."
SERVER_MISTAKES = {
    "fastmcp_module": HintCase(
        "from «mcp.server.fastmcp import FastMCP¦mcp.server import MCPServer»",
        "`from mcp.server import MCPServer`",
    ),
    "fastmcp_submodule": HintCase(
        "from mcp.server.«fastmcp¦mcpserver».exceptions import ToolError",
        "`from mcp.server.mcpserver.exceptions import ToolError`",
    ),
    "fastmcp_with_context": HintCase(
        "from mcp.server.«fastmcp import FastMCP¦mcpserver import MCPServer», Context",
        "`from mcp.server.mcpserver import MCPServer, Context`",
    ),
    "server_class_location": HintCase(
        "from mcp«¦.server» import MCPServer", "`from mcp.server import MCPServer`"
    ),
    "context_location": HintCase(
        "from mcp.server«¦.mcpserver» import Context", "`from mcp.server.mcpserver import Context`"
    ),
    "error_class_name": HintCase("from mcp import «McpError¦MCPError»", "import MCPError`"),
    "error_data_argument": HintCase(
        "MCPError(«types.ErrorData(code=1, message='x')¦-32602, 'The reason'»)",
        "a code and a message",
    ),
    "http_client_name": HintCase(
        "from mcp.client.streamable_http import streamable«¦_»http_client",
        "`streamable_http_client`",
    ),
    "memory_session": HintCase(
        "from «mcp.shared.memory import create_connected_server_and_client_session¦"
        "mcp import Client»",
        "`async with Client(server)",
    ),
    "websocket_transport": HintCase(
        "«import mcp.client.websocket¦from mcp import Client»", "WebSocket transport was removed"
    ),
    "misspelled_module": HintCase("import «jsno¦json»", "Check the spelling"),
    "relative_import": HintCase("from «.¦»json import loads", "without the leading dot"),
    "low_level_decorator": HintCase(
        "«@Server('low-level').list_tools()\ndef run_example(): ...¦"
        "kit.connect(Server('low-level', on_list_tools=list_no_tools)).list_tools()»",
        "on_list_tools=handler",
    ),
    "low_level_tool_decorator": HintCase(
        "@«Server¦MCPServer»('low-level').tool()" + _FUNCTION_SUFFIX, "import MCPServer`"
    ),
    "list_decorator_on_mcpserver": HintCase(
        "@server.«list_tools¦tool»()" + _FUNCTION_SUFFIX, "with `@server.tool()`"
    ),
    "call_decorator_on_mcpserver": HintCase(
        "@server.«call_tool¦tool»()" + _FUNCTION_SUFFIX, "with `@server.tool()`"
    ),
    "get_context": HintCase(
        "«server.get_context()¦@server.tool()\ndef run_example(ctx: Context): ...»",
        "`ctx: Context`",
    ),
    "port_in_constructor": HintCase("MCPServer('a'«, port=8000¦»)", "`port` now belongs to"),
    "port_in_settings": HintCase("«server.settings.port = 8000¦»", "`port` now belongs to"),
    "tool_without_parentheses": HintCase(
        "@server.tool«¦()»" + _FUNCTION_SUFFIX, "`@server.tool()`"
    ),
    "resource_without_uri": HintCase(
        "@server.resource(«¦'a://b'»)" + _FUNCTION_SUFFIX, "needs a URI"
    ),
    "decorator_on_class": HintCase(
        "@«MCPServer¦server».tool()" + _FUNCTION_SUFFIX, "server instance"
    ),
    "decorator_on_package": HintCase(
        "import mcp\n@«mcp¦server».tool()" + _FUNCTION_SUFFIX, "server instance"
    ),
    "decorator_on_undefined_name": HintCase(
        "«¦app = MCPServer('name')\n»@app.prompt()" + _FUNCTION_SUFFIX, '`app = MCPServer("name")`'
    ),
    "decorator_in_plural": HintCase("@server.tool«s¦»()" + _FUNCTION_SUFFIX, "`@server.tool(...)`"),
    "template_variable_mismatch": HintCase(
        "@server.resource('a://{«name¦title»}')\ndef run_example(title: str): ...",
        "of the same name",
    ),
    "unannotated_class_returned": HintCase(
        "«¦@dataclasses.dataclass\n»class Table: ...\n"
        "@server.tool()\ndef run_example() -> list[Table]: ...",
        "`@dataclass`",
        source_line="@server.tool()",
    ),
    "unannotated_class_parameter": HintCase(
        "class Table«¦(pydantic.BaseModel)»: ...\n@server.tool()\ndef run_example(table: Table): ...",
        "`BaseModel`",
        source_line="@server.tool()",
    ),
    "unannotated_class_structured": HintCase(
        "class Table: ...\n@server.tool(structured_output=«True¦False»)\n"
        "def run_example() -> Table: ...",
        "`structured_output=False`",
    ),
    "undefined_annotation": HintCase(
        "«¦from decimal import Decimal\n»@server.tool()\ndef run_example(price: 'Decimal'): ...",
        "Import or define",
    ),
}

# The fix for each of these is the line that starts the server.
SCRIPT_ENDING_MISTAKES = {
    "run_inside_coroutine": HintCase(
        "async def main():\n    «server.run()¦await server.run_stdio_async()»\nasyncio.run(main())",
        "`await server.run_stdio_async()`",
    ),
    "top_level_await": HintCase(
        "«await ¦asyncio.run»(server.run_stdio_async())", "`asyncio.run(main())`"
    ),
    "coroutine_never_awaited": HintCase(
        "«¦asyncio.run»(server.run_stdio_async())", "`asyncio.run(...)`"
    ),
    "notebook_magic": HintCase("«%load_ext mcp_kit¦»\nserver.run()", "works only in a notebook"),
    "unknown_transport": HintCase("server.run(«'http'¦'stdio'»)", '"streamable-http"'),
    "low_level_run": HintCase(
        "from mcp import stdio_server\nserver = Server('low-level', on_list_tools=list_no_tools)\n"
        "async def main():\n    «server.run()¦async with stdio_server() as streams: "
        "await server.run(*streams, server.create_initialization_options())»\nasyncio.run(main())",
        "`await server.run(*streams, server.create_initialization_options())`",
    ),
}

CELL_ONLY_MISTAKES = {
    "server_run": HintCase("«server.run()¦kit.connect(server).close()»", "`kit.connect(server)`"),
    "uvicorn_run": HintCase(
        "«uvicorn.run(server.streamable_http_app(), port=0)¦"
        "kit.serve(server.streamable_http_app()).close()»",
        "`served = kit.serve(app)`",
    ),
    "template_value_with_slash": HintCase(
        "@server.resource('files://{path}')\ndef read_path(path: str): return path\n"
        "async with Client(server) as client:\n"
        "    await client.read_resource('files://docs«/¦%2F»a.txt')",
        "Read files://docs%2Fa.txt",
    ),
}

UNRELATED_ERRORS = [
    "{}['PATH']",
    "{}['McpError']",
    "[].inputSchema",
    "first, second, third = 1, 2",
    "io.StringIO().fileno()",
    "open('missing.txt')",
    "'text'.command",
    "1.0 + datetime.timedelta(1)",
    "b'\\xff'.decode()",
    "(1, 2).name",
    "app",
    "from json import Context",
    "from mcp import NoSuchName",
    "pydantic.TypeAdapter(type('Table', (), {}))",
    "httpx2.get('server.py')",
    "raise ValueError('Unknown transport: bus')",
    "raise ValueError('This event loop is already running')",
    "kit.connect(server).read_resource('other://a/b')",
]
