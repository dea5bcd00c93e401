"""Runs an exercise's checks on a file. The file itself runs only in child processes."""

import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from mcp import ConnectionClosedError, RequestTimeoutError
from pydantic import TypeAdapter

from mcp_kit.course.model import Exercise
from mcp_kit.errors import ServerError
from mcp_kit.grading.api import CheckFailedError
from mcp_kit.grading.check_loading import Check, load_checks
from mcp_kit.grading.feedback import explain_failure
from mcp_kit.grading.preloading import encode_module_name
from mcp_kit.grading.random_inputs import seed_inputs
from mcp_kit.grading.results import CheckResult, CodeCheckResult, CodeCheckStatus
from mcp_kit.grading.submission import Submission
from mcp_kit.grading.submission_source import load_file_source
from mcp_kit.process import fork_server
from mcp_kit.process.launching import grader_process_pool, server_process_pool
from mcp_kit.text import truncate_text
from mcp_kit.wire.endpoints import PreloadModules
from mcp_kit.wire.event_loop import schedule_call

HARNESS_PATH = Path(__file__).parent / "scripts" / "harness.py"
GRADING_TIMEOUT_SECONDS = 15.0
"""The timeout for a server's startup and for each response. The first timeout ends the grading."""
MIN_TIMEOUT_FACTOR = 2 if sys.platform == "win32" else 1
"""Windows has no fork server, so a check may have to wait for the SDK's imports."""
MAX_TIMEOUT_FACTOR = 8
MAX_ERROR_CHARACTERS = 300

_CODE_CHECK_RESULT_ADAPTER = TypeAdapter(CodeCheckResult)
_used_checks_paths: set[Path] = set()
_thread_state = threading.local()


class _ModuleLoadError(Exception):
    """Importing the submission raised an exception, so every later check would also fail."""

    def __init__(self, failure: CheckFailedError) -> None:
        self.failure = failure


def grade_exercise(
    exercise: Exercise,
    file: Path,
    timeout_seconds: float | None = None,
    *,
    stop_on_failure: bool = False,
) -> list[CheckResult]:
    """Run the checks of an exercise on a submission.

    Args:
        exercise: The exercise.
        file: The submission.
        timeout_seconds: The timeout for startup and for each response. The default is the
            result of `compute_timeout`.
        stop_on_failure: Whether to skip the checks that follow the first failure. They are
            always skipped if the submission does not load, exits or times out.

    Returns:
        One result for each check, including the skipped checks.

    Raises:
        CourseError: If the exercise's checks cannot be loaded.
    """
    timeout_seconds = timeout_seconds or compute_timeout()
    checks = load_checks(exercise.checks_path, exercise.slug)
    seed_inputs(file.read_bytes())
    results = []
    with _open_submissions(exercise, file, timeout_seconds) as (submission, harness):
        for result in _run_checks(checks, submission, harness, file, timeout_seconds):
            results.append(result)
            if stop_on_failure and not result.passed:
                break
    skipped_checks = checks[len(results) :]
    return results + [CheckResult(check.title) for check in skipped_checks]


def compute_timeout() -> float:
    """Scale `GRADING_TIMEOUT_SECONDS` by the load per CPU, to prevent spurious timeouts.

    Returns:
        The timeout in seconds for a server's startup and for each response.
    """
    try:
        load_average = psutil.getloadavg()[0]
    except (OSError, RuntimeError):  # Windows raises where performance counters are disabled.
        load_average = 0
    load_per_cpu = load_average / (psutil.cpu_count() or 1)
    return GRADING_TIMEOUT_SECONDS * round(
        min(max(load_per_cpu, MIN_TIMEOUT_FACTOR), MAX_TIMEOUT_FACTOR)
    )


def warm_up_grader(exercise: Exercise) -> None:
    """Start a warm harness process, if this process uses warm process pools.

    Args:
        exercise: The exercise to be graded. Nothing starts unless it has a code check.

    Raises:
        CourseError: If the exercise's checks cannot be loaded.
    """
    checks = load_checks(exercise.checks_path, exercise.slug)
    if server_process_pool.enabled and any(check.kind == "code" for check in checks):
        grader_process_pool.enabled = True
        # On the main thread, a KeyboardInterrupt could leave a started process unregistered.
        preload_modules = _list_preload_modules(exercise)
        schedule_call(0, lambda: grader_process_pool.fill_pool(preload_modules))


