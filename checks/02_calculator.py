"""Checks for lesson 02: tools, their schemas, their results and their errors."""

import inspect
import math
import operator
import re
import sys
from itertools import cycle, product
from statistics import fmean

from mcp_types import Tool

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    RequestResult,
    Submission,
    check,
    create_random,
    format_value,
    is_informative,
)

from .json_schemas import get_allowed_types, get_allowed_values, list_alternatives

METERS_BY_UNIT = {"m": 1.0, "km": 1000.0, "mi": 1609.344}
CONVERT_PARAMETERS = ["value", "source", "target"]
COMPARISON_BY_BOUND = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
# Each list has the minimum absolute value that a task allows, a typical one, and the maximum.
PERCENT_CHANGE_MAGNITUDES = [1e-150, 2.5, 1e150]
CONVERT_MAGNITUDES = [sys.float_info.min, 2.5, sys.float_info.max]
SUMMARY_FIELDS = ["count", "largest", "mean"]
MAX_NUMBER_COUNT = 2000
# These tolerances allow any order of the arithmetic operations, and no deliberate rounding.
# Rounding 4 / 3 to 15 significant digits causes a relative error of 2.5e-15.
RELATIVE_TOLERANCE = 2e-15
PERCENTAGE_TOLERANCE = 1e-13
MAX_ROUNDED_DECIMALS = 16
SIGNATURE_PATTERN = re.compile(r"(def )?convert\([^)]*\)( *-> *\w+)?:?")
BLANK_LINE_PATTERN = re.compile(r"\n\s*\n")
REFERENCE_SECTION_PATTERN = re.compile(
    r"(Args|Arguments|Parameters|Returns|Raises)(:\n|\s+---)|:(param|returns?|rtype|raises)"
)
PARAMETER_SECTION_PATTERN = re.compile(r"Args|Arguments|Parameters|:param")
SENTENCE_LINE_PATTERN = re.compile(r"^[A-Z][^:\n]+\.$", re.MULTILINE)
PLACEHOLDER_PATTERN = re.compile(r"\b(TODO|FIXME|TBD)\b")


def list_parameter_alternatives(submission: Submission, tool: Tool, name: str) -> list[JsonObject]:
    """List the alternatives of a parameter's schema. Fail the check if `tool` has no `name`."""
    properties = tool.input_schema.get("properties", {})
    schema = properties.get(name) or submission.get_parameter_schema(tool.name, name)
    return list_alternatives(schema, tool.input_schema)


def assert_required_parameters(tool: Tool, names: list[str]) -> None:
    """Assert that the parameters of `tool` are exactly `names`, and that each is required."""
    schema = tool.input_schema
    for actual_names, cause in [
        (schema.get("properties", {}), "Give the tool only the parameters that the task names."),
        (schema.get("required", []), "A default value makes a parameter optional. Remove it."),
    ]:
        if sorted(actual_names) != sorted(names):
            expected = f"{tool.name} to require exactly {', '.join(names)}"
            raise CheckFailedError("tools/list", expected, ", ".join(actual_names) or "none", cause)


def is_number_allowed(alternative: JsonObject, number: float) -> bool:
    """Return whether `alternative` allows every fraction, and has `number` within its bounds."""
    if "number" not in get_allowed_types([alternative]) or "multipleOf" in alternative:
        return False
    return all(
        compare(number, alternative[bound])
        for bound, compare in COMPARISON_BY_BOUND.items()
        if bound in alternative
    )


def assert_number_parameter(
    submission: Submission, tool: Tool, name: str, magnitudes: list[float]
) -> None:
    """Assert that a parameter's schema allows only numbers, and `magnitudes` with either sign."""
    alternatives = list_parameter_alternatives(submission, tool, name)
    actual = format_value(tool.input_schema["properties"][name])
    if get_allowed_types(alternatives) - {"integer"} != {"number"}:
        cause = "The type comes from the type hint. It must allow fractions, and only numbers."
        raise CheckFailedError("tools/list", f"{name} to have the type number", actual, cause)
    for magnitude, sign in product(magnitudes, (1, -1)):
        number = sign * magnitude
        if not any(is_number_allowed(alternative, number) for alternative in alternatives):
            cause = f"Do not give `{name}` a minimum, a maximum or a step."
            expected = f"{name} to allow every number of the task, such as {number}"
            raise CheckFailedError("tools/list", expected, actual, cause)


