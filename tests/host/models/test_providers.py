"""Each provider's rules, against a loopback mock that enforces them."""

import asyncio
import itertools
import json
import threading

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from openai.types.responses import FunctionToolParam, ResponseInputItemParam
from pydantic import TypeAdapter
from starlette.responses import JSONResponse

import mcp_kit as kit
from mcp_kit.errors import ModelError
from mcp_kit.host.models import chat_model
from mcp_kit.host.models.endpoint_urls import parse_endpoint_url
from mcp_kit.host.models.replies import TokenUsage
from mcp_kit.servers import calculator
from tests.support.mock_endpoint import create_completion
from tests.support.mock_providers import (
    create_call_delta,
    create_chat_stream,
    create_chunk,
    create_error,
    create_event_stream,
    create_message_item,
    create_responses_stream,
    create_stalled_stream,
    serve_provider,
)
from tests.support.waiting import wait_until

API_KEY = "fake-provider-test-0123456789"
ARGUMENTS = '{"a": 2, "b": 3}'
MESSAGES = [{"role": "user", "content": "Hello"}]
REASONING_ITEM = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
CALL_ITEM = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "add",
    "arguments": ARGUMENTS,
}
AZURE_PATH = "/openai/deployments/course/chat/completions?api-version=2025-04-01-preview"


@pytest.fixture(scope="module")
def server():
    with serve_provider() as server:
        yield server


@pytest.fixture
def provider(server):
    server.requests.clear()
    server.bodies.clear()
    return server


def create_host(provider, path="", tool_server=calculator.server):
    model = kit.OpenAIModel("mock", provider.url + path, API_KEY)
    return kit.Host({"tools": tool_server}, model, lambda call: True)


