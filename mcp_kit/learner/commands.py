"""The learner's commands: check, hint, solution, reset and progress."""

import re

from mcp_kit.course.model import Course, Exercise, Option, Question
from mcp_kit.errors import InvalidArgumentError, InvalidStateError, NotFoundError, WorkspaceError
from mcp_kit.files import write_file_atomically
from mcp_kit.grading.results import CheckResult
from mcp_kit.learner import progress_store, reports
from mcp_kit.learner.course_map import render_course_map
from mcp_kit.learner.progress_store import Progress, read_exercise_file, try_update_progress
from mcp_kit.learner.reports import CheckReport
from mcp_kit.learner.workspace import (
    Workspace,
    find_workspace,
    load_current_course,
    resolve_workspace,
)
from mcp_kit.views.html import View


def check(slug: str) -> CheckReport:
    """Grade your answer to an exercise. Save the file first.

    Args:
        slug: The exercise's name.

    Returns:
        The verdict, with feedback on the failed checks.

    Raises:
        NotFoundError: If `slug` names no exercise, or the exercise file is missing.
        WorkspaceError: If there is no workspace.
    """
    # Deferred, because the grader loads the SDK, which the other commands do not need.
    from mcp_kit.grading.check_loading import load_checks
    from mcp_kit.grading.grader import grade_exercise, warm_up_grader

    workspace = find_workspace()
    exercise = workspace.course.get_exercise(slug)
    exercise_path = workspace.get_exercise_path(exercise)
    source = read_exercise_file(exercise_path)
    if source is None:
        reset_command = reports.format_command("reset", exercise.slug, in_terminal=False)
        relative_path = reports.get_relative_path(exercise_path)
        raise NotFoundError(f"{relative_path} is missing. Restore it with {reset_command}.")
    warm_up_grader(exercise)
    if _is_unattempted(workspace, exercise, source):
        checks = load_checks(exercise.checks_path, exercise.slug)
        pending_results = [CheckResult(check.title) for check in checks]
        return CheckReport(exercise, exercise_path, "not_attempted", pending_results)
    results = grade_exercise(exercise, exercise_path)
    failing_title = next((result.title for result in results if not result.passed), "")

    def record_result(progress: Progress) -> None:
        record = progress.get_exercise_progress(exercise)
        record.checks += 1
        record.passed = not failing_title
        record.failing = failing_title
        record.digest = progress_store.compute_source_digest(source)

    try_update_progress(workspace, record_result)
    return CheckReport(exercise, exercise_path, "failed" if failing_title else "passed", results)


def check_attempted_exercises() -> list[CheckReport]:
    """Grade every exercise that the learner has attempted.

    Returns:
        A report on each, or on the course's first exercise if the learner has attempted none.

    Raises:
        NotFoundError: If an exercise file is missing.
        WorkspaceError: If there is no workspace.
    """
    workspace = find_workspace()
    slugs = [exercise.slug for exercise in workspace.course.exercises]
    skipped_slugs = progress_store.list_unmodified_starters(workspace) or set()
    if skipped_slugs:  # An exercise file that was committed to git is unmodified too.
        for slug, record in progress_store.read_progress(workspace).exercises.items():
            if record.checks:
                skipped_slugs.discard(slug)
    all_reports = [check(slug) for slug in slugs if slug not in skipped_slugs]
    attempted_reports = [report for report in all_reports if report.status != "not_attempted"]
    return attempted_reports or [check(slug) for slug in slugs[:1]]


def hint(slug: str, level: int | str | None = None, *, in_terminal: bool = False) -> View:
    """Show one more hint than you have viewed, or the hints up to `level`.

    Args:
        slug: The exercise's name.
        level: The number of hints to show, from 1. It is capped at the exercise's hint count.
        in_terminal: Whether the footer names terminal commands instead of Python calls.

    Returns:
        The hints, with the command that shows the next one.

    Raises:
        NotFoundError: If `slug` names no exercise.
        InvalidArgumentError: If `level` is not a positive integer.
        WorkspaceError: If `level` is None and there is no workspace.
    """
    course = load_current_course()
    exercise = course.get_exercise(slug)
    if level is None:
        saved_progress = progress_store.read_progress(find_workspace())
        requested_count = saved_progress.get_exercise_progress(exercise).hints + 1
    elif re.fullmatch(r"0*[1-9][0-9]{0,8}", str(level).strip()):
        requested_count = int(level)
    else:
        raise InvalidArgumentError(
            f"level must be an integer from 1 to {len(exercise.hints)}, not {level!r}."
        )
    hint_count = min(requested_count, len(exercise.hints))

    def record_hints(progress: Progress) -> None:
        record = progress.get_exercise_progress(exercise)
        record.hints = max(record.hints, hint_count)

    if resolve_workspace():  # An explicit level needs no workspace.
        try_update_progress(find_workspace(), record_hints)
    refusal = _explain_solution_refusal(course, exercise)
    return reports.render_hints(exercise, hint_count, in_terminal, level is not None, refusal)


