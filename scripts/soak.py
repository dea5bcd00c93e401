"""Soak test: repeat, interrupt and restart each lesson's cells, then check for errors and leaks.

    python -m scripts.soak SEED [02 05 ...]

Each lesson is run with cells repeated, interrupted and restarted at seeded points. Then, in the
same kernel, it must run twice from the first cell without an error. There are three comparisons:

- The second run must end with no more processes, threads, ports or descriptors than the first.
- After the lesson's variables and panels are deleted, the kernel must have only the processes,
  threads and listening ports that it had before the first cell, and PERMANENT_RESOURCES.
- After the kernel has exited, only the processes and ports from before its start may remain.

It runs only on Linux.
"""

import contextlib
import ctypes
import json
import queue
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil
from nbformat import NotebookNode

from mcp_kit.learner import workspace_sync
from mcp_kit.learner.workspace import Workspace
from tests.support.kernel import KERNEL_TIMEOUT_SECONDS, Kernel
from tests.support.notebooks import read_cells
from tests.support.system import has_process_exited

INTERRUPT_PROBABILITY = 0.3
MISSING_ERROR_WARNING = "This cell was expected to raise an error"
POLL_INTERVAL_SECONDS = 0.5
RELEASE_TIMEOUT_SECONDS = 15.0
"""Longer than the 10 s interval at which ipykernel closes the sockets of finished threads."""
PR_SET_CHILD_SUBREAPER = 36
PERMANENT_RESOURCES = Counter(
    ["process reaper.py", "thread mcp-kit render", "thread GarbageCollectorThread"]
)
"""The resources that start on first use and last until the kernel exits. The third is pyzmq's."""
WORKER_THREAD_PREFIXES = ("AnyIO worker", "asyncio_")
"""anyio and asyncio keep bounded pools of idle threads, which are not counted."""
LIST_THREADS_CELL = """import gc as _gc, json as _json, threading as _threading
_gc.collect()
print(_json.dumps([(t.name, type(t).__name__) for t in _threading.enumerate()]))"""
# The kit retains a bounded number of panels and warm processes. They cannot be distinguished from
# leaked servers, so they are closed here. The comparison of the two runs detects their growth.
RELEASE_CELL = """%reset -f
import ipywidgets
from mcp_kit.process import launching
from mcp_kit.widgets import panel_registry
while panel_registry._registrations:
    panel_registry._registrations.pop().panel.close()
ipywidgets.Widget.close_all()
launching.server_process_pool.shut_down()
launching.grader_process_pool.shut_down()"""

ResourceCounts = Counter[str]


