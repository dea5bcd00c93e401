"""Launches a server, in a warm process when that does not change the server's behavior."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mcp_kit.errors import ServerError
from mcp_kit.process.command import Command
from mcp_kit.process.default_environment import get_default_environment
from mcp_kit.process.import_log import ImportLog, is_python_command
from mcp_kit.process.processes import ManagedProcess, SpawnedProcess
from mcp_kit.process.warm_pool import LAUNCHER_COMMAND, WarmProcessPool

# Python and the SDK read these variables at startup, so a warm process cannot apply them.
STARTUP_VARIABLE_PREFIXES = (
    "PYTHON",
    "PYDANTIC",
    "OTEL",
    "LANG",
    "LC_",
    "LD_",
    "DYLD_",
    "TZ",
    "HOME",
    "TMP",
    "SSL",
)
REFILL_DELAY_SECONDS = 0.15
"""The delay prevents the next warm process from competing with the new server for the CPU."""

Scheduler = Callable[[float, Callable[[], None]], None]
"""Takes a delay in seconds and a function, and calls the function in the background."""

server_process_pool = WarmProcessPool()
"""The pool for servers."""
grader_process_pool = WarmProcessPool()
"""The pool for the grader's harness, which preloads many modules in addition to the SDK."""


def launch_process(command: Command, schedule_call: Scheduler) -> ManagedProcess:
    """Start the process of a stdio server.

    Args:
        command: The command to run.
        schedule_call: Schedules the replacement of the warm process, if this launch uses it.

    Returns:
        The running process.

    Raises:
        ServerError: The working directory, the script or the executable does not exist, or the
            operating system cannot start the process.
    """
    script = command.script
    if not command.cwd.is_dir():
        raise ServerError(f"Cannot start {command.name}: cwd={command.cwd} is not a directory.")
    if script and not script.is_file():
        raise ServerError(f"There is no file {script.name} in {script.parent}.")
    try:
        return _start_process(command, schedule_call)
    except FileNotFoundError:
        raise ServerError(
            f"Cannot start the server: there is no program {command.argv[0]!r} on the PATH."
        ) from None
    except (OSError, ValueError) as error:
        raise ServerError(f"Cannot start {command.name}: {error}.") from None


def find_shadowing_modules(directory: Path) -> list[str]:
    """Find the modules in `directory` that shadow a standard or already imported module.

    Args:
        directory: The directory of a script, which Python puts first on `sys.path`.

    Returns:
        The sorted names of those files and packages.
    """
    shadowing_names = []
    for entry in os.listdir(directory):  # noqa: PTH208  (10 times faster in a large directory)
        module_name = entry.removesuffix(".py")
        if module_name in sys.stdlib_module_names or module_name in sys.modules:
            origin = Path(getattr(sys.modules.get(module_name), "__file__", None) or "/")
            is_importable = entry != module_name or (directory / entry / "__init__.py").exists()
            if is_importable and directory / entry not in (origin, origin.parent):
                shadowing_names.append(entry)
    return sorted(shadowing_names)


def _start_process(command: Command, schedule_call: Scheduler) -> ManagedProcess:
    env = {**get_default_environment(), **command.env}
    import_log = ImportLog() if is_python_command(command.argv, env, command.cwd) else None
    for listener in list(command.launch_listeners):
        command.launch_listeners.discard(listener)
        listener.record_launch(command, import_log)
    if not import_log:
        return _spawn_process(command.argv, env, command.cwd)
    script = command.script
    if script and not find_shadowing_modules(script.parent):
        return _start_with_launcher(command, env, import_log, schedule_call)
    argv = [sys.executable, "-u", *command.argv[1:]] if script else command.argv
    child = _spawn_process(argv, import_log.get_environment(env), command.cwd)
    child.import_log = import_log
    return child


def _start_with_launcher(
    command: Command, env: Mapping[str, str], import_log: ImportLog, schedule_call: Scheduler
) -> ManagedProcess:
    """Run the script in `scripts/launcher.py`, which is the warm process if one can be used."""
    pool = grader_process_pool if command.preload else server_process_pool
    warm_process = None
    if not any(name.upper().startswith(STARTUP_VARIABLE_PREFIXES) for name in command.env):
        warm_process = pool.acquire_process(command.preload)
        if not warm_process and command.preload:
            pool = server_process_pool  # Its process has at least imported the SDK.
            warm_process = pool.acquire_process(())
    child = warm_process or _spawn_process(LAUNCHER_COMMAND, env, command.cwd)
    child.import_log = import_log
    _send_job(child, command, import_log)
    if warm_process:
        schedule_call(REFILL_DELAY_SECONDS, pool.replace_process)
    return child


def _spawn_process(argv: Sequence[str], env: Mapping[str, str], cwd: Path) -> ManagedProcess:
    return ManagedProcess(lambda stderr_file: SpawnedProcess(argv, env, cwd, stderr_file))


def _send_job(child: ManagedProcess, command: Command, import_log: ImportLog) -> None:
    """Write the launcher's job to its stdin: a length of 10 digits, then a JSON object."""
    job_json = json.dumps(
        {
            "argv": command.argv[1:],
            "env": command.env,
            "cwd": str(command.cwd),
            "import_log_path": import_log.path,
        },
        ensure_ascii=False,
    )
    # Paths are sent as bytes, because `command.env` can change the launcher's locale.
    job = os.fsencode(job_json)
    assert child.process.stdin
    with contextlib.suppress(OSError):  # The launcher has exited. Its log has the cause.
        child.process.stdin.write(f"{len(job):010}".encode() + job)
        child.process.stdin.flush()
