"""The startup script that `mcp-kit lab` installs for each kernel."""

import os
import subprocess
import sys

from mcp_kit.cli import workspace_commands


def test_startup_script_in_repl_runs_user_script_and_defines_no_names(tmp_path, monkeypatch):
    user_script = tmp_path / "startup.py"
    user_script.write_text("user_value = 42")
    monkeypatch.setattr(os, "environ", {**os.environ, "PYTHONSTARTUP": str(user_script)})
    for _ in ("outer JupyterLab", "JupyterLab started from its terminal"):
        workspace_commands._install_kernel_startup_script()
    process = subprocess.run(
        [sys.executable, "-i"],
        input="print([name for name in dir() if not name.startswith('__')])\n",
        env=os.environ,
        capture_output=True,
        text=True,
        check=True,
    )
    assert process.stdout.strip() == "['user_value']"
    assert "Traceback" not in process.stderr
