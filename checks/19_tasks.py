"""Checks for lesson 19: a cancellable task, a task that requests input, and a polling loop."""

from .long_tasks import backup_task, confirm_overwrite, follow_task

__all__ = ["backup_task", "confirm_overwrite", "follow_task"]
