"""The latency of the widgets, the host and the CLI commands, on a small input and a large one."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.apps import Apps
from mcp.server.mcpserver import Context

import mcp_kit as kit
from benchmarks.inputs import KIT_COMMAND, build_server_source, copy_solutions
from benchmarks.timing import (
    Row,
    format_milliseconds,
    measure_command_seconds,
    measure_median_seconds,
)
from mcp_kit.learner.workspace import Workspace
from mcp_kit.servers import calculator
from mcp_kit.tasks import TasksServerExtension

COLUMNS = ["Operation", "Small", "Large"]
TOOL_COUNTS = (4, 300)
TEXT_LENGTHS = (10, 10**6)
EXPORT_COUNTS = (3, 100)
CASE_COUNTS = (5, 200)
TASK_POLL_INTERVAL_MS = 10
PAGE_URI = "ui://bench/page"
CASE_TEMPLATE = """
[[case]]
question = "What is {a} + 3?"
tool = "add"
arguments = {{ a = {a}, b = 3 }}
"""
WORKSPACE_COMMANDS = [
    ["progress"],
    ["hint", "percent_change"],
    ["update"],
    ["export"],
    ["import", "export.zip"],
    ["handout", "../handout"],
    ["doctor"],
]


def iter_rows(workspace: Workspace) -> Iterator[Row]:
    """Run the benchmarks of this group.

    Args:
        workspace: A new workspace, which is also the working directory.

    Yields:
        Each row of the table, in the order of docs/speed.md.
    """
    server_paths = []
    for tool_count in TOOL_COUNTS:
        server_path = workspace.root / f"tools{tool_count}.py"
        server_path.write_text(build_server_source(tool_count))
        server_paths.append(server_path)
    yield from _iter_server_rows(server_paths)
    yield from _iter_recording_rows(server_paths[0])
    yield from _iter_feature_rows()
    yield from _iter_project_rows(server_paths)
    yield from _iter_view_rows()
    yield from _iter_workspace_rows(workspace)


def _format_row(label: str, small_seconds: float, large_seconds: float | None = None) -> Row:
    large_text = "" if large_seconds is None else format_milliseconds(large_seconds)
    return [label, format_milliseconds(small_seconds), large_text]


def _measure_cli_seconds(*arguments: str | Path, run_count: int = 3) -> float:
    return measure_command_seconds(*KIT_COMMAND, *arguments, run_count=run_count)


def _iter_server_rows(server_paths: list[Path]) -> Iterator[Row]:
    for label, measure_seconds in [
        ("Open `kit.explore`", _measure_explorer_seconds),
        (
            "`kit.debug`: list tools, with both messages held and rendered",
            _measure_debugger_seconds,
        ),
        ("`Host.ask`, with one call", _measure_host_seconds),
        ("`mcp-kit lint FILE.py`", _measure_lint_seconds),
    ]:
        durations = [measure_seconds(server_path) for server_path in server_paths]
        yield _format_row(f"{label} (4 and 300 tools)", *durations)


def _measure_explorer_seconds(server_path: Path) -> float:
    return measure_median_seconds(lambda: kit.explore(server_path).close(), pause_seconds=1.5)


def _measure_debugger_seconds(server_path: Path) -> float:
    panel = kit.debug(server_path)
    panel.run()

    def step_through_request() -> None:
        panel.list_tools()
        panel.send()
        panel.render_snapshot()
        panel.send()

    with closing(panel):
        return measure_median_seconds(step_through_request)


def _measure_host_seconds(server_path: Path) -> float:
    with kit.Host({"bench": server_path}, approve=lambda call: True) as host:
        return measure_median_seconds(lambda: host.ask("call t0 {}"))


def _measure_lint_seconds(server_path: Path) -> float:
    return _measure_cli_seconds("lint", server_path)


def _iter_recording_rows(server_path: Path) -> Iterator[Row]:
    durations = [_measure_recorded_call_seconds(server_path, length) for length in TEXT_LENGTHS]
    yield _format_row("A call through `mcp-kit record` (10 bytes and 1 MB)", *durations)
    durations = [_measure_cli_seconds("view", f"{length}.jsonl") for length in TEXT_LENGTHS]
    yield _format_row("`mcp-kit view` (the traces of those calls)", *durations)


def _measure_recorded_call_seconds(server_path: Path, text_length: int) -> float:
    record_command = [*KIT_COMMAND, "record", "--out", f"{text_length}.jsonl"]
    arguments = {"text": "x" * text_length}
    with kit.connect([*record_command, "--", sys.executable, server_path]) as connection:
        return measure_median_seconds(lambda: connection.call_tool("t0", arguments), run_count=9)


def _iter_feature_rows() -> Iterator[Row]:
    rows: list[tuple[str, Callable[[int], float], tuple[int, int]]] = [
        ("`mcp-kit eval --replay` (5 and 200 cases)", _measure_evaluation_seconds, CASE_COUNTS),
        ("Open `kit.render_app` (a page of 10 bytes and 1 MB)", _measure_app_seconds, TEXT_LENGTHS),
        ("A task, to its result (10 bytes and 1 MB)", _measure_task_seconds, TEXT_LENGTHS),
    ]
    for label, measure_seconds, sizes in rows:
        yield _format_row(label, *map(measure_seconds, sizes))


def _measure_evaluation_seconds(case_count: int) -> float:
    """Record the scripted model's replies, and time their replay."""
    cases_path = Path(f"cases{case_count}.toml")
    cases = [CASE_TEMPLATE.format(a=index) for index in range(case_count)]
    cases_path.write_text("".join(["format_version = 1\n", *cases]))
    recording_path = Path(f"recording{case_count}.jsonl")
    model = kit.RecordedModel(recording_path, record_from=kit.ScriptedModel())
    kit.evaluate_tools(calculator.server, cases_path, model=model, on_progress=lambda *_: None)
    return _measure_cli_seconds("eval", cases_path, "--replay", recording_path, calculator.__file__)


