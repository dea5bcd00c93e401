"""`kit.render_app`: a tool's `ui://` page, with approval of its calls and a stepper."""

import contextlib
import json
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from typing import Any

import ipywidgets as widgets
from markupsafe import Markup

from mcp_kit.client.apps import create_apps_extension, load_app
from mcp_kit.client.connection import connect
from mcp_kit.errors import InvalidArgumentError, close_on_error
from mcp_kit.host.apps.page_requests import PageRequestHandler, PendingApproval, dump_result
from mcp_kit.host.apps.session import AppSession, PageState
from mcp_kit.host.turn import ToolCall
from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.masking import Masker
from mcp_kit.tracing.trace import Trace
from mcp_kit.views.content import render_result
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.app_frame import AppFrame
from mcp_kit.widgets.controls import HtmlOutput, create_row, render_message
from mcp_kit.widgets.panel import Panel
from mcp_kit.widgets.panel_registry import register_cell_panel
from mcp_kit.widgets.render_debouncer import RenderDebouncer
from mcp_kit.wire.endpoints import StrPath, Target
from mcp_kit.wire.event_loop import wait_for_future

STEPPER_DELAY_SECONDS = 0.3


class AppPanel(Panel):
    """An App's frame, with the approval of its tool calls, its notices and its trace.

    Args:
        session: The page's session.
        has_stepper: Whether to include the connection's trace.
        owns_connection: Whether `close` also closes the connection.
    """

    def __init__(
        self, session: AppSession, *, has_stepper: bool = True, owns_connection: bool = False
    ) -> None:
        self.session = session
        self._owns_connection = owns_connection
        self._displayed_approval: PendingApproval | None = None
        self._displayed_notices: list[Any] = []
        self._displayed_event_count = 0
        self.header = widgets.HTML()
        self.frame = AppFrame(session)
        self.approval_output = widgets.HTML()
        self.approval_buttons = create_row()
        self.approval_container = widgets.VBox([self.approval_output, self.approval_buttons])
        self.approval_container.add_class("mcp-question")
        self.error_banner = widgets.HTML()
        self.notice_output = widgets.HTML()
        self.reload_button = self.create_button("Reload the page", session.restart_page)
        self.trace_output = HtmlOutput()
        self.trace_accordion = widgets.Accordion(
            [self.trace_output], titles=["Every message of this App"]
        )
        self.trace_accordion.layout.display = None if has_stepper else "none"
        self.build_widget(
            self.header,
            self.frame,
            self.approval_container,
            self.error_banner,
            self.notice_output,
            self.reload_button,
            self.trace_accordion,
        )
        self.reload_button.layout.align_self = "flex-start"
        self._debouncer = RenderDebouncer(self._render_state)
        self._stepper_debouncer = RenderDebouncer(self._render_stepper, STEPPER_DELAY_SECONDS)
        self.trace_accordion.observe(
            lambda _: self._stepper_debouncer.render_now(), "selected_index"
        )
        session.on_change = self._debouncer.request_render
        self._debouncer.render_now()

    @property
    def trace(self) -> Trace:
        """The messages of the server, the host and the page."""
        return self.session.handler.connection.trace

    @property
    def security_policy(self) -> str:
        """The content security policy of the page, or "" if the page is not loaded."""
        return self.session.app.page.build_security_policy() if self.session.app else ""

    def simulate_request(self, method: str, params: JsonObject | None = None) -> JsonObject:
        """Send a request to the host on behalf of the page, and wait for the response.

        The request passes the same checks as one from the page, so it needs no browser.

        Args:
            method: The method, such as "tools/call".
            params: The parameters.

        Returns:
            The JSON-RPC response, which has either a `result` or an `error`.

        Raises:
            InvalidArgumentError: `method` is "tools/call", and there is no `approve` policy.
            InvalidStateError: The page has failed or is closed.
        """
        if method == "tools/call" and not self.session.handler.approve:
            raise InvalidArgumentError(
                "A simulated tools/call cannot wait for a click. "
                "Pass a policy to render_app, such as approve=lambda call: True."
            )
        return wait_for_future(self.session.simulate_request(method, params or {}))

    def close(self) -> None:
        """Remove the page, and close the connection if the panel opened it."""
        self.session.close()
        if self._owns_connection:
            self.session.handler.connection.close()

    def render_snapshot(self) -> View:
        """Render the panel for a saved notebook.

        Returns:
            The tool's name and its text result. A saved notebook never runs the page.
        """
        mask_text = self.trace.create_masker().mask_text
        text = render_result({"content": self.session.result.get("content")}, mask_text).text
        html = render_template("app_snapshot.html", header_html=self._render_header(), text=text)
        return View(html, f"The App of {self.session.tool_name}. Its text result:\n{text}")

    def _render_header(self) -> Markup:
        app = self.session.app
        domain_lists = app.page.domains.values() if app else []
        return render_template(
            "app_header.html",
            tool_name=self.session.tool_name,
            server_name=self.session.handler.server_name,
            uri=app.page.uri if app else "",
            domains=list(dict.fromkeys(domain for domains in domain_lists for domain in domains)),
        )

    def _render_state(self) -> None:
        session = self.session
        approvals = list(session.handler.pending_approvals)
        self.header.value = self._render_header()
        self.frame.has_border = not session.app or session.app.page.prefers_border
        if not approvals:  # A page must not be able to move the Approve button under the pointer.
            self.frame.height = session.height_pixels
        self.frame.is_active = session.is_active
        self._render_approval(approvals)
        self.frame.is_awaiting_approval = bool(approvals)
        self._render_notices()
        if session.state is PageState.CLOSED:
            self.error_banner.value = render_message("This App is closed.")
        else:
            failure = session.failure and self.trace.create_masker().mask_text(session.failure)
            self.error_banner.value = render_message(failure, "error")
        can_reload = session.state is PageState.FAILED and session.app
        self.reload_button.layout.display = None if can_reload else "none"
        self._stepper_debouncer.request_render()

    def _render_approval(self, approvals: list[PendingApproval]) -> None:
        approval = next(iter(approvals), None)
        self.approval_container.layout.display = None if approval else "none"
        if approval:
            # Masking by key name would let a page hide any value under a key such as "password".
            masker = Masker(self.trace.secrets)
            self.approval_output.value = render_template(
                "app_approval.html",
                call_text=masker.mask_known_secrets(str(approval.call)),
                description=masker.mask_text(approval.call.definition.description or ""),
                queued_count=len(approvals) - 1,
            )
        if approval is self._displayed_approval:
            return
        self._displayed_approval = approval
        # Each call has its own buttons, so that a late click cannot decide the next call.
        buttons = []
        if approval:
            submit_decision = partial(_submit_decision, approval)
            buttons.append(self.create_button("Approve", partial(submit_decision, True), True))
            buttons.append(self.create_button("Refuse", partial(submit_decision, False)))
        self.approval_buttons.children = buttons

    def _render_notices(self) -> None:
        notices = list(self.session.handler.notices)
        if notices == self._displayed_notices:
            return
        self._displayed_notices = notices
        mask_text = Masker(self.trace.secrets).mask_text
        masked_notices = [(kind, mask_text(text)) for kind, text in notices]
        html = render_template("app_notices.html", notices=masked_notices) if notices else ""
        self.notice_output.value = html

    def _render_stepper(self) -> None:
        event_count = len(self.trace.events)
        is_open = self.trace_accordion.selected_index is not None
        if is_open and event_count != self._displayed_event_count:
            self._displayed_event_count = event_count
            self.trace_output.show_view(self.trace.show(-1))


