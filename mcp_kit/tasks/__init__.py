"""The Tasks extension of MCP, for servers and clients.

This package imports only the SDK and its dependencies, so a copy of it works without the kit. Read
`messages` first, then `server` and `client`.
"""

from .client import (
    TaskCancelledError,
    TasksClientExtension,
    cancel_task,
    get_task,
    start_tool_call,
    update_task,
    wait_for_task,
)
from .messages import EXTENSION_ID, CreateTaskResult, GetTaskResult
from .server import TasksServerExtension
from .simulated_clock import SimulatedClock
from .task import Task

__all__ = [
    "EXTENSION_ID",
    "CreateTaskResult",
    "GetTaskResult",
    "SimulatedClock",
    "Task",
    "TaskCancelledError",
    "TasksClientExtension",
    "TasksServerExtension",
    "cancel_task",
    "get_task",
    "start_tool_call",
    "update_task",
    "wait_for_task",
]
