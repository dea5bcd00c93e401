"""Checks for `follow_task`: the polling loop of a client."""

import contextlib
import copy
import itertools
import time
from collections.abc import Callable, Iterator
from random import Random
from types import ModuleType
from typing import Any
from unittest import mock

from mcp import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.shared.exceptions import SessionNotFoundError
from mcp_types import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    CallToolResult,
    CreateMessageRequest,
    CreateMessageRequestParams,
    ElicitRequest,
    ElicitRequestFormParams,
    ElicitRequestURLParams,
    ElicitResult,
    ErrorData,
    ImageContent,
    ListRootsRequest,
    ListRootsResult,
    TextContent,
)

from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    code_check,
    create_random,
    format_value,
    truncate_text,
)
from mcp_kit.tasks import GetTaskResult

from ..module_instances import patch_with_aliases
from ..shifted_clock import offset_clocks
from ..virtual_clock import VirtualClock
from .task_clients import generate_names

Poll = dict[str, Any]
"""The fields of a `GetTaskResult` that differ from the defaults."""

TASK_ID = "Task 007"
PAST_TIMESTAMP = "2020-01-01T09:00:00Z"
FUTURE_TIMESTAMP = "2120-01-01T09:00:00Z"
MAX_STATUS_LIST_CHARACTERS = 150
REQUEST_SECONDS = 0.2
USER_SECONDS = 600.0
MAX_POLL_COUNT = 2_000
MAX_REQUEST_COUNT = 200
WORKING_POLL: Poll = {"status": "working"}


def reject_real_sleep(seconds: float) -> None:
    """Replace `time.sleep`, which would block the check."""
    cause = "Call the parameter `sleep`, and not `time.sleep`."
    raise CheckFailedError("follow_task", "no call of time.sleep", f"time.sleep({seconds})", cause)


@contextlib.contextmanager
def offset_real_clocks(module: ModuleType) -> Iterator[VirtualClock]:
    """Add a virtual offset to every clock that `module` can read, so that its timeouts elapse."""
    clock = VirtualClock(0.0)
    with offset_clocks(module, clock), patch_with_aliases(module, time, "sleep", reject_real_sleep):
        yield clock


def create_answer(question_number: int) -> object:
    """Create the default return value of `ask_user`."""
    return ElicitResult(action="accept", content={"answer": question_number})


