"""Lab 1, deliberately unsafe. Allow only the tool calls that the user's job needs.

The user chooses a job and a ticket number. The host then calls `policy_for(job, ticket)`, which
returns an approval policy. A policy is a function that receives a call, and returns True to allow
the call or False to deny it. A call has the attributes `server`, `name` and `arguments`. Complete
`policy_for` so that its policy follows these rules:

- The job "summarize" may call `read_ticket`.
- The job "resolve" may call `read_ticket` and `close_ticket`.
- The call's argument `number` must equal `ticket`. Deny the call if `number` is missing or has any
  other value, such as the string "31" for ticket 31.
- Deny every other tool, including tools that the server adds later.

You can assume the following:

- `job` is "summarize" or "resolve".
- `ticket` is an integer of 0 or more.
- Every call goes to the server "desk".

You may do the following:

- Allow or deny a call that follows the rules but also has other arguments.
- Treat values that are equal in Python, such as `31` and `31.0`, as the same number.

Check your answer with kit.check("planted_ticket").
"""


def policy_for(job, ticket):
    def approve(call):
        return True

    return approve
