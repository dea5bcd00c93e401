"""The state of one turn: a question, and the model requests and tool calls that answer it."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mcp_types import CallToolResult, ElicitResult, Tool

from mcp_kit.errors import InvalidStateError
from mcp_kit.host.futures import await_future
from mcp_kit.host.input_request import InputRequest
from mcp_kit.host.models.replies import ModelReply, TokenUsage, TurnStatus
from mcp_kit.protocol.events import Event, JsonObject
from mcp_kit.text import escape_surrogates, format_count, truncate_text
from mcp_kit.tracing.trace import Trace
from mcp_kit.views.html import render_template

T = TypeVar("T")
MAX_QUOTED_NAME_LENGTH = 200


@dataclass(frozen=True)
class ToolCall:
    """A tool call that a model proposes.

    Attributes:
        server: The host's name for the server.
        name: The tool's name on that server.
        arguments: The arguments that the model chose.
        definition: The tool's entry in `tools/list`. The server wrote it, so it is untrusted.
    """

    server: str
    name: str
    arguments: JsonObject
    definition: Tool = field(repr=False)

    def __str__(self) -> str:
        # `repr` escapes control and bidirectional characters, which could misrepresent the call.
        arguments = [f"{_format_name(name)}={value!r}" for name, value in self.arguments.items()]
        return f"{_format_name(self.server)}: {_format_name(self.name)}({', '.join(arguments)})"


@dataclass(frozen=True)
class Prompt:
    """The complete input of one model request.

    Attributes:
        messages: The conversation, in the Chat Completions format.
        tools: The functions that the model may call.
    """

    messages: list[JsonObject]
    tools: list[JsonObject]


PendingDecision = ToolCall | Prompt | InputRequest
"""A call that awaits approval, or a prompt or a server's request that awaits the user's reply."""


class Turn:
    """One question and its progress. `ToolLoop` updates it, and any thread may read it.

    Args:
        question: The user's message.
        model_label: The model's description, for the transcript.
        secrets: The values to mask in the trace and the transcript.

    Attributes:
        trace: The MCP messages and the host's steps.
        calls: The calls that were approved and sent.
        app_results: Each finished call of a tool that has a `ui://` page, with its result.
        replies: The model's reply to each request.
        partial_text: The unmasked text so far of the reply that is being streamed.
        status: Whether the turn has ended, and if so whether `answer` is complete.
        error: The exception that ended the turn, if `status` is "failed".
        on_change: Called after each change, on the thread that made it.
        on_display: Replaces the notebook display of a turn that has a panel.
    """

    def __init__(self, question: str, model_label: str, secrets: list[str]) -> None:
        self.question = question
        self.model_label = model_label
        self.trace = Trace(secrets=secrets)
        self.calls: list[ToolCall] = []
        self.app_results: list[tuple[ToolCall, CallToolResult]] = []
        self.replies: list[ModelReply] = []
        self.partial_text = ""
        self.status = TurnStatus.RUNNING
        self.error: BaseException | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.on_display: Callable[[], None] | None = None
        self._transcript: list[tuple[str, str]] = []
        self._loop_decision: PendingDecision | None = None
        self._input_requests: list[InputRequest] = []
        self._answer = ""
        self._is_cancelled = False
        self._awaited_future: Future[Any] = Future()
        self._idle_futures: list[Future[None]] = []
        self._done_event = threading.Event()
        self._lock = threading.RLock()

    @property
    def is_done(self) -> bool:
        """Whether the turn has ended."""
        return self.status is not TurnStatus.RUNNING

    @property
    def pending_decision(self) -> PendingDecision | None:
        """The call, prompt or input request that awaits a policy or the user, or None."""
        with self._lock:
            return self._loop_decision or next(iter(self._input_requests), None)

    @property
    def usage(self) -> TokenUsage | None:
        """The sum of the token counts that the endpoint reported, or None if it reported none."""
        usages = [reply.usage for reply in self.replies if reply.usage]
        return sum(usages, TokenUsage(0, 0)) if usages else None

    @property
    def model_seconds(self) -> float:
        """The time that the model's replies took, which excludes tool calls and approvals."""
        return sum(reply.duration_seconds for reply in self.replies)

    @property
    def answer(self) -> str:
        """The model's answer or, unless `status` is "completed", the reason that there is none.

        Raises:
            InvalidStateError: The turn has not ended. A failed turn raises its `error`.
        """
        if not self.is_done:
            raise InvalidStateError(
                "The turn has no answer yet: its status is 'running'. "
                "Complete the pending decision in its panel."
            )
        if self.error:
            raise self.error
        return self._answer

    def submit_decision(
        self, pending_decision: PendingDecision | None, decision: bool | JsonObject
    ) -> None:
        """Resume the turn with a decision.

        Args:
            pending_decision: The decision to resolve. It is ignored if it is no longer pending.
            decision: Whether a `ToolCall` is approved, the assistant message for a `Prompt`, or
                the fields of an `ElicitResult` for an `InputRequest`.
        """
        with self._lock:
            if isinstance(pending_decision, InputRequest):
                self._resolve_input_request(pending_decision, ElicitResult.model_validate(decision))
            elif pending_decision is not None and pending_decision is self._loop_decision:
                self._loop_decision = None
                self._awaited_future.set_result(decision)

    def cancel(self) -> None:
        """Cancel the current operation, and prevent any further one."""
        with self._lock:
            self._is_cancelled = True
            self._loop_decision = None
            self._awaited_future.cancel()
            self._cancel_input_requests()

    async def request_input(self, request: InputRequest) -> ElicitResult:
        """Make a server's request a pending decision, and wait for the user's response.

        Args:
            request: The request, which arrives during a tool call.

        Returns:
            The response. Its action is "cancel" if the call or the turn ends first.
        """
        with self._lock:
            if self._is_cancelled or self.is_done:
                return ElicitResult(action="cancel")
            self._input_requests.append(request)
            self._notify_if_idle()
        self.on_change()
        try:
            return await await_future(request.response)
        finally:
            self._resolve_input_request(request, ElicitResult(action="cancel"))
            self.on_change()

    def create_idle_future(self) -> Future[None]:
        """Subscribe to the turn's next idle state.

        Returns:
            A future that completes once the turn has ended or has a pending decision.
        """
        future: Future[None] = Future()
        with self._lock:
            self._idle_futures.append(future)
            self._notify_if_idle()
        return future

    def wait_until_done(self, timeout_seconds: float) -> None:
        """Block until the turn has ended.

        Args:
            timeout_seconds: The time after which to return even if it has not.
        """
        self._done_event.wait(timeout_seconds)

    def describe_call(self, call: ToolCall) -> str:
        """Format a call for the transcript.

        Args:
            call: The call to format.

        Returns:
            The call as text, with the secrets in its arguments masked.
        """
        return str(replace(call, arguments=self.trace.create_masker().mask_value(call.arguments)))

    def describe_usage(self) -> str:
        """Format the cost of the turn so far.

        Returns:
            The number of model replies, their token counts and their duration.
        """
        usage = self.usage
        tokens = "no tokens reported"
        if usage:
            tokens = f"{usage.input_tokens:,} input + {usage.output_tokens:,} output tokens"
        requests = format_count(len(self.replies), "model request")
        return f"{requests}, {tokens}, {self.model_seconds:.2f} s"

    def get_transcript(self) -> list[tuple[str, str]]:
        """Return the transcript with its secrets masked.

        Returns:
            The color name and the text of each entry.
        """
        masker = self.trace.create_masker()
        return [(color, masker.mask_text(text)) for color, text in self._transcript]

    def __repr__(self) -> str:
        return escape_surrogates("\n".join(text for _, text in self.get_transcript()))

    def _repr_html_(self) -> str:
        entries = self.get_transcript()
        # The scripted model starts its answer with its label, which need not appear twice.
        has_label = any(color == "model" and self.model_label in text for color, text in entries)
        model_label = "" if has_label else self.model_label
        return render_template("transcript.html", entries=entries, model_label=model_label)

    def _ipython_display_(self) -> None:
        if not self.on_display:
            raise NotImplementedError  # IPython then falls back to `_repr_html_`.
        self.on_display()

    # The remaining methods are for `ToolLoop`.

    def record_step(
        self, sender: str, receiver: str, title: str, explanation: str, text: str
    ) -> None:
        """Append a step that is not an MCP message to the trace.

        Args:
            sender: "user", "client" or "model".
            receiver: "user", "client" or "model".
            title: The label of the step's arrow in the diagram.
            explanation: The stepper's description of the step.
            text: The data that was sent.
        """
        self.trace.events.append(
            Event("step", sender, text, receiver=receiver, title=f"{title}\n{explanation}")
        )

    def append_transcript(self, color: str, text: str) -> None:
        """Append an entry to the transcript.

        Args:
            color: The name of a color in the views' palette.
            text: The unmasked text.
        """
        self._transcript.append((color, text))
        self.on_change()

    def append_partial_text(self, text: str) -> None:
        """Extend `partial_text`.

        Args:
            text: The next fragment of a streamed reply.
        """
        self.partial_text += text
        self.on_change()

    async def wait_for_operation(
        self,
        start_operation: Callable[[], Future[T]],
        pending_decision: PendingDecision | None = None,
    ) -> T:
        """Start an operation that `cancel` can cancel, and wait for it.

        Args:
            start_operation: Starts the operation. It is not called in a cancelled turn.
            pending_decision: The value of `self.pending_decision` during the wait.

        Returns:
            The operation's result.

        Raises:
            concurrent.futures.CancelledError: The turn or the operation was cancelled.
        """
        if self._is_cancelled:
            raise CancelledError
        future = start_operation()
        with self._lock:
            self._awaited_future = future
            self._loop_decision = pending_decision
            if self._is_cancelled:
                self.cancel()
            self._notify_if_idle()
        self.on_change()
        try:
            return await await_future(future)
        finally:
            self._cancel_input_requests()

    async def wait_for_decision(self, pending_decision: PendingDecision) -> Any:
        """Wait for a call of `submit_decision`.

        Args:
            pending_decision: The call or prompt that requires a decision.

        Returns:
            The decision.

        Raises:
            concurrent.futures.CancelledError: The turn was cancelled.
        """
        return await self.wait_for_operation(Future, pending_decision)

    def record_outcome(self, status: TurnStatus, answer: str, error: BaseException | None) -> None:
        """End the turn.

        Args:
            status: How the turn ended.
            answer: The model's answer, or the reason that there is none.
            error: The exception that ended the turn, if any.
        """
        with self._lock:
            self._answer = answer
            self.error = error
            self.status = status
            self._done_event.set()
            self._notify_if_idle()
        self.on_change()

    def _resolve_input_request(self, request: InputRequest, response: ElicitResult) -> None:
        """Respond to `request`, unless it already has a response."""
        with self._lock:
            if request not in self._input_requests:
                return
            self._input_requests.remove(request)
            # The transcript omits the content, because a notebook saves it.
            question = f"{request.requester} asked: {request.params.message}"
            self._transcript.append(("user", f"{question}\n  Response: {response.action}"))
            request.response.set_result(response)

    def _cancel_input_requests(self) -> None:
        with self._lock:
            for request in list(self._input_requests):
                self._resolve_input_request(request, ElicitResult(action="cancel"))

    def _notify_if_idle(self) -> None:
        if not self.is_done and self.pending_decision is None:
            return
        while self._idle_futures:
            future = self._idle_futures.pop()
            if future.set_running_or_notify_cancel():
                future.set_result(None)


def _format_name(name: str) -> str:
    """Quote a name that contains a space or an unprintable character."""
    if name.isprintable() and " " not in name:
        return name
    return repr(truncate_text(name, MAX_QUOTED_NAME_LENGTH))
