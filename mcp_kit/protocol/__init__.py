"""MCP messages, methods, schemas and secret masking. This package performs no I/O."""

__all__ = [
    "app_descriptions",
    "apps",
    "conversation",
    "descriptions",
    "events",
    "fields",
    "json_input",
    "masking",
    "meta",
    "methods",
    "oauth",
    "pairing",
    "references",
    "schemas",
    "task_history",
]
