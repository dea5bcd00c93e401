"""Checks for `backup_task`: a task that reports its progress and can be cancelled."""

import asyncio
import contextlib
import errno
import inspect
import itertools
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import Any
from unittest import mock

from mcp import Client, MCPError
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import INTERNAL_ERROR, CallToolResult

from mcp_kit import tasks
from mcp_kit.grading import (
    CheckFailedError,
    assert_equal,
    code_check,
    create_random,
    format_call,
    format_value,
)

from ..virtual_clock import SECONDS_PER_DAY, run_loop_iterations
from .task_clients import (
    MAX_CONCURRENT_CALL_COUNT,
    UNUSUAL_NAMES,
    advance_loop_time,
    assert_result,
    assert_task_result,
    contains_name,
    create_client,
    create_clients_without_tasks,
    describe_result,
    generate_names,
    poll_while_working,
    start_task,
    wait_until,
)

TOOL_NAME = "back_up_files"
TTL_MS = 600_000
LONG_COPY_SECONDS = TTL_MS / 1000 - 40
MAX_YIELDING_COPY_COUNT = 10
MAX_NAME_COUNT = 200
TIME_CAUSE = "Pass this time to `TasksServerExtension`, in milliseconds."
ORDER_CAUSE = "Copy each file once, in order."
COPY_ERROR_NUMBERS = (
    *(errno.EIO, errno.ENOENT, errno.EACCES, errno.ETIMEDOUT, errno.EEXIST, errno.ECONNRESET),
    *(errno.EISDIR, errno.EAGAIN, errno.EINTR, errno.EBUSY, errno.ENOSPC),
)


def create_copy_errors() -> list[Exception]:
    """Create the exceptions that a submission might retry or suppress."""
    message = "The copy failed."
    return [
        *(OSError(number, message) for number in COPY_ERROR_NUMBERS),  # Most become a subclass.
        *(error_type(message) for error_type in (ValueError, RuntimeError, KeyError, ToolError)),
        MCPError(INTERNAL_ERROR, message),
    ]


async def start_backup(client: Client, names: list[str]) -> tasks.CreateTaskResult:
    """Call the tool, and assert that its task does not expire during a check."""
    task = await start_task(client, TOOL_NAME, names=names)
    if task.ttl_ms is not None and task.ttl_ms < TTL_MS:
        raise CheckFailedError("the task's ttlMs", str(TTL_MS), str(task.ttl_ms), TIME_CAUSE)
    return task


