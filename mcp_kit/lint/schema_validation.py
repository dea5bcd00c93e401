"""Validation of one message with the SDK's types for its protocol revision, in strict mode."""

import json
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import Any, NamedTuple, get_args

from mcp_types import CORE_RESULT_TYPES, JSONRPC_VERSION, SERVER_INFO_META_KEY
from mcp_types import methods as sdk_methods
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, to_json

from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.protocol.events import JsonObject, Message, coerce_to_dict
from mcp_kit.protocol.methods import is_modern

MODEL_TABLES: dict[tuple[str, str], Any] = {
    ("client", "request"): sdk_methods.CLIENT_REQUESTS,
    ("client", "notification"): sdk_methods.CLIENT_NOTIFICATIONS,
    ("client", "result"): sdk_methods.CLIENT_RESULTS,
    ("server", "request"): sdk_methods.SERVER_REQUESTS,
    ("server", "notification"): sdk_methods.SERVER_NOTIFICATIONS,
    ("server", "result"): sdk_methods.SERVER_RESULTS,
}
FORM_FIELD_MODEL_NAMES = (
    "StringSchema",
    "NumberSchema",
    "BooleanSchema",
    "UntitledSingleSelectEnumSchema",
    "TitledSingleSelectEnumSchema",
    "UntitledMultiSelectEnumSchema",
    "TitledMultiSelectEnumSchema",
)
# The method name is a cache key, and a peer can send a name of any length.
MAX_METHOD_CHARACTERS = 100
MAX_CACHED_SERVER_INFO_COUNT = 8

FieldPath = list[str]
LocatedError = tuple[FieldPath, ErrorDetails]


class ModelField(NamedTuple):
    """A field of one of the SDK's models.

    Attributes:
        name: The attribute name.
        path: The JSON path relative to the model. It is empty for the field of a `RootModel`.
        is_nullable: Whether the specification allows null.
    """

    name: str
    path: FieldPath
    is_nullable: bool


def find_schema_error(message: Message, method: str, version: str) -> str:
    """Validate a message against the protocol's schema.

    Args:
        message: The message.
        method: The method of `message`, or of its request if it is a response.
        version: The protocol version of `message`.

    Returns:
        A description of the first error, or "" if there is none.
    """
    payload = message.payload
    if payload.get("jsonrpc") != JSONRPC_VERSION:
        return f'jsonrpc is not "{JSONRPC_VERSION}"'
    if message.shape == "error":
        has_code = type(_convert_integral_floats(message.error.get("code"))) is int
        has_message = isinstance(message.error.get("message"), str)
        return "" if has_code and has_message else "error needs an integer code and a message"
    if not isinstance(payload.get("method", ""), str):
        return "method is not a string"
    for key in ("params", "result"):
        if key in payload and not isinstance(payload[key], dict):
            return f"{key} is not an object"
    result_type = "complete"
    if message.is_reply and is_modern(version) and "result" in payload:
        result_type = payload["result"].get("resultType")
        if not isinstance(result_type, str):
            return "result.resultType is missing, or is not a string"
    if result_type not in CORE_RESULT_TYPES:
        return ""
    method = method[:MAX_METHOD_CHARACTERS]
    model = _find_model(message.sender, message.shape, method, version, result_type)
    if not model:
        return ""
    if message.is_reply:
        value, path = payload.get("result", {}), ["result"]
    else:
        # The rule id-type reports an invalid id.
        value, path = payload | {"id": 0} if "id" in payload else payload, []
    if _is_certainly_valid(model, value):
        return ""
    return _validate_value(model, _convert_integral_floats(value), path)


def _is_certainly_valid(model: type[BaseModel], value: JsonObject) -> bool:
    """Apply a prefilter that accepts most valid messages without a traversal in Python.

    It must reject each value in which `_find_undetected_error` could find an error.
    """
    value_json = to_json(value)
    if b"null" in value_json or b"requestedSchema" in value_json:
        return False
    server_info_count = value_json.count(b"/serverInfo")
    if server_info_count:
        server_info = coerce_to_dict(value.get("_meta")).get(SERVER_INFO_META_KEY)
        if server_info_count > 1 or not _is_valid_server_info(model, to_json(server_info)):
            return False
    try:
        model.__pydantic_validator__.validate_json(value_json, strict=True, by_name=False)
    except ValidationError:
        return False
    return True


@lru_cache(maxsize=MAX_CACHED_SERVER_INFO_COUNT)
def _is_valid_server_info(model: type[BaseModel], server_info_json: bytes) -> bool:
    implementation_model = sys.modules[model.__module__].Implementation
    return not _validate_value(implementation_model, json.loads(server_info_json), [])


