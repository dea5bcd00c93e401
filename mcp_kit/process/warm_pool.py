"""Starts an interpreter in advance, so that a launch does not wait for the SDK's imports."""

import atexit
import contextlib
import os
import site
import sys
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from mcp_kit.process import fork_server
from mcp_kit.process.default_environment import get_default_environment
from mcp_kit.process.processes import ManagedProcess, Process, SpawnedProcess

LAUNCHER_PATH = Path(__file__).parent / "scripts" / "launcher.py"
LAUNCHER_COMMAND = [sys.executable, "-u", "-P", str(LAUNCHER_PATH)]
SITE_DIRECTORIES = [Path(path) for path in (*site.getsitepackages(), site.getusersitepackages())]


@dataclass(frozen=True)
class _StartupState:
    """The inputs to a warm process's startup. A change to any of them invalidates the process."""

    preload: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    site_mtimes_ns: tuple[int, ...] = ()


class WarmProcessPool:
    """A pool of one interpreter that has imported the SDK and `preload`, but no user code.

    Each launch consumes the process. On Linux the fork server replaces it in milliseconds. On
    other platforms the replacement imports the SDK again.

    Attributes:
        enabled: Whether the pool starts processes.
    """

    def __init__(self) -> None:
        self.enabled = False
        self._lock = threading.RLock()
        self._process: ManagedProcess | None = None
        self._fork_server: fork_server.ForkServer | None = None
        self._is_fork_acquired = False
        self._exiting_fork_servers: list[fork_server.ForkServer] = []
        self._startup_state = _StartupState()
        atexit.register(self.shut_down)

    def fill_pool(self, preload: tuple[str, ...] = ()) -> None:
        """Start a warm process, if the pool is enabled and has no valid one.

        Args:
            preload: The modules to import in addition to the SDK.
        """
        with self._lock, contextlib.suppress(OSError):  # The next launch reports the error.
            self._discard_invalid_processes(preload)
            if self.enabled and not self._process:
                self._process = ManagedProcess(self._start_process)

    def prestart_process(self) -> None:
        """Start the process of the next launch, even if the pool is disabled.

        A command calls this before it imports the SDK, so that the two imports overlap.
        """
        with self._lock:
            was_enabled = self.enabled
            self.enabled = True
            self.fill_pool()
            self.enabled = was_enabled

    def replace_process(self) -> None:
        """Call `fill_pool` with the most recent `preload`."""
        with self._lock:
            self.fill_pool(self._startup_state.preload)

    def acquire_process(self, preload: tuple[str, ...]) -> ManagedProcess | None:
        """Remove the warm process from the pool, and enable the pool for later launches.

        Args:
            preload: The modules that the process must have imported.

        Returns:
            The process, or None if the pool was disabled or could not start one.
        """
        with self._lock:
            self.fill_pool(preload)
            warm_process = self._process
            self._process = None
            self._is_fork_acquired = self._fork_server is not None
        # Many programs launch only one server, so warm processes start with the second launch.
        self.enabled = True
        return warm_process

    def shut_down(self) -> None:
        """Disable the pool, and kill its warm process and its fork servers."""
        with self._lock:
            self.enabled = False
            self._discard_processes()
            while self._exiting_fork_servers:
                self._exiting_fork_servers.pop().close()

    def _start_process(self, stderr_file: IO[bytes]) -> Process:
        preload = self._startup_state.preload
        env = self._startup_state.env
        root_directory = Path(Path.cwd().anchor)
        if not fork_server.IS_FORK_SUPPORTED:
            argv = [*LAUNCHER_COMMAND, "--warm", *preload]
            return SpawnedProcess(argv, env, root_directory, stderr_file)
        if not self._fork_server:
            # The fork server shares the first process's log, so its startup errors are reported.
            argv = [*LAUNCHER_COMMAND, "--fork-server", *preload]
            self._fork_server = fork_server.ForkServer(argv, env, root_directory, stderr_file)
        return self._fork_server.fork_process(stderr_file)

    def _discard_invalid_processes(self, preload: tuple[str, ...]) -> None:
        startup_state = _StartupState(preload, get_default_environment(), _get_site_mtimes_ns())
        if startup_state != self._startup_state or self._has_exited_process():
            self._discard_processes()
        self._startup_state = startup_state
        for server in list(self._exiting_fork_servers):
            if server.process.poll() is not None:
                server.close()
                self._exiting_fork_servers.remove(server)

    def _has_exited_process(self) -> bool:
        owners = (self._process, self._fork_server)
        return any(owner.process.poll() is not None for owner in owners if owner)

    def _discard_processes(self) -> None:
        warm_process = self._process
        server = self._fork_server
        self._process = None
        self._fork_server = None
        if warm_process:
            warm_process.discard_process()
        if server and self._is_fork_acquired:
            # That fork may still be pending, and killing the server would fail its launch.
            server.close_request_socket()
            self._exiting_fork_servers.append(server)
        elif server:
            server.close()
        self._is_fork_acquired = False


def _get_site_mtimes_ns() -> tuple[int, ...]:
    """Return timestamps that change when a package is installed or removed."""
    return tuple(path.stat().st_mtime_ns for path in SITE_DIRECTORIES if os.access(path, os.F_OK))
