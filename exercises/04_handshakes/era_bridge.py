"""Make `modernize` convert a legacy client's request into one that a 2026-07-28 server accepts.

A bridge is a program that converts the messages between a legacy client and a modern server.

The bridge answers the client's `initialize` request itself, and stores that request. The parameter
`hello` is the stored request, and the parameter `request` is a later request from the same client.
Both are whole JSON-RPC messages, as dictionaries.

- Return a copy of `request` with three more keys in the `_meta` of its `params`. The values of
  these keys are the protocol version 2026-07-28, the client's capabilities, and the client's
  `clientInfo`. This lesson's modern requests show the three keys, which start with `PREFIX`.
- Use the capabilities and `clientInfo` from `hello`, unchanged.
- Keep everything else in `request`, including any keys that are already in its `_meta`.
- Handle a request with any method except `initialize`. Also handle a request that has no `params`
  or no `_meta`.
- Do not change `request` or `hello`.

You can assume the following:

- `hello` always has the client's capabilities and `clientInfo`.
- `request` contains none of the three new keys.
- `params` and `_meta` are dictionaries when they are present.

To check your answer, run its notebook cell, or call kit.check("era_bridge").
"""

import copy

PREFIX = "io.modelcontextprotocol/"


def modernize(hello, request):
    return request
