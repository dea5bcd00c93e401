"""Tracks the source files that this process has imported, which server objects may use."""

import gc
import os
import sys
import weakref
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from mcp.server import MCPServer, Server

from mcp_kit import sdk_internals
from mcp_kit.process.scripts.sitecustomize import (
    compute_checksum,
    install_import_hook,
    is_installed_file,
)
from mcp_kit.process.source_files import SourceFiles, untracked_directories
from mcp_kit.wire.endpoints import ServerObject
from mcp_kit.wire.module_comparison import is_module_outdated

_KIT_DIRECTORY = Path(__file__).parents[1]
_KIT_PATH_PREFIX = f"{_KIT_DIRECTORY}{os.sep}"
_EXAMPLES_PATH_PREFIX = f"{_KIT_DIRECTORY / 'servers'}{os.sep}"


class KernelImports:
    """The source files that this process has imported.

    Python caches each module, so a server object continues to run the code of the first import.
    """

    def __init__(self) -> None:
        self._sources = SourceFiles()
        self._reloaded_paths: weakref.WeakKeyDictionary[ServerObject, set[str]] = (
            weakref.WeakKeyDictionary()
        )

    def start_recording(self) -> None:
        """Record the modules that are already loaded, and every later import."""
        for module in sys.modules.copy().values():
            if type(module) is not ModuleType:  # Attribute access would load a lazy module.
                continue
            loader = vars(module).get("__loader__")
            if not isinstance(loader, SourceFileLoader) or is_installed_file(loader.path):
                continue
            if _is_tracked(loader.path):
                is_outdated = is_module_outdated(module, Path(loader.path))
                checksum = None if is_outdated else compute_checksum(loader.path)
                self._sources.checksums[loader.path] = checksum
        install_import_hook(self._record_import)

    def find_edited_path(self, server: ServerObject | None) -> Path | None:
        """Find a file that was edited after its import.

        Args:
            server: The server that may use the file, or None for any server in this process.

        Returns:
            The most recently imported such file, or None.
        """
        paths = [path for path in self._sources.find_changed_paths() if Path(path).exists()]
        return _select_dependency(server, paths)

    def find_reloaded_path(self, server: ServerObject) -> Path | None:
        """Find a file that was reloaded after a server object was created.

        Args:
            server: The server that may use the file.

        Returns:
            One such file, or None.
        """
        return _select_dependency(server, sorted(self._reloaded_paths.get(server, ())))

    def _record_import(self, path: str) -> None:
        if not _is_tracked(path):
            return
        checksum = compute_checksum(path)
        if self._sources.checksums.get(path, checksum) != checksum:
            # A reload rebinds the module's names. Existing servers still refer to the old values.
            for candidate in gc.get_objects():
                if MCPServer in type(candidate).__mro__ or Server in type(candidate).__mro__:
                    self._reloaded_paths.setdefault(candidate, set()).add(path)
        self._sources.checksums[path] = checksum


def _is_tracked(path: str) -> bool:
    """Of the kit's own files, only the example servers are server code."""
    if path.startswith(tuple(untracked_directories)):
        return False
    return not path.startswith(_KIT_PATH_PREFIX) or path.startswith(_EXAMPLES_PATH_PREFIX)


def _select_dependency(server: ServerObject | None, paths: list[str]) -> Path | None:
    """A server can use any imported module, except that the kit's examples use only the kit's."""
    if not paths:
        return None
    tools = sdk_internals.get_registered_tools(server) if server else {}
    modules = [getattr(tool.fn, "__module__", "") for tool in tools.values()]
    if modules and all(str(module).startswith("mcp_kit.") for module in modules):
        paths = [path for path in paths if path.startswith(_KIT_PATH_PREFIX)]
    return Path(paths[-1]) if paths else None


kernel_imports = KernelImports()
kernel_imports.start_recording()
