"""Finds the submissions in a directory or zip file, and records why each other file is skipped."""

import os
import tempfile
import time
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from mcp_kit.errors import KitError
from mcp_kit.learner import progress_store, workspace_sync
from mcp_kit.learner.archive_reader import ArchiveContents, read_archive
from mcp_kit.learner.export_files import MANIFEST_NAME
from mcp_kit.learner.progress_store import Progress
from mcp_kit.learner.workspace import DEFAULT_WORKSPACE_NAME, Workspace, is_workspace

MAX_FILE_BYTES = 5_000_000
MAX_SOURCE_BYTES = 20_000_000
"""The limit for all the Python files under one submission's `exercises/`."""
MAX_EXTRACTED_BYTES = 2_000_000_000
MAX_EXTRACTED_FILE_COUNT = 100_000
MAX_ARCHIVE_DEPTH = 3
_COURSE_SUBDIRECTORIES = ("notebooks", "exercises", "backups", "exports", "node_modules")
_READ_ERRORS = (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class SubmittedWork:
    """One export or course directory.

    Attributes:
        path: Its path, relative to the collection.
        archive_contents: Its progress and exercise files.
        saved_at: The year, month, day, hour, minute and second, in the saving machine's time zone.
    """

    path: PurePosixPath
    archive_contents: ArchiveContents
    saved_at: tuple[int, ...]


@dataclass(frozen=True)
class SkippedFile:
    """A file or directory that is not part of a submission.

    Attributes:
        path: Its path, relative to the collection.
        reason: A sentence that states why it was skipped.
    """

    path: PurePosixPath
    reason: str


@dataclass
class Collection:
    """The result of a scan. Each file is a submission, is inside a submission, or is skipped.

    Attributes:
        submissions: The exports and course directories.
        skipped: Every other file.
    """

    submissions: list[SubmittedWork] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)


def collect_submissions(source: Path) -> Collection:
    """Search a directory or zip file, at any depth, for exports and course directories.

    Args:
        source: A directory, or a zip file such as a download from a learning management system.

    Returns:
        The submissions, and every other file with the reason why it was skipped.
    """
    scanner = _Scanner()
    source = source.resolve()
    is_container = source.is_dir() and not _is_course_directory(source)
    scanner.scan_path(source, PurePosixPath("" if is_container else source.name), 0)
    return scanner.collection


