"""Checks for the asyncio appendix. A check ends each call itself, so none depends on time."""

import asyncio
import copy
import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, product
from random import Random
from types import ModuleType

from mcp_types import CallToolResult, TextContent

from mcp_kit.grading import (
    CheckFailedError,
    JsonObject,
    assert_equal,
    code_check,
    create_random,
    format_value,
)

from .assertions import assert_list_is_unchanged
from .call_exceptions import create_exceptions
from .edge_values import generate_arguments
from .module_instances import patch_with_aliases
from .random_words import generate_word
from .recording_server import RecordingServer, create_result, create_text_result
from .virtual_clock import SECONDS_PER_DAY, VirtualClock, use_virtual_clock

MAX_CALL_COUNT = 300
MAX_LIMIT = 200
# An answer has this many iterations of the event loop, plus some for each call, to start a call.
MAX_IDLE_ITERATION_COUNT = 150
ITERATION_COUNT_PER_CALL = 5
ITERATION_SECONDS = 0.0001
MAX_BLOCKED_SECONDS = MAX_IDLE_ITERATION_COUNT * ITERATION_SECONDS
# These iterations let an answer that ignores `limit` start too many calls.
EXTRA_ITERATION_COUNT = 4

Outcome = CallToolResult | Exception


@dataclass(frozen=True)
class PlannedCall:
    """One item of `calls`, and the behavior of its tool.

    Attributes:
        name: The tool's name.
        arguments: The tool's arguments.
        outcome: The result that the call returns, or the exception that it raises.
        is_immediate: Whether the call ends without yielding to the event loop.
    """

    name: str
    arguments: JsonObject
    outcome: Outcome
    is_immediate: bool = False


@dataclass(eq=False)
class MockClient:
    """A client whose calls run until a check sets their events.

    Attributes:
        planned_calls: The calls that `call_many` receives.
        waiting_indexes: The indexes in `planned_calls` of the calls that have not started.
        events_by_index: The event that ends each running call, in the order of their starts.
        unexpected_calls: The name and the arguments of each repeated or altered call.
        peak_call_count: The largest number of calls that ran at the same time.
        cancelled_call_count: The number of calls that were cancelled or timed out.
        has_reordered_calls: Whether a call started before an earlier item of `planned_calls`.
    """

    planned_calls: Sequence[PlannedCall] = ()
    waiting_indexes: list[int] = field(default_factory=list)
    events_by_index: dict[int, asyncio.Event] = field(default_factory=dict)
    unexpected_calls: list[tuple[str, object]] = field(default_factory=list)
    peak_call_count: int = 0
    cancelled_call_count: int = 0
    has_reordered_calls: bool = False

    def expect_calls(self, planned_calls: Sequence[PlannedCall]) -> None:
        """Prepare for a call of `call_many` that receives `planned_calls`."""
        self.planned_calls = planned_calls
        self.waiting_indexes = list(range(len(planned_calls)))
        self.peak_call_count = 0

    @property
    def session(self) -> "MockClient":
        """This client, for an answer that uses `client.session.call_tool`."""
        return self

    async def call_tool(
        self,
        name: str,
        arguments: JsonObject | None = None,
        read_timeout_seconds: float | None = None,
        *other_options: object,
        **keyword_options: object,
    ) -> CallToolResult:
        """Wait for the call's event, and then return or raise its outcome."""
        for index in self.waiting_indexes:
            call = self.planned_calls[index]
            if (call.name, call.arguments) == (name, arguments or {}):
                break
        else:
            self.unexpected_calls.append((name, arguments))
            return CallToolResult(content=[], is_error=True)
        self.has_reordered_calls |= index != self.waiting_indexes[0]
        self.waiting_indexes.remove(index)
        self.peak_call_count = max(self.peak_call_count, len(self.events_by_index) + 1)
        # After a cancellation no call waits, so that even a bare `except` lets the loop close.
        if not (call.is_immediate or self.cancelled_call_count):
            await self._wait_for_event(index, read_timeout_seconds)
        if isinstance(call.outcome, Exception):
            raise call.outcome
        return call.outcome

    async def _wait_for_event(self, index: int, timeout_seconds: float | None) -> None:
        event = asyncio.Event()
        self.events_by_index[index] = event
        try:
            async with asyncio.timeout(timeout_seconds):
                await event.wait()
        except (asyncio.CancelledError, TimeoutError):
            self.cancelled_call_count += 1
            self.events_by_index.pop(index, None)
            raise


