"""Exporting a learner's files and progress as one zip file."""

import os
import re
import zipfile
import zlib
from datetime import datetime
from functools import partial
from pathlib import Path
from urllib.parse import quote

from mcp_kit.errors import FileAccessError, InvalidArgumentError, LimitExceededError
from mcp_kit.files import open_atomic_file
from mcp_kit.learner import progress_store, workspace, workspace_sync
from mcp_kit.learner.archive_paths import format_file_names, parse_path_argument
from mcp_kit.learner.archive_reader import (
    MAX_ARCHIVE_BYTES,
    MAX_FILE_COUNT,
    VERSION,
    ArchiveMetadata,
)
from mcp_kit.learner.export_files import MANIFEST_NAME, ExportSelection, select_files
from mcp_kit.learner.file_masking import create_masker, mask_files
from mcp_kit.learner.progress_store import Progress
from mcp_kit.learner.reports import get_relative_path
from mcp_kit.learner.workspace import Workspace
from mcp_kit.text import escape_surrogates, format_count
from mcp_kit.views.html import View, render_template

COMPRESSION_LEVEL = 3
"""Deflate is 2 to 3 times faster than at the default level 6, and notebooks are 10% larger."""


def export(name: str = "", to: str | os.PathLike[str] | None = None) -> View:
    """Write your notebooks, answers and progress to one zip file. Save your notebooks first.

    Credentials are masked in the archive, and your own files are not changed.

    Args:
        name: Your name, for an instructor's report.
        to: The zip file to create, or a directory for it. The default is `exports/`.

    Returns:
        A link to the file, with the names of the files that were masked or omitted.

    Raises:
        InvalidArgumentError: If an argument is invalid, or `to` exists.
        LimitExceededError: If the workspace has too many files or bytes.
        FileAccessError: If a file cannot be read or written.
    """
    if not isinstance(name, str):
        raise InvalidArgumentError(f'name must be a string, such as "Your name", not {name!r}.')
    if name.lower().endswith(".zip"):
        raise InvalidArgumentError(
            f"name is your own name. To choose the file, use kit.export(to={name!r})."
        )
    current_workspace = workspace.find_workspace()
    path = _get_output_path(current_workspace, name, to)
    selection = select_files(current_workspace)
    original_files = _read_files(selection)
    files = {}
    for file_name, content in mask_files(original_files, create_masker(current_workspace)).items():
        if content is None:
            selection.omit_file(file_name, "binary file that contains a credential")
        else:
            files[file_name] = content
    metadata = ArchiveMetadata(
        version=VERSION,
        name=escape_surrogates(name),
        progress=_get_exported_progress(current_workspace, original_files, files).model_dump(),
        ledger=_get_exported_checksums(current_workspace),
        checksums={file_name: zlib.crc32(content) for file_name, content in files.items()},
        masked=[file_name for file_name in files if files[file_name] != original_files[file_name]],
    )
    with (
        open_atomic_file(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(MANIFEST_NAME, metadata.model_dump_json())
        for file_name in sorted(files):
            entry = zipfile.ZipInfo.from_file(
                selection.paths[file_name], file_name, strict_timestamps=False
            )
            archive.writestr(entry, files[file_name], zipfile.ZIP_DEFLATED, COMPRESSION_LEVEL)

    file_count = format_count(len(files), "file")
    status_line = f"Exported {file_count} and your progress to {get_relative_path(path)}."
    notes = format_file_names("Credentials were masked in the archive's copy of", metadata.masked)
    notes += format_file_names("Renamed, as some systems forbid the name", selection.renamed)
    for reason, omitted_names in selection.omitted.items():
        notes += format_file_names(f"Omitted ({reason})", omitted_names)
    parent_workspace = Workspace(current_workspace.root.parent)
    if parent_workspace.is_checkout and workspace.has_activity(parent_workspace):
        notes.append(
            f"Omitted: the work in {parent_workspace.root} itself. To export it, run this "
            "command in its notebooks directory."
        )
    download_url = quote(get_relative_path(path), errors="surrogateescape")
    render_html = partial(
        render_template,
        "download.html",
        status_line=status_line,
        notes=notes,
        url=download_url,
        file_name=path.name,
    )
    return View(render_html, "\n".join([status_line, *notes]))


def _get_output_path(current_workspace: Workspace, learner_name: str, to: object) -> Path:
    path = parse_path_argument(to, "to") if to else current_workspace.root / "exports"
    if to and not (os.path.lexists(path) and path.is_dir()):
        if os.path.lexists(path):
            raise InvalidArgumentError(f"{path} already exists. Choose another name.")
        return path
    stem = re.sub(r"\W+", "-", learner_name).strip("-")[:40] or "mcp-course"
    stem += datetime.now().strftime("-%Y%m%d-%H%M%S")
    while os.path.lexists(path / f"{stem}.zip"):
        stem += "_"
    return path / f"{stem}.zip"


def _read_files(selection: ExportSelection) -> dict[str, bytes]:
    """Read the selected files, after checking the size limits of `read_archive`."""
    if len(selection.paths) > MAX_FILE_COUNT:
        raise LimitExceededError(
            f"The workspace has {len(selection.paths):,} files, and the limit for an export is "
            f"{MAX_FILE_COUNT:,}. Move some files out of the workspace."
        )
    try:
        byte_counts = {name: path.stat().st_size for name, path in selection.paths.items()}
        if sum(byte_counts.values()) > MAX_ARCHIVE_BYTES:
            largest_name = max(byte_counts, key=byte_counts.__getitem__)
            raise LimitExceededError(
                f"The workspace exceeds the export limit of {MAX_ARCHIVE_BYTES // 10**6} MB. Its "
                f"largest file is {largest_name}, at {byte_counts[largest_name] / 10**6:.1f} MB."
            )
        return {name: path.read_bytes() for name, path in selection.paths.items()}
    except OSError as error:
        raise FileAccessError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _get_exported_progress(
    current_workspace: Workspace, original_files: dict[str, bytes], files: dict[str, bytes]
) -> Progress:
    """Return the progress, with the verdict on each masked file transferred to its masked copy."""
    progress = progress_store.read_progress(current_workspace)
    exercise_names = [name for name in files if name.startswith("exercises/")]
    if all(files[name] == original_files[name] for name in exercise_names):
        return progress  # This avoids loading the course.
    for exercise in current_workspace.course.exercises:
        name = exercise.workspace_name
        exercise_progress = progress.exercises.get(exercise.slug)
        if (
            exercise_progress
            and name in files
            and exercise_progress.digest
            == progress_store.compute_source_digest(original_files[name])
        ):
            exercise_progress.digest = progress_store.compute_source_digest(files[name])
    return progress


def _get_exported_checksums(current_workspace: Workspace) -> dict[str, str]:
    """Return the recorded checksums. A checkout has none, so those of its starters are computed."""
    file_checksums = workspace_sync.read_file_checksums(current_workspace)
    if current_workspace.is_checkout:
        for exercise in current_workspace.course.exercises:
            if current_workspace.is_starter_file(exercise):
                continue  # Its checksum would mark the learner's exercise file as unedited.
            name = exercise.workspace_name
            file_checksums.setdefault(
                name, workspace_sync.compute_file_checksum(name, exercise.starter.encode())
            )
    return file_checksums
