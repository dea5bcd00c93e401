"""A tool that adds a line to a note that exists."""

import os
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")

FOLDER = Path(os.environ["MCP_NOTES_DIR"]).resolve()


def path_of(title: str) -> Path:
    """Return the path of a note's file. Raise ToolError unless it is directly inside FOLDER."""
    path = (FOLDER / f"{title}.md").resolve()
    if path.parent != FOLDER:
        raise ToolError("A title cannot be a path. Give a plain name, such as 'groceries'.")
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
def append_to_note(title: str, line: str) -> str:
    """Add one line to the end of an existing note."""
    text = read_note(title)
    if text and not text.endswith("\n"):
        line = "\n" + line
    # Append mode keeps the old bytes. Writing `text` back would change each CRLF to LF.
    with path_of(title).open("a", encoding="utf-8") as file:
        file.write(line + "\n")
    return f"Added a line to {title!r}."


if __name__ == "__main__":
    server.run()
