"""The table of MCP methods, which the stepper, the capability matrix and the linter read."""

from dataclasses import dataclass
from typing import Literal

import mcp_types
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION, is_version_at_least

MODERN_VERSION = LATEST_MODERN_VERSION
LEGACY_VERSION = LATEST_HANDSHAKE_VERSION
META_PREFIX = "io.modelcontextprotocol/"
TASKS_EXTENSION = f"{META_PREFIX}tasks"
TASKS_SPEC_URL = (
    "https://modelcontextprotocol.github.io/ext-tasks/specification/2026-07-28/tasks.html"
)
TASK_REQUEST_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
# The revision that added each capability whose methods are older than the capability itself.
CAPABILITY_VERSIONS = {"server.completions": "2025-03-26"}
LEGACY_RESOURCE_NOT_FOUND = -32002  # The SDK has no constant for this error code.

Senders = Literal["client", "server", "both", "embedded", "none"]


@dataclass(frozen=True)
class Method:
    """The specification's constraints on one method, and its descriptions.

    Attributes:
        legacy_senders: The sides that may send it in revisions with a handshake.
        modern_senders: The sides that may send it in stateless revisions. "embedded" means that the
            request is embedded in an input-required result.
        required_capability: A path such as `server.resources.subscribe`, or "" for none.
        section: The path of its section in the specification.
        description: The explanation of the request or notification.
        response_description: The explanation of a successful response.
        legacy_section: The path in the legacy specification, if it differs from `section`.
    """

    legacy_senders: Senders
    modern_senders: Senders
    required_capability: str
    section: str
    description: str
    response_description: str = ""
    legacy_section: str = ""

    def get_senders(self, version: str) -> Senders:
        """Return the sides that may send this method.

        Args:
            version: A protocol version.

        Returns:
            `modern_senders` or `legacy_senders`.
        """
        return self.modern_senders if is_modern(version) else self.legacy_senders

    def get_spec_url(self, version: str) -> str:
        """Return the URL of this method's section in the specification.

        Args:
            version: A protocol version.

        Returns:
            The URL for the era of `version`, or for the other era if the method exists only there.
        """
        if self.get_senders(version) == "none":
            version = LEGACY_VERSION if is_modern(version) else MODERN_VERSION
        if is_modern(version):
            return build_spec_url(self.section)
        return build_spec_url(self.legacy_section or self.section, LEGACY_VERSION)


def is_modern(version: str) -> bool:
    """Return whether a protocol revision is stateless.

    Args:
        version: A protocol version.

    Returns:
        True for `MODERN_VERSION` and later versions. False for a version unknown to the SDK.
    """
    return version == MODERN_VERSION or is_version_at_least(version, MODERN_VERSION)


def build_spec_url(section: str, version: str = MODERN_VERSION) -> str:
    """Build a URL into the specification.

    Args:
        section: A path with an optional fragment, such as `server/tools#calling-tools`. An
            extension has its own specification, so its sections are absolute URLs.
        version: The revision of the specification.

    Returns:
        The absolute URL.
    """
    if section.startswith("https://"):
        return section
    return f"https://modelcontextprotocol.io/specification/{version}/{section}"


