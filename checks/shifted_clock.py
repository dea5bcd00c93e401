"""Shifts or freezes the clocks that an answer can read, to expose a dependence on time."""

import datetime
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any, Self
from unittest import mock

from .module_instances import patch_with_aliases
from .virtual_clock import SECONDS_PER_DAY, VirtualClock, add_offset, expire_timeouts


@contextmanager
def shift_clocks(submission_module: ModuleType, seconds: float) -> Iterator[None]:
    """Add an offset to the clocks of `time` and `datetime`, under any imported name.

    Args:
        submission_module: The module whose imported names are also replaced.
        seconds: The offset.
    """
    offset = VirtualClock(seconds)
    try:
        with offset_clocks(submission_module, offset):
            yield
    finally:
        # An answer can keep a reference to a replaced function, as in `self.clock = time.time`.
        offset.current_seconds = 0


def offset_clocks(
    submission_module: ModuleType, offset: VirtualClock
) -> AbstractContextManager[None]:
    """Add the current value of `offset` to the clocks of `time` and `datetime`."""
    return replace_clocks(submission_module, partial(add_offset, offset))


async def simulate_long_delay(submission_module: ModuleType, clock_patches: ExitStack) -> None:
    """Expire the event loop's timeouts, and shift the other clocks until `clock_patches` exits."""
    await expire_timeouts()
    # An answer may also compare a deadline with a clock of `time` or `datetime`.
    clock_patches.enter_context(shift_clocks(submission_module, SECONDS_PER_DAY))


def freeze_clocks(submission_module: ModuleType) -> AbstractContextManager[None]:
    """Make the clocks of `time` and `datetime` constant, under any imported name."""
    return replace_clocks(
        submission_module, lambda read_clock, _: mock.Mock(return_value=read_clock())
    )


@contextmanager
def replace_clocks(
    submission_module: ModuleType, wrap_clock: Callable[[Callable[[], Any], int], Any]
) -> Iterator[None]:
    """Replace each clock function with `wrap_clock(function, units_per_second)`."""

    class ShiftedDatetime(datetime.datetime):
        @classmethod
        def now(cls, tz: datetime.tzinfo | None = None) -> Self:
            return cls.fromtimestamp(time.time(), tz)

        @classmethod
        def utcnow(cls) -> Self:
            return cls.now(datetime.UTC).replace(tzinfo=None)

    replacements: list[tuple[ModuleType, str, Any]] = [(datetime, "datetime", ShiftedDatetime)]
    for clock_name in ("time", "monotonic", "perf_counter"):
        for name, units_per_second in [(clock_name, 1), (f"{clock_name}_ns", 10**9)]:
            read_clock = wrap_clock(getattr(time, name), units_per_second)
            replacements.append((time, name, read_clock))
    with ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(patch_with_aliases(submission_module, owner, name, replacement))
        yield
