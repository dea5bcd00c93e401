"""Checks for `breaking_changes`: the comparison of two lists of tools."""

import itertools
import json
from collections.abc import Mapping, Sequence, Set
from random import Random
from types import ModuleType

from mcp_kit.grading import JsonObject, code_check, create_random

from ..edge_values import list_similar_names
from ..random_words import generate_word, generate_words
from .set_results import assert_result_is_retained, assert_returned_set

Change = tuple[str, str, str]
TYPE_NAMES = ("integer", "number", "string", "boolean", "array", "object", "null")
SIMILAR_TOOL_NAMES = [
    "get_item",
    "get-item",
    "getItem",
    "GET_ITEM",
    "shop.get_item",
    "shop/get_item",
    "get_item_v2",
    "get_item ",
    "_debug",
]
PROPERTY_NAME_LISTS = [
    ["id", "ID", "user_id", "userId", "user-id"],
    ["type", "properties", "required", "name"],
    ["_meta", "ctx", "a.b", "result", "$ref"],
    ["", " a", "a", "a:b", "a/b", "é"],
    ["a,b", "a|b", "a b", "a\nb", "a", "b"],
    ["result"],
    ["a", "b"],
]
NESTED_SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
# No rule of the task depends on these keywords of a property, or on these fields of a tool.
PROPERTY_KEYWORDS: list[JsonObject] = [
    {"default": None},
    {"default": 1},
    {"deprecated": True},
    {"readOnly": True},
    {"nullable": True},
    {"required": True},
    {"required": False, "optional": True},
    {"title": "A"},
    {"enum": [1]},
    {"const": 1},
    {"description": "Optional."},
    {"minimum": 1, "multipleOf": 1},
    {"format": "date"},
    {"x-mcp-header": "Region"},
    {"items": {"type": "string"}},
    {"properties": {"a": {"type": "string"}}, "required": ["a"]},
    {"properties": {"a": {"type": "integer"}, "id": {"type": "string"}}},
]
TOOL_FIELDS: list[JsonObject] = [
    {},
    {},
    {"title": "A"},
    {"description": "Deprecated."},
    {"annotations": {"readOnlyHint": True}},
    {"_meta": {"deprecated": True, "version": 1, "ui": {"visibility": ["app"]}}},
]


def build_tool(
    name: str,
    types_by_parameter: Mapping[str, str] | None = None,
    required: Sequence[str] = (),
    output_names: Sequence[str] | None = None,
) -> JsonObject:
    """Build a tool definition that omits each empty key."""
    tool: JsonObject = {"name": name, "inputSchema": {"type": "object"}}
    if types_by_parameter:
        tool["inputSchema"]["properties"] = {
            parameter: {"type": type_name} for parameter, type_name in types_by_parameter.items()
        }
    if required:
        tool["inputSchema"]["required"] = list(required)
    if output_names is not None:
        tool["outputSchema"] = {"type": "object"}
    if output_names:
        tool["outputSchema"]["properties"] = {name: {"type": "string"} for name in output_names}
    return tool


def assert_changes(
    module: ModuleType,
    scenario: str,
    old_tools: list[JsonObject],
    new_tools: list[JsonObject],
    expected: set[Change],
    cause: str,
) -> Set[object]:
    """Call `find_breaking_changes`, assert that its result is `expected`, and return it."""
    call_description = f"find_breaking_changes, when {scenario}"
    function = module.find_breaking_changes
    return assert_returned_set(call_description, function, [old_tools, new_tools], expected, cause)


@code_check("breaking_changes", "matches the tools by name")
def check_removed_tools(module: ModuleType) -> None:
    first_name, second_name, third_name, parameter = generate_words(create_random("tools"), 4)
    tools = [
        build_tool(name, {parameter: "string"}, [parameter], ["id"])
        for name in (first_name, second_name, third_name)
    ]
    cause = "An unchanged tool has no breaking change, even if it has a required parameter."
    assert_changes(module, "nothing changes", tools[:1], tools[:1], set(), cause)
    cause = "Find each old tool in `new_tools` by its name. Its index is irrelevant."
    assert_changes(module, "only the order differs", tools, tools[::-1], set(), cause)
    cause = "A new tool breaks no client, even if it has required parameters."
    assert_changes(module, "tools are added", tools[:1], tools, set(), cause)
    cause = 'Report each missing tool once, as ("tool-removed", its name, "").'
    expected = {("tool-removed", first_name, ""), ("tool-removed", third_name, "")}
    assert_changes(module, "two tools are removed", tools, tools[1:2], expected, cause)


