"""Reads and writes a learner's progress, which is stored in `.mcp-kit/progress.json`."""

import hashlib
import json
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from mcp_kit.course.model import Exercise, Lesson, Option, Question, Step
from mcp_kit.errors import FileAccessError, KitError, UnsupportedVersionError, print_warning
from mcp_kit.files import write_file_atomically
from mcp_kit.learner import git_status
from mcp_kit.learner.workspace import Workspace

VERSION = 1
LOCK_TIMEOUT_SECONDS = 20
ExerciseState = Literal["passed", "edited", "failed", "started", "not_attempted"]


class ExerciseProgress(BaseModel, extra="allow"):
    """The saved state of one exercise. The field names are keys of the file format.

    Attributes:
        checks: The number of times that the exercise file was graded.
        passed: Whether the last graded submission passed.
        digest: The digest of that submission.
        failing: The title of the first check that it failed, or "".
        hints: The number of hints that the learner has viewed.
        saw_solution: Whether the learner has viewed the solution.
    """

    checks: int = 0
    passed: bool = False
    digest: str = ""
    failing: str = ""
    hints: int = 0
    saw_solution: bool = False


class StepProgress(BaseModel, extra="allow"):
    """The saved state of one step.

    Attributes:
        checks: The number of times that an attempt was graded.
        passed: Whether any attempt passed.
    """

    checks: int = 0
    passed: bool = False


class QuestionProgress(BaseModel, extra="allow"):
    """The saved answer to a quiz question or a prediction.

    Attributes:
        first_right: Whether the first choice was correct.
        right: Whether the scored choice is correct.
        choice: The text of the scored option. Release 0.1.0 did not store it.
    """

    first_right: bool
    right: bool
    choice: str | None = Field(default=None, exclude_if=lambda choice: choice is None)

    @property
    def is_correct(self) -> bool:
        """Whether the question scores. Release 0.1.0 overwrote `right` at every click."""
        return self.first_right or self.right

    def get_option(self, question: Question) -> Option | None:
        """Find the scored option.

        Args:
            question: The question that this record belongs to.

        Returns:
            The option, or None if it is an incorrect one that `choice` does not name.
        """
        for option in question.options:
            if option.correct == self.is_correct and (option.correct or option.text == self.choice):
                return option
        return None


