"""The widget that displays an App's page, and relays events between it and an `AppSession`."""

import anywidget
import traitlets

from mcp_kit.host.apps import session as app_session
from mcp_kit.views.html import load_asset, render_template


class AppFrame(anywidget.AnyWidget):
    """A sandboxed frame. `views/assets/app_frame.js` is its front end.

    Args:
        session: The session that processes the frame's events.
    """

    _esm = str(load_asset("app_frame.js"))
    _css = str(load_asset("app_frame.css"))
    settings = traitlets.Dict().tag(sync=True)
    is_active = traitlets.Bool(False).tag(sync=True)
    is_awaiting_approval = traitlets.Bool(False).tag(sync=True)
    has_border = traitlets.Bool(True).tag(sync=True)
    height = traitlets.Int().tag(sync=True)

    def __init__(self, session: app_session.AppSession) -> None:
        limits = {
            "windowSeconds": app_session.RATE_WINDOW_SECONDS,
            "maxMessagesPerWindow": app_session.MAX_MESSAGES_PER_WINDOW,
            "maxMessageCharacters": app_session.MAX_MESSAGE_CHARACTERS,
        }
        settings = {
            "title": f"The App of the tool {session.tool_name}",
            "proxyHtml": str(render_template("app_proxy.html", limits=limits)),
            "maxMissedHeartbeats": app_session.HEARTBEAT_TIMEOUT_SECONDS,
        }
        super().__init__(settings=settings, height=session.height_pixels)
        self.on_msg(lambda widget, batch, buffers: session.receive_relay_events(batch["events"]))
        session.send_relay_event = self.send
