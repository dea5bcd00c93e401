"""A clock that a check advances, so that a pause is measured exactly and takes no real time."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import Any, NamedTuple
from unittest import mock

from ..virtual_clock import VirtualClock

MAX_THREAD_SLEEP_SECONDS = 10.0
"""The real time after which a sleeping thread resumes, even if the clock has not advanced."""
MAX_EVENT_PAUSE_SECONDS = 1.0
"""The longest timeout of `threading.Event.wait` that counts as a pause."""
EVENT_POLL_SECONDS = 0.001
READ_INCREMENT_SECONDS = 1e-12
"""The increase between two reads of a clock, so that an answer can divide by an elapsed time."""
get_real_time = time.monotonic
"""The clock for a check's own timeouts, which `TimerClock` does not replace."""
_wait_in_real_time = threading.Event.wait


class Timer(NamedTuple):
    """A callback that is due at `handle.when()`."""

    handle: asyncio.TimerHandle
    run_callback: Callable[[], object]


class TimerClock(VirtualClock):
    """Replaces `time.sleep`, a short `Event.wait`, the clocks, and the running loop's timers.

    Attributes:
        current_seconds: The virtual time.
        was_loop_blocked: Whether `time.sleep` was called on the event loop's thread.
    """

    def __init__(self) -> None:
        super().__init__(0.0)
        self.was_loop_blocked = False
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.current_thread()
        self._timers: list[Timer] = []
        self._is_released = False

    @contextmanager
    def install_patches(self) -> Iterator[None]:
        """Use this clock for the duration of the block."""
        read_counter = itertools.count()

        def read_clock() -> float:
            return self.current_seconds + next(read_counter) * READ_INCREMENT_SECONDS

        def wait_for_event(event: threading.Event, timeout: float | None = None) -> bool:
            if event.is_set() or timeout is None or timeout > MAX_EVENT_PAUSE_SECONDS:
                return _wait_in_real_time(event, timeout)
            self._sleep_thread(timeout, event)
            return event.is_set()

        with (
            mock.patch.object(self._loop, "time", self.get_time),
            mock.patch.object(self._loop, "call_at", self._add_timer),
            mock.patch.object(time, "sleep", self._sleep_thread),
            # An answer may calculate the length of a pause from any of these clocks.
            mock.patch.multiple(
                time, monotonic=read_clock, perf_counter=read_clock, time=read_clock
            ),
            mock.patch.object(threading.Event, "wait", wait_for_event),
        ):
            yield

    def count_timers(self) -> int:
        """Count the timers that have not expired and are not cancelled."""
        self._timers = [timer for timer in self._timers if not timer.handle.cancelled()]
        return len(self._timers)

    def has_timer_after(self, delay_seconds: float) -> bool:
        """Return whether a timer expires more than `delay_seconds` after the current time."""
        deadline = self.current_seconds + delay_seconds
        return any(timer.handle.when() > deadline for timer in self._timers)

    def advance_to_next_timer(self) -> None:
        """Advance to the earliest timer, if there is one, and schedule its callback."""
        if self.count_timers():
            timer = min(self._timers, key=lambda timer: timer.handle.when())
            self._timers = [other for other in self._timers if other is not timer]
            self.current_seconds = max(self.current_seconds, timer.handle.when())
            timer.run_callback()

    def release_timers(self) -> None:
        """Make every current and future timer expire at once, so that no task or thread waits."""
        self._is_released = True
        while self.count_timers():
            self.advance_to_next_timer()

    def _add_timer(
        self, when: float, callback: Callable[..., Any], *args: Any, context: Context | None = None
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self._loop, context)

        def run_unless_cancelled() -> None:
            if not handle.cancelled():
                callback(*args)

        timer = Timer(handle, lambda: self._loop.call_soon(run_unless_cancelled, context=context))
        self._timers.append(timer)
        if self._is_released:
            self.advance_to_next_timer()
        return handle

    def _sleep_thread(self, seconds: float, stop_event: threading.Event | None = None) -> None:
        if self._is_released or seconds <= 0:
            return
        if threading.current_thread() is self._loop_thread:
            self.was_loop_blocked = True
            self.current_seconds += seconds
            return
        expired = threading.Event()
        self._loop.call_soon_threadsafe(self._loop.call_later, seconds, expired.set)
        deadline = get_real_time() + MAX_THREAD_SLEEP_SECONDS
        while get_real_time() < deadline and not (stop_event and stop_event.is_set()):
            if _wait_in_real_time(expired, EVENT_POLL_SECONDS):
                return
