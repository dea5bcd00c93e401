"""`mcp-kit new`: writes a server project, empty or from an existing server file."""

__all__ = ["project_writer", "server_source"]
