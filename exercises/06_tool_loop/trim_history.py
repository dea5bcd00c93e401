"""Repair `trim`, which shortens a conversation so that each request to the model costs less.

Sometimes `trim` keeps a tool message, but removes the assistant message that contains the matching
call. The model's API then rejects the conversation with the status 400.

An exchange is one user message and all the messages that follow it, up to the next user message.

- Keep as many of the latest whole exchanges as possible, with at most `limit` messages in total. Do
  not skip an exchange in order to keep an older one.
- Always keep the whole last exchange, even if it has more than `limit` messages.
- Return the kept messages as one list, in the original order.
- Do not change `messages`.
- `trim` must also work for a long conversation, of up to 1,200 exchanges.

You can assume the following:

- `messages` is a list of dictionaries with the roles "user", "assistant" and "tool".
- The first message is a user message.
- `limit` is an integer that is 0 or more.

To check your answer, run its notebook cell, or call kit.check("trim_history").
"""


def trim(messages: list[dict], limit: int) -> list[dict]:
    return messages[-limit:]
