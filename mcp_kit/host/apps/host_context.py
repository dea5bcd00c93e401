"""Builds the capabilities, theme and dimensions that the host sends to a page."""

from importlib.metadata import version

from mcp_kit.client.apps import App
from mcp_kit.protocol.apps import APPS_VERSION
from mcp_kit.protocol.events import JsonObject

MIN_FRAME_HEIGHT_PIXELS = 40
MAX_FRAME_HEIGHT_PIXELS = 600
DEFAULT_FRAME_HEIGHT_PIXELS = 240

_FONT_VARIABLES = {"--font-sans": "system-ui, sans-serif", "--font-mono": "ui-monospace, monospace"}
# The light and the dark value of each variable, which match JupyterLab's two themes.
_COLOR_VARIABLES = {
    "--color-background-primary": ("#ffffff", "#111111"),
    "--color-background-secondary": ("#f2f3f5", "#252525"),
    "--color-text-primary": ("#1f1f1f", "#ededed"),
    "--color-text-secondary": ("#5a5f66", "#b0b4ba"),
    "--color-text-danger": ("#b3261e", "#ff8a80"),
    "--color-border-primary": ("#c9ccd1", "#555555"),
}


def build_host_context(environment: JsonObject) -> JsonObject:
    """Build the part of `hostContext` that can change while a page runs.

    Args:
        environment: The browser's `isDark`, `width`, `locale` and `timeZone`. Each is optional.

    Returns:
        The fields of `hostContext`.
    """
    is_dark = bool(environment.get("isDark"))
    colors = {name: values[is_dark] for name, values in _COLOR_VARIABLES.items()}
    dimensions = {"maxHeight": MAX_FRAME_HEIGHT_PIXELS}
    if environment.get("width"):
        dimensions["width"] = environment["width"]
    return {
        "theme": "dark" if is_dark else "light",
        "containerDimensions": dimensions,
        "styles": {"variables": colors | _FONT_VARIABLES},
        **{key: environment[key] for key in ("locale", "timeZone") if key in environment},
    }


def build_initialize_result(app: App, host_context: JsonObject) -> JsonObject:
    """Build the result of `ui/initialize`.

    Args:
        app: The App whose page sent the request.
        host_context: The result of `build_host_context`.

    Returns:
        The result.
    """
    return {
        "protocolVersion": APPS_VERSION,
        "hostInfo": {"name": "mcp-kit", "version": version("mcp-teaching-kit")},
        "hostCapabilities": {
            "serverTools": {},
            "serverResources": {},
            "openLinks": {},
            "logging": {},
            "message": {"text": {}},
            "sandbox": {"csp": app.page.domains, "permissions": {}},
        },
        "hostContext": {
            **host_context,
            "platform": "web",
            "displayMode": "inline",
            "availableDisplayModes": ["inline"],
            "toolInfo": {
                "tool": app.tool.model_dump(mode="json", by_alias=True, exclude_none=True)
            },
        },
    }
