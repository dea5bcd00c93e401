"""`mcp-kit eval`."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from starlette.responses import JSONResponse

from tests.support.cli import run_cli
from tests.support.docs import read_code_blocks
from tests.support.mock_endpoint import create_completion, create_tool_call, serve_endpoint
from tests.support.system import ROOT

CASES_TEXT = """format_version = 1
[[case]]
question = "What is 2 + 3?"
tool = "add"
arguments = { a = 2, b = 3 }
[[case]]
question = "What is 4 + 5?"
tool = "add"
arguments = { a = 4, b = 5 }
"""
ADD_RESPONSE = create_completion(tool_calls=[create_tool_call("add", '{"a": 2, "b": 3}')])


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch, server_file):
    monkeypatch.chdir(tmp_path)
    server_file(name="server.py")
    Path("cases.toml").write_text(CASES_TEXT)


def run_eval(options, *target):
    return run_cli("eval", "cases.toml", "--repeats", 1, *options.split(), *target or ["server.py"])


def test_eval_records_then_replays_with_threshold_and_outputs():
    with serve_endpoint() as endpoint:
        endpoint.responses = [ADD_RESPONSE]
        options = f"--model m --base-url {endpoint.url} --record r.jsonl --threshold 50%"
        result = run_eval(f"{options} --save before.json", "--", sys.executable, "server.py")
    assert result.exit_code == 0, result.output
    assert "50% (1 of 2; 95% interval" in result.stdout

    outputs = "--json --junit out.xml --html out.html"
    result = run_eval(f"--replay r.jsonl --threshold 0.51 --baseline before.json {outputs}")
    assert result.exit_code == 1
    assert "below the threshold of 51%" in result.stderr
    document = json.loads(result.stdout)
    assert document["model"].startswith("a replay of m")
    assert document["comparison"]["difference"] == 0
    tests = ElementTree.parse("out.xml").findall(".//testcase")
    assert [test.find("failure") is None for test in tests] == [True, False]
    assert "<mcp-stepper" in Path("out.html").read_text("utf-8")


def test_documented_cases_and_commands_with_scripted_model_pass():
    page = ROOT / "docs" / "evaluations.md"
    [cases_text] = read_code_blocks(page, "toml")
    [commands] = read_code_blocks(page, "console")
    Path("cases.toml").write_text(cases_text)
    for command in commands.replace("--local", "--scripted").splitlines():
        result = run_cli(*command.split()[1:])
        assert result.exit_code == 0, result.output
        assert "Scripted mock, not a language model" in result.stdout
    assert "The pass rate is unchanged at 100%." in result.stdout


def test_eval_with_model_error_reports_finished_trials_and_keeps_baseline():
    Path("before.json").write_text("previous")
    with serve_endpoint() as endpoint:
        endpoint.responses = [ADD_RESPONSE, ADD_RESPONSE, JSONResponse({"error": "No credit"}, 402)]
        options = f"--model m --base-url {endpoint.url} --save before.json --junit out.xml"
        result = run_eval(options)
    assert result.exit_code == 2
    assert "Incomplete evaluation: 1 case" in result.stdout
    assert "No credit" in ElementTree.parse("out.xml").find(".//error").get("message")
    assert Path("before.json").read_text() == "previous"


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("", "Select one model"),
        ("--local --scripted", "Select one model"),
        ("--scripted --record r.jsonl", "require --local or --model"),
        ("--scripted --threshold 90", "such as 0.9 or 90%"),
        ("--scripted --threshold nan", "such as 0.9 or 90%"),
        ("--scripted --threshold 1e9999999", "such as 0.9 or 90%"),
        ("--scripted --threshold 1e9999999%", "such as 0.9 or 90%"),
        ("--scripted --save cases.toml", "would replace"),
        ("--scripted --html server.py", "would replace"),
        ("--scripted --baseline cases.toml", "not an evaluation report"),
        ("--replay absent.jsonl", "There is no file"),
    ],
)
def test_eval_with_invalid_option_exits_with_two(options, expected_text):
    result = run_eval(options)
    assert result.exit_code == 2
    assert expected_text in result.stderr
