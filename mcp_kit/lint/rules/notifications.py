"""Rules for the notifications of a pending request: subscriptions, progress, logs, cancellation."""

from collections.abc import Iterator

from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import LOG_LEVEL_META_KEY

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.queries.request_lookup import (
    RequestLookup,
    get_cancellations,
    get_progress_token_lookup,
)
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.pairing import get_opposite_side

ACKNOWLEDGMENT_METHOD = "notifications/subscriptions/acknowledged"
# The key in `params.notifications` of `subscriptions/listen` that requests each notification.
FILTER_KEY_BY_METHOD = {
    "notifications/tools/list_changed": "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
    "notifications/resources/updated": "resourceSubscriptions",
}


@register_rule(
    "subscription",
    modern_section="basic/patterns/subscriptions",
    why="A client dispatches each change notification by the id of its listen request.",
    fix="Acknowledge first, tag each notification with that id, and send only the requested types.",
)
def check_notification_matches_subscription(context: LintContext) -> Iterator[Violation]:
    """A change notification must belong to an open, acknowledged subscription that requested it."""
    lookup = RequestLookup(
        context.get_exchanges("subscriptions/listen"), lambda request: request.id
    )
    acknowledged_indexes = set()
    for event_index, message in context.iter_messages():
        if message.sender != "server":
            continue
        method = message.method
        if method != ACKNOWLEDGMENT_METHOD and method not in FILTER_KEY_BY_METHOD:
            continue
        subscription_id = message.meta.get(SUBSCRIPTION_ID_META_KEY)
        subscription = lookup.find_latest_exchange("client", subscription_id, event_index)
        if not subscription or subscription.response_index < event_index:
            yield event_index, f"{method} does not have the id of an open subscription."
        elif method == ACKNOWLEDGMENT_METHOD:
            acknowledged_indexes.add(subscription.request_index)
        elif subscription.request_index not in acknowledged_indexes:
            yield event_index, f"{method} was sent before the acknowledgement."
        else:
            filters = coerce_to_dict(subscription.request.params.get("notifications"))
            if not filters.get(FILTER_KEY_BY_METHOD[method]):
                yield event_index, f"The subscription did not request {method}."


@register_rule(
    "progress",
    modern_section="basic/patterns/progress",
    legacy_section="basic/utilities/progress",
    why="Progress values must increase, and their token must identify one pending request.",
    fix="Use the request's progressToken, increase the value, and stop before the response.",
)
def check_progress_notifications(context: LintContext) -> Iterator[Violation]:
    """A `progressToken` must identify one pending request, whose `progress` values increase."""
    yield from _check_progress_token_is_unique(context)
    yield from _check_progress_increases(context)


def _check_progress_token_is_unique(context: LintContext) -> Iterator[Violation]:
    lookup = get_progress_token_lookup(context)
    cancelled_indexes = set()
    for cancellation in get_cancellations(context):
        if cancellation.target:
            cancelled_indexes.add(cancellation.target.request_index)
    for exchange in context.exchanges:
        token = exchange.request.meta.get("progressToken")
        if token is None:
            continue
        request_index = exchange.request_index
        previous = lookup.find_latest_exchange(exchange.request.sender, token, request_index)
        if not previous or previous.request_index in cancelled_indexes:
            continue
        if previous.request.http and not previous.response:
            continue  # The client may have cancelled that request by closing its stream.
        if previous.response_index > request_index:
            yield request_index, "Another pending request has the same progressToken."


def _check_progress_increases(context: LintContext) -> Iterator[Violation]:
    lookup = get_progress_token_lookup(context)
    previous_values: dict[int, float] = {}
    for event_index, notification in context.get_messages("notifications/progress"):
        token = notification.params.get("progressToken")
        value = notification.params.get("progress")
        requester = get_opposite_side(notification.sender)
        exchange = lookup.find_latest_exchange(requester, token, event_index)
        if not exchange:
            yield event_index, f"No request has the progressToken {format_truncated_repr(token)}."
        elif exchange.response_index < event_index and "task" not in exchange.result:
            yield event_index, "Progress was reported after the response."
        elif isinstance(value, int | float):
            previous_value = previous_values.get(exchange.request_index)
            if previous_value is not None and value <= previous_value:
                yield event_index, f"Progress did not increase: {previous_value}, then {value}."
            previous_values[exchange.request_index] = value


@register_rule(
    "unrequested-log",
    modern_section="server/utilities/logging#per-request-log-level",
    why="A server may send log messages only for a pending request that set a log level.",
    fix="Write to stderr, or check the request's _meta first.",
)
def check_log_message_was_requested(context: LintContext) -> Iterator[Violation]:
    """A log message must be on the stream of a pending request that has a `logLevel`."""
    if not context.get_messages("notifications/message"):
        return
    response_indexes = {}
    for exchange in context.exchanges:
        if LOG_LEVEL_META_KEY in exchange.request.meta:
            response_indexes[exchange.request_index] = exchange.response_index
    end_index_by_stream: dict[int | None, int] = {}
    for event_index, message in context.iter_messages():
        stream_id = message.http.exchange if message.http else None
        end_index = end_index_by_stream.get(stream_id, 0)
        if event_index in response_indexes:
            end_index_by_stream[stream_id] = max(end_index, response_indexes[event_index])
        elif message.method == "notifications/message" and end_index < event_index:
            yield event_index, "The server sent a log message, but no pending request set logLevel."


@register_rule(
    "cancel-target",
    modern_section="basic/patterns/cancellation#behavior-requirements",
    legacy_section="basic/utilities/cancellation#behavior-requirements",
    why="A side can cancel only its own requests. A modern server can also end a subscription.",
    fix="Set requestId to the id of a request that you sent.",
)
def check_cancellation_target(context: LintContext) -> Iterator[Violation]:
    """A cancellation must identify a request of its sender, or a subscription."""
    for event_index, notification, target in get_cancellations(context):
        if target:
            is_own_request = target.request.sender == notification.sender
            if not is_own_request and target.request.method != "subscriptions/listen":
                yield event_index, f"The server cancelled the client's {target.request.method}."
        elif "requestId" in notification.params:
            request_id = format_truncated_repr(notification.params["requestId"])
            yield event_index, f"No cancellable request has the id {request_id}."


@register_rule(
    "after-cancel",
    modern_section="basic/transports/stdio#cancellation",
    severity="warning",
    why=(
        "A server must send nothing for a cancelled request. This message is valid only if it was "
        "sent before the cancellation arrived."
    ),
    fix="Stop processing the request, and send no response.",
)
def check_no_message_follows_cancellation(context: LintContext) -> Iterator[Violation]:
    """A server should send no response or progress after the client cancels a request."""
    cancellation_indexes = {}
    for event_index, notification, target in get_cancellations(context):
        if target and notification.sender == "client":
            cancellation_indexes[target.request_index] = event_index
    for request_index, cancellation_index in cancellation_indexes.items():
        response_index = context.paired_index.get(request_index)
        if response_index is not None and response_index > cancellation_index:
            yield response_index, "The server responded to a cancelled request."
    lookup = get_progress_token_lookup(context)
    for event_index, notification in context.get_messages("notifications/progress"):
        token = notification.params.get("progressToken")
        exchange = lookup.find_latest_exchange("client", token, event_index)
        if exchange and cancellation_indexes.get(exchange.request_index, event_index) < event_index:
            yield event_index, "The server reported progress on a cancelled request."
