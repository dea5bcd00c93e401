"""Rules for the legacy handshake and for `ping`."""

from collections.abc import Iterator

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import Message


@register_rule(
    "handshake",
    legacy_section="basic/lifecycle#initialization",
    why=(
        "A session must start with initialize, which must not be cancelled, and then "
        "notifications/initialized."
    ),
    fix="Send initialize, wait for its result, and send notifications/initialized.",
)
def check_handshake_order(context: LintContext) -> Iterator[Violation]:
    """A client must send `initialize`, await its result, and send `notifications/initialized`."""
    client_messages = []
    for event_index, message in context.iter_messages():
        is_ignored = event_index in context.ignored_indexes
        if message.sender == "client" and message.method and not is_ignored:
            client_messages.append((event_index, message))
    if not client_messages:
        return
    first_index, first_message = client_messages[0]
    # Only a host's trace names its servers, and its trace of one turn starts after the handshake.
    if first_message.method not in ("initialize", "server/discover") and not first_message.server:
        yield first_index, f"The client's first message is {first_message.method}."
    yield from _check_initialized_notification(context, client_messages)
    initialize_ids = {repr(exchange.request.id) for exchange in context.get_exchanges("initialize")}
    for event_index, message in client_messages:
        is_cancellation = message.method == "notifications/cancelled"
        if is_cancellation and repr(message.params.get("requestId")) in initialize_ids:
            yield event_index, "The client cancelled initialize."


def _check_initialized_notification(
    context: LintContext, client_messages: list[tuple[int, Message]]
) -> Iterator[Violation]:
    result_index = context.handshake.response_index if context.handshake else len(context.events)
    for event_index, message in client_messages:
        if message.method == "notifications/initialized":
            if event_index < result_index:
                yield (
                    event_index,
                    "The client sent notifications/initialized before initialize had succeeded.",
                )
            return
    for event_index, message in client_messages:
        if event_index > result_index and message.method != "ping":
            yield event_index, "The client never sent notifications/initialized."
            return


@register_rule(
    "too-early",
    legacy_section="basic/lifecycle#initialization",
    severity="warning",
    why="The version and the capabilities are not negotiated until the handshake is complete.",
    fix="Send only pings and log messages until the handshake is complete.",
)
def check_requests_follow_handshake(context: LintContext) -> Iterator[Violation]:
    """Neither side should send a request other than `ping` during the handshake."""
    handshake = context.handshake
    if not handshake:
        return
    notifications = context.get_messages("notifications/initialized")
    initialized_index = notifications[0][0] if notifications else len(context.events)
    for exchange in context.exchanges:
        request = exchange.request
        end_index = handshake.response_index if request.sender == "client" else initialized_index
        is_during_handshake = handshake.request_index < exchange.request_index < end_index
        if is_during_handshake and request.method != "ping":
            yield (
                exchange.request_index,
                f"The {request.sender} sent {request.method} before the handshake was complete.",
            )


@register_rule(
    "ping",
    legacy_section="basic/utilities/ping",
    why="A peer that receives no valid response to ping may close the connection.",
    fix="Respond with an empty result.",
)
def check_ping_result_is_empty(context: LintContext) -> Iterator[Violation]:
    """The response to `ping` must be a result with no field other than `_meta`."""
    for exchange in context.get_exchanges("ping"):
        if not exchange.response:
            continue
        if exchange.response.shape == "error" or exchange.result.keys() - {"_meta"}:
            yield exchange.response_index, "The response to ping is not an empty result."
