"""The base class of the models that the `openai` client calls."""

import contextlib
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from http import HTTPStatus
from typing import Any

import httpx2
import openai

from mcp_kit.errors import ModelError
from mcp_kit.host.models import chat_completions, responses_client
from mcp_kit.host.models.api_keys import NO_KEY
from mcp_kit.host.models.error_causes import find_coded_cause, get_error_cause
from mcp_kit.host.models.history_repair import find_image_urls, repair_messages
from mcp_kit.host.models.http_clients import KEY_REJECTED_DETAIL
from mcp_kit.host.models.replies import ModelReply, TurnStatus, get_error_detail, parse_completion
from mcp_kit.host.models.reply_stream import ReplyStream
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.protocol.masking import Masker
from mcp_kit.text import abbreviate_prose

MAX_ERROR_DETAIL_LENGTH = 300
MAX_STREAM_BYTES = 64 * 1024 * 1024
IMAGES_OMITTED_WARNING = (
    "The endpoint rejected a request with images, so the model received only the text."
)
# No code identifies a rejected image: llama.cpp returns 500, OpenRouter 404, and others 400.
_IMAGE_REJECTION_STATUSES = (400, 404, 413, 415, 422, 500)
_STREAM_REJECTION_STATUSES = (400, 422)


class ModelApi(StrEnum):
    """An API, as its path under the base URL."""

    CHAT_COMPLETIONS = "chat/completions"
    RESPONSES = "responses"


@dataclass(frozen=True)
class _RequestMode:
    """The request options that an endpoint may reject."""

    api: ModelApi
    supports_streaming: bool
    rejected_image_urls: frozenset[str]


