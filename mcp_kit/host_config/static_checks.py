"""Static checks of a config file: its syntax, its keys and the variables in its entries."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_kit.host_config.config_file import ConfigDiagnostic, ConfigFile, ServerEntry
from mcp_kit.host_config.detection import Evidence
from mcp_kit.host_config.hosts import EDITOR_VARIABLES, HOSTS, HostRules, JsonPath
from mcp_kit.host_config.launch_settings import VARIABLE_REFERENCE, EntryResolver
from mcp_kit.host_config.path_checks import (
    BACKSLASH_MESSAGE,
    SHELLS,
    EntryViolation,
    check_launch_settings,
    check_support,
    get_program_name,
)
from mcp_kit.protocol.events import coerce_to_dict, coerce_to_dict_list

ENTRY_KEYS = ("type", "command", "args", "env", "envFile", "cwd", "url", "headers")


def check_file(config: ConfigFile, host: HostRules) -> Iterator[ConfigDiagnostic]:
    """Check everything outside the server entries.

    Args:
        config: The parsed file.
        host: The rules to apply.

    Yields:
        Each error and warning.
    """
    yield from _check_syntax(config, host)
    document = config.document
    if config.detection.evidence is Evidence.PATH and not host.find_location(config.path):
        message = f"The host does not read this path. Use {host.location_help}."
        yield ConfigDiagnostic(1, message, is_error=False)
    other_keys = {other_host.servers_key for other_host in HOSTS.values()} - {host.servers_key}
    for key, value in document.content.items():
        line_number = document.get_line_number((key,))
        if key in other_keys and value:
            message = f'The host ignores "{key}". Put these entries under "{host.servers_key}".'
            yield ConfigDiagnostic(line_number, message)
        elif key != host.servers_key and coerce_to_dict(value).keys() & {"command", "url"}:
            message = f'"{key}" is outside "{host.servers_key}", so the host ignores it. Move it.'
            yield ConfigDiagnostic(line_number, message)


def check_entry(config: ConfigFile, entry: ServerEntry, host: HostRules) -> list[ConfigDiagnostic]:
    """Check one server entry, without starting the server.

    Args:
        config: The parsed file.
        entry: One of `config.entries`.
        host: The rules to apply.

    Returns:
        Each error and warning.
    """
    resolver = EntryResolver(entry, host)
    violations = list(check_value_types(entry.settings))
    if not violations:
        violations.extend(_check_transport(resolver))
        violations.extend(_check_variables(resolver, config))
        if "command" in entry.settings:
            violations.extend(check_launch_settings(resolver))
    violations.extend(_check_keys(entry, host))
    diagnostics = []
    for violation in violations:
        line_number = config.document.get_line_number((*entry.json_path, *violation.json_path))
        diagnostics.append(ConfigDiagnostic(line_number, violation.message, violation.is_error))
    return diagnostics


def check_value_types(settings: dict[str, Any]) -> Iterator[EntryViolation]:
    """Check that an entry is well-formed, which every other entry check assumes.

    Args:
        settings: The entry's object.

    Yields:
        An error for each missing value, and for each value of an invalid JSON type.
    """
    if not settings.get("command", settings.get("url")):
        yield EntryViolation((), 'The entry needs a "command" or a "url", as a string.')
    for key in ("type", "command", "url", "cwd", "envFile"):
        if not isinstance(settings.get(key, ""), str):
            yield EntryViolation((key,), f'"{key}" must be a string.')
    arguments = settings.get("args", [])
    if not isinstance(arguments, list) or not all(
        isinstance(argument, str) for argument in arguments
    ):
        yield EntryViolation(("args",), '"args" must be a list of strings, one for each argument.')
    for key in ("env", "headers"):
        if not isinstance(settings.get(key, {}), dict):
            yield EntryViolation((key,), f'"{key}" must be an object, such as {{"NAME": "value"}}.')


def is_sse_entry(resolver: EntryResolver) -> bool:
    """Detect the deprecated HTTP+SSE transport.

    Args:
        resolver: A `url` entry and the rules of its host.

    Returns:
        Whether the host connects to the entry with HTTP+SSE.
    """
    settings = resolver.entry.settings
    if settings.get("type") == "sse":
        return True
    url_path = resolver.expand_variables(settings["url"]).partition("?")[0]
    return not resolver.host.remote_types and url_path.rstrip("/").endswith("/sse")


def get_url_scheme(url: str) -> str:
    """Extract the scheme of a URL.

    Args:
        url: Any text, including a malformed URL.

    Returns:
        The lowercase scheme, or "" if there is none.
    """
    scheme, separator, _ = url.partition("://")
    return scheme.lower() if separator else ""


def _check_syntax(config: ConfigFile, host: HostRules) -> Iterator[ConfigDiagnostic]:
    document = config.document
    extensions = [
        (
            [1] if document.has_byte_order_mark else [],
            host.byte_order_mark,
            "a byte order mark (BOM)",
            "Save the file as UTF-8 without BOM.",
        ),
        (document.comment_lines, host.jsonc, "comments in JSON", "Delete this comment."),
        (document.trailing_comma_lines, host.jsonc, "trailing commas", "Delete this comma."),
    ]
    for line_numbers, support, feature, fix in extensions:
        for line_number in line_numbers:
            for violation in check_support(support, (), feature, fix):
                yield ConfigDiagnostic(line_number, violation.message, violation.is_error)
    for line_number in document.invalid_escape_lines:
        yield ConfigDiagnostic(line_number, BACKSLASH_MESSAGE)
    for json_path in document.duplicate_keys:
        message = f'"{json_path[-1]}" appears twice, and only the last value applies. Merge them.'
        yield ConfigDiagnostic(document.get_line_number(json_path), message)


def _check_keys(entry: ServerEntry, host: HostRules) -> Iterator[EntryViolation]:
    settings = entry.settings
    if entry.name in host.reserved_names:
        yield EntryViolation((), f'The host reserves the name "{entry.name}". Rename the server.')
    for key in settings:
        for expected_key in difflib.get_close_matches(key.lower(), ENTRY_KEYS, n=1, cutoff=0.8):
            if key not in ENTRY_KEYS and expected_key not in settings:
                message = f'The host ignores "{key}". Did you mean "{expected_key}"?'
                yield EntryViolation((key,), message, is_error=False)
    if "cwd" in settings:
        fix = 'Delete "cwd", and use absolute paths.'
        for violation in check_support(host.cwd, ("cwd",), '"cwd"', fix):
            # The host ignores the key and still starts the server.
            yield violation._replace(is_error=False)
    if "envFile" in settings:
        fix = 'Put the variables in the "env" object.'
        yield from check_support(host.env_file, ("envFile",), '"envFile"', fix)
    for name, value in coerce_to_dict(settings.get("env")).items():
        fix = f"Write the value of {name} as a string, in double quotes."
        if isinstance(value, bool | list | dict):
            yield EntryViolation(("env", name), fix)
        elif not isinstance(value, str):
            feature = 'numbers or null in "env"'
            yield from check_support(host.non_string_env, ("env", name), feature, fix)


def _check_transport(resolver: EntryResolver) -> Iterator[EntryViolation]:
    settings = resolver.entry.settings
    host = resolver.host
    transport_type = settings.get("type")
    if "command" in settings:
        if host.remote_types and transport_type not in (None, "stdio"):
            yield EntryViolation(("type",), 'An entry with a "command" needs "type": "stdio".')
        return
    if not host.url_schemes:
        message = f'The host skips an entry that has a "url" and no "command". {host.remote_help}'
        yield EntryViolation(("url",), message.strip())
        return
    if host.remote_types and transport_type not in host.remote_types:
        message = (
            f'The host skips a "url" entry unless its "type" is one of '
            f'{", ".join(host.remote_types)}. Write "type": "{host.remote_types[0]}".'
        )
        yield EntryViolation(("type",) if transport_type else ("url",), message)
    url = resolver.expand_variables(settings["url"])
    if not VARIABLE_REFERENCE.match(url) and get_url_scheme(url) not in host.url_schemes:
        yield EntryViolation(("url",), '"url" must start with http:// or https://.')
    if is_sse_entry(resolver):
        message = "The HTTP+SSE transport is deprecated. Use the server's Streamable HTTP endpoint."
        yield EntryViolation(("url",), message, is_error=False)


def _check_variables(resolver: EntryResolver, config: ConfigFile) -> Iterator[EntryViolation]:
    settings = resolver.entry.settings
    host = resolver.host
    is_shell = get_program_name(settings.get("command", "")) in SHELLS
    for json_path, text in resolver.iterate_strings():
        for expression in VARIABLE_REFERENCE.findall(text):
            if resolver.resolve_variable(expression) is not None:
                continue
            # The default value is omitted because it can be a secret.
            reference = "${" + re.sub(r":-.*", ":-...", expression, flags=re.DOTALL) + "}"
            if resolver.is_host_variable(expression):
                yield from _check_input(expression, json_path, config, host)
            elif json_path[0] == "args" and (is_shell or expression in settings.get("env", {})):
                continue  # The program expands the reference from its own environment.
            elif expression == host.project_env_variable:
                message = (
                    f"The host sets {expression} only for the server. Write ${{{expression}:-.}}."
                )
                yield EntryViolation(json_path, message)
            elif resolver.match_env_reference(expression) and expression not in EDITOR_VARIABLES:
                message = f"{reference} is not set here. Set it in the environment of the host."
                yield EntryViolation(json_path, message, is_error=False)
            else:
                fix = _suggest_replacement(expression, host)
                yield EntryViolation(json_path, f"The host does not expand {reference}. {fix}")


def _check_input(
    expression: str, json_path: JsonPath, config: ConfigFile, host: HostRules
) -> Iterator[EntryViolation]:
    """Check that the file declares the input, if `expression` refers to one."""
    variable_type, _, input_id = expression.partition(":")
    if variable_type != "input" or host.inputs_key is None:
        return
    declarations = coerce_to_dict_list(config.document.content.get(host.inputs_key))
    if not any(declaration.get("id") == input_id for declaration in declarations):
        declaration = json.dumps({"type": "promptString", "id": input_id, "password": True})
        message = f'The input is not declared. Add {declaration} to the "{host.inputs_key}" list.'
        yield EntryViolation(json_path, message, is_error=False)


def _suggest_replacement(expression: str, host: HostRules) -> str:
    match = re.fullmatch(r"(?:env:)?(?P<name>\w+)(?::-.*)?", expression)
    if match is None or host.env_prefix is None or expression in EDITOR_VARIABLES:
        return "Write the value itself."
    return f"Write ${{{host.env_prefix}{match['name']}}}."
