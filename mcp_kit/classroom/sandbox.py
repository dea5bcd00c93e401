"""The bubblewrap command that isolates a Python process from this machine's files and network."""

import shutil
import site
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from mcp_kit.course.model import Course
from mcp_kit.errors import SandboxError

MAX_TMP_BYTES = 256 * 2**20
INSTALL_INSTRUCTIONS = (
    "Install bubblewrap 0.8 or later on Linux (`sudo apt install bubblewrap` or `sudo dnf install "
    "bubblewrap`), with unprivileged user namespaces allowed. On Windows use WSL 2, and on macOS "
    "a Linux virtual machine. Without --regrade, the report runs no code and needs no sandbox."
)
_HOME = Path("/tmp/home")
_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_SYSTEM_PATHS = (
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/zoneinfo",
    "/etc/alternatives",
    "/etc/ld.so.cache",
)
_GENERATED_FILES = {
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
    "nsswitch.conf": "hosts: files\n",
}
_ISOLATION_OPTIONS = (
    "--unshare-all",
    "--unshare-user",
    "--disable-userns",
    "--die-with-parent",
    "--new-session",
    *("--cap-drop", "ALL"),
    *("--hostname", "sandbox"),
    *("--proc", "/proc"),
    *("--dev", "/dev"),
    *("--size", str(MAX_TMP_BYTES), "--tmpfs", "/dev/shm"),
    *("--size", str(MAX_TMP_BYTES), "--tmpfs", "/tmp"),
    *("--dir", str(_HOME)),
    *("--chdir", str(_HOME)),
)
ENVIRONMENT = {"HOME": str(_HOME), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "USER": "learner"}
"""The environment of bubblewrap and of its child, which can read both."""


def build_python_command(
    course: Course, config_directory: Path, hidden_directories: Sequence[Path]
) -> list[str]:
    """Build the command that starts this Python interpreter in a new sandbox.

    The sandbox has its own loopback interface, process table and `/tmp`. It can read system
    libraries, the interpreter, the installed packages and the course's checks and starters, and
    no other file of this machine.

    Args:
        course: The course whose checks run in the sandbox.
        config_directory: An empty directory for generated files, which must outlive the command.
        hidden_directories: Directories to hide even if they are inside a readable directory.

    Returns:
        The command, to be followed by Python's arguments and run with `ENVIRONMENT`.

    Raises:
        SandboxError: If bubblewrap is not installed.
    """
    executable = shutil.which("bwrap")
    if executable is None:
        raise SandboxError(
            f"--regrade runs learners' code in a sandbox, and bwrap is not on the PATH. "
            f"{INSTALL_INSTRUCTIONS}"
        )
    command = [executable, *_ISOLATION_OPTIONS]
    course_directories = {exercise.course_directory for exercise in course.exercises}
    mounts = _list_mounts(course_directories)
    for target, source in mounts.items():
        command += ["--ro-bind", str(source), str(target)]
    interpreter = Path(sys.executable)
    if not any(interpreter.is_relative_to(target) for target in mounts):
        command += ["--symlink", str(interpreter.resolve()), str(interpreter)]
    solution_directories = _list_solution_directories(course_directories)
    for target in _locate_in_mounts([*hidden_directories, *solution_directories], mounts):
        command += ["--tmpfs", str(target), "--remount-ro", str(target)]
    for name, content in _GENERATED_FILES.items():
        (config_directory / name).write_text(content, encoding="utf-8")
        command += ["--ro-bind", str(config_directory / name), f"/etc/{name}"]
    for mount_point in ("/proc", "/dev", "/"):
        command += ["--remount-ro", mount_point]
    return [*command, "--", sys.executable]


def _list_mounts(course_directories: set[Path]) -> dict[Path, Path]:
    """Map each read-only path in the sandbox to its resolved source, parents first.

    A whole prefix is never mounted, because it can be a project or home directory.
    """
    paths = [
        *map(Path, _SYSTEM_PATHS),
        Path(sys.base_prefix, "lib"),
        Path(sysconfig.get_path("stdlib")),
        Path(sys.executable).resolve(),
        Path(sys.prefix, "pyvenv.cfg"),
        *map(Path, site.getsitepackages()),
        _PACKAGE_DIRECTORY,
    ]
    for directory in course_directories:
        paths += [directory / "checks", directory / "exercises"]
    candidates = {}
    for path in paths:
        resolved_path = path.resolve()
        candidates[path] = resolved_path
        candidates[resolved_path] = resolved_path
    if site.ENABLE_USER_SITE:
        user_site = Path(site.getusersitepackages())
        target = _HOME / ".local" / user_site.relative_to(site.getuserbase())
        candidates[target] = user_site.resolve()
    mounts: dict[Path, Path] = {}
    for target, source in sorted(candidates.items()):
        if source.exists() and not any(target.is_relative_to(parent) for parent in mounts):
            mounts[target] = source
    return mounts


def _list_solution_directories(course_directories: set[Path]) -> list[Path]:
    """List the solutions and notebooks of each course, and of every installed copy of the kit."""
    site_directories = site.getsitepackages([sys.prefix, sys.base_prefix])
    packages = [Path(directory, _PACKAGE_DIRECTORY.name) for directory in site_directories]
    directories = set(course_directories)
    for package in (_PACKAGE_DIRECTORY, *packages):
        directories.update(path.parent for path in package.glob("*/solutions"))
    return [directory / name for directory in directories for name in ("solutions", "notebooks")]


def _locate_in_mounts(directories: Sequence[Path], mounts: dict[Path, Path]) -> list[Path]:
    """List each path in the sandbox at which one of `directories` would be visible."""
    targets = set()
    for directory in directories:
        resolved_directory = directory.resolve()
        for target, source in mounts.items():
            if resolved_directory.is_dir() and resolved_directory.is_relative_to(source):
                targets.add(target / resolved_directory.relative_to(source))
    return sorted(target for target in targets if targets.isdisjoint(target.parents))
