"""The peak proportional set size (PSS) of each lesson's kernel and its descendants. Linux only."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.timing import Row
from mcp_kit.authoring.notebook_runs import solve_notebook
from mcp_kit.learner.workspace import Workspace
from tests.support.kernel import Kernel
from tests.support.notebooks import read_cells

COLUMNS = ["Lesson, with its exercises solved and checked", "Peak memory"]
SAMPLE_INTERVAL_SECONDS = 0.05
# A process of the warm pool can still be importing modules after the last cell.
FINAL_SAMPLING_SECONDS = 1.5


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    for notebook_path in sorted((workspace.root / "notebooks").glob("*.ipynb")):
        if read_cells(notebook_path, "code"):
            solve_notebook(notebook_path, workspace.course)
            yield [notebook_path.stem, f"{measure_peak_bytes(notebook_path) / 1e6:.0f} MB"]


def measure_peak_bytes(notebook_path: Path) -> int:
    """Run a notebook, and sample the memory of its kernel and the kernel's descendants.

    Args:
        notebook_path: The notebook, in a workspace.

    Returns:
        The largest sum of their proportional set sizes.
    """
    kernel = Kernel(notebook_path.parent)
    kernel_process = psutil.Process(kernel.manager.provisioner.pid)
    samples = [0]
    stop_event = threading.Event()

    def sample_memory() -> None:
        while not stop_event.wait(SAMPLE_INTERVAL_SECONDS):
            with contextlib.suppress(psutil.Error):
                processes = [kernel_process, *kernel_process.children(recursive=True)]
                samples.append(sum(process.memory_full_info().pss for process in processes))

    threading.Thread(target=sample_memory).start()
    try:
        for cell in read_cells(notebook_path, "code"):
            kernel.run_cell(cell.source, cell.id)
        time.sleep(FINAL_SAMPLING_SECONDS)
    finally:
        stop_event.set()
        kernel.close()
    return max(samples)
