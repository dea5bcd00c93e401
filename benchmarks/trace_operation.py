"""Measures one operation on a saved trace, with the first `mcp_kit` on `sys.path`.

Usage: `trace_operation.py lint|display FILE`. It prints the CPU seconds and the growth of the peak
resident set size in bytes. It uses only names that the last release also has. Linux only.
"""

import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import mcp_kit as kit

WARM_UP_EVENT_COUNT = 20
OPERATIONS: dict[str, Callable[[kit.Trace], object]] = {
    "lint": lambda trace: trace.lint(),
    # A notebook requests both forms of a displayed value.
    "display": lambda trace: (repr(trace), trace._repr_html_()),
}


def _read_memory_bytes(field_name: str) -> int:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field_name}:\s*(\d+) kB", status)[0]) * 1024


def main(operation_name: str, trace_path: str) -> None:
    """Run an operation once, and print its cost.

    Args:
        operation_name: A key of `OPERATIONS`.
        trace_path: The trace file.
    """
    operation = OPERATIONS[operation_name]
    trace = kit.Trace.load(trace_path)
    operation(kit.Trace(trace.events[:WARM_UP_EVENT_COUNT]))  # This imports the modules.
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak, VmHWM.
    initial_bytes = _read_memory_bytes("VmRSS")
    started_at = time.process_time()
    operation(trace)
    print(time.process_time() - started_at, _read_memory_bytes("VmHWM") - initial_bytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
