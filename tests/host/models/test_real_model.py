"""The host with the real local model, in the kit's runtime, `llama-server` and Ollama.

The tests of the last two need MCP_KIT_TEST_SLOW=1 and the programs on the PATH.
"""

import json
import shutil
from concurrent.futures import CancelledError

import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Image

import mcp_kit as kit
from mcp_kit.host.models.local.model_files import find_model_file
from mcp_kit.host.models.reply_stream import ReplyStream
from tests.support import model_servers
from tests.support.docs import SLOW_TESTS_ENABLED
from tests.support.local_model import require_local_model
from tests.support.mock_endpoint import create_tool_call

requires_slow_tests = pytest.mark.skipif(not SLOW_TESTS_ENABLED, reason="set MCP_KIT_TEST_SLOW=1")
calculator = MCPServer("calculator")
camera = MCPServer("camera")


@calculator.tool()
def add(a: float, b: float) -> float:
    """Add two numbers."""
    return a + b


@calculator.tool()
def multiply(a: float, b: float) -> float:
    """Multiply two numbers."""
    return a * b


@camera.tool()
def take_photo() -> Image:
    """Take a photo."""
    return Image(data=b"\x89PNG\r\n\x1a\n", format="png")


@pytest.fixture(scope="module")
def local_model():
    require_local_model()
    with kit.LocalModel(thread_count=1) as model:
        yield model


@pytest.fixture(scope="module", params=["llama-server", "ollama"])
def endpoint(request, tmp_path_factory):
    """The arguments of `kit.OpenAIModel` for a third-party server of the local model's file."""
    require_local_model()
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on the PATH")
    if request.param == "ollama":
        with model_servers.run_ollama(find_model_file(), tmp_path_factory.mktemp("home")) as server:
            yield model_servers.OLLAMA_MODEL_NAME, server.base_url, "unused"
    else:
        with model_servers.run_llama_server(find_model_file()) as server:
            yield "local", server.base_url, server.api_key


def create_endpoint_model(endpoint, path=""):
    name, base_url, api_key = endpoint
    model = kit.OpenAIModel(name, base_url + path, api_key, timeout=600)
    model.request_options["temperature"] = 0
    return model


def test_ask_two_step_question_passes_first_result_to_second_call(local_model):
    with kit.Host({"calculator": calculator}, local_model, lambda call: True) as host:
        turn = host.ask("Multiply 7 by 8, then add 15")
    calls = [(call.name, sorted(call.arguments.values())) for call in turn.calls]
    assert calls == [("multiply", [7, 8]), ("add", [15, 56])]
    assert "71" in turn.answer


def test_client_in_own_loop_returns_tool_call(local_model):
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
    function = {"name": "get_weather", "description": "Get the weather", "parameters": parameters}
    completion = local_model.client.chat.completions.create(
        model=local_model.name,
        messages=[{"role": "user", "content": "What is the weather in Lima?"}],
        tools=[{"type": "function", "function": function}],
    )
    [call] = completion.choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Lima"}


@requires_slow_tests
@pytest.mark.parametrize("path", ["/chat/completions", "/responses"])
def test_endpoint_each_api_streams_tool_call_and_usage(endpoint, path):
    model = create_endpoint_model(endpoint, path)
    with kit.Host({"calculator": calculator}, model, lambda call: True) as host:
        turn = host.ask("What is 217 plus 385?")
    assert "602" in turn.answer
    assert [(call.name, call.arguments) for call in turn.calls] == [("add", {"a": 217, "b": 385})]
    assert turn.usage.input_tokens > turn.usage.output_tokens > 0


@requires_slow_tests
def test_endpoint_malformed_arguments_in_history_conversation_continues(endpoint):
    with kit.Host({"calculator": calculator}, create_endpoint_model(endpoint)) as host:
        host.approve = lambda call: True
        host.history += [
            {"role": "user", "content": "Add 1 and 2"},
            {"role": "assistant", "tool_calls": [create_tool_call("add", '{"a": 1, "b":')]},
            {"role": "tool", "tool_call_id": "call_1", "content": "Error: invalid JSON"},
            {"role": "assistant", "content": "That failed."},
        ]
        assert "1081" in host.ask("Multiply 23 by 47").answer.replace(",", "")


@requires_slow_tests
def test_endpoint_image_result_conversation_continues(endpoint):
    with kit.Host({"camera": camera}, create_endpoint_model(endpoint), lambda call: True) as host:
        turn = host.ask("Take a photo.")
    assert turn.status == "completed" and turn.calls
    # llama-server rejects an image for a text model. Ollama accepts the request.
    is_ollama = endpoint[0] == model_servers.OLLAMA_MODEL_NAME
    assert ("received only the text" in repr(turn)) != is_ollama


@requires_slow_tests
def test_endpoint_cancelled_stream_next_request_succeeds(endpoint):
    model = create_endpoint_model(endpoint)
    stream = ReplyStream(lambda text: stream.cancel())
    with pytest.raises(CancelledError):
        model.stream_reply([{"role": "user", "content": "Count from 1 to 900."}], [], (), stream)
    reply = model.generate_reply([{"role": "user", "content": "Capital of France?"}], [])
    assert "Paris" in reply.message["content"]
