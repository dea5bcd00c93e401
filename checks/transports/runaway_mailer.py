"""Checks for `runaway_mailer`: progress, cancellation and concurrent calls.

The first check uses stdio and real time. The others run the server in memory on a `TimerClock`.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any
from unittest import mock

from mcp import Client
from mcp.server import MCPServer
from mcp.server.session import ServerSession
from mcp_types import CallToolResult

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    assert_equal,
    check,
    code_check,
    create_random,
    format_value,
)

from ..module_instances import load_new_instance
from ..virtual_clock import run_loop_iterations
from .timer_clock import TimerClock, get_real_time

MAX_LETTER_COUNT = 100
MAX_OVERLAPPING_CALL_COUNT = 5
PAUSE_SECONDS = 0.02
PAUSE_TOLERANCE_SECONDS = 1e-6
# These two durations are real time. A correct async answer waits for neither of them.
TIMEOUT_SECONDS = 5.0
THREAD_RESUME_SECONDS = 0.1
READY_TASK_ITERATION_COUNT = 4
REPORT_CAUSE = "Each report is (progress, total): the letters sent by this call, and `count`."
OUTBOX_CAUSE = "Append each letter to `outbox` exactly once, and keep `letters_sent` as it is."
RESULT_CAUSE = "Keep the text that the tool returns."
CONCURRENCY_CAUSE = "Calls must run independently. One call must not wait for another, or stop it."


@dataclass
class ProgressLog:
    """The (progress, total) of each notification of one call, except an optional first 0."""

    reports: list[tuple[float, float | None]] = field(default_factory=list)

    async def add_report(self, progress: float, total: float | None, message: str | None) -> None:
        """Record one notification. This is a `progress_callback`."""
        if progress != 0 or self.reports:
            self.reports.append((progress, total))


def list_expected_reports(sent_count: int, total_count: int) -> list[tuple[int, int]]:
    """List the reports for the first `sent_count` letters."""
    return [(index + 1, total_count) for index in range(sent_count)]


@check("runaway_mailer", "sends every letter, and reports each one with the total")
def check_each_letter_is_reported(submission: Submission) -> None:
    description = "send_letters(count=2)"
    progress_log = ProgressLog()
    result = submission.send_request(
        description,
        lambda connection: connection.call_tool(
            "send_letters", {"count": 2}, progress_callback=progress_log.add_report
        ),
    )
    result.assert_success()
    sent_count_result = submission.call_tool("letters_sent")
    assert_equal(description, progress_log.reports, list_expected_reports(2, 2), REPORT_CAUSE)
    sent_count_result.assert_value(2, OUTBOX_CAUSE)
    result.assert_value("Sent 2 letters.", RESULT_CAUSE)


async def poll_until(is_complete: Callable[[], bool], timeout_seconds: float) -> bool:
    """Run the event loop until `is_complete` returns True. Return False after a real timeout."""
    deadline = get_real_time() + timeout_seconds
    while True:
        await run_loop_iterations(READY_TASK_ITERATION_COUNT)
        if is_complete() or get_real_time() > deadline:
            return is_complete()


@dataclass
class RunningCall:
    """One call of `send_letters`. `progress_log` is None if the client requested no progress."""

    letter_count: int
    task: asyncio.Task[CallToolResult]
    progress_log: ProgressLog | None
    description: str


class MailerClient:
    """Calls the learner's server, and advances its clock one pause at a time.

    Attributes:
        clock: The server's clock.
        sent_counts_at_reports: For each report, its progress and the length of `outbox`.
    """

    def __init__(self, client: Client, clock: TimerClock, variables: dict[str, Any]) -> None:
        self.clock = clock
        self.sent_counts_at_reports: list[tuple[float, int]] = []
        self._client = client
        self._variables = variables
        self._calls: list[RunningCall] = []

    @property
    def outbox(self) -> list[object]:
        """A copy of the server's `outbox`."""
        return list(self._variables["outbox"])

    @property
    def sent_count(self) -> int:
        """The length of `outbox`."""
        return len(self._variables["outbox"])

    async def start_call(self, letter_count: int, has_progress: bool = True) -> RunningCall:
        """Start a call, and wait until it pauses or ends."""
        progress_log = ProgressLog() if has_progress else None
        callback = progress_log.add_report if progress_log else None
        arguments = {"count": letter_count}
        task = asyncio.create_task(
            self._client.call_tool("send_letters", arguments, progress_callback=callback)
        )
        description = f"send_letters(count={letter_count})"
        if not has_progress:
            description += ", with no progress token"
        if any(not call.task.done() for call in self._calls):
            description += ", during another call"
        call = RunningCall(letter_count, task, progress_log, description)
        self._calls.append(call)
        await self._wait_for_pause(call)
        return call

    async def end_next_pause(self, call: RunningCall) -> None:
        """End the earliest pause, and wait until every call has paused again or ended."""
        self.clock.advance_to_next_timer()
        await self._wait_for_pause(call)

    async def advance_clock(self, call: RunningCall, duration_seconds: float) -> None:
        """Advance by `duration_seconds`, or until `call` ends. A pause can have several timers."""
        deadline = self.clock.current_seconds + duration_seconds - PAUSE_TOLERANCE_SECONDS
        while self.clock.current_seconds < deadline and not call.task.done():
            await self.end_next_pause(call)

    async def assert_letters_sent_responds(self, call: RunningCall) -> None:
        """Assert that `letters_sent` returns the length of `outbox`, while the clock is stopped."""
        description = (
            f"letters_sent(), {'after' if call.task.done() else 'during'} {call.description}"
        )
        task = asyncio.create_task(self._client.call_tool("letters_sent"))
        if not await poll_until(task.done, TIMEOUT_SECONDS):
            task.cancel()
            raise CheckFailedError(description, "a response", "a timeout", CONCURRENCY_CAUSE)
        RequestResult(description, task.result(), None).assert_value(self.sent_count, OUTBOX_CAUSE)

    async def assert_call_completes(self, call: RunningCall, cause: str = REPORT_CAUSE) -> None:
        """Advance the clock until `call` ends, and assert its result and its reports."""
        while not call.task.done():
            await self.end_next_pause(call)
        result = RequestResult(call.description, call.task.result(), None).assert_success()
        await self.assert_letters_sent_responds(call)
        if call.progress_log:
            expected = list_expected_reports(call.letter_count, call.letter_count)
            assert_equal(call.description, call.progress_log.reports, expected, cause)
        result.assert_value(f"Sent {call.letter_count} letters.", RESULT_CAUSE)

    async def cancel_call(self, call: RunningCall) -> None:
        """Cancel `call`, and wait until the server has received the cancellation."""
        call.task.cancel()
        await poll_until(call.task.done, TIMEOUT_SECONDS)
        # This request follows the cancellation on the same stream.
        await self._client.list_tools(cache_mode="bypass")
        await run_loop_iterations(READY_TASK_ITERATION_COUNT)

    def cancel_all_calls(self) -> None:
        """Cancel each call that is still running."""
        for call in self._calls:
            call.task.cancel()

    async def _wait_for_pause(self, call: RunningCall) -> None:
        def is_every_call_paused() -> bool:
            return self.clock.count_timers() >= sum(not other.task.done() for other in self._calls)

        is_paused = await poll_until(is_every_call_paused, TIMEOUT_SECONDS)
        # A longer timer can be the timeout of a `wait_for`, which a ready task is about to cancel.
        if self.clock.has_timer_after(2 * PAUSE_SECONDS):
            await run_loop_iterations(10 * READY_TASK_ITERATION_COUNT)
        if self.clock.was_loop_blocked:
            raise CheckFailedError(
                call.description,
                "the server to respond to other calls during a pause",
                "the event loop was blocked",
                "`time.sleep` in an `async def` blocks the whole server. Await `asyncio.sleep`.",
            )
        if not is_paused:
            expected = "the call to send its next letter"
            raise CheckFailedError(call.description, expected, "a timeout", CONCURRENCY_CAUSE)


