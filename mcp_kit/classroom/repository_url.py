"""Parsing the clone URL of a git repository, or the URL of one of its pages on a git host."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs, unquote, urlsplit

from mcp_kit.errors import InvalidArgumentError

COURSE_DIRECTORIES = ("notebooks", "exercises", "solutions", "docs")
_HOST_ALIASES = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com"}
_HOST_ALIASES |= {f"www.{host}": host for host in ("github.com", "gitlab.com", "bitbucket.org")}
_SCP_ADDRESS = re.compile(r"(?P<authority>(?:[^/@]+@)?[^/:@]+):(?!\d+/)(?P<path>[^@]+)")
_HOST_NAME = re.compile(r"[\w-]+(\.[\w-]+)+")
_COMMIT_HASH = re.compile(r"[0-9a-f]{40}")
_LESSON_PATH = re.compile(r"notebooks/[^/]+\.ipynb")
# The path segments that introduce a ref, and whether a "file", a "path" or "nothing" follows it.
_PAGE_KINDS = {
    ("src", "branch"): "path",
    ("src", "tag"): "path",
    ("src", "commit"): "path",
    ("releases", "tag"): "nothing",
    ("src",): "path",
    ("tree",): "path",
    ("commits",): "path",
    ("blob",): "file",
    ("raw",): "file",
    ("blame",): "file",
    ("commit",): "nothing",
    ("tags",): "nothing",
}


@dataclass(frozen=True)
class Repository:
    """A git repository and a ref.

    Attributes:
        origin: A scheme, host and port, with no credentials.
        path: The repository's path on that host, such as `owner/name`.
        ref: A branch, tag or commit.
    """

    origin: str
    path: str
    ref: str


def parse_repository_url(url: str, ref: str | None = None) -> Repository:
    """Find the repository and the ref that a URL identifies, without using the network.

    Args:
        url: A clone URL, or the URL of a page on GitHub, GitLab, Gitea or Bitbucket.
        ref: A branch, tag or commit, which takes precedence over the one in `url`.

    Returns:
        The repository. Its ref is HEAD if neither argument specifies one.

    Raises:
        InvalidArgumentError: If `url` names no repository, an ambiguous ref or a subdirectory.
    """
    origin, segments, query = _split_url(url.strip())
    repository_segments, page_segments = _split_page_path(origin, segments)
    path = "/".join(repository_segments).removesuffix(".git")
    is_github_or_gitlab = origin in ("https://github.com", "https://gitlab.com")
    if not path or (is_github_or_gitlab and len(repository_segments) < 2):
        raise InvalidArgumentError(
            f"{origin}/{path} is not a repository. Specify {origin}/OWNER/NAME."
        )
    if page_segments:
        ref = _parse_page_ref(page_segments, ref, f"{origin}/{path}")
    elif not ref and not is_github_or_gitlab and parse_qs(query):
        raise InvalidArgumentError(
            f"The query string of this URL may select a ref of {origin}/{path}. "
            "Specify the ref with --ref, or remove the query string."
        )
    return Repository(origin, path, ref or "HEAD")


def _split_url(url: str) -> tuple[str, list[str], str]:
    """Return the web origin, the decoded path segments and the query string."""
    if "://" not in url:
        scp_address = _SCP_ADDRESS.fullmatch(url)
        if scp_address:
            url = scp_address.expand(r"ssh://\g<authority>/\g<path>")
        else:
            url = f"https://{url}"
    error = InvalidArgumentError(
        "Binder needs the URL of a public repository, such as https://HOST/OWNER/NAME."
    )
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise error from None
    host = parts.hostname or ""
    host = _HOST_ALIASES.get(host, host)
    if not _HOST_NAME.fullmatch(host):
        raise error
    origin = f"https://{host}"
    if parts.scheme in ("http", "https") and host not in _HOST_ALIASES.values():
        origin = f"{parts.scheme}://{host}" + (f":{port}" if port else "")
    return origin, [unquote(segment) for segment in parts.path.split("/") if segment], parts.query


def _split_page_path(origin: str, segments: list[str]) -> tuple[list[str], list[str]]:
    """Separate the repository's path from the path of a page inside it."""
    if origin in ("https://github.com", "https://bitbucket.org", "https://codeberg.org"):
        return segments[:2], segments[2:]
    if "-" in segments:
        index = segments.index("-")
        return segments[:index], segments[index + 1 :]
    # GitLab nests groups, and reserves these names so that they cannot be a project's.
    markers = ["tree", "blob", "raw", "blame", "commits"]
    if origin != "https://gitlab.com":
        markers += ["src", "commit", "releases", "pull", "pulls"]
    for index in range(2, len(segments) - 1):
        if segments[index] in markers:
            return segments[:index], segments[index:]
    return segments, []


def _parse_page_ref(page: list[str], explicit_ref: str | None, repository_url: str) -> str:
    prefix = next((key for key in _PAGE_KINDS if tuple(page[: len(key)]) == key), None)
    if prefix is None or len(page) == len(prefix):
        if explicit_ref:
            return explicit_ref
        raise InvalidArgumentError(
            f"The page {'/'.join(page)!r} names no branch, tag or commit. "
            f"Specify {repository_url}, with --ref for any ref but the default branch."
        )
    page_kind = _PAGE_KINDS[prefix]
    segments = page[len(prefix) :]
    if segments[:2] in (["refs", "heads"], ["refs", "tags"]) and segments[2:]:
        segments = segments[2:]
    if page_kind == "nothing":
        return explicit_ref or "/".join(segments)
    # A host writes REF/PATH, and both parts can contain slashes.
    split_count = max(1, len(segments) - 1) if page_kind == "file" else len(segments)
    paths_by_ref = {"/".join(segments[:end]): segments[end:] for end in range(1, split_count + 1)}
    is_fixed_ref = segments[0] == "HEAD" or _COMMIT_HASH.fullmatch(segments[0])
    is_lesson = _LESSON_PATH.fullmatch("/".join(segments[1:]))
    if explicit_ref and explicit_ref in paths_by_ref:
        url_ref = explicit_ref
    elif len(paths_by_ref) == 1 or is_fixed_ref or is_lesson:
        url_ref = segments[0]
    else:
        raise InvalidArgumentError(
            f"The URL is ambiguous: its ref could be {' or '.join(map(repr, paths_by_ref))}, "
            "with the rest as a path in the repository. Choose one with --ref."
        )
    directories = paths_by_ref[url_ref][:-1] if page_kind == "file" else paths_by_ref[url_ref]
    if directories and directories[0] not in COURSE_DIRECTORIES:
        raise build_subdirectory_error("/".join(directories), repository_url)
    return explicit_ref or url_ref


def build_subdirectory_error(subdirectory: str, repository_url: str) -> InvalidArgumentError:
    """Build the error for a course that appears not to be at the root of its repository.

    Args:
        subdirectory: The course's path in the repository.
        repository_url: The repository's URL.

    Returns:
        The error to raise.
    """
    return InvalidArgumentError(
        f"Binder builds the root of a repository, so it cannot install a course from the "
        f"subdirectory {subdirectory!r}. If the course is at the root, specify {repository_url} "
        "and --ref. Otherwise, move the course to a repository of its own."
    )
