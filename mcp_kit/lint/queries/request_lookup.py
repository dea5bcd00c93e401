"""Lookup of the request that a notification refers to, by id or by progress token."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mcp_kit.lint.context import Exchange, LintContext, cache_per_context
from mcp_kit.protocol.events import Message
from mcp_kit.protocol.methods import is_modern


class RequestLookup:
    """Exchanges, indexed by the sender and one key of their requests.

    Args:
        exchanges: The exchanges, in request order.
        get_key: Returns the key of a request, or None to exclude the request.
    """

    def __init__(self, exchanges: Iterable[Exchange], get_key: Callable[[Message], Any]) -> None:
        # A key in a malformed message may be unhashable, so the dictionary stores its repr.
        self._exchanges_by_key: dict[tuple[str, str], list[Exchange]] = defaultdict(list)
        for exchange in exchanges:
            key = get_key(exchange.request)
            if key is not None:
                self._exchanges_by_key[exchange.request.sender, repr(key)].append(exchange)

    def find_latest_exchange(self, sender: str, key: Any, before_index: int) -> Exchange | None:
        """Find the most recent request that has a key.

        Args:
            sender: The sender of the request.
            key: The key of the request.
            before_index: The exclusive upper bound of the request's event index.

        Returns:
            The exchange of that request, or None.
        """
        exchanges = self._exchanges_by_key.get((sender, repr(key)), [])
        earlier_count = bisect_left(
            exchanges, before_index, key=lambda exchange: exchange.request_index
        )
        return exchanges[earlier_count - 1] if earlier_count else None


class Cancellation(NamedTuple):
    """A `notifications/cancelled` message.

    Attributes:
        event_index: The index of the notification.
        notification: The notification.
        target: The exchange that `requestId` identifies, or None.
    """

    event_index: int
    notification: Message
    target: Exchange | None


@cache_per_context
def get_progress_token_lookup(context: LintContext) -> RequestLookup:
    """Index the requests by `progressToken`.

    Args:
        context: The events of one connection.

    Returns:
        A lookup of the requests that have a token.
    """
    return RequestLookup(context.exchanges, lambda request: request.meta.get("progressToken"))


@cache_per_context
def get_cancellations(context: LintContext) -> list[Cancellation]:
    """Pair each cancellation with the request that it cancels.

    Args:
        context: The events of one connection.

    Returns:
        The cancellations, in order.
    """
    notifications = context.get_messages("notifications/cancelled")
    if not notifications:
        return []
    lookup = RequestLookup(context.exchanges, lambda request: request.id)
    cancellations = []
    for event_index, notification in notifications:
        requester = notification.sender
        # A modern server sends no requests. It cancels the client's subscriptions/listen request.
        if requester == "server" and is_modern(context.versions[event_index]):
            requester = "client"
        request_id = notification.params.get("requestId")
        target = lookup.find_latest_exchange(requester, request_id, event_index)
        cancellations.append(Cancellation(event_index, notification, target))
    return cancellations
