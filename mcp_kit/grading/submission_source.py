"""A submission's syntax tree. It is used for feedback, and never affects a check's result."""

import ast
import inspect
import linecache
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp.server import MCPServer, Server

from mcp_kit import sdk_internals
from mcp_kit.diagnostics.tracebacks import is_library_file

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class SourceFile:
    """A parsed file or notebook cell.

    Attributes:
        name: The file's name, or "" for a cell.
        tree: The syntax tree, which is empty if the source cannot be parsed.
    """

    name: str
    tree: ast.Module

    def format_location(self, node: ast.stmt | ast.expr) -> str:
        """Format the position of a node in the same way as the position of an exception.

        Args:
            node: A node of `tree`.

        Returns:
            `FILE.py line N`, or `line N of its cell`.
        """
        return f"{self.name} line {node.lineno}" if self.name else f"line {node.lineno} of its cell"


@dataclass(frozen=True)
class Function:
    """A function definition in a submission.

    Attributes:
        file: The file that contains the definition.
        node: The definition.
    """

    file: SourceFile
    node: FunctionNode

    @property
    def name(self) -> str:
        """The function's name."""
        return self.node.name

    @property
    def label(self) -> str:
        """The function's name and location."""
        return f"{self.name} ({self.file.format_location(self.node)})"

    @property
    def parameters(self) -> list[ast.arg]:
        """The parameters, except `*args` and `**kwargs`."""
        arguments = self.node.args
        return [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]

    @property
    def return_annotation(self) -> str:
        """The source code of the return annotation, or "" if there is none."""
        return ast.unparse(self.node.returns) if self.node.returns else ""

    def get_registered_name(self, kind: str) -> str | None:
        """Read the name under which a decorator registers the function.

        Args:
            kind: The decorator: "tool", "prompt" or "resource".

        Returns:
            The name, or a resource's URI template. None if there is no such decorator.
        """
        keyword_name = "uri" if kind == "resource" else "name"
        for decorator in self.node.decorator_list:
            if isinstance(decorator, ast.Call) and get_callee_name(decorator) == kind:
                values = [
                    keyword.value for keyword in decorator.keywords if keyword.arg == keyword_name
                ]
                for value in [*values, *decorator.args[:1]]:
                    if isinstance(value, ast.Constant) and isinstance(value.value, str):
                        return value.value
                return self.name
        return None

    def iterate_nodes(self) -> Iterator[ast.AST]:
        """Walk the function's body in source order.

        Yields:
            Each node that is outside nested functions and classes.
        """
        pending_nodes: list[ast.AST] = list(reversed(self.node.body))
        while pending_nodes:
            node = pending_nodes.pop()
            if not isinstance(node, FunctionNode | ast.ClassDef | ast.Lambda):
                yield node
                pending_nodes.extend(reversed(list(ast.iter_child_nodes(node))))


class SubmissionSource:
    """The files or cells of one submission.

    Args:
        files: The parsed files, in the order in which to search them.

    Attributes:
        functions: Every function definition, including methods and nested functions.
    """

    def __init__(self, files: Iterable[SourceFile]) -> None:
        self.files = list(files)
        self.functions: list[Function] = []
        for file in self.files:
            nodes = [node for node in ast.walk(file.tree) if isinstance(node, FunctionNode)]
            self.functions += [Function(file, node) for node in nodes]

    def find_function(self, name: str) -> Function | None:
        """Find a function by the name in its `def` statement.

        Args:
            name: The function's name.

        Returns:
            The first such function, or None.
        """
        return next((function for function in self.functions if function.name == name), None)

    def find_handler(self, kind: str, name: str) -> Function | None:
        """Find the function that handles a request.

        Args:
            kind: "tool", "prompt" or "resource".
            name: The name of the tool or prompt, or the URI of the resource.

        Returns:
            The function that a decorator registers for `name`, or else the function called
            `name`, or else None.
        """
        template_handlers = []
        for function in self.functions:
            registered_name = function.get_registered_name(kind)
            if registered_name == name:
                return function
            prefix, brace, _ = (registered_name or "").partition("{")
            if brace and name.startswith(prefix):
                template_handlers.append(function)
        return template_handlers[0] if len(template_handlers) == 1 else self.find_function(name)


def get_callee_name(node: ast.AST | None) -> str:
    """Get the unqualified name that a call expression calls.

    Args:
        node: Any node.

    Returns:
        `name` for `name(...)` and `receiver.name(...)`, and otherwise "".
    """
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


def load_file_source(path: Path) -> SubmissionSource:
    """Parse an exercise file.

    Args:
        path: The file.

    Returns:
        Its source, which has no functions if the file cannot be read or parsed.
    """
    try:
        return SubmissionSource([_parse_source(path.name, path.read_bytes())])
    except OSError:
        return SubmissionSource([])


def load_server_source(server: MCPServer[Any] | Server[Any]) -> SubmissionSource:
    """Parse the code that defines a server object.

    Args:
        server: A server in this process.

    Returns:
        The cells or files that define its tools, and the cell that is running.
    """
    tools = sdk_internals.get_registered_tools(server).values()
    functions = [inspect.unwrap(tool.fn) for tool in tools]
    paths = [
        function.__code__.co_filename for function in functions if inspect.isfunction(function)
    ]
    frame = inspect.currentframe()
    while frame:
        if frame.f_globals.get("__name__") == "__main__":
            paths.insert(0, frame.f_code.co_filename)
        frame = frame.f_back
    files = []
    for path in dict.fromkeys(paths):
        if not is_library_file(path):
            name = Path(path).name if Path(path).is_file() and "ipykernel_" not in path else ""
            files.append(_parse_source(name, "".join(linecache.getlines(path))))
    return SubmissionSource(files)


def _parse_source(name: str, source: str | bytes) -> SourceFile:
    try:
        with warnings.catch_warnings(action="ignore"):  # Such as an invalid escape sequence.
            return SourceFile(name, ast.parse(source))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return SourceFile(name, ast.Module([], []))
