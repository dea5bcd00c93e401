"""The tools, resources, resource templates and prompts of a server, across all pages."""

from dataclasses import dataclass, field
from typing import Any

from mcp import Client, ConnectionClosedError, MCPError
from mcp_types import METHOD_NOT_FOUND, Prompt, Resource, ResourceTemplate, Tool

from mcp_kit.errors import ServerError
from mcp_kit.protocol.methods import METHODS
from mcp_kit.text import abbreviate_prose, truncate_text

MAX_PAGE_COUNT = 1_000
MAX_ERROR_CHARACTERS = 200
MAX_CURSOR_CHARACTERS = 60
# Each key names a field of both `Catalog` and the method's result.
LIST_METHODS = {
    "tools": "tools/list",
    "resources": "resources/list",
    "resource_templates": "resources/templates/list",
    "prompts": "prompts/list",
}


@dataclass
class Catalog:
    """Everything that a server lists.

    Attributes:
        tools: The items of `tools/list`.
        resources: The items of `resources/list`.
        resource_templates: The items of `resources/templates/list`.
        prompts: The items of `prompts/list`.
        error_messages: One message for each list request that failed.
    """

    tools: list[Tool] = field(default_factory=list)
    resources: list[Resource] = field(default_factory=list)
    resource_templates: list[ResourceTemplate] = field(default_factory=list)
    prompts: list[Prompt] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)


async def list_all_pages(client: Client, field_name: str) -> list[Any]:
    """Request every page of one list, bypassing the client's cache.

    Args:
        client: A connected client.
        field_name: A key of `LIST_METHODS`.

    Returns:
        The items of all pages, in order.

    Raises:
        ServerError: A cursor repeats, or the list exceeds `MAX_PAGE_COUNT` pages.
        MCPError: The server returned an error response.
    """
    method = LIST_METHODS[field_name]
    request_page = getattr(client, f"list_{field_name}")
    items: list[Any] = []
    visited_cursors: set[str] = set()
    cursor = None
    while True:
        page = await request_page(cursor=cursor, cache_mode="refresh")
        items += getattr(page, field_name)
        cursor = page.next_cursor
        if cursor is None:
            return items
        page_count = len(visited_cursors) + 1
        if cursor in visited_cursors:
            cursor_text = truncate_text(cursor, MAX_CURSOR_CHARACTERS)
            raise ServerError(
                f"{method} returned the duplicate nextCursor {cursor_text!r} on page {page_count}."
            )
        if page_count > MAX_PAGE_COUNT:
            raise ServerError(
                f"{method} exceeded the pagination limit of {MAX_PAGE_COUNT:,} pages."
            )
        visited_cursors.add(cursor)


async def read_catalog(client: Client) -> Catalog:
    """Request each list for which the server declares a capability.

    Args:
        client: A connected client.

    Returns:
        The catalog. A list that fails adds an error message and does not affect the others.

    Raises:
        ConnectionClosedError: The connection closed during a request.
    """
    catalog = Catalog()
    capabilities = client.server_capabilities.model_dump(exclude_none=True)
    for field_name, method in LIST_METHODS.items():
        required_capability = METHODS[method].required_capability.removeprefix("server.")
        # A client that skipped discovery has no capabilities, so it requests every list.
        if capabilities and required_capability not in capabilities:
            continue
        try:
            setattr(catalog, field_name, await list_all_pages(client, field_name))
        except ConnectionClosedError:
            raise
        except (MCPError, ServerError, ValueError) as error:
            is_unimplemented = isinstance(error, MCPError) and error.code == METHOD_NOT_FOUND
            if field_name == "tools" or not is_unimplemented:
                reason = abbreviate_prose(str(error), MAX_ERROR_CHARACTERS)
                list_label = field_name.replace("_", " ")
                catalog.error_messages.append(f"Could not list the {list_label}: {reason}")
    return catalog
