"""`%%exercise SLUG`: saves the cell's body as the exercise file, and grades it."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell
from IPython.core.magic import no_var_expand

from mcp_kit.course.model import Exercise
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.learner import commands
from mcp_kit.learner.cell_sync import Conflict, ExerciseCell
from mcp_kit.learner.exercise_cells import format_exercise_cell
from mcp_kit.learner.reports import CheckReport, get_relative_path, render_notice
from mcp_kit.learner.workspace import find_workspace
from mcp_kit.views.html import View

_CONFLICT_REASONS = {
    Conflict.EMPTY_CELL: "This cell has no code.",
    Conflict.STARTER_CELL: "This cell contains unedited starter code, and the file is newer.",
    Conflict.FILE_EDITED: "The file was changed outside this cell.",
    Conflict.OUTDATED_CELL: (
        "This cell is older than the file. The notebook may not have been saved, "
        "or may be open twice."
    ),
}


class ExerciseMagic:
    """The state of the `%%exercise` magic in one shell.

    Args:
        shell: The IPython shell.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._raw_cell = ""
        self._cell_id: str | None = None

    def register_magic(self) -> None:
        """Add the magic and its hooks to the shell."""
        self._shell.events.register("pre_run_cell", self._start_cell)
        self._shell.input_transformers_cleanup.append(_allow_empty_body)
        self._shell.register_magic_function(self.run_cell, "cell", "exercise")

    @no_var_expand
    def run_cell(self, line: str, cell: str) -> CheckReport | View:
        """Save this cell as your answer to an exercise, and grade it.

        Args:
            line: `SLUG`, `SLUG --load` or `SLUG --overwrite`. `--load` replaces the cell with the
                exercise file. `--overwrite` saves the cell even if the file is newer.
            cell: The whole exercise file.

        Returns:
            The report on the exercise file, or a confirmation of `--load`.

        Raises:
            InvalidArgumentError: If `line` has another form.
            NotFoundError: If the course has no such exercise.
            FileAccessError: If the file cannot be read or written.
        """
        slug, option = _parse_arguments(line)
        workspace = find_workspace()
        exercise = workspace.course.get_exercise(slug)
        exercise_cell = ExerciseCell(workspace, exercise, cell, self._get_editor_id())
        if option == "--load":
            source, backup_path = exercise_cell.load_from_file()
            self._replace_cell(exercise, source)
            text = f"This cell now contains `{exercise.slug}.py`. Run it again to grade it."
            return render_notice(f"{text} {_describe_backup('cell', backup_path)}".rstrip())

        result = exercise_cell.save_to_file(overwrite=option == "--overwrite")
        if result.conflict:
            notice = _describe_conflict(exercise, result.conflict)
            return replace(commands.check(exercise.slug), notice=notice, has_conflict=True)
        if option == "--overwrite":  # The option must not apply to later runs of the cell.
            self._replace_cell(exercise, cell)
        return replace(
            commands.check(exercise.slug),
            notice=_describe_backup("file", result.backup_path),
            cell_line_offset=1 if option else self._raw_cell.partition("%%")[0].count("\n") + 1,
        )

    def _start_cell(self, execution_info: ExecutionInfo) -> None:
        self._raw_cell = execution_info.raw_cell or ""
        self._cell_id = execution_info.cell_id

    def _get_editor_id(self) -> Hashable:
        """Identify the cell. Each browser page has its own session, even with a shared kernel."""
        request = self._shell.get_parent() if hasattr(self._shell, "get_parent") else {}
        return request.get("header", {}).get("session"), self._cell_id

    def _replace_cell(self, exercise: Exercise, source: str) -> None:
        self._shell.set_next_input(format_exercise_cell(exercise.slug, source), replace=True)


def _allow_empty_body(lines: list[str]) -> list[str]:
    """Add a blank line to a cell with no body, which IPython would reject."""
    if len(lines) == 1 and lines[0].startswith("%%exercise"):
        return [*lines, "\n"]
    return lines


def _parse_arguments(line: str) -> tuple[str, str]:
    """Return the slug, and the option or ""."""
    words = line.partition("#")[0].split()
    slugs = [word for word in words if not word.startswith("-")]
    option = " ".join(word for word in words if word.startswith("-"))
    if len(slugs) != 1 or option not in ("", "--load", "--overwrite"):
        raise InvalidArgumentError(
            "The first line must be `%%exercise SLUG`, optionally followed by `--load` or "
            f"`--overwrite`, not `{f'%%exercise {line}'.strip()}`."
        )
    return slugs[0], option


def _describe_backup(source_name: str, backup_path: Path | None) -> str:
    if backup_path is None:
        return ""
    return f"The {source_name}'s previous code is in `{get_relative_path(backup_path)}`."


def _describe_conflict(exercise: Exercise, conflict: Conflict) -> str:
    header = f"%%exercise {exercise.slug}"
    lines = [
        f"This cell was not saved, and the result below is for the file `{exercise.slug}.py`. "
        + _CONFLICT_REASONS[conflict],
        f"To load the file into this cell, change the first line to `{header} --load` and run it.",
    ]
    if conflict is not Conflict.EMPTY_CELL:
        lines.append(
            f"To save this cell instead, use `{header} --overwrite`. "
            "Both options back up the code that they replace."
        )
    return "\n".join(lines)
