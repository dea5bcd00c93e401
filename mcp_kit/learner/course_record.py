"""`.mcp-kit/course.json`, which names a workspace's course unless that is the built-in one."""

import json
from dataclasses import dataclass
from pathlib import Path

from mcp_kit.course.paths import SourceKind
from mcp_kit.errors import FileAccessError, FileFormatError, UnsupportedVersionError
from mcp_kit.files import write_file_atomically

VERSION = 1


@dataclass(frozen=True)
class CourseRecord:
    """The course that the user selected with `mcp-kit init --course`.

    Attributes:
        id: The course's id.
        directory: The course's directory. A relative path starts at the workspace's root.
        source_kind: The type of source from which `mcp-kit update` loads a new version.
        source: The package's name or the git URL, or "" for a directory.
    """

    id: str
    directory: Path
    source_kind: SourceKind = "directory"
    source: str = ""


def read_course_record(path: Path) -> CourseRecord | None:
    """Read a course record.

    Args:
        path: The record's file.

    Returns:
        The record, or None if the file does not exist.

    Raises:
        FileAccessError: If the file cannot be read.
        FileFormatError: If the file is corrupt.
        UnsupportedVersionError: If a newer release wrote the file.
    """
    try:
        fields = json.loads(path.read_bytes())
        if fields["version"] > VERSION:
            raise UnsupportedVersionError(
                f"{path} has version {fields['version']}, and this kit reads version {VERSION}. "
                "Update the kit."
            )
        directory = Path(fields["directory"])
        for source_kind in ("package", "git"):
            if source_kind in fields:
                return CourseRecord(fields["id"], directory, source_kind, str(fields[source_kind]))
        return CourseRecord(fields["id"], directory)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise FileFormatError(
            f"{path} is corrupt. To write it again, run `mcp-kit init . --course DIRECTORY` in "
            "the workspace."
        ) from None


def write_course_record(path: Path, record: CourseRecord) -> None:
    """Write a course record.

    Args:
        path: The record's file.
        record: The course to record.

    Raises:
        FileAccessError: If the file cannot be written.
    """
    fields = {"version": VERSION, "id": record.id, "directory": str(record.directory)}
    if record.source:
        fields[record.source_kind] = record.source
    write_file_atomically(path, json.dumps(fields, indent=1))
