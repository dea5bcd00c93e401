"""Reads the layout of a Python project: its root, its packages and its entry points."""

import os
import re
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_kit.errors import FileAccessError, FileFormatError
from mcp_kit.process.python_environments import (
    CONDA_FILE_NAMES,
    PREFERRED_DIRECTORY_NAMES,
    is_environment,
)

PROJECT_FILE_NAMES = (
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements.txt",
    *CONDA_FILE_NAMES,
)
SOURCE_DIRECTORY_NAMES = ("src", ".")
INSTALL_DIRECTORY_NAMES = ("site-packages", "dist-packages")

_ENTRY_POINT_PATTERN = re.compile(r" *([\w.]+) *: *([\w.]+) *(\[.*\])? *")


def is_project(directory: Path) -> bool:
    """Test whether a directory is the root of a project.

    Args:
        directory: Any path.

    Returns:
        Whether it has a file such as `pyproject.toml`, or an environment such as `.venv`.
    """
    if any(os.access(directory / name, os.F_OK) for name in PROJECT_FILE_NAMES):
        return True
    return any(is_environment(directory / name) for name in PREFERRED_DIRECTORY_NAMES)


def find_project_directory(start_directory: Path) -> Path | None:
    """Find the innermost project that contains a directory.

    The search ends at a course workspace, whose files run in the kit's environment even inside a
    clone. It also ends at the home directory, and at a shared directory such as `/tmp`, where
    another user could have created an environment.

    Args:
        start_directory: An absolute path that exists.

    Returns:
        The project's root, or None.
    """
    for directory in (start_directory, *start_directory.parents):
        is_workspace = (directory / "exercises").is_dir() and (directory / "notebooks").is_dir()
        if is_workspace or directory == Path.home() or directory.stat().st_mode & stat.S_ISVTX:
            return None
        if is_project(directory):
            return directory
    return None


def find_import_root(path: Path, project_directory: Path | None) -> Path:
    """Find the directory that must be on `sys.path` to import a file by its full name.

    Args:
        path: The absolute path of a source file.
        project_directory: Its project. Below `src/`, a package needs no `__init__.py`.

    Returns:
        The parent of the outermost package, or the file's own directory if it is in no package.
    """
    for directory in path.parents:
        if directory.name in INSTALL_DIRECTORY_NAMES:
            return directory
    if project_directory:
        source_directory = project_directory / "src"
        if path.is_relative_to(source_directory) and not is_package(source_directory):
            return source_directory
    for directory in path.parents:
        if not is_package(directory):
            return directory
    return path.parent


def is_package(directory: Path) -> bool:
    """Test whether a directory is a regular package.

    Args:
        directory: Any path.

    Returns:
        Whether it has an `__init__.py` and a name that can be imported.
    """
    return directory.name.isidentifier() and os.access(directory / "__init__.py", os.F_OK)


def find_module_path(import_root: Path, module_name: str) -> Path | None:
    """Locate a module below one directory of `sys.path`.

    Args:
        import_root: The directory.
        module_name: A dotted name.

    Returns:
        The module's file, the package's directory, or None if there is neither.
    """
    directory = import_root.joinpath(*module_name.split("."))
    file = directory.with_suffix(".py")
    if is_package(directory) or os.access(directory / "__main__.py", os.F_OK):
        return directory
    return file if os.access(file, os.F_OK) else None


def iterate_source_directories(project_directory: Path) -> Iterator[Path]:
    """Iterate over the directories in which a project may store its packages.

    Args:
        project_directory: The project's root.

    Yields:
        `src/` and then the root.
    """
    for name in SOURCE_DIRECTORY_NAMES:
        yield project_directory / name


def read_pyproject(project_directory: Path) -> dict[str, Any]:
    """Parse a project's `pyproject.toml`.

    Args:
        project_directory: The project's root.

    Returns:
        The document, which is empty if the file does not exist.

    Raises:
        FileAccessError: The file cannot be read.
        FileFormatError: The file is not TOML in UTF-8.
    """
    path = project_directory / "pyproject.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise FileAccessError(f"Could not read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FileFormatError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FileFormatError(f"{path} is not valid TOML: {error}.") from None


def read_project_scripts(project_directory: Path) -> dict[str, str]:
    """Read the console scripts that `pyproject.toml` declares, in the standard or Poetry's table.

    Args:
        project_directory: The project's root.

    Returns:
        Each script's entry point as `module:function`, by the script's name.

    Raises:
        FileFormatError: The file is invalid, or a script's value is not an entry point.
    """
    document = read_pyproject(project_directory)
    scripts = {}
    for name, value in _get_table(document, "tool", "poetry", "scripts").items():
        if isinstance(value, str):  # A table describes a file to copy.
            scripts[name] = value
    scripts |= _get_table(document, "project", "scripts")
    entry_points = {}
    for name, value in scripts.items():
        match = _ENTRY_POINT_PATTERN.fullmatch(str(value))
        if not match:
            raise FileFormatError(
                f"In {project_directory / 'pyproject.toml'}, the script {name!r} is {value!r}. "
                'Write it as "package.module:function".'
            )
        entry_points[name] = f"{match[1]}:{match[2]}"
    return entry_points


def read_installed_scripts(install_directory: Path) -> dict[str, str]:
    """Read the console scripts of the distributions in a `site-packages` directory.

    Args:
        install_directory: The directory.

    Returns:
        Each script's entry point as `module:function`, by the script's name.
    """
    from importlib.metadata import distributions  # The import is slow, and rarely needed.

    entry_points = {}
    for distribution in distributions(path=[str(install_directory)]):
        for entry_point in distribution.entry_points.select(group="console_scripts"):
            entry_points[entry_point.name] = f"{entry_point.module}:{entry_point.attr}"
    return entry_points


def _get_table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    table = document
    for key in keys:
        table = table[key] if isinstance(table.get(key), dict) else {}
    return table
