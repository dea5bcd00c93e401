"""`mcp-kit doctor` and `kit.doctor`."""

import json
import re
import subprocess
import sys

import mcp_kit as kit
from mcp_kit.learner import doctor
from tests.support.cli import run_cli


def test_doctor_with_working_environment_passes_every_check(builtin_workspace):
    result = run_cli("doctor")
    assert result.exit_code == 0, result.output
    assert result.output.count("ok  ") == len(doctor.ENVIRONMENT_CHECKS)


def test_doctor_with_invalid_environment_prints_fixes_and_masks_credentials(
    builtin_workspace, monkeypatch, tmp_path
):
    (builtin_workspace.root / "notebooks" / "mcp.py").write_text("")
    kernel_directory = tmp_path / "jupyter" / "kernels" / "python3"
    kernel_directory.mkdir(parents=True)
    (kernel_directory / "kernel.json").write_text(
        json.dumps(
            {"argv": ["/fake-token-12345/bin/python"], "display_name": "x", "language": "python"}
        )
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("MY_TOKEN", "fake-token-12345")
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.0.1")
    text = kit.doctor().render_snapshot().text
    assert re.findall(r"FAIL (.+?):.*\n +Fix:", text) == ["Versions", "Shadowed modules", "Kernel"]
    assert "notebooks/mcp.py shadows" in text and "fake-token" not in text


def test_doctor_with_failing_grader_reports_not_ready(builtin_workspace, monkeypatch):
    monkeypatch.setattr(
        "mcp_kit.grading.grader.HARNESS_PATH", builtin_workspace.root / "missing.py"
    )
    result = run_cli("doctor")
    assert result.exit_code == 1
    assert re.findall(r"FAIL (.+?):", result.output) == ["Grading"]
    assert "fails the check" in result.output and "There is no file" in result.output


def test_doctor_in_new_process_reports_file_that_shadows_sdk(builtin_workspace):
    (builtin_workspace.root / "notebooks" / "mcp.py").write_text("")
    # The test process has already imported the SDK, and the command's own process has not.
    source = "from mcp_kit.learner import doctor; doctor.check_shadowed_modules()"
    result = subprocess.run(
        [sys.executable, "-c", source],
        cwd=builtin_workspace.root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "notebooks/mcp.py shadows" in result.stderr
