"""`mcp-kit chat`: the host in a terminal."""

import contextlib
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mcp_kit.errors import KitError, ServerError
from mcp_kit.host.host import Host, is_terminal_interactive, prompt_for_approval
from mcp_kit.host.models.local.local_model import LocalModel
from mcp_kit.host.models.model import Model
from mcp_kit.host.models.openai_model import OpenAIModel
from mcp_kit.host.turn import ToolCall
from mcp_kit.host_config.config_file import read_config
from mcp_kit.host_config.startup_check import create_entry_tap
from mcp_kit.process.python_targets import is_data_file
from mcp_kit.text import escape_control_characters, escape_surrogates
from mcp_kit.wire.tap import Tap, tap

EXIT_COMMANDS = ("quit", "exit")


def run_chat(
    paths: Sequence[Path],
    model_settings: tuple[str | None, str | None] | None,
    allowed_patterns: Sequence[tuple[str, str]],
    audit_file: Path | None,
    use_local_model: bool = False,
) -> None:
    """Read questions from stdin and print each turn's transcript, until the user quits.

    Args:
        paths: Server files, modules, project directories and host config files.
        model_settings: The `name` and `base_url` of an `OpenAIModel`, or None for the scripted
            model.
        allowed_patterns: The server and tool glob patterns of calls that need no prompt.
        audit_file: A file to append the audit log to.
        use_local_model: Whether to use `LocalModel`, instead of `model_settings`.

    Raises:
        ServerError: No server started.
        ModelError: The model's settings are invalid.
    """
    printed_count = 0

    def print_new_entries() -> None:
        nonlocal printed_count
        entries = host.turn.get_transcript() if host.turn else []
        for _, text in entries[printed_count:]:
            print(escape_control_characters(escape_surrogates(text)))
        printed_count = len(entries)

    def approve_call(call: ToolCall) -> bool:
        assert host.turn
        print_new_entries()
        for server_pattern, tool_pattern in allowed_patterns:
            if fnmatchcase(call.server, server_pattern) and fnmatchcase(call.name, tool_pattern):
                return True
        return prompt_for_approval(call, host.turn)

    servers: dict[str, Tap] = {}
    for name, transport in _create_transports(paths):
        unique_name = name
        suffix = len(servers)
        while unique_name in servers:
            suffix += 1
            unique_name = f"{name}{suffix}"
        servers[unique_name] = transport
    model: Model | None = None
    if use_local_model:
        model = LocalModel()
    elif model_settings:
        model = OpenAIModel(*model_settings)
    with (
        contextlib.suppress(KeyboardInterrupt, EOFError),
        Host(
            servers,
            model,
            approve_call,
            audit_file=audit_file,
            use_elicitation=is_terminal_interactive(),
        ) as host,
    ):
        if not host.connections:
            raise ServerError("No server started.")
        print(
            f"Servers: {', '.join(host.connections)}. Model: {host.model.label}. Type quit to end."
        )
        while True:
            question = input("You: ").strip()
            if question.lower() in EXIT_COMMANDS:
                break
            if not question:
                continue
            printed_count = 1  # The first entry is the question, which the terminal has echoed.
            with contextlib.suppress(KitError):  # The transcript contains the error.
                host.ask(question)
            print_new_entries()
            if host.turn and host.turn.usage:
                print(f"({host.turn.describe_usage()})")
    print()


def _create_transports(paths: Sequence[Path]) -> Iterator[tuple[str, Tap]]:
    """Yield the name and the transport of each server that `paths` define."""
    for path in paths:
        if not is_data_file(path):
            transport = tap(path)
            yield transport.endpoint.name.removesuffix(".py"), transport
            continue
        config = read_config(path)
        for name in config.servers:
            yield name, create_entry_tap(config, name)
