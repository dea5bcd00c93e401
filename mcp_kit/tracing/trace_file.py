"""The trace file: a header line, then one line of JSON for each event."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from pydantic import BaseModel, ValidationError

from mcp_kit import limits
from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    LimitExceededError,
    NotFoundError,
    UnsupportedVersionError,
    print_warning,
)
from mcp_kit.files import open_atomic_file
from mcp_kit.protocol.events import (
    Event,
    EventKind,
    HttpEnvelope,
    JsonObject,
    Role,
    coerce_to_dict,
    parse_event,
)
from mcp_kit.tracing.inspector_export import parse_inspector_export

FORMAT_NAME = "mcp-kit-trace"
FORMAT_VERSION = 1
APP_FORMAT_VERSION = 2
"""Adds the event kind "app". Only a trace that has one uses it, so older kits read the others."""
MAX_FILE_BYTES = 2 * limits.MAX_TRACE_CHARACTERS


class _EventRecord(BaseModel):
    """The schema of an event line. Its field names are the keys of the file format."""

    kind: EventKind
    sender: Role
    text: str
    at: float = 0.0
    http: HttpEnvelope | None = None
    original: str | None = None
    server: str = ""
    receiver: Role | None = None
    title: str = ""


class TraceContents(NamedTuple):
    """The contents of a trace file.

    Attributes:
        events: The events, in order.
        truncation_reason: Why the trace lacks its last events, or "" if it is complete.
    """

    events: list[Event]
    truncation_reason: str = ""


def encode_header(
    truncation_reason: str = "", size_bytes: int = 0, version: int = FORMAT_VERSION
) -> bytes:
    """Return the first line of a trace file.

    Args:
        truncation_reason: Why the trace lacks its last events, or "" if it is complete.
        size_bytes: The minimum length of the line, which is padded with spaces.
        version: The format version.

    Returns:
        The line, with its newline.
    """
    header = {"format": FORMAT_NAME, "version": version}
    if truncation_reason:
        header["truncation_reason"] = truncation_reason
    return json.dumps(header).encode().ljust(size_bytes - 1) + b"\n"


def encode_event(event: Event) -> bytes:
    """Serialize an event as one line of a trace file.

    Args:
        event: The event, which must already be masked.

    Returns:
        The line, with its newline. Empty fields other than `text` are omitted.
    """
    fields = {name: getattr(event, name) for name in _EventRecord.model_fields}
    fields["http"] = event.http and asdict(event.http)
    populated_fields = {name: value for name, value in fields.items() if value or name == "text"}
    return json.dumps(populated_fields).encode() + b"\n"


def save_trace_file(
    events: Sequence[Event], path: str | os.PathLike[str], truncation_reason: str = ""
) -> None:
    """Write a trace file atomically.

    Args:
        events: The events, which must already be masked.
        path: The file to create or replace.
        truncation_reason: Why the trace lacks its last events, or "" if it is complete.

    Raises:
        FileAccessError: If the file cannot be written.
    """
    has_app_events = any(event.kind == "app" for event in events)
    version = APP_FORMAT_VERSION if has_app_events else FORMAT_VERSION
    with open_atomic_file(Path(path)) as file:
        file.write(encode_header(truncation_reason, version=version))
        file.writelines(map(encode_event, events))


def load_trace_file(path: str | os.PathLike[str]) -> TraceContents:
    """Read a trace file or an Inspector export, and print a warning if it is truncated.

    Args:
        path: The file to read.

    Returns:
        The events and the truncation reason.

    Raises:
        NotFoundError: If the file does not exist.
        FileAccessError: If the file cannot be read.
        LimitExceededError: If the file exceeds the size limit.
        FileFormatError: If the file is not a valid trace.
        UnsupportedVersionError: If the file has another format version.
    """
    path = Path(path)
    prefix = f"Cannot read the trace {path}"
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            max_megabytes = MAX_FILE_BYTES // limits.MEGABYTE
            raise LimitExceededError(f"{prefix}: it is larger than {max_megabytes} MB.")
        with path.open(encoding="utf-8-sig") as file:
            return _parse_trace(file)
    except FileNotFoundError as error:
        raise NotFoundError(f"{prefix}: {error.strerror}.") from None
    except OSError as error:
        raise FileAccessError(f"{prefix}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FileFormatError(f"{prefix}: it is not UTF-8 text.") from None
    except RecursionError:
        raise FileFormatError(f"{prefix}: it is nested too deeply.") from None
    except ValueError as error:
        raise FileFormatError(f"{prefix}: {error}.") from None
    except UnsupportedVersionError as error:
        raise UnsupportedVersionError(f"{prefix}: {error}.") from None


def _parse_trace(file: TextIO) -> TraceContents:
    lines = ((line_number, line) for line_number, line in enumerate(file, 1) if line.strip())
    _, first_line = next(lines, (0, ""))
    if first_line.lstrip().startswith("["):
        return TraceContents(parse_inspector_export(json.loads(first_line + file.read())))
    header = _parse_header(first_line)
    events = []
    truncation_reason = str(header.get("truncation_reason") or "")
    for line_number, line in lines:
        fields = _parse_json_or_none(line)
        if fields is not None:
            events.append(_decode_event(fields, line_number))
        elif line.endswith("\n"):
            raise ValueError(f"line {line_number} is not JSON")
        elif not truncation_reason:
            truncation_reason = f"The trace is truncated in line {line_number}."
    if truncation_reason:
        print_warning(f"{truncation_reason} Every earlier event was loaded.")
    return TraceContents(events, truncation_reason)


def _parse_header(line: str) -> JsonObject:
    if not line:
        raise ValueError("it is empty")
    header = coerce_to_dict(_parse_json_or_none(line))
    if header.get("format") != FORMAT_NAME:
        raise ValueError("it does not start with a trace header")
    if header.get("version") not in (FORMAT_VERSION, APP_FORMAT_VERSION):
        raise UnsupportedVersionError(
            f"it has format version {header.get('version')!r}, "
            f"and this kit reads {FORMAT_VERSION} and {APP_FORMAT_VERSION}. Update the kit"
        )
    return header


def _parse_json_or_none(line: str) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _decode_event(fields: Any, line_number: int) -> Event:
    try:
        event_fields = dict(_EventRecord.model_validate(fields))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(map(str, first_error["loc"])) or "event"
        reason = first_error["msg"]
        raise ValueError(f"line {line_number} has an invalid {field_path}: {reason}") from None
    if event_fields["kind"] != "message":
        return Event(**event_fields)
    del event_fields["kind"]
    return parse_event(**event_fields)
