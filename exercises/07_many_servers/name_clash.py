"""Repair `name_tools`, which loses a tool when two servers use the same tool name.

The parameter `servers` maps each server's name to a list of its tool names. Return a dictionary
with one entry for each tool. The key is the name that the host offers to the model. The value is
the pair `(server, tool)`, as a tuple or a list, with both original names unchanged.

- A valid key has 1 to 64 characters, and only ASCII letters, digits, underscores and hyphens. Every
  key must be valid, because the model's API rejects other names. The names in `servers` can be too
  long, and can contain other characters.
- If the server's name and the tool's name each have 1 to 20 characters, and all of those characters
  are allowed in a key, the key must contain both names unchanged. An example is
  `north__order_status`.
- Every tool needs a different key, even after you replace characters, shorten a name or add a
  suffix. To make keys differ, you can add a counter, or a hash of the pair `(server, tool)`. A
  hash, such as SHA-256, is a number of a fixed length that is calculated from a text.

You can assume the following:

- There are at most 200 tools.
- No name occurs twice in one server's list.
- A server's name is any text that UTF-8 can encode.
- A tool's name has 1 to 128 characters, which are ASCII letters, digits, underscores, hyphens or
  dots.
- If a hash has at least eight hexadecimal digits, assume that different texts have different
  hashes, and that no name in `servers` contains such a hash. The same applies to random suffixes
  that have at least eight hexadecimal digits.

If you use a random suffix of fewer than eight hexadecimal digits, your function must verify that
the key is not already in use. The checks do not always detect a function that omits this step.

Check it with kit.check("name_clash").
"""

import re


def name_tools(servers: dict[str, list[str]]) -> dict[str, tuple[str, str]]:
    names = {}
    for server, tools in servers.items():
        for tool in tools:
            names[tool] = (server, tool)
    return names