CallSelector = Callable[[list[int]], list[int]]
"""Selects the calls that end next, from the indexes of the running calls."""


def select_oldest_call(running_indexes: list[int]) -> list[int]:
    """Select the call that started first."""
    return running_indexes[:1]


def select_newest_call(running_indexes: list[int]) -> list[int]:
    """Select the call that started last, so that the first call is the slowest."""
    return running_indexes[-1:]


def select_all_calls(running_indexes: list[int]) -> list[int]:
    """Select every running call."""
    return running_indexes


def create_random_selector(generator: Random) -> CallSelector:
    """Create a selector of one or more random calls, which then end at the same time."""
    return lambda indexes: generator.sample(indexes, generator.randint(1, len(indexes)))


class CallManyRun:
    """One call of the learner's `call_many`, with assertions on each of its stages.

    Args:
        submission_module: The learner's module.
        clock: The clock of the running loop.
        planned_calls: The calls to make.
        limit: The maximum number of calls at the same time.
        client: The client of an earlier run, or None for a new client.
    """

    def __init__(
        self,
        submission_module: ModuleType,
        clock: VirtualClock,
        planned_calls: Sequence[PlannedCall],
        limit: int,
        client: MockClient | None = None,
    ) -> None:
        call_count = len(planned_calls)
        self._clock = clock
        self._limit = limit
        self._blocked_seconds = 0.0
        self._client = client or MockClient()
        self._client.expect_calls(planned_calls)
        self._description = (
            f"call_many(client, calls, limit={limit}), where len(calls) is {call_count}"
        )
        self._original_calls = [(call.name, call.arguments) for call in planned_calls]
        # Equal pairs are one object, as they are in `[pair] * 3`.
        pairs_by_literal = {repr(pair): copy.deepcopy(pair) for pair in self._original_calls}
        self._calls = [pairs_by_literal[repr(pair)] for pair in self._original_calls]
        awaitable = submission_module.call_many(self._client, self._calls, limit)
        if not inspect.isawaitable(awaitable):
            raise CheckFailedError(cause="Define `call_many` with `async def`.")
        self._task = asyncio.ensure_future(awaitable)

    def record_blocking_sleep(self, seconds: float) -> None:
        """Replace `time.sleep`, and add up the `seconds` that delay a call that could start."""
        if self._can_start_call():
            self._blocked_seconds += seconds

    async def assert_limit_is_reached(self, cause: str, ended_count: int = 0) -> None:
        """Assert that `limit` calls run, or else all the remaining calls, and never more."""
        client = self._client
        self._blocked_seconds = 0.0
        idle_count = 0
        max_idle_count = MAX_IDLE_ITERATION_COUNT + ITERATION_COUNT_PER_CALL * ended_count
        while self._can_start_call() and idle_count < max_idle_count:
            waiting_count = len(client.waiting_indexes)
            await self._clock.advance_time(ITERATION_SECONDS)
            idle_count = idle_count + 1 if len(client.waiting_indexes) == waiting_count else 0
        for _ in range(EXTRA_ITERATION_COUNT):
            await self._clock.advance_time(ITERATION_SECONDS)
        self._assert_calls_are_valid()
        if self._can_start_call():
            running_count = len(client.events_by_index)
            expected_count = min(self._limit, running_count + len(client.waiting_indexes))
            raise CheckFailedError(
                self._description,
                f"{expected_count} running at the same time",
                f"{running_count} running, and {len(client.waiting_indexes)} not started",
                cause,
            )
        if self._blocked_seconds > MAX_BLOCKED_SECONDS:
            raise CheckFailedError(
                self._description,
                "each waiting call to start immediately",
                f"a delay of {self._blocked_seconds:.3g} seconds",
                "`time.sleep` blocks the event loop, so no other call can start. Remove it.",
            )

    async def assert_calls_complete(self, select_calls: CallSelector) -> None:
        """End every call in the order of `select_calls`, and assert each stage and the result."""
        await self.end_calls(select_calls)
        await self.wait_for_results()
        self._assert_results_match()

    async def end_calls(self, select_calls: CallSelector) -> None:
        """End every call in the order of `select_calls`, and assert that waiting calls start."""
        cause = (
            "Calls that are awaited one by one do not overlap. Run `limit` tasks, each of which "
            "awaits `client.call_tool(...)` with no delay."
        )
        await self.assert_limit_is_reached(cause)
        events_by_index = self._client.events_by_index
        while events_by_index:
            await self._clock.advance_time(SECONDS_PER_DAY)  # Any timeout in the answer expires.
            await self.assert_limit_is_reached(cause)
            ended_indexes = select_calls(list(events_by_index))
            cause = (
                f"The call at index {ended_indexes[0]} ended, but no waiting call started. With "
                "fixed batches, or a fixed share for each task, one slow call delays others. "
                "Use a semaphore, and do not sleep."
            )
            for index in ended_indexes:
                events_by_index.pop(index).set()
                if isinstance(self._client.planned_calls[index].outcome, Exception):
                    cause = (
                        "A call raised an exception, and no waiting call started. Continue, and "
                        "use `async with`, which releases a semaphore even after an exception."
                    )
            await self.assert_limit_is_reached(cause, len(ended_indexes))

    async def wait_for_results(self) -> None:
        """Assert that `call_many` returns a list, after every call has ended."""
        call_count = len(self._original_calls)
        for _ in range(MAX_IDLE_ITERATION_COUNT + ITERATION_COUNT_PER_CALL * call_count):
            if self._task.done():
                break
            await self._clock.advance_time(1)
        self._assert_calls_are_valid()
        if not self._task.done():
            cause = "Every call has ended, but `call_many` still waits. Return the results."
            raise CheckFailedError(self._description, "a list", "no return", cause)
        results = self._task.result()
        if not isinstance(results, list):
            cause = "Await the calls, and return their results in a list."
            raise CheckFailedError(self._description, "a list", format_value(results), cause)

    async def end_oldest_call(self) -> None:
        """End only the call that started first, and let `call_many` store its result."""
        events_by_index = self._client.events_by_index
        events_by_index.pop(next(iter(events_by_index))).set()
        for _ in range(EXTRA_ITERATION_COUNT):
            await self._clock.advance_time(ITERATION_SECONDS)

    def assert_results_are_independent(self) -> None:
        """Assert that the returned list has only this run's results, after another run ended."""
        assert_equal(
            f"{self._description}, while it also runs for another client",
            [describe_outcome(result) for result in self._task.result()],
            [describe_outcome(call.outcome) for call in self._client.planned_calls],
            "The two calls share their results. Create the list inside `call_many`.",
        )

    def _can_start_call(self) -> bool:
        client = self._client
        return bool(client.waiting_indexes) and len(client.events_by_index) < self._limit

    def _assert_calls_are_valid(self) -> None:
        client = self._client
        if self._task.done():
            self._assert_outcome_is_not_raised()
        if client.unexpected_calls:
            raise CheckFailedError(
                self._description,
                "one call for each pair in `calls`",
                f"the additional call {format_value(client.unexpected_calls[0])}",
                "Make each call exactly once, with its own name and arguments, even if it fails.",
            )
        if client.cancelled_call_count:
            cause = "Let every call finish, however long it takes, and even if another call fails."
            raise CheckFailedError(self._description, "a result", "a cancelled call", cause)
        if client.peak_call_count > self._limit:
            raise CheckFailedError(
                self._description,
                f"{self._limit} running at the same time",
                f"{client.peak_call_count} running at the same time",
                "All calls must share one `Semaphore(limit)`, and hold it until they end.",
            )

    def _assert_outcome_is_not_raised(self) -> None:
        try:
            self._task.result()
        except Exception as error:
            errors = [error, *getattr(error, "exceptions", [])]
            if not any(call.outcome in errors for call in self._client.planned_calls):
                raise
            cause = (
                "Put any exception object in the list. "
                "`gather(..., return_exceptions=True)` does that."
            )
            actual = f"{type(error).__name__} was raised"
            raise CheckFailedError(self._description, "a list", actual, cause) from None

    def _assert_results_match(self) -> None:
        expected = [call.outcome for call in self._client.planned_calls]
        results = self._task.result()
        cause = "The list needs one item for each call, even for a call that failed."
        assert_equal(f"{self._description}, the length", len(results), len(expected), cause)
        assert_list_is_unchanged(self._description, "calls", self._calls, self._original_calls)
        for index, result in enumerate(results):
            outcome = expected[index]
            if result == outcome:
                continue
            # If calls start in another order, the client cannot distinguish equal pairs.
            duplicate_indexes = [
                other_index
                for other_index in range(index + 1, len(expected))
                if self._calls[other_index] == self._calls[index]
                and expected[other_index] == result
            ]
            if duplicate_indexes and self._client.has_reordered_calls:
                expected[duplicate_indexes[0]] = outcome
            else:
                cause = "Put each call's own result or exception object in the list, unchanged."
                if self._calls.count(self._calls[index]) > 1:
                    cause = "Equal pairs can have different results. Store each result by index."
                elif result in expected:
                    cause = "Calls end in any order. `gather` returns its list in call order."
                description = f"{self._description}, the item at index {index}"
                raise CheckFailedError(
                    description, describe_outcome(outcome), describe_outcome(result), cause
                )


