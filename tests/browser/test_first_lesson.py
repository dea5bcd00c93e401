"""A new learner's path through lesson 00, from a new workspace, in Chromium and in Firefox."""

import pytest

from mcp_kit.course import load_builtin_course
from tests.support.jupyterlab import run_jupyterlab
from tests.support.webdriver import WebDriverLab, launch_webdriver

COURSE = load_builtin_course()
LESSON = COURSE.get_lesson("00")
EXERCISE_MARKER = "%%exercise first_tool"
STEP_MARKER = "00-pass-arguments"
PREDICTION_MARKER = "00-call-message"
QUIZ_MARKER = "kit.quiz("
PREDICTION_TEXT = "The name of the function to run"
QUIZ_ANSWER_TEXT = "The laptop, after message 3"
APP_CELL = """from mcp_kit.servers import stock
kit.render_app(stock.create_server(), "show_stock", {"item": "pencils"})"""


@pytest.fixture(params=["chromium", "firefox"])
def lab(request, tmp_path):
    with (
        launch_webdriver(request.param) as driver,
        run_jupyterlab(tmp_path / "course", tmp_path) as address,
    ):
        yield WebDriverLab(driver, address)


def assert_output(lab, output, expected_text):
    assert lab.find_element(output, ".jp-OutputArea-output", expected_text).is_displayed()


def open_lesson(lab):
    lab.open_notebook(LESSON.notebook_path.name)


def run_first_tool_call(lab):
    for marker in ("%load_ext", 'MCPServer("letters")'):
        lab.run_cell(marker)
    assert_output(lab, lab.run_cell("kit.tap(server)"), "{'result': 3}")


def solve_exercise(lab):
    lab.type_replacement(EXERCISE_MARKER, "def count_words", "@server.tool()\ndef count_words")
    assert_output(lab, lab.run_cell(EXERCISE_MARKER), "expected")
    lab.type_replacement(EXERCISE_MARKER, "return 0", "return len(text.split())")
    assert_output(lab, lab.run_cell(EXERCISE_MARKER), "first_tool: all")


def submit_prediction(lab):
    output = lab.run_cell(PREDICTION_MARKER)
    lab.click_element(output, "label", PREDICTION_TEXT)
    lab.click_element(output, "button", "Submit my prediction")
    assert_output(lab, output, "The server finds the function")


def advance_stepper(lab):
    output = lab.run_cell('wire.trace.show("tools/call")')
    stepper = lab.find_element(output, ".mcp-stepper").shadow_root
    lab.find_element(stepper, ".title", "Request: tools/call")
    lab.click_element(stepper, "button", "Next")
    lab.find_element(stepper, ".title", "Result: tools/call")


def solve_step(lab):
    lab.type_replacement(STEP_MARKER, "...", '"e"')
    assert_output(lab, lab.run_cell(STEP_MARKER), "Correct.")


def answer_quiz_question(lab):
    output = lab.run_cell(QUIZ_MARKER)
    lab.click_element(output, "label", QUIZ_ANSWER_TEXT)
    assert_output(lab, output, f"1 of {len(LESSON.quiz)} right")


def approve_app_call(lab):
    lab.append_cell(APP_CELL)
    output = lab.run_cell(APP_CELL)
    with lab.enter_app_page(output) as page:
        lab.find_element(page, "[role=status]", "3 in stock")
        lab.click_element(page, "button", "Add one")
    lab.click_element(output, "button", "Approve")
    with lab.enter_app_page(output) as page:
        lab.find_element(page, "[role=status]", "4 in stock")


def test_first_lesson_after_restart_keeps_exercise_step_prediction_and_quiz_choice(lab):
    open_lesson(lab)
    assert lab.evaluate_script("document.querySelectorAll('.jp-OutputArea-output').length") == 0
    run_first_tool_call(lab)
    solve_exercise(lab)
    submit_prediction(lab)
    advance_stepper(lab)
    solve_step(lab)
    answer_quiz_question(lab)
    approve_app_call(lab)
    lab.evaluate_script("jupyterapp.commands.execute('docmanager:save').then(() => null)")
    lab.evaluate_script("jupyterapp.serviceManager.sessions.shutdownAll()")

    open_lesson(lab)
    lab.find_element(lab.find_cell(STEP_MARKER), ".cm-line", '"letter": "e"')
    lab.run_cell("%load_ext")
    course_map = lab.run_cell("kit.progress(")
    assert_output(lab, course_map, f"1 of {len(COURSE.exercises)} exercises passed")
    assert_output(lab, course_map, f"steps 1/{len(LESSON.steps)}")
    for marker, text in [(PREDICTION_MARKER, PREDICTION_TEXT), (QUIZ_MARKER, QUIZ_ANSWER_TEXT)]:
        lab.find_element(lab.run_cell(marker), "label:has(:checked)", text)
    assert_output(lab, lab.run_cell(EXERCISE_MARKER), "first_tool: all")
