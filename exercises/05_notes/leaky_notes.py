"""Find and fix two path traversal bugs, which let a caller reach files outside the notes directory.

The server already rejects the title "../diary". The notes directory, FOLDER, is named `notes`.
There are other directories beside it, such as `notes-private`.

- A call must not return the text of a file outside `FOLDER`, even through a symbolic link. It must
  not move or create a file there either. A call that tries to do so must get a tool error with a
  message. This includes a call whose `title` is a symbolic link that points outside.
- That message must be the same whether or not the outside file exists. Otherwise, a caller could
  find out which files exist.
- Notes can be in subdirectories of FOLDER, at any depth. `read_note` and `rename_note` must still
  work for a title such as "work/plan".
- Both tools must also still work for a title with dots, spaces or other special characters, such as
  "Wait... what". If the file system is case-sensitive, "plan" and "Plan" are different titles.
- Still report a tool error if a note does not exist, or if `new_title` is already in use. A note's
  current title counts as in use. A title is also in use if its path is a directory: for example,
  the title `recipes` is in use if `recipes.md` is a directory.

You may do the following:

- You may reject a title that uses ".." as a directory name, even if the title resolves inside
  FOLDER. An example is "work/../plan".
- You may reject a title that is an absolute path or that uses a symbolic link, wherever it leads.
- You may reject a title that is blank, or that contains a backslash or a colon.
- If `new_title` is the name of a symbolic link, you may let `rename_note` succeed or fail. In both
  cases, no file outside FOLDER may change.

You can assume the following:

- A title is printable text of at most 120 bytes.
- If `new_title` includes a subdirectory of FOLDER, that subdirectory already exists.
- Every symbolic link is located inside FOLDER. Its target can be anywhere.
- No symbolic link points back to itself, directly or through other links.

The checks cannot grade the wording of an error message. They detect only a few generic messages,
such as "Invalid input". A good message gives the real reason, because a model reads it.

To check your answer, run its notebook cell, or call kit.check("leaky_notes").
"""

import os
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes")

FOLDER = Path(os.environ["MCP_NOTES_DIR"]).resolve()


def path_of(title: str) -> Path:
    """Return the path of a note's file. Raise ToolError if it is outside FOLDER."""
    path = (FOLDER / f"{title}.md").resolve()
    if not str(path).startswith(str(FOLDER)):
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
    old, new = path_of(title), FOLDER / f"{new_title}.md"
    if not old.is_file():
        raise ToolError(f"There is no note called {title!r}.")
    if new.exists():
        raise ToolError(f"{new_title!r} exists. Choose another title.")
    old.rename(new)
    return "Renamed."


if __name__ == "__main__":
    server.run()
