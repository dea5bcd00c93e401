"""Every access to, and patch of, a private name of the SDK or IPython.

tests/test_sdk_internals.py pins each name. The launcher loads this file by path in every server
process, so it imports only the standard library and the SDK.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TextIO

import mcp.client.client
import mcp.client.stdio
import mcp.server.mcpserver.server
from mcp.server import MCPServer, Server
from mcp.server.mcpserver.prompts import PromptManager
from mcp.server.mcpserver.resources import ResourceManager
from mcp.server.mcpserver.tools import ToolManager

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell
    from mcp import Client
    from mcp.client.extension import ClientExtension

AsyncFunction = Callable[..., Awaitable[Any]]
DefinitionCallback = Callable[[dict[str, Any], str, str], None]
"""Receives a server's registry, the kind of a new definition in it, and the definition's name."""
TracebackWriter = Callable[[type[BaseException], BaseException, list[str]], None]
"""Displays an exception, given its class, its value and the entries of its formatted traceback."""


def get_lowlevel_server(server: MCPServer[Any] | Server[Any]) -> Server[Any]:
    """Return the low-level server, which can run on a pair of streams.

    Args:
        server: A high-level or low-level server.

    Returns:
        The `Server` inside an `MCPServer`, or else `server` itself.
    """
    return server._lowlevel_server if isinstance(server, MCPServer) else server


def get_registered_tools(server: MCPServer[Any] | Server[Any]) -> dict[str, Any]:
    """Return a copy of a server's tool registry.

    Args:
        server: A high-level or low-level server.

    Returns:
        The SDK's `Tool` objects by name. Empty for a low-level server, which has no registry.
    """
    return dict(server._tool_manager._tools) if isinstance(server, MCPServer) else {}


def add_client_extension(client: "Client", extension: "ClientExtension") -> None:
    """Declare an extension in every later request of a client that has discovered its server.

    The SDK accepts extensions only in the constructor, when the server's capabilities are unknown.

    Args:
        client: A connected client of the modern protocol.
        extension: An extension that has result claims, and no notifications or middleware.
    """
    session = client.session
    client._registered_extensions += (extension,)
    folded_extensions = mcp.client.client._fold_extensions(client._registered_extensions)
    _replace_attribute(client, "_folded_extensions", folded_extensions)
    _replace_attribute(session, "_extensions", folded_extensions.ad)
    _replace_attribute(session, "_result_claims", folded_extensions.claims)
    if session.discover_result:
        session.adopt(session.discover_result)  # It rebuilds the `_meta` of each request.


def get_uri_templates(server: MCPServer[Any]) -> list[str]:
    """List a server's URI templates without sending a request.

    Args:
        server: A high-level server.

    Returns:
        The URI template of each resource template.
    """
    return list(server._resource_manager._templates)


def remove_request_handler(server: MCPServer[Any], method: str) -> None:
    """Remove a request handler. A server declares only the capabilities that it has handlers for.

    Args:
        server: The server to modify.
        method: A method name, such as "prompts/list". A method with no handler is ignored.
    """
    server._lowlevel_server._request_handlers.pop(method, None)


def allow_redefinition(on_definition: DefinitionCallback) -> None:
    """Make a second definition of a name replace the first, which the SDK would keep.

    Args:
        on_definition: Called for each tool, prompt, resource and resource template that is added.
    """

    def patch_manager(manager_class: type, method_name: str, registry_name: str, kind: str) -> None:
        add_definition = getattr(manager_class, method_name)

        def add_or_replace_definition(manager: Any, *args: Any, **kwargs: Any) -> Any:
            registry = getattr(manager, registry_name)
            # With an empty registry, the SDK's method finds no duplicate.
            new_definitions: dict[str, Any] = {}
            setattr(manager, registry_name, new_definitions)
            try:
                return add_definition(manager, *args, **kwargs)
            finally:
                registry.update(new_definitions)
                setattr(manager, registry_name, registry)
                for name in new_definitions:
                    on_definition(registry, kind, name)

        setattr(manager_class, method_name, add_or_replace_definition)

    patch_manager(ToolManager, "add_tool", "_tools", "tool")
    patch_manager(PromptManager, "add_prompt", "_prompts", "prompt")
    patch_manager(ResourceManager, "add_resource", "_resources", "resource")
    patch_manager(ResourceManager, "add_template", "_templates", "resource")


def set_logging_configurator(configure_logging: Callable[[str], None]) -> None:
    """Replace the function with which `MCPServer()` configures the root logger.

    Args:
        configure_logging: Receives the server's `log_level`.
    """
    _replace_attribute(mcp.server.mcpserver.server, "configure_logging", configure_logging)


def wrap_call_tool(decorator: Callable[[AsyncFunction], AsyncFunction]) -> None:
    """Decorate `MCPServer.call_tool`, through which every `tools/call` request passes.

    Args:
        decorator: Receives the unbound method and returns its replacement.
    """
    _replace_attribute(MCPServer, "call_tool", decorator(MCPServer.call_tool))


def set_stdio_transport(create_transport: Callable[[Any], Any]) -> None:
    """Replace the transport that `Client(StdioServerParameters(...))` uses.

    Args:
        create_transport: Receives the parameters and returns a transport.
    """
    _replace_attribute(mcp.client.client, "stdio_client", create_transport)


def set_default_errlog(errlog: TextIO | None) -> None:
    """Replace the default value of the `errlog` parameter of `stdio_client`.

    Args:
        errlog: The file that receives the server's stderr. It needs a file descriptor.
    """
    generator_function = mcp.client.stdio.stdio_client.__wrapped__  # type: ignore[attr-defined]
    _replace_attribute(generator_function, "__defaults__", (errlog,))


def get_traceback_writer(shell: "InteractiveShell") -> TracebackWriter:
    """Return the function through which IPython displays every formatted traceback.

    Args:
        shell: The IPython shell.

    Returns:
        The current writer. In a kernel, it publishes the `error` message.
    """
    return shell._showtraceback


def set_traceback_writer(shell: "InteractiveShell", write_traceback: TracebackWriter) -> None:
    """Replace the function through which IPython displays every formatted traceback.

    Args:
        shell: The IPython shell.
        write_traceback: The new writer.
    """
    _replace_attribute(shell, "_showtraceback", write_traceback)


def _replace_attribute(owner: Any, name: str, value: Any) -> None:
    getattr(owner, name)  # Raises AttributeError if a new release has removed the name.
    setattr(owner, name, value)
