"""Commands that inspect any server: lint, record and view."""

import json
import os
import signal
import sys
from dataclasses import asdict
from pathlib import Path

import click

from mcp_kit.text import escape_control_characters

FILE_TYPE = click.Path(dir_okay=False, path_type=Path)
MODE_TYPE = click.Choice(["auto", "legacy", "2026-07-28"])


def parse_key_value_pairs(
    values: tuple[str, ...], separator: str, example: str
) -> list[tuple[str, str]]:
    """Split the values of a repeatable option.

    Args:
        values: The values, such as `NAME=VALUE`.
        separator: The text between a key and its value.
        example: A valid value, for the error message.

    Returns:
        Each key and value, without surrounding whitespace.

    Raises:
        click.UsageError: If a value does not contain `separator`.
    """
    pairs = []
    for text in values:
        name, matched_separator, value = text.partition(separator)
        if not matched_separator:
            # The text is not quoted, because it can be a credential.
            raise click.UsageError(
                f"An option's value has no {separator!r}. Write it as {example}."
            )
        pairs.append((name.strip(), value.strip()))
    return pairs


class SeparatorAwareCommand(click.Command):
    """Records the `--` separator, which click removes and which marks the target as a command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_separator"] = "--" in args
        return super().parse_args(ctx, args)


@click.command("lint", cls=SeparatorAwareCommand)
@click.argument("target", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option("--mode", type=MODE_TYPE, default="auto", help="The protocol era to use.")
@click.option(
    "--call", multiple=True, metavar="TOOL=JSON", help="Also call a tool. None is called otherwise."
)
@click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="An environment variable for the server."
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="A header for a URL.")
@click.option("--timeout", default=30.0, show_default=True, help="Seconds to wait for each reply.")
@click.option("--save", type=FILE_TYPE, help="Also save the trace.")
@click.pass_context
def lint_target(
    context: click.Context,
    target: tuple[str, ...],
    as_json: bool,
    mode: str,
    call: tuple[str, ...],
    env: tuple[str, ...],
    header: tuple[str, ...],
    timeout: float,
    save: Path | None,
) -> None:
    """Check a trace, a server or `-- COMMAND` against the spec. Exits 1 on errors.

    A server is a .py file, a module, a project directory or a URL. It also receives invalid
    requests that have no side effects, such as an unknown method.
    """
    from mcp_kit.imports import skip_format_checkers
    from mcp_kit.process.launching import server_process_pool

    if target[0].endswith(".py"):
        server_process_pool.prestart_process()
    skip_format_checkers()

    from mcp_kit.client.probe_transport import ProbingTap
    from mcp_kit.client.server_probing import ProbeResult, probe_server
    from mcp_kit.diagnostics.hint_rule import HintContext
    from mcp_kit.process.python_targets import is_data_file
    from mcp_kit.protocol.json_input import parse_json_object
    from mcp_kit.tracing.trace import Trace
    from mcp_kit.wire.endpoints import resolve_endpoint

    is_command = context.meta["has_separator"] or len(target) > 1
    is_url = target[0].lower().startswith(("http://", "https://"))
    if is_command or is_url or not is_data_file(target[0]):
        calls = [
            (name, parse_json_object(text, "arguments"))
            for name, text in parse_key_value_pairs(call, "=", """add='{"a": 1}'""")
        ]
        endpoint = resolve_endpoint(
            list(target) if is_command else target[0],
            env=dict(parse_key_value_pairs(env, "=", "NAME=VALUE")),
            headers=dict(parse_key_value_pairs(header, ":", "'Name: value'")),
        )
        transport = ProbingTap(endpoint)
        transport.hint_context = HintContext.COMMAND_LINE
        probe_result = probe_server(transport, mode, timeout, calls)
    else:
        probe_result = ProbeResult(Trace.load(target[0]), [])
    findings = probe_result.collect_findings()
    if save:
        probe_result.trace.save(save)
    if as_json:
        finding_fields = [
            asdict(finding) | {"explanation": finding.explanation} for finding in findings
        ]
        click.echo(
            json.dumps(
                {"version": 1, "findings": finding_fields, "problems": probe_result.error_messages},
                indent=2,
            )
        )
    else:
        click.echo(
            escape_control_characters(
                f"{findings!r} in {len(probe_result.trace.messages):,} messages"
            )
        )
        for error_message in probe_result.error_messages:
            click.echo(f"\nLinting stopped early. {escape_control_characters(error_message)}")
    sys.exit(bool(findings.errors or probe_result.error_messages))


@click.command("record", context_settings={"allow_interspersed_args": False})
@click.option(
    "--out",
    "output_path",
    type=FILE_TYPE,
    required=True,
    help="The trace file. If it exists, a number is added to the name.",
)
@click.argument("command", nargs=-1, required=True)
def record_trace(output_path: Path, command: tuple[str, ...]) -> None:
    """Run a stdio server for a real host, and record the messages between them.

    COMMAND starts with a program, a .py file, a module or a project directory.
    """
    from mcp_kit.wire.recording_proxy import run_recording_proxy

    exit_status = run_recording_proxy(command, output_path.expanduser())
    if exit_status < 0:  # A signal ended the server, so send it to this process too.
        if -exit_status != getattr(signal, "SIGKILL", None):
            signal.signal(-exit_status, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_status)
    sys.exit(exit_status)


@click.command("view")
@click.argument("file", type=FILE_TYPE)
@click.option(
    "--out",
    "output_path",
    type=FILE_TYPE,
    help="The page to write. By default, FILE with .html added.",
)
def write_trace_page(file: Path, output_path: Path | None) -> None:
    """Convert a trace, or an Inspector export, to a self-contained page with a stepper."""
    from markupsafe import Markup

    from mcp_kit.files import write_file_atomically
    from mcp_kit.tracing.trace import Trace
    from mcp_kit.views.html import render_template

    trace = Trace.load(file)
    output_path = output_path or file.with_name(f"{file.name}.html")
    if output_path.exists() and output_path.samefile(file):
        raise click.UsageError("The page would replace the trace. Choose another --out.")
    findings = Markup(trace.lint()._repr_html_())
    write_file_atomically(
        output_path,
        render_template("page.html", title=file.name, parts=[trace.show().html, findings]),
    )
    click.echo(output_path)


COMMANDS = [lint_target, record_trace, write_trace_page]
