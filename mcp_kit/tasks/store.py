"""`TaskStore`: a server's tasks in memory, with their ownership, expiry and limits."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta

from mcp import MCPError
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import INVALID_PARAMS

from .task import Task


class TaskStore:
    """The tasks that have not expired.

    Args:
        ttl_ms: The time after its creation at which a task is cancelled and deleted.
        max_running_count: The maximum number of unfinished tasks of one owner.
        max_stored_count: The maximum number of tasks, including the finished ones.
        get_time: Returns the current time.
    """

    def __init__(
        self,
        ttl_ms: int,
        max_running_count: int,
        max_stored_count: int,
        get_time: Callable[[], datetime],
    ) -> None:
        self._ttl = timedelta(milliseconds=ttl_ms)
        self._max_running_count = max_running_count
        self._max_stored_count = max_stored_count
        self._get_time = get_time
        self._tasks: dict[str, Task] = {}  # In order of creation, and therefore of expiry.

    def add_task(self, task: Task) -> None:
        """Store a new task.

        Args:
            task: The task.

        Raises:
            ToolError: A limit would be exceeded.
        """
        self._delete_expired_tasks()
        if len(self._tasks) >= self._max_stored_count:
            raise ToolError(
                f"The server already stores {self._max_stored_count} tasks (max_stored_count). "
                "Try again after one has expired."
            )
        running_count = sum(
            stored_task.owner == task.owner and not stored_task.is_terminal
            for stored_task in self._tasks.values()
        )
        if running_count >= self._max_running_count:
            raise ToolError(
                f"This caller already has {running_count} unfinished tasks (max_running_count). "
                "Wait for one to finish, or cancel one."
            )
        self._tasks[task.task_id] = task
        # The timer stops an abandoned task even if no further request arrives.
        ttl_seconds = self._ttl.total_seconds()
        asyncio.get_running_loop().call_later(ttl_seconds, self._delete_task, task.task_id)

    def get_task(self, task_id: str, owner: str | None) -> Task:
        """Return one caller's task.

        Args:
            task_id: The id of the task.
            owner: The authenticated identity of the caller, or None if there is none.

        Returns:
            The task.

        Raises:
            MCPError: The task is unknown, has expired or has another owner. The error is the same
                in each case, so that it does not reveal another caller's tasks.
        """
        self._delete_expired_tasks()
        task = self._tasks.get(task_id)
        if task is None or task.owner != owner:
            raise MCPError(INVALID_PARAMS, "The taskId is unknown, or its task has expired.")
        return task

    def _delete_expired_tasks(self) -> None:
        now = self._get_time()
        while self._tasks:
            oldest_task = next(iter(self._tasks.values()))
            if now < oldest_task.created_at + self._ttl:
                break
            self._delete_task(oldest_task.task_id)

    def _delete_task(self, task_id: str) -> None:
        task = self._tasks.pop(task_id, None)
        if task:
            task.cancel("The task has expired.")