def _measure_app_seconds(page_length: int) -> float:
    apps = Apps()
    apps.add_html_resource(PAGE_URI, f"<p>{'x' * page_length}</p>")

    @apps.tool(resource_uri=PAGE_URI)
    def show_page() -> str:
        return "The page is open."

    server: MCPServer[None] = MCPServer("bench", extensions=[apps])
    return measure_median_seconds(lambda: kit.render_app(server, "show_page").close())


def _measure_task_seconds(text_length: int) -> float:
    tasks = TasksServerExtension(poll_interval_ms=TASK_POLL_INTERVAL_MS)
    server: MCPServer[None] = MCPServer("bench", extensions=[tasks])

    @server.tool()
    async def build_text(ctx: Context) -> str:
        await tasks.start_task(ctx, required=True)
        return "x" * text_length

    with kit.connect(server) as connection:
        return measure_median_seconds(lambda: connection.call_tool("build_text"))


def _iter_project_rows(server_paths: list[Path]) -> Iterator[Row]:
    creation_durations = []
    call_durations = []
    for server_path in server_paths:
        project_directory = Path(f"project-{server_path.stem}")
        creation_durations.append(
            _measure_cli_seconds("new", project_directory, "--from", server_path, run_count=1)
        )
        call_durations.append(_measure_first_call_seconds(project_directory))
    yield _format_row("`mcp-kit new --from` (4 and 300 tools)", *creation_durations)
    yield _format_row("Connect to that project, first result (4 and 300 tools)", *call_durations)


def _measure_first_call_seconds(project_directory: Path) -> float:
    def call_tool() -> None:
        with kit.connect(project_directory) as connection:
            connection.call_tool("t0")

    return measure_median_seconds(call_tool, run_count=3)


def _iter_view_rows() -> Iterator[Row]:
    matrix = kit.capability_matrix()
    checkbox = matrix.checkboxes["prompts"]

    def toggle_checkbox() -> None:
        checkbox.value = not checkbox.value

    toggle_seconds = measure_median_seconds(toggle_checkbox)
    yield _format_row("Toggle a checkbox of the capability matrix", toggle_seconds)
    with kit.connect(calculator.server) as connection:
        plot_seconds = measure_median_seconds(lambda: connection.trace.plot()._repr_html_())
    yield _format_row("`Trace.plot`, rendered as HTML", plot_seconds)


def _iter_workspace_rows(workspace: Workspace) -> Iterator[Row]:
    export_path = workspace.root / "export.zip"
    kit.export(to=export_path)
    durations = []
    for export_count in EXPORT_COUNTS:
        export_directory = workspace.root.parent / f"exports{export_count}"
        export_directory.mkdir()
        for index in range(export_count):
            shutil.copy(export_path, export_directory / f"{index}.zip")
        durations.append(_measure_cli_seconds("report", export_directory))
    yield _format_row("`mcp-kit report` (3 and 100 exports)", *durations)

    copy_solutions(workspace)
    yield _format_row(
        "`mcp-kit check` (1 exercise, and all)",
        _measure_cli_seconds("check", "first_tool"),
        _measure_cli_seconds("check", run_count=1),
    )
    for arguments in WORKSPACE_COMMANDS:
        yield _format_row(f"`mcp-kit {arguments[0]}`", _measure_cli_seconds(*arguments))
