"""`kit.explore`: forms for the tools, resources and prompts of any server."""

import contextlib
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
from ipywidgets.widgets.widget_string import HTMLStyle

from mcp_kit.debugging.explorer import Explorer, ExplorerRequest, PendingElicitation
from mcp_kit.errors import InvalidStateError, KitError, close_on_error
from mcp_kit.host.apps.page_requests import PageRequestHandler, dump_result
from mcp_kit.host.apps.session import AppSession
from mcp_kit.protocol.apps import get_page_uri
from mcp_kit.protocol.json_input import parse_json_object
from mcp_kit.text import abbreviate_prose, format_count
from mcp_kit.views.content import render_result
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.controls import (
    HtmlOutput,
    create_field,
    create_input,
    create_labeled_widget,
    create_row,
    create_style_widget,
    render_message,
)
from mcp_kit.widgets.elicitation import ElicitationForm
from mcp_kit.widgets.entries import LIST_METHOD_BY_ENTRY_KIND, CatalogEntry, iter_catalog_entries
from mcp_kit.widgets.forms import Form
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.panel_registry import register_cell_panel
from mcp_kit.widgets.render_debouncer import RenderDebouncer
from mcp_kit.wire.endpoints import Endpoint, StrPath, Target, resolve_endpoint

if TYPE_CHECKING:
    from mcp_kit.widgets.app import AppPanel

MAX_SNAPSHOT_ENTRY_COUNT = 30
MAX_DESCRIPTION_CHARACTERS = 3_000
MAX_LOG_CHARACTERS = 5_000
RENDER_DELAY_SECONDS = 0.05
EMPTY_SCHEMA: dict[str, Any] = {"properties": {}}
CLIENT_METHOD_BY_ENTRY_KIND = {
    "tool": "call_tool",
    "prompt": "get_prompt",
    "resource": "read_resource",
    "template": "read_resource",
}


