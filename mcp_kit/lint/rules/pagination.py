"""Rules for cursors and pages."""

from collections.abc import Iterator

from mcp_kit.lint.context import Exchange, LintContext
from mcp_kit.lint.formatting import format_truncated_repr
from mcp_kit.lint.registry import Violation, register_rule

LIST_METHODS = ("tools/list", "resources/list", "resources/templates/list", "prompts/list")


def _iter_continuation_pages(context: LintContext) -> Iterator[tuple[Exchange, Exchange | None]]:
    """Yield each list exchange that has a cursor, and the exchange that issued the cursor."""
    for method in LIST_METHODS:
        pages_by_next_cursor: dict[str, Exchange] = {}
        for page in context.get_exchanges(method):
            cursor = page.request.params.get("cursor")
            # The first cursor of a connection may have been issued on another connection.
            if cursor is not None and pages_by_next_cursor:
                yield page, pages_by_next_cursor.get(repr(cursor))
            if page.result.get("nextCursor") is not None:
                pages_by_next_cursor[repr(page.result["nextCursor"])] = page


@register_rule(
    "page-scope",
    modern_section="server/utilities/caching#interaction-with-pagination",
    why="If pages differ in cacheScope, a shared cache can store part of a private list.",
    fix="Use the same cacheScope for every page of a list.",
)
def check_pages_share_cache_scope(context: LintContext) -> Iterator[Violation]:
    """Each page must have the `cacheScope` of the previous page."""
    for page, previous_page in _iter_continuation_pages(context):
        if not previous_page or not page.result:
            continue
        if page.result.get("cacheScope") != previous_page.result.get("cacheScope"):
            yield page.response_index, "The cacheScope differs from that of the previous page."


@register_rule(
    "cursor",
    section="server/utilities/pagination#implementation-guidelines",
    why="A cursor is an opaque token that only the issuing server can interpret.",
    fix="Send the value of nextCursor unmodified.",
)
def check_cursor_was_issued(context: LintContext) -> Iterator[Violation]:
    """Each `cursor` must equal an earlier `nextCursor` of the same method."""
    for page, previous_page in _iter_continuation_pages(context):
        if not previous_page:
            cursor = format_truncated_repr(page.request.params["cursor"])
            yield page.request_index, f"The server did not issue the cursor {cursor}."
