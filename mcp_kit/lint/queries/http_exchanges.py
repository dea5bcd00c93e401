"""HTTP requests, each with the events of its response."""

from collections import defaultdict
from dataclasses import dataclass
from http import HTTPStatus
from typing import NamedTuple

from mcp_kit.lint.context import LintContext, cache_per_context
from mcp_kit.protocol.events import Event, HttpEnvelope


class ResponseEvent(NamedTuple):
    """An HTTP response, or one event of its SSE stream.

    Attributes:
        event_index: The index of the event.
        event: The event.
        envelope: The value of `event.http`.
    """

    event_index: int
    event: Event
    envelope: HttpEnvelope


@dataclass(frozen=True)
class HttpExchange:
    """An HTTP request and its response.

    Attributes:
        request_index: The event index of the request.
        request_event: The request.
        request_envelope: The value of `request_event.http`.
        response_events: The events of the response. Empty if there is no response.
    """

    request_index: int
    request_event: Event
    request_envelope: HttpEnvelope
    response_events: list[ResponseEvent]

    @property
    def status(self) -> int:
        """The status code of the response, or 0 if there is no response."""
        if not self.response_events:
            return 0
        return self.response_events[0].envelope.status or 0

    @property
    def is_successful(self) -> bool:
        """Whether the response has a 2xx status code."""
        return HTTPStatus.OK <= self.status < HTTPStatus.MULTIPLE_CHOICES


@cache_per_context
def get_http_exchanges(context: LintContext) -> list[HttpExchange]:
    """Return the HTTP exchanges with the MCP endpoint, which excludes OAuth requests.

    Args:
        context: The events of one connection.

    Returns:
        The exchanges, in request order.
    """
    endpoint_urls = {message.http.url for _, message in context.iter_messages() if message.http}
    if not endpoint_urls:
        return []
    events_by_exchange: dict[int, list[ResponseEvent]] = defaultdict(list)
    http_exchanges = []
    for event_index, event in enumerate(context.events):
        envelope = event.http
        if not envelope:
            continue
        response_events = events_by_exchange[envelope.exchange]
        if envelope.status:
            response_events.append(ResponseEvent(event_index, event, envelope))
        elif envelope.url in endpoint_urls:
            http_exchanges.append(HttpExchange(event_index, event, envelope, response_events))
    return http_exchanges
