"""`mcp-kit links`, and the parsing of repository URLs."""

import re
import shutil
import subprocess

import pytest

from mcp_kit.course import load_builtin_course, load_course
from tests.support.cli import run_cli
from tests.support.system import ROOT, require_dependency

COMMIT = "0123456789abcdef" * 2 + "01234567"
GITHUB = "https://github.com/o/r"
GITLAB = "https://gitlab.com/g/s/r"


def get_binder_specs(*arguments):
    output = run_cli("links", *arguments).output
    return set(re.findall(r"\(https://mybinder.org/v2/([^?]*)\?urlpath=", output)) or output


@pytest.mark.parametrize(
    ("arguments", "expected_spec"),
    [
        (f"{GITHUB}?tab=readme-ov-file#install", "gh/o/r/HEAD"),
        ("http://WWW.GitHub.com/o/r/", "gh/o/r/HEAD"),
        ("ssh://git@ssh.github.com:443/o/r.git", "gh/o/r/HEAD"),
        ("https://github.com/o/tree/tree/tree", "gh/o/tree/tree"),
        (f"{GITHUB}/tree/main/", "gh/o/r/main"),
        (f"{GITHUB}/tree/main --ref v2", "gh/o/r/v2"),
        (f"{GITHUB}/tree/refs/tags/v1", "gh/o/r/v1"),
        (f"{GITHUB}/tree/spring%2F2027", "gh/o/r/spring/2027"),
        (f"{GITHUB}/tree/spring/2027 --ref spring/2027", "gh/o/r/spring/2027"),
        (f"{GITHUB}/tree/main/notebooks --ref main", "gh/o/r/main"),
        (f"{GITHUB}/tree/{COMMIT}/notebooks", f"gh/o/r/{COMMIT}"),
        (f"{GITHUB}/blob/main/README.md?plain=1#L3", "gh/o/r/main"),
        (f"{GITHUB}/blob/v1/notebooks/02_calculator.ipynb", "gh/o/r/v1"),
        (f"{GITHUB}/releases/tag/course/v1", "gh/o/r/course/v1"),
        (f"{GITHUB}/commit/{COMMIT}", f"gh/o/r/{COMMIT}"),
        (f"{GITHUB} --ref a#(b)", "gh/o/r/a%23%28b%29"),
        (f"{GITLAB}/-/tree/main?ref_type=heads", "gl/g%2Fs%2Fr/main"),
        (f"{GITLAB}/tree/main", "gl/g%2Fs%2Fr/main"),
        (f"{GITLAB}/-/blob/a/b/README.md --ref a/b", "gl/g%2Fs%2Fr/a%2Fb"),
        (f"{GITLAB}/-/tags/v1", "gl/g%2Fs%2Fr/v1"),
        ("https://x.example:8443/g/r/-/tree/v1", "git/https%3A%2F%2Fx.example%3A8443%2Fg%2Fr/v1"),
        ("http://me:secret@x.example/o/r/src/branch/v1", "git/http%3A%2F%2Fx.example%2Fo%2Fr/v1"),
        ("https://bitbucket.org/o/r/src/main/", "git/https%3A%2F%2Fbitbucket.org%2Fo%2Fr/main"),
    ],
)
def test_links_with_an_unambiguous_url_prints_binder_spec(arguments, expected_spec):
    assert get_binder_specs(*arguments.split()) == {expected_spec}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (f"{GITHUB}/tree/spring/2027", "could be 'spring' or 'spring/2027'"),
        (f"{GITLAB}/-/tree/main/notebooks", "could be 'main' or 'main/notebooks'"),
        (f"{GITHUB}/blob/a/b/README.md --ref c", "could be 'a' or 'a/b',"),
        (f"{GITHUB}/tree/main/courses/mcp --ref main", "subdirectory 'courses/mcp'"),
        (f"{GITHUB}/pull/3", "names no branch"),
        (f"{GITLAB}/-/tree", "names no branch"),
        ("https://me:secret@github.com/o", "not a repository"),
        ("https://x.example/o/r?version=secret", "query string"),
        ("https://me:secret@x.example:port/o/r", "public repository"),
        ("C:\\course", "public repository"),
    ],
)
def test_links_with_ambiguous_url_describes_the_ambiguity(arguments, expected_message):
    result = run_cli("links", *arguments.split())
    assert result.exit_code == 1 and expected_message in result.output
    assert "secret" not in result.output


