"""Change this server, which has one poll for all callers, so that each poll has its own handle.

A handle is an ID that the server creates, and that the caller passes to later calls.

- `start_poll(options)` starts a new poll, and returns only the poll's handle, as a string.
- `vote(poll_id, option)` counts one vote in that poll. `option` must be exactly equal to one of
  that poll's options. Otherwise, the tool raises a `ToolError` and counts nothing.
- `close_poll(poll_id)` ends that poll, and returns a dictionary that maps each option to its number
  of votes.
- A poll stays open until `close_poll` ends it. A poll never expires.
- If `poll_id` is unknown or its poll is closed, `vote` and `close_poll` raise a `ToolError`. The
  message must contain "start_poll", so that the model knows how to recover. The message may repeat
  the call's arguments, but must not otherwise contain another poll's handle.
- Anyone who knows a handle can use its poll. Each handle therefore needs at least 16 random
  characters from a secure source in Python's standard library, such as the `secrets` module. A
  counter, the clock and the `random` module are all predictable.
- Keep the variable name `server`.

If `options` is empty or contains a blank string, `start_poll` may either start the poll or raise a
`ToolError`. A blank string is empty or has only whitespace.

You can assume the following:

- `options` has at most 200 items, and no duplicates.
- At most 25 polls are open at the same time.

The checks cannot grade the wording of a tool error. In `vote` and `close_poll`, they detect only a
few generic messages, such as "Invalid input". A good message gives the real reason, because a model
reads the message.

Check it with kit.check("separate_polls").
"""

import secrets

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("polls")

counts: dict[str, int] = {}


@server.tool()
def start_poll(options: list[str]) -> str:
    """Start a poll."""
    counts.clear()
    counts.update(dict.fromkeys(options, 0))
    return "Started."


@server.tool()
def vote(option: str) -> str:
    """Vote for one of the options."""
    if option not in counts:
        raise ToolError(f"The options are: {', '.join(counts)}.")
    counts[option] += 1
    return "Counted."


@server.tool()
def close_poll() -> dict[str, int]:
    """End the poll, and return the votes for each option."""
    return counts


if __name__ == "__main__":
    server.run()
