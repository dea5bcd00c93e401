"""Finish this MCP server for protocol version 2026-07-28. Use only the standard library.

- The server has three methods: `server/discover`, `tools/list` and `tools/call`. The SDK's client
  must be able to use each of them.
- The server declares the `tools` capability.
- The server has one tool, `count_words`, with one string parameter, `text`. The tool returns one
  text block with the number of words, such as "3". Any whitespace separates words.
- The server writes only messages to stdout, in UTF-8 on every operating system.
- The server exits when stdin closes.

The server must also handle each of these inputs, and then continue to serve requests:

    Input                                   Response
    a notification (it has no "id")         none
    a line that is not JSON, including an   error -32700, with no id
        empty line or invalid UTF-8
    any request whose protocol version      error -32022, whose `data` is
        is not VERSION                          {"supported": [VERSION], "requested": that version}
    a method other than the three above     error -32601
    an unknown tool                         error -32602
    `text` is missing or is not a string    a result with "isError": true, and a text block with
                                                an error message

A request's `id` can be any integer or string. A notification can omit `params`, and a `tools/call`
request can omit `arguments`.

You can assume the following:

- Every request has its protocol version in
  `params["_meta"]["io.modelcontextprotocol/protocolVersion"]`.
- Every `tools/call` request has a `name`. If the request has `arguments`, that value is an object.
- A method, a protocol version and a tool's name are always strings.
- Every line ends with LF or CRLF, including the last line.
- A line contains no other CR, and no byte order mark (U+FEFF).
- Outside a JSON string, the only whitespace characters within a line are spaces and tabs.
- If `json.loads` accepts a line, the line is a request or a notification.
- No line has more than 1,000,000 bytes, deeply nested brackets or a number with more than 100
  digits.
- No string contains an unpaired surrogate (a code point from U+D800 to U+DFFF that is not part of a
  character).

The checks cannot grade the wording of an error message. In the tool error, they detect only a few
generic messages, such as "Invalid input". A good message gives the real reason, because a model
reads the message to correct its call.

Check it with kit.check("bare_server").
"""

import json
import sys

VERSION = "2026-07-28"
CACHE = {"ttlMs": 0, "cacheScope": "private"}


def result(**fields):
    return {"result": {"resultType": "complete", **fields}}


def error(code, message, **fields):
    return {"error": {"code": code, "message": message, **fields}}


def answer(method, params):
    if method == "server/discover":
        return result(supportedVersions=[VERSION], capabilities={}, **CACHE)
    return error(-32603, "Not written yet")


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def main():
    for line in sys.stdin.buffer:
        request = json.loads(line)
        send({"id": request["id"], **answer(request["method"], request["params"])})


if __name__ == "__main__":
    main()