def get_assistant_messages(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def create_image_server():
    server = MCPServer("media", log_level=None)
    server.add_tool(lambda: Image(data=b"png", format="png"), name="show")
    return server


def respond_as_reasoning_model(body):
    """Reject tools in Chat Completions, and a call that is resent without its reasoning."""
    if "messages" in body:
        return create_error(400, "Use /v1/responses.", param="reasoning_effort", code=None)
    if CALL_ITEM not in body["input"]:
        return create_responses_stream(REASONING_ITEM, CALL_ITEM)
    if body["input"][body["input"].index(CALL_ITEM) - 1] != REASONING_ITEM:
        return create_error(400, "The call lacks its reasoning item.")
    return create_responses_stream(create_message_item("It is 5."))


@pytest.mark.parametrize("path", ["", "/responses"])
def test_ask_reasoning_model_uses_responses_api(provider, path):
    provider.respond = respond_as_reasoning_model
    with create_host(provider, path) as host:
        turn = host.ask("2 + 3")
        host.ask("Again")
    assert (turn.answer, turn.usage) == ("It is 5.", TokenUsage(200, 14))
    assert sum("messages" in body for body in provider.bodies) == (0 if path else 1)
    body = provider.bodies[-1]
    assert body["input"][3:5] == [
        {"type": "function_call_output", "call_id": "call_1", "output": "5.0"},
        create_message_item("It is 5."),
    ]
    assert body["store"] is False and not any(tool["strict"] for tool in body["tools"])


def test_responses_request_matches_openai_types(provider):
    malformed_call = CALL_ITEM | {"name": "show", "arguments": "{"}
    valid_call = CALL_ITEM | {"name": "show", "call_id": "call_2", "arguments": "{}"}
    items = iter([malformed_call, valid_call, create_message_item("A picture.")])
    provider.respond = lambda body: create_responses_stream(next(items))
    with create_host(provider, "/responses", create_image_server()) as host:
        host.ask("Show it")
    body = provider.bodies[-1]
    assert TypeAdapter(list[FunctionToolParam]).validate_python(body["tools"]) == body["tools"]
    assert (
        TypeAdapter(list[ResponseInputItemParam]).validate_python(body["input"]) == (body["input"])
    )
    assert body["input"][1]["arguments"] == "{}"
    assert body["input"][-1]["content"][1]["type"] == "input_image"


def test_ask_reasoning_item_without_content_is_omitted_from_next_request(provider):
    item = REASONING_ITEM | {"encrypted_content": None}
    responses = iter([(item, CALL_ITEM), (create_message_item("It is 5."),)])
    provider.respond = lambda body: create_responses_stream(*next(responses))
    with create_host(provider, "/responses") as host:
        host.ask("2 + 3")
    assert [item.get("type") for item in provider.bodies[-1]["input"]] == [
        None,
        "function_call",
        "function_call_output",
    ]
    assert not any("id" in item for item in provider.bodies[-1]["input"])


def create_incomplete_response(reason):
    details = {"reason": reason}
    return create_responses_stream(CALL_ITEM, status="incomplete", incomplete_details=details)


@pytest.mark.parametrize(
    ("path", "response", "expected_status"),
    [
        ("/responses", create_incomplete_response("max_output_tokens"), "truncated"),
        ("/responses", create_incomplete_response("content_filter"), "filtered"),
        (
            "/responses",
            create_event_stream([{"type": "response.output_item.done", "item": CALL_ITEM}]),
            "truncated",
        ),
        (
            "/responses",
            create_responses_stream(
                {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
            ),
            "refused",
        ),
        ("", create_event_stream([create_chunk(create_call_delta("add", ARGUMENTS))]), "truncated"),
        (
            "",
            create_chat_stream(create_call_delta("add", "{}"), finish_reason="length"),
            "truncated",
        ),
        ("", create_chat_stream({"refusal": "N"}, {"refusal": "o."}), "refused"),
    ],
)
def test_ask_incomplete_stream_runs_no_call(provider, path, response, expected_status):
    provider.respond = lambda body: response
    with create_host(provider, path) as host:
        turn = host.ask("2 + 3")
    assert (turn.status, turn.calls) == (expected_status, [])


def test_ask_interleaved_call_fragments_are_joined(provider):
    first_response = create_chat_stream(
        create_call_delta("add", "", "call_1", index=0),
        create_call_delta("multiply", '{"a": 4,', "call_2", index=1),
        {"tool_calls": [{"index": 0, "function": {"arguments": ARGUMENTS}}]},
        {"tool_calls": [{"index": 1, "function": {"arguments": ' "b": 5}'}}]},
    )
    responses = iter([first_response, create_chat_stream({"content": "5, "}, {"content": "20"})])
    provider.respond = lambda body: next(responses)
    with create_host(provider) as host:
        turn = host.ask("Two calculations")
    assert [(call.name, call.arguments) for call in turn.calls] == [
        ("add", {"a": 2, "b": 3}),
        ("multiply", {"a": 4, "b": 5}),
    ]
    assert (turn.answer, turn.usage) == ("5, 20", TokenUsage(200, 14))
    assert provider.bodies[0]["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize("index_field", [{}, {"index": 0}])
@pytest.mark.parametrize("is_streamed", [True, False])
def test_ask_gemini_thought_signature_is_included_in_next_request(
    provider, index_field, is_streamed
):
    signature = {"google": {"thought_signature": "opaque"}}
    deltas = [
        create_call_delta("add", ARGUMENTS, "call_1", extra_content=signature, **index_field),
        create_call_delta("multiply", ARGUMENTS, "call_2", **index_field),
    ]

    def create_response(body):
        messages = get_assistant_messages(body)
        if not messages and is_streamed:
            return create_chat_stream(*deltas)
        if not messages:
            return create_completion(tool_calls=[delta["tool_calls"][0] for delta in deltas])
        if [call.get("extra_content") for call in messages[0]["tool_calls"]] != [signature, None]:
            return JSONResponse([{"error": {"message": "Missing thought_signature"}}], 400)
        return create_chat_stream({"content": "5 and 6"})

    provider.respond = create_response
    with create_host(provider) as host:
        turn = host.ask("Two calculations")
    assert (turn.answer, len(turn.calls)) == ("5 and 6", 2)


@pytest.mark.parametrize(
    ("field", "fragments", "expected_value"),
    [
        ("reasoning_content", ["I will ", "add."], "I will add."),
        ("reasoning_content", [""], ""),
        ("reasoning", ["I will ", "add."], "I will add."),
        (
            "reasoning_details",
            [
                [{"type": "reasoning.text", "index": 0, "text": "I will "}],
                [{"type": "reasoning.text", "index": 0, "text": "add.", "signature": "s"}],
                [{"type": "reasoning.encrypted", "index": 0, "data": "d"}],
            ],
            [
                {"type": "reasoning.text", "index": 0, "text": "I will add.", "signature": "s"},
                {"type": "reasoning.encrypted", "index": 0, "data": "d"},
            ],
        ),
    ],
)
def test_ask_reasoning_field_is_included_in_later_turns(provider, field, fragments, expected_value):
    def create_response(body):
        messages = get_assistant_messages(body)
        if any(message.get(field) != expected_value for message in messages):
            return create_error(400, f"{field} must be passed back.")
        delta = {"content": "5"} if messages else create_call_delta("add", ARGUMENTS, index=0)
        return create_chat_stream(*[{field: fragment} for fragment in fragments], delta)

    provider.respond = create_response
    with create_host(provider) as host:
        assert [host.ask("2 + 3").answer, host.ask("Again").answer] == ["5", "5"]


@pytest.mark.parametrize("arguments", ['{"a": 2, "b":', "[2, 3]", "", '{"a": NaN}', "null"])
def test_ask_malformed_arguments_conversation_continues(provider, arguments):
    def create_response(body):
        messages = get_assistant_messages(body)
        for call in [call for message in messages for call in message.get("tool_calls", ())]:
            if call["function"]["arguments"] not in ("{}", ARGUMENTS):
                return create_error(400, "invalid tool call arguments")
        if len(messages) >= 2:
            return create_chat_stream({"content": "5"})
        return create_chat_stream(create_call_delta("add", ARGUMENTS if messages else arguments))

    provider.respond = create_response
    with create_host(provider) as host:
        turn = host.ask("2 + 3")
    assert (turn.answer, turn.calls[-1].arguments) == ("5", {"a": 2, "b": 3})
    assert provider.bodies[1]["messages"][-1]["content"].startswith("Error")


@pytest.mark.parametrize("status_code", [400, 404, 500])
def test_ask_image_rejected_conversation_continues(provider, status_code):
    def create_response(body):
        if any(isinstance(message["content"], list) for message in body["messages"]):
            return create_error(status_code, "image input is not supported")
        delta = {"content": "No image."} if len(body["messages"]) > 1 else None
        return create_chat_stream(delta or create_call_delta("show", "{}"))

    provider.respond = create_response
    with create_host(provider, tool_server=create_image_server()) as host:
        turn = host.ask("Show it")
        request_count = len(provider.bodies)
        second_turn = host.ask("Again")
    assert turn.answer == second_turn.answer == "No image."
    assert "received only the text" in repr(turn) and "only the text" not in repr(second_turn)
    assert len(provider.bodies) == request_count + 1 and provider.bodies[-1]["stream"]
    assert "An image was omitted" in json.dumps(provider.bodies[-1])


def test_ask_stream_rejected_falls_back_once(provider):
    provider.respond = lambda body: (
        create_error(422, "Extra inputs") if "stream_options" in body else create_completion("Hi")
    )
    with create_host(provider) as host:
        assert [host.ask("Hello").answer, host.ask("Again").answer] == ["Hi", "Hi"]
    assert ["stream" in body for body in provider.bodies] == [True, False, False]


def test_ask_failed_fallback_is_not_persisted(provider):
    provider.respond = lambda body: create_error(400, "mock does not support tools")
    with create_host(provider) as host:
        for _ in range(2):
            with pytest.raises(ModelError, match=r"does not support tools\. Check that 'mock'"):
                host.ask("Hello")
    assert ["stream" in body for body in provider.bodies] == [True, False, True, False]


def test_cancel_stalled_stream_disconnects_and_keeps_partial_text(provider):
    disconnected_event = threading.Event()
    provider.respond = lambda body: create_stalled_stream("Once upon", disconnected_event)
    with create_host(provider) as host:
        turn = host.start_turn("Tell a story")
        wait_until(lambda: turn.partial_text == "Once upon")
        turn.cancel()
        wait_until(lambda: disconnected_event.is_set() and turn.is_done)
        assert (turn.status, host.history) == ("cancelled", [])
        assert turn.answer.endswith("Partial text: Once upon")
        provider.respond = lambda body: create_chat_stream({"content": "Hi"})
        assert host.ask("Hello").answer == "Hi"


def test_ask_oversized_stream_raises_limit_message(provider, monkeypatch):
    monkeypatch.setattr(chat_model, "MAX_STREAM_BYTES", 10)
    provider.respond = lambda body: create_chat_stream({"content": "Hi"})
    with create_host(provider) as host, pytest.raises(ModelError, match="more than 10 bytes"):
        host.ask("Hello")


@pytest.mark.parametrize(
    ("path", "response", "expected_text"),
    [
        ("", create_error(400, "n_ctx", code=400, type="exceed_context_size_error"), "too long"),
        ("", create_error(404, "No", code="DeploymentNotFound"), "no deployment called 'mock'"),
        ("", JSONResponse([{"error": {"message": f"Bad {API_KEY}"}}], 400), "Detail: Bad "),
        ("", create_event_stream([{"error": {"message": f"Busy {API_KEY}"}}]), "Detail: Busy"),
        ("", create_event_stream([], "data: {\n\n"), "not JSON"),
        (
            "/responses",
            create_event_stream([{"type": "error", "code": "insufficient_quota", "message": "No"}]),
            "no credit. Detail: No. Add credit",
        ),
        (
            "/responses",
            create_responses_stream(status="failed", error={"message": f"Failed {API_KEY}"}),
            "Detail: Failed",
        ),
        ("/responses", create_completion("Hi"), "is not a Responses API"),
    ],
)
def test_ask_provider_error_names_cause_without_key(provider, path, response, expected_text):
    provider.respond = lambda body: response
    with create_host(provider, path) as host, pytest.raises(ModelError) as exception_info:
        host.ask("Hello")
    assert expected_text in str(exception_info.value)
    assert API_KEY[:12] not in str(exception_info.value)


def test_azure_deployment_url_sends_version_and_key_header(provider):
    provider.respond = respond_as_reasoning_model
    model = kit.OpenAIModel(base_url=provider.url + AZURE_PATH, api_key=API_KEY)
    model.generate_reply(MESSAGES, [])
    assert [str(request.url).removeprefix(provider.url) for request in provider.requests] == [
        AZURE_PATH,
        "/openai/responses?api-version=2025-04-01-preview",
    ]
    assert provider.bodies[-1]["model"] == "course"
    assert provider.requests[-1].headers["api-key"] == API_KEY
    assert "authorization" not in provider.requests[-1].headers


@pytest.mark.parametrize("path", [AZURE_PATH, "/openai/v1/"])
def test_token_provider_is_called_for_each_request_and_masked(provider, path):
    counter = itertools.count()
    model = kit.OpenAIModel("m", provider.url + path, lambda: f"entra-value-{next(counter):08}")
    provider.respond = lambda body: create_completion("Hi")
    model.generate_reply(MESSAGES, [])
    asyncio.run(model.async_client.chat.completions.create(model="m", messages=MESSAGES))
    assert [request.headers["authorization"] for request in provider.requests] == [
        "Bearer entra-value-00000000",
        "Bearer entra-value-00000001",
    ]
    provider.respond = lambda body: create_error(403, "entra-value-00000002 lacks a role")
    with pytest.raises(ModelError, match="lacks a role") as exception_info:
        model.generate_reply(MESSAGES, [])
    assert "entra-value" not in str(exception_info.value)
    provider.respond = lambda body: create_error(401, "Wrong audience")
    with pytest.raises(ModelError, match="token's scope"):
        model.generate_reply(MESSAGES, [])


@pytest.mark.parametrize(
    ("token_provider", "expected_text"),
    [(lambda: 1 / 0, "raised ZeroDivisionError"), (lambda: None, "must return a non-empty str")],
)
def test_token_provider_failure_names_cause(provider, token_provider, expected_text):
    model = kit.OpenAIModel("m", provider.url + AZURE_PATH, token_provider)
    with pytest.raises(ModelError, match=expected_text):
        model.generate_reply(MESSAGES, [])
    assert provider.requests == []


@pytest.mark.parametrize(
    ("url", "expected_base_url", "expected_api"),
    [
        ("https://api.openai.com/v1/", "https://api.openai.com/v1", "responses"),
        ("https://eu.api.openai.com/v1", "https://eu.api.openai.com/v1", "responses"),
        (
            "https://api.openai.com/v1/chat/completions",
            "https://api.openai.com/v1",
            "chat/completions",
        ),
        ("https://r.openai.azure.com/", "https://r.openai.azure.com/openai/v1", "chat/completions"),
        (" http://localhost:1/v1/responses?a=b", "http://localhost:1/v1", "responses"),
        ("https://g.example/v1beta/openai/", "https://g.example/v1beta/openai", "chat/completions"),
    ],
)
def test_parse_endpoint_url_published_form_selects_api(url, expected_base_url, expected_api):
    endpoint = parse_endpoint_url(url)
    assert (endpoint.base_url, endpoint.api) == (expected_base_url, expected_api)


@pytest.mark.parametrize(
    ("url", "expected_text"),
    [
        ("localhost:11434", "must start with http"),
        ("http://localhost:port/v1", "invalid host or port"),
        ("https://r.example/openai/deployments/d", "api-version"),
    ],
)
def test_parse_endpoint_url_invalid_url_names_cause(url, expected_text):
    with pytest.raises(ModelError, match=expected_text):
        parse_endpoint_url(url)
