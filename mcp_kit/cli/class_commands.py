"""`mcp-kit class`: the live class, for the instructor and for learners."""

from pathlib import Path

import click
from click.core import ParameterSource

from mcp_kit.cli.workspace_commands import COURSE_OPTION


@click.group("class")
def run_class_command() -> None:
    """Run a live class with a dashboard, or join one."""


@run_class_command.command("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to bind. 0.0.0.0 accepts connections from other machines.",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option("--url", "public_url", help="The URL that learners use, if it is another address.")
@click.option(
    "--database",
    "database_path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=".mcp-class.sqlite",
    show_default=True,
    help="The class's database. An existing one is reused, with the same join code.",
)
@click.option("--jupyterhub", "is_hub_service", is_flag=True, help="Run as a JupyterHub service.")
@COURSE_OPTION
@click.pass_context
def start_server(
    context: click.Context,
    host: str,
    port: int,
    public_url: str | None,
    database_path: Path,
    is_hub_service: bool,
    course_directory: Path | None,
) -> None:
    """Start the class server, and print the dashboard's link and the join code."""
    from mcp_kit.classroom.live import serving
    from mcp_kit.course.loading import load_builtin_course, load_course

    course = load_course(course_directory) if course_directory else load_builtin_course()
    if not is_hub_service:
        serving.serve_class(course, database_path, host, port, public_url, click.echo)
        return
    sources = {context.get_parameter_source(name) for name in ("host", "port", "public_url")}
    if sources != {ParameterSource.DEFAULT}:
        raise click.UsageError("JupyterHub sets the address, so omit --host, --port and --url.")
    serving.serve_hub_service(course, database_path)


@run_class_command.command("join")
@click.argument("url", required=False)
@click.argument("name", default="")
@click.option("--code", default="", help="The join code that the instructor shows.")
def join_class(url: str | None, name: str, code: str) -> None:
    """Send your results, and not your code, to a class. On JupyterHub, pass no arguments."""
    from mcp_kit.learner.live_class import commands

    click.echo(commands.join_class(url, name, code, in_terminal=True).text)


@run_class_command.command("status")
def print_status() -> None:
    """Show your class, the data that it receives, and the number of undelivered results."""
    from mcp_kit.learner.live_class import commands

    click.echo(commands.class_status(in_terminal=True).text)


@run_class_command.command("ask")
@click.argument("message", default="")
@click.option("--cancel", is_flag=True, help="Leave the queue instead.")
def request_help(message: str, cancel: bool) -> None:
    """Enter the instructor's help queue."""
    from mcp_kit.learner.live_class import commands

    click.echo(commands.request_help(message, cancel=cancel, in_terminal=True).text)


@run_class_command.command("share")
@click.argument("name")
def share_file(name: str) -> None:
    """Send the instructor one text file. NAME is an exercise or a path."""
    from mcp_kit.learner.live_class import commands

    click.echo(commands.share_file(name, in_terminal=True).text)


@run_class_command.command("leave")
@click.option("--erase", is_flag=True, help="Also delete your results from the server.")
def leave_class(erase: bool) -> None:
    """Stop sending results to the class."""
    from mcp_kit.learner.live_class import commands

    click.echo(commands.leave_class(erase, in_terminal=True).text)


COMMANDS = [run_class_command]
