"""The Tasks extension against its official schemas and the official conformance suite."""

import asyncio
import json
import re
import subprocess
from datetime import UTC, datetime
from typing import Annotated

import pytest
from mcp import MCPError
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import INTERNAL_ERROR
from pydantic import BaseModel

import mcp_kit as kit
from mcp_kit.protocol.conversation import Conversation
from tests.support.system import require_dependency
from tests.support.task_servers import (
    NameForm,
    create_task_service,
    respond_to_form,
    run_every_task_operation,
)

# The published package has the extension's schema as Zod validators, and not as a JSON file.
VALIDATOR_SOURCE = """
import { readFileSync } from "node:fs";
import * as schemas from "@modelcontextprotocol/ext-tasks/core/v2";
const cases = JSON.parse(readFileSync(0, "utf8"));
const errors = cases.map(([name, value]) => schemas[`${name}V2Schema`].safeParse(value).error?.message ?? null);
console.log(JSON.stringify(errors));
"""
TYPE_PREFIXES = {"tasks/get": "GetTask", "tasks/update": "UpdateTask", "tasks/cancel": "CancelTask"}
CONFORMANCE_SCENARIOS = [
    "lifecycle",
    "capability-negotiation",
    "wire-fields",
    "request-state-removal",
    "mrtr-input",
    "mrtr-composition",
    "request-headers",
    "dispatch-and-envelope",
    "required-task-error",
]


class EmptyForm(BaseModel):
    pass


def record_typed_messages():
    """Return the name of the extension's type and the value, for each message of real traffic."""
    with kit.connect(
        create_task_service().server, elicitation_callback=respond_to_form
    ) as connection:
        run_every_task_operation(connection)
    conversation = Conversation(connection.trace.events)
    cases = []
    for event_index, message in conversation.iter_messages():
        prefix = TYPE_PREFIXES.get(conversation.get_method(event_index))
        if message.result.get("resultType") == "task":
            cases.append(("CreateTaskResult", message.result))
        elif prefix and message.is_reply:
            cases.append((f"{prefix}Result", message.result))
        elif prefix:
            cases.append((f"{prefix}Request", message.payload))
    return cases


def test_task_traffic_matches_official_schemas(peers_directory):
    package_directory = peers_directory / "node_modules" / "@modelcontextprotocol" / "ext-tasks"
    require_dependency(package_directory.exists(), "Run scripts/install_peers.py for ext-tasks.")
    cases = record_typed_messages()
    assert len({name for name, _ in cases}) == 7
    assert len({value["status"] for _, value in cases if "status" in value}) == 5
    invalid_case = ("CreateTaskResult", cases[0][1] | {"status": "paused"})
    command = [
        peers_directory / "node" / "bin" / "node",
        "--input-type=module",
        "-e",
        VALIDATOR_SOURCE,
    ]
    output = subprocess.check_output(
        command, cwd=peers_directory, input=json.dumps([*cases, invalid_case]), text=True
    )
    *errors, invalid_case_error = json.loads(output)
    assert errors == [None] * len(cases)
    assert invalid_case_error


@pytest.fixture(scope="module")
def conformance_url():
    """The URL of a server with the tools that the conformance scenarios specify."""
    service = create_task_service(get_time=lambda: datetime.now(UTC))
    server, tasks = service.server, service.tasks

    @server.tool()
    def greet(name: str) -> str:
        return f"Hello, {name}!"

    @server.tool()
    async def slow_compute(ctx: Context, seconds: float = 0, label: str = "") -> str:
        await tasks.start_task(ctx)
        await asyncio.sleep(seconds)
        return f"Computed {label}."

    @server.tool()
    async def failing_job(ctx: Context) -> str:
        await tasks.start_task(ctx, required=True)
        raise ToolError("The job failed.")

    @server.tool()
    async def protocol_error_job(ctx: Context) -> str:
        await tasks.start_task(ctx)
        raise MCPError(INTERNAL_ERROR, "The job failed.")

    @server.tool()
    async def confirm_delete(ctx: Context, filename: str = "") -> str:
        task = await tasks.start_task(ctx)
        return (await task.elicit(f"Delete {filename}?", EmptyForm)).action

    @server.tool()
    async def multi_input(ctx: Context) -> str:
        task = await tasks.start_task(ctx)
        await asyncio.gather(task.elicit("First?", EmptyForm), task.elicit("Second?", EmptyForm))
        return "Both are answered."

    def request_name():
        return Elicit("Your name?", NameForm)

    @server.tool()
    async def test_tool_with_task(
        form: Annotated[NameForm, Resolve(request_name)], ctx: Context
    ) -> str:
        await tasks.start_task(ctx, required=True)
        return f"Hello, {form.name}!"

    with kit.serve(server) as served:
        yield served.url


@pytest.mark.parametrize("scenario", CONFORMANCE_SCENARIOS)
def test_server_in_official_conformance_scenario_passes(
    scenario, conformance_url, node_command, node_env, tmp_path
):
    command = [*node_command("conformance"), "server", "--url", conformance_url]
    command += ["--scenario", f"tasks-{scenario}"]
    process = subprocess.run(
        command, env=node_env, cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert re.search(r"Passed: [1-9]\d*/\d+, 0 failed", process.stdout), (
        process.stdout[-4000:] + process.stderr[-500:]
    )
