"""Repair `read_reply`. At present it treats every reply as a success with one block of text.

`reply` is the reply to a `tools/call` request, as a dictionary. Return the pair `(kind, text)`,
where `kind` is "success", "tool error" or "protocol error".

- For a protocol error, the text is the error's message.
- A result is a tool error if `isError` is true. A server may omit `isError` from a successful
  result.
- For a result, take the text of every content block whose `type` is "text". Join these texts with
  newlines, unchanged and in order. If the result has no text block, the text is "".
- A result can also contain blocks of the types "image", "audio", "resource" and "resource_link",
  which have no `text` key. Skip these blocks.

You can assume the following:

- `reply` is a valid reply.
- Every result has a `content` list.

To check your answer, run its notebook cell, or call kit.check("read_reply").
"""


def read_reply(reply):
    return "success", reply["result"]["content"][0]["text"]
