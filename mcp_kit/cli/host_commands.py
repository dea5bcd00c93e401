"""Commands that act as a host, or configure another host: chat and config."""

import json
import sys
from pathlib import Path

import click

from mcp_kit.cli.inspection_commands import FILE_TYPE, parse_key_value_pairs
from mcp_kit.host_config.hosts import DEFAULT_HOST, HOSTS


@click.command("chat")
@click.argument("targets", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--model", help="Use this model of an endpoint. The default is a scripted mock.")
@click.option(
    "--real", is_flag=True, help="Use the real model that the environment or .env describes."
)
@click.option("--base-url", help="An OpenAI-compatible endpoint, such as Ollama's. Implies --real.")
@click.option("--local", is_flag=True, help="Use the model that `mcp-kit model download` installs.")
@click.option(
    "--allow",
    multiple=True,
    metavar="SERVER/TOOL",
    help="Run this tool without an approval prompt. * matches any name.",
)
@click.option("--audit", type=FILE_TYPE, help="Append each call to this log.")
def start_chat(
    targets: tuple[Path, ...],
    model: str | None,
    real: bool,
    base_url: str | None,
    local: bool,
    allow: tuple[str, ...],
    audit: Path | None,
) -> None:
    """Chat with a model that uses server files, modules, projects or a host's config.

    End with quit or Ctrl-D.
    """
    if local and (model or real or base_url):
        raise click.UsageError("--local cannot be combined with --model, --real or --base-url.")
    from mcp_kit.host.terminal_chat import run_chat

    run_chat(
        targets,
        (model, base_url) if model or real or base_url else None,
        parse_key_value_pairs(allow, "/", "SERVER/TOOL"),
        audit,
        use_local_model=local,
    )


@click.command("config")
@click.argument("target")
@click.argument("arguments", nargs=-1)
@click.option(
    "--host",
    type=click.Choice(HOSTS),
    help=f"The target host. Default: {DEFAULT_HOST}, or with --check, detected from TARGET.",
)
@click.option("--name", help="The server's name in the config.")
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="An environment variable for the server."
)
@click.option("--record", type=FILE_TYPE, help="Record the messages in this trace file.")
@click.option("--check", is_flag=True, help="TARGET is a host's config: report its errors.")
@click.option("--yes", is_flag=True, help="With --check, start its servers without a prompt.")
def print_or_check_config(
    target: str,
    arguments: tuple[str, ...],
    host: str | None,
    name: str | None,
    env: tuple[str, ...],
    record: Path | None,
    check: bool,
    yes: bool,
) -> None:
    """Print the config that makes a host launch a server, or --check a host's config.

    TARGET is a server file, a module or a project directory. Its own ARGUMENTS follow `--`.
    """
    if check:
        if name or env or record:
            raise click.UsageError("--name, --env and --record do not apply to --check.")
        if arguments:
            raise click.UsageError("--check takes one config file.")
        from mcp_kit.host_config.config_file import read_config
        from mcp_kit.host_config.report import check_config

        is_valid = check_config(
            read_config(Path(target), host), click.echo, lambda: yes or _confirm_start()
        )
        sys.exit(0 if is_valid else 1)

    from mcp_kit.host_config.generation import generate_config

    host = host or DEFAULT_HOST
    variables = dict(parse_key_value_pairs(env, "=", "NAME=VALUE"))
    document = generate_config(target, host, name, variables, record, arguments)
    click.echo(json.dumps(document, indent=2))
    click.echo(f"Merge this into {HOSTS[host].location_help}.", err=True)
    click.echo(f"Documentation: {HOSTS[host].docs_url}", err=True)


def _confirm_start() -> bool:
    try:
        return click.confirm("Start them?")
    except click.Abort:
        return False


COMMANDS = [start_chat, print_or_check_config]
