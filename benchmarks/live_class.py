"""Load test of the live class, across a SIGKILL of its server.

    python -m benchmarks.live_class --learners 300

Each learner produces a result every five seconds. Three are real workspaces, with the kit's outbox
and sender process. The others are coroutines that send the same requests, with a new connection
for each and the same retry delays. A poller requests the dashboard's updates as its page does.
A result's latency runs from its creation until a response shows it in that learner's row.
"""

import asyncio
import json
import os
import random
import re
import secrets
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import psutil

from mcp_kit.classroom.live.dashboard import POLL_INTERVAL_SECONDS
from mcp_kit.course import load_builtin_course
from mcp_kit.learner.live_class import commands, messages
from mcp_kit.learner.live_class.sender import get_retry_delay
from mcp_kit.learner.workspace import Workspace
from tests.support.live_class import ClassServer, record_attempt
from tests.support.workspaces import create_workspace

COURSE = load_builtin_course()
SLUGS = [exercise.slug for exercise in COURSE.exercises[:12]]
RESULT_INTERVAL_SECONDS = 5
REAL_LEARNER_COUNT = 3
MAX_LATENCY_SECONDS = 2
RECOVERY_SECONDS = 5
DRAIN_TIMEOUT_SECONDS = 120
ATTEMPTS_PATTERN = re.compile(r'attempts">(\d+)<')


@dataclass
class Learner:
    """One learner's timeline. Each list has an entry for each result, in order.

    Attributes:
        name: The display name.
        workspace: The workspace of a real learner, or None.
        token: The token of a simulated learner.
        outbox: The unacknowledged events of a simulated learner.
        attempt_counts: The number of results for each exercise.
        creation_times: The monotonic time at which each result was created.
        display_times: The monotonic time at which the dashboard first showed it.
    """

    name: str
    workspace: Workspace | None = None
    token: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    outbox: list[messages.Event] = field(default_factory=list)
    attempt_counts: Counter[str] = field(default_factory=Counter)
    creation_times: list[float] = field(default_factory=list)
    display_times: list[float] = field(default_factory=list)


async def send_request(port: int, method: str, path: str, token: str, body: str = "") -> Any:
    """Send a request on a new connection. httpx2 would use more CPU than the server does.

    Args:
        port: The server's port on loopback.
        method: The HTTP method.
        path: The path and query.
        token: The bearer token.
        body: ASCII JSON.

    Returns:
        The parsed JSON of the response.

    Raises:
        OSError: If the connection fails, or the response is incomplete or not 200.
    """
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\n"
            f"Connection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        response = await reader.read()
    finally:
        writer.close()
    if not response.startswith(b"HTTP/1.1 200") or not response.endswith(b"}"):
        raise ConnectionError(response[:200])
    return json.loads(response.partition(b"\r\n\r\n")[2])


