"""Lab 3, deliberately unsafe. Offer the model only the tool definitions that the user approved.

Repair the functions `pin` and `screen`. Both receive `tools`, which is a list of `mcp.types.Tool`
objects. `tool.model_dump(mode="json")` returns a tool's fields as a dictionary.

The host calls `pin(tools)` once for each server, when the user approves that server. The host
stores the return value as JSON, and loads it after a restart.

- Return a JSON-serializable value.
- If you store a hash instead of the complete definition, keep at least 128 bits (32 hexadecimal
  digits). With a shorter hash, an attacker can find two definitions that have the same hash.

The host calls `screen(pins, tools)` each time that it lists the server's tools. `pins` is the
stored value.

- Return a list, in any order, of the approved tools that have not changed.
- Omit a new tool, and a tool in which any field has changed.
- A different order of the tools, or of the keys in a dictionary, is not a change.
- A different order of the items in a list inside a definition, such as "required", is a change.

You can assume the following:

- The tools that `pin` receives have different names.
- `tools` never contains the same definition twice.

You may treat values that are equal in Python, such as `1` and True, as unchanged.

The checks do not test whether your hash algorithm is secure. SHA-256 is a good choice. MD5 and
SHA-1 are weaker, because an attacker can construct two inputs that have the same hash.

Check your answer with kit.check("rug_pull").
"""


def pin(tools):
    return [tool.name for tool in tools]


def screen(pins, tools):
    return [tool for tool in tools if tool.name in pins]
