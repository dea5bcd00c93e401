"""The tool loop: request a model reply, run the approved tool calls, and repeat."""

import asyncio
import copy
import json
import textwrap
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from mcp import Client, MCPError
from mcp_types import MISSING_REQUIRED_CLIENT_CAPABILITY, Tool

from mcp_kit.client.catalog import list_all_pages
from mcp_kit.client.connection import Connection
from mcp_kit.errors import KitError, ServerError
from mcp_kit.host.audit import AuditLog
from mcp_kit.host.futures import run_in_daemon_thread
from mcp_kit.host.models.model import Model, StreamingModel
from mcp_kit.host.models.replies import ModelReply, TurnStatus
from mcp_kit.host.models.reply_stream import ReplyStream
from mcp_kit.host.models.user_model import YouAreTheModel
from mcp_kit.host.tool_registry import FUNCTION_NAME_PATTERN, ToolRegistry
from mcp_kit.host.tool_results import convert_tool_result
from mcp_kit.host.turn import Prompt, ToolCall, Turn
from mcp_kit.protocol.apps import get_page_uri
from mcp_kit.protocol.events import JsonObject, coerce_to_dict
from mcp_kit.text import abbreviate_prose, format_count, truncate_text

T = TypeVar("T")
MAX_CALLS_PER_REPLY = 32
MAX_ERROR_EXCERPT_LENGTH = 200
MAX_RESULT_EXCERPT_LENGTH = 300
REFUSED_RESULT = (
    "Refused: the user did not allow this call, so it was not run. Do not try it another way."
)
EXCESS_CALL_RESULT = f"Error: make at most {MAX_CALLS_PER_REPLY} calls at once."
CANCELLED_RESULT = "Error: the turn was stopped, so this call did not finish."
ELICITATION_HINT = (
    "The tool needs input from the user. Run in a notebook or a terminal, and create "
    "the host with use_elicitation=True."
)
# A turn with one of these statuses, and no call that ran, is omitted from the history.
DISCARDED_STATUSES = (TurnStatus.CANCELLED, TurnStatus.FAILED, TurnStatus.FILTERED)


@dataclass(frozen=True)
class _CallResult:
    """The content that the model receives for one call."""

    text: str
    is_error: bool
    images: list[JsonObject] = field(default_factory=list)


