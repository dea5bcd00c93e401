"""`kit.LocalModel`: an open model that runs on this machine, with no account or key."""

import os
from functools import cached_property
from typing import Self

import openai

from mcp_kit.errors import InvalidArgumentError, ModelError
from mcp_kit.host.models.chat_model import ChatModel
from mcp_kit.host.models.local import model_files, runtime
from mcp_kit.host.models.local.resources import get_default_thread_count
from mcp_kit.host.models.local.server import ServerSettings, acquire_server
from mcp_kit.protocol.events import JsonObject, coerce_to_dict

THREAD_COUNT_VARIABLE = "MCP_KIT_MODEL_THREADS"
DEFAULT_CONTEXT_SIZE = 8192
CONTEXT_SIZE_RANGE = range(256, 1_048_577)
THREAD_COUNT_RANGE = range(1, 257)


class LocalModel(ChatModel):
    """A real model that llama.cpp runs on this machine. `kit.download_model()` installs it.

    Its OpenAI-compatible server listens on loopback, requires a random key, and exits with the
    kernel. Instances with equal arguments share one server. The default temperature is 0.

    `client` and `async_client` are `openai` clients for that server, for a loop of your own. Pass
    `name` as their `model` argument.

    Args:
        path: A GGUF file, or a directory that contains one. The default is MCP_KIT_MODEL_PATH, or
            else the downloaded model.
        context_size: The maximum number of tokens in a conversation, including the tools.
        thread_count: The number of inference threads. The default is MCP_KIT_MODEL_THREADS, or
            else the number of cores, up to 4.
        timeout: Seconds to wait for each reply.

    Raises:
        NotFoundError: The model is not downloaded, or `path` contains none.
        FileFormatError: The file is corrupt.
        InvalidArgumentError: A number is out of range, or `path` has several models.
        ModelError: The runtime is not installed, memory is insufficient, or loading fails.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        context_size: int = DEFAULT_CONTEXT_SIZE,
        thread_count: int | None = None,
        timeout: float = 600,
    ) -> None:
        if thread_count is None:
            thread_count = _read_default_thread_count()
        _require_integer("context_size", context_size, CONTEXT_SIZE_RANGE)
        _require_integer("thread_count", thread_count, THREAD_COUNT_RANGE)
        self.path = model_files.find_model_file(path)
        self.context_size = context_size
        if runtime.find_missing_requirements():
            hint = model_files.DOWNLOAD_HINT
            if path:
                hint = f"Run `kit.download_model({str(self.path)!r})`, which keeps that model."
            raise ModelError(f"The local model's runtime is not installed. {hint}")
        self._server = acquire_server(ServerSettings(self.path, context_size, thread_count))
        self._client_options: JsonObject = {
            "base_url": self._server.base_url,
            "api_key": self._server.api_key,
            "timeout": timeout,
            "max_retries": 0,
        }
        # `trust_env=False` makes a loopback request bypass the proxy in HTTP_PROXY.
        http_client = openai.DefaultHttpxClient(trust_env=False)
        client = openai.OpenAI(http_client=http_client, **self._client_options)
        super().__init__(self.path.stem, f"{self.path.stem} on this machine", client)

    @cached_property
    def async_client(self) -> openai.AsyncOpenAI:
        """An asynchronous `openai` client for the same server."""
        http_client = openai.DefaultAsyncHttpxClient(trust_env=False)
        return openai.AsyncOpenAI(http_client=http_client, **self._client_options)

    def close(self) -> None:
        """Stop the server, for every instance that shares it, and free its memory."""
        self._server.stop_process()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_details: object) -> None:
        self.close()

    def _describe_error(self, error: openai.APIError) -> str:
        if isinstance(error, openai.APIConnectionError) and self._server.wait_for_exit():
            return self._server.describe_exit()
        if error.type == "exceed_context_size_error":
            token_count = coerce_to_dict(error.body).get("n_prompt_tokens")
            return (
                f"The local model's context is full: the conversation and the tools have "
                f"{token_count} tokens, and context_size={self.context_size}. Start a new "
                "conversation, connect fewer tools, or create the model with a larger context_size."
            )
        return super()._describe_error(error)


def _read_default_thread_count() -> int:
    text = os.environ.get(THREAD_COUNT_VARIABLE, "").strip()
    if not text:
        return get_default_thread_count()
    if not text.isdecimal():
        raise InvalidArgumentError(f"{THREAD_COUNT_VARIABLE}={text!r} is not a positive integer.")
    return int(text)


def _require_integer(name: str, value: object, valid_range: range) -> None:
    if type(value) is not int or value not in valid_range:
        raise InvalidArgumentError(
            f"{name}={value!r} is not an integer from {valid_range[0]} to {valid_range[-1]:,}."
        )
