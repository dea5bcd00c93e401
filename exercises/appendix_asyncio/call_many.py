"""Change `call_many`, which makes its tool calls one after another, to run them concurrently.

The parameter `calls` is a list of `(tool name, arguments)` pairs, where the arguments are a
dictionary. The list can be empty.

- Make each call exactly once, without a timeout. Do not change `calls`.
- Run at most `limit` calls at the same time, so that the server is not overloaded.
- Whenever fewer than `limit` calls are running, start a waiting call immediately (within about 0.01
  seconds).
- Return a list with the result of each call, in the order of `calls`. A call's result is the object
  that `client.call_tool` returns.
- If a call raises any kind of `Exception`, put the exception object in the list at that call's
  index, and finish the other calls.

You can assume the following:

- `calls` has at most 300 pairs.
- `limit` is an integer from 1 to 200.

The checks simulate the event loop's clock, so they cannot grade an answer that uses threads.

To check your answer, run its notebook cell, or call kit.check("call_many").
"""

import asyncio


async def call_many(client, calls, limit):
    """Make several tool calls on a connected client."""
    results = []
    for name, arguments in calls:
        results.append(await client.call_tool(name, arguments))
    return results
