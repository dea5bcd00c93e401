"""Merges exported files and progress into a workspace, without losing the work of either."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from mcp_kit.errors import FileAccessError
from mcp_kit.files import write_file_atomically
from mcp_kit.learner import git_status, progress_store, workspace_sync
from mcp_kit.learner.export_files import get_source_entries
from mcp_kit.learner.file_masking import create_masker, mask_file
from mcp_kit.learner.notebook_outputs import strip_outputs
from mcp_kit.learner.progress_store import (
    ExerciseProgress,
    Progress,
    QuestionProgress,
    StepProgress,
)
from mcp_kit.learner.workspace import DEFAULT_WORKSPACE_NAME, Workspace
from mcp_kit.protocol import masking


class MergeAction(Enum):
    """The resolution for a file that exists in both the workspace and the export."""

    KEEP_LOCAL = auto()
    REPLACE = auto()
    KEEP_BOTH = auto()


@dataclass
class MergeResult:
    """The files that a merge wrote, as POSIX paths relative to the workspace.

    Attributes:
        written: Imported files that have their own name.
        backups: Backups of the local files that were replaced.
        copies: Imported files that have another name, because their own is in use.
    """

    written: list[str] = field(default_factory=list)
    backups: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)


class ExportMerger:
    """Merges one export into one workspace.

    Args:
        workspace: The destination.
        progress: The export's progress.
        file_checksums: The checksums of the export's course files before the learner edited them.
    """

    def __init__(
        self, workspace: Workspace, progress: Progress, file_checksums: Mapping[str, str]
    ) -> None:
        self._workspace = workspace
        self._resolved_root = workspace.root.resolve()
        self._imported_progress = progress
        self._imported_checksums = file_checksums
        self._local_progress = progress_store.read_progress(workspace)
        self._local_checksums = workspace_sync.read_file_checksums(workspace)
        self._exercises = {
            exercise.workspace_name: exercise for exercise in workspace.course.exercises
        }
        self._is_course_source = workspace.is_course_source
        self._reserved_names = {name.casefold() for name in get_source_entries(workspace)}
        if workspace.is_checkout:
            self._reserved_names.add(DEFAULT_WORKSPACE_NAME)
        self._result = MergeResult()

    @cached_property
    def _course_files(self) -> dict[str, bytes]:
        return dict(workspace_sync.iter_course_files(self._workspace.course))

    @cached_property
    def _masker(self) -> "masking.Masker":
        return create_masker(self._workspace)

    def merge_export(self, files: Mapping[str, bytes]) -> MergeResult:
        """Merge `files` and the progress. After an interruption, it is safe to run again.

        Args:
            files: The export's files, by name.

        Returns:
            The files that were written, backed up and copied.

        Raises:
            FileAccessError: If a name cannot be a file in the workspace. Nothing is then written.
        """
        paths = {name: self._resolve_path(name) for name in files}
        for name, path in paths.items():
            self._merge_file(name, path, files[name])
        workspace_sync.write_file_checksums(self._workspace, self._local_checksums)
        with progress_store.update_progress(self._workspace) as progress:
            self._merge_progress(progress)
        return self._result

    def _resolve_path(self, name: str) -> Path:
        root = self._workspace.root
        is_reserved = name.partition("/")[0].casefold() in self._reserved_names
        path = root / "imported" / name if is_reserved else root / name
        try:
            if not path.resolve().is_relative_to(self._resolved_root):
                raise FileAccessError(
                    f"Nothing was imported: {name} resolves to a path outside {root}."
                )
            if path.is_dir() or _has_file_parent(path):
                raise FileAccessError(
                    f"Nothing was imported: {name} is a directory in {root}, or one of its "
                    "parents is a file. Rename the local one."
                )
        except OSError as error:
            raise FileAccessError(f"Nothing was imported: {name}: {error.strerror}.") from None
        return path

    def _merge_file(self, name: str, path: Path, content: bytes) -> None:
        if path.exists():
            try:
                local_content = path.read_bytes()
            except OSError as error:
                raise FileAccessError(f"Cannot read {path}: {error.strerror}.") from None
            action = self._select_action(name, local_content, content)
            if action is MergeAction.KEEP_LOCAL:
                return
            if action is MergeAction.KEEP_BOTH:
                suffix = hashlib.sha256(content).hexdigest()[:6]
                path = path.with_name(f"{path.stem}.imported-{suffix}{path.suffix}")
                if path.exists():  # An earlier import wrote it, and it may have been edited since.
                    return
            elif self._is_course_source or local_content != self._read_course_file(name):
                self._result.backups.append(
                    self._get_relative_name(self._workspace.back_up_file(path))
                )
        write_file_atomically(path, content)
        if self._get_relative_name(path) != name:
            self._result.copies.append(self._get_relative_name(path))
            return
        self._result.written.append(name)
        if name in self._imported_checksums:
            self._local_checksums[name] = self._imported_checksums[name]

    def _select_action(self, name: str, local_content: bytes, content: bytes) -> MergeAction:
        if content == local_content or _is_masked_copy(content, local_content):
            return MergeAction.KEEP_LOCAL
        original = self._read_original(name)
        unedited_checksums = {self._local_checksums.get(name), self._imported_checksums.get(name)}
        if original is not None and not (
            name in self._exercises and self._has_recorded_result(original)
        ):
            unedited_checksums.add(workspace_sync.compute_file_checksum(name, original))
        local_checksum = workspace_sync.compute_file_checksum(name, local_content)
        checksum = workspace_sync.compute_file_checksum(name, content)
        if checksum in unedited_checksums:
            # An unedited notebook with outputs replaces one that was never run.
            adds_outputs = local_content == original and checksum == local_checksum
            return MergeAction.REPLACE if adds_outputs else MergeAction.KEEP_LOCAL
        if checksum == local_checksum and name in self._exercises:  # Only whitespace differs.
            return MergeAction.KEEP_LOCAL
        is_unedited = local_checksum in unedited_checksums
        if not is_unedited and not self._is_only_passing_version(name, content):
            return MergeAction.KEEP_BOTH
        has_credential = mask_file(local_content, self._masker) != local_content
        return MergeAction.KEEP_BOTH if has_credential else MergeAction.REPLACE

    def _has_recorded_result(self, content: bytes) -> bool:
        """Return whether `content` was graded, as a starter that was edited in place can be."""
        return self._imported_progress.has_result(content) or self._local_progress.has_result(
            content
        )

    def _is_only_passing_version(self, name: str, content: bytes) -> bool:
        """Return whether `content` passes an exercise whose local file has not passed."""
        exercise = self._exercises.get(name)
        if exercise is None or self._local_progress.get_exercise_progress(exercise).passed:
            return False
        return self._imported_progress.get_exercise_state(exercise, content) == "passed"

    def _read_course_file(self, name: str) -> bytes | None:
        """Return the initial content of the file `name`. For an exercise, parse no notebook."""
        if name in self._exercises:
            return self._exercises[name].starter.encode()
        return self._course_files.get(name)

    def _read_original(self, name: str) -> bytes | None:
        """Return the course's own version of a file, or None if there is none."""
        content = self._read_course_file(name)
        if content is None or not self._is_course_source:
            return content
        if name in self._exercises and not self._workspace.is_starter_file(self._exercises[name]):
            return content
        # The learner edits the course's own file, so only git has the original.
        content = git_status.read_committed_file(self._workspace.root, name)
        if content is not None and name.endswith(".ipynb"):
            return strip_outputs(content)
        return content

    def _merge_progress(self, progress: Progress) -> None:
        digests = {}
        for exercise in self._exercises.values():
            path = self._workspace.get_exercise_path(exercise)
            if path.is_file():
                digests[exercise.slug] = progress_store.compute_source_digest(path.read_bytes())
        for slug, record in self._imported_progress.exercises.items():
            local_record = progress.exercises.get(slug, record)
            progress.exercises[slug] = _merge_exercise_progress(
                local_record, record, digests.get(slug)
            )
        for step_id, imported_step in self._imported_progress.steps.items():
            local_step = progress.steps.get(step_id, imported_step)
            progress.steps[step_id] = _merge_step_progress(local_step, imported_step)
        _merge_answers(progress.quiz, self._imported_progress.quiz)
        _merge_answers(progress.predictions, self._imported_progress.predictions)
        if progress.model_extra is not None:
            for key, value in (self._imported_progress.model_extra or {}).items():
                progress.model_extra.setdefault(key, value)

    def _get_relative_name(self, path: Path) -> str:
        return path.relative_to(self._workspace.root).as_posix()


