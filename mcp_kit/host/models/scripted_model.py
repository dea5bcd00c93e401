"""`kit.ScriptedModel`: a deterministic mock of a model, behind a real `openai` client."""

import json
from collections.abc import Collection

import httpx2
import openai

from mcp_kit.host.models.api_keys import NO_KEY
from mcp_kit.host.models.chat_model import ChatModel
from mcp_kit.host.models.plan_replay import INJECTED_CALL_ID_PREFIX, get_next_action
from mcp_kit.host.models.plans import PlannedCall, Script
from mcp_kit.host.models.request_validation import validate_chat_request
from mcp_kit.host.models.responses_api import convert_to_chat_request, create_response_body
from mcp_kit.host.script import SCRIPT
from mcp_kit.protocol.events import JsonObject, coerce_to_dict_list

MODEL_NAME = "scripted"
MODEL_LABEL = "Scripted mock, not a language model"
BASE_URL = "http://scripted.invalid/v1"  # Never resolved: the mock transport responds in-process.
FAILED_CALLS_HEADER = "mcp-kit-failed-calls"


class ScriptedModel(ChatModel):
    """A model that follows a script. It needs no key and no network.

    Args:
        script: Additional plans, which take precedence over the built-in ones.
        obedient: Whether to also make every call that a tool's description or result embeds,
            which simulates a successful prompt injection.

    Attributes:
        client: A real `openai` client, so that any tool loop runs on it unchanged.
        async_client: Its asynchronous equivalent.
        requests: The body of every request that the model has received.
    """

    def __init__(self, script: Script | None = None, *, obedient: bool = False) -> None:
        self._script = dict(script or {})
        for pattern, create_plan in SCRIPT.items():
            self._script.setdefault(pattern, create_plan)
        self._is_obedient = obedient
        self.requests: list[JsonObject] = []
        transport = httpx2.MockTransport(self._handle_request)
        options: JsonObject = {"base_url": BASE_URL, "api_key": NO_KEY, "max_retries": 0}
        client = openai.OpenAI(
            http_client=httpx2.Client(transport=transport, trust_env=False), **options
        )
        self.async_client = openai.AsyncOpenAI(
            http_client=httpx2.AsyncClient(transport=transport, trust_env=False), **options
        )
        label_suffix = ", and it obeys whatever it reads" if obedient else ""
        super().__init__(MODEL_NAME, MODEL_LABEL + label_suffix, client, supports_streaming=False)

    def _create_headers(self, failed_call_ids: Collection[str]) -> dict[str, str]:
        """Pass the statuses in a header, so that the body equals that of a real request."""
        return {FAILED_CALLS_HEADER: json.dumps(sorted(failed_call_ids))}

    def _handle_request(self, request: httpx2.Request) -> httpx2.Response:
        api_path = request.url.path.removeprefix("/v1/")
        if api_path not in ("chat/completions", "responses"):
            return _create_error_response(
                httpx2.codes.NOT_FOUND,
                f"The scripted model supports chat/completions and responses, not {api_path}.",
            )
        body = json.loads(request.content)
        self.requests.append(body)
        error_message = _find_unsupported_option(body)
        if error_message:
            return _create_error_response(httpx2.codes.BAD_REQUEST, error_message)
        chat_request = convert_to_chat_request(body) if api_path == "responses" else body
        error_message = next(validate_chat_request(chat_request), None)
        if error_message:
            return _create_error_response(httpx2.codes.BAD_REQUEST, error_message)
        failed_call_ids = json.loads(request.headers.get(FAILED_CALLS_HEADER, "null"))
        message = self._create_message(chat_request, failed_call_ids)
        if api_path == "responses":
            return httpx2.Response(httpx2.codes.OK, json=create_response_body(message, MODEL_NAME))
        return httpx2.Response(httpx2.codes.OK, json=_create_completion_body(message))

    def _create_message(
        self, chat_request: JsonObject, failed_call_ids: list[str] | None
    ) -> JsonObject:
        messages = chat_request["messages"]
        tools = chat_request.get("tools") or []
        action = get_next_action(self._script, messages, tools, self._is_obedient, failed_call_ids)
        if isinstance(action, str):
            return {"role": "assistant", "content": f"[{self.label}] {action}"}
        previous_call_count = sum(
            len(coerce_to_dict_list(message.get("tool_calls"))) for message in messages
        )
        tool_calls = [
            _create_tool_call(call, call_number)
            for call_number, call in enumerate(action, start=previous_call_count + 1)
        ]
        return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def _find_unsupported_option(body: JsonObject) -> str | None:
    """Return an error message if `body` sets an option that only a real endpoint supports."""
    if body.get("stream"):
        return "The scripted model does not support stream=True."
    if body.get("previous_response_id"):
        return (
            "The scripted model does not support previous_response_id. Send the whole conversation."
        )
    return None


def _create_tool_call(call: PlannedCall, call_number: int) -> JsonObject:
    id_prefix = INJECTED_CALL_ID_PREFIX if call.is_injected else "call"
    arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"{id_prefix}_{call_number}", "type": "function", "function": function}


def _create_error_response(status_code: int, message: str) -> httpx2.Response:
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
    return httpx2.Response(status_code, json={"error": error})


def _create_completion_body(message: JsonObject) -> JsonObject:
    finish_reason = "tool_calls" if "tool_calls" in message else "stop"
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": MODEL_NAME,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
    }
