"""Complete `find_breaking_changes`, so that CI can detect a release that breaks existing clients.

`old_tools` and `new_tools` are the `tools` lists of two `tools/list` results, as JSON data. Return
a set with one tuple `(kind, tool name, property name)` for each of these changes:

- "tool-removed": An old tool is missing. Use `""` as the property name, and report nothing else for
  that tool.
- "parameter-removed": A property of the old `inputSchema` is missing.
- "parameter-required": A name is in the `required` list of the new `inputSchema`, and not in the
  `required` list of the old `inputSchema`. The name does not have to be in `properties`.
- "type-changed": A parameter is in both versions, and its `type` differs. A change from `"integer"`
  to `"number"` is not breaking, because every integer is a number.
- "output-removed": A property of the old `outputSchema` is missing.

Report nothing else, and do not modify the arguments. Read only the top-level `properties` and
`required` of a schema. The keys `outputSchema`, `properties` and `required` may be absent. The
schema of an output property may be any JSON Schema: an object, `true` or `false`.

You can assume the following:

- The values of `outputSchema`, `properties` and `required` are never null.
- Tool names are unique in each list.
- Each parameter has one `type`, which is a string.

To check your answer, run its notebook cell, or call kit.check("breaking_changes").
"""


def find_breaking_changes(old_tools, new_tools):
    changes = set()
    # This compares the tools by position, but a server may list them in any order.
    for old_tool, new_tool in zip(old_tools, new_tools, strict=False):
        if old_tool["name"] != new_tool["name"]:
            changes.add(("tool-removed", old_tool["name"], ""))
    return changes
