"""Checks for `separate_polls`: each poll has a handle that cannot be guessed."""

import datetime
import inspect
import os
import random
import ssl
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any, Self
from unittest import mock

from mcp import Client
from pydantic_core.core_schema import CoreSchema, datetime_schema

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    check,
    code_check,
    create_random,
    format_value,
)

from ..edge_values import generate_line
from ..module_instances import load_new_instance
from ..random_words import generate_words
from ..shifted_clock import shift_clocks
from ..virtual_clock import SECONDS_PER_DAY
from .direct_calls import call_tool, connect_two_clients, create_client, get_server

MIN_RANDOM_CHARACTERS = 16
MIN_SECURE_BYTES = 7  # 16 decimal digits need 54 bits.
MAX_OPEN_POLL_COUNT = 25
MAX_OPTION_COUNT = 200
SAMPLE_HANDLE_COUNT = 10
IDLE_DAY_COUNT = 400
FIXED_TIME_SECONDS = 1e9
COUNT_CAUSE = "Each poll needs its own dict under its handle, with every option starting at 0."
VOTE_CAUSE = "start_poll must return only the handle, and no tool may change another poll."


def get_handle(result: RequestResult) -> str:
    """Get the handle from a result of `start_poll`, which must be a string."""
    result.assert_success()
    if result.result.structured_content is not None and not isinstance(result.value, str):
        raise result.create_failure("a string", "Return only the handle, as a string.")
    return result.text


def start_poll(submission: Submission, *options: str) -> str:
    """Start a poll and return its handle."""
    return get_handle(submission.call_tool("start_poll", options=list(options)))


def cast_vote(submission: Submission, poll_id: str, option: str) -> None:
    """Vote, and assert that the call succeeds."""
    submission.call_tool("vote", poll_id=poll_id, option=option).assert_success(VOTE_CAUSE)


@check("separate_polls", "counts the votes of each poll separately")
def check_polls_are_independent(submission: Submission) -> None:
    for tool_name in ("vote", "close_poll"):
        submission.get_parameter_schema(tool_name, "poll_id")
    first_id = start_poll(submission, "tea", "milk")
    second_id = start_poll(submission, "tea", "juice")
    cast_vote(submission, first_id, "tea")
    cast_vote(submission, second_id, "juice")
    cast_vote(submission, first_id, "tea")
    result = submission.call_tool("vote", poll_id=first_id, option="juice")
    result.assert_tool_error("This option belongs to another poll. Raise a ToolError.")
    result = submission.call_tool("vote", poll_id=first_id, option="Tea")
    result.assert_tool_error('The option is "tea". Compare options exactly, including case.')
    result = submission.call_tool("close_poll", poll_id=first_id)
    result.assert_value({"tea": 2, "milk": 0}, COUNT_CAUSE)
    cast_vote(submission, second_id, "tea")
    result = submission.call_tool("close_poll", poll_id=second_id)
    result.assert_value({"tea": 1, "juice": 1}, COUNT_CAUSE)


def assert_handle_is_rejected(
    result: RequestResult, poll_id: str, other_id: str, cause: str
) -> None:
    """Assert that the error for `poll_id` names `start_poll`, and does not reveal `other_id`."""
    if "start_poll" not in result.assert_tool_error(cause).text:
        expected = 'an error message that contains "start_poll"'
        raise result.create_failure(expected, "Name the tool that the model must call next.")
    if other_id in result.text and other_id not in poll_id:
        cause = "Anyone who knows a handle can use its poll, so do not list handles in an error."
        raise result.create_failure("an error message with no other poll's handle", cause)


