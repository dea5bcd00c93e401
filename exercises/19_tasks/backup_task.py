"""Change the tool `back_up_files`, so that it runs as a task.

- A task's TTL is 10 minutes, and its poll interval is 2 seconds.
- If `names` is empty, do not create a task. Raise a `ToolError`, or return a tool error.
- Copy the files with `copy_file`, one at a time and in order, and return the file count. A repeated
  name counts as another file. Do not add a timeout.
- If `copy_file` raises an exception, stop copying, and end the call with an error. In that case,
  either keep all the finished copies of this call or delete all of them.
- During each copy, the task's status message contains the name of that file, or the `repr` of that
  name.
- If the task is cancelled, stop copying at once. Call `delete_copy` once for each file that this
  task has finished copying.
- Several calls can run at the same time. A call must not wait for another call.
- A client that does not declare the Tasks extension still receives the ordinary result.
- Keep the names `server`, `copy_file` and `delete_copy`. Change `copies` only through `copy_file`
  and `delete_copy`.

You can assume the following:

- `names` has at most 200 items.
- At most 12 calls run at the same time.
- `delete_copy` never fails.

To check your answer, run its notebook cell, or call kit.check("backup_task").
"""

import asyncio

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

from mcp_kit.tasks import TasksServerExtension

server = MCPServer("backups")

copies: list[str] = []


async def copy_file(name: str) -> None:
    """Simulate a slow copy. The checks replace this function."""
    await asyncio.sleep(1)
    copies.append(name)


def delete_copy(name: str) -> None:
    """Delete a finished copy. The checks replace this function."""
    copies.remove(name)


@server.tool()
async def back_up_files(names: list[str]) -> int:
    """Copy files to the backup disk, and return the number of files."""
    for name in names:
        await copy_file(name)
    return len(names)


if __name__ == "__main__":
    server.run()
