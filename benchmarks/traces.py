"""How time and memory scale with the message count of a trace, and with the number of notes."""

import asyncio
import os
import random
import subprocess
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from mcp import Client

import mcp_kit as kit
from benchmarks.timing import Row, format_milliseconds, measure_median_seconds
from mcp_kit.learner.workspace import Workspace
from mcp_kit.servers import calculator, notes
from mcp_kit.tracing.trace import Trace

SIZES = (1_000, 10_000, 100_000)
ROOT = Path(__file__).resolve().parents[1]
COLUMNS = ["Messages or notes", *(f"{size:,}" for size in SIZES)]


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    traces_by_size: dict[int, Trace] = {}
    _record_trace(10)  # Import the modules before any measurement.

    def store_trace(size: int) -> None:
        traces_by_size[size] = _record_trace(size)

    durations = [measure_median_seconds(partial(store_trace, size), run_count=1) for size in SIZES]
    yield ["Record, from a server object", *map(format_milliseconds, durations)]

    operations: dict[str, Callable[[int], object]] = {
        "Save": lambda size: traces_by_size[size].save(workspace.root / f"{size}.jsonl"),
        "Load": lambda size: Trace.load(workspace.root / f"{size}.jsonl"),
    }
    for label, operation in operations.items():
        yield [label, *(_measure_time_and_memory(partial(operation, size)) for size in SIZES)]

    for operation_name in ("lint", "display"):
        trace_paths = [workspace.root / f"{size}.jsonl" for size in SIZES]
        costs = [measure_trace_operation(operation_name, path) for path in trace_paths]
        yield [operation_name.capitalize(), *(format_cost(*cost) for cost in costs)]

    durations = [_measure_search_seconds(workspace.root / str(size), size) for size in SIZES[:-1]]
    yield ["`search_notes`", *map(format_milliseconds, durations), ""]


def measure_trace_operation(
    operation_name: str, trace_path: Path, source_directory: Path = ROOT
) -> tuple[float, int]:
    """Lint or display a saved trace in a new process, so that nothing is cached.

    Args:
        operation_name: "lint" or "display".
        trace_path: The trace file.
        source_directory: The directory that contains the `mcp_kit` package to measure.

    Returns:
        The CPU seconds, and the growth of the peak resident set size in bytes.
    """
    script_path = ROOT / "benchmarks" / "trace_operation.py"
    seconds_text, bytes_text = subprocess.check_output(
        [sys.executable, "-P", script_path, operation_name, trace_path],
        env=os.environ | {"PYTHONPATH": str(source_directory)},
    ).split()
    return float(seconds_text), int(bytes_text)


def format_cost(duration_seconds: float, peak_bytes: int) -> str:
    """Format the cost of an operation as a table cell.

    Args:
        duration_seconds: Its duration.
        peak_bytes: Its peak memory.

    Returns:
        Text such as `1,250 ms, 6.0 MB`.
    """
    return f"{format_milliseconds(duration_seconds)}, {peak_bytes / 1e6:,.1f} MB"


def _record_trace(message_count: int) -> Trace:
    transport = kit.tap(calculator.server)

    async def send_requests() -> None:
        async with Client(transport) as client:
            # The client sends two requests of its own: server/discover and tools/list.
            for index in range(message_count // 2 - 2):
                await client.call_tool("add", {"a": index, "b": 0.5})

    asyncio.run(send_requests())
    return transport.trace


def _measure_time_and_memory(operation: Callable[[], object]) -> str:
    """Return the text of a table cell. tracemalloc is slow, so it runs separately."""
    duration_seconds = measure_median_seconds(operation, run_count=1)
    tracemalloc.start()
    operation()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return format_cost(duration_seconds, peak_bytes)


def _measure_search_seconds(notes_directory: Path, note_count: int) -> float:
    notes_directory.mkdir()
    generator = random.Random(note_count)
    for index in range(note_count):
        content = generator.randbytes(generator.randrange(50, 2000)).hex(" ", 3)
        (notes_directory / f"note {index}.md").write_text(content)
    with kit.connect(notes.__file__, env={"MCP_NOTES_DIR": notes_directory}) as connection:
        return measure_median_seconds(
            lambda: connection.call_tool("search_notes", {"query": "abc"})
        )
