"""Atomic file writes: after a crash, a file has either its old or its new content."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from mcp_kit.errors import FileAccessError, InvalidArgumentError


@contextmanager
def open_atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block exits without an exception.

    Args:
        path: The destination. Missing parent directories are created.

    Yields:
        The temporary file, open for binary writing.

    Raises:
        FileAccessError: If an `OSError` occurs, including one inside the block.
    """
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise FileAccessError(f"Could not write {path}: {error.strerror}.") from None


def write_file_atomically(path: Path, content: str | bytes) -> None:
    """Create or replace a file atomically.

    Args:
        path: The destination. Missing parent directories are created.
        content: The content. A string is encoded as UTF-8.

    Raises:
        FileAccessError: If the file cannot be written.
    """
    with open_atomic_file(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_new_files(directory: Path, contents_by_path: dict[str, bytes]) -> None:
    """Create several files. If any of them exists or cannot be written, none is written.

    Args:
        directory: The files' root, which is created if it is missing.
        contents_by_path: The content of each file, by its path relative to `directory`.

    Raises:
        InvalidArgumentError: If a file exists.
        FileAccessError: If a file cannot be written.
    """
    existing_paths = [path for path in contents_by_path if os.path.lexists(directory / path)]
    if existing_paths:
        raise InvalidArgumentError(
            f"{directory} already has {', '.join(sorted(existing_paths))}. No file was written. "
            "Specify a new directory."
        )
    with ExitStack() as rollback:
        for relative_path, content in contents_by_path.items():
            path = directory / relative_path
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    rollback.callback(path.unlink)
                    file.write(content)
            except OSError as error:
                raise FileAccessError(f"Could not write {path}: {error.strerror}.") from None
        rollback.pop_all()
