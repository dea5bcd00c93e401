"""A box office server, with a test for each of its requirements."""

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


async def get_seats_left(client):
    return (await client.call_tool("seats_left")).structured_content["result"]


async def test_book_reduces_seats_left(client):
    await client.call_tool("book", {"seats": 5})
    assert await get_seats_left(client) == 7


async def test_book_all_seats_succeeds(client):
    assert not (await client.call_tool("book", {"seats": 12})).is_error


async def test_book_too_many_seats_reports_seats_left(client):
    await client.call_tool("book", {"seats": 5})
    result = await client.call_tool("book", {"seats": 8})
    assert result.is_error
    assert "7" in result.content[0].text
    assert await get_seats_left(client) == 7


@pytest.mark.parametrize("seats", [0, -3])
async def test_book_zero_or_negative_seats_fails(client, seats):
    assert (await client.call_tool("book", {"seats": seats})).is_error


async def test_book_schema_describes_seats(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert tools["book"].input_schema["properties"]["seats"].get("description")
