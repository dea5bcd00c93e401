"""The sequence diagram model, from which the stepper, figures and plain text are rendered."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter

from mcp_kit.protocol.app_descriptions import build_app_conversation, explain_app_event
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.descriptions import Explanation, explain_event, format_status_line
from mcp_kit.protocol.events import Event, Message
from mcp_kit.protocol.oauth import assign_oauth_lanes
from mcp_kit.protocol.pairing import get_opposite_side
from mcp_kit.text import escape_surrogates, format_count

MAX_TEXT_ARROWS = 40
MAX_ID_LABEL_CHARACTERS = 14
MAX_STRING_CHARACTERS = 4_000
MAX_MESSAGE_CHARACTERS = 60_000
_ROLE_ORDER = ["user", "model", "app", "host", "client", "server"]
_get_route_key = attrgetter("sender", "receiver", "server")
_UNICODE_ESCAPE_LENGTH = len(r"\u0000")
_JSON_STRING_PATTERN = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
# Matches a prefix of a JSON string that does not end inside an escape sequence.
_STRING_PREFIX_PATTERN = re.compile(rf"(?:[^\\]|\\u.{{4}}|\\[^u]){{0,{MAX_STRING_CHARACTERS}}}")


@dataclass(frozen=True)
class Lane:
    """A participant in a sequence diagram.

    Attributes:
        name: The heading of the lane.
        role: "user", "model", "app", "host", "client" or "server". It sets the order and color.
    """

    name: str
    role: str


@dataclass(slots=True)
class Arrow:
    """One event in a sequence diagram.

    Attributes:
        event: The event.
        source_lane_index: The index of the sender in `Diagram.lanes`.
        target_lane_index: The index of the receiver. For a note, it equals `source_lane_index`.
        explanation: The event's label, description and line style.
        paired_index: The arrow index of a request's response or of a response's request, if any.
    """

    event: Event
    source_lane_index: int
    target_lane_index: int
    explanation: Explanation
    paired_index: int | None

    @property
    def id_label(self) -> str:
        """The JSON-RPC id as a label, or "" if the event has no id."""
        if isinstance(self.event, Message) and "id" in self.event.head:
            return f"id {self.event.id}"[:MAX_ID_LABEL_CHARACTERS]
        return ""

    @property
    def http_text(self) -> str:
        """The HTTP start line, headers and SSE fields, or "" if the transport is not HTTP."""
        http = self.event.http
        if not http:
            return ""
        if http.status is None:
            lines = [f"{http.verb} {http.url}"]
        else:
            lines = [format_status_line(http.status)]
        lines += [f"{name}: {value}" for name, value in http.headers.items()]
        if http.sse is not None:
            sse_lines = [f"{name}: {value}" for name, value in http.sse.items()]
            lines += ["", *sse_lines, "data:"]
        return "\n".join(lines)


class Diagram:
    """A sequence diagram. Arrows are created on demand, so a long trace needs little memory.

    Args:
        events: The events, in the order of transmission.
        max_arrow_count: The maximum number of events to draw, or None for all of them.

    Attributes:
        lanes: The participants, from left to right. With no events, a client and a server.
        event_count: The number of events.
    """

    def __init__(self, events: Sequence[Event], max_arrow_count: int | None = None) -> None:
        kinds = {event.kind for event in events}
        self.event_count = len(events)
        events = assign_oauth_lanes(events) if "http" in kinds else events
        self._events = events[:max_arrow_count]
        self._has_mcp_messages = "message" in kinds
        self._conversation = Conversation(self._events)
        self._app_conversation = build_app_conversation(self._events if "app" in kinds else [])
        has_host = "app" in kinds or "step" in kinds
        route_keys = dict.fromkeys(map(_get_route_key, events))
        routes = {route_key: _create_route(*route_key, has_host) for route_key in route_keys}
        self.lanes = _collect_lanes(routes.values() or [_create_route("client", None, "", False)])
        self._lane_indexes_by_route_key = {
            route_key: (self.lanes.index(source_lane), self.lanes.index(target_lane))
            for route_key, (source_lane, target_lane) in routes.items()
        }
        self._paired_indexes = _pair_http_events(self._events) | self._conversation.paired_index
        self._paired_indexes |= self._app_conversation.paired_index

    @cached_property
    def arrows(self) -> list[Arrow]:
        """One arrow for each event, from top to bottom."""
        return list(self.iter_arrows())

    def iter_arrows(self) -> Iterator[Arrow]:
        """Create the arrows without retaining them.

        Yields:
            One arrow for each event, from top to bottom.
        """
        for event_index, event in enumerate(self._events):
            source_index, target_index = self._lane_indexes_by_route_key[_get_route_key(event)]
            displayed_event = event
            if event.kind == "app":
                explanation = explain_app_event(self._app_conversation, event_index)
                displayed_event = self._app_conversation.events[event_index]
            else:
                explanation = explain_event(self._conversation, event_index)
            is_non_mcp_http = event.kind == "http" and not self._has_mcp_messages
            if is_non_mcp_http and "/transports" in explanation.spec_url:
                # The MCP transport specification does not apply to other HTTP traffic.
                explanation = replace(explanation, spec_url="")
            if explanation.style == "note":
                target_index = source_index
            paired_index = self._paired_indexes.get(event_index)
            yield Arrow(displayed_event, source_index, target_index, explanation, paired_index)

    def format_text(self) -> str:
        """Format the first `MAX_TEXT_ARROWS` arrows for a terminal or a screen reader.

        Returns:
            One line for each listed arrow, then the number of omitted arrows, if any.
        """
        if not self.event_count:
            return "The trace has no events yet."
        lines = []
        for event_number, arrow in enumerate(islice(self.iter_arrows(), MAX_TEXT_ARROWS), 1):
            route = self.lanes[arrow.source_lane_index].name
            if arrow.target_lane_index != arrow.source_lane_index:
                route += f" -> {self.lanes[arrow.target_lane_index].name}"
            lines.append(f"{event_number:>2}. {route}: {arrow.explanation.label}")
        omitted_count = self.event_count - len(lines)
        if omitted_count > 0:
            lines.append(f"... and {format_count(omitted_count, 'more event')}")
        return escape_surrogates("\n".join(lines))


def truncate_message_text(text: str) -> str:
    """Truncate a message for display. The trace retains the complete text.

    Long JSON strings are truncated first, so that the message usually remains valid JSON.

    Args:
        text: The raw text of an event.

    Returns:
        The text, with a notice wherever characters were omitted.
    """
    if len(text) > MAX_STRING_CHARACTERS:
        text = _JSON_STRING_PATTERN.sub(_truncate_json_string, text)
    if len(text) > MAX_MESSAGE_CHARACTERS:
        text = f"{text[:MAX_MESSAGE_CHARACTERS]}\n… (the rest is not shown)"
    return text


def _create_route(
    sender: str, receiver: str | None, server_name: str, has_host: bool
) -> tuple[Lane, Lane]:
    """Return the lanes of an event's sender and receiver."""
    target_lane = _create_lane(receiver or get_opposite_side(sender), server_name, has_host)
    return _create_lane(sender, server_name, has_host), target_lane


