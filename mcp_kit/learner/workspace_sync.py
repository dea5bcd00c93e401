"""Copying a course's files into a workspace, and updating them without losing edits."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mcp_kit.course.loading import load_builtin_course
from mcp_kit.course.model import Course
from mcp_kit.course.notebooks import read_course_notebook
from mcp_kit.course.paths import BUILTIN_COURSE_DIRECTORY, MANIFEST_NAME
from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    UnsupportedVersionError,
    WorkspaceError,
)
from mcp_kit.files import write_file_atomically
from mcp_kit.learner import cell_history, notebook_exercises, progress_store
from mcp_kit.learner.course_record import CourseRecord, read_course_record, write_course_record
from mcp_kit.learner.notebook_outputs import clear_outputs, serialize_notebook
from mcp_kit.learner.workspace import Workspace
from mcp_kit.text import format_count

VERSION = 1
WITHOUT_EXERCISES_SUFFIX = "#without-exercises"
"""Marks a second checksum of a notebook, which excludes the bodies of its exercise cells."""


@dataclass
class SyncResult:
    """The files that `sync_workspace` wrote, as POSIX paths relative to the workspace.

    Attributes:
        added: Files that were missing.
        replaced: Unedited files that were replaced by a new version.
        new_versions: New versions of edited files, which were written under another name.
    """

    added: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    new_versions: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"Added {format_count(len(self.added), 'file')}."] if self.added else []
        lines += [f"Updated {name}" for name in self.replaced]
        lines += [f"Kept your edits. The new version is {name}" for name in self.new_versions]
        return "\n".join(lines) or "The course is up to date."


def iter_course_files(course: Course) -> Iterator[tuple[str, bytes]]:
    """Iterate over the files that a learner receives.

    Args:
        course: The course.

    Returns:
        The workspace-relative name and the content of each file. Notebooks have no outputs.
    """
    for notebook_path in course.notebook_paths:
        notebook = read_course_notebook(course, notebook_path)
        clear_outputs(notebook)
        yield f"notebooks/{notebook_path.name}", serialize_notebook(notebook)
    for path in course.extra_file_paths:
        yield path.relative_to(course.directory).as_posix(), path.read_bytes()
    for exercise in course.exercises:
        yield exercise.workspace_name, exercise.starter.encode()


def initialize_workspace(root: Path, course: Course) -> SyncResult:
    """Record a workspace's course, and add the course's missing files.

    Args:
        root: A new directory, a workspace of the same course, or the course's own directory.
        course: The course that the user named.

    Returns:
        The files that were added.

    Raises:
        WorkspaceError: If `root` is the source or a workspace of another course.
    """
    validate_destination(root, course)
    workspace = Workspace(root)
    is_own_directory = root.resolve() == course.directory
    if course.directory == BUILTIN_COURSE_DIRECTORY:
        workspace.course_record_path.unlink(missing_ok=True)
    else:
        directory = Path() if is_own_directory else course.directory
        write_course_record(workspace.course_record_path, CourseRecord(course.id, directory))
    if not is_own_directory:
        return sync_workspace(workspace, update=False)
    # Only inherited files can be missing. The others have no checksum, as they may have edits.
    files = {
        name: content for name, content in iter_course_files(course) if not (root / name).exists()
    }
    return _copy_files(workspace, files, update=False)


def validate_destination(root: Path, course: Course) -> None:
    """Test whether a directory can be a workspace of a course.

    Args:
        root: The directory, which need not exist.
        course: The course that the user named.

    Raises:
        WorkspaceError: If `root` is the source or a workspace of another course.
    """
    workspace = Workspace(root)
    is_own_directory = root.resolve() == course.directory
    if workspace.is_checkout or (_is_unregistered_course(workspace) and not is_own_directory):
        raise _create_source_error(workspace)
    recorded_id = _read_course_id(workspace)
    if recorded_id not in (None, course.id):
        raise WorkspaceError(
            f"{root} is a workspace of the course {recorded_id!r}. Use a new directory for the "
            f"course {course.id!r}."
        )


def _read_course_id(workspace: Workspace) -> str | None:
    """Return the id of a workspace's course, or None if it is new or its record is corrupt."""
    try:
        record = read_course_record(workspace.course_record_path)
    except UnsupportedVersionError:
        raise
    except FileFormatError:
        return None
    if record:
        return record.id
    return load_builtin_course().id if get_checksums_path(workspace).exists() else None