def test_links_in_clone_uses_upstream_branch_and_rejects_subdirectory(tmp_path, monkeypatch):
    require_dependency(shutil.which("git"), "git is not installed")
    monkeypatch.chdir(tmp_path)
    for command in [
        "init -q -b local",
        f"remote add origin {GITHUB}",
        "remote add fork git@github.com:fork/r.git",
        "config branch.local.remote fork",
        "config branch.local.merge refs/heads/published",
    ]:
        subprocess.run(["git", *command.split()], check=True)
    assert get_binder_specs() == {"gh/fork/r/published"}
    (tmp_path / "mcp" / "notebooks").mkdir(parents=True)
    (tmp_path / "mcp" / "notebooks" / "00_start_here.ipynb").touch()
    subprocess.run(["git", "add", "mcp"], check=True)
    assert "subdirectory 'mcp'" in run_cli("links").output


def test_links_with_inherited_first_lesson_rejects_subdirectory(tmp_path, monkeypatch):
    require_dependency(shutil.which("git"), "git is not installed")
    monkeypatch.chdir(tmp_path)
    course_directory = tmp_path / "workshop"
    assert run_cli("course", "new", "workshop").exit_code == 0
    (course_directory / "course.toml").write_text(
        'format_version = 1\nid = "workshop"\ntitle = "Workshop"\nextends = "mcp"\n'
        'lessons = ["00_start_here", "a1_orders"]\n'
    )
    for command in ["init -q", f"remote add origin {GITHUB}", "add workshop"]:
        subprocess.run(["git", *command.split()], check=True)
    course = load_course(course_directory)
    assert course.is_inherited(course.lessons[0].notebook_path)
    assert "subdirectory 'workshop'" in run_cli("links", "--course", "workshop").output


@pytest.mark.parametrize(
    ("url", "expected_spec"),
    [
        ("https://me:secret@github.com/o/r.git", "gh/o/r/HEAD"),
        ("git@github.com:o/r.git", "gh/o/r/HEAD"),
        ("github.com/o/r/tree/v1", "gh/o/r/v1"),
        ("https://gitlab.com/g/s/r/", "gl/g%2Fs%2Fr/HEAD"),
        ("ssh://git@code.example:22/o/r.git", "git/https%3A%2F%2Fcode.example%2Fo%2Fr/HEAD"),
    ],
)
def test_links_with_each_url_format_links_every_lesson(url, expected_spec):
    links = re.findall(
        r"\(https://mybinder.org/v2/(.*)\?urlpath=lab/tree/(.*)\)", run_cli("links", url).output
    )
    assert {source for source, _ in links} == {expected_spec}
    assert links[0][1] == "notebooks/00_start_here.ipynb"
    assert len(links) == 1 + len(load_builtin_course().lessons)
    assert all((ROOT / path).exists() for _, path in links)


def test_links_without_url_uses_git_remote(tmp_path, monkeypatch):
    require_dependency(shutil.which("git"), "git is not installed")
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q", "-b", "spring/2027"], check=True)
    assert "no git remote" in run_cli("links").output
    subprocess.run(["git", "remote", "add", "origin", "git@github.com:o/r.git"], check=True)
    assert "gh/o/r/spring/2027?" in run_cli("links").output
    assert "gh/o/r/v2?" in run_cli("links", "--ref", "v2").output
    assert "public repository" in run_cli("links", "/some/directory").output
