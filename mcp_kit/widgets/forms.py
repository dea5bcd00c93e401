"""Forms generated from JSON Schemas. A schema with no specific control uses a JSON text area."""

import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, partial
from typing import Any

import ipywidgets as widgets

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list, parse_json
from mcp_kit.protocol.json_input import describe_json_error
from mcp_kit.protocol.schemas import normalize_schema
from mcp_kit.views.html import render_template
from mcp_kit.widgets.controls import (
    create_button,
    create_field,
    create_input,
    create_labeled_widget,
    create_row,
    create_style_widget,
)

MAX_FORM_DEPTH = 5
MAX_CONTROL_COUNT = 300
MAX_DESCRIPTION_CHARACTERS = 1_000

_OMITTED: Any = object()
"""The value of an empty optional field, which is excluded from the arguments."""

_Choice = tuple[str, Any]
"""The label and the JSON value of a dropdown option."""

_BOOLEAN_CHOICES: list[_Choice] = [("true", True), ("false", False)]
_COMBINATOR_KEYWORDS = {"anyOf", "oneOf", "allOf"}
_SCALAR_TYPES = ("string", "integer", "number", "boolean")
# For each string format that has a picker: the widget's class and the parser of a default.
_PICKERS_BY_FORMAT: dict[str, tuple[Any, Callable[[str], date]]] = {
    "date": (widgets.DatePicker, date.fromisoformat),
    "date-time": (widgets.DatetimePicker, lambda text: datetime.fromisoformat(text).astimezone()),
}


@dataclass(frozen=True)
class _InvalidInput:
    """The value of a field whose text has no valid JSON value."""

    text: str
    message: str


@dataclass
class _Field:
    """The widget for one schema, and the function that returns its JSON value."""

    widget: Any
    read_value: Callable[[], Any]