@check(
    "separate_polls", "returns a tool error that names start_poll if a handle is unknown or closed"
)
def check_invalid_handle_returns_tool_error(submission: Submission) -> None:
    closed_id = start_poll(submission, "tea")
    submission.call_tool("close_poll", poll_id=closed_id).assert_success()
    # An open poll detects a server that falls back to the latest poll.
    open_id = start_poll(submission, "tea")
    if open_id == closed_id:
        raise CheckFailedError(
            "start_poll, after close_poll",
            "a new handle",
            f"the closed poll's handle, {format_value(closed_id)}",
            "A closed poll's handle must stay invalid. Use `secrets` to create each handle.",
        )
    for poll_id, cause in [
        ("no-such-poll", "No poll has this handle. Raise a ToolError."),
        (closed_id, "This poll was closed. Remove its handle in close_poll."),
    ]:
        for result in (
            submission.call_tool("vote", poll_id=poll_id, option="tea"),
            submission.call_tool("vote", poll_id=poll_id, option="milk"),
            submission.call_tool("vote", poll_id=poll_id, option=""),
            submission.call_tool("close_poll", poll_id=poll_id),
        ):
            for other_id in (open_id, closed_id):
                assert_handle_is_rejected(result, poll_id, other_id, cause)
    submission.call_tool("close_poll", poll_id=open_id).assert_value({"tea": 0}, COUNT_CAUSE)


async def assert_votes_are_counted(
    first_client: Client, second_client: Client, options: list[str], votes: list[str]
) -> None:
    """Start two polls with the same options. Vote in one, from another client, and close both."""
    poll_id = get_handle(await call_tool(first_client, "start_poll", options=options))
    other_id = get_handle(await call_tool(second_client, "start_poll", options=options))
    for option in votes:
        result = await call_tool(second_client, "vote", poll_id=poll_id, option=option)
        if option in options:
            result.assert_success(
                "Accept every option of the poll, from any client. Keep the type hint `str`, "
                "or the SDK parses the option as JSON."
            )
        else:
            result.assert_tool_error("This is not exactly one of the options. Raise a ToolError.")
    cause = "Keep each option unchanged, and count each valid vote once and no invalid vote."
    result = await call_tool(first_client, "close_poll", poll_id=poll_id)
    result.assert_value({option: votes.count(option) for option in options}, cause)
    result = await call_tool(first_client, "close_poll", poll_id=poll_id)
    cause = "This poll was closed. Remove its handle in close_poll, whatever its votes are."
    assert_handle_is_rejected(result, poll_id, other_id, cause)
    result = await call_tool(first_client, "close_poll", poll_id=other_id)
    result.assert_value(dict.fromkeys(options, 0), COUNT_CAUSE)


@code_check("separate_polls", "compares options and handles exactly, for any client")
async def check_generated_polls_are_counted(submission_module: ModuleType) -> None:
    generator = create_random("separate_polls")
    async with connect_two_clients(get_server(submission_module)) as (client, other_client):
        long_option = f"{generate_line(generator) * 25}\r\n\tend"
        options = ["tea", "Tea", " tea", "1", "closed", "total", "null", "[1, 2]", long_option]
        votes = [
            "te",
            "tea ",
            "TEA",
            "0",
            "",
            "options",
            *options,
            generator.choice(options),
        ]
        await assert_votes_are_counted(client, other_client, options, votes)
        options = generate_words(generator, MAX_OPTION_COUNT)
        await assert_votes_are_counted(client, other_client, options, [options[-1]] * 3)
        result = await call_tool(client, "start_poll", options=[])
        if not result.failed:  # An answer may reject a poll with no options.
            result = await call_tool(client, "close_poll", poll_id=get_handle(result))
            cause = "This poll is open, and has no options. `{}` is false, so test with `in`."
            result.assert_success(cause)
        options = ["tea", "", " "]
        result = await call_tool(client, "start_poll", options=options)
        if not result.failed:  # An answer may reject a poll with a blank option.
            poll_id = get_handle(result)
            cause = "start_poll accepted these options, so keep each one, even if it is blank."
            for option in options[1:]:
                result = await call_tool(client, "vote", poll_id=poll_id, option=option)
                result.assert_success(cause)
            result = await call_tool(client, "close_poll", poll_id=poll_id)
            result.assert_value({"tea": 0, "": 1, " ": 1}, cause)

        open_id = get_handle(await call_tool(client, "start_poll", options=["tea"]))
        cause = "Only the exact handle identifies a poll. Raise a ToolError."
        similar_ids = {"", open_id[:-1], open_id[1:], f"{open_id}0", f" {open_id}"}
        similar_ids |= {f"{open_id[:-1]}…", f"{open_id}é"}
        for poll_id in sorted((similar_ids | {open_id.swapcase()}) - {open_id}):
            result = await call_tool(client, "vote", poll_id=poll_id, option="tea")
            assert_handle_is_rejected(result, poll_id, open_id, cause)
            result = await call_tool(client, "close_poll", poll_id=poll_id)
            assert_handle_is_rejected(result, poll_id, open_id, cause)


