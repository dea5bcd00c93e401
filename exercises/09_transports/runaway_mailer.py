"""Change `send_letters`, so that it reports its progress and stops when its call is cancelled.

- Send one letter to each of `count` customers, as before. To send a letter, append the customer's
  number to `outbox`. The numbers can start at 0 or at 1.
- After each letter is added to `outbox`, report progress once. The progress value is the number of
  letters that this call has sent so far, and the total is `count`.
- Keep a pause of 0.02 seconds before or after each letter. No real mail is sent, so the pause
  simulates the work.
- When the client cancels the call, even during a pause, send no more letters.
- The server must answer other calls while `send_letters` runs, whether or not the client asked for
  progress.
- Keep the return value of `send_letters`, and keep the tool `letters_sent`.

You can assume the following:

- `count` is between 0 and 100.
- At most five calls of `send_letters` run at the same time.

Check it with kit.check("runaway_mailer").
"""

import asyncio
import time

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("mailer")
outbox = []


@server.tool()
def send_letters(count: int) -> str:
    """Send a letter to each of the first `count` customers."""
    for customer in range(count):
        time.sleep(0.02)
        outbox.append(customer)
    return f"Sent {count} letters."


@server.tool()
def letters_sent() -> int:
    """Count the letters that were sent since the server started."""
    return len(outbox)


if __name__ == "__main__":
    server.run()
