"""Add a tool, append_to_note(title, line), that adds one line to the end of an existing note.

- Keep the note's text and the text of `line` exactly as they are. `line` can be empty.
- A line break is LF or CRLF. No other character counts as a line break. Do not convert the existing
  line breaks.
- Keep the note's byte order mark, if it has one. This is the invisible character U+FEFF, which some
  editors put at the start of a file.
- If the note is empty or ends with a line break, add nothing before `line`. Otherwise, add one line
  break before `line`. A note that has only a byte order mark counts as empty.
- If the note does not exist, report a tool error and write nothing. A directory is not a note.
- If the title leads outside the notes directory, `FOLDER`, even through a symbolic link, report a
  tool error and write nothing.
- Do not change any other note, and do not leave a new file behind.
- Do not change the behavior of `read_note`, including the cases in which it reports a tool error.
- These rules also apply on Windows. There, text mode writes each LF as CRLF, so it can change an
  existing line break or turn CRLF into CR CR LF.

You may do the following:

- You may add one line break after `line`.
- You may use LF or CRLF for each line break that you add, in any note.

You can assume the following:

- A title is printable text of at most 120 bytes.
- A title is either a plain name or a path that leads outside FOLDER.
- The title of an existing note is not blank, and has no backslash or colon.
- No symbolic link points back to itself, directly or through other links.
- `FOLDER` contains no special file, such as a named pipe.
- If the title in a call of `append_to_note` names a symbolic link, that link leads outside
  `FOLDER`.
- The note that you append to is UTF-8, and its last character is not a CR. Only its first character
  can be U+FEFF.
- `line` contains no line break.
- Calls arrive one at a time.

The checks cannot grade the wording of an error message. They detect only a few generic messages,
such as "Invalid input". A good message gives the real reason, because a model reads it.

To check your answer, run its notebook cell, or call kit.check("append_to_note").
"""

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


# Write the tool here.


if __name__ == "__main__":
    server.run()
