"""Imports a course's checks by path, and stores the checks that each course registers.

Each `checks/` directory is imported as a package of its own. Its files can therefore have any
name and import each other relatively, and two courses can use the same slug.
"""

import hashlib
import importlib
import importlib.util
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from mcp_kit.errors import CourseError
from mcp_kit.process.source_files import untracked_directories

PACKAGE_PREFIX = "_mcp_kit_checks_"


@dataclass(frozen=True)
class Check:
    """One requirement of an exercise.

    Attributes:
        title: The requirement, as the learner reads it.
        kind: "server" if `function` takes a `Submission`, or "code" if it takes a module.
        function: Raises `CheckFailedError` if the submission does not meet the requirement.
    """

    title: str
    kind: Literal["server", "code"]
    function: Callable[..., Any]


ChecksBySlug = dict[str, list[Check]]
_checks_by_directory: dict[Path, ChecksBySlug] = {}
_importing_course_checks: ContextVar[ChecksBySlug] = ContextVar("importing_course_checks")
_import_lock = threading.RLock()


def register_check(slug: str, check: Check) -> None:
    """Add a check to the course that `import_checks_module` is importing, if there is one.

    Args:
        slug: The exercise that the check belongs to.
        check: The check.
    """
    _importing_course_checks.get({}).setdefault(slug, []).append(check)


def load_checks(checks_path: Path, slug: str) -> list[Check]:
    """Load the checks of one exercise.

    Args:
        checks_path: The checks file of the exercise's lesson.
        slug: The exercise's slug.

    Returns:
        At least one check, in the order of registration.

    Raises:
        CourseError: If the file cannot be imported, or registers no check for `slug`.
    """
    with _import_lock:
        import_checks_module(checks_path.parent, checks_path.stem)
        checks = _checks_by_directory[checks_path.parent].get(slug)
    if not checks:
        raise CourseError(
            f"The exercise {slug!r} cannot be graded: {checks_path} registers no checks for it. "
            "This is a defect in the course, not in the answer."
        )
    return checks


def import_checks_module(checks_directory: Path, module_name: str) -> ModuleType:
    """Import a module of a course's `checks/` directory, once for each process.

    Args:
        checks_directory: The absolute path of the directory.
        module_name: A dotted name relative to the directory, such as `02_calculator`.

    Returns:
        The module.

    Raises:
        CourseError: If the module does not exist, or raises an exception when it is imported.
    """
    package_name = PACKAGE_PREFIX + hashlib.sha256(os.fsencode(checks_directory)).hexdigest()[:16]
    with _import_lock:
        if checks_directory not in _checks_by_directory:
            _create_package(package_name, checks_directory)
        token = _importing_course_checks.set(_checks_by_directory[checks_directory])
        try:
            return importlib.import_module(f"{package_name}.{module_name}")
        except BaseException as error:
            # A partial import has registered some checks, which a retry would register again.
            _unload_package(package_name, checks_directory)
            if isinstance(error, KeyboardInterrupt):
                raise
            path = checks_directory.joinpath(*module_name.split(".")).with_suffix(".py")
            raise CourseError(_describe_import_error(path, checks_directory, error)) from error
        finally:
            _importing_course_checks.reset(token)


def _create_package(package_name: str, checks_directory: Path) -> None:
    spec = ModuleSpec(package_name, None, is_package=True)
    spec.submodule_search_locations = [str(checks_directory)]
    sys.modules[package_name] = importlib.util.module_from_spec(spec)
    _checks_by_directory[checks_directory] = {}
    untracked_directories.add(f"{checks_directory}{os.sep}")


def _unload_package(package_name: str, checks_directory: Path) -> None:
    del _checks_by_directory[checks_directory]
    for name in list(sys.modules):
        if name.partition(".")[0] == package_name:
            del sys.modules[name]
    importlib.invalidate_caches()


def _describe_import_error(path: Path, checks_directory: Path, error: BaseException) -> str:
    location = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if Path(frame.filename).is_relative_to(checks_directory):
            location = f" ({Path(frame.filename).name}, line {frame.lineno})"
    return (
        f"Cannot import {path}: {type(error).__name__}: {error}{location}. "
        "This is a defect in the course, not in the answer."
    )
