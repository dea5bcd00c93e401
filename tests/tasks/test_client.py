"""The client side of the Tasks extension, and its use by `kit.connect`, the host and the stepper."""

import itertools

import pytest
from mcp import MCPError
from mcp.client.extension import advertise
from mcp.server import MCPServer
from mcp.server.extension import Extension, MethodBinding
from mcp_types import CLIENT_CAPABILITIES_META_KEY, ErrorData
from pydantic import ValidationError

import mcp_kit as kit
from mcp_kit.protocol.methods import TASKS_SPEC_URL
from mcp_kit.servers import calculator
from mcp_kit.tasks import EXTENSION_ID, TasksClientExtension
from mcp_kit.tasks.messages import TaskParams
from mcp_kit.views.diagram import Diagram
from tests.support.task_servers import (
    create_task_service,
    respond_to_form,
    run_every_task_operation,
)
from tests.support.waiting import wait_until

TASK = {
    "taskId": "a",
    "status": "working",
    "createdAt": "2030-01-01T09:00:00Z",
    "lastUpdatedAt": "2030-01-01T09:00:00Z",
    "ttlMs": 600_000,
    "pollIntervalMs": 0,
}
FORM_REQUEST = {
    "method": "elicitation/create",
    "params": {"message": "?", "requestedSchema": {"type": "object", "properties": {}}},
}


def connect_to_mock(poll_results):
    """Connect to a server whose tasks/get returns `TASK` with each of these changes in turn."""
    remaining_results = iter(poll_results)

    async def get_task(ctx, params):
        return TASK | next(remaining_results)

    async def acknowledge_request(ctx, params):
        return {}

    class MockExtension(Extension):
        identifier = EXTENSION_ID

        def methods(self):
            handlers = {
                "get": get_task,
                "update": acknowledge_request,
                "cancel": acknowledge_request,
            }
            return [MethodBinding(f"tasks/{name}", TaskParams, handlers[name]) for name in handlers]

        async def intercept_tool_call(self, params, ctx, call_next):
            return TASK | {"resultType": "task"}

    server = MCPServer("mock", extensions=[MockExtension()])
    return kit.connect(server, elicitation_callback=respond_to_form)


def get_methods(connection):
    return [message.method for message in connection.trace.messages if message.method]


def get_declared_extensions(connection):
    connection.list_tools()
    capabilities = connection.trace.request("tools/list").meta[CLIENT_CAPABILITIES_META_KEY]
    return list(capabilities.get("extensions", {}))


def test_connect_declares_tasks_only_to_server_that_advertises_it():
    with kit.connect(calculator.server) as connection:
        assert get_declared_extensions(connection) == []
    with kit.connect(create_task_service().server, extensions=[advertise("a.b/c")]) as connection:
        assert get_declared_extensions(connection) == ["a.b/c", EXTENSION_ID]


def test_connect_with_own_extension_reports_each_poll():
    statuses = []
    extension = TasksClientExtension(on_poll=lambda task: statuses.append(task.status))
    options = {"extensions": [extension], "elicitation_callback": respond_to_form}
    with kit.connect(create_task_service().server, **options) as connection:
        assert connection.call_tool("ask", {"questions": ["a", "b"]}).content[0].text == "A B"
    assert statuses == ["input_required", "completed"]


def test_call_tool_with_repeated_input_request_responds_once():
    input_required = {"status": "input_required", "inputRequests": {"key": FORM_REQUEST}}
    completed = {"status": "completed", "result": {"content": []}}
    with connect_to_mock([input_required, input_required, completed]) as connection:
        assert connection.call_tool("work").content == []
    assert get_methods(connection).count("tasks/update") == 1


@pytest.mark.parametrize(
    ("changes", "error_class", "expected_text"),
    [
        ({"ttlMs": 1}, RuntimeError, "after its ttlMs of 1"),
        ({"status": "completed"}, ValidationError, "must have a result"),
        ({"status": "paused"}, ValidationError, "status"),
        (
            {
                "status": "input_required",
                "inputRequests": dict.fromkeys(map(str, range(101)), FORM_REQUEST),
            },
            RuntimeError,
            "more than 100 input requests",
        ),
    ],
)
def test_call_tool_with_faulty_server_raises_and_cancels_task(changes, error_class, expected_text):
    connection = connect_to_mock(itertools.repeat(changes))
    with connection, pytest.raises(error_class, match=expected_text):
        connection.call_tool("work")
    assert get_methods(connection)[-1] == "tasks/cancel"


def test_call_tool_with_refusing_callback_raises_and_cancels_task():
    async def refuse_form(context, params):
        return ErrorData(code=1, message="No user is present.")

    with kit.connect(create_task_service().server, elicitation_callback=refuse_form) as connection:
        with pytest.raises(MCPError, match="No user is present"):
            connection.call_tool("ask", {"questions": ["a"]})
        task_id = connection.trace.reply("tools/call").result["taskId"]
        assert connection.get_task(task_id).status == "cancelled"


def test_wait_for_task_when_interrupted_does_not_cancel_task():
    def interrupt_wait(task):
        raise ValueError("Stop waiting.")

    with kit.connect(create_task_service().server) as connection:
        task_id = connection.start_tool_call("sleep", {"seconds": 60}).task_id
        with pytest.raises(ValueError, match="Stop waiting"):
            connection.wait_for_task(task_id, interrupt_wait)
        assert connection.get_task(task_id).status == "working"


@pytest.mark.parametrize("is_stopped", [False, True])
def test_chat_with_task_returns_result_or_cancels_on_stop(is_stopped):
    service = create_task_service()
    with kit.Host({"jobs": service.server}, approve=lambda call: True) as host:
        panel = kit.chat(host).send_question('call sleep {"seconds": 60}')
        connection = host.connections["jobs"]
        wait_until(lambda: "tasks/get" in get_methods(connection))
        if is_stopped:
            panel.stop_button.click()
            wait_until(lambda: "cancelled" in service.log)
        else:
            service.clock.advance_time(60)
        wait_until(lambda: panel.turn.is_done)
    assert ("tasks/cancel" in get_methods(connection)) == is_stopped
    assert ("Slept for 60 s." in repr(panel.turn)) != is_stopped


@pytest.fixture(scope="module")
def trace():
    served = kit.serve(create_task_service().server)
    with served, kit.connect(served.url, elicitation_callback=respond_to_form) as connection:
        run_every_task_operation(connection)
    return connection.trace


def test_lint_of_every_task_operation_over_http_reports_no_protocol_violation(trace):
    assert {finding.rule for finding in trace.lint()} <= {"parameter-description"}


def test_stepper_links_each_task_message_to_extension(trace):
    explanations = [arrow.explanation for arrow in Diagram(trace.events).arrows]
    sections = {
        explanation.label: explanation.spec_url.removeprefix(TASKS_SPEC_URL)
        for explanation in explanations
        if explanation.task_statuses
    }
    assert sections.pop("result") == "#task-cancellation"
    assert sections.pop("task created: working") == "#task-creation"
    assert sections.pop("tasks/update") == "#task-update-requests"
    assert sections.pop("tasks/cancel") == "#task-cancellation"
    assert set(sections.values()) == {"#task-polling"}
    assert {explanation.label for explanation in explanations if explanation.is_failure} == {
        "task failed",
        "task completed: tool error",
    }


def test_stepper_tracks_statuses_of_each_task_separately(trace):
    histories = {arrow.explanation.task_statuses for arrow in Diagram(trace.events).arrows}
    assert ("working", "input_required", "completed") in histories
    assert ("working", "cancelled") in histories
    assert "Task status so far: working → cancelled." in trace[-6:].show().html
