"""Checks for lesson 06. Importing a module of `tool_loop` registers the checks of its exercise."""

from .tool_loop import ask_first, trim_history, tutorial_loop

__all__ = ["ask_first", "trim_history", "tutorial_loop"]
