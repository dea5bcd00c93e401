"""`.mcp-kit/cells/SLUG.json`: the versions of an exercise that its notebook cell has contained.

After a kernel restart, it distinguishes an edit of the latest version from an outdated cell.
"""

from pathlib import Path

from pydantic import BaseModel

from mcp_kit.course.model import Exercise
from mcp_kit.files import write_file_atomically
from mcp_kit.learner.workspace import Workspace

FORMAT_VERSION = 1
MAX_VERSION_COUNT = 50


class CellHistory(BaseModel, extra="allow"):
    """The history of one exercise. Without one, a cell replaces only an unedited starter.

    Attributes:
        format_version: The version of this file format.
        versions: Each source that both a cell and the file have contained, oldest first.
        starters: The starter of each release that the workspace is known to have had.
    """

    format_version: int = FORMAT_VERSION
    versions: list[str] = []
    starters: list[str] = []


def read_cell_history(workspace: Workspace, exercise: Exercise) -> CellHistory:
    """Read an exercise's history.

    Args:
        workspace: The workspace.
        exercise: The exercise.

    Returns:
        The history, which is empty if its file is missing, unreadable or corrupt.
    """
    try:
        return CellHistory.model_validate_json(_get_path(workspace, exercise).read_bytes())
    except (OSError, ValueError):
        return CellHistory()


def record_cell_source(workspace: Workspace, exercise: Exercise, source: str) -> None:
    """Record that a cell and the exercise file contain the same source.

    Args:
        workspace: The workspace.
        exercise: The exercise.
        source: The body of the cell.

    Raises:
        FileAccessError: If the history cannot be written.
    """
    history = read_cell_history(workspace, exercise)
    updated_history = history.model_copy(deep=True)
    earlier_versions = [version for version in history.versions if version != source]
    updated_history.versions = [*earlier_versions, source][-MAX_VERSION_COUNT:]
    if not workspace.is_starter_file(exercise) and exercise.starter not in history.starters:
        updated_history.starters.append(exercise.starter)
    if updated_history != history:
        write_file_atomically(_get_path(workspace, exercise), updated_history.model_dump_json())


def record_starter(workspace: Workspace, exercise: Exercise, starter: str) -> None:
    """Record a starter that an update replaces, so that a cell with that source is unedited.

    Args:
        workspace: The workspace.
        exercise: The exercise.
        starter: The starter of the earlier release.

    Raises:
        FileAccessError: If the history cannot be written.
    """
    history = read_cell_history(workspace, exercise)
    if starter not in history.starters:
        history.starters.append(starter)
        write_file_atomically(_get_path(workspace, exercise), history.model_dump_json())


def _get_path(workspace: Workspace, exercise: Exercise) -> Path:
    return workspace.state_directory / "cells" / f"{exercise.slug}.json"
