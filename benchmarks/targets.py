"""Each speed target, with its baseline in the same run. It needs Linux, git and the network."""

import asyncio
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks import editing, install, memory, traces
from benchmarks.inputs import KIT_COMMAND, SETUP_CELL, copy_solutions, save_calculator_trace
from benchmarks.timing import (
    Row,
    format_overhead_row,
    format_speedup_row,
    measure_command_seconds,
    measure_median_seconds,
)
from mcp_kit.authoring.notebook_runs import solve_notebook
from mcp_kit.course.model import Lesson
from mcp_kit.learner.workspace import Workspace
from tests.support.kernel import Kernel
from tests.support.notebooks import read_cells

COLUMNS = [*editing.COLUMNS, "Target"]
RELEASE_COMMIT = "047c68d"
MESSAGE_COUNT = 100_000
COMMAND_RUN_COUNT = 5
PAUSE_SECONDS = 0.3
MIN_CELL_SPEEDUP = 10
# A step needs the earlier cells of its lesson, and running every lesson would take too long.
SAMPLED_LESSON_NUMBERS = ("17", "18", "19", "20")


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    yield [*install.measure_install(workspace.root.parent), "3×"]

    pytest_seconds = editing.measure_pytest_seconds(workspace)
    yield from _iter_cell_rows("`%%exercise` cell", _measure_exercises(workspace), pytest_seconds)

    lessons = [workspace.course.get_lesson(number) for number in SAMPLED_LESSON_NUMBERS]
    notebook_paths = [workspace.root / "notebooks" / f"{lesson.name}.ipynb" for lesson in lessons]
    seconds_by_step_id: dict[str, float] = {}
    for lesson, notebook_path in zip(lessons, notebook_paths, strict=True):
        solve_notebook(notebook_path, workspace.course)
        seconds_by_step_id |= _measure_steps(lesson, notebook_path)
    yield from _iter_cell_rows("step", seconds_by_step_id, pytest_seconds)

    yield from _iter_command_rows(workspace)
    yield from _iter_trace_rows(workspace.root.parent)
    yield [*editing.measure_recorded_call("1 MB", text_length=10**6, run_count=60), "1.1×"]

    peak_bytes = max(map(memory.measure_peak_bytes, notebook_paths))
    label = f"The peak memory of lessons {lessons[0].number} to {lessons[-1].number}"
    yield [label, f"{peak_bytes / 1e6:.0f} MB", "", "", "450 MB"]


def _measure_cell_seconds(kernel: Kernel, source: str, cell_id: str, verdict: str) -> float:
    def run_cell() -> None:
        output = kernel.run_successfully(source, cell_id)
        assert verdict in output, output

    return measure_median_seconds(run_cell, run_count=1, pause_seconds=PAUSE_SECONDS)


def _measure_exercises(workspace: Workspace) -> dict[str, float]:
    """Return the seconds from running each solved cell to its verdict, by slug."""
    seconds_by_slug = {}
    with closing(Kernel(workspace.root)) as kernel:
        kernel.run_successfully(SETUP_CELL)
        time.sleep(editing.WARM_UP_SECONDS)
        for exercise in workspace.course.exercises:
            slug = exercise.slug
            header = f"%%exercise {slug}\n"
            # The first run is not measured, because a learner runs a cell before solving it.
            kernel.run_successfully(f"{header}{exercise.solution}# A draft.\n", slug)
            seconds_by_slug[slug] = _measure_cell_seconds(
                kernel, header + exercise.solution, slug, f"{slug}: all "
            )
    return seconds_by_slug


