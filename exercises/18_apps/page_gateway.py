"""Write `handle_page_request`, the part of a host that responds to a request from an App's page.

`request` is a JSON-RPC request, and `tools` is the list from `tools/list`. Both are JSON data.
Return a JSON-RPC response with `jsonrpc`, the request's `id`, and either `result` or `error`. An
error has a `code` and a nonempty `message`. Apply the first rule that matches:

1. If the method is not `tools/call`, return the error -32601.
2. If the tool is not in `tools`, or is hidden from a page, return the error -32602. A tool is
   hidden if it has a list in `_meta.ui.visibility`, and that list does not contain `"app"`.
3. If `approve(name, arguments)` returns `False`, return the error -32000.
4. Otherwise, the result is the return value of `call_tool(name, arguments)`.

These requirements also apply:

- Read `name` and `arguments` from the request's `params`. If `arguments` is absent, use `{}`.
- Call `approve` once for each request that reaches rule 3, and never for another request. Call
  `call_tool` only in rule 4, and only once.
- Do not modify `request` or `tools`.
- If `approve` or `call_tool` raises an exception, do not retry. Either let the exception propagate,
  raise another exception, or return a response that contains a JSON-RPC error or a tool error.

You can assume the following:

- If a request has `params`, the value is a dict.
- A `tools/call` request has `params` with a string `name`. Its `arguments` value is a dict, if
  present.
- An id is a string or an integer.
- Tool names are unique.
- An optional key may be absent, but its value is never null. If present, `_meta` and `ui` are
  dicts, and `visibility` is a list of strings.
- `approve` returns a bool, and `call_tool` returns a dict.

To check your answer, run its notebook cell, or call kit.check("page_gateway").
"""


def handle_page_request(request, tools, approve, call_tool):
    # This version lets a page call anything.
    params = request["params"]
    result = call_tool(params["name"], params["arguments"])
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}
