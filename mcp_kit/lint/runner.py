"""Runs the registered rules over a list of events."""

import gc
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import mcp_kit.lint.rules  # noqa: F401  (the import registers the rules)
from mcp_kit.lint.context import LintContext
from mcp_kit.lint.finding import Finding
from mcp_kit.lint.probes import find_probe_indexes
from mcp_kit.lint.registry import RULES
from mcp_kit.protocol.events import Event, Message, cache_payloads


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Parsed messages have no cycles, but the collector would scan them repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def lint_events(events: Sequence[Event]) -> list[Finding]:
    """Check each connection in a trace against every rule.

    Args:
        events: The events of the trace.

    Returns:
        The distinct findings, in event order.
    """
    with _pause_garbage_collection(), cache_payloads(events):
        findings = _apply_rules(events)
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.step)


def _apply_rules(events: Sequence[Event]) -> list[Finding]:
    message_counts = array("L", accumulate([isinstance(event, Message) for event in events]))
    findings = []
    for (_, is_probe_group), event_indexes in _group_event_indexes(events).items():
        context = LintContext([events[index] for index in event_indexes])
        for rule in RULES:
            if rule.for_probes != is_probe_group:
                continue
            for context_index, description in rule.find_violations(context):
                event_index = event_indexes[context_index]
                is_message = isinstance(events[event_index], Message)
                finding = Finding(
                    severity=rule.severity,
                    rule=rule.name,
                    index=message_counts[event_index] - 1 if is_message else None,
                    step=event_index + 1,
                    what=description,
                    why=rule.why,
                    fix=rule.fix,
                    spec_url=rule.get_spec_url(context.versions[context_index]),
                )
                findings.append(finding)
    return findings


def _group_event_indexes(events: Sequence[Event]) -> dict[tuple[str, bool], "array[int]"]:
    """Group the transmitted events by server, and by whether they belong to a probe."""
    probe_indexes = find_probe_indexes(events)
    groups: dict[tuple[str, bool], array[int]] = defaultdict(lambda: array("L"))
    for event_index, event in enumerate(events):
        if event.kind not in ("step", "dropped", "app"):
            groups[event.server, event_index in probe_indexes].append(event_index)
    return groups
