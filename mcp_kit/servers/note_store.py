"""Stores each note as a Markdown file in one directory. The file name encodes the title.

Characters that some file system forbids are percent-encoded, so a title never acts as a path.
"""

import os
import unicodedata
import uuid
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from pathvalidate import FileNameValidator

MAX_FILE_NAME_BYTES = 250  # File systems allow 255.
MAX_BODY_CHARACTERS = 1_000_000
LOCK_TIMEOUT_SECONDS = 10
TITLE_TOO_LONG_MESSAGE = (
    f"That title is too long for a file name of at most {MAX_FILE_NAME_BYTES} bytes. Shorten it."
)

# The escape character itself, and the characters that Windows forbids in a file name.
_ESCAPED_CHARACTERS = frozenset('%/\\:*?"<>|')
# Windows device names, such as CON. The storage format stores the title "CLOCK$" unescaped.
_DEVICE_NAMES = frozenset(FileNameValidator(platform="windows").reserved_keywords) - {"CLOCK$"}
# The Unicode categories of control characters, surrogates, and line and paragraph separators.
_FORBIDDEN_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


class NoteError(Exception):
    """A note cannot be read or written. The message is suitable for a user or a model."""


class NoteStore:
    """Reads and writes the notes in a directory. Title lookups ignore case.

    Args:
        directory: The directory of the notes. The first write creates it.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def list_titles(self) -> list[str]:
        """List the notes without reading them.

        Returns:
            The titles, sorted without regard to case.
        """
        titles = [_decode_title(path) for path in self._list_files()]
        return sorted(titles, key=_normalize_title)

    def iter_notes(self) -> Iterator[tuple[str, str | NoteError]]:
        """Read every note, in order of file name.

        Yields:
            Each note's title with its text, or with the error that prevents reading it.
        """
        for path in sorted(self._list_files()):
            try:
                body = _read_text(path)
            except NoteError as error:
                yield _decode_title(path), error
            else:
                if body is not None:
                    yield _decode_title(path), body

    def read_note(self, title: str) -> str | None:
        """Read one note.

        Args:
            title: The note's title.

        Returns:
            The note's text, or None if no note has this title.

        Raises:
            NoteError: The file is unreadable or is not UTF-8.
        """
        path = self._find_file(title)
        return _read_text(path) if path else None

    def write_note(self, title: str, body: str, overwrite: bool) -> str:
        """Write one note atomically.

        Args:
            title: The note's title.
            body: The note's text.
            overwrite: Whether to replace an existing note that has this title.

        Returns:
            The stored title. A replaced note keeps the spelling of its existing title.

        Raises:
            NoteError: `title` is invalid, `body` exceeds `MAX_BODY_CHARACTERS`, the note exists
                and `overwrite` is false, or the file cannot be written.
        """
        if len(body) > MAX_BODY_CHARACTERS:
            raise NoteError(f"A note can contain at most {MAX_BODY_CHARACTERS:,} characters.")
        file_name = _encode_file_name(title)
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            # Several hosts may each run a server process on this directory.
            with FileLock(self.directory / ".lock", timeout=LOCK_TIMEOUT_SECONDS):
                existing_path = self._find_file(title)
                if existing_path and not overwrite:
                    raise NoteError(
                        f"There is already a note called {_decode_title(existing_path)!r}. "
                        "Choose another title, or set overwrite to replace it."
                    )
                path = existing_path or self.directory / file_name
                _write_text_atomically(path, body)
        except OSError as error:
            raise NoteError(f"The note could not be saved: {error.strerror}.") from None
        return _decode_title(path)

    def _list_files(self) -> list[Path]:
        if not self.directory.is_dir():
            return []
        with os.scandir(self.directory) as entries:
            return [Path(entry.path) for entry in entries if _is_note_file(entry)]

    def _find_file(self, title: str) -> Path | None:
        """Return the file for `title`, preferring an exact match to a case-insensitive one."""
        normalized_title = _normalize_title(title)
        first_match = None
        for path in self._list_files():
            stored_title = _decode_title(path)
            if stored_title == title.strip():
                return path
            if first_match is None and _normalize_title(stored_title) == normalized_title:
                first_match = path
        return first_match


def normalize_text(text: str) -> str:
    """Normalize text for comparisons that ignore case and how an accent is encoded.

    Args:
        text: The text to normalize.

    Returns:
        The case-folded NFKC form, which replaces compatibility characters such as ligatures.
        It is composed, so that "cafe" is not a substring of "café".
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())


def _is_note_file(entry: os.DirEntry[str]) -> bool:
    # Symbolic links are excluded, because their targets may be outside the directory.
    if not entry.is_file(follow_symlinks=False):
        return False
    return entry.name.lower().endswith(".md") and not entry.name.startswith(".")


def _read_text(path: Path) -> str | None:
    """Return the text of a note, or None if it was deleted after the directory was listed."""
    title = _decode_title(path)
    try:
        return path.read_bytes().decode("utf-8-sig")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise NoteError(f"The note {title!r} could not be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise NoteError(f"The note {title!r} is not UTF-8 text. Save it as UTF-8.") from None


def _write_text_atomically(path: Path, text: str) -> None:
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.tmp")
    # `_read_text` strips one byte-order mark, because some editors add one. Text that starts with
    # U+FEFF therefore needs a second mark to round-trip. Other text is written with none.
    encoding = "utf-8-sig" if text.startswith("\ufeff") else "utf-8"
    try:
        with temporary_path.open("xb") as file:
            file.write(text.encode(encoding))
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _normalize_title(title: str) -> str:
    """Return a key that is equal for titles whose file names collide on some file system."""
    decomposed_title = unicodedata.normalize("NFD", title.strip())
    return unicodedata.normalize("NFD", decomposed_title.upper().casefold())


def _decode_title(path: Path) -> str:
    # A file name that is not UTF-8 contains surrogates, which cannot be serialized as JSON.
    stem_bytes = path.stem.encode(errors="surrogateescape")
    return unquote(stem_bytes.decode(errors="backslashreplace"))


def _encode_file_name(title: str) -> str:
    """Return the file name for `title`. Raise `NoteError` if the title is invalid."""
    title = unicodedata.normalize("NFC", title.strip())
    if not title:
        raise NoteError("A note needs a title.")
    if any(unicodedata.category(character) in _FORBIDDEN_CATEGORIES for character in title):
        raise NoteError("A title must be one line of text, with no control characters.")
    file_name = _escape_title(title) + ".md"
    if len(unicodedata.normalize("NFD", file_name).encode()) > MAX_FILE_NAME_BYTES:
        raise NoteError(TITLE_TOO_LONG_MESSAGE)
    return file_name


def _escape_title(title: str) -> str:
    """Percent-encode the forbidden characters, and the first character of a reserved name."""
    characters = list(title)
    for index, character in enumerate(title):
        if character in _ESCAPED_CHARACTERS or (index == 0 and _is_reserved_name(title)):
            characters[index] = f"%{ord(character):02X}"
    return "".join(characters)


def _is_reserved_name(title: str) -> bool:
    """Return whether `title` would name a hidden file or a Windows device."""
    # Windows ignores the extension and trailing spaces when it matches a device name.
    stem = title.partition(".")[0].rstrip(" ")
    return title.startswith(".") or stem.upper() in _DEVICE_NAMES
