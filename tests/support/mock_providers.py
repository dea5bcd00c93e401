"""Loopback mocks that enforce one provider's rule each."""

import contextlib
import json

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

import mcp_kit as kit

USAGE = {"prompt_tokens": 100, "completion_tokens": 7}


@contextlib.contextmanager
def serve_provider():
    """Serve a mock provider on loopback.

    Yields:
        The server. Set its `.respond` to a function from a request body to a response. It appends
        each request to `.requests` and each body to `.bodies`.
    """

    async def handle_request(scope, receive, send):
        if scope["type"] != "http":
            return
        request = Request(scope, receive)
        provider.requests.append(request)
        provider.bodies.append(await request.json())
        await provider.respond(provider.bodies[-1])(scope, receive, send)

    with kit.serve(handle_request) as provider:
        provider.requests = []
        provider.bodies = []
        yield provider


def create_error(status_code, message, **fields):
    body = {"error": {"message": message, **fields}}
    return JSONResponse(body, status_code, {"retry-after-ms": "1"})


def format_event(payload):
    return f"data: {json.dumps(payload)}\n\n"


def create_event_stream(events, suffix=""):
    return Response("".join(map(format_event, events)) + suffix, media_type="text/event-stream")


def create_chunk(delta, finish_reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def create_chat_stream(*deltas, finish_reason="stop"):
    """Stream `deltas` between Azure's initial chunk, which has no choices, and the usage."""
    chunks = [{"choices": []}, *map(create_chunk, deltas), create_chunk({}, finish_reason)]
    return create_event_stream([*chunks, {"choices": [], "usage": USAGE}], "data: [DONE]\n\n")


def create_stalled_stream(text, disconnected_event):
    """Stream `text` and then nothing. Set `disconnected_event` when the client disconnects."""

    async def send_response(scope, receive, send):
        headers = StreamingResponse([], media_type="text/event-stream").raw_headers
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        body = format_event(create_chunk({"content": text})).encode()
        await send({"type": "http.response.body", "body": body, "more_body": True})
        while (await receive())["type"] != "http.disconnect":
            pass
        disconnected_event.set()

    return send_response


def create_call_delta(name, arguments, call_id="call_1", **fields):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"id": call_id, "type": "function", "function": function, **fields}]}


def create_responses_stream(*items, status="completed", **fields):
    """Stream output items as the Responses API does."""
    events = []
    for item in items:
        if item["type"] == "message":
            delta = item["content"][0].get("text", "")
            events.append({"type": "response.output_text.delta", "delta": delta})
        events.append({"type": "response.output_item.done", "item": item})
    usage = {"input_tokens": 100, "output_tokens": 7}
    response = {"status": status, "output": items, "usage": usage, "error": None, **fields}
    return create_event_stream([*events, {"type": f"response.{status}", "response": response}])


def create_message_item(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "phase": "final_answer",
        "content": content,
    }
