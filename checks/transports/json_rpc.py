"""Builds the JSON-RPC requests that the checks of lesson 09 send."""

from typing import Any

from mcp_types import CLIENT_CAPABILITIES_META_KEY, JSONRPC_VERSION, PROTOCOL_VERSION_META_KEY

from mcp_kit.grading import MODERN_VERSION, JsonObject


def create_request(method: str, version: str = MODERN_VERSION, **params: Any) -> JsonObject:
    """Create a request. Its id is 0, which a truthiness test treats as a missing id."""
    params["_meta"] = {PROTOCOL_VERSION_META_KEY: version, CLIENT_CAPABILITIES_META_KEY: {}}
    return {"jsonrpc": JSONRPC_VERSION, "id": 0, "method": method, "params": params}
