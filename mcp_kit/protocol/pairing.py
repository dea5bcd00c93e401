"""Incremental pairing of each JSON-RPC response with its request."""

from collections import defaultdict
from dataclasses import dataclass

from mcp_kit.protocol.events import Message


@dataclass(slots=True)
class TrackedRequest:
    """A request that a `RequestTracker` has recorded.

    Attributes:
        event_index: The index that was passed to `track_message`.
        message: The request.
    """

    event_index: int
    message: Message


def get_opposite_side(side: str) -> str:
    """Return the peer of a connection's side.

    Args:
        side: "client" or "server".

    Returns:
        "server" for "client", and otherwise "client".
    """
    return "server" if side == "client" else "client"


class RequestTracker:
    """Pairs responses with requests, given the messages in the order of transmission.

    An id is scoped to its connection and its sender. Pending requests that share an id are paired
    in FIFO order, unless the HTTP exchange identifies one of them.

    Args:
        compare_ids_as_text: Whether the ids 1 and "1" are equal, as they are for the SDK's client.
            JSON-RPC distinguishes them.

    Attributes:
        pending_count: The number of requests that have no response.
        completed_count: The number of requests that have a response.
    """

    def __init__(self, *, compare_ids_as_text: bool = False) -> None:
        self.pending_count = 0
        self.completed_count = 0
        # An id in a malformed message may be unhashable, so the key contains its text.
        self._format_id = str if compare_ids_as_text else repr
        self._pending_by_id: dict[tuple[str, str, str], list[TrackedRequest]] = defaultdict(list)
        self._requests_by_exchange: dict[tuple[str, int], TrackedRequest] = {}

    def track_message(self, message: Message, event_index: int = 0) -> TrackedRequest | None:
        """Record a request, or pair a response with its pending request.

        Args:
            message: The next message. A notification has no effect.
            event_index: The index of `message` in its trace, which `TrackedRequest` stores.

        Returns:
            The request that `message` completes. None if `message` is not a response, or if no
            pending request matches it.
        """
        if message.is_reply:
            return self._complete_request(message)
        if message.shape == "request":
            request = TrackedRequest(event_index, message)
            self._pending_by_id[self._build_key(message)].append(request)
            self.pending_count += 1
            if message.http and message.sender == "client":
                self._requests_by_exchange[message.server, message.http.exchange] = request
        return None

    def has_request_id(self, response: Message) -> bool:
        """Return whether any request, pending or completed, had the id of a response.

        Args:
            response: The response.

        Returns:
            True if the receiver of `response` has sent a request with that id.
        """
        return self._build_key(response) in self._pending_by_id

    def _build_key(self, message: Message) -> tuple[str, str, str]:
        requester = get_opposite_side(message.sender) if message.is_reply else message.sender
        return message.server, requester, self._format_id(message.id)

    def _complete_request(self, response: Message) -> TrackedRequest | None:
        candidates = self._pending_by_id.get(self._build_key(response))
        posted_request = None
        if response.http and response.sender != "client":
            exchange_key = (response.server, response.http.exchange)
            posted_request = self._requests_by_exchange.get(exchange_key)
        if posted_request and not candidates and response.shape == "error":
            # Over HTTP an error may lack the id, but it is still the response to its own POST.
            candidates = self._pending_by_id[self._build_key(posted_request.message)]
        if not candidates:
            return None
        request = candidates[0]
        if posted_request and posted_request in candidates:
            request = posted_request
        candidates.remove(request)
        self.pending_count -= 1
        self.completed_count += 1
        return request
