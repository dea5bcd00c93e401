"""`kit.download_model`: the sizes of the local model, and a button that installs it."""

import threading
from collections.abc import Callable

import ipywidgets as widgets

from mcp_kit.errors import KitError
from mcp_kit.host.models.local.installation import Stage, plan_installation, run_installation
from mcp_kit.host.models.local.model_files import ModelPath
from mcp_kit.views.html import View
from mcp_kit.widgets.controls import create_row, render_message
from mcp_kit.widgets.panel import Panel

INTRODUCTION = "The local model needs no account or key. The button does this:"


class _DownloadStoppedError(Exception):
    """The user pressed Stop."""


class DownloadPanel(Panel):
    """Lists the missing components, and installs them on a thread, so that cells can still run.

    Args:
        directory: The destination. The default is the directory that `kit.LocalModel()` reads.
        on_ready: Called on that thread after a successful installation.
    """

    def __init__(
        self, directory: ModelPath = None, on_ready: Callable[[], object] | None = None
    ) -> None:
        self._directory = directory
        self._on_ready = on_ready
        self._stop_requested = threading.Event()
        self.error_banner = widgets.HTML()
        self._summary = widgets.HTML()
        self.download_button = self.create_button("", self._start_installation, is_primary=True)
        self.stop_button = self.create_button("Stop", self._request_stop)
        self._progress_bar = widgets.IntProgress(max=100)
        self.status_label = widgets.Label()
        controls = create_row(
            self.download_button, self.stop_button, self._progress_bar, self.status_label
        )
        self.build_widget(self._summary, controls, self.error_banner)
        self._plan = plan_installation(directory)
        self._is_running = False
        self._show_state(is_running=False)

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            A note that is the same on every machine.
        """
        text = "Run this cell for a button that downloads the local model."
        return View(render_message(text), text)

    def _show_state(self, is_running: bool) -> None:
        if self._plan.is_complete:
            argument = repr(str(self._plan.model_path)) if self._directory else ""
            text = f"The local model is ready. Use it with `kit.LocalModel({argument})`."
            self._summary.value = render_message(text, "success")
        else:
            steps = [
                f"{index}. {step}" for index, step in enumerate(self._plan.describe_steps(), 1)
            ]
            self._summary.value = render_message("\n".join([INTRODUCTION, *steps]), "model")
        self.download_button.description = (
            "Download the model" if self._plan.needs_model else "Install the runtime"
        )
        self.stop_button.disabled = False
        for widget in (self.stop_button, self._progress_bar, self.status_label):
            widget.layout.display = None if is_running else "none"
        is_finished = self._plan.is_complete
        self.download_button.layout.display = "none" if is_running or is_finished else None
        self._is_running = is_running

    def _start_installation(self) -> None:
        if self._is_running:  # The second click of a double click.
            return
        self._stop_requested.clear()
        self._show_state(is_running=True)
        threading.Thread(target=self._install_model, name="mcp-kit-download", daemon=True).start()

    def _request_stop(self) -> None:
        self.stop_button.disabled = True
        self._stop_requested.set()

    def _install_model(self) -> None:
        try:
            try:
                run_installation(plan_installation(self._directory), self._report_progress)
            finally:
                self._plan = plan_installation(self._directory)
            if self._on_ready:
                self._on_ready()
        except _DownloadStoppedError:
            self.error_banner.value = render_message("Stopped. Press the button to resume.")
        except KitError as error:
            self.error_banner.value = render_message(str(error), "error")
        finally:
            self._show_state(is_running=False)

    def _report_progress(self, stage: Stage, fraction: float) -> None:
        if self._stop_requested.is_set():
            raise _DownloadStoppedError
        percent = int(fraction * 100)  # A widget sends a message only if its value changes.
        self._progress_bar.value = percent
        self.status_label.value = f"{stage}…" if stage is Stage.RUNTIME else f"{stage}: {percent}%"


def download_model(directory: ModelPath = None) -> DownloadPanel:
    """Show the size of the local model, and a button that installs it and its runtime.

    Nothing is downloaded until the button is pressed.

    Args:
        directory: The destination. The default is MCP_KIT_MODEL_PATH, or else a cache directory.

    Returns:
        The panel.

    Raises:
        KitError: The destination cannot be read, or is a file that is not a model.
    """
    return DownloadPanel(directory)
