"""Repair `may_use`, which must return whether a client and a server can use a method.

`client` and `server` are the capabilities that each side declared, as dictionaries from their JSON
messages. `FEATURES` maps each method to the capability that the method needs.

- Each capability belongs to either the client or the server, as the table in "Decide which methods
  are available" shows. Return `True` if the side that the capability belongs to declared it, with
  or without options. Otherwise, return False.
- A method that is not in `FEATURES`, such as `server/discover`, needs no capability. Return True
  for such a method.
- Two calls with the same method and the same two dictionaries must return the same result. A
  function that changes `client` or `server` can break this rule.

You can assume the following:

- `FEATURES` is correct.
- Each value in `client` and `server` is a dictionary of options, and never None.

To check your answer, run its notebook cell, or call kit.check("capability_gate").
"""

FEATURES = {
    "tools/list": "tools",
    "tools/call": "tools",
    "resources/read": "resources",
    "prompts/get": "prompts",
    "completion/complete": "completions",
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


def may_use(method, client, server):
    feature = FEATURES.get(method)
    return bool(client.get(feature) and server.get(feature))
