"""A notes server that validates the resolved path of every title."""

import os
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")

FOLDER = Path(os.environ["MCP_NOTES_DIR"]).resolve()


def path_of(title: str) -> Path:
    """Return the path of a note's file. Raise ToolError if it is outside FOLDER."""
    path = (FOLDER / f"{title}.md").resolve()
    # `resolve` follows ".." and symbolic links. `is_relative_to` compares whole directory names.
    # The task excludes symbolic link loops, at which `resolve` stops before Python 3.13.
    if not path.is_relative_to(FOLDER):
        raise ToolError("The title leads outside the notes directory. Use one like 'work/plan'.")
    return path


@server.tool()
def read_note(title: str) -> str:
    """Return the text of one note."""
    path = path_of(title)
    if not path.is_file():
        raise ToolError(f"There is no note called {title!r}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"The note {title!r} is not UTF-8 text. Save it as UTF-8.") from None


@server.tool()
def rename_note(title: str, new_title: str) -> str:
    """Give a note a title that is not yet in use."""
    old, new = path_of(title), path_of(new_title)
    if not old.is_file():
        raise ToolError(f"There is no note called {title!r}.")
    if new.exists():
        raise ToolError(f"{new_title!r} exists. Choose another title.")
    old.rename(new)
    return "Renamed."


if __name__ == "__main__":
    server.run()
