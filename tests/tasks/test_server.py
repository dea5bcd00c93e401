"""The server side of the Tasks extension, over real connections."""

import asyncio
import re
import shutil
import subprocess
import sys
from typing import Annotated

import pytest
from mcp import MCPError
from mcp.client.extension import advertise
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp_types import INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY, CallToolResult

import mcp_kit as kit
from mcp_kit.protocol.methods import TASKS_EXTENSION
from mcp_kit.tasks import EXTENSION_ID, TaskCancelledError, TasksServerExtension
from tests.support.system import ROOT
from tests.support.task_servers import NameForm, create_task_service, respond_to_form
from tests.support.traces import make_request
from tests.support.waiting import wait_until


@pytest.fixture
def service():
    return create_task_service(ttl_ms=600_000)


@pytest.fixture
def connection(service):
    with kit.connect(service.server, elicitation_callback=respond_to_form) as connection:
        yield connection


def start_sleep(connection, seconds=60):
    return connection.start_tool_call("sleep", {"seconds": seconds}).task_id


def accept_name(name):
    return {"action": "accept", "content": {"name": name}}


def get_error(function, *arguments):
    with pytest.raises(MCPError) as exception_info:
        function(*arguments)
    return exception_info.value.error


def test_extension_id_equals_protocol_constant():
    assert EXTENSION_ID == TASKS_EXTENSION


def test_task_after_its_client_closes_is_retrieved_by_second_client(service):
    with kit.serve(service.server) as served:
        with kit.connect(served.url) as first_connection:
            task_id = start_sleep(first_connection)
        with kit.connect(served.url) as second_connection:
            task = second_connection.get_task(task_id)
            assert (task.status, task.status_message) == ("working", "Sleeping.")
            service.clock.advance_time(60)
            result = second_connection.wait_for_task(task_id)
    assert result.structured_content == {"result": "Slept for 60 s."}
    assert service.log == ["started"]


def test_input_request_after_its_client_closes_is_handled_by_second_client(service):
    with kit.serve(service.server) as served:
        with kit.connect(served.url, elicitation_callback=respond_to_form) as first_connection:
            task_id = first_connection.start_tool_call("ask", {"questions": ["a"]}).task_id
        with kit.connect(served.url, elicitation_callback=respond_to_form) as second_connection:
            assert second_connection.wait_for_task(task_id).content[0].text == "A"


def test_task_after_in_process_server_stops_is_cancelled(service):
    with kit.connect(service.server) as connection:
        task_id = start_sleep(connection)
    with kit.connect(service.server) as connection:
        assert connection.get_task(task_id).status == "cancelled"
        with pytest.raises(TaskCancelledError, match="The server stopped"):
            connection.wait_for_task(task_id)


def test_task_ids_are_distinct_and_have_128_bits(connection):
    task_ids = {start_sleep(connection) for _ in range(5)}
    assert len(task_ids) == 5
    assert all(re.fullmatch("[0-9a-f]{32}", task_id) for task_id in task_ids)


def test_task_of_another_user_is_reported_as_unknown():
    class Verifier:
        async def verify_token(self, token):
            return AccessToken(token=token, client_id="app", scopes=[], subject=token.split(".")[0])

    auth = AuthSettings(issuer_url="http://127.0.0.1/", resource_server_url=None)
    service = create_task_service({"token_verifier": Verifier(), "auth": auth}, max_running_count=1)

    def connect_as(token):
        return kit.connect(served.url, headers={"Authorization": f"Bearer {token}"})

    with kit.serve(service.server) as served:
        with connect_as("owner.1") as owner:
            task_id = start_sleep(owner)
        with connect_as("other.1") as other:
            expected_error = get_error(other.get_task, "no-such-task")
            assert get_error(other.get_task, task_id) == expected_error
            assert get_error(other.cancel_task, task_id) == expected_error
            assert get_error(other.update_task, task_id, {}) == expected_error
            start_sleep(other)  # The limit applies to each caller separately.
        with connect_as("owner.2") as owner:
            assert owner.get_task(task_id).status == "working"


def test_cancel_stops_tool_and_does_not_change_finished_task(service, connection):
    running_id = start_sleep(connection)
    finished_id = start_sleep(connection, 0)
    for task_id in (running_id, running_id, finished_id):
        connection.cancel_task(task_id)
    assert connection.get_task(running_id).status == "cancelled"
    assert connection.get_task(finished_id).status == "completed"
    assert service.log == ["started", "started", "cancelled"]


def test_task_at_ttl_is_cancelled_and_deleted(service, connection):
    task_id = start_sleep(connection, 9_999)
    service.clock.advance_time(599)
    assert connection.get_task(task_id).status == "working"
    service.clock.advance_time(1)
    assert get_error(connection.get_task, task_id).code == INVALID_PARAMS
    wait_until(lambda: "cancelled" in service.log)


def test_task_at_ttl_without_further_requests_is_cancelled():
    service = create_task_service(ttl_ms=20)
    with kit.connect(service.server) as connection:
        start_sleep(connection)
        wait_until(lambda: "cancelled" in service.log)


def test_tool_error_completes_task_and_protocol_error_fails_it(connection):
    assert connection.call_tool("fail", {"is_protocol_error": False}).is_error
    assert connection.trace.reply("tasks/get").result["status"] == "completed"
    assert get_error(connection.call_tool, "fail", {"is_protocol_error": True}).code == 1234
    assert connection.trace.reply("tasks/get").result["status"] == "failed"


