"""Forks an interpreter that has imported the SDK, which is much faster than a new import.

`scripts/fork_server_main.py` is the other end of the sockets in this module.
"""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from mcp_kit.process.processes import SpawnedProcess

# Windows has no fork, and the system libraries of macOS are not fork-safe.
IS_FORK_SUPPORTED = sys.platform == "linux"
KILL_TIMEOUT_SECONDS = 0.5


class ForkServer:
    """A launcher process that runs no script, and forks once for each request.

    Args:
        argv: The launcher's command line.
        env: Its complete environment.
        cwd: Its working directory.
        stderr_file: The file that receives its stderr.
    """

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, stderr_file: IO[bytes]
    ) -> None:
        self._request_socket, child_socket = socket.socketpair()
        with child_socket:
            self.process = SpawnedProcess(
                argv, env, cwd, stderr_file, child_socket.fileno(), subprocess.DEVNULL
            )

    def fork_process(self, stderr_file: IO[bytes]) -> "ForkedProcess":
        """Request a fork. This does not block, even while the fork server is importing the SDK.

        Args:
            stderr_file: The file that receives the new process's stderr.

        Returns:
            The new process. If the fork server has exited, its exit status is 1.
        """
        child_stdin, stdin = os.pipe()
        stdout, child_stdout = os.pipe()
        control_socket, child_socket = socket.socketpair()
        descriptors = [child_stdin, child_stdout, stderr_file.fileno(), child_socket.fileno()]
        with child_socket, contextlib.suppress(OSError):
            socket.send_fds(self._request_socket, [b"."], descriptors)
        os.close(child_stdin)
        os.close(child_stdout)
        return ForkedProcess(stdin, stdout, control_socket)

    def close_request_socket(self) -> None:
        """Make the fork server exit after it has served the pending requests."""
        self._request_socket.close()

    def close(self) -> None:
        """Kill the fork server. The processes that it forked continue to run."""
        self._request_socket.close()
        self.process.kill()


class ForkedProcess:
    """A `Process` that the fork server created.

    It is not a child of this process. Its parent, a supervisor process, forwards signals to it
    and reports its exit status.

    Args:
        stdin: The file descriptor that writes to its stdin.
        stdout: The file descriptor that reads its stdout.
        control_socket: The connection to its supervisor.
    """

    def __init__(self, stdin: int, stdout: int, control_socket: socket.socket) -> None:
        self.stdin: IO[bytes] | None = os.fdopen(stdin, "wb")
        self.stdout: IO[bytes] | None = os.fdopen(stdout, "rb")
        self._control_socket = control_socket
        self._lock = threading.Lock()
        self._exit_status: int | None = None

    def poll(self) -> int | None:
        """Return the exit status, or None if the process is running."""
        with self._lock:
            if self._exit_status is None and self._wait_until_readable(0):
                self._exit_status = 1  # The default, for a supervisor that exits without a report.
                with self._control_socket, contextlib.suppress(OSError, ValueError):
                    self._exit_status = int(self._control_socket.recv(16))
            return self._exit_status

    def wait(self, timeout: float | None = None) -> int:
        """Wait for the process to exit.

        Args:
            timeout: The maximum wait in seconds, or None for no limit.

        Returns:
            The exit status.

        Raises:
            subprocess.TimeoutExpired: The process is still running after `timeout`.
        """
        with contextlib.suppress(ValueError):  # `poll` has read the status and closed the socket.
            self._wait_until_readable(timeout)
        exit_status = self.poll()
        if exit_status is None:
            raise subprocess.TimeoutExpired("server", timeout or 0)
        return exit_status

    def terminate(self) -> None:
        """Send SIGTERM to the process group."""
        self._send_signal(signal.SIGTERM)

    def kill(self) -> None:
        """Send SIGKILL to the process group, and wait for the process to exit."""
        self._send_signal(signal.SIGKILL)
        # If the fork is still pending, the supervisor delivers the signal right after it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(KILL_TIMEOUT_SECONDS)

    def _send_signal(self, signal_number: int) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._control_socket.send(bytes([signal_number]))

    def _wait_until_readable(self, timeout_seconds: float | None) -> bool:
        poller = select.poll()  # select() rejects a descriptor above 1023.
        poller.register(self._control_socket, select.POLLIN)
        return bool(poller.poll(None if timeout_seconds is None else timeout_seconds * 1000))
