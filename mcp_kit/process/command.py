"""The command line, environment and working directory of a server process."""

import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from mcp_kit.process.import_log import ImportLog
from mcp_kit.process.python_environments import find_enclosing_environment
from mcp_kit.process.python_targets import PythonTarget


class LaunchListener(Protocol):
    """An object that is notified of the next launch of a command."""

    def record_launch(self, command: "Command", import_log: ImportLog | None) -> None:
        """Handle a launch, before the server's code runs.

        Args:
            command: The command.
            import_log: The files that the process loads, or None if it does not run Python.
        """


@dataclass(frozen=True)
class Command:
    """A command to launch.

    Attributes:
        argv: The executable and its arguments.
        env: Variables to add to those that the SDK's allow-list inherits.
        cwd: The working directory.
        preload: Modules that the script always imports, so a warm process can import them early.
        python_target: The file, module or project that `argv` was resolved from, if any.
        launch_listeners: The next launch notifies each listener and removes it.
    """

    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path = field(default_factory=Path.cwd)
    preload: tuple[str, ...] = ()
    python_target: PythonTarget | None = field(default=None, repr=False, compare=False)
    launch_listeners: weakref.WeakSet[LaunchListener] = field(
        default_factory=weakref.WeakSet, init=False, repr=False, compare=False
    )

    @property
    def script(self) -> Path | None:
        """The script's path, if the command runs a .py file with the current interpreter."""
        is_current_interpreter = self.argv[0] == sys.executable
        if is_current_interpreter and len(self.argv) > 1 and self.argv[1].endswith(".py"):
            return self.cwd / self.argv[1]
        return None

    @property
    def is_project(self) -> bool:
        """Whether the kit selected the interpreter, for a target other than a standalone script."""
        return bool(self.python_target and self.python_target.environment)

    @property
    def environment_directory(self) -> Path | None:
        """The environment of a project, or that of an executable from outside the kit's own."""
        if self.python_target:
            selected_environment = self.python_target.environment
            return selected_environment.directory if selected_environment else None
        executable = Path(self.argv[0])
        environment = executable.is_absolute() and find_enclosing_environment(executable)
        return environment.directory if environment and not environment.is_current else None

    @property
    def name(self) -> str:
        """The display name: that of the module, the script or the executable."""
        if self.python_target and self.python_target.entry_name:
            return self.python_target.name
        if "-m" in self.argv[1:3] and self.argv[-1] != "-m":
            return self.argv[self.argv.index("-m") + 1]
        for argument in self.argv:
            if argument.endswith((".py", ".js")) and "\n" not in argument:
                return Path(argument).name
        return Path(self.argv[0]).name
