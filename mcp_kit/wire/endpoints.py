"""Resolves the `target` argument to one of three endpoints: in-process, subprocess or HTTP."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import httpx2
from mcp import StdioServerParameters
from mcp.server import MCPServer, Server

from mcp_kit.errors import InvalidArgumentError
from mcp_kit.process.command import Command
from mcp_kit.process.python_targets import resolve_command_target, resolve_python_target
from mcp_kit.protocol.masking import Masker, find_named_secrets

ServerObject = MCPServer[Any] | Server[Any]
PreloadModules = tuple[str, ...]
"""The type of `SubprocessEndpoint.preload`: module names."""
StrPath = str | os.PathLike[str]
Target = ServerObject | StdioServerParameters | StrPath | Sequence[StrPath]

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class InProcessEndpoint:
    """A server object that runs in this process.

    Attributes:
        server: The server object.
        variable_names: The notebook variables that referred to it when it was resolved.
    """

    is_subprocess: ClassVar[bool] = False
    server: ServerObject
    variable_names: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The server's name."""
        return self.server.name


@dataclass(frozen=True)
class SubprocessEndpoint(Command):
    """A stdio server that the client launches. `Command` documents the attributes."""

    is_subprocess: ClassVar[bool] = True


@dataclass(frozen=True)
class HttpEndpoint:
    """A Streamable HTTP server.

    Attributes:
        url: The URL of the MCP endpoint.
        headers: Headers to add to each request.
        auth: The authentication handler, if any.
    """

    is_subprocess: ClassVar[bool] = False
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    auth: httpx2.Auth | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        """The URL, with its secrets masked."""
        return Masker().mask_text(self.url)


Endpoint = InProcessEndpoint | SubprocessEndpoint | HttpEndpoint


def resolve_endpoint(
    target: Target,
    env: Mapping[str, StrPath] | None = None,
    cwd: StrPath | None = None,
    headers: Mapping[str, str] | None = None,
    auth: httpx2.Auth | None = None,
) -> Endpoint:
    """Validate a target and its options, and select the endpoint type.

    For a module or a project, a note on stderr names the interpreter.

    Args:
        target: A server object, a .py file, a module, a project directory, a command as a list,
            `StdioServerParameters` or a URL. A list may start with a file, module or project.
        env: Additional environment variables, for a file or a command.
        cwd: The working directory, for a file or a command.
        headers: Additional request headers, for a URL.
        auth: The authentication handler, for a URL.

    Returns:
        The endpoint.

    Raises:
        InvalidArgumentError: `target` is invalid, or an option does not apply to it.
        NotFoundError: `target` is the path of a .py file that does not exist.
    """
    is_url = isinstance(target, str) and target.lower().startswith(("http://", "https://"))
    is_server_object = isinstance(target, MCPServer | Server)
    if (headers or auth) and not is_url:
        raise InvalidArgumentError(
            "headers= and auth= require a URL as the target. For a file or a command, use env=."
        )
    if (env or cwd) and (is_url or is_server_object):
        raise InvalidArgumentError("env= and cwd= require a file or a command as the target.")
    if isinstance(target, MCPServer | Server):
        return InProcessEndpoint(target, _find_variable_names(target))
    if is_url:
        return HttpEndpoint(str(target), dict(headers or {}), auth)
    working_directory = Path(cwd or ".").absolute()
    python_target = None
    if isinstance(target, StdioServerParameters):
        env = {**(target.env or {}), **(env or {})}
        working_directory = Path(cwd or target.cwd or ".").absolute()
        target = [target.command, *target.args]
    elif isinstance(target, str | os.PathLike):
        python_target = resolve_python_target(target, working_directory)
        target = python_target.argv
    elif isinstance(target, list | tuple) and target:
        python_target = resolve_command_target(list(map(str, target)), working_directory)
    else:
        raise InvalidArgumentError(
            "target must be an MCPServer, the path of a .py file, a command as a list, "
            f"StdioServerParameters or a URL, but it is {_describe_type(target)}."
        )
    variables = {name: str(value) for name, value in (env or {}).items()}
    if not python_target:
        return SubprocessEndpoint(tuple(map(str, target)), variables, working_directory)
    python_target.print_interpreter()
    variables = python_target.extend_variables(variables)
    return SubprocessEndpoint(
        python_target.argv, variables, working_directory, python_target=python_target
    )


def get_endpoint_secrets(endpoint: Endpoint) -> list[str]:
    """Find the secrets that a server receives, and may therefore repeat in a response or a log.

    Args:
        endpoint: The server.

    Returns:
        The secrets in its URL and headers, or in its command line and environment.
    """
    if isinstance(endpoint, HttpEndpoint):
        return find_named_secrets(endpoint.headers, [endpoint.url])
    if isinstance(endpoint, InProcessEndpoint):
        return []
    return find_named_secrets(endpoint.env, endpoint.argv)


def _find_variable_names(server: ServerObject) -> tuple[str, ...]:
    variables = vars(sys.modules["__main__"]).copy()
    names = [name for name, value in variables.items() if value is server]
    return tuple(name for name in names if not name.startswith("_"))


def _describe_type(target: object) -> str:
    return "an empty list" if target in ([], ()) else f"of type {type(target).__name__}"
