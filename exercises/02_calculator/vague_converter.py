"""Improve the definition of the tool `convert`, so that a model knows how to call the tool.

- Keep the tool's name, its three required parameters and its results.
- Give the tool a description.

The tool's input schema must contain all of the following:

- A different description for each of the three parameters.
- A type for `value` that allows only numbers. The type must allow every number, including a
  fraction such as 2.5.
- The exact list of allowed units for `source` and for `target`: "m", "km" and "mi".

The checks cannot grade the wording of a description. They detect only a few poor descriptions, such
as a generic text, the placeholder "TODO", or a tool description that only lists the parameters. A
good description says what the tool does or what the parameter means, because a model reads the
description.

To check your answer, run its notebook cell, or call kit.check("vague_converter").
"""

from typing import Annotated, Literal

from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("lengths")

METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344}


@server.tool()
def convert(value, source, target):
    return float(value) * METRES[source] / METRES[target]


if __name__ == "__main__":
    server.run()
