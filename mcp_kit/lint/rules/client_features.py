"""Rules for the features of a client: sampling, elicitation and roots."""

from collections.abc import Iterator

from mcp_types import URL_ELICITATION_REQUIRED
from pydantic import AnyUrl, ValidationError

from mcp_kit.lint.context import LintContext
from mcp_kit.lint.formatting import format_truncated_repr, replace_masks
from mcp_kit.lint.queries.secret_fields import is_secret_field
from mcp_kit.lint.queries.server_requests import get_server_requests
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import JsonObject, coerce_to_dict, coerce_to_dict_list


def _get_block_ids(blocks: list[JsonObject], block_type: str, id_key: str) -> list[str]:
    """Return the sorted `repr` of `id_key` in each block whose type is `block_type`."""
    return sorted(repr(block.get(id_key)) for block in blocks if block.get("type") == block_type)


@register_rule(
    "sampling-tool-results",
    section="client/sampling#message-content-constraints",
    why="Model APIs reject a conversation in which a tool use is not followed by its result.",
    fix="Follow each message of tool uses with a message that contains only their results.",
)
def check_tool_results_follow_tool_uses(context: LintContext) -> Iterator[Violation]:
    """In a sampling request, the message after a tool use must contain only the tool results."""
    for request in get_server_requests(context, "sampling/createMessage"):
        pending_ids: list[str] = []
        # The empty sentinel detects a tool use in the last message.
        for message in [*coerce_to_dict_list(request.params.get("messages")), {}]:
            content = message.get("content")
            blocks = coerce_to_dict_list(content if isinstance(content, list) else [content])
            result_ids = _get_block_ids(blocks, "tool_result", "toolUseId")
            has_mixed_content = 0 < len(result_ids) < len(blocks)
            if result_ids != pending_ids or has_mixed_content:
                yield (
                    request.event_index,
                    "A tool use is not followed by a message of only its results.",
                )
            pending_ids = _get_block_ids(blocks, "tool_use", "id")


@register_rule(
    "secret-in-form",
    section="client/elicitation#form-mode-security",
    severity="warning",
    why=(
        "Form input passes through the host, so a form must not request secrets. This check is a "
        "heuristic based on field names."
    ),
    fix="Use URL mode, in which the user enters the secret on your own web page.",
)
def check_form_requests_no_secret(context: LintContext) -> Iterator[Violation]:
    """An elicitation form should have no field for a credential or payment card data."""
    for request in get_server_requests(context, "elicitation/create"):
        form_schema = coerce_to_dict(request.params.get("requestedSchema"))
        for name, field_schema in coerce_to_dict(form_schema.get("properties")).items():
            if is_secret_field(name, field_schema):
                yield request.event_index, f"The form requests {format_truncated_repr(name)}."


def _iter_elicitations(context: LintContext) -> Iterator[tuple[int, JsonObject]]:
    """Yield the event index and parameters of each elicitation, including those in errors."""
    for request in get_server_requests(context, "elicitation/create"):
        yield request.event_index, request.params
    for event_index, message in context.error_messages:
        if message.error.get("code") == URL_ELICITATION_REQUIRED:
            error_data = coerce_to_dict(message.error.get("data"))
            for params in coerce_to_dict_list(error_data.get("elicitations")):
                yield event_index, params


def _is_absolute_url(url: str) -> bool:
    try:
        return bool(AnyUrl(replace_masks(url)).host)
    except ValidationError:
        return False


@register_rule(
    "elicitation-url",
    section="client/elicitation#url-mode-elicitation-requests",
    why="The client shows the URL's domain to the user and then opens the URL in a browser.",
    fix="Send an absolute URL, such as https://example.com/connect.",
)
def check_elicitation_url_is_absolute(context: LintContext) -> Iterator[Violation]:
    """The `url` of a URL-mode elicitation must have a scheme and a host."""
    for event_index, params in _iter_elicitations(context):
        url = params.get("url")
        if params.get("mode") == "url" and isinstance(url, str) and not _is_absolute_url(url):
            yield (
                event_index,
                f"The elicitation URL {format_truncated_repr(url)} is not an absolute URL with a "
                "host.",
            )


@register_rule(
    "root-uri",
    section="client/roots#root",
    why="A root identifies a file system location.",
    fix="Use a file:// URI.",
)
def check_root_is_file_uri(context: LintContext) -> Iterator[Violation]:
    """The `uri` of each root must start with `file://`."""
    for event_index, message in context.find_messages("roots"):
        if message.sender != "client":
            continue
        input_responses = coerce_to_dict(message.params.get("inputResponses"))
        for result in [message.result, *input_responses.values()]:
            for root in coerce_to_dict_list(coerce_to_dict(result).get("roots")):
                if not str(root.get("uri")).startswith("file://"):
                    uri = format_truncated_repr(root.get("uri"))
                    yield event_index, f"The root {uri} is not a file:// URI."
