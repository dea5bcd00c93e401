"""The learner's side of a live class: the membership, the outbox and its delivery."""

from contextlib import suppress

from mcp_kit.errors import KitError

__all__ = ["commands", "http_client", "messages", "outbox", "resume_delivery", "sender"]


def resume_delivery() -> None:
    """Restart the delivery of the current workspace's outbox, which a reboot interrupts."""
    # Deferred, because the sender process imports this package and needs neither module.
    from mcp_kit.learner.progress_store import get_outbox_path
    from mcp_kit.learner.workspace import resolve_workspace

    with suppress(KitError, OSError):  # The next progress update reports the same error.
        workspace = resolve_workspace()
        if workspace and get_outbox_path(workspace).exists():
            from mcp_kit.learner.live_class.outbox import Outbox

            Outbox(get_outbox_path(workspace)).start_sender()