class MockConnection:
    """A connection that returns fixed poll responses, and records what `follow_task` does.

    Attributes:
        actions: Each poll and each sleep, in order.
        questions: The request and the return value of each call of `ask_user`.
        responses: The poll number, the key and the value of each response to `update_task`.
        errors_by_key: The exception that `update_task` raises when it receives each key.
        create_answer: Returns the result of `ask_user` for a question's number.
    """

    def __init__(self, clock: VirtualClock, *polls: Poll | MCPError) -> None:
        self.clock = clock
        self.polls = polls
        self.poll_count = 0
        self.actions: list[str] = []
        self.questions: list[tuple[Any, object]] = []
        self.responses: list[tuple[int, str, object]] = []
        self.errors_by_key: dict[str, MCPError] = {}
        self.create_answer: Callable[[int], object] = create_answer
        self._has_raised = False
        self._failure: CheckFailedError | None = None
        statuses = ", ".join(
            poll["status"] if isinstance(poll, dict) else type(poll).__name__ for poll in polls
        )
        statuses = truncate_text(statuses, MAX_STATUS_LIST_CHARACTERS)
        self.description = f"follow_task, when the polls return: {statuses}"

    def get_task(self, task_id: str) -> GetTaskResult:
        self._assert_task_id("get_task", task_id)
        self._assert_is_active("another poll", self.poll_count < len(self.polls))
        self.clock.current_seconds += REQUEST_SECONDS
        self.actions.append("poll")
        poll = self.polls[self.poll_count]
        self.poll_count += 1
        if isinstance(poll, MCPError):
            self._has_raised = True
            raise poll
        fields: Poll = {"created_at": PAST_TIMESTAMP, "last_updated_at": PAST_TIMESTAMP, **poll}
        fields.setdefault("ttl_ms", None)
        if "result" in fields:
            fields["result"] = fields["result"].model_copy(deep=True)
        return GetTaskResult(task_id=task_id, **fields)

    def update_task(self, task_id: str, responses: dict[str, Any]) -> None:
        self._assert_task_id("update_task", task_id)
        self._assert_is_active("another call of update_task")
        for key, response in responses.items():
            if key in self.errors_by_key:
                self._has_raised = True
                raise self.errors_by_key[key]
            self.responses.append((self.poll_count, key, copy.copy(response)))

    def run_submission(self, module: ModuleType) -> object:
        """Call the submission's `follow_task` with this connection, and return its result."""

        def ask_user(request: object) -> object:
            if not hasattr(request, "method"):
                cause = "Pass a value of `input_requests` to `ask_user`."
                raise CheckFailedError("ask_user", "a request", format_value(request), cause)
            self._assert_is_active("another question")
            self.clock.current_seconds += USER_SECONDS
            answer = self.create_answer(len(self.questions) + 1)
            self.questions.append((request, answer))
            return copy.deepcopy(answer)

        def sleep(seconds: float) -> None:
            self._assert_is_active("another sleep")
            self.clock.current_seconds += float(seconds)
            self.actions.append(format_sleep(seconds))

        try:
            return module.follow_task(self, TASK_ID, ask_user, sleep)
        finally:
            if self._failure:  # The submission may have caught it.
                raise self._failure

    def clear_records(self) -> None:
        """Reset the poll count and the records, so that another call can use this connection."""
        self.poll_count = 0
        self._has_raised = False
        self._failure = None
        self.actions.clear()
        self.questions.clear()
        self.responses.clear()

    def assert_actions(self) -> None:
        """Assert one sleep between each two polls, for the interval of the earlier poll."""
        intervals_ms = [poll.get("poll_interval_ms") for poll in self._list_pending_polls()]
        expected_actions = ["poll"]
        for interval_ms in intervals_ms:
            expected_actions += [
                format_sleep(1 if interval_ms is None else interval_ms / 1000),
                "poll",
            ]
        if self.actions != expected_actions:
            description = f"follow_task, when the poll intervals are {format_value(intervals_ms)}"
            cause = (
                "Sleep once between two polls, in seconds, for the interval of the latest "
                "response. Use 1 second only if the interval is None."
            )
            assert_equal(description, self.actions, expected_actions, cause)

    def assert_responses(self) -> None:
        """Assert one question and one response for each key, after the first poll that has it."""
        requests_by_key: dict[str, object] = {}
        expected_keys = []
        for poll_number, poll in enumerate(self._list_pending_polls(), 1):
            for key, request in poll.get("input_requests", {}).items():
                if key not in requests_by_key:
                    requests_by_key[key] = request
                    expected_keys.append(f"{key!r} after poll {poll_number}")
        actual_keys = [
            f"{key!r} after poll {poll_number}" for poll_number, key, _ in self.responses
        ]
        cause = (
            "These are the answered keys. Answer each new key once, under the key of its request, "
            "before the next poll."
        )
        assert_equal(self.description, sorted(actual_keys), sorted(expected_keys), cause)
        sent_pairs = [(requests_by_key[key], response) for _, key, response in self.responses]
        for pair in self.questions:
            if pair not in sent_pairs:
                cause = "Ask once for each key, with its request. Send the return value unchanged."
                expected = f"the response {format_value(pair[1])}"
                raise CheckFailedError(self.description, expected, "no such response", cause)
            sent_pairs.remove(pair)
        cause = "These responses are not from `ask_user`. Call it for each new key."
        assert_equal(self.description, [response for _, response in sent_pairs], [], cause)

    def assert_outcome(self, module: ModuleType) -> None:
        """Run the submission, and assert the result or the exception that ends it."""
        last_poll = self.polls[-1]
        if self.errors_by_key:
            [last_poll] = self.errors_by_key.values()
        if isinstance(last_poll, dict) and last_poll["status"] != "failed":
            cause = "Only a terminal status ends the loop. Return `result` unchanged, or None."
            assert_equal(
                self.description, self.run_submission(module), last_poll.get("result"), cause
            )
            return
        error = last_poll["error"] if isinstance(last_poll, dict) else last_poll.error
        expected = f"MCPError({error.code}, {error.message!r})"
        raised_error = None
        try:
            actual = f"the return value {format_value(self.run_submission(module))}"
        except MCPError as caught_error:
            actual = f"MCPError({caught_error.code}, {caught_error.message!r})"
            raised_error = caught_error
        if raised_error is None or actual != expected:
            cause = "The caller must receive an `MCPError` with the original code and message."
            raise CheckFailedError(self.description, expected, actual, cause)
        if isinstance(last_poll, MCPError):
            assert_equal(
                self.description,
                [type(raised_error).__name__, raised_error.error.data],
                [type(last_poll).__name__, error.data],
                "These are the error's class and `data`. Do not catch an error from `connection`.",
            )

    def assert_all_rules(self, module: ModuleType) -> None:
        """Run the submission, and assert its outcome, its sleeps and its responses."""
        self.assert_outcome(module)
        self.assert_actions()
        self.assert_responses()

    def _list_pending_polls(self) -> list[Poll]:
        return [poll for poll in self.polls[:-1] if isinstance(poll, dict)]

    def _assert_task_id(self, method_name: str, task_id: str) -> None:
        if task_id != TASK_ID:
            assert_equal(f"the id passed to {method_name}", task_id, TASK_ID, "Pass `task_id`.")

    def _assert_is_active(self, action: str, is_allowed: bool = True) -> None:
        if self._has_raised or not is_allowed:
            cause = "Stop at each terminal status, and at an error from `connection`."
            self._failure = CheckFailedError(self.description, "the end of the loop", action, cause)
            raise self._failure


