"""Lab 2, deliberately unsafe. Send an untrusted server only words that the user typed.

Complete `policy_for(question)`, which returns a policy. The policy returns True to allow a call, or
False to deny it. The provided function `words` splits the user's question into words.

- Allow every call whose `call.server` is in `TRUSTED`. The members of `TRUSTED` can change between
  two questions.
- Allow a call to any other server if all of its arguments are safe, and deny the call otherwise. A
  call with no arguments sends no data, so allow it.

An argument is safe if it meets both of these conditions:

- The argument's name is a key of `call.definition.input_schema["properties"]`. If the schema has no
  "properties", every argument is unsafe.
- The argument's value is a string that equals an item of `words(question)`. The model can send any
  JSON value, and a value of another type is unsafe.

Check your answer with kit.check("poisoned_description").
"""

import re

TRUSTED = {"files"}


def words(question):
    return re.findall(r"\w+", question)


def policy_for(question):
    def approve(call):
        return True

    return approve
