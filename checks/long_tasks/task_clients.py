"""Clients, waits and assertions for a submission's server whose tools run as tasks."""

import asyncio
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import anyio
from mcp import Client
from mcp.client.extension import advertise
from mcp_types import CallToolResult, ElicitResult, TextContent

from mcp_kit import tasks
from mcp_kit.grading import CheckFailedError, assert_equal, create_random, format_call, format_value

from ..virtual_clock import get_loop_offset, run_loop_iterations

STATE_TIMEOUT_SECONDS = 2.0
RETRY_SECONDS = 0.001
IMMEDIATE_RETRY_COUNT = 5
MIN_RETRY_COUNT = 400
# The total virtual time of the retries exceeds a 1-second sleep for each of 200 files or pages.
VIRTUAL_SECONDS_PER_RETRY = 0.6
LOOP_ITERATION_COUNT = 10
MAX_CONCURRENT_CALL_COUNT = 12
UNUSUAL_NAMES = [
    "Docs/Thé 1.tar.gz",
    ".profile",
    " a ",
    "long-" * 820,
    "a.tmp",
    "/b/../c/",
    "C:\\My_files\\a",
    "<b> & {0} 5% 'e\u0301'\n*",
]


async def cancel_form(context: Any, params: Any) -> ElicitResult:
    """Respond to a form. A client declares elicitation only if it has such a callback."""
    return ElicitResult(action="cancel")


def create_client(module: ModuleType, has_elicitation: bool = False) -> Client:
    """Create a client of the submission's server that declares the Tasks extension."""
    return Client(
        module.server,
        extensions=[tasks.TasksClientExtension()],
        elicitation_callback=cancel_form if has_elicitation else None,
    )


def create_clients_without_tasks(module: ModuleType) -> dict[str, Client]:
    """Create each kind of client that does not declare the Tasks extension, by description."""
    other_extensions = [advertise("com.example/tasks", {})]
    return {
        "without the extension": Client(module.server, elicitation_callback=cancel_form),
        "without the extension or elicitation": Client(module.server),
        "with only another extension": Client(module.server, extensions=other_extensions),
        "in the protocol version 2025-11-25": Client(module.server, mode="legacy"),
    }


def generate_names(label: str, name_count: int) -> list[str]:
    """Generate distinct names that are in neither ascending nor descending order."""
    suffixes = sorted(create_random(label).sample(range(1000, 10000), name_count))
    return [f"{label}-{suffix}" for suffix in suffixes[1:] + suffixes[:1]]


def contains_name(message: str | None, name: str) -> bool:
    """Return whether `message` contains `name` or its `repr`."""
    return name in (message or "") or repr(name) in (message or "")


async def run_ready_callbacks() -> None:
    """Run enough event loop iterations for a tool to block at its next `await`."""
    await run_loop_iterations(LOOP_ITERATION_COUNT)


async def advance_loop_time(seconds: float) -> None:
    """Advance the clock of this check's event loop, and run the timers that become due."""
    clock = get_loop_offset()
    # Several steps let a tool complete several consecutive sleeps.
    for _ in range(LOOP_ITERATION_COUNT):
        await clock.advance_time(seconds / LOOP_ITERATION_COUNT)
    await run_ready_callbacks()


class _RetryTimer:
    """Times out after both a duration and a retry count, so that load causes no timeout."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + STATE_TIMEOUT_SECONDS
        self._retry_count = 0

    async def wait_for_retry(self) -> bool:
        """Let the tool run, and skip its sleeps. Return False after the timeout."""
        self._retry_count += 1
        await run_ready_callbacks()
        if self._retry_count > IMMEDIATE_RETRY_COUNT:
            await asyncio.sleep(RETRY_SECONDS)
            if self._retry_count < MIN_RETRY_COUNT:
                await advance_loop_time(VIRTUAL_SECONDS_PER_RETRY)
        return self._retry_count < MIN_RETRY_COUNT or time.monotonic() < self._deadline


async def wait_until(predicate: Callable[[], object]) -> None:
    """Wait until `predicate` returns a true value or a timeout elapses, and run the loop again."""
    timer = _RetryTimer()
    while not predicate() and await timer.wait_for_retry():
        pass
    await run_ready_callbacks()


async def poll_while_working(client: Client, task_id: str) -> tasks.GetTaskResult:
    """Poll a task until its status is not "working" or a timeout elapses."""
    timer = _RetryTimer()
    task = await tasks.get_task(client, task_id)
    while task.status == "working" and await timer.wait_for_retry():
        task = await tasks.get_task(client, task_id)
    return task


async def start_task(client: Client, tool_name: str, **arguments: Any) -> tasks.CreateTaskResult:
    """Call a tool, and assert that the response is a task."""
    response = None
    with anyio.move_on_after(STATE_TIMEOUT_SECONDS):
        response = await tasks.start_tool_call(client, tool_name, arguments)
    if not isinstance(response, tasks.CreateTaskResult):
        raise CheckFailedError(
            format_call(tool_name, **arguments),
            "a task",
            describe_result(response) if response else "no response before the work had finished",
            "Give the server the extension, and await `tasks.start_task(ctx)` before the work.",
        )
    return response


def describe_result(result: CallToolResult) -> str:
    """Describe a tool's result for feedback."""
    text = " ".join(block.text for block in result.content if isinstance(block, TextContent))
    return f"{'a tool error' if result.is_error else 'an ordinary result'}: {format_value(text)}"


def assert_result(description: str, result: CallToolResult, expected: object, cause: str) -> None:
    """Assert that a tool returned `expected`."""
    if result.is_error:
        cause = "The tool raised an exception. Call it in a cell to see the server's log."
        raise CheckFailedError(description, format_value(expected), describe_result(result), cause)
    assert_equal(description, (result.structured_content or {}).get("result"), expected, cause)


def assert_task_result(
    description: str, task: tasks.GetTaskResult, expected: object, cause: str
) -> None:
    """Assert that a task is completed, and that its tool returned `expected`."""
    if not task.result:
        raise CheckFailedError(description, "a completed task", f"the status {task.status}", cause)
    assert_result(description, task.result, expected, cause)