def describe_outcome(outcome: object) -> str:
    """Describe a result by its texts, and any other object by its literal."""
    if not isinstance(outcome, CallToolResult):
        return format_value(outcome)
    texts = [block.text for block in outcome.content if isinstance(block, TextContent)]
    result_type = "tool error" if outcome.is_error else "result"
    return f"a {result_type} with the texts {format_value(texts)}"


def plan_calls(call_count: int) -> list[PlannedCall]:
    """Plan successful calls to one tool, each with different arguments and a different result."""
    return [
        PlannedCall("get_page", {"page": index}, create_text_result(f"Page {index}"))
        for index in range(call_count)
    ]


def generate_calls(generator: Random, outcomes: Sequence[Outcome]) -> list[PlannedCall]:
    """Plan one call for each outcome, with varied names and arguments. A few end immediately."""
    arguments_cycle = cycle([generate_arguments(generator), {}, {"page": 1}])
    names = [f"Shop.get-{generate_word(generator)}_{index}" for index in range(len(outcomes))]
    return [
        PlannedCall(name, next(arguments_cycle), outcome, is_immediate=generator.random() < 0.2)
        for name, outcome in zip(names, outcomes, strict=True)
    ]


def list_schedules() -> list[tuple[tuple[int, int], CallSelector]]:
    """List each combination of a call count and a limit with an order in which calls end."""
    select_random_calls = create_random_selector(create_random("call_many schedule"))
    selectors = [select_newest_call, select_oldest_call, select_random_calls]
    return list(product([(3, 2), (6, 2), (9, 4), (22, 2)], selectors))