class _Scanner:
    """Walks the file system. `display_path` is the report's path, which can cross zip files."""

    def __init__(self) -> None:
        self.collection = Collection()
        self._extracted_byte_count = 0
        self._extracted_file_count = 0

    def scan_path(
        self, path: Path, display_path: PurePosixPath, depth: int, is_in_course: bool = False
    ) -> None:
        """Scan `path`. Inside a course directory, search only for other submissions."""
        try:
            # The instructor creates the top-level links. A nested link is part of a submission.
            if path.is_symlink() and (len(display_path.parts) > 1 or not path.exists()):
                if not is_in_course:
                    self._skip_file(
                        display_path, "It is a symbolic link that is dangling, or not at top level."
                    )
            elif path.is_dir():
                self._scan_directory(path, display_path, depth, is_in_course)
            elif path.is_file() and _is_archive(path, is_in_course):
                self._scan_archive(path, display_path, depth)
            elif not is_in_course:
                self._skip_file(display_path, _describe_unknown_file(path))
        except (KitError, *_READ_ERRORS) as error:
            self._skip_file(display_path, _describe_error(path, error))

    def _skip_file(self, display_path: PurePosixPath, reason: str) -> None:
        self.collection.skipped.append(SkippedFile(display_path, reason))

    def _scan_directory(
        self, path: Path, display_path: PurePosixPath, depth: int, is_in_course: bool
    ) -> None:
        entries = sorted(path.iterdir())
        if not entries and display_path.parts and not is_in_course:
            self._skip_file(display_path, "The directory is empty.")
        if _is_course_directory(path):
            is_in_course = True
            entries = [entry for entry in entries if entry.name not in _COURSE_SUBDIRECTORIES]
            self._add_course_directory(path, display_path)
        for entry in entries:
            is_tool_data = entry.name.startswith(".") or os.access(entry / "pyvenv.cfg", os.F_OK)
            if not (is_tool_data and entry.is_dir()):
                self.scan_path(entry, display_path / entry.name, depth, is_in_course)
            elif not is_in_course:
                self._skip_file(
                    display_path / entry.name, "It is a hidden directory or a virtual environment."
                )

    def _add_course_directory(self, path: Path, display_path: PurePosixPath) -> None:
        if (
            is_workspace(path / DEFAULT_WORKSPACE_NAME)
            and not progress_store.get_progress_path(Workspace(path)).exists()
        ):
            self._skip_file(
                display_path,
                f"It is a clone of the course. The work is in its {DEFAULT_WORKSPACE_NAME}/.",
            )
            return
        try:
            self.collection.submissions.append(_read_course_directory(path, display_path))
        except (KitError, *_READ_ERRORS) as error:
            self._skip_file(display_path, _describe_error(path, error))

    def _scan_archive(self, path: Path, display_path: PurePosixPath, depth: int) -> None:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is corrupt, or is not a zip file")
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            for entry in entries:  # Windows PowerShell 5 writes backslashes.
                entry.filename = entry.filename.replace("\\", "/")
            manifest_entry = _find_single_manifest(entries)
            if manifest_entry:
                submission = SubmittedWork(
                    display_path, _read_export(path, archive), manifest_entry.date_time
                )
                self.collection.submissions.append(submission)
                return
            if not any(_is_possible_submission_file(entry.filename) for entry in entries):
                raise ValueError("it contains no export and no course directory")
            self._reserve_extraction(entries, depth)
            with tempfile.TemporaryDirectory(prefix="mcp-kit-") as directory:
                self._extract_entries(archive, directory, display_path)
                self._scan_directory(Path(directory), display_path, depth + 1, is_in_course=False)

    def _extract_entries(
        self, archive: zipfile.ZipFile, directory: str, display_path: PurePosixPath
    ) -> None:
        for entry in archive.infolist():
            try:
                # zipfile creates no links, and removes `..` and drive letters from each name.
                extracted_path = archive.extract(entry, directory)
            except _READ_ERRORS as error:
                self._skip_file(display_path / entry.filename, f"It cannot be extracted: {error}.")
                continue
            modified_at = time.mktime((*entry.date_time, 0, 0, -1))
            os.utime(extracted_path, (modified_at, modified_at))

    def _reserve_extraction(self, entries: list[zipfile.ZipInfo], depth: int) -> None:
        byte_count = self._extracted_byte_count + sum(entry.file_size for entry in entries)
        file_count = self._extracted_file_count + len(entries)
        if depth >= MAX_ARCHIVE_DEPTH:
            raise ValueError(f"it is nested in {MAX_ARCHIVE_DEPTH} other zip files")
        if byte_count > MAX_EXTRACTED_BYTES or file_count > MAX_EXTRACTED_FILE_COUNT:
            raise ValueError(
                f"one report extracts at most {MAX_EXTRACTED_BYTES // 10**6:,} MB and "
                f"{MAX_EXTRACTED_FILE_COUNT:,} files. Unzip it first"
            )
        if len({entry.filename for entry in entries}) < len(entries):
            raise ValueError("two of its entries have the same name")
        self._extracted_byte_count = byte_count
        self._extracted_file_count = file_count


def _is_course_directory(path: Path) -> bool:
    return "__MACOSX" not in path.parts and (is_workspace(path) or (path / MANIFEST_NAME).is_file())


def _is_archive(path: Path, is_in_course: bool) -> bool:
    if path.name.startswith("._"):
        return False
    return path.suffix.lower() == ".zip" or (not is_in_course and zipfile.is_zipfile(path))


def _is_possible_submission_file(name: str) -> bool:
    path = PurePosixPath(name)
    return path.name == MANIFEST_NAME or path.suffix.lower() == ".zip" or "exercises" in path.parts


