"""`kit.capability_matrix`: checkboxes that select the capabilities of a client and a server."""

from collections.abc import Collection

import ipywidgets as widgets

from mcp_kit.debugging.capability_matrix import (
    CLIENT_CALLBACK_RESULTS,
    SERVER_FEATURES,
    probe_methods,
)
from mcp_kit.errors import InvalidArgumentError
from mcp_kit.views.html import View, render_template
from mcp_kit.widgets.controls import (
    PROTOCOL_MODE_OPTIONS,
    HtmlOutput,
    create_labeled_widget,
    create_row,
)
from mcp_kit.widgets.panel import Panel

ALL_FEATURES = (*SERVER_FEATURES, *CLIENT_CALLBACK_RESULTS)


class CapabilityMatrix(Panel):
    """A table of the methods that succeed with the selected capabilities.

    Args:
        features: The capabilities that are initially selected.
        mode: "auto" or "legacy".

    Attributes:
        checkboxes: The checkbox of each capability.
        method_results: The result of each method with the current selection.
        trace: The trace that produced `method_results`.
    """

    def __init__(self, features: Collection[str], mode: str) -> None:
        self.checkboxes = {
            name: create_labeled_widget(
                widgets.Checkbox, name, value=name in features, indent=False
            )
            for name in ALL_FEATURES
        }
        self.era_dropdown = create_labeled_widget(
            widgets.Dropdown, "Era", options=PROTOCOL_MODE_OPTIONS, value=mode
        )
        self.table = widgets.HTML()
        self.trace_output = HtmlOutput()
        server_checkboxes = [self.checkboxes[name] for name in SERVER_FEATURES]
        client_checkboxes = [self.checkboxes[name] for name in CLIENT_CALLBACK_RESULTS]
        self.build_widget(
            create_row(widgets.HTML("<b>The server offers</b>"), *server_checkboxes),
            create_row(
                widgets.HTML("<b>The client offers</b>"), *client_checkboxes, self.era_dropdown
            ),
            self.table,
            widgets.Accordion([self.trace_output], titles=["The trace of these requests"]),
        )
        for control in (*self.checkboxes.values(), self.era_dropdown):
            control.observe(lambda change: self._update_results(), "value")
        self._update_results()

    def render_snapshot(self) -> View:
        """Render the table for a saved notebook.

        Returns:
            The table as HTML and as text.
        """
        lines = [f"{result.method}: {result.description}" for result in self.method_results]
        return View(render_template("matrix.html", rows=self.method_results), "\n".join(lines))

    def _update_results(self) -> None:
        features = [name for name, checkbox in self.checkboxes.items() if checkbox.value]
        self.method_results, self.trace = probe_methods(features, self.era_dropdown.value)
        self.table.value = self.render_snapshot().html
        self.trace_output.show_view(self.trace.show(2))


def capability_matrix(
    features: Collection[str] = ("tools", "resources", "elicitation"), mode: str = "auto"
) -> CapabilityMatrix:
    """Create a panel that shows which methods succeed with the selected capabilities.

    Args:
        features: The capabilities that are initially selected.
        mode: "auto" or "legacy".

    Returns:
        The panel.

    Raises:
        InvalidArgumentError: `features` contains an unknown capability, or `mode` is invalid.
    """
    unknown_features = set(features) - set(ALL_FEATURES)
    if unknown_features:
        raise InvalidArgumentError(
            f"features contains the unknown capability {min(unknown_features)!r}. "
            f"The valid values are: {', '.join(ALL_FEATURES)}."
        )
    if mode not in ("auto", "legacy"):
        raise InvalidArgumentError(f'mode must be "auto" or "legacy", not {mode!r}.')
    return CapabilityMatrix(features, mode)