class ExplorerPanel(Explorer, Panel):
    """An explorer with a form for the selected entry, the request history and the trace.

    Args:
        endpoint: The server.
        mode: "auto", "legacy" or "2026-07-28".

    Attributes:
        app_panel: The App of the displayed tool result, if the tool has a page.

    Raises:
        ServerError: The server could not be started or contacted.
    """

    def __init__(self, endpoint: Endpoint, mode: str) -> None:
        super().__init__(endpoint, mode)
        with close_on_error(super().close):
            self._entries_by_label: dict[str, CatalogEntry] = {}
            self._selected_entry: CatalogEntry | None = None
            self._displayed_elicitation: PendingElicitation | None = None
            self.app_panel: AppPanel | None = None
            self._app_request: ExplorerRequest | None = None
            self._copied_draft_text = ""
            self._history_lock = threading.RLock()
            self._rendered_states: dict[str, object] = {}
            self._debouncer = RenderDebouncer(self._render_state, RENDER_DELAY_SECONDS)
            self._create_controls()
            self._arrange_controls()
            self.entry_dropdown.observe(self._handle_entry_change, "value")
            self.raw_json_checkbox.observe(lambda change: self._update_editor(), "value")
            self.history_dropdown.observe(self._handle_history_change, "value")
            self.on_change = self._debouncer.request_render
            self._debouncer.render_now()

    @cached_property
    def form(self) -> Form:
        """The form of the selected entry. It is empty until a selection replaces it."""
        return Form(EMPTY_SCHEMA)

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The server's name and its catalog.
        """
        title = f"{self._get_server_name()}, protocol version {self.connection.protocol_version}"
        entries = list(iter_catalog_entries(self.catalog))
        lines = [f"  {entry.label}" for entry in entries[:MAX_SNAPSHOT_ENTRY_COUNT]]
        entry_fields = [(entry.kind, entry.name, entry.description) for entry in entries]
        html = render_template(
            "catalog.html",
            title=title,
            entries=entry_fields,
            max_entry_count=MAX_SNAPSHOT_ENTRY_COUNT,
        )
        return View(html, "\n".join([title, *lines]))

    def close(self) -> None:
        """Close the App, cancel every pending request and close the connection."""
        if self.app_panel:
            self.app_panel.close()
        super().close()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        self.watch_server()
        return super()._repr_mimebundle_(**options)

    def _create_controls(self) -> None:
        # Each default layout and style is a widget too, so the outputs share one of each.
        layout = widgets.Layout()
        create_output = partial(widgets.HTML, layout=layout, style=HTMLStyle())
        self.entry_dropdown = create_input(widgets.Dropdown, "Try")
        self.raw_json_checkbox = create_labeled_widget(widgets.Checkbox, "Raw JSON", indent=False)
        self.raw_json_editor = create_input(
            widgets.Textarea, "Arguments, sent without validation", rows=5
        )
        self._raw_json_field = create_field(self.raw_json_editor)
        self.history_dropdown = create_input(widgets.Dropdown, "History")
        self.title_output = create_output()
        self.elicitation_error_banner = create_output()
        self.app_container = widgets.VBox(layout=layout)
        self.progress_bar = widgets.FloatProgress(
            description="Progress", layout={"display": "none"}
        )
        self.description_output = create_output()
        self.error_banner = create_output()
        self.result_output = create_output()
        self.warning_output = create_output()
        self.code_output = create_output()
        self.log_output = create_output()
        self.trace_output = HtmlOutput()
        self.editor_container = widgets.VBox(layout=layout)
        self.elicitation_container = widgets.VBox(layout=layout)
        self.buttons = {
            "Send": self.create_button("Send", self._send_selected_entry, is_primary=True),
            "Cancel": self.create_button("Cancel request", self.cancel_requests),
            "Replay": self.create_button(
                "Replay", lambda: self.replay_request(self.history_dropdown.value)
            ),
            "Refresh": self.create_button("Refresh the lists", self.refresh_catalog),
        }
        self.error_banner.observe(self._handle_error_change, "value")

    def _arrange_controls(self) -> None:
        accordion = widgets.Accordion(
            [self.code_output, self.log_output], titles=["Copy as Python", "Server log (stderr)"]
        )
        self._history_row = create_row(create_field(self.history_dropdown), self.buttons["Replay"])
        request_controls = [
            create_field(self.entry_dropdown, self.description_output),
            self.editor_container,
            create_row(self.buttons["Send"], self.buttons["Cancel"], self.raw_json_checkbox),
            self.error_banner,
            self.elicitation_container,
            self.progress_bar,
            self.app_container,
            self.result_output,
            self._history_row.add_class("mcp-history"),
            accordion,
        ]
        columns = widgets.HBox([widgets.VBox(request_controls), widgets.VBox([self.trace_output])])
        self.build_widget(
            create_style_widget("form.css"),
            create_style_widget("explorer.css"),
            create_row(self.title_output, self.buttons["Refresh"]).add_class("mcp-title-row"),
            self.warning_output,
            columns.add_class("mcp-columns"),
        )
        self.widget.add_class("mcp-explorer")

    def _get_server_name(self) -> str:
        server_info = self.connection.server_info
        if server_info:
            return f"{server_info.name} {server_info.version}".strip()
        return self.connection.transport.endpoint.name

    def _send_selected_entry(self) -> None:
        entry = self._selected_entry
        if entry is None:
            raise InvalidStateError("The server lists no tools, resources or prompts.")
        if self.raw_json_checkbox.value:
            values = parse_json_object(self.raw_json_editor.value, "arguments")
        else:
            values = self.form.read_values()
        if entry.kind == "tool":
            self.start_request("call_tool", entry.name, values)
        elif entry.kind == "prompt":
            self.start_request("get_prompt", entry.name, values)
        else:
            self.start_request("read_resource", entry.build_uri(values))

    def _handle_entry_change(self, change: object = None) -> None:
        entry = self._entries_by_label.get(self.entry_dropdown.value)
        if entry == self._selected_entry:  # A catalog refresh must not clear a partly filled form.
            return
        previous_entry, self._selected_entry = self._selected_entry, entry
        if not (entry and previous_entry and entry.label == previous_entry.label):
            self._clear_result()
        self.form = Form(entry.schema if entry else EMPTY_SCHEMA)
        description = entry.description[:MAX_DESCRIPTION_CHARACTERS] if entry else ""
        self.description_output.value = render_template("help.html", text=description)
        self.error_banner.value = ""
        self._copied_draft_text = ""
        self._update_editor()

    def _handle_history_change(self, change: Any) -> None:
        """Select the request's catalog entry, so that the form matches the displayed result."""
        if change.new is not None:
            request = self.history[change.new]
            for entry in self._entries_by_label.values():
                method = CLIENT_METHOD_BY_ENTRY_KIND[entry.kind]
                if (method, entry.name) == (request.method, request.name):
                    self.entry_dropdown.value = entry.label
            self.error_banner.value = ""
            with self._suspend_history_observer():
                self.history_dropdown.value = change.new
        self._debouncer.request_render()

    def _handle_error_change(self, change: Any) -> None:
        if change.new:
            self._clear_result()

    def _clear_result(self) -> None:
        with self._suspend_history_observer():
            self.history_dropdown.value = None
        self._debouncer.request_render()

    @contextlib.contextmanager
    def _suspend_history_observer(self) -> Iterator[None]:
        with self._history_lock:
            self.history_dropdown.unobserve(self._handle_history_change, "value")
            try:
                yield
            finally:
                self.history_dropdown.observe(self._handle_history_change, "value")

    def _update_editor(self) -> None:
        """Copy the form's values to the JSON editor, and display the selected one of the two."""
        draft_text = json.dumps(self.form.read_draft(), indent=2, ensure_ascii=False)
        if draft_text != self._copied_draft_text:  # Otherwise, keep the user's edits to the JSON.
            self._copied_draft_text = draft_text
            self.raw_json_editor.value = draft_text
        editor = self._raw_json_field if self.raw_json_checkbox.value else self.form.widget
        self.editor_container.children = [editor]

    def _detect_change(self, section: str, state: object) -> bool:
        """Store `state`, and return whether it differs from the previous state of `section`."""
        previous_state = self._rendered_states.get(section)
        self._rendered_states[section] = state
        return previous_state != state

    def _render_state(self) -> None:
        if self._detect_change("catalog", self.catalog):
            self._render_entry_options()
        if self._detect_change("history", len(self.history)) and self.history:
            self._render_history_options()
        self._history_row.layout.display = None if self.history else "none"
        # An elicitation has its own Cancel button.
        is_pending = not all(request.is_done for request in self.history)
        can_cancel = is_pending and not self.pending_elicitations
        self.buttons["Cancel"].layout.display = None if can_cancel else "none"
        self._render_elicitation(next(iter(self.pending_elicitations), None))

        trace = self.connection.trace
        mask_text = trace.create_masker().mask_text
        warning_text = "\n".join([*self.catalog.error_messages, *self.warnings])
        self.warning_output.value = render_message(mask_text(warning_text), "warning")
        request_index = self.history_dropdown.value
        self.buttons["Replay"].disabled = request_index is None
        self._render_app(None if request_index is None else self.history[request_index])
        if request_index is None:
            self.result_output.value = ""
            self.progress_bar.layout.display = "none"
            self.code_output.value = render_template("help.html", text="Send a request first.")
        else:
            self._render_request(self.history[request_index], mask_text)
            code = self.as_python(request_index)
            self.code_output.value = render_template("copy.html", source=code)
        stderr = trace.stderr
        if self._detect_change("trace", (trace, len(trace.events), len(stderr))):
            log_text = mask_text(stderr)[-MAX_LOG_CHARACTERS:] or "The log is empty."
            self.log_output.value = render_template("help.html", text=log_text)
            self.trace_output.show_view(self._render_trace())

    def _render_entry_options(self) -> None:
        entries = iter_catalog_entries(self.catalog)
        self._entries_by_label = {entry.label: entry for entry in entries}
        for control in (self.entry_dropdown, self.buttons["Send"]):
            control.disabled = not self._entries_by_label
        kind_counts = Counter(entry.kind for entry in self._entries_by_label.values())
        details = [f"protocol version {self.connection.protocol_version}"]
        details += [format_count(count, kind) for kind, count in kind_counts.items()]
        if not kind_counts:
            details.append("This server lists no tools, resources or prompts.")
        self.title_output.value = render_template(
            "explorer_title.html", server_name=self._get_server_name(), details=details
        )
        selected_label = self.entry_dropdown.value
        if selected_label not in self._entries_by_label:
            selected_label = next(iter(self._entries_by_label), None)
        # Assigning `options` selects the first option, which must not replace the form.
        self.entry_dropdown.unobserve(self._handle_entry_change, "value")
        self.entry_dropdown.options = list(self._entries_by_label)
        self.entry_dropdown.value = selected_label
        self.entry_dropdown.observe(self._handle_entry_change, "value")
        self._handle_entry_change()

    def _render_history_options(self) -> None:
        options = []
        for index, request in enumerate(self.history):
            options.append((abbreviate_prose(f"{index + 1}. {request.name}"), index))
        with self._suspend_history_observer():
            self.history_dropdown.options = options
            self.history_dropdown.value = None if self.error_banner.value else len(options) - 1

    def _render_app(self, request: ExplorerRequest | None) -> None:
        """Display the App of a finished tool call, replacing the previous App."""
        tool_names = [tool.name for tool in self.catalog.tools if get_page_uri(tool.meta)]
        if not (request and request.method == "call_tool" and request.name in tool_names):
            request = None
        if self._is_closed or (request and request.result is None):
            request = None
        if request is self._app_request:
            return
        self._app_request = request
        if self.app_panel:
            self.app_panel.close()
        self.app_panel = None
        if request:
            from mcp_kit.widgets.app import AppPanel  # anywidget is slow to import

            handler = PageRequestHandler(self.connection, self._get_server_name())
            result = dump_result(request.result)
            session = AppSession(handler, request.name, request.arguments or {}, result)
            self.app_panel = AppPanel(session, has_stepper=False)
        self.app_container.children = [self.app_panel.widget] if self.app_panel else []

    def _render_trace(self) -> View:
        """Select the latest message or, before any request, the first nonempty list result."""
        trace = self.connection.trace
        first_entry = next(iter(self._entries_by_label.values()), None)
        if first_entry and not self.history:
            with contextlib.suppress(KitError):  # A restarted server has no list result yet.
                return trace.show(reply_to=LIST_METHOD_BY_ENTRY_KIND[first_entry.kind])
        return trace.show(-1)

    def _render_request(self, request: ExplorerRequest, mask_text: Callable[[str], str]) -> None:
        progress, total, progress_message = request.progress or (0, None, None)
        self.progress_bar.layout.display = None if total and not request.is_done else "none"
        self.progress_bar.value = 100 * progress / total if total else 0
        if request.result is not None:
            result = request.result.model_dump(mode="json", by_alias=True, exclude_none=True)
            self.result_output.value = render_result(result, mask_text, request.name).html
        elif request.error_message:
            self.result_output.value = render_message(mask_text(request.error_message), "error")
        else:
            status = "Waiting for the server."
            if self.pending_elicitations:
                status = "Waiting for your response."
            if request.progress:
                status += f" {progress:g}"
            if total:
                status += f" of {total:g}"
            self.result_output.value = render_message(
                mask_text(f"{status} {progress_message or ''}")
            )

    def _render_elicitation(self, elicitation: PendingElicitation | None) -> None:
        if elicitation is self._displayed_elicitation:
            return
        self._displayed_elicitation = elicitation
        if elicitation is None:
            self.elicitation_container.children = []
            return

        def submit_response(action: str, content: dict[str, Any] | None) -> None:
            if next(iter(self.pending_elicitations), None) is elicitation:
                self.respond_to_elicitation(action, content)

        elicitation_form = ElicitationForm(
            elicitation.params, "The server", self.elicitation_error_banner, submit_response
        )
        self.elicitation_form = elicitation_form.form
        self.elicitation_container.children = [elicitation_form.widget]


def explore(
    target: Target,
    *,
    mode: str = "auto",
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
) -> ExplorerPanel:
    """Open forms for a server's tools, resources and prompts, with the trace beside them.

    Args:
        target: Any target that `kit.connect` accepts.
        mode: "auto", "legacy" or "2026-07-28".
        env: Environment variables for a launched server.
        cwd: The working directory of a launched server.
        headers: HTTP headers to send to a URL.

    Returns:
        The panel. Running the same cell again closes it.

    Raises:
        ServerError: The server could not be started or contacted.
        KitError: `target` is invalid, or an option does not apply to it.
    """
    panel = ExplorerPanel(resolve_endpoint(target, env, cwd, headers), mode)
    register_cell_panel(panel)
    return panel
