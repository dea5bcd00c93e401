"""Reading an export: as written, unzipped, or zipped again by another program."""

import json
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from mcp_kit.errors import FileAccessError, FileFormatError, KitError, UnsupportedVersionError
from mcp_kit.learner import progress_store
from mcp_kit.learner.export_files import GENERATED_NAMES, MANIFEST_NAME, escape_file_name
from mcp_kit.learner.progress_store import Progress

FORMAT = "mcp-kit-export"
VERSION = 1
MAX_ARCHIVE_BYTES = 200_000_000
MAX_FILE_COUNT = 10_000
_RELEASE_0_1_0_CHECKSUMS_PATH = Path(__file__).with_name("release_0_1_0_checksums.json")
_UTF8_FLAG = 0x800
_ENCRYPTED_FLAG = 0x1
_UNSAFE_SEGMENTS = frozenset({"", ".", ".."})
_DRIVE_LETTER_PATTERN = re.compile(r"[A-Za-z]:")


class ArchiveMetadata(BaseModel):
    """The content of an export's manifest. Release 0.1.0 wrote only the fields up to `ledger`.

    Attributes:
        format: The name of the file format.
        version: The version of the file format.
        name: The learner's name, or an empty string.
        progress: The content of `progress.json`.
        ledger: The checksum of each course file as the learner received it, by name.
        checksums: The CRC-32 of each exported file, by name.
        masked: The names of the files in which a credential was masked.
    """

    format: str = FORMAT
    version: int
    name: str
    progress: dict[str, Any]
    ledger: dict[str, str]
    checksums: dict[str, int] = {}
    masked: list[str] = []


@dataclass(frozen=True)
class ArchiveContents:
    """The content of an export. Every file name is a POSIX path relative to a workspace.

    Attributes:
        learner_name: The name that the learner entered, or an empty string.
        progress: The learner's progress.
        file_checksums: The checksum of each course file as the learner received it, by name.
        files: The content of each file, by name.
        masked_names: The files in which the export masked a credential.
        skipped_names: The entries that are hidden, or outside the manifest's directory.
    """

    learner_name: str
    progress: Progress
    file_checksums: dict[str, str]
    files: dict[str, bytes]
    masked_names: list[str] = field(default_factory=list)
    skipped_names: list[str] = field(default_factory=list)


class _Entry(NamedTuple):
    name: str
    byte_count: int
    read_content: Callable[[], bytes]


def read_archive(
    path: Path, path_prefix: str = "", archive: zipfile.ZipFile | None = None
) -> ArchiveContents:
    """Read and validate an export. Nothing is written.

    Args:
        path: A zip file, or the directory that it was unzipped into.
        path_prefix: Only files whose names start with this prefix are read.
        archive: The zip file at `path`, if the caller has already opened it. It stays open.

    Returns:
        The export's progress and files.

    Raises:
        FileAccessError: If `path` cannot be read.
        FileFormatError: If `path` is corrupt, unsafe, too large, or not exactly one export.
        UnsupportedVersionError: If a newer release wrote the export.
    """
    error_class: type[KitError] = FileFormatError
    try:
        if archive is not None:
            return _read_entries(_list_zip_file(archive), path_prefix)
        if path.is_dir():
            return _read_entries(_list_directory(path), path_prefix)
        with zipfile.ZipFile(path) as opened_archive:
            return _read_entries(_list_zip_file(opened_archive), path_prefix)
    except OSError as error:
        error_class = FileAccessError
        reason = error.strerror or str(error)
    except (ValidationError, json.JSONDecodeError):
        reason = f"its {MANIFEST_NAME} is corrupt"
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError):
        reason = "it is corrupt, or is not a zip file"
    except UnsupportedVersionError as error:
        error_class = UnsupportedVersionError
        reason = str(error).rstrip(".")
    except (ValueError, KitError) as error:
        reason = str(error).rstrip(".")
    raise error_class(f"Cannot use {path.name or path}: {reason}.")


def _list_directory(directory: Path) -> Iterable[_Entry]:
    for path in directory.rglob("*"):
        if path.is_file() and not path.is_symlink():
            yield _Entry(
                path.relative_to(directory).as_posix(), path.stat().st_size, path.read_bytes
            )


def _list_zip_file(archive: zipfile.ZipFile) -> Iterable[_Entry]:
    for zip_info in archive.infolist():
        if zip_info.flag_bits & _ENCRYPTED_FLAG:
            raise ValueError("it is encrypted. Zip it again without a password")
        # For these two methods, zipfile reads no more of an entry than the size that it declares.
        if zip_info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(
                f"it uses compression method {zip_info.compress_type}, "
                "and only Deflate is supported. Unzip it and use the directory"
            )
        name = _decode_name(zip_info).replace("\\", "/")  # Windows PowerShell 5 writes backslashes
        if not name.endswith("/"):
            yield _Entry(
                name.removeprefix("./"), zip_info.file_size, partial(archive.read, zip_info)
            )


