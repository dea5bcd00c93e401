"""Normalization and inspection of JSON Schemas, which may be invalid."""

from typing import Any

from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list

MAX_UNWRAP_COUNT = 10
"""References can form a cycle, so `normalize_schema` removes at most this many wrappers."""

# The keyword of the lower bound, the keyword of the upper bound, and the unit of a length.
_BOUNDS_BY_TYPE: dict[type, tuple[str, str, str]] = {
    int: ("minimum", "maximum", ""),
    float: ("minimum", "maximum", ""),
    str: ("minLength", "maxLength", " characters long"),
    list: ("minItems", "maxItems", " items long"),
}


def _resolve_reference(reference: object, root: JsonObject) -> JsonObject:
    # Importing `referencing` takes about 50 ms, and most schemas have no `$ref`.
    from mcp_kit.protocol.references import resolve_local_reference

    return resolve_local_reference(reference, root)


def normalize_schema(raw_schema: Any, root: JsonObject) -> tuple[JsonObject, bool]:
    """Inline a schema's `$ref`, and unwrap a union that has one non-null branch.

    Args:
        raw_schema: The schema. It is not modified.
        root: The document in which `$ref` values are resolved.

    Returns:
        The normalized schema, and whether the original was a union with null.
    """
    schema = dict(coerce_to_dict(raw_schema))
    is_nullable = False
    for _ in range(MAX_UNWRAP_COUNT):
        keyword = next((name for name in ("anyOf", "oneOf", "allOf") if name in schema), "")
        branches = coerce_to_dict_list(schema.get(keyword))
        non_null_branches = [branch for branch in branches if branch.get("type") != "null"]
        if "$ref" in schema:
            schema = _resolve_reference(schema.pop("$ref"), root) | schema
        elif len(non_null_branches) == 1 and "properties" not in schema:
            is_nullable |= len(branches) > 1
            del schema[keyword]
            schema = non_null_branches[0] | schema
        else:
            break
    type_names = schema.get("type")
    if isinstance(type_names, list):
        is_nullable |= "null" in type_names
        non_null_types = [name for name in type_names if name != "null"]
        schema["type"] = non_null_types[0] if len(non_null_types) == 1 else None
    return schema, is_nullable


def has_description(schema: Any, root: JsonObject) -> bool:
    """Return whether `schema` has a description, directly or in the schemas that define it.

    Args:
        schema: The schema of one property.
        root: The document in which `$ref` values are resolved.

    Returns:
        True if `schema`, its `$ref` target, an `allOf` or union branch, or its `items` has a
        description. Also True for a `$ref` that cannot be resolved, whose target is unknown.
    """
    pending_schemas = [coerce_to_dict(schema)]
    visited_references = set()
    while pending_schemas:
        subschema = pending_schemas.pop()
        if str(subschema.get("description") or "").strip():
            return True
        reference = subschema.get("$ref")
        if isinstance(reference, str) and reference not in visited_references:
            visited_references.add(reference)
            target = _resolve_reference(reference, root)
            if not target:
                return True
            pending_schemas.append(target)
        for keyword in ("allOf", "anyOf", "oneOf"):
            pending_schemas += coerce_to_dict_list(subschema.get(keyword))
        pending_schemas += coerce_to_dict_list([subschema.get("items")])
    return False


def find_constraint_violation(values: JsonObject, schema: JsonObject) -> str:
    """Find the first value of a flat form that violates a range or length constraint.

    Args:
        values: The form's values by property name.
        schema: The form's object schema.

    Returns:
        An error message, or "" if every value is within its bounds.
    """
    properties = coerce_to_dict(schema.get("properties"))
    for name, value in values.items():
        if type(value) not in _BOUNDS_BY_TYPE:
            continue
        min_keyword, max_keyword, unit = _BOUNDS_BY_TYPE[type(value)]
        property_schema = coerce_to_dict(properties.get(name))
        size = len(value) if unit else value
        minimum = property_schema.get(min_keyword)
        if isinstance(minimum, int | float) and size < minimum:
            return f"{name} must be at least {minimum}{unit}."
        maximum = property_schema.get(max_keyword)
        if isinstance(maximum, int | float) and size > maximum:
            return f"{name} must be at most {maximum}{unit}."
    return ""
