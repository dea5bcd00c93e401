"""Starts and stops the llama.cpp server process of a local model."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from mcp_kit.errors import ModelError, close_on_error
from mcp_kit.host.models.local import release, server_main
from mcp_kit.host.models.local.model_files import verify_model_file
from mcp_kit.host.models.local.resources import format_megabytes, get_available_memory
from mcp_kit.limits import MEGABYTE
from mcp_kit.process.processes import ManagedProcess, SpawnedProcess
from mcp_kit.protocol.masking import register_secret
from mcp_kit.text import abbreviate_prose

SERVER_COMMAND = (sys.executable, "-P", server_main.__file__)
PROMPT_CACHE_MEBIBYTES = 128
BASE_MEMORY_BYTES = 70_000_000
CONTEXT_BYTES_PER_TOKEN = 28_672
"""The key-value cache of the default model. A larger model needs more."""
MAX_LOG_LENGTH = 400
EXIT_TIMEOUT_SECONDS = 2
SIGKILL = 9
WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
DEFAULT_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}
"""Makes an OpenMP thread sleep at a barrier. Spinning is several times slower under CPU contention.

The `poll` parameter of llama.cpp has no effect in an OpenMP build.
"""


@dataclass(frozen=True)
class ServerSettings:
    """The settings of a server. Models with equal settings share one server."""

    model_path: Path
    context_size: int
    thread_count: int


class ModelServer:
    """A llama.cpp server on a loopback port. It exits when this process does.

    Args:
        settings: The model and its limits.

    Attributes:
        base_url: The URL of its OpenAI-compatible API.
        api_key: The random key that it requires.

    Raises:
        FileFormatError: The model file is corrupt.
        ModelError: Memory is insufficient, or llama.cpp cannot load the model.
    """

    def __init__(self, settings: ServerSettings) -> None:
        _require_memory(settings)
        verify_model_file(settings.model_path)
        self._settings = settings
        self._log = ""
        self._is_stopped = False
        self.api_key = secrets.token_urlsafe(24)
        register_secret(self.api_key)
        root_directory = Path(settings.model_path.anchor)
        environment = {**DEFAULT_ENVIRONMENT, **os.environ}
        self._managed_process = ManagedProcess(
            lambda log_file: SpawnedProcess(SERVER_COMMAND, environment, root_directory, log_file)
        )
        with close_on_error(self.stop_process):
            self.base_url = f"{self._load_model()}/v1"

    @property
    def is_running(self) -> bool:
        """Whether the process is running."""
        return self._managed_process.process.poll() is None

    def wait_for_exit(self) -> bool:
        """Return whether the process has exited. Its sockets close shortly before it does."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._managed_process.process.wait(EXIT_TIMEOUT_SECONDS)
        return not self.is_running

    def stop_process(self) -> None:
        """Kill the process, which frees its memory."""
        if not self._is_stopped:
            self._is_stopped = True
            with contextlib.suppress(OSError):  # The process exited before it read its settings.
                self._managed_process.discard_process()

    def describe_exit(self) -> str:
        """Explain why the process is not running.

        Returns:
            The cause and the fix.
        """
        if self._is_stopped:
            return "The local model was closed. Create `kit.LocalModel()` again."
        exit_status = self._managed_process.process.wait()
        if exit_status == -SIGKILL:
            return (
                "The local model's process was killed, usually because of insufficient memory. "
                "Shut down other kernels, and create `kit.LocalModel()` again."
            )
        if exit_status in (-signal.SIGILL, WINDOWS_ILLEGAL_INSTRUCTION):
            return (
                "This CPU lacks an instruction that the llama.cpp runtime needs. "
                "Run a model in Ollama, and use `kit.OpenAIModel`."
            )
        self._log += self._managed_process.read_log().decode(errors="replace")
        return (
            f"llama.cpp could not run {self._settings.model_path} (exit status {exit_status}). "
            "The file may be incomplete, or too large for the available memory. "
            f"Detail: {abbreviate_prose(self._log, MAX_LOG_LENGTH) or 'none'}"
        )

    def _load_model(self) -> str:
        """Send the settings, and wait for the URL that the process prints when it is ready."""
        process = self._managed_process.process
        assert process.stdin and process.stdout
        is_default_model = self._settings.model_path.name == release.MODEL_FILE_NAME
        request = {
            "model_path": str(self._settings.model_path),
            "model_name": self._settings.model_path.stem,
            "context_size": self._settings.context_size,
            "thread_count": self._settings.thread_count,
            "prompt_cache_mebibytes": PROMPT_CACHE_MEBIBYTES,
            "stop_sequences": release.STOP_SEQUENCES if is_default_model else (),
            "api_key": self.api_key,
        }
        with contextlib.suppress(OSError):  # The process has exited. Its log has the cause.
            process.stdin.write(f"{json.dumps(request)}\n".encode())
            process.stdin.flush()
        for line in process.stdout:
            if line.startswith(b"http://"):
                return line.decode().strip()
        raise ModelError(self.describe_exit())


_servers: dict[ServerSettings, ModelServer] = {}
_servers_lock = threading.Lock()


def acquire_server(settings: ServerSettings) -> ModelServer:
    """Return the running server for `settings`, or start it. A rerun cell reuses the server.

    Args:
        settings: The model and its limits.

    Returns:
        The server.

    Raises:
        FileFormatError: The model file is corrupt.
        ModelError: Memory is insufficient, or llama.cpp cannot load the model.
    """
    with _servers_lock:
        server = _servers.get(settings)
        if server and server.is_running:
            return server
        if server:
            server.stop_process()
        _servers[settings] = ModelServer(settings)
        return _servers[settings]


def _require_memory(settings: ServerSettings) -> None:
    context_bytes = settings.context_size * CONTEXT_BYTES_PER_TOKEN
    overhead_bytes = BASE_MEMORY_BYTES + PROMPT_CACHE_MEBIBYTES * MEGABYTE
    required_bytes = settings.model_path.stat().st_size + context_bytes + overhead_bytes
    available_bytes = get_available_memory()
    if available_bytes < required_bytes:
        raise ModelError(
            f"{settings.model_path.name} needs about {format_megabytes(required_bytes)} of memory "
            f"with context_size={settings.context_size}, and {format_megabytes(available_bytes)} "
            "is available. Shut down other kernels and programs, or pass a smaller context_size."
        )
