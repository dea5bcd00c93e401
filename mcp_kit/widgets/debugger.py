"""`kit.debug`: the ipywidgets front end of the debugger."""

import json
from collections.abc import Mapping
from typing import Any

import ipywidgets as widgets

from mcp_kit.debugging.debugger import Debugger
from mcp_kit.errors import InvalidArgumentError, close_on_error
from mcp_kit.protocol.conversation import Conversation
from mcp_kit.protocol.events import Event, Message, coerce_to_dict
from mcp_kit.protocol.json_input import build_example_value, describe_json_error, parse_json_object
from mcp_kit.protocol.masking import Masker
from mcp_kit.protocol.methods import METHODS
from mcp_kit.tracing.trace import Trace
from mcp_kit.views.html import View
from mcp_kit.widgets.controls import (
    PROTOCOL_MODE_OPTIONS,
    HtmlOutput,
    create_labeled_widget,
    create_row,
    render_message,
)
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.panel_registry import register_cell_panel
from mcp_kit.widgets.render_debouncer import RenderDebouncer
from mcp_kit.wire.endpoints import Endpoint, StrPath, Target, resolve_endpoint

NO_BREAKPOINT_LABEL = "the end"
MAX_EDITOR_ROW_COUNT = 13
MIN_ARGUMENTS_ROW_COUNT = 2
MAX_ARGUMENTS_ROW_COUNT = 5


