"""Checks for `catch_the_bugs`: the learner's tests run on servers that each have one bug."""

import contextlib
import io
import itertools
import os
import shutil
from collections.abc import Generator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Literal
from unittest import mock

import anyio
import pytest
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from mcp_kit.grading import CheckFailedError, assert_equal, code_check, format_call, truncate_text

from .box_office import (
    BOOKING_BUGS,
    NO_BUG,
    SCHEMA_BUGS,
    VALIDATION_BUGS,
    BoxOfficeServer,
    Bug,
    ToolCall,
)

MAX_ERROR_CHARACTERS = 200
# A bug can make a loop infinite, such as one that books until no seat is left. A test fails if it
# makes this many more calls than all the tests made on the correct server.
MAX_EXTRA_CALL_COUNT = 50
# The grader's protocol uses the stdout file descriptor, so pytest must not redirect it.
PYTEST_OPTIONS = ["--capture=sys", "--tb=no", "-p", "anyio.pytest_plugin"]
# These plugins provide no fixture or marker. `unraisableexception` runs the garbage collector.
UNUSED_PYTEST_PLUGINS = ["faulthandler", "unraisableexception", "threadexception", "pastebin"]
# pytest reports neither a skipped test nor an expected failure as a failure.
IGNORED_OUTCOMES = (pytest.skip.Exception, pytest.xfail.Exception)


