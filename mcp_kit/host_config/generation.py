"""Generating the entry that makes a host launch a Python server. No host's file is modified."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcp_kit.errors import InvalidArgumentError, NotFoundError
from mcp_kit.host_config.config_file import parse_config
from mcp_kit.host_config.hosts import DEFAULT_HOST, HOSTS
from mcp_kit.host_config.static_checks import check_entry
from mcp_kit.process.python_targets import resolve_python_target
from mcp_kit.protocol.masking import Masker


def generate_config(
    file: Path | str,
    host: str = DEFAULT_HOST,
    name: str | None = None,
    env: Mapping[str, str] | None = None,
    recording_path: Path | None = None,
    arguments: Sequence[str] = (),
) -> dict[str, Any]:
    """Generate a config document that passes `mcp-kit config --check` for `host`.

    Every path is absolute, so the entry works with any working directory and any PATH. For a
    module or a project, a note on stderr names the interpreter.

    Args:
        file: The server's .py file, module or project directory.
        host: A key of `HOSTS`.
        name: The name of the entry. The default is that of the file, package or console script.
        env: Environment variables for the server.
        recording_path: A trace file in which to record the conversation.
        arguments: The server's command-line arguments.

    Returns:
        The document, with one server entry.

    Raises:
        InvalidArgumentError: `file` is not a Python server, or the host would reject the entry.
        NotFoundError: `file` does not exist.
    """
    path = Path(file).expanduser()
    if path.suffix == ".py" and not path.is_file():
        raise NotFoundError(f"The server file {file} does not exist.")
    rules = HOSTS[host]
    target = resolve_python_target(path.resolve() if path.suffix == ".py" else file)
    target.print_interpreter()
    name = name or (target.name if target.environment else path.stem)
    argv = [*target.argv, *arguments]
    env = target.extend_variables(env or {})
    if recording_path:
        record_command = [sys.executable, "-P", "-m", "mcp_kit", "record"]
        argv = [*record_command, "--out", str(recording_path.resolve()), "--", *argv]
    settings: dict[str, Any] = {"type": "stdio"} if rules.has_stdio_type else {}
    settings |= {"command": argv[0], "args": argv[1:]}
    if env:
        settings["env"] = dict(env)
    document = {rules.servers_key: {name: settings}}

    config = parse_config(json.dumps(document), path.absolute().parent / "config.json", host)
    for diagnostic in check_entry(config, config.entries[0], rules):
        if diagnostic.is_error:
            reason = Masker().mask_text(diagnostic.message)
            raise InvalidArgumentError(f"The entry would not work in {rules.title}. {reason}")
    return document