def _measure_steps(lesson: Lesson, notebook_path: Path) -> dict[str, float]:
    """Run a solved notebook up to its last step, and return the seconds of each step by id."""
    pending_ids = {step.solution.strip(): step.id for step in lesson.steps}
    seconds_by_id = {}
    with closing(Kernel(notebook_path.parent)) as kernel:
        setup_cell, *later_cells = read_cells(notebook_path, "code")
        kernel.run_successfully(setup_cell.source, setup_cell.id)
        time.sleep(editing.WARM_UP_SECONDS)  # A learner reads the lesson before its first step.
        for cell in later_cells:
            if not pending_ids:
                break
            step_id = pending_ids.pop(cell.source.strip(), None)
            if step_id:
                verdict = f"{step_id}: Correct"
                seconds_by_id[step_id] = _measure_cell_seconds(
                    kernel, cell.source, cell.id, verdict
                )
            else:
                kernel.run_cell(cell.source, cell.id)
    return seconds_by_id


def _iter_cell_rows(
    cell_label: str, seconds_by_name: dict[str, float], pytest_seconds: float
) -> Iterator[Row]:
    def format_row(label: str, seconds: float, target: str) -> Row:
        return [*format_speedup_row(label, seconds, editing.PYTEST_LABEL, pytest_seconds), target]

    median_seconds = statistics.median(seconds_by_name.values())
    yield format_row(f"The median of {len(seconds_by_name)} {cell_label}s", median_seconds, "30×")
    slowest_name = max(seconds_by_name, key=seconds_by_name.__getitem__)
    yield format_row(
        f"The slowest {cell_label} ({slowest_name})",
        seconds_by_name[slowest_name],
        f"{MIN_CELL_SPEEDUP}×",
    )
    speedups = {name: pytest_seconds / seconds for name, seconds in seconds_by_name.items()}
    slow_speedups = {
        name: round(value, 1) for name, value in speedups.items() if value < MIN_CELL_SPEEDUP
    }
    print(f"Less than {MIN_CELL_SPEEDUP}× faster: {slow_speedups}", file=sys.stderr)


def _iter_command_rows(workspace: Workspace) -> Iterator[Row]:
    copy_solutions(workspace)
    server_path = workspace.get_exercise_path(workspace.course.get_exercise(editing.BASELINE_SLUG))
    for command_name, argument in (("check", editing.BASELINE_SLUG), ("lint", str(server_path))):
        command_durations = []
        start_durations = []
        # The runs alternate, so that changes in system load affect both equally.
        for _ in range(COMMAND_RUN_COUNT):
            command = [*KIT_COMMAND, command_name, argument]
            command_durations.append(measure_command_seconds(*command, run_count=1))
            start_durations.append(asyncio.run(_measure_cold_start_seconds(server_path)))
        row = format_overhead_row(
            f"`mcp-kit {command_name}`, in a terminal",
            statistics.median(command_durations),
            "The server's cold start",
            statistics.median(start_durations),
        )
        yield [*row, "1.3×"]


async def _measure_cold_start_seconds(server_path: Path) -> float:
    """Return the seconds from the launch by the SDK's client to the server's list of tools."""
    parameters = StdioServerParameters(command=sys.executable, args=[str(server_path)])
    started_at = time.perf_counter()
    async with Client(parameters) as client:
        await client.list_tools()
        return time.perf_counter() - started_at


def _iter_trace_rows(temporary_directory: Path) -> Iterator[Row]:
    archive_path = temporary_directory / "release.zip"
    release_directory = temporary_directory / "release"
    subprocess.run(
        ["git", "archive", "--output", archive_path, RELEASE_COMMIT, "mcp_kit"],
        cwd=traces.ROOT,
        check=True,
    )
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(release_directory)
    trace_path = temporary_directory / "trace.jsonl"
    save_calculator_trace(trace_path, MESSAGE_COUNT)
    for operation_name in ("lint", "display"):
        cost = traces.measure_trace_operation(operation_name, trace_path)
        release_cost = traces.measure_trace_operation(operation_name, trace_path, release_directory)
        yield [
            f"{operation_name.capitalize()} {MESSAGE_COUNT:,} messages",
            traces.format_cost(*cost),
            f"{RELEASE_COMMIT}: {traces.format_cost(*release_cost)}",
            f"{release_cost[0] / cost[0]:.1f}× faster",
            "5×, 150 MB",
        ]