class MockDisk:
    """Replaces the file functions of the submission, and records their calls.

    If `is_blocking`, each copy waits until the check resolves its item of `copy_futures`, except
    for the next `nonblocking_copy_count` copies.
    """

    def __init__(self, module: Any, is_blocking: bool = False) -> None:
        self.is_blocking = is_blocking
        self.nonblocking_copy_count = 0
        self.started_names: list[str] = []
        self.finished_names: list[str] = []
        self.deleted_names: list[str] = []
        self.copy_futures: list[asyncio.Future[None]] = []
        self.has_concurrent_copies = False
        self.on_copy: Callable[[str], None] = lambda name: None
        self._module = module
        self._own_copies: list[str] = []
        self._expected_copy_counts = Counter(self._get_copies())
        module.copy_file = self.copy_file
        module.delete_copy = self.delete_copy

    async def copy_file(self, name: str) -> None:
        self.has_concurrent_copies |= len(self.started_names) > len(self.finished_names)
        self.started_names.append(name)
        if self.nonblocking_copy_count:
            self.nonblocking_copy_count -= 1
        elif self.is_blocking:
            self.copy_futures.append(asyncio.Future())
            await self.copy_futures[-1]
        elif len(self.started_names) <= MAX_YIELDING_COPY_COUNT:
            await asyncio.sleep(0)
        self.on_copy(name)
        self._get_copies().append(name)
        self._expected_copy_counts[name] += 1
        self.finished_names.append(name)

    def delete_copy(self, name: str) -> None:
        self.deleted_names.append(name)
        self._expected_copy_counts[name] -= 1
        if name in self._get_copies():
            self._get_copies().remove(name)

    def clear_copies(self) -> None:
        """Remove the copies of earlier checks, which would lengthen the feedback."""
        self._get_copies().clear()
        self._expected_copy_counts.clear()

    def assert_stored_copies(self, description: str) -> None:
        """Assert that only `copy_file` and `delete_copy` changed the submission's `copies`."""
        missing_names = list(self._expected_copy_counts - Counter(self._get_copies()))
        if missing_names:
            actual = f"no copy of {format_value(missing_names[0])}"
            cause = "All tasks share `copies`. Remove a name from it only with `delete_copy`."
            raise CheckFailedError(description, "the other copies unchanged", actual, cause)
        extra_names = list(Counter(self._get_copies()) - self._expected_copy_counts)
        if extra_names:
            actual = f"an additional copy of {format_value(extra_names[0])}"
            cause = "`copy_file` appends to `copies`. Record finished names in a local list."
            raise CheckFailedError(description, "one copy for each call", actual, cause)

    def assert_backup(self, description: str, names: list[str]) -> None:
        """Assert that exactly `names` were copied, sequentially, and that none was deleted."""
        assert_equal(description, self.started_names, names, ORDER_CAUSE)
        if self.has_concurrent_copies or self.finished_names != names:
            cause = "Await each copy before you start the next one, and before you return."
            raise CheckFailedError(description, cause=cause)
        cause = "Call `delete_copy` only if the task is cancelled."
        assert_equal(f"the deleted copies after {description}", self.deleted_names, [], cause)
        self.assert_stored_copies(description)

    def fail_copy(self, failing_name: str, error: Exception) -> None:
        """Make each copy of `failing_name` raise `error`."""

        def raise_error(name: str) -> None:
            if name == failing_name:
                raise error

        self.on_copy = raise_error

    def _get_copies(self) -> list[str]:
        copies = getattr(self._module, "copies", None)
        # The task does not require this list, so a submission may have removed or replaced it.
        return copies if isinstance(copies, list) else self._own_copies