def assert_enough_characters_vary(
    call_description: str, handles: list[str], other_handles: list[str] | None = None
) -> None:
    """Assert that `handles` vary at `MIN_RANDOM_CHARACTERS` indexes. Copies count once.

    An index does not count if `other_handles`, from another server, has the same characters there.
    """
    varying_columns = {column for column in zip(*handles, strict=False) if len(set(column)) > 1}
    varying_columns -= set(zip(*(other_handles or []), strict=False))
    if len(varying_columns) < MIN_RANDOM_CHARACTERS:
        raise CheckFailedError(
            call_description,
            f"handles with at least {MIN_RANDOM_CHARACTERS} random characters",
            format_value(handles[:3]),
            "Anyone who guesses a handle can vote in its poll or close it. Use `secrets`.",
        )


@contextmanager
def expire_thread_timers_on_exit() -> Iterator[None]:
    """Record each `threading.Timer` that the block starts, and run its callback after the block."""
    timers: list[threading.Timer] = []
    with mock.patch.object(threading.Timer, "start", lambda timer: timers.append(timer)):
        yield
        # A callback can start another timer, so iterate over a copy.
        for timer in timers.copy():
            if not timer.finished.is_set():  # `cancel` sets this event.
                timer.function(*timer.args, **timer.kwargs)


@code_check(
    "separate_polls", "keeps 25 polls open, each with a handle of at least 16 random characters"
)
async def check_polls_stay_open(submission_module: ModuleType) -> None:
    module = load_new_instance(submission_module)
    async with create_client(get_server(module)) as client:
        handles = []
        with expire_thread_timers_on_exit():
            for _ in range(MAX_OPEN_POLL_COUNT):
                handles.append(get_handle(await call_tool(client, "start_poll", options=["tea"])))
        assert_enough_characters_vary("start_poll, several times", handles)
        result = await call_tool(client, "close_poll", poll_id=handles[-1])
        result.assert_success("Only close_poll may end a poll. Do not start a timer that ends it.")
        result = await call_tool(client, "vote", poll_id=handles[0], option="tea")
        result.assert_success(f"{MAX_OPEN_POLL_COUNT} polls can be open. Do not discard old polls.")

        with shift_clocks(module, IDLE_DAY_COUNT * SECONDS_PER_DAY):
            result = await call_tool(client, "start_poll", options=["tea"])
            result.assert_success(f"Only {MAX_OPEN_POLL_COUNT - 1} polls are open. One was closed.")
            cause = f"This poll is {IDLE_DAY_COUNT} days old and still open. It must not expire."
            result = await call_tool(client, "vote", poll_id=handles[0], option="tea")
            result.assert_success(cause)
            result = await call_tool(client, "close_poll", poll_id=handles[0])
            result.assert_success(cause).assert_value({"tea": 2}, COUNT_CAUSE)


