"""The kit's exceptions, by cause, its warnings, and cleanup after an exception."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mcp_kit.text import escape_control_characters, escape_surrogates


class KitError(Exception):
    """The base class of every error of the kit.

    The message states the cause, so IPython displays it without a traceback. A server's
    output may contain invalid UTF-8, so `str(error)` escapes surrogates.
    """

    def __str__(self) -> str:
        return escape_surrogates(super().__str__())

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class InvalidArgumentError(KitError):
    """An argument, or a value that the user entered, is invalid."""


class NotFoundError(KitError):
    """A named file, exercise, lesson or message does not exist."""


class InvalidStateError(KitError):
    """The operation is not possible in the object's state, such as after `close`."""


class LimitExceededError(KitError):
    """An input exceeds a documented limit of size, count or nesting depth."""


class FileAccessError(KitError):
    """The operating system could not read or write a file."""


class FileFormatError(KitError):
    """A file is corrupt, or is not in the expected format."""


class UnsupportedVersionError(FileFormatError):
    """A file has a format version that this release cannot read."""


class WorkspaceError(KitError):
    """There is no workspace, or the operation does not apply to the selected one."""


class CourseError(KitError):
    """A course is defective, so its author must correct it."""


class ManifestError(CourseError):
    """A course manifest is invalid.

    Args:
        path: The manifest file.
        key: The invalid key, such as `exercise[0].slug`, or "" for the whole file.
        reason: A sentence that states the defect.
    """

    def __init__(self, path: Path, key: str, reason: str) -> None:
        location = f"{path}, key {key}" if key else str(path)
        super().__init__(f"{location}: {reason}")
        self.path = path
        self.key = key


class ServerError(KitError):
    """A server could not be started, is unreachable, or the connection to it failed."""


class ModelError(KitError):
    """A model is unreachable, or returned an unusable response."""


class SandboxError(KitError):
    """The sandbox is not installed, or does not work on this machine."""


@contextmanager
def close_on_error(close: Callable[[], object]) -> Iterator[None]:
    """Call `close` if the block raises any exception, including KeyboardInterrupt, and re-raise.

    A constructor uses this once it has started a thread, a process or a listener. Its caller
    receives no object to close, and no finalizer runs while a kernel retains the traceback.

    Args:
        close: Releases the resource. It is not called if the block completes.
    """
    try:
        yield
    except BaseException:
        close()
        raise


def _write_to_stderr(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr, flush=True)


_warning_writer: Callable[[str], None] = _write_to_stderr


def set_warning_writer(writer: Callable[[str], None]) -> None:
    """Replace the destination of `print_warning` for the whole process.

    Args:
        writer: A function that receives the escaped text of each warning, on any thread.
    """
    global _warning_writer
    _warning_writer = writer


def print_warning(text: str) -> None:
    """Write a non-fatal diagnostic to stderr, or to the writer from `set_warning_writer`.

    Args:
        text: The diagnostic. Its control characters and surrogates are escaped.
    """
    _warning_writer(escape_surrogates(escape_control_characters(text)))
