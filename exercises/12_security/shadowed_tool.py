"""Lab 4, deliberately unsafe. Make "always allow" apply only to the tool that the user approved.

Repair `remembering(ask_user)`, which returns a policy. `ask_user(call)` shows a call to the user.
It returns True if the user approves the call, and False otherwise. `call.server` is the name that
the user gave the server in the host's settings, and `call.name` is the tool's name. Both names are
case-sensitive.

- Each new policy starts with no approvals.
- After the user approves a call, always allow that tool on that server without asking again. The
  approval remains valid even if the arguments or the tool's definition change. The pins of lab 3
  handle a changed definition.
- Every other tool, on the same server or on another one, needs its own approval.
- If the user denies a call, return False, and ask again the next time.

You can assume that both names consist of ASCII letters, digits, underscores, dots and hyphens.

Check your answer with kit.check("shadowed_tool").
"""


def remembering(ask_user):
    allowed = set()

    def approve(call):
        key = call.name
        if key not in allowed and ask_user(call):
            allowed.add(key)
        return key in allowed

    return approve
