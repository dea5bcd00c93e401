"""The command summaries of `mcp-kit --help`."""

import pytest

from tests.support.cli import run_cli


@pytest.mark.parametrize("group", ["", "class", "course", "model"])
def test_help_of_command_group_truncates_no_summary(group):
    _, summaries = run_cli(*group.split(), "--help").output.split("Commands:")
    assert "..." not in summaries