@dataclass
class ToolLoop:
    """Runs one turn, as a coroutine on the host's event loop.

    Attributes:
        turn: The turn to run.
        connections: The host's connections, by server name.
        failures: The host's error messages, by server name. The loop updates them.
        model: The model.
        history: The host's conversation. The loop updates it when the turn ends.
        audit_log: The host's audit log.
        max_turns: The maximum number of model requests.
        has_policy: Whether a policy approves calls, instead of the user.
        failed_call_ids: The ids of this turn's calls that failed or were not run.
    """

    turn: Turn
    connections: Mapping[str, Connection]
    failures: dict[str, str]
    model: Model | YouAreTheModel
    history: list[JsonObject]
    audit_log: AuditLog
    max_turns: int
    has_policy: bool
    failed_call_ids: set[str] = field(default_factory=set)

    async def run_turn(self) -> None:
        """Run the loop to its end, and record the outcome, or the exception, in `turn`."""
        messages = [*self.history, {"role": "user", "content": self.turn.question}]
        answer = ""
        turn_error = None
        try:
            status, answer = await self._answer_question(messages)
        except (CancelledError, asyncio.CancelledError):
            status = TurnStatus.CANCELLED
            answer = "Stopped before it finished."
            if self.turn.partial_text:
                answer += f"\nPartial text: {self.turn.partial_text}"
            self.turn.append_transcript("warning", answer)
        except Exception as error:
            status = TurnStatus.FAILED
            turn_error = error
            self.turn.append_transcript("error", str(error))
        # A call's side effects persist, so it stays in the history even if the turn failed.
        if self.turn.calls or status not in DISCARDED_STATUSES:
            self.history[:] = messages + _create_missing_results(messages)
        self.turn.record_outcome(status, answer, turn_error)

    async def _answer_question(self, messages: list[JsonObject]) -> tuple[TurnStatus, str]:
        """Alternate model requests and tool calls, appending both to `messages`."""
        explanation = (
            "Stage 1 of the tool loop. You send a question to the host. "
            "No model or server has received it yet."
        )
        self.turn.record_step("user", "client", "question", explanation, self.turn.question)
        self.turn.append_transcript("user", f"You: {self.turn.question}")
        registry = ToolRegistry({name: await self._list_tools(name) for name in self.connections})
        for _ in range(self.max_turns):
            reply = await self._request_model_reply(messages, registry.create_functions())
            messages.append(reply.message)
            calls = reply.message.get("tool_calls")
            if not calls:
                status = reply.status
                answer = _format_answer(reply)
                break
            await self._handle_calls(registry, calls, messages)
        else:
            status = TurnStatus.MAX_TURNS
            answer = f"The host stopped the model after {format_count(self.max_turns, 'turn')}."
        self._record_answer(status, answer)
        return status, answer

    async def _list_tools(self, server_name: str) -> list[Tool]:
        """List a server's tools. Each turn does so, because they may have changed."""
        try:
            if self.connections[server_name].server_capabilities.tools is None:
                return []
            tools = await self._run_on_server(
                server_name, lambda client: list_all_pages(client, "tools")
            )
        except (KitError, MCPError, ValueError) as error:
            self.failures[server_name] = str(error)
            excerpt = abbreviate_prose(str(error), MAX_ERROR_EXCERPT_LENGTH)
            self.turn.append_transcript(
                "error", f"Continuing without the server {server_name}: {excerpt}"
            )
            return []
        self.failures.pop(server_name, None)
        return list(tools)

    async def _request_model_reply(
        self, messages: list[JsonObject], tools: list[JsonObject]
    ) -> ModelReply:
        prompt = Prompt(copy.deepcopy(messages), tools)
        self._record_model_request(prompt)
        start_time = time.perf_counter()
        if isinstance(self.model, YouAreTheModel):
            reply = ModelReply(await self.turn.wait_for_decision(prompt))
        else:
            reply = await self._generate_reply(self.model, prompt)
        self.turn.partial_text = ""
        self.turn.replies.append(replace(reply, duration_seconds=time.perf_counter() - start_time))
        if reply.warning:
            self.turn.append_transcript("warning", reply.warning)
        _normalize_calls(reply.message.get("tool_calls") or [], messages)
        self._record_model_reply(reply)
        return reply

    async def _generate_reply(self, model: Model, prompt: Prompt) -> ModelReply:
        """Run the model on a thread. Stopping the turn disconnects a streamed response."""
        arguments = (prompt.messages, prompt.tools, self.failed_call_ids)
        stream = ReplyStream(self.turn.append_partial_text)
        if isinstance(model, StreamingModel):
            generate_reply = partial(model.stream_reply, *arguments, stream)
        else:
            generate_reply = partial(model.generate_reply, *arguments)
        try:
            return await self.turn.wait_for_operation(
                lambda: run_in_daemon_thread(generate_reply, "model")
            )
        finally:
            stream.cancel()

    async def _handle_calls(
        self, registry: ToolRegistry, calls: list[JsonObject], messages: list[JsonObject]
    ) -> None:
        """Append a tool message for each call to `messages`, and then the calls' images."""
        images: list[JsonObject] = []
        for index, call in enumerate(calls):
            if index < MAX_CALLS_PER_REPLY:
                result = await self._handle_call(registry, call["function"])
            else:
                result = _CallResult(EXCESS_CALL_RESULT, is_error=True)
            if result.is_error:
                self.failed_call_ids.add(call["id"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result.text})
            images += result.images
        if images:
            caption = {"type": "text", "text": "The images that the tools returned:"}
            messages.append({"role": "user", "content": [caption, *images]})

    async def _handle_call(self, registry: ToolRegistry, function: JsonObject) -> _CallResult:
        """Resolve one proposed call, request its approval, and run it."""
        try:
            registered_tool, arguments = registry.resolve_call(
                function["name"], function["arguments"]
            )
        except ValueError as error:
            self.turn.append_transcript("error", f"Not run: {error}")
            return _CallResult(f"Error: {error}", is_error=True)
        tool = registered_tool.tool
        call = ToolCall(registered_tool.server, tool.name, arguments, tool)
        if not await self._request_approval(call):
            return _CallResult(REFUSED_RESULT, is_error=True)
        self.turn.calls.append(call)
        result = await self._call_tool(call)
        self._record_call_result(call, result)
        return result

    async def _request_approval(self, call: ToolCall) -> bool:
        if self.has_policy:
            approver = "your policy"
            # A policy is part of the host, so the diagram does not show it in the user's lane.
            lane = "client"
            title_suffix = f" by {approver}"
        else:
            approver = "a person"
            lane = "user"
            title_suffix = ""
        explanation = (
            f"Stage 5 of the tool loop. The host does not run the call until {approver} "
            "approves it, regardless of the tool's description and annotations."
        )
        request = {"server": call.server, "tool": call.name, "arguments": call.arguments}
        request_text = json.dumps(request, ensure_ascii=False)
        self.turn.record_step("client", lane, f"allow {call.name}?", explanation, request_text)

        # The approver receives a copy, so that a policy cannot modify the call that runs.
        if await self.turn.wait_for_decision(copy.deepcopy(call)) is not True:
            explanation = (
                "The host does not send the call to the server, and returns a refusal to the model."
            )
            title = f"refused{title_suffix}"
            self.turn.record_step(lane, "client", title, explanation, REFUSED_RESULT)
            self._append_audit_entry(call, "refused", f"by {approver}")
            self.turn.append_transcript("warning", f"Refused {self.turn.describe_call(call)}")
            return False
        explanation = (
            "The call is approved. In stage 6 of the tool loop, "
            "the host's client sends it to the server."
        )
        self.turn.record_step(lane, "client", f"approved{title_suffix}", explanation, "")
        self._append_audit_entry(call, "approved", f"by {approver}")
        return True

    async def _call_tool(self, call: ToolCall) -> _CallResult:
        try:
            result = await self._run_on_server(
                call.server, lambda client: client.call_tool(call.name, call.arguments)
            )
            text, images = convert_tool_result(result)
        except (KitError, MCPError, RuntimeError, ValueError) as error:
            if isinstance(error, ServerError):
                self.failures[call.server] = str(error)
            if isinstance(error, MCPError) and _requires_elicitation(error):
                self.turn.append_transcript("warning", ELICITATION_HINT)
            # The other lines are the server's log, which the model must not receive.
            first_line = str(error).partition("\n")[0]
            return _CallResult(f"Error: {first_line}", is_error=True)
        if get_page_uri(call.definition.meta):
            self.turn.app_results.append((call, result))
        return _CallResult(text, result.is_error, images)

    async def _run_on_server(
        self, server_name: str, operation: Callable[[Client], Awaitable[T]]
    ) -> T:
        """Run `operation` with a server's client, and copy its events into the turn's trace."""
        connection = self.connections[server_name]
        initial_trace = connection.trace
        start_index = len(initial_trace.events)
        try:
            return await self.turn.wait_for_operation(
                lambda: connection.submit_operation(operation)
            )
        except (MCPError, KitError) as error:
            raise connection.translate_error(error) from None
        finally:
            if connection.trace is not initial_trace:  # The server was restarted.
                start_index = 0
            new_events = connection.trace.events[start_index:]
            self.turn.trace.events += [replace(event, server=server_name) for event in new_events]
            for warning in connection.take_warnings():
                self.turn.append_transcript("warning", warning)

    def _record_model_request(self, prompt: Prompt) -> None:
        last_message = prompt.messages[-1]
        if last_message["role"] == "user" and isinstance(last_message["content"], str):
            title = f"question + {format_count(len(prompt.tools), 'tool')}"
            explanation = (
                "Stage 3 of the tool loop. The host listed the servers' tools in stage 2. "
                "It now sends their definitions and your question to the model. "
                "This request uses the model's API, not MCP."
            )
        else:
            title = "results"
            explanation = (
                "The host sends the whole conversation again with the tool results added, because "
                "the model keeps no state between requests."
            )
        request = {"model": self.model.name, "messages": prompt.messages, "tools": prompt.tools}
        request_text = json.dumps(request, ensure_ascii=False)
        self.turn.record_step("client", "model", title, explanation, request_text)

    def _record_model_reply(self, reply: ModelReply) -> None:
        calls = reply.message.get("tool_calls")
        if reply.status is not TurnStatus.COMPLETED:
            title = str(reply.status)
            explanation = reply.explanation
        elif calls:
            title = "proposes " + ", ".join(call["function"]["name"] for call in calls)
            explanation = (
                "Stage 4 of the tool loop. The model proposes a tool call. "
                "It cannot run the tool itself."
            )
        else:
            title = "text"
            explanation = "The model responds with text and no tool call, so the loop ends."
        explanation += f" Model: {self.model.label}."
        reply_text = json.dumps(reply.message, ensure_ascii=False)
        self.turn.record_step("model", "client", title, explanation, reply_text)

    def _record_call_result(self, call: ToolCall, result: _CallResult) -> None:
        self._append_audit_entry(call, "failed" if result.is_error else "finished", result.text)
        masked_text = self.turn.trace.create_masker().mask_text(result.text)
        excerpt = textwrap.indent(truncate_text(masked_text, MAX_RESULT_EXCERPT_LENGTH), "  ")
        summary = f"Ran {self.turn.describe_call(call)}\n{excerpt}"
        self.turn.append_transcript("error" if result.is_error else "server", summary)

    def _record_answer(self, status: TurnStatus, answer: str) -> None:
        if status is TurnStatus.COMPLETED:
            explanation = "Stage 7 of the tool loop. The host shows you the answer."
            self.turn.record_step("client", "user", "answer", explanation, answer)
            self.turn.append_transcript("model", f"Answer: {answer}")
        else:
            explanation = (
                "Stage 7 of the tool loop. The host reports why there is no complete answer."
            )
            self.turn.record_step("client", "user", f"no answer: {status}", explanation, answer)
            self.turn.append_transcript("error", answer)

    def _append_audit_entry(self, call: ToolCall, event: str, detail: str) -> None:
        self.audit_log.append_entry(call, event, detail, self.turn.trace.create_masker().mask_text)