def assert_all_digits(
    response: RequestResult, actual: float, expected: float, absolute_tolerance: float = 0
) -> None:
    """Assert more digits of a number in `response` than `assert_value` compares."""
    if not math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=absolute_tolerance):
        cause = "Return every digit of the calculated number, even near 0. Do not round it."
        raise response.create_failure(str(expected), cause)


def assert_percent_change(submission: Submission, old: float, new: float, cause: str) -> None:
    """Assert that the tool returns the percentage change from `old` to `new`."""
    expected = (new - old) / abs(old) * 100
    response = submission.call_tool("percent_change", old=old, new=new)
    response.assert_success("Only an `old` of exactly 0 has no percentage.")
    if not isinstance(response.value, int | float):
        cause = "Use `return` with the number itself. Do not put it in a string or a dict."
    response.assert_value(expected, cause)
    assert_all_digits(response, response.value, expected, PERCENTAGE_TOLERANCE)
    # The tolerance hides the rounding of a tiny percentage, whose last decimals are then all 0.
    if 0 < abs(expected) < 1e-9 and response.value == round(response.value, MAX_ROUNDED_DECIMALS):
        cause = "Do not round the result, even to remove the error of floating-point arithmetic."
        raise response.create_failure(str(expected), cause)


def assert_generated_changes(submission: Submission, sign: int) -> None:
    """Assert tiny and huge changes in both directions, from an `old` that has `sign`."""
    generator = create_random(f"percent_change {sign}")
    cause = "The formula applies to numbers of any size, and the result has no limit."
    for scale, ratio in [(1, 1 + 3e-13), (1e-150, sign * 1e15 / 7), (1e149, 6 / 7)]:
        old = sign * scale * generator.uniform(1, 9)
        assert_percent_change(submission, old, old * ratio, cause)


@check("percent_change", "calculates an increase and a decrease")
def check_increase_and_decrease(submission: Submission) -> None:
    cause = "Divide the change, `new - old`, by the old value, and multiply by 100."
    for old, new in [(80, 100), (0.5, 0.125), (40, 0), (1, 1), (20, -10)]:
        assert_percent_change(submission, old, new, cause)
    cause = "Calculate the result from `old` and `new`, and do not round it."
    assert_percent_change(submission, 3, 7, cause)
    cause = "The formula also applies to an `old` that is very small."
    assert_percent_change(submission, 1e-12, -3e3 / 7, cause)
    assert_generated_changes(submission, 1)
    tool = submission.get_tool("percent_change")
    for name in ("old", "new"):
        assert_number_parameter(submission, tool, name, PERCENT_CHANGE_MAGNITUDES)
    assert_required_parameters(tool, ["old", "new"])


@check("percent_change", "gives the correct sign when the old value is negative")
def check_negative_old_value(submission: Submission) -> None:
    cause = (
        "An increase is positive and a decrease is negative. Dividing by a negative number "
        "reverses the sign, so divide by the absolute value of `old`."
    )
    for old, new in [(-40, -10), (-50, -75), (-50, 25), (-0.5, 0), (-2, -2)]:
        assert_percent_change(submission, old, new, cause)
    assert_generated_changes(submission, -1)


@check("percent_change", "returns a tool error when the old value is 0")
def check_zero_old_value_returns_tool_error(submission: Submission) -> None:
    negative_number = -create_random("percent_change zero").uniform(1, 999)
    for old, new in [(0, 5), (0, 0), (0.0, negative_number)]:
        submission.call_tool("percent_change", old=old, new=new).assert_tool_error()