class SteppedBackup:
    """One task on a blocking `MockDisk`. Several can run, because a check steps one at a time."""

    task_id: str
    copy_future: asyncio.Future[None]

    def __init__(self, client: Client, disk: MockDisk, names: list[str]) -> None:
        self.client = client
        self.disk = disk
        self.names = names
        self.finished_count = 0
        self.description = format_call(TOOL_NAME, names=names)

    async def start_task(self, finished_count: int = 0) -> None:
        """Call the tool, and run it until `finished_count` copies have finished."""
        self.disk.started_names.clear()
        self.disk.deleted_names.clear()
        self.disk.nonblocking_copy_count = self.finished_count = finished_count
        self.task_id = (await start_backup(self.client, self.names)).task_id
        await self._wait_for_copies(self.names[: finished_count + 1])
        self._assert_no_copy_is_deleted()

    async def run_to_completion(self) -> None:
        """Call the tool, and assert that its task completes."""
        await self.start_task(len(self.names) - 1)
        await self.finish_copy()

    async def finish_copy(self) -> None:
        """Finish the current copy, and assert that the next one starts or the task completes."""
        self.assert_copy_is_running("Do not interrupt a copy unless its own task is cancelled.")
        self.disk.started_names.clear()
        self.disk.deleted_names.clear()
        self.copy_future.set_result(None)
        self.finished_count += 1
        if self.finished_count < len(self.names):
            await self._wait_for_copies([self.names[self.finished_count]])
        else:
            task = await poll_while_working(self.client, self.task_id)
            cause = "Return the number of files. Keep each call's state in local variables."
            assert_task_result(self.description, task, len(self.names), cause)
        self._assert_no_copy_is_deleted()

    async def cancel_task(self, cause: str) -> None:
        """Cancel the task, and assert that it stops and deletes exactly its finished copies."""
        disk = self.disk
        disk.started_names.clear()
        disk.deleted_names.clear()
        await tasks.cancel_task(self.client, self.task_id)
        await wait_until(lambda: len(disk.deleted_names) >= self.finished_count)
        await advance_loop_time(1)
        description = f"tasks/cancel after {self.finished_count} copies of {self.description}"
        loop_cause = "The tool continued to copy. Raise the `CancelledError` after the cleanup."
        assert_equal(description, disk.started_names, [], loop_cause)
        if not self.copy_future.cancelled():
            cause = "The cancellation must stop the current copy. Await `copy_file` directly."
            raise CheckFailedError(description, cause=cause)
        expected_names = sorted(self.names[: self.finished_count])
        cause = f"These are the deleted copies. {cause}"
        assert_equal(description, sorted(disk.deleted_names), expected_names, cause)
        disk.assert_stored_copies(description)

    def assert_copy_is_running(self, cause: str) -> None:
        """Assert that the tool still awaits the current copy."""
        if self.copy_future.done():
            raise CheckFailedError(self.description, "a running copy", "a cancelled copy", cause)

    async def assert_status_message(self) -> None:
        """Assert that the task is working, and that its status message names the current file."""
        name = self.names[self.finished_count]
        task = await tasks.get_task(self.client, self.task_id)
        description = f"tasks/get during the copy of {format_value(name)}"
        assert_equal(description, task.status, "working", "Await each copy before you return.")
        if not contains_name(task.status_message, name):
            raise CheckFailedError(
                description,
                f"a status message that contains {format_value(name)}",
                format_value(task.status_message),
                "Call `task.set_status_message` before each call of `copy_file`, with this call's "
                "`task` and the whole name.",
            )

    def _assert_no_copy_is_deleted(self) -> None:
        cause = "These are the deleted copies. Call `delete_copy` only if the task is cancelled."
        assert_equal(self.description, self.disk.deleted_names, [], cause)

    async def _wait_for_copies(self, names: list[str]) -> None:
        await wait_until(lambda: len(self.disk.started_names) >= len(names))
        description = f"the started copies of {self.description}"
        cause = f"{ORDER_CAUSE} Do not wait for another task."
        assert_equal(description, self.disk.started_names, names, cause)
        self.copy_future = self.disk.copy_futures[-1]


def generate_name_lists() -> list[list[str]]:
    """Generate values of `names`. Some repeat a name, or a file that an earlier call has copied."""
    return [
        generate_names("file", 4),
        ["notes.txt"],
        ["one.txt", "two.txt", "one.txt", "one.txt"],
        [*UNUSUAL_NAMES, "notes.txt", "Notes.txt", "b/notes.txt", "", " "],
        [""],
    ]


def assert_failed_copy(
    description: str, disk: MockDisk, result: CallToolResult | None, started_names: list[str]
) -> None:
    """Assert that a call ended with an error at the copy of the last of `started_names`."""
    cause = "A failed copy must still fail the call. Do not suppress the exception, or retry."
    if result and not result.is_error:
        raise CheckFailedError(description, "an error", describe_result(result), cause)
    assert_equal(f"the started copies of {description}", disk.started_names, started_names, cause)
    if disk.deleted_names:
        cause = "These are the deleted copies. After an error, delete no copy or each finished one."
        assert_equal(description, sorted(disk.deleted_names), sorted(disk.finished_names), cause)
    disk.assert_stored_copies(description)


