"""Checks for `noisy_stdout`: a stdio server writes its log to stderr."""

from mcp_kit.grading import CheckFailedError, Submission, check, create_random, format_value

from ..escaped_text import contains_text
from ..random_words import generate_words

STOCK_COUNTS = {"flour": 12, "salt": 3, "yeast": 0}
MAX_NAME_LENGTH = 200
MAX_EXTRA_REQUEST_COUNT = 5
LOGGING_ERROR_HEADING = "--- Logging error ---"


@check("noisy_stdout", "writes only JSON-RPC messages to stdout")
def check_stdout_has_only_messages(submission: Submission) -> None:
    stray_lines = [event.text for event in submission.trace.events if event.kind == "stray"]
    if stray_lines:
        cause = "`print` writes to stdout by default. Check the logging handler's stream too."
        raise CheckFailedError(
            "reading stdout", "only JSON-RPC messages", format_value(stray_lines), cause
        )


def assert_logged(
    submission: Submission, call_description: str, expected_text: str, start_index: int = 0
) -> None:
    """Assert that stderr has `expected_text` after `start_index`, and no error of `logging`."""
    # The transport records stderr before each response. A `QueueHandler` can write after the
    # response, so poll for `expected_text` with up to `MAX_EXTRA_REQUEST_COUNT` more requests.
    for _ in range(MAX_EXTRA_REQUEST_COUNT):
        if contains_text(submission.trace.stderr[start_index:], expected_text):
            break
        submission.get_tool("in_stock")
    stderr = submission.trace.stderr[start_index:]
    if LOGGING_ERROR_HEADING in stderr:
        cause = "`logging` could not format a message. Use one placeholder for each argument."
    elif not contains_text(stderr, expected_text):
        cause = "Write each log line to stderr, where the host collects it. Do not delete it."
    else:
        return
    expected = f'a line that contains "{expected_text}"'
    raise CheckFailedError(call_description, expected, format_value(stderr), cause)


@check("noisy_stdout", "writes its log to stderr")
def check_log_is_on_stderr(submission: Submission) -> None:
    for text in ("Opening the stockroom", "Counted 3 shelves"):
        assert_logged(submission, "reading stderr, before any call", text)
    generated_item = " ".join(generate_words(create_random("noisy_stdout"), 25)).title()
    generated_item = f" 50% {{Rye}},  {generated_item}"[: MAX_NAME_LENGTH - 2] + "! "
    # Without the type hint `str`, the SDK parses "null" as None.
    items = ["cinnamon", "yeast", "salt", "salt", "flour", generated_item, "cinnamon", "null"]
    for call_number, item in enumerate(items, 1):
        start_index = len(submission.trace.stderr)
        result = submission.call_tool("in_stock", item=item)
        call_description = f"reading stderr, after call {call_number}, {result.call_description}"
        assert_logged(submission, call_description, item, start_index)


@check("noisy_stdout", "returns the same stock counts as before")
def check_stock_counts_are_unchanged(submission: Submission) -> None:
    cause = "Change only where the log is written. Keep SHELVES and the tool's return value."
    # The previous check looked up each known item, so this one also detects a changed count.
    for item in (*STOCK_COUNTS, "cinnamon", "Salt", " salt", "", "flou", "flours"):
        submission.call_tool("in_stock", item=item).assert_value(STOCK_COUNTS.get(item, 0), cause)
    submission.connection.close()  # A server can also print while it shuts down.
    check_stdout_has_only_messages(submission)
