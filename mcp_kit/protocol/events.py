"""The events of a trace: JSON-RPC messages, logs, HTTP traffic and host actions."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic_core import from_json, to_json

MAX_SHARED_META_COUNT = 64

JsonObject = dict[str, Any]
EventKind = Literal[
    "message",  # a JSON-RPC message
    "stray",  # text on the message channel that is not a message
    "stderr",  # the server's log
    "http",  # an HTTP request, response or SSE event that contains no message
    "exit",  # the server exited before the client closed the connection
    "dropped",  # a message that the debugger discarded
    "step",  # a host action outside MCP, such as a request to its model
    "app",  # a message between an App's page and its host, which the server never receives
]
Role = Literal["client", "server", "user", "model", "app"]
"""In a host's trace, "client" is the host, and "app" is an App's page."""
MessageType = Literal["request", "notification", "result", "error"]


@dataclass(frozen=True)
class HttpEnvelope:
    """The HTTP metadata of an event.

    Attributes:
        exchange: A sequence number that an HTTP request shares with its response.
        verb: The HTTP method.
        url: The request URL.
        headers: The request or response headers.
        status: The status code of a response, or None for a request.
        sse: The `event`, `id` and `retry` fields of a server-sent event, or None for other events.
    """

    exchange: int
    verb: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    status: int | None = None
    sse: Mapping[str, str] | None = None


@dataclass(frozen=True, repr=False)
class Event:
    """One entry of a trace.

    Attributes:
        kind: The type of the event.
        sender: The `Role` that produced it.
        text: The text exactly as it was transmitted.
        at: The elapsed seconds since the start of the trace.
        http: The HTTP metadata, or None on another transport.
        original: The text before the debugger edited it, or None if it is unedited.
        server: The name of the connection, in a trace of several connections.
        receiver: The `Role` that receives a "step" or "app" event.
        title: The title of a "step" event, optionally followed by a newline and a description.
    """

    kind: EventKind
    sender: str
    text: str
    at: float = 0.0
    http: HttpEnvelope | None = None
    original: str | None = None
    server: str = ""
    receiver: str | None = None
    title: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind} from {self.sender}, {len(self.text)} characters>"


@dataclass(frozen=True, repr=False)
class Message(Event):
    """A JSON-RPC message. It may be malformed, so each property tolerates invalid fields.

    Attributes:
        head: The parsed `id`, `method` and `error`. Recording needs no other field, so the rest is
            parsed on demand.
        shape: The JSON-RPC message type, as its keys determine it.
        is_reply: Whether the message is a result or an error.
        method: The method, or "" for a response.
        id: The id, or None if it is absent or null.
    """

    head: JsonObject = field(default_factory=dict, compare=False)
    # These are not properties, because lint reads each of them many times for each message.
    shape: MessageType = field(init=False, compare=False)
    is_reply: bool = field(init=False, compare=False)
    method: str = field(init=False, compare=False)
    id: Any = field(init=False, compare=False)

    def __post_init__(self) -> None:
        is_reply = "method" not in self.head
        if is_reply:
            message_type = "error" if "error" in self.head else "result"
        else:
            message_type = "request" if "id" in self.head else "notification"
        vars(self).update(
            shape=message_type,
            is_reply=is_reply,
            method=str(self.head.get("method", "")),
            id=self.head.get("id"),
        )

    @cached_property
    def payload(self) -> JsonObject:
        """The parsed message."""
        return _parse_object_or_empty(self.text)

    def peek_payload(self) -> JsonObject:
        """Return `payload` without caching it, since it is several times as large as `text`.

        Returns:
            The cached payload if there is one, and otherwise a new object.
        """
        return vars(self).get("payload") or _parse_object_or_empty(self.text)

    @property
    def params(self) -> JsonObject:
        """The `params` object, or {} if there is none."""
        return coerce_to_dict(self.payload.get("params"))

    @property
    def result(self) -> JsonObject:
        """The `result` object, or {} if there is none."""
        return coerce_to_dict(self.payload.get("result"))

    @property
    def error(self) -> JsonObject:
        """The `error` object, or {} if there is none."""
        return coerce_to_dict(self.payload.get("error"))

    @property
    def meta(self) -> JsonObject:
        """The `_meta` object of `params` or `result`, or {} if there is none."""
        return get_meta(self.payload)

    def __repr__(self) -> str:
        words = [self.shape, self.method, f"id={self.id!r}" if "id" in self.head else ""]
        return f"<{' '.join(filter(None, words))} from {self.sender}>"


@contextmanager
def cache_payloads(events: Iterable[Event]) -> Iterator[None]:
    """Cache each message's `payload` for the duration of a block that only reads them.

    Equal `_meta` objects, which are about a third of a short message's memory, are shared.

    Args:
        events: The events. A payload that is already cached is unaffected.
    """
    messages = [
        event for event in events if isinstance(event, Message) and "payload" not in vars(event)
    ]
    metas_by_json: dict[bytes, Any] = {}
    try:
        for message in messages:
            payload = _parse_object_or_empty(message.text)
            body = payload.get("result" if message.is_reply else "params")
            if isinstance(body, dict) and "_meta" in body:
                if len(metas_by_json) >= MAX_SHARED_META_COUNT:
                    metas_by_json.clear()
                body["_meta"] = metas_by_json.setdefault(to_json(body["_meta"]), body["_meta"])
            vars(message)["payload"] = payload
        yield
    finally:
        for message in messages:
            vars(message).pop("payload", None)


def coerce_to_dict(value: Any) -> JsonObject:
    """Read an unvalidated value as a JSON object.

    Args:
        value: Any parsed JSON value.

    Returns:
        `value` if it is a dictionary, and otherwise an empty dictionary.
    """
    return value if isinstance(value, dict) else {}


def coerce_to_dict_list(value: Any) -> list[JsonObject]:
    """Read an unvalidated value as an array of JSON objects.

    Args:
        value: Any parsed JSON value.

    Returns:
        The dictionaries in `value` if it is a list, and otherwise an empty list.
    """
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def get_meta(payload: JsonObject) -> JsonObject:
    """Read the metadata of an unvalidated message.

    Args:
        payload: The parsed message.

    Returns:
        The `_meta` object of `params` or `result`, or {} if there is none.
    """
    body = payload.get("params")
    if not body or not isinstance(body, dict):
        body = payload.get("result")
    meta = body.get("_meta") if isinstance(body, dict) else None
    return meta if isinstance(meta, dict) else {}


def parse_json(text: str) -> Any:
    """Parse JSON with the parser that the SDK uses.

    Args:
        text: The JSON text.

    Returns:
        The parsed value.

    Raises:
        ValueError: If `text` is invalid, contains NaN or Infinity, or exceeds 200 nesting levels.
    """
    return from_json(text.encode("utf-8", "surrogateescape"), allow_inf_nan=False)


def parse_event(sender: str, text: str, **event_fields: Any) -> Event:
    """Create the event for text that was read from the message channel.

    Args:
        sender: The `Role` that sent the text.
        text: One line of stdio, one HTTP body or the data of one server-sent event.
        **event_fields: Other fields of `Event`, such as `at` and `http`.

    Returns:
        A `Message` if `text` resembles JSON-RPC, and otherwise an "http" or "stray" event.
    """
    payload = _parse_object_or_empty(text)
    http = event_fields.get("http")
    has_message_keys = "id" in payload and not payload.keys().isdisjoint(
        {"method", "result", "error"}
    )
    if "jsonrpc" in payload or (has_message_keys and not http):
        head = {key: value for key, value in payload.items() if key in ("id", "method", "error")}
        return Message("message", sender, text, head=head, **event_fields)
    return Event("http" if http else "stray", sender, text, **event_fields)


def _parse_object_or_empty(text: str) -> JsonObject:
    try:
        return coerce_to_dict(parse_json(text))
    except ValueError:
        return {}
