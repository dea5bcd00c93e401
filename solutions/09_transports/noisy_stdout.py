"""A server that writes its log to stderr, and only JSON-RPC messages to stdout."""

import logging
import sys

from mcp.server import MCPServer

log = logging.getLogger("stockroom")
log.addHandler(logging.StreamHandler(sys.stderr))
log.setLevel(logging.INFO)
log.propagate = False

print("Opening the stockroom", file=sys.stderr)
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
