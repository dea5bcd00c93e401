"""The real local model, and a minimal release with random weights on a mock model hub."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from mcp_kit.host.models.local import installation, release, runtime
from tests.support.system import require_dependency

HIDDEN_SIZE = 64
TOKEN_COUNT = 2100  # More rows than two chunks of the conversion have.
MINIMAL_CONFIG = {
    "attention_multiplier": 0.1,
    "bos_token_id": TOKEN_COUNT - 1,
    "embedding_multiplier": 12,
    "eos_token_id": TOKEN_COUNT - 1,
    "hidden_size": HIDDEN_SIZE,
    "logits_scaling": 4,
    "max_position_embeddings": 32768,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "num_key_value_heads": 1,
    "pad_token_id": TOKEN_COUNT - 1,
    "residual_multiplier": 0.25,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "shared_intermediate_size": 96,
    "vocab_size": TOKEN_COUNT,
}
MINIMAL_SHAPES = {
    "model.embed_tokens.weight": (TOKEN_COUNT, HIDDEN_SIZE),
    "model.layers.0.input_layernorm.weight": (HIDDEN_SIZE,),
    "model.layers.0.post_attention_layernorm.weight": (HIDDEN_SIZE,),
    "model.layers.0.self_attn.k_proj.weight": (32, HIDDEN_SIZE),
    "model.layers.0.self_attn.o_proj.weight": (HIDDEN_SIZE, HIDDEN_SIZE),
    "model.layers.0.self_attn.q_proj.weight": (HIDDEN_SIZE, HIDDEN_SIZE),
    "model.layers.0.self_attn.v_proj.weight": (32, HIDDEN_SIZE),
    "model.layers.0.shared_mlp.input_linear.weight": (192, HIDDEN_SIZE),
    "model.layers.0.shared_mlp.output_linear.weight": (HIDDEN_SIZE, 96),
    "model.norm.weight": (HIDDEN_SIZE,),
}
MINIMAL_TEMPLATE = "{% for message in messages %}{{ message.content }}\n{% endfor %}"


def require_runtime():
    """Skip the test unless the `local` extra is installed."""
    require_dependency(
        not runtime.find_missing_requirements(), "the `local` extra is not installed", "model"
    )


def require_local_model():
    """Skip the test unless the real model is installed."""
    reason = "the local model is not installed: run `mcp-kit model download`"
    require_dependency(installation.is_model_installed(), reason, "model")


def create_minimal_weights():
    """Create seeded float32 tensors whose values bfloat16 represents exactly."""
    generator = np.random.default_rng(0)
    return {
        name: (generator.integers(-127, 128, shape) / 128).astype("<f4")
        for name, shape in MINIMAL_SHAPES.items()
    }


def create_minimal_files():
    """Create the files of a Granite release that llama.cpp can run.

    Returns:
        The content of each file, by name.
    """
    header = {}
    content = b""
    for name, values in create_minimal_weights().items():
        tensor_data = (values.view("<u4") >> 16).astype("<u2").tobytes()
        offsets = [len(content), len(content) + len(tensor_data)]
        header[name] = {"dtype": "BF16", "shape": values.shape, "data_offsets": offsets}
        content += tensor_data
    header_data = json.dumps(header).encode()
    # Byte-level BPE writes a space as "Ġ" and a newline as "Ċ".
    tokens = [*map(chr, range(33, 127)), "Ġ", "Ċ", "ab"]
    tokens += [f"word{index}" for index in range(TOKEN_COUNT - len(tokens) - 1)] + ["<|end|>"]
    tokenizer = {
        "added_tokens": [{"id": TOKEN_COUNT - 1, "content": "<|end|>", "special": True}],
        "model": {
            "vocab": {token: index for index, token in enumerate(tokens)},
            "merges": [["a", "b"]],
        },
    }
    return {
        "config.json": json.dumps(MINIMAL_CONFIG).encode(),
        "chat_template.jinja": MINIMAL_TEMPLATE.encode(),
        "tokenizer.json": json.dumps(tokenizer).encode(),
        "model.safetensors": len(header_data).to_bytes(8, "little") + header_data + content,
    }


class _HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        name = self.path.rpartition("/")[2]
        if self.path == f"/{release.REPOSITORY}/resolve/{release.REVISION}/{name}":
            self.send_response(302)  # The real hub redirects to a CDN.
            self.send_header("Location", f"/cdn/{name}")
            self.end_headers()
            return
        offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        hub.requests.append((name, offset))
        hub.response_allowed_event.wait()
        body = hub.files[name][offset if hub.status_code == 206 else 0 :]
        self.send_response(hub.status_code)
        self.send_header("Content-Type", hub.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body[: hub.max_response_bytes])

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serve_minimal_release(monkeypatch, model_directory):
    """Pin the minimal release, serve it on loopback, and make `model_directory` the default.

    Yields:
        The hub. `.requests` lists each file name and offset. `.files`, `.status_code`,
        `.content_type`, `.max_response_bytes` and `.response_allowed_event` alter the responses.
    """
    require_runtime()
    files = create_minimal_files()
    sources = [
        release.SourceFile(name, len(content), hashlib.sha256(content).hexdigest())
        for name, content in files.items()
    ]
    with ThreadingHTTPServer(("127.0.0.1", 0), _HubHandler) as hub:
        hub.files = files
        hub.requests = []
        hub.status_code = 206
        hub.content_type = "application/octet-stream"
        hub.max_response_bytes = None
        hub.response_allowed_event = threading.Event()
        hub.response_allowed_event.set()
        monkeypatch.setattr(release, "SOURCE_FILES", sources)
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}/")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("MCP_KIT_MODEL_PATH", str(model_directory))
        monkeypatch.setenv("MCP_KIT_MODEL_THREADS", "1")
        threading.Thread(target=hub.serve_forever, args=[0.01]).start()
        try:
            yield hub
        finally:
            hub.response_allowed_event.set()
            hub.shutdown()


def install_model(*arguments):
    """Plan and run an installation, and return the model's path."""
    plan = installation.plan_installation(*arguments)
    installation.run_installation(plan, lambda stage, fraction: None)
    return plan.model_path
