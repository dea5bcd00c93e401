"""Error hints: the fix for each common error, in the syntax of the user's context."""

import re

from mcp_kit.diagnostics.client_hints import REQUEST_RULES, SESSION_RULES, TRANSPORT_RULES
from mcp_kit.diagnostics.environment_hints import ENVIRONMENT_RULES
from mcp_kit.diagnostics.hint_rule import ErrorDetails, HintContext
from mcp_kit.diagnostics.sdk1_hints import SDK1_RULES, get_installed_package_hint
from mcp_kit.diagnostics.server_hints import DECORATOR_RULES, EVENT_LOOP_RULES, HTTP_APP_RULES

# The first matching rule applies, so specific rules precede general ones.
GENERAL_RULES = (
    *ENVIRONMENT_RULES,
    *DECORATOR_RULES,
    *SESSION_RULES,
    *TRANSPORT_RULES,
    *REQUEST_RULES,
    *EVENT_LOOP_RULES,
    *HTTP_APP_RULES,
)
_EXCEPTION_LINE = re.compile(r"(?P<type_name>[A-Z]\w+): (?P<message>.*)", re.DOTALL)


def find_error_hint(details: ErrorDetails, context: HintContext) -> str:
    """Find the hint for an error.

    Args:
        details: The error's type, message and frames.
        context: Where the fix will be written.

    Returns:
        The error hint, or "" when no rule matches.
    """
    for rule in SDK1_RULES:
        hint = rule.get_hint(details, context)
        if hint:
            return get_installed_package_hint(details, context) or hint
    for rule in GENERAL_RULES:
        hint = rule.get_hint(details, context)
        if hint:
            return hint
    return ""


def get_error_hint(error_text: str, context: HintContext = HintContext.SCRIPT) -> str:
    """Find the hint for an error from its text alone.

    Args:
        error_text: `Type: message`, or only the message.
        context: Where the fix will be written.

    Returns:
        The error hint, or "" when no rule matches.
    """
    exception_line = _EXCEPTION_LINE.match(error_text)
    if exception_line is None:
        return find_error_hint(ErrorDetails("", error_text), context)
    return find_error_hint(
        ErrorDetails(exception_line["type_name"], exception_line["message"]), context
    )
