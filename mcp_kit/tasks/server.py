"""The server side of the Tasks extension.

Each tool call runs in an asyncio task, its job. The response to `tools/call` is whichever comes
first: the job's result, or the `CreateTaskResult` of a tool that calls `start_task`. Invalid
arguments and multi round-trip requests therefore have their usual responses, and create no task.
"""

import asyncio
import functools
import logging
import secrets
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from mcp import MCPError
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.extension import Extension, ExtensionMiddleware, HandleNext, MethodBinding
from mcp.server.mcpserver import Context, require_client_extension
from mcp.server.request_state import authenticated_principal
from mcp_types import INTERNAL_ERROR, CallToolRequestParams, CallToolResult, ErrorData, Result
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from .messages import (
    CANCEL_TASK,
    EXTENSION_ID,
    GET_TASK,
    UPDATE_TASK,
    CreateTaskResult,
    GetTaskResult,
    TaskParams,
    UpdateTaskParams,
)
from .store import TaskStore
from .task import Task

RequestContext = ServerRequestContext[Any, Any]

logger = logging.getLogger(__name__)


class _ToolCall:
    """A `tools/call` request whose tool may start a task."""

    job: asyncio.Task[HandlerResult]

    def __init__(self) -> None:
        self.task: Task | None = None
        self.create_task_future: asyncio.Future[HandlerResult] = asyncio.Future()


_current_call: ContextVar[_ToolCall] = ContextVar("current_call")


class TasksServerExtension(Extension):
    """Lets the tools of an `MCPServer` run as tasks. It needs asyncio.

    Args:
        ttl_ms: The time after its creation at which a task is cancelled and deleted.
        poll_interval_ms: The time that clients should wait between polls.
        max_running_count: The maximum number of unfinished tasks of one caller. All unauthenticated
            callers count as one.
        max_stored_count: The maximum number of tasks in memory, including the finished ones.
        get_time: Returns the current time, with a time zone. Replace it only in a test.
        generate_id: Returns a new, unguessable task id. Replace it only in a test.

    Raises:
        ValueError: A time or a count is not a positive integer.
    """

    identifier = EXTENSION_ID

    def __init__(
        self,
        *,
        ttl_ms: int = 3_600_000,
        poll_interval_ms: int = 1_000,
        max_running_count: int = 100,
        max_stored_count: int = 10_000,
        get_time: Callable[[], datetime] = lambda: datetime.now(UTC),
        generate_id: Callable[[], str] = lambda: secrets.token_hex(16),
    ) -> None:
        _require_positive_integers(
            ttl_ms=ttl_ms,
            poll_interval_ms=poll_interval_ms,
            max_running_count=max_running_count,
            max_stored_count=max_stored_count,
        )
        self._ttl_ms = ttl_ms
        self._poll_interval_ms = poll_interval_ms
        self._get_time = get_time
        self._generate_id = generate_id
        self._store = TaskStore(ttl_ms, max_running_count, max_stored_count, get_time)

    async def start_task(self, ctx: Context[Any, Any], *, required: bool = False) -> Task:
        """Respond to the current `tools/call` with a task, while the tool continues to run.

        If the client did not declare the extension, the call remains an ordinary request.

        Args:
            ctx: The tool's context.
            required: Whether to reject a client that did not declare the extension.

        Returns:
            The task. The tool's return value becomes its result.

        Raises:
            MCPError: `required` is true, and the client did not declare the extension.
            ToolError: A limit on the number of tasks would be exceeded.
            RuntimeError: The server does not have this extension.
        """
        call = _current_call.get(None)
        if call is None:
            raise RuntimeError(
                "start_task was called outside a tool, or the server lacks the extension. "
                "Create the server with MCPServer(name, extensions=[tasks])."
            )
        request_context = ctx.request_context
        if required:
            require_client_extension(request_context, EXTENSION_ID)
        if call.task:
            return call.task
        missing_capabilities = _find_missing_capabilities(request_context)
        owner = authenticated_principal(request_context)
        task = Task(self._generate_id(), owner, call.job, self._get_time, missing_capabilities)
        if "extensions" not in missing_capabilities:
            self._store.add_task(task)  # tasks/get must work as soon as the client has the id.
            call.job.add_done_callback(functools.partial(_record_outcome, task))
            call.create_task_future.set_result(CreateTaskResult(**self._describe_task(task)))
        call.task = task
        return task

    async def intercept_tool_call(
        self, params: CallToolRequestParams, ctx: RequestContext, call_next: CallNext
    ) -> HandlerResult:
        """Run a tool until it returns or starts a task."""
        call = _ToolCall()

        async def run_tool() -> HandlerResult:
            _current_call.set(call)
            return await call_next(ctx)

        call.job = asyncio.create_task(run_tool())
        try:
            await asyncio.wait(
                [call.job, call.create_task_future], return_when=asyncio.FIRST_COMPLETED
            )
        except asyncio.CancelledError:  # The request was cancelled before it had a response.
            call.job.cancel()
            raise
        if call.create_task_future.done():
            return call.create_task_future.result()
        return call.job.result()

    def methods(self) -> Sequence[MethodBinding]:
        """Return the handlers of the extension's methods, which no legacy revision has."""
        versions = frozenset(MODERN_PROTOCOL_VERSIONS)
        return [
            GET_TASK.server_binding(self._handle_get, protocol_versions=versions),
            UPDATE_TASK.server_binding(self._handle_update, protocol_versions=versions),
            CANCEL_TASK.server_binding(self._handle_cancel, protocol_versions=versions),
        ]

    def middleware_layers(self) -> Sequence[ExtensionMiddleware]:
        """Return the middleware that checks a subscription to tasks."""
        return [_check_subscription]

    async def _handle_get(self, ctx: RequestContext, params: TaskParams) -> GetTaskResult:
        task = self._get_task(ctx, params)
        return GetTaskResult(
            **self._describe_task(task),
            input_requests=task.input_requests,
            result=task.result,
            error=task.error,
        )

    async def _handle_update(self, ctx: RequestContext, params: UpdateTaskParams) -> Result:
        self._get_task(ctx, params).deliver_responses(params.input_responses)
        return Result()

    async def _handle_cancel(self, ctx: RequestContext, params: TaskParams) -> Result:
        self._get_task(ctx, params).cancel("The client cancelled the task.")
        return Result()

    def _get_task(self, ctx: RequestContext, params: TaskParams) -> Task:
        require_client_extension(ctx, EXTENSION_ID)
        return self._store.get_task(params.task_id, authenticated_principal(ctx))

    def _describe_task(self, task: Task) -> dict[str, Any]:
        return {
            "task_id": task.task_id,
            "status": task.status,
            "status_message": task.status_message,
            "created_at": task.created_at.isoformat(),
            "last_updated_at": task.last_updated_at.isoformat(),
            "ttl_ms": self._ttl_ms,
            "poll_interval_ms": self._poll_interval_ms,
        }


