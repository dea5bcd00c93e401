"""`kit.Host`: the host, with widgets for the user's decisions."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
from IPython.core.getipython import get_ipython
from IPython.display import display
from markupsafe import Markup
from mcp.client.extension import ClientExtension

from mcp_kit.client.apps import create_apps_extension
from mcp_kit.errors import InvalidArgumentError, InvalidStateError
from mcp_kit.host.apps.page_requests import PageRequestHandler, dump_result
from mcp_kit.host.apps.session import AppSession
from mcp_kit.host.host import Host as BaseHost
from mcp_kit.host.host import format_call_for_approval
from mcp_kit.host.input_request import InputRequest, describe_elicitation
from mcp_kit.host.models.plans import get_message_text
from mcp_kit.host.models.user_model import YouAreTheModel
from mcp_kit.host.turn import PendingDecision, Prompt, ToolCall, Turn
from mcp_kit.protocol.events import JsonObject
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.controls import (
    HtmlOutput,
    create_labeled_widget,
    create_row,
    render_message,
)
from mcp_kit.widgets.elicitation import ElicitationForm
from mcp_kit.widgets.forms import Form
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.panel_registry import register_cell_panel
from mcp_kit.widgets.render_debouncer import RenderDebouncer

if TYPE_CHECKING:
    from mcp_kit.widgets.app import AppPanel


class TurnPanel(Panel):
    """The live view of a turn, with controls for its pending decision.

    Each button for a call or a prompt has an equivalent method, which blocks until the turn is
    idle again.

    Args:
        host: The host that runs the turn.
        turn: The turn to display.
        on_app_message: Receives the text of each message that an App's page proposes.
    """

    def __init__(
        self, host: BaseHost, turn: Turn, on_app_message: Callable[[str], None] = lambda text: None
    ) -> None:
        self.app_panels: list[AppPanel] = []
        self._on_app_message = on_app_message
        self._app_container = widgets.VBox()
        self.turn = turn
        self._host = host
        self._displayed_decision: PendingDecision | None = None
        self.transcript = widgets.HTML()
        self.status_output = widgets.HTML()
        self.error_banner = widgets.HTML()
        self.controls = widgets.VBox()
        self.trace_output = HtmlOutput()
        self.stop_button = self.create_button("Stop", turn.cancel)
        self.trace_accordion = widgets.Accordion(
            [self.trace_output], titles=["Every message of this question"]
        )
        self.build_widget(
            self.transcript,
            self._app_container,
            self.controls,
            self.error_banner,
            self.status_output,
            create_row(self.stop_button),
            self.trace_accordion,
        )
        self._debouncer = RenderDebouncer(self._update_widgets)
        self.trace_accordion.observe(lambda _: self._debouncer.request_render(), "selected_index")
        turn.on_change = self._debouncer.request_render
        self._debouncer.render_now()

    def approve_call(self) -> None:
        """Approve the pending tool call.

        Raises:
            InvalidStateError: No tool call is pending.
        """
        self._submit_decision(ToolCall, True)

    def refuse_call(self) -> None:
        """Refuse the pending tool call.

        Raises:
            InvalidStateError: No tool call is pending.
        """
        self._submit_decision(ToolCall, False)

    def propose_call(self, name: str, arguments: JsonObject) -> None:
        """Reply as the model with a tool call.

        Args:
            name: The function's name in the prompt.
            arguments: The call's arguments.

        Raises:
            InvalidStateError: No prompt is pending.
        """
        self._submit_decision(Prompt, _create_call_message(name, arguments))

    def submit_answer(self, text: str) -> None:
        """Reply as the model with text, which ends the turn.

        Args:
            text: The answer.

        Raises:
            InvalidStateError: No prompt is pending.
        """
        self._submit_decision(Prompt, _create_answer_message(text))

    def close(self) -> None:
        """Cancel the turn and release the host, whose servers stop once it is unreferenced."""
        self.turn.cancel()
        self.turn.on_change = lambda: None
        self._host = create_empty_host()
        for app_panel in self.app_panels:
            app_panel.close()

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The transcript, followed by the pending decision, if any.
        """
        pending_decision = self.turn.pending_decision
        html = Markup(self.turn._repr_html_())
        text = repr(self.turn)
        if isinstance(pending_decision, ToolCall):
            html += self._render_approval(pending_decision, is_snapshot=True)
            text += f"\nWaiting for your approval of {pending_decision.name}."
        elif isinstance(pending_decision, Prompt):
            html += self._render_prompt(pending_decision)
            text += "\nWaiting for your reply as the model."
        elif isinstance(pending_decision, InputRequest):
            prompt_text = self.turn.trace.create_masker().mask_text(
                describe_elicitation(pending_decision.requester, pending_decision.params.message)
            )
            html += render_message(prompt_text, "user")
            text += f"\n{prompt_text}"
        return View(html, text)

    def _submit_decision(
        self, expected_type: type[PendingDecision], decision: bool | JsonObject
    ) -> None:
        pending_decision = self.turn.pending_decision
        if not isinstance(pending_decision, expected_type):
            raise InvalidStateError(f"The turn has no pending {expected_type.__name__}.")
        self.turn.submit_decision(pending_decision, decision)
        self._host.advance_turn(self.turn)
        _resume_after_input(self._host, self.turn)

    def _render_prompt(self, prompt: Prompt) -> Markup:
        masker = self.turn.trace.create_masker()
        messages = []
        for message in prompt.messages:
            text = get_message_text(message)
            if not text:
                text = json.dumps([call["function"] for call in message.get("tool_calls", ())])
            messages.append((message["role"], masker.mask_text(text)))
        functions = [tool["function"] for tool in prompt.tools]
        return render_template("prompt.html", messages=messages, functions=functions)

    def _render_approval(self, call: ToolCall, *, is_snapshot: bool) -> Markup:
        """Render an approval request. A snapshot is saved, so it is fully masked."""
        masker = self.turn.trace.create_masker()
        if is_snapshot:
            call_text = masker.mask_text(self.turn.describe_call(call))
        else:
            call_text = format_call_for_approval(call, self.turn)
        description = masker.mask_text(call.definition.description or "")
        return render_template("approval.html", call_text=call_text, description=description)

    def _render_status(self) -> Markup:
        """Render the streamed text and the usage. A snapshot omits both, because they vary."""
        turn = self.turn
        phrases = [turn.describe_usage()] if turn.replies else []
        if not turn.is_done and turn.pending_decision is None:
            phrases.insert(0, "Running…")
        partial_text = "" if turn.is_done else turn.partial_text
        return render_template(
            "turn_status.html",
            partial_text=turn.trace.create_masker().mask_text(partial_text),
            status_text=" ".join(phrases),
        )

    def _add_app_panels(self) -> None:
        """Display the App of each new result. Its calls use the host's policy and audit log."""
        host = self._host
        for call, result in self.turn.app_results[len(self.app_panels) :]:
            if call.server not in host.connections:  # The panel is closed.
                return
            from mcp_kit.widgets.app import AppPanel  # anywidget is slow to import

            connection = host.connections[call.server]
            handler = PageRequestHandler(connection, call.server, host.approve, host.audit)
            handler.on_message = self._on_app_message
            session = AppSession(handler, call.name, call.arguments, dump_result(result))
            self.app_panels.append(AppPanel(session))
            self._app_container.children += (self.app_panels[-1].widget,)

    def _update_widgets(self) -> None:
        self._add_app_panels()
        self.transcript.value = self.turn._repr_html_()
        self.status_output.value = self._render_status()
        self.stop_button.layout.display = "none" if self.turn.is_done else None
        if self.trace_accordion.selected_index is not None:
            self.trace_output.show_view(self.turn.trace.show(1 if self.turn.is_done else -1))
        pending_decision = self.turn.pending_decision
        if isinstance(pending_decision, ToolCall) and self._host.approve:
            pending_decision = None
        if pending_decision is self._displayed_decision:
            return
        self._displayed_decision = pending_decision
        if isinstance(pending_decision, ToolCall):
            self.controls.children = self._create_approval_controls(pending_decision)
        elif isinstance(pending_decision, Prompt):
            self.controls.children = self._create_reply_controls(pending_decision)
        elif isinstance(pending_decision, InputRequest):
            self.controls.children = [self._create_input_form(pending_decision).widget]
        else:
            self.controls.children = []

    def _create_input_form(self, request: InputRequest) -> ElicitationForm:
        def submit_response(action: str, content: JsonObject | None) -> None:
            self.turn.submit_decision(request, {"action": action, "content": content})

        return ElicitationForm(request.params, request.requester, widgets.HTML(), submit_response)

    def _create_decision_button(
        self,
        label: str,
        pending_decision: PendingDecision,
        get_decision: Callable[[], bool | JsonObject],
        is_primary: bool = False,
    ) -> Any:
        def handle_click() -> None:
            self.turn.submit_decision(pending_decision, get_decision())
            self._host.resume_turn(self.turn)

        return self.create_button(label, handle_click, is_primary)

    def _create_approval_controls(self, call: ToolCall) -> list[Any]:
        call_html = widgets.HTML(self._render_approval(call, is_snapshot=False))
        approve_button = self._create_decision_button(
            "Approve", call, lambda: True, is_primary=True
        )
        refuse_button = self._create_decision_button("Refuse", call, lambda: False)
        return [call_html, create_row(approve_button, refuse_button)]

    def _create_reply_controls(self, prompt: Prompt) -> list[Any]:
        prompt_html = widgets.HTML(self._render_prompt(prompt))
        answer_input = create_labeled_widget(widgets.Text, "Or answer", "70%")

        def read_answer() -> JsonObject:
            if not answer_input.value.strip():
                raise InvalidArgumentError("The answer is empty. Type it first.")
            return _create_answer_message(answer_input.value)

        answer_button = self._create_decision_button("Answer", prompt, read_answer)
        bind_enter_key(answer_input, answer_button)
        answer_row = create_row(answer_input, answer_button)
        if not prompt.tools:
            return [prompt_html, answer_row]

        functions = [tool["function"] for tool in prompt.tools]
        schemas = {function["name"]: function["parameters"] for function in functions}
        tool_dropdown = create_labeled_widget(widgets.Dropdown, "Tool", options=list(schemas))
        form = Form(schemas[tool_dropdown.value])
        form_container = widgets.VBox([form.widget])

        def replace_form(_: object) -> None:
            nonlocal form
            form = Form(schemas[tool_dropdown.value])
            form_container.children = [form.widget]

        tool_dropdown.observe(replace_form, "value")
        call_button = self._create_decision_button(
            "Propose this call",
            prompt,
            lambda: _create_call_message(tool_dropdown.value, form.read_values()),
            is_primary=True,
        )
        return [prompt_html, tool_dropdown, form_container, create_row(call_button), answer_row]