def _create_lane(role: str, server_name: str, has_host: bool) -> Lane:
    if role == "server":
        return Lane(server_name or "server", "server")
    if role == "client" and has_host:
        return Lane("host", "host")
    return Lane(role, role)


def _collect_lanes(routes: Iterable[tuple[Lane, Lane]]) -> list[Lane]:
    """Return the distinct lanes, ordered by role and then by first occurrence."""
    distinct_lanes = dict.fromkeys(chain.from_iterable(routes))
    return sorted(distinct_lanes, key=lambda lane: _ROLE_ORDER.index(lane.role))


def _pair_http_events(events: Sequence[Event]) -> dict[int, int]:
    """Pair each HTTP response that has no JSON-RPC message, such as a 403, with its request."""
    request_indexes: dict[tuple[str, int], int] = {}
    paired_indexes = {}
    for event_index, event in enumerate(events):
        http = event.http
        if not http:
            continue
        exchange_key = (http.url, http.exchange)
        if http.status is None:
            request_indexes[exchange_key] = event_index
        elif event.kind == "http" and http.sse is None and exchange_key in request_indexes:
            request_index = request_indexes[exchange_key]
            paired_indexes[event_index] = request_index
            paired_indexes[request_index] = event_index
    return paired_indexes


def _truncate_json_string(match: re.Match[str]) -> str:
    literal = match[0]
    if len(literal) < 2 * MAX_STRING_CHARACTERS:
        return literal
    max_prefix_length = _UNICODE_ESCAPE_LENGTH * MAX_STRING_CHARACTERS
    prefix = _STRING_PREFIX_PATTERN.findall(literal[:max_prefix_length])[0]
    return f'{prefix}… ({len(literal) - len(prefix):,} more characters not shown)"'
