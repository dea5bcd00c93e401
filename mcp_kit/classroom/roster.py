"""Groups the submissions of a class by learner."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from mcp_kit.classroom.collection import SubmittedWork
from mcp_kit.learner.progress_store import ExerciseProgress, Progress
from mcp_kit.learner.workspace import DEFAULT_WORKSPACE_NAME

_LMS_PATTERNS = {
    "Moodle": re.compile(r"(?P<name>.+)_(?P<account>\d+)_assignsubmission_"),
    "Blackboard": re.compile(r"(?P<account>.*_(?P<name>.+?))_attempt_\d{4}(-\d\d){5}"),
    # The lookahead rejects a date, as in export_20270107_101500_ada.zip.
    "Canvas": re.compile(
        r"(?P<name>[^_]+)_(LATE_)?(?!20\d\d[01]\d[0-3]\d_)(?P<account>\d{3,})_\d{4,}_"
    ),
}
_COPY_SUFFIX = re.compile(r" ?\(\d+\)$")
_DEFAULT_STEM = re.compile(rf"mcp-course-\d{{8}}-\d{{6}}.*|{DEFAULT_WORKSPACE_NAME}")


@dataclass(frozen=True)
class Account:
    """An identity that the learning management system or the instructor assigned.

    Attributes:
        key: A value that is unique to the account.
        name: The learner's display name.
        description: A phrase that states how the account was identified.
    """

    key: tuple[str, ...]
    name: str
    description: str


@dataclass
class RosterEntry:
    """The submissions of one learner.

    Attributes:
        name: The learner's name, or an empty string.
        submissions: The submissions, oldest first.
        evidence: A phrase that states why the submissions were combined.
    """

    name: str
    submissions: list[SubmittedWork]
    evidence: str


def build_roster(submissions: Sequence[SubmittedWork]) -> list[RosterEntry]:
    """Group submissions by learner. Equal names alone do not merge two submissions.

    Args:
        submissions: Every submission of a class.

    Returns:
        One entry for each learner, sorted by name.
    """
    submissions_by_account: dict[tuple[str, ...], list[SubmittedWork]] = defaultdict(list)
    submissions_by_name: dict[str, list[SubmittedWork]] = defaultdict(list)
    submissions_by_directory: dict[PurePosixPath, list[SubmittedWork]] = defaultdict(list)
    accounts = {}
    for submission in sorted(submissions, key=_get_history_key):
        account = _find_account(submission)
        name = normalize_name(submission.archive_contents.learner_name)
        if account:
            accounts[account.key] = account
            submissions_by_account[account.key].append(submission)
        elif name:
            submissions_by_name[name].append(submission)
        else:
            submissions_by_directory[submission.path.parent].append(submission)
    roster = [
        _build_account_entry(accounts[key], group) for key, group in submissions_by_account.items()
    ]
    for group in submissions_by_name.values():
        roster += _split_by_history(group[-1].archive_contents.learner_name.strip(), group)
    for directory, group in submissions_by_directory.items():
        roster += _group_unnamed_submissions(directory, group)
    return sorted(roster, key=lambda entry: (normalize_name(entry.name), entry.submissions[0].path))


def normalize_name(name: str) -> str:
    """Normalize a learner's name for comparison.

    Args:
        name: Any name.

    Returns:
        The name without differences of case, Unicode form, spacing or punctuation.
    """
    casefolded_name = unicodedata.normalize("NFKC", name).casefold()
    separated_name = (
        " " if unicodedata.category(character)[0] in "PZC" else character
        for character in casefolded_name
    )
    return " ".join("".join(separated_name).split())


def is_continuation(earlier: Progress, later: Progress) -> bool:
    """Test whether two progress records can belong to the same workspace.

    Args:
        earlier: The older record.
        later: The newer record.

    Returns:
        Whether `later` can be a later state of the workspace of `earlier`.
    """
    retained_passes = []
    for slug, earlier_record in earlier.exercises.items():
        later_record = later.exercises.get(slug, ExerciseProgress())
        if later_record.checks < earlier_record.checks or later_record.hints < earlier_record.hints:
            return False
        if earlier_record.saw_solution and not later_record.saw_solution:
            return False
        if (
            later_record.checks == earlier_record.checks
            and later_record.digest != earlier_record.digest
        ):
            return False
        if earlier_record.passed:
            retained_passes.append(later_record.digest == earlier_record.digest)
    for question_id, answer in earlier.quiz.items():
        later_answer = later.quiz.get(question_id)
        if later_answer is None or later_answer.first_right != answer.first_right:
            return False
    return any(retained_passes) or not retained_passes


def find_possible_duplicates(roster: list[RosterEntry]) -> list[tuple[RosterEntry, RosterEntry]]:
    """Find entries that may belong to the same learner.

    Args:
        roster: The result of `build_roster`.

    Returns:
        Each entry that has a pass, paired with one that continues it, if either lacks a name.
    """
    pairs: list[tuple[RosterEntry, RosterEntry]] = []
    entries = sorted(roster, key=lambda entry: _get_history_key(entry.submissions[-1]))
    for index, earlier in enumerate(entries):
        earlier_contents = earlier.submissions[-1].archive_contents
        if not any(record.passed for record in earlier_contents.progress.exercises.values()):
            continue
        for later in entries[index + 1 :]:
            later_contents = later.submissions[-1].archive_contents
            is_unnamed = not earlier_contents.learner_name or not later_contents.learner_name
            if is_unnamed and is_continuation(earlier_contents.progress, later_contents.progress):
                pairs.append((earlier, later))
                break
    return pairs


def _find_account(submission: SubmittedWork) -> Account | None:
    learner_name = submission.archive_contents.learner_name
    for part in submission.path.parts:
        for system, pattern in _LMS_PATTERNS.items():
            match = pattern.match(part)
            if match:
                key = (system, match["name"], match["account"])
                # Only Moodle writes a full name. The others write a login.
                own_name = "" if system == "Moodle" else learner_name.strip()
                return Account(key, own_name or match["name"], f"the same {system} account")
    name = normalize_name(learner_name)
    for directory in reversed(submission.path.parents):
        if name and f" {name} " in f" {normalize_name(directory.name)} ":
            description = "a directory that is named after the learner"
            return Account(("directory", str(directory), name), learner_name, description)
    return None


def _build_account_entry(account: Account, group: list[SubmittedWork]) -> RosterEntry:
    if not _is_continuous_history(group):
        group = sorted(group, key=lambda submission: submission.saved_at)
    return RosterEntry(account.name, group, account.description)


def _split_by_history(name: str, group: list[SubmittedWork]) -> list[RosterEntry]:
    entries: list[RosterEntry] = []
    for submission in group:
        candidates = [
            entry for entry in entries if _is_same_learner(entry.submissions[-1], submission)
        ]
        if candidates:
            candidates[-1].submissions.append(submission)
        else:
            evidence = "the same name and one continuous progress history"
            entries.append(RosterEntry(name, [submission], evidence))
    return entries


def _is_same_learner(earlier: SubmittedWork, later: SubmittedWork) -> bool:
    # Any progress continues empty progress, so that match is ignored across directories.
    if earlier.path.parent != later.path.parent and not _count_actions(earlier):
        return False
    return is_continuation(earlier.archive_contents.progress, later.archive_contents.progress)


def _group_unnamed_submissions(
    directory: PurePosixPath, group: list[SubmittedWork]
) -> list[RosterEntry]:
    """Group the submissions in `directory` that have no name, and name them by their paths."""
    submissions_by_stem: dict[str, list[SubmittedWork]] = defaultdict(list)
    for submission in group:
        submissions_by_stem[_get_file_stem(submission)].append(submission)
    has_default_names = list(submissions_by_stem) == [""]
    has_shared_activity = len(group) > 1 and _count_actions(group[0]) > 0
    if (
        directory.name
        and (has_default_names or has_shared_activity)
        and _is_continuous_history(group)
    ):
        evidence = "the same directory and one continuous progress history"
        return [RosterEntry(directory.name.removesuffix(".zip"), group, evidence)]
    entries = [RosterEntry("", [submission], "") for submission in submissions_by_stem.pop("", [])]
    for stem, copies in submissions_by_stem.items():
        entries += _split_by_history(str(directory / stem), copies)
    return entries


def _get_file_stem(submission: SubmittedWork) -> str:
    """Return the submission's file name without a copy number, or "" if it is a default name."""
    name = submission.path.name
    stem = _COPY_SUFFIX.sub("", name[:-4] if name.lower().endswith(".zip") else name)
    return "" if _DEFAULT_STEM.fullmatch(stem) else stem


def _is_continuous_history(group: list[SubmittedWork]) -> bool:
    records = [submission.archive_contents.progress for submission in group]
    return all(is_continuation(earlier, later) for earlier, later in pairwise(records))


def _count_actions(submission: SubmittedWork) -> int:
    progress = submission.archive_contents.progress
    action_count = len(progress.quiz)
    for record in progress.exercises.values():
        action_count += record.checks + record.hints + record.saw_solution
    return action_count


def _get_history_key(submission: SubmittedWork) -> tuple[int, tuple[int, ...]]:
    return _count_actions(submission), submission.saved_at
