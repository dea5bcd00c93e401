"""An instructor's tools for a course: create it, build it, verify it and package it."""

__all__ = [
    "answers",
    "building",
    "links",
    "mutants",
    "mutation_score",
    "notebook_runs",
    "packaging",
    "scaffold",
    "structure",
    "verification",
]