def test_update_with_partial_invalid_and_repeated_responses_applies_first_valid_ones(connection):
    task_id = connection.start_tool_call("ask", {"questions": ["a", "b"]}).task_id
    first_key, second_key = connection.get_task(task_id).input_requests
    invalid_responses = {first_key: accept_name("lost"), second_key: accept_name(7)}
    assert "'name'" in get_error(connection.update_task, task_id, invalid_responses).message
    connection.update_task(task_id, {first_key: accept_name("x"), "unknown": {}})
    task = connection.get_task(task_id)
    assert (task.status, list(task.input_requests)) == ("input_required", [second_key])
    connection.update_task(
        task_id, {first_key: accept_name("y"), second_key: {"action": "decline"}}
    )
    assert connection.wait_for_task(task_id).content[0].text == "x decline"


def test_elicit_without_elicitation_capability_fails_task(service):
    with kit.connect(service.server) as connection:
        error = get_error(connection.call_tool, "ask", {"questions": ["a"]})
    assert error.data == {"requiredCapabilities": {"elicitation": {"form": {}}}}


@pytest.mark.parametrize(
    "options",
    [
        {"use_tasks": False},
        {"mode": "legacy"},
        {"mode": "legacy", "extensions": [advertise(EXTENSION_ID)]},
    ],
)
def test_call_without_extension_returns_ordinary_result(service, options):
    with kit.connect(service.server, **options) as connection:
        assert connection.call_tool("sleep", {"seconds": 0}).content[0].text == "Slept for 0 s."
        assert "taskId" not in connection.trace.reply("tools/call").result


def test_requests_without_extension_return_missing_capability_error(service):
    with kit.connect(service.server, use_tasks=False) as connection:
        codes = [
            get_error(connection.call_tool, "ask", {"questions": []}).code,
            get_error(connection.get_task, "a").code,
            get_error(connection.cancel_task, "a").code,
            get_error(connection.update_task, "a", {}).code,
        ]
    with kit.raw(service.server) as raw_connection:
        request = make_request(1, "subscriptions/listen", notifications={"taskIds": ["a"]})
        raw_connection.send(request.payload)
    codes.append(raw_connection.trace.reply("subscriptions/listen").error["code"])
    assert codes == [MISSING_REQUIRED_CLIENT_CAPABILITY] * 5


def test_cancelled_ordinary_call_stops_tool(service):
    with kit.connect(service.server, use_tasks=False) as connection:
        future = connection.submit_operation(
            lambda client: client.call_tool("sleep", {"seconds": 9})
        )
        wait_until(lambda: service.log)
        future.cancel()
        wait_until(lambda: "cancelled" in service.log)


def test_invalid_arguments_create_no_task(connection):
    result = connection.start_tool_call("sleep", {"seconds": "long"})
    assert isinstance(result, CallToolResult) and result.is_error


def test_resolver_input_is_collected_before_task_is_created(service, connection):
    def request_name():
        return Elicit("who", NameForm)

    @service.server.tool()
    async def greet_user(form: Annotated[NameForm, Resolve(request_name)], ctx: Context) -> str:
        await service.tasks.start_task(ctx)
        return form.name

    assert connection.call_tool("greet_user").content[0].text == "WHO"
    result_types = [message.result.get("resultType") for message in connection.trace.messages]
    assert result_types.index("input_required") < result_types.index("task")


def test_report_progress_in_task_sends_no_notification(service, connection):
    @service.server.tool()
    async def build_report(ctx: Context) -> str:
        await service.tasks.start_task(ctx)
        await ctx.report_progress(1)
        await asyncio.sleep(0.01)
        await ctx.report_progress(2)
        return "done"

    async def ignore_progress(progress, total, message):
        pass

    assert (
        connection.call_tool("build_report", progress_callback=ignore_progress).content[0].text
        == "done"
    )
    assert "progress" not in [finding.rule for finding in connection.trace.lint()]


@pytest.mark.parametrize(
    ("limit_name", "seconds"), [("max_running_count", 60), ("max_stored_count", 0)]
)
def test_start_task_over_limit_returns_tool_error_until_expiry(limit_name, seconds):
    service = create_task_service(**{limit_name: 2})
    with kit.connect(service.server) as connection:
        start_sleep(connection, seconds)
        start_sleep(connection, seconds)
        assert limit_name in connection.call_tool("sleep", {"seconds": 0}).content[0].text
        service.clock.advance_time(3_600)
        assert not connection.call_tool("sleep", {"seconds": 0}).is_error


@pytest.mark.parametrize("value", [0, -1, 1.5, "60", None, True])
def test_extension_with_invalid_ttl_names_parameter(value):
    with pytest.raises(ValueError, match="ttl_ms must be a positive integer"):
        TasksServerExtension(ttl_ms=value)


def test_start_task_on_server_without_extension_logs_fix():
    server = MCPServer("no-extension")

    @server.tool()
    async def run_job(ctx: Context) -> None:
        await TasksServerExtension().start_task(ctx)

    with kit.connect(server) as connection:
        assert connection.call_tool("run_job").is_error
    assert "extensions=[tasks]" in connection.trace.stderr


def test_copied_package_with_only_sdk_runs_task_without_kit(tmp_path):
    shutil.copytree(ROOT / "mcp_kit" / "tasks", tmp_path / "my_tasks")
    source = """
import asyncio, sys
from mcp import Client
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from my_tasks import TasksClientExtension, TasksServerExtension

tasks = TasksServerExtension(poll_interval_ms=1)
server = MCPServer("copy", extensions=[tasks])

@server.tool()
async def run_job(ctx: Context) -> str:
    await tasks.start_task(ctx)
    return "done"

async def main():
    extension = TasksClientExtension(on_poll=lambda task: print(task.status))
    async with Client(server, extensions=[extension]) as client:
        print((await client.call_tool("run_job")).content[0].text, "mcp_kit" in sys.modules)

asyncio.run(main())
"""
    output = subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, text=True)
    assert output.split() == ["completed", "done", "False"]