def format_sleep(seconds: float) -> str:
    """Describe a sleep, to the microsecond."""
    return f"sleep {float(round(seconds, 6)):.15g}"


def create_completed_poll(is_error: bool = False) -> Poll:
    """Create the last poll of a task whose result has one text block."""
    content: list[Any] = [TextContent(text=generate_names("report", 1)[0])]
    return {"status": "completed", "result": CallToolResult(content=content, is_error=is_error)}


def create_form_request(message: str) -> ElicitRequest:
    """Create a request for a form that has one field."""
    schema = {"type": "object", "properties": {"answer": {"type": "integer", "default": 1}}}
    return ElicitRequest(params=ElicitRequestFormParams(message=message, requested_schema=schema))


def create_input_poll(**messages_by_key: str) -> Poll:
    """Create a poll that has one form request for each key."""
    input_requests = {key: create_form_request(text) for key, text in messages_by_key.items()}
    return {"status": "input_required", "input_requests": input_requests, "poll_interval_ms": 300}


def generate_common_fields(generator: Random) -> Poll:
    """Generate the fields that a poll has in every status."""
    intervals_ms = [None, None, 0, 1, 49, 1000, 1234, 1234, 90_000, 86_400_001]
    return {
        "poll_interval_ms": generator.choice(intervals_ms),
        "ttl_ms": generator.choice([None, 0, 60_000]),
        "status_message": generator.choice([None, "", "0 failed, 0 cancelled, 1 completed"]),
        "created_at": generator.choice([PAST_TIMESTAMP, FUTURE_TIMESTAMP]),
        "last_updated_at": generator.choice([PAST_TIMESTAMP, FUTURE_TIMESTAMP]),
    }


def generate_connection(
    clock: VirtualClock, generator: Random, last_poll: Poll | MCPError
) -> MockConnection:
    """Generate a connection whose polls end with `last_poll`, and whose answers are generated."""
    keys = ["", "1", "01", "a", "A", " a", *(f"input-{index}" for index in range(14, 0, -1))]
    empty_form = ElicitRequestFormParams(
        message="Continue?", requested_schema={"type": "object", "properties": {}}
    )
    requests = [
        *map(create_form_request, ["Colour?", "Password?", ""]),
        ElicitRequest(params=empty_form),
        ElicitRequest(params=ElicitRequestURLParams(message="Pay.", url="https://example.com")),
        ListRootsRequest(),
        CreateMessageRequest(params=CreateMessageRequestParams(messages=[], max_tokens=1)),
    ]
    polls: list[Poll] = []
    for _ in range(generator.choice([0, 1, 3, 3, 20])):
        poll = WORKING_POLL | generate_common_fields(generator)
        if generator.random() < 0.7:
            poll_keys = generator.sample(keys, generator.choice([0, 1, 1, 2, 12]))
            poll["status"] = "input_required"
            poll["input_requests"] = {key: generator.choice(requests) for key in poll_keys}
        polls.append(poll)
    if isinstance(last_poll, dict):
        last_poll = last_poll | generate_common_fields(generator)

    def generate_answer(question_number: int) -> object:
        content: Any = {"number": question_number, "text": " A ", "on": False}
        if generator.random() < 0.4:
            return ElicitResult(action="accept", content=generator.choice([content, {}, None]))
        action: Any = generator.choice(["decline", "cancel"])
        answers = [ElicitResult(action=action)] * 3
        return generator.choice([*answers, ListRootsResult(roots=[]), {"action": action}, {}, None])

    connection = MockConnection(clock, *polls, last_poll)
    connection.create_answer = generate_answer
    return connection