def render_app(
    target: Target,
    tool_name: str,
    arguments: JsonObject | None = None,
    *,
    approve: Callable[[ToolCall], bool] | None = None,
    mode: str = "auto",
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
) -> AppPanel:
    """Call a tool, and display its result in the tool's `ui://` page.

    Args:
        target: Any target that `kit.connect` accepts.
        tool_name: A tool that has `_meta.ui.resourceUri`.
        arguments: The tool's arguments.
        approve: A policy for the page's own tool calls, which takes a call and returns True or
            False. By default the user approves each call.
        mode: "auto", "legacy" or "2026-07-28".
        env: Environment variables for a launched server.
        cwd: The working directory of a launched server.
        headers: HTTP headers to send to a URL.

    Returns:
        The panel. Running the same cell again closes it.

    Raises:
        NotFoundError: The server does not list the tool.
        InvalidArgumentError: The tool has no page, or `arguments` or `approve` has an invalid type.
        ServerError: The server could not be started or contacted, or its page is invalid.
        LimitExceededError: The page is too large.
        MCPError: The server returned a protocol error for the call.
    """
    if not isinstance(arguments, dict | None):
        raise InvalidArgumentError(f"arguments must be a dict, not {type(arguments).__name__}.")
    if approve is not None and not callable(approve):
        raise InvalidArgumentError(
            "approve must be a function that takes a call and returns True or False, "
            f"not {type(approve).__name__}."
        )
    try:
        arguments = json.loads(json.dumps(arguments or {}, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidArgumentError(f"arguments must contain only JSON values: {error}.") from None
    extensions = [create_apps_extension()]
    connection = connect(
        target, mode=mode, env=env, cwd=cwd, headers=headers, extensions=extensions
    )
    with close_on_error(connection.close):
        app = connection.run(partial(load_app, tool_name=tool_name))
        result = dump_result(connection.call_tool(tool_name, arguments))
        handler = PageRequestHandler(connection, connection.transport.endpoint.name, approve)
        session = AppSession(handler, tool_name, arguments or {}, result, app)
        with close_on_error(session.close):
            panel = AppPanel(session, owns_connection=True)
    register_cell_panel(panel)
    return panel


def _submit_decision(approval: PendingApproval, is_approved: bool) -> None:
    with contextlib.suppress(futures.InvalidStateError):  # An earlier click has decided it.
        approval.decision.set_result(is_approved)