def _requires_elicitation(error: MCPError) -> bool:
    capabilities = coerce_to_dict(coerce_to_dict(error.data).get("requiredCapabilities"))
    return error.code == MISSING_REQUIRED_CLIENT_CAPABILITY and "elicitation" in capabilities


def _format_answer(reply: ModelReply) -> str:
    """Return the reply's text, preceded by the explanation if the reply is incomplete."""
    text = str(reply.message["content"])
    if reply.status is TurnStatus.COMPLETED:
        return text
    if not text:
        return reply.explanation
    label = "Its reason" if reply.status is TurnStatus.REFUSED else "Partial text"
    return f"{reply.explanation}\n{label}: {text}"


def _get_call_ids(messages: list[JsonObject]) -> list[str]:
    return [call["id"] for message in messages for call in message.get("tool_calls", ())]


def _normalize_calls(calls: list[JsonObject], messages: list[JsonObject]) -> None:
    """Correct the malformed calls of small models, which the API rejects in the next request."""
    used_ids = set(_get_call_ids(messages))
    for call in calls:
        if not call["id"] or call["id"] in used_ids:
            call["id"] = f"host_{len(used_ids)}"
        used_ids.add(call["id"])
        function = call["function"]
        if not FUNCTION_NAME_PATTERN.fullmatch(function["name"] or ""):
            function["name"] = "invalid_name"
        if not isinstance(function["arguments"], str):
            function["arguments"] = json.dumps(function["arguments"] or {})


def _create_missing_results(messages: list[JsonObject]) -> list[JsonObject]:
    """Create a tool message for each call that has none, because the API requires one."""
    completed_ids = {message.get("tool_call_id") for message in messages}
    return [
        {"role": "tool", "tool_call_id": call_id, "content": CANCELLED_RESULT}
        for call_id in _get_call_ids(messages)
        if call_id not in completed_ids
    ]
