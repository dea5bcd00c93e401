"""Evaluation cases: their schema, their TOML file, and their validation against a server."""

import difflib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import tomli
from mcp_types import Tool
from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator
from pydantic_core import to_jsonable_python

from mcp_kit.errors import FileFormatError, InvalidArgumentError, LimitExceededError
from mcp_kit.host.evaluations.input_files import (
    describe_validation_error,
    read_text_file,
    validate_version,
)
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.protocol.masking import Masker
from mcp_kit.text import abbreviate_prose, truncate_text
from mcp_kit.wire.endpoints import StrPath

FORMAT_VERSION = 1
MAX_FILE_MEGABYTES = 4
MAX_CASE_COUNT = 5_000
MAX_LISTED_NAME_COUNT = 20

CaseSource = StrPath | Sequence[Mapping[str, Any]]
"""The path of a cases file, or a list of dictionaries with the keys of `Case`."""


class Case(BaseModel, extra="forbid", strict=True, frozen=True):
    """One question, and the call that is expected for it.

    Attributes:
        question: The user's message. It identifies the case.
        tool: The expected tool, unless `no_tool` is true.
        no_tool: Whether the model must answer without a tool.
        arguments: The expected value of each listed argument. Other arguments may have any value.
        argument_patterns: For each listed argument, a regular expression to find in its value.
        other_tools: The tools that the model may also call, such as a search before `tool`.
    """

    question: str
    tool: Annotated[str, Field(min_length=1)] | None = None
    no_tool: bool = False
    arguments: JsonObject = {}
    argument_patterns: dict[str, str] = {}
    other_tools: list[str] = []

    @field_validator("question")
    @classmethod
    def _strip_question(cls, question: str) -> str:
        if not question.strip():
            raise ValueError("The question is empty")
        return question.strip()

    @field_validator("arguments")
    @classmethod
    def _convert_to_json(cls, arguments: JsonObject) -> Any:
        """Convert TOML's unquoted dates and times to the ISO strings that a call contains."""
        return to_jsonable_python(arguments)

    @field_validator("argument_patterns")
    @classmethod
    def _validate_patterns(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, pattern in patterns.items():
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{name} is not a regular expression: {error}") from None
        return patterns

    @model_validator(mode="after")
    def _validate_expectation(self) -> Self:
        if (self.tool is None) != self.no_tool:
            raise ValueError('A case needs exactly one of tool = "NAME" and no_tool = true')
        if self.no_tool and (self.arguments or self.argument_patterns or self.other_tools):
            raise ValueError("A case with no_tool = true allows only the key question")
        return self


def load_cases(source: CaseSource) -> list[Case]:
    """Read and validate cases.

    Args:
        source: The path of a TOML file, or a list of dictionaries.

    Returns:
        At least one case. No two have the same question.

    Raises:
        NotFoundError: The file does not exist.
        FileFormatError: The file is invalid.
        InvalidArgumentError: The list is invalid.
        LimitExceededError: The file is too large, or there are too many cases.
    """
    if not isinstance(source, str | os.PathLike):
        try:
            return _parse_cases(source)
        except ValueError as error:
            raise InvalidArgumentError(f"cases is invalid. {error}") from None
    path = Path(source).expanduser()
    text = read_text_file(path, MAX_FILE_MEGABYTES)
    try:
        document = tomli.loads(text)
    except RecursionError:
        raise FileFormatError(f"{path} is not valid TOML: it is nested too deeply.") from None
    except tomli.TOMLDecodeError as error:
        # `repr` reveals an invisible character, such as a no-break space.
        line = truncate_text(Masker().mask_text(text.split("\n")[error.lineno - 1]), 100)
        raise FileFormatError(
            f"{path} is not valid TOML: {error}, in {line!r}. A string needs straight quotes, "
            "and each case starts with the line [[case]]."
        ) from None
    if "format_version" not in document:
        raise FileFormatError(f"{path} must start with the line format_version = {FORMAT_VERSION}.")
    validate_version(path, document["format_version"], FORMAT_VERSION)
    try:
        _validate_keys(document, ["format_version", "case"])
        if not isinstance(document.get("case"), list):
            raise ValueError("There are no cases. Each case starts with the line [[case]].")
        return _parse_cases(document["case"])
    except ValueError as error:
        raise FileFormatError(f"{path}: {error}") from None


def validate_cases(cases: Sequence[Case], tools: Mapping[str, Tool]) -> None:
    """Reject a case that no model can pass, before any model request is sent.

    Args:
        cases: The cases.
        tools: The tools that the model receives, by name.

    Raises:
        InvalidArgumentError: A case names a tool or a parameter that the server does not have.
    """
    for case_number, case in enumerate(cases, start=1):
        if case.tool is None:
            continue
        prefix = f"Case {case_number} ({abbreviate_prose(case.question)})"
        for name in (case.tool, *case.other_tools):
            if name not in tools:
                raise InvalidArgumentError(
                    f"{prefix} names the tool {name!r}, which the server does not offer to a "
                    f"model. {suggest_names(name, tools)}"
                )
        schema = tools[case.tool].input_schema
        parameters = coerce_to_dict(schema.get("properties"))
        # These keywords can declare a parameter that is not in `properties`.
        open_keywords = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf")
        if "properties" not in schema or any(map(schema.get, (*open_keywords, "oneOf"))):
            continue
        for name in (*case.arguments, *case.argument_patterns):
            if name not in parameters:
                raise InvalidArgumentError(
                    f"{prefix} names the argument {name!r}, which is not a parameter of "
                    f"{case.tool}. {suggest_names(name, parameters)}"
                )


def suggest_names(name: str, valid_names: Collection[str]) -> str:
    """Suggest a correction of an unknown name.

    Args:
        name: The unknown name.
        valid_names: The valid names.

    Returns:
        A sentence with the most similar name, or else with the first valid names.
    """
    matches = difflib.get_close_matches(name.lower(), valid_names, n=1)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    listed_names = ", ".join(list(valid_names)[:MAX_LISTED_NAME_COUNT])
    return f"Valid names: {listed_names or 'none'}."


def _parse_cases(tables: object) -> list[Case]:
    if not isinstance(tables, list | tuple):
        raise ValueError(f"Expected a list of cases, not {type(tables).__name__}.")
    if not tables:
        raise ValueError("There are no cases.")
    if len(tables) > MAX_CASE_COUNT:
        raise LimitExceededError(f"{len(tables):,} cases exceed the limit of {MAX_CASE_COUNT:,}.")
    cases = []
    case_numbers_by_question: dict[str, int] = {}
    for case_number, table in enumerate(tables, start=1):
        try:
            _validate_keys(coerce_to_dict(table), Case.model_fields)
            case = Case.model_validate(table)
        except ValidationError as error:
            raise ValueError(f"Case {case_number}: {describe_validation_error(error)}") from None
        except ValueError as error:
            raise ValueError(f"Case {case_number}: {error}") from None
        first_case_number = case_numbers_by_question.setdefault(case.question, case_number)
        if first_case_number != case_number:
            raise ValueError(
                f"Case {case_number} has the same question as case {first_case_number}."
            )
        cases.append(case)
    return cases


def _validate_keys(table: JsonObject, valid_keys: Collection[str]) -> None:
    for key in table:
        if key not in valid_keys:
            raise ValueError(f"The key {key!r} is unknown. {suggest_names(str(key), valid_keys)}")
