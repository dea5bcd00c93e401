"""The command that starts a server project: new."""

import shlex
import subprocess
import sys
from pathlib import Path

import click

from mcp_kit.errors import print_warning


@click.command("new")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--from",
    "source",
    metavar="EXERCISE|FILE",
    help="Copy your answer to this exercise, or this .py file. Default: one example tool.",
)
@click.option("--name", help="The project's name. Default: that of DIRECTORY.")
@click.option("--namespace", help="Your namespace in the MCP Registry, such as io.github.USER.")
def create_server_project(
    directory: Path, source: str | None, name: str | None, namespace: str | None
) -> None:
    """Write a server project that depends only on the official SDK. No file is overwritten."""
    from mcp_kit.scaffolding.project_writer import DEFAULT_NAMESPACE, create_project

    directory = directory.expanduser()
    source_path = None if source is None else _find_source_path(source)
    project = create_project(directory, source_path, name, namespace or DEFAULT_NAMESPACE)
    click.echo(f"Created the project {project.name}:")
    for path in project.relative_paths:
        click.echo(f"  {path}")
    join_arguments = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    options = "".join(f" --env {variable}=..." for variable in project.required_variables)
    click.echo("\nNext, with uv (README.md has the commands for pip):")
    click.echo(f"  cd {join_arguments([str(directory)])}")
    click.echo("  uv run pytest")
    click.echo(f"  mcp-kit lint .{options}")
    click.echo(f"  mcp-kit config .{options}")
    for warning in project.warnings:
        print_warning(warning)


def _find_source_path(source: str) -> Path:
    if source.endswith(".py"):
        return Path(source).expanduser()
    from mcp_kit.learner.workspace import find_workspace

    workspace = find_workspace()
    return workspace.get_exercise_path(workspace.course.get_exercise(source))


COMMANDS = [create_server_project]
