"""Repair the prompt compare_notes(first, second). It gives a model two URIs that it cannot read.

- Include each of the two notes as one embedded resource. The resource's `text` must be the note's
  whole text, with nothing added. You can call the resource function `note(title)` to read a note.
- Give each embedded resource a URI from which a client can read that note. The URI must also work
  for a title with special characters, such as "Q&A #1" or "100%".
- Include a text message with the role "user".
- If either title does not name a note, the request must fail with the error code -32602 (invalid
  params). A note is a regular file directly inside the notes directory, FOLDER. A symbolic link to
  a file outside FOLDER is not a note.

You can assume the following:

- A title is printable text of at most 120 bytes.
- A title is either a plain name or a path that leads outside FOLDER.
- The title of an existing note is not blank, and has no backslash or colon.
- No symbolic link points back to itself, directly or through other links.
- Every symbolic link leads outside `FOLDER`.
- `FOLDER` contains no special file, such as a named pipe.
- No note has the title "." or "..".
- Every note is UTF-8, and contains no CR and no byte order mark.

The checks cannot grade the wording of the text message. They detect only an empty message and a few
generic ones. A good message asks the model to compare the notes, because the model receives no
other instruction.

To check your answer, run its notebook cell, or call kit.check("compare_prompt").
"""

import os
from pathlib import Path
from urllib.parse import quote

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import UserMessage
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError
from mcp.types import INVALID_PARAMS, EmbeddedResource, TextResourceContents

server = MCPServer("notes")

FOLDER = Path(os.environ["MCP_NOTES_DIR"]).resolve()


@server.resource("notes://{title}", mime_type="text/markdown")
def note(title: str) -> str:
    """One note."""
    path = (FOLDER / f"{title}.md").resolve()
    if path.parent != FOLDER or not path.is_file():
        raise ResourceNotFoundError(f"There is no note called {title!r}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ResourceError(f"The note {title!r} is not UTF-8 text. Save it as UTF-8.") from None


@server.prompt()
def compare_notes(first: str, second: str) -> str:
    """Ask how two notes differ."""
    return f"Read notes://{first} and notes://{second}, and list the ways in which they differ."


if __name__ == "__main__":
    server.run()