@code_check("follow_task", "polls until the task is completed, and returns its result")
def check_result_is_returned(module: ModuleType) -> None:
    with offset_real_clocks(module) as clock:
        for poll_count, is_error in (
            (2, False),
            (0, True),
            (120, False),
            (MAX_POLL_COUNT - 1, False),
        ):
            completed_poll = create_completed_poll(is_error)
            connection = MockConnection(clock, *[WORKING_POLL] * poll_count, completed_poll)
            description = f"follow_task, for a task that is completed at poll {poll_count + 1}"
            cause = (
                "Poll in a loop. Return the `result` of a completed task, even for a tool error."
            )
            result = connection.run_submission(module)
            assert_equal(description, result, completed_poll["result"], cause)
        blocks = [
            TextContent(text="Error: failed"),
            ImageContent(data="AA==", mime_type="image/png"),
        ]
        for content, is_error, structured_content in itertools.product(
            ([], blocks), (False, True), (None, {}, {"result": 0, "error": "a"})
        ):
            fields = {"content": content, "isError": is_error, "_meta": {"com.example/id": 1}}
            result = CallToolResult.model_validate(
                fields | {"structuredContent": structured_content}
            )
            MockConnection(clock, {"status": "completed", "result": result}).assert_outcome(module)


@code_check("follow_task", "sleeps for the latest poll interval between two polls")
def check_poll_interval_is_used(module: ModuleType) -> None:
    intervals_ms = [create_random("interval").randrange(1001, 9000, 2), None, 250, 0, 400_000_000]
    polls = [WORKING_POLL | {"poll_interval_ms": interval_ms} for interval_ms in intervals_ms]
    input_poll = create_input_poll(a="Colour?")
    with offset_real_clocks(module) as clock:
        for pending_polls in (
            [*polls, input_poll, input_poll],
            [],
            *([poll] * 110 for poll in polls),
        ):
            connection = MockConnection(clock, *pending_polls, create_completed_poll())
            connection.run_submission(module)
            connection.assert_actions()


@code_check("follow_task", "answers each input request once")
def check_each_request_is_answered_once(module: ModuleType) -> None:
    first_key, second_key, third_key = generate_names("key", 3)
    polls = [
        create_input_poll(**{first_key: "Colour?", second_key: "Size?"}),
        create_input_poll(**{second_key: "Which size?"}),
        WORKING_POLL,
        create_input_poll(**{first_key: "Colour?", third_key: "Colour?"}),
        create_completed_poll(),
    ]
    with offset_real_clocks(module) as clock:
        connection = MockConnection(clock, *polls)
        for _ in range(2):  # Another call can receive the same keys on the same connection.
            connection.clear_records()
            connection.run_submission(module)
            assert_equal(
                connection.description,
                sorted(request.params.message for request, _ in connection.questions),
                ["Colour?", "Colour?", "Size?"],
                "These are the questions. Ask once for each key, and store keys for one call only.",
            )
            connection.assert_responses()
        generator = create_random("completed tasks")
        for index in range(25):
            last_poll = create_completed_poll(is_error=index % 2 == 0)
            generate_connection(clock, generator, last_poll).assert_all_rules(module)
        many_keys_poll = create_input_poll(
            **dict.fromkeys(generate_names("key", MAX_REQUEST_COUNT), "Size?")
        )
        single_key_polls = [create_input_poll(**{str(index): "Size?"}) for index in range(110)]
        for pending_polls in ([many_keys_poll] * 2, single_key_polls * 2, polls[:1] * 1100):
            MockConnection(clock, *pending_polls, polls[-1]).assert_all_rules(module)

        def follow_other_task(question_number: int) -> object:
            other_polls = [create_input_poll(**{second_key: "Name?", "other": "Age?"}), polls[-1]]
            other_connection = MockConnection(clock, *other_polls)
            other_connection.description += ", during another call of follow_task"
            other_connection.assert_all_rules(module)
            return create_answer(question_number)

        connection = MockConnection(clock, *polls)
        connection.description += ", and ask_user calls follow_task for another task"
        connection.create_answer = follow_other_task
        connection.assert_all_rules(module)


@code_check("follow_task", "returns None for a cancelled task")
def check_cancelled_task_returns_none(module: ModuleType) -> None:
    cancelled_poll = {"status": "cancelled"}
    generator = create_random("cancelled tasks")
    with offset_real_clocks(module) as clock:
        connection = MockConnection(clock, WORKING_POLL, cancelled_poll)
        assert_equal(
            connection.description, connection.run_submission(module), None, "Return None."
        )
        for _ in range(10):
            generate_connection(clock, generator, cancelled_poll).assert_all_rules(module)


