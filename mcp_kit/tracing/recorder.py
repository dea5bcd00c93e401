"""The recorder, through which every transport passes a connection's traffic."""

import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from mcp_kit import limits
from mcp_kit.errors import ServerError, print_warning
from mcp_kit.protocol.events import Event, EventKind, HttpEnvelope, parse_event
from mcp_kit.protocol.masking import Masker
from mcp_kit.tracing.trace import Trace

MessageInterceptor = Callable[[Event], Awaitable[str | None]]
"""Receives each message, and returns the text to forward, or None to drop the message."""


class Recorder:
    """Appends one connection's events to a trace, and stores the reason if the connection fails.

    Args:
        name: The server's name in messages.
        trace: The trace to append to.
        interceptor: A coroutine function that may delay, edit or drop each message.
        on_warning: Receives each warning, with its secrets masked.

    Attributes:
        failure: The first reason that `record_failure` received, or None.
        is_unreachable: Whether the latest HTTP request received no response.
        on_event: Called after each event is appended.
    """

    def __init__(
        self,
        name: str,
        trace: Trace,
        interceptor: MessageInterceptor | None = None,
        on_warning: Callable[[str], None] = print_warning,
    ) -> None:
        self.name = name
        self.trace = trace
        self.interceptor = interceptor
        self.failure: str | None = None
        self.is_unreachable = False
        self.on_event: Callable[[], None] = lambda: None
        self._on_warning = on_warning
        self._start_time = time.monotonic()
        self._character_count = 0
        self._masker = Masker()
        self._masker_lock = threading.Lock()
        self._scanned_event_count = 0

    async def record_message(
        self, sender: str, text: str, http: HttpEnvelope | None = None
    ) -> Event | None:
        """Parse `text`, apply `self.interceptor` and append the event to the trace.

        Args:
            sender: "client" or "server".
            text: The text that was read from the message channel.
            http: The HTTP metadata, or None on another transport.

        Returns:
            The event to forward, or None if the interceptor dropped the message.
        """
        event = parse_event(sender, text, at=self._get_elapsed_seconds(), http=http)
        if self.interceptor and event.kind == "message":
            forwarded_text = await self.interceptor(event)
            if forwarded_text is None:
                self.record_event("dropped", sender, text, http)
                return None
            if forwarded_text != text:
                event = parse_event(sender, forwarded_text, http=http, original=text)
            event = replace(event, at=self._get_elapsed_seconds())
        self._append_event(event)
        return event

    def record_event(
        self, kind: EventKind, sender: str, text: str, http: HttpEnvelope | None = None
    ) -> None:
        """Append an event without parsing or intercepting it.

        Args:
            kind: The type of the event.
            sender: "client" or "server".
            text: The text of the event.
            http: The HTTP metadata, or None on another transport.
        """
        self._append_event(Event(kind, sender, text, self._get_elapsed_seconds(), http))

    def record_host_event(self, event: Event) -> None:
        """Append an event that was not transmitted on the connection.

        Args:
            event: A "step" or "app" event. Its time is replaced with the current time.
        """
        self._append_event(replace(event, at=self._get_elapsed_seconds()))

    def emit_warning(self, text: str) -> None:
        """Mask a warning and pass it to `on_warning`.

        Args:
            text: The warning.
        """
        self._on_warning(self._mask_text(text))

    def record_failure(self, reason: str) -> None:
        """Mark the connection as failed.

        Args:
            reason: The error message. Only the first is stored, because it causes the later ones.
        """
        self.failure = self.failure or reason

    def create_error(self) -> ServerError:
        """Create the exception for a failed or closed connection.

        Returns:
            An error whose message is the masked `failure`, or states that the connection is closed.
        """
        return ServerError(
            self._mask_text(self.failure or f"The connection to {self.name} is closed.")
        )

    def _mask_text(self, text: str) -> str:
        """Mask the secrets of the connection's settings, and those detected in its events."""
        with self._masker_lock:
            new_events = self.trace.events[self._scanned_event_count :]
            self._scanned_event_count += len(new_events)
            self._masker.add_secrets(self.trace.secrets)
            self._masker.mask_events(new_events)
            return self._masker.mask_text(text)

    def _get_elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._start_time, 6)

    def _append_event(self, event: Event) -> None:
        self.trace.events.append(event)
        self._character_count += len(event.text)
        self.on_event()
        if len(self.trace.events) > limits.MAX_TRACE_EVENTS:
            self._record_limit_failure(f"{limits.MAX_TRACE_EVENTS:,} events")
        elif self._character_count > limits.MAX_TRACE_CHARACTERS:
            self._record_limit_failure(f"{limits.MAX_TRACE_CHARACTERS // limits.MEGABYTE} MB")

    def _record_limit_failure(self, limit_description: str) -> None:
        self.trace.truncation_reason = (
            f"The trace of {self.name} is full, so the connection was closed. "
            f"The limit is {limit_description}."
        )
        self.record_failure(self.trace.truncation_reason)
