"""The short selection of tests/windows, on Windows CPython under Wine."""

import re
import subprocess
import sys

from scripts import test_wine
from tests.support.system import require_dependency


def test_short_selection_under_wine_passes():
    require_dependency(
        test_wine.STAMP_PATH.exists(),
        "Windows Python is not installed: run scripts/test_wine.py --install-only",
        "wine",
    )
    command = [sys.executable, test_wine.__file__, "--short", "-q"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-8000:] + process.stderr[-2000:]
    assert re.search(r"\b\d+ passed", process.stdout)
