"""Give each tool of this poll the right visibility, and give `show_poll` a text fallback.

A model must not vote in this poll, and the poll's page must not delete the votes.

- Set each tool's visibility, which the host enforces. Both a model and the page may call
  `show_poll`. Only the page may call `cast_vote`. Only a model may call `reset_poll`.
- `cast_vote` and `reset_poll` keep their results and their effects, for every client. `cast_vote`
  still requires either "soup" or "salad".
- `show_poll` keeps its structured content and its page. For every client, the text of its result
  has one line for each option, in the order of `votes`. A line has the option and its current
  count, in the format "soup: 2".
- If `client_supports_apps` returns `False`, the text ends with one more line:
  "Voting needs a host that displays Apps." The text has no other lines.
- Keep the names `server` and `votes`. The checks add other options to `votes`, so `show_poll` must
  work with more than two options.

`reset_poll` must set "soup" and "salad" to 0, as it does now. For the options that the checks add
to `votes`, it may either keep the counts or set them to 0.

To check your answer, run its notebook cell, or call kit.check("lunch_poll").
"""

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
def show_poll() -> CallToolResult:
    """Show the lunch poll and its vote counts."""
    return CallToolResult(content=[TextContent(text="See the page.")], structured_content=votes)


@apps.tool(resource_uri=PAGE_URI)
def cast_vote(option: Literal["soup", "salad"]) -> int:
    """Add one vote for an option, and return its new count."""
    votes[option] += 1
    return votes[option]


@apps.tool(resource_uri=PAGE_URI)
def reset_poll() -> str:
    """Delete every vote."""
    votes.update(soup=0, salad=0)
    return "The poll has no votes now."


server = MCPServer("poll", extensions=[apps])


if __name__ == "__main__":
    server.run()
