"""Time `mcp-kit report --regrade` on a generated class: python benchmarks/regrade.py."""

import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from mcp_kit.classroom.class_report import build_class_report
from mcp_kit.course import load_builtin_course
from mcp_kit.learner import workspace_sync
from mcp_kit.learner.workspace import Workspace


@click.command()
@click.option("--learners", "learner_count", default=30, show_default=True)
@click.option("--answers", "answer_count", default=20, show_default=True)
def time_regrade(learner_count: int, answer_count: int) -> None:
    """Regrade a random set of answers for each learner, of which every fifth is incorrect."""
    course = load_builtin_course()
    generator = random.Random(0)
    expected_states = {}
    with tempfile.TemporaryDirectory() as directory:
        for learner_index in range(learner_count):
            workspace = Workspace(Path(directory, f"learner-{learner_index}"))
            workspace_sync.sync_workspace(workspace, update=False)
            for index, exercise in enumerate(generator.sample(course.exercises, answer_count)):
                is_incorrect = index % 5 == 4
                source = exercise.starter if is_incorrect else exercise.solution
                workspace.get_exercise_path(exercise).write_text(
                    f"{source}\n# {learner_index}\n", "utf-8"
                )
                expected_states[workspace.root.name, exercise.slug] = (
                    "failed" if is_incorrect else "passed"
                )
        started_at = time.monotonic()
        report = build_class_report(course, Path(directory), regrade=True)
        elapsed_seconds = time.monotonic() - started_at
    states = {learner.name: learner.states for learner in report.learners}
    misgraded_counts = Counter(
        slug for (name, slug), state in expected_states.items() if states[name][slug] != state
    )
    click.echo(
        f"{len(expected_states)} answers in {elapsed_seconds:.0f} s on {os.cpu_count()} CPUs"
    )
    click.echo(f"Load average: {os.getloadavg()[1]:.1f}")
    if misgraded_counts:
        raise click.ClickException(f"Misgraded answers by exercise: {dict(misgraded_counts)}")


if __name__ == "__main__":
    time_regrade()
