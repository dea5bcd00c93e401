"""The checks of the lesson on one-time codes."""

from types import ModuleType

from mcp_kit.grading import Submission, assert_equal, check, code_check

from .constants import PADDED_CODE


@code_check("pad_code", "pads a short code")
def check_short_code_is_padded(module: ModuleType) -> None:
    assert_equal("pad_code(42)", module.pad_code(42), PADDED_CODE)


@check("first_tool", "returns the code directory")
def check_directory_is_read_from_environment(server: Submission) -> None:
    server.call_tool("get_directory").assert_value(f"{server.working_directory}/codes")
