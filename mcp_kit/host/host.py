"""`Host`: one client for each server, a model, the conversation, and the approval of tool calls."""

import contextvars
import sys
import weakref
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

from mcp import MCPError
from mcp.client.extension import ClientExtension
from mcp_types import ElicitRequestParams, ElicitResult

from mcp_kit import limits
from mcp_kit.client.connection import Connection
from mcp_kit.errors import (
    InvalidArgumentError,
    InvalidStateError,
    KitError,
    close_on_error,
    print_warning,
)
from mcp_kit.host.audit import AuditLog
from mcp_kit.host.futures import await_future, run_in_daemon_thread
from mcp_kit.host.input_request import InputRequest, prompt_for_input
from mcp_kit.host.models.model import Model
from mcp_kit.host.models.scripted_model import ScriptedModel
from mcp_kit.host.models.user_model import YouAreTheModel
from mcp_kit.host.tool_loop import ToolLoop
from mcp_kit.host.turn import Prompt, ToolCall, Turn
from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.masking import Masker
from mcp_kit.wire.endpoints import StrPath, Target
from mcp_kit.wire.event_loop import EventLoopThread, wait_for_future
from mcp_kit.wire.tap import Tap, tap

ApprovalPolicy = Callable[[ToolCall], bool]
CANCELLATION_TIMEOUT_SECONDS = 10


