"""Locates a course in a directory, an installed package or a git repository."""

import importlib.metadata
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mcp_kit.course.loading import load_course
from mcp_kit.course.model import Course
from mcp_kit.course.paths import MANIFEST_NAME, SourceKind
from mcp_kit.errors import CourseError, ManifestError, NotFoundError

GIT_TIMEOUT_SECONDS = 300
_GIT_URL_PATTERN = re.compile(r"(git\+)?(https?|ssh|git|file)://|\w[\w.-]*@\w[\w.-]*:")
_PACKAGE_NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w.-]*")
_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s]+@")


@dataclass(frozen=True)
class CourseSource:
    """The location from which a course is loaded.

    Attributes:
        kind: The kind of `location`.
        location: A directory, the name of an installed package, or a git URL. A URL may end
            with `#BRANCH` or `#TAG`.
    """

    kind: SourceKind
    location: str


@dataclass(frozen=True)
class OpenedCourse:
    """A course that `open_course_source` has loaded.

    Attributes:
        course: The course.
        commit: The commit of a git source, whose `course.directory` is temporary. Otherwise "".
    """

    course: Course
    commit: str = ""


def parse_course_source(text: str) -> CourseSource:
    """Classify the value of `--course`.

    Args:
        text: A git URL, a directory, or the name of an installed package. A directory takes
            precedence over a package of the same name, if it contains `course.toml`.

    Returns:
        The source.

    Raises:
        NotFoundError: If `text` is none of these.
    """
    if _GIT_URL_PATTERN.match(text):
        return CourseSource("git", text.removeprefix("git+"))
    if Path(text, MANIFEST_NAME).is_file():
        return CourseSource("directory", text)
    if _find_distribution(text):
        return CourseSource("package", text)
    if Path(text).is_dir():
        raise NotFoundError(f"The directory {text} contains no {MANIFEST_NAME}.")
    if Path(text).is_file():
        raise NotFoundError(
            f"{text} is a file. Specify the directory that contains {MANIFEST_NAME}. Extract a "
            "zip file first, or install a wheel with pip and specify its package name."
        )
    raise NotFoundError(
        f"{_mask_credentials(text)!r} is not a directory, an installed package or a git URL."
    )


@contextmanager
def open_course_source(source: CourseSource) -> Iterator[OpenedCourse]:
    """Load the current version of a course. No code of the course runs.

    Args:
        source: The course's source.

    Yields:
        The course. The clone of a git source is deleted on exit.

    Raises:
        NotFoundError: If the package is not installed, or contains no course.
        CourseError: If the clone fails, or the course is invalid.
    """
    if source.kind == "directory":
        yield OpenedCourse(load_course(Path(source.location)))
    elif source.kind == "package":
        yield OpenedCourse(load_course(_find_package_course(source.location)))
    else:
        with tempfile.TemporaryDirectory(prefix="mcp-kit-") as directory:
            yield _clone_course(source.location, Path(directory).resolve())


def _find_distribution(name: str) -> importlib.metadata.Distribution | None:
    if not _PACKAGE_NAME_PATTERN.fullmatch(name):
        return None
    return next(iter(importlib.metadata.distributions(name=name)), None)


def _find_package_course(name: str) -> Path:
    distribution = _find_distribution(name)
    if distribution is None:
        raise NotFoundError(f"The package {name!r} is not installed.")
    paths = [path for path in distribution.files or [] if path.name == MANIFEST_NAME]
    if len(paths) != 1:
        raise NotFoundError(
            f"The package {name!r} must contain one {MANIFEST_NAME}, and it contains {len(paths)}."
        )
    return Path(paths[0].locate()).parent


def _clone_course(location: str, directory: Path) -> OpenedCourse:
    url, _, ref = location.partition("#")
    ref_options = [f"--branch={ref}"] if ref else []
    _run_git(location, "clone", "--quiet", "--depth=1", *ref_options, "--", url, str(directory))
    repository_name = _mask_credentials(location)
    if not (directory / MANIFEST_NAME).is_file():
        raise CourseError(f"The repository {repository_name} has no {MANIFEST_NAME} at its root.")
    commit = _run_git(location, f"--git-dir={directory / '.git'}", "rev-parse", "HEAD")
    try:
        return OpenedCourse(load_course(directory), commit)
    except ManifestError as error:
        raise CourseError(str(error).replace(str(directory), repository_name)) from None


def _run_git(location: str, *arguments: str) -> str:
    try:
        process = subprocess.run(
            ["git", *arguments],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=GIT_TIMEOUT_SECONDS,
        )
    except FileNotFoundError:
        reason = "git is not installed."
    except subprocess.TimeoutExpired:
        reason = f"git did not finish within {GIT_TIMEOUT_SECONDS} s."
    else:
        if process.returncode == 0:
            return process.stdout.strip()
        reason = " ".join(process.stderr.split())
    raise CourseError(_mask_credentials(f"Cannot clone {location}: {reason}"))


def _mask_credentials(text: str) -> str:
    return _CREDENTIALS_PATTERN.sub("***@", text)
