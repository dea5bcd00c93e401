"""The chat's model picker, usage line and controls, without a browser."""

import threading

import pytest

import mcp_kit as kit
from mcp_kit.errors import InvalidArgumentError, ModelError
from mcp_kit.servers import calculator
from mcp_kit.widgets import model_picker
from mcp_kit.widgets.model_picker import ModelKind
from tests.support.mock_providers import create_chat_stream, create_stalled_stream, serve_provider
from tests.support.waiting import wait_until


@pytest.fixture
def host():
    with kit.Host({"calculator": calculator.server}, None, lambda call: True, system="S") as host:
        yield host


@pytest.fixture
def provider():
    with serve_provider() as provider:
        provider.respond = lambda body: create_chat_stream({"content": "Hi"})
        yield provider


def select_endpoint(chat, url):
    chat.picker.dropdown.value = ModelKind.ENDPOINT
    chat.picker.name_input.value = "mock"
    chat.picker.url_input.value = url
    chat.picker.connect_button.click()


def submit_question(chat, text):
    panel = chat.send_question(text)
    wait_until(lambda: "Answer:" in panel.transcript.value)
    return panel


@pytest.mark.parametrize("is_obedient", [False, True])
def test_chat_scripted_turn_shows_label_once(host, is_obedient):
    host.model = kit.ScriptedModel(obedient=is_obedient)
    panel = submit_question(kit.chat(host), "2 + 3")
    assert panel.transcript.value.count("not a language model") == 1


def test_chat_other_model_starts_new_conversation_and_shows_usage(host, provider):
    chat = kit.chat(host)
    scripted_model = host.model
    submit_question(chat, "2 + 3")
    select_endpoint(chat, provider.url)
    panel = submit_question(chat, "Hello")
    assert [message["content"] for message in provider.bodies[0]["messages"]] == ["S", "Hello"]
    wait_until(lambda: "100 input + 7 output tokens, " in panel.status_output.value)
    assert "tokens" not in panel.render_snapshot().html
    chat.picker.dropdown.value = ModelKind.SCRIPT
    submit_question(chat, "2 + 3")
    assert host.model is scripted_model


def test_chat_selection_restored_before_question_keeps_history(host):
    chat = kit.chat(host)
    submit_question(chat, "2 + 3")
    chat.picker.dropdown.value = ModelKind.USER
    chat.picker.dropdown.value = ModelKind.SCRIPT
    wait_until(lambda: host.turn.is_done)
    submit_question(chat, "4 + 5")
    assert host.history[1]["content"] == "2 + 3"
    chat.clear_button.click()
    assert (host.history, chat.turn_panels) == ([{"role": "system", "content": "S"}], [])


def test_chat_invalid_endpoint_keeps_question_and_sends_nothing(host):
    chat = kit.chat(host)
    select_endpoint(chat, "localhost:1")
    chat.question_input.value = "2 + 3"
    chat.ask_button.click()
    assert "must start with http" in chat.picker.message_output.value
    assert "not ready" in chat.error_banner.value
    assert (chat.question_input.value, host.turn) == ("2 + 3", None)


def test_chat_stop_button_ends_stream_and_escapes_partial_text(host, provider):
    disconnected_event = threading.Event()
    provider.respond = lambda body: create_stalled_stream("<b>Once", disconnected_event)
    chat = kit.chat(host)
    select_endpoint(chat, provider.url)
    panel = chat.send_question("Tell a story")
    wait_until(lambda: "&lt;b&gt;Once" in panel.status_output.value)
    panel.stop_button.click()
    wait_until(lambda: disconnected_event.is_set() and "Once" not in panel.status_output.value)
    assert "Partial text: &lt;b&gt;Once" in panel.transcript.value


def test_picker_local_model_missing_shows_download_button(host, monkeypatch, tmp_path):
    monkeypatch.setenv("MCP_KIT_MODEL_PATH", str(tmp_path))
    picker = kit.chat(host).picker
    picker.dropdown.value = ModelKind.LOCAL
    assert (picker.selected_model, len(picker.setup_container.children)) == (None, 1)
    assert list(tmp_path.iterdir()) == []


def test_picker_local_model_failure_is_shown(host, monkeypatch):
    def raise_memory_error():
        raise ModelError("Not enough memory.")

    monkeypatch.setattr(model_picker, "is_model_installed", lambda: True)
    monkeypatch.setattr(model_picker, "LocalModel", raise_memory_error)
    picker = kit.chat(host).picker
    picker.dropdown.value = ModelKind.LOCAL
    wait_until(lambda: "Not enough memory." in picker.message_output.value)
    assert picker.selected_model is None


def test_turn_panel_refuse_call_runs_no_tool(host):
    host.approve = None
    panel = kit.chat(host).send_question("2 + 3")
    host.advance_turn(panel.turn)
    panel.refuse_call()
    assert panel.turn.is_done and panel.turn.calls == []
    assert [entry["event"] for entry in host.audit] == ["refused"]


def test_chat_server_instead_of_host_raises_invalid_argument_error():
    with pytest.raises(InvalidArgumentError, match="not MCPServer"):
        kit.chat(calculator.server)
