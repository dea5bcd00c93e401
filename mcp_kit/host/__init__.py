"""The MCP host, which connects a model to servers and requires approval for each tool call.

Start with `host.Host`, then read `tool_loop.ToolLoop`. The models are in `models`.
"""

__all__ = [
    "apps",
    "audit",
    "evaluations",
    "futures",
    "host",
    "models",
    "script",
    "terminal_chat",
    "tool_loop",
    "tool_registry",
    "tool_results",
    "turn",
]
