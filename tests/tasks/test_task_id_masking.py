"""Task ids in saved traces. A server may use an id as a bearer token."""

import json

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

import mcp_kit as kit
from mcp_kit.protocol.masking import Masker
from mcp_kit.tasks import TasksServerExtension


def test_saved_trace_of_two_tasks_masks_ids_and_lints_like_original(tmp_path):
    tasks = TasksServerExtension(poll_interval_ms=50)
    server = MCPServer("reports", extensions=[tasks])

    @server.tool()
    async def build_report(ctx: Context) -> str:
        """Build the report."""
        await tasks.start_task(ctx)
        return "Ready."

    with kit.serve(server) as served, kit.connect(served.url) as connection:
        task_ids = [connection.start_tool_call("build_report").task_id for _ in range(2)]
        for task_id in task_ids:
            connection.wait_for_task(task_id)
    path = tmp_path / "trace.jsonl"
    connection.trace.save(path)
    for task_id in task_ids:
        assert task_id not in path.read_text("utf-8")
    assert repr(kit.Trace.load(path).lint()) == repr(connection.trace.lint())


def test_masker_with_task_id_in_tool_arguments_keeps_it():
    params = {"name": "close_todo", "arguments": {"taskId": "PROJECT-1234"}}
    text = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    assert Masker().mask_text(text) == text
