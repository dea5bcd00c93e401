"""Lesson 12: each exploit fails on the answer, and each valid call succeeds."""

from .security import (
    audit_logging,
    code_injection,
    malicious_servers,
    origin_validation,
    prompt_injection,
    sql_injection,
)

__all__ = [
    "audit_logging",
    "code_injection",
    "malicious_servers",
    "origin_validation",
    "prompt_injection",
    "sql_injection",
]
