"""Repair two functions that build JSON-RPC messages. Each must return its message as a dictionary.

`call_message` must return a request that calls the tool named `tool` with the dictionary
`arguments`.

- A real server that uses protocol version 2026-07-28 must accept the request. `META` has the
  required metadata.
- The request's id must be `request_id`, unchanged.
- Remove each key that does not belong in a `tools/call` request or in its `params`. This lesson's
  traces show valid requests.
- If `progress_token` is not None, the request must ask for progress notifications with that token.
  The lesson's `make_tea` trace shows where a real client puts the token.
- If `progress_token` is None, the request must have no `progressToken` key.
- Every call of `call_message` uses the same `META` dictionary. Make sure that one request's token
  never appears in another request.

`cancel_message` must return a notification with the method `notifications/cancelled`, which asks
the server to stop working on a request. The notification's `params` must contain `request_id`,
unchanged, under the key `requestId`.

Both functions must follow these rules:

- Accept any string or integer, including 0, as an id or a progress token.
- A later call must not change a message that was already returned. If several messages share a
  dictionary, a change to that dictionary changes all of them.

You may add extra keys inside `_meta`.

To check your answer, run its notebook cell, or call kit.check("broken_envelopes").
"""

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def call_message(request_id, tool, arguments, progress_token=None):
    message = {"jsonrpc": "2.0", "id": request_id, "method": tool, "params": arguments}
    if progress_token is not None:
        message["progressToken"] = progress_token
    return message


def cancel_message(request_id):
    return {"jsonrpc": "2.0", "id": request_id, "method": "notifications/cancelled"}
