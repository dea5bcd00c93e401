"""Write `score_calls(case, calls)`, which scores one trial.

`case["tool"]` is the name of the expected tool, or `None` if the model must call no tool.
`case["arguments"]` holds the expected arguments. If that key is absent, the case lists no
arguments. `calls` is the list of the `(tool name, arguments)` pairs that the model proposed, in
order.

If `case["tool"]` is `None`, return `"passed"` for an empty `calls` list, and `"wrong_tool"` for any
other list. If the case expects a tool, apply these rules:

- Return `"wrong_tool"` if any call names another tool, or if the expected tool was never called.
- Otherwise, return `"wrong_arguments"` if the last call omits an expected argument, or has another
  value for that argument. Compare values with `==`. Ignore the arguments of earlier calls, and any
  argument that the case does not list.
- Otherwise, return `"passed"`.

Do not modify `case` or `calls`.

You can assume the following:

- A tool name is a non-empty string.
- The arguments of a case or of a call are a dictionary of JSON values.

To check your answer, run its notebook cell, or call kit.check("score_calls").
"""


def score_calls(case, calls):
    """Score the calls that a model proposed for one case."""
    return "passed"
