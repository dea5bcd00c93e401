"""`is_informative` rejects only text that certainly has no information."""

import pytest

from mcp_kit.grading import is_informative


@pytest.mark.parametrize(
    "text", ["Empty list", "Not found", "A divisor is 0.", "Die Liste ist leer.", "列表不能为空"]
)
def test_is_informative_with_specific_text_returns_true(text):
    assert is_informative(f"Error executing tool summarize: {text}")


@pytest.mark.parametrize(
    "text", ["", "...", "Error executing tool summarize", "Sorry, something went wrong.", "TODO"]
)
def test_is_informative_with_generic_text_returns_false(text):
    assert not is_informative(text)


@pytest.mark.parametrize("text", ["Query failed: SELECT\né", r"'select\né'", r'"SELECT\n\u00e9"'])
def test_is_informative_with_only_echoed_inputs_returns_false(text):
    assert not is_informative(text, ["query", "SELECT", "SELECT\né"])


def test_is_informative_with_input_inside_word_returns_true():
    assert is_informative("Empty", ["emp", "ty", ""])


@pytest.mark.parametrize(
    ("text", "expected"), [("Two words", False), ("Converts a length", True), ("换算长度", True)]
)
def test_is_informative_with_min_word_count_counts_words_of_spaced_scripts(text, expected):
    assert is_informative(text, min_word_count=3) is expected
