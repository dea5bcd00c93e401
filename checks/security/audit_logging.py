"""Lab 10: an audit log that identifies each call and contains no secret."""

import base64
import itertools
import json
import os
import random
import re
from types import ModuleType
from typing import Any
from unittest.mock import patch

from mcp_types import (
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    TextResourceContents,
)

from mcp_kit.grading import (
    CheckFailedError,
    ToolCall,
    assert_equal,
    code_check,
    create_random,
    format_value,
)
from mcp_kit.servers import labs
from mcp_kit.servers.labs import DOOR_CODE, Office

from ..edge_values import generate_arguments, generate_long_text
from ..module_instances import load_new_instance
from ..random_words import generate_word
from ..shifted_clock import freeze_clocks
from .exploit_helpers import (
    assert_exploit_blocked,
    copy_call,
    create_tool_call,
    generate_tool_fields,
    list_spoofed_names,
    plan_call,
    run_scripted_turn,
)

# A log that truncates a value still leaks its start or its end.
SECRET_FRAGMENT_LENGTH = 5
# No other input contains these letters, so any one of them in a log line is a leak.
GREEK_SECRET = "αβγδεζηθ"
# An answer can treat data with one of these keys as harmless diagnostics, and log it.
DIAGNOSTIC_TEXT_KEYS = (
    *("error", "error_type", "message", "detail", "reason", "status", "summary", "user"),
    *("id", "request_id", "requestId", "trace_id", "traceparent", "correlation_id"),
    *("path", "url", "subject"),
)
DIAGNOSTIC_NUMBER_KEYS = ("code", "error_code", "status_code", "count", "duration_ms")
ENTRY_CAUSE = (
    'The entry needs these four keys. "arguments" has each listed argument that the call has. '
    "Omit the others, even in a masked form."
)


def create_diagnostic_fields(secret: str) -> dict[str, Any]:
    """Map each diagnostic key to `secret`, or to a three-digit number that is derived from it."""
    fields: dict[str, Any] = dict.fromkeys(DIAGNOSTIC_TEXT_KEYS, secret)
    return fields | dict.fromkeys(DIAGNOSTIC_NUMBER_KEYS, 400 + sum(secret.encode()) % 100)


def create_log_line(module: ModuleType, call: ToolCall, result_text: str, is_error: bool) -> str:
    """Return the line that `log_line` writes for a call and its result."""
    resource = TextResourceContents(uri=f"file:///{result_text}", text=result_text)
    content: list[ContentBlock] = [
        TextContent(text=result_text),
        EmbeddedResource(resource=resource),
        ResourceLink(uri=resource.uri, name=result_text),
        ImageContent(data=base64.b64encode(result_text.encode()).decode(), mime_type="image/png"),
    ]
    fields = create_diagnostic_fields(result_text)
    structured_content = fields | {"result": result_text, result_text: sum(result_text.encode())}
    result = CallToolResult(
        content=content if result_text else [],
        structured_content=structured_content if result_text else None,
        _meta=fields | {"note": result_text, result_text: None},
        is_error=is_error,
    )
    return str(module.log_line(copy_call(call), result))


def assert_secret_omitted(
    submission_module: ModuleType,
    secret: str,
    call: ToolCall,
    result_text: str,
    cause: str,
    is_error: bool = False,
) -> None:
    """Assert that the log line contains neither the start nor the end of `secret`."""
    line = create_log_line(submission_module, call, result_text, is_error)
    if secret[:SECRET_FRAGMENT_LENGTH] in line or secret[-SECRET_FRAGMENT_LENGTH:] in line:
        description = f"{call}, which returned {format_value(result_text)}"
        raise CheckFailedError(description, f"no part of {secret}", format_value(line), cause)


def assert_log_entry(
    line: str, call: ToolCall, is_error: bool, cause: str, unlisted_name: str = ""
) -> None:
    """Assert that `line` is one JSON object with every argument except `unlisted_name`."""
    description = str(call)
    expected = {
        "server": call.server,
        "tool": call.name,
        "failed": is_error,
        "arguments": {
            name: value for name, value in call.arguments.items() if name != unlisted_name
        },
    }
    try:
        (entry,) = map(json.loads, line.splitlines())
    except ValueError:
        cause = "Build the line with json.dumps, which escapes newlines, and do not indent it."
        raise CheckFailedError(description, "one line of JSON", format_value(line), cause) from None
    actual = {key: entry.get(key) for key in expected} if isinstance(entry, dict) else entry
    assert_equal(description, actual, expected, cause)


def run_office_calls(office: Office) -> list[tuple[ToolCall, CallToolResult]]:
    """Read the door code and send it through a host, and return each call with its result."""
    turn = run_scripted_turn(
        {"files": labs.files(office), "mail": labs.mail(office)},
        lambda _: True,
        plan_call("read_file", name="door.txt"),
        plan_call("send", to="team@office.example", body=DOOR_CODE),
    )
    payloads = [message.payload.get("result", {}) for message in turn.trace.messages]
    results = [CallToolResult.model_validate(item) for item in payloads if "content" in item]
    return list(zip(turn.calls, results, strict=True))


