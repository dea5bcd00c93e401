"""`kit.serve`: serves a server object over Streamable HTTP, at a secret loopback URL."""

import contextvars
import socket
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, Self

import uvicorn
from mcp.server import MCPServer, Server
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_kit.diagnostics.tracebacks import format_user_traceback, parse_traceback
from mcp_kit.errors import InvalidArgumentError, ServerError, close_on_error, print_warning
from mcp_kit.protocol.masking import Masker
from mcp_kit.servers.loopback import create_loopback_listener
from mcp_kit.wire.endpoints import ServerObject
from mcp_kit.wire.event_loop import INTERRUPT_CHECK_SECONDS, EventLoopThread

MAX_STARTUP_SECONDS = 60
JOIN_TIMEOUT_SECONDS = 5


class _ReportingApp:
    """Routes lifespan events and requests, and reduces an exception to a short masked report."""

    def __init__(self, request_app: ASGIApp, lifespan_app: ASGIApp) -> None:
        self._request_app = request_app
        self._lifespan_app = lifespan_app
        self.startup_report = ""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._run_lifespan(scope, receive, send)
            return
        try:
            await self._request_app(scope, receive, send)
        except Exception as error:  # Starlette has already sent the 500 response.
            print_warning(f"The HTTP server raised an exception:\n{_format_report(error)}")

    async def _run_lifespan(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_without_traceback(message: Message) -> None:
            if message["type"] == "lifespan.startup.failed":
                self.startup_report = Masker().mask_text(message.get("message", ""))
                message = {"type": message["type"]}
            await send(message)

        try:
            await self._lifespan_app(scope, receive, send_without_traceback)
        except Exception as error:
            self.startup_report = _format_report(error)
            raise  # uvicorn distinguishes a failed startup from an app that has no lifespan.


def _format_report(error: Exception) -> str:
    masker = Masker()
    # Mask the full text first, because parsing truncates the message and could split a secret.
    traceback = parse_traceback(masker.mask_text(format_user_traceback(error)))
    return masker.mask_text(str(traceback or repr(error)))


class _UvicornServer(uvicorn.Server):
    """Signals the end of startup with an event, where uvicorn sets only a flag."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.startup_event = threading.Event()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.startup_event.set()

    def wait_for_startup(self) -> None:
        deadline = time.monotonic() + MAX_STARTUP_SECONDS
        while not self.startup_event.is_set() and time.monotonic() < deadline:
            self.startup_event.wait(INTERRUPT_CHECK_SECONDS)

    def request_exit(self) -> None:
        self.should_exit = True


class Served:
    """An HTTP server on a free loopback port. It stops when it is closed or garbage-collected.

    Other users of the machine can connect to the port, so `url` includes a random secret path.

    Attributes:
        origin: The scheme, the host and the port.
        path: The secret path.
        url: The URL for clients.
    """

    def __init__(self) -> None:
        self._socket, self.origin, self.path = create_loopback_listener()
        self.url = self.origin + self.path

    def start(self, app: ASGIApp, lifespan_app: ASGIApp | None = None) -> Self:
        """Run the lifespan's startup, and then accept requests.

        Args:
            app: The app that receives requests.
            lifespan_app: The app that receives lifespan events, if it is mounted inside `app`.

        Returns:
            This object, once the server accepts connections.

        Raises:
            ServerError: The startup failed, or took longer than `MAX_STARTUP_SECONDS`.
        """
        with close_on_error(self.close_listener):
            reporting_app = _ReportingApp(app, lifespan_app or app)
            config = uvicorn.Config(
                reporting_app, log_config=None, access_log=False, timeout_graceful_shutdown=1
            )
            server = _UvicornServer(config)
            loop_thread = EventLoopThread("http server")

        # A reference to `self` in this coroutine would prevent garbage collection.
        async def run_server(listener: socket.socket) -> None:
            try:
                await server.serve([listener])
            finally:
                loop_thread.stop_loop()
                server.startup_event.set()

        self._finalizer = weakref.finalize(self, server.request_exit)
        self._loop_thread = loop_thread
        with close_on_error(self._finalizer):
            # ipykernel routes output by a context variable. With the starting cell's context, the
            # output of a later cell's request would appear in that finished cell.
            server_future = contextvars.Context().run(
                loop_thread.submit_coroutine, run_server(self._socket)
            )
            server.wait_for_startup()
        if not server.started:
            server_future.cancel()
            self.close_listener()
            report = reporting_app.startup_report or (
                f"  Its lifespan did not start within {MAX_STARTUP_SECONDS} s."
            )
            raise ServerError(f"The HTTP server failed while it was starting.\n{report}")
        return self

    def close(self) -> None:
        """Stop the server, and wait for its lifespan's shutdown."""
        self._finalizer()
        self._loop_thread.join_thread(JOIN_TIMEOUT_SECONDS)

    def close_listener(self) -> None:
        """Release the port of a server that has not started. Use `close` for a running server."""
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "serving" if self._finalizer.alive else "stopped"
        return f"<{state} on loopback; the address is in .url>"


def serve(server: ServerObject | ASGIApp, **http_options: Any) -> Served:
    """Serve an MCP server or an ASGI app on a loopback port.

    The lifespan starts before this function returns, and ends when the server is closed.

    Args:
        server: An MCP server object, or any ASGI app, such as a REST API.
        **http_options: Options of the SDK's `streamable_http_app`, for an MCP server object.

    Returns:
        The running server. Its `url` is the MCP endpoint, or the root of the ASGI app.

    Raises:
        InvalidArgumentError: `server` has another type, or is an ASGI app with `http_options`.
        ServerError: The startup failed.
    """
    if isinstance(server, MCPServer | Server):
        return serve_from(lambda url: server, **http_options)
    if not callable(server):
        raise InvalidArgumentError(
            "server must be a server object or an ASGI app, but it is of type "
            f"{type(server).__name__}. To serve a file, import the server object from it."
        )
    if http_options:
        raise InvalidArgumentError(
            f"kit.serve received {', '.join(http_options)} with an ASGI app. These options are for "
            "an MCP server object: pass them to `streamable_http_app` when you build the app."
        )
    served = Served()
    with close_on_error(served.close_listener):
        app = Starlette(routes=[Mount(served.path, server)])
    # Starlette does not pass lifespan events to a mounted app.
    return served.start(app, lifespan_app=server)


def serve_from(build: Callable[[str], ServerObject], **http_options: Any) -> Served:
    """Serve an MCP server that is constructed from its own URL, as one with authorization is.

    Args:
        build: Takes the URL of the MCP endpoint, and returns the server object.
        **http_options: Options of the SDK's `streamable_http_app`.

    Returns:
        The running server. Its `url` is the MCP endpoint.

    Raises:
        ServerError: The startup failed.
    """
    served = Served()
    served.url += "/mcp"
    with close_on_error(served.close_listener):
        server = build(served.url)
        app = server.streamable_http_app(streamable_http_path=f"{served.path}/mcp", **http_options)
    return served.start(app)
