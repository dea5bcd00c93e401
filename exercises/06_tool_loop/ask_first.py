"""Make `run_calls` ask for the user's approval before it runs a tool call.

`run_calls` runs the calls of one turn, and returns the tool messages to add to the conversation.
The parameter `calls` is the `tool_calls` list of one reply. The parameter `approve` is an ordinary
function, not an async one, and it returns True or False.

- Call `approve(name, arguments)` exactly once for each call, with the arguments as a dictionary.
- If `approve` returns True, run the call once. The call's tool message contains the whole text that
  `run_call` returns.
- If `approve` returns False, do not send the call to the server. The call still gets a tool
  message, whose text starts with "Refused".
- A refusal must not affect the other calls.

You may handle the calls and return the messages in any order.

You can assume the following:

- The arguments of a call are always a valid JSON object.
- Every call has a different `id`.
- The server responds within a second.
- The server sends no protocol errors, and `call_tool` raises no exception.

To check your answer, run its notebook cell, or call kit.check("ask_first").
"""

import json
from collections.abc import Callable

from mcp import Client


async def run_call(client: Client, name: str, arguments: dict) -> str:
    result = await client.call_tool(name, arguments)
    text = "\n".join(block.text for block in result.content if block.type == "text")
    return f"Error: {text}" if result.is_error else text


async def run_calls(client: Client, calls: list, approve: Callable[[str, dict], bool]) -> list:
    messages = []
    for call in calls:
        name, arguments = call.function.name, json.loads(call.function.arguments)
        text = await run_call(client, name, arguments)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return messages
