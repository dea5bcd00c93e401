"""The `mcp-kit` command. Each command defers its imports until it runs, so `--help` is fast."""

import io
import os
import sys
from typing import Any

import click

from mcp_kit.cli import (
    class_commands,
    classroom_commands,
    course_commands,
    evaluation_commands,
    exercise_commands,
    host_commands,
    inspection_commands,
    model_commands,
    project_commands,
    workspace_commands,
)
from mcp_kit.errors import KitError
from mcp_kit.imports import reduce_garbage_collection, skip_iri_grammar, skip_pydantic_plugins
from mcp_kit.text import escape_control_characters

__all__ = ["main"]

_MAX_SUMMARY_CHARACTERS = 200
_COMMANDS_WITHOUT_PYDANTIC_PLUGINS = frozenset(
    {"progress", "hint", "solution", "reset", "update", "export", "import", "report", "handout"}
    | {"check", "lint"}  # The servers that these launch still load the plugins.
)


def _configure_output_encoding() -> None:
    """Escape unencodable characters. On Windows, also encode redirected output as UTF-8."""
    uses_code_page = sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING")
    encoding = "utf-8" if uses_code_page else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


class _ErrorReportingGroup(click.Group):
    """Prints a `KitError` as a message, with no traceback."""

    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Otherwise Windows users could not pass `--allow */*`, or a `$` in a header's value.
        return super().main(*args, **kwargs, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        _configure_output_encoding()
        skip_iri_grammar()
        reduce_garbage_collection()
        try:
            return super().invoke(ctx)
        except KitError as error:
            raise click.ClickException(escape_control_characters(str(error))) from None


_COMMAND_MODULES = (
    exercise_commands,
    project_commands,
    inspection_commands,
    host_commands,
    evaluation_commands,
    model_commands,
    workspace_commands,
    course_commands,
    classroom_commands,
    class_commands,
)


@click.group(cls=_ErrorReportingGroup)
@click.version_option(package_name="mcp-teaching-kit")
@click.pass_context
def main(context: click.Context) -> None:
    """Learn the Model Context Protocol, and inspect any MCP server."""
    if context.invoked_subcommand in _COMMANDS_WITHOUT_PYDANTIC_PLUGINS:
        skip_pydantic_plugins()


def _set_short_help(command: click.Command) -> None:
    """Set each summary explicitly, because click then wraps it instead of truncating it."""
    command.short_help = command.get_short_help_str(limit=_MAX_SUMMARY_CHARACTERS)
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _set_short_help(subcommand)


for _module in _COMMAND_MODULES:
    for _command in _module.COMMANDS:
        _set_short_help(_command)
        main.add_command(_command)
