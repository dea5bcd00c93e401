"""The client side of the Tasks extension.

With `Client(server, extensions=[TasksClientExtension()])`, `call_tool` polls a task and returns its
result. The functions of this module send each request separately instead.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anyio
from mcp import Client, ClientSession, MCPError
from mcp.client.extension import ClaimContext, ClientExtension, ResultClaim
from mcp.client.session import ClientRequestContext
from mcp_types import CallToolResult, ErrorData, InputRequest, InputResponse

from .messages import (
    CANCEL_TASK,
    EXTENSION_ID,
    GET_TASK,
    TERMINAL_STATUSES,
    UPDATE_TASK,
    CreateTaskResult,
    GetTaskResult,
    TaskFields,
    TaskParams,
    UpdateTaskParams,
)

DEFAULT_POLL_INTERVAL_MS = 1_000
MIN_POLL_INTERVAL_MS = 50
MAX_POLL_INTERVAL_MS = 3_600_000
MAX_INPUT_REQUEST_COUNT = 100
CANCEL_TIMEOUT_SECONDS = 2

PollCallback = Callable[[GetTaskResult], None]


class TaskCancelledError(RuntimeError):
    """The awaited task was cancelled, so it has no result."""


class TasksClientExtension(ClientExtension):
    """Declares the extension, and makes `Client.call_tool` return the result of a task.

    Args:
        on_poll: Receives the task after each poll, for example to display its `status_message`.
    """

    identifier = EXTENSION_ID

    def __init__(self, on_poll: PollCallback | None = None) -> None:
        self._on_poll = on_poll

    def claims(self) -> Sequence[ResultClaim[Any]]:
        """Return the handler of results whose `resultType` is "task"."""
        return [ResultClaim(result_type="task", model=CreateTaskResult, resolve=self._resolve_task)]

    async def _resolve_task(self, task: CreateTaskResult, ctx: ClaimContext) -> CallToolResult:
        timeout_seconds = ctx.read_timeout_seconds
        try:
            if task.status == "working":
                await _sleep_for_poll_interval(task)
            final_task = await _poll_task(ctx.session, task.task_id, self._on_poll, timeout_seconds)
        except BaseException:
            # The caller of `call_tool` never receives the id, so it cannot cancel the task.
            with (
                anyio.move_on_after(CANCEL_TIMEOUT_SECONDS, shield=True),
                contextlib.suppress(Exception),
            ):
                await ctx.session.request(CANCEL_TASK, TaskParams(task_id=task.task_id))
            raise
        return _get_tool_result(final_task)


async def start_tool_call(
    client: Client, name: str, arguments: dict[str, Any] | None = None
) -> CreateTaskResult | CallToolResult:
    """Send `tools/call`, and do not poll the task that it creates.

    Args:
        client: A connected client that has a `TasksClientExtension`.
        name: The name of the tool.
        arguments: The tool's arguments.

    Returns:
        The new task, or the tool's result if the server did not create a task.

    Raises:
        MCPError: The server returned an error response.
        RuntimeError: The tool requests input before it creates a task. Use `call_tool` for it.
    """
    result = await client.session.call_tool(name, arguments, allow_claimed=True)
    if not isinstance(result, CreateTaskResult | CallToolResult):
        raise RuntimeError(f"The tool {name!r} returned a result of another extension.")
    return result


async def get_task(client: Client, task_id: str) -> GetTaskResult:
    """Send `tasks/get`.

    Args:
        client: A connected client that has a `TasksClientExtension`.
        task_id: The id of the task.

    Returns:
        The task's status, with its input requests, its result or its error.

    Raises:
        MCPError: The task is unknown or has expired.
    """
    return await client.request(GET_TASK, TaskParams(task_id=task_id))


async def update_task(
    client: Client, task_id: str, input_responses: Mapping[str, InputResponse | dict[str, Any]]
) -> None:
    """Send `tasks/update`.

    Args:
        client: A connected client that has a `TasksClientExtension`.
        task_id: The id of the task.
        input_responses: Responses, such as `ElicitResult`, under the keys of `input_requests`.

    Raises:
        MCPError: The task is unknown or has expired, or a response is invalid.
    """
    await client.request(UPDATE_TASK, _build_update_params(task_id, input_responses))


async def cancel_task(client: Client, task_id: str) -> None:
    """Send `tasks/cancel`. The task may still finish with another status.

    Args:
        client: A connected client that has a `TasksClientExtension`.
        task_id: The id of the task.

    Raises:
        MCPError: The task is unknown or has expired.
    """
    await client.request(CANCEL_TASK, TaskParams(task_id=task_id))


async def wait_for_task(
    client: Client, task_id: str, on_poll: PollCallback | None = None
) -> CallToolResult:
    """Poll a task until it ends, and respond to its input requests with the client's callbacks.

    Any client of the same caller can do this. If the wait is interrupted, the task continues.

    Args:
        client: A connected client that has a `TasksClientExtension`.
        task_id: The id of the task.
        on_poll: Receives the task after each poll.

    Returns:
        The tool's result, which can be a tool error.

    Raises:
        MCPError: The task failed, is unknown or has expired, or a callback returned an error.
        TaskCancelledError: The task was cancelled.
        RuntimeError: The task is unfinished after its TTL, or has too many input requests.
    """
    return _get_tool_result(await _poll_task(client.session, task_id, on_poll))


async def _poll_task(
    session: ClientSession,
    task_id: str,
    on_poll: PollCallback | None,
    timeout_seconds: float | None = None,
) -> GetTaskResult:
    """Return the task when its status is terminal. `timeout_seconds` applies to each request."""
    start_time = anyio.current_time()
    handled_keys: set[str] = set()
    while True:
        params = TaskParams(task_id=task_id)
        task = await session.request(GET_TASK, params, read_timeout_seconds=timeout_seconds)
        if on_poll:
            on_poll(task)
        if task.status in TERMINAL_STATUSES:
            return task
        # The elapsed time is measured here, because the server's clock may differ from this one.
        if task.ttl_ms is not None and (anyio.current_time() - start_time) * 1000 > task.ttl_ms:
            raise RuntimeError(f"The task is unfinished after its ttlMs of {task.ttl_ms}.")
        input_requests = task.input_requests or {}
        if len(handled_keys | input_requests.keys()) > MAX_INPUT_REQUEST_COUNT:
            raise RuntimeError(f"The task has more than {MAX_INPUT_REQUEST_COUNT} input requests.")
        for key, request in input_requests.items():
            if key not in handled_keys:  # A poll can repeat a request that has been handled.
                handled_keys.add(key)
                response = await _run_input_callback(session, key, request)
                update = _build_update_params(task_id, {key: response})
                await session.request(UPDATE_TASK, update, read_timeout_seconds=timeout_seconds)
        await _sleep_for_poll_interval(task)


async def _run_input_callback(
    session: ClientSession, key: str, request: InputRequest
) -> InputResponse:
    """Pass a request to the callback that would receive it outside a task."""
    meta = request.params.meta if request.params else None
    context = ClientRequestContext(session=session, request_id=key, meta=meta)
    response = await session.dispatch_input_request(context, request)
    if isinstance(response, ErrorData):
        raise MCPError.from_error_data(response)
    return response


def _build_update_params(
    task_id: str, input_responses: Mapping[str, InputResponse | dict[str, Any]]
) -> UpdateTaskParams:
    serialized_responses = {}
    for key, response in input_responses.items():
        if not isinstance(response, dict):
            response = response.model_dump(mode="json", by_alias=True, exclude_none=True)
        serialized_responses[key] = response
    return UpdateTaskParams(task_id=task_id, input_responses=serialized_responses)


async def _sleep_for_poll_interval(task: TaskFields) -> None:
    interval_ms = task.poll_interval_ms
    if interval_ms is None:
        interval_ms = DEFAULT_POLL_INTERVAL_MS
    await anyio.sleep(min(max(interval_ms, MIN_POLL_INTERVAL_MS), MAX_POLL_INTERVAL_MS) / 1000)


def _get_tool_result(task: GetTaskResult) -> CallToolResult:
    if task.status == "completed" and task.result:
        return task.result
    if task.status == "failed" and task.error:
        raise MCPError.from_error_data(task.error)
    raise TaskCancelledError(f"The task was cancelled. {task.status_message or ''}".strip())