class ChatModel:
    """Implements `StreamingModel` for any Chat Completions or Responses endpoint.

    A rejected request is repeated through the Responses API, without its images, or without
    streaming. Later requests keep a change only if the changed request succeeded.

    Args:
        name: The model's name at the endpoint.
        label: A description of the model, for the user.
        client: The `openai` client that sends the requests.
        api: The API to try first.
        supports_streaming: Whether to try streaming.

    Attributes:
        request_options: Fields to add to each request body, such as `temperature`.
    """

    def __init__(
        self,
        name: str,
        label: str,
        client: openai.OpenAI,
        api: ModelApi = ModelApi.CHAT_COMPLETIONS,
        supports_streaming: bool = True,
    ) -> None:
        self.name = name
        self.label = label
        self.client = client
        self.secrets = [] if client.api_key in ("", NO_KEY) else [client.api_key]
        self.request_options: JsonObject = {}
        self._mode = _RequestMode(api, supports_streaming, frozenset())

    @property
    def api(self) -> ModelApi:
        """The API that the next request will use."""
        return self._mode.api

    def generate_reply(
        self,
        messages: list[JsonObject],
        tools: list[JsonObject],
        failed_call_ids: Collection[str] = (),
    ) -> ModelReply:
        """Request the next assistant message, without streaming.

        Args:
            messages: The conversation, in the Chat Completions format.
            tools: The functions that the model may call.
            failed_call_ids: The ids of the calls in `messages` that failed or were refused.

        Returns:
            The message, with its status, token usage and duration.

        Raises:
            ModelError: The endpoint is unreachable, reports an error, or is not a chat API.
        """
        return self.stream_reply(messages, tools, failed_call_ids, None)

    def stream_reply(
        self,
        messages: list[JsonObject],
        tools: list[JsonObject],
        failed_call_ids: Collection[str],
        stream: ReplyStream | None,
    ) -> ModelReply:
        """Request the next assistant message, and deliver its text as it arrives.

        Args:
            messages: The conversation, in the Chat Completions format.
            tools: The functions that the model may call.
            failed_call_ids: The ids of the calls in `messages` that failed or were refused.
            stream: The receiver of the text, or None to request the whole reply at once.

        Returns:
            The message, with its status, token usage and duration.

        Raises:
            ModelError: The endpoint is unreachable, reports an error, or is not a chat API.
            concurrent.futures.CancelledError: `stream` was cancelled.
        """
        start_time = time.perf_counter()
        headers = self._create_headers(failed_call_ids)
        modes = [self._mode]
        for mode in modes:  # A rejection appends the modes to try next.
            try:
                reply = self._request_reply(mode, messages, tools, headers, stream)
            except openai.APIError as error:
                if error.code == "content_filter":
                    reply = _create_filtered_reply()
                    break
                for fallback in _find_fallback_modes(mode, error, messages, stream is not None):
                    if fallback not in modes:
                        modes.append(fallback)
                if mode is modes[-1]:
                    raise ModelError(self._describe_error(error)) from None
            else:
                if mode.rejected_image_urls - modes[0].rejected_image_urls:
                    reply = replace(reply, warning=IMAGES_OMITTED_WARNING)
                self._mode = mode
                break
        return replace(reply, duration_seconds=time.perf_counter() - start_time)

    def __repr__(self) -> str:
        return f"<model: {self.label}>"

    @property
    def _masked_url(self) -> str:
        return Masker().mask_text(str(self.client.base_url).rstrip("/"))

    def _create_headers(self, failed_call_ids: Collection[str]) -> dict[str, str]:
        """Return extra request headers. A real endpoint has none for the statuses of calls."""
        return {}

    def _request_reply(
        self,
        mode: _RequestMode,
        messages: list[JsonObject],
        tools: list[JsonObject],
        headers: dict[str, str],
        stream: ReplyStream | None,
    ) -> ModelReply:
        """Send one request, and parse its response."""
        is_responses_api = mode.api is ModelApi.RESPONSES
        api_module = responses_client if is_responses_api else chat_completions
        is_streamed = stream is not None and mode.supports_streaming
        messages = repair_messages(messages, mode.rejected_image_urls)
        request = api_module.create_request(messages, tools, is_streamed)
        stream = stream or ReplyStream(lambda text: None)
        stream.raise_if_cancelled()
        # Untyped events keep the providers' own fields, and `stream=True` defers reading the body.
        events = self.client.post(
            f"/{mode.api}",
            body={"model": self.name, **request, **self.request_options},
            options={"headers": headers},
            cast_to=object,
            stream=True,
            stream_cls=openai.Stream[object],
        )
        api_name = "Responses" if is_responses_api else "Chat Completions"
        try:
            with contextlib.closing(events), stream.attach_response(events.response):
                # An endpoint may ignore `stream`, so the content type selects the parser.
                if "text/event-stream" in events.response.headers.get("content-type", ""):
                    body = api_module.assemble_stream(self._read_events(events), stream.append_text)
                else:
                    body = _read_json(events.response)
        except (ValueError, RecursionError):
            raise ModelError(
                f"{self._masked_url} is not a {api_name} API: its response is not JSON. "
                "Check base_url, which usually ends in /v1."
            ) from None
        finally:
            stream.raise_if_cancelled()
        if coerce_to_dict(body).get("error"):
            raise openai.APIError("", events.response.request, body=body["error"])
        try:
            return parse_completion(
                responses_client.convert_to_completion(body) if is_responses_api else body
            )
        except ValueError:
            missing_field = "output" if is_responses_api else "choices[0].message"
            raise ModelError(
                f"{self._masked_url} is not a {api_name} API: its response has no valid "
                f"{missing_field}. {self._format_detail(body)}Check base_url."
            ) from None

    def _read_events(self, events: openai.Stream[object]) -> Iterator[JsonObject]:
        for event in events:
            if events.response.num_bytes_downloaded > MAX_STREAM_BYTES:
                raise ModelError(
                    f"{self._masked_url} streamed more than {MAX_STREAM_BYTES:,} bytes for one "
                    "reply. Set a token limit in model.request_options."
                )
            yield coerce_to_dict(event)

    def _format_detail(self, body: object) -> str:
        """Return the endpoint's own explanation and a trailing space, or ""."""
        # Masking comes first, because a truncated key would no longer be recognized.
        detail = Masker(self.secrets).mask_text(get_error_detail(body))
        excerpt = abbreviate_prose(detail, MAX_ERROR_DETAIL_LENGTH).removesuffix(".")
        return f"Detail: {excerpt}. " if detail else ""

    def _describe_error(self, error: openai.APIError) -> str:
        if isinstance(error, openai.APITimeoutError):
            return (
                f"{self._masked_url} did not respond within timeout={self.client.timeout} seconds. "
                "Retry, or create the model with a larger timeout."
            )
        if isinstance(error, openai.APIConnectionError):
            detail = Masker(self.secrets).mask_text(get_error_detail(error.__cause__))
            return (
                f"Cannot connect to {self._masked_url} ({detail or 'unknown cause'}). "
                "Check base_url, and that the server is running."
            )
        status_code = error.status_code if isinstance(error, openai.APIStatusError) else None
        if status_code == HTTPStatus.UNAUTHORIZED:
            reason = "rejected the API key" if self.secrets else "requires an API key"
            return f"{self._masked_url} {reason}. {KEY_REJECTED_DETAIL}"
        cause = get_error_cause(error)
        reason = cause.reason.format(name=repr(self.name))
        hint = cause.hint.format(name=repr(self.name))
        status = f" ({status_code})" if status_code else ""
        return f"{self._masked_url} {reason}{status}. {self._format_detail(error.body)}{hint}"


def _read_json(response: httpx2.Response) -> Any:
    """Read a body, with the exceptions that `openai` raises when it reads one itself."""
    try:
        response.read()
    except httpx2.TimeoutException as error:
        raise openai.APITimeoutError(response.request) from error
    except httpx2.RequestError as error:
        raise openai.APIConnectionError(request=response.request) from error
    return response.json()


def _create_filtered_reply() -> ModelReply:
    explanation = "The endpoint's content filter rejected the request."
    return ModelReply({"role": "assistant", "content": ""}, TurnStatus.FILTERED, explanation)


def _find_fallback_modes(
    mode: _RequestMode, error: openai.APIError, messages: list[JsonObject], has_stream: bool
) -> Iterator[_RequestMode]:
    """Yield each single change to `mode` that could avoid `error`."""
    if not isinstance(error, openai.APIStatusError) or find_coded_cause(error):
        return
    if error.param == "reasoning_effort" and mode.api is ModelApi.CHAT_COMPLETIONS:
        # OpenAI's reasoning models accept tools only through the Responses API.
        yield replace(mode, api=ModelApi.RESPONSES)
        return
    if error.status_code in _STREAM_REJECTION_STATUSES and has_stream:
        yield replace(mode, supports_streaming=False)
    if error.status_code in _IMAGE_REJECTION_STATUSES:
        image_urls = mode.rejected_image_urls | find_image_urls(messages)
        yield replace(mode, rejected_image_urls=image_urls)
