"""A Chat Completions endpoint on loopback that returns prepared responses."""

import contextlib

from starlette.requests import Request
from starlette.responses import JSONResponse

import mcp_kit as kit


def create_completion(content=None, finish_reason="stop", **message_fields):
    """Create the HTTP response for one assistant message."""
    message = {"role": "assistant", "content": content, **message_fields}
    return JSONResponse({"choices": [{"finish_reason": finish_reason, "message": message}]})


def create_tool_call(name, arguments):
    """Create an item of an assistant message's `tool_calls`."""
    return {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}


@contextlib.contextmanager
def serve_endpoint(required_key=None):
    """Serve a mock endpoint on loopback.

    Args:
        required_key: If given, any other key receives HTTP 401 and a body that quotes it.

    Yields:
        The server. It returns each of `.responses` in order, repeating the last, and appends each
        request's key to `.received_keys`.
    """

    async def handle_request(scope, receive, send):
        if scope["type"] != "http":
            return
        key = Request(scope).headers["authorization"].removeprefix("Bearer ")
        endpoint.received_keys.append(key)
        if required_key and key != required_key:
            response = JSONResponse({"error": {"message": f"Incorrect key {key[:-2]}"}}, 401)
        else:
            response = endpoint.responses[0]
            endpoint.responses = endpoint.responses[1:] or [response]
        await response(scope, receive, send)

    with kit.serve(handle_request) as endpoint:
        endpoint.responses = [create_completion("Mock answer")]
        endpoint.received_keys = []
        yield endpoint
