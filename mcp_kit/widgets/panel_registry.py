"""Cleanup of panels that a newer panel supersedes."""

from typing import Any, NamedTuple, Protocol

from IPython.core.getipython import get_ipython

from mcp_kit.errors import close_on_error

MAX_OPEN_SERVER_PANELS = 6


class Closable(Protocol):
    """A panel that retains resources until it is closed."""

    def close(self) -> None:
        """Release the panel's resources."""


class _PanelRegistration(NamedTuple):
    cell_id: object
    execution_id: object
    panel: Closable
    has_server: bool


_registrations: list[_PanelRegistration] = []


def register_cell_panel(panel: Closable, has_server: bool = True) -> None:
    """Associate a panel with the running cell, and close the panels that it supersedes.

    Widgets are never garbage-collected, so their servers would otherwise keep running. This closes
    the panels from earlier executions of the cell. If there are none, it closes the oldest panels
    with a server, so that at most `MAX_OPEN_SERVER_PANELS` remain open.

    Args:
        panel: The new panel. It is closed if this call is interrupted.
        has_server: Whether the panel owns a server connection, and so counts toward the limit.
    """
    with close_on_error(panel.close):
        shell: Any = get_ipython()
        execute_request = shell.get_parent() if hasattr(shell, "get_parent") else {}
        cell_id = execute_request.get("metadata", {}).get("cellId")
        execution_id = execute_request.get("header", {}).get("msg_id")
        superseded_registrations = _find_earlier_registrations(cell_id, execution_id)
        if has_server and not superseded_registrations:
            server_registrations = [
                registration for registration in _registrations if registration.has_server
            ]
            retained_count = MAX_OPEN_SERVER_PANELS - 1
            superseded_registrations = server_registrations[:-retained_count]
        for registration in superseded_registrations:
            # If `close` is interrupted, the registration remains and a later call retries.
            registration.panel.close()
            _registrations.remove(registration)
        _registrations.append(_PanelRegistration(cell_id, execution_id, panel, has_server))


def _find_earlier_registrations(cell_id: object, execution_id: object) -> list[_PanelRegistration]:
    if not cell_id:
        return []
    return [
        registration
        for registration in _registrations
        if registration.cell_id == cell_id and registration.execution_id != execution_id
    ]
