"""A learner's copy of the course: a directory that contains `notebooks/` and `exercises/`."""

import itertools
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mcp_kit.course.model import Course, Exercise
from mcp_kit.course.paths import BUILTIN_COURSE_DIRECTORY, MANIFEST_NAME
from mcp_kit.errors import WorkspaceError
from mcp_kit.files import write_file_atomically
from mcp_kit.learner.course_record import read_course_record

DEFAULT_WORKSPACE_NAME = "my-course"
CHECKOUT_VARIABLE = "MCP_KIT_CHECKOUT"
"""The environment variable in which `start.py` passes its own directory."""


@dataclass(frozen=True)
class Workspace:
    """A directory in which one learner works.

    Attributes:
        root: The directory that contains `notebooks/` and `exercises/`.
    """

    root: Path

    @property
    def state_directory(self) -> Path:
        return self.root / ".mcp-kit"

    @property
    def course_record_path(self) -> Path:
        return self.state_directory / "course.json"

    @cached_property
    def course(self) -> Course:
        """The recorded course, or the built-in course if there is no record.

        A course's checks are code, so never read this for a directory that a learner submitted.
        """
        # Deferred, so that `mcp-kit doctor` can start without a working pydantic.
        from mcp_kit.course.loading import load_builtin_course, load_course

        record = read_course_record(self.course_record_path)
        if record is None:
            return load_builtin_course()
        directory = self.root / record.directory
        course = load_course(directory) if (directory / MANIFEST_NAME).exists() else None
        if course is None or course.id != record.id:
            fix = f'Specify its new location: mcp-kit init "{self.root}" --course DIRECTORY'
            if record.source:
                fix = "To load it again, run `mcp-kit update` in the workspace."
            raise WorkspaceError(
                f"The course {record.id!r} of this workspace is no longer in {directory}. {fix}"
            )
        return course

    @property
    def is_checkout(self) -> bool:
        """Whether this is a checkout of the kit, as it is on Binder."""
        if (self.root / "mcp_kit" / "__main__.py").is_file():
            return True
        return self.root.resolve() == BUILTIN_COURSE_DIRECTORY

    @property
    def is_course_source(self) -> bool:
        """Whether this is a checkout of the kit, or the directory of its own course."""
        if self.is_checkout:
            return True
        has_manifest = (self.root / MANIFEST_NAME).exists()
        return has_manifest and self.root.resolve() == self.course.directory

    def is_starter_file(self, exercise: Exercise) -> bool:
        """Test whether the learner edits the course's only copy of a starter.

        Args:
            exercise: The exercise.

        Returns:
            Whether this workspace is the directory of the course that defines `exercise`.
        """
        return self.root.resolve() == exercise.course_directory

    def get_exercise_path(self, exercise: Exercise) -> Path:
        """Locate the learner's file for an exercise.

        Args:
            exercise: The exercise.

        Returns:
            The path, which may not exist.
        """
        return self.root / "exercises" / exercise.relative_path

    def back_up_file(self, path: Path, content: str | None = None) -> Path:
        """Copy a file to `backups/`, under a name that no earlier backup has.

        Args:
            path: A file in the workspace.
            content: An unsaved version of the file, to back up instead of its bytes.

        Returns:
            The path of the copy.

        Raises:
            FileAccessError: If the copy cannot be written.
        """
        directory = self.root / "backups" / path.relative_to(self.root).parent
        candidates = (
            directory / f"{path.stem}.{index}{path.suffix}" for index in itertools.count(1)
        )
        backup_path = next(candidate for candidate in candidates if not candidate.exists())
        write_file_atomically(backup_path, path.read_bytes() if content is None else content)
        return backup_path


def is_workspace(directory: Path) -> bool:
    """Test whether a directory is a workspace.

    Args:
        directory: Any path.

    Returns:
        Whether it contains `exercises/` and `notebooks/`.
    """
    return (directory / "exercises").is_dir() and (directory / "notebooks").is_dir()


def resolve_workspace(start_directory: Path | None = None) -> Workspace | None:
    """Select the learner's workspace, without creating it.

    The workspace is the nearest one at or above `start_directory`, or else its `my-course/`. A
    checkout of the kit resolves to its `my-course/`, unless the learner works in the checkout.

    Args:
        start_directory: The directory to search from. The default is the working directory.

    Returns:
        The workspace, or None if there is none. A checkout's `my-course/` may not exist yet.
    """
    start_directory = (start_directory or Path.cwd()).absolute()
    candidates = [
        start_directory,
        *start_directory.parents,
        start_directory / DEFAULT_WORKSPACE_NAME,
    ]
    if os.environ.get(CHECKOUT_VARIABLE):
        candidates.append(Path(os.environ[CHECKOUT_VARIABLE]))
    for directory in candidates:
        if not is_workspace(directory):
            continue
        workspace = Workspace(directory)
        if workspace.is_checkout and not _is_working_in_checkout(workspace, start_directory):
            return Workspace(directory / DEFAULT_WORKSPACE_NAME)
        return workspace
    return None


def find_workspace(start_directory: Path | None = None) -> Workspace:
    """Return the learner's workspace, and create a checkout's `my-course/` on first use.

    Args:
        start_directory: The directory to search from. The default is the working directory.

    Returns:
        The workspace that `resolve_workspace` selects.

    Raises:
        WorkspaceError: If there is no workspace.
        FileAccessError: If `my-course/` cannot be created.
    """
    workspace = resolve_workspace(start_directory)
    if workspace is None:
        raise WorkspaceError(
            f"There is no course in {(start_directory or Path.cwd()).absolute()} or above it. "
            "Change to the directory that contains notebooks/ and exercises/, or create one with "
            "`mcp-kit lab`."
        )
    if not is_workspace(workspace.root):
        from mcp_kit.learner import workspace_sync  # Deferred to avoid an import cycle.

        workspace_sync.sync_workspace(workspace, update=False)
    return workspace


def load_current_course() -> Course:
    """Load the course of the selected workspace.

    Returns:
        That course, or the built-in course if there is no workspace.

    Raises:
        WorkspaceError: If the recorded course has moved.
    """
    from mcp_kit.course.loading import load_builtin_course

    workspace = resolve_workspace()
    return workspace.course if workspace else load_builtin_course()


def has_activity(workspace: Workspace) -> bool:
    """Test whether a learner has started to work in a workspace.

    Args:
        workspace: The workspace.

    Returns:
        Whether it contains an edited exercise, an attempted step, a prediction or a quiz answer.
    """
    from mcp_kit.learner import progress_store  # Deferred to avoid an import cycle.

    progress = progress_store.read_progress(workspace)
    states = progress_store.read_exercise_states(workspace, progress)
    # Running a lesson in a course's own directory grades its starters, which is no attempt.
    for slug in progress_store.list_unmodified_starters(workspace) or ():
        if states[slug] == "failed":
            del states[slug]
    if progress.quiz or progress.predictions or progress.steps:
        return True
    return any(state != "not_attempted" for state in states.values())


def _is_working_in_checkout(checkout: Workspace, start_directory: Path) -> bool:
    # A lesson links to the exercises beside it, so its kernel must grade those files.
    if any(
        start_directory.is_relative_to(checkout.root / name) for name in ("notebooks", "exercises")
    ):
        return True
    if is_workspace(checkout.root / DEFAULT_WORKSPACE_NAME):
        return False
    # repo2docker, which builds Binder's images, sets REPO_DIR to the checkout.
    binder_directory = os.environ.get("REPO_DIR")
    if binder_directory and Path(binder_directory).resolve() == checkout.root.resolve():
        return True
    return has_activity(checkout)
