"""State that depends on event order: request pairing, protocol versions and capabilities."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY

from mcp_kit.protocol.events import Event, JsonObject, Message, coerce_to_dict, get_meta
from mcp_kit.protocol.methods import LEGACY_VERSION, MODERN_VERSION
from mcp_kit.protocol.pairing import RequestTracker
from mcp_kit.protocol.task_history import TaskHistory

_ESCAPED_LETTER_PATTERN = re.compile(r"\\u00[4-7]")


class Conversation:
    """A sequence of events in which each request is paired with its response.

    Args:
        events: The events, in the order of transmission.

    Attributes:
        events: The events. Every `event_index` is an index into them.
        paired_index: Maps the index of a request to that of its response, and the reverse.
        versions: For each event, `MODERN_VERSION` or `LEGACY_VERSION`.
    """

    def __init__(self, events: Sequence[Event]) -> None:
        self.events = events
        self.paired_index: dict[int, int] = {}
        self.versions: list[str] = []
        self._message_indexes: list[int] = []
        self._messages: list[Message] = []
        self._methods: list[str] = []
        tracker = RequestTracker()
        versions_by_server: dict[str, str] = {}
        for event_index, event in enumerate(events):
            version = versions_by_server.get(event.server)
            method = ""
            if isinstance(event, Message):
                self._message_indexes.append(event_index)
                self._messages.append(event)
                request = tracker.track_message(event, event_index)
                if request:
                    self.paired_index[event_index] = request.event_index
                    self.paired_index[request.event_index] = event_index
                    version = self.versions[request.event_index]
                    method = request.message.method
                else:
                    version = _infer_version(event, version)
                    method = event.method
                versions_by_server[event.server] = version
            self.versions.append(version or MODERN_VERSION)
            self._methods.append(method)

    @cached_property
    def task_statuses(self) -> dict[int, tuple[str, ...]]:
        """By event index, the status history of the task that a message concerns."""
        event_indexes = {event_index for event_index, _ in self.find_messages("taskId")}
        event_indexes.update([self.paired_index.get(index, index) for index in event_indexes])
        history = TaskHistory()
        statuses_by_index = {}
        for event_index, message in self.iter_messages():
            if event_index in event_indexes:
                request = self.get_paired_message(event_index) if message.is_reply else None
                statuses_by_index[event_index] = history.track_message(message, request)
        return statuses_by_index

    @cached_property
    def _searchable_texts(self) -> list[str]:
        """The text of each message, in which no ASCII letter is written as an escape."""
        return [
            json.dumps(message.peek_payload())
            if "\\" in message.text and _ESCAPED_LETTER_PATTERN.search(message.text)
            else message.text
            for message in self._messages
        ]

    def iter_messages(self) -> Iterator[tuple[int, Message]]:
        """Iterate over the events that are JSON-RPC messages.

        Returns:
            An iterator of each event index and message.
        """
        return zip(self._message_indexes, self._messages, strict=True)

    def find_messages(self, *keys: str) -> list[tuple[int, Message]]:
        """Find the messages that may have a key, much faster than by reading each payload.

        Args:
            *keys: Object keys that consist of ASCII letters.

        Returns:
            The event index and the message, in order, for at least each message that has one of
            `keys` at any depth.
        """
        message_offsets: set[int] = set()
        for key in keys:
            quoted_key = f'"{key}"'
            texts = enumerate(self._searchable_texts)
            message_offsets.update([offset for offset, text in texts if quoted_key in text])
        return [
            (self._message_indexes[offset], self._messages[offset])
            for offset in sorted(message_offsets)
        ]

    def get_paired_message(self, event_index: int) -> Message | None:
        """Return the response to a request, or the request of a response.

        Args:
            event_index: The index of the request or response.

        Returns:
            The other message of the pair, or None if the event is unpaired.
        """
        if event_index not in self.paired_index:
            return None
        paired_event = self.events[self.paired_index[event_index]]
        return paired_event if isinstance(paired_event, Message) else None

    def get_method(self, event_index: int) -> str:
        """Return the method of a message or, for a response, of its request.

        Args:
            event_index: The index of the event.

        Returns:
            The method, or "" for an unpaired response and for an event that is not a message.
        """
        return self._methods[event_index]

    def get_declared_capabilities(self) -> dict[str, JsonObject]:
        """Return the capabilities that each side declared last.

        Returns:
            The capabilities by sender. A side that declared none has no entry.
        """
        capabilities_by_sender = {}
        for event_index, message in self.iter_messages():
            capabilities = self.get_message_capabilities(event_index)
            if capabilities is not None:
                capabilities_by_sender[message.sender] = capabilities
        return capabilities_by_sender

    def get_message_capabilities(self, event_index: int) -> JsonObject | None:
        """Return the capabilities that one message declares for its sender.

        Args:
            event_index: The index of the event.

        Returns:
            The capabilities, or None if the event has no declaration.
        """
        message = self.events[event_index]
        if not isinstance(message, Message):
            return None
        if message.shape == "request":
            meta = message.meta
            if CLIENT_CAPABILITIES_META_KEY in meta:
                return coerce_to_dict(meta[CLIENT_CAPABILITIES_META_KEY])
        if self._methods[event_index] in ("initialize", "server/discover"):
            body = message.params or message.result
            if "capabilities" in body:
                return coerce_to_dict(body["capabilities"])
        return None


def _infer_version(message: Message, previous_version: str | None) -> str:
    """Return the version of an unpaired message. `previous_version` is None for the first one."""
    if message.method == "initialize":
        return LEGACY_VERSION
    if message.shape != "request" or previous_version == MODERN_VERSION:
        return previous_version or MODERN_VERSION
    if PROTOCOL_VERSION_META_KEY in get_meta(message.peek_payload()):
        return MODERN_VERSION
    # A trace may begin after its handshake.
    is_discovery = previous_version is None and message.method == "server/discover"
    return MODERN_VERSION if is_discovery else LEGACY_VERSION
