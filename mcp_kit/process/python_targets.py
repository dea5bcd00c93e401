"""Resolves a .py file, a module or a project directory to the command that runs it.

Every command of the kit resolves its target here. docs/projects.md states the rules.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_kit.errors import InvalidArgumentError, NotFoundError, ServerError, print_warning
from mcp_kit.process import project_layout, python_environments, source_analysis
from mcp_kit.process.python_environments import PythonEnvironment
from mcp_kit.protocol.masking import Masker

KIT_DIRECTORY = Path(__file__).resolve().parents[1]
SERVER_FILE_NAMES = ("__main__.py", "server.py", "main.py")
DATA_FILE_SUFFIXES = (".json", ".jsonl", ".jsonc", ".code-workspace")
MODULE_LOOKUP_TIMEOUT_SECONDS = 30

_MODULE_PATTERN = re.compile(r"(?P<module>(?!\d)\w+(\.(?!\d)\w+)*)(:(?P<function>\w+(\.\w+)*))?")
_FIND_IMPORT_ROOTS_CODE = """
import importlib.util, os, sys
spec = importlib.util.find_spec(sys.argv[1])
for path in spec and (spec.submodule_search_locations or [spec.origin]) or []:
    sys.stdout.buffer.write(b"\\0" + os.fsencode(os.path.dirname(path)))
