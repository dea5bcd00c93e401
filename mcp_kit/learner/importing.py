"""Importing an export into the current workspace."""

import os

from mcp_kit.learner import workspace
from mcp_kit.learner.archive_paths import format_file_names, parse_path_argument
from mcp_kit.learner.archive_reader import read_archive
from mcp_kit.learner.merging import ExportMerger
from mcp_kit.learner.reports import render_notice
from mcp_kit.text import format_count
from mcp_kit.views.html import View


def restore(path: str | os.PathLike[str]) -> View:
    """Merge an export into this course. No answer, pass, quiz result or edit is lost.

    Args:
        path: The export, zipped or unzipped. A relative path is searched for in the working
            directory, then in the workspace's root, `notebooks/` and `exports/`.

    Returns:
        A summary that names the backups, and the files of which two versions now exist.

    Raises:
        FileAccessError: If `path` cannot be read.
        FileFormatError: If `path` is not a valid export. Nothing is then written.
    """
    archive_path = parse_path_argument(path, "path")
    current_workspace = workspace.find_workspace()
    candidates = [archive_path]
    for directory_name in (".", "notebooks", "exports"):
        candidates.append(current_workspace.root / directory_name / archive_path)
    archive_contents = read_archive(next(filter(os.path.exists, candidates), archive_path))
    result = ExportMerger(
        current_workspace, archive_contents.progress, archive_contents.file_checksums
    ).merge_export(archive_contents.files)

    file_count = format_count(len(result.written) + len(result.copies), "new or changed file")
    lines = [f"Imported your progress and {file_count} into {current_workspace.root}."]
    lines += format_file_names("Your file was kept, and the export's version is in", result.copies)
    lines += format_file_names("The replaced files are backed up in", result.backups)
    masked_names = [name for name in archive_contents.masked_names if name in result.written]
    lines += format_file_names("The export masked a credential, so enter it again in", masked_names)
    lines += format_file_names(
        "Not imported (hidden, or outside the export)", archive_contents.skipped_names
    )
    if result.written:
        lines.append("Close any notebook that is open, without saving, and open it again.")
    return render_notice("\n".join(lines))