class Progress(BaseModel, extra="allow"):
    """The contents of the progress file. No key depends on the order of the lessons.

    Attributes:
        version: The format version.
        exercises: The exercises, by slug.
        quiz: The quiz answers, by question id.
        steps: The steps, by id. The file omits this key while it is empty.
        predictions: The predictions, by id. The file omits this key while it is empty.
    """

    version: int = VERSION
    exercises: dict[str, ExerciseProgress] = {}
    quiz: dict[str, QuestionProgress] = {}
    steps: dict[str, StepProgress] = Field(default={}, exclude_if=operator.not_)
    predictions: dict[str, QuestionProgress] = Field(default={}, exclude_if=operator.not_)

    def get_exercise_progress(self, exercise: Exercise) -> ExerciseProgress:
        """Look up an exercise's record, and add an empty one if there is none.

        Args:
            exercise: The exercise.

        Returns:
            The record, which the caller may modify.
        """
        return self.exercises.setdefault(exercise.slug, ExerciseProgress())

    def has_result(self, source: bytes) -> bool:
        """Test whether a file has been graded.

        Args:
            source: The content of a file.

        Returns:
            Whether `source` is the last graded submission for some exercise.
        """
        digest = compute_source_digest(source)
        return any(record.digest == digest for record in self.exercises.values())

    def get_quiz_score(self, lesson: Lesson) -> int:
        """Compute the score of a quiz.

        Args:
            lesson: The lesson of the quiz.

        Returns:
            The number of correctly answered questions.
        """
        records = [self.quiz[question.id] for question in lesson.quiz if question.id in self.quiz]
        return sum(record.is_correct for record in records)

    def record_choice(self, question: Question, option: Option, is_retry: bool) -> None:
        """Score the first choice for a quiz question.

        Args:
            question: The question.
            option: The chosen option.
            is_retry: Whether the choice replaces an earlier one, if that was incorrect.
        """
        record = self.quiz.get(question.id)
        if record is None:
            self.quiz[question.id] = QuestionProgress(
                first_right=option.correct, right=option.correct, choice=option.text
            )
        elif is_retry and not record.is_correct:
            record.right = option.correct
            record.choice = option.text

    def record_prediction(self, question: Question, option: Option) -> None:
        """Save the first prediction. A later one replaces it only if its option no longer exists.

        Args:
            question: The question.
            option: The submitted option.
        """
        record = self.predictions.get(question.id)
        if record is None or record.get_option(question) is None:
            self.predictions[question.id] = QuestionProgress(
                first_right=option.correct, right=option.correct, choice=option.text
            )

    def record_step(self, step: Step, passed: bool) -> None:
        """Count an attempt at a step. A later failure does not remove a pass.

        Args:
            step: The step.
            passed: Whether this attempt passed.
        """
        record = self.steps.setdefault(step.id, StepProgress())
        record.checks += 1
        record.passed = record.passed or passed

    def get_exercise_state(
        self,
        exercise: Exercise,
        source: bytes | None,
        is_edited: bool = False,
        original_digest: str | None = None,
    ) -> ExerciseState:
        """Classify a submission. A recorded result for `source` applies even if it is the starter.

        Args:
            exercise: The exercise.
            source: The content of the learner's file, or None if the file is missing.
            is_edited: Whether `source` is known to be an edit, even if it equals the starter.
            original_digest: The digest of the starter that the workspace received.

        Returns:
            The state to display.
        """
        if source is None:
            return "not_attempted"
        record = self.exercises.get(exercise.slug, ExerciseProgress())
        digest = compute_source_digest(source)
        is_attempted = is_edited or digest == record.digest
        if not is_attempted and (
            digest == original_digest or digest == compute_source_digest(exercise.starter.encode())
        ):
            return "not_attempted"
        if record.passed:
            return "passed" if digest == record.digest else "edited"
        return "failed" if record.checks else "started"


def compute_source_digest(source: bytes) -> str:
    """Hash source code, ignoring line endings, trailing whitespace and a byte order mark.

    Args:
        source: The content of a file.

    Returns:
        A hexadecimal SHA-256 digest.
    """
    lines = source.removeprefix(b"\xef\xbb\xbf").rstrip().splitlines()
    return hashlib.sha256(b"\n".join(map(bytes.rstrip, lines))).hexdigest()


def read_exercise_file(path: Path) -> bytes | None:
    """Read a learner's exercise file.

    Args:
        path: The exercise file.

    Returns:
        Its content, or None if it does not exist.

    Raises:
        FileAccessError: If the file exists and cannot be read.
    """
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None


def list_unmodified_starters(workspace: Workspace) -> set[str] | None:
    """List the exercise files that git reports as unmodified, in a course's own directory.

    Args:
        workspace: The workspace.

    Returns:
        The slugs, or None if `workspace` contains none of the starters or git has no status.
    """
    exercises = list(filter(workspace.is_starter_file, workspace.course.exercises))
    names = git_status.list_unmodified_files(workspace.root, "exercises") if exercises else None
    if names is None:
        return None
    return {exercise.slug for exercise in exercises if exercise.workspace_name in names}


def read_exercise_states(workspace: Workspace, progress: Progress) -> dict[str, ExerciseState]:
    """Classify every exercise file in a workspace.

    Args:
        workspace: The workspace.
        progress: Its progress.

    Returns:
        The state of each exercise, by slug.

    Raises:
        FileAccessError: If an exercise file cannot be read.
    """
    unmodified_slugs = list_unmodified_starters(workspace)
    original_digests = read_original_digests(workspace)
    states = {}
    for exercise in workspace.course.exercises:
        if not workspace.is_starter_file(exercise):
            is_edited = False
        elif unmodified_slugs is None:
            is_edited = progress.exercises.get(exercise.slug, ExerciseProgress()).checks > 0
        else:
            is_edited = exercise.slug not in unmodified_slugs
        source = read_exercise_file(workspace.get_exercise_path(exercise))
        original_digest = original_digests.get(exercise.workspace_name)
        states[exercise.slug] = progress.get_exercise_state(
            exercise, source, is_edited, original_digest
        )
    return states


