"""Finding the user's own exception and source line in a traceback."""

import re
import sysconfig
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path, PureWindowsPath

from mcp_kit.diagnostics.error_hints import find_error_hint
from mcp_kit.diagnostics.hint_rule import ErrorDetails, HintContext

MAX_LOG_CHARACTERS = 200_000
MAX_MESSAGE_CHARACTERS = 500
MAX_SOURCE_LINE_CHARACTERS = 200
CELL_FILE_NAME = "a notebook cell"

_LIBRARY_PREFIXES = (
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]),
    "<frozen",
    "<string>",
)
_LIBRARY_DIRECTORY = re.compile(r"(site|dist)-packages|[/\\]lib[/\\]python3")
_CELL_FILE = re.compile(r"ipykernel_\d+|<ipython-input")
_GROUP_MARGIN = re.compile(r"^\s+\| ?")
_FRAME_LINE = re.compile(
    r'\s*File "(?P<file>.+)", line (?P<line_number>\d+)(?:, in (?P<function>.+))?'
)
_EXCEPTION_LINE = re.compile(r"(?:[\w.<>]+\.)?(?P<type_name>[A-Za-z_]\w*)(?:: (?P<message>.*))?$")
_VALIDATION_REASON = re.compile(r"\n(?:(?P<field>\S.*)\n)?  (?P<reason>\S.*?) \[type=")
_GROUP_TYPE_NAMES = ("ExceptionGroup", "BaseExceptionGroup")
_WRAPPER_TYPE_NAMES = (*_GROUP_TYPE_NAMES, "UnexpectedToolError", "UnexpectedResourceError")


@dataclass(frozen=True)
class ParsedTraceback:
    """An exception, and the innermost line of the user's code that it passed through.

    Attributes:
        type_name: The unqualified class name.
        message: The first line of the message, truncated to `MAX_MESSAGE_CHARACTERS`.
        file: The user's file, `CELL_FILE_NAME`, or "" if every frame is in a library.
        line_number: The line in `file`.
        source_line: The text of that line, truncated to `MAX_SOURCE_LINE_CHARACTERS`.
        frames: The result of `format_frame` for each frame, outermost first.
    """

    type_name: str
    message: str
    file: str = ""
    line_number: int = 0
    source_line: str = ""
    frames: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def exception_line(self) -> str:
        """`Type: message`, or only the type if there is no message."""
        return f"{self.type_name}: {self.message}" if self.message else self.type_name

    @property
    def location(self) -> str:
        """The file name and line number, or "" if there is no user frame."""
        if not self.file:
            return ""
        if self.file == CELL_FILE_NAME:
            return f"line {self.line_number} of its cell"
        return f"{PureWindowsPath(self.file).name} line {self.line_number}"

    def __str__(self) -> str:
        return self.format_report(HintContext.SCRIPT)

    def get_hint(self, context: HintContext = HintContext.SCRIPT) -> str:
        """Find the error hint for this exception.

        Args:
            context: Where the server's launch settings are written.

        Returns:
            The error hint, or "" when there is none.
        """
        if context is HintContext.NOTEBOOK:  # The code ran in a server, and not as a cell.
            context = HintContext.SCRIPT
        details = ErrorDetails(self.type_name, self.message, self.source_line, self.frames)
        return find_error_hint(details, context)

    def format_report(self, context: HintContext, *, has_hint: bool = True) -> str:
        """Describe the exception to the user.

        Args:
            context: Where the server's launch settings are written.
            has_hint: False if the caller adds a more specific hint.

        Returns:
            The exception line, the user's line and the error hint, on indented lines.
        """
        location = f"{self.location}: {self.source_line}".removesuffix(": ")
        lines = (self.exception_line, location, self.get_hint(context) if has_hint else "")
        return "\n".join(f"  {line}" for line in lines if line)


@dataclass(frozen=True)
class _Frame:
    file: str
    line_number: int
    function_name: str
    source_line: str


def format_frame(file: str, function_name: str) -> str:
    """Format a frame for `ErrorDetails.frames`.

    Args:
        file: The path of the frame's source file.
        function_name: The name of the frame's function.

    Returns:
        `path:function`, with forward slashes.
    """
    return file.replace("\\", "/") + f":{function_name}"


def is_library_file(file: str) -> bool:
    """Distinguish library code from the user's code.

    Args:
        file: The file name of a frame.

    Returns:
        Whether the code is generated, or is in Python, the kit or an installed package.
    """
    return file.startswith(_LIBRARY_PREFIXES) or _LIBRARY_DIRECTORY.search(file) is not None


