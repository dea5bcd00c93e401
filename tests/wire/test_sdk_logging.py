"""An SDK log record is routed to the current in-process server, or else to the fallback."""

import contextvars
import logging
from types import SimpleNamespace

import pytest

from mcp_kit.wire import sdk_logging


@pytest.fixture
def fallback_records(monkeypatch):
    """The records that the fallback receives. The loggers are restored after the test."""
    for name in ("mcp", *sdk_logging.SERVER_LOGGER_NAMES):
        logger = logging.getLogger(name)
        monkeypatch.setattr(logger, "handlers", list(logger.handlers))
        monkeypatch.setattr(logger, "propagate", logger.propagate)
    monkeypatch.setattr(sdk_logging._handler, "fallback", None)
    records = []
    sdk_logging.set_log_fallback(records.append)
    return records


@pytest.mark.parametrize("logger_name", ["mcp.server.runner", "mcp.shared", "mcp.client"])
def test_warning_outside_server_calls_fallback_once(logger_name, fallback_records):
    logging.getLogger(logger_name).warning("invalid request")
    assert sdk_logging.has_log_fallback()
    assert [record.getMessage() for record in fallback_records] == ["invalid request"]


def test_warning_inside_server_is_written_only_to_its_log(fallback_records):
    log_lines = []
    context = contextvars.copy_context()
    context.run(sdk_logging.current_peer.set, SimpleNamespace(append_log=log_lines.append))
    context.run(logging.getLogger("mcp.server.runner").warning, "invalid request")
    assert log_lines == ["invalid request"]
    assert fallback_records == []
