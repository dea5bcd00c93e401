"""The latency of editing a server, calling it and watching an exercise."""

import asyncio
import itertools
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mcp import Client, StdioServerParameters

import mcp_kit as kit
from benchmarks.inputs import KIT_COMMAND, SETUP_CELL, build_server_source, copy_solutions
from benchmarks.timing import (
    Row,
    format_overhead_row,
    format_speedup_row,
    measure_command_seconds,
    measure_median_seconds,
)
from mcp_kit.learner.workspace import Workspace
from scripts.install_peers import PEERS_DIRECTORY
from tests.support.kernel import Kernel


class EditScenario(NamedTuple):
    """One row of the edit benchmark.

    Attributes:
        label: The row's label.
        tool_count: The number of tools in the edited server.
        pause_seconds: The delay before each edit.
    """

    label: str
    tool_count: int
    pause_seconds: float


COLUMNS = ["Operation", "The kit", "Baseline, in the same run", "Ratio"]
PAUSE_SECONDS = 1.0
WARM_UP_SECONDS = 5
KERNEL_COUNT = 3
EDIT_COUNT = 7
BASELINE_SLUG = "percent_change"
PYTEST_LABEL = "One pytest check"
REPEATED_SCENARIOS = [
    EditScenario("Edit a file of 4 tools, reconnect, first result", 4, PAUSE_SECONDS),
    EditScenario("The same, repeated with no delay", 4, 0),
    EditScenario("The same, with 100 tools", 100, PAUSE_SECONDS),
]
FIRST_CALL_SCENARIO = EditScenario("First call, 5 s after the setup cell", 4, WARM_UP_SECONDS)

SDK_SETUP_CELL = (
    "import sys\nfrom mcp import Client, StdioServerParameters\nfrom mcp.server import MCPServer"
)
SDK_TARGET_EXPRESSION = "StdioServerParameters(command=sys.executable, args=['bench.py'])"
# Prints the seconds from the edit to the first result, and asserts that the new revision ran.
EDIT_CELL_TEMPLATE = """
import time
started_at = time.perf_counter()
open("bench.py", "w").write({source!r})
async with Client({target_expression}) as client:
    result = await client.call_tool("t0")
    print(time.perf_counter() - started_at)
assert result.content[0].text == "{revision}"
"""
PYTEST_FILE_TEMPLATE = """
import asyncio, sys
from mcp import Client, StdioServerParameters
async def call_tool():
    async with Client(StdioServerParameters(command=sys.executable, args=[{path!r}])) as client:
        return await client.call_tool("percent_change", {{"old": 80, "new": 100}})
def test_percent_change_returns_percentage():
    assert asyncio.run(call_tool()).structured_content == {{"result": 25}}
"""
_revisions = itertools.count()


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    yield from _iter_edit_rows(workspace)
    yield format_speedup_row(
        "`mcp-kit check --watch`, from a save",
        _measure_watch_seconds(workspace),
        PYTEST_LABEL,
        measure_pytest_seconds(workspace),
    )
    yield measure_recorded_call("small", text_length=10, run_count=1000)
    yield from _iter_startup_rows()


def _iter_edit_rows(workspace: Workspace) -> Iterator[Row]:
    sdk_medians = _measure_scenarios(workspace, SDK_SETUP_CELL, SDK_TARGET_EXPRESSION)
    kit_medians = _measure_scenarios(workspace, SETUP_CELL, "kit.tap('bench.py')")
    for scenario in [*REPEATED_SCENARIOS, FIRST_CALL_SCENARIO]:
        yield format_speedup_row(
            scenario.label, kit_medians[scenario], "SDK only", sdk_medians[scenario]
        )

    inspector_path = PEERS_DIRECTORY / "node_modules" / ".bin" / "mcp-inspector"
    if not inspector_path.exists():
        return
    (workspace.root / "bench.py").write_text(build_server_source(4))
    node_path = PEERS_DIRECTORY / "node" / "bin" / "node"
    arguments = ["--cli", sys.executable, "bench.py", "--method", "tools/call", "--tool-name", "t0"]
    inspector_seconds = measure_command_seconds(node_path, inspector_path, *arguments, run_count=3)
    kit_seconds = kit_medians[REPEATED_SCENARIOS[0]]
    yield format_speedup_row(
        "Edit a file of 4 tools", kit_seconds, "Inspector CLI", inspector_seconds
    )


