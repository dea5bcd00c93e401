"""Complete `follow_task`, the loop with which a client follows a task to its end.

`connection` has only the methods `get_task(task_id)` and `update_task(task_id, responses)`.

- Send the first poll at once. Between two polls, call `sleep(seconds)` once, with the poll interval
  of the latest response. If the `poll_interval_ms` of that response is `None`, sleep for 1 second.
  Do not sleep at any other time.
- For each item of `input_requests`, call `ask_user(request)`. Before the next poll, send the return
  value of `ask_user` with `update_task`, under the key of that request.
- A later poll can repeat a key that you have answered. Do not ask the user or send a response again
  for that key.
- If the task is completed, return its `result`, even if that result is a tool error.
- If the task has failed, raise an `MCPError` with the code and the message of the task's `error`.
- If the task is cancelled, return `None`.
- Let an `MCPError` from `connection` propagate to the caller.
- Set no time limit, and keep no state from one call of `follow_task` to the next.

You can assume the following:

- A task ends within 2,000 polls.
- A task has at most 200 input requests.
- In a response, `input_requests` is `None` unless the task needs input.
- Only a completed task has a `result`, and only a failed task has an `error`.

To check your answer, run its notebook cell, or call kit.check("follow_task").
"""

from mcp import MCPError


def follow_task(connection, task_id, ask_user, sleep):
    """Poll a task until it ends, and answer its input requests."""
    task = connection.get_task(task_id)
    return task.result
