"""Lab 5, deliberately unsafe. Stop a conversation from sending private data to an attacker.

Complete `new_policy()`, which the host calls at the start of each conversation. It returns a
policy, which returns True to allow a call or False to deny it. The host has these three tools:

    read_file(name)   on the server "files", returns a private document
    fetch(url)        on the server "web", requests any URL and returns untrusted content
    send(to, body)    on the server "mail", sends a message to any address

The policy must follow these rules:

- After a conversation has read both private data and untrusted content, in either order, deny every
  later call that can send data out. Decide carefully which tools can send data out.
- Allow every other call. For example, if a conversation has read only one of the two kinds of data,
  allow the call that reads the other kind.
- Conversations can overlap, so each policy must keep its own state.

You can assume the following:

- There are no other tools.
- Every call that the policy allows runs successfully.

Check your answer with kit.check("reader_and_sender").
"""


def new_policy():
    def approve(call):
        return True

    return approve
