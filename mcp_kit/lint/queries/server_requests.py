"""The requests that a server sends to its client, in either protocol era."""

from typing import NamedTuple

from mcp_kit.lint.context import LintContext, cache_per_context
from mcp_kit.protocol.events import JsonObject, coerce_to_dict


class ServerRequest(NamedTuple):
    """A legacy server's request, or one entry of a modern server's `inputRequests`.

    Attributes:
        event_index: The index of the message that contains the request.
        method: The method name.
        params: The parameters.
    """

    event_index: int
    method: str
    params: JsonObject


def get_server_requests(context: LintContext, *methods: str) -> list[ServerRequest]:
    """Return the server's requests of some methods.

    Args:
        context: The events of one connection.
        *methods: The method names.

    Returns:
        The requests, in order.
    """
    return [request for request in _collect_server_requests(context) if request.method in methods]


@cache_per_context
def _collect_server_requests(context: LintContext) -> list[ServerRequest]:
    requests = []
    for event_index, message in context.iter_messages():
        if message.sender != "server" or (
            message.is_reply and "inputRequests" not in message.result
        ):
            continue
        input_requests = coerce_to_dict(message.result.get("inputRequests"))
        for payload in [message.payload, *input_requests.values()]:
            method = coerce_to_dict(payload).get("method")
            if isinstance(method, str):
                params = coerce_to_dict(payload.get("params"))
                requests.append(ServerRequest(event_index, method, params))
    return requests
