"""Kills the registered processes when its parent exits. `process/reaper_client.py` starts it.

A `+PID` line on stdin registers a process, and `-PID` unregisters it. Stdin closes when the parent
exits for any reason, including SIGKILL.
"""

import contextlib
import os
import signal
import sys


def kill_process_group(pid: int) -> None:
    """Kill a process and its descendants.

    Args:
        pid: The id of a process group leader.
    """
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def run_reaper() -> None:
    """Track registrations until stdin closes, then kill each registered process."""
    registered_pids: set[int] = set()
    for line in sys.stdin:
        pid = int(line[1:])
        if line.startswith("+"):
            registered_pids.add(pid)
        else:
            registered_pids.discard(pid)
    for pid in registered_pids:
        kill_process_group(pid)


if __name__ == "__main__":
    run_reaper()
