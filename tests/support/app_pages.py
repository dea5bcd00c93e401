"""Servers whose Apps have a page or metadata that a test supplies."""

from mcp.server import MCPServer
from mcp.server.apps import APP_MIME_TYPE

PAGE_URI = "ui://test/page"
HANDSHAKE_SCRIPT = """
const send = message => parent.postMessage({jsonrpc: "2.0", ...message}, "*");
const request = (id, method, params) => new Promise(resolve => {
  addEventListener("message", ({data}) => data.id === id && resolve(data));
  send({id, method, params});
});
await request(1, "ui/initialize", {});
send({method: "ui/notifications/initialized"});
"""


def build_page(script):
    """Build a page that completes the handshake, and then runs a script.

    Args:
        script: JavaScript that may use `await`, `send(message)` and `request(id, method, params)`.

    Returns:
        The HTML.
    """
    return f'<!doctype html><body><script type="module">{HANDSHAKE_SCRIPT}{script}</script>'


def create_page_server(page, csp=None, mime_type=APP_MIME_TYPE, tool_uri=PAGE_URI):
    """Create a server whose tool `show` has a page, and whose tool `erase` is for the model only.

    Args:
        page: The content of the resource, as text or bytes.
        csp: The value of `_meta.ui.csp`.
        mime_type: The resource's MIME type.
        tool_uri: The tool's `_meta.ui.resourceUri`.

    Returns:
        The server.
    """
    server = MCPServer("pages", log_level=None)
    meta = {"ui": {"csp": csp}}
    server.resource(PAGE_URI, name="page", mime_type=mime_type, meta=meta)(lambda: page)
    server.add_tool(lambda: "shown", name="show", meta={"ui": {"resourceUri": tool_uri}})
    server.add_tool(lambda: "erased", name="erase", meta={"ui": {"visibility": ["model"]}})
    return server
