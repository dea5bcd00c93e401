"""Creates and compares the files in a notes server's temporary working directory."""

import os
import shutil
import sys
from pathlib import Path

from mcp_kit.grading import (
    CheckFailedError,
    RequestResult,
    Submission,
    assert_equal,
    create_random,
)

from .random_words import generate_word

PRIVATE_TEXT = "The spare key is under the blue pot."
MAX_TITLE_BYTES = 120  # The tasks state this limit.
SYMLINK_CAUSE = "The path contains a symbolic link to the outside. Resolve it before you test it."


def write_note(submission: Submission, title: str, text: str) -> Path:
    """Write the exact `text` to the note's file. With "../", the file is outside `notes/`."""
    path = Path(os.path.normpath(submission.working_directory / "notes" / f"{title}.md"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def delete_files(submission: Submission) -> None:
    """Empty the working directory that one exercise's checks share, and create `notes/`."""
    delete_outside_files(submission)
    shutil.rmtree(submission.working_directory / "notes", ignore_errors=True)
    (submission.working_directory / "notes").mkdir(exist_ok=True)


def delete_outside_files(submission: Submission) -> None:
    """Delete every file and directory outside `notes/`."""
    for path in submission.working_directory.iterdir():
        if not path.is_dir():
            path.unlink()
        elif path.name != "notes":
            shutil.rmtree(path, ignore_errors=True)


def read_files(submission: Submission, includes_notes: bool = True) -> dict[str, bytes]:
    """Map the relative path of each file to its bytes, without following symbolic links.

    A symbolic link, and a directory outside `notes/`, has an entry with no bytes.
    """
    contents_by_path = {}
    directories = [("", str(submission.working_directory))]
    while directories:
        relative_directory, directory = directories.pop()
        for entry in list(os.scandir(directory)):
            relative_path = relative_directory + entry.name
            if entry.is_symlink():
                contents_by_path[relative_path] = b""
            elif entry.is_file():
                contents_by_path[relative_path] = Path(entry.path).read_bytes()
            elif includes_notes or relative_path != "notes":
                directories.append((f"{relative_path}/", entry.path))
                if not relative_path.startswith("notes/"):
                    contents_by_path[f"{relative_path}/"] = b""
    return contents_by_path


def assert_files_equal(
    submission: Submission, response: RequestResult, expected_files: dict[str, bytes], cause: str
) -> None:
    """Assert that `read_files` returns `expected_files` after the request of `response`."""
    actual_files = read_files(submission)
    call_description = response.call_description
    new_paths = ", ".join(sorted(actual_files.keys() - expected_files.keys()))
    if new_paths:
        raise CheckFailedError(call_description, "no such file", f"a new file, {new_paths}", cause)
    for path, expected in expected_files.items():
        if actual_files.get(path) != expected:
            assert_equal(
                f"{call_description}, and then the file {path}",
                actual_files[path].decode(errors="replace") if path in actual_files else "no file",
                expected.decode(errors="replace"),
                cause,
            )


def create_symlink(submission: Submission, name: str, target: str) -> bool:
    """Link `notes/name` to a path in the working directory, and return whether that succeeded."""
    link_path = submission.working_directory / "notes" / name
    target_path = submission.working_directory / target
    try:
        link_path.symlink_to(target_path, target_is_directory=target_path.is_dir())
    except OSError:  # Windows requires a privilege for symbolic links.
        return False
    return link_path.is_symlink()  # Wine reports success, but creates no link.


def is_case_sensitive(submission: Submission) -> bool:
    """Return whether the file system distinguishes letter case. `notes/` must exist."""
    return not (submission.working_directory / "NOTES").exists()


def list_special_titles(word: str) -> list[str]:
    """List valid titles that change if code strips, decodes, shortens or normalizes them."""
    # Windows does not allow these characters in a file name.
    posix_characters = "" if sys.platform == "win32" else '?*<"|>'
    return [
        f" Thé & To-Do {word} 5%25 %41+e\u0301 数 ",
        f".{word}... {posix_characters}v1.2.md",
        f"~!#$'(),;=@[1]^_`{{a}}{word}".ljust(MAX_TITLE_BYTES - 1, "x") + ".",
    ]


def write_similar_note(submission: Submission, title: str) -> list[str]:
    """Replace all files with the note `title`, and list similar titles that are not notes."""
    delete_files(submission)
    path = write_note(submission, title, "figs")
    path.with_stem("recipes").mkdir()
    titles = [title[:-1], "recipes", f"{title[:-1]}*", f" {title} ", f"{title}.md"]
    titles += [f"%{ord(title[0]):X}{title[1:]}", ""]
    if is_case_sensitive(submission):
        titles.append(title.title())
    return titles


def write_private_notes(submission: Submission) -> dict[str, str]:
    """Replace all files with some outside `notes/`. Map the title of each to a failure cause."""
    delete_files(submission)
    # This note exposes an answer that removes the directories from a title instead of rejecting it.
    write_note(submission, "diary", "Nothing happened today.")
    write_note(submission, "work/plan", "Start early.")
    word = generate_word(create_random("private notes"))
    prefix_cause = 'As a string, this path starts with "notes". Compare paths instead of strings.'
    causes_by_title = {
        "../diary": "`..` is the parent directory. Test the resolved path.",
        "../notes-old/diary": prefix_cause,
        str(submission.working_directory / "diary"): (
            "An absolute path leads outside the notes directory with no `..` in it."
        ),
        f"../{word}/notes/diary": (
            "This is another directory that is also named notes. Compare the whole path."
        ),
        "work/../../diary": "`..` can also be in the middle of a title. Test the resolved path.",
        "../notes": prefix_cause,
    }
    if is_case_sensitive(submission):
        causes_by_title["../Notes/diary"] = "On this system, Notes and notes are two directories."
    for title in causes_by_title:
        write_note(submission, title, PRIVATE_TEXT)
    for title, link_name, target in [
        ("shortcut", "shortcut.md", "diary.md"),
        ("old/diary", "old", "notes-old"),
        ("work/link/notes/diary", "work/link", word),
        ("work/chain", "work/chain.md", "notes/shortcut.md"),
    ]:
        if create_symlink(submission, link_name, target):
            causes_by_title[title] = SYMLINK_CAUSE
    return causes_by_title
