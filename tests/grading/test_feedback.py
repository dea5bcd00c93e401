"""Feedback names each beginner's mistake and its line, in server, code and step checks."""

import dataclasses
import runpy
import textwrap

import pytest

from mcp_kit.course import load_builtin_course
from mcp_kit.grading import CheckFailedError, open_submission
from mcp_kit.grading.grader import grade_exercise
from mcp_kit.grading.results import CheckResult, group_failures

CHECKS = """
import inspect

from mcp_kit.grading import assert_equal, check, code_check

@check("tool", "halves 3")
def check_odd_number(submission):
    submission.call_tool("halve", number=3).assert_value(1.5, "Divide by 2.")

@check("tool", "halves 0.5")
def check_fraction(submission):
    submission.call_tool("halve", number=0.5).assert_success("Fractions are allowed.")

@check("prompt", "has a prompt")
def check_prompt(submission):
    submission.get_prompt("greet").assert_value("Hello")

@check("resource", "has a resource")
def check_resource(submission):
    submission.read_resource("names://first").assert_value("first")

@code_check("function", "halves 3")
async def check_function(submission_module):
    result = submission_module.halve(number=3)
    if inspect.iscoroutinefunction(submission_module.halve):
        result = await result
    assert_equal("halve(number=3)", result, 1.5, "Divide by 2.")
"""
HEADER = """\
from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("test", log_level="ERROR")
async def divide(dividend, divisor):
    return dividend / divisor
"""
FOOTER = '\nif __name__ == "__main__":\n    server.run()\n'
DECORATOR = "@server.tool()\n"
SIGNATURE = "def halve(number: float) -> float:\n"

