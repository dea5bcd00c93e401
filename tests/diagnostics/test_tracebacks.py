"""`summarize_exception` returns the same result as parsing the exception's formatted traceback."""

import pytest

from mcp_kit.diagnostics.tracebacks import (
    format_user_traceback,
    parse_traceback,
    summarize_exception,
)


def capture_exception(directory, source):
    path = directory / "example.py"
    path.write_text(source, "utf-8")
    with pytest.raises(BaseException) as error_info:
        exec(compile(source, path, "exec"), {})
    return error_info.value


@pytest.mark.parametrize(
    "source",
    [
        "def divide():\n    return 1 / 0\ndivide()",
        "raise ValueError",
        "raise ValueError('first line\\nsecond line')",
        "raise ValueError('x' * 1000)",
        "import sys; sys.exit(3)",
        "import json; json.loads('{')",
        "import json; json.laods",
        "import os; os.environ['DEMO_UNSET']",
        "import pydantic; pydantic.TypeAdapter(dict[str, int]).validate_python({'count': 'x'})",
        "value = (1 +",
        "if True:\nvalue = 1",
        "raise ExceptionGroup('one', [ExceptionGroup('two', [KeyError('key')])])",
        "raise ExceptionGroup('both', [KeyError('key'), ValueError()])",
        "class UnprintableError(Exception):\n    __str__ = None\nraise UnprintableError",
    ],
)
def test_summarize_exception_for_common_errors_equals_parsed_text(tmp_path, source):
    error = capture_exception(tmp_path, source)
    expected = parse_traceback(format_user_traceback(error))
    actual = summarize_exception(error)
    assert actual == expected
    assert str(actual) == str(expected)


def test_summarize_exception_with_traceback_in_message_keeps_actual_location(tmp_path):
    source = "raise ValueError('failed\\n  File \"other.py\", line 7, in main\\nKeyError: 1')"
    summary = summarize_exception(capture_exception(tmp_path, source))
    assert summary.exception_line == "ValueError: failed"
    assert summary.location == "example.py line 1"
