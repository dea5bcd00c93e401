"""Add notifications, a resource link and completion to this scoreboard server.

- After `add_points` or `reset_scores` changes a team's score, send one resource-updated
  notification for that team's URI, such as `scores://owls`. Points can be negative.
- Send a notification only for a score that has changed. For example, adding 0 points causes no
  notification.
- Make `add_points` return a `ResourceLink` to the team's resource, with or without additional text.
  Tip: change the return type hint, because the SDK rejects a link if the hint is `str`.
- Add a completion handler for the `team` variable of the resource template. The handler returns
  each team name that starts with the text typed so far, in any order. The comparison is
  case-sensitive.

The server must also meet these requirements:

- Keep the variable name `server`, the teams, their initial scores and the text that the resource
  returns.
- For an unknown team, `add_points` must still report a tool error, and the resource must still
  raise `ResourceNotFoundError`.
- Several calls of `add_points` can run at the same time, and each call must still add its points.

You can assume the following:

- Clients request completion only for the `team` variable. In such a request, `ref.type` is
  `"ref/resource"` and `ref.uri` is `"scores://{team}"`.
- No other call runs while `reset_scores` runs.

The checks cannot grade the wording of the errors for an unknown team. In the tool error, they
detect only a few generic messages, such as "Invalid input". A good tool error lists the teams, so
that a model can correct its call.

Check it with kit.check("live_scores").
"""

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceNotFoundError, ToolError

server = MCPServer("scoreboard")

scores = {"otters": 0, "owls": 0, "foxes": 0}


@server.resource("scores://{team}")
def score(team: str) -> str:
    """A team's points."""
    if team not in scores:
        raise ResourceNotFoundError(f"There is no team {team!r}.")
    return str(scores[team])


@server.tool()
def add_points(team: str, points: int) -> str:
    """Add to a team's score."""
    if team not in scores:
        raise ToolError(f"The teams are: {', '.join(scores)}.")
    scores[team] += points
    return f"The {team} have {scores[team]}."


@server.tool()
def reset_scores() -> str:
    """Set every score to zero."""
    for team in scores:
        scores[team] = 0
    return "All scores are zero."


if __name__ == "__main__":
    server.run()