def parse_traceback(log: str) -> ParsedTraceback | None:
    """Find the most relevant exception in the output of another process.

    Args:
        log: Any text. Only its last `MAX_LOG_CHARACTERS` are parsed.

    Returns:
        The last exception that has a user frame, or else the first exception, or else None.
    """
    exceptions: list[ParsedTraceback] = []
    group: ParsedTraceback | None = None
    for exception in _iterate_logged_exceptions(log[-MAX_LOG_CHARACTERS:]):
        if exception.type_name not in _WRAPPER_TYPE_NAMES:
            exceptions.append(exception)
        elif exception.file and exception.type_name in _GROUP_TYPE_NAMES:
            group = exception
    for exception in reversed(exceptions):
        if exception.file:
            return exception
    if not exceptions:
        return None
    first_exception = exceptions[0]
    if group is None:
        return first_exception
    # An error from a library's task has a user frame only in its enclosing group.
    return replace(
        group,
        type_name=first_exception.type_name,
        message=first_exception.message,
        frames=group.frames + first_exception.frames,
    )


def summarize_exception(error: BaseException) -> ParsedTraceback | None:
    """Build a `ParsedTraceback` from an exception that was raised in this process.

    Args:
        error: The exception. If it has no user frame, its `__cause__` is used instead.

    Returns:
        The exception with only its user frames, unmasked. None if it has no traceback, or is
        only a wrapper, such as a group of several exceptions.
    """
    error, frames = _find_user_exception(error)
    type_name = type(error).__name__
    # Unlike `str(error)`, this includes Python's "Did you mean" suggestion and cannot raise.
    message = str(traceback.TracebackException(type(error), error, None, compact=True))
    if isinstance(error, SyntaxError) and error.lineno is not None:
        message = error.msg
        frames.append(_Frame(error.filename or "<string>", error.lineno, "", error.text or ""))
    if not frames or type_name in _WRAPPER_TYPE_NAMES:
        return None
    first_line = message.splitlines()[0] if message else ""
    return _create_parsed_traceback(type_name, first_line, message, frames)


def unwrap_exception_group(error: BaseException) -> BaseException:
    """Remove each enclosing exception group that has only one member.

    Args:
        error: Any exception.

    Returns:
        An exception that is not a group, or a group that has several members.
    """
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def format_user_traceback(error: BaseException) -> str:
    """Format an exception that was raised in this process, without library frames.

    Args:
        error: The exception. If it has no user frame, its `__cause__` is used instead.

    Returns:
        A traceback in Python's format.
    """
    error, frames = _find_user_exception(error)
    lines = ["Traceback (most recent call last):"]
    for frame in frames:
        lines.append(f'  File "{frame.file}", line {frame.line_number}, in {frame.function_name}')
        lines.append(f"    {frame.source_line}")
    lines.append("".join(traceback.format_exception_only(error)).rstrip())
    return "\n".join(lines)


def _find_user_exception(error: BaseException) -> tuple[BaseException, list[_Frame]]:
    """Return the first cause that has user frames, or else the root cause and its last frame."""
    while True:
        error = unwrap_exception_group(error)
        stack = traceback.extract_tb(error.__traceback__)
        user_frames = []
        for summary in stack:
            if not is_library_file(summary.filename):
                file = CELL_FILE_NAME if _CELL_FILE.search(summary.filename) else summary.filename
                user_frames.append(_create_frame(file, summary))
        if user_frames:
            return error, user_frames
        if error.__cause__ is None:
            return error, [_create_frame("<frozen sdk>", summary) for summary in stack[-1:]]
        error = error.__cause__


def _create_frame(file: str, summary: traceback.FrameSummary) -> _Frame:
    return _Frame(file, summary.lineno or 0, summary.name, summary.line or "")


def _iterate_logged_exceptions(log: str) -> Iterator[ParsedTraceback]:
    lines = [_GROUP_MARGIN.sub("", line) for line in log.splitlines()]
    frames: list[_Frame] = []
    for line, next_line in pairwise([*lines, ""]):
        match = _FRAME_LINE.match(line)
        if match:
            source_line = next_line if next_line.startswith("    ") else ""
            line_number = int(match["line_number"])
            frames.append(_Frame(match["file"], line_number, match["function"] or "", source_line))
            continue
        match = _EXCEPTION_LINE.match(line)
        if match and (frames or match["type_name"] == "SyntaxError"):
            type_name = match["type_name"]
            full_text = log[log.rfind(line) :] if type_name == "ValidationError" else line
            yield _create_parsed_traceback(type_name, match["message"] or "", full_text, frames)
            frames = []


def _create_parsed_traceback(
    type_name: str, first_line: str, full_text: str, frames: list[_Frame]
) -> ParsedTraceback:
    """Combine the parts of an exception. `full_text` includes the later lines of its message."""
    message = first_line[:MAX_MESSAGE_CHARACTERS]
    if type_name == "ValidationError":  # pydantic puts the field and the reason on later lines.
        match = _VALIDATION_REASON.search(full_text)
        if match:
            message = ": ".join(filter(None, [message, match["field"], match["reason"]]))
    frame_labels = tuple(format_frame(frame.file, frame.function_name) for frame in frames)
    for frame in reversed(frames):
        if not is_library_file(frame.file):
            source_line = frame.source_line.strip()[:MAX_SOURCE_LINE_CHARACTERS]
            return ParsedTraceback(
                type_name, message, frame.file, frame.line_number, source_line, frame_labels
            )
    return ParsedTraceback(type_name, message, frames=frame_labels)
