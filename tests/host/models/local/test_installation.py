"""The download, the conversion and the runtime's installation, with the command and the button."""

import errno
import shutil
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

import mcp_kit as kit
from mcp_kit.host.models.local import installation, model_files, release, runtime
from tests.support.cli import run_cli
from tests.support.local_model import create_minimal_weights, install_model
from tests.support.system import ROOT, find_free_port
from tests.support.waiting import wait_until

WEIGHTS_NAME = "model.safetensors"


def test_installation_empty_directory_keeps_only_model_and_checksum(hub, model_directory):
    progress = []
    plan = installation.plan_installation()
    assert not model_directory.exists() and not installation.is_model_installed()
    installation.run_installation(plan, lambda *report: progress.append(report))
    names = sorted(path.name for path in model_directory.rglob("*") if path.suffix != ".lock")
    assert names == [release.MODEL_FILE_NAME, f"{release.MODEL_FILE_NAME}.sha256"]
    assert installation.is_model_installed() and installation.plan_installation().is_complete
    for stage in (installation.Stage.DOWNLOAD, installation.Stage.CONVERSION):
        fractions = [fraction for reported_stage, fraction in progress if reported_stage is stage]
        assert fractions == sorted(fractions) and (fractions[0], fractions[-1]) == (0, 1)


def test_conversion_minimal_release_preserves_values_in_llama_layout(model_path):
    import gguf

    weights = {name.split(".")[-2]: values for name, values in create_minimal_weights().items()}
    head_rows = [row for index in range(16) for row in (index, index + 16)]
    expected_tensors = {
        "token_embd.weight": weights["embed_tokens"],
        "output_norm.weight": weights["norm"],
        "blk.0.attn_norm.weight": weights["input_layernorm"],
        "blk.0.ffn_norm.weight": weights["post_attention_layernorm"],
        "blk.0.attn_q.weight": weights["q_proj"][head_rows + [row + 32 for row in head_rows]],
        "blk.0.attn_k.weight": weights["k_proj"][head_rows],
        "blk.0.attn_v.weight": weights["v_proj"],
        "blk.0.attn_output.weight": weights["o_proj"],
        "blk.0.ffn_gate.weight": weights["input_linear"][:96],
        "blk.0.ffn_up.weight": weights["input_linear"][96:],
        "blk.0.ffn_down.weight": weights["output_linear"],
    }
    tensors = gguf.GGUFReader(model_path).tensors
    assert {tensor.name for tensor in tensors} == set(expected_tensors)
    for tensor in tensors:
        values = gguf.dequantize(tensor.data, tensor.tensor_type)
        np.testing.assert_allclose(values, expected_tensors[tensor.name], atol=0.005)


@pytest.mark.parametrize("status_code", [206, 200], ids=["range honored", "range ignored"])
def test_download_after_disconnect_requests_only_remaining_bytes(hub, status_code):
    hub.max_response_bytes = 100_000
    with pytest.raises(kit.ModelError, match="resumes where it stopped"):
        install_model()
    remaining_byte_count = len(hub.files[WEIGHTS_NAME]) - 100_000
    assert installation.plan_installation().download_byte_count == remaining_byte_count
    hub.max_response_bytes = None
    hub.status_code = status_code
    hub.requests.clear()
    model_files.verify_model_file(install_model())
    assert hub.requests == [(WEIGHTS_NAME, 100_000)]


@pytest.mark.parametrize(
    "alter_content",
    [lambda content: content[:-1] + b"?", lambda content: content * 2],
    ids=["changed", "longer"],
)
def test_download_altered_file_is_deleted_and_retry_succeeds(hub, alter_content):
    original = hub.files[WEIGHTS_NAME]
    hub.files[WEIGHTS_NAME] = alter_content(original)
    with pytest.raises(kit.FileFormatError, match=r"model\.safetensors is corrupt"):
        install_model()
    assert not installation.is_model_installed()
    hub.files[WEIGHTS_NAME] = original
    assert install_model().is_file()


@pytest.mark.parametrize(
    ("attribute", "value", "expected"),
    [("status_code", 403, "HTTP 403"), ("content_type", "text/html", "Sign in to this network")],
)
def test_download_refused_names_cause(hub, attribute, value, expected):
    setattr(hub, attribute, value)
    with pytest.raises(kit.ModelError, match=expected):
        install_model()


def test_download_without_network_suggests_offline_copy(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(kit.ModelError, match=r"Check the network.*copy the model"):
        install_model()


def test_installation_insufficient_space_refuses_before_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=5_000_000))
    with pytest.raises(kit.FileAccessError, match="needs 379 MB more, and 5 MB is free"):
        install_model()
    assert hub.requests == []


