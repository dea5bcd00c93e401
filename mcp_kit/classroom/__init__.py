"""Instructor tools: class reports, sandboxed regrading, the handout and Binder links."""

__all__ = [
    "binder",
    "class_report",
    "collection",
    "handout",
    "live",
    "overview",
    "publishing",
    "regrade_worker",
    "regrading",
    "repository_url",
    "roster",
    "sandbox",
    "slides",
    "spreadsheet",
]
