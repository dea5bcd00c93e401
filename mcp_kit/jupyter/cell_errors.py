"""Displaying an exception in a cell: the user's frames and an error hint, with secrets masked."""

import linecache
import os
import re
import traceback
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import TYPE_CHECKING

from mcp import MCPError
from mcp.server import MCPServer

from mcp_kit import sdk_internals
from mcp_kit.diagnostics.error_hints import find_error_hint
from mcp_kit.diagnostics.hint_rule import ErrorDetails, HintContext
from mcp_kit.diagnostics.tracebacks import format_frame, is_library_file, unwrap_exception_group
from mcp_kit.errors import KitError, ServerError
from mcp_kit.protocol.masking import Masker, find_named_secrets
from mcp_kit.wire.tap import get_tap_secrets
from mcp_kit.wire.template_hints import get_resource_uri_hint

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_ANSI_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")


def create_masker() -> Masker:
    """Create a masker for the kernel's output.

    Returns:
        A masker for the secrets in this process's environment and in its taps.
    """
    return Masker([*find_named_secrets(os.environ, ()), *get_tap_secrets()])


def mask_tracebacks(shell: "InteractiveShell") -> None:
    """Mask secrets in every later traceback, and in the error value that a notebook stores.

    Args:
        shell: The IPython shell to patch.
    """
    write_traceback = sdk_internals.get_traceback_writer(shell)

    def write_masked_traceback(
        error_type: type[BaseException], error: BaseException, entries: list[str]
    ) -> None:
        masker = create_masker()
        masked_entries = []
        for entry in entries:
            uncolored_entry = _ANSI_COLOR_CODE.sub("", entry)  # A color code can split a secret.
            masked_entry = masker.mask_text(uncolored_entry)
            masked_entries.append(entry if masked_entry == uncolored_entry else masked_entry)
        message = _get_message(error)
        masked_message = masker.mask_text(message)
        if masked_message != message:
            error = Exception(masked_message)
        write_traceback(error_type, error, masked_entries)

    sdk_internals.set_traceback_writer(shell, write_masked_traceback)


def show_error(
    shell: "InteractiveShell",
    error_type: type[BaseException],
    error: BaseException,
    error_traceback: TracebackType | None,
    tb_offset: int | None = None,
) -> None:
    """Display the underlying error, the user's frames and an error hint, without the SDK's frames.

    This is a handler for `InteractiveShell.set_custom_exc`. An error that is unrelated to MCP
    keeps IPython's traceback.

    Args:
        shell: The IPython shell.
        error_type: The class of `error`.
        error: The exception that the cell raised.
        error_traceback: The traceback of `error`.
        tb_offset: The number of outer frames that IPython's own traceback omits.
    """
    cause = unwrap_exception_group(error)
    hint = "\n".join(dict.fromkeys(_iterate_hints(shell, cause)))
    entries = []
    if isinstance(cause, BaseExceptionGroup):  # IPython would print it to stderr, unmasked.
        entries.append("".join(traceback.format_exception(cause)))
    elif cause is error and not hint and not _is_mcp_related(cause):
        shell.showtraceback((error_type, error, error_traceback), tb_offset=tb_offset)
        return
    else:
        if hint or isinstance(cause, ServerError) or not isinstance(cause, KitError | MCPError):
            # An error from a transport's task has a user frame only in its enclosing group.
            user_frames = _get_user_frames(cause.__traceback__) or _get_user_frames(error_traceback)
            for frame, line_number in user_frames:
                entries.append(_format_location(shell, frame, line_number))
        entries.append(_format_exception_line(cause))
    if hint:
        entries.append(f"\n{hint}")
    write_traceback = sdk_internals.get_traceback_writer(shell)
    write_traceback(type(cause), cause, entries)


def _is_mcp_related(error: BaseException) -> bool:
    if isinstance(error, KitError | MCPError):
        return True
    for frame, _ in traceback.walk_tb(error.__traceback__):
        package_name = frame.f_globals.get("__name__", "").partition(".")[0]
        if package_name in ("mcp", "mcp_kit"):
            return True
    return False


def _get_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"


def _format_exception_line(error: BaseException) -> str:
    if isinstance(error, MCPError):
        return f"{type(error).__name__} {error.code}: {error.message}"
    return f"{type(error).__name__}: {_get_message(error)}".removesuffix(": ")


def _iterate_hints(shell: "InteractiveShell", error: BaseException) -> Iterator[str]:
    """Yield the error hint of `error`, or of each member if it is a group."""
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _iterate_hints(shell, member)
        return
    if isinstance(error, KitError):
        return
    hint = _get_request_hint(shell, error) if isinstance(error, MCPError) else ""
    if not hint:
        hint = find_error_hint(_get_error_details(shell, error), HintContext.NOTEBOOK)
    if hint:
        yield hint


def _get_request_hint(shell: "InteractiveShell", error: MCPError) -> str:
    # A tap adds its hint as a note. `Client(server)` has no tap, so search the user's namespace.
    notes = "\n".join(getattr(error, "__notes__", ()))
    if notes:
        return notes
    uri_templates = []
    for value in list(shell.user_ns.values()):
        if type(value) is MCPServer:
            uri_templates.extend(sdk_internals.get_uri_templates(value))
    return get_resource_uri_hint(error, uri_templates)


def _get_error_details(shell: "InteractiveShell", error: BaseException) -> ErrorDetails:
    source_line = ""
    is_import_time = False
    user_frames = _get_user_frames(error.__traceback__)
    if user_frames:
        frame, line_number = user_frames[-1]
        file = frame.f_code.co_filename
        source_line = linecache.getline(file, line_number).strip()
        is_cell = shell.compile.format_code_name(file) is not None
        is_import_time = frame.f_code.co_name == "<module>" and not is_cell
    frame_labels = []
    for frame, _ in traceback.walk_tb(error.__traceback__):
        frame_labels.append(format_frame(frame.f_code.co_filename, frame.f_code.co_name))
    return ErrorDetails(
        type(error).__name__, _get_message(error), source_line, tuple(frame_labels), is_import_time
    )


def _get_user_frames(error_traceback: TracebackType | None) -> list[tuple[FrameType, int]]:
    # A re-raised error lists a frame twice. The later entry has the correct line number.
    line_numbers_by_frame = dict(traceback.walk_tb(error_traceback))
    user_frames = []
    for frame, line_number in line_numbers_by_frame.items():
        if not is_library_file(frame.f_code.co_filename):
            user_frames.append((frame, line_number))
    return user_frames


def _format_location(shell: "InteractiveShell", frame: FrameType, line_number: int) -> str:
    file = frame.f_code.co_filename
    label = " ".join(shell.compile.format_code_name(file) or ("File", file))
    return f"{label}, line {line_number}\n    {linecache.getline(file, line_number).strip()}"
