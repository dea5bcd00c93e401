"""The status history of each task in a conversation."""

from mcp_kit.protocol.events import JsonObject, Message, coerce_to_dict

MAX_HISTORY_LENGTH = 8
MAX_STATUS_CHARACTERS = 20


def find_task(message: Message) -> JsonObject:
    """Return the task that a result or a notification describes, in either protocol era.

    Args:
        message: Any message.

    Returns:
        The object that has `taskId` and `status`, or an empty dictionary.
    """
    body = message.params if message.shape == "notification" else message.result
    for candidate in (body, coerce_to_dict(body.get("task"))):
        if isinstance(candidate.get("taskId"), str) and isinstance(candidate.get("status"), str):
            return candidate
    return {}


class TaskHistory:
    """The recent statuses of each task, given the messages in the order of transmission."""

    def __init__(self) -> None:
        self._statuses_by_task: dict[tuple[str, str], tuple[str, ...]] = {}

    def track_message(self, message: Message, request: Message | None) -> tuple[str, ...]:
        """Record the status that a message reports.

        Args:
            message: The next message.
            request: The request of `message`, if that is a response.

        Returns:
            The successive statuses of the task that the message concerns, ending with the current
            one. Empty if it concerns no task, or if no status has been reported.
        """
        task = find_task(message)
        task_id = task.get("taskId", (request or message).params.get("taskId"))
        if not isinstance(task_id, str):
            return ()
        task_key = (message.server, task_id)
        statuses = self._statuses_by_task.get(task_key, ())
        status = task.get("status", "")[:MAX_STATUS_CHARACTERS]
        if status and statuses[-1:] != (status,):
            statuses = (*statuses, status)[-MAX_HISTORY_LENGTH:]
            self._statuses_by_task[task_key] = statuses
        return statuses
