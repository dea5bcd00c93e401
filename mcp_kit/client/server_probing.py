"""Recording a trace of a live server for the linter, even if the server fails during the run."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from mcp import MCPError

from mcp_kit.client.catalog import MAX_ERROR_CHARACTERS, read_catalog
from mcp_kit.client.connection import Connection
from mcp_kit.client.probe_transport import ProbingTap
from mcp_kit.errors import KitError, ServerError
from mcp_kit.text import abbreviate_prose
from mcp_kit.tracing.trace import Trace
from mcp_kit.views.findings import Findings
from mcp_kit.wire.endpoints import SubprocessEndpoint
from mcp_kit.wire.tap import Tap


@dataclass
class ProbeResult:
    """The result of `probe_server`.

    Attributes:
        trace: The recorded events.
        error_messages: The masked description of each step that failed.
        subprocess_endpoint: The command that launched the server, if one was launched.
    """

    trace: Trace
    error_messages: list[str]
    subprocess_endpoint: SubprocessEndpoint | None = None

    def collect_findings(self) -> Findings:
        """Lint the trace and, for a launched server, its source files.

        Returns:
            The findings in step order. A `double-import` finding replaces `no-tools`.
        """
        # The import is deferred because it loads every lint rule.
        from mcp_kit.client.double_import import find_double_imports

        findings = self.trace.lint()
        if not self.subprocess_endpoint:
            return findings
        import_findings = find_double_imports(self.subprocess_endpoint, self.trace.events)
        if not import_findings:
            return findings
        other_findings = [finding for finding in findings if finding.rule != "no-tools"]
        return Findings(sorted(other_findings + import_findings, key=lambda finding: finding.step))


def probe_server(
    transport: Tap, mode: str, timeout: float, calls: Sequence[tuple[str, dict[str, Any]]] = ()
) -> ProbeResult:
    """Connect to a server, request every list, and make the given tool calls.

    Args:
        transport: The transport. Invalid requests are sent only if it is a `ProbingTap`.
        mode: "auto", "legacy" or a protocol version.
        timeout: Seconds to wait for each response.
        calls: The name and arguments of each tool to call. No other tool is called.

    Returns:
        The trace, and the masked description of each step that failed.

    Raises:
        KitError: The server sent nothing, so there is nothing to lint.
    """
    error_messages: list[str] = []
    try:
        with Connection(
            transport,
            timeout,
            on_warning=lambda warning: None,
            restart_on_edit=False,
            mode=mode,
            validate_tool_results=False,
        ) as connection:
            error_messages += connection.run(read_catalog).error_messages
            for tool_name, arguments in calls:
                try:
                    connection.call_tool(tool_name, arguments)
                except (MCPError, ValueError) as error:
                    error_messages.append(f"The call to {tool_name} failed: {_format_error(error)}")
            if isinstance(transport, ProbingTap):
                try:
                    connection.run(partial(transport.send_probes, timeout_seconds=timeout))
                except ServerError as error:
                    error_messages.append(
                        f"The server failed on an invalid request from lint. {error}"
                    )
    except KitError as error:
        if not _has_server_output(transport.trace):
            raise
        error_messages.append(str(error))
    except (MCPError, RuntimeError, ValueError) as error:
        error_messages.append(f"The SDK's client could not connect: {_format_error(error)}")

    result = ProbeResult(transport.trace, [])
    if error_messages:
        masker = transport.trace.create_masker()
        result.error_messages = [masker.mask_text(message) for message in error_messages]
    if isinstance(transport.endpoint, SubprocessEndpoint):
        result.subprocess_endpoint = transport.endpoint
    return result


def _format_error(error: Exception) -> str:
    return abbreviate_prose(str(error), MAX_ERROR_CHARACTERS)


def _has_server_output(trace: Trace) -> bool:
    return any(
        event.sender == "server" and event.kind in ("message", "stray") for event in trace.events
    )
