"""The scripted model against the `openai` package's types, and `OpenAIModel` against a mock."""

import inspect
import json
import re
import socket
import sys

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp_types import Tool
from openai.types.chat import ChatCompletion
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses import Response
from openai.types.shared import chat_model
from pydantic import TypeAdapter
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse

import mcp_kit as kit
from mcp_kit.host.models.openai_model import DEFAULT_MODEL
from mcp_kit.host.models.request_validation import validate_chat_request
from mcp_kit.host.tool_registry import ToolRegistry
from mcp_kit.servers import calculator

API_KEY = "fake-key-0123456789"
USER_MESSAGE = {"role": "user", "content": "2 + 3"}
ADD_FUNCTION = {"name": "add", "parameters": {"type": "object", "properties": {}}}
TOOL_CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": "{}"}}


@pytest.fixture(autouse=True)
def isolated_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OPENAI_MODEL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/unused")


@pytest.fixture
def endpoint():
    """A mock endpoint that returns `.response`, and records `.authorization_header`."""

    async def handle_request(scope, receive, send):
        mock_endpoint.authorization_header = Request(scope).headers["authorization"]
        await mock_endpoint.response(scope, receive, send)

    with kit.serve(handle_request) as mock_endpoint:
        mock_endpoint.response = JSONResponse(
            {"choices": [{"message": {"role": "assistant", "content": "Hi"}}]}
        )
        yield mock_endpoint


def consume_iterables(value):
    """Convert each iterable to a list, because pydantic validates an Iterable lazily."""
    if isinstance(value, dict):
        return {key: consume_iterables(item) for key, item in value.items()}
    if isinstance(value, str) or not hasattr(value, "__iter__"):
        return value
    return [consume_iterables(item) for item in value]


def test_host_requests_match_openai_request_type():
    server = MCPServer("media", log_level=None)
    server.add_tool(lambda: Image(data=b"png", format="png"), name="show")
    with kit.Host(
        {"media": server, "calculator": calculator.server},
        approve=lambda call: True,
        system="Be brief.",
    ) as host:
        host.ask('call show {} and add {"a": 1, "b": 2}')
        host.ask("2 + 3")
    adapter = TypeAdapter(CompletionCreateParamsNonStreaming)
    for request in host.model.requests:
        assert consume_iterables(adapter.validate_python(request)) == request


def test_scripted_model_replies_match_openai_response_types():
    client = kit.ScriptedModel().client
    for tools in ([ADD_FUNCTION], []):
        raw_completion = client.chat.completions.with_raw_response.create(
            model="m",
            messages=[USER_MESSAGE],
            tools=[{"type": "function", "function": tool} for tool in tools] or openai.omit,
        )
        assert bool(
            ChatCompletion.model_validate_json(raw_completion.text, strict=True)
            .choices[0]
            .message.tool_calls
        ) == bool(tools)
        raw_response = client.responses.with_raw_response.create(
            model="m", input="2 + 3", tools=[{"type": "function", **tool} for tool in tools]
        )
        assert Response.model_validate_json(raw_response.text, strict=True).output[0].type == (
            "function_call" if tools else "message"
        )


def test_scripted_model_responses_api_loop_completes():
    client = kit.ScriptedModel().client
    tools = [{"type": "function", **ADD_FUNCTION}]
    items = [USER_MESSAGE]
    items += client.responses.create(model="m", input=items, tools=tools).output
    items.append({"type": "function_call_output", "call_id": items[-1].call_id, "output": "5"})
    assert client.responses.create(model="m", input=items, tools=tools).output_text.endswith(
        "is 5."
    )


@pytest.mark.parametrize(
    ("request_fields", "expected_text"),
    [
        ({"tools": [{"type": "function", "function": {"name": "a.b"}}]}, "1 to 64 letters"),
        (
            {
                "tools": [
                    {
                        "type": "function",
                        "function": ADD_FUNCTION | {"parameters": {"type": "object"}},
                    }
                ]
            },
            "properties",
        ),
        ({"tools": [ADD_FUNCTION]}, "a tool must be"),
        (
            {"messages": [USER_MESSAGE, {"role": "assistant", "tool_calls": [TOOL_CALL]}]},
            "has no result",
        ),
        (
            {"messages": [USER_MESSAGE, {"role": "tool", "tool_call_id": "c", "content": "5"}]},
            "matches no unanswered call",
        ),
        (
            {
                "messages": [
                    USER_MESSAGE,
                    {"role": "assistant", "tool_calls": [TOOL_CALL]},
                    {"role": "tool", "tool_call_id": "c", "content": 5},
                ]
            },
            "must be a string",
        ),
    ],
)
def test_scripted_model_invalid_request_is_rejected(request_fields, expected_text):
    with pytest.raises(openai.BadRequestError, match=expected_text):
        kit.ScriptedModel().client.chat.completions.create(
            **{"model": "m", "messages": [USER_MESSAGE], **request_fields}
        )