async def assert_run_completes(
    submission_module: ModuleType,
    planned_calls: Sequence[PlannedCall],
    limit: int,
    select_calls: CallSelector = select_oldest_call,
) -> None:
    """Call `call_many`, end its calls in the order of `select_calls`, and assert its behavior."""
    with use_virtual_clock() as clock:
        run = CallManyRun(submission_module, clock, planned_calls, limit)
        await run.assert_calls_complete(select_calls)


@code_check("call_many", "runs `limit` calls at the same time, and never more")
async def check_concurrency_equals_limit(submission_module: ModuleType) -> None:
    with use_virtual_clock() as clock:
        client = MockClient()
        for call_count, limit in [(5, 3), (3, 1), (2, 2), (3, 8), (12, 5)]:
            run = CallManyRun(submission_module, clock, plan_calls(call_count), limit, client)
            await run.assert_calls_complete(select_all_calls)

        planned_calls = plan_calls(4)
        runs = [
            CallManyRun(submission_module, clock, planned_calls[start::2], 2) for start in range(2)
        ]
        cause = "`call_many` is also running for another client. Create the semaphore inside it."
        for run in runs:
            await run.assert_limit_is_reached(cause)
        await runs[0].end_oldest_call()
        for run in reversed(runs):
            await run.end_calls(select_all_calls)
            await run.wait_for_results()
        for run in runs:
            run.assert_results_are_independent()

        run = CallManyRun(submission_module, clock, plan_calls(MAX_CALL_COUNT), MAX_LIMIT)
        cause = "Use `limit` itself as the maximum, however large it is."
        # The virtual clock does not measure a blocking sleep.
        with patch_with_aliases(submission_module, time, "sleep", run.record_blocking_sleep):
            await run.assert_limit_is_reached(cause)
            await run.assert_calls_complete(select_all_calls)


