"""Grading submitted exercise files again, in one sandbox for each learner."""

import base64
import json
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from mcp_kit.classroom import sandbox
from mcp_kit.course.model import Course
from mcp_kit.errors import SandboxError
from mcp_kit.grading.check_loading import load_checks

EXERCISE_TIMEOUT_SECONDS = 600
MAX_RESULT_BYTES = 4096
MAX_LOG_BYTES = 2000
GRADER_FAILURE_TITLE = "(the answer terminated the grader, or exceeded its timeout)"
"""Reported instead of a check's title if the worker exits or times out."""
_WORKER_ARGUMENTS = ("-P", "-m", "mcp_kit.classroom.regrade_worker")


class Regrader:
    """Grades exercise files with a sandboxed interpreter. One instance can serve several threads.

    Args:
        course: The course whose checks run.
        python_command: The command that starts Python in a new sandbox.
    """

    def __init__(self, course: Course, python_command: Sequence[str]) -> None:
        self._course = course
        self._command = [*python_command, *_WORKER_ARGUMENTS]
        self._workers: set[subprocess.Popen[bytes]] = set()
        self._is_closed = False

    def close(self) -> None:
        """Kill the running sandboxes, so that each pending `grade_exercises` call ends early."""
        self._is_closed = True
        for worker in self._workers.copy():
            worker.kill()

    def grade_exercises(
        self, files: Mapping[str, bytes], exercise_paths: Mapping[str, str]
    ) -> dict[str, str | None]:
        """Grade one learner's exercises in a sandbox that contains only that learner's files.

        Args:
            files: The content of the exercise files and their sibling modules, by relative path.
            exercise_paths: The path in `files` of each exercise file, by exercise slug.

        Returns:
            The title of the first failing check by exercise slug, with None for a pass.

        Raises:
            SandboxError: If the grader did not start in the sandbox.
        """
        encoded_files = {
            name: base64.b64encode(content).decode() for name, content in files.items()
        }
        results: dict[str, str | None] = {}
        while len(results) < len(exercise_paths) and not self._is_closed:
            remaining_paths = {
                slug: path for slug, path in exercise_paths.items() if slug not in results
            }
            results |= self._run_worker(encoded_files, remaining_paths)
        return results

    def _run_worker(
        self, files: dict[str, str], exercise_paths: dict[str, str]
    ) -> dict[str, str | None]:
        """Grade `exercise_paths` in order, until the worker exits or times out."""
        results: dict[str, str | None] = {}
        exercises = {slug: asdict(self._course.get_exercise(slug)) for slug in exercise_paths}
        job = {"files": files, "answers": exercise_paths, "exercises": exercises}
        with self._start_worker(job) as worker:
            for slug in exercise_paths:
                try:
                    result = json.loads(_read_line(worker))
                except (ValueError, RecursionError):
                    result = False
                if result is not None and not isinstance(result, str):
                    results[slug] = GRADER_FAILURE_TITLE
                    break
                results[slug] = result
        return results

    @contextmanager
    def _start_worker(self, job: object) -> Iterator[subprocess.Popen[bytes]]:
        """Start a worker and wait until it is ready. On exit, kill every process in its sandbox."""
        with tempfile.TemporaryFile() as job_file, tempfile.TemporaryFile() as log_file:
            job_file.write(json.dumps(job, default=str).encode())
            job_file.seek(0)
            try:
                worker = subprocess.Popen(
                    self._command,
                    stdin=job_file,
                    stdout=subprocess.PIPE,
                    stderr=log_file,
                    env=sandbox.ENVIRONMENT,
                )
            except OSError as error:
                raise _build_sandbox_error(str(error)) from None
            self._workers.add(worker)
            with worker:
                try:
                    if self._is_closed or not _read_line(worker):
                        log_file.seek(0)
                        log = log_file.read()[-MAX_LOG_BYTES:].decode(errors="replace")
                        raise _build_sandbox_error(log.strip() or "It exited with no message.")
                    yield worker
                finally:
                    worker.kill()
                    self._workers.discard(worker)


@contextmanager
def open_regrader(course: Course, hidden_directories: Sequence[Path] = ()) -> Iterator[Regrader]:
    """Create a regrader, and verify that a reference solution passes in its sandbox.

    Args:
        course: The course whose checks run. It must have at least one exercise.
        hidden_directories: Directories to hide even if they are inside the Python installation.

    Returns:
        A context manager that yields the regrader.

    Raises:
        CourseError: If the checks of an exercise cannot be loaded.
        SandboxError: If bubblewrap is not installed, or grading does not work inside it.
    """
    # A defect in the course would otherwise be reported as a failure of the sandbox.
    for exercise in course.exercises:
        load_checks(exercise.checks_path, exercise.slug)
    with tempfile.TemporaryDirectory(prefix="mcp-kit-") as config_directory:
        command = sandbox.build_python_command(course, Path(config_directory), hidden_directories)
        regrader = Regrader(course, command)
        exercise = course.exercises[0]
        path = exercise.relative_path.as_posix()
        solution = exercise.solution.encode()
        results = regrader.grade_exercises({path: solution}, {exercise.slug: path})
        if results[exercise.slug] is not None:
            raise _build_sandbox_error(
                f"The solution of {exercise.slug} fails in the sandbox: {results[exercise.slug]}."
            )
        yield regrader


def _read_line(worker: subprocess.Popen[bytes]) -> bytes:
    """Read one line of the worker's stdout. After `EXERCISE_TIMEOUT_SECONDS`, kill the worker."""
    assert worker.stdout
    timer = threading.Timer(EXERCISE_TIMEOUT_SECONDS, worker.kill)
    timer.daemon = True
    timer.start()
    try:
        return worker.stdout.readline(MAX_RESULT_BYTES)
    finally:
        timer.cancel()


def _build_sandbox_error(cause: str) -> SandboxError:
    return SandboxError(
        f"--regrade cannot run the grader in the bubblewrap sandbox.\n{cause}\n"
        f"{sandbox.INSTALL_INSTRUCTIONS}"
    )
