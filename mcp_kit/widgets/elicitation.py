"""The form with which the user responds to a server's elicitation request."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as widgets
from mcp_types import ElicitRequestParams

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.host.input_request import describe_elicitation
from mcp_kit.protocol.events import JsonObject
from mcp_kit.protocol.schemas import find_constraint_violation
from mcp_kit.widgets.controls import create_button, create_row, render_message
from mcp_kit.widgets.forms import Form


class ElicitationForm:
    """A server's message, the fields that it requests, and Accept, Decline and Cancel buttons.

    Args:
        params: The request.
        requester: The subject of the prompt, such as "The server".
        error_banner: The `HTML` widget that reports invalid input.
        on_response: Receives the action, and the content if the user accepted a form.

    Attributes:
        form: The fields.
        widget: The root widget.
    """

    def __init__(
        self,
        params: ElicitRequestParams,
        requester: str,
        error_banner: Any,
        on_response: Callable[[str, JsonObject | None], None],
    ) -> None:
        self._url = getattr(params, "url", "")
        self._schema = getattr(params, "requested_schema", {"properties": {}})
        self._error_banner = error_banner
        self._on_response = on_response
        self.form = Form(self._schema)
        error_banner.value = ""
        buttons = [
            create_button(
                action.capitalize(), partial(self._submit_response, action), action == "accept"
            )
            for action in ("accept", "decline", "cancel")
        ]
        prompt_text = describe_elicitation(requester, params.message, self._url)
        prompt_output = widgets.HTML(render_message(prompt_text, "user"))
        self.widget = widgets.VBox(
            [prompt_output, self.form.widget, error_banner, create_row(*buttons)]
        ).add_class("mcp-question")

    def _submit_response(self, action: str) -> None:
        try:
            content = self.form.read_values() if action == "accept" and not self._url else None
            error_message = find_constraint_violation(content or {}, self._schema)
        except InvalidArgumentError as error:
            error_message = str(error)
        self._error_banner.value = render_message(error_message, "error")
        if not error_message:
            self._on_response(action, content)
