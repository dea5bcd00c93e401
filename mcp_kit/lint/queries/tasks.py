"""The tasks of the Tasks extension that a trace contains."""

from mcp_kit.lint.context import Exchange, LintContext, cache_per_context
from mcp_kit.protocol.events import Message


@cache_per_context
def get_task_creations(context: LintContext) -> list[Exchange]:
    """Return the exchanges whose result is a task.

    Args:
        context: The events of one connection.

    Returns:
        The exchanges, in request order.
    """
    return [
        exchange for exchange in context.exchanges if exchange.result.get("resultType") == "task"
    ]


def find_task_creation(context: LintContext, event_index: int) -> Exchange | None:
    """Return the exchange that created the task to which a message refers.

    Args:
        context: The events of one connection.
        event_index: The index of a message that has a `taskId`.

    Returns:
        The exchange, or None if the trace does not contain it.
    """
    message = context.events[event_index]
    if not isinstance(message, Message):
        return None
    task_id = (message.result or message.params).get("taskId")
    return _index_task_creations(context).get(task_id) if isinstance(task_id, str) else None


@cache_per_context
def _index_task_creations(context: LintContext) -> dict[str, Exchange]:
    return {
        exchange.result["taskId"]: exchange
        for exchange in reversed(get_task_creations(context))
        if isinstance(exchange.result.get("taskId"), str)
    }
