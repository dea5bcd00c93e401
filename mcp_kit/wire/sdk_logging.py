"""Routes the SDK's log records to the current in-process server, or else to a fallback."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Protocol

from mcp_kit.diagnostics.tracebacks import format_user_traceback

SERVER_LOGGER_NAMES = ("mcp.server", "mcp.shared")


class LogDestination(Protocol):
    """The equivalent of stderr for an in-process server."""

    def append_log(self, text: str) -> None:
        """Append an entry to the log.

        Args:
            text: The entry, without a final newline.
        """


current_peer: ContextVar[LogDestination | None] = ContextVar("current_peer", default=None)
"""The in-process server that the current task belongs to, if any."""


class _SdkLogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.fallback: Callable[[logging.LogRecord], None] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        peer = current_peer.get()
        if peer is None:
            if self.fallback:
                self.fallback(record)
        elif record.name.startswith(SERVER_LOGGER_NAMES):
            peer.append_log(format_log_record(record))


def format_log_record(record: logging.LogRecord) -> str:
    """Format a log record as a server process would write it to stderr.

    Args:
        record: A record from one of the SDK's loggers.

    Returns:
        Its message, followed by the traceback of its exception if it has one.
    """
    error = record.exc_info[1] if record.exc_info else None
    if error:
        return f"{record.getMessage()}\n{format_user_traceback(error)}"
    return record.getMessage()


def set_log_fallback(fallback: Callable[[logging.LogRecord], None]) -> None:
    """Capture all of the SDK's logging, so that none of it propagates to the root logger.

    Args:
        fallback: Receives each warning or error that is logged outside an in-process server.
    """
    _handler.fallback = fallback
    for name in SERVER_LOGGER_NAMES:
        logging.getLogger(name).removeHandler(_handler)
    sdk_logger = logging.getLogger("mcp")
    sdk_logger.addHandler(_handler)
    sdk_logger.propagate = False
    # `MCPServer()` sets the root logger to INFO, at which httpx2 logs each request to a model.
    http_logger = logging.getLogger("httpx2")
    http_logger.setLevel(http_logger.level or logging.WARNING)


def has_log_fallback() -> bool:
    """Return whether `set_log_fallback` has been called."""
    return _handler.fallback is not None


_handler = _SdkLogHandler()
for _logger_name in SERVER_LOGGER_NAMES:
    logging.getLogger(_logger_name).addHandler(_handler)
