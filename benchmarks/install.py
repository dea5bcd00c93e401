"""The time from `python start.py` in a new clone, with no package cache, to an open lesson."""

import os
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import psutil
from jupyter_server.serverapp import list_running_servers

from benchmarks.timing import Row, format_speedup_row, measure_command_seconds

ROOT = Path(__file__).resolve().parents[1]
POLL_INTERVAL_SECONDS = 0.05


def measure_install(directory: Path) -> Row:
    """Compare `start.py` with pip. Both install the committed files from the package index.

    Args:
        directory: The directory in which the clones are created.

    Returns:
        The table row.
    """
    for name in ("uv", "pip"):
        subprocess.run(["git", "clone", "--quiet", ROOT, directory / name], check=True)
    start_seconds = _measure_start_seconds(directory / "uv")
    venv_directory = directory / "pip" / ".venv"
    pip_seconds = measure_command_seconds(sys.executable, "-m", "venv", venv_directory, run_count=1)
    pip_path = venv_directory / ("Scripts" if os.name == "nt" else "bin") / "pip"
    pip_seconds += measure_command_seconds(
        pip_path, "install", "--no-cache-dir", "--editable", directory / "pip", run_count=1
    )
    return format_speedup_row(
        "`python start.py`, until JupyterLab serves lesson 00",
        start_seconds,
        "venv and pip install alone",
        pip_seconds,
    )


def _measure_start_seconds(clone_directory: Path) -> float:
    runtime_directory = clone_directory / "runtime"
    environment = {
        **os.environ,
        "PIP_NO_CACHE_DIR": "1",
        "UV_CACHE_DIR": str(clone_directory / "cache"),
        "JUPYTER_RUNTIME_DIR": str(runtime_directory),
    }
    started_at = time.perf_counter()
    process = psutil.Popen(
        [sys.executable, "start.py", "--no-browser", "--port=0"],
        cwd=clone_directory,
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        while not _is_lesson_served(runtime_directory):
            if process.poll() is not None:
                raise RuntimeError(f"start.py exited with code {process.returncode}.")
            time.sleep(POLL_INTERVAL_SECONDS)
        return time.perf_counter() - started_at
    finally:
        if process.poll() is None:
            for child in process.children():
                child.terminate()
        process.wait()


def _is_lesson_served(runtime_directory: Path) -> bool:
    for server in list_running_servers(str(runtime_directory)):
        url = f"{server['url']}api/contents/notebooks/00_start_here.ipynb"
        return httpx2.get(url, params={"token": server["token"]}, trust_env=False).is_success
    return False
