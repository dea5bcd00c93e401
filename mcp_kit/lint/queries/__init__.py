"""Data that several rule modules derive from a `LintContext`. No rule is defined here."""

__all__ = [
    "content",
    "http_exchanges",
    "request_lookup",
    "schema_validators",
    "secret_fields",
    "server_requests",
    "tasks",
    "tools",
]
