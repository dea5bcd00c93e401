"""Determines from a file's syntax tree how Python must run it, without executing it."""

import ast
import sys
from pathlib import Path

STARTUP_FUNCTION_PREFIXES = ("run", "main", "serve", "start")


def parse_source_file(path: Path) -> ast.Module | None:
    """Parse a source file.

    Args:
        path: The file.

    Returns:
        The syntax tree, or None if the file is unreadable or this interpreter cannot parse it.
    """
    try:
        return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def requires_package(tree: ast.Module, path: Path, package_name: str) -> bool:
    """Determine whether `python FILE` would break the imports of a file in a package.

    Args:
        tree: The file's syntax tree.
        path: The file.
        package_name: The name of its outermost package.

    Returns:
        Whether it imports from its package, or its directory would shadow the SDK or the standard
        library.
    """
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = [package_name if node.level else node.module or ""]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        else:
            continue
        if any(name.partition(".")[0] == package_name for name in names):
            return True
    sibling_names = {sibling.stem for sibling in path.parent.glob("*.py")}
    return not sibling_names.isdisjoint({"mcp", *sys.stdlib_module_names})


def has_startup_code(tree: ast.Module) -> bool:
    """Determine whether running a file may start a server, and not only define one.

    Args:
        tree: The file's syntax tree.

    Returns:
        Whether it tests `__name__` at the top level, or calls a function such as `run` or `main`.
    """
    for statement in tree.body:
        if isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test):
            return True
        if isinstance(statement, ast.Expr | ast.Try | ast.With | ast.Raise | ast.While):
            for node in ast.walk(statement):
                if isinstance(node, ast.Call) and _is_startup_function(node.func):
                    return True
    return False


def _is_startup_function(function: ast.expr) -> bool:
    return ast.unparse(function).rpartition(".")[2].startswith(STARTUP_FUNCTION_PREFIXES)
