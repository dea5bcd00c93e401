"""This box office server is correct. Write pytest tests that would detect a bug in it.

Do not change the server's behavior. Each test must get its server from a call of `make_server()`
inside the test, or inside a fixture such as `client`. A new server has 12 free seats, and it meets
these requirements:

- A booking reduces the number that `seats_left` returns. The last seat can be booked.
- A booking for more seats than are left is a tool error. The error's text contains the number of
  seats that are left at that time. The rejected booking does not change that number.
- A booking for zero seats, or for a negative number of seats, is a tool error.
- In the input schema of `book`, the parameter `seats` has a description.

The checks use mutation testing. They first run your tests on the correct server, where every test
must pass. They then replace `make_server` with faulty versions, each of which has one bug. At least
one test must fail on each faulty version.

The following list describes the bugs. If an item has several alternatives, each alternative is a
separate bug. A test can detect some of the bugs only after an earlier booking.

- After a valid booking, `seats_left` still returns 12, or returns more than 12.
- The server rejects a booking for exactly the remaining seats.
- The server accepts a booking that exceeds the number of free seats by one, such as 13 seats when
  12 are free.
- The server accepts any booking for at most 12 seats, even if fewer seats are left.
- The error for too many seats contains no number, always says 12, or says the requested number.
- A rejected booking for too many seats adds one free seat, removes one free seat, or resets the
  number of free seats to 12.
- An invalid booking gets a successful result or a protocol error instead of a tool error. There are
  three kinds of invalid booking: too many seats, zero seats and a negative number. Each faulty
  version mishandles only one kind, so test all three.
- The description of `seats` is missing, or is at the top level of the schema instead.

The checks use only the bugs in this list. Good tests also cover other cases, such as two valid
bookings in a row.

To run the tests yourself, use `python -m pytest catch_the_bugs.py`.

Check your answer with kit.check("catch_the_bugs").
"""

from typing import Annotated

import pytest
from mcp import Client
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

pytestmark = pytest.mark.anyio


def make_server() -> MCPServer:
    server = MCPServer("box office")
    free = 12

    @server.tool()
    def seats_left() -> int:
        """Count the free seats."""
        return free

    @server.tool()
    def book(seats: Annotated[int, Field(gt=0, description="How many seats to book")]) -> int:
        """Book some seats, and return the number left."""
        nonlocal free
        if seats > free:
            raise ToolError(f"Only {free} seats are left.")
        free -= seats
        return free

    return server


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def client():
    async with Client(make_server()) as client:
        yield client


async def test_a_booking_gives_the_number_left(client):
    result = await client.call_tool("book", {"seats": 2})
    assert result.structured_content == {"result": 10}


# Write more tests here.