def _measure_scenarios(
    workspace: Workspace, setup_cell: str, target_expression: str
) -> dict[EditScenario, float]:
    """Return each scenario's median in seconds. A first call needs a new kernel for each sample."""
    durations: dict[EditScenario, list[float]] = defaultdict(list)
    for kernel_index in range(KERNEL_COUNT):
        scenarios = [FIRST_CALL_SCENARIO]
        if kernel_index == 0:
            for scenario in REPEATED_SCENARIOS:
                scenarios += [scenario] * EDIT_COUNT
        kernel = Kernel(workspace.root)
        try:
            kernel.run_successfully(setup_cell)
            for scenario in scenarios:
                duration_seconds = _measure_edit_seconds(kernel, target_expression, scenario)
                durations[scenario].append(duration_seconds)
        finally:
            kernel.close()
    return {scenario: statistics.median(samples) for scenario, samples in durations.items()}


def _measure_edit_seconds(kernel: Kernel, target_expression: str, scenario: EditScenario) -> float:
    time.sleep(scenario.pause_seconds)
    revision = next(_revisions)
    code = EDIT_CELL_TEMPLATE.format(
        source=build_server_source(scenario.tool_count, revision),
        target_expression=target_expression,
        revision=revision,
    )
    return float(kernel.run_successfully(code).split()[0])


def measure_pytest_seconds(workspace: Workspace) -> float:
    """Time the baseline of a check: pytest launches a server, and tests one call.

    Args:
        workspace: The working directory, in which the test file is written.

    Returns:
        The median duration in seconds.
    """
    solution_path = workspace.course.get_exercise(BASELINE_SLUG).solution_path
    test_path = workspace.root / "test_baseline.py"
    test_path.write_text(PYTEST_FILE_TEMPLATE.format(path=str(solution_path)))
    return measure_command_seconds(sys.executable, "-m", "pytest", "-q", test_path, run_count=3)


def _measure_watch_seconds(workspace: Workspace) -> float:
    copy_solutions(workspace)
    exercise_path = workspace.get_exercise_path(workspace.course.get_exercise(BASELINE_SLUG))
    command = [*KIT_COMMAND, "check", "--watch", exercise_path.stem]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        verdict_lines = (line for line in watcher.stdout or () if "checks pass" in line)

        def save_and_wait_for_verdict() -> None:
            exercise_path.write_text(f"{exercise_path.read_text()}# edit {next(_revisions)}\n")
            next(verdict_lines)

        try:
            next(verdict_lines)
            return measure_median_seconds(save_and_wait_for_verdict, EDIT_COUNT, PAUSE_SECONDS)
        finally:
            watcher.kill()


def measure_recorded_call(size_label: str, text_length: int, run_count: int) -> Row:
    """Compare a recorded call with the same call through the SDK's own transport.

    Args:
        size_label: The size of the call, for the row's label.
        text_length: The length of the argument, which the tool returns.
        run_count: The number of calls of each kind.

    Returns:
        The table row.
    """
    Path("bench.py").write_text(build_server_source(4))
    recorded_seconds, baseline_seconds = asyncio.run(_measure_calls(text_length, run_count))
    return format_overhead_row(
        f"A recorded stdio call, {size_label}", recorded_seconds, "Unrecorded", baseline_seconds
    )


async def _measure_calls(text_length: int, run_count: int) -> tuple[float, float]:
    """Return the median seconds of a recorded call and of an unrecorded call."""
    parameters = StdioServerParameters(command=sys.executable, args=["bench.py"])
    recorded_durations: list[float] = []
    baseline_durations: list[float] = []

    async def measure_call_seconds(client: Client) -> float:
        started_at = time.perf_counter()
        await client.call_tool("t0", {"text": "x" * text_length})
        return time.perf_counter() - started_at

    async with (
        Client(kit.tap("bench.py")) as recorded_client,
        Client(parameters) as baseline_client,
    ):
        # The calls alternate, so that changes in system load affect both clients equally.
        for _ in range(run_count):
            recorded_durations.append(await measure_call_seconds(recorded_client))
            baseline_durations.append(await measure_call_seconds(baseline_client))
    return statistics.median(recorded_durations), statistics.median(baseline_durations)


def _iter_startup_rows() -> Iterator[Row]:
    sdk_seconds = measure_command_seconds(sys.executable, "-c", "import mcp")
    import_seconds = measure_command_seconds(sys.executable, "-c", "import mcp_kit")
    yield format_overhead_row("`import mcp_kit`", import_seconds, "`import mcp`", sdk_seconds)
    help_seconds = measure_command_seconds(*KIT_COMMAND, "--help")
    yield format_overhead_row("`mcp-kit --help`", help_seconds, "`import mcp`", sdk_seconds)
