"""Rules for JSON-RPC framing, ids, responses and error codes."""

from collections.abc import Iterator

from mcp_types import UNSUPPORTED_PROTOCOL_VERSION

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.methods import LEGACY_RESOURCE_NOT_FOUND, METHODS

# The specification reserves -32099 to -32020, and has assigned the codes down to this one.
MIN_ASSIGNED_ERROR_CODE = UNSUPPORTED_PROTOCOL_VERSION
MIN_RESERVED_ERROR_CODE = -32099


@register_rule(
    "only-messages",
    modern_section="basic/transports/stdio",
    legacy_section="basic/transports#stdio",
    why="Each line on stdin and stdout must be one message in UTF-8, or the peer may hang.",
    fix="Print to stderr, and write each message on one line.",
)
def check_stdio_has_only_messages(context: LintContext) -> Iterator[Violation]:
    """Each line on the message channel must be a JSON-RPC message."""
    for event_index, event in enumerate(context.events):
        if event.kind == "stray" and not context.is_allowed_batch(event):
            text = format_truncated_repr(event.text)
            yield event_index, f"The {event.sender} wrote {text}, which is not a message."


@register_rule(
    "id-type",
    section="basic/index#messages",
    why="A request must have a string or integer id, and a notification must have no id.",
    fix="Assign each request a string or integer id, and omit the id from notifications.",
)
def check_id_type(context: LintContext) -> Iterator[Violation]:
    """A request must have a string or integer id, and a notification must have none."""
    for event_index, message in context.iter_messages():
        if message.is_reply:
            continue
        method = message.method
        is_notification_method = method.startswith("notifications/")
        if message.shape == "notification":
            if method in METHODS and not is_notification_method:
                yield event_index, f"The request {method} has no id."
        elif is_notification_method:
            yield event_index, f"The notification {method} has an id."
        elif type(message.id) not in (int, str):
            request_id = format_truncated_repr(message.id)
            yield event_index, f"The request {method} has the id {request_id}."


@register_rule(
    "id-in-use",
    modern_section="basic/index#requests",
    why="If two pending requests have the same id, a response to either is ambiguous.",
    fix="Generate each id from a counter.",
)
def check_pending_ids_are_unique(context: LintContext) -> Iterator[Violation]:
    """A request must not have the id of a pending request."""
    cancelled_ids = set()
    for _, notification in context.get_messages("notifications/cancelled"):
        cancelled_ids.add(repr(notification.params.get("requestId")))
    response_indexes: dict[str, int] = {}
    for exchange in context.exchanges:
        id_key = repr(exchange.request.id)
        if response_indexes.get(id_key, -1) > exchange.request_index:
            request_id = format_truncated_repr(exchange.request.id)
            yield exchange.request_index, f"The id {request_id} belongs to a pending request."
        # Over HTTP a request with no response may have been cancelled by closing its stream.
        if exchange.response or not (id_key in cancelled_ids or exchange.request.http):
            response_indexes[id_key] = exchange.response_index


@register_rule(
    "id-reused",
    legacy_section="basic/index#requests",
    why="Each side may use an id only once in a session.",
    fix="Generate each id from a counter.",
)
def check_session_ids_are_unique(context: LintContext) -> Iterator[Violation]:
    """A request must not have the id of an earlier request from the same sender."""
    used_ids = set()
    for exchange in context.exchanges:
        sender = exchange.request.sender
        id_key = (sender, repr(exchange.request.id))
        if id_key in used_ids:
            request_id = format_truncated_repr(exchange.request.id)
            yield exchange.request_index, f"The {sender} has already used the id {request_id}."
        if exchange.request_index not in context.ignored_indexes:
            used_ids.add(id_key)


@register_rule(
    "one-reply",
    section="basic/index#responses",
    why="A response must match one pending request, and have either a result or an error.",
    fix="Copy the request's id exactly, respond once, and never respond to a notification.",
)
def check_response_matches_request(context: LintContext) -> Iterator[Violation]:
    """A response must have the id of a pending request, and one of `result` and `error`."""
    for event_index, message in context.iter_messages():
        if not message.is_reply:
            continue
        has_result = "result" in message.payload
        has_error = "error" in message.payload
        if has_result and has_error:
            yield event_index, "The response has both a result and an error."
        elif not has_result and not has_error:
            yield event_index, "The response has neither a result nor an error."
        if has_error and message.id is None:
            continue  # The receiver could not parse the id of the request.
        request = context.get_paired_message(event_index)
        if not request or repr(request.id) != repr(message.id):
            yield event_index, f"No pending request has the id {format_truncated_repr(message.id)}."


@register_rule(
    "error-code",
    modern_section="basic/index#error-codes",
    why="The specification reserves the codes from -32020 to -32099, and -32002 is obsolete.",
    fix=(
        "Use -32602 for a missing resource, and codes outside -32768 to -32000 for your own errors."
    ),
)
def check_error_code_is_not_reserved(context: LintContext) -> Iterator[Violation]:
    """An error must not have an obsolete code, or a reserved code that is unassigned."""
    for event_index, message in context.error_messages:
        code = message.error.get("code")
        if not isinstance(code, int):
            continue
        is_unassigned = MIN_RESERVED_ERROR_CODE <= code < MIN_ASSIGNED_ERROR_CODE
        if is_unassigned or code == LEGACY_RESOURCE_NOT_FOUND:
            yield event_index, f"The error has the code {code}."


@register_rule(
    "server-exit",
    section="basic/index#responses",
    why="Every request needs a response, and a server that has stopped cannot send one.",
    fix="Read the server's log just before this event, and correct the error that it reports.",
)
def check_server_responds_before_exit(context: LintContext) -> Iterator[Violation]:
    """The server must not exit while a request is pending."""
    for event_index, event in enumerate(context.events):
        if event.kind != "exit":
            continue
        if any(exchange.response_index > event_index for exchange in context.exchanges):
            yield event_index, f"The server stopped ({event.text}) with a request pending."
