"""The path arguments of an export or an import, and the file names in its summary."""

import os
from collections.abc import Sequence
from pathlib import Path

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.text import escape_control_characters, escape_surrogates


def parse_path_argument(value: object, parameter_name: str) -> Path:
    """Convert an argument to a path, and expand a leading `~`.

    Args:
        value: The argument.
        parameter_name: The name of its parameter, for the error message.

    Returns:
        The path, which may not exist.

    Raises:
        InvalidArgumentError: If `value` is not a path.
    """
    if not isinstance(value, str | os.PathLike) or not str(value) or "\0" in str(value):
        raise InvalidArgumentError(
            f'{parameter_name} must be a path, such as "work.zip", not {value!r}.'
        )
    path = Path(value)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def format_file_names(label: str, names: Sequence[str]) -> list[str]:
    """Format a list of files for a summary.

    Args:
        label: The text before the names.
        names: The names of the files.

    Returns:
        One line, or no line if `names` is empty.
    """
    if not names:
        return []
    return [escape_surrogates(escape_control_characters(f"{label}: {', '.join(names)}"))]