def _decode_name(zip_info: zipfile.ZipInfo) -> str:
    """Return an entry's name. Info-ZIP and macOS write UTF-8 without setting the flag for it."""
    if zip_info.flag_bits & _UTF8_FLAG:
        return zip_info.filename
    if zip_info.orig_filename.isascii():
        return zip_info.orig_filename
    try:
        return zip_info.orig_filename.encode("cp437").decode("utf-8")
    except UnicodeError:
        return zip_info.filename


def _read_entries(all_entries: Iterable[_Entry], path_prefix: str) -> ArchiveContents:
    entries = _validate_entries(all_entries)
    manifest_entry = _find_manifest(entries)
    prefix = manifest_entry.name.removesuffix(MANIFEST_NAME)
    fields = json.loads(manifest_entry.read_content())
    version = fields.get("version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise UnsupportedVersionError(
            "it was created by a newer version of the kit. Update the kit"
        )
    metadata = ArchiveMetadata.model_validate(fields)
    files: dict[str, bytes] = {}
    skipped_names = []
    for entry in entries:
        name = entry.name.removeprefix(prefix)
        is_hidden = name.startswith(".") or "/." in name
        if is_hidden or not entry.name.startswith(prefix):
            skipped_names.append(entry.name)
        elif entry is not manifest_entry and name.startswith(path_prefix):
            if name in files:
                raise ValueError(f"it contains two files named {name!r}")
            files[name] = entry.read_content()
    files = _restore_names(files, metadata.checksums)
    progress = progress_store.parse_progress(json.dumps(metadata.progress).encode())
    file_checksums = metadata.ledger
    if not file_checksums and "checksums" not in fields:
        # Release 0.1.0 recorded no checksums in a checkout, such as Binder's.
        file_checksums = json.loads(_RELEASE_0_1_0_CHECKSUMS_PATH.read_bytes())
    return ArchiveContents(
        metadata.name, progress, file_checksums, files, metadata.masked, skipped_names
    )


def _validate_entries(all_entries: Iterable[_Entry]) -> list[_Entry]:
    """Validate each entry's size and path, and return those outside `GENERATED_NAMES`."""
    entries = []
    byte_count = 0
    for entry in all_entries:
        parts = entry.name.split("/")
        if not _UNSAFE_SEGMENTS.isdisjoint(parts) or _DRIVE_LETTER_PATTERN.fullmatch(parts[0]):
            raise ValueError(f"the path {entry.name!r} is not safe to unpack")
        is_resource_fork = parts[-1].startswith("._")  # macOS adds these
        if is_resource_fork or not GENERATED_NAMES.isdisjoint(parts):
            continue
        entries.append(entry)
        byte_count += entry.byte_count
        if len(entries) > MAX_FILE_COUNT + 1 or byte_count > MAX_ARCHIVE_BYTES:
            raise ValueError(
                f"it unpacks to more than {MAX_ARCHIVE_BYTES // 10**6} MB or "
                f"{MAX_FILE_COUNT:,} files"
            )
    return entries


def _find_manifest(entries: list[_Entry]) -> _Entry:
    manifests = [entry for entry in entries if entry.name.rpartition("/")[2] == MANIFEST_NAME]
    if not manifests:
        raise ValueError(f"it was not created by mcp-kit export, as it contains no {MANIFEST_NAME}")
    outermost_manifest = min(manifests, key=lambda entry: len(entry.name))
    prefix = outermost_manifest.name.removesuffix(MANIFEST_NAME)
    if not all(entry.name.startswith(prefix) for entry in manifests):
        raise ValueError(f"it contains {len(manifests)} exports. Unzip it and use one at a time")
    return outermost_manifest


def _restore_names(files: dict[str, bytes], checksums: dict[str, int]) -> dict[str, bytes]:
    """Restore non-ASCII names that another zip program has changed.

    macOS decomposes accents. Windows writes a legacy code page and does not record which, so
    such a file is identified by its checksum.
    """
    missing_names = [name for name in checksums if name not in files and not name.isascii()]
    restored_files: dict[str, bytes] = {}
    for name, content in files.items():
        restored_name = name
        if name not in checksums and not name.isascii():
            restored_name = unicodedata.normalize("NFC", name)
            checksum = zlib.crc32(content)
            matches = [
                missing_name
                for missing_name in missing_names
                if checksums[missing_name] == checksum
            ]
            if matches:
                restored_name = restored_name if restored_name in matches else matches[0]
                missing_names.remove(restored_name)
        # The manifest is as untrusted as the entries.
        if any(not part or part.startswith(".") for part in restored_name.split("/")):
            raise ValueError(f"the path {restored_name!r} is not safe to unpack")
        restored_name = escape_file_name(restored_name)
        while restored_name in restored_files:
            restored_name += "_"
        restored_files[restored_name] = content
    return restored_files