@asynccontextmanager
async def open_mailer(submission_module: ModuleType) -> AsyncIterator[MailerClient]:
    """Load a new instance of the learner's server, and connect to it on a virtual clock."""
    clock = TimerClock()
    report_progress = ServerSession.report_progress
    send_progress = ServerSession.send_progress_notification

    async def record_report(session: Any, progress: float, *args: Any, **kwargs: Any) -> None:
        mailer.sent_counts_at_reports.append((progress, mailer.sent_count))
        await report_progress(session, progress, *args, **kwargs)

    async def record_notification(
        session: Any, progress_token: str | int, progress: float, *args: Any, **kwargs: Any
    ) -> None:
        mailer.sent_counts_at_reports.append((progress, mailer.sent_count))
        await send_progress(session, progress_token, progress, *args, **kwargs)

    with (
        clock.install_patches(),
        mock.patch.object(ServerSession, "report_progress", record_report),
        mock.patch.object(ServerSession, "send_progress_notification", record_notification),
    ):
        # The file is loaded after the patches, because it may contain `from time import sleep`.
        variables = vars(load_new_instance(submission_module))
        servers = [value for value in variables.values() if isinstance(value, MCPServer)]
        if not servers or "outbox" not in variables:
            actual = format_value([name for name in variables if not name.startswith("_")])
            cause = "Keep the global variables `server` and `outbox`."
            raise CheckFailedError("loading the file", "`server` and `outbox`", actual, cause)
        # Only in legacy mode does an in-memory client send a progress token, and cancel with a
        # notification, as it does on stdio.
        async with Client(servers[0], mode="legacy", validate_tool_results=False) as client:
            mailer = MailerClient(client, clock, variables)
            try:
                yield mailer
            finally:
                mailer.cancel_all_calls()
                clock.release_timers()


