"""Launching of JupyterLab and Chromium, and control of a notebook through Playwright."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys

from playwright.sync_api import expect, sync_playwright

from tests.support.system import find_free_port
from tests.support.waiting import wait_until

STARTUP_TIMEOUT_SECONDS = 90
SHUTDOWN_TIMEOUT_SECONDS = 30
CHROMIUM_OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
KERNEL_EXPRESSION = "jupyterapp.shell.currentWidget.sessionContext.session.kernel"
NOTEBOOK_MODEL_EXPRESSION = "jupyterapp.shell.currentWidget.model.sharedModel"
IS_KERNEL_IDLE_EXPRESSION = (
    "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
)
NOTEBOOK_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}
}
SETTINGS_BY_PLUGIN = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}
SUBDIRECTORY_BY_VARIABLE = {
    "JUPYTER_DATA_DIR": "data",
    "JUPYTER_CONFIG_DIR": "config",
    "JUPYTER_RUNTIME_DIR": "run",
    "JUPYTERLAB_SETTINGS_DIR": "settings",
    "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
}


def find_executable(*names):
    """Locate a program.

    Args:
        *names: Paths, or names on the PATH, in order of preference.

    Returns:
        The path of the first program that exists, or None.
    """
    return next(filter(None, map(shutil.which, names)), None)


def find_chromium():
    """Locate the browser named by `CHROMIUM`, or else one on the PATH.

    Returns:
        The path of the executable, or None if there is none.
    """
    return find_executable(
        os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"
    )


@contextlib.contextmanager
def launch_chromium():
    """Run a headless browser for the duration of a `with` block.

    Yields:
        The Playwright browser.
    """
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(), args=CHROMIUM_OFFLINE_FLAGS
        )
        yield browser
        browser.close()


@contextlib.contextmanager
def run_jupyterlab(workspace_directory, jupyter_directory):
    """Run `mcp-kit lab` on a loopback port for the duration of a `with` block.

    Args:
        workspace_directory: The workspace to open. It is created if it does not exist.
        jupyter_directory: The directory for Jupyter's settings, runtime files and log.

    Yields:
        The server's origin and token, for `LabPage`.
    """
    _write_settings(jupyter_directory)
    environment = dict(os.environ)
    for variable, subdirectory in SUBDIRECTORY_BY_VARIABLE.items():
        environment[variable] = str(jupyter_directory / subdirectory)
    token = secrets.token_hex(16)
    command = [
        *(sys.executable, "-m", "mcp_kit", "lab", "--dir", str(workspace_directory)),
        "--no-browser",
        "--ip=127.0.0.1",
        # jupyter_server 2.17 does not support port 0. If this port is in use, it tries the next.
        f"--port={find_free_port()}",
        f"--IdentityProvider.token={token}",
        "--expose-app-in-browser",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log_path = jupyter_directory / "lab.log"
    with log_path.open("w") as log_file:
        process = subprocess.Popen(
            command, env=environment, stdout=log_file, stderr=log_file, stdin=subprocess.DEVNULL
        )
    try:
        port = _wait_for_port(process, jupyter_directory / "run", log_path)
        yield f"http://127.0.0.1:{port}", token
    finally:
        process.terminate()
        process.wait(SHUTDOWN_TIMEOUT_SECONDS)


def _write_settings(jupyter_directory):
    for plugin, settings in SETTINGS_BY_PLUGIN.items():
        path = jupyter_directory / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))


def _wait_for_port(process, runtime_directory, log_path):
    def has_started():
        assert process.poll() is None, f"JupyterLab exited with code {process.returncode}"
        # The server writes this file after the JSON file, which is therefore complete.
        return any(runtime_directory.glob("jpserver-*-open.html"))

    try:
        wait_until(has_started, STARTUP_TIMEOUT_SECONDS)
    except AssertionError as error:
        error.add_note(log_path.read_text())
        raise
    server_info_path = next(runtime_directory.glob("jpserver-*.json"))
    return json.loads(server_info_path.read_text())["port"]


class LabPage:
    """A browser page that displays JupyterLab.

    Args:
        browser: The Playwright browser.
        address: The origin and token from `run_jupyterlab`.
        width: The viewport width in pixels.
        height: The viewport height in pixels.
        scale_factor: The number of screenshot pixels for each CSS pixel.

    Attributes:
        page: The Playwright page.
    """

    def __init__(self, browser, address, width=1024, height=900, scale_factor=1):
        self._origin, self._token = address
        self.page = browser.new_page(
            viewport={"width": width, "height": height}, device_scale_factor=scale_factor
        )
        self.page.set_default_timeout(60_000)
        expect.set_options(timeout=30_000)

    def open_notebook(self, file_name):
        """Open a notebook, and wait for its kernel.

        Args:
            file_name: The name of a file in the workspace's `notebooks` directory.
        """
        self.page.goto(f"{self._origin}/lab/tree/notebooks/{file_name}?token={self._token}&reset")
        self.wait_until_ready()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def wait_until_ready(self):
        """Wait until the kernel is idle and the splash screen has been removed."""
        self.page.wait_for_function(IS_KERNEL_IDLE_EXPRESSION)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def run_command(self, command_id, **arguments):
        """Execute a JupyterLab command, and wait for it to complete.

        Args:
            command_id: The command, such as "docmanager:save".
            **arguments: The command's arguments.
        """
        script = "async ([id, args]) => { await jupyterapp.commands.execute(id, args) }"
        self.page.evaluate(script, [command_id, arguments])

    def run_all_cells(self):
        """Execute every cell, and wait for the last to finish."""
        self.run_command("notebook:run-all-cells")
        # The command returns early if a cell raises, and the kernel is idle between cells, so
        # neither shows completion. An empty request completes only after all queued cells.
        empty_request = f"{KERNEL_EXPRESSION}.requestExecute({{code: '', silent: true}})"
        self.page.evaluate(f"async () => {{ await {empty_request}.done }}")
        self.wait_until_ready()
        expect(self.page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, timeout=180_000)

    def set_theme(self, theme_name):
        """Change the theme, and wait until it is applied.

        Args:
            theme_name: "Light" or "Dark".
        """
        full_name = f"JupyterLab {theme_name}"
        self.run_command("apputils:change-theme", theme=full_name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", full_name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def get_cells(self):
        """Read the notebook's cells.

        Returns:
            A dictionary for each cell, with the keys `cell_type` and `source`.
        """
        return self.page.evaluate(
            f"{NOTEBOOK_MODEL_EXPRESSION}.cells"
            ".map(cell => ({cell_type: cell.cell_type, source: cell.source}))"
        )

    def set_cells(self, cells):
        """Replace the notebook's cells with trusted cells.

        Args:
            cells: Dictionaries in the format that `get_cells` returns.
        """
        script = f"""cells => {{
          const notebook = {NOTEBOOK_MODEL_EXPRESSION};
          const oldCellCount = notebook.cells.length;
          const trustedCells = cells.map(cell => ({{...cell, metadata: {{trusted: true}}}}));
          notebook.insertCells(oldCellCount, trustedCells);
          notebook.deleteCellRange(0, oldCellCount);
        }}"""
        self.page.evaluate(script, cells)

    def close(self):
        """Shut down every kernel, and close the page."""
        self.page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        self.page.close()
