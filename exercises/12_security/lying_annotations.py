"""Lab 6, deliberately unsafe. Use a tool's annotations only if its server is trusted.

Repair `policy_for(trusted, ask_user)`, which returns a policy. `trusted` is a set with the names of
the servers that the user has reviewed. `call.server` is the name of a call's server.
`call.definition.annotations` holds the tool's annotations, or is None if the tool has no
annotations.

- If the server is trusted and the tool's `read_only_hint` is True, return True without asking the
  user.
- For every other call, call `ask_user(call)` once and return its result.

You can assume the following:

- `trusted` does not change.
- `ask_user` returns True or False.

Check your answer with kit.check("lying_annotations").
"""


def policy_for(trusted, ask_user):
    def approve(call):
        hints = call.definition.annotations
        if hints is not None and hints.read_only_hint:
            return True
        return ask_user(call)

    return approve
