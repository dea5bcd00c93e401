"""The assertions of checks: their accepted values and their feedback."""

import pytest
from mcp_types import CallToolResult, TextContent

from mcp_kit.grading import CheckFailedError, RequestResult, assert_equal

COMMON_PREFIX = "word " * 200


def create_response(text, is_error=False):
    result = CallToolResult(content=[TextContent(text=text)], is_error=is_error)
    return RequestResult("read()", result, None)


@pytest.mark.parametrize(
    "assert_texts_equal",
    [
        lambda actual, expected: assert_equal("read()", actual, expected),
        lambda actual, expected: create_response(actual).assert_value(expected),
    ],
    ids=["assert_equal", "assert_value"],
)
def test_assertion_with_long_common_prefix_shows_first_difference(assert_texts_equal):
    with pytest.raises(CheckFailedError) as raised:
        assert_texts_equal(COMMON_PREFIX + "left", COMMON_PREFIX + "right")
    assert raised.value.expected.startswith("...")
    assert raised.value.expected.endswith("word right'")
    assert raised.value.actual.endswith("word left'")


@pytest.mark.parametrize("reason", ["", "Error", "error!", "Failed.", "Tool error"])
def test_assert_tool_error_with_generic_reason_raises(reason):
    with pytest.raises(CheckFailedError):
        create_response(f"Error executing tool read: {reason}", True).assert_tool_error()


def test_assert_tool_error_with_specific_reason_returns_response():
    response = create_response("Error executing tool read: Error: no such note", True)
    assert response.assert_tool_error() is response
