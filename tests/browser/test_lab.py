"""The widgets in real JupyterLab, operated only with the keyboard."""

import json
import re
import zipfile

from playwright.sync_api import expect

from mcp_kit.learner.workspace import Workspace
from tests.support.accessibility import find_clipped_text, find_serious_violations
from tests.support.jupyterlab import KERNEL_EXPRESSION
from tests.support.workspaces import restore_saved_outputs

XSS_SERVER_CELL = """
from mcp.server import MCPServer
XSS_PAYLOAD = '''</script><img src=x onerror="window.isScriptInjected=1"><script>window.isScriptInjected=1</script>$x$'''
server = MCPServer(XSS_PAYLOAD)
server.add_tool(lambda: XSS_PAYLOAD, name=XSS_PAYLOAD, description=XSS_PAYLOAD)
connection = kit.connect(server)
connection.call_tool(XSS_PAYLOAD);
"""
ELICITATION_SERVER_CELL = """
from typing import Annotated, Literal
from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel

class Party(BaseModel):
    guests: int
    seating: Literal["inside", "terrace"]

def book(days: list[str], party: Annotated[Party, Resolve(lambda: Elicit("Who?", Party))]) -> str:
    return f"Booked {days[0]} for {party.guests}, {party.seating}."

restaurant = MCPServer("restaurant")
restaurant.add_tool(book)
kit.explore(restaurant)
"""
CUT_AND_DELETE_KEYS = ("x", "d", "d")
"""JupyterLab's shortcuts to cut and delete a cell. `cell_runner` asserts that no cell changes."""


def get_button(output, name):
    return output.get_by_role("button", name=name, exact=True)


def get_input(output, label):
    return output.get_by_label(label, exact=True)


def get_accordion_header(output, title):
    return output.get_by_role("button", name=title)


def test_diagram_panels_after_control_change_update_content(cell_runner, keyboard):
    wiring, architecture, matrix = cell_runner(
        "kit.wiring()", "kit.architecture()", "kit.capability_matrix()"
    )
    keyboard.focus_cell(wiring)
    keyboard.operate_control(
        wiring.get_by_role("slider", name="Applications (N)"), "ArrowRight", "ArrowUp"
    )
    keyboard.operate_control(
        wiring.get_by_role("slider", name="Systems (M)"), *["ArrowRight"] * 6, *CUT_AND_DELETE_KEYS
    )
    expect(wiring).to_contain_text("5 × 10 = 50")
    expect(wiring).to_contain_text("5 + 10 = 15")

    model_button = get_button(architecture, "Model")
    keyboard.operate_control(model_button, "Space")
    expect(architecture).to_contain_text("does not use MCP")
    expect(model_button).to_have_attribute("aria-pressed", "true")

    keyboard.operate_control(get_input(matrix, "prompts"), "Space")
    expect(matrix.get_by_role("row", name="prompts/get")).to_contain_text("succeeded")
    keyboard.select_option(get_input(matrix, "Era"), "2025-11-25")
    messages_header = get_accordion_header(matrix, "The trace of these requests")
    keyboard.operate_control(messages_header)
    expect(messages_header).to_have_attribute("aria-expanded", "true")
    expect(matrix.locator(".title")).to_have_text("Result: initialize")
    keyboard.operate_control(get_button(matrix, "Next ›"))
    expect(matrix.locator(".count")).to_contain_text("Event 3")


def test_stepper_while_kernel_is_busy_responds_to_buttons_and_keys(lab, cell_runner, keyboard):
    stepper, comparison = cell_runner(
        "(handshake := kit.connect(calculator.server, mode='legacy').trace)",
        "kit.compare(handshake, handshake)",
    )
    lab.page.evaluate(
        f"void {KERNEL_EXPRESSION}.requestExecute({{code: 'import time; time.sleep(120)'}})"
    )
    try:
        title = stepper.locator(".title")
        expect(title).to_have_text("Request: initialize")
        keyboard.focus_cell(stepper)
        keyboard.operate_control(get_button(stepper, "Next ›"), "Enter", *CUT_AND_DELETE_KEYS)
        expect(title).to_have_text("Result: initialize")
        expect(stepper.locator(".line", has_text="protocolVersion")).to_contain_text(
            "rest of the session"
        )
        link = stepper.get_by_role("link")
        expect(link).to_have_attribute("href", re.compile("2025-11-25/basic/lifecycle"))
        keyboard.operate_control(link, "ArrowRight")  # This replaces the focused link.
        expect(title).to_have_text("Notification: notifications/initialized")
        keyboard.press_keys("ArrowUp")
        keyboard.operate_control(get_button(stepper, "Its request: event 1"))
        expect(title).to_have_text("Request: initialize")
        keyboard.operate_control(get_button(stepper, "Play"), "Space", backward=True)
        expect(stepper.locator(".count")).to_have_text("Event 3 of 3")
        keyboard.press_keys("Escape", "ArrowDown")
        expect(lab.page.locator(".jp-Cell").last).to_be_focused()
        keyboard.operate_control(comparison.get_by_role("listbox").last, "End")
        expect(comparison.locator(".count")).to_have_text(["Event 1 of 3", "Event 3 of 3"])
    finally:
        lab.run_command("notebook:interrupt-kernel")
        lab.wait_until_ready()