@code_check("backup_task", "returns a task whose result is the number of copied files")
async def check_backup_is_task(module: ModuleType) -> None:
    async with create_client(module) as client:
        for names in [
            ["notes.txt"],
            *generate_name_lists(),
            generate_names("file", MAX_NAME_COUNT),
        ]:
            disk = MockDisk(module)
            description = format_call(TOOL_NAME, names=names)
            task_id = (await start_backup(client, names)).task_id
            task = await poll_while_working(client, task_id)
            assert_task_result(description, task, len(names), "Return the number of files.")
            disk.assert_backup(description, names)
        for index, error in enumerate(create_copy_errors()):
            names = generate_names("file", 3)
            failing_name = names[index % 3]
            if index >= 3:
                names.insert(0, names[0])  # The finished copies then include a repeated name.
            disk = MockDisk(module)
            disk.fail_copy(failing_name, error)
            task_id = (await start_backup(client, names)).task_id
            task = await poll_while_working(client, task_id)
            description = f"{TOOL_NAME}, when copy_file raises {error!r}"
            if task.status not in ("completed", "failed"):
                cause = "Let the exception propagate, so that the client receives an error."
                raise CheckFailedError(description, "an error", f"the status {task.status}", cause)
            started_names = names[: names.index(failing_name) + 1]
            assert_failed_copy(description, disk, task.result, started_names)
        disk = MockDisk(module)
        task_id = (await start_backup(client, names)).task_id
        description = f"{TOOL_NAME}, after a call that failed"
        task = await poll_while_working(client, task_id)
        assert_task_result(description, task, len(names), "Keep no state between calls.")
        disk.assert_backup(description, names)


@code_check("backup_task", "has a TTL of 10 minutes and a poll interval of 2 seconds")
async def check_backup_times(module: ModuleType) -> None:
    async with create_client(module) as client:
        for names in (["notes.txt"], generate_names("file", MAX_NAME_COUNT)):
            MockDisk(module)
            created_task = await start_backup(client, names)
            for task in (created_task, await poll_while_working(client, created_task.task_id)):
                assert_equal("the task's ttlMs", task.ttl_ms, TTL_MS, TIME_CAUSE)
                assert_equal("the task's pollIntervalMs", task.poll_interval_ms, 2_000, TIME_CAUSE)
        backup = SteppedBackup(client, MockDisk(module, is_blocking=True), ["large.bin", "a.txt"])
        await backup.start_task()
        await advance_loop_time(LONG_COPY_SECONDS)
        backup.assert_copy_is_running("A copy may take most of the TTL. Add no shorter timeout.")
        for _ in backup.names:
            await backup.finish_copy()


@code_check("backup_task", "rejects an empty list without creating a task")
async def check_empty_backup_is_rejected(module: ModuleType) -> None:
    clients = {"with the extension": create_client(module)} | create_clients_without_tasks(module)
    for client_description, client in clients.items():
        async with client:
            response = await tasks.start_tool_call(client, TOOL_NAME, {"names": []})
        description = f"{TOOL_NAME}(names=[]), {client_description}"
        if isinstance(response, tasks.CreateTaskResult):
            cause = "Check `names` before you call `start_task`."
            raise CheckFailedError(description, "a tool error", "a task", cause)
        # The SDK sends only this text for an exception that is not a ToolError.
        is_crash = describe_result(response).endswith(f'"Error executing tool {TOOL_NAME}"')
        if not response.is_error or is_crash:
            cause = "Raise a `ToolError` that describes the problem."
            raise CheckFailedError(description, "a tool error", describe_result(response), cause)


@code_check("backup_task", "names the current file in the status message")
async def check_backup_status_message(module: ModuleType) -> None:
    disk = MockDisk(module, is_blocking=True)
    async with create_client(module) as client:
        for names in generate_name_lists():
            backup = SteppedBackup(client, disk, names)
            await backup.start_task()
            for _ in names:
                await backup.assert_status_message()
                await backup.finish_copy()
        backup = SteppedBackup(client, disk, generate_names("file", MAX_NAME_COUNT))
        await backup.start_task(finished_count=MAX_NAME_COUNT - 3)
        for _ in range(3):
            await backup.assert_status_message()
            await backup.finish_copy()
        backup = SteppedBackup(client, disk, ["large.bin"])
        await backup.start_task()
        await advance_loop_time(LONG_COPY_SECONDS)
        await backup.assert_status_message()
        await backup.finish_copy()