# The decorator is on line 7, the signature is on line 8, and the body starts on line 9.
BODY_MISTAKES = {
    "missing_return": ("number / 2", "halve returned None (answer.py line 9). Add a return"),
    "missing_last_return": (
        "if number == 0:\n    return 0\nresult = number / 2",
        "halve returned None (answer.py line 11)",
    ),
    "print": ("print(number / 2)", "printed its result and returned None (answer.py line 9)"),
    "returned_tool_error": (
        'return ToolError("The number is odd.")',
        "returned an exception instead of raising it (answer.py line 9)",
    ),
    "returned_value_error": (
        'return ValueError(f"Cannot halve {number}")',
        "returned an exception instead of raising it (answer.py line 9)",
    ),
    "unraised_exception": (
        'ToolError("The number is odd.")\nreturn 0',
        "does not raise it (answer.py line 9)",
    ),
    "missing_await": ("return divide(number, 2)", "`divide` is not awaited (answer.py line 9)"),
    "missing_await_before_use": (
        "result = divide(number, 2)\nreturn result + 0",
        "`divide` is not awaited (answer.py line 9)",
    ),
    "returned_placeholder": ("return ...", "`...` remains (answer.py line 9)"),
    "placeholder_operand": (
        "return number / ...",
        "`...` remains (answer.py line 9)",
    ),
    "placeholder_body": ("...", "`...` remains (answer.py line 9)"),
}
TOOL_MISTAKES = {
    "missing_decorator": (
        "\n" + SIGNATURE + "    return number / 2",
        "halve (answer.py line 8) is not a tool. It needs `@server.tool()` above it.",
    ),
    "misnamed_function": (
        DECORATOR + "def split_in_two(number: float):\n    return number / 2",
        "If split_in_two (answer.py line 8) is meant to be this tool, rename it.",
    ),
    "misnamed_in_decorator": (
        '@server.tool(name="half")\n' + SIGNATURE + "    return number / 2",
        'registers halve (answer.py line 8) as "half"',
    ),
    "parameter_name": (
        DECORATOR + "def halve(value: float):\n    return value / 2",
        "halve (answer.py line 8) has no parameter called number. It takes value.",
    ),
    "optional_parameter_name": (
        DECORATOR + "def halve(value: float = 0):\n    return value / 2",
        "halve (answer.py line 8) has no parameter called number.",
    ),
    "extra_parameter": (
        DECORATOR + "def halve(number: float, divisor: int):\n    return number / divisor",
        "halve (answer.py line 8) requires the parameter divisor",
    ),
    "parameter_type": (
        DECORATOR + "def halve(number: str):\n    return number / 2",
        "halve (answer.py line 8) did not run, because the parameter `number: str`",
    ),
    "return_type": (
        DECORATOR + SIGNATURE + '    return "half"',
        "halve (answer.py line 8) returned a value of type str, which does not match",
    ),
    "branch_without_return": (
        DECORATOR + SIGNATURE + "    if number < 0:\n        return number / 2",
        "halve (answer.py line 8) returned None. Make every branch return",
    ),
    "context_method_not_awaited": (
        DECORATOR + "async def halve(number: float, ctx: Context):\n"
        "    ctx.report_progress(1)\n    return 0",
        "`ctx.report_progress` is not awaited (answer.py line 9)",
    ),
}
OTHER_MISTAKES = {
    "tool_after_run": (
        "tool",
        "server.run()\n" + DECORATOR + SIGNATURE + "    return number / 2",
        "halve (answer.py line 9) is defined after `server.run()`",
    ),
    "misnamed_function": (
        "function",
        "def half(number):\n    return number / 2",
        "If half (answer.py line 7) is meant to be halve, rename it.",
    ),
    "function_parameter_name": (
        "function",
        "def halve(value):\n    return value / 2",
        "halve (answer.py line 7) has no parameter called number. It takes value.",
    ),
    "function_parameter_count": (
        "function",
        "def halve(number, divisor):\n    return number / divisor",
        "halve (answer.py line 7) has the wrong number of parameters.",
    ),
    "prompt_decorator": (
        "prompt",
        'def greet():\n    return "Hello"',
        "greet (answer.py line 7) is not a prompt. It needs `@server.prompt()`",
    ),
    "prompt_return": (
        "prompt",
        '@server.prompt()\ndef greet():\n    print("Hello")',
        "greet printed its result and returned None (answer.py line 9)",
    ),
    "resource_return": (
        "resource",
        '@server.resource("names://{name}")\ndef read_name(name: str):\n    name.lower()',
        "read_name returned None (answer.py line 9)",
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")


@pytest.fixture(scope="module")
def exercise(tmp_path_factory):
    course_directory = tmp_path_factory.mktemp("course")
    (course_directory / "checks").mkdir()
    (course_directory / "checks" / "01_halves.py").write_text(CHECKS)
    return dataclasses.replace(
        load_builtin_course().get_exercise("first_tool"),
        course_directory=course_directory,
        lesson_name="01_halves",
    )


@pytest.fixture
def submission_path(tmp_path):
    return tmp_path / "answer.py"


def grade_definition(exercise, slug, submission_path, definition):
    submission_path.write_text(HEADER + definition + FOOTER)
    return grade_exercise(dataclasses.replace(exercise, slug=slug), submission_path)


def check_server_object(submission_path, definition):
    submission_path.write_text(HEADER + definition)
    server = runpy.run_path(str(submission_path))["server"]
    with pytest.raises(CheckFailedError) as raised, open_submission(server) as submission:
        submission.call_tool("halve", number=3).assert_value(1.5, "Divide by 2.")
    return raised.value


@pytest.mark.parametrize(
    ("slug", "first_lines"),
    [
        pytest.param("tool", DECORATOR + SIGNATURE, id="annotated_tool"),
        pytest.param("tool", DECORATOR + "async def halve(number):\n", id="unannotated_tool"),
        pytest.param("function", "\n" + SIGNATURE, id="function"),
    ],
)
@pytest.mark.parametrize("mistake", BODY_MISTAKES)
def test_grade_with_body_mistake_names_it(exercise, submission_path, slug, first_lines, mistake):
    body, expected = BODY_MISTAKES[mistake]
    definition = first_lines + textwrap.indent(body, "    ")
    failure = grade_definition(exercise, slug, submission_path, definition)[0].failure
    assert expected in failure.cause
    assert "Input should be" not in failure.actual + failure.cause


@pytest.mark.parametrize("mistake", TOOL_MISTAKES)
def test_grade_with_tool_mistake_names_it_once(exercise, submission_path, mistake):
    definition, expected = TOOL_MISTAKES[mistake]
    (group,) = group_failures(grade_definition(exercise, "tool", submission_path, definition))
    assert expected in group.failure.cause
    assert "validation error" not in group.failure.actual + group.failure.cause
    assert ("@server.tool()" in group.failure.cause) == (mistake == "missing_decorator")


@pytest.mark.parametrize("mistake", OTHER_MISTAKES)
def test_grade_with_other_mistake_names_it(exercise, submission_path, mistake):
    slug, definition, expected = OTHER_MISTAKES[mistake]
    assert (
        expected in grade_definition(exercise, slug, submission_path, definition)[0].failure.cause
    )


@pytest.mark.parametrize("mistake", BODY_MISTAKES)
def test_open_submission_with_body_mistake_names_it(submission_path, mistake):
    body, expected = BODY_MISTAKES[mistake]
    definition = DECORATOR + SIGNATURE + textwrap.indent(body, "    ")
    assert expected in check_server_object(submission_path, definition).cause


def test_open_submission_with_other_object_fails():
    with pytest.raises(CheckFailedError) as raised, open_submission("server"):
        pass
    assert raised.value.expected == "an MCPServer"


@pytest.mark.parametrize("slug", ["tool", "function"])
@pytest.mark.parametrize(("divisor", "expected_cause"), [(2, None), (4, "Divide by 2.")])
def test_grade_with_valid_patterns_reports_no_mistake(
    exercise, submission_path, slug, divisor, expected_cause
):
    body = f"""\
    numbers: tuple[float, ...] = (number,)
    print(numbers)
    if number < 0:
        return ValueError("The number is negative.")
    return number / {divisor}
    """
    result = grade_definition(exercise, slug, submission_path, DECORATOR + SIGNATURE + body)[0]
    assert (result.failure and result.failure.cause) == expected_cause


def test_group_failures_with_repeated_cause_returns_one_group_for_it():
    results = [
        CheckResult("first", failure=CheckFailedError("f(1)", "1", "None", "No return.")),
        CheckResult("passed", passed=True),
        CheckResult("second", failure=CheckFailedError("f(2)", "2", "0")),
        CheckResult("third", failure=CheckFailedError("f(3)", "3", "None", "No return.")),
        CheckResult("fourth", failure=CheckFailedError("f(4)", "4", "0")),
        CheckResult("skipped"),
    ]
    groups = group_failures(results)
    assert [group.titles for group in groups] == [("first", "third"), ("second",), ("fourth",)]
    assert groups[0].failure is results[0].failure
