"""Checks for `every_page`: a client follows cursors, and restarts once after an expired one."""

from collections.abc import Sequence
from contextlib import ExitStack
from random import Random
from types import ModuleType
from unittest import mock

from mcp import Client, MCPError
from mcp.server import Server
from mcp_types import (
    CONNECTION_CLOSED,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    REQUEST_TIMEOUT,
    ListToolsResult,
    PaginatedRequestParams,
    Tool,
)

from mcp_kit.grading import CheckFailedError, assert_equal, code_check, create_random, format_value

from ..edge_values import generate_text
from ..random_words import generate_word, generate_words
from ..shifted_clock import simulate_long_delay
from ..virtual_clock import run_in_virtual_time

Page = tuple[list[str], str | None]
"""The tool names and the next cursor."""
Response = Page | int
"""A page, or the code of an error."""
MAX_PAGE_COUNT = 10_000
MAX_TOOL_COUNT = 2_000
NONEMPTY_PAGE_COUNT = 10
OTHER_ERROR_CODES = [INTERNAL_ERROR, METHOD_NOT_FOUND, INVALID_REQUEST, PARSE_ERROR]
OTHER_ERROR_CODES += [REQUEST_TIMEOUT, CONNECTION_CLOSED, -INVALID_PARAMS]
RESTART_CAUSE = "After error -32602, discard the collected names, and read every page again."


def create_page_result(names: list[str], next_cursor: str | None) -> ListToolsResult:
    """Create a page whose tools have a title that differs from their name."""
    tools = [
        Tool(name=name, title=f"Title of {name}", input_schema={"type": "object"}) for name in names
    ]
    return ListToolsResult(tools=tools, next_cursor=next_cursor)


class ScriptedServer:
    """Returns a sequence of responses, and records the cursor of each request.

    Args:
        is_slow: Whether each response takes several days of virtual time.
    """

    def __init__(self, is_slow: bool = False) -> None:
        self._is_slow = is_slow
        self._clock_patches = ExitStack()
        self._submission_module: ModuleType | None = None
        self._responses: Sequence[Response] = ()
        self._received_cursors: list[str | None] = []

    def create_client(self) -> Client:
        """Create a client of this server, for use in `async with`."""
        return Client(Server("pages", on_list_tools=self._list_tools))

    async def _list_tools(
        self, context: object, params: PaginatedRequestParams | None
    ) -> ListToolsResult:
        index = len(self._received_cursors)
        self._received_cursors.append(params.cursor if params else None)
        if self._is_slow:
            assert self._submission_module
            await simulate_long_delay(self._submission_module, self._clock_patches)
        # A final page ends the loop of an answer that would otherwise retry forever.
        response = self._responses[index] if index < len(self._responses) else ([], None)
        if isinstance(response, int):
            # Only the code identifies an expired cursor. Another error can mention one.
            message = "Invalid or expired cursor" if response == INVALID_REQUEST else "Unavailable"
            raise MCPError(response, f"{message} ({index})")
        return create_page_result(*response)

    async def assert_listing(
        self,
        submission_module: ModuleType,
        client: Client,
        responses: Sequence[Response],
        condition: str,
        cause: str,
    ) -> None:
        """Assert that `tool_names` requests exactly `responses`, and returns or raises the last."""
        self._submission_module = submission_module
        self._responses = responses
        self._received_cursors = []
        expected_names: list[str] = []
        expected_cursors: list[str | None] = [None]
        for response in responses:
            expected_names = [] if isinstance(response, int) else expected_names + response[0]
            expected_cursors.append(None if isinstance(response, int) else response[1])
        expected: object = expected_names
        if isinstance(responses[-1], int):
            expected = f"MCPError {responses[-1]} from request {len(responses)}"
        try:
            with self._clock_patches:
                actual = await submission_module.tool_names(client)
        except MCPError as error:
            is_latest_error = error.message.endswith(f"({len(self._received_cursors) - 1})")
            origin = f"request {len(self._received_cursors)}" if is_latest_error else "your code"
            actual = f"MCPError {error.code} from {origin}"
        except TimeoutError:
            actual = "TimeoutError"
        description = f"tool_names(client), {condition}"
        assert_equal(description, actual, expected, cause)
        description += ", the cursor of each request"
        assert_equal(description, self._received_cursors, expected_cursors[:-1], cause)


async def assert_listings(
    submission_module: ModuleType, cause: str, *cases: tuple[str, Sequence[Response]]
) -> None:
    """Assert each case of a condition and its responses, with one client for all of them."""
    server = ScriptedServer()
    async with server.create_client() as client:
        for condition, responses in cases:
            await server.assert_listing(submission_module, client, responses, condition, cause)


