"""Messages that state why a stdio server exited, timed out or wrote invalid output."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from mcp.client.stdio import DEFAULT_INHERITED_ENV_VARS

from mcp_kit.diagnostics.environment_hints import format_missing_variable_hint
from mcp_kit.diagnostics.error_hints import get_error_hint
from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.diagnostics.tracebacks import parse_traceback
from mcp_kit.protocol.events import parse_json
from mcp_kit.protocol.masking import Masker
from mcp_kit.text import truncate_text
from mcp_kit.tracing.trace import Trace

MAX_LOG_CHARACTERS = 200_000
"""The length of the suffix of stderr that is searched for a traceback."""
MAX_HINT_INPUT_CHARACTERS = 2_000
MAX_LOG_LINE_COUNT = 5
MAX_LOG_LINE_CHARACTERS = 200
MAX_MASKED_CHARACTERS = 10_000
MAX_QUOTED_CHARACTERS = 80
USE_STDERR_HINT = "Stdout is for MCP messages only. Write `print(..., file=sys.stderr)` instead."
INSTALL_DEPENDENCY_HINT = (
    "Check the spelling, and that the project lists the package as a dependency. Then run "
    "`uv sync` in the project, or `pip install -e .` in the project's own environment."
)

_MISSING_MODULE_PATTERN = re.compile(r"ModuleNotFoundError: No module named '(\w+)'")
_VARIABLE_ACCESS_PATTERN = re.compile(rb"""(?:environ\[|environ\.get\(|getenv\()\s*["'](\w+)["']""")
_HANDLER_CRASH_PATTERN = re.compile(r"^(.+) raised( an unexpected exception)?$", re.MULTILINE)
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")


class EndpointInfo(Protocol):
    """The properties of an endpoint that a timeout message depends on."""

    @property
    def name(self) -> str:
        """The server's display name."""

    @property
    def is_subprocess(self) -> bool:
        """Whether the client launched the server as a process."""


def describe_exit(
    server_name: str,
    trace: Trace,
    exit_status: int | None,
    context: HintContext,
    *,
    is_script: bool,
    shadowing_modules: Sequence[str],
    environment_directory: Path | None = None,
    is_project: bool = False,
) -> str:
    """Explain why a server's stdout closed.

    Args:
        server_name: The server's display name.
        trace: The events so far, including stderr.
        exit_status: The exit status, or None if the process is still running.
        context: Selects the syntax that hints use.
        is_script: Whether the server is a .py file that the current interpreter ran.
        shadowing_modules: The files in the script's directory that shadow another module.
        environment_directory: The environment to name if a module is missing.
        is_project: Whether the kit selected that environment for a project or a module.

    Returns:
        A masked report of several lines.
    """
    has_responded = _has_server_message(trace)
    phase = "while it was connected" if has_responded else "before it responded"
    lines = [f"{server_name} stopped {phase}."]
    # Mask before any line is truncated, because the masker cannot recognize part of a secret.
    log = Masker(trace.secrets).mask_text(_get_final_stderr(trace))
    if shadowing_modules:
        lines.append(
            f"  {shadowing_modules[0]} in its directory shadows the module of the same name. "
            "Rename it."
        )
    traceback = parse_traceback(log)
    missing_module = traceback and _MISSING_MODULE_PATTERN.fullmatch(traceback.exception_line)
    if traceback and missing_module and environment_directory:
        environment_hint = (
            f"  The environment {environment_directory} has no module {missing_module[1]}."
        )
        if is_project:
            environment_hint += f" {INSTALL_DEPENDENCY_HINT}"
        lines += [traceback.format_report(context, has_hint=not is_project), environment_hint]
    elif traceback:
        lines.append(traceback.format_report(context))
    elif exit_status == 0 and (is_script or is_project) and not has_responded and not log:
        lines.append("  It exited without serving. A server file must end with:")
        lines.append('    if __name__ == "__main__":\n        server.run()')
    else:
        lines += _describe_status_and_log(exit_status, log, context)
    return "\n".join(lines)


def describe_timeout(
    endpoint: EndpointInfo, trace: Trace, timeout_seconds: float | None = None
) -> str:
    """Explain that the most recent request has timed out.

    Args:
        endpoint: The server.
        trace: The events so far.
        timeout_seconds: The timeout that elapsed, if it is available.

    Returns:
        The method, the timeout and the likely causes.
    """
    requests = (message for message in reversed(trace.messages) if message.shape == "request")
    request = next(requests, None)
    method = request.method if request else "any request"
    time_limit = f"within {timeout_seconds:g} s" if timeout_seconds else "in time"
    summary = f"{endpoint.name} did not respond to {method} {time_limit}."
    if not endpoint.is_subprocess or _has_server_message(trace):
        return f"{summary} Look for an infinite loop, or a blocking call that never returns."
    return (
        f"{summary} The process is running, but has sent no message. Look for an infinite loop or "
        "a blocking call before it starts serving, or for a response that it does not flush."
    )


def describe_parse_error(server_name: str, line: str, masker: Masker) -> str:
    """Explain why the client cannot parse a line that was intended as a message.

    Args:
        server_name: The server's display name.
        line: The line, decoded with `surrogateescape`.
        masker: Masks the quoted part of the line.

    Returns:
        The cause, and the start of the line.
    """
    prefix, object_start, _ = line.partition('{"')
    if object_start and prefix.strip():
        return (
            f"{server_name} printed {_quote_output(prefix, masker)} with no newline, so the next "
            f"message is on the same line and no client can parse it.\n  {USE_STDERR_HINT}"
        )
    return (
        f"{server_name} sent a response that the client cannot parse: {_get_parse_reason(line)}.\n"
        f"  {_quote_output(line, masker)}"
    )


def describe_stray_output(server_name: str, line: str, masker: Masker) -> str:
    """Explain that a line on stdout is not a message.

    Args:
        server_name: The server's display name.
        line: The line.
        masker: Masks the quoted part of the line.

    Returns:
        The start of the line, and the fix.
    """
    return f"{server_name} printed {_quote_output(line, masker)} on stdout. {USE_STDERR_HINT}"


def describe_handler_crash(
    log: str, masker: Masker, context: HintContext = HintContext.SCRIPT
) -> str:
    """Report an exception that the SDK caught in a handler and omitted from its response.

    Args:
        log: The server's recent log output.
        masker: Masks the traceback.
        context: Selects the syntax that hints use.

    Returns:
        The handler and the exception, or "" if `log` has no such exception.
    """
    match = _HANDLER_CRASH_PATTERN.search(log)
    if not match:
        return ""
    traceback = parse_traceback(masker.mask_text(log[match.start() :]))
    if not traceback:
        return ""
    report = traceback.format_report(context)
    return f"{match[1]} crashed. The SDK hides the reason from the client:\n{report}"


def iterate_missing_variable_hints(
    script: Path | None, passed_names: Collection[str], context: HintContext
) -> Iterator[str]:
    """Find the variables of this process that a server appears to read but will not inherit.

    Args:
        script: The server's source file. Without one, each `MCP_*` variable is a candidate.
        passed_names: The names of the variables that the launch passes explicitly.
        context: Selects the syntax that hints use.

    Yields:
        One hint for each such variable.
    """
    if script:
        source = script.read_bytes() if script.is_file() else b""
        candidate_names = {name.decode() for name in _VARIABLE_ACCESS_PATTERN.findall(source)}
    else:
        candidate_names = {name for name in os.environ if re.match(r"MCP_(?!KIT_)", name)}
    for name in sorted(candidate_names - {*DEFAULT_INHERITED_ENV_VARS, *passed_names}):
        if name in os.environ:
            yield format_missing_variable_hint(name, context)


def _has_server_message(trace: Trace) -> bool:
    return any(message.sender == "server" for message in trace.messages)


def _get_final_stderr(trace: Trace) -> str:
    """Return stderr after the server's last message. Earlier tracebacks were not fatal."""
    last_message_index = 0
    for index, event in enumerate(trace.events):
        if event.kind == "message" and event.sender == "server":
            last_message_index = index
    return Trace(trace.events[last_message_index:]).stderr[-MAX_LOG_CHARACTERS:]


def _describe_status_and_log(exit_status: int | None, log: str, context: HintContext) -> list[str]:
    outcome = "closed its stdout" if exit_status is None else f"exited with status {exit_status}"
    log_lines = log.strip().splitlines()[-MAX_LOG_LINE_COUNT:]
    lines = [f"  It {outcome}. Its log ends:" if log_lines else f"  It {outcome}."]
    lines += [f"    {truncate_text(line, MAX_LOG_LINE_CHARACTERS)}" for line in log_lines]
    hint = get_error_hint(log[-MAX_HINT_INPUT_CHARACTERS:], context)
    if hint:
        lines.append(f"  {hint}")
    return lines


def _get_parse_reason(line: str) -> str:
    try:
        parse_json(line)
    except ValueError as error:
        if _SURROGATE_PATTERN.search(line):
            return "it is not valid UTF-8"
        # The parser has one exception type, so only its message identifies these two causes.
        if "recursion" in str(error):
            return "it is nested more than 200 levels deep"
        if "EOF" in str(error):
            return "it is truncated. A message must be complete, and on one line"
        return f"it is not valid JSON ({error})"
    return "it is JSON, but not a valid JSON-RPC message"


def _quote_output(text: str, masker: Masker) -> str:
    masked_text = masker.mask_text(text[:MAX_MASKED_CHARACTERS])
    return f'"{truncate_text(masked_text, MAX_QUOTED_CHARACTERS)}"'