@code_check("breaking_changes", "reports removed and newly required parameters")
def check_parameter_changes(module: ModuleType) -> None:
    name, first_name, second_name = generate_words(create_random("parameters"), 3)
    one_parameter = {first_name: "string"}
    two_parameters = {first_name: "string", second_name: "string"}
    removed = {("parameter-removed", name, second_name)}
    required = {("parameter-required", name, second_name)}
    cases: list[tuple[str, JsonObject, JsonObject, set[Change]]] = [
        (
            "an optional parameter is added",
            build_tool(name, one_parameter),
            build_tool(name, two_parameters),
            set(),
        ),
        (
            "a parameter becomes optional",
            build_tool(name, two_parameters, [first_name]),
            build_tool(name, two_parameters),
            set(),
        ),
        (
            "an optional parameter is removed",
            build_tool(name, two_parameters),
            build_tool(name, one_parameter),
            removed,
        ),
        (
            "a required parameter is removed",
            build_tool(name, two_parameters, [second_name]),
            build_tool(name, one_parameter),
            removed,
        ),
        (
            "an optional parameter becomes required",
            build_tool(name, two_parameters, [first_name]),
            build_tool(name, two_parameters, [first_name, second_name]),
            required,
        ),
        (
            "a required parameter is added",
            build_tool(name),
            build_tool(name, two_parameters, [second_name]),
            required,
        ),
        (
            "a name that is not in `properties` is added to `required`",
            build_tool(name, one_parameter),
            build_tool(name, one_parameter, [second_name]),
            required,
        ),
        (
            "a name that was only in `required` is added to `properties`",
            build_tool(name, one_parameter, [second_name]),
            build_tool(name, two_parameters, [second_name]),
            set(),
        ),
        (
            "every parameter is removed",
            build_tool(name, two_parameters),
            build_tool(name),
            {*removed, ("parameter-removed", name, first_name)},
        ),
    ]
    cause = (
        "Look for each old parameter in the new `properties`. Then look for each name of the new "
        "`required` in the old `required`. Either key may be absent."
    )
    for scenario, old_tool, new_tool, expected in cases:
        assert_changes(module, scenario, [old_tool], [new_tool], expected, cause)


@code_check("breaking_changes", "reports changed parameter types")
def check_type_changes(module: ModuleType) -> None:
    name, parameter = generate_words(create_random("types"), 2)
    cause = 'The only compatible change of `type` is from "integer" to "number".'
    for old_type in TYPE_NAMES:
        for new_type in TYPE_NAMES:
            old_tool = build_tool(name, {parameter: old_type})
            new_tool = build_tool(name, {parameter: new_type})
            new_tool["inputSchema"]["properties"][parameter]["description"] = "A new description"
            is_compatible = old_type == new_type or (old_type, new_type) == ("integer", "number")
            expected = set() if is_compatible else {("type-changed", name, parameter)}
            scenario = f"a description is added, and the type changes from {old_type} to {new_type}"
            assert_changes(module, scenario, [old_tool], [new_tool], expected, cause)


@code_check("breaking_changes", "reports removed output properties")
def check_output_changes(module: ModuleType) -> None:
    name, first_name, second_name = generate_words(create_random("outputs"), 3)
    cause = "Report each property of the old `outputSchema` that the new tool does not have."
    cases: list[tuple[str, list[str] | None, list[str] | None, list[str]]] = [
        ("an output property is added", [first_name], [first_name, second_name], []),
        ("an output schema is added", None, [first_name], []),
        ("an output property is renamed", [first_name], [second_name], [first_name]),
        ("every output property is removed", [first_name], [], [first_name]),
        (
            "the output schema is removed",
            [first_name, second_name],
            None,
            [first_name, second_name],
        ),
    ]
    for scenario, old_names, new_names, removed_names in cases:
        old_tools = [build_tool(name, output_names=old_names)]
        new_tools = [build_tool(name, output_names=new_names)]
        expected = {("output-removed", name, removed_name) for removed_name in removed_names}
        assert_changes(module, scenario, old_tools, new_tools, expected, cause)