class Form:
    """Input controls for the values of a JSON Schema.

    Args:
        schema: The schema, such as a tool's `inputSchema`.

    Attributes:
        widget: The root widget.
        controls: Each input control by its path, such as `address.city` or `tags[0]`.
            The dropdown that selects a member of a union is at `PATH:type`.
    """

    def __init__(self, schema: JsonObject) -> None:
        self.controls: dict[str, Any] = {}
        self._root_schema = schema
        self._root_field = self._create_field(schema, path="", is_required=True, depth=0)
        self.widget = widgets.VBox([create_style_widget("form.css"), self._root_field.widget])

    def read_values(self) -> JsonObject:
        """Read the current input.

        Returns:
            The arguments, without the optional fields that are empty.

        Raises:
            InvalidArgumentError: If a control's text is invalid, or the input is not an object.
        """
        arguments = _replace_invalid_inputs(self._root_field.read_value(), _raise_input_error)
        if not isinstance(arguments, dict):
            raise InvalidArgumentError("The arguments must be a JSON object.")
        return arguments

    def read_draft(self) -> Any:
        """Read the current input, even if some of it is invalid.

        Returns:
            The arguments. An invalid field has its text as a string, or None if it is blank.
        """
        values = self._root_field.read_value()
        return _replace_invalid_inputs(values, lambda invalid: invalid.text.strip() or None)

    def _create_field(self, raw_schema: Any, path: str, is_required: bool, depth: int) -> _Field:
        schema, is_nullable = normalize_schema(raw_schema, self._root_schema)
        members = self._get_union_members(raw_schema, schema)
        is_nullable |= any(member["type"] == "null" for member in members)
        is_optional = is_nullable or not is_required
        if members:
            field = self._create_union_field(schema, members, path, is_optional)
        else:
            field = self._create_typed_field(schema, path, is_optional, depth)
        if not (is_required and is_nullable):
            return field

        def read_value_or_null() -> Any:
            value = field.read_value()
            return None if value is _OMITTED else value

        return _Field(field.widget, read_value_or_null)

    def _get_union_members(self, raw_schema: Any, schema: JsonObject) -> list[JsonObject]:
        """Return the members of a union of scalar types, or [] for any other schema."""
        branches = coerce_to_dict_list(schema.get("anyOf") or schema.get("oneOf"))
        type_names = _get_list(coerce_to_dict(raw_schema), "type")
        branches = branches or [{"type": name} for name in type_names]
        members = [normalize_schema(branch, self._root_schema)[0] for branch in branches]
        types = [member.get("type") for member in members if member.get("type") != "null"]
        is_scalar_union = len(types) > 1 and all(name in _SCALAR_TYPES for name in types)
        return members if is_scalar_union and not _get_choices(schema) else []

    def _create_union_field(
        self, schema: JsonObject, members: list[JsonObject], path: str, is_optional: bool
    ) -> _Field:
        """Create a dropdown of the union's types, above the control of the selected type."""
        default = schema.get("default")
        choices: list[_Choice] = [("(omit)", None)] if is_optional else []
        default_index = None
        for member in members:
            if member["type"] == "null":
                continue
            if default_index is None and _is_member_value(default, member):
                default_index = len(choices)
                member = member | {"default": default}
            label = ", ".join(label for label, _ in _get_choices(member))
            choices.append((label or str(member.get("format", member["type"])), member))
        options = [(label, index) for index, (label, _) in enumerate(choices)]
        dropdown = self._add_control(
            widgets.Dropdown, path, is_optional, options=options, value=default_index or 0
        )
        self.controls[f"{path}:type"] = dropdown
        container = widgets.VBox().add_class("mcp-nested")

        @cache
        def get_member_field(index: int) -> tuple[_Field, Any]:
            field = self._create_typed_field(choices[index][1], path, is_optional=False, depth=0)
            self.controls[path].description = "value"
            return field, self.controls[path]

        def display_member(change: object = None) -> None:
            container.children = []
            if choices[dropdown.value][1]:
                field, self.controls[path] = get_member_field(dropdown.value)
                container.children = [field.widget]

        def read_member() -> Any:
            is_omitted = not choices[dropdown.value][1]
            return _OMITTED if is_omitted else get_member_field(dropdown.value)[0].read_value()

        dropdown.observe(display_member, "value")
        display_member()
        return _Field(_create_field_box(schema, dropdown, container), read_member)

    def _create_typed_field(
        self, schema: JsonObject, path: str, is_optional: bool, depth: int
    ) -> _Field:
        schema_type = schema.get("type")
        choices = _get_choices(schema)
        if choices or schema_type == "boolean":
            return self._create_choice_field(schema, choices or _BOOLEAN_CHOICES, path, is_optional)
        if schema_type == "string" and str(schema.get("format")) in _PICKERS_BY_FORMAT:
            return self._create_date_field(schema, path, is_optional)
        if schema_type == "string":
            return self._create_string_field(schema, path, is_optional)
        if schema_type in ("number", "integer"):
            return self._create_number_field(schema, path, is_optional)
        if depth < MAX_FORM_DEPTH and len(self.controls) < MAX_CONTROL_COUNT:
            if "properties" in schema and _COMBINATOR_KEYWORDS.isdisjoint(schema):
                create_content = partial(self._create_object_field, schema, path, depth)
                return self._create_group(schema, path, is_optional, create_content)
            if schema_type == "array" and isinstance(schema.get("items"), dict):
                create_content = partial(self._create_array_field, schema, path, depth)
                return self._create_group(schema, path, is_optional, create_content)
        return self._create_json_field(schema, path, is_optional)

    def _add_control(self, widget_class: Any, path: str, is_optional: bool, **options: Any) -> Any:
        """Create a labeled control and store it in `self.controls`."""
        label = _get_field_name(path) or "arguments"
        if is_optional:
            label += " (optional)"
        self.controls[path] = create_input(widget_class, label, **options)
        return self.controls[path]

    def _create_choice_field(
        self, schema: JsonObject, choices: list[_Choice], path: str, is_optional: bool
    ) -> _Field:
        if is_optional:
            choices = [("(omit)", _OMITTED), *choices]
        options = [(label, index) for index, (label, _) in enumerate(choices)]
        default_index = _find_choice_index(choices, schema.get("default"))
        dropdown = self._add_control(
            widgets.Dropdown, path, is_optional, options=options, value=default_index
        )
        return _Field(_create_field_box(schema, dropdown), lambda: choices[dropdown.value][1])

    def _create_date_field(self, schema: JsonObject, path: str, is_optional: bool) -> _Field:
        widget_class, parse_default = _PICKERS_BY_FORMAT[schema["format"]]
        picker = self._add_control(widget_class, path, is_optional)
        with contextlib.suppress(ValueError, OverflowError, OSError):
            picker.value = parse_default(str(schema.get("default")))

        def read_date() -> Any:
            if picker.value:
                return picker.value.isoformat()
            return _OMITTED if is_optional else _InvalidInput("", f"{path} needs a complete date.")

        return _Field(_create_field_box(schema, picker), read_date)

    def _create_string_field(self, schema: JsonObject, path: str, is_optional: bool) -> _Field:
        default = schema.get("default")
        initial_text = "" if default is None else str(default)
        placeholder = str(schema.get("format", "string"))
        control = self._add_control(
            widgets.Textarea, path, is_optional, value=initial_text, placeholder=placeholder, rows=1
        )

        def read_string() -> Any:
            # If the user cleared a default, omitting the field would restore it on the server.
            if is_optional and not control.value and not default:
                return _OMITTED
            return control.value

        return _Field(_create_field_box(schema, control), read_string)

    def _create_number_field(self, schema: JsonObject, path: str, is_optional: bool) -> _Field:
        default = schema.get("default")
        initial_text = "" if default is None else str(default)
        control = self._add_control(
            widgets.Text, path, is_optional, value=initial_text, placeholder=schema["type"]
        )

        def read_number() -> Any:
            if is_optional and not control.value.strip():
                return _OMITTED
            return _parse_number(control.value, schema["type"], path)

        return _Field(_create_field_box(schema, control), read_number)

    def _create_json_field(self, schema: JsonObject, path: str, is_optional: bool) -> _Field:
        default = schema.get("default", None if path else {})
        initial_text = "" if default is None else json.dumps(default)
        control = self._add_control(
            widgets.Textarea, path, is_optional, value=initial_text, placeholder="JSON", rows=2
        )

        def read_json() -> Any:
            if is_optional and not control.value.strip():
                return _OMITTED
            error_message = describe_json_error(control.value)
            if error_message:
                message = f"Check {path or 'the arguments'}. {error_message}"
                return _InvalidInput(control.value, message)
            return parse_json(control.value)

        return _Field(_create_field_box(schema, control), read_json)

    def _create_group(
        self, schema: JsonObject, path: str, is_optional: bool, create_content: Callable[[], _Field]
    ) -> _Field:
        """Indent an object or array under its name, with a checkbox if it is optional."""
        if not path:
            return create_content()
        name = _get_field_name(path)
        container = widgets.VBox().add_class("mcp-nested")
        if not is_optional:
            content = create_content()
            container.children = [content.widget]
            field_box = _create_field_box(
                schema, widgets.Label(name).add_class("mcp-heading"), container
            )
            return _Field(field_box, content.read_value)

        # The content is created on first use, so that a recursive schema expands only on demand.
        get_content = cache(create_content)
        checkbox = create_labeled_widget(widgets.Checkbox, f"Send {name}", indent=False)
        self.controls[path] = checkbox.add_class("mcp-heading")

        def toggle_content(change: Any) -> None:
            container.children = [get_content().widget] if change.new else []

        def read_group() -> Any:
            return get_content().read_value() if checkbox.value else _OMITTED

        checkbox.observe(toggle_content, "value")
        return _Field(_create_field_box(schema, checkbox, container), read_group)

    def _create_object_field(self, schema: JsonObject, path: str, depth: int) -> _Field:
        required_names = _get_list(schema, "required")
        defaults = coerce_to_dict(schema.get("default"))
        fields = {}
        for name, raw_schema in coerce_to_dict(schema["properties"]).items():
            property_schema = coerce_to_dict(raw_schema)
            if name in defaults:
                property_schema = property_schema | {"default": defaults[name]}
            property_path = f"{path}.{name}" if path else name
            is_required = name in required_names
            fields[name] = self._create_field(
                property_schema, property_path, is_required, depth + 1
            )

        def read_object() -> JsonObject:
            values = {name: field.read_value() for name, field in fields.items()}
            return {name: value for name, value in values.items() if value is not _OMITTED}

        container = widgets.VBox([field.widget for field in fields.values()])
        return _Field(container.add_class("mcp-fields"), read_object)

    def _create_array_field(self, schema: JsonObject, path: str, depth: int) -> _Field:
        item_fields: list[_Field] = []
        container = widgets.VBox().add_class("mcp-fields")

        def add_item(item_schema: JsonObject) -> None:
            item_path = f"{path}[{len(item_fields)}]"
            field = self._create_field(item_schema, item_path, is_required=True, depth=depth + 1)
            item_fields.append(field)
            container.children = (*container.children, field.widget)

        def remove_last_item() -> None:
            del item_fields[-1:]
            container.children = container.children[:-1]

        def read_array() -> list[Any]:
            return [field.read_value() for field in item_fields]

        for default_item in _get_list(schema, "default"):
            add_item(schema["items"] | {"default": default_item})
        add_button = create_button("Add an item", partial(add_item, schema["items"]))
        self.controls[f"{path}[]"] = add_button
        button_row = create_row(add_button, create_button("Remove the last", remove_last_item))
        return _Field(widgets.VBox([container, button_row]), read_array)


