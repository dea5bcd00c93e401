"""`%load_ext mcp_kit` in a real kernel, whose stderr has no file descriptor under pytest."""

import sys

import psutil
import pytest

from tests.support.kernel import Kernel
from tests.support.system import has_process_exited
from tests.support.waiting import wait_until

SETUP_CODE = """
%load_ext mcp_kit
import asyncio, sys, mcp_kit as kit
from mcp import Client, ClientSession, StdioServerParameters, stdio_client
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from pydantic import BaseModel
from typing import Annotated
"""
DEFINITIONS_CODE = """
@server.tool()
def get_value() -> RETURN_TYPE: return VALUE
@server.prompt()
def format_value() -> str: return str(VALUE)
@server.resource("demo://value")
def read_value() -> str: return str(VALUE)
@server.resource("items://{item_id}")
def read_item(item_id: str) -> str: return str(VALUE)
"""
REQUEST_ALL_CODE = """print(
    connection.call_tool("get_value").content[0].text, connection.get_prompt("format_value").messages[0].content.text,
    connection.read_resource("demo://value").contents[0].text, connection.read_resource("items://1").contents[0].text)"""
BLOCKING_TOOL_CODE = """
import os, pathlib, time
@server.tool()
def block_forever(mode: str):
    pathlib.Path("pid").write_text(str(os.getpid()))
    time.sleep(600) if mode == "sleep" else 9**9**9
"""


@pytest.fixture(scope="module")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    kernel.run_successfully(SETUP_CODE)
    yield kernel
    kernel.close()


@pytest.fixture
def kernel(shared_kernel, tmp_path):
    shared_kernel.run_successfully(
        f"import os; os.chdir({str(tmp_path)!r}); server = MCPServer('demo')"
    )
    return shared_kernel


def wait_for_server_pid(directory):
    pid_file = directory / "pid"
    return int(wait_until(lambda: pid_file.exists() and pid_file.read_text()))


def test_redefinition_with_open_connection_serves_new_definitions(kernel):
    kernel.run_successfully(DEFINITIONS_CODE.replace("RETURN_TYPE", "int").replace("VALUE", "1"))
    kernel.run_successfully("connection = kit.connect(server)")
    assert kernel.run_successfully(REQUEST_ALL_CODE) == "1 1 1 1\n"
    assert (
        kernel.run_successfully(
            DEFINITIONS_CODE.replace("RETURN_TYPE", "str").replace("VALUE", "'two'")
        )
        == ""
    )
    assert kernel.run_successfully(REQUEST_ALL_CODE) == "two two two two\n"
    kernel.run_successfully("connection.close()")


def test_extension_after_tool_rename_or_server_replacement_prints_warning(kernel):
    kernel.run_successfully("@server.tool()\ndef get_old(): ...", cell_id="edited-cell")
    assert "no longer defines the tool get_old" in kernel.run_successfully(
        "@server.tool()\ndef get_new(): ...", cell_id="edited-cell"
    )
    kernel.run_successfully("transport = kit.tap(server); server = MCPServer('demo')")
    assert "uses the old one" in kernel.run_successfully("async with Client(transport): pass")


@pytest.mark.parametrize("target", ["server", "kit.tap(server)"])
def test_show_error_inside_client_block_omits_exception_group(kernel, target):
    error = kernel.run_cell(
        f"async with Client({target}) as client:\n    await clinet.list_tools()"
    ).error
    assert "NameError: name 'clinet' is not defined" in error
    assert "line 2\n    await clinet.list_tools()" in error
    assert "Group" not in error
    assert len(error.splitlines()) < 10, error


@pytest.mark.parametrize(
    ("code", "expected_hint"),
    [
        ("server.run()", "kit.connect(server)"),
        ("asyncio.run(asyncio.sleep(0))", "await main()"),
        ("from mcp.server.fastmcp import FastMCP", "import MCPServer"),
        ("from mcp.shared.exceptions import McpError", "MCPError"),
        ("kit.connect(server).call_tool('x').isError", "`is_error`"),
    ],
)
def test_show_error_for_outdated_code_prints_short_hint(kernel, code, expected_hint):
    error = kernel.run_cell(code).error
    assert expected_hint in error
    assert len(error.splitlines()) < 12, error


def test_show_error_unrelated_to_mcp_keeps_full_traceback(kernel):
    error = kernel.run_cell("import json\njson.loads('{')").error
    assert "decoder.py" in error
    assert "JSONDecodeError" in error


