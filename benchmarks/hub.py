"""Load test of JupyterHub with a simulated class, which reports failures and peak memory.

    python benchmarks/hub.py --learners 20

Needs Linux, jupyterhub in this environment, and configurable-http-proxy on the PATH. The hub runs
on loopback from deploy/jupyterhub/jupyterhub_config.py, with another authenticator and spawner so
that no system user is needed. Every learner is therefore the same system user: the test detects
data shared between learners, and does not test file permissions.
"""

import ctypes
import json
import os
import secrets
import shutil
import signal
import socket
import statistics
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import click
import httpx2
import nbformat
import psutil
import websocket

from mcp_kit.course import load_builtin_course
from mcp_kit.learner import progress_store
from mcp_kit.learner.workspace import DEFAULT_WORKSPACE_NAME, Workspace

CONFIG_PATH = Path(__file__).resolve().parents[1] / "deploy" / "jupyterhub" / "jupyterhub_config.py"
CONFIG_OVERRIDES_TEMPLATE = """
c.JupyterHub.authenticator_class = "shared-password"
c.SharedPasswordAuthenticator.user_password = {password!r}
c.Authenticator.allowed_users = {user_names!r}
c.JupyterHub.spawner_class = "simple"
c.SimpleLocalProcessSpawner.home_dir_template = {home_template!r}
c.Spawner.args.append("--allow-root")
CLASS_SERVICE.update(user="", cwd="")
"""
COURSE = load_builtin_course()
LESSON = COURSE.get_lesson("02_calculator")
EXERCISE = COURSE.get_exercise("percent_change")
START_NOTEBOOK_NAME = "notebooks/00_start_here.ipynb"
LESSON_NOTEBOOK_NAME = f"notebooks/{LESSON.notebook_path.name}"
HUB_LABEL = "hub and proxy"
HUB_PORT_COUNT = 4
MAX_PORT_SEARCH_ATTEMPTS = 100
BYTES_PER_MIB = 1024 * 1024
TIMEOUT_SECONDS = 300
PR_SET_CHILD_SUBREAPER = 36


