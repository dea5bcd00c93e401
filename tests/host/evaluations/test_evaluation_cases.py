"""The cases file."""

import pytest

import mcp_kit as kit
from mcp_kit.host.evaluations.cases import MAX_CASE_COUNT, load_cases

CASE_TEXT = '[[case]]\nquestion = "Café?"\ntool = "add"\n'
FILE_TEXT = f"format_version = 1\n{CASE_TEXT}"


def test_cases_file_from_windows_editor_loads(tmp_path):
    path = tmp_path / "cases.toml"
    text = f"{FILE_TEXT}arguments = {{ day = 2027-01-31 }}\n"
    path.write_text(text, "utf-8-sig", newline="\r\n")
    [case] = load_cases(path)
    assert (case.question, case.arguments) == ("Café?", {"day": "2027-01-31"})


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        (CASE_TEXT, "must start with the line format_version = 1"),
        (FILE_TEXT.replace("= 1", "= 2"), "format version 2"),
        ("format_version = 1", "no cases"),
        (FILE_TEXT.replace("[[case]]", "[[cases]]"), "Did you mean 'case'"),
        (FILE_TEXT.replace("[[case]]", "[case]"), r"the line \[\[case\]\]"),
        (FILE_TEXT.replace('"add"', "“add”"), "line 4.*straight quotes"),
        (FILE_TEXT.replace("= 1", "=\xa01"), r"=\\xa01"),
        (FILE_TEXT.replace("question", "Question"), "Case 1.*Did you mean 'question'"),
        (FILE_TEXT.replace('tool = "add"', ""), "exactly one of"),
        (FILE_TEXT + "no_tool = true", "exactly one of"),
        (FILE_TEXT + 'arguments = "a=1"', "Key arguments"),
        (FILE_TEXT + 'argument_patterns = { a = "(" }', "not a regular expression"),
        (FILE_TEXT + CASE_TEXT, "Case 2 has the same question as case 1"),
        (FILE_TEXT + "arguments = { a = " + "[" * 5000 + "]" * 5000 + " }", "not valid TOML"),
    ],
    ids=lambda value: value[-25:],
)
def test_invalid_cases_file_raises_with_cause(text, expected_text, tmp_path):
    path = tmp_path / "cases.toml"
    path.write_text(text, "utf-8")
    with pytest.raises(kit.FileFormatError, match=expected_text):
        load_cases(path)


def test_cases_over_limit_or_in_other_encoding_raise(tmp_path):
    with pytest.raises(kit.LimitExceededError):
        load_cases([{}] * (MAX_CASE_COUNT + 1))
    path = tmp_path / "cases.toml"
    path.write_text(FILE_TEXT, "utf-16")
    with pytest.raises(kit.FileFormatError, match="Save it again as UTF-8"):
        load_cases(path)
