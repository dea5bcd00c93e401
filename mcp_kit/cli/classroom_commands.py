"""Commands for instructors: links, handout, slides and report."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcp_kit.cli.workspace_commands import COURSE_OPTION, DIRECTORY_TYPE
from mcp_kit.text import escape_control_characters

if TYPE_CHECKING:
    from mcp_kit.course.model import Course

REF_OPTION = click.option(
    "--ref", help="A branch, tag or commit. By default, the URL's, the current branch, or HEAD."
)


@click.command("links")
@click.argument("repo_url", required=False)
@REF_OPTION
@COURSE_OPTION
def print_links(repo_url: str | None, ref: str | None, course_directory: Path | None) -> None:
    """Print a Binder badge, and a link to each lesson. By default for the git remote."""
    from mcp_kit.classroom import binder

    course = _load_selected_course(course_directory)
    click.echo(binder.format_binder_links(course, repo_url, ref, course_directory))


@click.command("handout")
@click.argument("directory", type=DIRECTORY_TYPE, default="handout")
@click.option(
    "--repo",
    "repo_url",
    metavar="URL",
    help="The repository for the Binder links. By default, the git remote of the course.",
)
@REF_OPTION
@COURSE_OPTION
def create_handout(
    directory: Path, repo_url: str | None, ref: str | None, course_directory: Path | None
) -> None:
    """Write the course as a website with working steppers and search, which needs no network."""
    from mcp_kit.classroom.binder import find_binder_urls
    from mcp_kit.classroom.handout import write_handout

    course = _load_selected_course(course_directory)
    binder_urls = find_binder_urls(course, repo_url, ref)
    index_path = write_handout(course, directory, binder_urls)
    if not binder_urls and not repo_url:
        click.echo("The pages have no Binder links. To add them, pass --repo URL.", err=True)
    click.echo(index_path)


@click.command("slides")
@click.argument("lesson_names", metavar="[LESSON]...", nargs=-1)
@click.option("--out", "output_directory", type=DIRECTORY_TYPE, default="slides", show_default=True)
@COURSE_OPTION
def create_slides(
    lesson_names: tuple[str, ...], output_directory: Path, course_directory: Path | None
) -> None:
    """Write slides with working steppers and speaker notes, which need no network.

    LESSON is a number or a name. By default, every lesson is selected.
    """
    from mcp_kit.classroom.slides import write_slides

    course = _load_selected_course(course_directory)
    lessons = [course.get_lesson(name) for name in lesson_names] or course.lessons
    for path in write_slides(course, lessons, output_directory):
        click.echo(path)


@click.command("report")
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out", "output_directory", type=DIRECTORY_TYPE, default="class-report", show_default=True
)
@click.option("--regrade", is_flag=True, help="Grade every answer again, in a bubblewrap sandbox.")
@COURSE_OPTION
def create_report(
    source: Path, output_directory: Path, regrade: bool, course_directory: Path | None
) -> None:
    """Report on a class, as HTML and CSV.

    SOURCE is a directory or zip file that contains exports or course directories, at any depth.
    """
    from mcp_kit.classroom.class_report import build_class_report

    def print_progress(finished_count: int, learner_count: int) -> None:
        click.echo(f"Regraded {finished_count} of {learner_count} learners", err=True)

    course = _load_selected_course(course_directory)
    class_report = build_class_report(course, source, regrade, print_progress)
    for file in class_report.skipped:
        click.echo(escape_control_characters(f"Skipped {file.path}: {file.reason}"), err=True)
    for note in class_report.notes:
        click.echo(escape_control_characters(note), err=True)
    click.echo(class_report.summary)
    for path in class_report.write_files(output_directory):
        click.echo(path)


def _load_selected_course(course_directory: Path | None) -> "Course":
    """Ignore the working directory's course record, because a learner may have submitted it."""
    from mcp_kit.course.loading import load_builtin_course, load_course

    return load_course(course_directory) if course_directory else load_builtin_course()


COMMANDS = [print_links, create_handout, create_slides, create_report]
