"""The response to one request of a check, and the assertions on it."""

import json
from dataclasses import dataclass, field
from typing import Any

from mcp import MCPError
from mcp_types import CallToolResult, GetPromptResult, TextContent, TextResourceContents

from mcp_kit.diagnostics.error_hints import get_error_hint
from mcp_kit.grading.api import CheckFailedError, are_values_equal, format_difference, format_value
from mcp_kit.grading.free_text import TOOL_ERROR_PREFIX_PATTERN, is_informative


@dataclass(frozen=True)
class RequestResult:
    """The result or the protocol error of one request.

    Attributes:
        call_description: The request, as feedback shows it.
        result: The SDK's result object, or None after a protocol error.
        error: The protocol error, if there was one.
        crash_description: The unhandled exception, its location and its hint, if the request
            failed and the server logged one.
        stderr: The text that the server logged during the request.
    """

    call_description: str
    result: Any
    error: MCPError | None
    crash_description: str = ""
    stderr: str = field(default="", repr=False)

    @property
    def failed(self) -> bool:
        """Whether the response is a protocol error or a tool error."""
        return self.error is not None or getattr(self.result, "is_error", False)

    @property
    def text(self) -> str:
        """All the text of a tool result, a resource or a prompt, or the error's message."""
        if self.error:
            return self.error.message
        if isinstance(self.result, GetPromptResult):
            contents = [message.content for message in self.result.messages]
            blocks = [getattr(content, "resource", content) for content in contents]
        else:
            blocks = getattr(self.result, "content", None) or getattr(self.result, "contents", [])
        return "\n".join(
            block.text for block in blocks if isinstance(block, TextContent | TextResourceContents)
        )

    @property
    def value(self) -> Any:
        """The structured content without the SDK's `result` wrapper, or else the parsed text."""
        if isinstance(self.result, CallToolResult) and self.result.structured_content is not None:
            content = self.result.structured_content
            is_wrapped = isinstance(content, dict) and list(content) == ["result"]
            return content["result"] if is_wrapped else content
        try:
            return json.loads(self.text)
        except ValueError:
            return self.text

    def create_failure(self, expected: str, cause: str = "") -> CheckFailedError:
        """Create the feedback for an unexpected response.

        Args:
            expected: A description of the expected response.
            cause: The probable mistake. A logged exception takes precedence over it.

        Returns:
            The exception for the check to raise.
        """
        if self.error:
            actual = f"protocol error {self.error.code}, {format_value(self.text)}"
        else:
            actual = format_value(self.text if self.failed else self.value)
        cause = self.crash_description or cause or get_error_hint(self.text)
        return CheckFailedError(self.call_description, expected, actual, cause)

    def assert_success(self, cause: str = "") -> "RequestResult":
        """Assert that the response is neither a protocol error nor a tool error.

        Args:
            cause: The probable mistake.

        Returns:
            This result.

        Raises:
            CheckFailedError: If the request failed.
        """
        if self.failed:
            raise self.create_failure("a result, and no error", cause)
        return self

    def assert_value(self, expected: object, cause: str = "") -> None:
        """Assert that the request succeeded with a given `value`.

        Args:
            expected: The expected value, which is compared by `are_values_equal`.
            cause: The probable reason for an incorrect value. It is omitted if the request failed.

        Raises:
            CheckFailedError: If the request failed, or the value differs.
        """
        if self.failed:
            raise self.create_failure(format_value(expected))
        if not are_values_equal(self.value, expected):
            failure = self.create_failure("", cause)
            failure.expected, failure.actual = format_difference(expected, self.value)
            raise failure

    def assert_tool_error(self, cause: str = "") -> "RequestResult":
        """Assert that the response is a tool error whose text states a reason.

        Args:
            cause: The probable reason for a successful response.

        Returns:
            This result.

        Raises:
            CheckFailedError: If the request succeeded, ended in a protocol error or an
                unhandled exception, or returned no reason.
        """
        expected = "a tool error that states the reason"
        if not self.failed:
            cause = cause or "On the wire this is a success: isError is false."
            raise self.create_failure(expected, cause)
        if self.error:
            cause = "A host need not show a protocol error to its model."
            raise self.create_failure(expected, cause)
        reason = TOOL_ERROR_PREFIX_PATTERN.sub("", self.text).strip()
        if self.crash_description or not reason:
            raise self.create_failure(expected)
        if not is_informative(self.text):
            cause = "This message does not state what was wrong with the model's call."
            raise self.create_failure(expected, cause)
        return self
