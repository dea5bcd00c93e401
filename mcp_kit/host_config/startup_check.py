"""Connecting to the servers in a config file."""

import os
import tempfile
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path

from mcp import StdioServerParameters

from mcp_kit.client.server_probing import probe_server
from mcp_kit.diagnostics.hint_rule import HintContext
from mcp_kit.errors import FileAccessError, FileFormatError, KitError
from mcp_kit.host_config.config_file import ConfigDiagnostic, ConfigFile
from mcp_kit.host_config.hosts import EDITOR_VARIABLES, Support
from mcp_kit.host_config.launch_settings import VARIABLE_REFERENCE, EntryResolver
from mcp_kit.host_config.static_checks import (
    check_entry,
    check_value_types,
    get_url_scheme,
    is_sse_entry,
)
from mcp_kit.wire.endpoints import HttpEndpoint
from mcp_kit.wire.tap import Tap, tap

MAX_LISTED_FILE_COUNT = 5


@dataclass(frozen=True)
class StartupResult:
    """The result of starting one server.

    Attributes:
        diagnostics: The errors and warnings.
        tool_count: The number of tools, or None if they were not listed.
    """

    diagnostics: list[ConfigDiagnostic]
    tool_count: int | None = None


def create_entry_tap(config: ConfigFile, name: str) -> Tap:
    """Create the transport with which the kit's own host connects to a server in a config file.

    The kit's host applies `cwd`, `envFile` and `~` for every file. It expands variables by the
    rules of the possible host for which the entry has the fewest errors.

    Args:
        config: The parsed file.
        name: A key of `config.servers`.

    Returns:
        A transport that is not yet connected.

    Raises:
        FileFormatError: The entry is malformed, or its `envFile` is not UTF-8.
        FileAccessError: The `envFile` is unreadable.
    """
    entry = config.servers[name]
    for violation in check_value_types(entry.settings):
        line_number = config.document.get_line_number((*entry.json_path, *violation.json_path))
        raise FileFormatError(f"{config.path}, {ConfigDiagnostic(line_number, violation.message)}")
    entry = replace(entry, project_directory=entry.project_directory or Path.cwd())
    error_counts = []
    for host in config.detection.hosts:
        diagnostics = check_entry(config, entry, host)
        error_counts.append(sum(diagnostic.is_error for diagnostic in diagnostics))
    host = replace(
        config.detection.hosts[error_counts.index(min(error_counts))],
        cwd=Support.YES,
        env_file=Support.YES,
        tilde=Support.YES,
        project_working_directory=Support.YES,
        is_environment_inherited=False,
        predefined_variables=EDITOR_VARIABLES,
    )
    return _create_tap(EntryResolver(entry, host), Path.cwd())


def get_skip_reason(resolver: EntryResolver) -> str | None:
    """Determine whether the kit can connect to an entry outside its host.

    Args:
        resolver: An entry that has no errors, and the rules of its host.

    Returns:
        A clause that follows "because", or None if the kit can connect.
    """
    settings = resolver.entry.settings
    for _, text in resolver.iterate_strings():
        for expression in VARIABLE_REFERENCE.findall(resolver.expand_variables(text)):
            if resolver.is_host_variable(expression) or resolver.match_env_reference(expression):
                return f"${{{expression}}} has no value here"
    if "command" in settings:
        return None
    scheme = get_url_scheme(resolver.expand_variables(settings["url"]))
    if scheme not in ("http", "https") or is_sse_entry(resolver):
        return "the kit connects only over stdio and Streamable HTTP"
    return None


def check_startup(
    resolver: EntryResolver, line_number: int, timeout_seconds: float
) -> StartupResult:
    """Start or connect to a server as its host would, and list its tools. No tool is called.

    A server whose working directory is not determined starts in an empty temporary directory.

    Args:
        resolver: An entry that has no errors, and the rules of its host.
        line_number: The line of the entry, for the diagnostics.
        timeout_seconds: The maximum time to wait for each response.

    Returns:
        The errors and warnings, and the number of tools.
    """
    with tempfile.TemporaryDirectory(prefix="mcp-kit-", ignore_cleanup_errors=True) as directory:
        result = _probe_startup(
            _create_tap(resolver, Path(directory)), line_number, timeout_seconds
        )
        created_names = sorted(path.name for path in Path(directory).iterdir())
    if created_names:
        message = (
            f"The server created {', '.join(created_names[:MAX_LISTED_FILE_COUNT])} in its working "
            "directory, which the host chooses and which can be read-only. Use an absolute path "
            "in the server, such as one based on `Path(__file__).parent`."
        )
        result.diagnostics.append(ConfigDiagnostic(line_number, message, is_error=False))
    return result


def _probe_startup(transport: Tap, line_number: int, timeout_seconds: float) -> StartupResult:
    try:
        error_messages = probe_server(transport, "auto", timeout_seconds).error_messages
    except KitError as error:
        error_messages = [str(error)]
    trace = transport.trace
    if error_messages and _has_authorization_challenge(transport):
        message = "The server requires authorization. Sign in from the host to complete the check."
        return StartupResult([ConfigDiagnostic(line_number, message, is_error=False)])
    if error_messages:
        return StartupResult([ConfigDiagnostic(line_number, error_messages[0])])
    diagnostics: dict[str, ConfigDiagnostic] = {}
    for finding in trace.lint():
        if finding.severity == "error":
            diagnostics.setdefault(finding.rule, ConfigDiagnostic(line_number, finding.explanation))
    tool_count = sum(len(message.result.get("tools", ())) for message in trace.messages)
    return StartupResult(list(diagnostics.values()), tool_count)


def _has_authorization_challenge(transport: Tap) -> bool:
    """Return whether a server whose entry has no headers sent an OAuth challenge."""
    if not isinstance(transport.endpoint, HttpEndpoint) or transport.endpoint.headers:
        return False
    for event in transport.trace.events:
        if event.http and event.http.status == HTTPStatus.UNAUTHORIZED:
            return "www-authenticate" in event.http.headers
    return False


def _create_tap(resolver: EntryResolver, default_directory: Path) -> Tap:
    settings = resolver.entry.settings
    host = resolver.host
    if "command" not in settings:
        url = resolver.expand_variables(settings["url"])
        headers = resolver.expand_object("headers")
        return tap(url, headers=headers, hint_context=HintContext.CONFIG_FILE)
    environment = dict(os.environ) if host.is_environment_inherited else {}
    if host.project_env_variable:
        project_directory = resolver.entry.project_directory or default_directory
        environment[host.project_env_variable] = str(project_directory)
    try:
        environment |= resolver.get_environment()
    except OSError as error:
        message = f'Cannot read the "envFile" {resolver.get_env_file()}: {error.strerror}.'
        raise FileAccessError(message) from None
    except ValueError:
        message = f'Cannot read the "envFile" {resolver.get_env_file()} as UTF-8.'
        raise FileFormatError(message) from None
    # A host runs the command as it is written. A list could be resolved as a project.
    command, *arguments = resolver.get_argv()
    return tap(
        StdioServerParameters(command=command, args=arguments),
        env=environment,
        cwd=resolver.get_working_directory() or default_directory,
        hint_context=HintContext.CONFIG_FILE,
    )
