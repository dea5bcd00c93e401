"""Display of lint findings, as a report and as marks in the stepper."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mcp_kit.text import escape_surrogates, format_count
from mcp_kit.views.html import render_template
from mcp_kit.views.stepper import Marks

if TYPE_CHECKING:
    from mcp_kit.lint import Finding

MAX_FINDINGS_PER_RULE = 8
MAX_MARKS_PER_EVENT = 8


class Findings(list["Finding"]):
    """A list of findings that displays as a report, grouped by rule."""

    @property
    def errors(self) -> list["Finding"]:
        """The findings whose severity is "error"."""
        return [finding for finding in self if finding.severity == "error"]

    @property
    def headline(self) -> str:
        """The counts by severity, such as "1 error, 2 warnings"."""
        error_count = len(self.errors)
        warning_count = len(self) - error_count
        return f"{format_count(error_count, 'error')}, {format_count(warning_count, 'warning')}"

    def _group_by_rule(self) -> list[list["Finding"]]:
        """Return one list for each rule, with errors before warnings."""
        groups = defaultdict(list)
        for finding in sorted(self, key=lambda finding: finding.severity):
            groups[finding.rule].append(finding)
        return list(groups.values())

    def __repr__(self) -> str:
        sections = [_format_group(group) for group in self._group_by_rule()]
        return escape_surrogates("\n\n".join([*sections, self.headline]))

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        printer.text(repr(self))

    def _repr_html_(self) -> str:
        return render_template(
            "findings.html",
            findings=self,
            groups=self._group_by_rule(),
            max_findings_per_rule=MAX_FINDINGS_PER_RULE,
        )


def convert_to_marks(findings: Sequence["Finding"]) -> Marks:
    """Convert findings to marks for `render_stepper`.

    Args:
        findings: The findings of one trace.

    Returns:
        The marks by event index, with at most `MAX_MARKS_PER_EVENT` for each event.
    """
    marks: dict[int, list[dict[str, str]]] = defaultdict(list)
    for finding in findings:
        event_marks = marks[finding.step - 1]
        if len(event_marks) < MAX_MARKS_PER_EVENT:
            text = f"{finding.severity.capitalize()}, {finding.rule}: {finding.explanation}"
            event_marks.append(
                {"severity": finding.severity, "text": text, "url": finding.spec_url}
            )
    return marks


def _format_group(group: Sequence["Finding"]) -> str:
    """Format the findings of one rule, followed by the rule's rationale and fix."""
    first_finding = group[0]
    lines = [f"{first_finding.severity}: {first_finding.rule}"]
    for finding in group[:MAX_FINDINGS_PER_RULE]:
        lines.append(f"  event {finding.step}: {finding.what}")
    if len(group) > MAX_FINDINGS_PER_RULE:
        lines.append(f"  and {len(group) - MAX_FINDINGS_PER_RULE:,} more")
    lines.append(f"  why   {first_finding.why}")
    lines.append(f"  fix   {first_finding.fix}")
    if first_finding.spec_url:
        lines.append(f"  spec  {first_finding.spec_url}")
    return "\n".join(lines)
