"""Sending the linter's probes over an open connection, bypassing the SDK client's validation."""

import asyncio
import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_NAME_HEADER, MCP_PARAM_HEADER_PREFIX
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCRequest

from mcp_kit import limits
from mcp_kit.lint.probes import PROBE_HEADER, Probe, ProbeKind, build_probes
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import Event, HttpEnvelope, Message
from mcp_kit.wire.http_transport import HttpClient
from mcp_kit.wire.streams import TransportStreams
from mcp_kit.wire.tap import Tap

MAX_PROBE_SECONDS = 5.0
# Added to each probe's exchange number. The event limit keeps the connection's numbers below it.
PROBE_EXCHANGE_OFFSET = limits.MAX_TRACE_EVENTS
PER_REQUEST_HEADER_PREFIXES = (
    "content-length",
    MCP_METHOD_HEADER,
    MCP_NAME_HEADER,
    MCP_PARAM_HEADER_PREFIX.lower(),
)


class ProbingTap(Tap):
    """A tap that can also send probes. They are recorded in its `trace`."""

    async def __aenter__(self) -> TransportStreams:
        self._event_recorded = asyncio.Event()
        self.on_event = self._event_recorded.set
        streams = await super().__aenter__()
        self._write_stream = streams[1]
        return streams

    async def send_probes(self, client: Client, timeout_seconds: float) -> None:
        """Send each probe and wait for its response. The first timeout ends the sequence.

        Nothing is sent if the server has returned no result, or the latest request is pending.

        Args:
            client: The connected client that uses this tap.
            timeout_seconds: Seconds to wait for each response, capped at `MAX_PROBE_SECONDS`.

        Raises:
            ServerError: A stdio server failed before it responded to a probe.
        """
        conversation = Conversation(list(self.trace.events))
        successful_requests = []
        latest_response = None
        for event_index, message in conversation.iter_messages():
            if message.sender == "client" and message.shape == "request":
                latest_response = conversation.get_paired_message(event_index)
                if latest_response and latest_response.shape == "result":
                    successful_requests.append(message)
        if not successful_requests or not latest_response or self.recorder.failure:
            return
        accepted_post = _find_accepted_post(conversation.events)
        methods = {request.method for request in successful_requests}
        probes = build_probes(client.protocol_version, methods, is_http=accepted_post is not None)
        timeout_seconds = min(timeout_seconds, MAX_PROBE_SECONDS)
        with contextlib.suppress(TimeoutError):  # The rule probe-unanswered reports the timeout.
            if accepted_post:
                await self._send_http_probes(probes, accepted_post, timeout_seconds)
            else:
                await self._send_stdio_probes(probes, timeout_seconds)

    async def _send_stdio_probes(self, probes: Sequence[Probe], timeout_seconds: float) -> None:
        for probe in probes:
            start_index = len(self.trace.events)
            self._raise_if_failed()
            await self._write_stream.send(SessionMessage(JSONRPCRequest(**probe.payload)))
            try:
                with anyio.fail_after(timeout_seconds):
                    while not _has_response(self.trace.events[start_index:], probe):
                        self._raise_if_failed()
                        self._event_recorded.clear()
                        await self._event_recorded.wait()
            except TimeoutError:
                self._raise_if_failed()  # An oversized line is a failure that records no event.
                raise

    def _raise_if_failed(self) -> None:
        if self.recorder.failure:
            raise self.recorder.create_error()

    async def _send_http_probes(
        self, probes: Sequence[Probe], accepted_post: HttpEnvelope, timeout_seconds: float
    ) -> None:
        offset_seconds = self.trace.events[-1].at
        async with HttpClient(timeout=None, follow_redirects=False) as client:
            try:
                for probe in probes:
                    with anyio.fail_after(timeout_seconds), contextlib.suppress(httpx2.HTTPError):
                        await _post_probe(client, probe, accepted_post)
            finally:
                for event in client.trace.events:
                    assert event.http
                    envelope = replace(
                        event.http, exchange=PROBE_EXCHANGE_OFFSET + event.http.exchange
                    )
                    self.trace.events.append(
                        replace(event, at=offset_seconds + event.at, http=envelope)
                    )


def _find_accepted_post(events: Sequence[Event]) -> HttpEnvelope | None:
    """Return the URL and headers of the latest message that the server accepted over HTTP."""
    accepted_exchanges = set()
    for event in reversed(events):
        if not event.http:
            continue
        if event.http.status and httpx2.codes.is_success(event.http.status):
            accepted_exchanges.add(event.http.exchange)
        elif isinstance(event, Message) and event.http.exchange in accepted_exchanges:
            return event.http
    return None


def _has_response(events: Sequence[Event], probe: Probe) -> bool:
    return any(
        isinstance(event, Message) and event.is_reply and event.id == probe.id for event in events
    )


def _build_headers(valid_headers: Mapping[str, str], probe: Probe) -> dict[str, str]:
    """Apply the changes of `probe` to `valid_headers`, keeping credentials and the session id."""
    headers = {PROBE_HEADER: probe.kind.value}
    for name, value in valid_headers.items():
        if not name.startswith(PER_REQUEST_HEADER_PREFIXES):
            headers[name] = value
    for name, replacement in probe.headers.items():
        if replacement is None:
            headers.pop(name, None)
        else:
            headers[name] = replacement
    return headers


async def _post_probe(client: HttpClient, probe: Probe, accepted_post: HttpEnvelope) -> None:
    headers = _build_headers(accepted_post.headers, probe)
    start_index = len(client.trace.events)
    body = json.dumps(probe.payload)
    async with client.stream("POST", accepted_post.url, headers=headers, content=body) as response:
        async for _ in response.aiter_raw():
            if _has_response(client.trace.events[start_index:], probe):
                break  # A server may keep an event stream open after the response.
    session_id = response.headers.get(MCP_SESSION_ID)
    is_new_session = session_id != accepted_post.headers.get(MCP_SESSION_ID)
    if probe.kind is ProbeKind.UNSUPPORTED_HANDSHAKE and session_id and is_new_session:
        await client.delete(accepted_post.url, headers=headers | {MCP_SESSION_ID: session_id})