class Host(BaseHost):
    __doc__ = BaseHost.__doc__

    panel: TurnPanel
    """In a notebook, the panel of the latest turn that needed the user's decision."""

    def _create_extensions(self) -> list[ClientExtension]:
        return [create_apps_extension()] if hasattr(get_ipython(), "kernel") else []

    def _request_user_decision(self, turn: Turn) -> bool:
        """Display a panel and return, because a kernel handles no click while a cell runs."""
        shell: Any = get_ipython()
        if not hasattr(shell, "kernel"):
            return super()._request_user_decision(turn)
        _resume_after_input(self, turn)
        self.panel = TurnPanel(self, turn)
        panel_execution_count = shell.execution_count
        register_cell_panel(self.panel, has_server=False)
        display(self.panel)

        def display_transcript() -> None:
            # The cell that displayed the panel already shows the transcript.
            if shell.execution_count != panel_execution_count:
                display(View(turn._repr_html_(), repr(turn)))

        turn.on_display = display_transcript
        return False


def bind_enter_key(text_input: Any, button: Any) -> None:
    """Click `button` when the user presses Enter in `text_input`.

    Args:
        text_input: A `Text` widget.
        button: The button.
    """

    def handle_message(widget: object, content: JsonObject, buffers: object) -> None:
        if content.get("event") == "submit":
            button.click()

    text_input.on_msg(handle_message)


def create_empty_host() -> BaseHost:
    """Create the host that replaces the host of a closed panel.

    Returns:
        A host with no servers.
    """
    return BaseHost({}, YouAreTheModel())


def _resume_after_input(host: BaseHost, turn: Turn) -> None:
    """Apply the policy in the background, because an input request can end without a click."""
    if not isinstance(turn.pending_decision, Prompt):
        host.resume_turn(turn)


def _create_answer_message(text: str) -> JsonObject:
    return {"role": "assistant", "content": text}


def _create_call_message(name: str, arguments: JsonObject) -> JsonObject:
    function = {"name": name, "arguments": json.dumps(arguments)}
    tool_call = {"id": "", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [tool_call]}