def _assert_equal(description: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise AssertionError(f"{description}: expected {expected!r}, actual {actual!r}")


def _replace_in_solution(source: str, old_text: str, new_text: str) -> str:
    if old_text not in source:
        raise AssertionError(f"{EXERCISE.solution_path} does not contain {old_text!r}")
    return source.replace(old_text, new_text)


class WebSocketKernel:
    """A kernel that is controlled through the WebSocket that JupyterLab uses.

    Args:
        connection: A connection to the kernel's `channels` endpoint.
    """

    def __init__(self, connection: websocket.WebSocket) -> None:
        self.connection = connection

    def run_cell(self, code: str) -> str:
        """Run a cell to completion.

        Args:
            code: The cell's source.

        Returns:
            The cell's stdout.

        Raises:
            AssertionError: If the cell raises an exception.
        """
        request_id = uuid.uuid4().hex
        request = {
            "header": {
                "msg_id": request_id,
                "msg_type": "execute_request",
                "session": "",
                "version": "5.3",
            },
            "parent_header": {},
            "metadata": {},
            "channel": "shell",
            "content": {"code": code, "silent": False, "stop_on_error": False},
        }
        self.connection.send(json.dumps(request))
        stdout = ""
        while True:
            frame = self.connection.recv()
            if isinstance(frame, bytes):  # Only widget messages have binary buffers.
                continue
            message = json.loads(frame)
            if message["parent_header"].get("msg_id") != request_id:
                continue
            match message["header"]["msg_type"], message["content"]:
                case "stream", {"name": "stdout", "text": text}:
                    stdout += text
                case "error", {"ename": error_name, "evalue": error_message}:
                    raise AssertionError(f"{error_name}: {error_message}, in cell {code[:60]!r}")
                case "status", {"execution_state": "idle"}:
                    return stdout


class Learner:
    """A simulated learner, which sends the requests that a browser would send.

    Args:
        user_index: A unique index. A learner with an odd index submits correct code.
            One with an even index submits incorrect code that returns a unique value.
        homes_directory: The parent of every user's home directory.
        port: The hub's public port on loopback.
    """

    def __init__(self, user_index: int, homes_directory: Path, port: int) -> None:
        self.name = f"learner{user_index:02}"
        self.workspace = Workspace(homes_directory / self.name / DEFAULT_WORKSPACE_NAME)
        self.is_correct = user_index % 2 == 1
        self.incorrect_value = str(7000 + user_index)
        self.source = _replace_in_solution(EXERCISE.solution, '"percentages"', repr(self.name))
        if not self.is_correct:
            formula = "(new - old) / abs(old) * 100"
            self.source = _replace_in_solution(self.source, formula, self.incorrect_value)
        self.port = port
        self.url_prefix = f"/user/{self.name}"
        self.http_client = httpx2.Client(
            base_url=f"http://127.0.0.1:{port}",
            follow_redirects=True,
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
        )
        self.seconds_by_phase: dict[str, float] = {}

    def run_phases(
        self, password: str, other_learner: "Learner", barrier: threading.Barrier
    ) -> None:
        """Log in, run the lesson, grade a submission and assert isolation.

        Args:
            password: The password of every user.
            other_learner: A learner whose server must reject this learner's credentials.
            barrier: Makes all learners start each phase at the same time.
        """
        with ExitStack() as stack:
            stack.callback(barrier.abort)  # Releases the other threads if this one fails.
            stack.enter_context(self.http_client)
            with self._measure_phase("log in", barrier):
                self.log_in(password)
            with self._measure_phase("lesson", barrier):
                kernel = stack.enter_context(self.open_lesson())
                self.run_lesson(kernel)
            with self._measure_phase("check", barrier):
                self.check_exercise(kernel)
            with self._measure_phase("isolation", barrier):
                self._assert_isolation(kernel, other_learner)

    def log_in(self, password: str) -> None:
        """Log in, and wait until the learner's server has started.

        Args:
            password: The password to submit.

        Raises:
            httpx2.HTTPStatusError: If the hub rejects the login.
            AssertionError: If the hub does not redirect to the first notebook.
        """
        self.http_client.get("/hub/login")
        xsrf_token = self.http_client.cookies["_xsrf"]
        form = {"username": self.name, "password": password, "_xsrf": xsrf_token}
        response = self.http_client.post("/hub/login", data=form).raise_for_status()
        while "/spawn-pending/" in response.url.path:
            time.sleep(1)
            response = self.http_client.get(response.url).raise_for_status()
        expected_path = f"{self.url_prefix}/lab/tree/{START_NOTEBOOK_NAME}"
        _assert_equal("URL path after login", response.url.path, expected_path)
        self._call_api("GET", f"contents/{START_NOTEBOOK_NAME}?content=0")

    @contextmanager
    def open_lesson(self) -> Iterator[WebSocketKernel]:
        """Start a kernel for the lesson's notebook.

        Yields:
            The kernel. On exit, its WebSocket is closed and the kernel keeps running.
        """
        session = {"path": LESSON_NOTEBOOK_NAME, "type": "notebook", "kernel": {"name": "python3"}}
        kernel_id = self._call_api("POST", "sessions", session)["kernel"]["id"]
        path = f"{self.url_prefix}/api/kernels/{kernel_id}/channels"
        connection = websocket.create_connection(
            f"ws://127.0.0.1:{self.port}{path}",
            cookie=self.http_client.build_request("GET", path).headers["cookie"],
            timeout=TIMEOUT_SECONDS,
            http_no_proxy=["127.0.0.1"],
        )
        with closing(connection):
            yield WebSocketKernel(connection)

    def run_lesson(self, kernel: WebSocketKernel) -> None:
        """Run each code cell of the learner's copy of the lesson.

        Args:
            kernel: The result of `open_lesson`.

        Raises:
            AssertionError: If a cell fails, or its stdout differs from the course's saved output.
        """
        cells = self._call_api("GET", f"contents/{LESSON_NOTEBOOK_NAME}")["content"]["cells"]
        # A new workspace's notebooks have no outputs, so the course's copy supplies them.
        saved_cells = nbformat.read(LESSON.notebook_path, as_version=4).cells
        for cell, saved_cell in zip(cells, saved_cells, strict=True):
            if cell["cell_type"] != "code":
                continue
            expected_stdout = "".join(
                output.text for output in saved_cell.outputs if output.get("name") == "stdout"
            )
            actual_stdout = kernel.run_cell(cell["source"])
            _assert_equal(f"stdout of cell {cell['source'][:60]!r}", actual_stdout, expected_stdout)

    def check_exercise(self, kernel: WebSocketKernel) -> None:
        """Upload the learner's submission, and grade it.

        Args:
            kernel: The result of `open_lesson`.

        Raises:
            AssertionError: If the report does not describe this learner's submission.
        """
        body = {"type": "file", "format": "text", "content": self.source}
        self._call_api("PUT", f"contents/{EXERCISE.workspace_name}", body)
        stdout = kernel.run_cell(
            f"report = kit.check({EXERCISE.slug!r}); print(report.status); print(report)"
        )
        status, _, report = stdout.partition("\n")
        _assert_equal(f"status of {report!r}", status, "passed" if self.is_correct else "failed")
        if not self.is_correct and self.incorrect_value not in report:
            raise AssertionError(f"The report does not contain {self.incorrect_value}:\n{report}")

    def _assert_isolation(self, kernel: WebSocketKernel, other_learner: "Learner") -> None:
        server_path = f"../{EXERCISE.workspace_name}"
        code = f"with kit.connect({server_path!r}) as client: print(client.server_info.name)"
        _assert_equal("server name", kernel.run_cell(code).strip(), self.name)

        saved_source = self.workspace.get_exercise_path(EXERCISE).read_text("utf-8")
        _assert_equal("exercise file", saved_source, self.source)
        progress = progress_store.read_progress(self.workspace).get_exercise_progress(EXERCISE)
        _assert_equal(
            "progress (checks, passed, digest)",
            (progress.checks, progress.passed, progress.digest),
            (1, self.is_correct, progress_store.compute_source_digest(self.source.encode())),
        )

        code = "import ipykernel; print(ipykernel.get_connection_info(unpack=True)['transport'])"
        _assert_equal("kernel transport", kernel.run_cell(code).strip(), "ipc")
        _assert_equal("kernel count", len(self._call_api("GET", "kernels")), 1)
        response = self.http_client.get(f"{other_learner.url_prefix}/lab")
        _assert_equal(f"status of {response.url.path}", response.status_code, HTTPStatus.FORBIDDEN)

    @contextmanager
    def _measure_phase(self, name: str, barrier: threading.Barrier) -> Iterator[None]:
        started_at = time.monotonic()
        yield
        self.seconds_by_phase[name] = time.monotonic() - started_at
        with suppress(threading.BrokenBarrierError):
            barrier.wait()

    def _call_api(self, method: str, path: str, body: object = None) -> Any:
        xsrf_token = self.http_client.cookies.get("_xsrf", path=f"{self.url_prefix}/") or ""
        response = self.http_client.request(
            method, f"{self.url_prefix}/api/{path}", json=body, headers={"X-XSRFToken": xsrf_token}
        )
        return response.raise_for_status().json()


class MemorySampler:
    """Tracks peak proportional set size (PSS), which divides each shared page among its processes.

    Args:
        homes_directory: The parent of every user's home directory. A process belongs to the
            learner whose directory is its HOME, and otherwise to the hub.
    """

    def __init__(self, homes_directory: Path) -> None:
        self.homes_directory = homes_directory
        self.peak_bytes_by_owner: Counter[str] = Counter()
        self.peak_total_bytes = 0

    def record_sample(self) -> None:
        """Measure every descendant of this process, and update the peaks."""
        bytes_by_owner: Counter[str] = Counter()
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                home_directory = Path(process.environ().get("HOME", ""))
                is_learner = home_directory.parent == self.homes_directory
                owner = home_directory.name if is_learner else HUB_LABEL
                bytes_by_owner[owner] += process.memory_full_info().pss
        self.peak_bytes_by_owner |= bytes_by_owner
        self.peak_total_bytes = max(self.peak_total_bytes, bytes_by_owner.total())


def find_free_port_range() -> int:
    """Find HUB_PORT_COUNT consecutive free ports on loopback, below the ephemeral range.

    Returns:
        The first port.

    Raises:
        click.ClickException: If every range that was tried is in use.
    """
    for _ in range(MAX_PORT_SEARCH_ATTEMPTS):
        first_port = 20_000 + secrets.randbelow(10_000)
        with suppress(OSError), ExitStack() as stack:
            for port in range(first_port, first_port + HUB_PORT_COUNT):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first_port
    raise click.ClickException(
        f"Found no {HUB_PORT_COUNT} consecutive free ports in {MAX_PORT_SEARCH_ATTEMPTS} attempts."
    )


@contextmanager
def run_hub(
    directory: Path,
    port: int,
    user_names: set[str],
    password: str,
    extra_environment: dict[str, str] | None = None,
    extra_config: str = "",
) -> Iterator[None]:
    """Run JupyterHub on loopback for the duration of a `with` block.

    Args:
        directory: Receives the hub's state, its log and each user's home directory.
        port: The result of `find_free_port_range`.
        user_names: The users who may log in.
        password: The password of every user.
        extra_environment: Variables for the hub's process.
        extra_config: Statements to append to the hub's configuration.

    Raises:
        click.ClickException: If the hub does not start.
    """
    overrides = CONFIG_OVERRIDES_TEMPLATE.format(
        password=password, user_names=user_names, home_template=str(directory / "{username}")
    )
    config = CONFIG_PATH.read_text("utf-8") + overrides + extra_config
    (directory / "jupyterhub_config.py").write_text(config, "utf-8")
    env = {"PATH": os.environ["PATH"], "HOME": str(directory), "MCP_KIT_HUB_PORT": str(port)}
    env |= extra_environment or {}
    log_path = directory / "hub.log"
    with log_path.open("wb") as log_file:
        command = [sys.executable, "-m", "jupyterhub"]
        hub = psutil.Popen(command, cwd=directory, env=env, stdout=log_file, stderr=log_file)
    try:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while b"JupyterHub is now running" not in log_path.read_bytes():
            if hub.poll() is not None or time.monotonic() > deadline:
                log_tail = log_path.read_text()[-3000:]
                raise click.ClickException(f"The hub did not start:\n{log_tail}")
            time.sleep(0.2)
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            descendants = hub.children(recursive=True)
            hub.terminate()
            psutil.wait_procs([hub], timeout=90)
            _kill_remaining_processes(descendants)


@contextmanager
def _reap_descendants() -> Iterator[None]:
    """Adopt orphaned descendants, so that they are measured, and kill them on exit."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        _kill_remaining_processes(psutil.Process().children(recursive=True))


def _kill_remaining_processes(processes: list[psutil.Process]) -> None:
    _, running_processes = psutil.wait_procs(processes, timeout=10)
    for process in running_processes:
        with suppress(psutil.Error):
            click.echo(f"Killing {process.name()} ({process.pid}), which outlived the hub.")
            process.kill()
    psutil.wait_procs(running_processes, timeout=10)


def _list_non_loopback_listeners() -> list[str]:
    listeners = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            for connection in process.net_connections():
                address = connection.laddr
                is_listening = connection.status == psutil.CONN_LISTEN
                if is_listening and address and address.ip != "127.0.0.1":
                    listeners.append(f"{process.name()} on {address}")
    return listeners


def _print_measurements(learners: list[Learner], sampler: MemorySampler) -> None:
    click.echo(f"{'':10} {'peak MiB':>9} {'log in s':>9} {'lesson s':>9} {'check s':>9}")
    peaks_mib = [sampler.peak_bytes_by_owner[learner.name] / BYTES_PER_MIB for learner in learners]
    for learner, peak_mib in zip(learners, peaks_mib, strict=True):
        values = [peak_mib]
        for phase in ("log in", "lesson", "check"):
            values.append(learner.seconds_by_phase.get(phase, float("nan")))
        click.echo(f"{learner.name:10}" + "".join(f" {value:9.0f}" for value in values))
    click.echo(
        f"Peak PSS in MiB: per learner, median {statistics.median(peaks_mib):.0f} "
        f"and maximum {max(peaks_mib):.0f}; "
        f"{HUB_LABEL} {sampler.peak_bytes_by_owner[HUB_LABEL] / BYTES_PER_MIB:.0f}; "
        f"total {sampler.peak_total_bytes / BYTES_PER_MIB:.0f}"
    )
    memory_gib = psutil.virtual_memory().total / BYTES_PER_MIB / 1024
    click.echo(f"{os.cpu_count()} cores, {memory_gib:.0f} GiB")


@click.command(help=__doc__)
@click.option(
    "--learners", "learner_count", type=click.IntRange(2, 99), default=20, show_default=True
)
@click.option(
    "--limit",
    "timeout_seconds",
    type=click.IntRange(1),
    default=900,
    help="The timeout of the whole run, in seconds.",
)
@click.option(
    "--log", "log_path", type=click.Path(dir_okay=False), help="Copy the hub's log to this file."
)
def main(learner_count: int, timeout_seconds: int, log_path: str | None) -> None:
    """Run the load test, and exit with code 1 if anything failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    deadline = time.monotonic() + timeout_seconds
    password = secrets.token_hex(32)
    port = find_free_port_range()
    failures = set()
    with tempfile.TemporaryDirectory(prefix="hub-") as temporary_directory:
        hub_directory = Path(temporary_directory)
        learners = [Learner(index + 1, hub_directory, port) for index in range(learner_count)]
        sampler = MemorySampler(hub_directory)
        barrier = threading.Barrier(learner_count)
        # The hub stops before the pool, which unblocks any thread that is waiting for a response.
        with (
            ThreadPoolExecutor(learner_count) as pool,
            _reap_descendants(),
            run_hub(hub_directory, port, {learner.name for learner in learners}, password),
        ):
            futures = [
                pool.submit(learner.run_phases, password, learners[index - 1], barrier)
                for index, learner in enumerate(learners)
            ]
            while not all(future.done() for future in futures):
                if time.monotonic() > deadline:
                    failures.add(f"The run exceeded --limit={timeout_seconds} seconds.")
                    break
                sampler.record_sample()
                time.sleep(0.5)
            for listener in _list_non_loopback_listeners():
                failures.add(f"Listening on a non-loopback address: {listener}")
        if log_path:
            shutil.copy(hub_directory / "hub.log", log_path)
    for learner, future in zip(learners, futures, strict=True):
        if future.exception():
            failures.add(f"{learner.name}: {future.exception()!r}")
    _print_measurements(learners, sampler)
    click.echo("\n".join(sorted(failures)) or "No failure and no isolation violation.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
