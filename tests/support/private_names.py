"""An AST scan for uses of the private names of other packages."""

import ast
import re

SCANNED_PACKAGES = ("mcp", "mcp_types", "IPython", "ipykernel")
REFLECTION_FUNCTIONS = ("getattr", "setattr", "hasattr", "delattr")
# Public despite the underscore: `os._exit`, the named tuple API and IPython's display protocol.
PUBLIC_NAME = re.compile(r"_exit|_make|_replace|_asdict|_fields|_repr_\w+_|_ipython_display_")


def find_private_names(sources_by_path):
    """Find private attributes of objects other than `self`, and private SDK or IPython imports.

    The scan has no type information, so it also reports the private attributes of kit objects.

    Args:
        sources_by_path: The source code of each module.

    Returns:
        `path:line_number name` for each use.
    """
    uses = []
    for path, source in sources_by_path.items():
        for node in ast.walk(ast.parse(source)):
            for name in _get_external_names(node):
                is_private = name.startswith("_") and not name.endswith("__")
                if is_private and not PUBLIC_NAME.fullmatch(name):
                    uses.append(f"{path}:{node.lineno} {name}")
    return sorted(uses)


def _get_external_names(node):
    match node:
        case ast.Attribute(value=ast.Name(id="self" | "cls")):
            return []
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
            return []
        case ast.Attribute(attr=name):
            return [name]
        case ast.Call(func=ast.Name(id=function_name), args=[_, ast.Constant(str(name)), *_]):
            return [name] if function_name in REFLECTION_FUNCTIONS else []
        case ast.Import(names=aliases):
            return _split_scanned_imports(alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases):
            return _split_scanned_imports(f"{module}.{alias.name}" for alias in aliases)
    return []


def _split_scanned_imports(dotted_names):
    names = []
    for dotted_name in dotted_names:
        package_name, *child_names = dotted_name.split(".")
        if package_name in SCANNED_PACKAGES:
            names.extend(child_names)
    return names
