"""A server whose tools run as tasks, on a simulated clock."""

import asyncio
from types import SimpleNamespace

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ElicitResult
from pydantic import BaseModel

from mcp_kit.tasks import SimulatedClock, TasksServerExtension


class NameForm(BaseModel):
    name: str


async def respond_to_form(context, params):
    return ElicitResult(action="accept", content={"name": params.message.upper()})


def create_task_service(server_options=None, **extension_options):
    """Return an object with a `server`, its `tasks` and `clock`, and a `log` of the tools' work."""
    clock = SimulatedClock()
    options = {"poll_interval_ms": 50, "get_time": clock.get_time, **extension_options}
    tasks = TasksServerExtension(**options)
    server = MCPServer("jobs", extensions=[tasks], **(server_options or {}))
    log = []

    @server.tool()
    async def sleep(seconds: int, ctx: Context) -> str:
        """Sleep in simulated time."""
        task = await tasks.start_task(ctx)
        task.set_status_message("Sleeping.")
        log.append("started")
        try:
            await clock.sleep(seconds)
        except asyncio.CancelledError:
            log.append("cancelled")
            raise
        return f"Slept for {seconds} s."

    @server.tool()
    async def ask(questions: list[str], ctx: Context) -> str:
        """Ask all the questions at once."""
        task = await tasks.start_task(ctx, required=True)
        answers = await asyncio.gather(*(task.elicit(text, NameForm) for text in questions))
        return " ".join(
            item.data.name if item.action == "accept" else item.action for item in answers
        )

    @server.tool()
    async def fail(is_protocol_error: bool, ctx: Context) -> str:
        """Raise an error."""
        await tasks.start_task(ctx)
        raise MCPError(1234, "No quota.") if is_protocol_error else ToolError("No paper.")

    return SimpleNamespace(server=server, tasks=tasks, clock=clock, log=log)


def run_every_task_operation(connection):
    """Send each request of the extension, and produce each task status."""
    connection.call_tool("ask", {"questions": ["a", "b"]})
    connection.call_tool("fail", {"is_protocol_error": False})
    connection.get_task(connection.start_tool_call("fail", {"is_protocol_error": True}).task_id)
    task_id = connection.start_tool_call("sleep", {"seconds": 60}).task_id
    connection.get_task(task_id)
    connection.cancel_task(task_id)
    connection.get_task(task_id)
