"""The stock server of lesson 18: an MCP App with one tool of each visibility."""

from typing import Annotated, Any

from mcp.server import MCPServer
from mcp.server.apps import Apps
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

PAGE_URI = "ui://stock/counter.html"
# The page uses no library, so that each message of the extension is visible in its source.
PAGE_HTML = """<!doctype html>
<html lang="en">
<title>Stock</title>
<style>
  body { margin: 0; padding: 16px; font: 15px var(--font-sans, sans-serif); }
  h1 { margin: 0; font-size: 1em; color: var(--color-text-secondary); }
  #count { margin: 4px 0 10px; font-size: 2em; font-weight: 600; }
  #error { color: var(--color-text-danger); }
  button { padding: 4px 14px; font: inherit; }
</style>
<h1 id="item">Stock</h1>
<p id="count" role="status">Loading</p>
<button id="add">Add one</button> <span id="error" role="alert"></span>
<script>
const pendingRequests = new Map();
let nextId = 1;
let item;

function sendMessage(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

function sendRequest(method, params) {
  const id = nextId++;
  sendMessage({ id, method, params });
  return new Promise(resolve => pendingRequests.set(id, resolve));
}

function showResult(result) {
  document.querySelector("#error").textContent = result.isError ? result.content[0].text : "";
  if (result.isError) return;
  item = result.structuredContent.item;
  document.querySelector("#item").textContent = item;
  document.querySelector("#count").textContent = `${result.structuredContent.count} in stock`;
}

function applyHostContext({ theme, styles }) {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const entry of Object.entries(styles?.variables ?? {})) style.setProperty(...entry);
}

addEventListener("message", ({ source, data: { id, method, params }, data }) => {
  if (source !== parent) return;
  if (!method) pendingRequests.get(id)?.(data);
  if (method === "ui/notifications/tool-result") showResult(params);
  if (method === "ui/notifications/host-context-changed") applyHostContext(params);
  if (method === "ui/resource-teardown") sendMessage({ id, result: {} });
});

document.querySelector("#add").onclick = async () => {
  const response = await sendRequest("tools/call", { name: "add_stock", arguments: { item } });
  if (response.error) document.querySelector("#error").textContent = response.error.message;
  else showResult(response.result);
};

sendRequest("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "stock counter", version: "1.0.0" },
  appCapabilities: {},
}).then(({ result }) => {
  applyHostContext(result.hostContext);
  sendMessage({ method: "ui/notifications/initialized" });
  new ResizeObserver(() => {
    const height = document.body.offsetHeight;
    sendMessage({ method: "ui/notifications/size-changed", params: { height } });
  }).observe(document.body);
});
</script>
"""

ItemName = Annotated[str, Field(description="The item's name, such as pencils")]


class Stock(BaseModel):
    item: str
    count: int


def create_server() -> MCPServer[Any]:
    """Create a stock server with its own counts.

    Returns:
        The server.
    """
    counts = {"pencils": 3, "notebooks": 12}
    apps = Apps()
    apps.add_html_resource(PAGE_URI, PAGE_HTML, description="A counter with an Add button")

    @apps.tool(resource_uri=PAGE_URI)
    def show_stock(item: ItemName) -> Stock:
        """Show how many units of an item are in stock."""
        if item not in counts:
            raise ToolError(f"There is no item {item!r}. The items are: {', '.join(counts)}.")
        return Stock(item=item, count=counts[item])

    @apps.tool(resource_uri=PAGE_URI, visibility=["app"])
    def add_stock(item: ItemName) -> Stock:
        """Add one unit of an item to the stock."""
        counts[item] = show_stock(item).count + 1
        return show_stock(item)

    @apps.tool(resource_uri=PAGE_URI, visibility=["model"])
    def clear_stock(item: ItemName) -> Stock:
        """Set the stock of an item to zero."""
        stock = Stock(item=show_stock(item).item, count=0)
        counts[item] = stock.count
        return stock

    return MCPServer("stock", version="1.0.0", log_level="WARNING", extensions=[apps])


server = create_server()

if __name__ == "__main__":
    from mcp_kit.servers.command_line import run_command_line

    run_command_line(server)
