"""Checks for lesson 09: the stdio and Streamable HTTP transports, progress and cancellation."""

from .transports import bare_server, http_by_hand, noisy_stdout, runaway_mailer

__all__ = ["bare_server", "http_by_hand", "noisy_stdout", "runaway_mailer"]