def read_original_digests(workspace: Workspace) -> dict[str, str]:
    """Read the digests of the starters that a workspace received, possibly from an earlier release.

    Args:
        workspace: The workspace.

    Returns:
        The digests, by `Exercise.workspace_name`. Other files have entries too.
    """
    from mcp_kit.learner import workspace_sync  # Deferred, because it imports this module.

    return workspace_sync.read_file_checksums(workspace)


def parse_progress(content: bytes) -> Progress:
    """Parse a progress file.

    Args:
        content: The content of the file.

    Returns:
        The progress.

    Raises:
        ValueError: If `content` is corrupt.
        UnsupportedVersionError: If a newer release wrote `content`.
    """
    fields = json.loads(content)
    version = fields.get("version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise UnsupportedVersionError(
            "This progress was saved by a newer version of the kit. Update the kit."
        )
    try:
        return Progress.model_validate(fields)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None


def get_progress_path(workspace: Workspace) -> Path:
    """Locate the progress file.

    Args:
        workspace: The workspace.

    Returns:
        The path, which may not exist.
    """
    return workspace.state_directory / "progress.json"


def get_outbox_path(workspace: Workspace) -> Path:
    """Locate the file that stores the membership of a live class, and its undelivered results.

    Args:
        workspace: The workspace.

    Returns:
        The path, which exists only while the learner is in a class.
    """
    return workspace.state_directory / "class" / "outbox.json"


def read_progress(workspace: Workspace) -> Progress:
    """Read the progress file. A corrupt file is moved to `backups/`, with a warning.

    Args:
        workspace: The workspace.

    Returns:
        The progress, which is empty if the file is missing or corrupt.

    Raises:
        FileAccessError: If the file exists and cannot be read.
        UnsupportedVersionError: If a newer release wrote the file.
    """
    path = get_progress_path(workspace)
    try:
        return parse_progress(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return Progress()
    except OSError as error:
        raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        backup_path = workspace.back_up_file(path).relative_to(workspace.root)
        path.unlink(missing_ok=True)
        print_warning(
            f"The progress file was corrupt, and is now in {backup_path}. "
            "Check your exercises again to restore their results."
        )
        return Progress()


@contextmanager
def update_progress(workspace: Workspace) -> Iterator[Progress]:
    """Read, modify and write the progress under a lock that all processes share.

    Args:
        workspace: The workspace.

    Yields:
        The progress, which is written when the block exits without an exception.

    Raises:
        FileAccessError: If the lock cannot be acquired, or the file cannot be written.
        UnsupportedVersionError: If a newer release wrote the file.
    """
    from filelock import FileLock  # Deferred, because commands that only read do not need it.

    try:
        workspace.state_directory.mkdir(exist_ok=True)
        lock = FileLock(workspace.state_directory / "lock", timeout=LOCK_TIMEOUT_SECONDS).acquire()
    except OSError as error:
        raise FileAccessError(
            f"Could not save progress in {workspace.state_directory}: {error.strerror or error}."
        ) from None
    with lock:
        progress = read_progress(workspace)
        yield progress
        write_file_atomically(get_progress_path(workspace), progress.model_dump_json(indent=1))
        if get_outbox_path(workspace).exists():
            from mcp_kit.learner.live_class import outbox  # Only a member of a class needs it.

            outbox.queue_progress(get_outbox_path(workspace), progress)


def try_update_progress(workspace: Workspace, apply_change: Callable[[Progress], None]) -> None:
    """Update the progress, or print a warning, so that a full disk does not prevent feedback.

    Args:
        workspace: The workspace.
        apply_change: Modifies the progress in place.
    """
    try:
        with update_progress(workspace) as progress:
            apply_change(progress)
    except KitError as error:
        print_warning(f"Your progress was not saved. {error}")
