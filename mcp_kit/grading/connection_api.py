"""The connection API that checks may use. Only a check that needs it imports the client."""

from mcp_kit.client.connection import Connection
from mcp_kit.client.raw import RawConnection
from mcp_kit.sdk_internals import get_lowlevel_server

__all__ = ["Connection", "RawConnection", "get_lowlevel_server"]
