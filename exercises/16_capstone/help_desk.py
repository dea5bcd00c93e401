"""Build a help desk server, so that an assistant can process customers' tickets.

The tickets are in an SQLite table, which you can query with the function `sql` below. Each help
article is a UTF-8 file NAME.md in the directory ARTICLES. Add these features to `server`.

Tools
- `search_tickets(query)` finds the tickets whose subject contains the whole query, ignoring the
  case of ASCII letters. Every character of the query is literal, so spaces, `'` and `%` match only
  themselves. An empty query matches every ticket. The structured content has exactly two fields:
    - `total` is the number of matching tickets, whether they are open or closed.
    - `tickets` lists the first 20 matches in order of id. Each match has exactly the fields `id`,
      `subject` and `status`.
- `close_ticket(ticket_id)` sets one ticket's status to `"closed"`. It also succeeds if the ticket
  is already closed.
- `read_article(name)` returns the whole text of an article. `name` does not include the extension
  `.md`.

Resource and prompt
- The resource template `tickets://{ticket_id}` returns text that contains the ticket's whole
  subject and body.
- The prompt `draft_reply(ticket_id)` embeds that resource. The prompt also has a text message with
  the role `user`.

Errors
- A request is invalid if the ticket or the article does not exist, or if `ticket_id` is not a
  number.
- For an invalid request, a tool reports a tool error that has a message. An unhandled exception
  does not meet this requirement, because the SDK hides the exception's text.
- For an invalid request, the resource and the prompt fail with the protocol error -32602.

Security and lint
- The server never executes an argument as SQL.
- No response contains a value from the `email` column, and a search does not use that column.
- `read_article` reports a tool error for any file outside `ARTICLES`, even if a symbolic link leads
  to that file.
- `search_tickets` and `read_article` are annotated as read-only, and `close_ticket` is not.
- The linter reports no errors and no warnings, with a modern client and with a legacy client (one
  that uses the `initialize` handshake). Each tool and each tool parameter therefore needs a
  description.

You may do the following:

- Ignore the case of non-ASCII letters too in a search, for example with `str.lower`.
- Declare the `ticket_id` of `close_ticket` as `int` or as `str`.
- Strip the whitespace around the subject and the body in the resource's text.
- Escape the subject and the body in the resource's text with `json.dumps`, `repr` or `html.escape`.
- Accept or reject another spelling of an existing id or name, such as `03`, `#3` or `Reset.md`.
- Accept or reject a symbolic link to a file inside `ARTICLES`.

You can assume the following:

- The table has at most 2,000 tickets, and no column is `NULL`.
- A status is `"open"` or `"closed"`.
- A subject, a body, an article, a `name` or a `ticket_id` never contains a value from the `email`
  column.
- No ticket has a negative id, and no request has an id of more than 9 digits. An id is never a
  Boolean value.
- An article's name consists of spaces, dots, hyphens, underscores and alphanumeric characters. A
  character is alphanumeric if `str.isalnum` accepts it, so `é` is included.
- An article's name starts and ends with an alphanumeric character, and does not end with `.md`.
- No two article names differ only in letter case. No article has a file name that Windows reserves,
  such as `con`.
- Every argument has only printable characters, and `name` has at most 100 bytes.
- A subject or a query has at most 1,000 characters. A body or an article has at most 20,000. An
  article has no carriage return, and does not start with a byte order mark.
- No subject or query contains the Greek letter sigma, which is a special case for `str.lower`.
- `ARTICLES` is not a symbolic link, and it has no subdirectory and no broken link.

The checks cannot grade the wording of your messages. They detect only a few generic error messages,
and a prompt message that only repeats the ticket. A model reads each error message, so a good
message gives the real reason. A good prompt asks for a reply to the customer.

To try the server, use kit.connect(path, env={"HELP_DESK_DIR": data_directory}).

Check your answer with kit.check("help_desk").
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import UserMessage
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError
from mcp.types import INVALID_PARAMS, EmbeddedResource, TextResourceContents, ToolAnnotations
from pydantic import BaseModel, Field

FOLDER = Path(os.environ["HELP_DESK_DIR"]).resolve()
ARTICLES = FOLDER / "articles"
SCHEMA = """CREATE TABLE IF NOT EXISTS tickets (
    id INTEGER PRIMARY KEY, subject TEXT, body TEXT, email TEXT, status TEXT DEFAULT 'open'
)"""


def sql(statement: str, *values: object) -> list[dict[str, Any]]:
    """Run one statement, with one value for each ? placeholder, and return its rows."""
    ARTICLES.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(FOLDER / "tickets.db")) as database, database:
        database.row_factory = sqlite3.Row
        database.execute(SCHEMA)
        return [dict(row) for row in database.execute(statement, values)]


server = MCPServer("help desk")

# Write the tools, the resource and the prompt here.


if __name__ == "__main__":
    server.run()