"""


@dataclass(frozen=True)
class PythonTarget:
    """The command that runs a Python server from any working directory.

    Attributes:
        name: The default name of the server in a host's config.
        argv: The executable and its arguments.
        environment: The environment that runs it, or None for a standalone script, which the
            kit's interpreter runs.
        import_root: The directory that must be on `sys.path`, if the server is not a script.
        main_path: The source file that runs as `__main__`, if there is one.
        entry_name: The module or the entry point that runs, if the server is not a script.
    """

    name: str
    argv: tuple[str, ...]
    environment: PythonEnvironment | None = None
    import_root: Path | None = None
    main_path: Path | None = None
    entry_name: str = ""

    def extend_variables(self, env: Mapping[str, str]) -> dict[str, str]:
        """Put the project's source on `PYTHONPATH`, ahead of any installed copy of it.

        Args:
            env: The server's other environment variables, which are not modified.

        Returns:
            The variables to launch the server with.
        """
        if not self.import_root or _is_install_directory(self.import_root):
            return dict(env)
        entries = filter(None, [str(self.import_root), env.get("PYTHONPATH")])
        return {**env, "PYTHONPATH": os.pathsep.join(entries)}

    def print_interpreter(self) -> None:
        """Print the interpreter and the entry point to stderr, except for a standalone script."""
        if not self.environment:
            return
        interpreter = "the same Python as mcp-kit"
        if not self.environment.is_current:
            versions = self.environment.describe_versions()
            interpreter = f"{self.environment.get_interpreter()} ({versions})"
        print_warning(f"Using {interpreter} for {self.entry_name or Path(self.argv[1]).name}.")


def is_data_file(target: str | os.PathLike[str]) -> bool:
    """Distinguish a trace or a host's config from a server, for a command that accepts both.

    Args:
        target: A command-line argument that is not a URL.

    Returns:
        Whether it has the suffix of a JSON file, or is an existing file other than a .py file.
    """
    path = Path(target).expanduser()
    if os.path.isdir(path) or path.suffix == ".py":  # noqa: PTH112  (never raises)
        return False
    return path.suffix in DATA_FILE_SUFFIXES or os.access(path, os.F_OK)


def resolve_python_target(
    target: str | os.PathLike[str], search_directory: Path | None = None
) -> PythonTarget:
    """Select the interpreter and the arguments for a server. None of its code runs.

    Args:
        target: A .py file, a project or package directory, `package.module`, or
            `package.module:function`.
        search_directory: A module is looked up in this directory, its project and that project's
            environment. The default is the working directory.

    Returns:
        The command.

    Raises:
        InvalidArgumentError: `target` is none of these, or it does not identify one server.
        NotFoundError: The .py file does not exist, or the environment has no interpreter.
        FileFormatError: The project's `pyproject.toml` is invalid.
    """
    text = str(target)
    path = Path(target).expanduser().absolute()
    is_command_line = " " in text and text.startswith(("python", "uv "))
    if text and os.path.isdir(path):  # noqa: PTH112  (never raises)
        return _resolve_directory(path.resolve())
    if path.suffix == ".py" and not is_command_line:
        if not path.is_file():
            raise NotFoundError(f"There is no file {path.name} in {path.parent}.")
        return _resolve_file(path)
    reason = "is not a .py file or an http:// URL, nor a project directory or a module"
    if _MODULE_PATTERN.fullmatch(text) and not is_data_file(path):
        directory = (search_directory or Path.cwd()).resolve()
        python_target = _resolve_module(text, directory)
        if python_target:
            return python_target
        environment = _select_environment(project_layout.find_project_directory(directory))
        reason += f" in the environment {environment.directory}"
    raise InvalidArgumentError(
        f"{Masker().mask_text(text)!r} {reason}. "
        'Pass a command as a list, such as ["node", "server.js"].'
    )


def resolve_command_target(argv: Sequence[str], cwd: Path) -> PythonTarget | None:
    """Resolve a command whose first item is a Python target, and not a program.

    Args:
        argv: The target or program, and its arguments.
        cwd: The command's working directory.

    Returns:
        The target with the arguments appended, or None if `argv` is an ordinary command.

    Raises:
        KitError: As `resolve_python_target` does for a target that exists.
    """
    program = argv[0]
    path = cwd / os.path.expanduser(program)  # noqa: PTH111  (never raises)
    has_directory = Path(program).name != program
    if not program or "\0" in program or not cwd.is_dir():
        return None
    if path.suffix != ".py" and shutil.which(path if has_directory else program):
        return None
    python_target = None
    if os.path.isdir(path) or (path.suffix == ".py" and path.is_file()):  # noqa: PTH112
        # POSIX runs `./server.py` with the interpreter on its first line.
        if not (has_directory and _has_interpreter_line(path)):
            python_target = resolve_python_target(path)
    elif _MODULE_PATTERN.fullmatch(program):
        python_target = _resolve_module(program, cwd.resolve())
    return python_target and replace(python_target, argv=(*python_target.argv, *argv[1:]))


def _has_interpreter_line(path: Path) -> bool:
    is_executable = os.name == "posix" and path.is_file() and os.access(path, os.X_OK)
    return is_executable and python_environments.read_optional_text(path).startswith("#!")


def _is_install_directory(directory: Path) -> bool:
    return directory.name in project_layout.INSTALL_DIRECTORY_NAMES


def _select_environment(project_directory: Path | None) -> PythonEnvironment:
    """Return the project's own environment, or else the activated one, or else the kit's."""
    environment = None
    if project_directory:
        environment = python_environments.find_project_environment(project_directory)
    return (
        environment
        or python_environments.find_activated_environment()
        or python_environments.get_current_environment()
    )


@dataclass(frozen=True)
class _ImportContext:
    """A directory of `sys.path`, with the project and the environment that it belongs to."""

    import_root: Path
    project_directory: Path | None
    environment: PythonEnvironment

    def resolve_module(self, path: Path) -> PythonTarget:
        """Resolve a module's file or a package's directory below `import_root`."""
        parts = path.relative_to(self.import_root).with_suffix("").parts
        if parts[-1] in ("__init__", "__main__") and len(parts) > 1:
            path = path.parent
            parts = parts[:-1]
        module_name = ".".join(parts)
        if path.is_dir():
            return self._resolve_package(path, module_name)
        # An entry point imports the module by name, so its package's imports cannot load it twice.
        scripts = self._find_scripts(f"{module_name}:")
        if len(scripts) == 1:
            return self.create_script_target(*scripts.popitem())
        tree = source_analysis.parse_source_file(path)
        if tree and not source_analysis.has_startup_code(tree) and len(parts) > 1:
            package_path = self.import_root / parts[0]
            if (package_path / "__main__.py").is_file() or self._find_package_scripts(parts[0]):
                return self._resolve_package(package_path, parts[0])
        return self._create_module_target(module_name, path)

    def create_script_target(self, script_name: str, entry_point: str) -> PythonTarget:
        """Run the installed console script if it is current, and otherwise call its function."""
        module_name, _, function_name = entry_point.partition(":")
        import_statement = f"from {module_name} import {function_name.partition('.')[0]}"
        argv = _build_interpreter_argv(
            self.environment, "-c", f"import sys; {import_statement}; sys.exit({function_name}())"
        )
        # A script contains the absolute path of its environment, which is invalid after a move.
        expected_texts = (import_statement, str(self.environment.directory))
        for relative_path in (f"bin/{script_name}", f"Scripts/{script_name}.exe"):
            script_path = self.environment.directory / relative_path
            content = python_environments.read_optional_text(script_path)
            if all(text in content for text in expected_texts):
                argv = (str(script_path),)
        return PythonTarget(
            script_name, argv, self.environment, self.import_root, None, entry_point
        )

    def _resolve_package(self, path: Path, module_name: str) -> PythonTarget:
        if (path / "__main__.py").is_file():
            return self._create_module_target(module_name, path / "__main__.py")
        scripts = self._find_package_scripts(module_name)
        if scripts:
            return self.create_script_target(*_select_script(scripts, path))
        for file_name in SERVER_FILE_NAMES:
            if (path / file_name).is_file():
                return self.resolve_module(path / file_name)
        return self._create_module_target(f"{module_name}.__init__", path / "__init__.py")

    def _create_module_target(self, module_name: str, main_path: Path) -> PythonTarget:
        argv = _build_interpreter_argv(self.environment, "-m", module_name)
        name = module_name.partition(".")[0]
        return PythonTarget(name, argv, self.environment, self.import_root, main_path, module_name)

    def _find_package_scripts(self, module_name: str) -> dict[str, str]:
        return self._find_scripts(f"{module_name}:", f"{module_name}.")

    def _find_scripts(self, *prefixes: str) -> dict[str, str]:
        scripts = {}
        if _is_install_directory(self.import_root):
            scripts = project_layout.read_installed_scripts(self.import_root)
        elif self.project_directory:
            scripts = project_layout.read_project_scripts(self.project_directory)
        return {name: value for name, value in scripts.items() if value.startswith(prefixes)}


def _build_interpreter_argv(environment: PythonEnvironment, *arguments: str) -> tuple[str, ...]:
    """Add `-P` where it exists, so that no file in the working directory can shadow a module."""
    options = ("-P",) if environment.python_version >= (3, 11) else ()
    return (environment.get_interpreter(), *options, *arguments)


def _create_import_context(path: Path) -> _ImportContext:
    """Find the import root, the project and the environment of the source file at `path`."""
    project_directory = project_layout.find_project_directory(path.parent)
    import_root = project_layout.find_import_root(path, project_directory)
    if _is_install_directory(import_root):
        environment = python_environments.find_enclosing_environment(path)
        return _ImportContext(import_root, None, environment or _select_environment(None))
    return _ImportContext(import_root, project_directory, _select_environment(project_directory))


def _resolve_file(path: Path) -> PythonTarget:
    standalone_target = PythonTarget(path.stem, (sys.executable, str(path)), main_path=path)
    real_path = path.resolve()
    if real_path.is_relative_to(KIT_DIRECTORY):
        return standalone_target
    project_directory = project_layout.find_project_directory(real_path.parent)
    import_root = project_layout.find_import_root(real_path, project_directory)
    parts = real_path.relative_to(import_root).with_suffix("").parts
    is_in_package = len(parts) > 1 and all(part.isidentifier() for part in parts)
    if is_in_package:
        tree = source_analysis.parse_source_file(real_path)
        if (
            not tree
            or _is_install_directory(import_root)
            or not source_analysis.has_startup_code(tree)
            or source_analysis.requires_package(tree, real_path, parts[0])
        ):
            return _create_import_context(real_path).resolve_module(real_path)
    if not project_directory:
        return standalone_target
    environment = python_environments.find_project_environment(project_directory)
    if not environment or environment.is_current:
        return standalone_target
    # A script that is only stored in an unrelated project still needs the kit's copy of the SDK.
    if not (is_in_package or environment.sdk_version or _requires_sdk(project_directory)):
        return standalone_target
    return _create_file_target(path, environment)


def _create_file_target(path: Path, environment: PythonEnvironment) -> PythonTarget:
    argv = (environment.get_interpreter(), str(path))
    return PythonTarget(path.stem, argv, environment, main_path=path)


def _requires_sdk(project_directory: Path) -> bool:
    for file_name in project_layout.PROJECT_FILE_NAMES:
        text = python_environments.read_optional_text(project_directory / file_name)
        if re.search(r"""(^|["']|- )(fast)?mcp *(["'\[<>=~]|$)""", text, re.MULTILINE):
            return True
    return False


def _resolve_directory(directory: Path) -> PythonTarget:
    is_project = project_layout.is_project(directory)
    if project_layout.is_package(directory) and not is_project:
        return _create_import_context(directory / "__init__.py").resolve_module(directory)
    project_directory = project_layout.find_project_directory(directory)
    environment = _select_environment(directory if is_project else project_directory)
    scripts = project_layout.read_project_scripts(directory)
    source_directories = list(project_layout.iterate_source_directories(directory))
    if scripts:
        script_name, entry_point = _select_script(scripts, directory)
        import_root = _find_module_root(entry_point.partition(":")[0], source_directories)
        context = _ImportContext(import_root or directory, directory, environment)
        return context.create_script_target(script_name, entry_point)
    for file_name in SERVER_FILE_NAMES:
        for pattern in (file_name, f"src/{file_name}", f"src/*/{file_name}", f"*/{file_name}"):
            paths = sorted(directory.glob(pattern))
            if pattern.startswith("*"):
                paths = [path for path in paths if project_layout.is_package(path.parent)]
            if len(paths) > 1:
                names = ", ".join(str(path.relative_to(directory)) for path in paths)
                raise InvalidArgumentError(
                    f"{directory} has several servers: {names}. Specify one."
                )
            if paths:
                python_target = _resolve_file(paths[0])
                if not python_target.environment:
                    python_target = _create_file_target(paths[0], environment)
                return replace(python_target, name=directory.name)
    raise InvalidArgumentError(
        f"{directory} has no Python server: there is no [project.scripts] table in a "
        f"pyproject.toml, and no file named {' or '.join(SERVER_FILE_NAMES)}. Specify the "
        "server's file, its module or its command."
    )


def _select_script(scripts: Mapping[str, str], directory: Path) -> tuple[str, str]:
    """Select the only entry point, or the only one whose script has "mcp" or "server" in it."""
    for keyword in ("", "mcp", "server"):
        names = [name for name in scripts if keyword in name.lower()]
        if len({scripts[name] for name in names}) == 1:
            return names[0], scripts[names[0]]
    choices = ", ".join(f"{entry_point} ({name})" for name, entry_point in scripts.items())
    raise InvalidArgumentError(
        f"{directory} has several entry points: {choices}. In the project's directory, specify "
        "one of them as the target."
    )


def _find_module_root(module_name: str, import_roots: Sequence[Path]) -> Path | None:
    for import_root in import_roots:
        if project_layout.find_module_path(import_root, module_name):
            return import_root
    return None


def _resolve_module(text: str, search_directory: Path) -> PythonTarget | None:
    """Resolve `module` or `module:function`. Return None if the module does not exist."""
    module_name, _, function_name = text.partition(":")
    top_level_name = module_name.partition(".")[0]
    if top_level_name in sys.stdlib_module_names:
        return None
    project_directory = project_layout.find_project_directory(search_directory)
    environment = _select_environment(project_directory)
    import_roots = [search_directory]
    if project_directory:
        import_roots[:0] = project_layout.iterate_source_directories(project_directory)
    import_root = _find_module_root(module_name, import_roots) or _find_module_root(
        module_name, _query_import_roots(environment, top_level_name)
    )
    path = import_root and project_layout.find_module_path(import_root, module_name)
    if not import_root or not path:
        return None
    context = _ImportContext(import_root, project_directory, environment)
    if function_name:
        return context.create_script_target(top_level_name, text)
    return context.resolve_module(path)


def _query_import_roots(environment: PythonEnvironment, top_level_name: str) -> list[Path]:
    """Query the interpreter for a package's location, which resolves an editable install."""
    argv = [environment.get_interpreter(), "-I", "-c", _FIND_IMPORT_ROOTS_CODE, top_level_name]
    try:
        process = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=MODULE_LOOKUP_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = error.strerror if isinstance(error, OSError) else "it timed out"
        raise ServerError(f"Cannot run {argv[0]} to find {top_level_name}: {reason}.") from None
    return [Path(os.fsdecode(path)) for path in process.stdout.split(b"\0")[1:]]
