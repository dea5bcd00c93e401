"""Blocking and raw connections, pagination and server probing."""

__all__ = [
    "apps",
    "catalog",
    "connection",
    "double_import",
    "probe_transport",
    "raw",
    "server_probing",
]