class DebugPanel(Debugger, Panel):
    """A debugger with a message editor, and a button for each of its operations.

    Args:
        endpoint: The server.
        mode: "auto", "legacy" or "2026-07-28".
        **client_options: Keyword arguments for `Client`.
    """

    def __init__(self, endpoint: Endpoint, mode: str, **client_options: Any) -> None:
        super().__init__(endpoint, mode, **client_options)
        with close_on_error(super().close):
            self._displayed_message: Message | None = None
            self._example_arguments_text = ""
            self._masker = Masker()
            self._debouncer = RenderDebouncer(self._render_state)
            self._create_controls()
            self._arrange_controls()
            self.era_dropdown.observe(self._handle_era_change, "value")
            self.breakpoint_dropdown.observe(self._handle_breakpoint_change, "value")
            self.editor.observe(lambda change: self._validate_editor_text(), "value")
            self.tool_input.observe(self._handle_tool_change, "value")
            self.arguments_input.observe(self._handle_arguments_change, "value")
            self.on_change = self._debouncer.request_render
            self._debouncer.render_now()

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The status, followed by the trace.
        """
        trace_view = self._render_trace(has_editor=False)
        html = render_message(self.status, "client") + trace_view.html
        return View(html, f"{self.status}\n{trace_view.text}")

    def _create_controls(self) -> None:
        era_options = list(PROTOCOL_MODE_OPTIONS)
        if self.mode not in dict(PROTOCOL_MODE_OPTIONS).values():
            era_options.append((f"{self.mode}, no probe", self.mode))
        methods = [method for method in METHODS if not method.startswith("tasks/")]
        self.era_dropdown = create_labeled_widget(
            widgets.Dropdown, "Era", options=era_options, value=self.mode
        )
        self.breakpoint_dropdown = create_labeled_widget(
            widgets.Dropdown, "to", "135px", options=[NO_BREAKPOINT_LABEL, *methods]
        )
        self.editor = create_labeled_widget(
            widgets.Textarea, "The held message (editable)", "99%", rows=12
        )
        self.tool_input = create_labeled_widget(widgets.Combobox, "Tool", "150px")
        self.arguments_input = create_labeled_widget(
            widgets.Textarea, "Arguments", value="{}", rows=MIN_ARGUMENTS_ROW_COUNT
        ).add_class("mcp-arguments")
        self.status_output = widgets.HTML()
        self.error_banner = widgets.HTML()
        self.trace_output = HtmlOutput()
        self.buttons = {
            "Send": self.create_button("Send", self._send_editor_text, is_primary=True),
            "Drop": self.create_button("Drop", lambda: self.drop(wait=False)),
            "Run": self.create_button("Run", self._run_with_editor_text),
            "Restart": self.create_button("Restart", lambda: self.restart(wait=False)),
            "List tools": self.create_button("List tools", lambda: self.list_tools(wait=False)),
            "Call": self.create_button("Call", self._call_selected_tool),
        }

    def _arrange_controls(self) -> None:
        buttons = self.buttons
        self.build_widget(
            create_row(
                create_row(
                    buttons["Send"], buttons["Drop"], buttons["Run"], self.breakpoint_dropdown
                ),
                create_row(buttons["Restart"], self.era_dropdown),
            ),
            create_row(
                buttons["List tools"], self.tool_input, self.arguments_input, buttons["Call"]
            ),
            self.status_output,
            self.editor,
            self.error_banner,
            self.trace_output,
        )
        self.widget.add_class("mcp-debugger")

    def _render_trace(self, has_editor: bool) -> View:
        """Render the trace, with the held message as its last event."""
        events = list(self.trace.events)
        held_message = self.held
        if held_message is None:
            outcome_index = _find_outcome_index(events, self._transport.operation_start_index)
            return Trace(events, self.trace.secrets).show(outcome_index + 1)
        mark = {"severity": "warning", "text": "Held: not delivered yet."}
        if has_editor:
            mark["location"] = "editor"  # The stepper then omits the message's JSON.
        trace = Trace([*events, held_message], self.trace.secrets)
        return trace.show(-1, marks={len(events): [mark]})

    def _render_state(self) -> None:
        held_message = self.held
        if self.mode in dict(self.era_dropdown.options).values():
            self.era_dropdown.value = self.mode
        if held_message is not self._displayed_message:
            self._load_editor(held_message)
        self.editor.layout.display = None if held_message else "none"
        if held_message:
            self.widget.add_class("mcp-holding")
        else:
            self.widget.remove_class("mcp-holding")
        for label in ("Send", "Drop"):
            self.buttons[label].disabled = not held_message
        for label in ("Call", "List tools"):
            self.buttons[label].disabled = not self.is_connected
        self.status_output.value = render_message(
            self.status, "warning" if held_message else "client"
        )
        self.tool_input.options = [tool.name for tool in self.tools]
        self.trace_output.show_view(self._render_trace(has_editor=True))

    def _load_editor(self, message: Message | None) -> None:
        self._displayed_message = message
        self._masker = self.trace.create_masker()
        text = json.dumps(message.payload, indent=2, ensure_ascii=False) if message else ""
        self.editor.value = self._masker.mask_text(text)
        self.editor.rows = min(MAX_EDITOR_ROW_COUNT, text.count("\n") + 2)

    def _validate_editor_text(self) -> None:
        error_message = describe_json_error(self.editor.value) if self._displayed_message else ""
        if error_message:
            error_message += " You can still send it, to see what happens."
        self.error_banner.value = render_message(error_message, "error")
        self.buttons["Send"].description = "Send anyway" if error_message else "Send"

    def _get_editor_text(self) -> str | None:
        """Return the unmasked text, or None if its message was released, as on a double click."""
        held_message = self.held
        if held_message is None or held_message is not self._displayed_message:
            return None
        return self._masker.restore_secrets(self.editor.value)

    def _send_editor_text(self) -> None:
        text = self._get_editor_text()
        if text is not None:
            self.send(text, wait=False)

    def _run_with_editor_text(self) -> None:
        self.run(replacement_text=self._get_editor_text(), wait=False)

    def _call_selected_tool(self) -> None:
        if not self.tool_input.value:
            raise InvalidArgumentError(
                "The Tool field is empty. Type a tool's name, or list the tools and select one."
            )
        arguments = parse_json_object(self.arguments_input.value, "arguments")
        self.call_tool(self.tool_input.value, arguments, wait=False)

    def _handle_era_change(self, change: Any) -> None:
        if change.new != self.mode:
            self.restart(change.new, wait=False)

    def _handle_breakpoint_change(self, change: Any) -> None:
        self.breakpoints = {change.new} - {NO_BREAKPOINT_LABEL}

    def _handle_arguments_change(self, change: Any) -> None:
        row_count = max(MIN_ARGUMENTS_ROW_COUNT, change.new.count("\n") + 1)
        self.arguments_input.rows = min(MAX_ARGUMENTS_ROW_COUNT, row_count)

    def _handle_tool_change(self, change: Any) -> None:
        """Insert example arguments for the tool, unless the user has typed arguments."""
        if self.arguments_input.value.strip() not in ("", "{}", self._example_arguments_text):
            return
        for tool in self.tools:
            if tool.name == change.new:
                example_arguments = coerce_to_dict(build_example_value(tool.input_schema))
                self._example_arguments_text = json.dumps(example_arguments)
                self.arguments_input.value = self._example_arguments_text


def _find_outcome_index(events: list[Event], start_index: int) -> int:
    """Return the index of the event that shows the outcome of the operation at `start_index`.

    This is the latest edited message or `tools/call`, or its response. It is often not the last
    event, because the SDK sends `tools/list` after a call, to validate the result.
    """
    conversation = Conversation(events)
    for index in reversed(range(start_index, len(events))):
        event = events[index]
        is_tool_call = isinstance(event, Message) and event.method == "tools/call"
        if event.original is not None or is_tool_call:
            return max(index, conversation.paired_index.get(index, len(events) - 1))
    return len(events) - 1


def debug(
    target: Target,
    *,
    mode: str = "auto",
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
    **client_options: Any,
) -> DebugPanel:
    """Connect a client to a server, and hold each message until you send, edit or drop it.

    Args:
        target: Any target that `kit.connect` accepts.
        mode: "auto", "legacy" or "2026-07-28".
        env: Environment variables for a launched server.
        cwd: The working directory of a launched server.
        headers: HTTP headers to send to a URL.
        **client_options: Keyword arguments for the SDK's `Client`.

    Returns:
        The panel. Running the same cell again closes it.

    Raises:
        KitError: `target` is invalid, or an option does not apply to it.
    """
    panel = DebugPanel(resolve_endpoint(target, env, cwd, headers), mode, **client_options)
    register_cell_panel(panel)
    return panel