def test_debugger_with_edited_version_shows_server_error(cell_runner, keyboard):
    (panel,) = cell_runner("kit.debug(calculator.server)")
    editor = get_input(panel, "The held message (editable)")
    send_button = get_button(panel, "Send")
    expect(editor).to_have_value(re.compile("server/discover"))
    keyboard.focus_cell(panel)
    keyboard.operate_control(editor, "ControlOrMeta+End", "Backspace")
    expect(panel).to_contain_text("This is not valid JSON")
    # Line 7 ends with the version, a quote and a comma.
    keyboard.press_keys("}", "ControlOrMeta+Home", *["ArrowDown"] * 6, "End", *["ArrowLeft"] * 2)
    keyboard.press_keys("Backspace", "9")
    keyboard.operate_control(send_button, backward=True)
    expect(editor).to_have_value(re.compile("-32022.*2026-07-29", re.DOTALL))
    expect(panel.locator(".title")).to_have_text("Protocol error: server/discover")
    for expected_status in (
        "client's server/discover",
        "reply to server/discover",
        "Connected with",
    ):
        expect(send_button).to_be_enabled()
        expect(send_button).to_be_focused()
        keyboard.press_keys("Enter")
        expect(panel.locator(".mcp-card").first).to_contain_text(expected_status)
    expect(send_button).to_be_disabled()
    keyboard.replace_text(get_input(panel, "Tool"), "add")
    keyboard.replace_text(get_input(panel, "Arguments"), '{"a": 20, "b": 22}')
    keyboard.operate_control(get_button(panel, "Call"))
    expect(editor).to_have_value(re.compile("tools/call"))
    keyboard.operate_control(get_button(panel, "Run"), backward=True)
    expect(panel).to_contain_text("The client returned a result: 42.0")


def test_quiz_with_arrow_keys_saves_answer_only_on_selection(cell_runner, keyboard, lab_workspace):
    (quiz,) = cell_runner("kit.quiz('02')")
    first_question = quiz.get_by_role("radiogroup", name="1. ")
    second_question = quiz.get_by_role("radiogroup", name="2. ")
    keyboard.focus_cell(quiz)
    keyboard.operate_control(
        first_question.get_by_role("radio").first, "ArrowDown", "ArrowDown", "Space"
    )
    expect(quiz).to_contain_text("Not quite. The function's body never leaves the server, so")
    keyboard.press_keys("ArrowUp", "Enter")
    expect(quiz).to_contain_text("Your score counts your earlier answer")
    expect(quiz).to_contain_text("0 of 5 right")
    keyboard.operate_control(
        second_question.get_by_role("radio").first, "ArrowUp", "ArrowDown", "Space"
    )
    expect(quiz).to_contain_text("1 of 5 right")
    keyboard.operate_control(get_button(quiz, "Retry the wrong answers"))
    expect(first_question.get_by_role("radio", checked=True)).to_have_count(0)
    first_question.get_by_role("radio").first.press("Space")
    expect(quiz).to_contain_text("2 of 5 right")
    progress_path = lab_workspace / ".mcp-kit" / "progress.json"
    saved_answers = json.loads(progress_path.read_text())["quiz"]
    assert saved_answers.pop("what-a-model-sees")["first_right"] is False
    assert [answers["first_right"] for answers in saved_answers.values()] == [True]
    (reopened_quiz,) = cell_runner("kit.quiz(2)")
    expect(reopened_quiz).to_contain_text("2 of 5 right")
    expect(reopened_quiz.get_by_role("radio", checked=True)).to_have_count(2)


def test_views_with_markup_from_server_render_it_as_text(lab, cell_runner):
    _, listing, result, comparison, figure, debugger = cell_runner(
        XSS_SERVER_CELL,
        "connection.trace.show(reply_to='tools/list')",
        "connection.trace.show(reply_to='tools/call')",
        "kit.compare(connection.trace, connection.trace, (XSS_PAYLOAD, XSS_PAYLOAD))",
        "connection.trace.plot()",
        "panel = kit.debug(server); panel.run(); panel.call_tool(XSS_PAYLOAD); panel.run(); panel",
    )
    for output in (
        listing.locator(".body"),
        result.locator(".body"),
        comparison,
        debugger.locator(".mcp-card").first,
    ):
        expect(output).to_contain_text("</script><img src=x")
    expect(figure.locator("img")).to_have_count(1)
    expect(lab.page.locator("img[src=x]")).to_have_count(0)
    assert lab.page.evaluate("window.isScriptInjected") is None


