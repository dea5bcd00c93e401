"""Fix four bugs in this tool loop, and then add a limit on the number of tool calls.

The loop can answer "Multiply 7 by 8, then add 15", but other questions break it. `ask` must return
the model's final answer unchanged, and must meet these requirements:

1. Each call that the model proposes gets its own tool message. A call is valid if its arguments are
   a valid JSON object, even if they do not match the tool's input schema. Send every valid call to
   the server unchanged, and do not retry it. If the model proposes the same call twice, send both
   calls.
2. The tool message contains the whole text of every text block in the result. A result can also
   contain other blocks, such as images, or no blocks.
3. After a tool error or a protocol error, the tool message starts with "Error", and the loop
   continues. Do not add that prefix after a success.
4. Nothing that the model writes runs as Python. If a call is not valid, do not send it. Its tool
   message starts with "Error", and the loop continues.

A model can propose any number of calls in one turn, so a limit on turns does not limit calls. Add
that limit:

- For one question, send only the first MAX_CALL_COUNT valid calls to the server, counted over all
  turns. A call counts if it is sent, even if it then fails.
- Each further call gets a tool message that starts with "Error", and the loop continues.

Keep this existing behavior:

- After MAX_TURN_COUNT requests to the model with no final answer, return "Stopped with no answer."
- Each request to the model contains the unchanged question, all earlier calls and their tool
  messages.
- Each request includes `tools`, with the definitions that `as_function` creates.

You may do the following:

- You may join the texts of a result, or send them as JSON.
- In later requests, you may replace the arguments of a call that is not valid with `{}`.
- If the server does not list a tool, you may treat a call of that tool as not valid.
- If the model still proposes calls in its last turn (turn number `MAX_TURN_COUNT`), you may skip
  those calls.
- You may omit `tools` from the last allowed request.
- You may omit `tools` after you have sent MAX_CALL_COUNT calls.

You can assume the following:

- The server lists at least one tool, and lists all its tools in one response.
- The model and the server respond within a second. For a valid call, `MCPError` is the only
  exception that `call_tool` raises.
- Every reply is complete, and a final answer is always a string.
- If a request omits `tools`, the reply is a final answer.
- Every call in a conversation has a different `id`.
- The arguments never contain `NaN`, `Infinity`, a number with more than 100 digits or outside the
  range of `float`, or more than 100 levels of nesting.

To check your answer, run its notebook cell, or call kit.check("tutorial_loop").
"""

import json

from mcp import Client, MCPError
from openai import AsyncOpenAI

MAX_TURN_COUNT = 10
MAX_CALL_COUNT = 12


def as_function(tool) -> dict:
    function = {"name": tool.name, "description": tool.description or ""}
    return {"type": "function", "function": function | {"parameters": tool.input_schema}}


async def ask(llm: AsyncOpenAI, model: str, client: Client, question: str) -> str:
    tools = [as_function(tool) for tool in (await client.list_tools()).tools]
    messages = [{"role": "user", "content": question}]
    for _ in range(MAX_TURN_COUNT):
        completion = await llm.chat.completions.create(model=model, messages=messages, tools=tools)
        reply = completion.choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.to_dict())
        call = reply.tool_calls[0]
        result = await client.call_tool(call.function.name, eval(call.function.arguments))
        text = result.content[0].text
        messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    return "Stopped with no answer."