async def assert_one_pause_per_letter(
    mailer: MailerClient, letter_count: int, has_progress: bool
) -> None:
    """Run one call, and assert the time of each letter, its report and the total duration."""
    start_seconds = mailer.clock.current_seconds
    initial_count = mailer.sent_count
    mailer.sent_counts_at_reports.clear()
    call = await mailer.start_call(letter_count, has_progress)
    previous_count = 0
    while True:
        elapsed_seconds = mailer.clock.current_seconds - start_seconds
        pause_count = math.floor((elapsed_seconds + PAUSE_TOLERANCE_SECONDS) / PAUSE_SECONDS)
        sent_count = mailer.sent_count - initial_count
        # The pause may precede or follow its letter.
        is_on_schedule = 0 <= sent_count - pause_count <= 1 and sent_count - previous_count <= 1
        if call.task.done():
            RequestResult(call.description, call.task.result(), None).assert_success()
            description = f"{call.description}, the number of new letters in `outbox`"
            assert_equal(description, sent_count, letter_count, OUTBOX_CAUSE)
            expected_seconds = letter_count * PAUSE_SECONDS
            is_on_schedule &= abs(elapsed_seconds - expected_seconds) < PAUSE_TOLERANCE_SECONDS
        if not is_on_schedule:
            raise CheckFailedError(
                call.description,
                f"a pause of {PAUSE_SECONDS} s for each letter",
                f"a letter count of {sent_count} after {elapsed_seconds:g} s of pauses",
                "The pause simulates the work. Keep its length, and remember to `await` it.",
            )
        if call.task.done():
            break
        previous_count = sent_count
        await mailer.end_next_pause(call)
    await mailer.assert_call_completes(call)
    customers = mailer.outbox[initial_count:]
    if customers != list(range(1, letter_count + 1)):  # An answer may number them from 1.
        description = f"{call.description}, the new items in `outbox`"
        cause = "Append the number of each customer to `outbox`, as the starter does."
        assert_equal(description, customers, list(range(letter_count)), cause)
    for progress, total_sent_count in mailer.sent_counts_at_reports:
        sent_count = total_sent_count - initial_count
        if progress != sent_count:
            cause = "Report inside the loop. Progress is not useful after the work has ended."
            if progress > sent_count:
                cause = "Report progress after you append the letter to `outbox`, not before."
            description = f"{call.description}, the number of letters at the report of {progress:g}"
            raise CheckFailedError(description, f"{progress:g}", str(sent_count), cause)


