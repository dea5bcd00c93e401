"""Parsing of the message log that the MCP Inspector exports."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from mcp_kit.protocol.events import Event, parse_event
from mcp_kit.protocol.pairing import get_opposite_side


class _TimedMessage(NamedTuple):
    timestamp_seconds: float
    sender: str
    payload: Any


def parse_inspector_export(entries: Any) -> list[Event]:
    """Convert an Inspector export to events.

    The Inspector stores parsed messages, so an event's text may differ from the transmitted bytes.

    Args:
        entries: The parsed JSON array. Each entry has a message, and optionally its response with
            the `duration` in milliseconds.

    Returns:
        The events in chronological order.

    Raises:
        ValueError: If an entry has a missing or invalid field.
    """
    messages = []
    for entry_number, entry in enumerate(entries, 1):
        try:
            messages += _parse_entry(entry)
        except (KeyError, TypeError, ValueError, OverflowError):
            raise ValueError(f"entry {entry_number} is not a valid Inspector entry") from None
    messages.sort(key=lambda message: message.timestamp_seconds)
    events = []
    for message in messages:
        text = json.dumps(message.payload, ensure_ascii=False)
        elapsed_seconds = round(message.timestamp_seconds - messages[0].timestamp_seconds, 3)
        events.append(parse_event(message.sender, text, at=elapsed_seconds))
    return events


def _parse_entry(entry: Any) -> list[_TimedMessage]:
    timestamp_seconds = datetime.fromisoformat(entry["timestamp"]).timestamp()
    default_sender = "client" if entry["direction"] == "request" else "server"
    sender = entry.get("origin", default_sender)
    if sender not in ("client", "server"):
        raise ValueError(f"origin must be 'client' or 'server', not {sender!r}")
    messages = [_TimedMessage(timestamp_seconds, sender, entry["message"])]
    if "response" in entry:
        response_seconds = timestamp_seconds + entry.get("duration", 0) / 1000
        messages.append(
            _TimedMessage(response_seconds, get_opposite_side(sender), entry["response"])
        )
    return messages
