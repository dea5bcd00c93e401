"""The harness, which runs code checks in a child process."""

from mcp_kit.imports import skip_iri_grammar

__all__ = ["harness", "harness_server"]

skip_iri_grammar()
