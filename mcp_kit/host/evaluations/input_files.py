"""Reads the text files of an evaluation: cases, reports and recordings."""

from pathlib import Path

from pydantic import ValidationError

from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    LimitExceededError,
    NotFoundError,
    UnsupportedVersionError,
)
from mcp_kit.limits import MEGABYTE


def read_text_file(path: Path, max_megabytes: int) -> str:
    """Read a UTF-8 file, which may start with a byte order mark.

    Args:
        path: The file.
        max_megabytes: The size limit.

    Returns:
        The text.

    Raises:
        NotFoundError: `path` does not exist.
        FileAccessError: `path` cannot be read.
        LimitExceededError: The file is larger than `max_megabytes`.
        FileFormatError: The file is not UTF-8.
    """
    try:
        if path.stat().st_size > max_megabytes * MEGABYTE:
            raise LimitExceededError(f"{path} exceeds the size limit of {max_megabytes} MB.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {path.name} in {path.absolute().parent}.") from None
    except OSError as error:
        raise FileAccessError(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def validate_version(path: Path, version: object, supported_version: int) -> None:
    """Validate the format version of a file.

    Args:
        path: The file, for the error message.
        version: The version that the file declares.
        supported_version: The version that this release reads.

    Raises:
        UnsupportedVersionError: The versions differ.
    """
    if type(version) is not int or version != supported_version:
        raise UnsupportedVersionError(
            f"{path} has format version {version!r}, but this kit reads only version "
            f"{supported_version}, written as an integer."
        )


def describe_validation_error(error: ValidationError) -> str:
    """Describe the first error of a pydantic validation.

    Args:
        error: The validation error.

    Returns:
        A sentence that names the key, if the error has one.
    """
    details = error.errors()[0]
    key = ".".join(map(str, details["loc"]))
    reason = details["msg"].removeprefix("Value error, ").rstrip(".")
    return f"Key {key}: {reason}." if key else f"{reason}."