def describe_responses(*responses: Response) -> tuple[str, Sequence[Response]]:
    """Create a case whose condition shows its responses."""
    return f"when the pages and errors are {format_value(list(responses))}", responses


def generate_pages(generator: Random, page_count: int, is_complete: bool) -> list[Response]:
    """Generate pages that can be empty, with cursors that can be empty and can repeat."""
    pages: list[Response] = []
    for index in range(page_count):
        names = generate_words(generator, generator.randint(0, 2))
        next_cursor = generator.choice(["", "0", generate_word(generator)])
        pages.append((names, None if is_complete and index == page_count - 1 else next_cursor))
    return pages


@code_check("every_page", "continues after an empty page")
async def check_empty_page_does_not_end_list(submission_module: ModuleType) -> None:
    empty_pages: list[Response] = [([], f"page{index}") for index in range(12)]
    await assert_listings(
        submission_module,
        "A page can be empty. The list ends only when `next_cursor` is None.",
        ("when page 2 of 3 is empty", [(["add"], "k9"), ([], "b2"), (["cut"], None)]),
        ("when page 1 of 2 is empty", [([], "k9"), (["cut"], None)]),
        ("when page 2 of 2 is empty", [(["add"], "k9"), ([], None)]),
        ("when the only page is empty", [([], None)]),
        ("when 12 consecutive pages are empty", [*empty_pages, (["cut"], None)]),
    )


@code_check("every_page", "follows a cursor that is an empty string")
async def check_empty_cursor_is_followed(submission_module: ModuleType) -> None:
    await assert_listings(
        submission_module,
        'Python treats "" as false. Compare the cursor with None, and keep the listed order.',
        ('when nextCursor is ""', [(["sum", "add"], ""), (["cut"], None)]),
        ('when page 2 is empty and its nextCursor is ""', [(["a"], "k9"), ([], ""), (["b"], None)]),
    )
    cursors = [
        "0",
        "null",
        "None",
        " ",
        "end",
        "a%20b=",
        generate_text(create_random("every_page")),
    ]
    await assert_listings(
        submission_module,
        "Send each cursor unchanged. Any string can be a cursor. Keep each name unchanged too.",
        *(
            describe_responses((["_Get.item"], cursor), (["a-b", "A-B"], None))
            for cursor in cursors
        ),
    )


async def assert_longest_list_is_read(
    submission_module: ModuleType, cause: str, expired_page_number: int | None = None
) -> None:
    """Assert a list of `MAX_PAGE_COUNT` pages. Real requests would take seconds, so mock them."""
    description = f"tool_names(client), with {MAX_PAGE_COUNT:,} pages"
    if expired_page_number:
        description += f", when the cursor of page {expired_page_number} expires once"
    expected = [f"tool{index + 1}" for index in range(MAX_TOOL_COUNT)]
    tools = create_page_result(expected, None).tools
    # Creating 10,000 results is slow, so the empty pages share one object.
    pages = [ListToolsResult(tools=[], next_cursor="more")] * MAX_PAGE_COUNT
    page_size = MAX_TOOL_COUNT // NONEMPTY_PAGE_COUNT
    for index in range(NONEMPTY_PAGE_COUNT):
        pages[index * (MAX_PAGE_COUNT - 1) // (NONEMPTY_PAGE_COUNT - 1)] = ListToolsResult(
            tools=tools[index * page_size : (index + 1) * page_size], next_cursor=str(index)
        )
    pages[-1].next_cursor = None
    page_number = 0

    async def list_tools(*args: object, **options: object) -> ListToolsResult:
        nonlocal page_number, expired_page_number
        page_number += 1
        if page_number == expired_page_number:
            page_number, expired_page_number = 0, None
            raise MCPError(INVALID_PARAMS, "Expired cursor")
        page = pages[min(page_number, MAX_PAGE_COUNT) - 1]
        # An answer may extend the first page's list, so that page is a copy.
        return page.model_copy(update={"tools": list(page.tools)}) if page_number == 1 else page

    async with ScriptedServer().create_client() as client:
        with (
            mock.patch.object(client, "list_tools", list_tools),
            mock.patch.object(client.session, "list_tools", list_tools),
            mock.patch.object(client.session, "send_request", list_tools),
        ):
            try:
                actual = await submission_module.tool_names(client)
            except RecursionError:
                raise CheckFailedError(description, "a list", "RecursionError", cause) from None
    assert_equal(f"{description}, the number of names", len(actual), MAX_TOOL_COUNT, cause)
    if list(actual) != expected:
        raise CheckFailedError(description, "a list in order", format_value(actual), cause)