@code_check("backup_task", "deletes its finished copies if it is cancelled")
async def check_cancelled_backup_deletes_copies(module: ModuleType) -> None:
    names = generate_names("file", 4)
    cases = [(names, 2), (names, 0), (names, 1), (["a"], 0)]
    cases += [(list("abab"), 2), (list("abab"), 3), (list("abba"), 2), (list("aaab"), 3)]
    for long_names in ([*UNUSUAL_NAMES, "", "last.txt"], generate_names("file", MAX_NAME_COUNT)):
        cases.append((long_names, len(long_names) - 1))
    cause = (
        "Catch `asyncio.CancelledError`, and delete only the files that this call has finished "
        "copying, once for each copy."
    )
    async with create_client(module) as client:
        disk = MockDisk(module, is_blocking=True)
        disk.clear_copies()
        # An earlier task has copied some of the same files.
        earlier_names = [names[0], *names[2:], "old.txt", "a"]
        await SteppedBackup(client, disk, earlier_names).run_to_completion()
        for names, finished_count in cases:
            backup = SteppedBackup(client, disk, names)
            await backup.start_task(finished_count)
            await backup.cancel_task(cause)
        for copy_index, iteration_count in itertools.product((1, 0, 2), (1, 2, 3)):
            await assert_cancellation_after_copy(module, client, copy_index, iteration_count)


def is_suspended_in_module(job: Any, module: ModuleType) -> bool:
    """Return whether the asyncio task `job` is suspended in a function of `module`."""
    coroutine = job.get_coro()
    while inspect.iscoroutine(coroutine) and coroutine.cr_frame:
        if coroutine.cr_frame.f_globals is vars(module):
            return True
        coroutine = coroutine.cr_await
    return False


async def assert_cancellation_after_copy(
    module: ModuleType, client: Client, copy_index: int, iteration_count: int
) -> None:
    """Cancel a task `iteration_count` loop iterations after a copy ends, and assert its cleanup."""
    tasks_by_job: dict[object, Any] = {}
    original_method = tasks.TasksServerExtension.start_task

    async def record_task(*args: Any, **kwargs: Any) -> Any:
        task = await original_method(*args, **kwargs)
        tasks_by_job[asyncio.current_task()] = task
        return task

    names = generate_names("file", 3)
    disk = MockDisk(module, is_blocking=True)
    backup = SteppedBackup(client, disk, names)
    with mock.patch.object(tasks.TasksServerExtension, "start_task", record_task):
        await backup.start_task(copy_index)
    backup.copy_future.set_result(None)
    await run_loop_iterations(iteration_count)
    # After the last copy, the tool may already have returned.
    running_tasks = [
        task for job, task in tasks_by_job.items() if is_suspended_in_module(job, module)
    ]
    if not running_tasks:
        return
    running_tasks[0].cancel("The client cancelled the task.")
    await wait_until(lambda: len(disk.deleted_names) >= len(disk.finished_names))
    description = f"tasks/cancel directly after the copy of {names[copy_index]}, of {names}"
    if not all(future.done() for future in disk.copy_futures):
        cause = (
            "Await `copy_file` directly. In Python 3.11, `asyncio.wait_for` suppresses a "
            "cancellation that arrives when the copy finishes."
        )
        raise CheckFailedError(description, "no running copy", "a running copy", cause)
    assert_equal(
        description,
        sorted(disk.deleted_names),
        sorted(disk.finished_names),
        "These are the deleted copies. A cancellation can occur at any `await`, so await "
        "`copy_file` directly, record the finished copy at once, and put each later `await` in "
        "the `try` block.",
    )


