"""`LintContext`, the indexed events of one connection that every check function receives."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

from mcp_types.version import is_version_at_least

from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import Event, JsonObject, Message, coerce_to_dict
from mcp_kit.protocol.methods import CAPABILITY_VERSIONS

# The only revision that allows JSON-RPC batches.
BATCH_VERSION = "2025-03-26"
BATCH_START_PATTERN = re.compile(r"\s*\[\s*\{")

QueryResult = TypeVar("QueryResult")


@dataclass(slots=True)
class Exchange:
    """A JSON-RPC request and its response.

    Attributes:
        request_index: The event index of the request.
        request: The request.
        response_index: The event index of the response, or the event count if there is none.
        response: The response, or None.
        result: The `result` of the response, or an empty dictionary.
        error_code: The `error.code` of the response, or None. A malformed code has any JSON type.
    """

    request_index: int
    request: Message
    response_index: int
    response: Message | None
    result: JsonObject
    error_code: Any


class LintContext(Conversation):
    """The events of one connection, with the indexes that rules share.

    Args:
        events: The events, in order of transmission.

    Attributes:
        error_messages: Each message that has an `error`, with its event index.
        exchanges: Each request with its response, in request order.
        handshake: The first successful `initialize` exchange, or None.
        distinct_versions: The set of the values in `versions`.
        ignored_indexes: The events of each failed `server/discover` that precedes an `initialize`.
            That is how a client detects a legacy server, so no rule reports these events.
        query_cache: The results of the functions decorated with `cache_per_context`.
    """

    def __init__(self, events: Sequence[Event]) -> None:
        super().__init__(events)
        self.error_messages: list[tuple[int, Message]] = []
        self.distinct_versions = set(self.versions)
        self.query_cache: dict[object, object] = {}
        self.exchanges: list[Exchange] = []
        self._indexes_by_method: dict[str, list[int]] = defaultdict(list)
        self._exchanges_by_method: dict[str, list[Exchange]] = defaultdict(list)
        for event_index, message in self.iter_messages():
            self._indexes_by_method[message.method].append(event_index)
            if "error" in message.head:
                self.error_messages.append((event_index, message))
            if message.shape == "request":
                exchange = self._build_exchange(event_index, message)
                self.exchanges.append(exchange)
                self._exchanges_by_method[message.method].append(exchange)
        handshakes = (exchange for exchange in self.get_exchanges("initialize") if exchange.result)
        self.handshake = next(handshakes, None)
        self.ignored_indexes = self._find_ignored_indexes()
        self._capabilities_by_event = self._track_capabilities()

    @property
    def negotiated_version(self) -> Any:
        """The `protocolVersion` in the result of the handshake, or None."""
        return self.handshake.result.get("protocolVersion") if self.handshake else None

    def get_messages(self, method: str) -> Sequence[tuple[int, Message]]:
        """Return the requests and notifications of one method.

        Args:
            method: The method name.

        Returns:
            Each message with its event index, in order.
        """
        event_indexes = self._indexes_by_method.get(method, [])
        return [(index, cast(Message, self.events[index])) for index in event_indexes]

    def get_exchanges(self, *methods: str) -> list[Exchange]:
        """Return the exchanges of some methods.

        Args:
            *methods: The method names.

        Returns:
            The exchanges, in request order.
        """
        if len(methods) == 1:
            return list(self._exchanges_by_method.get(methods[0], []))
        exchanges = []
        for method in methods:
            exchanges += self._exchanges_by_method.get(method, [])
        return sorted(exchanges, key=lambda exchange: exchange.request_index)

    def get_capabilities_at(self, side: str, event_index: int) -> JsonObject | None:
        """Return the capabilities that one side had most recently declared at an event.

        Args:
            side: "client" or "server".
            event_index: The index of the event. A declaration in that event is included.

        Returns:
            The capabilities, or None if `side` had made no declaration.
        """
        return self._capabilities_by_event[event_index].get(side)

    def is_capability_missing(self, event_index: int, capability: str) -> bool:
        """Return whether the declaration in effect at an event omits a capability.

        Args:
            event_index: The index of the event.
            capability: The side and the path, such as `server.tools.listChanged`.

        Returns:
            False also if the side had made no declaration, or if the negotiated revision does not
            define `capability`.
        """
        first_version = CAPABILITY_VERSIONS.get(capability)
        if first_version and self.is_older_than(first_version):
            return False
        side, _, path = capability.partition(".")
        capabilities = self.get_capabilities_at(side, event_index)
        return capabilities is not None and not has_capability(capabilities, path)

    def is_older_than(self, version: str) -> bool:
        """Return whether the handshake negotiated a revision older than `version`.

        Args:
            version: A released protocol revision.

        Returns:
            False if there is no handshake. A revision that the SDK does not list counts as older.
        """
        actual = self.negotiated_version
        return isinstance(actual, str) and not is_version_at_least(actual, version)

    def is_allowed_batch(self, event: Event) -> bool:
        """Return whether an event is a JSON-RPC batch that the negotiated revision allows.

        Args:
            event: The event.

        Returns:
            True if the revision is `BATCH_VERSION` and the text starts an array of objects.
        """
        if self.negotiated_version != BATCH_VERSION:
            return False
        return BATCH_START_PATTERN.match(event.text) is not None

    def _build_exchange(self, request_index: int, request: Message) -> Exchange:
        response = self.get_paired_message(request_index)
        if not response:
            return Exchange(request_index, request, len(self.events), None, {}, None)
        error_code = response.error.get("code") if response.shape == "error" else None
        response_index = self.paired_index[request_index]
        return Exchange(
            request_index, request, response_index, response, response.result, error_code
        )

    def _find_ignored_indexes(self) -> set[int]:
        handshakes = self.get_exchanges("initialize")
        if not handshakes:
            return set()
        ignored_indexes: set[int] = set()
        http_exchange_ids = set()
        for discovery in self.get_exchanges("server/discover"):
            if discovery.request_index < handshakes[-1].request_index and not discovery.result:
                ignored_indexes.update((discovery.request_index, discovery.response_index))
                if discovery.request.http:
                    http_exchange_ids.add(discovery.request.http.exchange)
        for event_index, event in enumerate(self.events):
            if event.http and event.http.exchange in http_exchange_ids:
                ignored_indexes.add(event_index)
        return ignored_indexes

    def _track_capabilities(self) -> list[dict[str, JsonObject]]:
        """Return each side's capabilities at each event. Unchanged entries share one object."""
        capabilities_by_event = []
        capabilities_by_side: dict[str, JsonObject] = {}
        for event_index, event in enumerate(self.events):
            capabilities = self.get_message_capabilities(event_index)
            if capabilities is not None and capabilities != capabilities_by_side.get(event.sender):
                capabilities_by_side = capabilities_by_side | {event.sender: capabilities}
            capabilities_by_event.append(capabilities_by_side)
        return capabilities_by_event


def has_capability(capabilities: JsonObject, path: str) -> bool:
    """Return whether a capabilities object declares a capability.

    Args:
        capabilities: The capabilities of one side.
        path: The keys, separated by dots, such as `tools.listChanged`.

    Returns:
        True if the value at `path` exists and is neither null nor false.
    """
    value: Any = capabilities
    for key in path.split("."):
        value = coerce_to_dict(value).get(key)
    return value is not None and value is not False


def cache_per_context(
    query: Callable[[LintContext], QueryResult],
) -> Callable[[LintContext], QueryResult]:
    """Memoize a function of a context, so that several rules share one pass over the events.

    Args:
        query: The function. Its callers must not mutate the result.

    Returns:
        A function that calls `query` at most once for each context.
    """

    @wraps(query)
    def get_cached_result(context: LintContext) -> QueryResult:
        if query not in context.query_cache:
            context.query_cache[query] = query(context)
        return cast(QueryResult, context.query_cache[query])

    return get_cached_result
