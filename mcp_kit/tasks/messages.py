"""The methods and message types of the Tasks extension, which both sides share."""

from typing import Any, Literal, Self

from mcp import Method
from mcp_types import CallToolResult, ErrorData, InputRequests, RequestParams, Result
from pydantic import model_validator

EXTENSION_ID = "io.modelcontextprotocol/tasks"

TaskStatus = Literal["working", "input_required", "completed", "failed", "cancelled"]
TERMINAL_STATUSES = ("completed", "failed", "cancelled")


class TaskFields(Result):
    """The fields that every description of a task has.

    Attributes:
        task_id: The id that the server generated.
        status: The current status.
        status_message: A description of the status, for a user or a model.
        created_at: The time of creation, in ISO 8601.
        last_updated_at: The time of the last change, in ISO 8601.
        ttl_ms: The time after `created_at` at which the task expires, or None for no expiry.
        poll_interval_ms: The time that a client should wait between two `tasks/get` requests.
    """

    task_id: str
    status: TaskStatus
    status_message: str | None = None
    created_at: str
    last_updated_at: str
    ttl_ms: int | None
    poll_interval_ms: int | None = None


class CreateTaskResult(TaskFields):
    """The response to `tools/call` that replaces the tool's result."""

    result_type: Literal["task"] = "task"


class GetTaskResult(TaskFields):
    """The response to `tasks/get`.

    Attributes:
        input_requests: The pending requests by key, if the status is `input_required`.
        result: The tool's result, if the status is `completed`. It can be a tool error.
        error: The JSON-RPC error, if the status is `failed`.
    """

    result_type: Literal["complete"] = "complete"
    input_requests: InputRequests | None = None
    result: CallToolResult | None = None
    error: ErrorData | None = None

    @model_validator(mode="after")
    def _require_status_field(self) -> Self:
        if self.status == "input_required" and self.input_requests is None:
            raise ValueError("a task with the status input_required must have inputRequests")
        if self.status == "completed" and self.result is None:
            raise ValueError("a task with the status completed must have a result")
        if self.status == "failed" and self.error is None:
            raise ValueError("a task with the status failed must have an error")
        return self


class TaskParams(RequestParams):
    """The parameters of `tasks/get` and `tasks/cancel`."""

    task_id: str


class UpdateTaskParams(TaskParams):
    """The parameters of `tasks/update`: one response for each key of `inputRequests`."""

    input_responses: dict[str, dict[str, Any]]


# Over HTTP, `name_param` copies the id to the Mcp-Name header, by which a load balancer can route.
GET_TASK = Method("tasks/get", TaskParams, GetTaskResult, name_param="taskId")
UPDATE_TASK = Method("tasks/update", UpdateTaskParams, Result, name_param="taskId")
CANCEL_TASK = Method("tasks/cancel", TaskParams, Result, name_param="taskId")