@code_check("breaking_changes", "reports only the five kinds of change")
def check_other_changes(module: ModuleType) -> None:
    name = generate_word(create_random("other changes"))
    old_properties = {
        "size": {"type": "string", "enum": ["S", "M"], "default": "S"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "page": {"type": "object", "properties": {"number": {"type": "integer"}}},
    }
    new_properties = {
        "size": {"type": "string", "enum": ["M"], "default": "M", "format": "size"},
        "tags": {"type": "array", "items": {"type": "integer"}, "maxItems": 1},
        "page": {"type": "object", "properties": {}, "required": ["cursor"]},
    }
    old_schema = {"type": "object", "properties": old_properties}
    old_tool = {"name": name, "description": "Old.", "inputSchema": old_schema}
    old_tool["outputSchema"] = old_schema | {"required": ["size"]}
    new_schema = {"type": "object", "properties": new_properties}
    new_outputs = new_properties | {"size": {"type": "integer"}}
    new_tool = {"name": name, "description": "New.", "inputSchema": new_schema}
    new_tool["outputSchema"] = {"type": "object", "properties": new_outputs, "required": ["tags"]}
    scenario = "only descriptions, constraints, nested schemas and the types of outputs change"
    cause = "The task lists five kinds of change, for top-level properties. Report no other."
    assert_changes(module, scenario, [old_tool], [new_tool], set(), cause)
    new_tool["inputSchema"] = new_schema | {"required": ["size"]}
    scenario = "a parameter that has a default becomes required"
    expected = {("parameter-required", name, "size")}
    cause = "Only `required` determines whether a parameter is required."
    assert_changes(module, scenario, [old_tool], [new_tool], expected, cause)


def generate_schema(generator: Random, names: list[str]) -> JsonObject:
    """Generate an object schema for some of `names`, with keywords that the task ignores."""
    properties = {
        name: {"type": generator.choice(("integer", "number", *TYPE_NAMES))}
        | generator.choice([{}, generator.choice(PROPERTY_KEYWORDS)])
        for name in generator.sample(names, generator.randint(0, len(names)))
    }
    schema: JsonObject = {"type": "object"}
    schema |= generator.choice(
        [
            {},
            {"additionalProperties": True, "dependentRequired": {names[0]: names[1:]}},
            {"additionalProperties": False},
            {"$defs": {"Item": NESTED_SCHEMA}},
            {"$defs": {"Item": NESTED_SCHEMA}, "$ref": "#/$defs/Item"},
            {generator.choice(["allOf", "anyOf", "oneOf"]): [NESTED_SCHEMA]},
        ]
    )
    if properties or generator.random() < 0.5:
        schema["properties"] = properties
    if generator.random() < 0.7:
        candidates = names if generator.random() < 0.3 else list(properties)
        schema["required"] = generator.sample(candidates, generator.randint(0, len(candidates)))
    return schema


def generate_tool(generator: Random, name: str, property_names: list[str]) -> JsonObject:
    """Generate a tool whose two schemas have some of `property_names`."""
    tool: JsonObject = {"name": name, "inputSchema": generate_schema(generator, property_names)}
    tool |= generator.choice(TOOL_FIELDS)
    if generator.random() < 0.6:
        tool["outputSchema"] = generate_schema(generator, property_names)
        outputs = tool["outputSchema"].get("properties", {})
        for key in outputs:  # An output may have no `type`.
            outputs[key] = generator.choice([outputs[key], outputs[key], {}, True, False])
    elif generator.random() < 0.3:
        array_schema = {"type": "array", "items": generate_schema(generator, property_names)}
        tool["outputSchema"] = generator.choice([{}, {"type": "string"}, array_schema])
    return tool


def generate_tool_versions(
    generator: Random, name: str, property_names: list[str]
) -> tuple[JsonObject, JsonObject]:
    """Generate the old and the new version of a tool. Each part is sometimes equal in both."""
    old_tool = generate_tool(generator, name, property_names)
    new_tool = generate_tool(generator, name, property_names)
    for key in ("properties", "required"):
        if key in old_tool["inputSchema"] and generator.random() < 0.3:
            new_tool["inputSchema"][key] = old_tool["inputSchema"][key]
    for key in ("inputSchema", "outputSchema"):
        if key in old_tool and generator.random() < 0.2:
            new_tool[key] = old_tool[key]
    return old_tool, new_tool


def compute_changes(old_tool: JsonObject, new_tool: JsonObject) -> set[Change]:
    """Compute the breaking changes between two versions of a tool."""
    old_inputs, new_inputs, old_outputs, new_outputs = (
        tool.get(key, {}).get("properties", {})
        for key in ("inputSchema", "outputSchema")
        for tool in (old_tool, new_tool)
    )
    old_required, new_required = (
        set(tool["inputSchema"].get("required", [])) for tool in (old_tool, new_tool)
    )
    names_by_kind = {
        "parameter-removed": old_inputs.keys() - new_inputs.keys(),
        "parameter-required": new_required - old_required,
        "output-removed": old_outputs.keys() - new_outputs.keys(),
        "type-changed": {
            key
            for key in old_inputs.keys() & new_inputs.keys()
            if old_inputs[key]["type"] != new_inputs[key]["type"]
            and (old_inputs[key]["type"], new_inputs[key]["type"]) != ("integer", "number")
        },
    }
    return {(kind, old_tool["name"], key) for kind, keys in names_by_kind.items() for key in keys}


def assert_generated_release(module: ModuleType, generator: Random, tool_names: list[str]) -> None:
    """Assert the changes of a release that modifies, removes and renames the given tools."""
    old_tools, new_tools, expected = [], [], set()
    for name in tool_names:
        property_names = generator.choice(PROPERTY_NAME_LISTS)
        old_tool, new_tool = generate_tool_versions(generator, name, property_names)
        old_tools.append(old_tool)
        if generator.random() < 0.85:
            new_tools.append(new_tool)
            expected |= compute_changes(old_tool, new_tool)
        else:
            new_tools += generator.choice([[], [old_tool | {"name": f"{name}_new"}]])
            expected.add(("tool-removed", name, ""))
    generator.shuffle(new_tools)
    scenario = f"{len(tool_names)} tools change"
    if len(tool_names) == 1:
        scenario = f"{json.dumps(old_tools)} becomes {json.dumps(new_tools)}"
    cause = "Apply each of the five rules to each tool. Compare names exactly, at the top level."
    assert_changes(module, scenario, old_tools, new_tools, expected, cause)


@code_check("breaking_changes", "reports every change of a release")
def check_combined_changes(module: ModuleType) -> None:
    first_name, second_name, removed, retyped = generate_words(create_random("release"), 4)
    old_tools = [
        build_tool(first_name, {removed: "string", retyped: "string"}, [], ["id"]),
        build_tool(second_name, {retyped: "number"}),
    ]
    new_tools = [
        build_tool(second_name, {retyped: "integer"}),
        build_tool(first_name, {retyped: "array"}, [retyped]),
    ]
    expected = {
        ("parameter-removed", first_name, removed),
        ("type-changed", first_name, retyped),
        ("parameter-required", first_name, retyped),
        ("output-removed", first_name, "id"),
        ("type-changed", second_name, retyped),
    }
    cause = "Continue after the first change. One parameter can have two kinds of change."
    scenario = "two tools have five changes"
    result = assert_changes(module, scenario, old_tools, new_tools, expected, cause)
    assert_changes(module, "both lists are empty", [], [], set(), cause)
    assert_result_is_retained("find_breaking_changes", result, expected)
    cause = 'Compare whole names, and report each missing tool as ("tool-removed", its name, "").'
    tools = old_tools[:1]
    expected = {("tool-removed", first_name, "")}
    assert_changes(module, "the only tool is removed", tools, [], expected, cause)
    assert_changes(module, "there were no tools", [], tools, set(), cause)
    new_tools = [tools[0] | {"name": name} for name in list_similar_names(first_name)]
    assert_changes(module, "a tool is renamed", tools, new_tools, expected, cause)
    generator = create_random("generated releases")
    for tool_count in [1] * 150 + [2, 3, 8] * 8:
        tool_names = generator.sample(SIMILAR_TOOL_NAMES, tool_count)
        assert_generated_release(module, generator, tool_names)
    assert_generated_release(module, generator, [f"tool_{index}" for index in range(210)])
    property_names = [f"field_{index}" for index in range(110)]
    tool = build_tool(first_name, dict.fromkeys(property_names, "string"), [], property_names)
    for new_tool in (
        build_tool(first_name),
        build_tool(first_name, dict.fromkeys(property_names, "null"), property_names),
    ):
        scenario = f"{len(property_names)} parameters of one tool change"
        cause = "Report every change, however many there are."
        expected = compute_changes(tool, new_tool)
        assert_changes(module, scenario, [tool], [new_tool], expected, cause)
    cause = "A tool that has another name is another tool, even if its other fields are equal."
    for name, other_name in itertools.permutations(SIMILAR_TOOL_NAMES, 2):
        old_tools = [build_tool(name) | {"title": "A"}]
        new_tools = [build_tool(other_name) | {"title": "A"}]
        expected = {("tool-removed", name, "")}
        scenario = f"{name} is renamed to {other_name}"
        assert_changes(module, scenario, old_tools, new_tools, expected, cause)
