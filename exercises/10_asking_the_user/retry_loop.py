"""Finish `call_with_answers`, the client's side of a multi round-trip request.

- Call the tool with `client.session.call_tool`. Pass `allow_input_required=True`, so that this
  method can return an `InputRequiredResult`.
- While the result is an `InputRequiredResult`, send a retry. Return the final result.
- A result can contain a request state and no questions. Its `input_requests` is then `None`, and
  you must still send a retry.
- A server could ask for input forever, so make at most `max_calls` calls, including the first call.
  If the last allowed call still requires input, raise `RuntimeError`. Keep 5 as the default of
  `max_calls`.
- If a call raises an `MCPError`, let the error propagate to the caller.
- Do not add a timeout, because the user or the server can take any amount of time.

A retry has the same `name` and `arguments` as the first call, and two additional keyword arguments:

- `input_responses` is a dictionary with exactly the same keys as the `input_requests` of the latest
  result. For each request in `input_requests`, call `await ask(request.params)` once. Use the
  return value as the answer, even if the user declined.
- `request_state` is the unchanged `request_state` of the latest result. That value can be `None`.

You can assume the following:

- Every request in `input_requests` is an elicitation, in form mode or in URL mode.
- `max_calls` is between 1 and 20.

Check it with kit.check("retry_loop").
"""

from mcp.types import InputRequiredResult


async def call_with_answers(client, name, arguments, ask, max_calls=5):
    """Call a tool, and pass each of the server's questions to `ask`."""
    return await client.session.call_tool(name, arguments, allow_input_required=True)