def has_only_parameter_sections(docstring: str) -> bool:
    """Return whether `docstring` lists the parameters, and has no text about the tool."""
    # An unindented sentence is outside every section, even if no blank line precedes it.
    if SENTENCE_LINE_PATTERN.search(inspect.cleandoc(docstring)):
        return False
    paragraphs = [paragraph.strip() for paragraph in BLANK_LINE_PATTERN.split(docstring)]
    has_parameter_section = any(map(PARAMETER_SECTION_PATTERN.search, paragraphs))
    return has_parameter_section and all(map(REFERENCE_SECTION_PATTERN.match, paragraphs))


def get_parameter_description(submission: Submission, tool: Tool, name: str) -> str:
    """Get a parameter's description, or else that of a type that no other parameter uses."""
    alternatives = list_parameter_alternatives(submission, tool, name)
    properties = tool.input_schema["properties"]
    schema = properties[name]
    references = [other_schema.get("$ref") for other_schema in properties.values()]
    if "$ref" in schema and references.count(schema["$ref"]) > 1:
        alternatives = []
    descriptions = [member.get("description", "") for member in (schema, *alternatives)]
    return next(filter(None, descriptions), "")


@check("vague_converter", "has a description of the tool")
def check_tool_has_description(submission: Submission) -> None:
    description = (submission.get_tool("convert").description or "").strip()
    if not description:
        cause = "The SDK uses the function's docstring as the tool's description."
    elif PLACEHOLDER_PATTERN.search(description):
        cause = "A model reads this text. Replace the placeholder with what the tool does."
    elif has_only_parameter_sections(description):
        cause = "Start the docstring with a sentence about the tool, before its parameters."
    elif SIGNATURE_PATTERN.fullmatch(description):
        cause = "The input schema already contains the signature. Describe what the tool does."
    elif not is_informative(description, min_word_count=2):
        cause = "This text is too short or too generic. Write a sentence about what the tool does."
    else:
        return
    expected = "a description of what convert does"
    raise CheckFailedError("tools/list", expected, format_value(description), cause)


@check("vague_converter", "has a different description for each parameter")
def check_parameters_have_descriptions(submission: Submission) -> None:
    tool = submission.get_tool("convert")
    names_by_description: dict[str, str] = {}
    for name in CONVERT_PARAMETERS:
        text = get_parameter_description(submission, tool, name)
        description = " ".join(re.findall(r"\w+", text.casefold()))
        if not description:
            cause = (
                "A parameter's description comes from `Field(description=...)`. "
                "The SDK does not read it from the docstring."
            )
            actual = format_value(tool.input_schema["properties"][name])
            raise CheckFailedError("tools/list", f"a description of {name}", actual, cause)
        if description in (name, "todo", "fixme", "tbd") or PLACEHOLDER_PATTERN.search(text):
            cause = "This text adds no information to the name. Describe what the value means."
            actual = format_value(text)
            raise CheckFailedError("tools/list", f"a description of {name}", actual, cause)
        if description in names_by_description:
            raise CheckFailedError(
                "tools/list",
                f"different descriptions of {names_by_description[description]} and {name}",
                f"{format_value(text)} for both",
                "A model cannot distinguish two parameters that have the same description.",
            )
        names_by_description[description] = name


@check("vague_converter", "declares that value is a number, and lists the units")
def check_parameter_types(submission: Submission) -> None:
    tool = submission.get_tool("convert")
    assert_number_parameter(submission, tool, "value", CONVERT_MAGNITUDES)
    for name in ("source", "target"):
        alternatives = list_parameter_alternatives(submission, tool, name)
        if get_allowed_values(alternatives) != set(METERS_BY_UNIT):
            actual = format_value(submission.get_parameter_schema("convert", name))
            cause = "`str` allows any text. Use `Literal[...]` to list exactly the three units."
            raise CheckFailedError(
                "tools/list", f"{name} to have an enum of m, km, mi", actual, cause
            )
    assert_required_parameters(tool, CONVERT_PARAMETERS)


