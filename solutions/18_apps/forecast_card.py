"""A forecast tool with a page, and a policy that declares two origins."""

from mcp.server import MCPServer
from mcp.server.apps import Apps, ResourceCsp

PAGE_URI = "ui://forecast/card.html"
PAGE_HTML = """<!doctype html>
<p>Waiting for the forecast.</p>
<script>
const send = message => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
addEventListener("message", ({ source, data }) => {
  if (source !== parent) return;
  if (data.id === 1) send({ method: "ui/notifications/initialized" });
  if (data.method === "ui/notifications/tool-result") {
    document.querySelector("p").textContent = data.params.content[0].text;
  }
});
const appInfo = { name: "forecast card", version: "1.0.0" };
const params = { protocolVersion: "2026-01-26", appInfo, appCapabilities: {} };
send({ id: 1, method: "ui/initialize", params });
</script>"""

apps = Apps()
csp = ResourceCsp(
    connect_domains=["https://api.example.com"],
    resource_domains=["https://icons.example.com"],
)
apps.add_html_resource(PAGE_URI, PAGE_HTML, csp=csp)


@apps.tool(resource_uri=PAGE_URI)
def show_forecast(city: str) -> str:
    """Show the forecast for a city."""
    return f"It will be sunny in {city}."


server = MCPServer("forecast", extensions=[apps])


@server.tool()
def list_cities() -> list[str]:
    """List the cities that have a weather station."""
    return ["Lima", "Oslo"]


if __name__ == "__main__":
    server.run()
