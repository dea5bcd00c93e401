"""Step checks for lesson 19: starting a task, its outcome, its input requests and its expiry."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from mcp import MCPError
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp_types import INTERNAL_ERROR, CallToolResult, ErrorData
from pydantic import BaseModel

import mcp_kit as kit
from mcp_kit.grading import (
    CheckFailedError,
    Connection,
    assert_equal,
    create_random,
    format_value,
    step_check,
)
from mcp_kit.tasks import CreateTaskResult, GetTaskResult, SimulatedClock, TasksServerExtension

TIMESTAMP = "2030-01-01T09:00:00Z"
TTL_SECONDS = 60


class ColourForm(BaseModel):
    colour: str


@contextlib.contextmanager
def connect_to_survey(clock: SimulatedClock) -> Iterator[Connection]:
    """Connect to a server whose tool asks several questions at once, and returns the actions."""
    tasks = TasksServerExtension(ttl_ms=TTL_SECONDS * 1000, get_time=clock.get_time)
    server = MCPServer("survey", extensions=[tasks])

    @server.tool()
    async def ask_questions(question_count: int, ctx: Context) -> list[str]:
        task = await tasks.start_task(ctx)
        questions = [task.elicit("Which colour?", ColourForm) for _ in range(question_count)]
        return [answer.action for answer in await asyncio.gather(*questions)]

    async def reject_form(context: Any, params: Any) -> ErrorData:
        return ErrorData(code=INTERNAL_ERROR, message="Answer with update_task in this step.")

    with kit.connect(server, elicitation_callback=reject_form) as connection:
        yield connection


def start_survey(connection: Connection, question_count: int) -> str:
    """Start a task that has `question_count` input requests, and return its id."""
    connection.start_tool_call("ask_questions", {"question_count": question_count})
    return str(connection.trace.reply("tools/call").result["taskId"])


@step_check("19-start-task")
def check_tool_starts_task(server: MCPServer) -> None:
    with kit.connect(server) as connection:
        for copy_count in (3, create_random("copies").randint(4, 99)):
            description = f"bind_books(copy_count={copy_count})"
            response = connection.start_tool_call("bind_books", {"copy_count": copy_count})
            if not isinstance(response, CreateTaskResult):
                cause = "Call `binding_tasks.start_task` with `ctx`, and `await` it."
                raise CheckFailedError(description, "a task", "an ordinary result", cause)
            result = connection.wait_for_task(response.task_id)
            expected = {"result": f"Bound {copy_count} books."}
            cause = "Do not change the `return` statement."
            assert_equal(description, result.structured_content, expected, cause)


@step_check("19-detect-success")
def check_success_is_detected(has_succeeded: Callable[..., Any]) -> None:
    cases: list[tuple[str, dict[str, Any], bool]] = [
        ("completed", {"result": CallToolResult(content=[])}, True),
        ("completed", {"result": CallToolResult(content=[], is_error=True)}, False),
        ("working", {}, False),
        ("input_required", {"input_requests": {}}, False),
        ("failed", {"error": ErrorData(code=INTERNAL_ERROR, message="Failed.")}, False),
        ("cancelled", {}, False),
    ]
    for status, fields, expected in cases:
        common_fields = {"task_id": "a", "created_at": TIMESTAMP, "last_updated_at": TIMESTAMP}
        task = GetTaskResult.model_validate(
            {"status": status, "ttl_ms": None, **common_fields, **fields}
        )
        detail = f" and is_error={task.result.is_error}" if task.result else ""
        assert_equal(
            f"has_succeeded, for a task with the status {status}{detail}",
            has_succeeded(task),
            expected,
            "Return True only if the status is completed and `task.result.is_error` is false.",
        )


@step_check("19-decline-input")
def check_every_request_is_declined(decline_questions: Callable[..., Any]) -> None:
    with connect_to_survey(SimulatedClock()) as connection:
        for question_count in (1, 3):
            task_id = start_survey(connection, question_count)
            decline_questions(connection, task_id)
            task = connection.get_task(task_id)
            assert_equal(
                f"decline_questions, for a task with {question_count} input request(s)",
                (task.result.structured_content or {}).get("result")
                if task.result
                else task.status,
                ["decline"] * question_count,
                'Send `ElicitResult(action="decline")` under each key of `input_requests`.',
            )


@step_check("19-filter-expired")
def check_expired_tasks_are_removed(remove_expired_ids: Callable[..., Any]) -> None:
    clock = SimulatedClock()
    with connect_to_survey(clock) as connection:
        expired_ids = [start_survey(connection, count) for count in (0, 1)]
        clock.advance_time(TTL_SECONDS)
        valid_ids = sorted((start_survey(connection, count) for count in (0, 1)), reverse=True)
        for task_ids in ([*expired_ids, *valid_ids], [valid_ids[0], expired_ids[0]], []):
            expected_ids = [task_id for task_id in task_ids if task_id in valid_ids]
            labels = ["valid" if task_id in valid_ids else "expired" for task_id in task_ids]
            description = f"remove_expired_ids, for ids that are {labels}"
            try:
                actual_ids = remove_expired_ids(connection, list(task_ids))
            except MCPError as error:
                actual = f"the error {error.code}"
                cause = "Catch the `MCPError` that `get_task` raises for an expired task."
                expected = format_value(expected_ids)
                raise CheckFailedError(description, expected, actual, cause) from None
            cause = "Return each id for which `get_task` succeeds, in the original order."
            assert_equal(description, actual_ids, expected_ids, cause)
