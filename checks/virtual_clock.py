"""Virtual time, so that a check can expire any timeout without waiting."""

import asyncio
import selectors
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

SECONDS_PER_DAY = 86_400
# Without this step in each iteration, a rounding error could keep a timer from expiring.
CLOCK_TICK_SECONDS = 1e-6
# An expired timeout needs several iterations of the event loop to cancel its task.
CANCELLATION_ITERATION_COUNT = 5


@dataclass
class VirtualClock:
    """A clock whose `current_seconds` does not depend on real time."""

    current_seconds: float

    def get_time(self) -> float:
        """Get the virtual time. This method replaces a function such as `time.monotonic`."""
        return self.current_seconds

    async def advance_time(self, seconds: float) -> None:
        """Add `seconds` to the time, and run one iteration of the event loop."""
        self.current_seconds += seconds
        await asyncio.sleep(0)


@contextmanager
def use_virtual_clock() -> Iterator[VirtualClock]:
    """Make the running loop read a clock that the caller advances. One check must own the loop."""
    loop = asyncio.get_running_loop()
    clock = VirtualClock(loop.time())
    with mock.patch.object(loop, "time", clock.get_time):
        yield clock


def add_offset(clock: VirtualClock, read_clock: Callable[[], Any], units_per_second: int) -> Any:
    """Wrap a function of the `time` module, so that it adds the time of `clock`."""

    def read_offset_clock() -> Any:
        real_time = read_clock()
        return real_time + type(real_time)(clock.current_seconds * units_per_second)

    return read_offset_clock


_offsets_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, VirtualClock] = WeakKeyDictionary()


def get_loop_offset() -> VirtualClock:
    """Get a clock that the running loop adds to the real time. One check must own the loop."""
    loop: Any = asyncio.get_running_loop()
    if loop not in _offsets_by_loop:
        _offsets_by_loop[loop] = VirtualClock(0.0)
        loop.time = add_offset(_offsets_by_loop[loop], time.monotonic, 1)
    return _offsets_by_loop[loop]


async def run_loop_iterations(iteration_count: int) -> None:
    """Yield to the event loop `iteration_count` times, so that its ready tasks run."""
    for _ in range(iteration_count):
        await asyncio.sleep(0)


async def expire_timeouts() -> None:
    """Advance the running loop by several days, so that any timeout around the caller expires."""
    for _ in range(CANCELLATION_ITERATION_COUNT):
        await get_loop_offset().advance_time(SECONDS_PER_DAY)


class _AdvancingSelector(selectors.DefaultSelector):
    """A selector that advances `clock` instead of waiting for a timer."""

    def __init__(self, clock: VirtualClock, uses_real_time: bool) -> None:
        super().__init__()
        self._clock = clock
        self._uses_real_time = uses_real_time

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Return the ready events. If there are none, advance the clock by `timeout`."""
        events = super().select(timeout if self._uses_real_time or timeout is None else 0)
        idle_seconds = timeout if timeout and not events else 0
        self._clock.current_seconds += CLOCK_TICK_SECONDS + idle_seconds
        return events


def run_in_virtual_time(coroutine: Coroutine[Any, Any, object], uses_real_time: bool) -> object:
    """Run a coroutine on a new loop whose clock advances to the next timer when the loop is idle.

    Args:
        coroutine: The coroutine to run.
        uses_real_time: Whether each wait also takes real time, so that every clock advances.

    Returns:
        The coroutine's result.
    """
    clock = VirtualClock(time.monotonic())
    selector = _AdvancingSelector(clock, uses_real_time)
    get_time = clock.get_time
    # An event loop reads `time.monotonic`, and an answer may read any of these clocks.
    with (
        mock.patch.multiple(time, monotonic=get_time, perf_counter=get_time, time=get_time),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        return runner.run(coroutine)