class Simulation:
    """One run.

    Args:
        server: The running server.
        learners: The learners, who have not joined yet.

    Attributes:
        outage: The monotonic times of the kill, and of the restarted server's first response.
        server_cpu_seconds: The CPU time of both server processes while results were sent.
    """

    def __init__(self, server: ClassServer, learners: list[Learner]) -> None:
        self.server = server
        self.learners = learners
        self.outage = (0.0, 0.0)
        self.server_cpu_seconds = 0.0

    async def run_phases(self, duration_seconds: int) -> None:
        """Join, and send results for `duration_seconds` and kill the server at the midpoint."""
        for index in range(0, len(self.learners), 100):
            await asyncio.gather(*map(self._join_class, self.learners[index : index + 100]))
        self.server_cpu_seconds -= self._get_server_cpu_seconds()
        end_time = time.monotonic() + duration_seconds
        poller = asyncio.create_task(self._poll_dashboard())
        tasks = [self._produce_results(learner, end_time) for learner in self.learners]
        await asyncio.gather(self._restart_server(duration_seconds / 2), *tasks)
        while time.monotonic() < end_time + DRAIN_TIMEOUT_SECONDS and not poller.done():
            if all(
                len(learner.display_times) >= len(learner.creation_times)
                for learner in self.learners
            ):
                break
            await asyncio.sleep(0.2)
        poller.cancel()
        with suppress(asyncio.CancelledError):
            await poller
        self.server_cpu_seconds += self._get_server_cpu_seconds()

    def _get_server_cpu_seconds(self) -> float:
        times = psutil.Process(self.server.process.pid).cpu_times()
        return times.user + times.system

    async def _post_body(self, learner: Learner, route: str, body: str) -> None:
        path = f"/{messages.API_PATH}/{route}"
        await send_request(self.server.port, "POST", path, learner.token, body)

    async def _join_class(self, learner: Learner) -> None:
        if learner.workspace:
            with chdir(learner.workspace.root):
                commands.join_class(self.server.url, learner.name, self.server.code)
            return
        code = self.server.code.replace("-", "")
        request = messages.JoinRequest(
            course_id=COURSE.id, token=learner.token, name=learner.name, credential=code
        )
        await self._post_body(learner, "join", request.model_dump_json())

    async def _produce_results(self, learner: Learner, end_time: float) -> None:
        sender: asyncio.Task[None] | None = None
        next_time = time.monotonic() + random.uniform(0, RESULT_INTERVAL_SECONDS)
        while next_time < end_time:
            await asyncio.sleep(next_time - time.monotonic())
            # The scheduled time is used, so that a late wake-up counts as latency.
            learner.creation_times.append(next_time)
            next_time += RESULT_INTERVAL_SECONDS
            slug = random.choice(SLUGS)
            failing_title = random.choice(["", "The first check", "The second check"])
            learner.attempt_counts[slug] += 1
            if learner.workspace:
                await asyncio.to_thread(record_attempt, learner.workspace, slug, failing_title)
                continue
            result = messages.ExerciseResult(
                item=slug,
                checks=learner.attempt_counts[slug],
                passed=not failing_title,
                failing=failing_title,
            )
            event = messages.Event(id=secrets.token_hex(16), created_at=time.time(), change=result)
            learner.outbox.append(event)
            if sender is None or sender.done():
                sender = asyncio.create_task(self._deliver_events(learner))
        if sender:
            await asyncio.wait_for(sender, DRAIN_TIMEOUT_SECONDS)

    async def _deliver_events(self, learner: Learner) -> None:
        async def send_batch() -> None:
            batch = messages.EventBatch(sent_at=time.time(), events=list(learner.outbox))
            await self._post_body(learner, "events", batch.model_dump_json())
            del learner.outbox[: len(batch.events)]

        while learner.outbox:
            await _retry_until_success(send_batch, get_retry_delay)

    async def _restart_server(self, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        self.server_cpu_seconds += self._get_server_cpu_seconds()
        kill_time = time.monotonic()
        await asyncio.to_thread(self.server.kill)
        await asyncio.to_thread(self.server.start)
        await send_request(self.server.port, "GET", "/projector.json", self.server.token)
        self.outage = (kill_time, time.monotonic())

    async def _poll_dashboard(self) -> None:
        learners_by_name = {learner.name: learner for learner in self.learners}
        query = ""

        async def fetch_update() -> Any:
            path = f"/dashboard.json?{query}"
            return await send_request(self.server.port, "GET", path, self.server.token)

        while True:
            update = await _retry_until_success(fetch_update, lambda _: POLL_INTERVAL_SECONDS)
            now = time.monotonic()
            query = f"layout={update['layout']}&revision={update['revision']}"
            for row in update["rows"]:
                display_times = learners_by_name[row["name"]].display_times
                [attempt_count] = ATTEMPTS_PATTERN.findall(row["html"])
                display_times += [now] * (int(attempt_count) - len(display_times))
            await asyncio.sleep(POLL_INTERVAL_SECONDS)


async def _retry_until_success(
    operation: Callable[[], Awaitable[Any]], get_delay: Callable[[float], float]
) -> Any:
    start_time = time.monotonic()
    while True:
        try:
            return await operation()
        except OSError:
            await asyncio.sleep(get_delay(time.monotonic() - start_time))


def _describe_latencies(latencies: list[float]) -> str:
    if len(latencies) < 2:
        return "too few results were shown in this period"
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    return (
        f"median {percentiles[49]:.2f} s, 99th percentile {percentiles[98]:.2f} s, "
        f"maximum {max(latencies):.2f} s, of {len(latencies):,} results"
    )


def _report_results(simulation: Simulation) -> bool:
    """Print the measurements, and return whether the run met its targets."""
    expected_events = Counter(
        (learner.name, slug, str(attempt_index + 1))
        for learner in simulation.learners
        for slug, attempt_count in learner.attempt_counts.items()
        for attempt_index in range(attempt_count)
    )
    stored_events = Counter(
        (row["learner"], row["item"], row["attempts"])
        for row in simulation.server.read_csv("events.csv")
    )
    lost_count = (expected_events - stored_events).total()
    duplicate_count = (stored_events - expected_events).total()
    kill_time, restart_time = simulation.outage
    latencies = []
    outage_display_times = [restart_time]
    for learner in simulation.learners:
        for created_at, shown_at in zip(
            learner.creation_times, learner.display_times, strict=False
        ):
            if shown_at < kill_time or created_at > restart_time + RECOVERY_SECONDS:
                latencies.append(shown_at - created_at)
            elif created_at < restart_time:
                outage_display_times.append(shown_at)
    shown_count = sum(len(learner.display_times) for learner in simulation.learners)
    recovery_latencies = [
        shown_at - created_at
        for learner in simulation.learners
        for created_at, shown_at in zip(learner.creation_times, learner.display_times, strict=False)
        if restart_time <= created_at <= restart_time + RECOVERY_SECONDS
    ]
    memory_mib = psutil.Process(simulation.server.process.pid).memory_info().rss / 2**20
    click.echo(
        f"{len(simulation.learners):,} learners, {expected_events.total():,} results: "
        f"{shown_count:,} shown, {lost_count} lost, {duplicate_count} duplicated\n"
        f"Latency in normal operation: {_describe_latencies(latencies)}\n"
        f"Outage: {restart_time - kill_time:.1f} s. Its results were all shown "
        f"{max(outage_display_times) - restart_time:.1f} s after the restart\n"
        f"Latency in the next {RECOVERY_SECONDS} s: {_describe_latencies(recovery_latencies)}\n"
        f"Server: {simulation.server_cpu_seconds:.1f} s of CPU, {memory_mib:.0f} MiB. "
        f"{os.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}"
    )
    is_complete = stored_events == expected_events and shown_count == expected_events.total()
    return is_complete and bool(latencies) and max(latencies) <= MAX_LATENCY_SECONDS


@click.command(help=__doc__)
@click.option(
    "--learners", "learner_count", type=click.IntRange(5, 5000), default=300, show_default=True
)
@click.option(
    "--seconds", "duration_seconds", type=click.IntRange(10), default=50, show_default=True
)
def main(learner_count: int, duration_seconds: int) -> None:
    """Run the load test, and exit with code 1 if a result is lost, duplicated or late."""
    learners = [Learner(f"Learner {index + 1}") for index in range(learner_count)]
    with tempfile.TemporaryDirectory(prefix="live-class-") as temporary_directory:
        directory = Path(temporary_directory)
        for learner in learners[:REAL_LEARNER_COUNT]:
            learner.workspace = create_workspace(directory / learner.name)
        with ClassServer(directory / "class.sqlite") as server:
            simulation = Simulation(server, learners)
            asyncio.run(simulation.run_phases(duration_seconds))
            is_success = _report_results(simulation)
    sys.exit(0 if is_success else 1)


if __name__ == "__main__":
    main()
