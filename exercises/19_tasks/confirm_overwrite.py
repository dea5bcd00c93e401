"""Change the tool `publish_pages`, so that it asks before it overwrites a page of `site`.

- Process the pages in order. If a name is not in `site`, publish that page without asking.
- For a page that is already in `site`, ask with `OverwriteForm`. The question contains the name of
  that page, or the `repr` of that name. The user may answer at any time before the task expires, so
  do not set a shorter timeout.
- If the user accepts the form and `overwrite` is true, overwrite the page. Overwrite a page only in
  that case.
- If the user declines the form, or `overwrite` is false, skip that page and continue.
- If the user cancels the form, skip that page and all the remaining pages.
- At the end, return the names of the pages that this call published, in order. Also return those
  names after a cancelled form.
- If the client declares the Tasks extension, the call still runs as a task. Otherwise, reject the
  call with the error -32021 before you publish anything.
- If the task itself is cancelled, keep the published pages, and publish no more.
- Several calls can run at the same time, so another call can change `site` during any `await`. A
  call must not wait for another call.
- Keep the names `server` and `site`.

You can assume the following:

- A call has at most 200 pages, and at most 20 of those pages need a question.
- At most 12 calls run at the same time.
- If the client cannot display a form, `task.elicit` raises an exception. You do not have to catch
  that exception.

To check your answer, run its notebook cell, or call kit.check("confirm_overwrite").
"""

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
    await tasks.start_task(ctx)
    site.update(pages)
    return list(pages)


if __name__ == "__main__":
    server.run()
