"""Reads the types and values that a JSON Schema allows, in any of its equivalent forms."""

from mcp_kit.grading import JsonObject


def list_alternatives(schema: JsonObject, root_schema: JsonObject) -> list[JsonObject]:
    """List the members of a union, or else `schema` itself, with each `$ref` resolved."""
    keywords = dict(schema)
    members = keywords.pop("anyOf", None) or keywords.pop("oneOf", None)
    if "$ref" in keywords:
        members = [root_schema["$defs"][keywords.pop("$ref").rpartition("/")[2]]]
    if not members:
        return [schema]
    return [
        keywords | alternative
        for member in members
        for alternative in list_alternatives(member, root_schema)
    ]


def get_allowed_types(alternatives: list[JsonObject]) -> set[str]:
    """Get the JSON types that `alternatives` allow. "any" represents a schema with no type."""
    allowed_types = set()
    for alternative in alternatives:
        declared_type = alternative.get("type", "any")
        allowed_types.update(declared_type if isinstance(declared_type, list) else [declared_type])
    return allowed_types


def format_allowed_types(schema: JsonObject, root_schema: JsonObject) -> str:
    """Format the JSON types that `schema` allows, such as "string" or "integer or null"."""
    return " or ".join(sorted(get_allowed_types(list_alternatives(schema, root_schema))))


def get_allowed_values(alternatives: list[JsonObject]) -> set[object]:
    """Get the values that `alternatives` enumerate. None represents an unrestricted one."""
    allowed_values = set()
    for alternative in alternatives:
        allowed_values.update(alternative.get("enum", [alternative.get("const")]))
    return allowed_values
