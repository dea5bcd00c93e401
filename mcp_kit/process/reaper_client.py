"""Registers child processes with `scripts/reaper.py`, which kills them when this process exits.

Windows needs no reaper: see `windows_jobs.py`.
"""

import contextlib
import subprocess
import sys
import threading
from pathlib import Path

from mcp_kit.process.scripts import reaper

_reaper_lock = threading.Lock()
_reaper_process: subprocess.Popen[bytes] | None = None


def register_process(pid: int) -> None:
    """Make the reaper kill a process and its descendants when this process exits.

    Args:
        pid: The id of a process group leader.
    """
    _send_line(f"+{pid}")


def unregister_process(pid: int) -> None:
    """Cancel a registration, because the id of an exited process can be reused.

    Args:
        pid: The id that was passed to `register_process`.
    """
    _send_line(f"-{pid}")


def _send_line(line: str) -> None:
    global _reaper_process
    with _reaper_lock:
        if _reaper_process is None or _reaper_process.poll() is not None:
            _reaper_process = _start_reaper()
        assert _reaper_process.stdin
        with contextlib.suppress(OSError):
            _reaper_process.stdin.write(f"{line}\n".encode())


def _start_reaper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", reaper.__file__],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=Path.cwd().anchor,
        start_new_session=True,  # A cell's interrupt must not signal the reaper.
    )