class Host:
    """Connects a model to MCP servers. No tool runs unless the user or a policy approves the call.

    Args:
        servers: The servers, by name. Each is any target, or a `kit.tap(...)` if it needs `env=`
            or `headers=`.
        model: The model. The default is `kit.ScriptedModel()`.
        approve: A policy that takes a call and returns True or False. The default prompts the user.
        system: A system message.
        max_turns: The maximum number of model requests for one question.
        timeout: Seconds to wait for each server response.
        audit_file: A file to which each entry of `audit` is appended.
        use_elicitation: Whether servers may request user input. By default they may, unless
            there is an `approve` policy, because a host with a policy may have no user.

    Attributes:
        connections: The connection to each server that started.
        failures: The error message of each server that failed. The other servers remain usable.
        history: The conversation, in the Chat Completions format.
        audit: The audit log.
        turn: The latest turn.

    Raises:
        InvalidArgumentError: `servers`, `model` or `approve` has an invalid type.
    """

    def __init__(
        self,
        servers: Mapping[str, Target | Tap],
        model: Model | YouAreTheModel | None = None,
        approve: ApprovalPolicy | None = None,
        *,
        system: str | None = None,
        max_turns: int = 10,
        timeout: float = limits.REQUEST_TIMEOUT_SECONDS,
        audit_file: StrPath | None = None,
        use_elicitation: bool | None = None,
    ) -> None:
        if not isinstance(servers, Mapping):
            raise InvalidArgumentError(
                f"servers must be a mapping of names to servers, not {type(servers).__name__}. "
                'For example: Host({"calculator": server}).'
            )
        if approve is not None and not callable(approve):
            raise InvalidArgumentError(
                "approve must be a function that takes a call and returns True or False, "
                f"not {type(approve).__name__}."
            )
        if isinstance(model, str):
            raise InvalidArgumentError(
                f"model must be a model object, not str. Pass model=kit.OpenAIModel({model!r})."
            )
        self.model = model or ScriptedModel()
        self.approve = approve
        self.max_turns = max_turns
        self.history: list[JsonObject] = [{"role": "system", "content": system}] if system else []
        self.audit = AuditLog(Path(audit_file) if audit_file else None)
        self.connections: dict[str, Connection] = {}
        self.failures: dict[str, str] = {}
        self.turn: Turn | None = None
        self._event_loop: EventLoopThread | None = None
        if use_elicitation is None:
            use_elicitation = approve is None
        with close_on_error(self.close):
            for name, target in servers.items():
                # A connection's thread references the callback, which must not keep the host alive.
                callback = partial(_handle_elicitation, weakref.ref(self), name)
                try:
                    transport = target.clone_transport() if isinstance(target, Tap) else tap(target)
                    self.connections[name] = Connection(
                        transport,
                        timeout,
                        extensions=self._create_extensions(),
                        elicitation_callback=callback if use_elicitation else None,
                    )
                except (KitError, MCPError, RuntimeError, ValueError) as error:
                    self.failures[name] = str(error)
                    print_warning(f"Continuing without the server {name}. {error}")

    def ask(self, text: str) -> Turn:
        """Send a question to the model, and run the tool loop.

        The approval policy and the terminal prompt run on the calling thread, so their output
        appears in the current cell and they can be interrupted. An interrupt cancels the turn.

        Args:
            text: The question.

        Returns:
            The turn, with its `answer`, `calls` and `trace`. In a notebook, a turn that needs the
            user's decision is returned while it is still running.

        Raises:
            ModelError: The model request failed.
            InvalidArgumentError: The `approve` policy did not return a bool.
            InvalidStateError: The model is `YouAreTheModel`, and there is no notebook.
            FileAccessError: `audit_file` cannot be written.
        """
        turn = self.start_turn(text)
        with close_on_error(turn.cancel):
            while self.advance_turn(turn):
                if not self._request_user_decision(turn):
                    return turn
        if turn.error:
            raise turn.error
        return turn

    def start_turn(self, text: str) -> Turn:
        """Cancel the running turn, if any, and start another without waiting for it.

        Args:
            text: The question.

        Returns:
            The new turn.
        """
        self._cancel_turn()
        secrets = list(self.model.secrets)
        for connection in self.connections.values():
            secrets += connection.trace.secrets
        turn = Turn(text, self.model.label, secrets)
        self.turn = turn
        tool_loop = ToolLoop(
            turn,
            self.connections,
            self.failures,
            self.model,
            self.history,
            self.audit,
            self.max_turns,
            has_policy=bool(self.approve),
        )
        self._submit_coroutine(tool_loop.run_turn())
        return turn

    def advance_turn(self, turn: Turn) -> bool:
        """Block until a turn ends or needs the user, applying the policy on the calling thread.

        Args:
            turn: A turn from `start_turn`.

        Returns:
            True if the turn needs the user's decision, or False if it has ended.

        Raises:
            InvalidArgumentError: The `approve` policy did not return a bool.
        """
        while True:
            wait_for_future(turn.create_idle_future())
            pending_decision = turn.pending_decision
            if pending_decision is None and not turn.is_done:  # An input request was cancelled.
                continue
            if not self.approve or not isinstance(pending_decision, ToolCall):
                return not turn.is_done
            _apply_policy(self.approve, pending_decision, turn)

    def resume_turn(self, turn: Turn) -> None:
        """Advance a turn in the background, so that a widget callback does not block the kernel.

        If the policy raises an exception, the transcript reports it and the turn is cancelled.

        Args:
            turn: A turn from `start_turn`.
        """
        if not turn.is_done:
            self._submit_coroutine(self._apply_policy_in_background(turn))

    def clear_history(self) -> None:
        """Cancel the running turn, and start a new conversation with the same system message."""
        self._cancel_turn()
        self.history[:] = [message for message in self.history if message["role"] == "system"]

    def close(self) -> None:
        """Cancel the running turn, and close every connection."""
        self._cancel_turn()
        for connection in self.connections.values():
            connection.close()
        if self._event_loop:
            self._event_loop.stop_loop()
            self._event_loop = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<host of {', '.join(self.connections) or 'no servers'}; model: {self.model.label}>"

    def _create_extensions(self) -> list[ClientExtension]:
        """Create the extensions to declare to a server. A terminal cannot display Apps."""
        return []

    def _submit_coroutine(self, coroutine: Coroutine[Any, Any, None]) -> None:
        """Run `coroutine` on the host's event loop, which starts on first use."""
        if self._event_loop is None:
            self._event_loop = EventLoopThread("host")
            finalizer = weakref.finalize(self, self._event_loop.stop_loop)
            finalizer.atexit = False
        # A turn can outlive its cell, so it must not inherit the cell's context variables.
        contextvars.Context().run(self._event_loop.submit_coroutine, coroutine)

    async def _apply_policy_in_background(self, turn: Turn) -> None:
        while True:
            await await_future(turn.create_idle_future())
            pending_decision = turn.pending_decision
            if isinstance(pending_decision, InputRequest):
                await await_future(pending_decision.response)
                continue
            if pending_decision is None and not turn.is_done:  # Another thread resolved it.
                continue
            if not self.approve or not isinstance(pending_decision, ToolCall):
                return
            apply_policy = partial(_apply_policy, self.approve, pending_decision, turn)
            try:
                await await_future(run_in_daemon_thread(apply_policy, "policy"))
            except Exception as error:
                turn.append_transcript("error", f"The approval policy failed: {error}")
                turn.cancel()
                return

    def _cancel_turn(self) -> None:
        if self.turn and not self.turn.is_done:
            self.turn.cancel()
            self.turn.wait_until_done(CANCELLATION_TIMEOUT_SECONDS)

    def _request_user_decision(self, turn: Turn) -> bool:
        """Request the pending decision. Return False if it will be submitted later."""
        pending_decision = turn.pending_decision
        if pending_decision is None:
            return True
        if isinstance(pending_decision, Prompt):
            raise InvalidStateError("model=kit.YouAreTheModel() requires a notebook.")
        if isinstance(pending_decision, InputRequest):
            turn.submit_decision(pending_decision, _request_terminal_input(pending_decision))
        elif is_terminal_interactive():
            turn.submit_decision(pending_decision, prompt_for_approval(pending_decision, turn))
        else:
            print_warning(
                f"Refused {pending_decision.name}: stdin is not a terminal, so the user cannot be "
                "prompted. Pass an approve= policy to the host."
            )
            turn.submit_decision(pending_decision, False)
        return True


