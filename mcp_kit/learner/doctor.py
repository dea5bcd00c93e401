"""Checks that this machine can run the course.

Each check imports its own dependencies, so that a failed import is reported as a failed check.
"""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mcp_kit.errors import InvalidStateError, KitError, NotFoundError, ServerError
from mcp_kit.learner import workspace

DISTRIBUTION_NAME = "mcp-teaching-kit"
DISPLAYED_DISTRIBUTIONS = (
    DISTRIBUTION_NAME,
    "mcp",
    "jupyterlab",
    "ipykernel",
    "ipywidgets",
    "openai",
)
MIN_WIDGET_EXTENSION_VERSION = 5
SERVER_TIMEOUT_SECONDS = 60
"""The first server after an installation also compiles the SDK."""
REINSTALL_INSTRUCTION = "Install the kit again: delete .venv and run `python start.py`."


@dataclass(frozen=True)
class EnvironmentCheckResult:
    """The result of one check.

    Attributes:
        name: The check's title.
        passed: Whether the check passed.
        detail: The detected value, or the error message, with credentials masked.
        fix: The instruction to display if the check failed.
    """

    name: str
    passed: bool
    detail: str
    fix: str

    def __str__(self) -> str:
        line = f"{'ok  ' if self.passed else 'FAIL'} {self.name}: {self.detail}"
        return line if self.passed else f"{line}\n     Fix: {self.fix}"


def _describe_python() -> str:
    return f"{platform.python_version()} on {platform.system()} {platform.machine()}"


def _check_versions() -> str:
    from packaging.requirements import Requirement

    for requirement in map(Requirement, importlib.metadata.requires(DISTRIBUTION_NAME) or ()):
        if requirement.marker:
            continue
        version = importlib.metadata.version(requirement.name)
        if not requirement.specifier.contains(version, prereleases=True):
            raise InvalidStateError(
                f"{requirement.name} is {version}, and the kit requires {requirement.specifier}"
            )
    return ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in DISPLAYED_DISTRIBUTIONS
    )


def check_shadowed_modules() -> str:
    """Check that no file of the learner's has the name of an installed module.

    Returns:
        The text to display for a pass.

    Raises:
        InvalidStateError: If a file shadows a module. The workspace is searched first.
    """
    from mcp_kit.process.launching import find_shadowing_modules

    # `find_shadowing_modules` compares with the imported modules, which must include the SDK's.
    with contextlib.suppress(Exception):  # A shadowing module can be the cause of the error.
        importlib.import_module("mcp_kit.client.connection")
    root = _get_workspace_directory()
    for directory in (root / "notebooks", *sorted(root.glob("exercises/*")), Path.cwd()):
        file_names = find_shadowing_modules(directory) if directory.is_dir() else []
        if file_names:
            raise InvalidStateError(
                f"{directory.name}/{file_names[0]} shadows the module of that name"
            )
    return "none"


def _check_kernel() -> str:
    from jupyter_client.kernelspec import KernelSpecManager

    command = KernelSpecManager().get_kernel_spec("python3").argv[0]
    # Jupyter resolves an unqualified "python" to the interpreter that runs Jupyter.
    is_other_environment = (
        Path(shutil.which(command) or command).parent != Path(sys.executable).parent
    )
    if is_other_environment and not re.fullmatch(r"python[\d.]*", command):
        raise InvalidStateError(
            f"the python3 kernel runs {command}, and the kit is in {sys.prefix}"
        )
    return "uses the Python that has the kit"


def _check_widget_extension() -> str:
    from jupyter_core.paths import jupyter_path

    for directory in jupyter_path("labextensions", "@jupyter-widgets", "jupyterlab-manager"):
        package_path = Path(directory, "package.json")
        if package_path.is_file():
            version = json.loads(package_path.read_bytes())["version"]
            if int(version.split(".")[0]) < MIN_WIDGET_EXTENSION_VERSION:
                raise InvalidStateError(f"version {version} is too old for ipywidgets 8")
            return f"version {version} is installed"
    raise NotFoundError("JupyterLab has no widget extension")


def _check_stdio() -> str:
    from mcp_kit.servers import calculator

    return _call_add_tool(calculator.__file__)


def _check_loopback_http() -> str:
    from mcp_kit.servers import calculator
    from mcp_kit.wire.serving import serve

    with serve(calculator.server) as served:
        return _call_add_tool(served.url)