@contextmanager
def _open_submissions(
    exercise: Exercise, file: Path, timeout_seconds: float
) -> Iterator[tuple[Submission, Submission]]:
    """Yield the submission as a server, and the harness that imports it for code checks."""
    environment = exercise.server_environment
    harness_argv: list[Path | str] = [
        HARNESS_PATH,
        file.absolute(),
        exercise.checks_path,
        exercise.slug,
    ]
    preload_modules = _list_preload_modules(exercise)
    with _open_cleanup_stack() as cleanup_stack:
        directory = cleanup_stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mcp-kit-", ignore_cleanup_errors=True)
        )
        submission = Submission([file.absolute()], Path(directory), timeout_seconds, environment)
        harness = Submission(
            harness_argv, Path(directory), timeout_seconds, environment, preload_modules
        )
        cleanup_stack.callback(submission.close)
        cleanup_stack.callback(harness.close)
        yield submission, harness


@contextmanager
def _open_cleanup_stack() -> Iterator[ExitStack]:
    """Yield a stack that closes in the background if this process uses warm process pools.

    The verdict then does not wait for the operating system to release a killed process's memory.
    The calling thread's next grading does wait, so the two submissions never run concurrently.
    """
    if hasattr(_thread_state, "cleanup_thread"):
        _thread_state.cleanup_thread.join()
    uses_pools = server_process_pool.enabled
    with ExitStack() as cleanup_stack:
        yield cleanup_stack
        if uses_pools:
            # The interpreter waits for this thread at exit, so the directory is always deleted.
            cleanup_thread = threading.Thread(
                target=cleanup_stack.pop_all().close, name="mcp-kit grader cleanup", daemon=False
            )
            cleanup_thread.start()
            _thread_state.cleanup_thread = cleanup_thread


def _list_preload_modules(exercise: Exercise) -> PreloadModules:
    """List one lesson's checks, or every lesson's once this process has graded two lessons."""
    _used_checks_paths.add(exercise.checks_path)
    checks_paths = {exercise.checks_path}
    # Without a fork server, each warm process would have to import every file again.
    if len(_used_checks_paths) > 1 and fork_server.IS_FORK_SUPPORTED:
        for directory in {path.parent for path in _used_checks_paths}:
            checks_paths.update(directory.glob("[!_.]*.py"))
    return (
        "mcp_kit.grading.scripts.harness",
        "mcp_kit.grading.preloading",
        *sorted(map(encode_module_name, checks_paths)),
        "jsonschema",
    )


def _run_checks(
    checks: list[Check],
    submission: Submission,
    harness: Submission,
    file: Path,
    timeout_seconds: float,
) -> Iterator[CheckResult]:
    for check_index, check in enumerate(checks):
        submission.last_call_description = ""
        try:
            if check.kind == "server":
                check.function(submission)
            else:
                _run_code_check(harness, check_index)
        except CheckFailedError as error:
            failure = error
        except (_ModuleLoadError, ServerError, RequestTimeoutError, ConnectionClosedError) as error:
            failure = _describe_fatal_error(
                error, submission.last_call_description, file.name, timeout_seconds
            )
            yield CheckResult(check.title, failure=explain_failure(failure, load_file_source(file)))
            return
        except Exception as error:  # The SDK or the check could not process the response.
            failure = CheckFailedError(
                submission.last_call_description,
                "a valid response",
                truncate_text(f"{type(error).__name__}: {error}", MAX_ERROR_CHARACTERS),
                "The check could not read the response. Compare its structure with the task.",
            )
        else:
            yield CheckResult(check.title, passed=True)
            continue
        if check.kind == "server":
            failure = submission.explain_failure(failure)
        else:
            failure = explain_failure(failure, load_file_source(file), harness.stderr)
        yield CheckResult(check.title, failure=failure)


def _run_code_check(harness: Submission, check_index: int) -> None:
    response = harness.call_tool("run_check", check_index=check_index).assert_success()
    result = _CODE_CHECK_RESULT_ADAPTER.validate_python(response.value)
    if result.status is CodeCheckStatus.LOAD_FAILED:
        raise _ModuleLoadError(result.failure)
    if result.status is CodeCheckStatus.FAILED:
        raise result.failure


def _describe_fatal_error(
    error: Exception, call_description: str, file_name: str, timeout_seconds: float
) -> CheckFailedError:
    if isinstance(error, _ModuleLoadError):
        return CheckFailedError(
            expected=f"{file_name} to load", actual=error.failure.actual, cause=error.failure.cause
        )
    if isinstance(error, RequestTimeoutError):
        actual = f"nothing within {timeout_seconds:g} s"
        cause = "Look for an infinite loop, or an await that never completes."
        return CheckFailedError(call_description, "a response", actual, cause)
    actual, _, details = str(error).replace(HARNESS_PATH.name, file_name).partition("\n")
    cause = "\n".join(line.removeprefix("  ") for line in details.splitlines())
    return CheckFailedError(call_description, "a response", actual, cause)
