"""Turn `show_forecast` into an App, with a minimal content security policy for its page.

- The server declares the Apps extension, and serves `PAGE_HTML`, unchanged, as the App page
  `ui://forecast/card.html`.
- `show_forecast` opens that page, and `list_cities` has no page.
- A model can still call both tools. Both tools keep their results, and `city` remains a required
  string.
- The next version of the page will send `fetch()` requests to `https://api.example.com`. In
  `ResourceCsp`, allow that origin for requests from a script, and for no other purpose.
- That version will also display images from `https://icons.example.com`. Allow that origin for
  loading resources such as images, and for no other purpose.
- Declare no other origin, and request no browser permission, such as camera access.

To check your answer, run its notebook cell, or call kit.check("forecast_card").
"""

from mcp.server import MCPServer
from mcp.server.apps import Apps, ResourceCsp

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

server = MCPServer("forecast")


@server.tool()
def show_forecast(city: str) -> str:
    """Show the forecast for a city."""
    return f"It will be sunny in {city}."


@server.tool()
def list_cities() -> list[str]:
    """List the cities that have a weather station."""
    return ["Lima", "Oslo"]


if __name__ == "__main__":
    server.run()
