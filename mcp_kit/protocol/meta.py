"""The `_meta` envelope of a stateless request."""

from mcp_types import CLIENT_CAPABILITIES_META_KEY, PROTOCOL_VERSION_META_KEY

from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.methods import META_PREFIX, MODERN_VERSION

# Only the `mcp` package defines this key, and importing it takes about 0.7 s.
# tests/protocol/test_sdk_constants.py asserts that the two values are equal.
SUBSCRIPTION_ID_META_KEY = f"{META_PREFIX}subscriptionId"


def build_request_meta(
    version: str = MODERN_VERSION, capabilities: JsonObject | None = None
) -> JsonObject:
    """Build the `params._meta` object that every stateless request must contain.

    Args:
        version: The protocol version to declare.
        capabilities: The client capabilities to declare. The default is an empty object.

    Returns:
        A new dictionary with the two required keys.
    """
    return {PROTOCOL_VERSION_META_KEY: version, CLIENT_CAPABILITIES_META_KEY: capabilities or {}}