def test_explorer_with_third_party_server_shows_tool_result(cell_runner, keyboard, peers_directory):
    command = [
        str(peers_directory / "node" / "bin" / "node"),
        str(peers_directory / "node_modules" / ".bin" / "mcp-server-everything"),
        "stdio",
    ]
    (panel,) = cell_runner(f"kit.explore({command!r})")
    keyboard.focus_cell(panel)
    keyboard.select_option(get_input(panel, "Try"), "tool: get-sum")
    keyboard.replace_text(get_input(panel, "a"), "20")
    keyboard.replace_text(get_input(panel, "b"), "22")
    keyboard.operate_control(get_button(panel, "Send"))
    expect(panel.locator(".mcp-card", has_text="Result")).to_contain_text(
        "The sum of 20 and 22 is 42"
    )
    expect(panel.locator(".title")).to_have_text("Result: tools/call")


def test_explorer_with_elicitation_submits_form_response(lab, cell_runner, keyboard):
    (panel,) = cell_runner(ELICITATION_SERVER_CELL)
    expect(panel.locator(".title")).to_have_text("Result: tools/list")
    keyboard.focus_cell(panel)
    keyboard.operate_control(get_button(panel, "Add an item"))
    keyboard.replace_text(get_input(panel, "days[0]"), "Friday", backward=True)
    keyboard.operate_control(get_button(panel, "Send"))
    expect(panel).to_contain_text("Waiting for your response.")
    keyboard.replace_text(get_input(panel, "guests"), "4")
    keyboard.select_option(get_input(panel, "seating"), "terrace")
    keyboard.operate_control(get_button(panel, "Accept"))
    expect(panel.locator(".mcp-card")).to_contain_text(["Booked Friday for 4, terrace."])
    keyboard.operate_control(get_accordion_header(panel, "Copy as Python"), "Space")
    keyboard.operate_control(get_button(panel, "Copy"))
    assert "call_tool" in lab.page.evaluate("getSelection().toString()")


def test_host_turn_after_approval_shows_seven_stages(cell_runner, keyboard):
    turn, next_output = cell_runner(
        "from mcp_kit.servers import invoices\n"
        "kit.Host({'invoices': invoices.server}).ask('Why is invoice INV-204 on hold?')",
        "print('The kernel is free')",
    )
    expect(next_output).to_contain_text("The kernel is free")
    keyboard.focus_cell(turn)
    keyboard.focus_control(get_button(turn, "Approve"))
    expect(turn).not_to_contain_text("Ran invoices")
    keyboard.press_keys("Enter")
    expect(turn.locator(".mcp-card", has_text="Answer:")).to_contain_text("tax")
    keyboard.operate_control(get_accordion_header(turn, "Every message of this question"))
    expect(turn.locator(".count")).to_contain_text("Event 1 of")
    keyboard.focus_control(get_button(turn, "Next ›"))
    explanations = turn.locator(".explanation").inner_text()
    event_count = int(turn.locator(".count").inner_text().split()[-1])
    for _ in range(event_count - 1):
        keyboard.press_keys("Enter")
        explanations += turn.locator(".explanation").text_content()
    assert set(re.findall(r"(?i)stage (\d)", explanations)) == set("1234567")
    assert "Result: tools/call" in explanations


def test_chat_with_user_as_model_completes_turn(cell_runner, keyboard):
    (chat,) = cell_runner("kit.chat(kit.Host({'c': calculator.server}, kit.YouAreTheModel()))")
    keyboard.focus_cell(chat)
    keyboard.replace_text(get_input(chat, "You"), "What is 2 plus 3?")
    keyboard.press_keys("Enter")
    keyboard.replace_text(get_input(chat, "a"), "2", backward=True)
    keyboard.replace_text(get_input(chat, "b"), "3")
    keyboard.operate_control(get_button(chat, "Propose this call"))
    approve_button = get_button(chat, "Approve")
    expect(approve_button).to_be_visible()
    # If it had the focus, a repeated Enter would approve the call before the user had read it.
    expect(approve_button).not_to_be_focused()
    keyboard.operate_control(approve_button)
    expect(chat).to_contain_text("tool: 5.0")
    keyboard.replace_text(get_input(chat, "Or answer"), "Five")
    keyboard.operate_control(get_button(chat, "Answer"))
    expect(chat).to_contain_text("Answer: Five")
    keyboard.focus_control(get_input(chat, "You"))


