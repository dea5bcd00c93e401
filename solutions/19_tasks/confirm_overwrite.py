"""A task that asks the user before it overwrites a page."""

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from pydantic import BaseModel

from mcp_kit.tasks import TasksServerExtension

tasks = TasksServerExtension()
server = MCPServer("website", extensions=[tasks])

site = {"home": "Welcome."}


class OverwriteForm(BaseModel):
    overwrite: bool


@server.tool()
async def publish_pages(pages: dict[str, str], ctx: Context) -> list[str]:
    """Publish pages, given as a text for each name. Return the names that were published."""
    task = await tasks.start_task(ctx, required=True)
    published_names = []
    for name, text in pages.items():
        if name in site:
            answer = await task.elicit(f"Overwrite the page {name}?", OverwriteForm)
            if answer.action == "cancel":
                break
            if answer.action == "decline" or not answer.data.overwrite:
                continue
        site[name] = text
        published_names.append(name)
    return published_names


if __name__ == "__main__":
    server.run()
