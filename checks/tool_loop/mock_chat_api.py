"""A mock of the Chat Completions API behind a real `openai` client. No socket is opened."""

import json
from dataclasses import dataclass, field
from random import Random
from typing import Any

import httpx2
import openai
from openai.resources.chat import AsyncCompletions
from openai.types.chat import ChatCompletion
from pydantic import BaseModel

from mcp_kit.grading import JsonObject, validate_chat_request

from ..random_words import generate_word

BASE_URL = "http://model.invalid/v1"


# `openai` builds a validator at its first use. Build it here, while this module is preloaded.
ChatCompletion.model_rebuild()


def create_tool_call(generator: Random, name: str, arguments: str) -> JsonObject:
    """Create an item of `tool_calls`, with an id that cannot be derived by counting."""
    function = {"name": name, "arguments": arguments}
    return {"id": f"call_{generate_word(generator)}", "type": "function", "function": function}


def dump_model(value: object) -> object:
    """Convert a model object in a request to JSON data, as the `openai` client does."""
    if not isinstance(value, BaseModel):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")
    return value.model_dump(mode="json", exclude_unset=True, by_alias=True)


def format_event_stream(completion: JsonObject) -> str:
    """Format a completion as the body of a streamed response that has one chunk."""
    [choice] = completion["choices"]
    delta = dict(choice["message"])
    if delta.get("tool_calls"):
        delta["tool_calls"] = [
            {"index": index, **call} for index, call in enumerate(delta["tool_calls"])
        ]
    choices = [{"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}]
    chunk = completion | {"object": "chat.completion.chunk", "choices": choices}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


@dataclass
class MockChatApi:
    """Responds to each valid request with the next of `replies`, and then repeats the last one.

    A model cannot propose calls if a request offers no tools. Such a request receives the last
    reply, and the skipped replies are removed from `replies`.

    Attributes:
        replies: The fields of each assistant message.
        model_name: The name that each request must contain.
        call_finish_reason: The `finish_reason` of each reply that has tool calls.
        requests: The body of each received request.
    """

    replies: list[JsonObject]
    model_name: str
    call_finish_reason: str = "tool_calls"
    requests: list[JsonObject] = field(default_factory=list)

    def create_client(self) -> openai.AsyncOpenAI:
        """Create a client whose requests this object handles."""
        transport = httpx2.MockTransport(self._handle_request)
        http_client = httpx2.AsyncClient(transport=transport, trust_env=False)
        client = openai.AsyncOpenAI(
            base_url=BASE_URL, api_key="none", max_retries=0, http_client=http_client
        )

        async def create_completion(*, messages: Any, **options: Any) -> Any:
            # `extra_body` is sent without the client's slow conversion of each message.
            body = {"messages": list(messages)}
            if isinstance(options.get("tools"), list):
                body["tools"] = options.pop("tools")
            body.update(options.pop("extra_body", None) or {})
            # A valid request with no other option skips the client's slow HTTP layer.
            if list(options) == ["model"]:
                request = json.loads(json.dumps(body | options, default=dump_model))
                if not any(validate_chat_request(request)):
                    return ChatCompletion.model_validate(self._create_completion(request))
            return await AsyncCompletions(client).create(messages=[], extra_body=body, **options)

        vars(client.chat.completions)["create"] = create_completion
        return client

    def _handle_request(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        error_message = next(validate_chat_request(body), None)
        if error_message:
            return httpx2.Response(400, json={"error": {"message": error_message}})
        completion = self._create_completion(body)
        if body.get("stream"):
            headers = {"Content-Type": "text/event-stream"}
            return httpx2.Response(200, headers=headers, text=format_event_stream(completion))
        return httpx2.Response(200, json=completion)

    def _create_completion(self, body: JsonObject) -> JsonObject:
        if not body.get("tools") or body.get("tool_choice") == "none":
            del self.replies[len(self.requests) : -1]
        reply = self.replies[min(len(self.requests), len(self.replies) - 1)]
        self.requests.append(body)
        choice = {
            "index": 0,
            "message": {"role": "assistant", **reply},
            "finish_reason": self.call_finish_reason if reply.get("tool_calls") else "stop",
        }
        completion = {"id": "mock", "object": "chat.completion", "created": 0, "choices": [choice]}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        return {**completion, "model": self.model_name, "usage": usage}
