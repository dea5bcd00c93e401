"""Creates a workspace from a course's source, and updates it from that source."""

import shutil
from pathlib import Path

from mcp_kit.course.model import Course
from mcp_kit.course.sources import CourseSource, OpenedCourse, open_course_source
from mcp_kit.errors import FileAccessError, WorkspaceError, print_warning
from mcp_kit.learner import workspace_sync
from mcp_kit.learner.course_record import CourseRecord, read_course_record, write_course_record
from mcp_kit.learner.workspace import Workspace
from mcp_kit.learner.workspace_sync import SyncResult

CLONES_DIRECTORY = Path(".mcp-kit", "courses")
"""Contains a git course, in a directory named after its commit. A running kernel caches checks by
directory, so it loads the checks of a new commit without a restart."""
COMMIT_PREFIX_LENGTH = 12


def create_workspace(root: Path, source: CourseSource) -> SyncResult:
    """Record a workspace's course and its source, and add the course's missing files.

    Args:
        root: A new directory, a workspace of the same course, or the course's own directory.
        source: The course that the user named.

    Returns:
        The files that were added.

    Raises:
        WorkspaceError: If `root` is the source or a workspace of another course.
        CourseError: If the course cannot be cloned or is invalid. Nothing is then written.
    """
    with open_course_source(source) as opened_course:
        if source.kind == "directory":
            return workspace_sync.initialize_workspace(root, opened_course.course)
        workspace_sync.validate_destination(root, opened_course.course)
        _record_course(Workspace(root), source, opened_course)
    return workspace_sync.sync_workspace(Workspace(root), update=False)


def update_workspace(workspace: Workspace) -> SyncResult:
    """Load the current version of a workspace's course, and update the files, keeping every edit.

    Args:
        workspace: The workspace.

    Returns:
        The files that were written.

    Raises:
        WorkspaceError: If the source now contains another course.
        CourseError: If the course cannot be cloned or is invalid. The workspace is then unchanged.
    """
    record = read_course_record(workspace.course_record_path)
    if record and record.source_kind != "directory":
        source = CourseSource(record.source_kind, record.source)
        with open_course_source(source) as opened_course:
            if opened_course.course.id != record.id:
                raise WorkspaceError(
                    f"The source of the course {record.id!r} now contains the course "
                    f"{opened_course.course.id!r}, so this workspace was not updated."
                )
            _record_course(workspace, source, opened_course)
    return workspace_sync.sync_workspace(Workspace(workspace.root), update=True)


def _record_course(workspace: Workspace, source: CourseSource, opened_course: OpenedCourse) -> None:
    course = opened_course.course
    _warn_of_withheld_solutions(course)
    directory = course.directory
    if opened_course.commit:
        directory = CLONES_DIRECTORY / opened_course.commit[:COMMIT_PREFIX_LENGTH]
        _copy_clone(course.directory, workspace.root / directory)
    record = CourseRecord(course.id, directory, source.kind, source.location)
    write_course_record(workspace.course_record_path, record)
    for clone_directory in (workspace.root / CLONES_DIRECTORY).glob("*"):
        if clone_directory != workspace.root / directory:
            shutil.rmtree(clone_directory, ignore_errors=True)


def _copy_clone(clone_directory: Path, output_directory: Path) -> None:
    """Copy a clone's files. Copying them again completes an interrupted copy."""
    try:
        shutil.copytree(
            clone_directory,
            output_directory,
            ignore=shutil.ignore_patterns(".git"),
            dirs_exist_ok=True,
        )
    except OSError as error:
        raise FileAccessError(f"Cannot copy the course to {output_directory}: {error}.") from None


def _warn_of_withheld_solutions(course: Course) -> None:
    if course.solution_policy.name == "withheld" and (course.directory / "solutions").is_dir():
        print_warning(
            f"The course {course.id!r} withholds its solutions, but this copy contains them. "
            "Its instructor can write a copy without them, with `mcp-kit course package`."
        )