def is_terminal_interactive() -> bool:
    """Return whether stdin is a terminal, at which a user can respond to a prompt."""
    return bool(sys.stdin and sys.stdin.isatty())


def prompt_for_approval(call: ToolCall, turn: Turn) -> bool:
    """Prompt the user in a terminal to approve a call.

    Args:
        call: The proposed call.
        turn: The turn whose secrets to mask.

    Returns:
        True only if the user enters "y" or "yes".
    """
    try:
        response = input(f"Allow {format_call_for_approval(call, turn)}? [y/N] ")
    except EOFError:
        return False
    return response.strip().lower() in ("y", "yes")


def format_call_for_approval(call: ToolCall, turn: Turn) -> str:
    """Format a whole call for the user who must approve it.

    Args:
        call: The proposed call.
        turn: The turn whose secrets to mask.

    Returns:
        The call, with only the host's own secrets masked. Masking by key name would let a model
        hide any value under a key such as "password".
    """
    return Masker(turn.trace.secrets).mask_known_secrets(str(call))


async def _handle_elicitation(
    get_host: Callable[[], Host | None], server: str, context: object, params: ElicitRequestParams
) -> ElicitResult:
    host = get_host()
    turn = host.turn if host else None
    del host  # A pending request must not keep the host alive.
    if turn is None:
        return ElicitResult(action="cancel")
    return await turn.request_input(InputRequest(server, params))


def _request_terminal_input(request: InputRequest) -> JsonObject:
    if is_terminal_interactive():
        return prompt_for_input(request)
    print_warning(
        f"Cancelled a request for input from {request.server}: stdin is not a terminal, so the "
        "user cannot be prompted."
    )
    return {"action": "cancel"}


def _apply_policy(policy: ApprovalPolicy, call: ToolCall, turn: Turn) -> None:
    is_approved = policy(call)
    if not isinstance(is_approved, bool):
        raise InvalidArgumentError(
            f"approve must return True or False. It returned {type(is_approved).__name__}."
        )
    turn.submit_decision(call, is_approved)
