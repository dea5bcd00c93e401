"""Explains mistakes in a function's decorator, name and parameters."""

import ast
import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from mcp_types import Tool

from mcp_kit.grading.api import format_value
from mcp_kit.grading.submission_source import Function, SubmissionSource, get_callee_name

_MISSING_ATTRIBUTE_PATTERN = re.compile(
    r"AttributeError: module '(?P<module>\w+)' has no attribute '(?P<name>\w+)'"
)
_BINDING_ERROR_PATTERN = re.compile(
    r"TypeError: (?:[\w<>]+\.)*(?P<name>\w+)\(\) "
    r"(?:got an unexpected keyword argument '(?P<keyword>\w+)'|missing \d+ required|takes )"
)


def explain_missing_handler(
    source: SubmissionSource, kind: str, name: str, listed_names: Sequence[str]
) -> str:
    """Explain why a server does not list a tool or a prompt.

    Args:
        source: The submission.
        kind: "tool" or "prompt".
        name: The expected name.
        listed_names: The names that the server lists.

    Returns:
        The mistake and its correction.
    """
    function = source.find_handler(kind, name)
    if function:
        return _explain_unlisted_function(function, kind, name)
    for listed_name in difflib.get_close_matches(name, listed_names, n=1, cutoff=0):
        handler = source.find_handler(kind, listed_name)
        return (
            f"No {kind} is called {name}. A {kind} has the name of its function. If "
            f"{handler.label if handler else listed_name} is meant to be this {kind}, rename it. "
            f"Otherwise, define {name}."
        )
    function = _find_similar_function(source, name)
    if function and function.get_registered_name(kind) is None:
        return (
            f"No function is called {name}. If {function.label} is meant to be this {kind}, "
            f"rename it. A {kind} also needs `@server.{kind}()` above it."
        )
    return (
        f"No function is called {name}. Define it before `server.run()`. "
        f"A {kind} needs `@server.{kind}()` above it."
    )


def explain_missing_parameters(
    source: SubmissionSource, name: str, missing_names: Sequence[str], actual_names: Sequence[str]
) -> str:
    """Explain that a function lacks parameters that the task specifies.

    Args:
        source: The submission.
        name: The name of the tool or function.
        missing_names: The parameters that it lacks.
        actual_names: The parameters that it has.

    Returns:
        The mistake and its correction.
    """
    return (
        f"{_format_label(source, name)} has no parameter called {' or '.join(missing_names)}. "
        f"It takes {', '.join(actual_names) or 'no parameters'}. "
        "Use the parameter names that the task specifies."
    )


def explain_argument_names(
    source: SubmissionSource, tool: Tool, arguments: Mapping[str, Any]
) -> str:
    """Compare the argument names of a call with a tool's input schema.

    Args:
        source: The submission.
        tool: The tool's definition.
        arguments: The arguments that the check sent.

    Returns:
        The mistake and its correction, or "" if the names match.
    """
    parameter_names = tool.input_schema.get("properties")
    if not isinstance(parameter_names, dict):
        return ""
    unknown_names = [name for name in arguments if name not in parameter_names]
    if unknown_names:
        return explain_missing_parameters(source, tool.name, unknown_names, list(parameter_names))
    for name in tool.input_schema.get("required", []):
        if name not in arguments:
            return (
                f"{_format_label(source, tool.name)} requires the parameter {name}, which this "
                "call does not pass. Remove the parameter, or give it a default value."
            )
    return ""


def explain_rejected_argument(source: SubmissionSource, tool_name: str, parameter_name: str) -> str:
    """Explain that a parameter's annotation rejected an argument.

    Args:
        source: The submission.
        tool_name: The tool's name.
        parameter_name: The parameter that failed validation.

    Returns:
        The mistake and its correction.
    """
    function = source.find_handler("tool", tool_name)
    declaration = parameter_name
    for parameter in function.parameters if function else []:
        if parameter.arg == parameter_name:
            declaration = ast.unparse(parameter)
    return (
        f"{_format_label(source, tool_name)} did not run, because the parameter `{declaration}` "
        "does not accept the value in this call. Change its type annotation."
    )


def explain_call_error(source: SubmissionSource, exception_line: str) -> str:
    """Explain why a code check could not call a function of the submission.

    Args:
        source: The submission.
        exception_line: `Type: message` of an exception that has no frame in the submission.

    Returns:
        The mistake and its correction, or "" for any other exception.
    """
    match = _MISSING_ATTRIBUTE_PATTERN.match(exception_line)
    if match and any(file.name == f"{match['module']}.py" for file in source.files):
        name = match["name"]
        function = source.find_function(name)
        if function:
            return f"{function.label} is not defined at the top level. Remove its indentation."
        function = _find_similar_function(source, name)
        correction = f"If {function.label} is meant to be {name}, rename it." if function else ""
        return f"The file does not define {format_value(name)}. {correction or 'Define it.'}"
    match = _BINDING_ERROR_PATTERN.match(exception_line)
    function = source.find_function(match["name"]) if match else None
    if not match or not function:
        return ""
    names = [parameter.arg for parameter in function.parameters]
    if match["keyword"]:
        return explain_missing_parameters(source, function.name, [match["keyword"]], names)
    return (
        f"{function.label} has the wrong number of parameters. It takes "
        f"{', '.join(names) or 'no parameters'}. Use the parameters that the task specifies."
    )


def _explain_unlisted_function(function: Function, kind: str, name: str) -> str:
    registered_name = function.get_registered_name(kind)
    if registered_name is None:
        return f"{function.label} is not a {kind}. It needs `@server.{kind}()` above it."
    if registered_name != name:
        return (
            f"The decorator registers {function.label} as {format_value(registered_name)}. "
            f"Remove that argument, so that the {kind} is called {name}."
        )
    for node in ast.walk(function.file.tree):
        if not isinstance(node, ast.Call) or get_callee_name(node) != "run":
            continue
        if node.lineno < function.node.lineno:
            return (
                f"{function.label} is defined after `{ast.unparse(node.func)}()`, which does "
                "not return while the server runs. Move the function above that call."
            )
    return (
        f"{function.label} has its decorator, but the server does not list it. Check that the "
        "definition runs, and that the decorator uses the same server object."
    )


def _find_similar_function(source: SubmissionSource, name: str) -> Function | None:
    function_names = [function.name for function in source.functions]
    similar_names = difflib.get_close_matches(name, function_names, n=1, cutoff=0.5)
    return source.find_function(similar_names[0]) if similar_names else None


def _format_label(source: SubmissionSource, name: str) -> str:
    function = source.find_handler("tool", name)
    return function.label if function else name
