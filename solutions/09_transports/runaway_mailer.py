"""A long-running tool that reports its progress, and can be cancelled at each `await`."""

import asyncio

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("mailer")
outbox = []


@server.tool()
async def send_letters(count: int, ctx: Context) -> str:
    """Send a letter to each of the first `count` customers."""
    for customer in range(count):
        await asyncio.sleep(0.02)
        outbox.append(customer)
        await ctx.report_progress(customer + 1, count)
    return f"Sent {count} letters."


@server.tool()
def letters_sent() -> int:
    """Count the letters that were sent since the server started."""
    return len(outbox)


if __name__ == "__main__":
    server.run()
