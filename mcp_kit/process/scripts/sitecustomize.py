"""Records each source file that an interpreter loads, with a checksum of its contents.

Python imports this file at startup when its directory is on `PYTHONPATH`, so it also works in an
interpreter that has no copy of the kit. Its imports are minimal, since a module loaded here would
take precedence over a file of the same name in the server's directory.
"""

from __future__ import annotations

import io
import os
import sys
import zlib
from importlib._bootstrap_external import cache_from_source  # importlib.util imports more
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import IO, Any

# pathlib and contextlib would each import a dozen modules.
# ruff: noqa: PTH100, PTH107, PTH116, PTH120, PTH123

LOG_PATH_VARIABLE = "MCP_KIT_IMPORT_LOG"
STANDARD_LIBRARY_PREFIX = os.path.dirname(os.__file__) + os.sep


def is_installed_file(path: str) -> bool:
    """Determine whether a source file is installed, and therefore not tracked.

    Args:
        path: The absolute path of the file.

    Returns:
        True for a file of the standard library or of a non-editable install.
    """
    return (
        path.startswith(STANDARD_LIBRARY_PREFIX)
        or f"{os.sep}site-packages{os.sep}" in path
        or f"{os.sep}dist-packages{os.sep}" in path
    )


def compute_checksum(path: str) -> int | None:
    """Compute the CRC-32 of a file's contents.

    Args:
        path: The path of the file.

    Returns:
        The checksum, or None if the file cannot be read.
    """
    try:
        with open(path, "rb", buffering=0) as file:
            return zlib.crc32(file.read())
    except OSError:
        return None


def remove_outdated_bytecode(path: str) -> None:
    """Delete the cached bytecode of the source file at `path` unless it is newer than the source.

    Python validates bytecode by size and by whole seconds, so it can miss a same-second edit.

    Args:
        path: The path of the source file.
    """
    bytecode_path = cache_from_source(path)
    try:
        if os.stat(bytecode_path).st_mtime_ns <= os.stat(path).st_mtime_ns:
            os.remove(bytecode_path)
    except OSError:
        pass


def install_import_hook(record_source: Callable[[str], None]) -> None:
    """Report each source file, other than an installed one, just before it is loaded.

    Args:
        record_source: Called with the absolute path of the file.
    """
    path_stats = SourceFileLoader.path_stats
    open_code = io.open_code

    # Every import of a source file calls path_stats, with or without cached bytecode. It returns
    # before the module is compiled, so the hook adds no frame to a traceback.
    def record_module(loader: SourceFileLoader, path: str) -> Mapping[str, Any]:
        absolute_path = os.path.abspath(path)
        if not is_installed_file(absolute_path):
            remove_outdated_bytecode(absolute_path)
            record_source(absolute_path)
        return path_stats(loader, path)

    def record_script(path: str) -> IO[bytes]:  # runpy.run_path uses no loader
        absolute_path = os.path.abspath(path)
        if not is_installed_file(absolute_path):
            record_source(absolute_path)
        return open_code(path)

    SourceFileLoader.path_stats = record_module  # type: ignore[method-assign,assignment]
    io.open_code = record_script


def start_import_log(log_path: str, script_path: str) -> None:
    """Append a record for the main script, and for each later import, to an existing file.

    A record is the checksum as eight hexadecimal digits, the path, and a NUL byte.

    Args:
        log_path: The file that `process/import_log.py` reads. If it is missing, nothing is logged.
        script_path: The main script. A value that is not a file, such as "-m", is not recorded.
    """
    try:
        descriptor = os.open(log_path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
    except OSError:
        return

    def append_record(path: str) -> None:
        checksum = compute_checksum(path)
        if checksum is not None:
            os.write(descriptor, b"%08x%s\0" % (checksum, os.fsencode(path)))

    append_record(os.path.abspath(script_path))
    install_import_hook(append_record)


def restore_environment() -> None:
    """Undo the `PYTHONPATH` entry that loaded this file, and import the module that it shadows."""
    directory = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != directory]
    entries = os.environ.pop("PYTHONPATH").split(os.pathsep)
    original_entries = [entry for entry in entries if entry != directory]
    if original_entries:
        os.environ["PYTHONPATH"] = os.pathsep.join(original_entries)
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ModuleNotFoundError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)


if __name__ == "sitecustomize":
    start_import_log(os.environ.pop(LOG_PATH_VARIABLE), sys.argv[0])
    restore_environment()
    if sys.platform == "win32":  # The kit decodes stderr as UTF-8, and not with the code page.
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
