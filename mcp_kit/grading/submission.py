"""A learner's server, which checks access only through the protocol."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp import ConnectionClosedError, MCPError, RequestTimeoutError
from mcp.server import MCPServer, Server
from mcp_types import Tool

from mcp_kit.client.connection import Connection
from mcp_kit.diagnostics.stdio_failures import describe_handler_crash
from mcp_kit.diagnostics.tracebacks import parse_traceback
from mcp_kit.errors import KitError
from mcp_kit.grading.api import CheckFailedError, format_call, format_value
from mcp_kit.grading.feedback import HandlerCall, explain_failure, explain_handler_failure
from mcp_kit.grading.free_text import TOOL_ERROR_PREFIX_PATTERN
from mcp_kit.grading.request_result import RequestResult
from mcp_kit.grading.signature_mistakes import explain_missing_handler, explain_missing_parameters
from mcp_kit.grading.submission_source import SubmissionSource, load_file_source, load_server_source
from mcp_kit.protocol.masking import Masker
from mcp_kit.tracing.trace import Trace
from mcp_kit.wire.endpoints import Endpoint, InProcessEndpoint, PreloadModules, SubprocessEndpoint
from mcp_kit.wire.tap import Tap

IN_PROCESS_TIMEOUT_SECONDS = 15.0


class Submission:
    """Launches the learner's file as a stdio server when a check first needs it.

    A request method returns a protocol error in its `RequestResult`. It raises only if the
    server does not start, exits or times out, and the grader reports those exceptions.

    Args:
        argv: The script to run, and its arguments.
        working_directory: A temporary directory in which the server runs.
        timeout_seconds: The timeout for the server's startup and for each response.
        environment: The course's `server_environment`.
        preload: The modules that a warm process imports in advance.

    Attributes:
        env: The variables for every launch. A check may add to them before its first request.
        last_call_description: The most recent request, for the report of an exit or a timeout.
    """

    def __init__(
        self,
        argv: list[Path | str],
        working_directory: Path,
        timeout_seconds: float,
        environment: Mapping[str, str],
        preload: PreloadModules = (),
    ) -> None:
        self.working_directory = working_directory
        self.env = {
            name: value.replace("{working_directory}", str(working_directory))
            for name, value in environment.items()
        }
        self.last_call_description = ""
        self._argv = (sys.executable, *map(str, argv))
        self._timeout_seconds = timeout_seconds
        self._preload = preload
        self._shared_connection: Connection | None = None
        self._connections: list[Connection] = []
        self._calls_by_description: dict[str, tuple[HandlerCall, Connection]] = {}
        self._listed_tools: set[tuple[Connection | None, str]] = set()

    @property
    def connection(self) -> Connection:
        """The connection that the checks of one exercise share."""
        self._shared_connection = self._shared_connection or self.connect()
        return self._shared_connection

    @property
    def trace(self) -> Trace:
        """The trace of the shared connection."""
        return self.connection.trace

    @property
    def stderr(self) -> str:
        """The log of every server process that has been launched."""
        return "\n".join(connection.trace.stderr for connection in self._connections)

    def connect(self, env: dict[str, str] | None = None, **client_options: Any) -> Connection:
        """Launch another instance of the server.

        Args:
            env: Additional environment variables.
            **client_options: Keyword arguments for the SDK's `Client`, such as `mode="legacy"`.

        Returns:
            A connection to pass to a request method as `on`.

        Raises:
            ServerError: If the server does not start.
        """
        connection = Connection(
            Tap(self._create_endpoint(env or {})),
            self._timeout_seconds,
            on_warning=lambda warning: None,
            restart_on_edit=False,
            **{"validate_tool_results": False, "cache": None, **client_options},
        )
        self._connections.append(connection)
        return connection

    def get_tool(self, name: str) -> Tool:
        """Get a tool's definition from `tools/list`.

        Args:
            name: The tool's name.

        Returns:
            The definition.

        Raises:
            CheckFailedError: If the request fails, or the tool is not listed.
        """
        response = self.send_request("tools/list", lambda connection: connection.list_tools())
        tools: list[Tool] = response.assert_success().result.tools
        for tool in tools:
            if tool.name == name:
                return tool
        names = [tool.name for tool in tools]
        cause = explain_missing_handler(self._load_source(), "tool", name, names)
        actual = ", ".join(names) or "no tools"
        raise CheckFailedError("tools/list", f"a tool called {name}", actual, cause)

    def get_parameter_schema(self, tool: str, name: str) -> dict[str, Any]:
        """Get the JSON Schema of a tool's parameter.

        Args:
            tool: The tool's name.
            name: The parameter's name.

        Returns:
            The schema, merged with the target of its `$ref`.

        Raises:
            CheckFailedError: If the tool or the parameter does not exist.
        """
        schema = self.get_tool(tool).input_schema
        properties = schema.get("properties", {})
        if name not in properties:
            raise CheckFailedError(
                "tools/list",
                f"{tool} to take an argument called {name}",
                ", ".join(properties) or "no arguments",
                explain_missing_parameters(self._load_source(), tool, [name], list(properties)),
            )
        definition_name = properties[name].get("$ref", "").rpartition("/")[2]
        return {**schema.get("$defs", {}).get(definition_name, {}), **properties[name]}

    def call_tool(
        self, tool: str, /, on: Connection | None = None, **arguments: Any
    ) -> RequestResult:
        """Send `tools/call`.

        Args:
            tool: The tool's name.
            on: The connection to use instead of the shared one.
            **arguments: The tool's arguments.

        Returns:
            The response.

        Raises:
            CheckFailedError: If the call fails and the server does not list the tool.
        """
        response = self.send_request(
            format_call(tool, **arguments),
            lambda connection: connection.call_tool(tool, arguments),
            on,
        )
        if response.failed and not response.crash_description and self._is_tool_missing(tool, on):
            self.get_tool(tool)
        return self._record_call(HandlerCall("tool", tool, response, arguments), on)

    def read_resource(self, uri: str, on: Connection | None = None) -> RequestResult:
        """Send `resources/read`.

        Args:
            uri: The resource's URI.
            on: The connection to use instead of the shared one.

        Returns:
            The response.
        """
        response = self.send_request(
            f"resources/read {uri}", lambda connection: connection.read_resource(uri), on
        )
        return self._record_call(HandlerCall("resource", uri, response), on)

    def get_prompt(
        self, prompt: str, /, on: Connection | None = None, **arguments: str
    ) -> RequestResult:
        """Send `prompts/get`.

        Args:
            prompt: The prompt's name.
            on: The connection to use instead of the shared one.
            **arguments: The prompt's arguments.

        Returns:
            The response.
        """
        response = self.send_request(
            f"prompts/get {format_call(prompt, **arguments)}",
            lambda connection: connection.get_prompt(prompt, arguments),
            on,
        )
        return self._record_call(HandlerCall("prompt", prompt, response), on)

    def send_request(
        self,
        call_description: str,
        request: Callable[[Connection], Any],
        on: Connection | None = None,
    ) -> RequestResult:
        """Send any request.

        Args:
            call_description: The request, as feedback shows it.
            request: Sends the request on the connection that it receives, and returns the result.
            on: The connection to use instead of the shared one.

        Returns:
            The response.
        """
        connection = on or self.connection
        self.last_call_description = call_description
        first_event_index = len(connection.trace.events)
        result = None
        error = None
        try:
            result = request(connection)
        except (RequestTimeoutError, ConnectionClosedError):
            raise
        except MCPError as protocol_error:
            error = protocol_error
        stderr = Trace(connection.trace.events[first_event_index:]).stderr
        response = RequestResult(call_description, result, error, stderr=stderr)
        crash = parse_traceback(stderr) if response.failed else None
        if not crash or _is_handled_tool_error(response):
            return response
        location = f", {crash.location}" if crash.location else ""
        hint = crash.get_hint() or "The SDK hides this text from the model."
        description = f"{crash.exception_line.rstrip('.')}{location}. {hint}"
        return replace(response, crash_description=description)

    def explain_failure(self, failure: CheckFailedError) -> CheckFailedError:
        """Name the mistake that caused a failure. The grader calls this for every failed check.

        Args:
            failure: The feedback that a check of this submission raised.

        Returns:
            `failure`, with a new cause if a known mistake matches.
        """
        source = self._load_source()
        if failure.call_description not in self._calls_by_description:
            return explain_failure(failure, source, self.stderr)
        call, connection = self._calls_by_description[failure.call_description]
        tool = None
        try:
            if call.kind == "tool":
                tools = connection.list_tools().tools
                tool = next(
                    (listed_tool for listed_tool in tools if listed_tool.name == call.name), None
                )
            elif call.kind == "prompt" and call.response.failed:
                names = [prompt.name for prompt in connection.list_prompts().prompts]
                if call.name not in names:
                    cause = explain_missing_handler(source, "prompt", call.name, names)
                    return replace(failure, cause=cause)
        except (MCPError, KitError, ValueError):
            pass  # The other explanations do not need the list.
        return explain_handler_failure(failure, source, self.stderr, call, tool)

    def close(self) -> None:
        """Close every connection, and kill its server."""
        for connection in self._connections:
            connection.kill()

    def _create_endpoint(self, extra_variables: Mapping[str, str]) -> Endpoint:
        variables = {name: str(value) for name, value in {**self.env, **extra_variables}.items()}
        return SubprocessEndpoint(self._argv, variables, self.working_directory, self._preload)

    def _load_source(self) -> SubmissionSource:
        return load_file_source(Path(self._argv[1]))

    def _record_call(self, call: HandlerCall, connection: Connection | None) -> RequestResult:
        description = call.response.call_description
        self._calls_by_description[description] = (call, connection or self.connection)
        return call.response

    def _is_tool_missing(self, name: str, connection: Connection | None) -> bool:
        """Whether `tools/list` returns a complete list that has no tool called `name`.

        A tool that was listed once is not looked up again, which saves one request for each error.
        """
        if (connection, name) in self._listed_tools:
            return False
        try:
            listing = (connection or self.connection).list_tools()
        except (RequestTimeoutError, ConnectionClosedError):
            raise
        except MCPError:
            return False
        self._listed_tools.update((connection, tool.name) for tool in listing.tools)
        return listing.next_cursor is None and (connection, name) not in self._listed_tools


def _is_handled_tool_error(response: RequestResult) -> bool:
    """Whether a tool error has a reason, and the SDK logged no unhandled exception for it.

    A traceback in the log then comes from the tool's own call, such as `logging.exception`.
    """
    if response.error or not TOOL_ERROR_PREFIX_PATTERN.sub("", response.text).strip():
        return False
    return not describe_handler_crash(response.stderr, Masker())


class _InProcessSubmission(Submission):
    """A submission whose connections all use one server object."""

    def __init__(self, server: MCPServer[Any] | Server[Any], working_directory: Path) -> None:
        super().__init__([], working_directory, IN_PROCESS_TIMEOUT_SECONDS, {})
        self._server = server

    def _create_endpoint(self, extra_variables: Mapping[str, str]) -> Endpoint:
        return InProcessEndpoint(self._server)

    def _load_source(self) -> SubmissionSource:
        return load_server_source(self._server)


@contextmanager
def open_submission(server: object) -> Iterator[Submission]:
    """Open a `Submission` that sends protocol messages to a server object in this process.

    Args:
        server: The learner's `MCPServer` or low-level `Server`.

    Yields:
        The submission. Its `env` has no effect, and its connections close on exit.

    Raises:
        CheckFailedError: If `server` is not a server object. A failure inside the `with` block
            is raised again as the result of `Submission.explain_failure`.
    """
    if not isinstance(server, MCPServer | Server):
        raise CheckFailedError(expected="an MCPServer", actual=format_value(server))
    with (
        tempfile.TemporaryDirectory(prefix="mcp-kit-", ignore_cleanup_errors=True) as directory,
        closing(_InProcessSubmission(server, Path(directory))) as submission,
    ):
        try:
            yield submission
        except CheckFailedError as failure:
            raise submission.explain_failure(failure) from None
