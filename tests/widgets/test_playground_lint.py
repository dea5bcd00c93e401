"""The playground's lint cell, `explorer.trace.lint()`, describes the server's current code."""

import pytest

import mcp_kit as kit

PING_TOOL_TEMPLATE = '@server.tool()\ndef ping() -> str:\n    {docstring}\n    return "pong"'


def get_ping_findings(explorer):
    return [finding for finding in explorer.trace.lint() if "ping" in finding.what]


@pytest.fixture
def explorer(server_file):
    panel = kit.explore(server_file(PING_TOOL_TEMPLATE.format(docstring="")))
    yield panel
    panel.close()


def test_lint_after_file_is_fixed_omits_warning(explorer, server_file, capsys):
    assert get_ping_findings(explorer)
    server_file(PING_TOOL_TEMPLATE.format(docstring='"""Reply with pong."""'))
    assert get_ping_findings(explorer) == []
    assert "has changed, so the server was restarted" in capsys.readouterr().err
    assert "Reply with pong." in explorer.trace.reply("tools/list").text


@pytest.mark.parametrize("sends_request_first", [False, True])
def test_lint_when_server_cannot_start_raises_cause_until_edit_is_undone(
    explorer, server_file, sends_request_first
):
    server_file("def invalid(:")
    if sends_request_first:
        explorer.entry_dropdown.value = "tool: ping"
        explorer.buttons["Send"].click()
        assert "SyntaxError" in explorer.error_banner.value
    for _ in range(2):
        with pytest.raises(kit.ServerError, match="SyntaxError"):
            explorer.trace.lint()
    assert explorer.warnings == [
        "The server's code has changed, and the new version does not start."
    ]
    server_file(PING_TOOL_TEMPLATE.format(docstring=""))
    assert get_ping_findings(explorer)
    assert "does not start" not in " ".join(explorer.warnings)


def test_trace_of_closed_explorer_after_edit_is_kept(explorer, server_file):
    trace = explorer.trace
    explorer.close()
    server_file("def invalid(:")
    assert explorer.trace is trace
