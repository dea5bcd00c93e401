"""A poll in which only the page can vote, and which has a text fallback."""

from typing import Literal

from mcp.server import MCPServer
from mcp.server.apps import Apps, client_supports_apps
from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

PAGE_URI = "ui://poll/ballot.html"
votes = {"soup": 0, "salad": 0}
apps = Apps()
apps.add_html_resource(PAGE_URI, "<!doctype html><p>Another team writes this page.</p>")


@apps.tool(resource_uri=PAGE_URI)
def show_poll(ctx: Context) -> CallToolResult:
    """Show the lunch poll and its vote counts."""
    lines = [f"{option}: {count}" for option, count in votes.items()]
    if not client_supports_apps(ctx):
        lines.append("Voting needs a host that displays Apps.")
    return CallToolResult(content=[TextContent(text="\n".join(lines))], structured_content=votes)


@apps.tool(resource_uri=PAGE_URI, visibility=["app"])
def cast_vote(option: Literal["soup", "salad"]) -> int:
    """Add one vote for an option, and return its new count."""
    votes[option] += 1
    return votes[option]


@apps.tool(resource_uri=PAGE_URI, visibility=["model"])
def reset_poll() -> str:
    """Delete every vote."""
    votes.update(soup=0, salad=0)
    return "The poll has no votes now."


server = MCPServer("poll", extensions=[apps])


if __name__ == "__main__":
    server.run()