@cache
def _find_model(
    sender: str, message_type: str, method: str, version: str, result_type: str
) -> type[BaseModel] | None:
    """Return the SDK's model for a message, or None if the revision defines none."""
    annotation = MODEL_TABLES[sender, message_type].get((method, version))
    if not annotation:
        return None
    # Given the whole union, pydantic would accept any invalid result as an InputRequiredResult.
    models: Sequence[type[BaseModel]] = get_args(annotation) or [annotation]
    for model in models:
        if (model.__name__ == "InputRequiredResult") == (result_type == "input_required"):
            return model
    return None


def _convert_integral_floats(value: Any) -> Any:
    """Convert 5.0 to 5, because it is an integer in JSON Schema but not in strict pydantic."""
    if isinstance(value, dict):
        return {key: _convert_integral_floats(child) for key, child in value.items()}
    if isinstance(value, list):
        return [_convert_integral_floats(child) for child in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _validate_value(model: type[BaseModel], value: Any, path: FieldPath) -> str:
    """Return a description of the first error in `value`, or ""."""
    try:
        instance = model.model_validate_json(json.dumps(value), strict=True, by_name=False)
    except ValidationError as error:
        return _describe_errors(error.errors(include_url=False), value, path)
    return _find_undetected_error(instance, path)


def _split_location(error: ErrorDetails, value: Any) -> tuple[FieldPath, tuple[int | str, ...]]:
    """Split pydantic's error location into the JSON path and the names of union members."""
    path = []
    union_members = []
    for depth, part in enumerate(error["loc"], 1):
        if (isinstance(value, list) and isinstance(part, int)) or part in coerce_to_dict(value):
            path.append(str(part))
            value = value[part]
        elif error["type"] == "missing" and depth == len(error["loc"]):
            path.append(str(part))
        else:
            union_members.append(part)
    return path, tuple(union_members)


def _rank_union_member(errors: list[LocatedError]) -> tuple[bool, int]:
    """Return a sort key that is lowest for the union member that the sender most likely used."""
    has_literal_error = any(error["type"] == "literal_error" for _, error in errors)
    return has_literal_error, len(errors)


def _describe_errors(errors: list[ErrorDetails], value: Any, root_path: FieldPath) -> str:
    """Describe one error. Pydantic reports errors for every member of a union."""
    errors_by_member: dict[tuple[int | str, ...], list[LocatedError]] = defaultdict(list)
    for error in errors:
        path, union_members = _split_location(error, value)
        errors_by_member[union_members].append((path, error))
    path, error = min(errors_by_member.values(), key=_rank_union_member)[0]
    location = ".".join(root_path + path)
    if error["type"] == "missing":
        return f"{location} is missing"
    return f"{location} is {format_truncated_repr(error['input'])}: {error['msg'].lower()}"


@cache
def _get_model_fields(model: type[BaseModel]) -> list[ModelField]:
    fields = []
    for name, field_info in sorted(model.model_fields.items()):
        path = [] if name == "root" else [field_info.alias or name]
        is_nullable = field_info.annotation is Any or Any in get_args(field_info.annotation)
        fields.append(ModelField(name, path, is_nullable))
    return fields


def _find_undetected_error(instance: BaseModel, path: FieldPath) -> str:
    """Describe the first error that the SDK's models accept and the specification does not."""
    # The models accept null for optional fields, and leave serverInfo and form fields untyped.
    revision_module = sys.modules[type(instance).__module__]
    present_names = instance.model_fields_set
    for field in _get_model_fields(type(instance)):
        if field.name not in present_names:
            continue
        value = getattr(instance, field.name)
        field_path = path + field.path
        if field_path[-1:] == [SERVER_INFO_META_KEY]:
            error_message = _validate_value(revision_module.Implementation, value, field_path)
        elif field_path[-2:] == ["requestedSchema", "properties"]:
            error_message = _validate_form_fields(revision_module, value, field_path)
        elif value is None and not field.is_nullable:
            error_message = f"{'.'.join(field_path)} is null, but must be omitted"
        else:
            error_message = _find_nested_error(value, field_path)
        if error_message:
            return error_message
    return ""


def _find_nested_error(value: Any, path: FieldPath) -> str:
    """Apply `_find_undetected_error` to a model, or to the models in a list or dictionary."""
    if isinstance(value, list | dict):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            if isinstance(child, BaseModel):
                error_message = _find_undetected_error(child, [*path, str(key)])
                if error_message:
                    return error_message
    elif isinstance(value, BaseModel):
        return _find_undetected_error(value, path)
    return ""


def _validate_form_fields(
    revision_module: ModuleType, properties: JsonObject, path: FieldPath
) -> str:
    """Describe the first property of a form that matches no form field model, or return ""."""
    for name, schema in properties.items():
        error_messages = []
        for model_name in FORM_FIELD_MODEL_NAMES:
            model = getattr(revision_module, model_name)
            error_messages.append(_validate_value(model, schema, [*path, name]))
        if all(error_messages):
            # Prefer the error of a model whose `type` matches.
            specific_messages = [text for text in error_messages if f"{name}.type" not in text]
            return (specific_messages or error_messages)[0]
    return ""
