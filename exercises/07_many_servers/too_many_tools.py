"""Replace the 24 tools of this server with one tool, `sales(region, quarter)`.

The server has one tool for each combination of a region and a quarter, so the model receives 24
definitions in every request.

- `sales` must be the only tool.
- `sales` must return the same integer as the original tool for that region and quarter. For
  example, `sales(region="north", quarter="Q1")` returns 120.
- The tool has only these two parameters, and both are required.
- The input schema must list the six regions and the four quarters as the only allowed values, so
  that the model does not have to guess them. A regular expression does not count as a list. A call
  with any other value must fail.
- The tool must have a description.
- The tool's name, description and input schema together must fit in 700 characters of JSON. The
  check measures `json.dumps({"name": ..., "description": ..., "schema": ...})`.

Check it with kit.check("too_many_tools").
"""

from typing import Literal

from mcp.server import MCPServer

server = MCPServer("sales")

# Fictional numbers of units sold, from Q1 to Q4.
SALES = {
    "north": [120, 135, 150, 170],
    "south": [80, 95, 90, 110],
    "east": [200, 180, 210, 260],
    "west": [60, 75, 70, 65],
    "central": [140, 145, 155, 160],
    "online": [310, 330, 390, 480],
}
QUARTERS = ["Q1", "Q2", "Q3", "Q4"]


def add_report(region: str, quarter: str, units: int) -> None:
    @server.tool(name=f"sales_{region}_{quarter}", description=f"Units sold: {region}, {quarter}.")
    def report() -> int:
        return units


for region, figures in SALES.items():
    for quarter, units in zip(QUARTERS, figures, strict=True):
        add_report(region, quarter, units)


if __name__ == "__main__":
    server.run()
