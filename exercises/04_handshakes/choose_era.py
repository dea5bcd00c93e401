"""Repair `choose`, which decides how a client continues after a `server/discover` request.

`reply` is the server's whole JSON-RPC reply as a dictionary, or None if the server did not reply.
`ours` lists the modern protocol versions that this client supports.

- A modern server sends a result, or an error with the code -32022 (unsupported protocol version).
  Return the newest version that both the client and the server support. If they have no version in
  common, return None.
- In this exercise, a legacy server sends an error with any other code, or does not reply. For a
  legacy server, return "initialize".
- The server's list of versions and `ours` can be in any order. Each list can be empty, and can
  contain duplicates.
- Do not add items to `ours` or remove items from it, because the caller uses that list again.

The result and the -32022 error both list the server's versions, but under different keys. To find
the two keys, read events 2 and 4 in the first stepper of the lesson's section "Request a version
that the server does not support".

You may compare versions as strings, because every version is a date in the format YYYY-MM-DD.

To check your answer, run its notebook cell, or call kit.check("choose_era").
"""


def choose(reply, ours):
    if "error" in reply and reply["error"]["code"] == -32601:
        return "initialize"
    return reply["result"]["supportedVersions"][0]