def _get_field_name(path: str) -> str:
    return path.rpartition(".")[2]


def _get_list(schema: JsonObject, keyword: str) -> list[Any]:
    """Return the value of a schema keyword, or [] if it is not a list."""
    value = schema.get(keyword)
    return value if isinstance(value, list) else []


def _get_choices(schema: JsonObject) -> list[_Choice]:
    """Return the allowed values, or [] if the schema does not enumerate them."""
    values = schema.get("enum")
    if "const" in schema and "enum" not in schema:
        values = [schema["const"]]
    if isinstance(values, list):
        return [(_format_choice_label(value), value) for value in values]
    branches = coerce_to_dict_list(schema.get("oneOf") or schema.get("anyOf"))
    if all("const" in branch for branch in branches):
        return [(str(branch.get("title", branch["const"])), branch["const"]) for branch in branches]
    return []


def _format_choice_label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _find_choice_index(choices: list[_Choice], default: Any) -> int:
    """Return the index of the choice whose value is `default`, or 0 if there is none."""
    for index, (_, value) in enumerate(choices):
        # The type comparison distinguishes True from 1.
        if value == default and type(value) is type(default):
            return index
    return 0


def _parse_number(text: str, schema_type: str, path: str) -> Any:
    number_types = [int] if schema_type == "integer" else [int, float]
    for number_type in number_types:
        with contextlib.suppress(ValueError):
            # parse_json rejects NaN and Infinity, which float() accepts.
            return parse_json(json.dumps(number_type(text)))
    expected = "an integer" if schema_type == "integer" else "a number, such as 1234.5"
    return _InvalidInput(text, f"{path} must be {expected}.")