def _has_file_parent(path: Path) -> bool:
    return not path.parent.is_dir() and any(parent.is_file() for parent in path.parents)


def _merge_exercise_progress(
    local: ExerciseProgress, imported: ExerciseProgress, file_digest: str | None
) -> ExerciseProgress:
    """Keep the verdict on the file with `file_digest`, or else a pass, and the larger counts."""

    def rank_record(record: ExerciseProgress) -> tuple[bool, bool, bool]:
        return record.digest == file_digest, record.passed, record.checks > 0

    counts = {
        "checks": max(local.checks, imported.checks),
        "hints": max(local.hints, imported.hints),
        "saw_solution": local.saw_solution or imported.saw_solution,
    }
    return max(local, imported, key=rank_record).model_copy(update=counts)


def _merge_step_progress(local: StepProgress, imported: StepProgress) -> StepProgress:
    best_record = imported if imported.passed and not local.passed else local
    return best_record.model_copy(update={"checks": max(local.checks, imported.checks)})


def _merge_answers(
    local: dict[str, QuestionProgress], imported: Mapping[str, QuestionProgress]
) -> None:
    """Update `local` with the higher-ranked answer to each question."""
    for question_id, record in imported.items():
        local_record = local.get(question_id, record)
        local[question_id] = max(local_record, record, key=_rank_question_progress)


def _rank_question_progress(record: QuestionProgress) -> tuple[bool, bool, bool]:
    return record.is_correct, record.first_right, record.choice is not None


def _is_masked_copy(content: bytes, original: bytes) -> bool:
    """Return whether `content` is `original` with spans of single lines replaced by masks."""
    if content.count(b"\n") != original.count(b"\n"):
        return False
    parts = masking.MASK_PATTERN.split(content.decode("latin-1"))
    text = original.decode("latin-1")
    if len(parts) == 1 or not text.startswith(parts[0]):
        return False
    offset = len(parts[0])
    for part in parts[1:-1]:
        offset = text.find(part, offset)
        if offset < 0:
            return False
        offset += len(part)
    return text[offset:].endswith(parts[-1])
