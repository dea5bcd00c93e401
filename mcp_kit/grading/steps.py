"""Registers and runs the checks of steps. They receive objects, so they run in the kernel."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import wait
from typing import Any, TypeVar

from mcp_kit.course.model import Step
from mcp_kit.errors import CourseError
from mcp_kit.grading.api import CheckFailedError
from mcp_kit.grading.check_loading import import_checks_module
from mcp_kit.grading.exception_parsing import convert_to_failure
from mcp_kit.grading.random_inputs import seed_inputs
from mcp_kit.wire.event_loop import EventLoopThread

StepCheck = Callable[..., Any]
CheckFunction = TypeVar("CheckFunction", bound=StepCheck)
_STEP_IDS_ATTRIBUTE = "mcp_kit_step_ids"


def step_check(step_id: str) -> Callable[[CheckFunction], CheckFunction]:
    """Mark a top-level function of `checks/steps/LESSON.py` as a check of a step.

    The function receives the objects that the learner passes to `kit.check_step`, and raises
    `CheckFailedError` if they are incorrect. It may be async. A step may have several checks.

    Args:
        step_id: The `id` of a `[[step]]` table.

    Returns:
        A decorator, which raises `TypeError` for a generator function.
    """

    def mark_function(function: CheckFunction) -> CheckFunction:
        # Calling such a function does not run its body, so the check would always pass.
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"The check of the step {step_id!r} must not be a generator function.")
        vars(function).setdefault(_STEP_IDS_ATTRIBUTE, []).append(step_id)
        return function

    return mark_function


def load_step_checks(step: Step) -> list[StepCheck]:
    """Load the checks of one step.

    Args:
        step: The step.

    Returns:
        At least one check, in the order of definition.

    Raises:
        CourseError: If the checks file cannot be imported, or has no check for `step`.
    """
    module = import_checks_module(step.checks_path.parents[1], f"steps.{step.checks_path.stem}")
    functions = filter(inspect.isfunction, vars(module).values())
    checks: list[StepCheck] = [
        function for function in functions if step.id in getattr(function, _STEP_IDS_ATTRIBUTE, ())
    ]
    if not checks:
        raise CourseError(
            f"The step {step.id!r} cannot be graded: {step.checks_path} has no check for it. "
            "This is a defect in the course, not in the answer."
        )
    return checks


def grade_step(step: Step, objects: Sequence[object], source: str = "") -> CheckFailedError | None:
    """Run a step's checks until one fails.

    Args:
        step: The step.
        objects: The arguments of each check.
        source: The source code of the learner's cell, which seeds the generated inputs.

    Returns:
        The feedback, or None if every check passed.

    Raises:
        CourseError: If the step's checks cannot be loaded.
    """
    seed_inputs(source.encode(errors="replace"))
    for check in load_step_checks(step):
        failure = _validate_objects(check, objects) or _run_check(check, objects)
        if failure:
            return failure
    return None


def _validate_objects(check: StepCheck, objects: Sequence[object]) -> CheckFailedError | None:
    signature = inspect.signature(check)
    try:
        signature.bind(*objects)
    except TypeError:
        return CheckFailedError(
            cause=f"`kit.check_step` needs {len(signature.parameters)} argument(s) after the "
            f"step's id, and received {len(objects)}. Undo your change to that line."
        )
    return None


def _run_check(check: StepCheck, objects: Sequence[object]) -> CheckFailedError | None:
    try:
        result = check(*objects)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # The learner's code can call sys.exit().
        return convert_to_failure(error)
    return _run_async_check(result) if inspect.isawaitable(result) else None


def _run_async_check(awaitable: Awaitable[object]) -> CheckFailedError | None:
    """Await a check on another thread, because the running cell blocks the kernel's event loop."""
    # Deferred, so that importing `step_check` does not load the grader.
    from mcp_kit.grading.grader import compute_timeout

    async def await_check() -> CheckFailedError | None:
        try:
            await awaitable
        except BaseException as error:
            return convert_to_failure(error)
        return None

    timeout_seconds = compute_timeout()
    loop_thread = EventLoopThread("step check")
    try:
        future = loop_thread.submit_coroutine(await_check())
        if wait([future], timeout_seconds).done:
            return future.result()
    finally:
        loop_thread.stop_loop()
    return CheckFailedError(
        expected="a result",
        actual=f"nothing within {timeout_seconds:g} s",
        cause="Look for an infinite loop, or for an `await` that never completes.",
    )
