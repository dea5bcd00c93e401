"""Accessors and assertions for the tools of a server that has the Apps extension."""

from mcp.client.extension import advertise
from mcp.server.apps import APP_MIME_TYPE, EXTENSION_ID

from mcp_kit.grading import (
    CheckFailedError,
    Connection,
    JsonObject,
    RequestResult,
    Submission,
    assert_equal,
    coerce_to_dict,
    format_value,
)

DEFAULT_VISIBILITY = ["model", "app"]


def extract_ui_meta(meta: object) -> JsonObject:
    """Return the field `ui` of a tool's or a resource's `_meta`, or {} if it has none."""
    return coerce_to_dict(coerce_to_dict(meta).get("ui"))


def get_ui_meta(submission: Submission, tool_name: str) -> JsonObject:
    """Get `_meta.ui` of a tool, or {} if it has none."""
    return extract_ui_meta(submission.get_tool(tool_name).meta)


def get_visibility(submission: Submission, tool_name: str) -> list[str]:
    """Get a tool's visibility as a sorted list, with the default applied."""
    return sorted(set(get_ui_meta(submission, tool_name).get("visibility", DEFAULT_VISIBILITY)))


def connect_with_apps(submission: Submission) -> Connection:
    """Open a connection whose client displays Apps."""
    return submission.connect(extensions=[advertise(EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})])


def assert_call_is_rejected(
    submission: Submission, connection: Connection, tool_name: str, arguments: JsonObject
) -> None:
    """Assert that a tool still rejects arguments that the starter's signature rejects."""
    response = submission.call_tool(tool_name, on=connection, **arguments)
    if response.result is not None and not response.result.is_error:
        cause = f"Keep the parameters of `{tool_name}`, with their types and without defaults."
        actual = format_value(response.text)
        raise CheckFailedError(response.call_description, "an error", actual, cause)


def assert_unchanged_result(response: RequestResult, value: object, texts: list[str]) -> None:
    """Assert that a tool's result has the structured `value`, and exactly one block per text."""
    cause = "Do not change the function's body or its return type."
    response.assert_value(value, cause)
    blocks = [getattr(block, "text", f"<{block.type}>") for block in response.result.content]
    subject = f"the content and the structured content of {response.call_description}"
    actual = [blocks, response.result.structured_content]
    assert_equal(subject, actual, [texts, {"result": value}], cause)
