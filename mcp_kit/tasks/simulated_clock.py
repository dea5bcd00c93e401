"""`SimulatedClock`, with which a lesson or a test runs a long task without waiting."""

import asyncio
import threading
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta


class SimulatedClock:
    """A clock that advances only when `advance_time` is called, from any thread."""

    def __init__(self) -> None:
        self._time = datetime(2030, 1, 1, 9, tzinfo=UTC)
        self._deadlines: dict[Future[None], datetime] = {}
        self._lock = threading.Lock()

    def get_time(self) -> datetime:
        """Return the simulated time.

        Returns:
            09:00 UTC on 1 January 2030, plus every advance so far.
        """
        return self._time

    async def sleep(self, seconds: float) -> None:
        """Wait in simulated time, as `asyncio.sleep` does in real time.

        Args:
            seconds: The time by which the clock must advance.
        """
        if seconds <= 0:
            return
        future: Future[None] = Future()
        with self._lock:
            self._deadlines[future] = self._time + timedelta(seconds=seconds)
        await asyncio.wrap_future(future)

    def advance_time(self, seconds: float) -> None:
        """Advance the clock, and resume each `sleep` whose time has elapsed.

        Args:
            seconds: The time to add.
        """
        with self._lock:
            self._time += timedelta(seconds=seconds)
            for future, deadline in list(self._deadlines.items()):
                if deadline <= self._time:
                    del self._deadlines[future]
                    if future.set_running_or_notify_cancel():
                        future.set_result(None)