@code_check("runaway_mailer", "pauses for each letter, and reports it right after it is sent")
async def check_progress_follows_each_letter(submission_module: ModuleType) -> None:
    generator = create_random("runaway_mailer")
    async with open_mailer(submission_module) as mailer:
        for letter_count in (3, 0, 1, MAX_LETTER_COUNT):
            await assert_one_pause_per_letter(mailer, letter_count, has_progress=True)
        await assert_one_pause_per_letter(mailer, generator.randint(4, 9), has_progress=False)


async def assert_cancellation_stops_call(mailer: MailerClient, call: RunningCall) -> None:
    """Cancel the only running call, and assert that `outbox` does not change afterwards."""
    expected_count = mailer.sent_count
    await mailer.cancel_call(call)
    description = f"{call.description}, then cancelled it, the length of `outbox`"
    cause = "Do not change `outbox` in an `except` block or a `finally` block."
    assert_equal(description, mailer.sent_count, expected_count, cause)
    # A timer remains only if a thread or a separate task is still in its pause.
    for _ in range(3):
        if mailer.clock.count_timers():
            mailer.clock.advance_to_next_timer()
            await poll_until(lambda: mailer.sent_count != expected_count, THREAD_RESUME_SECONDS)
    cause = (
        "Cancellation raises CancelledError at the next `await` of an `async def` tool. "
        "Do not catch it, and do not pause or send letters in a thread or a separate task."
    )
    assert_equal(description, mailer.sent_count, expected_count, cause)


@code_check("runaway_mailer", "responds to other calls while it runs, and stops when cancelled")
async def check_cancellation_stops_call(submission_module: ModuleType) -> None:
    generator = create_random("runaway_mailer")
    async with open_mailer(submission_module) as mailer:
        # The first pause, a middle pause and the last pause of a call are each cancelled.
        for letter_count, pause_count, has_progress in [
            (10, 3, True),
            (1, 0, False),
            (generator.randint(51, MAX_LETTER_COUNT), 2, False),
            (2, 0, True),
            (3, 2, True),
        ]:
            call = await mailer.start_call(letter_count, has_progress)
            await mailer.advance_clock(call, pause_count * PAUSE_SECONDS)
            await mailer.assert_letters_sent_responds(call)
            if call.task.done():
                cause = "Send every letter, with its pause. An earlier call must not affect it."
                actual = format_value(RequestResult("", call.task.result(), None).text)
                raise CheckFailedError(call.description, "a running call", actual, cause)
            if call.progress_log and pause_count:
                reports = call.progress_log.reports
                expected = list_expected_reports(max(len(reports), 1), letter_count)
                cause = "Report every letter, with `count` as the total, for any `count`."
                assert_equal(call.description, reports, expected, cause)
            await assert_cancellation_stops_call(mailer, call)

        initial_count = mailer.sent_count
        first_call = await mailer.start_call(6)
        await mailer.end_next_pause(first_call)
        second_call = await mailer.start_call(3)
        cause = "Calls can overlap. Count this call's letters in a local variable."
        await mailer.assert_call_completes(second_call, cause)
        await mailer.assert_call_completes(first_call, cause)
        description = "two overlapping calls for 6 and 3 letters, the number of new letters"
        assert_equal(description, mailer.sent_count - initial_count, 9, OUTBOX_CAUSE)

        remaining_calls = [
            await mailer.start_call(2) for _ in range(MAX_OVERLAPPING_CALL_COUNT - 1)
        ]
        await mailer.cancel_call(await mailer.start_call(5))
        cause = "Another call was cancelled. That must not stop this call."
        for call in remaining_calls:
            await mailer.assert_call_completes(call, cause)
