"""The architecture diagram: one host with three clients, each connected to one server."""

from mcp_kit.views.html import render_template

COMPONENT_DESCRIPTIONS = {
    "Host": (
        "The host is the application that you use, such as this code editor. It stores the "
        "conversation, calls the model, requests your approval, and creates one client for each "
        "server."
    ),
    "Model": (
        "The model does not use MCP and cannot connect to a server. It receives tool definitions "
        "from the host, and responds with text or with a tool call that the host may run."
    ),
    "Clients": (
        "A client is the component of the host that communicates with exactly one server. Three "
        "servers need three clients, so a server never receives another server's messages."
    ),
    "Servers": (
        "A server provides tools, resources and prompts for one system. It receives only its own "
        "requests, and never the whole conversation. It can be local or remote."
    ),
    "stdio": (
        "The client launches a local server as a child process. They exchange lines of JSON "
        "through the server's stdin and stdout. The server runs with your permissions."
    ),
    "HTTP": (
        "A remote server is already running, and serves many clients at once. The client sends "
        "each message as a POST request to one URL, usually with an access token. The JSON is the "
        "same as with stdio."
    ),
}
SERVER_TRANSPORTS = {"Files": "stdio", "Database": "stdio", "Issue tracker": "HTTP"}
ALT_TEXT = (
    "You and a model each communicate with the host, a code editor. The host contains three "
    "clients. Two connect to local servers over stdio, and one connects to a remote server over "
    "HTTP."
)


def render_architecture_svg(
    selected_component: str | None, text_color: str = "currentColor"
) -> str:
    """Render the architecture diagram.

    Args:
        selected_component: The key of `COMPONENT_DESCRIPTIONS` to highlight, or None.
        text_color: The CSS color of the labels.

    Returns:
        An SVG document.
    """
    return render_template(
        "architecture.svg",
        selected_component=selected_component,
        server_transports=SERVER_TRANSPORTS,
        text_color=text_color,
        alt_text=ALT_TEXT,
    )