@check("vague_converter", "still converts between all the units")
def check_lengths_are_converted(submission: Submission) -> None:
    generator = create_random("vague_converter")
    conversions = [(2.5, "km", "m"), (1, "mi", "km"), (0, "m", "km")]
    for (source, target), sign in zip(product(METERS_BY_UNIT, repeat=2), cycle([1, -1, -1, 1, -1])):
        conversions.append((sign * generator.uniform(1, 99), source, target))
    conversions += [(4e-300 / 3, "m", "km"), (1e300, "km", "mi"), (-1e300, "mi", "m")]
    cause = "The calculation in the starter is correct. Keep it, and do not round the result."
    for value, source, target in conversions:
        expected = value * METERS_BY_UNIT[source] / METERS_BY_UNIT[target]
        response = submission.call_tool("convert", value=value, source=source, target=target)
        response.assert_value(expected, cause)
        assert_all_digits(response, response.value, expected)


@check("number_summary", "declares count, mean and largest in its output schema")
def check_output_schema(submission: Submission) -> None:
    output_schema = submission.get_tool("summarize").output_schema or {}
    properties = output_schema.get("properties", {})
    if sorted(properties) != SUMMARY_FIELDS:
        actual = f"the fields {', '.join(sorted(properties))}" if properties else "no fields"
        cause = (
            "The SDK builds the outputSchema from the return type hint. "
            "Use a subclass of `BaseModel` that has exactly these three fields. "
            "`str`, `dict` and tuples declare no fields."
        )
        raise CheckFailedError(
            "tools/list", "an outputSchema with count, mean and largest", actual, cause
        )
    for name, schema in properties.items():
        if not get_allowed_types(list_alternatives(schema, output_schema)) <= {"integer", "number"}:
            cause = "Give each field the type hint `int` or `float`."
            raise CheckFailedError(
                "tools/list", f"{name} to have a numeric type", format_value(schema), cause
            )


@check("number_summary", "summarizes a list of numbers")
def check_summary_values(submission: Submission) -> None:
    generator = create_random("number_summary")
    number_lists: list[list[float]] = [[2, 9, 4], [-4, -1.5], [0], [1, 1, 2], [-3, 0, -9], [2, -2]]
    number_lists += [[1e-150, 2e-150], [-3e149, -1e149], [1e150, 1]]
    for length, minimum, maximum in [(1, 0, 1), (9, -99, 0), (9, -1e6, 1e6)]:
        number_lists.append([generator.uniform(minimum, maximum) for _ in range(length)])
    number_lists.append([*generator.choices(range(-99, 999), k=MAX_NUMBER_COUNT - 1), 1_000_000])
    cause = (
        "`count` is the length of the list, `mean` is its sum divided by its length, "
        "and `largest` is its maximum. Do not round them."
    )
    for numbers in number_lists:
        expected = {"count": len(numbers), "mean": fmean(numbers), "largest": max(numbers)}
        response = submission.call_tool("summarize", numbers=numbers)
        response.assert_value(expected, cause)
        if sorted(response.result.structured_content or {}) != SUMMARY_FIELDS:
            raise CheckFailedError(
                response.call_description,
                "structured content with count, mean and largest",
                format_value(response.result.structured_content),
                "A program reads `structuredContent`. Return an object that has the three fields.",
            )
        # Each addition can lose one unit in the last place of the largest magnitude.
        mean_tolerance = len(numbers) * math.ulp(max(map(abs, numbers)))
        assert_all_digits(response, response.value["mean"], expected["mean"], mean_tolerance)
        assert_all_digits(response, response.value["largest"], expected["largest"])


@check("number_summary", "returns a tool error for an empty list")
def check_empty_list_returns_tool_error(submission: Submission) -> None:
    submission.call_tool("summarize", numbers=[]).assert_tool_error()
