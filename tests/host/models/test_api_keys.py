"""API key entry, without a browser."""

import os
import secrets
import subprocess
import sys
from contextlib import closing

import openai
import pytest

import mcp_kit as kit
from mcp_kit.host.models import api_keys, openai_model
from tests.support.kernel import Kernel
from tests.support.mock_endpoint import serve_endpoint

MESSAGES = [{"role": "user", "content": "Hello"}]
# Constructing a model sends no request, and this address is on loopback in any case.
HTTPS_URL = "https://127.0.0.1:9/v1"
MODEL_CREATION_CODE = f"""
import mcp_kit.host.models.openai_model as models
models.OPENAI_URL = {HTTPS_URL!r}
models.OpenAIModel()
"""


@pytest.fixture(autouse=True)
def isolated_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(openai_model, "KEY_STORE", api_keys.KeyStore())
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def api_key():
    return f"fake-{secrets.token_hex(8)}"


@pytest.fixture
def pending_inputs(monkeypatch):
    """The queued responses to password prompts. An unexpected prompt raises IndexError."""
    inputs = []
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True, raising=False)
    monkeypatch.setattr("getpass.getpass", lambda prompt: inputs.pop(0))
    return inputs


def test_openai_model_entered_key_is_reused_for_same_address_only(pending_inputs, api_key):
    pending_inputs += [f" {api_key}\n", ""]
    assert kit.OpenAIModel("m", HTTPS_URL).client.api_key == api_key
    assert kit.OpenAIModel("m", HTTPS_URL).async_client.api_key == api_key
    assert kit.OpenAIModel("m", f"{HTTPS_URL}/other").client.api_key == api_keys.NO_KEY
    assert pending_inputs == []
    assert api_key not in str(os.environ)


def test_openai_model_configured_key_or_local_endpoint_does_not_prompt(
    pending_inputs, api_key, tmp_path
):
    (tmp_path / ".env").write_text(f"OPENAI_BASE_URL={HTTPS_URL}\nOPENAI_API_KEY={api_key}\n")
    assert kit.OpenAIModel().client.api_key == api_key
    assert kit.OpenAIModel("m", "http://127.0.0.1:9/v1").secrets == []


@pytest.mark.anyio
async def test_openai_model_rejected_key_prompts_again(pending_inputs, api_key, monkeypatch):
    with serve_endpoint(api_key) as endpoint:
        monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
        monkeypatch.setenv("OPENAI_API_KEY", "fake-expired-key")
        with pytest.raises(kit.KitError, match="rejected the API key"):
            kit.OpenAIModel().generate_reply(MESSAGES, [])
        pending_inputs += ["fake-mistyped-key", api_key]
        with pytest.raises(openai.AuthenticationError) as exception_info:
            await kit.OpenAIModel().async_client.chat.completions.create(
                model="m", messages=MESSAGES
            )
        assert "mistyped" not in str(exception_info.value)
        for _ in range(2):
            assert (
                kit.OpenAIModel().generate_reply(MESSAGES, []).message["content"] == "Mock answer"
            )
    assert endpoint.received_keys == [
        "fake-expired-key",
        "fake-mistyped-key",
        api_key,
        api_key,
    ]


def test_openai_model_entered_key_is_masked_in_unrelated_trace(pending_inputs, api_key, tmp_path):
    pending_inputs.append(api_key)
    kit.OpenAIModel("m", HTTPS_URL)
    with kit.Host({}) as host:
        turn = host.ask(f"Remember {api_key} for me")
    turn.trace.save(tmp_path / "trace.jsonl")
    output = (tmp_path / "trace.jsonl").read_text() + repr(turn) + turn.trace._repr_html_()
    assert "Remember" in output and api_key not in output


def test_openai_model_open_pipe_fails_without_reading():
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", MODEL_CREATION_CODE], text=True, **pipes
    ) as process:
        assert process.wait(120) == 1
        assert "OpenAI needs a key" in process.stderr.read()


def test_openai_model_front_end_without_stdin_fails_without_prompt(tmp_path):
    with closing(Kernel(tmp_path)) as kernel:
        assert "OpenAI needs a key" in kernel.run_cell(MODEL_CREATION_CODE).error
