"""A booking tool whose errors tell a model how to correct its call."""

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("rooms")

FREE_HOURS = {"Birch": [9, 11, 14, 16], "Cedar": [10, 13, 15], "Maple": [12, 17], "Rowan": []}


@server.tool()
def book_room(room: str, hour: int) -> str:
    """Book a meeting room for one hour today."""
    if room not in FREE_HOURS:
        raise ToolError(f"There is no room {room!r}. Use one of: {', '.join(FREE_HOURS)}.")
    if not FREE_HOURS[room]:
        free_rooms = [name for name, hours in FREE_HOURS.items() if hours]
        raise ToolError(f"{room} is fully booked. Rooms with a free hour: {free_rooms}.")
    if hour not in FREE_HOURS[room]:
        raise ToolError(f"{room} is not free at {hour}. Use one of: {FREE_HOURS[room]}.")
    FREE_HOURS[room].remove(hour)
    return f"Booked {room} at {hour}."


if __name__ == "__main__":
    server.run()
