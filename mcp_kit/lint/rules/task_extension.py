"""Rules for the Tasks extension of the modern protocol."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.queries.tasks import find_task_creation, get_task_creations
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.protocol.masking import MASK_PATTERN
from mcp_kit.protocol.methods import TASK_REQUEST_METHODS, TASKS_EXTENSION, TASKS_SPEC_URL

MIN_TASK_ID_CHARACTERS = 16
# The field that tasks/get must include for each status, if any.
DETAIL_FIELD_BY_STATUS = {
    "working": "",
    "input_required": "inputRequests",
    "completed": "result",
    "failed": "error",
    "cancelled": "",
}


def _is_timestamp(value: Any) -> bool:
    try:
        datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_integer(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _find_field_errors(task: JsonObject) -> Iterator[str]:
    if not isinstance(task.get("taskId"), str):
        yield "The task's taskId is missing, or is not a string."
    if str(task.get("status")) not in DETAIL_FIELD_BY_STATUS:
        yield f"The task has the unknown status {format_truncated_repr(task.get('status'))}."
    if not isinstance(task.get("statusMessage", ""), str):
        yield "The task's statusMessage is not a string."
    for key in ("createdAt", "lastUpdatedAt"):
        if not _is_timestamp(task.get(key)):
            yield f"The task's {key} is missing, or is not an ISO 8601 timestamp."
    if "ttlMs" not in task or not (task["ttlMs"] is None or _is_integer(task["ttlMs"])):
        yield "The task's ttlMs is missing, or is neither an integer nor null."
    if not _is_integer(task.get("pollIntervalMs", 0)):
        yield "The task's pollIntervalMs is not an integer."


def _find_detail_errors(task: JsonObject) -> Iterator[str]:
    status = str(task.get("status"))
    key = DETAIL_FIELD_BY_STATUS.get(status)
    if key and not isinstance(task.get(key), dict):
        yield f"The status is {status}, but the task has no object in {key}."
    if status == "failed" and coerce_to_dict(task.get("result")).get("isError") is True:
        yield "The status is failed, but a task that ends with a tool error is completed."


def _get_detailed_tasks(context: LintContext) -> list[tuple[int, JsonObject]]:
    """Return the event index and the task of each tasks/get result and each notification."""
    polls = context.get_exchanges("tasks/get")
    tasks = {poll.response_index: poll.result for poll in polls if poll.result}
    for event_index, notification in context.get_messages("notifications/tasks"):
        tasks[event_index] = notification.params
    return sorted(tasks.items())


@register_rule(
    "task-shape",
    modern_section=f"{TASKS_SPEC_URL}#tasks",
    why="A client cannot track a task whose messages lack the fields that the extension requires.",
    fix=(
        "Send taskId, status, createdAt, lastUpdatedAt and ttlMs. In tasks/get, add inputRequests, "
        "result or error, according to the status."
    ),
)
def check_task_messages(context: LintContext) -> Iterator[Violation]:
    """Each message of the extension must have the fields of its type."""
    for exchange in get_task_creations(context):
        method = exchange.request.method
        if method != "tools/call":
            yield exchange.response_index, f"The resultType is task, but the method is {method}."
        for description in _find_field_errors(exchange.result):
            yield exchange.response_index, description
    for event_index, task in _get_detailed_tasks(context):
        for description in (*_find_field_errors(task), *_find_detail_errors(task)):
            yield event_index, description
    for exchange in context.get_exchanges(*TASK_REQUEST_METHODS):
        params = exchange.request.params
        if not isinstance(params.get("taskId"), str):
            yield exchange.request_index, "params.taskId is missing, or is not a string."
        is_update = exchange.request.method == "tasks/update"
        if is_update and not isinstance(params.get("inputResponses"), dict):
            yield exchange.request_index, "params.inputResponses is missing, or is not an object."


@register_rule(
    "task-capability",
    modern_section=f"{TASKS_SPEC_URL}#capability-negotiation",
    why="Each side may use the extension only if both have declared it.",
    fix=(
        f"Declare {TASKS_EXTENSION} in capabilities.extensions. As a server, reject a request "
        f"that does not declare it with error {MISSING_REQUIRED_CLIENT_CAPABILITY}."
    ),
)
def check_extension_is_declared(context: LintContext) -> Iterator[Violation]:
    """A server that creates a task, and each request about a task, must declare the extension."""
    for exchange in get_task_creations(context):
        if _is_extension_missing(context.get_capabilities_at("server", exchange.response_index)):
            yield exchange.response_index, "The server created a task without declaring Tasks."
    for exchange in context.get_exchanges(*TASK_REQUEST_METHODS):
        if _is_extension_missing(context.get_message_capabilities(exchange.request_index)):
            yield exchange.request_index, f"This {exchange.request.method} does not declare Tasks."
            if exchange.result:
                yield exchange.response_index, "The server accepted a request that lacks Tasks."


def _is_extension_missing(capabilities: JsonObject | None) -> bool:
    if capabilities is None:
        return False
    return TASKS_EXTENSION not in coerce_to_dict(capabilities.get("extensions"))


@register_rule(
    "task-input",
    modern_section=f"{TASKS_SPEC_URL}#task-update-requests",
    why="Only the key associates an input request with its response.",
    fix="Use a new key for each input request of a task, and the same key for its response.",
)
def check_input_keys(context: LintContext) -> Iterator[Violation]:
    """A key must identify one input request of a task, and a response must use such a key."""
    first_requests: dict[tuple[str, str], tuple[int, Any]] = {}
    for event_index, task in _get_detailed_tasks(context):
        for key, request in coerce_to_dict(task.get("inputRequests")).items():
            request_key = (repr(task.get("taskId")), key)
            _, first_request = first_requests.setdefault(request_key, (event_index, request))
            if request != first_request:
                yield event_index, f"The key {format_truncated_repr(key)} has a second request."
    for event_index, update in context.get_messages("tasks/update"):
        if not find_task_creation(context, event_index):
            continue  # The client may have polled the task on an earlier connection.
        for key in coerce_to_dict(update.params.get("inputResponses")):
            first_index, _ = first_requests.get((repr(update.params["taskId"]), key), (None, None))
            if first_index is None or first_index > event_index:
                yield event_index, f"No input request has the key {format_truncated_repr(key)}."


@register_rule(
    "task-id",
    modern_section=f"{TASKS_SPEC_URL}#security-considerations",
    severity="warning",
    why="Anyone who can guess a task's id may be able to read its result or cancel it.",
    fix="Generate each id from a secure random source, such as secrets.token_hex(16).",
)
def check_task_id_is_unguessable(context: LintContext) -> Iterator[Violation]:
    """A task id should be unique, and long enough to be unguessable."""
    for exchange in get_task_creations(context):
        task_id = exchange.result.get("taskId")
        if not isinstance(task_id, str):
            continue
        if len(task_id) < MIN_TASK_ID_CHARACTERS and not MASK_PATTERN.search(task_id):
            yield exchange.response_index, f"The taskId {task_id!r} is short enough to guess."
        elif find_task_creation(context, exchange.response_index) is not exchange:
            yield exchange.response_index, "An earlier task has the same taskId."


@register_rule(
    "task-cancel",
    modern_section=f"{TASKS_SPEC_URL}#task-cancellation",
    severity="warning",
    why="The request that created a task is finished, so cancelling it does not stop the task.",
    fix="Send tasks/cancel with the taskId.",
)
def check_task_is_not_cancelled_by_notification(context: LintContext) -> Iterator[Violation]:
    """A client must not use `notifications/cancelled` to cancel a task.

    This is a warning, because the notification may have been sent before the response arrived.
    """
    response_indexes = {
        repr(exchange.request.id): exchange.response_index
        for exchange in get_task_creations(context)
    }
    for event_index, notification in context.get_messages("notifications/cancelled"):
        request_id = repr(notification.params.get("requestId"))
        if response_indexes.get(request_id, event_index) < event_index:
            yield event_index, "The cancelled request has already returned a task."
