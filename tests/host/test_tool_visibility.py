"""The host's handling of `_meta.ui.visibility` from the MCP Apps extension."""

import json

import pytest
from mcp.server import MCPServer
from mcp_types import Tool

import mcp_kit as kit
from mcp_kit.host.models.plans import PlannedCall
from mcp_kit.host.tool_registry import ToolRegistry


def create_tool(name, meta=None):
    return Tool(name=name, input_schema={"type": "object"}, meta=meta)


@pytest.mark.parametrize(
    ("meta", "is_offered"),
    [
        (None, True),
        ({"ui": {"resourceUri": "ui://page"}}, True),
        ({"ui": {"visibility": ["model"]}}, True),
        ({"ui": {"visibility": ["app", "model"]}}, True),
        ({"ui": {"visibility": ["app"]}}, False),
        ({"ui": {"visibility": []}}, False),
        ({"ui": {"visibility": "not-model"}}, False),
    ],
)
def test_registry_visibility_determines_whether_model_receives_tool(meta, is_offered):
    assert (
        bool(ToolRegistry({"server": [create_tool("refresh", meta)]}).create_functions())
        == is_offered
    )


def test_registry_app_only_tool_is_unreachable_by_overflow_or_duplicate():
    tools = [create_tool(f"tool_{index}") for index in range(130)]
    tools += [create_tool("refresh", {"ui": {"visibility": ["app"]}}), create_tool("refresh")]
    registry = ToolRegistry({"server": tools})
    assert "refresh" not in json.dumps(registry.create_functions())
    with pytest.raises(ValueError, match="no tool called 'refresh'"):
        registry.resolve_call("more_tools", '{"name": "refresh"}')


def test_host_model_names_app_only_tool_call_is_not_run():
    def call_app_only_tool(question):
        results = yield [PlannedCall("!refresh"), PlannedCall("!page__refresh")]
        return json.dumps(results)

    refresh_calls = []
    server = MCPServer("page", log_level=None)
    server.add_tool(
        lambda: refresh_calls.append(1), name="refresh", meta={"ui": {"visibility": ["app"]}}
    )
    server.add_tool(lambda: "shown", name="show")
    model = kit.ScriptedModel({"": call_app_only_tool})
    with kit.Host({"page": server}, model, lambda call: True) as host:
        turn = host.ask("Refresh the page")
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["show"]
    assert (refresh_calls, turn.calls, turn.answer.count("there is no tool called")) == ([], [], 2)