async def assert_generated_pages_are_read(submission_module: ModuleType) -> None:
    """Assert large pages, a repeated cursor, a slow list and the longest list."""
    names = generate_words(create_random("every_page"), 130)
    await assert_listings(
        submission_module,
        "Append the names from every page, with no limit on their number.",
        ("with 1 page", [(names[:3], None)]),
        ("with 2 large pages", [(names[:110], "k9"), (names[110:], None)]),
    )
    await assert_listings(
        submission_module,
        "A cursor is opaque, so it can repeat. The list ends only when `next_cursor` is None.",
        describe_responses((["add"], "more"), (["mix"], "more"), (["cut"], None)),
    )
    server = ScriptedServer(is_slow=True)
    async with server.create_client() as client:
        pages = [(["add"], "k9"), (["cut"], None)]
        condition = "when each response takes several days"
        await server.assert_listing(submission_module, client, pages, condition, "Add no timeout.")
    cause = "Read the pages in a loop, with no limit. Recursion reaches Python's depth limit."
    await assert_longest_list_is_read(submission_module, cause)


@code_check("every_page", "returns the names from up to 10,000 pages, in order")
def check_generated_pages_are_read(submission_module: ModuleType) -> None:
    # An answer may sleep between pages.
    run_in_virtual_time(assert_generated_pages_are_read(submission_module), uses_real_time=False)


async def assert_expired_cursor_restarts_list(submission_module: ModuleType) -> None:
    """Assert one restart in short lists, in a slow list and in the longest list."""
    changed_list: list[Response] = [(["add", "new"], ""), ([], "last"), (["cut"], None)]
    cases = [
        describe_responses((["old", "add"], "k9"), (["mix"], "b2"), INVALID_PARAMS, *changed_list),
        describe_responses((["old"], ""), INVALID_PARAMS, (["add"], None)),
        describe_responses(([], "k9"), INVALID_PARAMS, (["add"], "k9"), (["cut"], None)),
        describe_responses((["old"], "k9"), INVALID_PARAMS, ([], None)),
    ]
    generator = create_random("every_page")
    for old_page_count, new_page_count in [(1, 12), (12, 2), (3, 3)]:
        old_pages = generate_pages(generator, old_page_count, is_complete=False)
        new_pages = generate_pages(generator, new_page_count, is_complete=True)
        cases.append(describe_responses(*old_pages, INVALID_PARAMS, *new_pages))
    await assert_listings(submission_module, RESTART_CAUSE, *cases)
    server = ScriptedServer(is_slow=True)
    async with server.create_client() as client:
        responses: list[Response] = [(["old"], "k9"), INVALID_PARAMS, (["add"], None)]
        condition = "when a cursor expires, and each response takes several days"
        cause = "Add no timeout, even after the restart."
        await server.assert_listing(submission_module, client, responses, condition, cause)
    cause = "Requests before the restart must not count toward a limit. Use a `while` loop."
    await assert_longest_list_is_read(submission_module, cause, expired_page_number=200)


@code_check("every_page", "starts again when a cursor has expired")
def check_expired_cursor_restarts_list(submission_module: ModuleType) -> None:
    # An answer may sleep before it starts again.
    run_in_virtual_time(
        assert_expired_cursor_restarts_list(submission_module), uses_real_time=False
    )


async def assert_other_errors_propagate(submission_module: ModuleType) -> None:
    """Assert that a second `INVALID_PARAMS` and each other error reach the caller."""
    page: Page = (["add"], "k9")
    other_page: Page = (["mix"], "")
    await assert_listings(
        submission_module,
        "Start again only once, and never return an incomplete list.",
        describe_responses(page, INVALID_PARAMS, page, INVALID_PARAMS),
        describe_responses(page, INVALID_PARAMS, other_page, page, INVALID_PARAMS),
        describe_responses(page, other_page, INVALID_PARAMS, other_page, INVALID_PARAMS),
        describe_responses(page, INVALID_PARAMS, INVALID_PARAMS),
    )
    cases = [describe_responses(page, code) for code in OTHER_ERROR_CODES]
    cases += [
        describe_responses(INTERNAL_ERROR),
        describe_responses(METHOD_NOT_FOUND),
        describe_responses(page, INVALID_PARAMS, INTERNAL_ERROR),
        describe_responses(page, INVALID_PARAMS, page, INTERNAL_ERROR),
    ]
    cause = "Only -32602 means an expired cursor. Check `error.code`, and raise any other error."
    await assert_listings(submission_module, cause, *cases)


@code_check("every_page", "raises the error for a second rejected cursor, and any other error")
def check_other_errors_propagate(submission_module: ModuleType) -> None:
    run_in_virtual_time(assert_other_errors_propagate(submission_module), uses_real_time=False)
