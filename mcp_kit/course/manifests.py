"""The schemas of `course.toml` and `lessons/NAME.toml`, and the reader that validates them."""

from pathlib import Path
from typing import Annotated, TypeVar

import tomli  # Its compiled build parses the lessons three times as fast as tomllib.
from pydantic import BaseModel, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from mcp_kit.course.model import PolicyName
from mcp_kit.errors import ManifestError

FORMAT_VERSION = 1
MAX_OPTION_COUNT = 26  # Options are labeled from a to z.
_REASONS_BY_ERROR_TYPE = {
    "missing": "This key is required",
    "extra_forbidden": "This key is unknown",
}

Text = Annotated[str, Field(min_length=1)]
FileStem = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
RelativePath = Annotated[str, Field(pattern=r"^\w[\w. -]*(/\w[\w. -]*)*$")]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


class StrictTable(BaseModel, extra="forbid", strict=True, defer_build=True):
    """A TOML table in which a misspelled key or a value of another type is an error."""


class CourseManifest(StrictTable):
    """The contents of `course.toml`."""

    format_version: int
    id: FileStem
    title: Text
    extends: Text | None = None
    lessons: Annotated[list[FileStem], Field(min_length=1)]
    extra_notebooks: list[FileStem] = []
    extra_files: list[RelativePath] = []
    lesson_minutes: dict[str, Annotated[int, Field(gt=0)]] = {}
    solution_policy: PolicyName = "always"
    solution_attempts: Annotated[int, Field(gt=0)] | None = None
    tests_directory: RelativePath = "tests"
    server_environment: dict[str, str] = {}

    @field_validator("format_version")
    @classmethod
    def _validate_format_version(cls, version: int) -> int:
        if version != FORMAT_VERSION:
            raise ValueError(
                f"This kit reads version {FORMAT_VERSION}, not {version}. Update the kit"
            )
        return version


class ExerciseTable(StrictTable):
    """One `[[exercise]]` table."""

    slug: Slug
    title: Text
    hints: Annotated[list[Text], Field(min_length=1)]
    self_review: list[Text] = []


class StepTable(StrictTable):
    """One `[[step]]` table."""

    id: Text
    hint: Text
    solution: str = ""  # The loader requires it unless solutions are withheld.


class OptionTable(StrictTable):
    """One entry of a question's `options`."""

    text: Text
    explanation: Text
    correct: bool = False


class QuestionTable(StrictTable):
    """One `[[question]]` or `[[prediction]]` table."""

    id: Text
    text: Text
    code: str = ""
    options: Annotated[list[OptionTable], Field(min_length=2, max_length=MAX_OPTION_COUNT)]

    @field_validator("options")
    @classmethod
    def _validate_options(cls, options: list[OptionTable]) -> list[OptionTable]:
        correct_count = sum(option.correct for option in options)
        if correct_count != 1:
            raise ValueError(f"Exactly one option must have correct = true, not {correct_count}")
        if len({option.text for option in options}) < len(options):
            raise ValueError("Two options have the same text")
        return options


class LessonManifest(StrictTable):
    """The contents of `lessons/NAME.toml`."""

    title: Text
    minutes: Annotated[int, Field(gt=0)]
    exercise: list[ExerciseTable] = []
    step: list[StepTable] = []
    prediction: list[QuestionTable] = []
    question: list[QuestionTable] = []


Manifest = TypeVar("Manifest", bound=BaseModel)


def read_manifest(path: Path, schema: type[Manifest]) -> Manifest:
    """Parse and validate one TOML file.

    Args:
        path: The file to read.
        schema: The model of the file, such as `CourseManifest`.

    Returns:
        The validated contents.

    Raises:
        ManifestError: If the file is unreadable, is not TOML, or does not match `schema`.
    """
    try:
        return schema.model_validate(tomli.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise ManifestError(path, "", f"Cannot read the file: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ManifestError(path, "", "The file is not UTF-8 text.") from None
    except tomli.TOMLDecodeError as error:
        raise ManifestError(path, "", f"The file is not valid TOML: {error}.") from None
    except ValidationError as error:
        # A misspelled key is both unknown and missing. The unknown key identifies the line.
        details = min(error.errors(), key=_rank_validation_error)
        reason = _REASONS_BY_ERROR_TYPE.get(
            details["type"], details["msg"].removeprefix("Value error, ")
        )
        raise ManifestError(path, _format_key(details["loc"]), f"{reason}.") from None


def _rank_validation_error(details: ErrorDetails) -> tuple[bool, bool]:
    return details["loc"] != ("format_version",), details["type"] != "extra_forbidden"


def _format_key(location: tuple[int | str, ...]) -> str:
    parts = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in location]
    return "".join(parts).removeprefix(".")
