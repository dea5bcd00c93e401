"""The protocol constants and parsers that checks may use."""

from mcp_kit.diagnostics.tracebacks import parse_traceback
from mcp_kit.protocol.descriptions import format_status_line
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list
from mcp_kit.protocol.methods import META_PREFIX, MODERN_VERSION
from mcp_kit.text import truncate_text

__all__ = [
    "META_PREFIX",
    "MODERN_VERSION",
    "JsonObject",
    "coerce_to_dict",
    "coerce_to_dict_list",
    "format_status_line",
    "parse_traceback",
    "truncate_text",
]
