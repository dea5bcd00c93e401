"""Checks for lesson 11: handles, subscriptions, resource links, completion and pagination."""

from .state_and_change import every_page, live_scores, separate_polls

__all__ = ["every_page", "live_scores", "separate_polls"]
