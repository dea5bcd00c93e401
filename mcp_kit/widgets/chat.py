"""`kit.chat`: a conversation with a host."""

import ipywidgets as widgets

from mcp_kit.errors import InvalidArgumentError, InvalidStateError
from mcp_kit.host.host import Host
from mcp_kit.views.html import View
from mcp_kit.widgets.controls import (
    create_labeled_widget,
    create_row,
    create_script_widget,
    render_message,
)
from mcp_kit.widgets.host import TurnPanel, bind_enter_key, create_empty_host
from mcp_kit.widgets.model_picker import ModelPicker
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.panel_registry import register_cell_panel


class ChatPanel(Panel):
    """A model picker, a scrolling list of turns, and a text input for questions.

    Args:
        host: The host that answers the questions.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._applied_model = host.model
        self._is_closed = False
        self.turn_panels: list[TurnPanel] = []
        self.error_banner = widgets.HTML()
        self.picker = ModelPicker(host.model, self._update_controls)
        self.summary = widgets.HTML()
        self.question_input = create_labeled_widget(
            widgets.Text, "You", placeholder="Multiply 7 by 8, then add 15"
        ).add_class("mcp-chat-input")
        self.ask_button = self.create_button("Ask", self._submit_input, is_primary=True)
        self.clear_button = self.create_button("New conversation", self.clear_conversation)
        bind_enter_key(self.question_input, self.ask_button)
        self._turn_container = widgets.VBox().add_class("mcp-chat-turns")
        script_widget = create_script_widget("chat_script.html")
        history_content = widgets.VBox([self._turn_container, script_widget])
        self.build_widget(
            create_row(self.picker.dropdown, self.clear_button),
            self.summary,
            self.picker.setup_container,
            self.picker.message_output,
            widgets.VBox([history_content]).add_class("mcp-chat-history"),
            self.error_banner,
            create_row(self.question_input, self.ask_button),
        )
        self._update_controls()

    def send_question(self, text: str) -> TurnPanel:
        """Start a turn without waiting for it.

        If the picker has a different model, this makes it the host's model and starts a new
        conversation, because a provider may reject another provider's messages.

        Args:
            text: The question.

        Returns:
            The turn's panel.

        Raises:
            InvalidStateError: The selected model is not set up.
        """
        model = self.picker.selected_model
        if model is None:
            raise InvalidStateError(
                "The selected model is not ready. Set it up, or select another."
            )
        new_widgets = []
        if model is not self._applied_model:
            self._host.clear_history()
            self._host.model = self._applied_model = model
            if self.turn_panels:
                notice = "New conversation: this model does not receive the turns above."
                new_widgets.append(widgets.HTML(render_message(notice)))
        turn = self._host.start_turn(text)
        panel = TurnPanel(self._host, turn, self._propose_question)
        self.turn_panels.append(panel)
        self._turn_container.children += (*new_widgets, panel.widget)
        self._host.resume_turn(turn)
        return panel

    def clear_conversation(self) -> None:
        """Cancel the running turn, and remove every turn from the chat and the host's history."""
        self._host.clear_history()
        self._close_turn_panels()
        self.turn_panels = []
        self._turn_container.children = []

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The names of the servers and the model.
        """
        text = self._describe_chat(self._host.model.label)
        return View(render_message(text, "model"), text)

    def close(self) -> None:
        """Close each turn's panel, release the host, and disable the controls."""
        self._close_turn_panels()
        self._host = create_empty_host()
        self._is_closed = True
        self.picker.setup_container.children = []
        for control in (
            self.question_input,
            self.ask_button,
            self.clear_button,
            self.picker.dropdown,
        ):
            control.disabled = True

    def _close_turn_panels(self) -> None:
        for panel in self.turn_panels:
            panel.close()

    def _describe_chat(self, model_label: str) -> str:
        server_names = ", ".join(self._host.connections) or "no server"
        return f"A chat with the tools of {server_names}. Model: {model_label}."

    def _update_controls(self) -> None:
        if self._is_closed:
            return
        model = self.picker.selected_model
        self.error_banner.value = ""
        self.summary.value = render_message(
            self._describe_chat(model.label) if model else "", "model"
        )

    def _propose_question(self, text: str) -> None:
        """Put an App's message in the empty input. Only the user can send it to the model."""
        if not self.question_input.value:
            self.question_input.value = " ".join(text.split())

    def _submit_input(self) -> None:
        text = self.question_input.value.strip()
        if text:
            self.send_question(text)
            self.question_input.value = ""


def chat(host: Host) -> ChatPanel:
    """Create a chat widget.

    Args:
        host: The host that answers the questions.

    Returns:
        The widget. Running its cell again closes it.

    Raises:
        InvalidArgumentError: `host` is not a `kit.Host`.
    """
    candidate: object = host
    if not isinstance(candidate, Host):
        raise InvalidArgumentError(
            f"host must be a kit.Host, not {type(host).__name__}. "
            'For example: kit.chat(kit.Host({"calculator": server})).'
        )
    panel = ChatPanel(host)
    register_cell_panel(panel, has_server=False)
    return panel
