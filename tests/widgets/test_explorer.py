"""The explorer panel and its forms, tested through their controls."""

import ast
import asyncio
import datetime
import json
import re
from typing import Annotated, Literal

import anyio
import pytest
from mcp.server import MCPServer, Server
from mcp.server.mcpserver import Audio, Context, Elicit, Image, Resolve
from mcp_types import EmbeddedResource, ListToolsResult, ResourceLink, TextResourceContents, Tool
from pydantic import BaseModel, Field

import mcp_kit as kit
from mcp_kit.servers import calculator, notes
from mcp_kit.widgets.forms import Form
from tests.support.waiting import wait_until


class Address(BaseModel):
    city: str
    floor: int | None = None


class Destination(BaseModel):
    city: str = Field(max_length=9)


class Order(BaseModel):
    count: int
    nullable: str | None
    address: Address
    sizes: list[Literal["s", "m"]]
    speed: Literal["slow", "fast"] = "fast"
    gift: bool | None = None
    note: str | None = None
    union_value: int | str | None = None
    next_order: "Order | None" = None


def submit_entry(panel, entry_label, **field_texts):
    """Select an entry, fill in its form and click Send. Return the request without waiting."""
    panel.entry_dropdown.value = entry_label
    for path, text in field_texts.items():
        panel.form.controls[path].value = text
    panel.buttons["Send"].click()
    assert not panel.error_banner.value
    return panel.history[-1]


def test_form_with_nested_schema_returns_typed_values():
    form = Form(Order.model_json_schema())
    with pytest.raises(kit.KitError, match="count must be an integer"):
        form.read_values()
    form.controls["count"].value = "12345678901234567890"
    form.controls["address.city"].value = "Oslo"
    form.controls["sizes[]"].click()
    form.controls["sizes[0]"].label = "m"
    expected = {
        "count": 12345678901234567890,
        "nullable": None,
        "address": {"city": "Oslo"},
        "sizes": ["m"],
        "speed": "fast",
    }
    assert form.read_values() == expected
    form.controls["gift"].label = "false"
    form.controls["union_value:type"].label = "string"
    form.controls["union_value"].value = "x"
    form.controls["next_order"].value = True
    form.controls["next_order.count"].value = "0"
    values = form.read_values()
    assert values["gift"] is False
    assert values["union_value"] == "x"
    assert values["next_order"]["count"] == 0


@pytest.mark.parametrize("input_text", ["1,5", "nan", "inf", "two"])
def test_form_with_invalid_json_number_raises_error(input_text):
    form = Form({"properties": {"a": {"type": "number"}}})
    form.controls["a"].value = input_text
    with pytest.raises(kit.KitError, match="a must be a number"):
        form.read_values()


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}, "required": ["a", "b"]},
        {
            "properties": {
                "a": {"$ref": "https://example.invalid/x"},
                "b": True,
                "c": {"type": ["a", "b"]},
            }
        },
        {"properties": 7, "required": 7},
    ],
)
def test_form_with_cyclic_or_malformed_schema_creates_widget(schema):
    assert Form(schema).widget is not None


