"""Add two resources, so that an application can browse notes by tag.

The notes are the .md files directly inside FOLDER. A tag is a word that follows # in a note, such
as #food. The function `titles_by_tag` already finds the tags, and its result defines which tags a
note has.

    tags://         lists every tag in use, such as ["food", "work"], or [] if there is none.
    tags://{tag}    lists the titles of the notes with exactly that tag, such as ["pie", "soup"].

- tags:// is a fixed resource, and tags://{tag} is a template.
- Each resource is a JSON list, in any order, with the MIME type application/json. `json.dumps`
  converts a Python list to JSON text.
- If no note has the tag, the read must fail with the error code -32602 (resource not found).
- Notes change while the server runs, so every read must use the current files.

You can assume that every name in `FOLDER` that ends with .md belongs to a regular UTF-8 file. You
can also assume that a requested tag is already normalized in the same way as the tags that
`titles_by_tag` returns.

To check your answer, run its notebook cell, or call kit.check("tag_resources").
"""

import json
import os
import re
import unicodedata
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError

server = MCPServer("notes")

FOLDER = Path(os.environ["MCP_NOTES_DIR"]).resolve()


def titles_by_tag() -> dict[str, list[str]]:
    """Read every note, and return a dict such as {"food": ["groceries", "soup"]}."""
    tag_index = {}
    for path in sorted(FOLDER.glob("*.md")):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ResourceError(f"The note {path.stem!r} is not UTF-8 text.") from None
        # NFC joins a letter and its accent into one character, which \w matches.
        for tag in set(re.findall(r"#(\w+)", unicodedata.normalize("NFC", text))):
            tag_index.setdefault(tag, []).append(path.stem)
    return tag_index


# Write the two resources here.


if __name__ == "__main__":
    server.run()
