"""Detection of the schema properties that contain a secret."""

import re
from typing import Any

from mcp_kit.protocol.events import coerce_to_dict
from mcp_kit.protocol.masking.names import is_secret_name

PAYMENT_FIELD_PATTERN = re.compile(r"(?i)card.?number|(?<![a-z])cv[vc](?![a-z])")


def is_secret_field(name: str, schema: Any) -> bool:
    """Return whether a property contains a credential or payment card data.

    Args:
        name: The name of the property.
        schema: The JSON Schema of the property.

    Returns:
        True if the property is not a boolean, and its name or its `format` indicates a secret.
    """
    if coerce_to_dict(schema).get("type") == "boolean":
        return False
    if coerce_to_dict(schema).get("format") == "password":
        return True
    return is_secret_name(name) or PAYMENT_FIELD_PATTERN.search(name) is not None