def test_explorer_each_entry_kind_replay_and_raw_json_return_results(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_NOTES_DIR", str(tmp_path))
    panel = kit.explore(notes.server)
    panel.wait_until_idle(submit_entry(panel, "tool: add_note", title="a/b c", body="milk"))
    request = panel.wait_until_idle(submit_entry(panel, "template: notes://{title}", title="a/b c"))
    assert request.result.contents[0].text == "milk"
    request = panel.wait_until_idle(submit_entry(panel, "prompt: summarize_note", title="a/b c"))
    assert request.result.messages
    request = panel.wait_until_idle(submit_entry(panel, "resource: notes://"))
    assert "a%2Fb%20c" in request.result.contents[0].text
    assert "already a note" in panel.wait_until_idle(panel.replay_request(0)).result.content[0].text
    panel.entry_dropdown.value = "tool: read_note"
    panel.raw_json_checkbox.value = True
    panel.raw_json_editor.value = '{"title": 7}'
    assert panel.wait_until_idle(submit_entry(panel, "tool: read_note")).result.is_error
    panel.close()


@pytest.mark.parametrize("target_kind", ["file", "url"])
def test_as_python_for_file_or_url_returns_runnable_masked_code(target_kind):
    with kit.serve(calculator.server) as served:
        options = {"headers": {"X-Api-Key": "hunter2-hunter2"}} if target_kind == "url" else {}
        panel = kit.explore(
            served.url if target_kind == "url" else calculator.__file__, mode="legacy", **options
        )
        panel.call_tool("add", {"a": 2, "b": 3})
        code = panel.as_python()
        panel.close()
        assert "hunter2" not in code and served.path not in code
        code = re.sub(r"/key-\[masked-\d\]", served.path, code)
        compiled_code = compile(code, "copied", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        namespace = {}
        asyncio.run(eval(compiled_code, namespace))
    assert namespace["result"].structured_content == {"result": 5}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_explorer_in_each_era_handles_progress_cancellation_elicitation_and_list_changes(mode):
    server = MCPServer("busy", log_level=None)

    def request_destination():
        return Elicit("Where to?", Destination)

    @server.tool()
    async def wait_forever(context: Context) -> None:
        await context.report_progress(1, 4, "a quarter")
        await anyio.sleep_forever()

    @server.tool()
    def book_trip(destination: Annotated[Destination, Resolve(request_destination)]) -> str:
        return destination.city

    @server.tool()
    async def add_tool(context: Context) -> None:
        server.add_tool(lambda: 1, name="new")
        if mode == "auto":
            await context.notify_tools_changed()
        else:
            await context.session.send_tool_list_changed()

    panel = kit.explore(server, mode=mode)
    submit_entry(panel, "tool: wait_forever")
    wait_until(lambda: "1 of 4 a quarter" in panel.result_output.value)
    panel.buttons["Cancel"].click()
    wait_until(
        lambda: any(message.method == "notifications/cancelled" for message in panel.trace.messages)
    )
    request = submit_entry(panel, "tool: book_trip")
    wait_until(lambda: panel.elicitation_container.children)
    accept_button = panel.elicitation_container.children[0].children[-1].children[0]
    panel.elicitation_form.controls["city"].value = "Far too long"
    accept_button.click()
    assert "city must be at most 9 characters long" in panel.elicitation_error_banner.value
    panel.elicitation_form.controls["city"].value = "Oslo"
    accept_button.click()
    assert wait_until(lambda: request.result).content[0].text == "Oslo"
    panel.entry_dropdown.value = "tool: add_tool"
    form = panel.form
    submit_entry(panel, "tool: add_tool")
    wait_until(
        lambda: (
            "tool: new" in panel.entry_dropdown.options
            and panel.entry_dropdown.value == "tool: add_tool"
        )
    )
    assert panel.form is form
    panel.close()


def test_explorer_with_each_content_type_renders_it_and_escapes_markup():
    server = MCPServer("media", log_level=None)

    @server.tool()
    def get_media():
        embedded = TextResourceContents(uri="a://b", text="<script>1</script>")
        return [
            Image(data=b"png", format="png"),
            Audio(data=b"wav", format="wav"),
            ResourceLink(type="resource_link", uri="javascript:alert(1)", name="<b>link</b>"),
            EmbeddedResource(type="resource", resource=embedded),
        ]

    panel = kit.explore(server)
    submit_entry(panel, "tool: get_media")
    html = wait_until(lambda: "Result" in panel.result_output.value and panel.result_output.value)
    assert '<img src="data:image/png' in html and '<audio controls src="data:audio/wav' in html
    assert "&lt;script&gt;" in html and "&lt;b&gt;link" in html and "href" not in html
    panel.close()


@pytest.mark.parametrize("has_cursor_cycle", [False, True])
def test_explorer_with_paginated_list_reads_pages_until_cursor_repeats(has_cursor_cycle):
    async def list_tools(context, params):
        cursor = params.cursor if params else None
        next_cursor = {None: "", "": "last", "last": "last" if has_cursor_cycle else None}[cursor]
        return ListToolsResult(
            tools=[Tool(name=f"t{cursor}", input_schema={"type": "object"})],
            next_cursor=next_cursor,
        )

    panel = kit.explore(Server("pages", on_list_tools=list_tools))
    if has_cursor_cycle:
        assert "tools/list returned the duplicate nextCursor" in panel.warning_output.value
    else:
        assert len(panel.entry_dropdown.options) == 3
    panel.close()


def test_explorer_with_only_prompts_displays_prompts_list_result():
    server = MCPServer("prompts only", log_level=None)
    server.prompt(name="greet")(lambda: "Hello")
    panel = kit.explore(server)
    assert (
        panel.trace_output.outputs[0]["data"]["text/html"]
        == panel.trace.show(reply_to="prompts/list").html
    )
    panel.close()


def test_form_with_dates_and_unions_returns_typed_values():
    properties = {
        "day": {"type": "string", "format": "date"},
        "start": {"type": "string", "format": "date-time", "default": "2026-07-28T10:00:00Z"},
        "end": {"type": "string", "format": "date-time", "default": "invalid"},
        "room": {"type": ["integer", "string"], "default": "lobby"},
    }
    form = Form({"properties": properties, "required": ["day"]})
    with pytest.raises(kit.KitError, match="day needs a complete date"):
        form.read_values()
    form.controls["day"].value = datetime.date(2026, 8, 1)
    values = form.read_values()
    start = datetime.datetime.fromisoformat(values.pop("start"))
    assert start == datetime.datetime(2026, 7, 28, 10, tzinfo=datetime.UTC)
    assert values == {"day": "2026-08-01", "room": "lobby"}
    form.controls["room:type"].label = "integer"
    form.controls["room"].value = "7"
    assert form.read_values()["room"] == 7


def test_explorer_raw_json_with_blank_number_keeps_other_input():
    panel = kit.explore(calculator.server)
    panel.form.controls["a"].value = "2"
    panel.raw_json_checkbox.value = True
    assert json.loads(panel.raw_json_editor.value) == {"a": 2, "b": None}
    panel.raw_json_editor.value = '{"a": "edited"}'
    panel.raw_json_checkbox.value = False
    panel.raw_json_checkbox.value = True
    assert panel.raw_json_editor.value == '{"a": "edited"}'
    panel.close()


def test_explorer_after_input_error_or_entry_change_removes_old_result():
    panel = kit.explore(calculator.server)
    submit_entry(panel, "tool: add", a="2", b="3")
    wait_until(lambda: "of add" in panel.result_output.value)
    panel.entry_dropdown.value = "tool: divide"
    wait_until(lambda: not panel.result_output.value)
    panel.history_dropdown.value = 0
    wait_until(lambda: "of add" in panel.result_output.value)
    assert panel.entry_dropdown.value == "tool: add"
    panel.buttons["Send"].click()
    assert "a must be a number" in panel.error_banner.value
    wait_until(lambda: not panel.result_output.value)
    panel.close()


def test_explorer_with_json_text_result_indents_it():
    server = MCPServer("json", log_level=None)
    server.add_tool(lambda: '{"a":[1],"b":"<i>"}', name="get_json")
    panel = kit.explore(server)
    panel.call_tool("get_json")
    html = wait_until(lambda: "Result" in panel.result_output.value and panel.result_output.value)
    assert "{\n  &#34;a&#34;: [\n" in re.sub("<.*?>", "", html)
    assert "<i>&#34;" not in html
    panel.close()


@pytest.mark.parametrize("target_kind", ["object", "file"])
def test_displayed_explorer_lists_new_tool_without_request(target_kind, tmp_path, monkeypatch):
    monkeypatch.setattr("mcp_kit.debugging.explorer.WATCH_INTERVAL_SECONDS", 0.05)
    server = MCPServer("editable", log_level=None)
    path = tmp_path / "editable.py"
    source = "from mcp.server import MCPServer\nserver = MCPServer('editable')\n{}\nserver.run()\n"
    path.write_text(source.format(""))
    panel = kit.explore(server if target_kind == "object" else path)
    panel._repr_mimebundle_()
    server.add_tool(lambda: 1, name="new")
    path.write_text(source.format("server.add_tool(lambda: 1, name='new')"))
    wait_until(lambda: "tool: new" in panel.entry_dropdown.options)
    assert panel.history == []
    panel.close()


def test_explorer_with_empty_server_disables_controls():
    panel = kit.explore(MCPServer("empty", log_level=None))
    assert panel.buttons["Send"].disabled
    assert panel.entry_dropdown.disabled
    assert "lists no tools" in panel.title_output.value
    panel.close()