@code_check("call_many", "starts the next call as soon as any call ends")
async def check_slow_call_does_not_delay_others(submission_module: ModuleType) -> None:
    with use_virtual_clock() as clock:
        for (call_count, limit), select_calls in list_schedules():
            run = CallManyRun(submission_module, clock, plan_calls(call_count), limit)
            await run.end_calls(select_calls)


@code_check("call_many", "returns the results in the order of `calls`")
async def check_results_keep_call_order(submission_module: ModuleType) -> None:
    generator = create_random("call_many order")
    schedules = [(sizes, select_newest_call) for sizes in product(range(1, 5), (1, 4))]
    for (call_count, limit), select_calls in [*schedules, *list_schedules()]:
        planned_calls = generator.sample(plan_calls(call_count), call_count)
        await assert_run_completes(submission_module, planned_calls, limit, select_calls)

    server = RecordingServer({name: create_text_result(name) for name in ("sunset", "forecast")})
    async with server.create_client() as client:
        calls = [("sunset", {"city": "Oslo"}), ("forecast", {"city": "York"})]
        results = await submission_module.call_many(client, calls, 2)
    actual = [result.content[0].text for result in results]
    cause = "Return the result of `await client.call_tool(name, arguments)` for each pair."
    assert_equal("call_many(a real client, calls, 2)", actual, ["sunset", "forecast"], cause)


@code_check("call_many", "makes each call exactly once, for any number of calls")
async def check_each_call_is_made_once(submission_module: ModuleType) -> None:
    await assert_run_completes(submission_module, [], 3)
    generator = create_random("call_many calls")
    results = [create_result(["Sold out"], is_error=True), CallToolResult(content=[])]
    results += [create_result([f"Result {index}"]) for index in range(10)]
    for limit in (1, 3, 20):
        await assert_run_completes(submission_module, generate_calls(generator, results), limit)

    # The distinct calls between the equal pairs reveal whether calls start in order.
    planned_calls = plan_calls(9)
    planned_calls[::4] = [PlannedCall("roll_die", {}, create_text_result(text)) for text in "461"]
    cause = "Make one call for each pair in `calls`, even if the pair is a duplicate."
    with use_virtual_clock() as clock:
        run = CallManyRun(submission_module, clock, planned_calls, len(planned_calls))
        await run.assert_limit_is_reached(cause)
        await run.end_calls(select_all_calls)
        for limit in (4, 1):
            run = CallManyRun(submission_module, clock, planned_calls, limit)
            await run.assert_limit_is_reached(cause)
            await run.assert_calls_complete(select_newest_call)


@code_check("call_many", "returns the exception of a failed call, and finishes the other calls")
async def check_exception_is_returned_as_result(submission_module: ModuleType) -> None:
    for index, error in enumerate(create_exceptions()):
        failed_call = PlannedCall("get_map", {}, error)
        if index == 0 or type(error) is ValueError:
            await assert_run_completes(submission_module, [failed_call], 1)
            await assert_run_completes(submission_module, [failed_call, *plan_calls(3)], 2)
        same_tool_calls = [failed_call, PlannedCall("get_map", {"page": 1}, create_result([]))]
        await assert_run_completes(submission_module, same_tool_calls, 1)

    generator = create_random("call_many exceptions")
    for limit, result_count in [(1, 10), (4, 0), (4, 10), (40, 0)]:
        outcomes: list[Outcome] = [call.outcome for call in plan_calls(result_count)]
        outcomes += create_exceptions()
        generator.shuffle(outcomes)
        planned_calls = generate_calls(generator, outcomes)
        select_calls = create_random_selector(generator)
        await assert_run_completes(submission_module, planned_calls, limit, select_calls)
