"""Binder links for a repository that contains this course."""

import subprocess
from functools import partial
from pathlib import Path
from urllib.parse import quote

from mcp_kit.classroom.repository_url import (
    Repository,
    build_subdirectory_error,
    parse_repository_url,
)
from mcp_kit.course.model import Course
from mcp_kit.errors import InvalidArgumentError, NotFoundError

BINDER_URL = "https://mybinder.org"


def format_binder_links(
    course: Course,
    repository: str | None = None,
    ref: str | None = None,
    git_directory: Path | None = None,
) -> str:
    """Build the Markdown for a Binder badge and a link to each lesson.

    Args:
        course: The course that the repository contains.
        repository: The URL of the repository or of a page in it. The default is the git remote.
        ref: A branch, tag or commit. The default is the URL's, or else the current branch.
        git_directory: The clone whose remote is read. The default is the working directory.

    Returns:
        The badge, and a list with a link for each lesson that the course does not inherit.

    Raises:
        NotFoundError: If there is no git remote, or every lesson is inherited.
        InvalidArgumentError: If the URL does not identify one repository and ref.
    """
    if repository:
        location = parse_repository_url(repository, ref)
    else:
        location = _read_git_remote(course, ref, git_directory)
    lessons = course.own_lessons
    if not lessons:
        raise NotFoundError(
            "Every lesson is inherited, so the repository has no lesson to link to."
        )
    badge = f"![Open in Binder]({BINDER_URL}/badge_logo.svg)"
    lines = [f"[{badge}]({_format_launch_url(location, lessons[0].name)})", ""]
    for lesson in course.lessons:
        title = f"{lesson.number.capitalize()} · {lesson.title}"
        if course.is_inherited(lesson.notebook_path):
            lines.append(f"- {title} (inherited, so it is not in this repository)")
        else:
            lines.append(f"- [{title}]({_format_launch_url(location, lesson.name)})")
    return "\n".join(lines)


def find_binder_urls(
    course: Course, repository: str | None = None, ref: str | None = None
) -> dict[str, str]:
    """Build the Binder URL of each notebook that the course's repository contains.

    Args:
        course: The course. A notebook that it inherits is not in its repository, and has no URL.
        repository: The URL of the repository. The default is the git remote of the course's
            directory, if git tracks the course there.
        ref: A branch, tag or commit. The default is the URL's, or else the current branch.

    Returns:
        The URLs, by the notebook's stem. There are none if `repository` is None, and the
        course has no remote that Binder can use.

    Raises:
        InvalidArgumentError: If `repository` does not identify one repository and ref.
    """
    if repository:
        location = parse_repository_url(repository, ref)
    else:
        # An installed course can be in a virtual environment inside an unrelated repository.
        if _run_git(course.directory, "ls-files", "--full-name", "course.toml") != "course.toml":
            return {}
        try:
            location = _read_git_remote(course, ref, course.directory)
        except (NotFoundError, InvalidArgumentError):
            return {}
    names = [path.stem for path in course.notebook_paths if not course.is_inherited(path)]
    return {name: _format_launch_url(location, name) for name in names}


def _format_launch_url(repository: Repository, notebook_name: str) -> str:
    notebook_path = f"lab/tree/notebooks/{quote(notebook_name)}.ipynb"
    return f"{BINDER_URL}/v2/{_format_binder_spec(repository)}?urlpath={notebook_path}"


def _format_binder_spec(repository: Repository) -> str:
    """Format PROVIDER/SPEC as the classes in BinderHub's `repoproviders.py` parse it."""
    if repository.origin == "https://github.com":
        # This provider keeps the slashes of a ref, and does not decode it as the others do.
        return f"gh/{quote(repository.path)}/{quote(repository.ref)}"
    ref = quote(repository.ref, safe="")
    if repository.origin == "https://gitlab.com":
        return f"gl/{quote(repository.path, safe='')}/{ref}"
    clone_url = f"{repository.origin}/{quote(repository.path)}"
    return f"git/{quote(clone_url, safe='')}/{ref}"


def _read_git_remote(course: Course, ref: str | None, git_directory: Path | None) -> Repository:
    """Locate the current branch's upstream, or else the same branch on the default remote."""
    run_git = partial(_run_git, git_directory)
    remotes = run_git("remote").split()
    if not remotes:
        raise NotFoundError(
            "This directory has no git remote. Specify the URL: mcp-kit links REPO_URL"
        )
    branch = run_git("branch", "--show-current")
    remote = run_git("config", f"branch.{branch}.remote")
    if remote in remotes:
        branch = run_git("config", f"branch.{branch}.merge").removeprefix("refs/heads/") or branch
    else:
        remote = "origin" if "origin" in remotes else remotes[0]
    url = run_git("remote", "get-url", remote)
    repository = parse_repository_url(url, ref or branch or run_git("rev-parse", "HEAD"))
    for lesson in course.own_lessons[:1]:
        notebook = f"notebooks/{lesson.name}.ipynb"
        tracked_paths = run_git("ls-files", "--full-name", f":/*{notebook}").splitlines()
        if tracked_paths and notebook not in tracked_paths:
            subdirectory = tracked_paths[0].removesuffix(f"/{notebook}")
            raise build_subdirectory_error(subdirectory, f"{repository.origin}/{repository.path}")
    return repository


def _run_git(directory: Path | None, *arguments: str) -> str:
    """Return git's output, or "" if git fails or is not installed."""
    try:
        process = subprocess.run(
            ["git", *arguments], cwd=directory, capture_output=True, encoding="utf-8"
        )
    except OSError:
        return ""
    return process.stdout.strip() if process.returncode == 0 else ""