def assert_update_error_propagates(
    module: ModuleType, clock: VirtualClock, error: MCPError, failing_key: str
) -> None:
    """Assert the exception when `update_task` raises `error` for the key "a", "b" or "c"."""
    polls = [create_input_poll(a="Colour?", b="Size?"), create_input_poll(c="Name?")]
    connection = MockConnection(clock, *polls, create_completed_poll())
    connection.errors_by_key[failing_key] = error
    connection.description += f", and update_task raises {type(error).__name__}"
    connection.assert_outcome(module)


def assert_exception_leaves_no_state(module: ModuleType, clock: VirtualClock) -> None:
    """End a call with each kind of exception, and assert a second call on the same connection."""
    polls = [create_input_poll(a="Colour?", b="Size?"), create_input_poll(c="Name?")]
    error = MCPError(INTERNAL_ERROR, "The request failed.")
    last_polls: dict[str, Poll | MCPError] = {
        "get_task raised an exception": error,
        "the task failed": {"status": "failed", "error": error.error},
        "the task was cancelled": {"status": "cancelled"},
        "update_task raised an exception": create_completed_poll(),
        "ask_user raised an exception": create_completed_poll(),
    }
    for scenario, last_poll in last_polls.items():
        connection = MockConnection(clock, *polls, last_poll)
        if scenario.startswith("update_task"):
            connection.errors_by_key["c"] = error
        if scenario.startswith("ask_user"):
            connection.create_answer = mock.Mock(side_effect=[create_answer(1), EOFError()])
        with contextlib.suppress(Exception):
            connection.run_submission(module)
        connection.clear_records()
        connection.errors_by_key.clear()
        connection.create_answer = create_answer
        connection.polls = (*polls, create_completed_poll())
        connection.description = f"a second call of follow_task, after {scenario} in the first"
        connection.assert_all_rules(module)


@code_check("follow_task", "raises the error of a failed task or a failed poll")
def check_errors_are_raised(module: ModuleType) -> None:
    generator = create_random("errors")
    code = generator.randint(1000, 9999)
    error = ErrorData(code=code, message=f"The quota of {code} pages is exhausted.")
    failed_poll: Poll = {"status": "failed", "error": error, "status_message": "The job failed."}
    codes = [*range(-32003, -31999), *range(-32022, -32019), -32042, *range(-32603, -32599)]
    codes += [-32700, -32800, -1, 0, 408, 429, 503]
    messages = ["Task not found.", "The request timed out.", "Cancelled", "Already answered"]
    messages += ["The task has expired.", "Connection closed", " A\nb ", "", "Long. " * 200]
    with offset_real_clocks(module) as clock:
        MockConnection(clock, WORKING_POLL, failed_poll).assert_all_rules(module)
        for error_type, code in [
            (MCPError, INVALID_PARAMS),
            (MCPError, INTERNAL_ERROR),
            (RequestTimeoutError, -32001),
            (ConnectionClosedError, -32000),
            (SessionNotFoundError, -32600),
        ]:
            generated_error = error_type(code, generator.choice(messages))
            error = ErrorData(code=code, message=generator.choice(messages))
            for last_poll in (generated_error, failed_poll | {"error": error}):
                generate_connection(clock, generator, last_poll).assert_all_rules(module)
            for message, failing_key in zip(messages, itertools.cycle("abc")):
                poll_error = error_type(code, message)
                MockConnection(clock, WORKING_POLL, poll_error).assert_outcome(module)
                assert_update_error_propagates(module, clock, poll_error, failing_key)
                error = ErrorData(code=code, message=message, data=generator.choice([None, "a"]))
                MockConnection(clock, failed_poll | {"error": error}).assert_outcome(module)
        for code, pending_polls in itertools.product(
            codes, ([], [WORKING_POLL], [create_input_poll(a="Colour?")])
        ):
            error_data = generator.choice([None, {"retryAfter": 1}])
            error = ErrorData(code=code, message=generator.choice(messages), data=error_data)
            last_polls: list[Poll | MCPError] = [
                {"status": "failed", "error": error},
                MCPError.from_error_data(error),
            ]
            for final_poll in last_polls:
                MockConnection(clock, *pending_polls, final_poll).assert_all_rules(module)
            update_error = MCPError.from_error_data(error)
            assert_update_error_propagates(module, clock, update_error, generator.choice("abc"))
        assert_exception_leaves_no_state(module, clock)