# fmt: off
METHODS: dict[str, Method] = {
    "server/discover": Method(
        "none", "client", "", "server/discover",
        "The client requests the protocol versions and capabilities that the server supports. "
        "This request is optional, and it does not start a session.",
        "The server lists the protocol versions and the capabilities that it supports."),
    "initialize": Method(
        "client", "none", "", "basic/lifecycle#initialization",
        "The client starts a session. It proposes a protocol version, and sends its name and "
        "capabilities once for the whole session.",
        "The server selects the protocol version and declares its capabilities. Both sides must "
        "store them for the session."),
    "notifications/initialized": Method(
        "client", "none", "", "basic/lifecycle#initialization",
        "The client accepts the server's version and capabilities. The handshake is complete, so "
        "normal requests can begin."),
    "ping": Method(
        "both", "none", "", "basic/utilities/ping",
        "The sender checks whether the receiver still responds.",
        "The empty result confirms that the connection still works."),
    "tools/list": Method(
        "client", "client", "server.tools", "server/tools#listing-tools",
        "The client requests the list of tools. The SDK's client also does this automatically "
        "after a first call, to validate the result against the tool's output schema.",
        "The server returns each tool's definition. A model receives these definitions, but never "
        "the tool's code."),
    "tools/call": Method(
        "client", "client", "server.tools", "server/tools#calling-tools",
        "The client requests that the server run one tool with these arguments.",
        "The server ran the tool, and this response contains the result."),
    "resources/list": Method(
        "client", "client", "server.resources", "server/resources#listing-resources",
        "The client requests the list of resources that have a fixed URI.",
        "The server lists its resources and their URIs. To retrieve a resource, the client "
        "must send resources/read."),
    "resources/templates/list": Method(
        "client", "client", "server.resources", "server/resources#resource-templates",
        "The client requests the resource templates, which are URIs that contain variables.",
        "The server lists its resource templates. Each template matches many resource URIs."),
    "resources/read": Method(
        "client", "client", "server.resources", "server/resources#reading-resources",
        "The client requests the contents of one resource. The host application decides to read "
        "it, and the model does not.",
        "The server sends the contents of the resource."),
    "resources/subscribe": Method(
        "client", "none", "server.resources.subscribe", "server/resources#subscriptions",
        "The client subscribes to notifications about changes to this resource.",
        "The server will send change notifications for the rest of the session."),
    "resources/unsubscribe": Method(
        "client", "none", "server.resources.subscribe", "server/resources#subscriptions",
        "The client cancels its subscription to this resource.",
        "The server will stop sending change notifications for this resource."),
    "subscriptions/listen": Method(
        "none", "client", "", "basic/patterns/subscriptions",
        "The client subscribes to the listed types of change notification. The request stays open "
        "while the server sends them.",
        "The server ends the subscription."),
    "prompts/list": Method(
        "client", "client", "server.prompts", "server/prompts#listing-prompts",
        "The client requests the list of prompts that the user can select.",
        "The server lists its prompts and the arguments of each prompt."),
    "prompts/get": Method(
        "client", "client", "server.prompts", "server/prompts#getting-a-prompt",
        "The user selected a prompt. The client requests its messages for these arguments.",
        "The server returns messages that the host can send to its model. No model has run yet."),
    "completion/complete": Method(
        "client", "client", "server.completions", "server/utilities/completion",
        "The user is typing an argument, and the client requests suggestions to complete it.",
        "The server returns suggested values for the argument."),
    "logging/setLevel": Method(
        "client", "none", "server.logging", "server/utilities/logging",
        "The client sets the minimum severity of the log messages that it receives.",
        "The server accepts the log level."),
    "elicitation/create": Method(
        "server", "embedded", "client.elicitation", "client/elicitation",
        "The server needs input from the user, and requests it through the client.",
        "The client reports whether the user accepted, declined or cancelled the request."),
    "sampling/createMessage": Method(
        "server", "embedded", "client.sampling", "client/sampling",
        "The server requests a message from the host's model, through the client. This feature, "
        "sampling, is deprecated.",
        "The client returns the message that the model generated."),
    "roots/list": Method(
        "server", "embedded", "client.roots", "client/roots",
        "The server requests the roots, which are the directories that it should work in. Roots "
        "are deprecated.",
        "The client lists the directories. The protocol does not prevent the server from "
        "accessing other directories."),
    "notifications/cancelled": Method(
        "both", "both", "", "basic/patterns/cancellation",
        "The sender cancels an earlier request, and no longer expects a response to that request.",
        legacy_section="basic/utilities/cancellation"),
    "notifications/progress": Method(
        "both", "server", "", "basic/patterns/progress",
        "The sender reports the progress of a request that is still running.",
        legacy_section="basic/utilities/progress"),
    "notifications/message": Method(
        "server", "server", "server.logging", "server/utilities/logging",
        "The server sends a log message. Logging through the protocol is deprecated, and stderr "
        "replaces it."),
    "notifications/tools/list_changed": Method(
        "server", "server", "server.tools.listChanged", "server/tools#list-changed-notification",
        "The list of tools has changed. The client must send tools/list to retrieve it."),
    "notifications/prompts/list_changed": Method(
        "server", "server", "server.prompts.listChanged",
        "server/prompts#list-changed-notification",
        "The list of prompts has changed. The client must send prompts/list to retrieve it."),
    "notifications/resources/list_changed": Method(
        "server", "server", "server.resources.listChanged",
        "server/resources#list-changed-notification",
        "The list of resources has changed. The client must send resources/list to retrieve it."),
    "notifications/resources/updated": Method(
        "server", "server", "server.resources.subscribe", "server/resources#subscriptions",
        "One resource has changed. The client must read it again to retrieve the new contents."),
    "notifications/subscriptions/acknowledged": Method(
        "none", "server", "", "basic/patterns/subscriptions#acknowledgment",
        "The server confirms which of the requested notifications it will send."),
    "notifications/roots/list_changed": Method(
        "client", "none", "client.roots.listChanged", "client/roots",
        "The client's roots, which are the directories that the server should work in, have "
        "changed."),
    "notifications/elicitation/complete": Method(
        "server", "none", "client.elicitation.url", "client/elicitation",
        "The user has completed the interaction on the web page that the server specified."),
    "tasks/get": Method(
        "both", "client", "", f"{TASKS_SPEC_URL}#task-polling",
        "The sender polls a task, which is a request that continues in the background. It should "
        "wait for the task's poll interval between two polls.",
        "The response contains the status of the task.",
        legacy_section="basic/utilities/tasks"),
    "tasks/update": Method(
        "none", "client", "", f"{TASKS_SPEC_URL}#task-update-requests",
        "The client responds to the task's input requests. It does not send the tool call again.",
        "The server acknowledges the responses. The client must poll to observe their effect."),
    "tasks/cancel": Method(
        "both", "client", "", f"{TASKS_SPEC_URL}#task-cancellation",
        "The sender requests the cancellation of a task.",
        "The receiver acknowledges the request. Its work on the task may not have stopped.",
        legacy_section="basic/utilities/tasks"),
    "notifications/tasks": Method(
        "none", "server", "", f"{TASKS_SPEC_URL}#task-status-notifications",
        "The server sends a subscriber the same description of a task that tasks/get returns."),
    "tasks/result": Method(
        "both", "none", "", "basic/utilities/tasks",
        "The sender requests the result of a task, and waits for the task to finish.",
        "The response contains the result of the task."),
    "tasks/list": Method(
        "both", "none", "", "basic/utilities/tasks",
        "The sender requests the list of tasks.",
        "The response lists the tasks and their statuses."),
    "notifications/tasks/status": Method(
        "both", "none", "", "basic/utilities/tasks",
        "The status of a task has changed."),
}
# fmt: on

