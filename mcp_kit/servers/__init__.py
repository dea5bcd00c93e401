"""The example servers of the course. They import nothing else of the kit.

The name, parameters and docstring of a tool or prompt are sent to clients, as are the docstrings
of resources and of pydantic models. A model reads those docstrings, so they have no `Args:`.
"""

__all__ = [
    "calculator",
    "command_line",
    "invoices",
    "issuer",
    "labs",
    "loopback",
    "note_store",
    "notes",
    "office",
    "orders",
    "shop_evaluation",
    "stock",
    "weather",
]
