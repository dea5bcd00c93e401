"""Resolution of `$ref` values within one JSON Schema. Remote references are never retrieved."""

import contextlib
from collections.abc import Iterator
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import InvalidAnchor, NoSuchAnchor, PointerToNowhere, Unresolvable
from referencing.jsonschema import DRAFT202012

from mcp_kit.protocol.events import JsonObject, coerce_to_dict


def resolve_local_reference(reference: object, root: JsonObject) -> JsonObject:
    """Resolve a `$ref` that is a JSON Pointer fragment, such as `#/$defs/Item`.

    Args:
        reference: The value of `$ref`.
        root: The schema that contains the reference.

    Returns:
        The target, or {} if it is missing or not an object, or if `reference` has another form.
    """
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return {}
    registry: Registry[Any] = Registry()
    # An opaque resource is not searched for `$id` values, so `root` need not be a valid schema.
    resolver = registry.resolver_with_root(Resource.opaque(root))
    try:
        return coerce_to_dict(resolver.lookup(reference).contents)
    # ValueError and TypeError are caused by a pointer that traverses an array or a scalar.
    except (Unresolvable, ValueError, TypeError):
        return {}


def find_unresolved_references(schema: JsonObject) -> Iterator[tuple[str, bool]]:
    """Find each `$ref` that has no target in `schema`.

    Args:
        schema: A schema that is valid in its dialect.

    Yields:
        The reference, and whether it points to another document.
    """
    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    registry: Registry[Any] = Registry()
    pending_resources = [(root, registry.resolver_with_root(root))]
    while pending_resources:
        resource, resolver = pending_resources.pop()
        if not isinstance(resource.contents, dict):
            continue
        reference = resource.contents.get("$ref")
        try:
            if isinstance(reference, str):
                resolver.lookup(reference)
        # ValueError and TypeError are caused by a pointer that traverses an array or a scalar.
        except (PointerToNowhere, NoSuchAnchor, InvalidAnchor, ValueError, TypeError):
            yield str(reference), False
        except Unresolvable:
            yield str(reference), True
        except AttributeError:
            continue  # referencing cannot index some valid draft-07 `dependencies`
        # An `$id` may not be a URI, and referencing cannot traverse a boolean in older dialects.
        with contextlib.suppress(ValueError, TypeError):
            for child in resource.subresources():
                if isinstance(child.contents, dict):
                    pending_resources.append((child, resolver.in_subresource(child)))