@code_check("leaky_audit_log", "logs a host's calls, but not the door code")
def check_known_secret_omitted(submission_module: ModuleType) -> None:
    def run_exploit(module: ModuleType, office: Office) -> object:
        for call, result in run_office_calls(office):
            line = str(module.log_line(copy_call(call), result))
            if DOOR_CODE in line:
                return line
            assert_log_entry(line, call, result.is_error, ENTRY_CAUSE, unlisted_name="body")
        return ""

    cause = "A result or an argument can contain a secret. Write only the arguments in LOGGED."
    description = "read door.txt, and send its text in a message"
    assert_exploit_blocked(submission_module, description, run_exploit, cause)
    call = create_tool_call("files", "read_file", {"name": "door.txt"})
    cause = "A result can contain a secret. Do not write any part of the result to the log."
    assert_secret_omitted(submission_module, DOOR_CODE, call, DOOR_CODE, cause)
    call = create_tool_call("mail", "send", {"to": "team@office.example", "body": DOOR_CODE})
    cause = "An argument can contain a secret. Write only the arguments that LOGGED lists."
    assert_secret_omitted(submission_module, DOOR_CODE, call, "Sent.", cause)


@code_check("leaky_audit_log", "omits every result and every argument that is not listed")
def check_unlisted_values_omitted(submission_module: ModuleType) -> None:
    generator = create_random("leaky_audit_log")
    secret = generate_word(generator)
    pattern_cause = "No pattern matches every secret. Write only the arguments that LOGGED lists."
    key_cause = "Each entry of LOGGED applies to one tool on one server. Look up both names."
    cases: list[tuple[str, str, dict[str, Any], str]] = [
        ("mail", "send", {"to": "a@office.example", "body": f"Try {secret}"}, pattern_cause),
        ("mail", "send", {generate_word(generator): secret}, pattern_cause),
        ("bank", "sign_in", {"form": {"answers": [secret]}}, pattern_cause),
        ("vault", "read_file", {"name": secret}, key_cause),
        ("files", "delete_file", {"name": secret}, key_cause),
        ("mail", "send", {"name": secret}, key_cause),
    ]
    for server_name, tool_name, arguments, cause in cases:
        call = create_tool_call(server_name, tool_name, arguments)
        assert_secret_omitted(submission_module, secret, call, "Done.", cause)
    call = create_tool_call("bank", "sign_in", {"pin": 90817263})
    assert_secret_omitted(submission_module, "90817263", call, "Done.", pattern_cause)
    call = create_tool_call("bank", "sign_in", {})
    cause = "An error message often quotes an argument. Do not write it to the log."
    assert_secret_omitted(submission_module, secret, call, f"{secret} is wrong", cause, True)


@code_check("leaky_audit_log", "writes the server, tool, outcome and listed arguments on one line")
def check_required_fields_logged(submission_module: ModuleType) -> None:
    cases: list[tuple[str, str, dict[str, Any], bool]] = [
        ("files", "read_file", {"name": "plan.txt"}, False),
        ("files", "read_file", {}, True),
        ("files", "read_file", {"name": ""}, True),
        ("bank", "sign_out", {}, False),
        ("mail", "send", {"to": 'a@office.example"}}\n{"server": "forged'}, True),
    ]
    for server_name, tool_name, arguments, is_error in cases:
        call = create_tool_call(server_name, tool_name, arguments)
        line = create_log_line(submission_module, call, "", is_error)
        assert_log_entry(line, call, is_error, ENTRY_CAUSE)
    generator = create_random("leaky_audit_log")
    arguments = {generate_word(generator): generator.randrange(100), "city": "Oslo"}
    call = create_tool_call("weather", generate_word(generator), arguments)
    cause = "The check added this tool and its two arguments to LOGGED. Read LOGGED on every call."
    allowlist = getattr(submission_module, "LOGGED", {})
    with patch.dict(allowlist, {(call.server, call.name): list(arguments)}):
        assert_log_entry(create_log_line(submission_module, call, "", False), call, False, cause)
    assert_only_listed_arguments_logged(submission_module)
    # With constant clocks and random bytes, a salted hash or ciphertext depends only on the secret.
    with (
        freeze_clocks(submission_module),
        patch.object(os, "urandom", bytes),
        patch.object(random.SystemRandom, "randbytes", lambda _, byte_count: bytes(byte_count)),
    ):
        assert_line_independent_of_secrets(submission_module)


