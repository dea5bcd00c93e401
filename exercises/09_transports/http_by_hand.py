"""Write the two functions that a Streamable HTTP client needs to send a request and read the reply.

`headers_for(request)` receives a JSON-RPC request as a dictionary, with any method and protocol
version. The function must not modify the request. It returns a new dictionary with only these HTTP
headers:

- `Accept` lists both content types that the server can respond with.
- `MCP-Protocol-Version` is the protocol version in the request's `_meta`.
- `Mcp-Method` is the request's method.
- `Mcp-Name` is the name of the tool for `tools/call`, the name of the prompt for `prompts/get`, and
  the URI for `resources/read`. Omit this header for other methods.
- `Content-Type` is optional, because the HTTP client adds that header for you.

`messages_in(content_type, body)` receives the content type and the complete text of a response. It
returns the JSON-RPC messages in order, as a list of dictionaries. The content type can end with
`; charset=utf-8`. An `application/json` body is one message. A `text/event-stream` body is a stream
of server-sent events (SSE), and follows these rules:

- Each line ends with LF or CRLF, and each event ends with an empty line.
- A data line starts with exactly `data:`. A space after the colon is optional.
- An event can have several data lines. To get the event's message, remove `data:` from the start of
  each data line. Then join the lines with LF, and parse the text as JSON.
- Ignore all other lines, such as `id: 7` and the comment `: ping`.
- An event with no data line contains no message.

You can assume the following:

- A name or a URI is printable ASCII, and needs no encoding.
- A name or a URI has at least one character, and has no space at either end.
- For the three methods that need `Mcp-Name`, `params` never has both a `name` and a `uri`.
- Every request has a protocol version in its `_meta`, and has the name or the URI that its method
  needs.
- If an event has data lines, their joined text is exactly one message.
- In a stream, no line consists only of spaces or other whitespace. Empty lines do occur.
- In a stream, no line is only the word `data`.
- In a stream, every CR is part of a CRLF line ending.
- A body does not start with a byte order mark (U+FEFF).

Check it with kit.check("http_by_hand").
"""

import json


def headers_for(request):
    return {"Accept": "application/json"}


def messages_in(content_type, body):
    return [json.loads(body)]