def _find_single_manifest(entries: list[zipfile.ZipInfo]) -> zipfile.ZipInfo | None:
    """Return the manifest if the archive is one export, and contains no other submission."""
    # The substring test is much faster than constructing a path for every entry.
    manifests = [
        entry
        for entry in entries
        if MANIFEST_NAME in entry.filename and PurePosixPath(entry.filename).name == MANIFEST_NAME
    ]
    if len(manifests) != 1:
        return None
    prefixes = (manifests[0].filename.removesuffix(MANIFEST_NAME), "__MACOSX/")
    for entry in entries:
        if not entry.filename.startswith(prefixes) and _is_possible_submission_file(entry.filename):
            return None
    return manifests[0]


def _describe_error(path: Path, error: Exception) -> str:
    if isinstance(error, KitError):
        return str(error)
    return f"Cannot use {path.name}: {getattr(error, 'strerror', None) or error}."


def _describe_unknown_file(path: Path) -> str:
    if path.name.startswith("._") or path.name in (".DS_Store", "Thumbs.db", "desktop.ini"):
        return "It is metadata of the operating system."
    if path.suffix.lower() in (".py", ".ipynb"):
        return "It is a single file outside a course directory. Request an export instead."
    if path.suffix.lower() in (".7z", ".rar", ".tar", ".gz", ".tgz", ".bz2", ".xz"):
        return "It is an archive that is not a zip file. Extract it first."
    return "It is neither an export nor a part of a course directory."


def _check_source_size(byte_count: int) -> None:
    if byte_count > MAX_SOURCE_BYTES:
        raise ValueError(f"its Python files exceed {MAX_SOURCE_BYTES // 10**6} MB")


def _read_export(path: Path, archive: zipfile.ZipFile | None = None) -> ArchiveContents:
    archive_contents = read_archive(path, path_prefix="exercises/", archive=archive)
    files = {
        name: content for name, content in archive_contents.files.items() if name.endswith(".py")
    }
    _check_source_size(sum(map(len, files.values())))
    return replace(archive_contents, files=files)


def _read_course_directory(root: Path, display_path: PurePosixPath) -> SubmittedWork:
    """Read a workspace, or an export that was extracted and has no progress file."""
    progress_path = progress_store.get_progress_path(Workspace(root))
    if progress_path.is_file():
        progress = progress_store.parse_progress(_read_submitted_file(root, progress_path))
        archive_contents = ArchiveContents("", progress, _read_checksums(root), _read_sources(root))
        timestamp_path = progress_path
    elif (root / MANIFEST_NAME).is_file():
        archive_contents = _read_export(root)
        timestamp_path = root / MANIFEST_NAME
    else:
        archive_contents = ArchiveContents(
            "", Progress(), _read_checksums(root), _read_sources(root)
        )
        timestamp_path = root
    return SubmittedWork(
        display_path, archive_contents, time.localtime(timestamp_path.stat().st_mtime)[:6]
    )


def _read_checksums(root: Path) -> dict[str, str]:
    path = workspace_sync.get_checksums_path(Workspace(root))
    if not path.is_file():
        return {}
    return workspace_sync.parse_file_checksums(_read_submitted_file(root, path))


def _read_sources(root: Path) -> dict[str, bytes]:
    files = {}
    byte_count = 0
    for path in sorted((root / "exercises").glob("*/**/*.py")):
        relative_path = path.relative_to(root)
        if path.is_file() and not any(part.startswith(".") for part in relative_path.parts):
            content = _read_submitted_file(root, path)
            files[relative_path.as_posix()] = content
            byte_count += len(content)
            _check_source_size(byte_count)
    return files


def _read_submitted_file(root: Path, path: Path) -> bytes:
    name = path.relative_to(root).as_posix()
    if not path.resolve().is_relative_to(root.resolve()):
        raise ValueError(f"{name} is a symbolic link to a file outside the course directory")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{name} exceeds {MAX_FILE_BYTES // 10**6} MB")
    return path.read_bytes()
