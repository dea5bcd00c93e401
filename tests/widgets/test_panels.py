"""The panels, operated through their widgets. tests/browser operates them in a real browser."""

import asyncio
import threading

import pytest
from mcp.server import MCPServer

import mcp_kit as kit
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.jupyter import WIDGET_MIME_TYPE, strip_widget_views
from mcp_kit.learner import progress_store
from mcp_kit.servers import calculator
from mcp_kit.views.wiring import format_comparison
from mcp_kit.widgets.render_debouncer import RenderDebouncer
from tests.support.waiting import wait_until


@pytest.mark.parametrize(("app_count", "system_count"), [(3, 4), (5, 10), (1, 6)])
def test_wiring_after_slider_change_updates_diagram(app_count, system_count):
    panel = kit.wiring(2, 2)
    panel.app_slider.value = app_count
    panel.system_slider.value = system_count
    assert format_comparison(app_count, system_count) in panel.diagram.value
    assert panel.diagram.value.count("L215") == app_count * system_count


def test_wiring_with_count_out_of_range_names_parameter():
    with pytest.raises(InvalidArgumentError, match="tools must be from 1 to 12, not 13"):
        kit.wiring(tools=13)


def test_architecture_after_selection_describes_component():
    panel = kit.architecture()
    panel.component_selector.value = "Model"
    assert "does not use MCP" in panel.diagram.value


def test_capability_matrix_after_checkbox_change_reconfigures_server():
    matrix = kit.capability_matrix()
    matrix.checkboxes["tools"].value = False
    assert "tools" not in matrix.trace.reply("server/discover").result["capabilities"]
    assert "not sent" in matrix.table.value


def test_capability_matrix_with_invalid_mode_names_parameter():
    with pytest.raises(InvalidArgumentError, match=r"mode must be .*, not 'modern'"):
        kit.capability_matrix(mode="modern")


def test_quiz_after_answer_saves_progress(builtin_workspace):
    quiz = kit.quiz("02")
    quiz.answer(1, "a")
    question = quiz.lesson.quiz[0]
    saved_answer = progress_store.read_progress(builtin_workspace).quiz[question.id]
    assert saved_answer.right == question.options[0].correct


def test_debugger_editor_with_secret_and_invalid_json_masks_secret_and_reports_error():
    server = MCPServer("login", log_level=None)
    server.add_tool(lambda password: len(password), name="login")
    panel = kit.debug(server)
    panel.run()
    panel.call_tool("login", {"password": "hunter2-hunter2"})
    wait_until(lambda: "login" in panel.editor.value)
    request_text = panel.editor.value
    assert "hunter2" not in request_text
    panel.editor.value = request_text.replace('"login"', "'login'")
    assert "double quotes" in panel.error_banner.value
    assert panel.buttons["Send"].description == "Send anyway"
    panel.editor.value = request_text
    panel.buttons["Run"].click()
    assert wait_until(lambda: panel.result).content[0].text == "15"
    panel.close()


def test_strip_widget_views_with_mixed_outputs_strips_only_kit_panels():
    kit_bundle = kit.debug(calculator.server)._repr_mimebundle_()
    third_party_bundle = {WIDGET_MIME_TYPE: {}, "text/plain": "IntSlider()"}
    assert WIDGET_MIME_TYPE in kit_bundle
    outputs = [{"data": kit_bundle}, {"data": third_party_bundle}]
    strip_widget_views({"cells": [{"outputs": outputs}]})
    assert WIDGET_MIME_TYPE not in kit_bundle
    assert WIDGET_MIME_TYPE in third_party_bundle


def test_render_debouncer_while_caller_loop_is_blocked_renders_once():
    render_threads = []
    debouncer = RenderDebouncer(
        lambda: render_threads.append(threading.current_thread()), delay_seconds=0.2
    )

    async def run_blocking_cell():
        for _ in range(100):
            debouncer.request_render()
        wait_until(lambda: render_threads)

    asyncio.run(run_blocking_cell())
    assert len(render_threads) == 1
    assert render_threads[0] is not threading.current_thread()
