"""Grades one learner's exercise files inside the sandbox.

Stdin contains one JSON object: `files` maps relative paths to Base64 content, `answers` maps
exercise slugs to those paths, and `exercises` maps slugs to the fields of an `Exercise`, because
the sandbox cannot read a whole course. Stdout receives one JSON line when the checks have loaded,
and then one for each exercise: the title of its first failing check, or null if it passes.
"""

import base64
import json
import resource
import sys
import tempfile
from pathlib import Path

from mcp_kit.course.model import Exercise
from mcp_kit.grading.check_loading import load_checks
from mcp_kit.grading.grader import grade_exercise

MAX_PROCESS_BYTES = 2 * 2**30
MAX_FILE_BYTES = 64 * 2**20


def grade_job() -> None:
    """Read the job from stdin, and write each result to stdout as soon as it is available."""
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    job = json.load(sys.stdin)
    exercises = {}
    for slug, fields in job["exercises"].items():
        fields["course_directory"] = Path(fields["course_directory"])
        exercises[slug] = Exercise(**fields)
        load_checks(exercises[slug].checks_path, slug)
    print(json.dumps(True), flush=True)
    for slug, submission_path in job["answers"].items():
        failing_title = _grade_exercise_file(exercises[slug], Path(submission_path), job["files"])
        print(json.dumps(failing_title), flush=True)


def _grade_exercise_file(
    exercise: Exercise, submission_path: Path, files: dict[str, str]
) -> str | None:
    """Grade the file in a new copy of its directory, which no earlier exercise has modified."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        for name, content in files.items():
            if Path(name).is_relative_to(submission_path.parent):
                Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
                Path(directory, name).write_bytes(base64.b64decode(content))
        results = grade_exercise(exercise, directory / submission_path)
    return next((result.title for result in results if not result.passed), None)


if __name__ == "__main__":
    grade_job()
