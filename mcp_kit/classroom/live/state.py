"""The state of a live class in memory. It changes only after the database has committed."""

import asyncio
import hashlib
import itertools
import secrets
import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import TypeAdapter

from mcp_kit.classroom.live.database import ClassDatabase, EventRow
from mcp_kit.classroom.overview import LearnerResults
from mcp_kit.classroom.roster import normalize_name
from mcp_kit.course.model import Course, Lesson, Question
from mcp_kit.errors import LimitExceededError
from mcp_kit.learner.live_class import messages
from mcp_kit.learner.progress_store import ExerciseProgress, QuestionProgress, StepProgress

MAX_LEARNER_COUNT = 5_000
MAX_EVENTS_PER_LEARNER = 10_000
MAX_FILES_PER_LEARNER = 5
MAX_EVENT_AGE_SECONDS = 365 * 24 * 60 * 60
COMMIT_DELAY_SECONDS = 0.02
CHANGE_ADAPTER: TypeAdapter[messages.Change] = TypeAdapter(messages.AnyChange)

ItemKey = tuple[str, str]
"""The kind and the id of an exercise, step, quiz question or prediction."""


@dataclass
class Failure:
    """Consecutive failed attempts at one check. `check_title` is "" for a step."""

    item: str
    check_title: str
    started_at: float
    attempt_count: int = 0


@dataclass
class LiveLearner(LearnerResults):
    """A member of a live class.

    Attributes:
        id: The primary key.
        account: The JupyterHub user name, or None.
        token_digest: The digest of the learner's token, or None if they have left.
        revision: The class's revision at this learner's last change.
        event_count: The number of stored events.
        lesson: The lesson of the last result or choice.
        active_at: The Unix time of that result or choice.
        failure: The failure of the last graded attempt, or None if it passed.
        help_message: The text of the open request for help.
        help_requested_at: The Unix time of that request, or None if there is none.
        votes: The first choice for each question.
    """

    id: int = 0
    account: str | None = None
    token_digest: str | None = None
    revision: int = 0
    event_count: int = 0
    lesson: Lesson | None = None
    active_at: float | None = None
    failure: Failure | None = None
    help_message: str = ""
    help_requested_at: float | None = None
    votes: dict[ItemKey, str] = field(default_factory=dict)

    @property
    def has_left(self) -> bool:
        return self.token_digest is None

    def record_attempt(self, item: str, check_title: str | None, occurred_at: float) -> None:
        """Update `failure`.

        Args:
            item: The exercise's slug, or the step's id.
            check_title: The title of the failing check, or None for a pass.
            occurred_at: The Unix time of the attempt.
        """
        if check_title is None:
            self.failure = None
            return
        if not self.failure or (self.failure.item, self.failure.check_title) != (item, check_title):
            self.failure = Failure(item, check_title, occurred_at)
        self.failure.attempt_count += 1