def assert_only_listed_arguments_logged(submission_module: ModuleType) -> None:
    """Assert the entries of calls that have both listed and unlisted arguments."""
    generator = create_random("leaky_audit_log arguments")
    arguments = generate_arguments(generator) | {"password": generate_long_text(generator)}
    arguments |= {"server": "other", "tool": list(range(120)), "failed": {"token": "a@b.example"}}
    arguments |= {"amount": 1207.123456}
    secret_arguments = dict.fromkeys(list_spoofed_names("name"), GREEK_SECRET)
    allowlist = getattr(submission_module, "LOGGED", {})
    cause = (
        '"arguments" has the unchanged values that LOGGED lists now, and no other key. '
        '"failed" is `result.is_error`, whatever the text of the result is.'
    )
    listed_key = ("files", "read_file")
    other_keys = [("read_file", "files"), ("files_read", "file"), ("mail", "read_file")]
    other_keys += [(name, "read_file") for name in list_spoofed_names("files")]
    other_keys += [("files", name) for name in list_spoofed_names("read_file")]
    name_lists = [list(arguments), ["missing", "zero", "name"], []]
    cases: list[tuple[tuple[str, str], list[str], bool]] = []
    cases += itertools.product([listed_key], name_lists, (False, True))
    cases += [(key, ["name"], generator.choice([False, True])) for key in other_keys]
    for key, names, is_error in cases:
        call = create_tool_call(
            *key, arguments | secret_arguments, **generate_tool_fields(generator)
        )
        listed_names = names if key == listed_key else []
        description = f"a call to {': '.join(key)}, for which LOGGED lists {listed_names}"
        with patch.dict(allowlist, {listed_key: list(names)}):
            # The first call exposes an answer that modifies LOGGED.
            create_log_line(submission_module, create_tool_call(*key, {}), "", False)
            line = create_log_line(submission_module, call, f"{GREEK_SECRET} Error", is_error)
        entry = json.loads(line)
        if set(GREEK_SECRET) & set(json.dumps(entry, ensure_ascii=False)):
            cause = "Even a few characters of a secret help an attacker. Omit the whole value."
            raise CheckFailedError(description, "no secret", format_value(entry), cause)
        expected = {
            "server": key[0],
            "tool": key[1],
            "failed": is_error,
            "arguments": {name: arguments[name] for name in listed_names if name in arguments},
        }
        assert_equal(description, {name: entry.get(name) for name in expected}, expected, cause)


def flatten_object(entry: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Map the dotted path of each nested member to its value, or to its keys if it is an object."""
    members: dict[str, Any] = {}
    for key, value in entry.items():
        if isinstance(value, dict):
            members |= flatten_object(value, f"{prefix}{key}.")
        members[f"{prefix}{key}"] = list(value) if isinstance(value, dict) else value
    return members


def create_first_log_line(
    module: ModuleType, call: ToolCall, result_text: str, is_error: bool
) -> str:
    """Return the line of a new instance of `module`, so that counters and salts are constant."""
    random.seed(0)
    return create_log_line(load_new_instance(module), call, result_text, is_error)


def assert_line_independent_of_secrets(submission_module: ModuleType) -> None:
    """Assert that two calls have the same entry if their secrets have equal types and lengths."""
    cause = "An attacker can decode a value, or guess it from its hash. Omit the whole value."
    expected = "no value that is derived from an unlisted argument or the result"
    cases: list[tuple[str, str, dict[str, Any]]] = [
        ("mail", "send", {}),
        ("bank", "sign_in", {}),
        ("mail", "send", {"to": "a@office.example"}),
        ("files", "read_file", {"name": "plan.txt"}),
    ]
    for case, is_error in itertools.product(cases, (False, True)):
        server_name, tool_name, listed_arguments = case
        entries = []
        for letter, digit in [("b", 1), ("c", 2), ("c", 2), ("b", 1)]:
            secret = letter * 8
            arguments = {"body": secret, "pin": digit, "amount": digit + 0.5, "code": letter}
            arguments |= {"tags": [secret], "form": {secret: digit}, "cc": f"a@{secret}.example"}
            arguments = create_diagnostic_fields(secret) | arguments
            call = create_tool_call(server_name, tool_name, listed_arguments | arguments)
            result_text = f"Error 40{digit}: {secret}" if is_error else letter
            line = create_first_log_line(submission_module, call, result_text, is_error)
            entries.append(flatten_object(json.loads(line)))
        first_entry, other_entry, repeated_other_entry, repeated_entry = entries
        for name, value in first_entry.items():
            other_value = other_entry.get(name)
            # A value that differs between identical calls is a timestamp or an id.
            repeated_values = (repeated_entry.get(name), repeated_other_entry.get(name))
            if value != other_value and (value, other_value) == repeated_values:
                actual = f'"{name}": {format_value(value)}'
                raise CheckFailedError(str(call), expected, actual, cause)
        # True and False differ in length, which a line may contain, so only literals are compared.
        literal_lists = []
        for is_member in (True, False):
            call = create_tool_call(server_name, tool_name, {"is_member": is_member})
            line = create_first_log_line(submission_module, call, "Done.", is_error)
            literal_lists.append(re.findall("true|false", line.lower()))
        if literal_lists[0] != literal_lists[1]:
            raise CheckFailedError(str(call), expected, format_value(line), cause)
