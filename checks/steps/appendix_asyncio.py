"""Step checks for the asyncio appendix: await, gather, worker threads and timeouts."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from typing import Any

from mcp import Client, MCPError
from mcp.server import MCPServer
from mcp_types import REQUEST_TIMEOUT, CallToolResult, TextContent

from mcp_kit.grading import CheckFailedError, JsonObject, assert_equal, format_value, step_check

from ..call_exceptions import create_exceptions

SLOW_CALL_SECONDS = 2


async def await_answer(function: Callable[..., Any], *arguments: object) -> Any:
    """Call and await the learner's `function`, and report a missing `async` or `await`."""
    awaitable = function(*arguments)
    if not inspect.isawaitable(awaitable):
        raise CheckFailedError(cause="Define the function with `async def`.")
    result = await awaitable
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise CheckFailedError(cause="The function returned an awaitable. An `await` is missing.")
    return result


@step_check("appendix-await-call")
async def check_tool_call_is_awaited(add_numbers: Callable[..., Any]) -> None:
    server: MCPServer[None] = MCPServer("calculator", log_level="WARNING")
    received_arguments: list[list[float]] = []

    @server.tool()
    async def add(a: float, b: float) -> float:
        """Add two numbers."""
        received_arguments.append([a, b])
        return a + b

    cause = 'Write `await client.call_tool("add", {"a": a, "b": b})`.'
    async with Client(server) as client:
        for a, b in [(2, 3), (-7.5, 40)]:
            received_arguments.clear()
            call_description = f"add_numbers(client, {a}, {b})"
            try:
                actual = await await_answer(add_numbers, client, a, b)
            except (AttributeError, TypeError) as error:
                raise CheckFailedError(call_description, str(a + b), repr(error), cause) from None
            assert_equal(call_description, actual, a + b, cause)
            assert_equal("the arguments that add received", received_arguments, [[a, b]], cause)


@step_check("appendix-gather-two")
async def check_prices_are_fetched_concurrently(fetch_total: Callable[..., Any]) -> None:
    prices = {"pen": 3, "lamp": 40, "desk": 250}
    events: list[str] = []

    async def fetch_price(item: str) -> int:
        events.append("start")
        await asyncio.sleep(0.02)
        events.append("finish")
        return prices[item]

    for first_item, second_item in [("pen", "lamp"), ("desk", "pen")]:
        events.clear()
        assert_equal(
            f'fetch_total(fetch_price, "{first_item}", "{second_item}")',
            await await_answer(fetch_total, fetch_price, first_item, second_item),
            prices[first_item] + prices[second_item],
            "Return the sum of the two prices.",
        )
        assert_equal(
            "fetch_total, recording the start and finish of each fetch_price call",
            events,
            ["start", "start", "finish", "finish"],
            "Pass both coroutines to one `asyncio.gather` call. Do not await them separately.",
        )


@step_check("appendix-to-thread")
async def check_blocking_call_runs_in_worker_thread(count_words: Callable[..., Any]) -> None:
    documents = {"plan": "Ship the order today", "note": "Call back"}
    event_loop_thread = threading.current_thread()

    def read_document(name: str) -> str:
        if threading.current_thread() is event_loop_thread:
            raise CheckFailedError(
                f'count_words(read_document, "{name}")',
                "read_document runs in a worker thread",
                "read_document ran on the event loop",
                "Do not call `read_document` yourself. Pass the function and `name` to "
                "`asyncio.to_thread` as two arguments.",
            )
        return documents[name]

    for name, text in documents.items():
        assert_equal(
            f'count_words(read_document, "{name}")',
            await await_answer(count_words, read_document, name),
            len(text.split()),
            "Keep the last line, which returns the number of words.",
        )


class MockClient:
    """A client whose calls raise `error` if it is given, and otherwise take `delay_seconds`."""

    def __init__(self, delay_seconds: float, error: Exception | None = None) -> None:
        self.delay_seconds = delay_seconds
        self.error = error
        self.result: CallToolResult | None = None

    async def call_tool(
        self,
        name: str,
        arguments: JsonObject | None = None,
        read_timeout_seconds: float | None = None,
    ) -> CallToolResult:
        """Return `name` as a result. As in the SDK, an expired read timeout raises `MCPError`."""
        if self.error:
            raise self.error
        if read_timeout_seconds is not None and read_timeout_seconds < self.delay_seconds:
            raise MCPError(REQUEST_TIMEOUT, "The request timed out.")
        await asyncio.sleep(self.delay_seconds)
        self.result = CallToolResult(content=[TextContent(text=name)])
        return self.result


def is_timeout(error: Exception) -> bool:
    """Return whether `error` reports a timeout of asyncio or of the SDK."""
    if isinstance(error, MCPError):
        return error.code == REQUEST_TIMEOUT
    return isinstance(error, TimeoutError)


async def assert_error_is_raised(call_with_timeout: Callable[..., Any], error: Exception) -> None:
    """Assert that `call_with_timeout` does not catch an `error` that the tool call raises."""
    try:
        actual = await await_answer(call_with_timeout, MockClient(0, error), "get_status", 30)
    except type(error):
        return
    raise CheckFailedError(
        f'call_with_timeout(client, "get_status", 30), for a call that raises {error!r}',
        f"a raised {type(error).__name__}",
        f"the return value {format_value(actual)}",
        "Catch only a timeout, such as `TimeoutError`. The caller must receive other exceptions.",
    )


@step_check("appendix-call-with-timeout")
async def check_slow_call_returns_none(call_with_timeout: Callable[..., Any]) -> None:
    for name, delay_seconds in [("get_status", 0), ("get_report", 0.2)]:
        client = MockClient(delay_seconds)
        assert_equal(
            f'call_with_timeout(client, "{name}", 30), for a call of {delay_seconds} s',
            await await_answer(call_with_timeout, client, name, 30),
            CallToolResult(content=[TextContent(text=name)]),
            "Return the result of `await client.call_tool(name)`, with `seconds` as the timeout.",
        )

    client = MockClient(SLOW_CALL_SECONDS)
    call_description = f'call_with_timeout(client, "slow", 0.05), for a {SLOW_CALL_SECONDS} s call'
    try:
        actual = await await_answer(call_with_timeout, client, "slow", 0.05)
    except TimeoutError:
        cause = "Put the whole `async with` statement inside the `try`, and catch `TimeoutError`."
        raise CheckFailedError(call_description, "None", "a raised TimeoutError", cause) from None
    if client.result is not None:
        cause = "Await the call inside `async with asyncio.timeout(seconds):`."
        raise CheckFailedError(call_description, "a timeout", "a wait for the whole call", cause)
    assert_equal(call_description, actual, None, "Return `None` when the timeout expires.")

    for error in create_exceptions():
        if not is_timeout(error):
            await assert_error_is_raised(call_with_timeout, error)
