"""Rules for input-required results and for the retries that follow them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from mcp_types.methods import INPUT_REQUIRED_METHODS

from mcp_kit.lint.context import Exchange, LintContext, cache_per_context
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.registry import Violation, register_rule
from mcp_kit.protocol.events import Message, coerce_to_dict

SECTION = "basic/patterns/mrtr"
# Each retry is compared with at most this many pending results, which keeps the lint linear.
MAX_CANDIDATE_COUNT = 200


class Retry(NamedTuple):
    """A request that has `inputResponses` or `requestState`.

    Attributes:
        exchange: The exchange of the retry.
        original: The exchange whose input-required result the retry most likely continues, or None.
        has_mismatched_state: Whether its `requestState` was issued only for other requests.
    """

    exchange: Exchange
    original: Exchange | None
    has_mismatched_state: bool


def _is_input_required(exchange: Exchange) -> bool:
    return exchange.result.get("resultType") == "input_required"


def _build_request_key(request: Message) -> str:
    """Return a key that is equal for a request and its retry."""
    return json.dumps([request.method, request.params.get("name"), request.params.get("uri")])


def _find_retry_errors(retry: Message, original: Exchange) -> list[str]:
    """Return a description of each defect of `retry` as the continuation of `original`."""
    descriptions = []
    if retry.id == original.request.id:
        descriptions.append("The retry has the id of the original request.")
    if retry.params.get("requestState") != original.result.get("requestState"):
        descriptions.append("The retry's requestState is not the one that the server sent.")
    input_responses = coerce_to_dict(retry.params.get("inputResponses"))
    for key in coerce_to_dict(original.result.get("inputRequests")):
        if key not in input_responses:
            descriptions.append(f"The retry's inputResponses lacks {format_truncated_repr(key)}.")
    return descriptions


def _rank_candidate(retry: Message, candidate: Exchange) -> tuple[int, ...]:
    """Return a sort key that is lowest for the exchange that `retry` most likely continues."""
    state = retry.params.get("requestState")
    return (
        state is None or state != candidate.result.get("requestState"),
        retry.params.get("arguments") != candidate.request.params.get("arguments"),
        len(_find_retry_errors(retry, candidate)),
        -len(coerce_to_dict(candidate.result.get("inputRequests"))),
        -candidate.response_index,
    )


def _get_results_and_retries(context: LintContext) -> list[tuple[int, Exchange]]:
    """Return the event index and exchange of each input-required result and retry, in order."""
    exchanges_by_index = {}
    for exchange in context.exchanges:
        params = exchange.request.params
        has_retry_fields = "inputResponses" in params or "requestState" in params
        if has_retry_fields and exchange.request.method != "tasks/update":
            exchanges_by_index[exchange.request_index] = exchange
        if _is_input_required(exchange):
            exchanges_by_index[exchange.response_index] = exchange
    return sorted(exchanges_by_index.items())


@cache_per_context
def _match_retries(context: LintContext) -> list[Retry]:
    """Pair each retry with the input-required result that it continues."""
    # Several calls to one tool can await input at once, with equal state or none, so each retry is
    # paired with the pending result that has the lowest rank.
    pending_by_key: dict[str, dict[int, Exchange]] = defaultdict(dict)
    owners_by_state: dict[str, dict[str, Exchange]] = defaultdict(dict)
    last_retried_by_key: dict[str, Exchange] = {}
    retries = []
    for event_index, exchange in _get_results_and_retries(context):
        request = exchange.request
        request_key = _build_request_key(request)
        pending_exchanges = pending_by_key[request_key]
        if event_index == exchange.response_index:
            pending_exchanges[event_index] = exchange
            if exchange.result.get("requestState") is not None:
                owners_by_state[repr(exchange.result["requestState"])][request_key] = exchange
            continue
        state_owners = owners_by_state.get(repr(request.params.get("requestState")), {})
        candidates = list(islice(reversed(pending_exchanges.values()), MAX_CANDIDATE_COUNT))
        if request_key in state_owners:
            candidates.append(state_owners[request_key])
        if request_key in last_retried_by_key and not candidates:
            candidates.append(last_retried_by_key[request_key])
        original = min(candidates, key=partial(_rank_candidate, request), default=None)
        has_mismatched_state = bool(state_owners) and request_key not in state_owners
        retries.append(Retry(exchange, original, has_mismatched_state))
        # After an error response the client may retry the same request again.
        if original and not (exchange.response and exchange.response.shape == "error"):
            pending_exchanges.pop(original.response_index, None)
            last_retried_by_key[request_key] = original
    return retries


@register_rule(
    "input-required",
    modern_section=f"{SECTION}#supported-requests",
    why=(
        "Only three methods support an input-required result, and the result must contain data "
        "for the retry."
    ),
    fix=(
        "Return input_required only from tools/call, prompts/get or resources/read, with "
        "inputRequests, requestState or both."
    ),
)
def check_input_required_result(context: LintContext) -> Iterator[Violation]:
    """An input-required result must have a supported method, and input requests or state."""
    for exchange in filter(_is_input_required, context.exchanges):
        method = exchange.request.method
        if method not in INPUT_REQUIRED_METHODS:
            yield exchange.response_index, f"The server returned input_required for {method}."
        if "inputRequests" not in exchange.result and "requestState" not in exchange.result:
            yield exchange.response_index, "The result has neither inputRequests nor requestState."


@register_rule(
    "retry",
    modern_section=f"{SECTION}#client-requirements-basic-workflow",
    why="The server is stateless, so the retry must contain everything needed to resume.",
    fix="Send a new id, a response to each input request, and the unmodified requestState.",
)
def check_retry_is_complete(context: LintContext) -> Iterator[Violation]:
    """A retry must have a new id, the server's `requestState`, and every input response."""
    for retry in _match_retries(context):
        if retry.original and not retry.has_mismatched_state:
            for description in _find_retry_errors(retry.exchange.request, retry.original):
                yield retry.exchange.request_index, description


@register_rule(
    "state-elsewhere",
    modern_section=f"{SECTION}#client-requirements-basic-workflow",
    why="inputResponses and requestState belong to the one request that required input.",
    fix="Send them only when retrying that request.",
)
def check_state_belongs_to_request(context: LintContext) -> Iterator[Violation]:
    """A request must not have the `requestState` that was issued for another request."""
    for retry in _match_retries(context):
        if retry.has_mismatched_state:
            yield (
                retry.exchange.request_index,
                f"This {retry.exchange.request.method} has the requestState of another request.",
            )