def _record_outcome(task: Task, job: asyncio.Task[HandlerResult]) -> None:
    """Set the terminal status of a task whose job has ended."""
    if job.cancelled():
        task.cancel("The server stopped the task.")
        return
    error = job.exception()
    result = None if error else job.result()
    if isinstance(result, CallToolResult):
        task.record_result(result)  # The SDK has already converted a tool's exception to a result.
    elif isinstance(error, MCPError):
        task.record_error(error.error)
    else:
        logger.error("A task returned no tool result. To request input, use elicit", exc_info=error)
        task.record_error(
            ErrorData(code=INTERNAL_ERROR, message="The task returned no tool result.")
        )


def _find_missing_capabilities(ctx: RequestContext) -> dict[str, Any]:
    """Return the capabilities that `Task.elicit` requires and the request did not declare."""
    missing_capabilities: dict[str, Any] = {}
    capabilities = ctx.session.client_capabilities
    extensions = (capabilities and capabilities.extensions) or {}
    if EXTENSION_ID not in extensions or ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        missing_capabilities["extensions"] = {EXTENSION_ID: {}}
    elicitation = capabilities.elicitation if capabilities else None
    # An elicitation capability that names no mode means the form mode.
    if elicitation is None or (elicitation.form is None and elicitation.url is not None):
        missing_capabilities["elicitation"] = {"form": {}}
    return missing_capabilities


async def _check_subscription(ctx: RequestContext, call_next: HandleNext) -> HandlerResult:
    """Reject a subscription to tasks from a client that did not declare the extension."""
    notifications = (ctx.params or {}).get("notifications")
    if ctx.method == "subscriptions/listen" and "taskIds" in (notifications or {}):
        require_client_extension(ctx, EXTENSION_ID)
    return await call_next(ctx)


def _require_positive_integers(**values: int) -> None:
    for name, value in values.items():
        if type(value) is not int or value < 1:
            raise ValueError(f"{name} must be a positive integer, but it is {value!r}.")
