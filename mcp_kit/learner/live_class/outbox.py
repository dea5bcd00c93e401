"""A workspace's class membership and its undelivered events, in `.mcp-kit/class/outbox.json`.

One atomic write stores new events together with the state that they were derived from. A crash
therefore neither loses nor repeats a change: the next comparison detects each unqueued result.
"""

import json
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Final

from filelock import FileLock, Timeout
from pydantic import BaseModel

from mcp_kit.errors import (
    FileAccessError,
    FileFormatError,
    KitError,
    UnsupportedVersionError,
    print_warning,
)
from mcp_kit.files import write_file_atomically
from mcp_kit.learner.live_class.messages import (
    MAX_TEXT_CHARACTERS,
    Change,
    Choice,
    Event,
    ExerciseResult,
    StepResult,
)

if TYPE_CHECKING:
    from mcp_kit.learner.progress_store import Progress

VERSION = 1
MAX_PENDING_EVENTS = 2_000
LOCK_TIMEOUT_SECONDS = 5
QUESTION_KINDS: Final = ("prediction", "quiz")
SENDER_MODULE = "mcp_kit.learner.live_class.sender"


class Membership(BaseModel):
    """The contents of the outbox file.

    Attributes:
        version: The format version.
        url: The class server's base URL.
        name: The name that the dashboard displays.
        token: The secret that authenticates this learner.
        join_code: The code that was accepted, or "" on JupyterHub.
        rejection: The server's reason for refusing events permanently, or "".
        queued_results: The JSON of each item's last queued result, by kind and id.
        events: The events that the server has not acknowledged, oldest first.
    """

    version: int = VERSION
    url: str
    name: str
    token: str
    join_code: str = ""
    rejection: str = ""
    queued_results: dict[str, str] = {}
    events: list[Event] = []

    @property
    def has_deliverable_events(self) -> bool:
        return bool(self.events) and not self.rejection

    def add_event(self, change: Change) -> None:
        """Append an event to the queue.

        Args:
            change: The event's content.
        """
        self.events.append(Event(id=uuid.uuid4().hex, created_at=time.time(), change=change))

    def add_results(self, progress: "Progress") -> None:
        """Queue each result that has changed. In a full queue, it replaces the item's previous one.

        Args:
            progress: The learner's whole progress.
        """
        for result in _list_results(progress):
            key = f"{result.kind}:{result.item}"
            result_json = result.model_dump_json()
            previous_json = self.queued_results.get(key)
            if previous_json == result_json:
                continue
            if len(self.events) >= MAX_PENDING_EVENTS:
                self.events = [
                    event
                    for event in self.events
                    if event.change.model_dump_json() != previous_json
                ]
            self.queued_results[key] = result_json
            self.add_event(result)


class Outbox:
    """The outbox file of one workspace, which any number of processes may use.

    Args:
        path: The result of `progress_store.get_outbox_path`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path.with_name("lock"), timeout=LOCK_TIMEOUT_SECONDS)
        self.sender_lock = FileLock(path.with_name("sender.lock"), blocking=False)

    def read_membership(self) -> Membership | None:
        """Read the file.

        Returns:
            The membership, or None if the workspace is in no class.

        Raises:
            FileAccessError: If the file cannot be read.
            FileFormatError: If the file is corrupt, or a newer release wrote it.
        """
        if not self.path.exists():
            return None
        try:
            with self.acquire_lock():  # Windows cannot replace a file that a reader has open.
                fields = json.loads(self.path.read_bytes())
            version = fields.get("version") if isinstance(fields, dict) else None
            if isinstance(version, int) and version > VERSION:
                raise UnsupportedVersionError(
                    f"{self.path} was saved by a newer version of the kit. Update the kit."
                )
            return Membership.model_validate(fields)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FileAccessError(f"Cannot read {self.path}: {error.strerror}.") from None
        except (ValueError, RecursionError):
            raise FileFormatError(
                f"{self.path} is corrupt. Delete it, and join the class again."
            ) from None

    def write_membership(self, membership: Membership | None) -> None:
        """Replace the file. The caller must be inside `acquire_lock`.

        Args:
            membership: The new content, or None to delete the file.
        """
        if membership is None:
            self.path.unlink(missing_ok=True)
        else:
            write_file_atomically(self.path, membership.model_dump_json())

    def create_directory(self) -> None:
        """Create the file's directory, which other users cannot read and git ignores.

        Raises:
            FileAccessError: If the directory cannot be created.
        """
        write_file_atomically(self.path.with_name(".gitignore"), "*\n")
        self.path.parent.chmod(0o700)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other processes. The lock is reentrant, and is never held during a request.

        Raises:
            FileAccessError: If the lock cannot be acquired.
        """
        try:
            lock = self._lock.acquire()
        except OSError as error:
            raise FileAccessError(f"Cannot lock {self.path}: {error.strerror or error}.") from None
        with lock:
            yield

    @contextmanager
    def update_membership(self) -> Iterator[Membership | None]:
        """Read, modify and write the file under its lock.

        Yields:
            The membership, or None if the workspace is in no class.
        """
        with self.acquire_lock():
            membership = self.read_membership()
            yield membership
            self.write_membership(membership)

    def start_sender(self) -> None:
        """Start a detached process that delivers the events, unless one is running.

        A thread would end with `mcp-kit check`, which must not wait for the server.

        Raises:
            FileAccessError: If the process cannot be started.
        """
        creation_flags = 0
        if sys.platform == "win32":
            creation_flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            self.sender_lock.acquire()
            self.sender_lock.release()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", SENDER_MODULE, str(self.path.absolute())],
                cwd=self.path.absolute().anchor,  # Windows cannot move a process's directory.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                creationflags=creation_flags,
            )
        except Timeout:
            return
        except OSError as error:
            raise FileAccessError(f"Cannot start the sender: {error.strerror}.") from None
        threading.Thread(target=process.wait, daemon=True).start()


def queue_progress(path: Path, progress: "Progress") -> None:
    """Queue the changed results and start their delivery. A failure only prints a warning.

    Args:
        path: The outbox file.
        progress: The learner's whole progress. The caller holds its lock.
    """
    outbox = Outbox(path)
    try:
        with outbox.update_membership() as membership:
            if membership is None:
                return
            membership.add_results(progress)
        if membership.rejection:
            print_warning(
                f"The class server no longer accepts your results. {membership.rejection} "
                "Join again, or disable this warning with `kit.leave_class()` or "
                "`mcp-kit class leave`."
            )
        elif membership.events:
            outbox.start_sender()
    except (KitError, ValueError) as error:
        print_warning(f"Your result was not queued for the class. {error}")


def _list_results(progress: "Progress") -> Iterator[ExerciseResult | StepResult | Choice]:
    """Copy the fields that a class receives. The digest of an answer is not among them."""
    for item, step in progress.steps.items():
        yield StepResult(item=item, checks=step.checks, passed=step.passed)
    for kind in QUESTION_KINDS:
        records = progress.quiz if kind == "quiz" else progress.predictions
        for item, record in records.items():
            yield Choice(
                kind=kind,
                item=item,
                first_right=record.first_right,
                right=record.right,
                choice=(record.choice or "")[:MAX_TEXT_CHARACTERS],
            )
    for item, exercise in progress.exercises.items():
        if exercise.checks or exercise.hints or exercise.saw_solution:
            yield ExerciseResult(
                item=item,
                checks=exercise.checks,
                passed=exercise.passed,
                failing=exercise.failing[:MAX_TEXT_CHARACTERS],
                hints=exercise.hints,
                saw_solution=exercise.saw_solution,
            )