class LiveClass:
    """A class, which is rebuilt from the events of its database. One event loop may use it.

    Args:
        course: The course that the class takes.
        database: The class's file.

    Attributes:
        learners: The learners, by id.
        files: The shared files, newest first.
        questions: Every quiz question and prediction, in course order.
        vote_counts: The first choices for each question, by option text.
        latest_question: The question of the last vote.
        revision: A counter that increases with each change.
        generation: An identifier that changes at a restart, and when a learner is deleted.
    """

    def __init__(self, course: Course, database: ClassDatabase) -> None:
        self.course = course
        self.database = database
        self.files = database.list_files()
        self.questions: dict[ItemKey, Question] = {}
        self.vote_counts: dict[ItemKey, Counter[str]] = {}
        self.latest_question: ItemKey | None = None
        self.revision = 0
        self.generation = uuid.uuid4().hex
        self.lessons_by_item: dict[ItemKey, Lesson] = {}
        for lesson in course.lessons:
            for kind, questions in (("prediction", lesson.predictions), ("quiz", lesson.quiz)):
                for question in questions:
                    self.questions[kind, question.id] = question
                    self.lessons_by_item[kind, question.id] = lesson
            self.lessons_by_item |= {
                ("exercise", exercise.slug): lesson for exercise in lesson.exercises
            }
            self.lessons_by_item |= {("step", step.id): lesson for step in lesson.steps}

        self.learners = {
            learner_id: LiveLearner(name, id=learner_id, account=account, token_digest=digest)
            for learner_id, name, account, digest in database.list_learners()
        }
        self._learners_by_digest = {
            learner.token_digest: learner for learner in self.learners.values()
        }
        self._normalized_names = {
            normalize_name(learner.name) for learner in self.learners.values()
        }
        self._pending_writes: list[tuple[Sequence[EventRow], asyncio.Future[None]]] = []
        for row in database.iterate_events():
            self._apply_event(row)

    def find_learner(self, token: str) -> LiveLearner | None:
        """Look up a learner.

        Args:
            token: The bearer token of a request.

        Returns:
            The learner who owns `token`, or None.
        """
        return self._learners_by_digest.get(_compute_token_digest(token))

    def add_learner(self, name: str, token: str, account: str | None) -> LiveLearner:
        """Add a learner, or update the one who has the same `account` or `token`.

        Args:
            name: The requested name, which gets a numeric suffix if it is in use.
            token: The learner's secret.
            account: The JupyterHub user name, or None.

        Returns:
            The learner.

        Raises:
            LimitExceededError: If the class has `MAX_LEARNER_COUNT` learners.
        """
        learner = self.find_learner(token)
        if account is not None:
            learner = next(
                (member for member in self.learners.values() if member.account == account), None
            )
        if learner is None and len(self.learners) >= MAX_LEARNER_COUNT:
            raise LimitExceededError(f"The class is limited to {MAX_LEARNER_COUNT:,} learners.")
        current_name = normalize_name(learner.name) if learner else None
        candidates = itertools.chain([name], (f"{name} ({index})" for index in itertools.count(2)))
        unique_name = next(
            candidate
            for candidate in candidates
            if normalize_name(candidate) == current_name
            or normalize_name(candidate) not in self._normalized_names
        )
        learner = learner or LiveLearner(unique_name, account=account)
        self._save_learner(learner, unique_name, _compute_token_digest(token))
        return learner

    def revoke_token(self, learner: LiveLearner) -> None:
        """Revoke a learner's token, and keep their results.

        Args:
            learner: The learner who is leaving the class.
        """
        self._save_learner(learner, learner.name, None)

    def delete_learner(self, learner: LiveLearner) -> None:
        """Delete a learner with their results, votes and files.

        Args:
            learner: One of `learners`.
        """
        self.database.delete_learner(learner.id)
        del self.learners[learner.id]
        self._learners_by_digest.pop(learner.token_digest, None)
        self._normalized_names.discard(normalize_name(learner.name))
        for key, choice in learner.votes.items():
            self.vote_counts[key][choice] -= 1
        self.files = self.database.list_files()
        self.generation = uuid.uuid4().hex

    def save_file(self, learner: LiveLearner, file: messages.SharedFile) -> None:
        """Store a shared file, and keep the learner's newest `MAX_FILES_PER_LEARNER`.

        Args:
            learner: The sender.
            file: The file's name and text.
        """
        self.database.save_file(
            learner.id, file.name, time.time(), file.text, MAX_FILES_PER_LEARNER
        )
        self.files = self.database.list_files()

    def close_help_request(self, learner: LiveLearner) -> None:
        """Remove a learner from the help queue.

        Args:
            learner: One of `learners`.
        """
        change_json = messages.HelpRequest(is_open=False).model_dump_json()
        row = EventRow(learner.id, secrets.token_hex(16), time.time(), change_json)
        self._store_events([row])

    async def record_batch(self, learner: LiveLearner, batch: messages.EventBatch) -> None:
        """Store a learner's events. Concurrent batches share one commit.

        Args:
            learner: The sender.
            batch: The events. One that is already stored has no effect.

        Raises:
            LimitExceededError: If the learner has sent `MAX_EVENTS_PER_LEARNER` events.
            sqlite3.Error: If the commit fails.
        """
        if learner.event_count >= MAX_EVENTS_PER_LEARNER:
            raise LimitExceededError(
                f"The limit is {MAX_EVENTS_PER_LEARNER:,} updates per learner."
            )
        now = time.time()
        rows = []
        for event in batch.events:
            age_seconds = min(max(batch.sent_at - event.created_at, 0), MAX_EVENT_AGE_SECONDS)
            change_json = event.change.model_dump_json()
            rows.append(EventRow(learner.id, event.id, now - age_seconds, change_json))
        loop = asyncio.get_running_loop()
        if not self._pending_writes:
            loop.call_later(COMMIT_DELAY_SECONDS, self._commit_pending_writes)
        future: asyncio.Future[None] = loop.create_future()
        self._pending_writes.append((rows, future))
        await asyncio.shield(future)

    def _commit_pending_writes(self) -> None:
        writes = self._pending_writes
        self._pending_writes = []
        rows = [row for batch_rows, _ in writes for row in batch_rows]
        try:
            self._store_events([row for row in rows if row.learner_id in self.learners])
        except sqlite3.Error as error:
            for _, future in writes:
                future.set_exception(error)
        else:
            for _, future in writes:
                future.set_result(None)

    def _store_events(self, rows: Sequence[EventRow]) -> None:
        for row in self.database.insert_events(rows):
            self._apply_event(row)

    def _save_learner(self, learner: LiveLearner, name: str, token_digest: str | None) -> None:
        learner.id = self.database.save_learner(
            learner.id or None, name, learner.account, token_digest
        )
        self._learners_by_digest.pop(learner.token_digest, None)
        self._normalized_names.discard(normalize_name(learner.name))
        learner.name = name
        learner.token_digest = token_digest
        self._learners_by_digest[token_digest] = learner
        self._normalized_names.add(normalize_name(name))
        self.learners[learner.id] = learner
        self._increment_revision(learner)

    def _increment_revision(self, learner: LiveLearner) -> None:
        self.revision += 1
        learner.revision = self.revision

    def _apply_event(self, row: EventRow) -> None:
        learner = self.learners[row.learner_id]
        learner.event_count += 1
        self._increment_revision(learner)
        change = CHANGE_ADAPTER.validate_json(row.change_json)
        if isinstance(change, messages.HelpRequest):
            learner.help_message = change.message
            requested_at = learner.help_requested_at or row.occurred_at
            learner.help_requested_at = requested_at if change.is_open else None
            return
        lesson = self.lessons_by_item.get((change.kind, change.item))
        if lesson is None:  # The learner has another version of the course.
            return
        learner.lesson = lesson
        learner.active_at = row.occurred_at
        if isinstance(change, messages.ExerciseResult):
            _apply_exercise_result(learner, change, row.occurred_at)
        elif isinstance(change, messages.StepResult):
            record = StepProgress(checks=change.checks, passed=change.passed)
            learner.progress.steps[change.item] = record
            learner.record_attempt(change.item, None if change.passed else "", row.occurred_at)
        else:
            self._apply_choice(learner, change)

    def _apply_choice(self, learner: LiveLearner, change: messages.Choice) -> None:
        answers = learner.progress.quiz if change.kind == "quiz" else learner.progress.predictions
        record = QuestionProgress(first_right=change.first_right, right=change.right)
        answers[change.item] = record
        key = (change.kind, change.item)
        # After a successful retry, `choice` is no longer the first choice.
        is_first_choice = key not in learner.votes and change.first_right == record.is_correct
        option_texts = [
            option.text[: messages.MAX_TEXT_CHARACTERS] for option in self.questions[key].options
        ]
        if is_first_choice and change.choice in option_texts:
            option = self.questions[key].options[option_texts.index(change.choice)]
            learner.votes[key] = option.text
            self.vote_counts.setdefault(key, Counter())[option.text] += 1
            self.latest_question = key


def _apply_exercise_result(
    learner: LiveLearner, result: messages.ExerciseResult, occurred_at: float
) -> None:
    previous_record = learner.progress.exercises.get(result.item)
    learner.progress.exercises[result.item] = ExerciseProgress(
        checks=result.checks,
        passed=result.passed,
        failing=result.failing,
        hints=result.hints,
        saw_solution=result.saw_solution,
    )
    if not result.checks:
        learner.states[result.item] = "started"
        return
    learner.states[result.item] = "passed" if result.passed else "failed"
    if previous_record is None or previous_record.checks != result.checks:
        learner.record_attempt(result.item, None if result.passed else result.failing, occurred_at)


def _compute_token_digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
