"""Lesson 14: tests that detect bugs, and safe deployment settings. No check opens a socket."""

from .real_hosts import catch_the_bugs, go_live

__all__ = ["catch_the_bugs", "go_live"]
