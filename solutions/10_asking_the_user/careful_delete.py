"""A tool that asks for confirmation before it deletes files, in both protocol versions."""

from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, ElicitationResult, Resolve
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


def confirm_deletion(name: str) -> Confirm | Elicit[Confirm]:
    """Ask if the folder has files. This runs again on the retry, so it has no side effects."""
    if name not in FOLDERS:
        raise ToolError(f"There is no folder {name!r}. Call list_folders for the names.")
    if not FOLDERS[name]:
        return Confirm(sure=True)
    return Elicit(f"Delete {name}, with {', '.join(FOLDERS[name])}?", Confirm)


@server.tool()
def list_folders() -> list[str]:
    """List the folders."""
    return list(FOLDERS)


@server.tool()
def delete_folder(
    name: str, answer: Annotated[ElicitationResult[Confirm], Resolve(confirm_deletion)]
) -> str:
    """Delete a folder. If it contains files, the user is asked first."""
    if answer.action != "accept" or not answer.data.sure:
        raise ToolError(f"Kept {name}: the user did not confirm.")
    del FOLDERS[name]
    return f"Deleted {name}."


if __name__ == "__main__":
    server.run()
