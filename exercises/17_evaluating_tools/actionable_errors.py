"""Rewrite the tool errors of `book_room`, so that a model can correct its call.

Keep the data, and keep the behavior of a successful call. A failed call must book nothing. Report
the following three tool errors, in which "free" means free at the time of the call:

- If `room` is not exactly the name of a room, repeat the value of `room`, and name every room.
- If the requested room has no free hour, name every room that has a free hour. You may also name
  the requested room, but do not name any other fully booked room.
- If the requested room has free hours but `hour` is not one of them, list the room's free hours as
  numbers in 24-hour format, such as `9, 14`. Do not write any other hour as a number, not even in
  an example or a range. The only exception is the value of `hour`.

You may do the following:

- Escape the value of `room` with `repr` or `json.dumps`.
- Repeat the values of `room` and `hour` in any of the three messages.

The checks cannot grade the wording around these names and numbers. They can also confuse a count,
as in "3 free hours", with an hour. They detect only a few generic messages, such as "Invalid
input". A model reads the message, so a good message states what was wrong and which values are the
alternatives.

To check your answer, run its notebook cell, or call kit.check("actionable_errors").
"""

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("rooms")

FREE_HOURS = {"Birch": [9, 11, 14, 16], "Cedar": [10, 13, 15], "Maple": [12, 17], "Rowan": []}


@server.tool()
def book_room(room: str, hour: int) -> str:
    """Book a meeting room for one hour today."""
    if hour not in FREE_HOURS.get(room, []):
        raise ToolError("Invalid input.")
    FREE_HOURS[room].remove(hour)
    return f"Booked {room} at {hour}."


if __name__ == "__main__":
    server.run()