def _is_unregistered_course(workspace: Workspace) -> bool:
    """Return whether the directory contains a course and has never been a workspace."""
    return (workspace.root / MANIFEST_NAME).is_file() and not (
        get_checksums_path(workspace).exists() or workspace.course_record_path.exists()
    )


def _create_source_error(workspace: Workspace) -> WorkspaceError:
    option = "" if workspace.is_checkout else f' --course "{workspace.root}"'
    return WorkspaceError(
        f"{workspace.root} is the course's source. Update it with `git pull`, or create a "
        f"copy with `mcp-kit init my-course{option}`."
    )


def compute_file_checksum(name: str, content: bytes) -> str:
    """Compute a checksum that changes when a file is edited, but not when a notebook is run.

    Args:
        name: The file's name. Only the nonblank cell sources of a notebook are included.
        content: The file's bytes.

    Returns:
        A SHA-256 digest in hexadecimal.
    """
    if not _is_notebook(name):
        return progress_store.compute_source_digest(content)
    cells = []
    try:
        for cell in json.loads(content)["cells"]:
            source = "".join(cell["source"])
            if source.strip():
                cells.append((cell["cell_type"], source))
    except (ValueError, KeyError, TypeError):
        return hashlib.sha256(content).hexdigest()
    return progress_store.compute_source_digest(json.dumps(cells).encode())


def sync_workspace(
    workspace: Workspace, update: bool, files: dict[str, bytes] | None = None
) -> SyncResult:
    """Add a workspace's missing files, and optionally update the existing ones.

    Each write is atomic and the checksums are written last, so an interrupted call can be repeated.

    Args:
        workspace: The destination, which need not exist.
        update: Whether to write new versions of existing files. An edited file is never replaced.
        files: The content of each file, by name. The default is every file of the course.

    Returns:
        The files that were written.

    Raises:
        WorkspaceError: If `workspace` is a course's source directory.
        FileAccessError: If a file cannot be written.
        UnsupportedVersionError: If a newer release wrote the workspace.
    """
    if workspace.is_course_source or _is_unregistered_course(workspace):
        raise _create_source_error(workspace)
    if files is None:
        files = dict(iter_course_files(workspace.course))
    return _copy_files(workspace, files, update)


def _copy_files(workspace: Workspace, files: dict[str, bytes], update: bool) -> SyncResult:
    result = SyncResult()
    old_checksums = read_file_checksums(workspace)
    new_checksums = {name: compute_file_checksum(name, content) for name, content in files.items()}
    file_checksums = dict(old_checksums)
    # Notebooks come last, because their exercise cells show the updated exercise files.
    for name in sorted(files, key=_is_notebook):
        path = workspace.root / name
        content = files[name]
        new_checksum = new_checksums[name]
        if not path.exists():
            _write_course_file(workspace, path, content)
            result.added.append(name)
        elif old_checksums.get(name) != new_checksum and not _has_checksum(path, new_checksum):
            if not update:
                continue
            if _is_replaceable(workspace, name, content, old_checksums, new_checksums):
                _record_replaced_starter(workspace, name)
                _write_course_file(workspace, path, content)
                result.replaced.append(name)
            else:
                new_path = path.with_name(f"{path.stem}.new-{new_checksum[:6]}{path.suffix}")
                if not new_path.exists():
                    _write_course_file(workspace, new_path, content)
                result.new_versions.append(new_path.relative_to(workspace.root).as_posix())
        file_checksums[name] = new_checksum
        if _is_notebook(name):
            checksum_key = name + WITHOUT_EXERCISES_SUFFIX
            file_checksums[checksum_key] = _compute_checksum_without_exercises(name, content)
    write_file_checksums(workspace, file_checksums)
    try:  # `is_workspace` requires this directory, even for a course with no exercises.
        (workspace.root / "exercises").mkdir(exist_ok=True)
    except OSError as error:
        raise FileAccessError(f"Cannot create {error.filename}: {error.strerror}.") from None
    return result


