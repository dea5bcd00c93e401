"""Reads the list of source files that a server process has loaded.

`scripts/sitecustomize.py` writes it, inside that process.
"""

import contextlib
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcp_kit.process.scripts import sitecustomize

CHECKSUM_DIGIT_COUNT = 8
_PYTHON_COMMAND_PATTERN = re.compile(
    r"((python|pypy)[\d.]*[wt]?|py|uvx?)(\.exe)?|.+\.py", re.IGNORECASE
)


class ImportLog:
    """A temporary file of records, which stay readable after `close`.

    Attributes:
        path: The path of the file.
    """

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="mcp-kit-imports-")
        self._descriptor = descriptor
        self._finalizer = weakref.finalize(self, _delete_file, descriptor, self.path)
        self._buffer = bytearray()
        self._lock = threading.Lock()

    def read_checksums(self, offset: int) -> tuple[dict[str, int], int]:
        """Parse the complete records from byte `offset` on.

        Args:
            offset: 0, or the offset that the previous call returned.

        Returns:
            The checksum of each source file by its path, and the offset of the next record.
        """
        with self._lock:
            self._read_available_data()
            *records, incomplete_record = bytes(self._buffer[offset:]).split(b"\0")
            next_offset = len(self._buffer) - len(incomplete_record)
        checksums = {}
        for record in records:
            path = os.fsdecode(record[CHECKSUM_DIGIT_COUNT:])
            checksums[path] = int(record[:CHECKSUM_DIGIT_COUNT], 16)
        return checksums, next_offset

    def get_environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Add the variables that make a Python command write to this log.

        Args:
            env: The command's environment, which is not modified.

        Returns:
            The extended environment.
        """
        python_path = [str(Path(sitecustomize.__file__).parent)]
        if env.get("PYTHONPATH"):
            python_path.append(env["PYTHONPATH"])
        return {
            **env,
            "PYTHONPATH": os.pathsep.join(python_path),
            sitecustomize.LOG_PATH_VARIABLE: self.path,
        }

    def close(self) -> None:
        """Read the remaining records and delete the file."""
        with self._lock:
            self._read_available_data()
            self._finalizer()

    def _read_available_data(self) -> None:
        while self._finalizer.alive:
            chunk = os.read(self._descriptor, 8192)
            if not chunk:
                return
            self._buffer += chunk


def is_python_command(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> bool:
    """Determine whether a command runs Python.

    Args:
        argv: The command and its arguments.
        env: Its environment, whose `PATH` locates the command.
        cwd: Its working directory, which locates a command given as a relative path.

    Returns:
        True for an interpreter, uv, a .py file or a console script.
    """
    if any(_PYTHON_COMMAND_PATTERN.fullmatch(Path(argument).name) for argument in argv):
        return True
    has_directory = Path(argv[0]).name != argv[0]
    executable = shutil.which(cwd / argv[0] if has_directory else argv[0], path=env.get("PATH"))
    if not executable or not os.access(executable, os.R_OK):
        return False
    if Path(executable).parent.name == "Scripts":  # A console script on Windows is a binary.
        return True
    with Path(executable).open("rb") as file:
        header = file.read(512)
    return header.startswith(b"#!") and b"python" in header


def _delete_file(descriptor: int, path: str) -> None:
    os.close(descriptor)
    with contextlib.suppress(OSError):  # The launcher unlinks it, and Windows may still lock it.
        Path(path).unlink()
