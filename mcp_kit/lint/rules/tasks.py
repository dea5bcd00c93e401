"""Rules for the tasks of the legacy protocol, and for terminal statuses in both eras."""

from collections.abc import Iterator

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_name, format_truncated_repr
from mcp_kit.lint.queries.tools import get_tool_calls
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import coerce_to_dict, coerce_to_dict_list
from mcp_kit.protocol.methods import TASKS_SPEC_URL

TERMINAL_STATUSES = ("completed", "failed", "cancelled")
TASK_METHODS = ("tools/call", "sampling/createMessage", "elicitation/create")
TOOL_TASK_CAPABILITY = "server.tasks.requests.tools.call"


@register_rule(
    "task",
    legacy_section="basic/utilities/tasks",
    why=(
        "A call can be a task only if both the server and the tool support it, and a terminal "
        "status is final."
    ),
    fix="Check the tasks capability and the tool's taskSupport. Never change a terminal status.",
)
def check_task_lifecycle(context: LintContext) -> Iterator[Violation]:
    """A task must be supported and requested, and must not leave a terminal status."""
    yield from _check_task_support(context)
    yield from _check_task_was_requested(context)
    yield from check_terminal_status_is_final(context)


def _check_task_support(context: LintContext) -> Iterator[Violation]:
    for call, tool in get_tool_calls(context):
        task_support = coerce_to_dict(tool.get("execution")).get("taskSupport", "forbidden")
        is_undeclared = context.is_capability_missing(call.request_index, TOOL_TASK_CAPABILITY)
        is_task = "task" in call.request.params
        if is_task and (is_undeclared or task_support == "forbidden"):
            yield call.request_index, f"{format_name(tool)} may not be called as a task."
        elif not is_task and task_support == "required" and not is_undeclared:
            yield call.request_index, f"{format_name(tool)} must be called as a task."


def _check_task_was_requested(context: LintContext) -> Iterator[Violation]:
    for exchange in context.get_exchanges(*TASK_METHODS):
        task = coerce_to_dict(exchange.result.get("task"))
        if "taskId" in task and "task" not in exchange.request.params:
            yield exchange.response_index, "The result is a task, but params.task is missing."


@register_rule(
    "task-status",
    modern_section=f"{TASKS_SPEC_URL}#task-status",
    why="A client stops polling at a terminal status, so it would never receive a later one.",
    fix="Never change a status of completed, failed or cancelled.",
)
def check_terminal_status_is_final(context: LintContext) -> Iterator[Violation]:
    """A task must not leave a terminal status."""
    terminal_statuses: dict[tuple[str, str], str] = {}
    for event_index, message in context.find_messages("taskId"):
        body = message.result or message.params
        tasks = [body, coerce_to_dict(body.get("task")), *coerce_to_dict_list(body.get("tasks"))]
        for task in tasks:
            if "taskId" not in task or "status" not in task:
                continue
            task_key = (message.sender, repr(task["taskId"]))
            status = task["status"]
            if terminal_statuses.get(task_key, status) != status:
                yield (
                    event_index,
                    f"The task's status changed from {terminal_statuses[task_key]} to "
                    f"{format_truncated_repr(status)}.",
                )
            elif status in TERMINAL_STATUSES:
                terminal_statuses[task_key] = status
