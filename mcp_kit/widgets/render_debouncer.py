"""Scheduling of widget updates that other threads request."""

import asyncio
import threading
from collections.abc import Callable
from functools import cache

from mcp_kit.wire.event_loop import EventLoopThread


class RenderDebouncer:
    """Combines render requests that arrive close together into one call of `render`.

    Args:
        render: Updates a panel's widgets. It must not block, because all panels share one thread.
        delay_seconds: The time from the first request to the call.
    """

    def __init__(self, render: Callable[[], None], delay_seconds: float = 0.03) -> None:
        self._render = render
        self._delay_seconds = delay_seconds
        self._is_scheduled = False
        self._lock = threading.RLock()
        self._loop_thread = _get_render_loop_thread()

    def request_render(self) -> None:
        """Schedule a call of `render`, unless one is pending. Any thread may call this."""
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop_thread.call_soon(self._start_timer)

    def render_now(self) -> None:
        """Call `render` on the current thread."""
        with self._lock:
            self._is_scheduled = False
            # Closing a connection at exit requests a render, which the kernel can no longer send.
            if threading.main_thread().is_alive():
                self._render()

    def _start_timer(self) -> None:
        asyncio.get_running_loop().call_later(self._delay_seconds, self.render_now)


@cache
def _get_render_loop_thread() -> EventLoopThread:
    # The kernel's own event loop is blocked while a cell runs, so it would delay every update.
    return EventLoopThread("render")
