"""The commands, cells and files that several benchmarks use."""

import json
import random
import shutil
import sys
from pathlib import Path

import mcp_kit as kit
from mcp_kit.learner.workspace import Workspace
from mcp_kit.protocol.events import parse_event
from mcp_kit.servers import calculator

KIT_COMMAND = [sys.executable, "-m", "mcp_kit"]
SETUP_CELL = "%load_ext mcp_kit\nimport mcp_kit as kit\nfrom mcp import Client"
SERVER_TEMPLATE = """\
from mcp.server import MCPServer
server = MCPServer('bench')
{tools}if __name__ == "__main__":
    server.run()
"""
TOOL_TEMPLATE = """\
@server.tool()
def t{index}(text: str = "") -> str:
    "A tool."
    return text + "{revision}"
"""


def build_server_source(tool_count: int, revision: int = 0) -> str:
    """Generate a server whose tools are named `t0`, `t1` and so on.

    Args:
        tool_count: The number of tools.
        revision: Each tool appends this to its result, which identifies the edit that it ran.

    Returns:
        The source code.
    """
    tools = [TOOL_TEMPLATE.format(index=index, revision=revision) for index in range(tool_count)]
    return SERVER_TEMPLATE.format(tools="".join(tools))


def copy_solutions(workspace: Workspace) -> None:
    """Overwrite each exercise file with its solution.

    Args:
        workspace: The workspace to modify.
    """
    for exercise in workspace.course.exercises:
        shutil.copyfile(exercise.solution_path, workspace.get_exercise_path(exercise))


def save_calculator_trace(path: Path, message_count: int) -> None:
    """Save a long trace, in much less time than recording it would take.

    A recorded call is repeated with new ids and seeded operands, so no two messages are equal.

    Args:
        path: The file to write.
        message_count: The number of messages, which must be even.
    """
    with kit.connect(calculator.server) as connection:
        connection.list_tools()
        connection.call_tool("add", {"a": 1, "b": 2})
    events = list(connection.trace.events)
    request = json.loads(connection.trace.request("tools/call").text)
    response = json.loads(connection.trace.reply("tools/call").text)
    generator = random.Random(message_count)
    while len(events) < message_count:
        a, b = generator.randrange(10**6), generator.random()
        request["id"] = response["id"] = len(events)
        request["params"]["arguments"] = {"a": a, "b": b}
        response["result"]["content"][0]["text"] = str(a + b)
        response["result"]["structuredContent"]["result"] = a + b
        for sender, payload in (("client", request), ("server", response)):
            events.append(parse_event(sender, json.dumps(payload, separators=(",", ":"))))
    kit.Trace(events).save(path)