def is_called_by_sdk(path: str) -> bool:
    """Return whether the SDK is a more recent caller in the current stack than the file `path`."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if frame.f_code.co_filename == path:
            return False
        if frame.f_globals.get("__name__", "").partition(".")[0] == "mcp":
            return True
    return False


@contextmanager
def record_secure_reads(path: str) -> Iterator[list[int]]:
    """Yield a list of the size of each request that the file `path` makes for secure bytes.

    A request can be indirect, through a `default_factory`, another library or another thread.
    """
    byte_counts: list[int] = []

    def read_random_bytes(
        read_bytes: Callable[..., bytes], size: int, *args: int, **options: int
    ) -> bytes:
        if not is_called_by_sdk(path):
            byte_counts.append(size)
        return read_bytes(size, *args, **options)

    # `secrets` reads through `random._urandom`, and `uuid4` through `os.urandom`.
    sources = [(os, "urandom"), (os, "getrandom"), (random, "_urandom"), (ssl, "RAND_bytes")]
    with ExitStack() as stack:
        for module, name in sources:
            if hasattr(module, name):  # Only Linux has `os.getrandom`.
                reader = partial(read_random_bytes, getattr(module, name))
                stack.enter_context(mock.patch.object(module, name, reader))
        yield byte_counts


class FixedDatetime(datetime.datetime):
    """A `datetime` whose current time does not change."""

    @classmethod
    def now(cls, tz: datetime.tzinfo | None = None) -> Self:
        """Return the fixed time."""
        return cls.fromtimestamp(FIXED_TIME_SECONDS, tz)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> CoreSchema:
        """Let an answer's Pydantic model have a `datetime` field while this class replaces it."""
        return datetime_schema()


async def sample_handles(submission_module: ModuleType) -> tuple[list[str], int]:
    """Start polls on a new server, with fixed clocks and a fixed `random` seed.

    Returns:
        The handles, and the number of secure bytes that the server read up to its first handle.
    """
    set_seed = random.Random.seed
    nanosecond_clocks = ("time_ns", "monotonic_ns", "perf_counter_ns")
    clocks: dict[str, Any] = dict.fromkeys(("time", "perf_counter"), lambda: FIXED_TIME_SECONDS)
    clocks |= dict.fromkeys(nanosecond_clocks, lambda: int(FIXED_TIME_SECONDS) * 10**9)
    with (
        # `random.Random()` seeds itself from the system. `SystemRandom` overrides `seed`.
        mock.patch.object(random.Random, "seed", lambda self, *_: set_seed(self, 0)),
        mock.patch.multiple("time", **clocks),
        mock.patch.object(datetime, "datetime", FixedDatetime),
        record_secure_reads(str(submission_module.__file__)) as byte_counts,
    ):
        random.seed(0)
        async with create_client(get_server(load_new_instance(submission_module))) as client:
            handles = []
            total_byte_counts = []
            for _ in range(SAMPLE_HANDLE_COUNT):
                random.seed(0)
                handles.append(get_handle(await call_tool(client, "start_poll", options=["tea"])))
                total_byte_counts.append(sum(byte_counts))
            return handles, total_byte_counts[0]


@code_check("separate_polls", "returns handles that cannot be predicted")
async def check_handles_are_unpredictable(submission_module: ModuleType) -> None:
    handles, byte_count = await sample_handles(submission_module)
    other_handles, _ = await sample_handles(submission_module)
    if handles[0] == other_handles[0]:
        raise CheckFailedError(
            "start_poll on two new servers, with the same clock time and `random` seed",
            "two different handles",
            f"the same handle twice, {format_value(handles[0])}",
            "A counter, the clock and `random` are predictable, even when hashed. Use `secrets`.",
        )
    if byte_count < MIN_SECURE_BYTES:
        raise CheckFailedError(
            "start_poll, on a new server",
            f"{MIN_RANDOM_CHARACTERS} characters from a secure source",
            f"a handle that is derived from {byte_count} secure random bytes",
            "A hash or a timestamp adds length, but no randomness. Use `secrets.token_hex(16)`.",
        )
    description = "start_poll on two new servers, several times with the same clock time and seed"
    assert_enough_characters_vary(description, handles, other_handles)
