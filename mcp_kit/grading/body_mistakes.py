"""Explains mistakes in a function's body: a placeholder, or a missing await, raise or return.

A pattern in the syntax tree is reported only if it is always a mistake, or if the failure shows
its effect.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mcp import Client
from mcp.server.mcpserver import Context

from mcp_kit.grading.submission_source import (
    Function,
    SourceFile,
    SubmissionSource,
    get_callee_name,
)

_COROUTINE_NAME_PATTERN = re.compile(r"coroutine (?:object |')(?:[\w<>]+\.)*(\w+)")
_COROUTINE_PATTERN = re.compile(
    r"<coroutine object|'coroutine'|(?:type[= ]|not )coroutine\b|was never awaited"
)
_EXCEPTION_NAME_PATTERN = re.compile(r"(?!JSONRPC)(?:[A-Z]\w*)?(?:Error|Exception)")
_COROUTINE_CONSUMERS = {"gather", "create_task", "ensure_future", "wait_for", "run", "append"}
_CONTEXT_COROUTINE_NAMES = {
    name for name, _ in inspect.getmembers(Context, inspect.iscoroutinefunction)
}
_CLIENT_COROUTINE_NAMES = {
    name for name, _ in inspect.getmembers(Client, inspect.iscoroutinefunction)
}


@dataclass(frozen=True)
class FailureDetails:
    """The observations of a failed check.

    Attributes:
        called_functions: The functions that the check called, if they are known.
        text: The actual value or the exception, and the related lines of the server's log.
        has_returned_none: Whether the result was None, or an operation on None failed.
    """

    called_functions: Sequence[Function]
    text: str
    has_returned_none: bool


def explain_body_mistake(source: SubmissionSource, details: FailureDetails) -> str:
    """Find the statement that caused a failure.

    Args:
        source: The submission.
        details: The observations of the failed check.

    Returns:
        The mistake, its line and its correction, or "" if no known mistake matches.
    """
    return (
        _explain_placeholder(source, details)
        or _explain_missing_await(source, details)
        or _explain_unraised_exception(source, details)
        or _explain_missing_return(source, details)
    )


def _explain_placeholder(source: SubmissionSource, details: FailureDetails) -> str:
    scopes: list[tuple[SourceFile, Iterable[ast.AST]]] = [
        (function.file, function.iterate_nodes()) for function in details.called_functions
    ]
    if "ellipsis" in details.text.lower():
        scopes += [(file, ast.walk(file.tree)) for file in source.files]
    for file, nodes in scopes:
        placeholder = _find_placeholder(nodes)
        if placeholder:
            location = file.format_location(placeholder)
            return f"The placeholder `...` remains ({location}). Replace it with your code."
    return ""


def _find_placeholder(nodes: Iterable[ast.AST]) -> ast.Constant | None:
    """Find a `...` that is not in `tuple[int, ...]`, `Field(...)` or an `except` clause."""
    ignored_nodes: set[ast.AST] = set()
    for node in nodes:
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
            ignored_nodes.update(node.slice.elts)
        elif isinstance(node, ast.ExceptHandler) or get_callee_name(node) == "Field":
            ignored_nodes.update(ast.walk(node))
        elif isinstance(node, ast.Constant) and node.value is ... and node not in ignored_nodes:
            return node
    return None


def _explain_missing_await(source: SubmissionSource, details: FailureDetails) -> str:
    async_names = {
        function.name
        for function in source.functions
        if isinstance(function.node, ast.AsyncFunctionDef) and not _is_generator(function)
    }
    has_coroutine = _COROUTINE_PATTERN.search(details.text) is not None
    observed_names = set(_COROUTINE_NAME_PATTERN.findall(details.text))
    candidate_names = observed_names
    if has_coroutine and not observed_names:
        candidate_names = async_names | _CLIENT_COROUTINE_NAMES | _CONTEXT_COROUTINE_NAMES
    other_functions = source.functions if has_coroutine else []
    for function in [*details.called_functions, *other_functions]:
        for call in _list_unawaited_calls(function):
            if get_callee_name(call) in candidate_names or _is_context_coroutine(function, call):
                return _describe_missing_await(function, call)
    for function in details.called_functions:
        if function.name in async_names & observed_names:
            return f"{function.label} is called without `await`. Define it with `def` alone."
    return ""


def _describe_missing_await(function: Function, call: ast.Call) -> str:
    explanation = (
        f"The call to `{ast.unparse(call.func)}` is not awaited "
        f"({function.file.format_location(call)}), so it does not run. Write `await` before it"
    )
    if isinstance(function.node, ast.AsyncFunctionDef):
        return f"{explanation}."
    return f"{explanation}, and define {function.name} with `async def`."


def _list_unawaited_calls(function: Function) -> list[ast.Call]:
    consumed_nodes: set[ast.AST] = set()
    calls = []
    for node in function.iterate_nodes():
        if isinstance(node, ast.Await):
            consumed_nodes.add(node.value)
        elif get_callee_name(node) in _COROUTINE_CONSUMERS:
            consumed_nodes.update(ast.walk(node))
        elif isinstance(node, ast.Call) and node not in consumed_nodes:
            calls.append(node)
    return calls


def _is_context_coroutine(function: Function, call: ast.Call) -> bool:
    """Whether `call` calls an async method of the function's `Context` parameter."""
    match call.func:
        case ast.Attribute(ast.Name(receiver), method) if method in _CONTEXT_COROUTINE_NAMES:
            declarations = map(ast.unparse, function.parameters)
            return any(text.startswith(f"{receiver}: Context") for text in declarations)
    return False