class BugInjectionPlugin:
    """A pytest plugin that runs the tests on the correct server, and on a server for each bug.

    Attributes:
        pass_count: The number of tests that passed on the correct server.
        failures: For each bug, the name and the error of the first test that failed.
        is_state_shared: Whether a test passed on the correct server once, but not twice.
        global_server_test_name: The first test that used a server created at import, if any.
        collection_error: The error that prevented pytest from collecting a test, if any.
    """

    def __init__(self) -> None:
        self.pass_count = 0
        self.failures: dict[Bug, tuple[str, str]] = {}
        self.is_state_shared = False
        self.global_server_test_name = ""
        self.collection_error = ""
        self._global_server_spies: list[mock.AsyncMock] = []
        self._bug = NO_BUG
        self._current_item: pytest.Item | None = None
        self._calls_by_item: dict[pytest.Item | None, list[ToolCall]] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        """Spy on each server that the test module creates at import, where no bug is injected."""
        with mock.patch.object(
            MCPServer, "__init__", autospec=True, side_effect=MCPServer.__init__
        ) as constructor:
            result = yield
        servers = [call.args[0] for call in constructor.call_args_list]
        for server, method_name in itertools.product(servers, ("call_tool", "list_tools")):
            spy = mock.AsyncMock(wraps=getattr(server, method_name))
            setattr(server, method_name, spy)
            self._global_server_spies.append(spy)
        return result

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        """Record an error during collection, such as a misspelled name in `parametrize`."""
        if call.when == "collect" and call.excinfo:
            self.collection_error = str(call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Run the tests on each server. A parametrized fixture would exclude `unittest`."""
        self._run_until_failure(session, session.items)
        if NO_BUG not in self.failures and not self._can_reorder(session.items):
            # A server in a global variable keeps its bookings, so its tests would fail on each bug.
            self._run_until_failure(session, session.items)
            self.is_state_shared = NO_BUG in self.failures
        if NO_BUG not in self.failures:
            for bug in (*BOOKING_BUGS, *VALIDATION_BUGS, *SCHEMA_BUGS):
                self._bug = bug
                self._run_until_failure(session, self._sort_items(session.items))
        return True

    def _can_reorder(self, items: list[pytest.Item]) -> bool:
        """Return whether the tests are independent, because each one created its own server."""
        return all(item in self._calls_by_item for item in items)

    def _sort_items(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """Put the tests that probably detect the current bug first. That only saves time."""
        if not self._can_reorder(items):
            return items

        def compute_priority(item: pytest.Item) -> tuple[bool, int]:
            calls = self._calls_by_item[item]
            if self._bug.modify_schema:
                return not calls, 0
            return any(map(self._bug.is_affected, calls)), len(calls)

        return sorted(items, key=compute_priority, reverse=True)

    def _run_until_failure(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        is_independent = self._bug is not NO_BUG and self._can_reorder(items)
        for item, next_item in itertools.pairwise([*items, None]):
            assert item
            # With no next item, pytest finalizes the fixtures of every scope.
            session.config.hook.pytest_runtest_protocol(
                item=item, nextitem=None if is_independent else next_item
            )
            if is_independent and self._bug in self.failures:
                return

    def _create_server(self) -> BoxOfficeServer:
        if self._bug is NO_BUG:
            return BoxOfficeServer(NO_BUG, self._calls_by_item.setdefault(self._current_item, []))
        call_count = sum(map(len, self._calls_by_item.values()))
        return BoxOfficeServer(self._bug, [], call_count + MAX_EXTRA_CALL_COUNT)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: Any) -> None:
        """Replace the test module's `make_server`."""
        self._current_item = item
        item.module.make_server = self._create_server

    def pytest_runtest_makereport(
        self, item: Any, call: pytest.CallInfo[None]
    ) -> pytest.TestReport:
        """Record the outcome of one phase of a test, without pytest's slow traceback report."""
        if any(spy.called for spy in self._global_server_spies):
            self.global_server_test_name = self.global_server_test_name or item.originalname
        if call.excinfo is None:
            if call.when == "call" and self._bug is NO_BUG:
                self.pass_count += 1
        elif not (item.get_closest_marker("xfail") or call.excinfo.errisinstance(IGNORED_OUTCOMES)):
            self.failures.setdefault(self._bug, (item.originalname, call.excinfo.exconly()))
        assert call.when != "collect"
        outcome: Literal["failed", "passed"] = "failed" if call.excinfo else "passed"
        return pytest.TestReport(item.nodeid, item.location, {}, outcome, None, call.when)


@cache
def run_submitted_tests(submission_module: ModuleType) -> BugInjectionPlugin:
    """Run the learner's file with pytest, once for all checks."""
    test_path = shutil.copy(str(submission_module.__file__), Path("test_answer.py").absolute())
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # An empty configuration file stops pytest from reading one in a parent directory.
    Path("pytest.ini").touch()
    options = [*PYTEST_OPTIONS, *(f"-pno:{name}" for name in UNUSED_PYTEST_PLUGINS)]
    plugin = BugInjectionPlugin()
    with (
        contextlib.redirect_stdout(io.StringIO()),
        # Listing the backends imports trio, which takes longer than running the tests.
        mock.patch.object(anyio, "get_available_backends", lambda: ("asyncio",)),
        # Each new client would validate the same constant output schemas against the meta-schema.
        mock.patch("jsonschema.Draft202012Validator.check_schema"),
    ):
        pytest.main([str(test_path), *options], plugins=[plugin])
    return plugin


def assert_correct_server_passes(submission_module: ModuleType) -> None:
    """Assert that at least one test runs, and that no test fails on the correct server."""
    plugin = run_submitted_tests(submission_module)
    if plugin.collection_error:
        actual = truncate_text(plugin.collection_error, MAX_ERROR_CHARACTERS)
        cause = "pytest runs no tests after a collection error. Check each test's decorators."
        raise CheckFailedError("pytest", "every test to be collected", actual, cause)
    if NO_BUG in plugin.failures:
        test_name, error = plugin.failures[NO_BUG]
        cause = (
            "This server is correct, so fix the test. Each test gets a new server with 12 seats."
        )
        if plugin.is_state_shared:
            cause = (
                "This test fails when it runs a second time. Do not keep a server in a global "
                "variable. Use the `client` fixture, or call `make_server()` inside the test."
            )
        actual = truncate_text(error, MAX_ERROR_CHARACTERS)
        raise CheckFailedError(test_name, "the test to pass", actual, cause)
    if plugin.global_server_test_name:
        raise CheckFailedError(
            plugin.global_server_test_name,
            "a server from a call of `make_server()` inside the test or a fixture",
            "a server that was created when the file was imported",
            "The checks cannot replace that server with a faulty one. Use the `client` fixture.",
        )
    if not plugin.pass_count:
        cause = "pytest runs only the functions whose names start with `test`."
        raise CheckFailedError("pytest", "at least one test to pass", "no tests", cause)


def assert_bugs_detected(submission_module: ModuleType, bugs: list[Bug]) -> None:
    """Assert that the tests pass on the correct server, and that one fails for each bug."""
    assert_correct_server_passes(submission_module)
    failures = run_submitted_tests(submission_module).failures
    for bug in bugs:
        if bug not in failures:
            description = f"pytest, on a server that {bug.description}"
            raise CheckFailedError(description, "a test to fail", "no test failed", bug.cause)


async def describe_response(server: Any, tool_name: str, **arguments: object) -> tuple[bool, str]:
    """Call a tool without a client. Return whether the result is a tool error, and its text."""
    try:
        result = await server.call_tool(tool_name, arguments)
    except ToolError as error:
        return True, str(error)
    return result.is_error, " ".join(getattr(block, "text", "") for block in result.content)


async def describe_behavior(server: Any) -> dict[str, object]:
    """Describe a server by its input schemas and its responses to a sequence of bookings."""
    tools = await server.list_tools()
    behavior: dict[str, object] = {"tools/list": {tool.name: tool.input_schema for tool in tools}}
    for seats in (0, -1, 13, 5, 8, 7, 1, "1", 1.0):
        behavior[f"{format_call('book', seats=seats)}, then seats_left()"] = [
            await describe_response(server, "book", seats=seats),
            await describe_response(server, "seats_left"),
        ]
    return behavior


@code_check("catch_the_bugs", "has tests that all pass on the correct server")
def check_correct_server_passes(submission_module: ModuleType) -> None:
    assert_correct_server_passes(submission_module)
    actual = anyio.run(describe_behavior, submission_module.make_server())
    expected = anyio.run(describe_behavior, BoxOfficeServer(NO_BUG, []))
    for description, expected_value in expected.items():
        cause = "Do not change the server. Restore the starter's `make_server`."
        assert_equal(f"make_server(), {description}", actual[description], expected_value, cause)


@code_check("catch_the_bugs", "detects a server that mishandles a valid booking")
def check_booking_bugs_detected(submission_module: ModuleType) -> None:
    assert_bugs_detected(submission_module, BOOKING_BUGS)


@code_check("catch_the_bugs", "detects a server that mishandles an invalid booking")
def check_validation_bugs_detected(submission_module: ModuleType) -> None:
    assert_bugs_detected(submission_module, VALIDATION_BUGS)


@code_check("catch_the_bugs", "detects a missing parameter description")
def check_missing_description_detected(submission_module: ModuleType) -> None:
    assert_bugs_detected(submission_module, SCHEMA_BUGS)
