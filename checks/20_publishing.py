"""Checks for lesson 20: breaking changes, release metadata and MCPB bundles."""

from .publishing import breaking_changes, leaky_bundle, release_errors

__all__ = ["breaking_changes", "leaky_bundle", "release_errors"]
