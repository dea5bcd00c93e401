"""Windows job objects, which replace both process groups and the reaper.

A job contains a process and all its descendants, even those whose parent has exited. Windows kills
them when the job's handle closes, which it does when this process exits for any reason.
"""

import sys
import time

# mypy skips the rest of this module on other platforms.
# ruff: noqa: E402
assert sys.platform == "win32"

import psutil
import win32api
import win32con
import win32job

CREATION_FLAGS = win32con.CREATE_NO_WINDOW | win32con.CREATE_SUSPENDED
"""The process has its own hidden console, so it receives no interrupt from a cell. It starts
suspended, because a child that it created before `Job.add_process` would be outside the job."""
KILLED_EXIT_STATUS = 1
EXIT_TIMEOUT_SECONDS = 2
EXIT_POLL_INTERVAL_SECONDS = 0.002


class Job:
    """A job object whose processes are killed when it is closed or garbage collected."""

    def __init__(self) -> None:
        self._handle = win32job.CreateJobObject(None, "")
        information_class = win32job.JobObjectExtendedLimitInformation
        limits = win32job.QueryInformationJobObject(self._handle, information_class)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._handle, information_class, limits)

    def add_process(self, pid: int) -> None:
        """Assign a process to the job, and resume it.

        Args:
            pid: A process that was created with `CREATION_FLAGS`.

        Raises:
            OSError: Windows refused either operation.
        """
        try:
            access_rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            process_handle = win32api.OpenProcess(access_rights, False, pid)
            win32job.AssignProcessToJobObject(self._handle, process_handle)
            psutil.Process(pid).resume()
        except (win32api.error, psutil.Error) as error:
            raise OSError(0, f"the process could not be run in a job object: {error}") from None

    def kill_processes(self) -> None:
        """Kill every process and close the job. This waits, since a process locks its files."""
        win32job.TerminateJobObject(self._handle, KILLED_EXIT_STATUS)
        deadline = time.monotonic() + EXIT_TIMEOUT_SECONDS
        while self._count_processes() and time.monotonic() < deadline:
            time.sleep(EXIT_POLL_INTERVAL_SECONDS)
        self._handle.Close()

    def _count_processes(self) -> int:
        information_class = win32job.JobObjectBasicAccountingInformation
        accounting = win32job.QueryInformationJobObject(self._handle, information_class)
        return int(accounting["ActiveProcesses"])
