"""The host's side of MCP Apps. Start with `session.AppSession`."""

__all__ = ["host_context", "page_requests", "session"]
