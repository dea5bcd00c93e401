"""Repair this stdio server, so that it writes only JSON-RPC messages to stdout.

- When the server starts, it must still log "Opening the stockroom" and "Counted 3 shelves".
- Each call of `in_stock` must still log the item's name, either unchanged or as `repr(item)` or
  `json.dumps(item)`.
- Write the log to stderr, where the host collects it.
- `in_stock` must return the same results as before.

To see what the server writes, pass this file's path to kit.connect and display the connection's
trace.

You can assume that an item's name has at most 200 characters, and that all of them are printable
ASCII.

Check it with kit.check("noisy_stdout").
"""

import logging
import sys

from mcp.server import MCPServer

log = logging.getLogger("stockroom")
log.addHandler(logging.StreamHandler(sys.stdout))
log.setLevel(logging.INFO)
log.propagate = False

print("Opening the stockroom", flush=True)
server = MCPServer("stockroom")
SHELVES = {"flour": 12, "salt": 3, "yeast": 0}
log.info("Counted %d shelves", len(SHELVES))


@server.tool()
def in_stock(item: str) -> int:
    """Return the stock count of an item."""
    log.info("Looking up %s", item)
    return SHELVES.get(item, 0)


if __name__ == "__main__":
    server.run()