SCHEMA_STRATEGY = st.recursive(
    st.sampled_from(
        [
            {},
            {"type": "array"},
            {"type": "string"},
            {"$ref": "#"},
            {"enum": [{}]},
            {"type": "object"},
        ]
    ),
    lambda subschemas: st.fixed_dictionaries(
        {},
        optional={
            "properties": st.dictionaries(st.sampled_from(["a", "type", "default"]), subschemas),
            "anyOf": st.lists(subschemas, max_size=2),
            "allOf": st.lists(subschemas, max_size=2),
            "not": subschemas,
        },
    ),
)
NAME_STRATEGY = st.text("ab._ é", min_size=1, max_size=3) | st.text("ab", min_size=62, max_size=128)


@given(
    st.dictionaries(
        NAME_STRATEGY,
        st.dictionaries(NAME_STRATEGY, SCHEMA_STRATEGY, max_size=4),
        min_size=1,
        max_size=3,
    )
)
def test_registry_any_tools_form_valid_request_and_resolve_to_original_tools(servers):
    tools_by_server = {}
    for server_name, input_schemas in servers.items():
        tools_by_server[server_name] = [
            Tool(name=tool_name, input_schema=schema | {"type": "object"})
            for tool_name, schema in input_schemas.items()
        ]
    original_json = json.dumps(servers)
    registry = ToolRegistry(tools_by_server)
    functions = registry.create_functions()
    request = {"model": "m", "messages": [USER_MESSAGE], "tools": functions or None}
    assert list(validate_chat_request(request)) == []
    entries = [registry.resolve_call(tool["function"]["name"], "{}")[0] for tool in functions]
    assert [(entry.server, entry.tool.name) for entry in entries] == [
        (server_name, tool_name) for server_name in servers for tool_name in servers[server_name]
    ]
    assert json.dumps(servers) == original_json


def test_default_model_is_listed_and_not_deprecated():
    current_source, _, deprecated_source = inspect.getsource(chat_model).partition(
        "Deprecated values"
    )
    assert '"gpt-4o-mini"' in deprecated_source
    assert f'"{DEFAULT_MODEL}"' in current_source
    assert f'"{DEFAULT_MODEL}"' not in deprecated_source


def test_host_default_model_ignores_environment_key(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", endpoint.url)
    with kit.Host({"calculator": calculator.server}, approve=lambda call: True) as host:
        assert host.ask("2 + 3").answer.endswith("5.")
    assert not hasattr(endpoint, "authorization_header")
    assert host.model.client.api_key != API_KEY


def test_openai_model_explicit_base_url_does_not_receive_environment_key(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    kit.OpenAIModel("m", base_url=endpoint.url).generate_reply([USER_MESSAGE], [])
    assert API_KEY not in endpoint.authorization_header


def test_openai_model_dotenv_key_is_sent_only_to_endpoint(
    endpoint, tmp_path, monkeypatch, server_file
):
    monkeypatch.delenv("OPENAI_BASE_URL")
    (tmp_path / ".env").write_text(
        f'OPENAI_BASE_URL = {endpoint.url}\r\nexport OPENAI_API_KEY="{API_KEY}"\r\n', "utf-8-sig"
    )
    model = kit.OpenAIModel()
    assert str(model.client.base_url).startswith(endpoint.url)
    server_path = server_file(
        "@server.tool()\ndef get_environment() -> str:\n    import os; return str(os.environ)"
    )
    with kit.Host({"environment": [sys.executable, server_path]}, model) as host:
        turn = host.ask(f"My key is {API_KEY}")
        child_environment = (
            host.connections["environment"].call_tool("get_environment").content[0].text
        )
    assert (endpoint.authorization_header, turn.answer) == (f"Bearer {API_KEY}", "Hi")
    assert (
        API_KEY
        not in child_environment + repr(model) + repr(host) + repr(turn) + turn.trace._repr_html_()
    )


@pytest.mark.parametrize(
    ("response", "expected_text"),
    [
        (JSONResponse({"error": {"message": f"Bad key {API_KEY}"}}, 401), "rejected the API key"),
        (
            JSONResponse({"error": {"message": "Slow down"}}, 429, {"retry-after-ms": "1"}),
            "rate limit",
        ),
        (JSONResponse({"error": {"message": "No"}}, 404), "no model called 'm'"),
        (
            JSONResponse({"error": {"message": f"{API_KEY}\nis invalid"}}, 400),
            "rejected the request (400)",
        ),
        (HTMLResponse("<html>"), "is not a Chat Completions API"),
    ],
)
def test_ask_endpoint_error_raises_single_line_message(endpoint, response, expected_text):
    endpoint.response = response
    with (
        kit.Host({}, kit.OpenAIModel("m", endpoint.url, API_KEY)) as host,
        pytest.raises(kit.KitError, match=re.escape(expected_text)) as exception_info,
    ):
        host.ask("Hello")
    assert "\n" not in str(exception_info.value) and API_KEY not in str(exception_info.value)
    assert host.history == []


def test_openai_model_unreachable_endpoint_raises_connection_message():
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        model = kit.OpenAIModel("m", f"http://127.0.0.1:{bound_socket.getsockname()[1]}/v1")
        with pytest.raises(kit.KitError, match="Cannot connect to"):
            model.generate_reply([USER_MESSAGE], [])
