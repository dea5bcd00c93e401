"""The learner's code in the `%%exercise` cells of the notebooks that an update writes."""

import json
from collections.abc import Mapping, Sequence

from mcp_kit.learner import cell_history
from mcp_kit.learner.exercise_cells import fill_exercise_cells, iter_exercise_cells
from mcp_kit.learner.notebook_outputs import serialize_notebook
from mcp_kit.learner.progress_store import compute_source_digest, read_exercise_file
from mcp_kit.learner.workspace import Workspace


def insert_exercise_sources(workspace: Workspace, content: bytes) -> bytes:
    """Copy each exercise file into its cell, and record it in the cell's history.

    Args:
        workspace: The workspace that contains the exercise files.
        content: The course's version of a notebook.

    Returns:
        The notebook to write. A cell keeps its starter if its file is missing or is not UTF-8.

    Raises:
        FileAccessError: If an exercise file cannot be read, or a history cannot be written.
    """
    slugs = {slug for slug, _ in _list_cell_bodies(content)}
    sources_by_slug = {}
    for exercise in workspace.course.exercises:
        if exercise.slug not in slugs:
            continue
        source = read_exercise_file(workspace.get_exercise_path(exercise))
        if source is None or source == exercise.starter.encode():
            continue
        try:
            sources_by_slug[exercise.slug] = source.decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            continue
        cell_history.record_cell_source(workspace, exercise, sources_by_slug[exercise.slug])
    if not sources_by_slug:
        return content
    notebook = json.loads(content)
    fill_exercise_cells(notebook, sources_by_slug)
    return serialize_notebook(notebook)


def clear_exercise_cells(content: bytes) -> bytes:
    """Remove the body of every exercise cell.

    Args:
        content: A notebook.

    Returns:
        The notebook without those bodies, or `content` itself if it has no exercise cell.
    """
    empty_bodies = {slug: "" for slug, _ in _list_cell_bodies(content)}
    if not empty_bodies:
        return content
    notebook = json.loads(content)
    fill_exercise_cells(notebook, empty_bodies)
    return json.dumps(notebook).encode()  # Indentation would select json's slow encoder.


def has_unsaved_edits(
    workspace: Workspace, content: bytes, checksum_records: Sequence[Mapping[str, str]]
) -> bool:
    """Test whether an exercise cell contains code that would be lost with its notebook.

    Args:
        workspace: The workspace that contains the exercise files.
        content: The learner's version of a notebook.
        checksum_records: The checksums of each release's starters, by file name.

    Returns:
        Whether some exercise cell equals neither its file nor one of those starters.

    Raises:
        FileAccessError: If an exercise file cannot be read.
    """
    exercises = {exercise.slug: exercise for exercise in workspace.course.exercises}
    for slug, body in _list_cell_bodies(content):
        exercise = exercises.get(slug)
        if exercise is None:
            return True
        saved_checksums = {record.get(exercise.workspace_name) for record in checksum_records}
        source = read_exercise_file(workspace.get_exercise_path(exercise))
        if source is not None:
            saved_checksums.add(compute_source_digest(source))
        if compute_source_digest(body.encode(errors="surrogatepass")) not in saved_checksums:
            return True
    return False


def _list_cell_bodies(content: bytes) -> list[tuple[str, str]]:
    """List the slug and the body of each exercise cell. A corrupt notebook has none."""
    bodies = []
    try:
        for slug, cell in iter_exercise_cells(json.loads(content)):
            _, _, body = "".join(cell["source"]).lstrip().partition("\n")
            bodies.append((slug, body))
    except (ValueError, TypeError, AttributeError):
        return []
    return bodies
