"""The soak test's leak detection, on notebooks that leak deliberately."""

import random
import re
import sys

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from scripts import soak
from tests.support.system import has_process_exited

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the soak test needs Linux")

SETUP_CELL = """%load_ext mcp_kit
import socket, subprocess, sys, threading
import mcp_kit as kit"""
CONNECTION_CELL = "connection = kit.connect([sys.executable, '-m', 'mcp_kit.servers.calculator'])"
# These leaks occur once in each kernel, so a comparison of two runs cannot detect them.
SINGLE_LEAK_CELL = """if not hasattr(sys, "leaked_socket"):
    sys.leaked_socket = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=threading.Event().wait, name="leaked", daemon=True).start()
    subprocess.Popen(["sleep", "600"])"""
REPEATED_LEAK_CELL = "threading.Timer(600, print).start()"
DETACHED_LEAK_CELL = """subprocess.run(
    "tail -f /dev/null & echo $! >> pids.txt", shell=True, start_new_session=True
)"""


@pytest.fixture
def soak_runner(tmp_path, monkeypatch):
    """A function that runs the soak test on code cells, and returns its messages."""
    monkeypatch.setattr(soak, "INTERRUPT_PROBABILITY", 0)
    pids_path = tmp_path / "pids.txt"
    pids_path.touch()

    def run_soak_test(*sources):
        notebook_path = tmp_path / "lesson.ipynb"
        nbformat.write(new_notebook(cells=list(map(new_code_cell, sources))), notebook_path)
        return soak.run_soak_test(notebook_path, random.Random(1))

    yield run_soak_test
    for pid in map(int, pids_path.read_text().split()):
        if not has_process_exited(pid):
            psutil.Process(pid).kill()


def test_soak_with_open_connection_and_warm_pool_reports_nothing(soak_runner):
    assert soak_runner(SETUP_CELL, CONNECTION_CELL) == []


def test_soak_with_leak_of_each_type_reports_each_leak(soak_runner, monkeypatch):
    monkeypatch.setattr(soak, "RELEASE_TIMEOUT_SECONDS", 0)
    imports = "import socket, subprocess, sys, threading"
    messages = soak_runner(imports, SINGLE_LEAK_CELL, REPEATED_LEAK_CELL, DETACHED_LEAK_CELL)
    for expected_pattern in [
        "second run: 1 extra thread",
        "second run: 1 extra process",
        r"after reset: \d+ extra process sleep",
        "after reset: 1 extra thread leaked",
        "after reset: 1 extra port of python.*",
        r"after shutdown: \d+ extra process tail",
    ]:
        assert any(re.fullmatch(expected_pattern, message) for message in messages), messages
