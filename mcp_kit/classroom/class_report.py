"""A report on a class, from exports or course directories. Their code runs only in a regrade."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from mcp_kit.classroom import regrading
from mcp_kit.classroom.collection import SkippedFile, collect_submissions
from mcp_kit.classroom.overview import ClassOverview, LearnerResults
from mcp_kit.classroom.roster import (
    RosterEntry,
    build_roster,
    find_possible_duplicates,
    normalize_name,
)
from mcp_kit.classroom.spreadsheet import format_csv
from mcp_kit.course.model import Course, Exercise
from mcp_kit.errors import NotFoundError
from mcp_kit.files import write_file_atomically
from mcp_kit.learner.archive_reader import ArchiveContents
from mcp_kit.learner.progress_store import ExerciseProgress, ExerciseState
from mcp_kit.text import escape_surrogates, format_count

MAX_PARALLEL_SANDBOXES = 8
PLACEHOLDER_NAME = "(no name)"


@dataclass
class Learner(LearnerResults):
    """One row of the report, which combines a learner's submissions.

    Attributes:
        sources: The path of each submission, oldest first.
        files: The submitted files, by path, prefixed with the index of their submission.
        exercise_paths: The key in `files` of each attempted exercise, by slug.
    """

    sources: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    exercise_paths: dict[str, str] = field(default_factory=dict)

    @property
    def source_description(self) -> str:
        return "; ".join(self.sources)


@dataclass
class ClassReport:
    """The results of a class.

    Attributes:
        course: The course that the class takes.
        is_regraded: Whether every exercise file was graded again.
        learners: One row for each learner.
        skipped: The files that are not part of a submission.
        notes: Each decision about a learner's identity that the instructor should verify.
    """

    course: Course
    is_regraded: bool
    learners: list[Learner] = field(default_factory=list)
    skipped: list[SkippedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def overview(self) -> ClassOverview:
        return ClassOverview(self.course, self.learners)

    @property
    def summary(self) -> str:
        read_count = sum(len(learner.sources) for learner in self.learners)
        learner_count = format_count(len(self.learners), "learner")
        return f"{read_count} read, {len(self.skipped)} left out: {learner_count}"

    def list_files(self) -> list[tuple[str, str, str, str]]:
        """List every collected file.

        Returns:
            The path, status, learner and reason of each file, sorted by path.
        """
        rows = [(str(file.path), "left out", "", file.reason) for file in self.skipped]
        for learner in self.learners:
            status = "read" if len(learner.sources) == 1 else "combined"
            rows += [(source, status, learner.name, "") for source in learner.sources]
        return sorted(rows)

    def write_files(self, output_directory: Path) -> list[Path]:
        """Write the report as one HTML page and four CSV files.

        Args:
            output_directory: The destination, which is created if necessary.

        Returns:
            The paths of the files.

        Raises:
            FileAccessError: If a file cannot be written.
        """
        overview = self.overview
        tables = overview.create_csv_tables()
        files = {
            "report.html": overview.render_view("class_report.html", report=self),
            **{name: format_csv(*table) for name, table in tables.items()},
            "files.csv": format_csv(["path", "status", "learner", "reason"], self.list_files()),
        }
        for name, text in files.items():
            write_file_atomically(output_directory / name, escape_surrogates(text))
        return [output_directory / name for name in files]


def build_class_report(
    course: Course,
    source: Path,
    regrade: bool = False,
    on_regraded: Callable[[int, int], None] | None = None,
) -> ClassReport:
    """Build the report on a class.

    Args:
        course: The course that the class takes. No submission can select another.
        source: A directory or zip file with exports and course directories at any depth.
        regrade: Whether to grade every attempted exercise again, in a sandbox.
        on_regraded: Called after each learner's regrade, with the finished and the total count.

    Returns:
        The report, which lists every file in `source`.

    Raises:
        NotFoundError: If `source` is empty.
        SandboxError: If `regrade` is set, and no sandbox is usable.
    """
    collection = collect_submissions(source)
    if not collection.submissions and not collection.skipped:
        raise NotFoundError(
            f"{source} is empty: it contains no exports (.zip) and no course directories."
        )
    roster = build_roster(collection.submissions)
    learners = [_combine_submissions(course, entry) for entry in roster]
    notes = _describe_identities(roster, learners)
    _disambiguate_names(learners)
    if regrade and course.exercises:
        _regrade_learners(course, learners, source, on_regraded)
    return ClassReport(course, regrade, learners, collection.skipped, notes)


def _combine_submissions(course: Course, entry: RosterEntry) -> Learner:
    """Merge the newest attempt at each exercise and the oldest answer to each question."""
    sources = [str(submission.path) for submission in entry.submissions]
    learner = Learner(entry.name or PLACEHOLDER_NAME, sources=sources)
    learner.states = {exercise.slug: "not_attempted" for exercise in course.exercises}
    for index, submission in enumerate(entry.submissions):
        archive_contents = submission.archive_contents
        progress = archive_contents.progress
        learner.progress.quiz = progress.quiz | learner.progress.quiz
        learner.progress.predictions = progress.predictions | learner.progress.predictions
        for name, content in archive_contents.files.items():
            learner.files[f"{index}/{name}"] = content
        for exercise in course.exercises:
            state = _get_exercise_state(archive_contents, exercise)
            record = progress.exercises.get(exercise.slug, ExerciseProgress())
            if state == "not_attempted" and not (record.hints or record.saw_solution):
                continue
            combined_record = learner.progress.get_exercise_progress(exercise)
            combined_record.checks = max(combined_record.checks, record.checks)
            combined_record.hints = max(combined_record.hints, record.hints)
            combined_record.saw_solution |= record.saw_solution
            if state != "not_attempted":
                combined_record.failing = record.failing
                learner.states[exercise.slug] = state
                learner.exercise_paths[exercise.slug] = f"{index}/{exercise.workspace_name}"
    return learner


def _get_exercise_state(archive_contents: ArchiveContents, exercise: Exercise) -> ExerciseState:
    source = archive_contents.files.get(exercise.workspace_name)
    # The starter that the learner received can be that of an earlier release.
    original_digest = archive_contents.file_checksums.get(exercise.workspace_name)
    return archive_contents.progress.get_exercise_state(
        exercise, source, original_digest=original_digest
    )


def _describe_identities(roster: list[RosterEntry], learners: list[Learner]) -> list[str]:
    notes = []
    learners_by_name: dict[str, list[Learner]] = defaultdict(list)
    for entry, learner in zip(roster, learners, strict=True):
        if len(learner.sources) > 1:
            notes.append(
                f"Counted as one learner, {learner.name}, on the evidence of {entry.evidence}: "
                f"{learner.source_description}."
            )
        names = {
            learner.name,
            *(submission.archive_contents.learner_name for submission in entry.submissions),
        }
        for name in sorted(set(map(normalize_name, names)) - {""}):
            learners_by_name[name].append(learner)
    for name, group in learners_by_name.items():
        if len(group) > 1:
            sources = "; ".join(learner.source_description for learner in group)
            is_unnamed = name == normalize_name(PLACEHOLDER_NAME)
            name_description = "none has a name" if is_unnamed else f"they share the name {name!r}"
            notes.append(
                f"Counted as {len(group)} learners, although {name_description}: {sources}."
            )
    for earlier, later in find_possible_duplicates(roster):
        notes.append(
            f"Counted as 2 learners, although the progress in {later.submissions[-1].path} "
            f"can be a continuation of that in {earlier.submissions[-1].path}."
        )
    return notes


def _disambiguate_names(learners: list[Learner]) -> None:
    name_counts = Counter(normalize_name(learner.name) for learner in learners)
    for learner in learners:
        if name_counts[normalize_name(learner.name)] > 1 or learner.name == PLACEHOLDER_NAME:
            learner.name = f"{learner.name} [{learner.sources[-1]}]"


def _regrade_learners(
    course: Course,
    learners: list[Learner],
    source: Path,
    on_regraded: Callable[[int, int], None] | None,
) -> None:
    worker_count = min(os.cpu_count() or 1, MAX_PARALLEL_SANDBOXES)
    with regrading.open_regrader(course, [source]) as regrader:
        executor = ThreadPoolExecutor(worker_count)
        try:
            futures = {
                executor.submit(
                    regrader.grade_exercises, learner.files, learner.exercise_paths
                ): learner
                for learner in learners
            }
            for finished_count, future in enumerate(as_completed(futures), 1):
                learner = futures[future]
                for slug, failing_check in future.result().items():
                    learner.states[slug] = "passed" if failing_check is None else "failed"
                    learner.progress.exercises[slug].failing = failing_check or ""
                if on_regraded:
                    on_regraded(finished_count, len(learners))
        finally:
            regrader.close()
            executor.shutdown(cancel_futures=True)
