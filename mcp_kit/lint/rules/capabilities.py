"""Rules for the declaration and the use of capabilities."""

from collections.abc import Iterator

from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY

from mcp_kit.lint.context import LintContext, has_capability
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.queries.server_requests import ServerRequest, get_server_requests
from mcp_kit.lint.queries.tasks import find_task_creation
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.protocol.methods import LEGACY_VERSION, METHODS

SERVER_FEATURES = ("tools", "resources", "prompts", "completions", "logging")
CLIENT_FEATURE_METHODS = ("elicitation/create", "sampling/createMessage", "roots/list")


def _get_required_capability(method: str) -> str:
    return METHODS[method].required_capability if method in METHODS else ""


@register_rule(
    "agreed-terms",
    legacy_section="basic/lifecycle#operation",
    why="A session may use only the version and the capabilities that its handshake negotiated.",
    fix="Declare the capability, or check for it before using the feature.",
)
def check_session_uses_negotiated_capabilities(context: LintContext) -> Iterator[Violation]:
    """A session must have a legacy version, and must use only declared capabilities."""
    for event_index, message in context.iter_messages():
        capability = _get_required_capability(message.method)
        if not capability or not context.is_capability_missing(event_index, capability):
            continue
        side, _, path = capability.partition(".")
        response = context.get_paired_message(event_index)
        has_result = response is not None and response.shape == "result"
        # The rule undeclared-feature reports a feature that the server does implement.
        if path in SERVER_FEATURES and (message.sender == "server" or has_result):
            continue
        yield event_index, f"The {side} did not declare {path} for {message.method}."
    if context.handshake:
        version = context.handshake.result.get("protocolVersion", "")
        # The comparison is lexical because the SDK's comparison cannot order a future revision.
        if str(version) > LEGACY_VERSION:
            yield (
                context.handshake.response_index,
                f"The server selected {format_truncated_repr(version)}, which has no handshake.",
            )


@register_rule(
    "undeclared-feature",
    modern_section="server/discover",
    legacy_section="basic/lifecycle#capability-negotiation",
    why="A conforming client does not use a feature that the server has not declared.",
    fix="Add the feature to the capabilities that the server returns.",
)
def check_server_features_are_declared(context: LintContext) -> Iterator[Violation]:
    """A server must declare each feature for which it sends a result or a notification."""
    for event_index, message in context.iter_messages():
        if message.sender != "server" or message.shape == "error":
            continue
        method = context.get_method(event_index)
        capability = _get_required_capability(method)
        feature = capability.removeprefix("server.")
        if feature in SERVER_FEATURES and context.is_capability_missing(event_index, capability):
            yield event_index, f"The server used {method} without declaring {feature}."


def _get_capability_path(request: ServerRequest, feature: str, capabilities: JsonObject) -> str:
    """Return the path of the most specific client capability that `request` requires."""
    if request.method == "elicitation/create":
        mode = request.params.get("mode", "form")
        # An empty elicitation capability declares form mode.
        if mode == "url" or capabilities.get(feature):
            return f"{feature}.{mode}"
    return "sampling.tools" if request.params.get("tools") else feature


@register_rule(
    "ask-needs-capability",
    modern_section="basic/patterns/mrtr#server-requirements-basic-workflow",
    legacy_section="basic/lifecycle#operation",
    why="A client cannot handle a request whose capability it has not declared.",
    fix=(
        "Check the client's capabilities first. Since 2026-07-28, respond with error "
        f"{MISSING_REQUIRED_CLIENT_CAPABILITY} if one is missing."
    ),
)
def check_client_features_are_declared(context: LintContext) -> Iterator[Violation]:
    """A server must request elicitation, sampling or roots only if the client declared it."""
    for request in get_server_requests(context, *CLIENT_FEATURE_METHODS):
        event_index = request.event_index
        paired_index = context.paired_index.get(event_index, event_index)
        is_embedded_in_result = paired_index < event_index
        if context.get_method(event_index) == "tasks/get":
            # Another client may poll a task, so the capabilities of its tool call apply.
            creation = find_task_creation(context, event_index)
            if not creation:
                continue
            paired_index = creation.request_index
        if is_embedded_in_result:
            capabilities = context.get_message_capabilities(paired_index)
        else:
            capabilities = context.get_capabilities_at("client", event_index)
        if capabilities is None:
            continue
        feature = _get_required_capability(request.method).removeprefix("client.")
        path = _get_capability_path(request, feature, capabilities)
        if has_capability(capabilities, path):
            continue
        # In a session, the rule agreed-terms reports a feature that is entirely undeclared.
        if is_embedded_in_result or has_capability(capabilities, feature):
            yield (
                event_index,
                f"The server requested {request.method}, but the client did not declare {path}.",
            )


@register_rule(
    "capability-refusal",
    modern_section="basic/index#meta",
    why="The client cannot correct its request unless the error names the missing capabilities.",
    fix="Name the capabilities in data.requiredCapabilities.",
)
def check_capability_error_names_capabilities(context: LintContext) -> Iterator[Violation]:
    """A missing-capability error must have a non-empty `data.requiredCapabilities`."""
    for event_index, message in context.error_messages:
        code = message.error.get("code")
        if code != MISSING_REQUIRED_CLIENT_CAPABILITY:
            continue
        error_data = coerce_to_dict(message.error.get("data"))
        if not coerce_to_dict(error_data.get("requiredCapabilities")):
            yield event_index, f"The error {code} names no capability."