@contextlib.contextmanager
def adopt_orphans() -> Iterator[None]:
    """Become the parent of each orphaned descendant, so that a detached process is counted."""
    set_process_option = ctypes.CDLL(None).prctl
    set_process_option(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        set_process_option(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def count_process_resources() -> ResourceCounts:
    """Count the descendants of this process, and their listening ports.

    Returns:
        Counts with keys such as "process reaper.py" and "port of reaper.py".
    """
    counts: ResourceCounts = Counter()
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if has_process_exited(process.pid):
                continue
            script_names = [Path(word).name for word in process.cmdline() if word.endswith(".py")]
            name = script_names[0] if script_names else process.name()
            counts[f"process {name}"] += 1
            for connection in process.net_connections():
                if connection.status == psutil.CONN_LISTEN:
                    counts[f"port of {name}"] += 1
    return counts


def count_kernel_resources(kernel: Kernel) -> ResourceCounts:
    """Count processes, listening ports and the kernel's threads, after garbage collection.

    Args:
        kernel: An idle kernel.

    Returns:
        The result of `count_process_resources`, with a key "thread NAME" for each thread name.
    """
    threads = json.loads(kernel.run_successfully(LIST_THREADS_CELL))
    counts = count_process_resources()
    for name, class_name in threads:
        if not name.startswith(WORKER_THREAD_PREFIXES):
            # The sequence number in a default name varies between kernels.
            counts["thread " + re.sub(r"^Thread-\d+", class_name, name)] += 1
    return counts


def count_resource_totals(kernel: Kernel) -> ResourceCounts:
    """Count resources by type, because a thread's name can differ between runs.

    Args:
        kernel: An idle kernel.

    Returns:
        Counts with the keys "process", "thread", "port" and "descriptor".
    """
    totals = Counter(key.split()[0] for key in count_kernel_resources(kernel).elements())
    process = psutil.Process(kernel.manager.provisioner.pid)
    # matplotlib keeps a bounded cache of open fonts.
    font_count = sum(file.path.endswith(".ttf") for file in process.open_files())
    totals["descriptor"] = process.num_fds() - font_count
    return totals


def find_leaks(
    count_resources: Callable[[], ResourceCounts], baseline: ResourceCounts, comparison: str
) -> list[str]:
    """Poll until no count exceeds its baseline, or until RELEASE_TIMEOUT_SECONDS have elapsed.

    Args:
        count_resources: A function that returns the current counts.
        baseline: The maximum of each count.
        comparison: The prefix of each message.

    Returns:
        A message for each count that exceeds its baseline.
    """
    deadline = time.monotonic() + RELEASE_TIMEOUT_SECONDS
    excess_counts = count_resources() - baseline
    while excess_counts and time.monotonic() < deadline:
        time.sleep(POLL_INTERVAL_SECONDS)
        excess_counts = count_resources() - baseline
    return [f"{comparison}: {count} extra {key}" for key, count in excess_counts.items()]


def run_cells_with_disruptions(
    kernel: Kernel, cells: list[NotebookNode], generator: random.Random
) -> None:
    """Run cells until a random one, restart during it, then run all cells. Ignore their errors.

    Any cell can be repeated or interrupted.

    Args:
        kernel: The kernel.
        cells: The code cells, of which there are at least two.
        generator: The source of every random choice.
    """

    def run_with_interrupts(selected_cells: list[NotebookNode]) -> None:
        for cell in selected_cells:
            for _ in range(generator.choice([1, 1, 1, 2])):
                request_id = kernel.start_cell(cell.source, cell.id)
                # The setup cell is exempt: an interrupted import can corrupt any Python process.
                if cell is not cells[0] and generator.random() < INTERRUPT_PROBABILITY:
                    time.sleep(generator.random() ** 3 / 3)
                    kernel.manager.interrupt_kernel()
                kernel.finish_cell(request_id)

    restart_index = generator.randrange(1, len(cells))
    run_with_interrupts(cells[:restart_index])
    kernel.start_cell(cells[restart_index].source, cells[restart_index].id)
    time.sleep(generator.random() / 4)
    kernel.restart()
    run_with_interrupts(cells)


def run_soak_test(notebook_path: Path, generator: random.Random) -> list[str]:
    """Run the soak test on one notebook.

    Args:
        notebook_path: A notebook in a workspace.
        generator: The source of every random choice.

    Returns:
        A message for each cell error and each leaked resource.
    """
    cells = read_cells(notebook_path, "code")
    with adopt_orphans():
        baseline = count_process_resources()
        kernel = Kernel(notebook_path.parent)
        try:
            error_messages = _soak_kernel(kernel, cells, generator)
        except queue.Empty:
            error_messages = [f"The kernel sent no message for {KERNEL_TIMEOUT_SECONDS} seconds."]
        finally:
            kernel.close()
        return error_messages + find_leaks(count_process_resources, baseline, "after shutdown")


def _soak_kernel(kernel: Kernel, cells: list[NotebookNode], generator: random.Random) -> list[str]:
    baseline = count_kernel_resources(kernel) + PERMANENT_RESOURCES
    run_cells_with_disruptions(kernel, cells, generator)
    error_messages = _collect_cell_errors(kernel, cells)
    first_totals = _count_stable_totals(kernel)
    error_messages += _collect_cell_errors(kernel, cells)
    error_messages += find_leaks(lambda: count_resource_totals(kernel), first_totals, "second run")
    kernel.run_successfully(RELEASE_CELL)
    error_messages += find_leaks(lambda: count_kernel_resources(kernel), baseline, "after reset")
    return error_messages


def _count_stable_totals(kernel: Kernel) -> ResourceCounts:
    """Count until two consecutive results are equal, because resources close asynchronously."""
    previous_totals = None
    totals = count_resource_totals(kernel)
    while totals != previous_totals:
        time.sleep(POLL_INTERVAL_SECONDS)
        previous_totals = totals
        totals = count_resource_totals(kernel)
    return totals


def _collect_cell_errors(kernel: Kernel, cells: list[NotebookNode]) -> list[str]:
    error_messages = []
    for cell in cells:
        result = kernel.run_cell(cell.source, cell.id)
        if result.error:
            error_messages.append(f"{cell.id}: {result.error[-300:]}")
        elif MISSING_ERROR_WARNING in result.text:
            error_messages.append(f"{cell.id}: the %%expect_error cell raised no exception")
    return error_messages


def main(seed: str, *prefixes: str) -> int:
    """Run the soak test in a new workspace, and print the result for each notebook.

    Args:
        seed: The random seed.
        *prefixes: Prefixes of the notebooks' file names. By default, every notebook is run.

    Returns:
        The exit code: 1 if any notebook failed, otherwise 0.
    """
    exit_code = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        workspace = Workspace(Path(temporary_directory))
        workspace_sync.sync_workspace(workspace, update=False)
        for path in sorted((workspace.root / "notebooks").glob("*.ipynb")):
            if not path.name.startswith(prefixes or "") or not read_cells(path, "code"):
                continue
            error_messages = run_soak_test(path, random.Random(seed + path.name))
            if error_messages:
                print(path.stem, *error_messages, sep="\n  ", flush=True)
                exit_code = 1
            else:
                print(f"{path.stem}: ok", flush=True)
    return exit_code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
