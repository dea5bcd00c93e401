"""Starts and stops child processes, none of which may outlive this process."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Protocol

from mcp_kit import limits
from mcp_kit.errors import close_on_error
from mcp_kit.process.import_log import ImportLog
from mcp_kit.process.reaper_client import register_process, unregister_process
from mcp_kit.process.scripts.reaper import kill_process_group

if sys.platform == "win32":
    from mcp_kit.process import windows_jobs

TERMINATION_TIMEOUT_SECONDS = 0.5


class Process(Protocol):
    """The part of `subprocess.Popen` that the kit uses.

    The process has its own process group, so interrupting a cell does not interrupt it.
    """

    stdin: IO[bytes] | None
    stdout: IO[bytes] | None

    def poll(self) -> int | None:
        """Return the exit status, or None if the process is running."""

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the process to exit.

        Args:
            timeout: The maximum wait in seconds, or None for no limit.

        Returns:
            The exit status.

        Raises:
            subprocess.TimeoutExpired: The process is still running after `timeout`.
        """

    def terminate(self) -> None:
        """Send SIGTERM to the process group."""

    def kill(self) -> None:
        """Send SIGKILL to the process group, and wait for the process to exit."""


class SpawnedProcess(subprocess.Popen[bytes]):
    """A `Process` that is started from a command line.

    It is registered with the reaper, or on Windows it runs in a job object.

    Args:
        argv: The executable and its arguments.
        env: The complete environment.
        cwd: The working directory.
        stderr_file: The file that receives stderr, or a `subprocess` constant.
        stdin: A file descriptor, or a `subprocess` constant.
        stdout: A file descriptor, or a `subprocess` constant.

    Raises:
        OSError: The executable cannot be started.
    """

    def __init__(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: Path,
        stderr_file: IO[bytes] | int,
        stdin: int = subprocess.PIPE,
        stdout: int = subprocess.PIPE,
    ) -> None:
        creation_flags = 0
        if sys.platform == "win32":
            creation_flags = windows_jobs.CREATION_FLAGS
            self._job = windows_jobs.Job()
            argv = [_find_windows_executable(argv[0], env, cwd), *argv[1:]]
        super().__init__(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr_file,
            env=env,
            cwd=cwd,
            start_new_session=True,
            creationflags=creation_flags,
        )
        self._is_killed = False
        if sys.platform == "win32":
            # A suspended process would never exit.
            with close_on_error(super().terminate):
                self._job.add_process(self.pid)
        else:
            with close_on_error(self.kill):
                register_process(self.pid)

    def terminate(self) -> None:
        """Send SIGTERM to the process group. Windows has no such signal, so this calls `kill`."""
        if sys.platform == "win32":
            self.kill()
        else:
            os.killpg(self.pid, signal.SIGTERM)

    def kill(self) -> None:
        """Kill the process and its descendants, and wait for it to exit."""
        if self._is_killed:
            return
        self._is_killed = True
        if sys.platform == "win32":
            self._job.kill_processes()
            self.wait()
        else:
            kill_process_group(self.pid)
            self.wait()
            unregister_process(self.pid)


def _find_windows_executable(program: str, env: Mapping[str, str], cwd: Path) -> str:
    """Resolve `program` as POSIX would. Windows ignores `env` and `cwd`, and adds only ".exe"."""
    if Path(program).name != program:
        program = str(cwd / program)
    return shutil.which(program, path=env.get("PATH")) or program


class ManagedProcess:
    """A process and the temporary file that receives its stderr.

    Reading that file before each line of stdout orders the two streams deterministically, which
    two pipes would not.

    Args:
        start_process: Starts the process, given the file for its stderr.

    Attributes:
        process: The running process.
        import_log: The source files that it has loaded, if it runs Python.
    """

    def __init__(self, start_process: Callable[[IO[bytes]], Process]) -> None:
        self._log_directory = tempfile.TemporaryDirectory(
            prefix="mcp-kit-", ignore_cleanup_errors=True
        )
        log_path = Path(self._log_directory.name) / "stderr"
        with log_path.open("ab") as stderr_file, close_on_error(self._log_directory.cleanup):
            self.process = start_process(stderr_file)
        self._log_file = log_path.open("r+b", buffering=0)
        if sys.platform != "win32":  # Unlink the open file now, so that SIGKILL cannot leak it.
            self._log_directory.cleanup()
        self._log_byte_count = 0
        self.import_log: ImportLog | None = None

    def read_log(self) -> bytes:
        """Read stderr, up to a total of `limits.MAX_STDERR_BYTES`.

        Returns:
            The bytes that the process has written since the previous call.
        """
        if self._log_byte_count > limits.MAX_STDERR_BYTES:
            self._log_file.truncate(0)
            return b""
        log_chunk = self._log_file.read(limits.MAX_STDERR_BYTES + 1 - self._log_byte_count) or b""
        self._log_byte_count += len(log_chunk)
        if self._log_byte_count > limits.MAX_STDERR_BYTES:
            max_megabytes = limits.MAX_STDERR_BYTES // limits.MEGABYTE
            notice = f"\n[The log is too long. Output after {max_megabytes} MB is discarded.]\n"
            log_chunk += notice.encode()
        return log_chunk

    def stop_process(self, grace_period_seconds: float) -> None:
        """Wait for the process to exit, then terminate its process group.

        Args:
            grace_period_seconds: Time to wait before SIGTERM. SIGKILL follows after
                `TERMINATION_TIMEOUT_SECONDS`. A value of 0 sends SIGKILL immediately.
        """
        try:
            self.process.wait(grace_period_seconds)
        except subprocess.TimeoutExpired:
            if grace_period_seconds:
                with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                    self.process.terminate()
                    self.process.wait(TERMINATION_TIMEOUT_SECONDS)
        self.process.kill()

    def discard_process(self) -> None:
        """Kill a process that was never used, and close its pipes and logs."""
        self.process.kill()
        for pipe in (self.process.stdin, self.process.stdout):
            if pipe:
                pipe.close()
        self.close_logs()

    def close_logs(self) -> None:
        """Close and delete the stderr file and the import log."""
        self._log_file.close()
        self._log_directory.cleanup()
        if self.import_log:
            self.import_log.close()
