"""The grader: missing checks, exact values in feedback, and decisions that ignore error text."""

import ast
import dataclasses
import threading
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcp.server import MCPServer

import mcp_kit as kit
from mcp_kit.course import load_builtin_course
from mcp_kit.errors import CourseError
from mcp_kit.grading import api, grader, open_submission
from mcp_kit.grading.check_loading import import_checks_module
from mcp_kit.grading.submission import Submission
from mcp_kit.process.launching import server_process_pool
from mcp_kit.text import abbreviate_prose
from mcp_kit.wire.kernel_imports import kernel_imports
from tests.support.system import ROOT, has_process_exited
from tests.support.waiting import wait_until

FIRST_TOOL = load_builtin_course().get_exercise("first_tool")
SOLUTION = (ROOT / "solutions" / FIRST_TOOL.relative_path).read_text("utf-8")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"slug": "unchecked"}, r"'unchecked' cannot be graded: .*00_start_here\.py"),
        ({"lesson_name": "99_absent"}, r"Cannot import .*99_absent\.py"),
    ],
)
def test_grade_with_no_registered_checks_raises(changes, message):
    exercise = dataclasses.replace(FIRST_TOOL, **changes)
    with pytest.raises(CourseError, match=message):
        grader.grade_exercise(exercise, ROOT / "solutions" / FIRST_TOOL.relative_path)


def test_check_decorator_with_async_or_generator_function_raises():
    async def check_asynchronously(submission):
        raise api.CheckFailedError

    def check_with_generator(submission_module):
        yield

    with pytest.raises(TypeError, match="must not be async"):
        api.check("unchecked", "name")(check_asynchronously)
    with pytest.raises(TypeError, match="must not be a generator"):
        api.code_check("unchecked", "name")(check_with_generator)


@given(st.text(st.sampled_from(" \t\r\n\u00a0\u200b\\\"'né"), max_size=30))
def test_format_value_with_any_whitespace_preserves_the_value(text):
    for value in (text, [text], {"key": text}):
        assert ast.literal_eval(api.format_value(value)) == value
    assert api.format_call("tool", text=text) == f"tool(text={text!r})"


def test_check_with_whitespace_in_input_reports_the_exact_input(builtin_workspace):
    assert ".split()" in SOLUTION
    builtin_workspace.get_exercise_path(FIRST_TOOL).write_text(
        SOLUTION.replace(".split()", '.split(" ")')
    )
    report = kit.check("first_tool")
    assert "count_words(text=' one   two\\nthree ')" in report.format_text()
    assert " one   two\\nthree " in report._repr_html_()


def test_abbreviate_prose_with_a_long_run_of_whitespace_drops_no_word():
    assert abbreviate_prose("first" + " " * 1000 + "last") == "first last"
    assert abbreviate_prose("a " * 100, 5) == "a a …"


@pytest.mark.parametrize("error", [RuntimeError("PdhAddEnglishCounterW failed"), OSError()])
def test_grade_without_a_load_average_passes_a_solution(monkeypatch, error):
    def raise_error():
        raise error

    monkeypatch.setattr(psutil, "getloadavg", raise_error)
    results = grader.grade_exercise(FIRST_TOOL, ROOT / "solutions" / FIRST_TOOL.relative_path)
    assert [result.passed for result in results] == [True] * 3


@pytest.mark.parametrize(
    ("listed_name", "expected"), [("other", "a tool called count_words"), ("count_words", "5")]
)
def test_grade_with_misleading_error_text_uses_the_tool_list(tmp_path, listed_name, expected):
    message = "No such thing" if listed_name == "other" else "Unknown tool: count_words"
    (tmp_path / "answer.py").write_text(f"""
from mcp.server import MCPServer
from mcp_types import CallToolResult, TextContent

class Server(MCPServer):
    async def call_tool(self, *args, **kwargs):
        return CallToolResult(content=[TextContent(type="text", text={message!r})], is_error=True)

server = Server("test")
server.tool({listed_name!r})(lambda text: 0)
server.run()
""")
    assert grader.grade_exercise(FIRST_TOOL, tmp_path / "answer.py")[1].failure.expected == expected


