"""Selects the workspace files to export, and records the reason for each omission."""

import os
import re
import zipfile
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pathvalidate import FileNameValidator

from mcp_kit.course.paths import COURSE_ENTRIES
from mcp_kit.learner.workspace import DEFAULT_WORKSPACE_NAME, Workspace

MANIFEST_NAME = "mcp-kit-export.json"
CHECKOUT_ENTRIES = frozenset(
    {
        *(".ci", ".devcontainer", ".git", ".gitattributes", ".github", ".gitignore"),
        *("CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "README.md"),
        *("environment.yml", "postBuild", "pyproject.toml", "start.py"),
        *COURSE_ENTRIES,
        *("benchmarks", "deploy", "docs", "mcp_kit", "scripts", "tests"),
    }
)
"""The top-level entries of a checkout that belong to the kit and not to the learner."""

# Python, Jupyter and file managers generate these. The manifest stores the data of `.mcp-kit`.
GENERATED_NAMES = frozenset(
    {".mcp-kit", "__pycache__", ".ipynb_checkpoints", "__MACOSX", ".DS_Store", "Thumbs.db"}
)
# Only Windows escapes its other forbidden characters, so that other systems keep such names.
_UNPORTABLE_CHARACTERS = re.compile(
    r"[\\:\x00-\x1f\udc80-\udcff]|[. ]\Z" + (r'|[<>"|?*]' if os.name == "nt" else "")
)
_DEVICE_NAMES = frozenset(FileNameValidator(platform="windows").reserved_keywords)


@dataclass
class ExportSelection:
    """The files to export. Every name is a POSIX path relative to the workspace.

    Attributes:
        paths: The source of each file, by its name in the archive.
        renamed: A description of each name that was escaped.
        omitted: The names that are not exported, by reason.
    """

    paths: dict[str, Path] = field(default_factory=dict)
    renamed: list[str] = field(default_factory=list)
    omitted: dict[str, list[str]] = field(default_factory=dict)

    def omit_file(self, name: str, reason: str) -> None:
        """Record that a file is not exported.

        Args:
            name: The file's name.
            reason: A phrase that the export's summary displays.
        """
        self.omitted.setdefault(reason, []).append(name)


@lru_cache(maxsize=1024)  # Most file names recur in every learner's export.
def escape_file_name(name: str) -> str:
    """Make a path valid on every common file system.

    Args:
        name: A relative POSIX path.

    Returns:
        The path with `%XX` for each forbidden character, and for the first character of a Windows
        device name.
    """
    return "/".join(map(_escape_path_segment, name.split("/")))


def _escape_path_segment(segment: str) -> str:
    escaped_segment = _UNPORTABLE_CHARACTERS.sub(lambda match: _escape_character(match[0]), segment)
    # Windows ignores the extension when it matches a device name.
    if segment.partition(".")[0].upper() in _DEVICE_NAMES:
        return _escape_character(escaped_segment[0]) + escaped_segment[1:]
    return escaped_segment


def _escape_character(character: str) -> str:
    return f"%{ord(character) & 0xFF:02X}"


def get_source_entries(workspace: Workspace) -> frozenset[str]:
    """List the top-level names that belong to the kit or to the course.

    Args:
        workspace: The workspace.

    Returns:
        The names, which are empty unless `workspace` is a course's source directory.
    """
    if workspace.is_checkout:
        return CHECKOUT_ENTRIES
    return COURSE_ENTRIES if workspace.is_course_source else frozenset()


def select_files(workspace: Workspace) -> ExportSelection:
    """List the learner's files in `workspace`.

    Args:
        workspace: The workspace to search, at every depth.

    Returns:
        The files to export, and the reason for each omission other than `GENERATED_NAMES`.
    """
    selection = ExportSelection()
    is_checkout = workspace.is_checkout
    source_entries = get_source_entries(workspace)
    directories = [workspace.root]
    for directory in directories:  # The loop appends each subdirectory.
        try:
            paths = sorted(directory.iterdir())
        except OSError:
            selection.omit_file(directory.relative_to(workspace.root).as_posix(), "unreadable")
            continue
        for path in paths:
            name = path.relative_to(workspace.root).as_posix()
            if path.name in GENERATED_NAMES or name in source_entries:
                continue
            reason = _get_omission_reason(path, name, is_checkout)
            if reason:
                selection.omit_file(name, reason)
            elif path.is_dir():
                directories.append(path)
            else:
                _add_file(selection, name, path, workspace)
    return selection


def _add_file(selection: ExportSelection, name: str, path: Path, workspace: Workspace) -> None:
    archive_name = escape_file_name(name)
    if archive_name != name:
        while archive_name in selection.paths or (workspace.root / archive_name).exists():
            archive_name += "_"
        selection.renamed.append(f"{name} as {archive_name}")
    selection.paths[archive_name] = path


def _get_omission_reason(path: Path, name: str, is_checkout: bool) -> str | None:
    if path.name.startswith("."):
        return "hidden"
    if path.is_symlink():
        return "symbolic link"
    if not os.access(path, os.R_OK | os.X_OK if path.is_dir() else os.R_OK):
        return "unreadable"
    if path.is_dir():
        if path.name == "node_modules" or (path / "pyvenv.cfg").exists():
            return "installed packages"
        return "separate workspace" if is_checkout and name == DEFAULT_WORKSPACE_NAME else None
    if not path.is_file():
        return "not a regular file"
    if name == MANIFEST_NAME or (path.suffix.lower() == ".zip" and _is_export(path)):
        return "earlier export"
    return None


def _is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(MANIFEST_NAME) for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False
