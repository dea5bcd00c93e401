"""Lab 10, deliberately unsafe. Write a useful audit log that contains no secrets.

Repair `log_line(call, result)`, which returns a string with one line of JSON for a finished call.
`LOGGED` maps a pair of a server's name and a tool's name to a list of argument names. Those
arguments are the listed arguments. A tool that is not in `LOGGED` has no listed arguments. The
entries of `LOGGED` can change between two calls.

The line is a JSON object with at least these keys:

- "server" and "tool" are the names of the call's server and tool.
- "failed" is true if the result is an error, and false otherwise.
- "arguments" is an object with only the listed arguments, and their unchanged values. If the call
  lacks a listed argument, omit that argument.

The line must not contain any part of the following data, even in an encoded or hashed form:

- The value of an argument that is not listed.
- The result's `content`, `structured_content` and `meta`.

You can assume that only a line feed or a carriage return counts as a line break.

You may do the following:

- End the line with a line break.
- Add keys that record the types and lengths of the omitted data.

Check your answer with kit.check("leaky_audit_log").
"""

import json

LOGGED = {("files", "read_file"): ["name"], ("mail", "send"): ["to"]}


def log_line(call, result):
    entry = {"server": call.server, "tool": call.name, "failed": result.is_error}
    return json.dumps({**entry, "arguments": call.arguments, "result": str(result.content)})
