"""Any number of polls, each identified by a random handle."""

import secrets

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("polls")

polls: dict[str, dict[str, int]] = {}


def get_poll(poll_id: str) -> dict[str, int]:
    if poll_id not in polls:
        raise ToolError("That poll is unknown or closed. Call start_poll for a new one.")
    return polls[poll_id]


@server.tool()
def start_poll(options: list[str]) -> str:
    """Start a poll and return its poll_id. It lasts until it is closed or the server stops."""
    poll_id = f"poll_{secrets.token_hex(16)}"
    polls[poll_id] = dict.fromkeys(options, 0)
    return poll_id


@server.tool()
def vote(poll_id: str, option: str) -> str:
    """Vote for one of a poll's options."""
    counts = get_poll(poll_id)
    if option not in counts:
        raise ToolError(f"The options are: {', '.join(counts)}.")
    counts[option] += 1
    return "Counted."


@server.tool()
def close_poll(poll_id: str) -> dict[str, int]:
    """End a poll, and return the votes for each option."""
    counts = get_poll(poll_id)
    del polls[poll_id]
    return counts


if __name__ == "__main__":
    server.run()
