"""The client's part of MCP Apps: declaring the extension, and reading a tool's page."""

from dataclasses import dataclass

from mcp import Client, ConnectionClosedError, MCPError
from mcp.client.extension import ClientExtension, advertise
from mcp_types import Tool

from mcp_kit.client.catalog import list_all_pages
from mcp_kit.errors import InvalidArgumentError, NotFoundError, ServerError
from mcp_kit.protocol.apps import (
    APP_MIME_TYPE,
    APPS_EXTENSION_ID,
    MAX_QUOTED_CHARACTERS,
    AppPage,
    get_page_uri,
    parse_app_page,
)
from mcp_kit.text import abbreviate_prose

MAX_ERROR_CHARACTERS = 300


@dataclass(frozen=True)
class App:
    """A tool's page, and the tools that the page may call.

    Attributes:
        tool: The tool that opens the page.
        page: The page.
        server_tools: Every tool that the server listed when the page was read.
    """

    tool: Tool
    page: AppPage
    server_tools: list[Tool]


def create_apps_extension() -> ClientExtension:
    """Create the declaration that a client can display Apps.

    Returns:
        An item for the `extensions` argument of `Client`.
    """
    return advertise(APPS_EXTENSION_ID, {"mimeTypes": [APP_MIME_TYPE]})


async def load_app(client: Client, tool_name: str) -> App:
    """List the server's tools, and read the page of one of them.

    Args:
        client: A connected client.
        tool_name: The name of a tool that has `_meta.ui.resourceUri`.

    Returns:
        The App.

    Raises:
        NotFoundError: The server does not list the tool.
        InvalidArgumentError: The tool has no page.
        ServerError: The page cannot be read, or is invalid.
        LimitExceededError: The page is too large.
    """
    tools: list[Tool] = await list_all_pages(client, "tools")
    app_names = ", ".join(tool.name for tool in tools if get_page_uri(tool.meta)) or "none"
    names_text = abbreviate_prose(app_names, MAX_ERROR_CHARACTERS)
    hint_text = f"The tools that have a page are: {names_text}."
    tool = next((tool for tool in tools if tool.name == tool_name), None)
    if tool is None:
        raise NotFoundError(f"The server has no tool called {tool_name!r}. {hint_text}")
    uri = get_page_uri(tool.meta)
    if not uri:
        raise InvalidArgumentError(
            f"The tool {tool_name!r} has no _meta.ui.resourceUri. {hint_text}"
        )
    quoted_uri = repr(abbreviate_prose(uri, MAX_QUOTED_CHARACTERS))
    if not uri.startswith("ui://"):
        raise ServerError(f"The resourceUri {quoted_uri} of {tool_name!r} must start with ui://.")
    try:
        result = await client.read_resource(uri)
    except ConnectionClosedError:
        raise
    except (MCPError, ValueError) as error:
        reason = abbreviate_prose(str(error), MAX_ERROR_CHARACTERS)
        raise ServerError(f"Could not read the page {quoted_uri}: {reason}") from None
    page = parse_app_page(uri, result.model_dump(mode="json", by_alias=True, exclude_none=True))
    return App(tool, page, tools)