def solution(slug: str) -> View:
    """Show one correct answer. Your own answer is not changed.

    Args:
        slug: The exercise's name.

    Returns:
        The solution's source code.

    Raises:
        NotFoundError: If `slug` names no exercise.
        InvalidStateError: If the course withholds the solution, or requires more attempts.
        WorkspaceError: If there is no workspace.
    """
    course = load_current_course()
    exercise = course.get_exercise(slug)
    refusal = _explain_solution_refusal(course, exercise)
    if refusal:
        raise InvalidStateError(refusal)

    def record_solution_view(progress: Progress) -> None:
        progress.get_exercise_progress(exercise).saw_solution = True

    try_update_progress(find_workspace(), record_solution_view)
    return reports.render_code(f"One solution to {exercise.slug}", exercise.solution)


def reset(slug: str) -> View:
    """Restore an exercise's starter. Your answer is first copied to `backups/`.

    Args:
        slug: The exercise's name.

    Returns:
        A confirmation, with the location of the backup.

    Raises:
        NotFoundError: If `slug` names no exercise.
        WorkspaceError: If there is no workspace, or it is the course's own directory.
        FileAccessError: If the file or its backup cannot be written.
    """
    workspace = find_workspace()
    exercise = workspace.course.get_exercise(slug)
    if workspace.is_starter_file(exercise):
        raise WorkspaceError(
            f"{workspace.root} is the course's own directory, so only git has the starter. This "
            f'command discards your answer: git -C "{workspace.root}" restore '
            f"{exercise.workspace_name}"
        )
    exercise_path = workspace.get_exercise_path(exercise)
    text = f"{exercise.slug} has been reset to its starter."
    if read_exercise_file(exercise_path) not in (None, exercise.starter.encode()):
        backup_path = workspace.back_up_file(exercise_path)
        text += f" Your version is in {reports.get_relative_path(backup_path)}."
    write_file_atomically(exercise_path, exercise.starter)
    text += (
        "\nTo put the starter in the exercise's notebook cell, change the cell's first line to "
        f"`%%exercise {exercise.slug} --load` and run it. If the file is open in an editor, "
        "close it and open it again."
    )
    return reports.render_notice(text)


def progress() -> View:
    """Show the course map, with your progress in each lesson.

    Returns:
        The course map.

    Raises:
        WorkspaceError: If there is no workspace.
    """
    workspace = find_workspace()
    saved_progress = progress_store.read_progress(workspace)
    states = progress_store.read_exercise_states(workspace, saved_progress)
    return render_course_map(workspace, saved_progress, states)


def record_quiz_choice(
    workspace: Workspace, question: Question, option: Option, is_retry: bool = False
) -> None:
    """Save a choice in a quiz, by the scoring rule of `Progress.record_choice`.

    Args:
        workspace: The workspace whose progress is updated.
        question: The question that was answered.
        option: The option that was chosen.
        is_retry: Whether the choice replaces an earlier incorrect one.
    """
    try_update_progress(
        workspace, lambda progress: progress.record_choice(question, option, is_retry)
    )


def _explain_solution_refusal(course: Course, exercise: Exercise) -> str:
    """Apply the course's solution policy to the learner's progress."""
    if course.solution_policy.name == "always":
        return ""
    record = progress_store.read_progress(find_workspace()).get_exercise_progress(exercise)
    is_unlocked = record.passed or record.saw_solution
    return course.solution_policy.explain_refusal(record.checks, is_unlocked)


def _is_unattempted(workspace: Workspace, exercise: Exercise, source: bytes) -> bool:
    """Return whether `source` is a starter, of any release, for which no result is recorded."""
    if workspace.is_starter_file(exercise):
        return False
    original_digest = progress_store.read_original_digests(workspace).get(exercise.workspace_name)
    starter_digest = progress_store.compute_source_digest(exercise.starter.encode())
    if progress_store.compute_source_digest(source) not in (starter_digest, original_digest):
        return False
    saved_progress = progress_store.read_progress(workspace)
    state = saved_progress.get_exercise_state(exercise, source, original_digest=original_digest)
    return state == "not_attempted"