def _check_grading() -> str:
    """Grade the solution of the first exercise with a server check, and with a code check."""
    from mcp_kit.course import load_builtin_course
    from mcp_kit.grading.check_loading import load_checks
    from mcp_kit.grading.grader import grade_exercise

    graded_kinds: set[str] = set()
    graded_slugs = []
    for exercise in load_builtin_course().exercises:
        kinds = {check.kind for check in load_checks(exercise.checks_path, exercise.slug)}
        if kinds <= graded_kinds:
            continue
        for result in grade_exercise(exercise, exercise.solution_path, SERVER_TIMEOUT_SECONDS):
            if result.failure:
                raise InvalidStateError(
                    f"the solution of {exercise.slug} fails the check {result.title!r}: "
                    f"{result.failure.actual} {result.failure.cause}".rstrip()
                )
        graded_kinds |= kinds
        graded_slugs.append(exercise.slug)
        if graded_kinds == {"server", "code"}:
            break
    return f"every check passes for the solution of {' and of '.join(graded_slugs)}"


def _check_write_access() -> str:
    for directory in (_get_workspace_directory(), Path(tempfile.gettempdir())):
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(bytes(100_000))
            file.flush()
            os.fsync(file.fileno())
    return "the workspace and the temporary directory are writable"


ENVIRONMENT_CHECKS: list[tuple[str, Callable[[], str], str]] = [
    ("Python", _describe_python, "Install Python 3.11 or newer."),
    ("Versions", _check_versions, REINSTALL_INSTRUCTION),
    (
        "Shadowed modules",
        check_shadowed_modules,
        "Rename any file of yours that has a package's name, such as mcp.py.",
    ),
    (
        "Kernel",
        _check_kernel,
        "With the kit's Python, run `python -m ipykernel install --sys-prefix`, and remove "
        "the other python3 with `jupyter kernelspec remove`.",
    ),
    (
        "Widget front end",
        _check_widget_extension,
        "Install jupyterlab_widgets where JupyterLab runs, and restart it.",
    ),
    (
        "stdio",
        _check_stdio,
        "Allow Python to start subprocesses in your security software. "
        f"Otherwise: {REINSTALL_INSTRUCTION}",
    ),
    (
        "Loopback HTTP",
        _check_loopback_http,
        "Allow Python to use 127.0.0.1 in your firewall. Lessons that use stdio do not need it.",
    ),
    ("Grading", _check_grading, REINSTALL_INSTRUCTION),
    (
        "Write access",
        _check_write_access,
        "Free disk space, or use another directory: `mcp-kit lab --dir DIRECTORY`.",
    ),
]


def run_environment_checks() -> list[EnvironmentCheckResult]:
    """Run each of `ENVIRONMENT_CHECKS`. A check passes unless it raises an exception.

    Returns:
        One result for each check, in order.
    """
    _prestart_server_process()
    results = []
    for name, check, fix in ENVIRONMENT_CHECKS:
        passed = False
        try:
            detail = check()
            passed = True
        except KitError as error:
            detail = str(error)
        except Exception as error:
            detail = f"{type(error).__name__}: {error}"
        results.append(EnvironmentCheckResult(name, passed, _mask_private_values(detail), fix))
    return results


def format_summary(results: list[EnvironmentCheckResult]) -> str:
    """Format the results for a terminal or a notebook.

    Args:
        results: The results of `run_environment_checks`.

    Returns:
        One line for each result, the fix for each failure, and a conclusion.
    """
    is_ready = all(result.passed for result in results)
    conclusion = "This machine is ready." if is_ready else "This machine is not ready yet."
    return "\n".join(
        [
            *map(str, results),
            f"{conclusion} This summary contains no credentials, so you can share it.",
        ]
    )


def _prestart_server_process() -> None:
    """Start a process that imports the SDK in parallel with this one. Later launches fork it."""
    with contextlib.suppress(Exception):  # `_check_stdio` reports the error.
        from mcp_kit.process.launching import server_process_pool

        server_process_pool.prestart_process()


def _call_add_tool(target: str) -> str:
    from mcp_kit.client.connection import connect

    with connect(target, timeout=SERVER_TIMEOUT_SECONDS, validate_tool_results=False) as connection:
        result = connection.call_tool("add", {"a": 2, "b": 3}).structured_content
    if result != {"result": 5}:
        raise ServerError(f"add(a=2, b=3) returned {result}, not 5")
    return f"a tool call succeeded with protocol version {connection.protocol_version}"


def _get_workspace_directory() -> Path:
    """Return the workspace's root, or the directory in which it will be created."""
    selected_workspace = workspace.resolve_workspace()
    if selected_workspace is None:
        return Path.cwd()
    return (
        selected_workspace.root
        if selected_workspace.root.is_dir()
        else selected_workspace.root.parent
    )


def _mask_private_values(text: str) -> str:
    from mcp_kit.protocol.masking import Masker, find_named_secrets

    masker = Masker(find_named_secrets(os.environ, ()))
    return masker.mask_text(text).replace(str(Path.home()), "~")
