"""Finds the virtual environment or conda environment of a project, without running anything."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mcp_kit.errors import InvalidArgumentError, NotFoundError

PREFERRED_DIRECTORY_NAMES = (".venv", "venv", ".conda", "env", ".pixi/envs/default")
CONDA_FILE_NAMES = ("environment.yml", "environment.yaml")
# The layouts of POSIX, of a virtual environment on Windows, and of conda on Windows.
INTERPRETER_PATHS = ("bin/python", "Scripts/python.exe", "python.exe")
SITE_PACKAGES_PATTERNS = ("lib/python*/site-packages", "Lib/site-packages")

_VENV_VERSION_PATTERN = re.compile(r"^version(?:_info)? *= *(\d+)\.(\d+)", re.MULTILINE)
_CONDA_VERSION_PATTERN = re.compile(r"^python-(\d+)\.(\d+)", re.MULTILINE)
_CONDA_NAME_PATTERN = re.compile(r"""^name: *["']?([\w.+-]+)""", re.MULTILINE)


@dataclass(frozen=True)
class PythonEnvironment:
    """A directory that contains an interpreter and its packages.

    Attributes:
        directory: The absolute path, which is the interpreter's `sys.prefix`.
    """

    directory: Path

    @property
    def is_current(self) -> bool:
        """Whether this process runs in the environment."""
        return self.directory.resolve() == Path(sys.prefix).resolve()

    @property
    def kind(self) -> str:
        """The tool that created the environment: "conda", "uv" or "venv"."""
        if (self.directory / "conda-meta").is_dir():
            return "conda"
        settings = read_optional_text(self.directory / "pyvenv.cfg")
        return "uv" if re.search(r"^uv *=", settings, re.MULTILINE) else "venv"

    @property
    def python_version(self) -> tuple[int, ...]:
        """The major and minor version, or an empty tuple if the environment does not record it."""
        if self.is_current:
            return tuple(sys.version_info[:2])
        match = _VENV_VERSION_PATTERN.search(read_optional_text(self.directory / "pyvenv.cfg"))
        if not match:
            records = [path.name for path in self.directory.glob("conda-meta/python-*.json")]
            match = _CONDA_VERSION_PATTERN.search("\n".join(records))
        return tuple(map(int, match.groups())) if match else ()

    @property
    def sdk_version(self) -> str:
        """The version of the installed `mcp` distribution, or "" if there is none."""
        for pattern in SITE_PACKAGES_PATTERNS:
            for path in self.directory.glob(f"{pattern}/mcp-*.dist-info"):
                return path.stem.removeprefix("mcp-")
        return ""

    def get_interpreter(self) -> str:
        """Locate the interpreter, without resolving its symlink to the base Python.

        Returns:
            The absolute path.

        Raises:
            NotFoundError: The environment has no interpreter that this system can run.
        """
        if self.is_current:
            return sys.executable
        for relative_path in INTERPRETER_PATHS:
            if os.access(self.directory / relative_path, os.X_OK):
                return str(self.directory / relative_path)
        raise NotFoundError(
            f"The environment {self.directory} has no executable interpreter. Its base Python "
            "was removed, or it was copied from another machine. Delete it and create it again."
        )

    def describe_versions(self) -> str:
        """Return the kind and the versions, as in "uv, Python 3.12, mcp 1.30.0"."""
        parts = [self.kind]
        if self.python_version:
            parts.append("Python {}.{}".format(*self.python_version))
        if self.sdk_version:
            parts.append(f"mcp {self.sdk_version}")
        return ", ".join(parts)


def read_optional_text(path: Path) -> str:
    """Read a settings file in which only ASCII keys matter.

    Args:
        path: The file.

    Returns:
        Its text with undecodable bytes replaced, or "" if it cannot be read.
    """
    try:
        return path.read_text("utf-8-sig", errors="replace")
    except OSError:
        return ""


def is_environment(directory: Path) -> bool:
    """Test whether a directory is a virtual environment or a conda environment.

    Args:
        directory: Any path.

    Returns:
        False also if the directory cannot be read.
    """
    return any(os.access(directory / name, os.F_OK) for name in ("pyvenv.cfg", "conda-meta"))


def get_current_environment() -> PythonEnvironment:
    """Return the environment of this process."""
    return PythonEnvironment(Path(sys.prefix))


def find_enclosing_environment(path: Path) -> PythonEnvironment | None:
    """Find the environment in which a file is installed.

    Args:
        path: The absolute path of an interpreter, a console script or a file in `site-packages`.

    Returns:
        The innermost environment above `path`, or None.
    """
    for directory in path.parents:
        if is_environment(directory):
            return PythonEnvironment(directory)
    return None


def find_project_environment(project_directory: Path) -> PythonEnvironment | None:
    """Find the environment that belongs to a project.

    Args:
        project_directory: The project's root.

    Returns:
        The first that exists of: `UV_PROJECT_ENVIRONMENT`, a subdirectory with a conventional name,
        the `.venv` of an enclosing uv workspace, the conda environment that `environment.yml`
        names, and the only subdirectory that is an environment. Otherwise None.

    Raises:
        InvalidArgumentError: Only the last rule applies, and it matches several subdirectories.
    """
    for directory in _iterate_conventional_directories(project_directory):
        if is_environment(directory):
            return PythonEnvironment(directory)
    directories = sorted(path for path in project_directory.glob("*/") if is_environment(path))
    if len(directories) > 1:
        names = ", ".join(directory.name for directory in directories)
        raise InvalidArgumentError(
            f"{project_directory} has several environments: {names}. Set UV_PROJECT_ENVIRONMENT "
            "to the name of one, or specify a command that starts with its interpreter."
        )
    return PythonEnvironment(directories[0]) if directories else None


def find_activated_environment() -> PythonEnvironment | None:
    """Return the environment that the shell has activated, unless it is conda's base, or None."""
    directory = os.environ.get("VIRTUAL_ENV")
    if not directory and os.environ.get("CONDA_DEFAULT_ENV") != "base":
        directory = os.environ.get("CONDA_PREFIX")
    if directory and is_environment(Path(directory)):
        return PythonEnvironment(Path(directory).absolute())
    return None


def _iterate_conventional_directories(project_directory: Path) -> Iterator[Path]:
    if os.environ.get("UV_PROJECT_ENVIRONMENT"):
        yield project_directory / os.environ["UV_PROJECT_ENVIRONMENT"]
    for name in PREFERRED_DIRECTORY_NAMES:
        yield project_directory / name
    for directory in project_directory.parents:
        if "[tool.uv.workspace]" in read_optional_text(directory / "pyproject.toml"):
            yield directory / ".venv"
    for file_name in CONDA_FILE_NAMES:
        match = _CONDA_NAME_PATTERN.search(read_optional_text(project_directory / file_name))
        if match:
            yield from _iterate_conda_directories(match[1])


def _iterate_conda_directories(name: str) -> Iterator[Path]:
    """Yield each directory in which conda, mamba or micromamba may have created `name`."""
    for directory in os.environ.get("CONDA_ENVS_PATH", "").split(os.pathsep):
        if directory:
            yield Path(directory).absolute() / name
    if os.environ.get("MAMBA_ROOT_PREFIX"):
        yield Path(os.environ["MAMBA_ROOT_PREFIX"]).absolute() / "envs" / name
    for line in read_optional_text(Path.home() / ".conda" / "environments.txt").splitlines():
        if Path(line).name == name:
            yield Path(line)
