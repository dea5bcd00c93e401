"""Checks for lesson 18: a tool's page, its policy, visibility and a host's checks."""

from .apps import forecast_card, lunch_poll, page_gateway

__all__ = ["forecast_card", "lunch_poll", "page_gateway"]
