"""The trace file that `mcp-kit record` appends to while a server runs."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Sequence
from io import FileIO
from pathlib import Path

from mcp_kit import limits
from mcp_kit.errors import FileAccessError, print_warning
from mcp_kit.files import open_atomic_file
from mcp_kit.protocol.events import Event, parse_event
from mcp_kit.protocol.masking import Masker
from mcp_kit.tracing import trace_file

HEADER_BYTES = 512
"""The header is padded to this size, so a reason can be written into it on a full disk."""
MAX_IMMEDIATE_REWRITE_BYTES = 256 * 1024
"""A larger file is masked again only on close, because the rewrite delays the next message."""


class RecordingFile:
    """A trace file that is loadable after each event. A write failure does not stop the server.

    If recording stops early, the reason is written to stderr and to the header of the file.

    Args:
        path: The file to create. If it exists, a number is added to the name.
        secrets: Values to mask wherever they occur.

    Raises:
        FileAccessError: If the file cannot be created.
    """

    def __init__(self, path: Path, secrets: Sequence[str]) -> None:
        self._masker = Masker(secrets)
        self._lock = threading.Lock()
        self._start_time = time.monotonic()
        self._size_bytes = HEADER_BYTES
        self._event_count = 0
        self._is_recording = True
        self._is_rewrite_pending = False
        try:
            self._path, self._file = _create_numbered_file(path)
            self._write_bytes(trace_file.encode_header(size_bytes=HEADER_BYTES))
        except OSError as error:
            raise FileAccessError(f"Cannot write {path}: {error.strerror}.") from None

    def add_line(self, channel: str, line: bytes) -> None:
        """Append one masked event.

        Args:
            channel: "client", "server", "stderr" or "exit".
            line: The transmitted bytes, including any final newline.
        """
        text = line.decode(errors="surrogateescape")
        elapsed_seconds = round(time.monotonic() - self._start_time, 6)
        if channel in ("stderr", "exit"):
            event = Event(
                "stderr" if channel == "stderr" else "exit", "server", text, elapsed_seconds
            )
        else:
            event = parse_event(channel, text.removesuffix("\n"), at=elapsed_seconds)
        with self._lock:
            if self._is_recording:
                self._append_event(event)

    def close(self) -> None:
        """Mask any secret in the events that preceded its discovery, and close the file."""
        with self._lock:
            self._is_recording = False
            if self._is_rewrite_pending:
                self._rewrite_file()
            self._file.close()

    def _append_event(self, event: Event) -> None:
        known_secret_count = self._masker.known_secret_count
        encoded_event = trace_file.encode_event(self._masker.mask_events([event])[0])
        has_new_secret = (
            self._event_count > 0 and self._masker.known_secret_count > known_secret_count
        )
        self._is_rewrite_pending |= has_new_secret
        if self._size_bytes + len(encoded_event) > limits.MAX_TRACE_CHARACTERS:
            self._stop_recording(
                f"the file reached the limit of {limits.MAX_TRACE_CHARACTERS:,} bytes"
            )
            return
        try:
            self._write_bytes(encoded_event)
            self._size_bytes += len(encoded_event)
            self._event_count += 1
            if has_new_secret and self._size_bytes <= MAX_IMMEDIATE_REWRITE_BYTES:
                self._rewrite_file()
        except OSError as error:
            self._stop_recording(f"the file could not be written ({error.strerror})")

    def _write_bytes(self, content: bytes) -> None:
        while content:
            content = content[self._file.write(content) :]

    def _stop_recording(self, cause: str) -> None:
        self._is_recording = False
        reason = f"The recording stopped after {self._event_count:,} events, because {cause}."
        with contextlib.suppress(OSError, ValueError):  # the reason is still written to stderr
            self._file.truncate(self._size_bytes)
            self._file.seek(0)
            self._write_bytes(trace_file.encode_header(reason, size_bytes=HEADER_BYTES))
        _try_print_warning(f"{reason} Later messages are relayed, and are not in {self._path}.")

    def _rewrite_file(self) -> None:
        """Mask the known secrets in every event that is already in the file."""
        self._file.close()  # Windows cannot replace an open file
        try:
            with open_atomic_file(self._path) as output, self._path.open("rb") as source:
                Path(output.name).chmod(0o600)
                output.write(next(source, b""))
                for line in source:
                    fields = json.loads(line)
                    fields["text"] = self._masker.mask_known_secrets(fields["text"])
                    output.write(json.dumps(fields).encode() + b"\n")
            self._is_rewrite_pending = False
        except FileAccessError as error:
            _try_print_warning(
                f"{error} Its earlier events may contain a secret that a later event identified."
            )
        if self._is_recording:
            self._file = self._path.open("r+b", buffering=0)
            self._size_bytes = self._file.seek(0, os.SEEK_END)


def _create_numbered_file(path: Path) -> tuple[Path, FileIO]:
    """Create `path` or the first unused numbered name, since a host relaunches its server."""
    candidate_path = path
    suffix_index = 1
    while True:
        try:
            file = candidate_path.open("xb", buffering=0)
        except FileExistsError:
            suffix_index += 1
            candidate_path = path.with_stem(f"{path.stem}.{suffix_index}")
        else:
            candidate_path.chmod(0o600)
            return candidate_path, file


def _try_print_warning(text: str) -> None:
    with contextlib.suppress(OSError):  # the host may have closed stderr
        print_warning(text)
