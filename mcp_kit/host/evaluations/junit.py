"""Converts a report to JUnit XML, which CI systems display."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mcp_kit.host.evaluations.rendering import list_reasons
from mcp_kit.host.evaluations.report import EvaluationReport

# XML 1.0 cannot represent these characters, even as references.
_INVALID_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def format_junit(report: EvaluationReport, suite_name: str, error_message: str = "") -> str:
    """Format a report as one test suite.

    Args:
        report: The report.
        suite_name: The name of the suite.
        error_message: Why the evaluation is incomplete, if it is.

    Returns:
        The XML document. Each case is a test, which fails if any of its trials failed.
    """
    error_count = int(not report.is_complete)
    counts = {
        "tests": str(len(report.cases) + error_count),
        "failures": str(len(report.failures)),
        "errors": str(error_count),
    }
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=suite_name)
    properties = SubElement(suite, "properties")
    values = {"Model": report.model_label, **report.get_metrics(), "Definitions": report.token_cost}
    for name, value in values.items():
        SubElement(properties, "property", name=name, value=str(value or "not scored"))
    for case in report.cases:
        test = SubElement(suite, "testcase", classname=suite_name, name=case.question)
        if case.pass_count < len(case.trials):
            message = (
                f"Expected {case.expected_tool}; passed {case.pass_count} of {len(case.trials)}."
            )
            SubElement(test, "failure", message=message).text = "\n".join(list_reasons(case))
    if error_count:
        test = SubElement(suite, "testcase", classname=suite_name, name="The evaluation finishes")
        SubElement(test, "error", message=error_message)
    indent(root)
    document = f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'
    return _INVALID_CHARACTER_PATTERN.sub(lambda match: ascii(match[0])[1:-1], document)
