"""Evaluations, which measure how often a model calls the expected tool of a server.

Start with `runner.evaluate_tools`. `scoring` defines when a trial passes.
"""

__all__ = [
    "cases",
    "comparison",
    "input_files",
    "junit",
    "recorded_model",
    "rendering",
    "report",
    "runner",
    "scoring",
    "statistics",
    "token_cost",
]
