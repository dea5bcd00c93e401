"""Make the function `pair` match each request in a log with its reply.

`log` is a list of JSON-RPC messages, as dictionaries, in the order in which they were sent. The
list can have thousands of messages. A reply is a message that has a `result` key or an `error` key,
even if the value of `result` is empty or None. An id can be any string or integer.

- Return a list of `(request, reply)` pairs, in the order of the requests. Each pair contains the
  complete dictionaries from `log`.
- If a request has no reply, use None as its reply.
- Skip notifications.
- A reply can match only an earlier request that is still unanswered. If no such request has the
  reply's id, skip the reply.
- An error reply can also have the id None, which matches no request.
- After a request has been answered, a later request can use the same id.
- Do not change `log`.

You can assume the following:

- Only the client sends requests.
- Every reply has an `id` key.
- Requests that are unanswered at the same time have different ids.

To try a real log, use [message.payload for message in wire.trace.messages].

To check your answer, run its notebook cell, or call kit.check("pair_replies").
"""


def pair(log):
    # This is correct only if each request is followed directly by its reply.
    return list(zip(log[::2], log[1::2], strict=False))
