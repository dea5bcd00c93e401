"""`mcp-kit course`: the commands with which an instructor writes a course."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcp_kit.cli.workspace_commands import DIRECTORY_TYPE
from mcp_kit.text import escape_control_characters, format_count

if TYPE_CHECKING:
    from mcp_kit.authoring.verification import StageResult
    from mcp_kit.course.model import Course, PolicyName

STAGES = ("structure", "notebooks", "solutions", "answers", "mutation")
_COURSE_DIRECTORY_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)
_DIRECTORY_ARGUMENT = click.argument("directory", type=_COURSE_DIRECTORY_TYPE, default=".")
_LESSON_OPTION = click.option(
    "--lesson",
    "prefixes",
    metavar="PREFIX",
    multiple=True,
    help="Only the notebooks whose names start with PREFIX. May be repeated.",
)


@click.group("course")
def run_course_command() -> None:
    """Write a course of your own, verify it, and package it for learners."""


@run_course_command.command("new")
@click.argument("directory", type=DIRECTORY_TYPE)
@click.option("--title", help="The course's title. By default, from the directory's name.")
@click.option(
    "--lessons",
    "lesson_list",
    metavar="LIST",
    default="",
    help='Built-in lessons in teaching order, such as 00,01,02, or "all".',
)
@click.option(
    "--solutions",
    "solution_policy",
    type=click.Choice(["always", "after_attempts", "withheld"]),
    default="always",
    show_default=True,
    help="When learners may see solutions.",
)
def create_course(
    directory: Path, title: str | None, lesson_list: str, solution_policy: "PolicyName"
) -> None:
    """Write a working course in DIRECTORY, with one lesson for you to edit."""
    from mcp_kit.authoring import scaffold

    lesson_names = lesson_list.replace(",", " ").split()
    course = scaffold.create_course(directory, title, lesson_names, solution_policy)
    click.echo(_describe_course(course))
    click.echo(f'Edit it with: mcp-kit lab --dir "{directory}"')
    click.echo(f'Verify it with: mcp-kit course verify "{directory}"')


@run_course_command.command("build")
@_DIRECTORY_ARGUMENT
@_LESSON_OPTION
def build_course(directory: Path, prefixes: tuple[str, ...]) -> None:
    """Copy each starter into its cell, run the course's own notebooks, and save their outputs."""
    from mcp_kit.authoring.building import build_notebook
    from mcp_kit.authoring.verification import select_notebooks
    from mcp_kit.course.loading import load_course

    course = load_course(directory)
    for path in select_notebooks(course, prefixes):
        if course.is_inherited(path):
            click.echo(f"{path.name} is inherited, so it is already built.")
        else:
            build_notebook(course, path)
            click.echo(f"Built {path.name}")


@run_course_command.command("verify")
@_DIRECTORY_ARGUMENT
@_LESSON_OPTION
@click.option(
    "--exercise",
    "slugs",
    metavar="SLUG",
    multiple=True,
    help="Only this exercise, in the answers and mutation stages. May be repeated.",
)
@click.option(
    "--only",
    "selected_stages",
    type=click.Choice(STAGES),
    multiple=True,
    help="Run only this stage.",
)
@click.option(
    "--skip", "skipped_stages", type=click.Choice(STAGES), multiple=True, help="Omit this stage."
)
@click.option(
    "--max-mutants",
    "max_mutant_count",
    type=click.IntRange(min=1),
    metavar="COUNT",
    help="Grade a random sample of each exercise's mutants.",
)
@click.option("--seed", type=int, default=0, help="Selects the sample of --max-mutants.")
@click.option(
    "--min-score",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help="Fail if the adjusted mutation score is lower.",
)
def verify_course(
    directory: Path,
    prefixes: tuple[str, ...],
    slugs: tuple[str, ...],
    selected_stages: tuple[str, ...],
    skipped_stages: tuple[str, ...],
    max_mutant_count: int | None,
    seed: int,
    min_score: float | None,
) -> None:
    """Verify a course's links, notebooks, starters, solutions and checks. Exits 0 on a pass."""
    from mcp_kit.authoring.verification import Verifier, select_notebooks
    from mcp_kit.course.loading import load_course

    course = load_course(directory)
    stages = [
        stage
        for stage in STAGES
        if stage in (selected_stages or STAGES) and stage not in skipped_stages
    ]
    if min_score is not None and "mutation" not in stages:
        raise click.UsageError("--min-score requires the mutation stage.")
    exercises = [course.get_exercise(slug) for slug in slugs]
    paths = select_notebooks(course, prefixes or [exercise.lesson_name for exercise in exercises])
    exercise_slugs = [exercise.slug for exercise in exercises]
    verifier = Verifier(course, paths, exercise_slugs, max_mutant_count, seed)
    click.echo(_describe_course(course))
    results = []
    for stage in stages:
        for result in verifier.run_stage(stage):
            click.echo(_format_result(result))
            results.append(result)
    if not results:
        raise click.UsageError("The options select nothing to verify.")
    failure_count = sum(bool(result.problems) for result in results)
    click.echo(f"{len(results) - failure_count} passed, {failure_count} failed")
    scores = [result.score for result in results if result.score]
    if scores:
        total_score = sum(scores[1:], scores[0])
        click.echo(f"Mutation score: {total_score}")
        if min_score is not None and total_score.adjusted_percent < min_score:
            raise click.ClickException(f"The adjusted score is below --min-score {min_score:g}.")
    sys.exit(failure_count > 0)


@run_course_command.command("package")
@click.argument("directory", type=_COURSE_DIRECTORY_TYPE)
@click.argument("output_directory", type=DIRECTORY_TYPE)
def package_course(directory: Path, output_directory: Path) -> None:
    """Write the copy of a course that learners receive, without any withheld solution.

    Share OUTPUT_DIRECTORY, push it to a git repository, or build a wheel from it.
    """
    from mcp_kit.authoring import packaging
    from mcp_kit.course.loading import load_course

    course = load_course(directory)
    file_names = packaging.write_package(course, output_directory)
    preposition = "without" if course.solution_policy.name == "withheld" else "with"
    file_count = format_count(len(file_names), "file")
    click.echo(f"Wrote {file_count} to {output_directory}, {preposition} your solutions.")
    click.echo(f"As a Python package, its name is {packaging.get_package_name(course)}.")
    click.echo(f'Try it with: mcp-kit init my-course --course "{output_directory}"')


def _describe_course(course: "Course") -> str:
    counts = [
        format_count(len(course.lessons), "lesson"),
        format_count(len(course.exercises), "exercise"),
        format_count(sum(lesson.minutes for lesson in course.lessons), "minute"),
    ]
    return escape_control_characters(f"{course.title}: {', '.join(counts)}")


def _format_result(result: "StageResult") -> str:
    status = "FAIL" if result.problems else "ok"
    summary = f": {result.summary}" if result.summary else ""
    lines = [f"{status:<5}{result.stage:<10} {result.subject}{summary}"]
    lines += [textwrap.indent(text, " " * 7) for text in [*result.problems, *result.notes]]
    return escape_control_characters("\n".join(lines))


COMMANDS = [run_course_command]
