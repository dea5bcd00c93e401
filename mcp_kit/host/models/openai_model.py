"""`kit.OpenAIModel`: a model at any OpenAI-compatible endpoint."""

import os
from collections.abc import Callable
from functools import cached_property, partial

import openai
from dotenv import dotenv_values, find_dotenv

from mcp_kit.errors import ModelError
from mcp_kit.host.models.api_keys import KEY_STORE, NO_KEY, TokenSource
from mcp_kit.host.models.chat_model import ChatModel
from mcp_kit.host.models.endpoint_urls import parse_endpoint_url
from mcp_kit.host.models.http_clients import AsyncMaskingClient, MaskingClient
from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.masking import Masker, register_secret

DEFAULT_MODEL = "gpt-5.4-mini"
OPENAI_URL = "https://api.openai.com/v1"


class OpenAIModel(ChatModel):
    """A real model at OpenAI, Azure, Ollama, llama.cpp or any other OpenAI-compatible endpoint.

    The kit never uses one by default. An omitted argument defaults to OPENAI_MODEL,
    OPENAI_BASE_URL or OPENAI_API_KEY, in the environment or a .env file. That key is sent only to
    that URL, never to a different `base_url` argument. If the endpoint needs a key and has none, a
    password prompt requests it.

    `client` and `async_client` are `openai` clients that contain the key, for a loop of your own.

    Args:
        name: The model's name at the endpoint.
        base_url: The endpoint's URL, which usually ends in /v1. A URL that ends in /responses or
            /chat/completions selects that API. By default, OpenAI's own host uses the Responses
            API and any other uses Chat Completions.
        api_key: The endpoint's key, or a function that returns a current bearer token. Do not
            write a key in a notebook, which would save it.
        timeout: Seconds to wait for a reply, or for the next part of a streamed reply.

    Raises:
        ModelError: `base_url` or the key is malformed, or OpenAI's endpoint has no key.
    """

    def __init__(
        self,
        name: str | None = None,
        base_url: str | None = None,
        api_key: str | Callable[[], str] | None = None,
        *,
        timeout: float = 120,
    ) -> None:
        settings = _read_settings()
        configured_url = settings.get("OPENAI_BASE_URL") or OPENAI_URL
        configured_key = (settings.get("OPENAI_API_KEY") or "").strip()
        if configured_key:
            register_secret(configured_key)
        self._endpoint = parse_endpoint_url(base_url or configured_url)
        endpoint_url = self._endpoint.base_url
        name = name or self._endpoint.azure_deployment or settings.get("OPENAI_MODEL")
        name = name or DEFAULT_MODEL
        self._timeout = timeout
        self._token_source = TokenSource(api_key) if callable(api_key) else None
        self._key = "" if callable(api_key) else (api_key or "").strip()
        if not self._token_source:
            is_configured = _is_same_endpoint(endpoint_url, configured_url)
            self._key = _resolve_key(
                endpoint_url, self._key, configured_key if is_configured else ""
            )
        self._reject_key = partial(KEY_STORE.reject_key, endpoint_url, self._key)
        client_class = openai.AzureOpenAI if self._endpoint.azure_resource_url else openai.OpenAI
        options = self._create_client_options(self._token_source and self._token_source.get_token)
        client = client_class(http_client=MaskingClient(self._reject_key), **options)
        label = f"{name} at {Masker().mask_text(endpoint_url)}"
        super().__init__(name, label, client, self._endpoint.api)
        self.secrets = [self._key] if self._key else []

    @cached_property
    def async_client(self) -> openai.AsyncOpenAI:
        """An asynchronous `openai` client for the same endpoint and key."""
        is_azure = self._endpoint.azure_resource_url is not None
        client_class = openai.AsyncAzureOpenAI if is_azure else openai.AsyncOpenAI
        get_token = self._token_source and self._token_source.get_token_async
        options = self._create_client_options(get_token)
        return client_class(http_client=AsyncMaskingClient(self._reject_key), **options)

    def _create_client_options(self, get_token: object) -> JsonObject:
        endpoint = self._endpoint
        options: JsonObject = {
            "default_query": endpoint.query,
            "timeout": self._timeout,
            "max_retries": 1,
        }
        credential = get_token or self._key or NO_KEY
        if not endpoint.azure_resource_url:
            return options | {"base_url": endpoint.base_url, "api_key": credential}
        return options | {
            "azure_endpoint": endpoint.azure_resource_url,
            "azure_deployment": endpoint.azure_deployment,
            "api_version": endpoint.query["api-version"],
            "azure_ad_token_provider" if get_token else "api_key": credential,
        }

    def _describe_error(self, error: openai.APIError) -> str:
        if self._token_source and isinstance(error, openai.AuthenticationError):
            return (
                f"{self._masked_url} rejected the token from the token provider (401). Check the "
                "token's scope, and that its identity has a role that may use this resource."
            )
        return super()._describe_error(error)


def _is_same_endpoint(base_url: str, configured_url: str) -> bool:
    try:
        return parse_endpoint_url(configured_url).base_url == base_url
    except ModelError:  # An invalid OPENAI_BASE_URL must not affect an explicit base_url.
        return False


def _resolve_key(base_url: str, explicit_key: str, configured_key: str) -> str:
    """Return the endpoint's key, or "" if it has none, and register it for masking."""
    key = explicit_key or KEY_STORE.resolve_key(base_url, configured_key)
    if key:
        register_secret(key)
    elif base_url == OPENAI_URL:
        raise ModelError(
            "OpenAI needs a key, and none was entered. Run kit.OpenAIModel() in a notebook cell or "
            "a terminal and enter the key at the prompt, or set OPENAI_API_KEY."
        )
    if not (key.isascii() and key.isprintable()):
        KEY_STORE.reject_key(base_url, key)
        raise ModelError("The API key contains a non-ASCII or control character. Copy it again.")
    return key


def _read_settings() -> dict[str, str | None]:
    """Merge .env with the environment, without exporting its values to child processes."""
    path = find_dotenv(usecwd=True)
    try:
        dotenv_settings = dotenv_values(path, encoding="utf-8-sig") if path else {}
    except UnicodeDecodeError:
        raise ModelError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    environment_values = {name: value for name, value in os.environ.items() if value}
    return {**dotenv_settings, **environment_values}
