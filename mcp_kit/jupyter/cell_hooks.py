"""Callbacks for IPython's `pre_run_cell` and `post_run_cell` events."""

import asyncio
from typing import Any, NamedTuple

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from mcp_kit.errors import print_warning

HEARTBEAT_INTERVAL_SECONDS = 0.1


class _Definition(NamedTuple):
    registry: dict[str, Any]
    kind: str
    name: str


class DefinitionTracker:
    """Warns when an edited cell no longer defines a tool, prompt or resource that a server has."""

    def __init__(self) -> None:
        self._definitions_by_cell_id: dict[str, list[_Definition]] = {}
        self._current_definitions: list[_Definition] = []

    def record_definition(self, registry: dict[str, Any], kind: str, name: str) -> None:
        """Attribute a definition to the running cell.

        Args:
            registry: The server's definitions of this kind, by name.
            kind: "tool", "prompt" or "resource".
            name: The key of the definition in `registry`.
        """
        self._current_definitions.append(_Definition(registry, kind, name))

    def start_cell(self, execution_info: ExecutionInfo) -> None:
        """Start an empty list of definitions.

        Args:
            execution_info: The unused argument of `pre_run_cell`.
        """
        self._current_definitions = []

    def finish_cell(self, result: ExecutionResult | None) -> None:
        """Compare the cell's definitions with those of its previous run.

        Args:
            result: The argument of `post_run_cell`, which is None for a cancelled cell.
        """
        if result is None or not result.success or not self._current_definitions:
            return
        cell_id = result.info.cell_id if result.info else None
        if not cell_id:
            return
        for definition in self._definitions_by_cell_id.get(cell_id, ()):
            if self._is_obsolete(definition):
                print_warning(
                    f"This cell no longer defines the {definition.kind} {definition.name}, but the "
                    "server still offers it. To remove it, rerun the cells from the one that "
                    "creates the server."
                )
        self._definitions_by_cell_id[cell_id] = self._current_definitions

    def _is_obsolete(self, previous: _Definition) -> bool:
        """Return whether the cell now adds only other names to a registry that has `previous`."""
        current_names = []
        for definition in self._current_definitions:
            if definition.registry is previous.registry:
                current_names.append(definition.name)
        if not current_names or previous.name in current_names:
            return False
        return previous.name in previous.registry


class EventLoopHeartbeat:
    """Wakes the kernel's event loop periodically while a cell runs.

    ipykernel handles an interrupt only when its loop wakes, and an idle `await` never wakes it.
    """

    def __init__(self) -> None:
        self._timer: asyncio.TimerHandle | None = None

    def start_timer(self, *event_arguments: object) -> None:
        """Start or restart the repeating timer.

        Args:
            *event_arguments: The unused arguments of `pre_run_cell`.
        """
        self.cancel_timer()
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:  # Terminal IPython runs no event loop between cells.
            return
        self._timer = loop.call_later(HEARTBEAT_INTERVAL_SECONDS, self.start_timer)

    def cancel_timer(self, *event_arguments: object) -> None:
        """Cancel the timer, if there is one.

        Args:
            *event_arguments: The unused arguments of `post_run_cell`.
        """
        if self._timer:
            self._timer.cancel()
            self._timer = None
