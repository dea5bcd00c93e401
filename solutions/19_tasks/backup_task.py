"""A backup that runs as a task, and deletes its copies if it is cancelled."""

import asyncio

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from mcp_kit.tasks import TasksServerExtension

tasks = TasksServerExtension(ttl_ms=600_000, poll_interval_ms=2_000)
server = MCPServer("backups", extensions=[tasks])

copies: list[str] = []


async def copy_file(name: str) -> None:
    """Simulate a slow copy. The checks replace this function."""
    await asyncio.sleep(1)
    copies.append(name)


def delete_copy(name: str) -> None:
    """Delete a finished copy. The checks replace this function."""
    copies.remove(name)


@server.tool()
async def back_up_files(names: list[str], ctx: Context) -> int:
    """Copy files to the backup disk, and return the number of files."""
    if not names:
        raise ToolError("names is empty. Give at least one file name.")
    task = await tasks.start_task(ctx)
    copied_names = []
    try:
        for name in names:
            task.set_status_message(f"Copying {name}.")
            await copy_file(name)
            copied_names.append(name)
    except asyncio.CancelledError:
        for name in copied_names:
            delete_copy(name)
        raise
    return len(names)


if __name__ == "__main__":
    server.run()