def test_show_error_for_failed_elicitation_prints_hint(kernel):
    kernel.run_successfully("""
class Confirmation(BaseModel):
    is_confirmed: bool
def request_confirmation(): return Elicit("Sure?", Confirmation)
@server.tool()
async def elicit_directly(ctx: Context): await ctx.elicit("Sure?", Confirmation)
@server.tool()
def elicit_with_resolver(confirmation: Annotated[Confirmation, Resolve(request_confirmation)]): ...
""")
    assert (
        "Resolve(resolver)"
        in kernel.run_cell("kit.connect(server).call_tool('elicit_directly')").error
    )
    for mode in ("auto", "legacy"):
        error = kernel.run_cell(
            f"kit.connect(server, mode={mode!r}).call_tool('elicit_with_resolver')"
        ).error
        assert "elicitation_callback=" in error


def test_sdk_client_in_kernel_launches_server_and_reports_crash(kernel, server_file):
    kernel.run_successfully(
        f"parameters = StdioServerParameters(command=sys.executable, args=[{str(server_file())!r}])"
    )
    assert (
        kernel.run_successfully(
            "async with Client(parameters) as client: print(client.server_info.name)"
        )
        == "test\n"
    )
    session_code = "async with stdio_client(parameters) as streams, ClientSession(*streams) as session: await session.initialize()"
    kernel.run_successfully(session_code)
    server_file(top="import reqests")
    assert "my server.py line 1" in kernel.run_cell("async with Client(parameters): pass").error


def test_log_handler_for_tool_exception_prints_one_note(kernel):
    kernel.run_successfully(
        "@server.tool()\ndef raise_error():\n    raise ValueError('example failure')"
    )
    for target in ("server", "kit.tap(server)"):
        output = kernel.run_successfully(
            f"async with Client({target}) as client: await client.call_tool('raise_error')"
        )
        assert output.splitlines()[1:] == [
            "  ValueError: example failure",
            "  line 3 of its cell: raise ValueError('example failure')",
        ]


@pytest.mark.parametrize(
    "code",
    [
        "with kit.connect('my server.py') as connection: connection.call_tool('block_forever', {'mode': 'compute'})",
        "async with Client(kit.tap('my server.py')) as client: await client.call_tool('block_forever', {'mode': 'sleep'})",
    ],
)
def test_interrupt_during_blocked_call_terminates_server_process(
    kernel, server_file, tmp_path, code
):
    server_file(BLOCKING_TOOL_CODE)
    request_id = kernel.start_cell(code)
    pid = wait_for_server_pid(tmp_path)
    kernel.manager.interrupt_kernel()
    error = kernel.finish_cell(request_id).error
    assert "KeyboardInterrupt" in error or "CancelledError" in error
    assert len(error.splitlines()) < 12, error
    wait_until(lambda: has_process_exited(pid))


def test_interrupt_during_blocked_in_process_call_allows_new_connection(kernel, tmp_path):
    kernel.run_successfully(BLOCKING_TOOL_CODE)
    request_id = kernel.start_cell(
        "async with Client(kit.tap(server)) as client: await client.call_tool('block_forever', {'mode': 'sleep'})"
    )
    wait_for_server_pid(tmp_path)
    kernel.manager.interrupt_kernel()
    assert kernel.finish_cell(request_id).error
    assert kernel.run_successfully("print(len(kit.connect(server).list_tools().tools))") == "1\n"


@pytest.mark.parametrize("termination", ["kill", "restart"])
def test_kernel_termination_with_running_server_terminates_descendants(
    server_file, tmp_path, termination
):
    kernel = Kernel(tmp_path)
    try:
        kernel.run_successfully(SETUP_CODE)
        command = [sys.executable, "-B", str(server_file(BLOCKING_TOOL_CODE))]
        kernel.start_cell(
            f"kit.connect({command!r}).call_tool('block_forever', {{'mode': 'compute'}})"
        )
        pid = wait_for_server_pid(tmp_path)
        kernel_process = psutil.Process(kernel.manager.provisioner.pid)
        descendant_pids = [child.pid for child in kernel_process.children(recursive=True)]
        assert pid in descendant_pids
        if termination == "kill":
            kernel_process.kill()
        else:
            kernel.manager.restart_kernel()
        wait_until(lambda: all(map(has_process_exited, descendant_pids)))
    finally:
        kernel.close()
