"""The debugger's panel keeps typed arguments, and selects the event that shows an outcome."""

import json
import re

import pytest

import mcp_kit as kit
from mcp_kit.servers import calculator
from tests.support.waiting import wait_until


@pytest.fixture
def panel():
    panel = kit.debug(calculator.server)
    panel.run()
    yield panel
    panel.close()


def get_selected_message(panel):
    html = panel.render_snapshot().html
    diagram = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    return json.loads(diagram["events"][diagram["start"]]["text"])


def test_tool_selection_with_typed_arguments_keeps_them(panel):
    panel.list_tools()
    panel.run()
    panel.tool_input.value = "add"
    assert set(json.loads(panel.arguments_input.value)) == {"a", "b"}
    panel.arguments_input.value = '{\n"a": 20,\n"b": 22\n}'
    panel.tool_input.value = "multiply"
    assert json.loads(panel.arguments_input.value) == {"a": 20, "b": 22}
    assert panel.arguments_input.rows == 4


def test_stepper_after_edited_call_selects_its_response(panel):
    panel.call_tool("add", {"a": 2, "b": 3})
    panel.held.payload["params"]["arguments"]["b"] = 40
    panel.run()
    assert "tools" in panel.trace.messages[-1].result
    assert get_selected_message(panel)["result"]["structuredContent"] == {"result": 42}
    panel.list_tools()
    panel.run()
    wait_until(lambda: "tools" in get_selected_message(panel)["result"])
