"""Runs a live class on a socket, standalone or as a JupyterHub service."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import uvicorn

from mcp_kit.classroom.live.app import create_app, list_response_headers
from mcp_kit.classroom.live.authentication import Authenticator, TokenAuthenticator
from mcp_kit.classroom.live.database import ClassDatabase
from mcp_kit.classroom.live.state import LiveClass
from mcp_kit.course.model import Course
from mcp_kit.errors import InvalidArgumentError, ServerError

MAX_PENDING_CONNECTIONS = 4096
SHUTDOWN_TIMEOUT_SECONDS = 5


def serve_class(
    course: Course,
    database_path: Path,
    host: str,
    port: int,
    public_url: str | None,
    on_listening: Callable[[str], None],
) -> None:
    """Serve a class with a join code and an instructor's token, until SIGINT or SIGTERM.

    Args:
        course: The course that the class takes.
        database_path: The class's file. If it exists, its class is resumed.
        host: The address to listen on.
        port: The port, or 0 for any free one.
        public_url: The URL that learners use. By default, it is derived from the socket.
        on_listening: Receives the instructions for the instructor.

    Raises:
        InvalidArgumentError: If `public_url` is malformed.
        ServerError: If the address cannot be bound.
    """
    if public_url and not public_url.startswith(("http://", "https://")):
        raise InvalidArgumentError(f"--url must start with http:// or https://: {public_url!r}")
    with (
        _create_listener(host, port) as listener,
        closing(ClassDatabase(database_path, course.id)) as database,
    ):
        bound_host, bound_port = listener.getsockname()[:2]
        address = ipaddress.ip_address(bound_host)
        hosts = _list_interface_addresses() if address.is_unspecified else [bound_host]
        urls = [_format_url(name, bound_port) for name in hosts]
        learner_url = (public_url or urls[0]).rstrip("/")
        instructor_url = learner_url
        if address.is_unspecified and not public_url:  # The token is sent only over loopback.
            instructor_url = _format_url("127.0.0.1", bound_port)
        authenticator = TokenAuthenticator(database, learner_url)
        live_class = LiveClass(course, database)
        lines = [
            f"The class is stored in {database_path}. Press Ctrl+C to stop the server.",
            f"Dashboard (keep it private): {instructor_url}/dashboard"
            f"?token={database.instructor_token}",
            f"Learners run: {authenticator.format_join_call()}",
        ]
        if address.is_loopback and not public_url:
            lines.append("Only this machine can connect. For a room, add --host 0.0.0.0.")
        elif learner_url.startswith("http:"):
            lines.append("Traffic is not encrypted, so use a network that you trust.")
        if len(urls) > 1 and not public_url:
            lines.append(f"Other addresses of this machine, for --url: {', '.join(urls[1:])}")
        on_listening("\n".join(lines))
        _run_server(live_class, authenticator, listener)


def serve_hub_service(course: Course, database_path: Path) -> None:
    """Serve a class with JupyterHub's login, on the address that the hub has chosen.

    Args:
        course: The course that the class takes.
        database_path: The class's file. If it exists, its class is resumed.

    Raises:
        InvalidArgumentError: If JupyterHub did not start this process.
        ServerError: If the address cannot be bound.
    """
    from mcp_kit.classroom.live.hub_authentication import HubAuthenticator

    authenticator = HubAuthenticator()
    url = urlsplit(authenticator.service_url)
    with (
        _create_listener(url.hostname or "127.0.0.1", url.port or 80) as listener,
        closing(ClassDatabase(database_path, course.id)) as database,
    ):
        _run_server(LiveClass(course, database), authenticator, listener)


def _create_listener(host: str, port: int) -> socket.socket:
    is_ipv6 = ":" in host
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            backlog=MAX_PENDING_CONNECTIONS,
            dualstack_ipv6=host == "::",
        )
    except (OSError, ValueError) as error:
        raise ServerError(
            f"Cannot listen on {host!r}, port {port}: {error}. Choose another --host or --port."
        ) from None


def _list_interface_addresses() -> list[str]:
    """Return this machine's IPv4 addresses that another machine may be able to connect to."""
    statistics = psutil.net_if_stats()
    addresses = [
        entry.address
        for name, entries in psutil.net_if_addrs().items()
        if name in statistics and statistics[name].isup
        for entry in entries
        if entry.family == socket.AF_INET and not entry.address.startswith(("127.", "169.254."))
    ]
    # Docker and WSL put their virtual interfaces in 172.16.0.0/12.
    return sorted(addresses, key=lambda address: address.startswith("172.")) or ["127.0.0.1"]


def _format_url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run_server(
    live_class: LiveClass, authenticator: Authenticator, listener: socket.socket
) -> None:
    config = uvicorn.Config(
        create_app(live_class, authenticator),
        headers=list_response_headers(),
        backlog=MAX_PENDING_CONNECTIONS,
        log_level="warning",
        access_log=False,  # The dashboard's link contains the token.
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
