"""`Task`, the server's state machine for one tool call."""

import asyncio
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from mcp import MCPError
from mcp.server.elicitation import (
    AcceptedElicitation,
    CancelledElicitation,
    DeclinedElicitation,
    ElicitationResult,
    render_elicitation_schema,
)
from mcp_types import (
    INVALID_PARAMS,
    MISSING_REQUIRED_CLIENT_CAPABILITY,
    CallToolResult,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitResult,
    ErrorData,
    InputRequests,
)
from pydantic import BaseModel, ValidationError

from .messages import TERMINAL_STATUSES, TaskStatus

Form = TypeVar("Form", bound=BaseModel)


@dataclass(frozen=True)
class _PendingInput:
    request: ElicitRequest
    schema: type[BaseModel]
    future: asyncio.Future[Any]


class Task:
    """The state of one tool call. A tool calls `set_status_message` and `elicit`.

    Args:
        task_id: The id by which a client refers to the task.
        owner: The authenticated identity of the caller, or None if there is none.
        job: The asyncio task that runs the tool.
        get_time: Returns the current time.
        missing_capabilities: The capabilities that `elicit` needs and the caller did not declare.
    """

    def __init__(
        self,
        task_id: str,
        owner: str | None,
        job: asyncio.Task[Any],
        get_time: Callable[[], datetime],
        missing_capabilities: Mapping[str, Any],
    ) -> None:
        self.task_id = task_id
        self.owner = owner
        self.status: TaskStatus = "working"
        self.status_message: str | None = None
        self.created_at = self.last_updated_at = get_time()
        self.result: CallToolResult | None = None
        self.error: ErrorData | None = None
        self._job = job
        self._get_time = get_time
        self._missing_capabilities = dict(missing_capabilities)
        self._pending_inputs: dict[str, _PendingInput] = {}
        self._input_numbers = itertools.count(1)

    @property
    def is_terminal(self) -> bool:
        """Whether the status can no longer change."""
        return self.status in TERMINAL_STATUSES

    @property
    def input_requests(self) -> InputRequests | None:
        """The pending requests by key, or None unless the status is `input_required`."""
        if self.status != "input_required":
            return None
        return {key: pending.request for key, pending in self._pending_inputs.items()}

    def set_status_message(self, message: str) -> None:
        """Set the `statusMessage` that the client's next poll receives.

        Args:
            message: A description of the progress, for a user or a model.
        """
        self._set_status(self.status, str(message))

    async def elicit(self, message: str, schema: type[Form]) -> ElicitationResult[Form]:
        """Request form input. The status is `input_required` until the client responds.

        Args:
            message: The question.
            schema: A pydantic model with fields of primitive types.

        Returns:
            The user's `action` and, if that is "accept", the validated `data`.

        Raises:
            MCPError: The caller did not declare both this extension and form elicitation.
        """
        if self._missing_capabilities:
            raise MCPError(
                MISSING_REQUIRED_CLIENT_CAPABILITY,
                "The tool needs input from the user, but the client did not declare "
                f"{self._missing_capabilities}.",
                {"requiredCapabilities": self._missing_capabilities},
            )
        params = ElicitRequestFormParams(
            message=message, requested_schema=render_elicitation_schema(schema)
        )
        key = f"input-{next(self._input_numbers)}"  # A task must never reuse a key.
        future: asyncio.Future[ElicitationResult[Form]] = asyncio.Future()
        self._pending_inputs[key] = _PendingInput(ElicitRequest(params=params), schema, future)
        self._update_input_status()
        try:
            return await future
        finally:
            if self._pending_inputs.pop(key, None):  # The tool has stopped waiting.
                self._update_input_status()

    def deliver_responses(self, responses: Mapping[str, Mapping[str, Any]]) -> None:
        """Resume each `elicit` call that has a response. Unknown and resolved keys are ignored.

        Args:
            responses: The `inputResponses` of a `tasks/update` request.

        Raises:
            MCPError: A response does not match its form. Every request then remains pending.
        """
        results = {
            key: _parse_response(key, responses[key], pending.schema)
            for key, pending in self._pending_inputs.items()
            if key in responses and not pending.future.done()
        }
        for key, result in results.items():
            self._pending_inputs.pop(key).future.set_result(result)
            self._update_input_status()

    def record_result(self, result: CallToolResult) -> None:
        """End the task with the tool's result.

        Args:
            result: The result, which can be a tool error.
        """
        if not self.is_terminal:
            self.result = result
            self._set_status("completed", None)

    def record_error(self, error: ErrorData) -> None:
        """End the task with a JSON-RPC error.

        Args:
            error: The error that `tools/call` would have returned.
        """
        if not self.is_terminal:
            self.error = error
            self._set_status("failed", error.message)

    def cancel(self, reason: str) -> None:
        """End the task, and raise `asyncio.CancelledError` in the tool at its current `await`.

        Args:
            reason: The final `statusMessage`.
        """
        if not self.is_terminal:
            self._set_status("cancelled", reason)
            self._job.cancel()

    def _update_input_status(self) -> None:
        status: TaskStatus = "input_required" if self._pending_inputs else "working"
        self._set_status(status, self.status_message)

    def _set_status(self, status: TaskStatus, message: str | None) -> None:
        if not self.is_terminal:
            self.status = status
            self.status_message = message
            self.last_updated_at = self._get_time()


def _parse_response(
    key: str, response: Mapping[str, Any], schema: type[Form]
) -> ElicitationResult[Form]:
    try:
        result = ElicitResult.model_validate(response)
        if result.action == "accept":
            return AcceptedElicitation(data=schema.model_validate(result.content or {}))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"]))
        description = f"inputResponses[{key!r}] is invalid at {field_path!r}: {first_error['msg']}"
        raise MCPError(INVALID_PARAMS, description) from error
    return DeclinedElicitation() if result.action == "decline" else CancelledElicitation()
