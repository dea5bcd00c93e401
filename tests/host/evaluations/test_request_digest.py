"""The request differences that change the key of a recorded reply, and those that do not."""

import pytest
from pydantic import BaseModel, ValidationError, field_validator

from mcp_kit.host.evaluations.request_digest import compute_request_digest

ORDER_ID_SCHEMA = {"title": "Order Id", "type": "string", "description": "The order"}
LIMIT_SCHEMA = {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None}


def compute_digest(question="Where?", name="find", description="Find.", result="", **overrides):
    properties = {"order_id": ORDER_ID_SCHEMA, "limit": LIMIT_SCHEMA, "kind": {"const": "order"}}
    properties |= overrides.pop("replaced_properties", {})
    schema = {"title": "findArguments", "type": "object", "properties": properties}
    schema |= {"required": ["order_id", "kind"]} | overrides
    function = {"name": name, "description": description, "parameters": schema}
    messages = [{"role": "user", "content": question}, {"role": "tool", "content": result}]
    return compute_request_digest(messages, [{"type": "function", "function": function}])


@pytest.mark.parametrize(
    "changes",
    [
        {"title": "FindArguments"},
        {"required": ["kind", "order_id"], "additionalProperties": True},
        {"$schema": "https://json-schema.org/draft/2020-12/schema"},
        {"replaced_properties": {"order_id": {"description": "The order", "type": "string"}}},
        {"replaced_properties": {"order_id": ORDER_ID_SCHEMA | {"title": "Order ID"}}},
        {"replaced_properties": {"limit": {"type": ["integer", "null"], "default": None}}},
        {"replaced_properties": {"kind": {"const": "order", "enum": ["order"]}}},
        {
            "replaced_properties": {"order_id": {"$ref": "#/$defs/Key"}},
            "$defs": {"Key": ORDER_ID_SCHEMA},
        },
    ],
)
def test_digest_with_equivalent_schema_is_unchanged(changes):
    assert compute_digest(**changes) == compute_digest()


@pytest.mark.parametrize(
    "changes",
    [
        {"question": "where?"},
        {"name": "search"},
        {"description": "Find an order."},
        {"result": "Shipped."},
        {"required": ["order_id"]},
        {"additionalProperties": False},
        {
            "properties": {
                "limit": LIMIT_SCHEMA,
                "order_id": ORDER_ID_SCHEMA,
                "kind": {"const": "order"},
            }
        },
        {"replaced_properties": {"title": {"type": "string"}}},
        {"replaced_properties": {"order_id": ORDER_ID_SCHEMA | {"title": "Digits only"}}},
        {"replaced_properties": {"order_id": ORDER_ID_SCHEMA | {"description": "The parcel"}}},
        {"replaced_properties": {"order_id": ORDER_ID_SCHEMA | {"type": "integer"}}},
        {"replaced_properties": {"order_id": ORDER_ID_SCHEMA | {"maxLength": 4}}},
        {"replaced_properties": {"limit": LIMIT_SCHEMA | {"default": 5}}},
        {"replaced_properties": {"limit": {"type": "integer", "default": None}}},
        {"replaced_properties": {"kind": {"const": "parcel"}}},
    ],
)
def test_digest_with_authors_change_differs(changes):
    assert compute_digest(**changes) != compute_digest()


def test_digest_with_recursive_schema_depends_on_definition():
    def compute_tree_digest(type_name):
        node = {"properties": {"left": {"$ref": "#/$defs/Node"}, "value": {"type": type_name}}}
        tree = {"$ref": "#/$defs/Node"}
        return compute_digest(replaced_properties={"tree": tree}, **{"$defs": {"Node": node}})

    assert compute_tree_digest("string") != compute_tree_digest("integer")


class Arguments(BaseModel):
    count: int

    @field_validator("count")
    @classmethod
    def validate_count(cls, count):
        raise ValueError("Order fewer.")


def format_error(**arguments):
    with pytest.raises(ValidationError) as exception_info:
        Arguments(**arguments)
    return f"Error: Error executing tool find: {exception_info.value}"


def test_digest_with_validation_error_ignores_only_pydantic_text():
    missing, invalid, custom = format_error(), format_error(count="x"), format_error(count=1)
    reworded = missing.replace("Field required", "Required").replace(".dev/2.", ".dev/3.")
    assert reworded != missing
    assert compute_digest(result=reworded) == compute_digest(result=missing)
    assert compute_digest(result=custom.replace(".dev/2.", ".dev/3.")) == compute_digest(
        result=custom
    )
    results = [missing, invalid, custom, custom.replace("fewer", "more")]
    results.append(missing.replace("count", "size"))
    assert len({compute_digest(result=result) for result in results}) == len(results)