@code_check("backup_task", "deletes no copy of another running task")
async def check_overlapping_backups_are_independent(module: ModuleType) -> None:
    names = generate_names("file", 4)
    disk = MockDisk(module, is_blocking=True)
    cause = "Keep the finished names in a local variable."
    # The first requests of two clients have the same id.
    async with create_client(module) as client, create_client(module) as other_client:
        for name_lists in ([names[:3], names], [names] * MAX_CONCURRENT_CALL_COUNT):
            backups = [
                SteppedBackup(other_client if index == 1 else client, disk, task_names)
                for index, task_names in enumerate(name_lists)
            ]
            for index, backup in enumerate(backups):
                await backup.start_task(finished_count=index % (len(backup.names) - 1) + 1)
            for backup in backups[:2]:
                await backup.finish_copy()
                await backup.assert_status_message()
            for backup in backups:
                await backup.cancel_task(cause)
        generator = create_random("overlapping backups")
        backups = []
        for _ in range(15):
            if len(backups) < 3:
                task_names = generator.choices(names, k=generator.randint(1, 5))
                backups.append(SteppedBackup(client, disk, task_names))
                await backups[-1].start_task()
            backup = generator.choice(backups)
            await backup.assert_status_message()
            is_cancelled = generator.random() < 0.25
            await (backup.cancel_task(cause) if is_cancelled else backup.finish_copy())
            if is_cancelled or backup.finished_count == len(backup.names):
                backups.remove(backup)
        for backup in backups:
            await backup.cancel_task(cause)


async def call_without_tasks(client: Client, description: str, names: list[str]) -> CallToolResult:
    """Call the tool as an ordinary request, and fail the check on a protocol error."""
    try:
        return await client.call_tool(TOOL_NAME, {"names": names})
    except MCPError as error:
        cause = "Accept every client. Do not pass `required=True` to `start_task`."
        raise CheckFailedError(description, "a result", f"the error {error.code}", cause) from None


@code_check("backup_task", "returns the ordinary result to a client without the extension")
async def check_backup_without_extension(module: ModuleType) -> None:
    clients = create_clients_without_tasks(module)
    for index, (client_description, client) in enumerate(clients.items()):
        async with client:
            name_lists = [*generate_name_lists(), generate_names("file", MAX_NAME_COUNT)]
            for names in name_lists if index == 0 else name_lists[2:3]:
                disk = MockDisk(module)
                description = f"{format_call(TOOL_NAME, names=names)}, {client_description}"
                call = asyncio.create_task(call_without_tasks(client, description, names))
                await wait_until(call.done)
                assert_result(description, await call, len(names), "Return the number of files.")
                disk.assert_backup(description, names)
            for error in create_copy_errors()[:4] if index == 0 else [ValueError()]:
                disk = MockDisk(module)
                disk.fail_copy("b", error)
                description = f"{TOOL_NAME}, {client_description}, when a copy raises {error!r}"
                result = None
                with contextlib.suppress(MCPError):
                    result = await client.call_tool(TOOL_NAME, {"names": ["a", "b", "c"]})
                assert_failed_copy(description, disk, result, ["a", "b"])
    await assert_ordinary_call_is_independent(module)


async def assert_ordinary_call_is_independent(module: ModuleType) -> None:
    """Assert the result of an ordinary call with a long copy, while other tasks start and end."""
    disk = MockDisk(module, is_blocking=True)
    description = f"{TOOL_NAME}(names=['large.bin']), without the extension, during other tasks"
    cause = "Run the same loop for every client, with no timeout and no shared state."
    async with create_client(module) as task_client, Client(module.server) as client:
        backup = SteppedBackup(task_client, disk, ["a.txt", "b.txt"])
        await backup.start_task(finished_count=1)
        disk.started_names.clear()
        call = asyncio.create_task(call_without_tasks(client, description, ["large.bin"]))
        try:
            await wait_until(lambda: disk.started_names or call.done())
            assert_equal(description, disk.started_names, ["large.bin"], cause)
            copy_future = disk.copy_futures[-1]
            await backup.cancel_task(cause)
            await SteppedBackup(task_client, disk, ["c.txt", "d.txt"]).run_to_completion()
            await advance_loop_time(SECONDS_PER_DAY)  # An ordinary call has no TTL.
            if copy_future.done():
                raise CheckFailedError(description, "a running copy", "a cancelled copy", cause)
            copy_future.set_result(None)
            await wait_until(call.done)
            assert_result(description, await call, 1, cause)
        finally:
            call.cancel()