def test_installation_disk_fills_during_conversion_keeps_download(hub, model_directory):
    def fill_disk(stage, fraction):
        if stage is installation.Stage.CONVERSION and fraction > 0.5:
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(kit.FileAccessError, match="not enough disk space"):
        installation.run_installation(installation.plan_installation(), fill_disk)
    assert {path.name for path in (model_directory / ".download").iterdir()} == set(hub.files)
    hub.requests.clear()
    assert install_model().is_file() and hub.requests == []


def test_installation_concurrent_download_is_refused(hub, model_directory):
    with (
        filelock.FileLock(model_directory / ".download.lock"),
        pytest.raises(kit.InvalidStateError, match="Another download"),
    ):
        install_model()


def test_installation_corrupt_model_is_replaced(model_path):
    original = model_path.read_bytes()
    model_path.write_bytes(original[:-1])
    assert install_model().read_bytes() == original


def test_installation_users_own_file_is_never_replaced(hub, tmp_path):
    own_path = tmp_path / "own.gguf"
    own_path.write_text("not a model")
    with pytest.raises(kit.FileFormatError, match="not a GGUF model"):
        install_model(own_path)
    assert own_path.read_text() == "not a model"


def test_installation_shared_directory_with_other_model_downloads_nothing(model_path, hub):
    model_path.rename(model_path.with_name("other.gguf"))
    assert installation.plan_installation().is_complete


def test_requirements_match_local_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["optional-dependencies"]["local"] == list(runtime.REQUIREMENTS.values())


def test_runtime_pip_failure_reports_output_and_alternative(monkeypatch):
    commands = []

    def run_pip(command, **options):
        commands.append(command)
        return subprocess.CompletedProcess(command, 1, "", "ERROR: No matching distribution")

    monkeypatch.setattr(subprocess, "run", run_pip)
    with pytest.raises(kit.ModelError, match=r"(?s)Ollama.*No matching distribution"):
        runtime.install_requirements(["gguf"])
    assert commands[0][0] == sys.executable and "--only-binary=:all:" in commands[0]


def test_command_declined_states_sizes_and_changes_nothing(hub, model_directory, monkeypatch):
    monkeypatch.setattr(runtime, "find_missing_requirements", lambda: ["gguf"])
    result = run_cli("model", "download", input="n\n")
    assert result.exit_code == 1
    assert "35 MB to download" in result.output and "one file of 378 MB" in result.output
    assert hub.requests == [] and not model_directory.exists()


def test_command_confirmed_installs_runtime_and_model(hub, monkeypatch):
    missing_requirements = ["gguf"]
    monkeypatch.setattr(runtime, "find_missing_requirements", missing_requirements.copy)
    monkeypatch.setattr(runtime, "install_requirements", lambda _: missing_requirements.clear())
    assert "The model is ready" in run_cli("model", "download", input="y\n").output
    assert installation.is_model_installed()


def test_command_source_directory_converts_offline_and_keeps_files(hub, tmp_path):
    for name, content in hub.files.items():
        (tmp_path / name).write_bytes(content + b" ")
    arguments = ["model", "download", "--yes", "--source", tmp_path, "--directory", tmp_path]
    assert "config.json is missing, or is not the file of" in run_cli(*arguments).output
    for name, content in hub.files.items():
        (tmp_path / name).write_bytes(content)
    assert run_cli(*arguments).exit_code == 0
    assert installation.is_model_installed(tmp_path)
    assert hub.requests == [] and (tmp_path / WEIGHTS_NAME).exists()


def test_panel_stopped_then_clicked_again_installs_model(hub):
    panel = kit.download_model()
    snapshot = panel.render_snapshot().html
    assert hub.requests == []
    hub.response_allowed_event.clear()
    panel.download_button.click()
    panel.download_button.click()
    wait_until(lambda: hub.requests)
    panel.stop_button.click()
    hub.response_allowed_event.set()
    wait_until(lambda: panel.download_button.layout.display is None)
    assert "Stopped" in panel.error_banner.value and not installation.is_model_installed()
    panel.download_button.click()
    wait_until(lambda: panel.stop_button.layout.display == "none")
    assert installation.is_model_installed() and panel.error_banner.value == ""
    assert [name for name, _ in hub.requests] == list(hub.files)
    assert panel.render_snapshot().html == snapshot


def test_panel_failed_download_shows_error_and_button(hub):
    hub.status_code = 503
    panel = kit.download_model()
    panel.download_button.click()
    wait_until(lambda: panel.download_button.layout.display is None)
    assert "HTTP 503" in panel.error_banner.value
