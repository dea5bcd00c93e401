"""`mcp-kit record`: a stdio proxy that records the traffic between a host and its server."""

import contextlib
import io
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from mcp_kit import limits
from mcp_kit.errors import ServerError
from mcp_kit.process.pipe_threads import start_pipe_thread
from mcp_kit.process.processes import SpawnedProcess
from mcp_kit.process.python_targets import resolve_command_target
from mcp_kit.protocol.masking import find_named_secrets
from mcp_kit.tracing.recording_file import RecordingFile
from mcp_kit.wire.event_loop import INTERRUPT_CHECK_SECONDS

STDIN_DESCRIPTOR = 0
STDOUT_DESCRIPTOR = 1
STDERR_DESCRIPTOR = 2
MAX_CHUNK_BYTES = 65_536


def run_recording_proxy(command: Sequence[str], output_path: Path) -> int:
    """Run a stdio server on this process's standard streams, and forward every byte unchanged.

    Args:
        command: The server's executable, .py file, module or project, and its arguments.
        output_path: The path of the recording.

    Returns:
        The server's exit status.

    Raises:
        ServerError: The server cannot be started.
    """
    env = dict(os.environ)
    python_target = resolve_command_target(command, Path.cwd())
    if python_target:
        python_target.print_interpreter()
        command = python_target.argv
        env = python_target.extend_variables(env)
    secrets = find_named_secrets(os.environ, command)
    with contextlib.closing(RecordingFile(output_path, secrets)) as recording:
        return _run_server(command, env, recording)


def _start_server(
    command: Sequence[str], env: Mapping[str, str], recording: RecordingFile
) -> SpawnedProcess:
    try:
        return SpawnedProcess(command, env, Path(), subprocess.PIPE)
    except OSError as error:
        message = f"Cannot start {command[0]}: {error.strerror}."
        recording.add_line("exit", message.encode())
        raise ServerError(message) from None


def _run_server(command: Sequence[str], env: Mapping[str, str], recording: RecordingFile) -> int:
    server = _start_server(command, env, recording)
    assert server.stdin and server.stdout and server.stderr
    server_stdin = server.stdin

    def forward_signal(signal_number: int, frame: object) -> None:
        if sys.platform == "win32":  # Windows cannot send a signal to another console.
            server.kill()
        else:
            server.send_signal(signal_number)

    def forward_stdin() -> None:
        _forward_stream(STDIN_DESCRIPTOR, server_stdin.fileno(), "client", recording)
        server_stdin.close()

    signal.signal(signal.SIGINT, forward_signal)
    signal.signal(signal.SIGTERM, forward_signal)
    forward_stdout = partial(
        _forward_stream, server.stdout.fileno(), STDOUT_DESCRIPTOR, "server", recording
    )
    forward_stderr = partial(
        _forward_stream, server.stderr.fileno(), STDERR_DESCRIPTOR, "stderr", recording
    )
    start_pipe_thread("stdin", forward_stdin)
    stdout_thread = start_pipe_thread("stdout", forward_stdout)
    stderr_thread = start_pipe_thread("stderr", forward_stderr)
    exit_status = _wait_for_exit(server)
    server.kill()  # A remaining descendant would keep the pipes open.
    stdout_thread.join()
    stderr_thread.join()
    if exit_status:
        recording.add_line("exit", f"exit status {exit_status}".encode())
    return exit_status


def _wait_for_exit(server: SpawnedProcess) -> int:
    timeout_seconds = INTERRUPT_CHECK_SECONDS if sys.platform == "win32" else None
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return server.wait(timeout_seconds)


def _forward_stream(
    source_descriptor: int, destination_descriptor: int, channel: str, recording: RecordingFile
) -> None:
    """Record each line before forwarding it, so that a request always precedes its response."""
    buffer = bytearray()
    with contextlib.suppress(OSError):
        for chunk in iter(partial(os.read, source_descriptor, MAX_CHUNK_BYTES), b""):
            buffer += chunk
            if b"\n" in chunk or len(buffer) > limits.MAX_MESSAGE_BYTES:
                end_index = buffer.rfind(b"\n") + 1 or len(buffer)
                for line in io.BytesIO(buffer[:end_index]):
                    recording.add_line(channel, line.replace(os.linesep.encode(), b"\n"))
                del buffer[:end_index]
            _write_all_bytes(destination_descriptor, chunk)
    if buffer:
        recording.add_line(channel, bytes(buffer))


def _write_all_bytes(descriptor: int, content: bytes) -> None:
    with contextlib.suppress(OSError):  # The reader has exited. Windows reports that as EINVAL.
        while content:
            written_byte_count = os.write(descriptor, content)
            content = content[written_byte_count:]