ERROR_CODE_DESCRIPTIONS: dict[int, str] = {
    mcp_types.PARSE_ERROR: (
        "The receiver could not parse the message, because it is not valid JSON."
    ),
    mcp_types.INVALID_REQUEST: (
        "The message is not a valid request, or the receiver does not accept it at this time."
    ),
    mcp_types.METHOD_NOT_FOUND: "The receiver does not implement this method.",
    mcp_types.INVALID_PARAMS: (
        "The method exists, but its parameters are invalid or refer to something that does not "
        "exist."
    ),
    mcp_types.INTERNAL_ERROR: (
        "The receiver failed while handling the request. The cause is in its log."
    ),
    mcp_types.HEADER_MISMATCH: (
        "An HTTP header is missing, or its value does not match the request body."
    ),
    mcp_types.MISSING_REQUIRED_CLIENT_CAPABILITY: (
        "The request needs a capability that the client did not declare."
    ),
    mcp_types.UNSUPPORTED_PROTOCOL_VERSION: (
        "The server does not support this protocol version. The error lists the supported versions."
    ),
    LEGACY_RESOURCE_NOT_FOUND: (
        "The resource does not exist. Since 2026-07-28, the code for this error is -32602."
    ),
    mcp_types.URL_ELICITATION_REQUIRED: (
        "The user must first complete an interaction on a web page."
    ),
}