def _is_member_value(value: Any, member: JsonObject) -> bool:
    """Return whether a union's default belongs to the scalar schema `member`."""
    choices = _get_choices(member)
    if choices:
        return value in [choice for _, choice in choices]
    python_types: dict[str, list[type]] = {
        "string": [str],
        "integer": [int],
        "number": [int, float],
        "boolean": [bool],
    }
    return type(value) in python_types[member["type"]]


def _replace_invalid_inputs(value: Any, convert: Callable[[_InvalidInput], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _replace_invalid_inputs(item, convert) for name, item in value.items()}
    if isinstance(value, list):
        return [_replace_invalid_inputs(item, convert) for item in value]
    return convert(value) if isinstance(value, _InvalidInput) else value


def _raise_input_error(invalid_input: _InvalidInput) -> None:
    raise InvalidArgumentError(invalid_input.message)


def _create_field_box(schema: JsonObject, heading: Any, *children: Any) -> Any:
    """Stack `heading`, the schema's description and `children` vertically."""
    description = schema.get("description")
    if not description:
        return create_field(heading, *children)
    help_html = render_template("help.html", text=str(description)[:MAX_DESCRIPTION_CHARACTERS])
    return create_field(heading, widgets.HTML(help_html).add_class("mcp-help"), *children)
