"""A tool or a task that requests input from the host's user."""

import gc
import weakref
from typing import Annotated, Literal

import ipywidgets as widgets
import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Elicit, Resolve
from mcp_types import ElicitRequestURLParams
from pydantic import BaseModel, Field

import mcp_kit as kit
from mcp_kit.host import host as host_module
from mcp_kit.host import terminal_chat
from mcp_kit.host.input_request import InputRequest, prompt_for_input
from mcp_kit.host.models.replies import ModelReply
from mcp_kit.tasks import TasksServerExtension
from tests.support.waiting import wait_until


class Order(BaseModel):
    paper: Literal["matte", "glossy"]
    copies: int = Field(default=1, le=9)


def request_order():
    return Elicit("Which paper?", Order)


def create_server():
    tasks = TasksServerExtension(poll_interval_ms=50)
    server = MCPServer("printer", extensions=[tasks])

    @server.tool()
    def print_now(order: Annotated[Order, Resolve(request_order)]) -> str:
        return f"{order.copies} on {order.paper}"

    @server.tool()
    async def print_later(ctx: Context) -> str:
        task = await tasks.start_task(ctx)
        response = await task.elicit("Which paper?", Order)
        if response.action != "accept":
            return response.action
        return f"{response.data.copies} on {response.data.paper}"

    return server


class MockModel:
    """Calls each tool that the question names, and then repeats the last result."""

    name = label = "mock"
    secrets = ()

    def generate_reply(self, messages, tools, failed_call_ids=()):
        if messages[-1]["role"] == "tool":
            return ModelReply({"role": "assistant", "content": messages[-1]["content"]})
        calls = [
            {"id": "", "type": "function", "function": {"name": name, "arguments": "{}"}}
            for name in messages[-1]["content"].split()
        ]
        return ModelReply({"role": "assistant", "content": None, "tool_calls": calls})


def create_host(use_elicitation=True):
    return kit.Host(
        {"shop": create_server()}, MockModel(), lambda call: True, use_elicitation=use_elicitation
    )


def find_widgets(widget, widget_class):
    matches = [widget] if isinstance(widget, widget_class) else []
    for child in getattr(widget, "children", ()):
        matches += find_widgets(child, widget_class)
    return matches


def click_button(panel, label):
    buttons = find_widgets(panel.controls, widgets.Button)
    [button] = [button for button in buttons if button.description == label]
    button.click()


def wait_for_form(panel):
    wait_until(lambda: find_widgets(panel.controls, widgets.Dropdown))


def get_form_text(panel):
    return " ".join(html.value for html in find_widgets(panel.controls, widgets.HTML))


def mock_terminal_input(monkeypatch, *lines):
    remaining_lines = list(lines)

    def read_line(prompt):
        if not remaining_lines:
            raise EOFError
        return remaining_lines.pop(0)

    monkeypatch.setattr("builtins.input", read_line)
    for module in (host_module, terminal_chat):
        monkeypatch.setattr(module, "is_terminal_interactive", lambda: True)


@pytest.mark.parametrize("tool_name", ["print_now", "print_later"])
def test_chat_with_input_request_validates_form_and_sends_values(tool_name):
    with create_host() as host:
        panel = kit.chat(host).send_question(tool_name)
        wait_for_form(panel)
        assert "The server shop asks: Which paper?" in get_form_text(panel)
        [copies_input] = find_widgets(panel.controls, widgets.Text)
        copies_input.value = "10"
        click_button(panel, "Accept")
        assert "copies must be at most 9" in get_form_text(panel)
        copies_input.value = "3"
        click_button(panel, "Accept")
        wait_until(lambda: panel.turn.is_done and not panel.controls.children)
        assert panel.turn.answer == "3 on matte"


def test_chat_after_input_request_applies_policy_to_next_call():
    with create_host() as host:
        panel = kit.chat(host).send_question("print_later print_later")
        previous_controls = ()
        for _ in range(2):
            wait_until(
                lambda previous=previous_controls: panel.controls.children not in ((), previous)
            )
            previous_controls = panel.controls.children
            click_button(panel, "Decline")
        wait_until(lambda: panel.turn.is_done)
        assert (panel.turn.answer, len(panel.turn.calls)) == ("decline", 2)


@pytest.mark.parametrize("tool_name", ["print_now", "print_later"])
def test_stop_during_input_request_cancels_turn_and_removes_form(tool_name):
    with create_host() as host:
        panel = kit.chat(host).send_question(tool_name)
        wait_for_form(panel)
        panel.stop_button.click()
        wait_until(lambda: panel.turn.is_done and not panel.controls.children)
        assert panel.turn.status == "cancelled"


@pytest.mark.parametrize(
    ("lines", "expected_answer"),
    [
        (["y", "", "silk", "glossy", "two", "10", "2", "y"], "2 on glossy"),
        (["y", "glossy", "", "n", "y", "matte", "", "y"], "1 on matte"),
        (["n"], "decline"),
        (["y", "matte"], "cancel"),
    ],
)
def test_ask_in_terminal_prompts_until_input_is_valid(lines, expected_answer, monkeypatch):
    mock_terminal_input(monkeypatch, *lines)
    with create_host() as host:
        assert host.ask("print_later").answer == expected_answer


def test_terminal_chat_with_input_request_prompts_user(monkeypatch, capsys):
    mock_terminal_input(monkeypatch, "print_now", "y", "y", "glossy", "4", "y")
    transports = [("shop", kit.tap(create_server()))]
    monkeypatch.setattr(terminal_chat, "_create_transports", lambda paths: transports)
    monkeypatch.setattr(terminal_chat, "LocalModel", MockModel)
    terminal_chat.run_chat([], None, [], None, use_local_model=True)
    assert "Answer: 4 on glossy" in capsys.readouterr().out


def test_terminal_chat_with_colliding_server_names_keeps_every_server(monkeypatch, capsys):
    mock_terminal_input(monkeypatch)
    transports = [(name, kit.tap(create_server())) for name in ("shop", "shop3", "shop")]
    monkeypatch.setattr(terminal_chat, "_create_transports", lambda paths: transports)
    terminal_chat.run_chat([], None, [], None)
    assert "Servers: shop, shop3, shop4." in capsys.readouterr().out


def test_prompt_with_url_shows_it_without_control_characters(monkeypatch, capsys):
    mock_terminal_input(monkeypatch, "y")
    params = ElicitRequestURLParams(message="Pay\x1b[2J", url="https://pay.example/1")
    assert prompt_for_input(InputRequest("shop", params)) == {"action": "accept"}
    output = capsys.readouterr().out
    assert "https://pay.example/1" in output and "\x1b" not in output


def test_ask_without_terminal_cancels_input_request():
    with create_host() as host:
        assert host.ask("print_later").answer == "cancel"


@pytest.mark.parametrize("tool_name", ["print_now", "print_later"])
def test_host_with_policy_by_default_names_option_that_tool_needs(tool_name):
    with create_host(use_elicitation=None) as host:
        assert "use_elicitation=True" in repr(host.ask(tool_name))


def test_host_without_policy_declares_elicitation_and_is_collected():
    host = kit.Host({"shop": create_server()})
    assert '"elicitation"' in host.connections["shop"].trace.events[0].text
    reference = weakref.ref(host)
    del host
    gc.collect()
    assert reference() is None