def test_export_report_and_course_map_links_by_keyboard_are_usable(lab, cell_runner, keyboard):
    export, report, course_map = cell_runner(
        "kit.export()", "kit.check('percent_change')", "kit.progress()"
    )
    keyboard.focus_cell(export)
    with lab.page.expect_download() as download_info:
        keyboard.operate_control(export.get_by_role("link", name="Download it"))
    with zipfile.ZipFile(download_info.value.path()) as archive:
        assert "exercises/02_calculator/percent_change.py" in archive.namelist()
    keyboard.focus_control(course_map.get_by_role("link", name="Start here").last)
    keyboard.operate_control(report.get_by_role("link", name="percent_change.py"), backward=True)
    expect(lab.page.locator(".jp-FileEditor")).to_contain_text("percent_change")
    lab.run_command("application:close")
    lab.wait_until_ready()


def test_debugger_after_cell_rerun_closes_previous_panel(cell_runner, keyboard):
    _, panel, statuses = cell_runner(
        "panels = []",
        "panels.append(kit.debug(calculator.server)); panels[-1]",
        "print([panel.status for panel in panels])",
    )
    keyboard.focus_cell(panel)
    keyboard.operate_control(get_button(panel, "Restart"), "Shift+Enter")
    expect(statuses.locator("xpath=ancestor::*[contains(@class, 'jp-CodeCell')]")).to_be_focused()
    keyboard.press_keys("Control+Enter")
    expect(statuses).to_contain_text("""['Closed.', "Holding""")


def test_widgets_at_1024_pixels_have_no_overflow_or_serious_axe_violation(
    lab, cell_runner, keyboard, peers_directory
):
    doctor, comparison, host_stepper, *other_outputs = cell_runner(
        "kit.doctor()",
        "explorer = kit.explore(calculator.server); explorer.call_tool('add', {'a': 1, 'b': 2})\n"
        "kit.compare(explorer.trace, explorer.trace)",
        "servers = dict.fromkeys(['files', 'mail', 'dictionary'], calculator.server)\n"
        "kit.Host(servers, approve=lambda call: True).ask('2 + 2').trace",
        "explorer",
        "kit.wiring()",
        "kit.architecture()",
        "kit.capability_matrix()",
        "kit.debug(calculator.server)",
        "kit.quiz('02')",
        "kit.Host({'c': calculator.server}).ask('2 + 2')",
        "kit.Host({'c': calculator.server}, kit.YouAreTheModel()).ask('2 + 2')",
        "kit.chat(kit.Host({'c': calculator.server}))",
        "display(explorer.trace.lint(), explorer.trace.plot(), kit.progress())\n"
        "display(kit.check('percent_change'), kit.hint('percent_change', 1))",
    )
    lab.page.evaluate("jupyterapp.shell.expandLeft()")
    expect(lab.page.locator(".mcp-panel")).to_have_count(10)
    keyboard.focus_cell(doctor)
    keyboard.operate_control(get_button(doctor, "Press to test widgets"))
    expect(doctor).to_contain_text("Widgets work in both directions.")
    for theme in ("Dark", "Light"):
        lab.set_theme(theme)
        kit_selector = ".mcp-panel, .mcp-stepper, .mcp-card, .jp-RenderedHTML img"
        assert find_serious_violations(lab.page, peers_directory, kit_selector) == []
    for output in (doctor, comparison, host_stepper, *other_outputs):
        elements = output.locator(".jp-OutputArea-output, .mcp-panel, .lanes b")
        assert find_clipped_text(elements) == []
    left_box, right_box = (frame.bounding_box() for frame in comparison.locator(".frame").all())
    assert left_box["y"] == right_box["y"]


def test_lesson_before_run_and_after_reopen_shows_snapshots(lab, keyboard, lab_workspace):
    page = lab.page
    restore_saved_outputs(Workspace(lab_workspace))
    lab.open_notebook("04_handshakes.ipynb")
    arrow = page.locator("summary", has_text="1. initialize").first
    # The notebook is untrusted, so no script has run.
    expect(page.locator(".frame")).to_have_count(0)
    keyboard.focus_cell(arrow)
    keyboard.operate_control(arrow)
    expect(arrow.locator("..")).to_have_attribute("open", "")
    expect(page.locator(".jp-Notebook")).not_to_contain_text("customElements")
    snapshot_count = page.locator(".mcp-still").count()
    assert snapshot_count >= 3
    lab.run_all_cells()
    expect(page.locator(".mcp-panel")).to_have_count(snapshot_count)
    lab.run_command("docmanager:save")
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    lab.open_notebook("04_handshakes.ipynb")
    expect(page.locator(".mcp-still")).to_have_count(snapshot_count)
    # The notebook is now trusted, so the steppers are interactive.
    expect(page.locator(".frame").first).to_be_attached()
    expect(page.locator(".jp-Notebook")).not_to_contain_text("model not found")
