"""Runs llama.cpp's own `llama-server`, or Ollama, on loopback with one inference thread."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

import httpx2

from mcp_kit.process.processes import SpawnedProcess
from tests.support.system import find_free_port
from tests.support.waiting import wait_until

STARTUP_TIMEOUT_SECONDS = 120
OLLAMA_MODEL_NAME = "granite"
# Ollama does not use the Jinja template in a GGUF file. It parses calls by the text that follows
# `if .ToolCalls`.
OLLAMA_TEMPLATE = """\
<|start_of_role|>system<|end_of_role|>You are a helpful assistant.
{{- if .Tools }} You have these tools:
<tools>
{{- range .Tools }}
{{ json . }}
{{- end }}
</tools>

To call a tool, reply in this form:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>{{ end }}<|end_of_text|>
{{ range .Messages }}
{{- if eq .Role "tool" }}<|start_of_role|>user<|end_of_role|>
<tool_response>
{{ .Content }}
</tool_response>
{{- else }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>
{{- end }}{{ end }}
{{- end }}<|end_of_text|>
{{ end }}<|start_of_role|>assistant<|end_of_role|>"""


@contextlib.contextmanager
def run_llama_server(model_path, *options):
    """Run the `llama-server` on the PATH, at temperature 0.

    Yields:
        The process, with the attributes `base_url` and `api_key`.
    """
    port = find_free_port()
    api_key = secrets.token_hex(16)
    command = ["llama-server", "--model", str(model_path), "--jinja", "--offline"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--api-key", api_key]
    command += ["--ctx-size", "8192", "--parallel", "1", "--threads", "1", "--temp", "0", *options]
    with _run_server(command, os.environ, f"http://127.0.0.1:{port}/health") as process:
        process.base_url = f"http://127.0.0.1:{port}/v1"
        process.api_key = api_key
        yield process


@contextlib.contextmanager
def run_ollama(model_path, home_directory):
    """Run the `ollama` on the PATH without its cloud features, and import a Granite GGUF file.

    Yields:
        The process, with the attribute `base_url`.
    """
    address = f"127.0.0.1:{find_free_port()}"
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home_directory),
        "OLLAMA_HOST": address,
        "OLLAMA_NO_CLOUD": "1",
    }
    modelfile_path = home_directory / "Modelfile"
    modelfile_path.write_text(
        f'FROM "{model_path}"\nTEMPLATE """{OLLAMA_TEMPLATE}"""\nPARAMETER num_thread 1\n'
    )
    with _run_server(["ollama", "serve"], environment, f"http://{address}/api/version") as process:
        command = ["ollama", "create", OLLAMA_MODEL_NAME, "--file", modelfile_path]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        process.base_url = f"http://{address}/v1"
        yield process


@contextlib.contextmanager
def _run_server(command, environment, health_url):
    def is_ready():
        assert process.poll() is None, f"{command[0]} exited with status {process.returncode}"
        try:
            return httpx2.get(health_url, trust_env=False).is_success
        except httpx2.TransportError:
            return False

    null_device = subprocess.DEVNULL
    process = SpawnedProcess(
        command, environment, Path.cwd(), null_device, null_device, null_device
    )
    try:
        wait_until(is_ready, STARTUP_TIMEOUT_SECONDS)
        yield process
    finally:
        process.kill()
