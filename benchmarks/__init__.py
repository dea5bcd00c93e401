"""Benchmarks of each feature against a baseline. docs/speed.md describes the method.

Each name in GROUPS is a module that defines `COLUMNS` and `iter_rows(workspace)`.
"""

__all__ = ["GROUPS"]

GROUPS = ["targets", "editing", "traces", "tools", "browser", "memory"]
