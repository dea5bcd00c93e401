"""Detects tools that are unlisted because another module imports the server script again.

A trace cannot show this cause, so the source files are parsed. They are never executed here.
"""

import ast
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.finding import Finding
from mcp_kit.lint.rules.features import DOUBLE_IMPORT_FIX
from mcp_kit.process.source_analysis import parse_source_file
from mcp_kit.protocol.events import Event, Message, coerce_to_dict_list
from mcp_kit.protocol.methods import build_spec_url
from mcp_kit.wire.endpoints import SubprocessEndpoint

MAX_MODULE_COUNT = 500
DOUBLE_IMPORT_RATIONALE = (
    "Python runs the server script as __main__. Importing it by name runs it again and creates a "
    "second server object, which receives these tools and never runs."
)


def find_double_imports(endpoint: SubprocessEndpoint, events: Sequence[Event]) -> list[Finding]:
    """Report each module that imports the server script and defines a tool that is not listed.

    Args:
        endpoint: The command that launched the server. The script is the file that it runs as
            `__main__`, or its first `.py` argument.
        events: The trace of the connection to that server.

    Returns:
        One warning for each such module, at the last `tools/list` result.
    """
    scripts = [endpoint.cwd / argument for argument in endpoint.argv if argument.endswith(".py")]
    import_root = None
    if endpoint.python_target:
        main_path = endpoint.python_target.main_path
        scripts = [main_path] if main_path else []
        import_root = endpoint.python_target.import_root
    context = LintContext(events)
    exchanges = [exchange for exchange in context.get_exchanges("tools/list") if exchange.result]
    if not scripts or not exchanges:
        return []
    script = scripts[0]
    import_root = import_root or script.parent
    listed_names = set()
    for exchange in exchanges:
        for tool in coerce_to_dict_list(exchange.result.get("tools")):
            listed_names.add(str(tool.get("name")))
    event_index = exchanges[-1].response_index
    message_index = sum(isinstance(event, Message) for event in events[:event_index])
    spec_url = build_spec_url("server/tools#listing-tools", context.versions[event_index])
    findings = []
    for path, tree in _iter_imported_modules(script, import_root):
        line_numbers = []
        for imported_path, line_number in _iter_imports(tree, path, import_root):
            if imported_path == script:
                line_numbers.append(line_number)
        missing_names = [name for name in _iter_tool_names(tree) if name not in listed_names]
        if not line_numbers or not missing_names:
            continue
        description = (
            f"{path.relative_to(import_root)} line {min(line_numbers)} imports {script.name} a "
            f"second time, so the server does not list {', '.join(missing_names)}."
        )
        finding = Finding(
            severity="warning",
            rule="double-import",
            index=message_index,
            step=event_index + 1,
            what=description,
            why=DOUBLE_IMPORT_RATIONALE,
            fix=DOUBLE_IMPORT_FIX,
            spec_url=spec_url,
        )
        findings.append(finding)
    return findings


def _iter_imported_modules(script: Path, import_root: Path) -> Iterator[tuple[Path, ast.Module]]:
    """Yield the modules below `import_root` that `script` imports, directly or not."""
    pending_paths = [script]
    visited_paths = {script}
    while pending_paths and len(visited_paths) <= MAX_MODULE_COUNT:
        path = pending_paths.pop()
        tree = parse_source_file(path)
        if not tree:
            continue
        if path != script:
            yield path, tree
        for imported_path, _ in _iter_imports(tree, path, import_root):
            if imported_path not in visited_paths and imported_path.is_file():
                visited_paths.add(imported_path)
                pending_paths.append(imported_path)


def _iter_imports(tree: ast.Module, path: Path, import_root: Path) -> Iterator[tuple[Path, int]]:
    """Yield each file that an import in the module at `path` may load, with the line number."""
    for node in ast.walk(tree):
        directory = import_root
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            names = [f"{node.module or ''}.{alias.name}" for alias in node.names]
            if node.level:
                directory = path.parents[node.level - 1]
        else:
            continue
        if not directory.is_relative_to(import_root):
            continue
        for name in names:
            package = directory
            for part in name.strip(".").split("."):
                yield package / f"{part}.py", node.lineno
                package /= part
                yield package / "__init__.py", node.lineno


def _iter_tool_names(tree: ast.Module) -> Iterator[str]:
    """Yield the name of each top-level function that has a decorator like `@server.tool()`."""
    for node in tree.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        for decorator in node.decorator_list:
            function = decorator
            explicit_names: list[ast.expr] = []
            if isinstance(decorator, ast.Call):
                function = decorator.func
                explicit_names += decorator.args[:1]
                for keyword in decorator.keywords:
                    if keyword.arg == "name":
                        explicit_names.append(keyword.value)
            if not (isinstance(function, ast.Attribute) and function.attr == "tool"):
                continue
            if not explicit_names:
                yield node.name
            elif isinstance(explicit_names[0], ast.Constant):
                yield str(explicit_names[0].value or node.name)