def _is_notebook(name: str) -> bool:
    return name.endswith(".ipynb")


def _has_checksum(path: Path, checksum: str) -> bool:
    return compute_file_checksum(path.name, path.read_bytes()) == checksum


def _compute_checksum_without_exercises(name: str, content: bytes) -> str:
    return compute_file_checksum(name, notebook_exercises.clear_exercise_cells(content))


def _write_course_file(workspace: Workspace, path: Path, content: bytes) -> None:
    if _is_notebook(path.name):
        content = notebook_exercises.insert_exercise_sources(workspace, content)
    write_file_atomically(path, content)


def _is_replaceable(
    workspace: Workspace,
    name: str,
    new_content: bytes,
    old_checksums: Mapping[str, str],
    new_checksums: Mapping[str, str],
) -> bool:
    """Return whether the learner's file contains no edits that exist only in that file."""
    path = workspace.root / name
    content = path.read_bytes()
    if compute_file_checksum(name, content) == old_checksums.get(name):
        return not _is_graded_submission(workspace, path)
    if not _is_notebook(name):
        return False
    unedited_checksums = (
        old_checksums.get(name + WITHOUT_EXERCISES_SUFFIX),
        # An interrupted update can have written the new version already.
        _compute_checksum_without_exercises(name, new_content),
    )
    if _compute_checksum_without_exercises(name, content) not in unedited_checksums:
        return False
    checksum_records = [old_checksums, new_checksums]
    return not notebook_exercises.has_unsaved_edits(workspace, content, checksum_records)


def _record_replaced_starter(workspace: Workspace, name: str) -> None:
    """Keep an old starter in the cell history, because a notebook that is kept still shows it."""
    for exercise in workspace.course.exercises:
        if exercise.workspace_name == name:
            starter = (workspace.root / name).read_text("utf-8-sig", errors="replace")
            cell_history.record_starter(workspace, exercise, starter)


def _is_graded_submission(workspace: Workspace, path: Path) -> bool:
    """Detect a submission that has the checksum of a starter which was edited in place."""
    return path.suffix == ".py" and progress_store.read_progress(workspace).has_result(
        path.read_bytes()
    )


def get_checksums_path(workspace: Workspace) -> Path:
    """Locate the file that records the checksums of a workspace's course files.

    Args:
        workspace: The workspace.

    Returns:
        The path, which may not exist.
    """
    return workspace.state_directory / "files.json"


def write_file_checksums(workspace: Workspace, file_checksums: dict[str, str]) -> None:
    """Record the checksum of each course file as the learner received it.

    Args:
        workspace: The workspace.
        file_checksums: The checksums, by file name.

    Raises:
        FileAccessError: If the record cannot be written.
    """
    write_file_atomically(
        get_checksums_path(workspace),
        json.dumps({"version": VERSION, "files": file_checksums}, indent=1),
    )


def read_file_checksums(workspace: Workspace) -> dict[str, str]:
    """Read the checksum of each course file as the learner received it.

    Args:
        workspace: The workspace.

    Returns:
        The checksums by file name, or none if the record is missing or corrupt. A file with no
        checksum counts as edited if it differs from the course's.

    Raises:
        FileAccessError: If the record exists and cannot be read.
        UnsupportedVersionError: If a newer release wrote the record.
    """
    try:
        return parse_file_checksums(get_checksums_path(workspace).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise FileAccessError(f"Cannot read {error.filename}: {error.strerror}.") from None


def parse_file_checksums(content: bytes) -> dict[str, str]:
    """Parse a workspace's record of checksums.

    Args:
        content: The content of `.mcp-kit/files.json`.

    Returns:
        The checksums by file name, or none if `content` is corrupt.

    Raises:
        UnsupportedVersionError: If a newer release wrote `content`.
    """
    try:
        fields = json.loads(content)
        if fields["version"] > VERSION:
            raise UnsupportedVersionError(
                f"The workspace's files.json has version {fields['version']}, and this kit reads "
                f"version {VERSION}. Update the kit."
            )
        return dict(fields["files"])
    except (ValueError, KeyError, TypeError):
        return {}
