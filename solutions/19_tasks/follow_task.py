"""The polling loop of a client of the Tasks extension."""

from mcp import MCPError


def follow_task(connection, task_id, ask_user, sleep):
    """Poll a task until it ends, and answer its input requests."""
    answered_keys = set()
    while True:
        task = connection.get_task(task_id)
        if task.status == "completed":
            return task.result
        if task.status == "failed":
            raise MCPError(task.error.code, task.error.message)
        if task.status == "cancelled":
            return None
        for key, request in (task.input_requests or {}).items():
            if key not in answered_keys:
                answered_keys.add(key)
                connection.update_task(task_id, {key: ask_user(request)})
        interval_ms = 1000 if task.poll_interval_ms is None else task.poll_interval_ms
        sleep(interval_ms / 1000)
