"""Repair `delete_folder`, so that it asks the user for confirmation before it deletes files.

The tool deletes only entries of the `FOLDERS` dictionary, and no real files.

- The tool must work with clients of both protocol versions, 2026-07-28 and 2025-11-25.
- If the folder contains files, ask the user once. Use the `Confirm` form, and a message that
  contains the folder's name.
- If the user accepts and `sure` is true, delete that folder. After any other response, keep the
  folder and report a tool error.
- If the folder is empty, delete it without asking.
- If the folder does not exist, report a tool error without asking.
- The tool must work for any entry of `FOLDERS`, because the checks add their own entries.
- Keep `name` as the only parameter in the tool's input schema.
- Keep the variable names `server` and `FOLDERS`, and keep `list_folders` as it is.

Tip: a resolver does not have to ask. It can raise a `ToolError`, or return a completed form such as
`Confirm(sure=True)`. The return type hint `Confirm | Elicit[Confirm]` declares that a resolver
returns either a completed form or a question.

You can assume the following:

- A folder's name is printable text, and has at least one character other than a space.
- A folder's name contains no backslash and no quotation mark.
- `FOLDERS` does not change while the user responds to a question.
- If a response contains `sure`, its value is `True` or `False`.

The checks cannot grade the wording of a tool error. They detect only a few generic messages, such
as "Invalid input". A good message gives the real reason, because a model reads the message to
decide what to do next.

Check it with kit.check("careful_delete").
"""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, ElicitationResult, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("folders")

FOLDERS = {
    "drafts": ["plan.md", "letter.md"],
    "photos": ["beach.png"],
    "taxes": ["2025.pdf"],
    "scratch": [],
}


class Confirm(BaseModel):
    sure: bool = Field(description="Yes, delete the files too")


@server.tool()
def list_folders() -> list[str]:
    """List the folders."""
    return list(FOLDERS)


@server.tool()
async def delete_folder(name: str, ctx: Context) -> str:
    """Delete a folder. If it contains files, the user is asked first."""
    answer = await ctx.elicit("Are you sure?", Confirm)
    if answer.action == "decline":
        return "Kept."
    del FOLDERS[name]
    return f"Deleted {name}."


if __name__ == "__main__":
    server.run()
