"""Passes text and cancellation between a turn and the thread that reads a streamed reply."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError

import httpx2


class ReplyStream:
    """Delivers a reply's text as it arrives, and lets another thread abort the response.

    Args:
        on_text: Called with each fragment of text, on the thread that reads the response.
    """

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._is_cancelled = False
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def append_text(self, text: str) -> None:
        """Deliver a fragment of the reply.

        Args:
            text: The fragment, which may be empty.

        Raises:
            concurrent.futures.CancelledError: The stream was cancelled.
        """
        self.raise_if_cancelled()
        if text:
            self._on_text(text)

    def raise_if_cancelled(self) -> None:
        """Check for cancellation.

        Raises:
            concurrent.futures.CancelledError: The stream was cancelled.
        """
        if self._is_cancelled:
            raise CancelledError

    def cancel(self) -> None:
        """Disconnect from the endpoint, so that it stops generating."""
        with self._lock:
            self._is_cancelled = True
            if self._socket:
                # Closing the response would not interrupt a thread that is blocked in `recv`.
                with contextlib.suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def attach_response(self, response: httpx2.Response) -> Iterator[None]:
        """Make `cancel` abort a response while the context is active.

        Args:
            response: A response whose body has not been read.

        Raises:
            concurrent.futures.CancelledError: The stream was cancelled.
        """
        network_stream = response.extensions.get("network_stream")
        with self._lock:
            self.raise_if_cancelled()
            self._socket = network_stream.get_extra_info("socket") if network_stream else None
        try:
            yield
        finally:
            with self._lock:
                self._socket = None
