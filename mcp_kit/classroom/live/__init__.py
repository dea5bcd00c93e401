"""The live class server. `mcp_kit.learner.live_class` is its client."""

__all__ = [
    "app",
    "authentication",
    "dashboard",
    "database",
    "hub_authentication",
    "learner_api",
    "rate_limiter",
    "serving",
    "state",
]
