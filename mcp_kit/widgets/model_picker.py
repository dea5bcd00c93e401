"""The controls that select the chat's model."""

from collections.abc import Callable
from concurrent.futures import Future
from enum import StrEnum

import ipywidgets as widgets

from mcp_kit.errors import KitError
from mcp_kit.host.futures import run_in_daemon_thread
from mcp_kit.host.models.local.installation import is_model_installed
from mcp_kit.host.models.local.local_model import LocalModel
from mcp_kit.host.models.model import Model
from mcp_kit.host.models.openai_model import OpenAIModel
from mcp_kit.host.models.scripted_model import ScriptedModel
from mcp_kit.host.models.user_model import YouAreTheModel
from mcp_kit.widgets.controls import (
    create_button,
    create_labeled_widget,
    create_row,
    render_message,
)
from mcp_kit.widgets.local_model import DownloadPanel

ENDPOINT_NOTE = (
    "The endpoint receives your questions, the tool definitions and every result. A blank field "
    "uses the default of `kit.OpenAIModel()`. If the endpoint needs a key, first run "
    "`kit.OpenAIModel(name, base_url)` in a cell, and enter the key at its prompt."
)


class ModelKind(StrEnum):
    """An option of the picker. The value is its label."""

    CUSTOM = "Custom model"
    SCRIPT = "Script (not a language model)"
    USER = "You"
    ENDPOINT = "Endpoint (OpenAI-compatible)"
    LOCAL = "Local model"


_KINDS_BY_CLASS = {
    ScriptedModel: ModelKind.SCRIPT,
    YouAreTheModel: ModelKind.USER,
    OpenAIModel: ModelKind.ENDPOINT,
    LocalModel: ModelKind.LOCAL,
}


class ModelPicker:
    """A dropdown of models, and the controls that set up the selected one.

    It has no field for a key, because JupyterLab can save a widget's state in the notebook.

    Args:
        initial_model: The model to select. Selecting its kind again restores this instance.
        on_change: Called, on any thread, when `selected_model` may have changed.

    Attributes:
        dropdown: The kinds of model.
        setup_container: The selected kind's controls.
        message_output: The progress or the failure of the setup.
    """

    def __init__(
        self, initial_model: Model | YouAreTheModel, on_change: Callable[[], None]
    ) -> None:
        initial_kind = _KINDS_BY_CLASS.get(type(initial_model), ModelKind.CUSTOM)
        self._models = {initial_kind: initial_model}
        self._on_change = on_change
        self._download_panel: DownloadPanel | None = None
        kinds = [kind for kind in ModelKind if kind is not ModelKind.CUSTOM or kind is initial_kind]
        options = [(kind.value, kind) for kind in kinds]
        self.dropdown = create_labeled_widget(
            widgets.Dropdown, "Model", options=options, value=initial_kind
        )
        self.name_input = create_labeled_widget(widgets.Text, "Name", "30%")
        self.url_input = create_labeled_widget(
            widgets.Text, "Base URL", "50%", placeholder="http://localhost:11434/v1"
        )
        self.connect_button = create_button("Use endpoint", self._create_endpoint_model, True)
        self._endpoint_controls = [
            widgets.HTML(render_message(ENDPOINT_NOTE)),
            create_row(self.name_input, self.url_input, self.connect_button),
        ]
        self.setup_container = widgets.VBox()
        self.message_output = widgets.HTML()
        self.dropdown.observe(lambda _: self._handle_selection(), "value")

    @property
    def selected_model(self) -> Model | YouAreTheModel | None:
        """The selected model, or None until it is set up."""
        return self._models.get(self.dropdown.value)

    def _handle_selection(self) -> None:
        kind = self.dropdown.value
        self.message_output.value = ""
        self.setup_container.children = (
            self._endpoint_controls if kind is ModelKind.ENDPOINT else []
        )
        if kind is ModelKind.SCRIPT and not self.selected_model:
            self._models[kind] = ScriptedModel()
        elif kind is ModelKind.USER and not self.selected_model:
            self._models[kind] = YouAreTheModel()
        elif kind is ModelKind.LOCAL and not self.selected_model:
            self._set_up_local_model()
        self._on_change()

    def _create_endpoint_model(self) -> None:
        try:
            model = OpenAIModel(self.name_input.value.strip(), self.url_input.value.strip())
        except KitError as error:
            self._models.pop(ModelKind.ENDPOINT, None)
            self.message_output.value = render_message(str(error), "error")
        else:
            self._store_model(ModelKind.ENDPOINT, model)
        self._on_change()

    def _set_up_local_model(self) -> None:
        if is_model_installed():
            self._start_local_model()
            return
        try:
            if not self._download_panel:
                self._download_panel = DownloadPanel(on_ready=self._start_local_model)
        except KitError as error:
            self.message_output.value = render_message(str(error), "error")
        else:
            self.setup_container.children = [self._download_panel.widget]

    def _start_local_model(self) -> None:
        if self.dropdown.value is ModelKind.LOCAL:  # The selection can change during a download.
            self.message_output.value = render_message("Loading the local model…", "model")
            future = run_in_daemon_thread(LocalModel, "local model")
            future.add_done_callback(self._handle_model_loaded)

    def _handle_model_loaded(self, future: Future[LocalModel]) -> None:
        error = future.exception()
        if not error:
            self._store_model(ModelKind.LOCAL, future.result())
        elif self.dropdown.value is ModelKind.LOCAL:
            self.message_output.value = render_message(str(error), "error")
        self._on_change()

    def _store_model(self, kind: ModelKind, model: Model) -> None:
        self._models[kind] = model
        if self.dropdown.value is kind:
            self.setup_container.children = []
            self.message_output.value = ""
