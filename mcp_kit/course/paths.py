"""The locations of course files. Importing this module loads no third-party package."""

from pathlib import Path
from typing import Literal

SourceKind = Literal["directory", "package", "git"]
MANIFEST_NAME = "course.toml"
COURSE_ENTRIES = frozenset({MANIFEST_NAME, "checks", "lessons", "solutions"})
"""The top-level entries of a course directory that a workspace does not receive."""

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_WHEEL_COURSE_DIRECTORY = _PACKAGE_DIRECTORY / "builtin_course"
BUILTIN_COURSE_DIRECTORY = (
    _WHEEL_COURSE_DIRECTORY if _WHEEL_COURSE_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent
)
"""The copy inside an installed wheel, or the repository root in an editable install."""
