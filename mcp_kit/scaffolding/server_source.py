"""Finds a server file's variable, imports and environment variables, without executing it."""

import ast
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import packages_distributions, version
from pathlib import Path

from packaging.version import Version

from mcp_kit.errors import FileAccessError, FileFormatError, InvalidArgumentError

MAX_SOURCE_BYTES = 2_000_000
SDK_MODULES = ("mcp", "mcp_types")
# The host or the operating system sets these, so a user does not configure them.
SYSTEM_VARIABLE_NAMES = ("APPDATA", "HOME", "PATH", "TEMP", "TMPDIR", "USER", "USERPROFILE")


@dataclass(frozen=True)
class ServerSource:
    """A server file, and the results of its analysis.

    Attributes:
        content: The file's bytes.
        variable_name: The top-level variable that is assigned the `MCPServer`.
        summary: The first line of its docstring, or "".
        requirements: The requirement of each imported distribution other than the SDK.
        module_names: The top-level name of each imported module.
        environment_variables: Whether each variable that it reads is required, by name.
        warnings: Messages about the manual steps that remain in the project.
    """

    content: bytes
    variable_name: str
    summary: str
    requirements: list[str]
    module_names: set[str]
    environment_variables: dict[str, bool]
    warnings: list[str]


def read_server_source(path: Path) -> ServerSource:
    """Analyze a server file.

    Args:
        path: A .py file that assigns an `MCPServer` to a top-level variable.

    Returns:
        The analysis.

    Raises:
        FileAccessError: The file cannot be read.
        FileFormatError: The file is too large, or is not valid Python.
        InvalidArgumentError: The file has no server, starts it on import, or imports the kit or
            another local file.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SOURCE_BYTES + 1)
    except OSError as error:
        raise FileAccessError(f"Could not read {path}: {error.strerror}.") from None
    if len(content) > MAX_SOURCE_BYTES:
        raise FileFormatError(f"{path.name} is larger than {MAX_SOURCE_BYTES:,} bytes.")
    try:
        tree = ast.parse(content, path.name)
    except (SyntaxError, ValueError, RecursionError) as error:
        raise FileFormatError(f"{path.name} is not valid Python in UTF-8: {error}.") from None
    variable_name = _find_server_variable(tree, path)
    module_names = set(_iterate_module_names(tree, path))
    requirements, warnings = _find_requirements(module_names)
    warnings += _check_startup_code(tree, path, variable_name)
    summary = (ast.get_docstring(tree) or "").strip().partition("\n")[0]
    return ServerSource(
        content, variable_name, summary, requirements, module_names, _find_variables(tree), warnings
    )


def _find_server_variable(tree: ast.Module, path: Path) -> str:
    constructed_names = []
    assigned_names = []
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=function))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Call(func=function))
            ):
                assigned_names.append(name)
                if re.search(r"\bMCPServer(\[.*\])?$", ast.unparse(function)):
                    constructed_names.append(name)
    source = ast.unparse(tree)
    if len(set(constructed_names)) == 1:
        return constructed_names[0]
    # The file has a factory function or several servers, so select the one that it runs.
    started_names = {
        name for name in assigned_names if re.search(rf"(?<![\w.]){name}\.run\(", source)
    }
    if len(started_names) == 1 and "MCPServer" in source:
        return started_names.pop()
    raise InvalidArgumentError(
        f"{path.name} must define one server at the top level, as in "
        '`server = MCPServer("name")`, with `from mcp.server import MCPServer`.'
    )


def _check_startup_code(tree: ast.Module, path: Path, variable_name: str) -> list[str]:
    """Reject a server that starts on import, and warn of other code under the `__main__` test."""
    warnings = []
    for statement in tree.body:
        text = ast.unparse(statement)
        is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        if is_call and f"{variable_name}.run" in text:
            raise InvalidArgumentError(
                f"{path.name} line {statement.lineno} starts the server when the file is imported. "
                'Put that line under `if __name__ == "__main__":`.'
            )
        is_main_block = isinstance(statement, ast.If) and "__name__" in text.partition("\n")[0]
        if is_main_block and text.partition("\n")[2].strip() != f"{variable_name}.run()":
            warnings.append(
                f"The project starts in __main__.py, so the block at line {statement.lineno} of "
                "server.py does not run. Move any setup from that block to main()."
            )
    return warnings


def _iterate_module_names(tree: ast.Module, path: Path) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name.partition(".")[0] for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = ["" if node.level else str(node.module).partition(".")[0]]
        else:
            continue
        for name in names:
            location = f"{path.name} line {node.lineno}"
            if name == "mcp_kit":
                raise InvalidArgumentError(
                    f"{location} imports mcp_kit, and a project depends only on the official SDK. "
                    "Copy the code that it needs into the file, or remove the import."
                )
            local_paths = (path.parent / f"{name}.py", path.parent / name / "__init__.py")
            if not name or any(local_path.is_file() for local_path in local_paths):
                raise InvalidArgumentError(
                    f"{location} imports another local file, and only one file is copied. Create "
                    "an empty project, and move the files into its package."
                )
            yield name


def _find_requirements(module_names: set[str]) -> tuple[list[str], list[str]]:
    """Return a requirement for each installed module, and a warning for each other one."""
    external_names = sorted(module_names - {*sys.stdlib_module_names, *SDK_MODULES})
    distributions_by_module = packages_distributions() if external_names else {}
    requirements = set()
    warnings = []
    for module_name in external_names:
        distribution_names = set(distributions_by_module.get(module_name, ()))
        if len(distribution_names) == 1:
            name = distribution_names.pop()
            installed_version = Version(version(name))
            requirements.add(f"{name}>={installed_version.major}.{installed_version.minor}")
        else:  # A guessed name could belong to an unrelated package.
            warnings.append(
                f"Add the package that provides the module {module_name} to the dependencies in "
                "pyproject.toml."
            )
    return sorted(requirements), warnings


def _find_variables(tree: ast.Module) -> dict[str, bool]:
    is_required_by_name: dict[str, bool] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(value=reader, slice=ast.Constant(value=str(name)), ctx=ast.Load()):
                if ast.unparse(reader) in ("os.environ", "environ"):
                    is_required_by_name[name] = True
            case ast.Call(func=reader, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(reader).removeprefix("os.") in ("environ.get", "getenv"):
                    is_required_by_name.setdefault(name, False)
    return {
        name: is_required
        for name, is_required in sorted(is_required_by_name.items())
        if name.isidentifier() and name not in SYSTEM_VARIABLE_NAMES
    }