def test_grade_with_import_like_error_message_returns_no_import_hint(tmp_path):
    submission_path = tmp_path / "bare_server.py"
    submission_path.write_text(
        'if __name__ == "__main__":\n    raise ValueError("No module named x")\n'
    )
    exercise = load_builtin_course().get_exercise("bare_server")
    failure = grader.grade_exercise(exercise, submission_path)[0].failure
    assert "ValueError" in failure.cause
    assert "standard library alone" not in failure.cause


def test_grade_with_stop_on_failure_skips_later_checks(tmp_path):
    submission_path = tmp_path / "answer.py"
    submission_path.write_text(FIRST_TOOL.starter)
    first_result, *later_results = grader.grade_exercise(
        FIRST_TOOL, submission_path, stop_on_failure=True
    )
    assert first_result.failure
    assert {(result.passed, result.failure) for result in later_results} == {(False, None)}


def test_call_tool_with_repeated_errors_lists_tools_once():
    server = MCPServer("errors")
    server.add_tool(lambda text: text, name="echo")
    with open_submission(server) as submission:
        for _ in range(3):
            assert submission.call_tool("echo").failed
        assert [message.method for message in submission.trace.messages].count("tools/list") == 1
        with pytest.raises(api.CheckFailedError) as exception_info:
            submission.call_tool("absent")
    assert exception_info.value.expected == "a tool called absent"


LOGGING_SERVER_SOURCE = """
import logging
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test")

@server.tool()
def divide_and_handle():
    try:
        1 / 0
    except ZeroDivisionError:
        logging.exception("Division failed")
        raise ToolError("A change from zero has no percentage.")

@server.tool()
def divide():
    1 / 0

@server.tool()
async def call_divide():
    await server.call_tool("divide", {})

server.run()
"""


def test_assert_tool_error_with_logged_traceback_fails_only_if_unhandled(tmp_path):
    server_path = tmp_path / "answer.py"
    server_path.write_text(LOGGING_SERVER_SOURCE)
    with closing(Submission([server_path], tmp_path, grader.compute_timeout(), {})) as submission:
        assert "Traceback" in submission.call_tool("divide_and_handle").assert_tool_error().stderr
        for tool_name in ("divide", "call_divide"):
            with pytest.raises(api.CheckFailedError) as exception_info:
                submission.call_tool(tool_name).assert_tool_error()
            assert "ZeroDivisionError" in exception_info.value.cause


def test_grade_with_pool_enabled_cleans_up_before_next_grading(tmp_path, monkeypatch):
    record_path = tmp_path / "launches.txt"
    record_path.touch()
    submission_path = tmp_path / "answer.py"
    submission_path.write_text(
        f"import os\nwith open({str(record_path)!r}, 'a') as file:\n"
        f"    print(os.getpid(), os.getcwd(), file=file)\n{SOLUTION}"
    )

    def list_cleanup_states():
        launches = [line.split(" ", 1) for line in record_path.read_text().splitlines()]
        return [has_process_exited(int(pid)) and not Path(cwd).exists() for pid, cwd in launches]

    close_allowed_event = threading.Event()
    close_submission = Submission.close
    create_submission = Submission.__init__
    states_at_creation = []

    def close_when_allowed(submission):
        assert close_allowed_event.wait(60)
        close_submission(submission)

    def record_states_and_create(*arguments):
        states_at_creation.extend(list_cleanup_states())
        create_submission(*arguments)

    monkeypatch.setattr(server_process_pool, "enabled", True)
    monkeypatch.setattr(Submission, "close", close_when_allowed)
    monkeypatch.setattr(Submission, "__init__", record_states_and_create)
    assert all(result.passed for result in grader.grade_exercise(FIRST_TOOL, submission_path))
    assert list_cleanup_states() == [False]
    close_allowed_event.set()
    grader.grade_exercise(FIRST_TOOL, submission_path)
    assert set(states_at_creation) == {True}
    wait_until(lambda: list_cleanup_states() == [True, True])


def test_import_checks_module_after_edit_reports_no_outdated_server_code(tmp_path):
    checks_path = tmp_path / "lesson.py"
    checks_path.write_text("VALUE = 1")
    assert import_checks_module(tmp_path, "lesson").VALUE == 1
    checks_path.write_text("VALUE = 22")
    assert kernel_imports.find_edited_path(None) != checks_path
