"""The report of `mcp-kit config --check`. Every line of it passes through one `Masker`."""

import contextlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from mcp_kit.host_config.config_file import ConfigDiagnostic, ConfigFile
from mcp_kit.host_config.detection import Evidence
from mcp_kit.host_config.hosts import JsonPath
from mcp_kit.host_config.launch_settings import VARIABLE_REFERENCE, EntryResolver
from mcp_kit.host_config.startup_check import check_startup, get_skip_reason
from mcp_kit.host_config.static_checks import check_entry, check_file, check_value_types
from mcp_kit.protocol.masking import Masker, find_named_secrets
from mcp_kit.text import escape_control_characters, format_count

STARTUP_TIMEOUT_SECONDS = 60


def check_config(
    config: ConfigFile, write_line: Callable[[str], None], confirm_start: Callable[[], bool]
) -> bool:
    """Check a config file, and then start its valid servers if the user agrees.

    Args:
        config: The parsed file.
        write_line: Receives each line of the report, with secrets masked.
        confirm_start: Called after the commands are listed. Returns whether to run them.

    Returns:
        Whether the file has no errors for any of its possible hosts.
    """
    masker = _create_masker(config)

    def write_masked_line(line: str) -> None:
        write_line(escape_control_characters(masker.mask_text(line)))

    for line in _describe_detection(config):
        write_masked_line(line)
    diagnostics, valid_entries = _run_static_checks(config)
    for diagnostic in diagnostics:
        write_masked_line(str(diagnostic))
    if not diagnostics:
        write_masked_line("The static checks found no errors or warnings.")

    startable_entries = []
    for resolver in valid_entries:
        skip_reason = get_skip_reason(resolver)
        if skip_reason:
            write_masked_line(f"{resolver.entry.label} cannot be started, because {skip_reason}.")
        else:
            startable_entries.append(resolver)
    if startable_entries:
        write_line("")
        write_line("The startup check would run these with your permissions, or connect to them:")
        for resolver in startable_entries:
            settings_json = _format_settings(resolver, masker)
            label = escape_control_characters(masker.mask_text(resolver.entry.label))
            write_line(f"  {label}: {settings_json}")
        if not confirm_start():
            write_line("Nothing was started.")
            startable_entries = []

    for resolver in startable_entries:
        if len(config.detection.hosts) > 1:
            write_masked_line(
                f"Starting {resolver.entry.label} by the rules of {resolver.host.title}."
            )
        line_number = config.document.get_line_number(resolver.entry.json_path)
        result = check_startup(resolver, line_number, STARTUP_TIMEOUT_SECONDS)
        diagnostics.extend(result.diagnostics)
        for diagnostic in result.diagnostics:
            write_masked_line(str(diagnostic))
        if result.tool_count is not None:
            tool_count_text = format_count(result.tool_count, "tool")
            write_masked_line(f"{resolver.entry.label} starts, and offers {tool_count_text}.")
    error_count = sum(diagnostic.is_error for diagnostic in diagnostics)
    if error_count:
        write_line(f"The check failed with {format_count(error_count, 'error')}.")
    return error_count == 0


def _format_settings(resolver: EntryResolver, masker: Masker) -> str:
    """Return an entry as masked JSON, with each default value either applied or omitted."""

    def apply_default(reference: re.Match[str]) -> str:
        match = resolver.match_env_reference(reference["expression"])
        if match is None or match["default"] is None:
            return reference[0]
        if match["name"] in os.environ:
            return reference[0].partition(":-")[0] + "}"
        return match["default"]

    settings = json.loads(
        VARIABLE_REFERENCE.sub(apply_default, json.dumps(resolver.entry.settings))
    )
    settings = masker.mask_value(settings)
    for index, argument in enumerate(settings.get("args", [])):
        # One argument can be a whole command line, as after `sh -c`.
        settings["args"][index] = " ".join(masker.mask_value(argument.split(" ")))
    # ASCII escapes expose characters that would hide or reorder a part of the command.
    return json.dumps(settings)


def _create_masker(config: ConfigFile) -> Masker:
    """Return a masker for the secrets in the entries and in their variables."""
    secrets = find_named_secrets(os.environ, ())
    for entry in config.entries:
        if any(check_value_types(entry.settings)):
            continue
        for host in config.detection.hosts:
            resolver = EntryResolver(entry, host)
            argv = resolver.get_argv() if "command" in entry.settings else []
            secrets += find_named_secrets(resolver.expand_object("headers"), argv)
            with contextlib.suppress(OSError, ValueError):  # `check_entry` reports the envFile.
                secrets += find_named_secrets(resolver.get_environment(), ())
    masker = Masker(secret for secret in secrets if not VARIABLE_REFERENCE.search(secret))
    for entry in config.entries:
        masker.mask_value(entry.settings)  # The masker retains each secret that it finds.
    return masker


def _describe_detection(config: ConfigFile) -> Iterator[str]:
    detection = config.detection
    if len(detection.hosts) > 1:
        titles = ", ".join(host.title for host in detection.hosts)
        yield f"The host is ambiguous, so the rules of each possible host apply: {titles}."
        yield "Select one with --host."
        return
    host = detection.hosts[0]
    yield f"Applying the rules of {host.title}, chosen {detection.evidence.value}."
    if detection.evidence is not Evidence.PATH and not host.find_location(config.path):
        yield f"{host.title} does not read this path. Merge the entries into {host.location_help}."


def _run_static_checks(config: ConfigFile) -> tuple[list[ConfigDiagnostic], list[EntryResolver]]:
    """Return the diagnostics in line order, and each entry with the first host that accepts it."""
    hosts = config.detection.hosts
    host_titles: dict[ConfigDiagnostic, dict[str, None]] = defaultdict(dict)
    valid_entries: dict[JsonPath, EntryResolver] = {}
    for host in hosts:
        host_diagnostics = list(check_file(config, host))
        for entry in config.entries:
            entry_diagnostics = check_entry(config, entry, host)
            host_diagnostics.extend(entry_diagnostics)
            if not any(diagnostic.is_error for diagnostic in entry_diagnostics):
                valid_entries.setdefault(entry.json_path, EntryResolver(entry, host))
        for diagnostic in host_diagnostics:
            host_titles[diagnostic][host.title] = None

    diagnostics = []
    for diagnostic, titles in host_titles.items():
        suffix = f" ({', '.join(titles)})" if len(titles) < len(hosts) else ""
        diagnostics.append(replace(diagnostic, message=diagnostic.message + suffix))
    diagnostics.sort(key=lambda diagnostic: diagnostic.line_number)
    return diagnostics, list(valid_entries.values())
