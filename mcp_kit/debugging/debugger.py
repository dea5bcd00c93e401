"""The debugger's operations: send, edit, drop, run and restart. `DebugPanel` is its front end."""

import contextlib
import json
import weakref
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from mcp import Client
from mcp_types import Tool
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from mcp_kit.debugging.intercepting_transport import HeldMessage, InterceptingTransport
from mcp_kit.errors import InvalidArgumentError, InvalidStateError, close_on_error
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import Message, coerce_to_dict_list, parse_json
from mcp_kit.text import format_count
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import Endpoint

CONNECTION_MODES = ("auto", "legacy", *MODERN_PROTOCOL_VERSIONS)


class Debugger:
    """Connects a client to a server, and holds each message until it is sent or dropped.

    With `wait=True`, an operation returns when the next message is held, when no request is
    pending, or after a timeout. With `wait=False`, it returns immediately.

    Args:
        endpoint: The server.
        mode: One of `CONNECTION_MODES`.
        **client_options: Keyword arguments for `Client`.

    Attributes:
        mode: The mode of the current connection.
        breakpoints: The methods at which `run` stops by default.
        on_change: Called after each state change, on any thread.
    """

    def __init__(self, endpoint: Endpoint, mode: str = "auto", **client_options: Any) -> None:
        self.mode = mode
        self.breakpoints: set[str] = set()
        self.on_change: Callable[[], None] = lambda: None
        self._endpoint = endpoint
        self._client_options = client_options
        self._open_connection()
        with close_on_error(self._transport.close):
            self._transport.wait_until_idle()

    @property
    def trace(self) -> Trace:
        """The events of the current connection, excluding held messages."""
        return self._transport.trace

    @property
    def held(self) -> Message | None:
        """The oldest undelivered message, or None."""
        held_message = self._get_oldest_held_message()
        return held_message.message if held_message else None

    @property
    def is_connected(self) -> bool:
        """Whether version negotiation is complete and the connection is open."""
        background_context = self._transport.background_context
        return background_context.ready.done() and not background_context.is_closed

    @property
    def result(self) -> Any:
        """The return value of the client's latest call, or the exception that it raised."""
        return self._transport.result

    @property
    def status(self) -> str:
        """A description of the state, followed by a warning if the server's code was edited."""
        return f"{self._describe_state()} {self._transport.source_watcher.get_warning()}".strip()

    @property
    def tools(self) -> list[Tool]:
        """The tools in the latest valid `tools/list` result of this connection."""
        conversation = Conversation(list(self.trace.events))
        for event_index, message in reversed(list(conversation.iter_messages())):
            if message.result and conversation.get_method(event_index) == "tools/list":
                definitions = coerce_to_dict_list(message.result.get("tools"))
                with contextlib.suppress(ValueError):
                    return [Tool.model_validate(definition) for definition in definitions]
        return []

    def send(self, message: dict[str, Any] | str | None = None, *, wait: bool = True) -> None:
        """Deliver the held message, or a replacement.

        Args:
            message: The replacement. A string does not have to be valid JSON. The default is
                `held.payload`, including any edits made in place.
            wait: Whether to block until the debugger is idle.

        Raises:
            InvalidStateError: No message is held.
        """
        original = self._require_held_message()
        content = original.payload if message is None else message
        self._transport.release_message(_serialize_message(content, original))
        self._finish_operation(wait)

    def drop(self, *, wait: bool = True) -> None:
        """Discard the held message.

        Args:
            wait: Whether to block until the debugger is idle.

        Raises:
            InvalidStateError: No message is held.
        """
        self._require_held_message()
        self._transport.release_message(None)
        self._finish_operation(wait)

    def run(
        self,
        until: str | Iterable[str] | None = None,
        *,
        replacement_text: str | None = None,
        wait: bool = True,
    ) -> None:
        """Deliver messages until one matches a breakpoint.

        Args:
            until: The method or methods to stop at. A response matches its request's method.
                The default is `breakpoints`.
            replacement_text: The text to deliver instead of the held message.
            wait: Whether to block until the debugger is idle.
        """
        if isinstance(until, str):
            self._transport.breakpoint_methods = {until}
        else:
            self._transport.breakpoint_methods = set(until or self.breakpoints)
        for index, held_message in enumerate(list(self._transport.held_messages)):
            content: dict[str, Any] | str = held_message.message.payload
            if index == 0 and replacement_text is not None:
                content = replacement_text
            self._transport.release_message(_serialize_message(content, held_message.message))
        self._finish_operation(wait)

    def list_tools(self, *, wait: bool = True) -> None:
        """Make the client send `tools/list`. The request is held.

        Args:
            wait: Whether to block until the debugger is idle.

        Raises:
            InvalidStateError: The client is not connected.
        """
        self._start_request(lambda client: client.list_tools(cache_mode="refresh"), wait)

    def call_tool(
        self, name: str, arguments: dict[str, Any] | None = None, *, wait: bool = True
    ) -> None:
        """Make the client send `tools/call`. The request is held.

        Args:
            name: The tool's name.
            arguments: The tool's arguments.
            wait: Whether to block until the debugger is idle.

        Raises:
            InvalidStateError: The client is not connected.
        """
        self._start_request(lambda client: client.call_tool(name, arguments), wait)

    def restart(self, mode: str | None = None, *, wait: bool = True) -> None:
        """Close the connection and open a new one, with a new trace.

        Args:
            mode: One of `CONNECTION_MODES`. The default is the current mode.
            wait: Whether to block until the debugger is idle.

        Raises:
            InvalidArgumentError: `mode` is not supported.
        """
        if mode is not None and mode not in CONNECTION_MODES:
            raise InvalidArgumentError(f"mode must be one of {CONNECTION_MODES}, not {mode!r}.")
        self._finalizer.detach()
        self._transport.close(wait=False)
        self.mode = mode or self.mode
        self._open_connection()
        self._finish_operation(wait)

    def close(self) -> None:
        """Discard the held messages and close the connection."""
        self._transport.close()
        self._transport.status_text = "Closed."
        self._transport.pending_operation_count = 0
        self.on_change()

    def _open_connection(self) -> None:
        # A strong reference from the event loop thread would prevent garbage collection.
        debugger_reference = weakref.ref(self)

        def notify_change() -> None:
            debugger = debugger_reference()
            if debugger:
                debugger.on_change()

        client_options = {"mode": self.mode, **self._client_options}
        self._transport = InterceptingTransport(self._endpoint, notify_change, client_options)
        self._finalizer = weakref.finalize(self, self._transport.close, False)

    def _start_request(self, operation: Callable[[Client], Awaitable[Any]], wait: bool) -> None:
        if self._transport.background_context.is_closed:
            raise InvalidStateError("The connection is closed. Restart the debugger first.")
        if not self.is_connected:
            raise InvalidStateError(
                "The client has not connected yet. "
                "Use Send or Run to complete version negotiation first."
            )
        self._transport.breakpoint_methods = None
        self._transport.start_operation(operation)
        self._finish_operation(wait)

    def _finish_operation(self, wait: bool) -> None:
        if wait:
            self._transport.wait_until_idle()
        self.on_change()

    def _get_oldest_held_message(self) -> HeldMessage | None:
        return next(iter(self._transport.held_messages), None)

    def _require_held_message(self) -> Message:
        message = self.held
        if message is None:
            raise InvalidStateError(f"No message is being held. {self.status}")
        return message

    def _describe_state(self) -> str:
        held_message = self._get_oldest_held_message()
        if held_message:
            description = held_message.method
            if held_message.message.is_reply:
                description = f"reply to {held_message.method or 'an unknown request'}"
            return f"Holding the {held_message.message.sender}'s {description}."
        if self._transport.is_response_lost and self._transport.pending_operation_count:
            remaining_seconds = self._transport.probe_remaining_seconds
            if remaining_seconds is not None:
                return (
                    "The client is waiting for a reply to server/discover. "
                    f"It falls back to initialize in {format_count(remaining_seconds, 'second')}."
                )
            return "The client is waiting for a reply that may never arrive. Restart to reconnect."
        return self.trace.create_masker().mask_text(self._transport.status_text)


def _serialize_message(content: dict[str, Any] | str, original: Message) -> str:
    """Return `content` as one line, or the original text if only the formatting differs."""
    text = content
    if not isinstance(text, str):
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    with contextlib.suppress(ValueError):
        if json.dumps(parse_json(text)) == json.dumps(parse_json(original.text)):
            return original.text
    return "".join(line.strip() for line in text.replace("\r", "\n").split("\n"))
