"""`%load_ext mcp_kit`: the IPython extension, which adapts the SDK to a notebook."""

import asyncio
import importlib
import logging
import sys

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from mcp_kit import sdk_internals
from mcp_kit.diagnostics.stdio_failures import describe_handler_crash
from mcp_kit.errors import print_warning, set_warning_writer
from mcp_kit.jupyter.cell_errors import create_masker, mask_tracebacks, show_error
from mcp_kit.jupyter.cell_hooks import DefinitionTracker, EventLoopHeartbeat
from mcp_kit.jupyter.exercise_magic import ExerciseMagic
from mcp_kit.jupyter.expect_error_magic import ExpectErrorMagic
from mcp_kit.learner.live_class import resume_delivery
from mcp_kit.process.launching import server_process_pool
from mcp_kit.views.html import View, render_template
from mcp_kit.wire.event_loop import schedule_call
from mcp_kit.wire.sdk_logging import format_log_record, has_log_fallback, set_log_fallback
from mcp_kit.wire.tap import tap


def _display_warning(text: str) -> None:
    """Display a warning as a card, because JupyterLab styles stderr as an error."""
    display(View(render_template("note.html", text=text), f"Note: {text}"))


def _print_log_record(record: logging.LogRecord) -> None:
    """Print one of the SDK's warnings as a short masked note."""
    masker = create_masker()
    crash_report = describe_handler_crash(format_log_record(record), masker)
    print_warning(masker.mask_text(crash_report or record.getMessage()))


def _warm_up_kernel() -> None:
    """Start a warm process and import jsonschema, so that the first request does not wait."""
    server_process_pool.enabled = True
    server_process_pool.fill_pool()
    importlib.import_module("jsonschema")


def load_ipython_extension(shell: InteractiveShell) -> None:
    """Install the kit's magics, hooks and patches. A second call has no effect.

    Args:
        shell: The IPython shell that runs `%load_ext mcp_kit`.
    """
    if has_log_fallback():
        return
    set_log_fallback(_print_log_record)
    set_warning_writer(_display_warning)
    # By default, `MCPServer()` enables INFO logging for the whole process.
    sdk_internals.set_logging_configurator(lambda level: None)

    heartbeat = EventLoopHeartbeat()
    shell.events.register("pre_run_cell", heartbeat.start_timer)
    shell.events.register("post_run_cell", heartbeat.cancel_timer)

    definition_tracker = DefinitionTracker()
    shell.events.register("pre_run_cell", definition_tracker.start_cell)
    shell.events.register("post_run_cell", definition_tracker.finish_cell)
    sdk_internals.allow_redefinition(definition_tracker.record_definition)

    ExerciseMagic(shell).register_magic()
    # This follows the tracker, which must run before a cell's error is cleared. It precedes
    # `mask_tracebacks`, so that it receives masked text.
    ExpectErrorMagic(shell).register_magic()

    shell.set_custom_exc((Exception, KeyboardInterrupt, asyncio.CancelledError), show_error)
    mask_tracebacks(shell)

    sdk_internals.set_stdio_transport(tap)
    # A kernel's `sys.stderr` may have no file descriptor.
    sdk_internals.set_default_errlog(sys.__stderr__)

    schedule_call(0, _warm_up_kernel)
    resume_delivery()
