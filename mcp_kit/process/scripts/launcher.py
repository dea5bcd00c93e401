"""Imports the SDK, reads one job from stdin, and runs the job's script as `python FILE` would.

Usage: `launcher.py [--warm | --fork-server] [MODULE ...]`, where each MODULE is preloaded.

A `--warm` process starts before its job exists, which saves half a second of imports. A
`--fork-server` process runs no job itself: each of its forks is a warm process.
"""

import contextlib
import gc
import importlib
import io
import json
import logging
import os
import runpy
import select
import sys
import time
import traceback
import types
from collections.abc import Awaitable, Callable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

# ruff: noqa: E402
gc.disable()  # An import frees almost nothing, so a collection would only scan.

import anyio
from mcp import Client
from mcp.server import MCPServer

STDIN_DESCRIPTOR = 0
JOB_HEADER_BYTES = 10
JOB_WAIT_SECONDS = 0.005
MIN_CACHED_SOURCE_AGE_SECONDS = 2

# These are loaded by path, because `mcp_kit` need not be on this interpreter's `sys.path`.
SCRIPTS_DIRECTORY = Path(__file__).parent
IMPORT_HOOKS = runpy.run_path(str(SCRIPTS_DIRECTORY / "sitecustomize.py"))
SDK_INTERNALS = runpy.run_path(str(SCRIPTS_DIRECTORY.parents[1] / "sdk_internals.py"))


def configure_basic_logging(level: str) -> None:
    """Configure logging as the SDK does without `rich`, so that the format is always the same.

    Args:
        level: The server's `log_level`.
    """
    logging.basicConfig(level=level, format="%(message).4096s")


def handle_system_exit(call_tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Make `sys.exit()` in a tool terminate the process.

    Otherwise the SDK neither responds nor exits, because it is still reading stdin.

    Args:
        call_tool: `MCPServer.call_tool`.

    Returns:
        The replacement for `call_tool`.
    """

    async def call_tool_or_exit(*args: Any, **kwargs: Any) -> Any:
        try:
            return await call_tool(*args, **kwargs)
        except SystemExit:
            traceback.print_exc()
            os._exit(1)

    return call_tool_or_exit


def skip_recent_sources(write_bytecode: Callable[..., None]) -> Callable[..., None]:
    """Prevent the caching of bytecode for a source file that was just modified.

    Python validates bytecode by size and by whole seconds, so it can miss a same-second edit.

    Args:
        write_bytecode: `SourceFileLoader.set_data`.

    Returns:
        The replacement for `write_bytecode`.
    """

    def write_bytecode_unless_recent(loader: SourceFileLoader, *args: Any, **kwargs: Any) -> None:
        source_age_seconds = time.time() - Path(loader.path).stat().st_mtime
        if source_age_seconds > MIN_CACHED_SOURCE_AGE_SECONDS:
            write_bytecode(loader, *args, **kwargs)

    return write_bytecode_unless_recent


async def warm_up_sdk() -> None:
    """Send sample requests, so that pydantic builds the validators that it builds lazily."""
    server: MCPServer[None] = MCPServer(log_level=None)

    # A synchronous tool would start a worker thread, which must not exist at a fork.
    @server.tool()
    async def echo_value(value: float) -> float:
        return value

    for mode in ("auto", "legacy"):
        async with Client(server, mode=mode, validate_tool_results=False) as client:
            await client.list_tools()
            await client.call_tool("echo_value", {"value": 1})


def read_job() -> bytes:
    """Read a job from stdin without buffering, because the subsequent bytes are for the server.

    Returns:
        The JSON that follows the decimal length header, or b"" if stdin is closed first.
    """
    job_size_bytes = int(os.read(STDIN_DESCRIPTOR, JOB_HEADER_BYTES) or 0)
    job = b""
    while len(job) < job_size_bytes:
        chunk = os.read(STDIN_DESCRIPTOR, job_size_bytes - len(job))
        if not chunk:
            break
        job += chunk
    return job


def run_script(argv: list[str], env: dict[str, str], cwd: str, import_log_path: str) -> None:
    """Run a script as `__main__`.

    Args:
        argv: The script's path and its arguments.
        env: The variables to add to the environment.
        cwd: The working directory.
        import_log_path: An existing file in which to record each source file that is loaded.

    Raises:
        SystemExit: The script raised an exception. Its traceback omits the launcher's frames.
    """
    os.environ.update(env)
    os.chdir(cwd)
    script_path = str(Path(argv[0]).absolute())
    sys.argv = argv
    sys.path.insert(0, str(Path(script_path).resolve().parent))
    IMPORT_HOOKS["start_import_log"](import_log_path, script_path)
    # Both processes have the log open. Unlinking it now leaves no file if either is killed.
    with contextlib.suppress(OSError):
        Path(import_log_path).unlink()
    main_module = types.ModuleType("__main__")
    main_module.__file__ = script_path
    sys.modules["__main__"] = main_module
    try:
        source = Path(script_path).read_bytes()
        code = SourceFileLoader("__main__", script_path).source_to_code(source, script_path)
        exec(code, main_module.__dict__)
    except Exception as error:
        script_traceback = error.__traceback__
        while script_traceback and script_traceback.tb_frame.f_code.co_filename != script_path:
            script_traceback = script_traceback.tb_next
        traceback.print_exception(type(error), error, script_traceback)
        sys.exit(1)


if __name__ == "__main__":
    SDK_INTERNALS["set_logging_configurator"](configure_basic_logging)
    SDK_INTERNALS["wrap_call_tool"](handle_system_exit)
    SourceFileLoader.set_data = skip_recent_sources(SourceFileLoader.set_data)  # type: ignore[method-assign]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if sys.argv[1:]:
        for module_name in sys.argv[2:]:
            importlib.import_module(module_name)
        anyio.run(warm_up_sdk)
    if "--fork-server" in sys.argv:
        gc.collect()  # Without one collection, the exit of each fork takes about 25% longer.
    gc.freeze()
    gc.enable()
    if "--fork-server" in sys.argv:
        # This call returns only in a forked process.
        runpy.run_path(str(SCRIPTS_DIRECTORY / "fork_server_main.py"), run_name="fork_server")
        readable_descriptors, _, _ = select.select([STDIN_DESCRIPTOR], [], [], JOB_WAIT_SECONDS)
        if not readable_descriptors:
            # While there is no job, trigger the copy-on-write faults that a server would cause.
            anyio.run(warm_up_sdk)
    # No import occurs between this call and the script, so the job need not wait for it.
    importlib.invalidate_caches()
    job_json = read_job()
    if job_json:
        run_script(**json.loads(os.fsdecode(job_json)))