def _explain_unraised_exception(source: SubmissionSource, details: FailureDetails) -> str:
    for function in details.called_functions or source.functions:
        caught_names = set()
        for node in function.iterate_nodes():
            if isinstance(node, ast.ExceptHandler):
                caught_names.add(node.name)
            if not isinstance(node, ast.Return | ast.Expr) or node.value is None:
                continue
            location = function.file.format_location(node)
            type_name = get_callee_name(node.value)
            is_new_exception = _EXCEPTION_NAME_PATTERN.fullmatch(type_name) is not None
            if isinstance(node, ast.Expr):
                if is_new_exception and details.called_functions:
                    return (
                        f"{function.name} creates a {type_name} but does not raise it "
                        f"({location}). Write `raise` before it."
                    )
            elif (is_new_exception and _is_exception_observed(node.value, details)) or (
                ast.unparse(node.value) in caught_names
                and re.search(r"input_type=\w*Error|^\w*Error\(", details.text)
            ):
                return (
                    f"{function.name} returned an exception instead of raising it ({location}). "
                    "Write `raise` in place of `return`."
                )
    return ""


def _is_exception_observed(call: ast.expr, details: FailureDetails) -> bool:
    """Whether the failure shows the type or the message of the exception that `call` creates."""
    fragments = [get_callee_name(call)]
    for node in ast.walk(call):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            fragments.append(" ".join(node.value.split()[:4]))
    return any(len(fragment) > 3 and fragment in details.text for fragment in fragments)


def _explain_missing_return(source: SubmissionSource, details: FailureDetails) -> str:
    if not details.has_returned_none:
        return ""
    annotated_functions = [function for function in source.functions if function.return_annotation]
    for function in details.called_functions or annotated_functions:
        if function.return_annotation == "None" or _is_generator(function):
            continue
        nodes = list(function.iterate_nodes())
        last_statement = function.node.body[-1]
        returned_values = [node.value for node in nodes if isinstance(node, ast.Return)]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        print_calls = [call for call in calls if get_callee_name(call) == "print"]
        has_result = any(value and value not in print_calls for value in returned_values)
        if has_result and not isinstance(last_statement, ast.Expr | ast.Assign | ast.Pass):
            continue
        if print_calls and (not has_result or print_calls[-1].lineno >= last_statement.lineno):
            location = function.file.format_location(print_calls[-1])
            return (
                f"{function.name} printed its result and returned None ({location}). "
                "Write `return` in place of `print`."
            )
        location = function.file.format_location(last_statement)
        return f"{function.name} returned None ({location}). Add a return statement."
    return ""


def _is_generator(function: Function) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in function.iterate_nodes())
