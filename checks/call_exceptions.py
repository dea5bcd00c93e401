"""The exceptions that a check makes a tool call raise."""

import anyio
from mcp import MCPError
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    REQUEST_TIMEOUT,
)
from pydantic import ValidationError


def create_exceptions() -> list[Exception]:
    """Create exceptions of the types that an answer might retry, convert or fail to catch."""
    codes = [INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, REQUEST_TIMEOUT, CONNECTION_CLOSED]
    exception_types = [TimeoutError, RuntimeError, ValueError, KeyError, IndexError, TypeError]
    exception_types += [ConnectionError, OSError, AssertionError, AttributeError]
    exception_types += [anyio.ClosedResourceError, anyio.BrokenResourceError]
    chained_error = Exception()
    chained_error.__cause__ = OSError("The connection was reset.")
    return [
        *(MCPError(code, "The request failed.") for code in codes),
        *(exception_type("The call failed.") for exception_type in exception_types),
        ValidationError.from_exception_data("CallToolResult", []),
        ExceptionGroup("The transport failed.", [ValueError("The value is invalid.")]),
        chained_error,
    ]
